//! The eight bytes that describe a medium block and the gap after it. Sizes are in units of 16 bytes.
//!
//! A block that starts in KiB `n` of its chunk has cell `n + 1`. That leaves a region's first cell
//! for an *anchor*: a pretend block in the KiB before the region, which owns the first gap.

use crate::collections::list::{Chain, Links};
use crate::pages::chunk::{CHUNK, Chunk, SECONDARY_OFFSET, SIDE_WORDS, granule_of};
use crate::pages::span::Span;
use crate::sys::field::Field;
use crate::tuning::{LARGE_MIN, QUANTUM, SMALL_MAX};

/// The memory that one cell stands for.
pub const STRIDE: usize = 1024;
const STRIDE_UNITS: usize = STRIDE / QUANTUM;
const GAP_BITS: u32 = 18;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// No block starts here.
    Vacant,
    Live,
    /// Freed, and waiting in a thread's cache or on its way to be merged.
    Cached,
    Anchor,
}

#[repr(C, align(8))]
pub struct Cell {
    /// The state, and where in its KiB the block starts. Whoever has the block writes it.
    tag: Field<u8>,
    /// The granule whose share of the side table this cell is in.
    granule: Field<u8>,
    units: Field<u16>,
    /// The gap, and the distance to the previous block's cell. Guarded by the heap's lock.
    neighbours: Field<u32>,
}

/// Where a block is, and the gap after it.
pub(super) struct Place {
    pub chunk: &'static Chunk,
    /// The record of some granule of its region.
    pub span: &'static Span,
    pub start: usize,
    pub gap: core::ops::Range<usize>,
}

/// The units of the block that serves `size` bytes, which is below 128 KiB.
#[inline(always)]
pub const fn units_for(size: usize) -> usize {
    (if size > SMALL_MAX { size } else { SMALL_MAX + 1 }).div_ceil(QUANTUM)
}

#[inline(always)]
const fn tag(state: State, address: usize) -> u8 {
    (state as u8) << 6 | (address / QUANTUM % STRIDE_UNITS) as u8
}

impl Cell {
    /// The cell of a block that starts at `address`, in a region whose record is `span`.
    #[inline(always)]
    fn slot(span: &Span, address: usize) -> Option<&'static Self> {
        let offset = address.wrapping_sub(span.start.get()).wrapping_add(STRIDE);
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

