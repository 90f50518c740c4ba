//! The free granules of the arena.
//!
//! A chunk's free granules are bits, so a span is split off by clearing some and coalesces with
//! both neighbours by setting them. Requests get the lowest dirty granule, or else the lowest clean
//! one, which keeps the heap dense and lets the break come down.

use super::chunk::{Chunk, DirtyChunks, GRANULE, GRANULES, granule_of};
use super::ledger::Ledger;
use super::queue::Queue;
use super::residence::{Purger, Word, bit_run};
use super::source::Source;
use super::span::{Kind, Span};
use super::{lookup, policy};
use crate::collections::list::List;
use crate::sys::lock::Lock;
use crate::sys::os;
use core::ops::Range;

/// The fewest granules of a region: room for the largest medium block at any allowed alignment.
pub const REGION_GRANULES: usize = 3;

struct PageHeap {
    source: Source,
    /// One for each row of `starts`.
    queues: [Queue; 4],
    /// Oldest first.
    dirty: List<DirtyChunks>,
    /// A bit for each of the latest spans: whether it will fill its granules.
    dense_history: u32,
}

static PAGE_HEAP: Lock<PageHeap> = Lock::new(PageHeap::new(Source::new()));
/// Guarded by the lock above.
static LEDGER: Ledger = Ledger::new();

/// Where a span could start in `chunk`: a slab in dirty or any granules, then a region likewise.
fn starts(chunk: &Chunk) -> [u32; 4] {
    let (free, dirty) = (chunk.free.get(), chunk.dirty.get());
    let runs = (1..REGION_GRANULES).fold(free, |runs, shift| runs & free >> shift);
    [dirty, free, runs & dirty, runs]
}

#[derive(Clone, Copy)]
pub enum Wanted {
    /// From one to this many granules in a row, each a span of its own.
    Granules(usize),
    /// One span, of `REGION_GRANULES` to about this many.
    Region(usize),
}

/// Takes free granules, whose idle pages pass to the caller. `dense` says that they will be filled,
/// so that a huge page may pay.
pub fn take(wanted: Wanted, dense: bool) -> Option<(&'static Chunk, Range<usize>)> {
    let mut heap = PAGE_HEAP.lock_global();
    let (wanted, is_region, first_row) = match wanted {
        Wanted::Granules(count) => (count, false, 0),
        Wanted::Region(count) => (count, true, 2),
    };
    let (chunk, first) = loop {
        let found = (first_row..first_row + 2).find_map(|row| {
            let chunk = heap.queues[row].lowest(|chunk| starts(chunk)[row] != 0)?;
            Some((chunk, starts(chunk)[row].trailing_zeros() as usize))
        });
        match found {
            Some(found) => break found,
            None => {
                let chunk = heap.source.grow()?;
                heap.offer(chunk, chunk.present.get());
            }
        }
    };
    // A chunk serves many requests, so the latest few decide, not the one that happens to be first.
    for _ in 0..if is_region { 1 } else { wanted } {
        heap.dense_history = heap.dense_history << 1 | u32::from(dense);
    }
    let will_fill = heap.dense_history.count_ones() >= 20 || (dense && wanted >= GRANULES / 4);
    if will_fill
        && chunk.free.get() == u32::MAX
        && chunk.dirty.get() == 0
        && policy::huge_pages_pay()
    {
        // Clearing 2 MiB takes too long to hold the lock.
        chunk.free.set(0);
        drop(heap);
        let claim = chunk.pages().claim(chunk.range());
        // SAFETY: the chunk is clean, and on offer to nobody.
        unsafe { os::fault_huge_page(chunk.start.get(), claim.refaulted != 0) };
        chunk.pages().retire(chunk.range());
        heap = PAGE_HEAP.lock_global();
        LEDGER.prefault(claim);
        heap.offer(chunk, u32::MAX);
    }
    let run = |granules: u32| (granules >> first).trailing_ones() as usize;
    let count = match (run(chunk.free.get()), run(chunk.dirty.get())) {
        // A remainder too short for a region goes with this one.
        (free, _) if is_region && free < wanted + REGION_GRANULES => free,
        _ if is_region => wanted,
        // Clean granules must not be used while dirty ones may be had elsewhere.
        (free, 0) => wanted.min(free),
        (_, dirty) => wanted.min(dirty),
    };
    heap.withdraw(chunk, bit_run(first, count) as u32);
    let start = chunk.start.get() + first * GRANULE;
    let range = start..start + count * GRANULE;
    LEDGER.hand_over(chunk.pages().idle_bytes(range.clone()));
    drop(heap);
    chunk.pages[first..first + count].iter().for_each(Word::forget_purges);
    for own_start in range.clone().step_by(GRANULE) {
        let span = chunk.span(granule_of(own_start));
        span.chunk.set(Some(chunk));
        span.start.set(if is_region { start } else { own_start });
    }
    Some((chunk, range))
}

