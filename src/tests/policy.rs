//! The purge policy as `pages::policy` describes it, on a clock that the tests move.

use super::passes;
use super::thread::Thread;
use crate::heap::{self, fast};
use crate::pages::policy;
use crate::sys::fake::{self, Call};
use crate::tuning::{KIB, MIB, TICK_FREES, WINDOW_MILLISECONDS};
use crate::{large, options};

const BURST: usize = 24 * MIB;
/// More than the base budget and every pool's unreported share.
const LITTLE: usize = 4 * MIB;

fn for_each_size_range(case: fn(usize)) {
    for size in [KIB, 20 * KIB, MIB] {
        assert!(passes(move || case(size)), "blocks of {size} bytes");
    }
}

pub fn allocate(size: usize, bytes: usize) -> Vec<usize> {
    let one = |_| fast::allocate(size).map_or_else(|| heap::allocate(size), |block| block.as_ptr());
    (0..bytes / size).map(one).map(|block| block as usize).collect()
}

pub fn free(blocks: Vec<usize>) {
    // SAFETY: each is from `allocate`.
    blocks.into_iter().for_each(|block| unsafe { heap::free(block as *mut u8) });
}

fn bursts(size: usize, count: usize, milliseconds_apart: u64) {
    for _ in 0..count {
        fake::pass_time(milliseconds_apart);
        free(allocate(size, BURST));
    }
}

#[test]
fn a_single_burst_goes_back_at_once() {
    for_each_size_range(|size| {
        bursts(size, 1, 0);
        assert!(heap::committed() < LITTLE);
    });
}

#[test]
fn a_loop_earns_an_allowance_and_keeps_it() {
    for_each_size_range(|size| {
        // The allowance takes a round or two, and `spare` for the rest of a huge page takes more.
        bursts(size, 16, 10);
        let given_back = || fake::made(Call::Release) + fake::made(Call::Unmap);
        let before = given_back();
        bursts(size, 10, WINDOW_MILLISECONDS / 3);
        assert_eq!(given_back(), before);
    });
}

#[test]
fn the_allowance_lapses_when_the_loop_stops() {
    for_each_size_range(|size| {
        bursts(size, 5, 10);
        assert!(heap::committed() > BURST / 2);
        fake::pass_time(2 * WINDOW_MILLISECONDS);
        (0..2 * TICK_FREES).for_each(|_| free(allocate(64, 64)));
        assert!(heap::committed() < LITTLE);
    });
}

#[test]
fn bursts_seconds_apart_earn_none() {
    for_each_size_range(|size| {
        for _ in 0..5 {
            bursts(size, 1, 3 * WINDOW_MILLISECONDS);
            assert!(heap::committed() < LITTLE);
        }
    });
}

#[test]
fn idle_pages_do_not_raise_the_peak() {
    for_each_size_range(|size| {
        bursts(size, 5, 10);
        allocate(if size == MIB { KIB } else { MIB }, BURST);
        assert!(heap::committed() < BURST + 2 * LITTLE);
    });
}

#[test]
fn a_trim_answers_only_for_itself() {
    assert!(passes(|| {
        // This block is too large to keep, so freeing it leaves nothing for the trim.
        free(allocate(BURST, BURST));
        assert_eq!(heap::committed(), 0);
        assert!(!heap::trim());
    }));
    for_each_size_range(|size| {
        bursts(size, 5, 10);
        assert_eq!([heap::trim(), heap::trim()], [true, false]);
    });
}

/// Reuses one block of `size` until it is leased, and leaves it parked.
fn park(size: usize) {
    (0..10).for_each(|_| free(allocate(size, size)));
}

#[test]
fn a_purge_reaches_leased_blocks() {
    assert!(passes(|| {
        park(256 * KIB);
        assert_eq!(large::purge(usize::MAX), 256 * KIB);
        heap::verify().unwrap();
    }));
}

#[test]
fn parked_blocks_do_not_raise_the_high_water_marks() {
    assert!(passes(|| {
        options::PURGE_OFF.set(true);
        free(allocate(4 * MIB, 4 * MIB));
        [256 * KIB, 512 * KIB, MIB].into_iter().for_each(park);
        assert_eq!(large::high_water(), (1, 4 * MIB));
        park(MIB);
        allocate(MIB, MIB);
        allocate(256 * KIB, 256 * KIB);
        assert_eq!(large::high_water(), (2, 4 * MIB));
    }));
}

/// A heap reports in batches, so it may go to sleep on pages that it last reported as idle.
#[test]
fn sleeping_threads_cannot_keep_the_heap_over_budget() {
    assert!(passes(|| {
        let threads: Vec<_> = (0..32).map(|_| Thread::new()).collect();
        for thread in &threads {
            thread.run(|| {
                // One block keeps the region, and its idle pages, with this heap.
                let swing = |bytes| allocate(30 * KIB, bytes);
                swing(30 * KIB);
                (0..20).for_each(|_| free(swing(150 * KIB)));
                swing(150 * KIB);
            });
        }
        fake::pass_time(3 * WINDOW_MILLISECONDS);
        (0..2 * TICK_FREES).for_each(|_| free(allocate(64, 64)));
        assert!(!policy::is_over_budget(), "{} bytes count as idle", policy::idle());
    }));
}
