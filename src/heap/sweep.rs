//! Twice a second, while the program makes calls, every heap gives up what it has stopped using:
//! the idle pages that it kept for reuse, and the cursors and cache of a thread that has not run.

use super::registry::{HEAPS, Heap};
use crate::pages::custody::Guarded;
use crate::pages::policy::{self, Sweep};
use crate::sys::field::Link;
use crate::tuning::SWEPT_PER_CALL;

/// The heap that the sweep has reached. Threads that race here only repeat a visit.
static NEXT: Link<Heap> = Link::none();

/// Visits a few heaps, if a sweep is due. The caller holds no lock.
pub(super) fn advance() {
    let Some(sweep) = policy::sweep() else { return };
    let mut rest = HEAPS.iter_from(NEXT.get());
    rest.by_ref().take(SWEPT_PER_CALL).for_each(|heap| visit(heap, sweep));
    let next = rest.next();
    NEXT.set(next);
    if next.is_none() {
        policy::end_sweep();
    }
}

fn visit(heap: &'static Heap, sweep: Sweep) {
    if heap.small.has_cursors_to_spare() || heap.medium.has_cached_blocks() {
        let run_time = heap.small.custody.thread.read().unwrap_or(0);
        if run_time == heap.run_time.get() || sweep == Sweep::AfterSleep {
            heap.small.relieve();
            heap.medium.relieve();
        }
        heap.run_time.set(run_time);
    }
    for custody in heap.custodies().filter(|custody| custody.holdings.ledger.needs_sweep()) {
        if let Some(locked) = custody.try_lock() {
            locked.holdings.ledger.sweep(sweep);
        }
    }
}
