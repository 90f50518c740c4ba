//! Size classes, and the allocation fast path.

use super::bitmap;
use super::slab::Slab;
use crate::pages::lookup::View;
use crate::sys::field::Field;
use crate::sys::latch::Latch;
use crate::tuning::{QUANTUM, SMALL_MAX};
use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU64, compiler_fence};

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

    /// The class that serves this one while it has few blocks: above 128 bytes, the last in the same
    /// quarter of a doubling. It has every alignment that this one has.
    pub const fn shared(self) -> Self {
        Self(self.0 | ((1 << (self.0 | 4).ilog2() >> 2) - 1))
    }
}

/// Where a class allocates from: one bitmap word, and the address of that word's first slot.
#[repr(C, align(32))]
pub(super) struct Cursor {
    pub word: WordLink,
    pub base: Cell<usize>,
    size: usize,
    /// The slab, if `word` is one of its own.
    pub slab: Cell<Option<Slab>>,
}

static EXHAUSTED: AtomicU64 = AtomicU64::new(0);

/// Another thread may point it at `EXHAUSTED` at any moment.
pub(super) struct WordLink(AtomicPtr<AtomicU64>);

impl WordLink {
    #[inline(always)]
    pub fn get(&self) -> &'static AtomicU64 {
        // SAFETY: it only ever holds a static reference.
        unsafe { &*self.0.load(Relaxed) }
    }

    #[inline(always)]
    pub fn set(&self, word: &'static AtomicU64) {
        self.0.store(core::ptr::from_ref(word).cast_mut(), Relaxed);
    }
}

impl Cursor {
    #[inline(always)]
    fn take(&self, latest: &Latest) -> Option<usize> {
        // First, so that it tells a borrower which cursor this thread may have been stopped in.
        latest.cursor.store(core::ptr::from_ref(self).cast_mut(), Relaxed);
        compiler_fence(SeqCst);
        let Some(bits) = bitmap::take_lowest(self.word.get()) else {
            latest.block.set(NO_BLOCK);
            return None;
        };
        let block = self.base.get() + bits.trailing_zeros() as usize * self.size;
        latest.block.set(block);

        latest.bits.set(bits);
        Some(block)
    }

    pub fn clear(&self) {
        self.word.set(&EXHAUSTED);
        self.slab.set(None);
    }
}

/// The latest allocation. Working out a block's bit from its address takes about thirty cycles,
/// which the next allocation from that word has to wait for; a temporary block skips that.
struct Latest {
    block: Field<usize>,
    cursor: AtomicPtr<Cursor>,
    /// The cursor's word just before.
    bits: Cell<u64>,
}

/// Not null, since `free(NULL)` is common.
const NO_BLOCK: usize = 1;

/// The start of every heap, and what the fast paths know a heap by.
#[repr(C)]
pub struct Cursors {
    /// For each size, the class that serves it, times `ROUTE_SCALE`.
    routes: [Cell<u8>; CLASSES],
    /// The flat table as the heap's thread last saw it.
    pub table: Cell<View>,
    latest: Latest,
    /// Held for whatever else uses a cursor or a current slab with no lock.
    pub(super) latch: Latch,
    pub(super) all: [Cursor; CLASSES],
}

/// Lets one addressing mode turn a route into its cursor.
const ROUTE_SCALE: usize = size_of::<Cursor>() / 8;

// SAFETY: a heap's cursors are used by its thread alone, or under its lock once it has none.
// `NO_CURSORS` is shared, and only its atomics are written.
unsafe impl Sync for Cursors {}

/// Stands in for a heap, so that the fast paths need no null test: it has no slot and owns no slab.
pub static NO_CURSORS: Cursors = {
    let mut cursors = Cursors {
        routes: [const { Cell::new(0) }; CLASSES],
        table: Cell::new(View::EMPTY),
        latest: Latest {
            block: Field::at(NO_BLOCK),
            cursor: AtomicPtr::new((&raw const NO_CURSORS.all[0]).cast_mut()),
            bits: Cell::new(0),
        },
        latch: Latch::new(),
        all: [const {
            Cursor {
                word: WordLink(AtomicPtr::new((&raw const EXHAUSTED).cast_mut())),
                base: Cell::new(0),
                size: 0,
                slab: Cell::new(None),
            }
        }; CLASSES],
    };
    let mut index = 0;
    while index < CLASSES {
        let class = SizeClass(index);
        cursors.routes[index] = Cell::new((class.shared().0 * ROUTE_SCALE) as u8);
        cursors.all[index].size = class.size();
        index += 1;
    }
    cursors
};

impl Cursors {
    /// The class that serves requests of class `wanted`.
    #[inline(always)]
    pub fn route(&self, wanted: SizeClass) -> SizeClass {
        SizeClass(usize::from(self.routes[wanted.index()].get()) / ROUTE_SCALE)
    }

    pub(super) fn set_route(&self, wanted: SizeClass, served: SizeClass) {
        self.routes[wanted.index()].set((served.index() * ROUTE_SCALE) as u8);
    }

    #[inline]
    pub fn renew_view(&self) {
        self.table.set(View::current());
    }

    /// The fast path of `malloc`: a block for a request of class `wanted`.
    #[inline(always)]
    pub fn take_for(&self, wanted: SizeClass) -> Option<usize> {
        let words = usize::from(self.routes[wanted.index()].get());
        // SAFETY: a route is the distance to one of the cursors, in words.
        unsafe { &*self.all.as_ptr().byte_add(words * 8) }.take(&self.latest)
    }

    #[inline(always)]
    pub fn take(&self, class: SizeClass) -> Option<usize> {
        self.all[class.index()].take(&self.latest)
    }

    /// Frees `block` if it is the latest allocation, and its word has not changed since.
    #[inline(always)]
    pub fn undo(&self, block: usize) -> bool {
        if block != self.latest.block.get() {
            return false;
        }
        // SAFETY: it points at a cursor of this heap or of `NO_CURSORS`.
        let cursor = unsafe { &*self.latest.cursor.load(Relaxed) };
        cursor
            .slab
            .get()
            .is_some_and(|slab| slab.try_restore(cursor.word.get(), self.latest.bits.get()))
    }

    /// Must come before a cursor is put on another word.
    #[inline(always)]
    pub(super) fn forget_latest(&self) {
        self.latest.block.set(NO_BLOCK);
        self.latest.cursor.store((&raw const NO_CURSORS.all[0]).cast_mut(), Relaxed);
    }

    /// For a borrower: sends all later allocations to the slow path.
    pub(super) fn exhaust(&self) {
        self.all.iter().for_each(|cursor| cursor.word.set(&EXHAUSTED));
    }

    /// The only class whose word the thread may have loaded before `exhaust`, and may yet write.
    pub(super) fn latest_class(&self) -> Option<SizeClass> {
        let latest = self.latest.cursor.load(Relaxed);
        self.all.iter().position(|cursor| core::ptr::eq(cursor, latest)).map(SizeClass)
    }

    /// What this heap's slabs have as their owner and home.
    #[inline(always)]
    pub fn identity(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_class_is_large_and_aligned_enough() {
        for wanted in (0..CLASSES).map(SizeClass) {
            let (size, served) = (wanted.size(), NO_CURSORS.route(wanted).size());
            assert!((size..=size + size / 4).contains(&served), "{size}");
            assert!(served.trailing_zeros() >= size.trailing_zeros(), "{size}");
        }
    }
}
