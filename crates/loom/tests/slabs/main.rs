//! Cross-thread frees, stealing and adoption, in every order that the memory model allows.

#[path = "../../../../src/small/bitmap.rs"]
mod bitmap;
#[path = "../../../../src/small/countdown.rs"]
mod countdown;
mod slab;

use loom::sync::{Arc, atomic};
use loom::thread::JoinHandle;
use slab::{NOBODY, Slab};

/// Three threads have too many orders to try them all, and few faults need more switches than this.
const PREEMPTIONS: usize = 3;

fn check(slab: fn() -> Slab, model: fn(&Arc<Slab>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(PREEMPTIONS);
    builder.check(move || model(&Arc::new(slab())));
}

fn spawn<T: 'static>(slab: &Arc<Slab>, run: impl FnOnce(&Slab) -> T + 'static) -> JoinHandle<T> {
    let slab = slab.clone();
    loom::thread::spawn(move || run(&slab))
}

/// Frees each of `slots` on a thread of its own, which has no heap.
fn free_elsewhere<const COUNT: usize>(slab: &Arc<Slab>, slots: [usize; COUNT]) -> impl FnOnce() {
    let threads = slots.map(|slot| spawn(slab, move |slab| slab.free(NOBODY, slot)));
    || threads.into_iter().for_each(|thread| thread.join().unwrap())
}

/// Every slot but the one `taken` is free, once.
fn assert_rest_is_free(slab: &Slab, slots: usize, taken: Option<usize>) {
    slab.word().merge().unwrap();
    assert_eq!(slab.word().free_bits(), (1 << slots) - 1 - taken.map_or(0, |slot| 1 << slot));
}

#[test]
fn the_owner_reuses_a_block_that_another_thread_freed() {
    let slab = || Slab::new(3, 3).current();
    check(slab, |slab| {
        let join = free_elsewhere(slab, [0, 1]);
        slab.free(1, 2);
        slab.merge(1);
        let taken = slab.allocate();
        join();
        assert!(taken.is_some());
        assert_rest_is_free(slab, 3, taken);
    });
}

#[test]
fn undoing_the_latest_allocation_loses_no_remote_free() {
    let slab = || Slab::new(3, 1).current();
    check(slab, |slab| {
        let join = free_elsewhere(slab, [0]);
        let word = slab.word();
        let before = bitmap::take_lowest(word.local).unwrap();
        let is_unchanged = || bitmap::unchanged_since(word.local, before, || word.remote).is_some();
        if is_unchanged() {
            word.commit(before);
        } else {
            slab.free(1, 1);
        }
        assert!(!is_unchanged(), "a second free would pass");
        join();
        assert_rest_is_free(slab, 3, None);
    });
}

#[test]
fn of_two_remote_frees_of_one_block_one_fails() {
    let slab = || Slab::new(1, 1);
    check(slab, |slab| {
        let other = spawn(slab, |slab| slab.word().free_remotely(1));
        assert_ne!(slab.word().free_remotely(1), other.join().unwrap());
    });
}

#[test]
fn a_double_free_that_races_with_the_owner_is_caught_by_the_next_merge() {
    let slab = || Slab::new(1, 1);
    check(slab, |slab| {
        let other = spawn(slab, |slab| slab.word().free_remotely(1));
        let passed = slab.word().with_freed(1).map(|bits| slab.word().commit(bits)).is_some();
        match (passed, other.join().unwrap()) {
            (true, true) => assert_eq!(slab.word().merge(), Err(1)),
            (own, remote) => assert!(own || remote),
        }
    });
}

#[test]
fn the_last_remote_free_releases_a_sleeping_owners_slab() {
    let slab = || Slab::new(3, 3).sealed();
    check(slab, |slab| {
        let join = free_elsewhere(slab, [0, 1]);
        slab.free(NOBODY, 2);
        join();
        assert_eq!(slab.home(), NOBODY);
    });
}

#[test]
fn no_free_is_missed_while_the_cursor_leaves() {
    let slab = || Slab::new(3, 3).current();
    check(slab, |slab| {
        let other = spawn(slab, |slab| (0..3).for_each(|slot| slab.free(NOBODY, slot)));
        slab.retire_exhausted(1);
        other.join().unwrap();
        assert_eq!(slab.home(), NOBODY);
    });
}

#[test]
fn a_slab_is_released_only_after_its_owners_last_access() {
    let slab = || Slab::new(2, 2);
    check(slab, |slab| {
        let join = free_elsewhere(slab, [0]);
        let trim = spawn(slab, Slab::collect);
        slab.free(1, 1);
        join();
        trim.join().unwrap();
        assert_rest_is_free(slab, 2, None);
    });
}

#[test]
fn a_sealed_slab_is_stolen_while_its_blocks_are_freed() {
    let slab = || Slab::new(3, 2).sealed();
    check(slab, |slab| {
        let join = free_elsewhere(slab, [0]);
        let thief = spawn(slab, |slab| slab.steal().then(|| slab.allocate().unwrap()));
        slab.free(1, 1);
        join();
        let taken = thief.join().unwrap();
        assert_eq!(slab.home(), if taken.is_some() { 2 } else { NOBODY });
        assert_rest_is_free(slab, 3, taken);
    });
}

#[test]
fn a_heap_is_adopted_while_its_blocks_are_freed() {
    let slab = || Slab::new(2, 1).current();
    check(slab, |slab| {
        let join = free_elsewhere(slab, [0]);
        slab.free(1, slab.allocate().unwrap());
        slab.abandon();
        let heir = spawn(slab, |slab| slab.adopt().then(|| slab.allocate().unwrap()));
        join();
        let taken = heir.join().unwrap();
        assert_eq!(slab.home(), if taken.is_some() { 1 } else { NOBODY });
        assert_rest_is_free(slab, 2, taken);
    });
}

#[test]
fn an_abandoned_slab_goes_to_the_heir_or_to_a_thief_but_not_both() {
    let slab = || Slab::new(3, 2);
    check(slab, |slab| {
        slab.abandon();
        let thief = spawn(slab, |slab| slab.steal().then(|| slab.allocate().unwrap()));
        let join = free_elsewhere(slab, [0]);
        let inherited = slab.adopt().then(|| slab.allocate().unwrap());
        slab.free(1, 1);
        join();
        let taken = inherited.xor(thief.join().unwrap());
        assert!(taken.is_some());
        assert_rest_is_free(slab, 3, taken);
    });
}