    /// The live block that starts at `address`.
    #[inline(always)]
    pub fn live_at(span: &Span, address: usize) -> Option<&'static Self> {
        let cell = Self::slot(span, address)?;
        let expected = State::Live as usize * STRIDE + address % STRIDE;
        if usize::from(cell.tag.get()) * QUANTUM == expected { Some(cell) } else { None }
    }

    /// The live block that holds `address`.
    pub fn live_around(span: &Span, address: usize) -> Option<&'static Self> {
        (0..=LARGE_MIN / STRIDE)
            .filter_map(|back| Self::slot(span, address.wrapping_sub(back * STRIDE)))
            .find(|cell| {
                cell.state() == State::Live && address.wrapping_sub(cell.start()) < cell.size()
            })
    }

    /// Describes a new block of `units` at `address`, or an anchor if `address` is a KiB before
    /// its region.
    #[inline(always)]
    pub(super) fn create(
        chunk: &'static Chunk,
        address: usize,
        units: usize,
        state: State,
    ) -> &'static Self {
        let cell = Self::at(chunk, address);
        cell.granule.set(granule_of(address + STRIDE) as u8);
        cell.units.set(units as u16);
        cell.tag.set(tag(state, address));
        cell
    }

    #[inline(always)]
    pub(super) fn at(chunk: &'static Chunk, address: usize) -> &'static Self {
        let word = &chunk.primary[(address + STRIDE) % CHUNK / STRIDE];
        // SAFETY: a cell is atomic integers with the size and alignment of that word.
        unsafe { &*core::ptr::from_ref(word).cast() }
    }

    #[inline(always)]
    pub(super) fn erase(&self) {
        self.tag.set(0);
        self.granule.set(0);
        self.units.set(0);
        self.neighbours.set(0);
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        match self.tag.get() >> 6 {
            0 => State::Vacant,
            1 => State::Live,
            2 => State::Cached,
            _ => State::Anchor,
        }
    }

    #[inline(always)]
    pub(super) fn set_state(&self, state: State) {
        self.tag.update(|tag| tag & 63 | (state as u8) << 6);
    }

    /// From live to cached, or back.
    #[inline(always)]
    pub(super) fn flip_state(&self) {
        self.tag.update(|tag| tag ^ (State::Live as u8 ^ State::Cached as u8) << 6);
    }

    #[inline(always)]
    fn address(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    #[inline(always)]
    pub(super) fn place(&self) -> Place {
        let (granule, chunk, index) = self.locate();
        let start = self.start_in(chunk.start.get(), index);
        let end = start + self.size();
        Place { chunk, span: chunk.span(granule), start, gap: end..end + self.gap() * QUANTUM }
    }

    /// Its granule, its chunk, and its index in that chunk's side table.
    #[inline(always)]
    fn locate(&self) -> (usize, &'static Chunk, usize) {
        let granule = usize::from(self.granule.get());
        let index = granule * SIDE_WORDS + self.address() / 8 % SIDE_WORDS;
        let chunk = self.address() - index * 8 - core::mem::offset_of!(Chunk, primary);
        // SAFETY: a cell in use knows its place in its chunk's side table.
        (granule, unsafe { &*(chunk as *const Chunk) }, index)
    }

    #[inline(always)]
    pub(super) fn chunk(&self) -> &'static Chunk {
        self.locate().1
    }

    /// The record of some granule of the block's region.
    #[inline(always)]
    pub(super) fn span(&self) -> &'static Span {
        let (granule, chunk, _) = self.locate();
        chunk.span(granule)
    }

    #[inline(always)]
    pub fn start(&self) -> usize {
        let (_, chunk, index) = self.locate();
        self.start_in(chunk.start.get(), index)
    }

    /// The same for a copy of cell `index` of the chunk at `chunk`.
    #[inline(always)]
    pub fn start_in(&self, chunk: usize, index: usize) -> usize {
        chunk + index * STRIDE + usize::from(self.tag.get() & 63) * QUANTUM - STRIDE
    }

    #[inline(always)]
    pub(super) fn units(&self) -> usize {
        self.units.get().into()
    }

    #[inline(always)]
    pub(super) fn set_units(&self, units: usize) {
        self.units.set(units as u16);
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.units() * QUANTUM
    }

    #[inline(always)]
    pub(super) fn gap(&self) -> usize {
        (self.neighbours.get() % (1 << GAP_BITS)) as usize
    }

    #[inline(always)]
    pub(super) fn set_gap(&self, units: usize) {
        self.neighbours.update(|word| word >> GAP_BITS << GAP_BITS | units as u32);
    }

    /// The addresses of the gap.
    #[inline(always)]
    pub(super) fn gap_range(&self) -> core::ops::Range<usize> {
        self.place().gap
    }

    #[inline(always)]
    pub(super) fn previous(&self) -> &'static Self {
        let distance = (self.neighbours.get() >> GAP_BITS) as usize;
        // SAFETY: `set_neighbours` stored the distance to a cell of the same table.
        unsafe { &*((self.address() - distance * 8) as *const Self) }
    }

    #[inline(always)]
    pub(super) fn set_neighbours(&self, previous: &Self, gap: usize) {
        let distance = (self.address() - previous.address()) / 8;
        self.neighbours.set((distance as u32) << GAP_BITS | gap as u32);
    }
}

/// Blocks whose gap is at least a KiB. The next cell is then vacant, so the twins of both cells in
/// the secondary table can hold the links.
pub struct Gaps;

impl Chain for Gaps {
    type Node = Cell;
    #[inline(always)]
    fn links(cell: &'static Cell) -> &'static Links<Cell> {
        // SAFETY: two words of the secondary table, which are zero unless they are these links.
        unsafe { &*((cell.address() + SECONDARY_OFFSET) as *const Links<Cell>) }
    }
}
