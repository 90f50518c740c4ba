//! Seeded scripts against the shadow model.

use super::shadow::Shadow;
use super::thread::Thread;
use super::{Operation, passes, script, seeded_script};
use crate::heap;
use crate::pages::{lookup, span::Kind};
use crate::sys::{fake, os};
use crate::tuning::KIB;
use std::sync::Mutex;

fn scripts_pass(page_size: usize) {
    for seed in 0..6 {
        let case = move || {
            fake::set_page_size(page_size);
            if seed % 3 != 0 {
                script::use_short_break();
            }
            // The second round starts from a heap that has been emptied.
            for round in 0..2 {
                let script = seeded_script(page_size as u64 + 2 * seed + round, 600);
                script::finish(script::play(&script, Shadow::default()));
            }
        };
        assert!(passes(case), "seed {seed}");
    }
}

#[test]
fn with_pages_of_4_kib() {
    scripts_pass(4 * KIB);
}

#[test]
fn with_pages_of_16_kib() {
    scripts_pass(16 * KIB);
}

#[test]
fn with_pages_of_64_kib() {
    scripts_pass(64 * KIB);
}

/// No trim helps here: a slab whose countdown missed a free would stay for good.
#[test]
fn emptied_slabs_are_noticed_whoever_frees_them() {
    for seed in 0..8 {
        let case = move || {
            let mut script = seeded_script(seed, 1500);
            script.retain(|operation| match *operation {
                Operation::Allocate { size, .. } => size <= KIB,
                Operation::Free { .. } | Operation::Switch { .. } => true,
                _ => false,
            });
            let mut shadow = script::play(&script, Shadow::default());
            Thread::new().run(move || shadow.free_all());
            // An exited thread's heap keeps only slabs of one page, for the next thread.
            for slab in lookup::spans().filter(|span| span.kind() == Kind::Slab) {
                assert!(slab.extent.get() as usize <= os::page_size(), "{:#x}", slab.start.get());
            }
        };
        assert!(passes(case), "seed {seed}");
    }
}

#[test]
fn threads_run_at_once_and_swap_their_blocks() {
    static SPARE: Mutex<Option<Shadow>> = Mutex::new(None);
    fn work(seed: u64, mut shadow: Shadow) -> Shadow {
        for operation in seeded_script(seed, 150) {
            match operation {
                Operation::Switch { .. } => {
                    shadow = SPARE.lock().unwrap().replace(shadow).unwrap_or_default();
                }
                // The rest of the model's check needs a heap at rest.
                Operation::Verify => heap::verify().unwrap(),
                Operation::SetLimit(_) => {}
                _ => operation.apply(&mut shadow),
            }
            heap::statistics();
        }
        shadow
    }
    assert!(passes(|| {
        script::use_short_break();
        let lanes = [0, 1, 2].map(|lane| {
            let thread = Thread::new();
            let shadow = thread.start(move || {
                (0..6).fold(Shadow::default(), |shadow, turn| {
                    Thread::new().run(move || work(100 * lane + turn, shadow))
                })
            });
            (thread, shadow)
        });
        let shadows = lanes.map(|(_thread, shadow)| shadow.recv().unwrap());
        let mut all = SPARE.lock().unwrap().take().unwrap();
        for mut shadow in shadows {
            (0..shadow.blocks.len()).for_each(|_| all.insert(shadow.remove(0)));
        }
        script::finish(all);
    }));
}
