//! The blocks that a pass has yet to visit, lowest first. It exists only during the pass.

use super::layout::{Block, Layout};
use super::tables::{Tables, Vec, exhausted};
use crate::arenas::Refusal;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Entry {
    offset: u32,
    serial: u64,
}

/// A binary heap by offset, since the standard one cannot fail to grow. It must hold every block
/// from the `frontier` up, and may also hold some that have been freed.
pub struct Queue {
    entries: Vec<Entry>,
    frontier: u32,
}

impl Queue {
    pub fn new(frontier: u32) -> Self {
        Self { entries: Vec::new_in(Tables), frontier }
    }

    pub fn frontier(&self) -> u32 {
        self.frontier
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Adds `block`, unless the pass has gone by its place.
    pub fn offer(&mut self, Block { offset, serial, .. }: Block) -> Result<(), Refusal> {
        if offset >= self.frontier {
            self.entries.try_reserve(1).map_err(exhausted)?;
            self.entries.push(Entry { offset, serial });
            self.raise(self.entries.len() - 1, Entry { offset, serial });
        }
        Ok(())
    }

    fn raise(&mut self, mut index: usize, entry: Entry) {
        while index != 0 && self.entries[(index - 1) / 2].offset > entry.offset {
            self.entries[index] = self.entries[(index - 1) / 2];
            index = (index - 1) / 2;
        }
        self.entries[index] = entry;
    }

    /// The lowest entry's block, if that is still there.
    pub fn peek(&self, layout: &Layout) -> Option<Option<Block>> {
        self.entries.first().map(|entry| layout.get(entry.serial))
    }

    /// Drops the lowest entry. If its block is being `visited`, lower ones are no longer wanted.
    pub fn pop(&mut self, visited: Option<Block>) {
        self.frontier = visited.map_or(self.frontier, |block| block.offset);
        let Some(last) = self.entries.pop().filter(|_| !self.entries.is_empty()) else { return };
        let mut index = 0;
        while let Some(left) = self.entries.get(2 * index + 1) {
            let right_is_lower =
                self.entries.get(2 * index + 2).is_some_and(|right| right.offset < left.offset);
            let child = 2 * index + 1 + usize::from(right_is_lower);
            self.entries[index] = self.entries[child];
            index = child;
        }
        self.raise(index, last);
    }
}
