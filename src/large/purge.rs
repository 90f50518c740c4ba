//! Giving the pages and the addresses of free ranges back to the kernel.

use super::extent::{Extent, State};
use super::heap::Locked;
use super::{map, shard};
use crate::pages::{policy, residence};
use crate::sys::clock;
use crate::sys::os::{self, HUGE_PAGE, align_down};
use crate::tuning::{MIB, RANGES_RANKED, WHOLE_PURGES_FROM};
use core::cmp::Reverse;
use core::ops::Range;

/// Releases about `wanted` bytes of idle pages, and returns how many.
pub fn purge(wanted: usize) -> usize {
    let dirty = || shard::all().filter(|shard| shard.books.is_worth_purging());
    // First the shard whose pages are least likely to be missed.
    let first = dirty().max_by_key(|shard| {
        (shard::are_several() && !shard.is_in_use(clock::now()), shard.books.idle())
    });
    first.into_iter().chain(dirty()).fold(0, |released, shard| {
        released + if released < wanted { shard.lock().purge(wanted - released) } else { 0 }
    })
}

/// Gives back the address space of clean free ranges. Only `desperate` splits regions to do so.
pub fn unmap_unused(desperate: bool) {
    for mut heap in shard::all().map(shard::Shard::lock) {
        for extent in heap.extents() {
            let is_clean = extent.state() == State::Free && extent.idle.get() == 0;
            let worthwhile = extent.is_whole_region() || (desperate && extent.length.get() >= MIB);
            if extent.epoch.get() == heap.epoch && is_clean && worthwhile {
                heap.unmap_free_range(extent);
            }
        }
    }
}

impl Locked {
    fn purge(&mut self, wanted: usize) -> usize {
        // The ledger counts leased blocks as idle, and only this can make that true or correct it.
        self.recall(wanted);
        let mut released = 0;
        while released < wanted
            && let Some(extent) = self.least_useful()
        {
            released += self.purge_extent(extent, wanted - released);
        }
        self.books().ledger().report();
        released
    }

    /// Of the oldest ranges with idle pages, one with whole huge pages, and then the least resident.
    /// Holes in the others would make every block that is cut there fault. What is kept for a growing
    /// block also goes when it is the oldest.
    fn least_useful(&self) -> Option<&'static Extent> {
        let rank = |extent: &&Extent| {
            let idle = extent.idle.get();
            (self.huge_part(extent).is_none(), idle / (extent.length.get() / 1024), Reverse(idle))
        };
        (self.dirty.first().filter(|oldest| oldest.is_reserved()))
            .or_else(|| self.dirty.iter().take(RANGES_RANKED).min_by_key(rank))
    }

    /// Where `extent` may have idle pages that can go without splitting a huge page, and so can come back as
    /// one. A small heap has too few to choose by that.
    fn huge_part(&self, extent: &Extent) -> Option<Range<usize>> {
        let (whole, hull) = (os::inner(extent.range(), HUGE_PAGE), extent.hull());
        let part = whole.start.max(hull.start)..whole.end.min(hull.end);
        let pays = self.books().live()[1] >= WHOLE_PURGES_FROM && policy::huge_pages_allowed();
        (pays && !extent.is_reserved() && !part.is_empty()).then_some(part)
    }

    /// Purges from the end, since blocks are cut from the front, and in whole huge pages.
    pub(super) fn purge_extent(&mut self, extent: &'static Extent, wanted: usize) -> usize {
        // A growing block counts on the range after it being whole.
        let may_split = !extent.is_reserved() && self.reserve_records().is_some();
        let huge_part = self.huge_part(extent).filter(|_| may_split).and_then(map::idle_hull);
        let is_coarse = wanted >= MIB || extent.is_reserved() || huge_part.is_some();
        let mut range = huge_part.unwrap_or(extent.hull());
        if extent.idle.get() > wanted {
            range.end = map::idle_hull(range.clone()).map_or(range.end, |hull| hull.end);
            let unit = if is_coarse { HUGE_PAGE } else { os::page_size() };
            range.start = range.start.max(align_down(range.end.saturating_sub(wanted), unit));
        }
        let released = extent.idle_within(range.clone());
        map::mark_purged(range.clone());
        self.books().ledger().purged(released);
        // SAFETY: the pages are free, and nobody can take them meanwhile.
        let release = || unsafe { residence::release(range.clone()) };
        let rest = if !may_split {
            release();
            self.unfile(extent);
            extent.set_idle(extent.idle.get() - released, extent.hull().start..range.start);
            self.file(extent);
            extent
        } else {
            let piece = self.isolate(extent, range.clone(), released);
            if !self.aside(release) {
                return released;
            }
            self.merge(piece)
        };
        if rest.idle.get() != 0 {
            // It is still the oldest.
            self.dirty.remove(rest);
            self.dirty.push_front(rest);
        } else if rest.is_whole_region() {
            self.unmap_free_range(rest);
        }
        released
    }

    fn unmap_free_range(&mut self, extent: &'static Extent) {
        self.unfile(extent);
        if !self.unmap(extent) {
            self.merge(extent);
        }
    }

    /// Unmaps an unlisted extent that holds no block. False if the caller still has it.
    pub(super) fn unmap(&mut self, extent: &'static Extent) -> bool {
        extent.set_state(State::Unused);
        let mut is_gone = false;
        // SAFETY: it holds no block, and nobody can take it meanwhile.
        if !self.aside(|| is_gone = unsafe { os::unmap(extent.range()) }) {
            return true;
        }
        if is_gone {
            self.cut_out(extent);
            self.recycle(extent);
        }
        is_gone
    }
}
