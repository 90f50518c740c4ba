//! Checking and reporting the large blocks' counts, and repairing them after a fork.

use super::extent::{Extent, State};
use super::heap::LargeHeap;
use super::{books, map, shard};
use crate::tuning::LARGE_MIN;

pub fn verify() -> Result<(), &'static str> {
    shard::all().try_for_each(|shard| verify_shard(&shard.lock()))
}

fn verify_shard(heap: &LargeHeap) -> Result<(), &'static str> {
    let (mut binned, mut idle, mut dirty, mut leased, mut live) = (0, 0, 0, 0, [0; 2]);
    let current =
        |extent: &&Extent| extent.epoch.get() == heap.epoch && extent.state() != State::Unused;
    for extent in heap.extents().filter(current) {
        let (range, is_free) = (extent.range(), extent.state() == State::Free);
        let joins = extent.after.get().is_none_or(|after| {
            after.start.get() == range.end
                && after.shard.get() == heap.index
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
        && idle == heap.books().idle()
        && (live == heap.books().live() || heap.epoch != 0)
        && heap.shard().leased.is_consistent()
        && heap.shard().leased.iter().count() == leased
        && heap.dirty.is_consistent()
        && heap.dirty.iter().count() == dirty)
        .then_some(())
        .ok_or("the large blocks' bins or counts disagree with their extents")
}

/// The most large blocks that were seen live at once, and the most bytes. A peak can be missed if it
/// lay wholly in pages that leases or several shards were reusing.
pub fn high_water() -> (usize, usize) {
    report();
    books::high_water().into()
}

pub fn reported_idle() -> usize {
    shard::all().map(|shard| shard.books.reported_idle()).sum()
}

/// Makes the totals exact, which takes ending every lease.
pub fn report() {
    for shard in
        shard::all().filter(|shard| shard.books.has_news() || shard.leased.first().is_some())
    {
        let mut heap = shard.lock();
        heap.recall(usize::MAX);
        shard.books.ledger().report();
    }
}

/// A shard starts afresh if a vanished thread held its lock. Its older blocks stay valid, and free
/// their pages when they are freed.
///
/// # Safety
/// As for [`Lock::recover`].
pub unsafe fn recover_after_fork() {
    // SAFETY: the caller's promise. One store publishes whatever is added under this lock.
    unsafe { shard::COMMON.recover(|_| ()) };
    for shard in shard::all() {
        // SAFETY: the caller's promise.
        unsafe {
            shard.heap.recover(|heap| {
                heap.start_afresh();
                heap.cancel_leases();
                shard.books.ledger().write_off();
            });
        }
    }
}
