//! What goes into a heap's cache, and when it comes out again.
//!
//! Cached blocks cost memory when the heap has to serve a request instead. So a miss pays for its
//! block by merging as many cached bytes, once those are more than a small share of the heap. All are
//! merged before the heap takes a region, as soon as the thread only frees, and by other threads once
//! it sleeps. A bin whose requests vary has them rounded up to its largest size, so that any of its
//! blocks serves any of them; other blocks stay an exact fit.

use super::cache::bin;
use super::cell::{Block, State};
use super::heap::{Locked, MediumHeap};
use crate::pages::custody::Guarded;
use crate::pages::span::Span;
use crate::sys::counters::{self, Event};
use crate::tuning::{
    CACHE_BYTES, DRAINING_BYTES, FOREIGN_BATCH_BYTES, INBOX_BYTES, MISSES_BEFORE_CACHE,
    MISSES_BEFORE_RUN, MOST_REBUFFS, QUANTUM, RUN_BYTES, SMALL_MAX, UNUSED_CACHE_BYTES,
    UNUSED_CACHE_DIVISOR,
};

/// Passes cached blocks to their heaps, and keeps each lock until it needs another.
#[derive(Default)]
struct Courier(Option<Locked>);

impl Courier {
    #[inline(always)]
    fn pass(&mut self, block: Block, action: fn(&Locked, Block)) {
        let span = block.span();
        if !self.0.as_ref().is_some_and(|heap| heap.holds(span)) {
            self.0 = None;
            self.0 = MediumHeap::lock_home_of(span);
        }
        if let Some(heap) = &self.0 {
            action(heap, block);
            heap.take_cache_if_draining();
        }
    }

    #[inline(never)]
    fn merge(&mut self, block: Block) {
        self.pass(block, Locked::merge);
    }

    #[inline(always)]
    fn lock(self, heap: &'static MediumHeap) -> Option<Locked> {
        self.0.filter(|held| core::ptr::eq(held.heap, heap)).or_else(|| heap.lock())
    }
}

/// For the heap's thread.
impl MediumHeap {
    /// Allocates what the fast path did not.
    #[inline(always)]
    pub fn allocate(&'static self, units: usize, alignment: usize) -> Option<usize> {
        let cache = &self.cache;
        let _use = self.custody.wait_for(&cache.latch)?;
        cache.tick();
        cache.streak.set(0);
        if self.inbox.has_blocks() {
            self.lock()?.empty_inbox(|block| cache.hold(block, INBOX_BYTES));
        }
        if let Some(block) = cache.take_fitting(units, alignment) {
            return Some(block);
        }
        let (mut courier, own) = (Courier::default(), 1 << bin(units));
        if let Some(misfit) = cache.pop(own, |_, _| true) {
            cache.varied.update(|varied| varied | (own * u64::from(misfit.units() < units)));
            courier.merge(misfit);
        }
        if let Some(block) = cache.cut_fitting(units, alignment) {
            return Some(block);
        }
        cache.run.take().inspect(|&run| courier.merge(run));
        let units = cache.rounded(units);
        self.earn_room(units * QUANTUM);
        self.evict_for(units, &mut courier);
        let spare = self.spare_for(units, alignment);
        loop {
            let may_grow = cache.bytes() == 0;
            let block =
                core::mem::take(&mut courier).lock(self)?.cut(units, spare, alignment, may_grow);
            if block.is_some() || may_grow {
                return block;
            }
            self.empty_cache(None, Locked::merge);
        }
    }

    /// Counts a miss, and returns the units to cut beyond it. They double while the thread only allocates.
    #[inline(always)]
    fn spare_for(&self, units: usize, alignment: usize) -> usize {
        let appetite = self.cache.appetite.get();
        if appetite < MISSES_BEFORE_RUN || (units * QUANTUM) & (alignment - 1) != 0 {
            self.cache.appetite.set((appetite + 1).min(MISSES_BEFORE_RUN));
            return 0;
        }
        self.cache.appetite.set((2 * appetite).min(RUN_BYTES / SMALL_MAX));
        (appetite * units + SMALL_MAX / QUANTUM + 1).min(RUN_BYTES / QUANTUM)
    }

    /// A miss after a refusal shows that a larger cache would have helped.
    #[inline(always)]
    fn earn_room(&self, bytes: usize) {
        let cache = &self.cache;
        if !cache.was_short.get() {
            return;
        }
        cache.was_short.set(false);
        cache.regrets.update(|regrets| regrets.saturating_add(1));
        if cache.regrets.get() >= MISSES_BEFORE_CACHE {
            let most = (2 * self.unused_share()).clamp(*CACHE_BYTES.start(), *CACHE_BYTES.end());
            cache.set_room((cache.room() + 2 * bytes).min(most));
        }
    }

