//! Large blocks in several shards.

use super::large::one;
use super::passes;
use super::policy::free;
use super::thread::Thread;
use crate::pages::policy;
use crate::sys::fake::{self, Call};
use crate::tuning::{KIB, MIB, TICK_FREES, WINDOW_MILLISECONDS};
use crate::{heap, large, options};
use std::sync::Barrier;

/// Sizes too far apart, and too many, for leases.
fn vary() {
    (0..12).for_each(|step| free(one((128.0 * 1.25f64.powi(step)) as usize * KIB)));
}

#[test]
fn threads_that_collide_get_shards() {
    if std::thread::available_parallelism().unwrap().get() == 1 {
        return eprintln!("skipped: on one core no thread finds a running one in its shard");
    }
    assert!(passes(|| {
        vary();
        assert!(!large::has_several_shards());
        let threads = [Thread::new(), Thread::new()];
        for thread in &threads {
            thread.start(|| {
                while !large::has_several_shards() {
                    vary();
                }
            });
        }
        drop(threads);
        heap::verify().unwrap();
    }));
}

#[test]
fn resident_pages_serve_another_shard() {
    assert!(passes(|| {
        options::PURGE_OFF.set(true);
        let first = one(3 * MIB);
        free(first.clone());
        // The last one that there is room for.
        heap::thread::move_to_shard(u8::MAX);
        assert_eq!(one(2 * MIB), first);
        heap::verify().unwrap();
    }));
}

#[test]
fn reuse_leaves_the_totals_alone_and_strands_nothing() {
    assert!(passes(|| {
        let sleeper = Thread::new();
        sleeper.run(|| {
            heap::thread::move_to_shard(1);
            (0..20).for_each(|_| vary());
            let totals = || (policy::used(), policy::idle(), fake::made(Call::Release));
            let (before, blocks) = (totals(), [one(700 * KIB), one(600 * KIB)]);
            assert_eq!(totals(), before);
            blocks.into_iter().for_each(free);
            assert_eq!(totals(), before);
            // Fresh pages make the totals exact, and what is then freed may not hide for long.
            let block = one(12 * MIB);
            assert!(policy::used() >= 12 * MIB);
            (0..20).for_each(|_| vary());
            free(block);
        });
        fake::pass_time(3 * WINDOW_MILLISECONDS);
        (0..2 * TICK_FREES).for_each(|_| free(one(64)));
        assert!(policy::used() + policy::idle() < 2 * MIB);
    }));
}

#[test]
fn blocks_in_two_shards_cannot_both_pass_the_limit() {
    static TOGETHER: Barrier = Barrier::new(2);
    assert!(passes(|| {
        let threads = [Thread::new(), Thread::new()];
        for _ in 0..100 {
            heap::set_limit(0);
            let grown = [0, 1].map(|index| {
                threads[usize::from(index)].start(move || {
                    heap::thread::move_to_shard(index);
                    let block = one(4 * MIB)[0] as *mut u8;
                    if TOGETHER.wait().is_leader() {
                        heap::set_limit(96 * MIB);
                    }
                    TOGETHER.wait();
                    // SAFETY: the block is ours.
                    let grown = unsafe { heap::reallocate(block, 64 * MIB) };
                    TOGETHER.wait();
                    free(vec![if grown.is_null() { block } else { grown } as usize]);
                    !grown.is_null()
                })
            });
            assert_eq!(grown.iter().filter(|grown| grown.recv().unwrap()).count(), 1);
            heap::trim();
        }
    }));
}
