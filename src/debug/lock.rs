//! Locks that a forked child finds open.
//!
//! Their words lie in a page that the kernel zeroes in the child, so `fork` takes no lock and needs
//! no handler. In return, what they protect must be usable, or be rebuilt, whichever store a
//! vanished holder made last. The order is tracker, then the heap's locks or scratch.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use super::kernel;
use crate::sys::field::Field;
use crate::sys::lock::{self, Lock};
use crate::sys::os;

/// Which word of the page a lock uses.
#[derive(Clone, Copy)]
pub enum Name {
    Tracker,
    Scratch,
}

#[repr(align(64))]
struct Word {
    lock: Lock,
    held_before: Field<bool>,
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
        // SAFETY: a child has one thread, and zeroes are a valid `Page`.
        unsafe { PAGE.load(Acquire).write_bytes(0, 1) };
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
        // Many programs call `exit` from a signal handler. The holder that it interrupted has
        // then vanished as in a fork, and waiting for it would hang.
        let wait = || (!word.lock.is_held_by_caller()).then(|| word.lock.lock());
        let held = word.lock.try_lock().or_else(wait);
        let first_in_process = !word.held_before.get();
        word.held_before.set(true);
        Guard { lock: self, _held: held, first_in_process }
    }
}

pub struct Guard<'a, T> {
    lock: &'a ForkLock<T>,
    /// None if an outer guard of this thread will open it.
    _held: Option<lock::Guard<'static>>,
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
