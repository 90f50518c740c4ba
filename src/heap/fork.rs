//! `fork`, with no lock taken beforehand.
//!
//! Locking in a prepare handler deadlocks against other handlers, against stdio's list lock, and in
//! a signal handler. Instead the child repairs what vanished threads were holding. It sees a prefix
//! of each thread's stores, because a store to a page that is already copied waits for the fork.
//!
//! Child handlers that were registered before ours run first, and may allocate or start threads. So
//! whichever thread first wants a lock makes the repair, while any others wait.

use super::{registry, thread};
use crate::large;
use crate::pages::{metadata, page_heap, policy};
use crate::small::nursery;
use crate::sys::field::Link;
use crate::sys::lock::{self, FORKS};
use crate::sys::{latch, os, tls};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32};

/// The process in which the heap is sound: the one that forks, until a child has repaired its copy.
static SOUND_IN: AtomicU32 = AtomicU32::new(0);
/// Stands in for a process while the repair goes on.
const REPAIRING: u32 = u32::MAX;
/// The repair is done, and our child handler has not yet seen that.
static REPAIRED: AtomicBool = AtomicBool::new(false);

/// Repairs the purpose-built allocators, once there are any. It runs as [`lock::Lock::recover`] requires.
pub static REPAIR_ARENAS: Link<unsafe fn()> = Link::none();

/// Safe to call again. It may allocate, so not from inside a lock.
pub fn install_fork_handlers() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    static HOOK: fn() = repair_if_child;
    if !INSTALLED.load(Relaxed) && !INSTALLED.swap(true, Relaxed) {
        FORKS.hook.set(Some(&HOOK));
        // SAFETY: the handlers stay loaded for good.
        unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
    }
}

extern "C" fn prepare() {
    // An earlier child handler may be forking again.
    repair_if_child();
    tls::block().forks.update(|forks| forks + 1);
    SOUND_IN.store(os::process_id() as u32, SeqCst);
    FORKS.pending.fetch_add(1, SeqCst);
}

extern "C" fn parent() {
    FORKS.pending.fetch_sub(1, SeqCst);
    tls::block().forks.update(|forks| forks - 1);
}

extern "C" fn child() {
    repair_if_child();
    if !REPAIRED.swap(false, SeqCst) {
        // In a new PID namespace a child can have its parent's number.
        repair();
    }
    registry::name_survivor(tls::thread_identity());
    thread::leave_frozen_heap();
    thread::renew_clock();
    tls::block().forks.update(|forks| forks - 1);
}

fn repair_if_child() {
    while FORKS.pending.load(SeqCst) != 0 {
        let (process, sound_in) = (os::process_id() as u32, SOUND_IN.load(SeqCst));
        // A first thread that is not in `fork` came from `vfork`, and shares its parent's heap.
        let is_sharing = || tls::block().forks.get() == 0 && os::thread_id() as u32 == process;
        if sound_in == process || is_sharing() {
            return;
        } else if sound_in == REPAIRING {
            os::wait(&SOUND_IN, REPAIRING, 1);
        } else if SOUND_IN.compare_exchange(sound_in, REPAIRING, SeqCst, SeqCst).is_ok() {
            REPAIRED.store(true, SeqCst);
            repair();
            SOUND_IN.store(process, SeqCst);
        }
    }
}

fn repair() {
    latch::forget_clocks();
    // SAFETY: this is a child, whose other threads wait in the hook until no fork is pending.
    unsafe {
        metadata::recover_after_fork();
        page_heap::recover_after_fork();
        large::recover_after_fork();
        nursery::recover_after_fork();
        REPAIR_ARENAS.get().inspect(|repair| repair());
        registry::recover_after_fork();
    }
    if !lock::is_alone() {
        recount_idle();
    }
    FORKS.pending.store(0, SeqCst);
}

/// A thread may have vanished between noting a report and adding it to the total, which would keep
/// the child over its budget for good.
fn recount_idle() {
    let custodies = registry::HEAPS.iter().flat_map(registry::Heap::custodies);
    let in_heaps: usize = custodies.map(|custody| custody.holdings.ledger.reported_idle()).sum();
    let shared = page_heap::reported_idle() + nursery::reported_idle() + large::reported_idle();
    policy::TOTALS.idle.store((in_heaps + shared) as isize, Relaxed);
}
