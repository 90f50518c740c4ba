//! A child must cope with whatever another thread was doing at the fork.

use super::script::{self, Operation};
use super::shadow::Shadow;
use super::thread::Thread;
use super::{in_child, passes, seeded_script};
use crate::heap;
use crate::sys::fake;
use crate::tuning::MIB;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};

/// Gives a worker and this thread blocks in each other's heaps, and returns some of them.
fn mingle(worker: &Thread) -> Shadow {
    script::use_short_break();
    heap::install_fork_handlers();
    let shadow = worker.run(|| work(1, 60, Shadow::default()));
    work(2, 20, shadow)
}

fn work(seed: u64, length: usize, mut shadow: Shadow) -> Shadow {
    let mut script = seeded_script(seed, length);
    script.retain(|operation| !matches!(operation, Operation::SetLimit(_) | Operation::Verify));
    script.iter().for_each(|operation| operation.apply(&mut shadow));
    shadow
}

/// The child uses the inherited blocks, on the forking thread and on new ones.
fn fork_and_check(seed: u64, inherited: &mut Shadow) {
    let case = || {
        fake::AFTER_CALL.set(None);
        let shadow = work(seed, 12, std::mem::take(inherited));
        let mut shadow = script::play(&seeded_script(seed + 1, 12), shadow);
        shadow.verify();
        shadow.free_all();
        heap::trim();
        heap::verify().unwrap();
        assert!(crate::pages::policy::idle() < MIB, "idle pages that no purge can reach");
        0
    };
    assert!(in_child(case).is_some(), "seed {seed}");
}

/// System calls are made under locks, and halfway through the largest changes.
#[test]
fn while_a_thread_is_in_a_system_call() {
    static PAUSES: OnceLock<Sender<Option<Sender<()>>>> = OnceLock::new();
    static PAUSE: fn() = || {
        let (resume, resumed) = channel();
        PAUSES.get().unwrap().send(Some(resume)).unwrap();
        resumed.recv().unwrap();
    };
    assert!(passes(|| {
        let worker = Thread::new();
        let mut inherited = mingle(&worker);
        let (sender, pauses) = channel();
        PAUSES.set(sender).unwrap();
        worker.start(|| {
            fake::AFTER_CALL.set(Some(&PAUSE));
            work(3, 60, Shadow::default()).free_all();
            heap::trim();
            fake::AFTER_CALL.set(None);
            PAUSES.get().unwrap().send(None).unwrap();
        });
        let mut forks = 0;
        while let Some(resume) = pauses.recv().unwrap() {
            fork_and_check(forks, &mut inherited);
            forks += 1;
            resume.send(()).unwrap();
        }
        assert!(forks > 20);
    }));
}

#[test]
fn while_a_thread_is_halfway_through_a_report() {
    assert!(passes(|| {
        let worker = Thread::new();
        let mut inherited = mingle(&worker);
        // As if a ledger had just taken back this much.
        crate::pages::policy::TOTALS.idle.fetch_add(4 * MIB as isize, Relaxed);
        fork_and_check(0, &mut inherited);
    }));
}

#[test]
fn while_a_thread_is_anywhere() {
    assert!(passes(|| {
        let worker = Thread::new();
        let mut inherited = mingle(&worker);
        let forking = Arc::new(());
        let watch = Arc::downgrade(&forking);
        worker.start(move || {
            for seed in (0..).take_while(|_| watch.strong_count() != 0) {
                work(seed, 30, Shadow::default()).free_all();
            }
        });
        (0..60).for_each(|seed| fork_and_check(seed, &mut inherited));
        drop(forking);
    }));
}
