//! Where a compacting heap's blocks lie. This never touches a block.
//!
//! A block costs one 32-bit word, for its place, alignment and pin. Its size is in its handle,
//! and a pass, which has no handles, takes it from where the next block or gap starts.

use core::num::NonZeroU32;
use core::ops::Range;

use super::gaps::Gaps;
use super::serials::{SERIAL_BITS, Serials};
use super::tables::{self, Map, exhausted};
use crate::arenas::{Refusal, Request};
use crate::sys::os;

/// Offsets count units in this many bits, so large regions have larger units.
const OFFSET_BITS: u32 = 30;
const LEAST_UNIT: usize = 8;
pub const LARGEST_REGION: usize = ((4 * LEAST_UNIT) << OFFSET_BITS) - 1;
/// Sizes are rounded to their alignment up to this, or every other block would leave a gap.
const USUAL_ALIGNMENT: usize = 16;
const SIZE_BITS: u32 = 64 - SERIAL_BITS;
/// A handle is multiplied by the first, so that damage to its size also changes its number.
const SCRAMBLE: u64 = 0x9e37_79b9_7f4a_7c15;
const UNSCRAMBLE: u64 = 0xf1de_83e1_9937_733d;
const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);
/// In a word: the block must not move.
const PINNED: u32 = 1 << 31;

/// Names a block of a compacting heap, wherever it moves. All zeros is no block.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct BlockHandle {
    /// Zero if the allocation failed; otherwise private.
    pub id: u64,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub serial: u64,
    pub offset: u32,
    /// Zero until it is known.
    pub units: u32,
    align_units: u32,
    pub is_pinned: bool,
    /// Its word and the index of that, if it has been looked up.
    word: u32,
    index: usize,
}

impl Block {
    pub fn ending_at(self, end: u32) -> Self {
        Self { units: end - self.offset, ..self }
    }
}

pub fn unit_for(region_size: usize) -> usize {
    ((region_size >> OFFSET_BITS) + 1).next_power_of_two().max(LEAST_UNIT)
}

pub struct Layout {
    region: Range<usize>,
    unit_log: u32,
    /// The end of the highest block. No gap reaches it.
    top: u32,
    pub serials: Serials,
    pub gaps: Gaps,
    /// The units of blocks that are too large for their handles to say.
    large_sizes: Map<u64, u32>,
}

impl Layout {
    /// Both ends of `region` are multiples of `unit`.
    pub fn new(region: Range<usize>, unit: usize) -> Result<Self, Refusal> {
        let gaps = Gaps::new((region.len() / unit) as u32)?;
        let (serials, large_sizes) = (Serials::new(), Map::default());
        Ok(Self { region, unit_log: unit.ilog2(), top: 0, serials, gaps, large_sizes })
    }

    pub fn bytes(&self, units: u32) -> usize {
        (units as usize) << self.unit_log
    }

    pub fn address(&self, offset: u32) -> usize {
        self.region.start + self.bytes(offset)
    }

    pub fn addresses(&self, offsets: Range<u32>) -> Range<usize> {
        self.address(offsets.start)..self.address(offsets.end)
    }

    fn offset(&self, address: usize) -> u32 {
        ((address - self.region.start) >> self.unit_log) as u32
    }

    pub fn top(&self) -> u32 {
        self.top
    }

    /// The low bits of an aligned address are zero, which leaves room to mark the alignment there.
    fn encode(&self, block: Block) -> u32 {
        (self.address(block.offset) >> self.unit_log << 1) as u32 & !PINNED | block.align_units
    }

    pub fn decode(&self, serial: u64, word: NonZeroU32) -> Block {
        let align_units = 1 << word.trailing_zeros();
        let place = (word.get() ^ align_units) >> 1;
        let offset =
            place.wrapping_sub((self.region.start >> self.unit_log) as u32) % (1 << OFFSET_BITS);
        Block {
            serial,
            offset,
            units: 0,
            align_units,
            is_pinned: word.get() & PINNED != 0,
            word: word.get(),
            index: 0,
        }
    }

    /// The block, without its size.
    #[inline(always)]
    pub fn get(&self, serial: u64) -> Option<Block> {
        let (index, word) = self.serials.find(serial)?;
        Some(Block { index, ..self.decode(serial, word) })
    }

