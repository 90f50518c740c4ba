//! Where a compacting heap's blocks lie. This never touches a block.
//!
//! A block costs one 32-bit word, for its place and alignment. Its size is in its handle, and a
//! pass, which has no handles, takes it from where the next block or gap starts.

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
/// In a word: the block is freed, but there was no memory to record its gap. A pass will.
const ABANDONED: u32 = 1 << 31;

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
    pub is_abandoned: bool,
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
    pub fn new(region: Range<usize>, unit: usize) -> Self {
        let (serials, gaps, large_sizes) = (Serials::new(), Gaps::default(), Map::default());
        Self { region, unit_log: unit.ilog2(), top: 0, serials, gaps, large_sizes }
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
    fn encode(&self, block: Block) -> Option<NonZeroU32> {
        let place = (self.address(block.offset) >> self.unit_log << 1) as u32 & !ABANDONED;
        NonZeroU32::new(place | block.align_units | if block.is_abandoned { ABANDONED } else { 0 })
    }

    pub fn decode(&self, serial: u64, word: NonZeroU32) -> Block {
        let align_units = 1 << word.trailing_zeros();
        let place = (word.get() ^ align_units) >> 1;
        let offset =
            place.wrapping_sub((self.region.start >> self.unit_log) as u32) % (1 << OFFSET_BITS);
        Block { serial, offset, units: 0, align_units, is_abandoned: word.get() & ABANDONED != 0 }
    }

    /// The block, without its size.
    pub fn get(&self, serial: u64) -> Option<Block> {
        Some(self.decode(serial, self.serials.get(serial)?))
    }

    pub fn handle(block: Block) -> BlockHandle {
        let units = if block.units >> SIZE_BITS == 0 { block.units } else { 0 };
        BlockHandle { id: (block.serial << SIZE_BITS | u64::from(units)).wrapping_mul(SCRAMBLE) }
    }

    pub fn find(&self, handle: BlockHandle) -> Option<Block> {
        let plain = handle.id.wrapping_mul(UNSCRAMBLE);
        let block = self.get(plain >> SIZE_BITS).filter(|block| !block.is_abandoned)?;
        let units = match plain as u32 % (1 << SIZE_BITS) {
            0 => *self.large_sizes.get(&block.serial)?,
            units => units,
        };
        Some(Block { units, ..block })
    }

    /// Places a block in a gap if possible, and else at the top.
    pub fn insert(&mut self, Request { size, align }: Request) -> Result<Block, Refusal> {
        let size = size.next_multiple_of(align.min(USUAL_ALIGNMENT).max(self.bytes(1)));
        let units = u32::try_from(size >> self.unit_log).map_err(exhausted)?;
        let place = |room: Range<u32>| {
            Some((room.start, Request { size, align }.place(self.addresses(room))?))
        };
        let (room, address) = (self.gaps.candidates(units).find_map(place))
            .or_else(|| place(self.top..self.offset(self.region.end)))
            .ok_or(Refusal::Exhausted)?;
        // The region has one address at most with the greatest alignment that a word can hold.
        let align_units = (align >> self.unit_log).clamp(1, 1 << OFFSET_BITS) as u32;
        let offset = self.offset(address);
        let mut block = Block { serial: 0, offset, units, align_units, is_abandoned: false };
        let is_large = units >> SIZE_BITS != 0;
        self.large_sizes.try_reserve(is_large.into()).map_err(exhausted)?;
        self.gaps.reserve()?;
        block.serial = self.serials.push(self.encode(block).ok_or(Refusal::Invalid)?)?;
        if is_large {
            self.large_sizes.insert(block.serial, units);
        }
        let end = if room == self.top { offset + units } else { self.gaps.take(room) };
        self.top = self.top.max(end);
        self.gaps.add(room..offset);
        self.gaps.add(offset + units..end);
        Ok(block)
    }

    /// The handle is stale afterwards, even if this fails.
    pub fn remove(&mut self, block: Block) -> Result<(), Refusal> {
        if block.units >> SIZE_BITS != 0 {
            self.large_sizes.remove(&block.serial);
        }
        if let Err(refusal) = self.gaps.reserve() {
            self.serials.set(block.serial, self.encode(Block { is_abandoned: true, ..block }));
            return Err(refusal);
        }
        self.serials.set(block.serial, None);
        let start = self.take_gap_before(block.offset);
        self.vacate(start..block.offset + block.units);
        Ok(())
    }

    fn take_gap_before(&mut self, end: u32) -> u32 {
        let start = self.gaps.before(end).start;
        if start != end {
            self.gaps.take(start);
        }
        start
    }

    /// Frees a `range` that has no gap before it.
    fn vacate(&mut self, range: Range<u32>) {
        if range.end == self.top {
            self.top = range.start;
        } else {
            let end = self.gaps.take(range.end);
            self.gaps.add(range.start..end);
        }
    }

    /// Where the block would lie if it slid down, unless it is as low as it can be.
    pub fn lower_offset(&self, block: Block) -> Option<u32> {
        let lowest = self.address(self.gaps.before(block.offset).start);
        let offset = self.offset(os::align_up(lowest, self.bytes(block.align_units)));
        (offset < block.offset).then_some(offset)
    }

    /// Room for gaps must have been reserved.
    pub fn slide(&mut self, block: Block, offset: u32) {
        let start = self.take_gap_before(block.offset);
        self.gaps.add(start..offset);
        self.vacate(offset + block.units..block.offset + block.units);
        self.serials.set(block.serial, self.encode(Block { offset, ..block }));
    }

    pub fn shrink_tables(&mut self) {
        self.gaps.shrink();
        tables::shrink(&mut self.large_sizes);
    }

    pub fn clear(&mut self) {
        self.serials.clear();
        (self.top, self.gaps, self.large_sizes) = Default::default();
    }
}
