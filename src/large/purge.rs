//! Giving the pages and the addresses of free ranges back to the kernel.

use super::extent::{EXTENTS, Extent, State};
use super::heap::{HEAP, LEDGER, Locked};
use super::map;
use crate::pages::residence;
use crate::sys::os::{self, HUGE_PAGE, align_down};
use crate::tuning::MIB;

/// Releases about `wanted` bytes of idle pages, and returns how many.
pub fn purge(wanted: usize) -> usize {
    if !LEDGER.is_worth_purging() {
        return 0;
    }
    let mut heap = HEAP.lock_global();
    // The ledger counts leased blocks as idle, and only this can make that true or correct it.
    heap.recall(wanted);
    let mut released = 0;
    while let Some(extent) = heap.dirty.first().filter(|_| released < wanted) {
        released += heap.purge_extent(extent, wanted - released);
    }
    LEDGER.report();
    released
}

/// Gives back the address space of clean free ranges. Only `desperate` splits regions to do so.
pub fn unmap_unused(desperate: bool) {
    let mut heap = HEAP.lock_global();
    for extent in EXTENTS.iter() {
        let is_clean = extent.state() == State::Free && extent.idle.get() == 0;
        let worthwhile = extent.is_whole_region() || (desperate && extent.length.get() >= MIB);
        if extent.epoch.get() == heap.epoch && is_clean && worthwhile {
            heap.unmap_free_range(extent);
        }
    }
}

impl Locked {
    /// Purges from the end, since blocks are cut from the front, and in whole huge pages.
    fn purge_extent(&mut self, extent: &'static Extent, wanted: usize) -> usize {
        let mut range = extent.hull();
        if extent.idle.get() > wanted {
            range.end = map::idle_hull(range.clone()).map_or(range.end, |hull| hull.end);
            let unit =
                if wanted >= MIB || extent.is_reserved() { HUGE_PAGE } else { os::page_size() };
            range.start = range.start.max(align_down(range.end.saturating_sub(wanted), unit));
        }
        let released = extent.idle_within(range.clone());
        map::mark_purged(range.clone());
        LEDGER.purged(released);
        // SAFETY: the pages are free, and nobody can take them meanwhile.
        let release = || unsafe { residence::release(range.clone()) };
        // A growing block counts on the range after it being whole.
        let rest = if extent.is_reserved() || self.reserve_records().is_none() {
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