    #[inline(always)]
    fn unused_share(&self) -> usize {
        let share = self.holdings().size() / UNUSED_CACHE_DIVISOR;
        share.clamp(*UNUSED_CACHE_BYTES.start(), *UNUSED_CACHE_BYTES.end())
    }

    /// Makes up for a miss of `units`, on average. It merges one block at most, to keep the pause short.
    #[inline(always)]
    fn evict_for(&self, units: usize, courier: &mut Courier) {
        let cache = &self.cache;
        if cache.bytes() <= self.unused_share() {
            return;
        }
        cache.appetite.set(0);
        let mut debt = cache.debt.get() as isize + units as isize;
        if debt > 0
            && let Some(block) = cache.pop_least_useful()
        {
            debt -= block.units() as isize;
            courier.merge(block);
        }
        cache.debt.set(debt.min((cache.bytes() / QUANTUM) as isize) as usize);
    }

    /// Frees a block of any heap. `span` is its region's record.
    #[inline]
    pub fn keep_or_free(&'static self, span: &Span, block: Block) {
        let cache = &self.cache;
        let Some(_use) = self.custody.wait_for(&cache.latch) else {
            return Self::free(span, block);
        };
        if cache.keep_if_room(span, block) {
            return;
        }
        let size = block.size();
        let whole = cache.run.join(span, block).then(|| cache.run.take()).flatten();
        cache.run.take().inspect(|&run| Self::free(run.span(), run));
        cache.appetite.set(whole.map_or(0, |whole| whole.size() / size));
        let block = whole.unwrap_or(block);
        cache.run.follow(block);
        cache.tick();
        cache.was_short.set(true);
        // The first run may be mostly space that was never allocated.
        cache.streak.update(|streak| streak + if streak == 0 { size } else { block.size() });
        let is_draining = cache.streak.get() > DRAINING_BYTES;
        if is_draining {
            cache.set_room(0);
            cache.varied.set(0);
        }
        if whole.is_none() && span.region_home.get() != core::ptr::from_ref(self) as usize {
            counters::count(Event::SharedWrite);
            if cache.room() < FOREIGN_BATCH_BYTES {
                block.set_state(State::Cached);
                if !cache.hold(block, FOREIGN_BATCH_BYTES) {
                    self.empty_cache(Some(block), Locked::deliver);
                }
                return;
            }
        }
        if is_draining && cache.bytes() != 0 {
            self.empty_cache(Some(block), Locked::merge);
        } else {
            Self::free(span, block);
        }
    }

    /// Merges every cached block.
    pub fn flush(&'static self) {
        if self.has_cached_blocks()
            && let Some(_use) = self.custody.wait_for(&self.cache.latch)
        {
            self.empty_cache(None, Locked::merge);
        }
    }

    /// Passes every cached block, and `extra`, to `action` under the lock of that block's heap.
    fn empty_cache(&self, extra: Option<Block>, action: fn(&Locked, Block)) {
        let mut courier = Courier::default();
        let mut pass = |block| {
            courier.pass(block, action);
            true
        };
        extra.inspect(|block| block.set_state(State::Cached)).map(&mut pass);
        self.cache.drain(pass);
    }
}

/// For other threads.
impl MediumHeap {
    /// A hint.
    pub fn has_cached_blocks(&self) -> bool {
        !self.cache.is_empty()
    }

    pub fn relieve(&'static self) {
        if let Some(heap) = self.has_cached_blocks().then(|| self.try_lock()).flatten() {
            heap.take_cache();
        }
    }
}

impl Locked {
    /// A heap that only gets blocks back may have a thread that sleeps. Finding out takes system calls.
    #[inline(always)]
    pub(super) fn take_cache_if_draining(&self) {
        if self.merged.get() > DRAINING_BYTES << self.rebuffs.get() {
            self.merged.set(0);
            self.take_cache();
        }
    }

    /// Merges the blocks in the cache, if its thread is stopped.
    #[cold]
    pub(super) fn take_cache(&self) {
        if !self.has_cached_blocks() {
            return;
        }
        let Some(_loan) = self.cache.latch.borrow(&self.custody.thread) else {
            return self.rebuffs.update(|count| (count + 1).min(MOST_REBUFFS));
        };
        self.rebuffs.set(0);
        self.cache.drain(|block| {
            let other =
                (!self.holds(block.span())).then(|| MediumHeap::home_of(block.span()).try_lock());
            let home = other.as_ref().map_or(Some(self), Option::as_ref);
            home.filter(|home| home.holds(block.span())).map(|home| home.merge(block)).is_some()
        });
    }
}
