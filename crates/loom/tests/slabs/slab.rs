//! A slab of one word between two heaps. The bitmap and the countdown are the allocator's own code.
//! The steps around them follow the functions of the same names in `src/small`, and must be kept so.

use crate::bitmap::{self, Word};
use crate::countdown::Countdown;
use loom::cell::UnsafeCell;
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use loom::sync::{Mutex, MutexGuard};

/// Heaps are numbered from 1.
pub const NOBODY: usize = 0;

#[derive(Default)]
pub struct Heap {
    abandoned: bool,
}

pub struct Slab {
    local: AtomicU64,
    remote: AtomicU64,
    countdown: AtomicI32,
    owner: AtomicUsize,
    home: AtomicUsize,
    is_current: AtomicBool,
    /// loom fails a model in which two uses of one block are not ordered.
    blocks: Vec<UnsafeCell<()>>,
    heaps: [Mutex<Heap>; 2],
}

impl Slab {
    /// A slab of heap 1 whose first `live` slots are in use, and that the next remote free settles.
    pub fn new(slots: usize, live: usize) -> Self {
        Self {
            local: AtomicU64::new((1 << slots) - (1 << live)),
            remote: AtomicU64::new(0),
            countdown: AtomicI32::new(1),
            owner: AtomicUsize::new(1),
            home: AtomicUsize::new(1),
            is_current: AtomicBool::new(false),
            blocks: (0..slots).map(|_| UnsafeCell::new(())).collect(),
            heaps: Default::default(),
        }
    }

    pub fn current(self) -> Self {
        self.is_current.store(true, Relaxed);
        self.countdown().restart(self.blocks.len().div_ceil(2));
        self
    }

    pub fn sealed(self) -> Self {
        self.owner.store(NOBODY, Relaxed);
        self
    }

    pub fn word(&self) -> Word<'_> {
        Word { local: &self.local, remote: &self.remote }
    }

    fn countdown(&self) -> Countdown<'_> {
        Countdown(&self.countdown)
    }

    pub fn home(&self) -> usize {
        self.home.load(Relaxed)
    }

    fn lock(&self, heap: usize) -> MutexGuard<'_, Heap> {
        self.heaps[heap - 1].lock().unwrap()
    }

    fn touch(&self, slot: usize) {
        self.blocks[slot].with_mut(|_| ());
    }

    /// For the thread whose cursor is on the slab.
    pub fn allocate(&self) -> Option<usize> {
        bitmap::take_lowest(&self.local)
            .map(|bits| bits.trailing_zeros() as usize)
            .inspect(|&slot| self.touch(slot))
    }

    pub fn merge(&self, heap: usize) {
        let _heap = self.lock(heap);
        self.word().merge().unwrap();
    }

    /// The last use of a block, and its free by the thread of `heap`. The owner's own countdown is
    /// taken not to be due.
    pub fn free(&self, heap: usize, slot: usize) {
        self.touch(slot);
        if heap != NOBODY && self.owner.load(Relaxed) == heap {
            self.word().commit(self.word().with_freed(1 << slot).unwrap());
        } else if !(self.home() == heap && self.free_and_settle(heap, slot)) {
            assert!(self.word().free_remotely(1 << slot));
            self.notify();
        }
    }

    fn free_and_settle(&self, heap: usize, slot: usize) -> bool {
        let locked = self.lock(heap);
        let is_home = self.home() == heap;
        if is_home {
            self.word().commit(self.word().with_freed(1 << slot).unwrap());
            self.owner.store(heap, Relaxed);
            self.settle(&locked);
        }
        is_home
    }

    fn notify(&self) {
        if self.countdown().count(1) {
            self.collect();
        }
    }

    /// Settles the slab, unless it has changed hands.
    pub fn collect(&self) {
        let home = self.home();
        if home != NOBODY {
            let heap = self.lock(home);
            if self.home() == home {
                self.settle(&heap);
            }
        }
    }

    fn settle(&self, heap: &Heap) {
        loop {
            let before = self.countdown().read();
            if heap.abandoned {
                self.is_current.store(false, Relaxed);
            }
            let is_current = self.is_current.load(Relaxed);
            let free = if is_current { self.word().remote_bits() } else { self.word().free_bits() };
            // Each slot stands for a page, which may be purged once it is free.
            (0..self.blocks.len()).filter(|slot| free >> slot & 1 != 0).for_each(|slot| {
                self.touch(slot);
            });
            let live = self.blocks.len() - free.count_ones() as usize;
            if live == 0 && !is_current {
                self.owner.store(NOBODY, Relaxed);
                self.home.store(NOBODY, Relaxed);
                return;
            }
            // The longest step that a survey gives, which leaves no slack for a missed free.
            if self.countdown().arm(before, live.max(1)) {
                return;
            }
        }
    }

    /// The owner finds too few free slots to go on with, and takes its cursor off.
    pub fn retire_exhausted(&self, heap: usize) {
        let heap = self.lock(heap);
        let before = self.countdown().read();
        self.word().merge().unwrap();
        let live = self.blocks.len() - self.local.load(Relaxed).count_ones() as usize;
        self.is_current.store(false, Relaxed);
        if live == 0 || !self.countdown().arm(before, live) {
            self.settle(&heap);
        }
    }

    /// Heap 2 takes the slab if it is on offer, and makes it current.
    pub fn steal(&self) -> bool {
        let _taker = self.lock(2);
        {
            let Ok(donor) = self.heaps[0].try_lock() else { return false };
            let is_offered = self.owner.load(Relaxed) == NOBODY || donor.abandoned;
            if self.home() != 1 || self.is_current.load(Relaxed) || !is_offered {
                return false;
            }
            self.owner.store(NOBODY, Relaxed);
            self.home.store(2, Relaxed);
        }
        self.activate(2);
        true
    }

    fn activate(&self, heap: usize) {
        self.owner.store(heap, Relaxed);
        self.is_current.store(true, Relaxed);
        self.word().merge().unwrap();
        self.countdown().restart(self.blocks.len().div_ceil(2));
    }

    /// The thread of heap 1 exits, and leaves its cursor in place.
    pub fn abandon(&self) {
        self.lock(1).abandoned = true;
    }

    /// A new thread gets heap 1, and says whether it can allocate from the slab.
    pub fn adopt(&self) -> bool {
        let mut heap = self.lock(1);
        heap.abandoned = false;
        let is_home = self.home() == 1;
        if is_home && !self.is_current.load(Relaxed) {
            self.activate(1);
        }
        is_home
    }
}
