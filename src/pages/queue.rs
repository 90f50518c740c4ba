//! Chunks in address order, as a skew heap. Entries that no longer qualify leave when they surface.

use super::chunk::Chunk;
use crate::sys::field::Link;

/// The page heap has four queues; `number` says which of a chunk's links this one uses.
pub struct Queue {
    number: usize,
    root: Link<Chunk>,
}

impl Queue {
    pub const fn new(number: usize) -> Self {
        Self { number, root: Link::none() }
    }

    pub fn push(&self, chunk: &'static Chunk) {
        if !chunk.queued[self.number].get() {
            chunk.queued[self.number].set(true);
            chunk.children[self.number].iter().for_each(|child| child.set(None));
            self.meld(self.root.get(), Some(chunk));
        }
    }

    /// The lowest chunk that `qualifies`.
    pub fn lowest(&self, qualifies: impl Fn(&Chunk) -> bool) -> Option<&'static Chunk> {
        loop {
            let chunk = self.root.get()?;
            if qualifies(chunk) {
                return Some(chunk);
            }
            chunk.queued[self.number].set(false);
            let [left, right] = &chunk.children[self.number];
            self.meld(left.get(), right.get());
        }
    }

    fn meld(&self, mut one: Option<&'static Chunk>, mut other: Option<&'static Chunk>) {
        let mut slot = &self.root;
        while let (Some(mut low), Some(mut high)) = (one, other) {
            if high.start.get() < low.start.get() {
                (low, high) = (high, low);
            }
            slot.set(Some(low));
            let [left, right] = &low.children[self.number];
            (one, other) = (right.get(), Some(high));
            right.set(left.get());
            slot = left;
        }
        slot.set(one.or(other));
    }
}
