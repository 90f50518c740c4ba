//! Giving memory back: a step at a time when over budget, or all of it on request.
//!
//! Callers hold no lock.

use super::registry::{HEAPS, Heap};
use super::{sweep, thread};
use crate::pages::custody::Custody;
use crate::pages::span::Kind;
use crate::pages::{lookup, page_heap, policy};
use crate::small::{Slab, SmallHeap, nursery};

use crate::sys::field::Link;
use crate::sys::tls;
use crate::tuning::{MIB, PURGE_STEP};
use crate::{large, options};

/// The most that is released in one hold of a lock.
const PIECE: usize = 32 * MIB;

/// The heap that last had idle pages.
static ROVER: Link<Heap> = Link::none();

/// What took us over budget, which says whose idle pages are least likely to be needed.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Free,
    ArenaGrowth,
    LargeGrowth,
}

type Pool = fn(usize) -> usize;

/// Purges a bounded amount, in proportion to the `size` that was just freed or allocated.
#[inline(always)]
pub(super) fn if_over_budget(cause: Cause, size: usize) {
    if policy::is_over_budget() {
        step(cause, size);
    }
}

#[cold]
fn step(cause: Cause, size: usize) {
    let pools: [Pool; 5] = match cause {
        // Whole granules and ranges cost the fewest system calls.
        Cause::Free => {
            [page_heap::purge, large::purge, purge_own_heap, purge_any_heap, nursery::purge]
        }
        // Growth shows that the pages left inside spans, or in the other range, did not fit.
        Cause::ArenaGrowth => {
            [large::purge, purge_any_heap, purge_own_heap, page_heap::purge, nursery::purge]
        }
        Cause::LargeGrowth => {
            [page_heap::purge, purge_any_heap, purge_own_heap, large::purge, nursery::purge]
        }
    };

    sweep::advance();
    // Pages on their way between pools can count twice until both have reported.
    report(thread::heap());
    let mut wanted = policy::excess().min(size.max(PURGE_STEP));
    for pool in pools {
        while wanted != 0 {
            match pool(wanted.min(PIECE)) {
                0 => break,
                released => wanted = wanted.saturating_sub(released),
            }
        }
    }
    policy::signal();
}

fn purge_own_heap(wanted: usize) -> usize {
    thread::heap().map_or(0, |heap| heap.purge(wanted, true))
}

/// A heap that is busy is left alone: it will reuse its pages, or purge them itself.
fn purge_any_heap(wanted: usize) -> usize {
    let released =
        |heap: &'static Heap| Some(heap.purge(wanted, false)).filter(|&bytes| bytes != 0);
    HEAPS.rove(&ROVER, usize::MAX, released).unwrap_or(0)
}

/// Releases every free page but those that other threads are allocating from, and says whether
/// this call released any.
pub fn trim() -> bool {
    everything(false)
}

/// `desperate` also gives up address space in the middle of regions.
#[cold]
pub(super) fn everything(desperate: bool) -> bool {
    // Pages also go back as a side effect of collecting, and other threads may purge meanwhile.
    let has_purged = &tls::block().has_purged;
    has_purged.set(false);
    let own = thread::heap().inspect(|heap| heap.flush());
    if !desperate {
        // A slab that is not listed yet may still have a free page.
        lookup::spans()
            .filter(|span| span.kind() == Kind::Slab)
            .for_each(|span| SmallHeap::collect_slab(Slab(span)));
    }
    for heap in HEAPS.iter() {
        heap.reserve_until(0);
        heap.small.collect(own.is_some_and(|own| core::ptr::eq(own, heap)));
        heap.medium.collect();
    }
    // Only now, since one heap's cache may have held another's blocks.
    for heap in HEAPS.iter() {
        heap.purge(usize::MAX, true);
    }
    nursery::purge(usize::MAX);
    while page_heap::purge(PIECE) + large::purge(PIECE) != 0 {}
    let released_tables = page_heap::unmap_unused();
    large::unmap_unused(desperate);
    report(HEAPS.iter());
    policy::forget();
    has_purged.get() || released_tables
}

/// The bytes of heap that are resident, or will be once the program touches its blocks.
pub fn committed() -> usize {
    report(HEAPS.iter());
    policy::used() + policy::idle()
}

/// Brings the totals up to date with `heaps` and with the pools that all share.
fn report(heaps: impl IntoIterator<Item = &'static Heap>) {
    heaps.into_iter().flat_map(Heap::custodies).for_each(Custody::report);
    nursery::report();
    page_heap::report();
    large::report();
}

/// Makes allocation fail rather than commit more than `bytes`. Zero lifts the limit.
pub fn set_limit(bytes: usize) {
    options::LIMIT.set(bytes);
    if bytes != 0 && committed() > bytes {
        everything(false);
    }
    policy::signal();
}