    /// For a block that has just been looked up.
    #[inline]
    pub fn set_pinned(&mut self, block: Block, is_pinned: bool) {
        let word = block.word & !PINNED | if is_pinned { PINNED } else { 0 };
        self.serials.change(block.index, word);
    }

    pub fn handle(block: Block) -> BlockHandle {
        let units = if block.units >> SIZE_BITS == 0 { block.units } else { 0 };
        BlockHandle { id: (block.serial << SIZE_BITS | u64::from(units)).wrapping_mul(SCRAMBLE) }
    }

    /// The block, without its size if that is large.
    #[inline(always)]
    pub fn find(&self, handle: BlockHandle) -> Option<Block> {
        let plain = handle.id.wrapping_mul(UNSCRAMBLE);
        Some(Block { units: plain as u32 % (1 << SIZE_BITS), ..self.get(plain >> SIZE_BITS)? })
    }

    /// Places a block in a gap if possible, and else at the top.
    pub fn insert(&mut self, Request { size, align }: Request) -> Result<Block, Refusal> {
        let size = os::align_up(size, align.min(USUAL_ALIGNMENT).max(self.bytes(1)));
        let units = u32::try_from(size >> self.unit_log).map_err(exhausted)?;
        let place = |room: Range<u32>| {
            Some((room.clone(), Request { size, align }.place(self.addresses(room))?))
        };
        let (room, address) = (self.gaps.find(units, place))
            .or_else(|| place(self.top..self.offset(self.region.end)))
            .ok_or(Refusal::Exhausted)?;
        // The region has one address at most with the greatest alignment that a word can hold.
        let align_units = (align >> self.unit_log).clamp(1, 1 << OFFSET_BITS) as u32;
        let offset = self.offset(address);
        let mut block =
            Block { serial: 0, offset, units, align_units, is_pinned: false, word: 0, index: 0 };
        let is_large = units >> SIZE_BITS != 0;
        if is_large {
            self.large_sizes.try_reserve(1).map_err(exhausted)?;
        }
        block.serial =
            self.serials.push(NonZeroU32::new(self.encode(block)).ok_or(Refusal::Invalid)?)?;
        if is_large {
            self.large_sizes.insert(block.serial, units);
        }
        if room.start == self.top {
            self.top = offset + units;
            self.gaps.add(room.start..offset);
        } else {
            self.gaps.fill(room, offset..offset + units);
        }
        Ok(block)
    }

    /// Frees a block that `find` gave, and returns its units. It needs no memory.
    #[inline]
    pub fn remove(&mut self, block: Block) -> Option<u32> {
        let units = match block.units {
            0 => self.large_sizes.remove(&block.serial)?,
            units => units,
        };
        self.serials.remove(block.index);
        if block.offset + units == self.top {
            self.top = self.gaps.take(self.gaps.before(block.offset)).start;
        } else {
            self.gaps.open(block.offset..block.offset + units);
        }
        Some(units)
    }

    /// Frees a `range` that touches no gap, and may be empty.
    #[inline]
    pub fn vacate(&mut self, range: Range<u32>) {
        if range.end == self.top {
            self.top = range.start;
        } else {
            self.gaps.add(range);
        }
    }

    /// Where the block would lie if it slid down towards `floor`, unless it is as low as it can be.
    #[inline]
    pub fn lower_offset(&self, block: Block, floor: u32) -> Option<u32> {
        let offset = self.offset(os::align_up(self.address(floor), self.bytes(block.align_units)));
        (offset < block.offset).then_some(offset)
    }

    /// Moves `block` down to `offset` in the `hole` before it, which is not among the gaps, and
    /// returns the hole after it.
    #[inline]
    pub fn slide(&mut self, block: Block, offset: u32, hole: Range<u32>) -> Range<u32> {
        self.serials.change(block.index, self.encode(Block { offset, ..block }));
        self.gaps.add(hole.start..offset);
        offset + block.units..self.gaps.take(self.gaps.after(block.offset + block.units)).end
    }

    pub fn shrink_tables(&mut self) {
        tables::shrink(&mut self.large_sizes);
    }

    pub fn clear(&mut self) {
        self.serials.clear();
        self.gaps.clear();
        (self.top, self.large_sizes) = Default::default();
    }
}
