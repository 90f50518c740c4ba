//! A span's record, read as a slab.
//!
//! A slab starts with a few *slots* and is extended as its class grows, so that the pages past its
//! extent cost nothing. Bits past the last slot stay clear.

use super::bitmap::{Word, unchanged_since};
use super::countdown::Countdown;
use super::cursor::SizeClass;
use crate::collections::list::{Chain, Links};
use crate::pages::chunk::{GRANULE, SECONDARY_OFFSET, SIDE_WORDS, granule_of};
use crate::pages::residence::bit_run;
use crate::pages::span::{Kind, Span};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// The memory of a slab in the nursery.
pub const CELL: usize = 1024;

/// The remote bitmap of every slab that no other thread has freed into.
static NO_REMOTE_FREES: [AtomicU64; SIDE_WORDS] = [const { AtomicU64::new(0) }; SIDE_WORDS];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// A spare slab, or a cell that the nursery holds.
    Unused,
    Current,
    /// On one of its class's two lists.
    Listed,
    /// On no list, until enough of it is free.
    Full,
}

#[derive(Clone, Copy)]
pub struct Slot(usize);

impl Slot {
    #[inline(always)]
    fn at(offset: u32, extent: u32, reciprocal: u32) -> Option<Self> {
        let product = offset as usize * reciprocal as usize;
        (offset < extent && (product as u32) < reciprocal).then_some(Self(product >> 32))
    }
}