/// Takes back the granules of `spans`, each with its idle bytes. None of their pages may be in use,
/// and their shares of the side table must be zero.
pub fn give(spans: impl Iterator<Item = (&'static Span, usize)>) {
    let mut heap = PAGE_HEAP.lock_global();
    for (span, idle) in spans {
        let (chunk, range) = (span.chunk(), span.range());
        let granules = bit_run(granule_of(range.start), range.len() / GRANULE) as u32;
        chunk.spans_of(range).for_each(|span| span.set_kind(Kind::None));
        LEDGER.receive(idle);
        chunk.stale_shares.update(|stale| stale | granules);
        heap.offer(chunk, granules);
        if chunk.is_all_free() {
            heap.lower_break_if_unneeded();
        }
    }
}

/// Releases about `wanted` bytes of idle pages, and returns how many.
pub fn purge(wanted: usize) -> usize {
    let mut released = 0;
    while released < wanted && LEDGER.is_worth_purging() {
        let heap = PAGE_HEAP.lock_global();
        let Some(chunk) = heap.dirty.first() else {
            LEDGER.report();
            break;
        };
        // Whole chunks at a time, so that a huge page is freed rather than split. The granules
        // are off offer meanwhile, since other threads must not queue behind the system calls.
        let (granules, idle) = (chunk.free.get(), idle_in_free_granules(chunk));
        heap.withdraw(chunk, granules);
        LEDGER.purged(idle);
        drop(heap);
        // SAFETY: they were free, and are on offer to nobody.
        released += unsafe { purge_granules(chunk, granules) };
        let mut heap = PAGE_HEAP.lock_global();
        heap.offer(chunk, granules);
        heap.lower_break_if_unneeded();
    }
    released
}

/// Releases the idle pages of `granules`, and returns their bytes.
///
/// # Safety
/// They must be free, and stay so.
unsafe fn purge_granules(chunk: &'static Chunk, granules: u32) -> usize {
    let mut purger = Purger::new(usize::MAX);
    for range in runs(chunk, granules) {
        purger.free = range.clone();
        // SAFETY: the caller's promise.
        unsafe { chunk.pages().purge(range, &mut purger) };
    }
    if granules == chunk.present.get() {
        // SAFETY: free granules have a zero share.
        unsafe { chunk.release_side_table(chunk.range()) };
        chunk.stale_shares.set(0);
    }
    purger.released
}

/// Gives back the address space of every chunk that is wholly free and clean, and the side tables of
/// free granules. Says whether there were any such tables.
pub fn unmap_unused() -> bool {
    let mut heap = PAGE_HEAP.lock_global();
    let mut released = false;
    for chunk in lookup::CHUNKS.iter() {
        released |= release_side_tables(chunk);
        if !chunk.from_break.get() {
            heap.retire(chunk);
        }
    }
    heap.lower_break();
    released
}

impl PageHeap {
    const fn new(source: Source) -> Self {
        let queues = [Queue::new(0), Queue::new(1), Queue::new(2), Queue::new(3)];
        Self { source, queues, dirty: List::new(), dense_history: 0 }
    }

    fn offer(&self, chunk: &'static Chunk, granules: u32) {
        let dirty = set_bits(granules).filter(|&granule| chunk.pages[granule].idle() != 0);
        self.set_dirty(chunk, dirty.fold(chunk.dirty.get(), |bits, granule| bits | 1 << granule));
        chunk.free.update(|free| free | granules);
        for (queue, starts) in self.queues.iter().zip(starts(chunk)) {
            if starts != 0 {
                queue.push(chunk);
            }
        }
    }

    fn withdraw(&self, chunk: &'static Chunk, granules: u32) {
        chunk.free.update(|free| free & !granules);
        self.set_dirty(chunk, chunk.dirty.get() & !granules);
    }

    fn set_dirty(&self, chunk: &'static Chunk, granules: u32) {
        match (chunk.dirty.get(), granules) {
            (0, 1..) => self.dirty.push_back(chunk),
            (1.., 0) => self.dirty.remove(chunk),
            _ => {}
        }
        chunk.dirty.set(granules);
    }

    /// Lowers the break once the chunk below the top one has been purged too: a lone free chunk is
    /// likely to be needed again.
    fn lower_break_if_unneeded(&mut self) {
        let Some(top) = self.source.top().filter(|top| top.is_all_free()) else { return };
        let below = lookup::chunk_at(top.start.get().wrapping_sub(1));
        if below.is_some_and(|below| below.is_all_free() && below.dirty.get() == 0) {
            // SAFETY: it is all free, and the lock is held.
            LEDGER.purged(unsafe { purge_granules(top, top.free.get()) });
            self.set_dirty(top, 0);
            self.lower_break();
        }
    }

    fn lower_break(&mut self) {
        while self.source.top().is_some_and(|top| self.retire(top)) {}
    }

    fn retire(&mut self, chunk: &'static Chunk) -> bool {
        if !chunk.is_all_free() || chunk.dirty.get() != 0 || chunk.present.get() == 0 {
            return false;
        }
        chunk.free.set(0);
        // SAFETY: every granule was free, and none is on offer now.
        let gone = unsafe { self.source.shrink(chunk) };
        if !gone {
            chunk.free.set(chunk.present.get());
        }
        gone
    }

    /// Rebuilds everything from the free bits, each of which changes by a single store.
    fn rebuild(&mut self) {
        *self = Self::new(core::mem::replace(&mut self.source, Source::new()));
        LEDGER.write_off();
        for chunk in lookup::CHUNKS.iter() {
            chunk.queued.iter().for_each(|queued| queued.set(false));
            chunk.dirty_links.clear();
            chunk.dirty.set(0);
            self.offer(chunk, chunk.free.get());
            LEDGER.receive(idle_in_free_granules(chunk));
        }
    }
}

/// For the lock's holder.
fn release_side_tables(chunk: &Chunk) -> bool {
    let stale = chunk.stale_shares.get();
    chunk.stale_shares.set(stale & !chunk.free.get());
    runs(chunk, chunk.free.get())
        .filter(|run| bit_run(granule_of(run.start), run.len() / GRANULE) as u32 & stale != 0)
        // SAFETY: free granules have a zero share, and stay free under the lock.
        .fold(false, |released, run| released | unsafe { chunk.release_side_table(run) })
}

fn runs(chunk: &Chunk, mut granules: u32) -> impl Iterator<Item = Range<usize>> {
    core::iter::from_fn(move || {
        let first = (granules != 0).then(|| granules.trailing_zeros() as usize)?;
        let count = (granules >> first).trailing_ones() as usize;
        granules &= !(bit_run(first, count) as u32);
        let start = chunk.start.get() + first * GRANULE;
        Some(start..start + count * GRANULE)
    })
}

fn idle_in_free_granules(chunk: &Chunk) -> usize {
    let idle = |granule: usize| super::residence::bytes_of(chunk.pages[granule].idle());
    set_bits(chunk.free.get()).map(idle).sum()
}

fn set_bits(mut bits: u32) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = bits.trailing_zeros() as usize;
        bits &= bits.wrapping_sub(1);
        (lowest < GRANULES).then_some(lowest)
    })
}

