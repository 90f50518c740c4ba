//! Checking and reporting the large blocks' counts, and repairing them after a fork.

use super::extent::{EXTENTS, Extent, State};
use super::heap::{HEAP, LEDGER};
use super::lease::{self, LEASED};
use super::map;
use crate::tuning::LARGE_MIN;

pub fn verify() -> Result<(), &'static str> {
    let heap = HEAP.lock_global();
    let (mut binned, mut idle, mut dirty, mut leased, mut live) = (0, 0, 0, 0, [0; 2]);
    let current =
        |extent: &&Extent| extent.epoch.get() == heap.epoch && extent.state() != State::Unused;
    for extent in EXTENTS.iter().filter(current) {
        let (range, is_free) = (extent.range(), extent.state() == State::Free);
        let joins = extent.after.get().is_none_or(|after| {
            after.start.get() == range.end
                && after.before.get().is_some_and(|before| core::ptr::eq(before, extent))
                && !(is_free && after.state() == State::Free)
        });
        let is_mapped =
            is_free || map::entry(range.start).is_some_and(|block| core::ptr::eq(block, extent));
        let counts = [range.clone(), extent.hull()].map(map::idle_bytes);
        if !joins || !is_mapped || counts != [extent.idle.get(); 2] {
            return Err("a large extent disagrees with its neighbours or its pages");
        }
        binned += usize::from(is_free && !extent.is_reserved() && range.len() >= LARGE_MIN);
        idle += extent.idle.get();
        idle += if extent.is_leased() { range.len() } else { 0 };
        leased += usize::from(extent.is_leased());
        dirty += usize::from(extent.idle.get() != 0);
        if !is_free && !extent.is_leased() {
            live = [live[0] + 1, live[1] + range.len()];
        }
    }
    let counted = heap.bins.iter().map(|bins| bins.verified_count(|extent| extent.length.get()));
    (counted.sum::<Option<usize>>() == Some(binned)
        && idle == LEDGER.idle()
        && (live == heap.live || heap.epoch != 0)
        && LEASED.is_consistent()
        && LEASED.iter().count() == leased
        && heap.dirty.is_consistent()
        && heap.dirty.iter().count() == dirty)
        .then_some(())
        .ok_or("the large blocks' bins or counts disagree with their extents")
}

/// The most large blocks that were ever live at once, and the most bytes.
pub fn high_water() -> (usize, usize) {
    let mut heap = HEAP.lock_global();
    heap.recall(usize::MAX);
    heap.most.into()
}

/// Makes the totals exact, which takes ending every lease.
pub fn report() {
    if LEDGER.has_news() || LEASED.first().is_some() {
        let mut heap = HEAP.lock_global();
        heap.recall(usize::MAX);
        LEDGER.report();
    }
}

/// Starts afresh if a vanished thread held the lock. Older blocks stay valid, and free their pages
/// when they are freed.
///
/// # Safety
/// As for [`Lock::recover`].
pub unsafe fn recover_after_fork() {
    // SAFETY: the caller's promise.
    unsafe {
        HEAP.recover(|heap| {
            heap.start_afresh();
            lease::cancel_all();
            LEDGER.write_off();
        });
    }
}
