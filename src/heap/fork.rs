//! `fork`, with no lock taken beforehand.
//!
//! Locking in a prepare handler deadlocks against other handlers, against stdio's list lock, and in
//! a signal handler. Instead the child repairs what vanished threads were holding. It sees a prefix
//! of each thread's stores, because a store to a page that is already copied waits for the fork.

use super::{registry, thread};
use crate::large;
use crate::pages::{metadata, page_heap};
use crate::small::nursery;
use crate::sys::field::{Field, Link};
use crate::sys::{lock, os, tls};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// Forks in progress, and the process that is making them.
static PENDING: AtomicUsize = AtomicUsize::new(0);
static PARENT: Field<usize> = Field::zero();

/// Repairs the purpose-built allocators, once there are any. It runs as [`lock::Lock::recover`] requires.
pub static REPAIR_ARENAS: Link<unsafe fn()> = Link::none();

/// Safe to call again. It may allocate, so not from inside a lock.
pub fn install_fork_handlers() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    static HOOK: fn() = recover_if_child;
    if !INSTALLED.load(Relaxed) && !INSTALLED.swap(true, Relaxed) {
        lock::BEFORE_SLEEP.set(Some(&HOOK));
        // SAFETY: the handlers stay loaded for good.
        unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
    }
}

extern "C" fn prepare() {
    PARENT.set(os::process_id());
    PENDING.fetch_add(1, SeqCst);
}

extern "C" fn parent() {
    PENDING.fetch_sub(1, SeqCst);
}

extern "C" fn child() {
    if PENDING.load(Relaxed) != 0 {
        recover();
    }
}

/// Child handlers that were registered before ours run first, and may meet a dead thread's lock.
fn recover_if_child() {
    if PENDING.load(SeqCst) != 0 && os::process_id() != PARENT.get() {
        recover();
    }
}

fn recover() {
    PENDING.store(0, Relaxed);
    // SAFETY: this is a child whose fork handlers are still running, so it has one thread.
    unsafe {
        metadata::recover_after_fork();
        page_heap::recover_after_fork();
        large::recover_after_fork();
        nursery::recover_after_fork();
        REPAIR_ARENAS.get().inspect(|repair| repair());
        registry::recover_after_fork(tls::thread_identity());
    }
    if thread::heap().is_some_and(|heap| heap.is_frozen()) {
        thread::set_heap(None);
    }
}
