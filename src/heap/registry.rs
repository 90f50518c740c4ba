//! Every heap, and which thread has it. A heap outlives its thread, and goes whole to the next one.

use super::succession::{self, Election};
use crate::collections::list::{Chain, Links, List};
use crate::collections::roster::{Enrolled, Roster};
use crate::large::Tenant;
use crate::medium::MediumHeap;
use crate::pages::custody::Custody;
use crate::pages::ledger::Occupancy;
use crate::pages::span::Span;
use crate::pages::{metadata, policy};
use crate::small::{Outbox, Slab, SmallHeap};

use crate::sys::field::{Field, Link};
use crate::sys::lock::{Guard, Lock};
use crate::sys::tls;
use crate::tuning::{EAGER_HEAPS, EXTRA_HEAPS, WARM_HEAPS};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicUsize, compiler_fence};

/// A thread's slabs, regions and caches. It starts with the cursors, for the fast paths' sake.
#[repr(C)]
pub struct Heap {
    pub(super) small: SmallHeap,
    pub(super) outbox: Outbox,

    pub(super) election: Election,
    /// It goes with a thread that moves.
    pub(super) index: Field<usize>,

    /// How long its thread had run when a sweep last looked.
    pub(super) run_time: Field<u64>,
    /// The identity of its thread, or 0. This and what follows are guarded by the registry's lock.
    thread: Field<usize>,
    /// The `GENERATION` in which that thread was last known to exist.
    generation: Field<usize>,
    /// Its thread vanished in a fork, perhaps while changing the cache or a cursor.
    is_orphan: Field<bool>,
    /// It is on the registry's list of reserved heaps.
    awaits_successor: Field<bool>,
    links: Links<Heap>,
    older: Link<Heap>,
    pub(super) medium: MediumHeap,
    pub(super) tenant: Tenant,
}

pub(super) static HEAPS: Roster<Heap> = Roster::new();

impl Enrolled for Heap {
    fn older(&self) -> &Link<Self> {
        &self.older
    }
}

impl Chain for Heap {
    type Node = Self;
    fn links(heap: &'static Self) -> &'static Links<Self> {
        &heap.links
    }
}

impl Heap {
    /// The heap that has, or lately had, `slab`.
    #[inline(always)]
    pub(super) fn of_slab(slab: Slab) -> Option<&'static Self> {
        // SAFETY: the field holds 0 or the start of a heap, and heaps are never unmapped.
        unsafe { (slab.slab_home.get() as *const Self).as_ref() }
    }

    /// The same for the region of `span`.
    #[inline(always)]
    pub(super) fn of_region(span: &Span) -> Option<&'static Self> {
        let start = span.region_home.get().checked_sub(core::mem::offset_of!(Self, medium))?;
        // SAFETY: the field holds 0 or the address of a heap's medium half.
        unsafe { (start as *const Self).as_ref() }
    }

    /// Whether it has no thread. A hint without the registry's lock.
    pub(super) fn is_vacant(&self) -> bool {
        self.thread.get() == 0
    }

    pub(super) fn occupancy(&'static self) -> Occupancy {
        let [medium, small] = [&self.medium.custody, &self.small.custody]
            .map(|custody| custody.holdings.ledger.occupancy());
        Occupancy { live: medium.live + small.live, used: medium.used + small.used }
    }

    pub(super) fn reserve_until(&'static self, moment: u64) {
        self.custodies().for_each(|custody| custody.reserved_until.set(moment));
    }

    fn is_reserved(&'static self) -> bool {
        self.custodies().any(Custody::is_reserved)
    }

    /// In the order in which they are purged.
    pub(super) fn custodies(&'static self) -> impl Iterator<Item = &'static Custody> {
        [&self.medium.custody, &self.small.custody].into_iter()
    }

    pub(super) fn is_frozen(&'static self) -> bool {
        self.custodies().any(Custody::is_frozen)
    }

    /// Completes the frees that its thread has put off.
    pub(super) fn flush(&'static self) {
        self.outbox.flush();
        self.medium.flush();
    }

    pub(super) fn purge(&'static self, wanted: usize, wait: bool) -> usize {
        self.custodies().fold(0, |released, custody| {
            released + if released < wanted { custody.purge(wanted - released, wait) } else { 0 }
        })
    }
}

