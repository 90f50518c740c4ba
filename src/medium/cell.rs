//! The eight bytes that describe a medium block, or a gap that could hold one. Either is over a KiB
//! long, and has the cell of the KiB in which it starts. Sizes are in units of 16 bytes.

use crate::collections::list::{Chain, Links};
use crate::pages::chunk::{CHUNK, Chunk, SECONDARY_OFFSET, granule_of};
use crate::pages::span::Span;
use crate::sys::field::{Field, Link};
use crate::tuning::{LARGE_MIN, QUANTUM, SMALL_MAX};
use core::ops::Range;

/// The memory that one cell stands for.
pub const STRIDE: usize = 1024;
const STRIDE_UNITS: usize = STRIDE / QUANTUM;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Nothing starts here, and the cell is zero.
    Vacant,
    Live,
    /// Freed, and waiting in a thread's cache or on its way to be merged.
    Cached,
    Gap,
}

/// Whoever has a block writes its `tag` and `units`. The heap's lock guards the rest.
#[repr(C, align(8))]
pub struct Cell {
    /// The state, and where in its KiB the block or gap starts.
    tag: Field<u8>,
    /// A block's size. A gap has its cell's index in the side table here.
    units: Field<u16>,
    /// A gap's size. A block has that of the free space before it here.
    gap: Field<u32>,
}

/// The units of the block that serves `size` bytes, which is below 128 KiB.
#[inline(always)]
pub const fn units_for(size: usize) -> usize {
    (if size > SMALL_MAX { size } else { SMALL_MAX + 1 }).div_ceil(QUANTUM)
}

#[inline(always)]
const fn index_of(address: usize) -> usize {
    address % CHUNK / STRIDE
}

impl Cell {
    /// The cell for `address`, in a region whose record is `span`.
    #[inline(always)]
    fn slot(span: &Span, address: usize) -> Option<&'static Self> {
        let offset = address.wrapping_sub(span.start.get());
        if offset >= span.extent.get() as usize {
            return None;
        }
        // SAFETY: a region has a cell for each KiB, from `local`, in metadata that stays mapped.
        Some(unsafe {
            let cell = (span.local.get() as *const Self).add(offset / STRIDE);
            core::hint::assert_unchecked(!cell.is_null());
            &*cell
        })
    }

    #[inline(always)]
    pub(super) fn at(chunk: &'static Chunk, address: usize) -> &'static Self {
        // SAFETY: a cell is atomic integers with the size and alignment of that word.
        unsafe { &*core::ptr::from_ref(&chunk.primary[index_of(address)]).cast() }
    }

    #[inline(always)]
    fn address(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    /// # Safety
    /// `index` must be the cell's place in its side table.
    #[inline(always)]
    unsafe fn chunk(&self, index: usize) -> &'static Chunk {
        let chunk = self.address() - index * 8 - core::mem::offset_of!(Chunk, primary);
        // SAFETY: the caller's promise, and chunks are never unmapped.
        unsafe { &*(chunk as *const Chunk) }
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        match self.tag.get() >> 6 {
            0 => State::Vacant,
            1 => State::Live,
            2 => State::Cached,
            _ => State::Gap,
        }
    }

    #[inline(always)]
    fn set_tag(&self, state: State, start: usize) {
        self.tag.set((state as u8) << 6 | (start / QUANTUM % STRIDE_UNITS) as u8);
    }

    #[inline(always)]
    fn is(&self, state: State, start: usize) -> bool {
        usize::from(self.tag.get()) * QUANTUM == state as usize * STRIDE + start % STRIDE
    }

    /// Where its block or gap starts, given any address in the cell's KiB.
    #[inline(always)]
    pub fn start_near(&self, address: usize) -> usize {
        address / STRIDE * STRIDE + usize::from(self.tag.get()) % STRIDE_UNITS * QUANTUM
    }

    /// A block's bytes.
    #[inline(always)]
    pub fn size(&self) -> usize {
        usize::from(self.units.get()) * QUANTUM
    }

    /// A gap's units, or those that are free before a block.
    #[inline(always)]
    pub(super) fn gap(&self) -> usize {
        self.gap.get() as usize
    }

    #[inline(always)]
    pub(super) fn set_gap(&self, bytes: usize) {
        self.gap.set((bytes / QUANTUM) as u32);
    }

    #[inline(always)]
    pub(super) fn describe_gap(&self, gap: Range<usize>) {
        self.set_tag(State::Gap, gap.start);
        self.units.set(index_of(gap.start) as u16);
        self.set_gap(gap.len());
    }

    /// The chunk and the addresses of a gap in a heap's bins.
    #[inline(always)]
    pub(super) fn gap_place(&self) -> (&'static Chunk, Range<usize>) {
        let index = usize::from(self.units.get());
        // SAFETY: `describe_gap` stored the index.
        let chunk = unsafe { self.chunk(index) };
        let start = self.start_near(chunk.start.get() + index * STRIDE);
        (chunk, start..start + self.gap() * QUANTUM)
    }

    #[inline(always)]
    pub(super) fn erase(&self) {
        self.tag.set(0);
        self.units.set(0);
        self.gap.set(0);
    }
}

