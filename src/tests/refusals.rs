//! Every system call of a script is refused in turn: once, and from then on.

use super::script::{self, Operation};
use super::shadow::Shadow;
use super::thread::Thread;
use super::{passes, seeded_script};
use crate::heap;
use crate::sys::fake::{self, Call};
use crate::tuning::{KIB, MIB};

/// A short way through every place that calls the kernel.
fn tour() -> Vec<Operation> {
    use Operation::*;
    let allocate = |size, count| Allocate { size, alignment: 16, zeroed: false, count };
    let zeroed = |size| Allocate { size, alignment: 16, zeroed: true, count: 1 };
    let free = |count| Free { first: 0, stride: 2, count };
    vec![
        allocate(300 * KIB, 1),
        Scale { block: 0, eighths: 19, steps: 4 },
        allocate(48, 200),
        allocate(KIB, 200),
        Switch { thread: 1, exits: false },
        allocate(100 * KIB, 90),
        allocate(MIB, 4),
        Allocate { size: 5000, alignment: 4 * MIB, zeroed: false, count: 1 },
        free(100),
        zeroed(MIB),
        Verify,
        Switch { thread: 0, exits: true },
        allocate(9 * MIB, 1),
        Reallocate { block: 255, size: 200 * KIB },
        free(usize::MAX),
        zeroed(3 * MIB),
        Trim,
        zeroed(2 * MIB),
        allocate(20 * KIB, 10),
    ]
}

fn survives(kind: Call) {
    for first in 0.. {
        for end in [first + 1, usize::MAX] {
            let case = move || {
                script::use_short_break();
                fake::refuse(kind, first..end);
                let shadow = script::play(&tour(), Shadow::default());
                let is_past_the_end = fake::refusals() == 0;
                script::finish(shadow);
                // The heap has lost none of its abilities.
                script::finish(script::play(&seeded_script(1, 10), Shadow::default()));
                u8::from(is_past_the_end)
            };
            match super::outcome(case) {
                Some(0) => {}
                Some(_) => return assert!(first != 0, "the script makes no such call"),
                None => panic!("{kind:?} refused in {first}..{end}"),
            }
        }
    }
}

#[test]
fn mmap() {
    survives(Call::Map);
}

#[test]
fn munmap() {
    survives(Call::Unmap);
}

#[test]
fn mremap() {
    survives(Call::Remap);
}

#[test]
fn madvise_to_release() {
    survives(Call::Release);
}

#[test]
fn madvise_for_speed() {
    survives(Call::Advise);
}

#[test]
fn brk() {
    survives(Call::Break);
}

#[test]
fn futex() {
    survives(Call::Futex);
}

/// The break comes down to where it started, which is no chunk's boundary, and is then lost.
#[test]
fn mapped_chunks_are_whole_after_the_break_has_fallen() {
    assert!(passes(|| {
        fake::simulate_break(2 * MIB - 100 * KIB, 8 * MIB);
        heap::use_program_break();
        let medium =
            Operation::Allocate { size: 100 * KIB, alignment: 16, zeroed: false, count: 9 };
        script::finish(script::play(&[medium], Shadow::default()));
        fake::shift_break(8);
        fake::refuse(Call::Map, 20..usize::MAX);
        let mut shadow = Shadow::default();
        assert!(Thread::new().run(move || shadow.allocate(100 * KIB, 16, false)));
        assert_eq!(heap::statistics().arena_bytes, 2 * MIB);
    }));
}