pub fn verify() -> Result<(), &'static str> {
    let heap = PAGE_HEAP.lock_global();
    let mut idle = 0;
    for chunk in lookup::CHUNKS.iter() {
        let free = chunk.free.get();
        let dirty = |granule: usize| chunk.dirty.get() >> granule & 1 != 0;
        let sound = free & !chunk.present.get() == 0
            && chunk.dirty.get() & !free == 0
            && (chunk.dirty.get() != 0) == chunk.dirty_links.is_linked()
            && (starts(chunk).iter().zip(&chunk.queued))
                .all(|(&at, queued)| at == 0 || queued.get())
            && set_bits(free).all(|granule| {
                let span = chunk.span(granule);
                span.kind() == Kind::None
                    && span.owner.get() | span.slab_home.get() | span.region_home.get() == 0
                    && !(span.class_links.is_linked() || span.idle_links.is_linked())
                    && chunk.is_side_table_zero(granule)
                    && dirty(granule) == (chunk.pages[granule].idle() != 0)
            });
        if !sound {
            return Err("a chunk's free granules disagree with its records");
        }
        idle += idle_in_free_granules(chunk);
    }
    (idle == LEDGER.idle() && heap.dirty.is_consistent())
        .then_some(())
        .ok_or("the page heap miscounts its idle pages")
}

pub fn reported_idle() -> usize {
    LEDGER.reported_idle()
}

pub fn report() {
    if LEDGER.has_news() {
        let _heap = PAGE_HEAP.lock_global();
        LEDGER.report();
    }
}

/// # Safety
/// As for [`Lock::recover`].
pub unsafe fn recover_after_fork() {
    // SAFETY: the caller's promise.
    unsafe { PAGE_HEAP.recover(PageHeap::rebuild) };
}
