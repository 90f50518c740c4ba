//! The free ranges below the highest block, merged and binned by size. Offsets are in units.
//! They are bits that are zero in a packed heap, which therefore pays nothing for them.

use core::ops::Range;

use super::bit_set::BitSet;
use crate::arenas::Refusal;

/// How many gaps of a bin are tried before a bin of larger ones, to bound an allocation's time.
const PROBES: u32 = 8;
/// New gaps that repay the faults on their bits, once those have been released.
const RELEASE_INTERVAL: usize = 1024;

/// Bin `n` has the gaps of at least `1 << n` units and less than twice that. No two of them start
/// in the same `1 << n` units, so each such stretch needs one bit.
#[derive(Clone, Copy, Default)]
struct Bin {
    first_bit: u32,
    /// The bit of its newest gap, where a search starts.
    newest: u32,
    count: u32,
}

pub struct Gaps {
    /// Where each starts and ends. Gaps never touch, so a block's own bounds tell which is which.
    edges: BitSet,
    binned: BitSet,
    bins: [Bin; 32],
    /// A bit for each bin that has a gap.
    occupied: u32,
    added: usize,
    /// How far the release of each set's pages has come.
    released: [usize; 2],
}

impl Gaps {
    /// For a region of fewer than 2^30 `units`.
    pub fn new(units: u32) -> Result<Self, Refusal> {
        let mut bits = 0;
        let bins = core::array::from_fn(|level| {
            let first_bit = bits;
            bits += (units >> level) + 1;
            Bin { first_bit, newest: first_bit, count: 0 }
        });
        let (edges, binned) = (BitSet::new(units as usize)?, BitSet::new(bits as usize)?);
        Ok(Self { edges, binned, bins, occupied: 0, added: 0, released: [0; 2] })
    }

    /// The gap before the block that starts at `end`, which may be empty.
    #[inline]
    pub fn before(&self, end: u32) -> Range<u32> {
        let start = self.edges.has(end as usize).then(|| self.edges.previous(end as usize));
        start.flatten().map_or(end, |start| start as u32)..end
    }

    /// The gap after the block that ends at `start`, which may be empty.
    #[inline]
    pub fn after(&self, start: u32) -> Range<u32> {
        let end = self.edges.has(start as usize).then(|| self.edges.next(start as usize + 1));
        start..end.flatten().map_or(start, |end| end as u32)
    }

    /// Offers `try_gap` those that may have `units`, roughly from the smallest, until it takes one.
    #[inline]
    pub fn find<T>(&self, units: u32, try_gap: impl Fn(Range<u32>) -> Option<T>) -> Option<T> {
        let mut levels = self.occupied & u32::MAX << units.ilog2();
        while levels != 0 {
            let level = levels.trailing_zeros() as usize;
            let Bin { first_bit, newest, count } = self.bins[level];
            let (first, end) = (first_bit as usize, self.bins[level + 1].first_bit as usize);
            let mut from = newest as usize;
            for _ in 0..count.min(PROBES) {
                let bit = self.binned.next(from).filter(|&bit| bit < end);
                let bit = bit.or_else(|| self.binned.next(first))?;
                // The gap reaches the end of the stretch that it starts in.
                let inside = (bit - first + 1) << level;
                let gap = self.edges.previous(inside)? as u32..self.edges.next(inside)? as u32;
                if let Some(found) = try_gap(gap) {
                    return Some(found);
                }
                from = bit + 1;
            }
            levels &= levels - 1;
        }
        None
    }

    #[inline(always)]
    fn file(&mut self, gap: Range<u32>) {
        let Some(level) = gap.len().checked_ilog2() else { return };
        let bin = &mut self.bins[level as usize];
        bin.newest = bin.first_bit + (gap.start >> level);
        bin.count += 1;
        self.occupied |= 1 << level;
        self.added += 1;
        self.binned.flip(bin.newest as usize);
    }

    #[inline(always)]
    fn unfile(&mut self, gap: Range<u32>) {
        let Some(level) = gap.len().checked_ilog2() else { return };
        let bin = &mut self.bins[level as usize];
        bin.count -= 1;
        self.occupied &= !(u32::from(bin.count == 0) << level);
        self.binned.flip((bin.first_bit + (gap.start >> level)) as usize);
    }

    /// Whenever a `range` is freed or filled, its ends become edges or cease to be.
    #[inline(always)]
    fn flip(&mut self, range: Range<u32>) {
        self.edges.flip(range.start as usize);
        self.edges.flip(range.end as usize);
    }

    /// `gap` must touch no other, and may be empty.
    #[inline]
    pub fn add(&mut self, gap: Range<u32>) {
        if !gap.is_empty() {
            self.file(gap.clone());
            self.flip(gap);
        }
    }

    /// Removes a whole `gap`, which may be empty, and returns it.
    #[inline]
    pub fn take(&mut self, gap: Range<u32>) -> Range<u32> {
        if !gap.is_empty() {
            self.unfile(gap.clone());
            self.flip(gap.clone());
        }
        gap
    }

    /// Frees a `block` that is not the highest, and merges it with its neighbours.
    #[inline]
    pub fn open(&mut self, block: Range<u32>) {
        let (before, after) = (self.before(block.start), self.after(block.end));
        let merged = before.start..after.end;
        self.unfile(before);
        self.unfile(after);
        self.file(merged);
        self.flip(block);
    }

    /// Cuts a `block` out of a `gap`.
    #[inline]
    pub fn fill(&mut self, gap: Range<u32>, block: Range<u32>) {
        self.unfile(gap.clone());
        self.file(gap.start..block.start);
        self.file(block.end..gap.end);
        self.flip(block);
    }

    /// Whether some pages of bits may be worth releasing.
    pub fn is_loose(&self) -> bool {
        self.added >= RELEASE_INTERVAL
    }

    pub fn release_piece(&mut self) {
        let [edges, binned] = &mut self.released;
        if !self.edges.release_piece(edges) && !self.binned.release_piece(binned) {
            (self.added, self.released) = (0, [0; 2]);
        }
    }

    pub fn clear(&mut self) {
        self.edges.clear();
        self.binned.clear();
        self.bins.iter_mut().for_each(|bin| bin.count = 0);
        self.occupied = 0;
    }
}
