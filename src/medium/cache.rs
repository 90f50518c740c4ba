//! A thread's recently freed medium blocks, which wait unmerged in case their size is wanted again.
//!
//! They may be from any heap. They are merged before the heap grows, and as soon as the thread only
//! frees, since it may be about to sleep. A bin whose requests vary has them rounded up to its
//! largest size, so that any of its blocks serves any of them; other blocks stay an exact fit.

use super::cell::{Cell, State};
use super::heap::{Locked, MediumHeap, Reach};
use crate::collections::bins::bin_of;
use crate::pages::metadata;
use crate::pages::span::Span;
use crate::sys::counters::{self, Event};
use crate::sys::field::{Field, Link, Zeroed};
use crate::tuning::{
    CACHE_BYTES, CACHE_DEPTH, CACHE_REFUSALS, DRAINING_BYTES, FOREIGN_BATCH_BYTES, INBOX_BYTES,
    MISSES_BEFORE_CACHE, QUANTUM,
};

/// Seven doublings of eight bins.
const BINS: usize = 56;

/// By depth first, so that a shallow cache touches little.
struct Stacks([[Entry; BINS]; CACHE_DEPTH]);

/// It repeats what the cell says, so that a hit need not wait for the cell.
struct Entry {
    block: Link<Cell>,
    start: Field<usize>,
}

// SAFETY: links and fields only.
unsafe impl Zeroed for Stacks {}

/// Zero bytes are an empty cache with no room. Only its thread uses it.
#[repr(C, align(64))]
pub struct Cache {
    stacks: Link<Stacks>,
    bytes: Field<usize>,
    room: Field<usize>,
    /// Bytes refused since the last allocation.
    streak: Field<usize>,
    /// A bit for each bin whose requests are rounded up.
    varied: Field<u64>,
    /// Since the cache was last judged.
    hits: Field<u32>,
    refusals: Field<u32>,
    /// Misses that followed a refusal, and whether there has been one since the last miss.
    regrets: Field<u32>,
    was_short: Field<bool>,
    is_productive: Field<bool>,
    depths: [Field<u8>; 64],
}

#[inline(always)]
fn bin(units: usize) -> usize {
    bin_of(units - 1, 6) / 2 % 64
}

/// The largest size in `bin`.
const fn ceiling(bin: usize) -> usize {
    (9 + bin % 8) << (3 + bin / 8)
}

