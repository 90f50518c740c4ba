//! The stack recorder: walks a thread's stack by its unwind tables, without frame pointers.
//!
//! A walk notes the words that it read, its *witnesses*. Comparing those is far quicker than walking
//! again, so a stack that has come up lately is only confirmed, and any other is walked until it
//! joins the `Trail` of the last walk.
//!
//! A thread borrows a whole `Walker` from a pool and never waits for one, so neither a fork nor a
//! signal can meet one half-changed.

mod sites;
mod step;
mod trail;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::record::{Record, StackId};
use super::registers::Start;
use super::scratch;
use super::settings::SETTINGS;
use crate::sys::lock::{Lock, is_alone};
use sites::{Owner, Sites};
use step::{Place, Reader, Witness};
use trail::{Trail, Visit};

const SEATS: usize = 256;
const MEMOS: usize = 256;
/// A deeper stack would take too long to copy.
const MEMO_WITNESSES: usize = 160;

/// Made on first use, since as a static it would spread the heap's own statics over more pages.
static POOL: AtomicUsize = AtomicUsize::new(0);
/// Counts the loader's allocations. It makes some before it maps any new module.
static LOADER_CALLS: AtomicU64 = AtomicU64::new(0);

/// Allocations resemble each other more than they do frees, so each kind gets walkers of its own.
#[derive(Clone, Copy)]
pub enum Lane {
    Allocation,
    Other,
}

/// A whole stack that has been recorded.
#[derive(Default)]
struct Memo {
    innermost: Option<Visit>,
    witnesses: Vec<Witness>,
    loader_calls: u64,
    stack: StackId,
}

pub struct Walker {
    sites: Sites,
    reader: Reader,
    trail: Trail,
    /// Direct-mapped by the innermost frame. Sampling has none.
    memos: Vec<Memo>,
    /// The memo for the stack just walked, and whether it holds that stack already.
    memo: usize,
    is_remembered: bool,
    loader_calls: u64,
}

/// Nobody waits for one. One that a vanished thread held stays taken.
#[repr(align(64))]
struct Seat(Lock<Option<Box<Walker>>>);

#[inline]
fn pool() -> &'static [Seat] {
    type Pool = [Seat; SEATS];
    if POOL.load(Relaxed) == 0 {
        // Threads that race here each make one, and the last stays.
        POOL.store(scratch::permanent(size_of::<Pool>(), align_of::<Pool>()).unwrap_or(0), Relaxed);
    }
    // SAFETY: the memory is permanent, and zeroes are free seats with no box.
    unsafe { (POOL.load(Relaxed) as *const Pool).as_ref() }.map_or(&[], |pool| pool)
}

/// Walks the stack from `start`, and lends the result to `consume`.
#[inline]
pub fn with_walk<R>(start: &Start, lane: Lane, consume: impl FnOnce(&mut Walker) -> R) -> R {
    // Starting at the processor's number keeps a walker in that processor's cache.
    // SAFETY: `sched_getcpu` has no preconditions.
    let processor = if is_alone() { 0 } else { unsafe { libc::sched_getcpu() }.max(0) };
    let home = processor as usize * 2 + lane as usize;
    let pool = pool();
    let mut seat = (home..home + pool.len()).find_map(|index| pool[index % SEATS].0.try_lock());
    let mut spare = None;
    let walker = seat.as_deref_mut().unwrap_or(&mut spare).get_or_insert_with(Walker::new);
    walker.walk(start);
    consume(walker)
}

/// In an exit handler, the stack pointer of `_start` if `main` has returned: that is, if only libc
/// lies between the two.
#[inline(never)]
pub fn stack_after_main() -> Option<usize> {
    // A memo would leave the trail as it was.
    LOADER_CALLS.fetch_add(1, Relaxed);
    with_walk(&Start::here(), Lane::Other, |Walker { trail, .. }| {
        let [outermost, libc, rest @ ..] = &trail.links[..] else { return None };
        let module = libc.frame.module();
        let returned = outermost.frame.module() != module
            && rest.iter().all(|link| link.frame.module() == module);
        returned.then(|| trail.visits[0].stack_pointer as usize)
    })
}

impl Walker {
    #[cold]
    #[inline(never)]
    fn new() -> Box<Self> {
        let memos = if SETTINGS.tracks_all.get() { MEMOS } else { 0 };
        Box::new(Self {
            sites: Sites::new(),
            reader: Reader::new(),
            trail: Trail::default(),
            memos: (0..memos).map(|_| Memo::default()).collect(),
            memo: 0,
            is_remembered: false,
            loader_calls: 0,
        })
    }

    #[inline(never)]
    fn walk(&mut self, start: &Start) {
        // Sampling misses the loader's allocations, so it takes nothing on trust.
        let loader_calls = LOADER_CALLS.load(Relaxed);
        if loader_calls != self.loader_calls || !SETTINGS.tracks_all.get() {
            self.loader_calls = loader_calls;
            self.trail.is_reusable = false;
            self.sites.distrust();
        }
        let place = self.leave_library(start);
        self.is_remembered = place.is_some_and(|place| self.recall(place));
        if !self.is_remembered {
            self.trail.walk(place, start.link, &mut self.sites, &mut self.reader);
            if self.trail.caller == Some(Owner::Loader) {
                LOADER_CALLS.fetch_add(1, Relaxed);
            }
        }
    }

    /// The first frame that the user is shown.
    #[inline(always)]
    fn leave_library(&mut self, start: &Start) -> Option<Place> {
        let mut place = Place::at(start);
        loop {
            match self.sites.at(place.position)? {
                site if site.owner != Owner::Library => return Some(place),
                site => place = site.step.take(place, start.link, &mut self.reader).caller?,
            }
        }
    }

    #[inline(always)]
    fn recall(&mut self, place: Place) -> bool {
        let hash =
            (place.position.0 ^ place.stack_pointer << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.memo = (hash >> (u64::BITS - MEMOS.ilog2())) as usize;
        self.memos.get(self.memo).is_some_and(|memo| {
            memo.innermost.is_some_and(|visit| visit.is_at(place))
                && memo.loader_calls == self.loader_calls
                // SAFETY: the walk is at the frame that they lead out from.
                && unsafe { step::last_changed(&memo.witnesses) }.is_none()
        })
    }

    /// Names the stack just walked, and records it if it is new.
    #[inline]
    pub fn intern(&mut self, record: &mut Record) -> StackId {
        if self.is_remembered { self.memos[self.memo].stack } else { self.intern_trail(record) }
    }

    #[inline(never)]
    fn intern_trail(&mut self, record: &mut Record) -> StackId {
        let (stack, trail) = (record.intern(&mut self.trail.links), &self.trail);
        if let Some(memo) = self.memos.get_mut(self.memo)
            && trail.is_reusable
            && trail.witnesses.len() <= MEMO_WITNESSES
        {
            memo.innermost = trail.visits.last().copied();
            memo.witnesses.clone_from(&trail.witnesses);
            (memo.loader_calls, memo.stack) = (self.loader_calls, stack);
        }
        stack
    }
}
