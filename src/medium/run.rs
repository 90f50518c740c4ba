//! Free space in a thread's cache that it cuts blocks from, and joins freed neighbours to, with no
//! lock. A batch of blocks then pays for the lock, the bins and the pages once.
//!
//! To its heap a run is one cached block. Blocks that touch do not refer to each other, and merging
//! reads only where the next block starts, so these changes to the inside of a run disturb nobody.

use super::cell::{Block, Entry, STRIDE, State};
use crate::pages::span::Span;
use crate::sys::field::Field;
use crate::tuning::RUN_BYTES;
use core::sync::atomic::{Ordering::Release, fence};

/// Zero bytes are no run. The cache's latch guards it.
pub(super) struct Run {
    block: Entry,
    /// Its addresses. Without a run, those of the block last merged, beside which one may start.
    start: Field<usize>,
    end: Field<usize>,
}

impl Run {
    /// A hint without the latch.
    #[inline(always)]
    pub fn exists(&self) -> bool {
        self.block.get().is_some()
    }

    /// Makes a cached block the run.
    #[inline(always)]
    pub fn set(&self, block: Block, end: usize) {
        self.block.set(block);
        self.start.set(block.start);
        self.end.set(end);
    }

    #[inline(always)]
    pub fn take(&self) -> Option<Block> {
        self.block.get().inspect(|_| self.block.clear())
    }

    /// Notes a block that is about to be merged. There must be no run.
    #[inline(always)]
    pub fn follow(&self, block: Block) {
        self.start.set(block.start);
        self.end.set(block.end());
    }

    /// A live block from the front, of the size chosen for its start, if that leaves enough for another.
    #[inline(always)]
    pub fn cut(&self, size_at: impl FnOnce(usize) -> Option<usize>) -> Option<usize> {
        let block = self.block.get()?;
        let size = size_at(block.start)?;
        let rest = block.start + size..self.end.get();
        if rest.start + STRIDE >= rest.end {
            return None;
        }
        self.set(Block::create(block.chunk(), rest.clone(), State::Cached), rest.end);
        // For a heap's `verify`, blocks tile their region at every step.
        fence(Release);
        block.set_size(size);
        block.flip_state();
        Some(block.start)
    }

    /// Takes a live `block` of the region of `span` if the run can grow by it, and then by another.
    /// So no run is left when a thread has freed everything.
    #[inline(always)]
    pub fn extend(&self, span: &Span, block: Block) -> bool {
        let (start, end) = (block.start, block.end());
        let has_future = if start == self.end.get() {
            Block::live_at(span, end).is_some()
        } else {
            end == self.start.get() && block.cell().gap() == 0 && start != span.start.get()
        };
        if !has_future {
            return false;
        } else if !self.exists() {
            block.flip_state();
            self.set(block, end);
            return true;
        }
        self.end.get() - self.start.get() < RUN_BYTES && self.join(span, block)
    }

    /// Takes a live `block` of the region of `span`, if it touches the run.
    #[inline(always)]
    pub fn join(&self, span: &Span, block: Block) -> bool {
        let Some(run) = self.block.get() else { return false };
        let (first, second, end) = match block.end() {
            _ if !span.range().contains(&run.start) => return false,
            end if block.start == self.end.get() => (run, block, end),
            end if end == run.start => (block, run, self.end.get()),
            _ => return false,
        };
        first.set_state(State::Cached);
        first.set_size(end - first.start);
        fence(Release);
        second.cell().erase();
        self.set(first, end);
        true
    }
}
