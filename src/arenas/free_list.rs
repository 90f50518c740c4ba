//! A stack of free blocks, linked through their first eight bytes, which need not be aligned.

use core::ptr;

use crate::accounts::Word;

/// A refill cuts at most this many bytes, so that it touches about one page ahead of need.
pub const REFILL_BYTES: usize = 4096;

#[derive(Default)]
#[repr(transparent)]
pub struct FreeList(Word);

impl FreeList {
    /// Whether `block` was the last to be pushed: the one double free that costs nothing to see.
    #[inline]
    pub fn starts_with(&self, block: usize) -> bool {
        self.0.get() == block
    }

    /// # Safety
    /// `block` has eight bytes or more, which are the list's until it is popped.
    #[inline]
    pub unsafe fn push(&self, block: usize) {
        // SAFETY: the caller's promise.
        unsafe { ptr::with_exposed_provenance_mut::<usize>(block).write_unaligned(self.0.get()) };
        self.0.publish(block);
    }

    /// Pushes `count` adjacent blocks, so that they are popped in address order.
    ///
    /// # Safety
    /// As for [`Self::push`], for each.
    pub unsafe fn push_run(&self, start: usize, size: usize, count: usize) {
        // SAFETY: the caller's promise.
        (0..count).rev().for_each(|index| unsafe { self.push(start + index * size) });
    }

    #[inline]
    pub fn pop(&self) -> Option<usize> {
        let block = self.0.get();
        (block != 0).then(|| {
            // SAFETY: `push` wrote the link, and the block has been the list's since.
            self.0
                .publish(unsafe { ptr::with_exposed_provenance::<usize>(block).read_unaligned() });
            block
        })
    }

    pub fn clear(&self) {
        self.0.set(0);
    }
}
