//! Tests of the whole heap against the fake kernel. The heap is global, so each case has a process.

mod census;
mod forks;
mod large;
mod policy;
mod random;
mod refusals;
mod script;
mod shadow;
mod shards;
mod succession;
mod thread;

use script::Operation;
use thread::Thread;

/// Runs `case` in a child, and says whether it passed. A panic's message goes to standard error.
pub(crate) fn passes(case: impl FnOnce() + Send + 'static) -> bool {
    let case = || {
        case();
        0
    };
    outcome(case).is_some()
}

/// What `case` returned in a child, unless it failed or hung.
fn outcome(case: impl FnOnce() -> u8 + Send + 'static) -> Option<u8> {
    in_child(|| Thread::new().run(case))
}

/// The same on the forking thread, where `case` must not unwind.
fn in_child(case: impl FnOnce() -> u8) -> Option<u8> {
    const HANG_SECONDS: u32 = 300;
    // SAFETY: the child takes no lock but the allocators', and leaves by `_exit`.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(HANG_SECONDS);
            libc::_exit(case().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &raw mut status, 0), child);
        libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status) as u8)
    }
}

/// Random operations, without the refusals: tests schedule their own.
fn seeded_script(seed: u64, length: usize) -> Vec<Operation> {
    let mut bytes = vec![0; length * script::OPERATION_BYTES];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    let mut script = script::decode(&bytes);
    script.retain(|operation| !matches!(operation, Operation::Refuse { .. }));
    script
}