/// A block, with the cell for its start.
#[derive(Clone, Copy)]
pub struct Block {
    cell: &'static Cell,
    pub start: usize,
}

impl Block {
    /// The live block that starts at `address`, in a region whose record is `span`.
    #[inline(always)]
    pub fn live_at(span: &Span, address: usize) -> Option<Self> {
        let cell = Cell::slot(span, address)?;
        if cell.is(State::Live, address) { Some(Self { cell, start: address }) } else { None }
    }

    /// The live block that holds `address`.
    pub fn live_around(span: &Span, address: usize) -> Option<Self> {
        (0..=LARGE_MIN / STRIDE)
            .map(|back| address.wrapping_sub(back * STRIDE))
            .filter_map(|near| Self::live_at(span, Cell::slot(span, near)?.start_near(near)))
            .find(|block| address.wrapping_sub(block.start) < block.size())
    }

    /// Describes a new block, whose cell is vacant.
    #[inline(always)]
    pub(super) fn create(chunk: &'static Chunk, range: Range<usize>, state: State) -> Self {
        let block = Self { cell: Cell::at(chunk, range.start), start: range.start };
        block.set_size(range.len());
        block.set_state(state);
        block
    }

    #[inline(always)]
    pub(super) fn cell(self) -> &'static Cell {
        self.cell
    }

    #[inline(always)]
    pub(super) fn chunk(self) -> &'static Chunk {
        // SAFETY: the cell is the one for `start`.
        unsafe { self.cell.chunk(index_of(self.start)) }
    }

    /// The record of the granule in which it starts.
    #[inline(always)]
    pub(super) fn span(self) -> &'static Span {
        self.chunk().span(granule_of(self.start))
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.cell.size()
    }

    #[inline(always)]
    pub(super) fn units(self) -> usize {
        self.cell.units.get().into()
    }

    #[inline(always)]
    pub(super) fn end(self) -> usize {
        self.start + self.size()
    }

    #[inline(always)]
    pub(super) fn set_size(self, bytes: usize) {
        self.cell.units.set((bytes / QUANTUM) as u16);
    }

    #[inline(always)]
    pub(super) fn set_state(self, state: State) {
        self.cell.set_tag(state, self.start);
    }

    /// From live to cached, or back.
    #[inline(always)]
    pub(super) fn flip_state(self) {
        self.cell.tag.update(|tag| tag ^ (State::Live as u8 ^ State::Cached as u8) << 6);
    }
}

/// Where a cache or an inbox keeps a block. One thread at a time may use it.
pub(super) struct Entry {
    cell: Link<Cell>,
    start: Field<usize>,
}

impl Entry {
    #[inline(always)]
    pub fn get(&self) -> Option<Block> {
        Some(Block { cell: self.cell.get()?, start: self.start.get() })
    }

    /// # Safety
    /// It must hold a block.
    #[inline(always)]
    pub unsafe fn get_unchecked(&self) -> Block {
        // SAFETY: the caller's promise.
        Block { cell: unsafe { self.cell.get().unwrap_unchecked() }, start: self.start.get() }
    }

    #[inline(always)]
    pub fn set(&self, block: Block) {
        self.start.set(block.start);
        self.cell.set(Some(block.cell));
    }

    #[inline(always)]
    pub fn clear(&self) {
        self.cell.set(None);
    }
}

/// A gap reaches into the next KiB, where no other can start. So the twins of both cells in the
/// secondary table can hold its links.
pub struct Gaps;

impl Chain for Gaps {
    type Node = Cell;
    #[inline(always)]
    fn links(cell: &'static Cell) -> &'static Links<Cell> {
        // SAFETY: two words of the secondary table, which are zero unless they are these links.
        unsafe { &*((cell.address() + SECONDARY_OFFSET) as *const Links<Cell>) }
    }
}
