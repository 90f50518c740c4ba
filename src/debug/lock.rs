//! Locks that a forked child finds open.
//!
//! Their words lie in a page that the kernel zeroes in the child, so `fork` takes no lock and needs
//! no handler. In return, what they protect must be usable, or be rebuilt, whichever store a
//! vanished holder made last. The order is tracker, then the heap's locks or scratch.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, compiler_fence};

use super::kernel;
use crate::sys::lock::is_alone;
use crate::sys::os;

const OPEN: u32 = 0;
/// Added to the holder's identity when another thread sleeps.
const AWAITED: u32 = 1;
const SPINS: usize = 200;

/// Which word of the page a lock uses.
#[derive(Clone, Copy)]
pub enum Name {
    Tracker,
    Scratch,
}

#[repr(align(64))]
struct Word {
    state: AtomicU32,
    held_before: AtomicBool,
}

type Page = [Word; 2];

static PAGE: AtomicPtr<Page> = AtomicPtr::new(ptr::null_mut());

fn page() -> &'static Page {
    // SAFETY: the page is never unmapped, and zeroes are a valid `Page`.
    unsafe { PAGE.load(Acquire).as_ref().unwrap_or_else(|| &*map_page()) }
}

#[cold]
fn map_page() -> *mut Page {
    extern "C" fn wipe() {
        for word in page() {
            word.state.store(OPEN, Relaxed);
            word.held_before.store(false, Relaxed);
        }
    }
    let length = os::page_size();
    let Some(new) = os::map(length) else {
        crate::sys::report::fatal(format_args!("no memory for diagnostics"))
    };
    // SAFETY: a new mapping, which nobody else sees before the exchange.
    unsafe {
        let kernel_wipes = kernel::advise(new..new + length, libc::MADV_WIPEONFORK);
        if let Err(first) =
            PAGE.compare_exchange(ptr::null_mut(), new as *mut Page, AcqRel, Acquire)
        {
            os::unmap(new..new + length);
            return first;
        }
        // Emulators refuse the advice.
        if !kernel_wipes {
            libc::pthread_atfork(None, None, Some(wipe));
        }
    }
    new as *mut Page
}

/// Takes an open `state` for `holder`, or returns who has it.
#[inline(always)]
fn claim(state: &AtomicU32, holder: u32) -> Result<u32, u32> {
    if !is_alone() {
        return state.compare_exchange(OPEN, holder, Acquire, Relaxed);
    }
    match state.load(Relaxed) {
        OPEN => state.store(holder, Relaxed),
        other => return Err(other),
    }
    // For a signal handler's sake.
    compiler_fence(SeqCst);
    Ok(OPEN)
}

/// A lock that nobody waits for. One that a vanished thread held stays taken.
#[repr(align(64))]
pub struct Seat<T>(AtomicU32, UnsafeCell<Option<T>>);

// SAFETY: as for `ForkLock`.
unsafe impl<T> Sync for Seat<T> {}

impl<T> Seat<T> {
    /// Runs `action` on the contents of the first of `seats` that is free, or else on a spare.
    #[inline(always)]
    pub fn with_any<'a, R>(
        mut seats: impl Iterator<Item = &'a Self>,
        action: impl FnOnce(&mut Option<T>) -> R,
    ) -> R
    where
        T: 'a,
    {
        let (seat, mut spare) = (seats.find(|seat| claim(&seat.0, 2).is_ok()), None);
        // SAFETY: the seat is ours until the store below.
        let result = action(seat.map_or(&mut spare, |seat| unsafe { &mut *seat.1.get() }));
        seat.inspect(|seat| seat.0.store(OPEN, Release));
        result
    }
}

pub struct ForkLock<T> {
    name: Name,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value, and nothing kept in these locks belongs to a thread.
unsafe impl<T> Sync for ForkLock<T> {}

impl<T> ForkLock<T> {
    pub const fn new(name: Name, value: T) -> Self {
        Self { name, value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        let word = &page()[self.name as usize];
        // Thread descriptors are more than 1 KiB apart.
        // SAFETY: `pthread_self` has no preconditions.
        let caller = ((unsafe { libc::pthread_self() } as usize >> 10 << 1) as u32).max(2);
        let state = match claim(&word.state, caller) {
            Ok(_) => Some(&word.state),
            // Many programs call `exit` from a signal handler. The holder that it interrupted has
            // then vanished as in a fork, and waiting for it would hang.
            Err(holder) if holder & !AWAITED == caller => None,
            Err(_) => {
                wait_for(&word.state, caller);
                Some(&word.state)
            }
        };
        let first_in_process = !word.held_before.load(Relaxed);
        word.held_before.store(true, Relaxed);
        Guard { lock: self, state, first_in_process }
    }
}

#[cold]
fn wait_for(state: &AtomicU32, mut caller: u32) {
    for attempt in 0.. {
        let seen = state.load(Relaxed);
        if seen == OPEN {
            if state.compare_exchange(OPEN, caller, Acquire, Relaxed).is_ok() {
                return;
            }
        } else if attempt < SPINS {
            core::hint::spin_loop();
        } else if state.compare_exchange(seen, seen | AWAITED, Relaxed, Relaxed).is_ok() {
            kernel::wait(state, seen | AWAITED);
            // Others may still sleep, and only this thread will know.
            caller |= AWAITED;
        }
    }
}

pub struct Guard<'a, T> {
    lock: &'a ForkLock<T>,
    /// None if an outer guard of this thread will open it.
    state: Option<&'a AtomicU32>,
    /// Nobody has held the lock since this process began, by `exec` or by `fork`.
    pub first_in_process: bool,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.state {
            Some(state) if is_alone() => state.store(OPEN, Release),
            Some(state) if state.swap(OPEN, Release) & AWAITED != 0 => kernel::wake(state, 1),
            _ => {}
        }
    }
}
