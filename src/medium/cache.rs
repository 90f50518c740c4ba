//! A thread's recently freed medium blocks, which wait unmerged in case their size is wanted again.
//!
//! They may be from any heap. They are merged before the heap touches a fresh page, and as soon as
//! the thread only frees, since it may be about to sleep.

use super::cell::{Cell, State};
use super::heap::{Locked, MediumHeap};
use crate::collections::bins::bin_of;
use crate::pages::span::Span;
use crate::sys::counters::{self, Event};
use crate::sys::field::{Field, Link};
use crate::tuning::{CACHE_BYTES, CACHE_DEPTH, CACHE_REFUSALS, FOREIGN_BATCH_BYTES, QUANTUM};

/// Seven doublings of sixteen bins, the bin of 128 KiB, and one that stays empty.
const BINS: usize = 7 * 16 + 2;

/// Zero bytes are an empty cache. Only its thread uses it.
#[repr(C, align(64))]
pub struct Cache {
    bytes: Field<usize>,
    room: Field<usize>,
    /// Bytes freed since the last allocation.
    streak: Field<usize>,
    /// Frees that found no room, since the cache was last emptied and since the last miss.
    refusals: Field<u32>,
    was_short: Field<bool>,
    depths: [Field<u8>; BINS],
    stacks: [[Link<Cell>; CACHE_DEPTH]; BINS],
}

#[inline(always)]
fn bin(units: usize) -> usize {
    bin_of(units, 6).min(BINS - 2)
}

impl Cache {
    /// A cached block of `units`, or up to an eighth more.
    #[inline(always)]
    pub fn take(&self, units: usize) -> Option<usize> {
        self.streak.set(0);
        let top = |bin: usize| {
            let depth = usize::from(self.depths[bin].get()).checked_sub(1)?;
            Some((bin, depth, self.stacks[bin][depth % CACHE_DEPTH].get()?))
        };
        let own = bin(units);
        let (bin, depth, block) =
            top(own).filter(|(.., block)| block.units() >= units).or_else(|| top(own + 1))?;
        self.depths[bin].set(depth as u8);
        self.bytes.update(|bytes| bytes - block.size());
        block.set_state(State::Live);
        Some(block.start())
    }

    /// Allocates from `heap`, after a miss.
    #[inline]
    pub fn allocate(
        &self,
        heap: &'static MediumHeap,
        units: usize,
        alignment: usize,
    ) -> Option<usize> {
        if self.was_short.get() && alignment == QUANTUM {
            self.was_short.set(false);
            let most =
                (heap.region_bytes.get() / 8).clamp(*CACHE_BYTES.start(), *CACHE_BYTES.end());
            self.room.update(|room| (room + units * QUANTUM).min(most));
        }
        if self.bytes.get() != 0 {
            if let Some(block) = heap.allocate(units, alignment, false) {
                return Some(block);
            }
            self.flush();
        }
        heap.allocate(units, alignment, true)
    }

    /// Keeps a live block, if there is room.
    #[inline(always)]
    pub fn keep(&self, block: &'static Cell) -> bool {
        self.streak.update(|streak| streak + block.size());
        self.push(block, self.room.get())
    }

    #[inline(always)]
    fn push(&self, block: &'static Cell, room: usize) -> bool {
        let (bin, bytes) = (bin(block.units()), self.bytes.get() + block.size());
        let depth = usize::from(self.depths[bin].get());
        if bytes > room || depth >= CACHE_DEPTH {
            return false;
        }
        block.set_state(State::Cached);
        self.stacks[bin][depth].set(Some(block));
        self.depths[bin].set(depth as u8 + 1);
        self.bytes.set(bytes);
        true
    }

    /// Frees a block that `keep` refused. `span` is its region's record, and `heap` this thread's.
    #[inline]
    pub fn free(&self, heap: &MediumHeap, span: &Span, block: &'static Cell) {
        self.was_short.set(true);
        self.refusals.update(|refusals| refusals + 1);
        let is_draining = self.streak.get() > self.room.get() + CACHE_BYTES.start();
        if is_draining {
            self.room.set(0);
        }
        if span.region_home.get() != core::ptr::from_ref(heap) as usize {
            counters::count(Event::SharedWrite);
            if !self.push(block, FOREIGN_BATCH_BYTES) {
                self.flush_with(Some(block));
            }
        } else if self.bytes.get() != 0 && (is_draining || self.refusals.get() > CACHE_REFUSALS) {
            self.flush_with(Some(block));
        } else {
            MediumHeap::free(block);
        }
    }

    /// Merges every cached block.
    pub fn flush(&self) {
        if self.bytes.get() != 0 {
            self.flush_with(None);
        }
    }

    fn flush_with(&self, extra: Option<&'static Cell>) {
        let mut locked: Option<Locked> = None;
        let mut merge = |block: &'static Cell| {
            if !locked.as_ref().is_some_and(|heap| heap.holds(block)) {
                locked = None;
                locked = MediumHeap::home_of(block).lock();
            }
            if let Some(heap) = &locked {
                heap.merge(block);
            }
        };
        extra.inspect(|block| block.set_state(State::Cached)).map(&mut merge);
        for (depth, stack) in
            self.depths.iter().zip(&self.stacks).filter(|(depth, _)| depth.get() != 0)
        {
            stack.iter().take(depth.get().into()).filter_map(Link::get).for_each(&mut merge);
            depth.set(0);
        }
        self.bytes.set(0);
        self.refusals.set(0);
    }

    /// Empties the cache of a thread that vanished in a fork. It may have been halfway through a
    /// change, so its blocks are not merged.
    pub fn forget(&self) {
        self.depths.iter().for_each(|depth| depth.set(0));
        self.bytes.set(0);
    }
}
