//! Locks that a forked child finds open.
//!
//! Their words lie in a page that the kernel zeroes in the child, so `fork` takes no lock and needs
//! no handler. In return, what they protect must be usable, or be rebuilt, whichever store a
//! vanished holder made last. The order is tracker, then the heap's locks or scratch.
//!
//! Many programs call `exit` from a signal handler. A holder that it interrupted has then vanished
//! as in a fork, and waiting for it would hang. So each thread notes where it is.

use core::cell::{Cell, UnsafeCell};
use core::ops::{Deref, DerefMut};
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32, compiler_fence};

use super::kernel;
use crate::sys::field::Field;
use crate::sys::lock::{self, Lock};
use crate::sys::{os, tls};

/// A thread's note, unless it is outside: it is taking or opening the lock, or it holds it.
const IN_DOORWAY: u8 = 1;
const INSIDE: u8 = 2;
/// The doorway is a few instructions long, but a thread may be preempted there.
const DOORWAY_MILLISECONDS: u32 = 500;

/// Which word of the page a lock uses.
#[derive(Clone, Copy)]
pub enum Name {
    Tracker,
    Scratch,
}

#[repr(align(64))]
struct Word {
    lock: Lock,
    /// Set only while its holder's note says `INSIDE`, or a handler would wait for its own thread.
    is_occupied: Field<bool>,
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

impl Word {
    /// For a handler that has interrupted its thread in the doorway. A lock that stays shut with
    /// nobody inside is that thread's own.
    #[cold]
    fn lock_unless_own(&self) -> Option<lock::Guard<'_>> {
        let mut vacant = 0;
        while vacant < DOORWAY_MILLISECONDS {
            if let Some(held) = self.lock.try_lock() {
                return Some(held);
            }
            vacant = if self.is_occupied.get() { 0 } else { vacant + 1 };
            os::wait(&AtomicU32::new(0), 0, 1);
        }
        None
    }
}

#[inline(always)]
fn write_note(note: &Cell<u8>, place: u8) {
    compiler_fence(SeqCst);
    note.set(place);
    compiler_fence(SeqCst);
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
        let note = &tls::block().diagnostic_locks[self.name as usize];
        let outer_note = note.get();
        let held = match outer_note {
            INSIDE => None,
            IN_DOORWAY => word.lock_unless_own(),
            _ => {
                write_note(note, IN_DOORWAY);
                Some(word.lock.lock())
            }
        };
        write_note(note, INSIDE);
        if outer_note != INSIDE {
            word.is_occupied.set(true);
        }
        let first_in_process = !word.held_before.get();
        word.held_before.set(true);
        Guard { lock: self, word, held, note, outer_note, first_in_process }
    }
}

pub struct Guard<'a, T> {
    lock: &'a ForkLock<T>,
    /// None if an outer guard of this thread will open it.
    held: Option<lock::Guard<'static>>,
    word: &'static Word,
    note: &'static Cell<u8>,
    outer_note: u8,
    /// Nobody has held the lock since this process began, by `exec` or by `fork`.
    pub first_in_process: bool,
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(held) = self.held.take() {
            self.word.is_occupied.set(false);
            write_note(self.note, IN_DOORWAY);
            drop(held);
            write_note(self.note, self.outer_note);
        }
    }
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
