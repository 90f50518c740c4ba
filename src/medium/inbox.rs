//! Blocks that other threads have freed, on their way to the cache of the thread that allocates them.
//!
//! In a hand-off this spares each block a merge and a split, and keeps both threads' holds of the
//! lock short. A heap that does not collect its inbox gets no more until it does. The heap's lock
//! guards it.

use super::cell::{Block, Entry};
use super::heap::Locked;
use crate::pages::metadata;
use crate::sys::field::{Field, Link, Zeroed};
use crate::tuning::{INBOX_BLOCKS, INBOX_BYTES};

struct Blocks([Entry; INBOX_BLOCKS]);

// SAFETY: links and fields only.
unsafe impl Zeroed for Blocks {}

pub(super) struct Inbox {
    blocks: Link<Blocks>,
    count: Field<u32>,
    bytes: Field<u32>,
    /// The heap's thread has allocated since the inbox last overflowed.
    pub is_open: Field<bool>,
}

impl Inbox {
    /// A hint, without the lock.
    #[inline]
    pub fn has_blocks(&self) -> bool {
        self.count.get() != 0
    }
}

impl Locked {
    /// Takes a freed block from another thread.
    pub(super) fn deliver(&self, block: Block) {
        let inbox = &self.inbox;
        if inbox.is_open.get() && !self.abandoned.get() {
            if inbox.blocks.get().is_none() {
                inbox.blocks.set(metadata::allocate());
            }
            let bytes = inbox.bytes.get() as usize + block.size();
            let slot =
                inbox.blocks.get().and_then(|blocks| blocks.0.get(inbox.count.get() as usize));
            if let Some(slot) = slot.filter(|_| bytes <= INBOX_BYTES) {
                slot.set(block);
                inbox.count.update(|count| count + 1);
                inbox.bytes.set(bytes as u32);
                return;
            }
            inbox.is_open.set(false);
            self.empty_inbox(|_| false);
        }
        self.merge(block);
    }

    /// Offers each waiting block to `keep`, and merges those that it refuses.
    pub(super) fn empty_inbox(&self, keep: impl Fn(Block) -> bool) {
        let Some(blocks) = self.inbox.blocks.get().filter(|_| self.inbox.has_blocks()) else {
            return;
        };
        let waiting = blocks.0.iter().take(self.inbox.count.get() as usize).filter_map(Entry::get);
        waiting.filter(|&block| !keep(block)).for_each(|block| self.merge(block));
        self.inbox.count.set(0);
        self.inbox.bytes.set(0);
    }
}
