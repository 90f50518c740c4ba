//! A spin lock whose waiters soon sleep, and which a forked child can take over.

use super::counters::{self, Event};
use super::field::{Field, Link};
use super::{os, tls};
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, compiler_fence};
use spin::mutex::{SpinMutex, SpinMutexGuard};

/// Attempts before sleeping: a few microseconds, longer than any section without a system call.
const SPINS: u32 = 200;
const LONGEST_SLEEP_MILLISECONDS: u32 = 64;

/// What every lock looks at first, on a line that only `fork` writes.
#[repr(align(64))]
pub struct Forks {
    /// Forks in progress. A child inherits the count, and clears it once it has recovered.
    pub pending: AtomicU32,
    /// Runs before any lock is taken while some are, so that a child recovers first.
    pub hook: Link<fn()>,
}

pub static FORKS: Forks = Forks { pending: AtomicU32::new(0), hook: Link::none() };

#[cold]
fn run_fork_hook() {
    FORKS.hook.get().inspect(|hook| hook());
}

/// Whether glibc, from 2.32, knows this to be the only thread. A lock can then skip the atomic
/// exchange, which waits for every pending cache miss.
#[inline(always)]
pub fn is_alone() -> bool {
    let flag = crate::address_of!("__libc_single_threaded", ".weak") as *const u8;
    // SAFETY: the symbol is a byte, which changes only when this thread starts another.
    !flag.is_null() && unsafe { *flag } != 0
}

/// All-zero bytes are an open lock.
pub struct Lock<T = ()> {
    mutex: SpinMutex<()>,
    /// 1 if a thread may be asleep on this word.
    sleepers: AtomicU32,
    /// The thread that may be changing the data, or 0 if the data is consistent.
    holder: Field<usize>,
    data: UnsafeCell<T>,
}

// SAFETY: the mutex gives one thread at a time access to the data.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(data: T) -> Self {
        Self {
            mutex: SpinMutex::new(()),
            sleepers: AtomicU32::new(0),
            holder: Field::zero(),
            data: UnsafeCell::new(data),
        }
    }

    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        if FORKS.pending.load(Acquire) != 0 {
            run_fork_hook();
        }
        if !is_alone() {
            SpinMutexGuard::leak(self.mutex.try_lock()?);
        } else if self.holder.get() != 0 {
            return None;
        }
        counters::count(Event::Lock);
        self.holder.set(tls::thread_identity());
        // A fork sees another thread's stores in program order, so the name must come first.
        compiler_fence(SeqCst);
        Some(Guard(self))
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    /// `lock`, for a lock that all threads share.
    #[inline]
    pub fn lock_global(&self) -> Guard<'_, T> {
        counters::count(Event::GlobalLock);
        self.lock()
    }

    /// Waits without sleeping, which is enough if the holder is running.
    #[cold]
    pub fn spin(&self) -> Option<Guard<'_, T>> {
        (0..SPINS).find_map(|_| {
            core::hint::spin_loop();
            if self.mutex.is_locked() { None } else { self.try_lock() }
        })
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        if let Some(guard) = self.spin() {
            return guard;
        }
        // Timeouts lengthen, or a crowd behind a preempted holder would keep it from running.
        let mut milliseconds = 1;
        loop {
            // Left set on success, so that our unlock wakes the next sleeper.
            self.sleepers.swap(1, SeqCst);
            if let Some(guard) = self.try_lock() {
                return guard;
            }
            os::wait(&self.sleepers, 1, milliseconds);
            milliseconds = (4 * milliseconds).min(LONGEST_SLEEP_MILLISECONDS);
        }
    }

    #[cold]
    fn wake(&self) {
        self.sleepers.store(0, Relaxed);
        os::wake_one(&self.sleepers);
    }

    /// Opens the lock if a thread that vanished in a fork holds it, after `repair` has dealt with
    /// data that was being changed. The calling thread's own locks stay as they are.
    ///
    /// # Safety
    /// This must be a forked child in which no other thread has got past the hook in [`FORKS`].
    pub unsafe fn recover(&self, repair: impl FnOnce(&mut T)) {
        let holder = self.holder.get();
        // A thread started since the fork may have a vanished one's stack, and so its identity.
        let is_own = holder == tls::thread_identity() && tls::block().forks.get() != 0;
        if !self.mutex.is_locked() || is_own {
            return;
        }
        if holder != 0 {
            // SAFETY: the holder is gone, and other threads wait in the hook.
            repair(unsafe { &mut *self.data.get() });
        }
        drop(Guard(self));
    }
}

pub struct Guard<'a, T = ()>(&'a Lock<T>);

impl<T> Guard<'_, T> {
    /// Opens the lock while `action` runs.
    pub fn unlocked(&mut self, action: impl FnOnce()) {
        drop(Guard(self.0));
        action();
        core::mem::forget(self.0.lock());
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.0.holder.set(0);
        // SAFETY: this guard stands for the one that `try_lock` leaked, or there is no other thread.
        unsafe { self.0.mutex.force_unlock() };
        // Without a fence this can miss a waiter that arrives right now, whose sleep then times
        // out. That is rare, and spares every unlock an atomic exchange.
        compiler_fence(SeqCst);
        if self.0.sleepers.load(Relaxed) != 0 {
            self.0.wake();
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        unsafe { &*self.0.data.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held.
        unsafe { &mut *self.0.data.get() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_bytes_are_an_open_lock() {
        // SAFETY: the claim under test; the type holds only integers and a flag.
        let lock: Lock = unsafe { core::mem::zeroed() };
        let guard = lock.try_lock();
        assert!(guard.is_some() && lock.try_lock().is_none());
    }

    #[test]
    fn sleeping_waiters_exclude_each_other() {
        let lock = Lock::new(0);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..200 {
                        let mut count = lock.lock();
                        let seen = *count;
                        std::thread::yield_now();
                        *count = seen + 1;
                    }
                });
            }
        });
        assert_eq!(*lock.lock(), 1600);
    }
}
