//! The free ranges below the highest block, merged and binned by size. Offsets are in units.
//! Only gaps have records, so a packed heap pays nothing for them.

use core::ops::Range;

use super::tables::{self, Map, exhausted};
use crate::arenas::Refusal;

/// How many gaps of a bin are tried before a bin of larger ones, to bound an allocation's time.
const PROBES: usize = 8;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Gap {
    end: u32,
    /// The starts of its neighbours in the bin.
    previous: u32,
    next: u32,
}

pub struct Gaps {
    by_start: Map<u32, Gap>,
    starts_by_end: Map<u32, u32>,
    /// Bin `n` has the gaps of at least `1 << n` units and less than twice that.
    bins: [u32; 32],
}

impl Default for Gaps {
    fn default() -> Self {
        Self { by_start: Map::default(), starts_by_end: Map::default(), bins: [NONE; 32] }
    }
}

impl Gaps {
    /// Makes room for the two gaps that any one change to a block can add.
    pub fn reserve(&mut self) -> Result<(), Refusal> {
        self.by_start
            .try_reserve(2)
            .and_then(|()| self.starts_by_end.try_reserve(2))
            .map_err(exhausted)
    }

    pub fn shrink(&mut self) {
        tables::shrink(&mut self.by_start);
        tables::shrink(&mut self.starts_by_end);
    }

    /// The gap that ends at `end`, which may be empty.
    pub fn before(&self, end: u32) -> Range<u32> {
        self.starts_by_end.get(&end).copied().unwrap_or(end)..end
    }

    /// Gaps that may have `units`, roughly from the smallest.
    pub fn candidates(&self, units: u32) -> impl Iterator<Item = Range<u32>> {
        let follow = |start: u32| Some((start, self.by_start.get(&start)?));
        let bins = self.bins[units.ilog2() as usize..].iter().filter(|&&first| first != NONE);
        bins.flat_map(move |&first| {
            core::iter::successors(follow(first), move |(_, gap)| follow(gap.next)).take(PROBES)
        })
        .map(|(start, gap)| start..gap.end)
    }

    /// `range` must touch no other gap, and room must have been reserved.
    pub fn add(&mut self, range: Range<u32>) {
        let Some(bin) = range.len().checked_ilog2() else { return };
        let next = core::mem::replace(&mut self.bins[bin as usize], range.start);
        self.relink(next, |gap| gap.previous = range.start);
        self.by_start.insert(range.start, Gap { end: range.end, previous: NONE, next });
        self.starts_by_end.insert(range.end, range.start);
    }

    /// Removes the gap that starts at `start`, if there is one, and returns its end.
    pub fn take(&mut self, start: u32) -> u32 {
        let Some(Gap { end, previous, next }) = self.by_start.remove(&start) else { return start };
        self.starts_by_end.remove(&end);
        self.relink(next, |gap| gap.previous = previous);
        self.relink(previous, |gap| gap.next = next);
        if previous == NONE {
            self.bins[(end - start).ilog2() as usize] = next;
        }
        end
    }

    fn relink(&mut self, start: u32, change: impl FnOnce(&mut Gap)) {
        if start != NONE {
            self.by_start.get_mut(&start).map(change);
        }
    }
}