/// Beyond the end of any table that goes by a thread's index.
const NO_INDEX: usize = usize::MAX;

const BUCKETS: usize = 32;

struct Registry {
    /// Heaps without a thread, the most recently used first.
    abandoned: List<Heap>,
    abandoned_count: usize,
    /// Others without a thread, which were reserved for a successor, oldest first.
    reserved: List<Heap>,
    reserved_count: usize,
    /// The most heaps that have had a thread at once.
    most_attached: usize,
    /// Heaps with a thread, by its identity.
    attached: [List<Heap>; BUCKETS],
}

static REGISTRY: Lock<Registry> = Lock::new(Registry {
    abandoned: List::new(),
    abandoned_count: 0,
    reserved: List::new(),
    reserved_count: 0,
    most_attached: 0,
    attached: [const { List::new() }; BUCKETS],
});

/// The forks that lie between the first process and this one.
static GENERATION: Field<usize> = Field::zero();
/// The thread that survived a fork, until the registry has taken note.
static SURVIVOR: AtomicUsize = AtomicUsize::new(0);
/// The survivor has yet to reach our child handler, so it may be any thread.
const UNKNOWN: usize = 1;

fn registry() -> Guard<'static, Registry> {
    let mut registry = REGISTRY.lock_global();
    if SURVIVOR.load(Relaxed) != 0 {
        registry.rebuild(SURVIVOR.swap(0, Relaxed));
    }
    registry
}

impl Registry {
    fn bucket(&self, thread: usize) -> &List<Heap> {
        &self.attached
            [thread.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKETS.ilog2())]
    }

    fn park(&mut self, heap: &'static Heap) {
        heap.thread.set(0);
        if heap.is_frozen() {
            return;
        }
        heap.awaits_successor.set(heap.is_reserved());
        if heap.awaits_successor.get() {
            self.reserved.push_back(heap);
            self.reserved_count += 1;
        } else {
            self.abandoned.push_front(heap);
            self.abandoned_count += 1;
        }
    }

    /// Takes a heap that is vacant and not frozen off its list.
    fn unpark(&mut self, heap: &'static Heap) {
        if heap.awaits_successor.get() {
            self.reserved.remove(heap);
            self.reserved_count -= 1;
        } else {
            self.abandoned.remove(heap);
            self.abandoned_count -= 1;
        }
    }

    fn rebuild(&mut self, survivor: usize) {
        self.attached.iter().chain([&self.abandoned, &self.reserved]).for_each(List::forget);
        (self.abandoned_count, self.reserved_count) = (0, 0);
        for heap in HEAPS.iter() {
            let thread = heap.thread.get();
            if thread == survivor {
                heap.generation.set(GENERATION.get());
            }
            let may_exist = survivor == UNKNOWN || heap.generation.get() == GENERATION.get();
            if thread != 0 && may_exist && !heap.is_frozen() {
                self.bucket(thread).push_front(heap);
            } else {
                heap.is_orphan.update(|is_orphan| is_orphan || thread != 0);
                self.park(heap);
            }
        }
    }

    fn unpark_or_create(&mut self) -> Option<&'static Heap> {
        let count = policy::HEAP_COUNT.get();
        self.most_attached =
            self.most_attached.max(count + 1 - self.abandoned_count - self.reserved_count);
        let unclaimed = self.reserved.iter().take(EXTRA_HEAPS).find(|heap| !heap.is_reserved());
        // Each heap has holes of its own, so reservations may add only a few.
        let overdue = self.reserved.first().filter(|_| count >= self.most_attached + EXTRA_HEAPS);
        if let Some(heap) = unclaimed.or(self.abandoned.first()).or(overdue) {
            self.unpark(heap);
            return Some(heap);
        }
        let address = metadata::allocate_bytes(size_of::<Heap>(), align_of::<Heap>())? as *mut Heap;
        // SAFETY: the bytes are fresh metadata, and zero is valid for all but the small heap.
        let heap = unsafe {
            SmallHeap::initialise(&raw mut (*address).small, count < EAGER_HEAPS);
            &*address
        };
        heap.index.set(count);
        policy::HEAP_COUNT.set(count + 1);
        if heap.index.get() != 0 {
            policy::start_sweeping();
        }
        heap.medium.enrol();
        HEAPS.enrol(heap);
        Some(heap)
    }
}

