//! Independent sets of regions, so that threads which run at once do not share a lock.
//!
//! Every thread starts in the first shard, and moves on when it finds another allocating there. A
//! shard is added only while that keeps happening, because each one fragments the resident pages
//! further. A block stays in the shard that it was cut from, whoever frees it.
//!
//! A thread holds one shard at a time, except that under a limit it may take another after the first.

use super::books::Books;
use super::extent::{ByAge, Extent};
use super::heap::{LargeHeap, Locked};
use crate::collections::list::List;
use crate::options;
use crate::pages::metadata;
use crate::sys::counters::{self, Event};
use crate::sys::field::{Field, Link};
use crate::sys::lock::Lock;
use crate::sys::tls;
use crate::tuning::{COLLISION_WEIGHT, CROWDED, SHARDS};

/// The lock guards all of it. What lies outside the lock can be read as a hint.
#[repr(align(128))]
pub(super) struct Shard {
    pub heap: Lock<LargeHeap>,
    pub books: Books,
    /// Leased blocks, oldest first.
    pub leased: List<ByAge>,
    /// The last thread that came here first for a block, and when.
    user: Field<usize>,
    used_at: Field<u64>,
}

static FIRST: Shard = Shard::new(0);
/// On lines that are seldom written, since every call reads them.
#[repr(align(128))]
struct Later([Link<Shard>; SHARDS - 1]);
static LATER: Later = Later([const { Link::none() }; SHARDS - 1]);

/// Taken to add a shard, a record or a leaf of the map. It guards the number of spare leaves that
/// threads in `mremap` count on.
pub(super) static COMMON: Lock<usize> = Lock::new(0);

#[inline]
pub(super) fn get(index: u8) -> &'static Shard {
    later(index.into()).unwrap_or(&FIRST)
}

#[inline]
fn later(index: usize) -> Option<&'static Shard> {
    LATER.0.get(index.wrapping_sub(1))?.get()
}

pub(super) fn all() -> impl Iterator<Item = &'static Shard> {
    // Inlined, this would have every loop over the shards unrolled.
    #[inline(never)]
    fn nth(index: usize) -> Option<&'static Shard> {
        if index == 0 { Some(&FIRST) } else { later(index) }
    }
    (0..).map_while(nth)
}

#[inline]
pub fn are_several() -> bool {
    LATER.0[0].get().is_some()
}

/// Locks the shard that has `extent`.
#[inline]
pub(super) fn lock_of(extent: &Extent) -> Locked {
    get(extent.shard.get()).lock()
}

/// Where a thread allocates. Only that thread uses it, and zeros are a valid one.
pub struct Seat {
    home: Field<u8>,
    /// Rises when the thread finds a shard locked, and falls with each block that it cuts.
    crowding: Field<u8>,
}

impl Seat {
    #[inline]
    pub(super) fn lock_home(&self, now: u64) -> Locked {
        self.crowding.update(|crowding| crowding.saturating_sub(1));
        // Checking the limit and claiming the pages must be one step.
        let heap = if options::LIMIT.get() != 0 {
            FIRST.lock()
        } else {
            get(self.home.get()).try_lock().unwrap_or_else(|| self.make_way())
        };
        let shard = heap.shard();
        shard.user.set(tls::thread_identity());
        if shard.used_at.get() < now {
            shard.used_at.set(now);
            shard.books.catch_up();
        }
        heap
    }

    /// The thread's home is locked. Unless that is only by a visitor, it moves to the next shard, or
    /// to a new one if moving has not helped. A holder that is not running is no reason for a new one.
    #[cold]
    fn make_way(&self) -> Locked {
        let (crowded, count) = (self.home.get(), all().count() as u8);
        let is_own = get(crowded).user.get() == tls::thread_identity();
        if let Some(heap) = get(crowded).spin() {
            if is_own {
                return heap;
            } else if self.collide()
                && let Some(new) = add()
            {
                self.crowding.set(0);
                self.home.set(new);
                drop(heap);
                return get(new).lock();
            } else if count == 1 {
                return heap;
            }
        }
        let next = (1..count).find_map(|step| get((crowded + step) % count).try_lock());
        next.inspect(|heap| self.home.set(heap.index)).unwrap_or_else(|| get(crowded).lock())
    }

    /// Locks `shard` to borrow from it. A thread that keeps having to wait needs pages of its own.
    pub(super) fn visit(&self, shard: &'static Shard) -> Option<Locked> {
        shard.try_lock().or_else(|| shard.spin().filter(|_| !self.collide()))
    }

    #[cfg(any(test, fuzzing))]
    pub fn move_to(&self, index: u8) {
        while all().count() <= index.into() && add().is_some() {}
        self.home.set(index.min(all().count() as u8 - 1));
    }

    /// Counts a collision, and says whether they have become frequent.
    fn collide(&self) -> bool {
        self.crowding.update(|crowding| crowding.saturating_add(COLLISION_WEIGHT));
        self.crowding.get() > CROWDED
    }
}

fn add() -> Option<u8> {
    // With no room left, a crowd must not queue for this lock instead.
    LATER.0.last().filter(|last| last.get().is_none())?;
    let _common = COMMON.lock_global();
    let (link, index) = LATER.0.iter().zip(1..).find(|(link, _)| link.get().is_none())?;
    let shard = metadata::allocate_bytes(size_of::<Shard>(), align_of::<Shard>())? as *mut Shard;
    // SAFETY: the bytes are aligned, ours alone and never unmapped.
    link.set(Some(unsafe {
        shard.write(Shard::new(index));
        &*shard
    }));
    Some(index)
}

impl Shard {
    const fn new(index: u8) -> Self {
        Self {
            heap: Lock::new(LargeHeap::new(index)),
            books: Books::new(),
            leased: List::new(),
            user: Field::zero(),
            used_at: Field::zero(),
        }
    }

    /// Whether a thread has allocated here in this step of the clock.
    pub fn is_in_use(&self, now: u64) -> bool {
        self.used_at.get() >= now
    }

    #[inline]
    pub fn lock(&'static self) -> Locked {
        self.count_sharing();
        self.heap.lock()
    }

    #[inline]
    pub fn try_lock(&'static self) -> Option<Locked> {
        self.heap.try_lock().inspect(|_| self.count_sharing())
    }

    fn spin(&'static self) -> Option<Locked> {
        self.heap.spin().inspect(|_| self.count_sharing())
    }

    #[inline(always)]
    fn count_sharing(&self) {
        if cfg!(feature = "counters") && !are_several() {
            counters::count(Event::GlobalLock);
        } else if cfg!(feature = "counters") && self.user.get() != tls::thread_identity() {
            counters::count(Event::SharedWrite);
        }
    }
}
