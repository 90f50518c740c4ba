//! What the purpose-built allocators show of themselves: each one's bytes, counted against its
//! budget, and the [`listing`] of them all. `arenas` writes these, and the statistics read them.

pub mod listing;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A word with one writer at a time, which others may read at any moment.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Word(AtomicUsize);

impl Word {
    pub const fn new(value: usize) -> Self {
        Self(AtomicUsize::new(value))
    }

    #[inline]
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub fn add(&self, amount: usize) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline]
    pub fn subtract(&self, amount: usize) {
        self.set(self.get().wrapping_sub(amount));
    }

    /// Stores an address after what it points to, as seen by [`Self::follow`] in another thread,
    /// and by the child of a `fork` that catches this thread half-way.
    #[inline]
    pub fn publish(&self, address: usize) {
        self.0.store(address, Release);
    }

    #[inline]
    pub fn follow(&self) -> usize {
        self.0.load(Acquire)
    }
}

/// The first field of every allocator, mirrored by `tide_inline_account` in C.
///
/// An allocator with several parts (two arenas, or a cache per thread) has a chain of accounts,
/// whose wrapping sums are its figures.
#[derive(Default)]
#[repr(C)]
pub struct Account {
    /// An arena's next free address.
    pub(crate) cursor: Word,
    /// How far the inline code may bump the cursor.
    pub(crate) limit: Word,
    /// Bytes in use, minus `cursor`, so that a bump has nothing else to update.
    pub(crate) used: Word,
    pub(crate) held: Word,
    pub(crate) budget: usize,
    /// The address of the next account in the chain.
    pub(crate) next: Word,
    /// The address of the allocator's entry in the registry.
    pub(crate) entry: Word,
}

/// A purpose-built allocator's figures, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct AllocatorUsage {
    /// In live blocks, with their padding.
    pub used: usize,
    /// Taken from the heap or the buffer.
    pub held: usize,
    /// The most that may be held; SIZE_MAX if there is no limit.
    pub budget: usize,
}

impl AllocatorUsage {
    pub(crate) fn include(&mut self, part: &Account) {
        self.used = self.used.wrapping_add(part.in_use());
        self.held = self.held.wrapping_add(part.held.get());
        self.budget = self.budget.saturating_add(part.budget);
    }

    /// Figures that were read while the allocator ran can be torn.
    pub(crate) fn plausible(self) -> Self {
        Self { used: (self.used.cast_signed().max(0).cast_unsigned()).min(self.held), ..self }
    }
}

impl Account {
    pub(crate) fn new(budget: usize) -> Self {
        Self { budget, ..Self::default() }
    }

    #[inline]
    pub(crate) fn in_use(&self) -> usize {
        self.used.get().wrapping_add(self.cursor.get())
    }

    /// How many more bytes may be held.
    pub(crate) fn room(&self) -> usize {
        self.budget - self.held.get()
    }

    /// Adds `part` to the chain, which it must stay in until the allocator is destroyed.
    pub(crate) fn attach(&self, part: &Self) {
        part.entry.set(self.entry.get());
        part.next.set(self.next.get());
        self.next.publish(address_of(part));
    }

    /// The figures of the whole allocator that this account is part of.
    pub fn usage(&self) -> AllocatorUsage {
        let mut usage = AllocatorUsage::default();
        // SAFETY: attached accounts live as long as the first.
        let chain =
            core::iter::successors(Some(self.whole()), |part| unsafe { at(part.next.follow()) });
        chain.for_each(|part| usage.include(part));
        usage.plausible()
    }
}

pub(crate) fn address_of<T>(value: &T) -> usize {
    core::ptr::from_ref(value).expose_provenance()
}

/// # Safety
/// `address` is zero, or that of a `T` that lives for `'a`.
#[inline]
pub(crate) unsafe fn at<'a, T>(address: usize) -> Option<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { core::ptr::with_exposed_provenance::<T>(address).as_ref() }
}