/// A heap for the calling `thread`, which has none.
pub(super) fn attach(thread: usize) -> Option<&'static Heap> {
    let mut registry = registry();
    // A thread that first allocates in its last destructor round cannot tell us that it has gone.
    // But libc reuses its stack and its identity, and that proves it.
    let left_behind = registry
        .bucket(thread)
        .iter()
        .find(|heap| heap.thread.get() == thread && !heap.is_frozen());
    let heap = left_behind.or_else(|| registry.unpark_or_create())?;
    if left_behind.is_some() {
        registry.bucket(thread).remove(heap);
        heap.is_orphan.set(heap.generation.get() != GENERATION.get());
    }
    hand_over(registry, heap, thread);
    Some(heap)
}

/// Gives the thread of `own` a second `heap`, if that is vacant. It must then detach the first.
pub(super) fn attach_instead(own: &'static Heap, heap: &'static Heap) -> bool {
    let mut registry = registry();
    if !heap.is_vacant() || heap.is_frozen() {
        return false;
    }
    registry.unpark(heap);
    // A fork may come after any of these stores, and must not find two heaps with one index.
    let (kept, left) = (own.index.get(), heap.index.get());
    for (holder, index) in [(own, NO_INDEX), (heap, kept), (own, left)] {
        holder.index.set(index);
        compiler_fence(SeqCst);
    }
    // A frozen heap no longer names its thread.
    hand_over(registry, heap, tls::thread_identity());
    heap.election.has_winner.set(true);
    own.election.restart();
    true
}

/// Gives `heap`, which is on no list, to the calling `thread`.
fn hand_over(registry: Guard<'static, Registry>, heap: &'static Heap, thread: usize) {
    let was_orphan = heap.is_orphan.get();
    heap.thread.set(thread);
    registry.bucket(thread).push_front(heap);
    heap.generation.set(GENERATION.get());
    heap.is_orphan.set(false);
    drop(registry);
    heap.reserve_until(0);
    heap.election.restart();
    if was_orphan {
        heap.medium.cache.forget();
        heap.small.abandon(false);
    }
    heap.small.adopt();
    heap.medium.adopt();
}

/// Takes `heap` from the calling thread, which no longer uses it.
pub(super) fn detach(heap: &'static Heap) {
    succession::reserve_if_expected(heap);
    let warm = heap.is_reserved() || registry().abandoned_count < WARM_HEAPS;
    heap.flush();
    heap.small.abandon(warm);
    heap.medium.abandon(warm);
    let mut registry = registry();
    if !heap.is_frozen() {
        registry.bucket(heap.thread.get()).remove(heap);
        registry.park(heap);
    }
}

/// Counts the parent's other threads as gone. The work waits for the next thread, since most children
/// only `exec`, and since the caller may be a signal handler that interrupted us.
pub(super) fn name_survivor(thread: usize) {
    SURVIVOR.store(thread, Relaxed);
}

/// # Safety
/// As for [`Lock::recover`].
pub(super) unsafe fn recover_after_fork() {
    GENERATION.update(|generation| generation + 1);
    name_survivor(UNKNOWN);
    // SAFETY: the caller's promise.
    unsafe {
        REGISTRY.recover(|_| ());
        for heap in HEAPS.iter() {
            heap.custodies().for_each(|custody| custody.recover_after_fork());
        }
    }
}
