//! Size classes, and the allocation fast path.

use super::bitmap;
use crate::tuning::{QUANTUM, SMALL_MAX};
use core::cell::Cell;
use core::sync::atomic::AtomicU64;

pub const CLASSES: usize = SMALL_MAX / QUANTUM;

/// One of the 64 block sizes, 16 bytes apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SizeClass(usize);

impl SizeClass {
    /// The class for 1 to 1,024 bytes.
    #[inline(always)]
    pub const fn of(size: usize) -> Option<Self> {
        let last_byte = size.wrapping_sub(1);
        if last_byte < SMALL_MAX { Some(Self(last_byte / QUANTUM)) } else { None }
    }

    #[inline(always)]
    pub const fn at(index: usize) -> Self {
        Self(index % CLASSES)
    }

    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 % CLASSES
    }

    #[inline(always)]
    pub const fn size(self) -> usize {
        (self.0 + 1) * QUANTUM
    }
}

/// Where a class allocates from: one bitmap word, and the address of that word's first slot.
#[repr(C)]
pub(super) struct Cursor {
    pub word: Cell<&'static AtomicU64>,
    pub base: Cell<usize>,
}

static EXHAUSTED: AtomicU64 = AtomicU64::new(0);

impl Cursor {
    pub const fn exhausted() -> Self {
        Self { word: Cell::new(&EXHAUSTED), base: Cell::new(0) }
    }

    pub fn clear(&self) {
        self.word.set(&EXHAUSTED);
    }
}

/// The start of every heap, and what the fast paths know a heap by.
#[repr(transparent)]
pub struct Cursors(pub(super) [Cursor; CLASSES]);

// SAFETY: a heap's cursors are used by its thread alone, or under its lock once it has none.
// `NO_CURSORS` is shared, but never written.
unsafe impl Sync for Cursors {}

/// Stands in for a heap, so that the fast paths need no null test: it has no slot and owns no slab.
pub static NO_CURSORS: Cursors = Cursors([const { Cursor::exhausted() }; CLASSES]);

impl Cursors {
    #[inline(always)]
    pub fn take(&self, class: SizeClass) -> Option<usize> {
        let cursor = &self.0[class.index()];
        bitmap::take_lowest(cursor.word.get()).map(|slot| cursor.base.get() + slot * class.size())
    }

    /// What this heap's slabs have as their owner and home.
    #[inline(always)]
    pub fn identity(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }
}