#[derive(Clone, Copy)]
pub struct Slab(pub &'static Span);

impl core::ops::Deref for Slab {
    type Target = Span;

    #[inline(always)]
    fn deref(&self) -> &Span {
        self.0
    }
}

/// A class's slabs with free slots, a heap's spares, or the nursery's unused cells.
pub struct Slabs;

impl Chain for Slabs {
    type Node = Span;
    #[inline(always)]
    fn links(span: &'static Span) -> &'static Links<Span> {
        &span.class_links
    }
}

/// `offset * reciprocal` has the slot in its high half, and a low half below the reciprocal only
/// at the start of a slot. That is exact for offsets below 64 KiB and sizes up to 1 KiB.
pub const fn reciprocal_of(size: usize) -> u32 {
    ((1 << 32) / size as u64 + 1) as u32
}

impl Slab {
    /// Readies an unused record for `class`, with no slot yet.
    pub(super) fn format(self, class: SizeClass) {
        self.block_size.set(class.size() as u16);
        self.reciprocal.set(reciprocal_of(class.size()));
        self.extent.set(0);
        self.slots.set(0);
        self.live.set(0);
        self.used_pages.set(0);
        self.freed_locally.set(false);
        if !self.is_cell.get() {
            // Most bitmaps are short. Staggering them spreads them over the cache's sets.
            let stride = self.capacity().div_ceil(64).next_power_of_two().max(8);
            let (granule, turn) = (granule_of(self.start.get()), self.start.get() / GRANULE / 8);
            let first = granule * SIDE_WORDS + turn * stride % SIDE_WORDS;
            self.local.set(self.chunk().primary[first..].as_ptr() as usize);
            self.remote.set(NO_REMOTE_FREES.as_ptr() as usize);
        }
        self.set_kind(Kind::Slab);
    }

    /// Undoes `format` once every slot is free.
    pub(super) fn clear(self) {
        self.owner.set(0);
        self.slab_home.set(0);
        self.set_state(State::Unused);
        self.set_kind(Kind::None);
        for word in self.words() {
            word.local.store(0, Relaxed);
            if word.remote_bits() != 0 {
                word.remote.store(0, Relaxed);
            }
        }
        self.extent.set(0);
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.block_size.get().into()
    }

    #[inline(always)]
    pub fn class(self) -> SizeClass {
        SizeClass::at((self.size() / 16).wrapping_sub(1))
    }

    #[inline(always)]
    pub fn slot_count(self) -> usize {
        self.slots.get().into()
    }

    /// The slot that holds the byte at `offset`, which is at most 64 KiB.
    #[inline(always)]
    pub(super) fn divide(self, offset: usize) -> usize {
        (offset * self.reciprocal.get() as usize) >> 32
    }

    /// The slots that it has when fully extended.
    #[inline]
    pub(super) fn capacity(self) -> usize {
        self.divide(if self.is_cell.get() { CELL } else { GRANULE })
    }

    #[inline(always)]
    pub(super) fn state(self) -> State {
        match self.state.get() {
            1 => State::Current,
            2 => State::Listed,
            3 => State::Full,
            _ => State::Unused,
        }
    }

    #[inline(always)]
    pub(super) fn set_state(self, state: State) {
        self.state.set(state as u8);
    }

    #[inline(always)]
    pub(super) fn is_sealed(self) -> bool {
        self.owner.get() == 0
    }

    #[inline(always)]
    pub(super) fn has_remote_frees(self) -> bool {
        self.remote.get() != NO_REMOTE_FREES.as_ptr() as usize
    }

    #[inline(always)]
    pub(super) fn awaited(self) -> Countdown<'static> {
        Countdown(&self.0.remote_countdown)
    }

    /// The slot that starts `offset` bytes into the slab.
    #[inline(always)]
    pub fn slot_at(self, offset: usize) -> Option<Slot> {
        Slot::at(offset.try_into().ok()?, self.extent.get(), self.reciprocal.get())
    }

    /// The slot that holds the byte at `offset`, and that slot's own offset.
    pub fn slot_around(self, offset: usize) -> Option<(Slot, usize)> {
        let slot = (offset < self.extent.get() as usize).then(|| self.divide(offset))?;
        Some((Slot(slot), slot * self.size()))
    }

    #[inline(always)]
    pub(super) fn word(self, index: usize) -> Word<'static> {
        // SAFETY: both addresses are of bitmaps that cover every slot, in metadata that is never
        // unmapped. Callers index by a slot within the extent.
        let at = |bitmap: usize| unsafe { &*(bitmap as *const AtomicU64).add(index) };
        Word { local: at(self.local.get()), remote: at(self.remote.get()) }
    }

    #[inline(always)]
    pub(super) fn word_count(self) -> usize {
        self.slot_count().div_ceil(64)
    }

    #[inline(always)]
    pub(super) fn words(self) -> impl Iterator<Item = Word<'static>> {
        let first = self.word(0);
        // SAFETY: as in `word`.
        let slice = |word| unsafe { core::slice::from_raw_parts(word, self.word_count()) };
        (slice(core::ptr::from_ref(first.local)).iter().zip(slice(first.remote)))
            .map(|(local, remote)| Word { local, remote })
    }

    #[inline(always)]
    pub(super) fn word_and_bit(self, slot: Slot) -> (Word<'static>, u64) {
        (self.word(slot.0 / 64), 1 << (slot.0 % 64))
    }

    #[inline(always)]
    pub fn is_live(self, slot: Slot) -> bool {
        let (word, bit) = self.word_and_bit(slot);
        word.with_freed(bit).is_some()
    }

    /// Whether it is under half full, and no cursor is filling it.
    pub fn is_sparse(self) -> bool {
        let free = super::survey::count_free(self, |word| word.free_bits());
        self.state() != State::Current && !self.is_cell.get() && 2 * free >= self.slot_count()
    }

    /// The fast path of `free`, for the block `offset` bytes into the slab. False if that is not a
    /// live block, or if the countdown is due.
    ///
    /// # Safety
    /// The caller must be the slab's owner, which alone changes its shape.
    #[inline(always)]
    pub unsafe fn try_free(self, offset: u32) -> bool {
        // SAFETY: the caller's promise.
        let (extent, reciprocal) =
            unsafe { (self.extent.get_exclusive(), self.reciprocal.get_exclusive()) };
        let Some(slot) = Slot::at(offset, extent, reciprocal) else { return false };
        let (word, bit) = self.word_and_bit(slot);
        word.with_freed(bit).is_some_and(|bits| self.count_and_commit(word, bits))
    }

    /// Undoes the latest allocation from `local`, one of this slab's words, which was then `before`.
    #[inline(always)]
    pub(super) fn try_restore(self, local: &'static AtomicU64, before: u64) -> bool {
        // An empty word may be the stand-in for an exhausted cursor, which has no twin.
        if before & before.wrapping_sub(1) == 0 {
            return false;
        }
        let twin = || {
            let address = self.remote.get() + (local.as_ptr() as usize - self.local.get());
            // SAFETY: `local` has a bit set, so this is the same word of the remote bitmap.
            unsafe { &*(address as *const AtomicU64) }
        };
        unchanged_since(local, before, twin).is_some_and(|word| self.count_and_commit(word, before))
    }

    #[inline(always)]
    fn count_and_commit(self, word: Word, bits: u64) -> bool {
        if self.countdown.decrement() {
            self.countdown.set(1);
            return false;
        }
        word.commit(bits);
        true
    }

    /// Frees a slot of another thread's slab, or returns false if it was free. Afterwards the slab
    /// may be released at any moment.
    #[inline(always)]
    pub(super) fn free_remotely(self, slot: Slot) -> bool {
        if !self.has_remote_frees() {
            // Racing threads store the same value, and their live blocks keep the slab in place.
            self.remote.set(self.local.get() + SECONDARY_OFFSET);
        }
        let (word, bit) = self.word_and_bit(slot);
        word.free_remotely(bit)
    }

    /// Adds free slots, up to `slots` in all. For the owner, under the lock.
    pub(super) fn add_slots(self, slots: usize) {
        let mut next = self.slot_count();
        while next < slots {
            let count = (64 - next % 64).min(slots - next);
            let word = self.word(next / 64).local;
            word.store(word.load(Relaxed) | bit_run(next % 64, count), Relaxed);
            next += count;
        }
        self.slots.set(slots as u16);
        self.extent.set((slots * self.size()) as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::reciprocal_of;

    #[test]
    fn the_reciprocal_divides_exactly() {
        for size in (16..=1024).step_by(16) {
            let reciprocal = reciprocal_of(size);
            for offset in 0..=1 << 16 {
                let product = offset * reciprocal as usize;
                assert_eq!(product >> 32, offset / size);
                assert_eq!((product as u32) < reciprocal, offset % size == 0);
            }
        }
    }
}