impl Cache {
    #[inline(always)]
    fn slot(&self, bin: usize, depth: usize) -> Option<&'static Entry> {
        self.stacks.get()?.0.get(depth)?.get(bin)
    }

    #[inline(always)]
    fn top(&self, bin: usize) -> Option<(&'static Cell, usize)> {
        let entry = self.slot(bin, usize::from(self.depths[bin].get()).wrapping_sub(1))?;
        Some((entry.block.get()?, entry.start.get()))
    }

    #[inline(always)]
    fn pop(&self, bin: usize, block: &Cell) {
        self.depths[bin].update(|depth| depth - 1);
        self.bytes.update(|bytes| bytes - block.size());
    }

    /// A cached block of `units`, or up to an eighth more, that happens to have `alignment`.
    #[inline(always)]
    pub fn take(&self, units: usize, alignment: usize) -> Option<usize> {
        self.streak.set(0);
        let (block, start) = self.top(bin(units))?;
        if block.units() < units || (alignment != QUANTUM && start & (alignment - 1) != 0) {
            return None;
        }

        self.pop(bin(units), block);
        self.hits.update(|hits| hits.wrapping_add(1));
        block.set_state(State::Live);
        Some(start)
    }

    /// Allocates from `heap`, after a miss.
    #[inline]
    pub fn allocate(
        &self,
        heap: &'static MediumHeap,
        units: usize,
        alignment: usize,
    ) -> Option<usize> {
        if heap.inbox.has_blocks() {
            self.ensure_stacks();
            heap.lock()?.empty_inbox(|block| self.push(block, block.start(), INBOX_BYTES));
            if let Some(block) = self.take(units, alignment) {
                return Some(block);
            }
        }
        let bin = bin(units);
        if let Some((misfit, _)) = self.top(bin) {
            self.varied.update(|varied| varied | u64::from(misfit.units() < units) << bin);
            self.pop(bin, misfit);
            MediumHeap::free(misfit);
        }
        let units = if self.varied.get() >> bin & 1 == 0 { units } else { ceiling(bin) };
        if self.was_short.get() {
            self.earn_room(heap, units * QUANTUM);
        }
        if self.bytes.get() != 0 {
            let is_productive = self.is_productive.get() || self.hits.get() >= CACHE_REFUSALS;
            let reach = if is_productive { Reach::AnyGap } else { Reach::Resident };
            if let Some(block) = heap.allocate(units, alignment, reach) {
                return Some(block);
            }
            self.flush();
            self.hits.set(0);
        }
        heap.allocate(units, alignment, Reach::NewRegion)
    }

    fn earn_room(&self, heap: &MediumHeap, bytes: usize) {
        self.was_short.set(false);
        self.regrets.update(|regrets| regrets.saturating_add(1));
        if self.regrets.get() >= MISSES_BEFORE_CACHE {
            self.ensure_stacks();
            let most =
                (heap.region_bytes.get() / 8).clamp(*CACHE_BYTES.start(), *CACHE_BYTES.end());
            self.room.update(|room| (room + bytes).min(most.max(2 * bytes).max(room)));
        }
    }

    /// Without them every free is refused, which is only slower.
    fn ensure_stacks(&self) {
        if self.stacks.get().is_none() {
            self.stacks.set(metadata::allocate());
        }
    }

    /// Keeps the live block at `start`, if there is room.
    #[inline(always)]
    pub fn keep(&self, block: &'static Cell, start: usize) -> bool {
        self.push(block, start, self.room.get())
    }

    #[inline(always)]
    fn push(&self, block: &'static Cell, start: usize, room: usize) -> bool {
        let (bin, bytes) = (bin(block.units()), self.bytes.get() + block.size());
        let depth = self.depths[bin].get();
        let Some(slot) = self.slot(bin, depth.into()).filter(|_| bytes <= room) else {
            return false;
        };
        block.set_state(State::Cached);
        slot.block.set(Some(block));
        slot.start.set(start);
        self.depths[bin].set(depth + 1);
        self.bytes.set(bytes);
        true
    }

    /// Frees a block that `keep` refused. `span` is its region's record, and `heap` this thread's.
    #[inline]
    pub fn free(&self, heap: &MediumHeap, span: &Span, block: &'static Cell) {
        self.was_short.set(true);
        self.streak.update(|streak| streak + block.size());
        let is_draining = self.streak.get() > DRAINING_BYTES;
        if is_draining {
            self.room.set(0);
            self.varied.set(0);
        }
        if span.region_home.get() != core::ptr::from_ref(heap) as usize {
            counters::count(Event::SharedWrite);
            if self.room.get() < FOREIGN_BATCH_BYTES {
                self.ensure_stacks();
                if !self.push(block, block.start(), FOREIGN_BATCH_BYTES) {
                    self.empty(Some(block), Locked::deliver);
                }
                return;
            }
        }
        if (self.is_stale() || is_draining) && self.bytes.get() != 0 {
            self.empty(Some(block), Locked::merge);
        } else {
            MediumHeap::free(block);
        }
    }

    /// Counts a refusal, and now and then judges the cache.
    fn is_stale(&self) -> bool {
        self.refusals.update(|refusals| refusals + 1);
        if self.refusals.get() < CACHE_REFUSALS {
            return false;
        }
        self.is_productive.set(self.hits.get() >= CACHE_REFUSALS);
        self.hits.set(0);
        self.refusals.set(0);
        !self.is_productive.get()
    }

    /// Merges every cached block.
    pub fn flush(&self) {
        if self.bytes.get() != 0 {
            self.empty(None, Locked::merge);
        }
    }

    /// Passes every cached block, and `extra`, to `action` under the lock of that block's heap.
    fn empty(&self, extra: Option<&'static Cell>, action: fn(&Locked, &'static Cell)) {
        let mut locked: Option<Locked> = None;
        let mut pass = |block: &'static Cell| {
            if !locked.as_ref().is_some_and(|heap| heap.holds(block)) {
                locked = None;
                locked = MediumHeap::lock_home_of(block);
            }
            if let Some(heap) = &locked {
                action(heap, block);
            }
        };
        extra.inspect(|block| block.set_state(State::Cached)).map(&mut pass);
        for (bin, depth) in self.depths.iter().enumerate().filter(|(_, depth)| depth.get() != 0) {
            (0..depth.get().into())
                .filter_map(|depth| self.slot(bin, depth)?.block.get())
                .for_each(&mut pass);
            depth.set(0);
        }
        self.bytes.set(0);
    }

    /// Empties the cache of a thread that vanished in a fork. It may have been halfway through a
    /// change, so its blocks are not merged.
    pub fn forget(&self) {
        self.depths.iter().for_each(|depth| depth.set(0));
        self.bytes.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bin_ends_at_its_ceiling() {
        for units in 65..=8192 {
            let most = ceiling(bin(units));
            assert!(bin(units) < BINS && bin(most) == bin(units), "{units}");
            assert!((units..=units + units / 8).contains(&most), "{units}");
        }
    }
}
