//! What the small and the medium half of a heap have in common: a lock, and the idle pages and the
//! thread that go with it.

use super::holdings::Holdings;
use crate::sys::clock;
use crate::sys::field::Field;
use crate::sys::latch::{Latch, ThreadClock, Use};
use crate::sys::lock::{Guard, Lock};
use crate::tuning::{INHERITANCE_DENSITY, LEAST_INHERITANCE};

/// Zero bytes are valid. The lock guards the rest.
pub struct Custody {
    lock: Lock,
    /// A thread was changing the heap when the process forked, so its spans are out of use for good.
    frozen: Field<bool>,
    pub thread: ThreadClock,
    /// Until then the heap waits for its last thread's successor. A hint, which needs no lock.
    pub reserved_until: Field<u64>,
    pub holdings: Holdings,
}

/// A heap whose lock is held.
pub struct Locked<Heap: 'static> {
    pub heap: &'static Heap,
    _guard: Guard<'static>,
}

impl<Heap> core::ops::Deref for Locked<Heap> {
    type Target = Heap;

    #[inline(always)]
    fn deref(&self) -> &Heap {
        self.heap
    }
}

/// A heap that has a [`Custody`]. Locking fails once it is frozen.
pub trait Guarded: Sized + 'static {
    fn custody(&self) -> &Custody;

    #[inline(always)]
    fn holdings(&self) -> &Holdings {
        &self.custody().holdings
    }

    #[inline]
    fn lock(&'static self) -> Option<Locked<Self>> {
        unless_frozen(self, self.custody().lock.lock())
    }

    fn try_lock(&'static self) -> Option<Locked<Self>> {
        unless_frozen(self, self.custody().lock.try_lock()?)
    }
}

#[inline(always)]
fn unless_frozen<Heap: Guarded>(
    heap: &'static Heap,
    guard: Guard<'static>,
) -> Option<Locked<Heap>> {
    (!heap.custody().frozen.get()).then_some(Locked { heap, _guard: guard })
}

impl Guarded for Custody {
    #[inline(always)]
    fn custody(&self) -> &Custody {
        self
    }
}

impl Custody {
    pub fn is_frozen(&self) -> bool {
        self.frozen.get()
    }

    /// Whether other threads' blocks should stay out of the holes here. A sparse heap has too many
    /// to keep.
    #[inline]
    pub fn is_reserved(&self) -> bool {
        self.reserved_until.get() != 0
            && self.holdings.ledger.occupancy().reaches(LEAST_INHERITANCE, INHERITANCE_DENSITY)
            && clock::now() < self.reserved_until.get()
    }

    /// Takes a `latch` for the heap's thread, which waits for the lock that any borrower holds.
    #[inline(always)]
    pub fn wait_for<'a>(&'static self, latch: &'a Latch) -> Option<Use<'a>> {
        loop {
            match latch.try_use() {
                None => drop(self.lock()?),
                taken => return taken,
            }
        }
    }

    /// Releases about `wanted` bytes of idle pages, unless the heap is busy and we cannot `wait`.
    pub fn purge(&'static self, wanted: usize, wait: bool) -> usize {
        if !self.holdings.ledger.is_worth_purging() {
            return 0;
        }
        let locked = if wait { self.lock() } else { self.try_lock() };
        locked.map_or(0, |locked| locked.holdings.purge(wanted))
    }

    pub fn report(&'static self) {
        if self.holdings.ledger.has_news()
            && let Some(locked) = self.lock()
        {
            locked.holdings.ledger.report();
        }
    }

    /// # Safety
    /// As for [`Lock::recover`].
    pub unsafe fn recover_after_fork(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            self.lock.recover(|()| {
                self.frozen.set(true);
                self.holdings.ledger.write_off();
            });
        }
    }
}
