//! Tells a mark that is still good from one whose place has been freed since.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::storage::{self, Heap, Vec};

/// A place in an arena to rewind to. Its fields are private.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ArenaMark {
    pub(super) owner: u64,
    pub(super) time: u64,
    pub(super) position: usize,
}

/// A number that no other allocator in the process has had. Never zero.
pub fn new_identity() -> u64 {
    static ISSUED: AtomicU64 = AtomicU64::new(0);
    ISSUED.fetch_add(1, Relaxed) + 1
}

struct Rewind {
    time: u64,
    position: usize,
}

/// A mark is stale once its arena has been reset, or rewound to a lower position, even if it has
/// grown past the mark again.
pub struct History {
    owner: u64,
    /// Counts rewinds and resets.
    time: u64,
    reset_time: u64,
    /// The rewinds that no later one has reached, so both fields ascend.
    rewinds: Vec<Rewind>,
}

impl History {
    pub fn new() -> Self {
        Self { owner: new_identity(), time: 0, reset_time: 0, rewinds: Vec::new_in(Heap) }
    }

    pub fn mark(&self, position: usize) -> ArenaMark {
        ArenaMark { owner: self.owner, time: self.time, position }
    }

    /// Records a rewind from `position` to `mark`, or says what is wrong with the mark.
    pub fn rewind(&mut self, position: usize, mark: ArenaMark) -> Result<(), &'static str> {
        if mark.owner != self.owner {
            return Err("mark is from another arena");
        }
        while self.rewinds.last().is_some_and(|rewind| rewind.position >= mark.position) {
            self.rewinds.pop();
        }
        let lower = self.rewinds.last().map_or(self.reset_time, |rewind| rewind.time);
        if lower > mark.time || mark.position > position {
            return Err("stale mark");
        }
        self.time += 1;
        // Without memory for the record, some stale marks go unnoticed; no good one is refused.
        _ = storage::push(&mut self.rewinds, Rewind { time: self.time, position: mark.position });
        Ok(())
    }

    pub fn reset(&mut self) {
        self.time += 1;
        self.reset_time = self.time;
        self.rewinds.clear();
    }
}
