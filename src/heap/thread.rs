//! The calling thread's heap: getting one at the first call, and giving it up at exit.

use super::reclaim::{self, Cause};
use super::registry::{self, Heap};
use crate::small::{NO_CURSORS, SmallHeap};
use crate::sys::field::Field;
use crate::sys::{os, tls};
use crate::tuning::FREES_BEFORE_HEAP;
use core::ffi::c_void;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

tls::define_thread_block!(NO_CURSORS);

/// The thread's state once its destructor has run. Before that, the state counts frees.
const EXITED: usize = usize::MAX;

/// One more than the key whose destructor tells us of a thread's exit, or 0.
static KEY: AtomicUsize = AtomicUsize::new(0);
/// In place of a key that has been given up for good.
const WITHDRAWN: usize = usize::MAX;
static FAST_PATHS_OFF: Field<bool> = Field::zero();

#[inline(always)]
pub(super) fn heap() -> Option<&'static Heap> {
    // SAFETY: the word holds 0 or a heap's address, and heaps are never unmapped.
    unsafe { (tls::block().heap.get() as *const Heap).as_ref() }
}

/// Makes `heap` this thread's, for the fast paths as well.
pub(super) fn set_heap(heap: Option<&'static Heap>) {
    let block = tls::block();
    block.heap.set(heap.map_or(0, |heap| core::ptr::from_ref(heap) as usize));
    let fast = heap.filter(|_| !FAST_PATHS_OFF.get());
    block.fast.set(fast.map_or(&NO_CURSORS, |heap| &heap.small.cursors).identity());
}

/// Sends every call of this thread, and of those yet to start, to the slow paths.
pub fn switch_off_fast_paths() {
    FAST_PATHS_OFF.set(true);
    set_heap(heap());
}

/// This thread's slabs, for metering.
#[inline]
pub(crate) fn small_heap() -> Option<&'static SmallHeap> {
    heap().map(|heap| &heap.small)
}

/// A heap that a fork froze can serve no more, so the thread's next allocation takes another.
pub(super) fn leave_frozen_heap() {
    if heap().is_some_and(|heap| heap.is_frozen()) {
        set_heap(None);
    }
}

/// Leaves this thread's `own` heap for another, unless some thread has that one.
pub(super) fn move_to(own: &'static Heap, heap: &'static Heap) {
    if registry::attach_instead(own, heap) {
        set_heap(Some(heap));
        registry::detach(own);
    }
}

/// In a forked child, whose thread has a new CPU clock.
pub(super) fn renew_clock() {
    heap().into_iter().flat_map(Heap::custodies).for_each(|custody| custody.thread.follow_caller());
}

/// Runs `action` on this thread's heap. An exiting thread borrows one for the call.
#[inline(always)]
pub(super) fn with_heap<T>(action: impl FnOnce(&'static Heap) -> Option<T>) -> Option<T> {
    let (heap, is_borrowed) = match heap() {
        Some(heap) => (heap, false),
        None => (start()?, tls::block().state.get() == EXITED),
    };
    let result = action(heap);
    if is_borrowed {
        registry::detach(heap);
    }
    result
}

/// A thread that only frees gets a heap too, to batch its frees in, but not for the few that libc
/// makes after the destructors.
#[inline(always)]
pub(super) fn heap_for_free() -> Option<&'static Heap> {
    #[cold]
    fn count_free() -> Option<&'static Heap> {
        let state = &tls::block().state;
        match state.get() {
            EXITED => None,
            FREES_BEFORE_HEAP.. => start(),
            frees => {
                state.set(frees + 1);
                None
            }
        }
    }
    heap().or_else(count_free)
}

/// Stands in for the collisions that would send this thread's large blocks to another shard.
#[cfg(any(test, fuzzing))]
pub fn move_to_shard(index: u8) {
    with_heap(|heap| Some(&heap.tenant)).inspect(|tenant| tenant.seat.move_to(index));
}

/// A small number that no other living thread has, once this one has a heap. After a fork it may
/// instead be too large for any table.
#[inline]
pub fn thread_index() -> Option<usize> {
    heap().map(|heap| heap.index.get())
}

#[cold]
fn start() -> Option<&'static Heap> {
    let heap = registry::attach(tls::thread_identity())?;
    if tls::block().state.get() != EXITED {
        // These may allocate, so the heap must be in place first.
        set_heap(Some(heap));
        os::preserving_errno(|| {
            if let Some(key) = exit_key() {
                // SAFETY: the key exists. If this fails, a later thread finds the heap left behind.
                unsafe { libc::pthread_setspecific(key, core::ptr::from_ref(heap).cast()) };
            }
            if heap.index.get() != 0 {
                // There are threads, and our constructor may not have run yet.
                super::install_fork_handlers();
            }
        });
    }
    Some(heap)
}

fn exit_key() -> Option<libc::pthread_key_t> {
    if KEY.load(Acquire) == 0 {
        let mut key = 0;
        // SAFETY: `key` is writable, and is withdrawn before this code is unloaded.
        if unsafe { libc::pthread_key_create(&raw mut key, Some(exit)) } == 0
            && KEY.compare_exchange(0, key as usize + 1, AcqRel, Acquire).is_err()
        {
            // SAFETY: another thread won, so nobody knows this key.
            unsafe { libc::pthread_key_delete(key) };
        }
    }
    key_in(KEY.load(Acquire))
}

fn key_in(word: usize) -> Option<libc::pthread_key_t> {
    word.checked_sub(1)?.try_into().ok()
}

/// Keeps exiting threads from calling us, since `dlclose` may unload a plug-in that holds this copy.
pub fn stop_watching_exits() {
    if let Some(key) = key_in(KEY.swap(WITHDRAWN, AcqRel)) {
        // SAFETY: the key is ours. Heaps that are left behind stay valid.
        unsafe { libc::pthread_key_delete(key) };
    }
}

extern "C" fn exit(_: *mut c_void) {
    tls::block().state.set(EXITED);
    if let Some(heap) = heap() {
        set_heap(None);
        registry::detach(heap);
        reclaim::if_over_budget(Cause::Free, 0);
    }
}
