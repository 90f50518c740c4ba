//! What goes into a heap's cache, and when it comes out again.
//!
//! Cached blocks are merged before the heap grows, as soon as the thread only frees, and by other
//! threads once it sleeps. A bin whose requests vary has them rounded up to its largest size, so
//! that any of its blocks serves any of them; other blocks stay an exact fit.

use super::cache::{bin, ceiling};
use super::cell::{Cell, State};
use super::heap::{Locked, MediumHeap, Reach};
use crate::pages::custody::Guarded;
use crate::pages::span::Span;
use crate::sys::counters::{self, Event};
use crate::tuning::{
    CACHE_BYTES, CACHE_REFUSALS, DRAINING_BYTES, FOREIGN_BATCH_BYTES, INBOX_BYTES,
    MISSES_BEFORE_CACHE, QUANTUM,
};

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
            self.lock()?.empty_inbox(|block| cache.hold(block, block.start(), INBOX_BYTES));
        }
        if let Some(block) = cache.take_fitting(units, alignment) {
            cache.hits.update(|hits| hits.saturating_add(1));
            return Some(block);
        }
        let bin = bin(units);
        if let Some((misfit, _)) = cache.top(bin) {
            cache.varied.update(|varied| varied | u64::from(misfit.units() < units) << bin);
            cache.pop(bin, misfit);
            Self::free(misfit.span(), misfit);
        }
        let units = if cache.varied.get() >> bin & 1 == 0 { units } else { ceiling(bin) };
        if cache.was_short.get() {
            self.earn_room(units * QUANTUM);
        }
        let is_productive = cache.is_productive.get() || cache.hits.get() >= CACHE_REFUSALS;
        let mut reach = match cache.bytes() {
            0 => Reach::NewRegion,
            _ if is_productive => Reach::AnyGap,
            _ => Reach::Resident,
        };
        loop {
            let block = self.cut(units, alignment, reach);
            if block.is_some() || reach == Reach::NewRegion {
                return block;
            }
            self.empty_cache(None, Locked::merge);
            cache.hits.set(0);
            reach = Reach::NewRegion;
        }
    }

    fn earn_room(&self, bytes: usize) {
        let cache = &self.cache;
        cache.was_short.set(false);
        cache.regrets.update(|regrets| regrets.saturating_add(1));
        if cache.regrets.get() >= MISSES_BEFORE_CACHE {
            let most = (self.holdings().size() / 8).clamp(*CACHE_BYTES.start(), *CACHE_BYTES.end());
            cache.set_room((cache.room() + bytes).min(most.max(2 * bytes).max(cache.room())));
        }
    }

    /// Frees the block at `start`, of any heap. `span` is its region's record.
    #[inline]
    pub fn keep_or_free(&'static self, span: &Span, block: &'static Cell, start: usize) {
        let cache = &self.cache;
        let Some(_use) = self.custody.wait_for(&cache.latch) else {
            return Self::free(span, block);
        };
        if cache.keep_if_room(block, start) {
            return;
        }
        cache.tick();
        cache.was_short.set(true);
        cache.streak.update(|streak| streak + block.size());
        let is_draining = cache.streak.get() > DRAINING_BYTES;
        if is_draining {
            cache.set_room(0);
            cache.varied.set(0);
        }
        if span.region_home.get() != core::ptr::from_ref(self) as usize {
            counters::count(Event::SharedWrite);
            if cache.room() < FOREIGN_BATCH_BYTES {
                block.set_state(State::Cached);
                if !cache.hold(block, start, FOREIGN_BATCH_BYTES) {
                    self.empty_cache(Some(block), Locked::deliver);
                }
                return;
            }
        }
        if (self.is_cache_stale() || is_draining) && cache.bytes() != 0 {
            self.empty_cache(Some(block), Locked::merge);
        } else {
            Self::free(span, block);
        }
    }

    /// Counts a refusal, and now and then judges the cache.
    fn is_cache_stale(&self) -> bool {
        let cache = &self.cache;
        cache.refusals.update(|refusals| refusals + 1);
        if cache.refusals.get() < CACHE_REFUSALS {
            return false;
        }
        cache.is_productive.set(cache.hits.get() >= CACHE_REFUSALS);
        cache.hits.set(0);
        cache.refusals.set(0);
        !cache.is_productive.get()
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
    fn empty_cache(&self, extra: Option<&'static Cell>, action: fn(&Locked, &'static Cell)) {
        let mut locked: Option<Locked> = None;
        let mut pass = |block: &'static Cell| {
            if !locked.as_ref().is_some_and(|heap| heap.holds(block.span())) {
                locked = None;
                locked = Self::lock_home_of(block.span());
            }
            if let Some(heap) = &locked {
                action(heap, block);
                heap.take_cache_if_draining();
            }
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
        self.cache.bytes() != 0
    }

    pub fn relieve(&'static self) {
        if let Some(heap) = self.has_cached_blocks().then(|| self.try_lock()).flatten() {
            heap.take_cache();
        }
    }
}

impl Locked {
    /// A heap that only gets blocks back may have a thread that sleeps.
    #[inline(always)]
    pub(super) fn take_cache_if_draining(&self) {
        if self.merged.get() > DRAINING_BYTES {
            self.merged.set(0);
            self.take_cache();
        }
    }

    /// Merges the blocks in the cache, if its thread is stopped.
    #[cold]
    pub(super) fn take_cache(&self) {
        let borrow = || self.cache.latch.borrow(&self.custody.thread);
        let Some(_loan) = self.has_cached_blocks().then(borrow).flatten() else { return };
        self.cache.drain(|block| {
            let other =
                (!self.holds(block.span())).then(|| MediumHeap::home_of(block.span()).try_lock());
            let home = other.as_ref().map_or(Some(self), Option::as_ref);
            home.filter(|home| home.holds(block.span())).map(|home| home.merge(block)).is_some()
        });
    }
}
