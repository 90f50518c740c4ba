//! Frees into other threads' slabs.
//!
//! The free itself is one atomic `or`. Its count reaches the slab later, in a batch, and whoever
//! ends the slab's countdown settles it, so that memory comes back even while its owner sleeps.
//! By then the record may describe another slab; that one is then merely looked at early.

use super::cursor::CLASSES;
use super::heap::SmallHeap;
use super::settle::Look;
use super::slab::{Slab, Slot};
use crate::pages::span::Span;
use crate::sys::counters::{self, Event};
use crate::sys::field::{Field, Link};
use crate::tuning::REMOTE_BATCH;

/// One thread's remote frees that their slabs have not been told of: the last slab of each class.
pub struct Outbox {
    total: Field<u32>,
    /// A bit for each class that has a slab.
    occupied: Field<u64>,
    counts: [Field<u16>; CLASSES],
    slabs: [Link<Span>; CLASSES],
}

impl Outbox {
    /// Frees a slot, for a thread that may have no outbox. Returns whether that was a valid free.
    #[inline(always)]
    pub fn free(outbox: Option<&Self>, slab: Slab, slot: Slot) -> bool {
        let index = slab.class().index();
        counters::count(Event::SharedWrite);
        if !slab.free_remotely(slot) {
            return false;
        }
        match outbox {
            Some(outbox) => outbox.add(index, slab),
            None => notify(slab, 1),
        }
        true
    }

    /// `free`, if nothing has to be sent. False if it did nothing.
    #[inline(always)]
    pub fn try_free(&self, slab: Slab, slot: Slot) -> bool {
        let index = slab.class().index();
        let is_freed = core::ptr::eq(self.slabs[index].address(), slab.0)
            && self.total.get() + 1 < REMOTE_BATCH
            && slab.free_remotely(slot);
        if is_freed {
            counters::count(Event::SharedWrite);
            self.count(index);
        }
        is_freed
    }

    #[inline(always)]
    fn count(&self, index: usize) {
        self.counts[index].update(|count| count + 1);
        self.total.update(|total| total + 1);
    }

    #[inline(always)]
    fn add(&self, index: usize, slab: Slab) {
        if !core::ptr::eq(self.slabs[index].address(), slab.0) {
            self.send(index);
            self.slabs[index].set(Some(slab.0));
            self.occupied.update(|occupied| occupied | 1 << index);
        }
        self.count(index);
        if self.total.get() >= REMOTE_BATCH {
            self.flush();
        }
    }

    #[inline]
    fn send(&self, index: usize) {
        let count = self.counts[index].get();
        if let Some(span) = self.slabs[index].get().filter(|_| count != 0) {
            self.counts[index].set(0);
            notify(Slab(span), count);
        }
    }

    #[inline(never)]
    pub fn flush(&self) {
        let mut occupied = self.occupied.get();
        while occupied != 0 {
            self.send(occupied.trailing_zeros() as usize);
            occupied &= occupied - 1;
        }

        self.total.set(0);
    }
}

/// Tells `slab` of `count` remote frees. The caller holds no lock.
#[inline(never)]
fn notify(slab: Slab, count: u16) {
    counters::count(Event::SharedWrite);
    if slab.awaited().count(count)
        && let Some(heap) = SmallHeap::lock_home_of(slab)
    {
        heap.settle(slab, Look::Quick);
        if heap.has_cursors_to_spare() && heap.is_time_to_drop_cursors() {
            heap.take_cursors();
        }
    }
}
