//! Makes the fast path stop at a chosen allocation, for sampling, without its counting anything.
//!
//! A slab's *supply* is its free slots plus its countdown. A free leaves that unchanged and an
//! allocation lowers it by one, so it both bounds the allocations before the next slow path and,
//! afterwards, tells how many there were. While the chosen one is further off, nothing else happens.
//!
//! For the last stretch the cursor points at a private word instead of the slab's. Frees do not
//! refill that word, so it runs out after exactly as many allocations as it was given slots. Until
//! then the slab counts those slots as live. Doing this throughout would scatter long-lived blocks,
//! which slows programs by a tenth. Only the heap's thread uses its meter.

use super::cursor::{CLASSES, SizeClass};
use super::heap::SmallHeap;
use super::slab::Slab;
use super::survey::count_free;
use crate::pages::metadata;
use crate::sys::field::{Field, Link, Zeroed};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// A word with fewer free slots is passed over, or a loop that reuses one slot would never be fast.
const WORTH_OFFERING: u32 = 16;

struct Gauge {
    offered: AtomicU64,
    /// The slab's word that those slots came from.
    source: Link<AtomicU64>,
    /// Allocations beyond those offered, up to and including the chosen one; 0 if none is chosen.
    left: Field<usize>,
    /// The supply when `left` was last right, or 0 if the cursor is not being left alone.
    supply: Field<usize>,
}

pub struct Meter {
    gauges: [Gauge; CLASSES],
    /// For the sampler's own use.
    pub notes: [Field<usize>; 4],
}

// SAFETY: atomic integers, fields and links only.
unsafe impl Zeroed for Meter {}

impl Gauge {
    /// Returns unused slots to their slab.
    fn withdraw(&self) {
        let unused = self.offered.load(Relaxed);
        if let Some(source) = self.source.get().filter(|_| unused != 0) {
            self.offered.store(0, Relaxed);
            source.store(source.load(Relaxed) | unused, Relaxed);
            self.left.update(|left| left + unused.count_ones() as usize);
        }
    }

    /// Takes the free slots of `source`, stopping short of the chosen allocation.
    fn offer(&self, source: &'static AtomicU64) {
        let (free, room) = (source.load(Relaxed), self.left.get().saturating_sub(1));
        let kept = match room {
            64.. => 0,
            _ => (0..room).fold(free, |bits, _| bits & bits.wrapping_sub(1)),
        };
        self.source.set(Some(source));
        if kept != free {
            source.store(kept, Relaxed);
            self.offered.store(free ^ kept, Relaxed);
            self.left.update(|left| left - (free ^ kept).count_ones() as usize);
        }
    }
}

impl SmallHeap {
    #[inline]
    pub fn meter(&self) -> Option<&'static Meter> {
        self.meter.get().or_else(|| metadata::allocate().inspect(|&new| self.meter.set(Some(new))))
    }

    fn is_metered(&self, class: SizeClass, gauge: &Gauge) -> bool {
        core::ptr::eq(self.cursors.all[class.index()].word.get(), &gauge.offered)
    }

    fn supply(&self, class: SizeClass) -> usize {
        self.classes[class.index()].current.get().map(Slab).map_or(0, |slab| {
            count_free(slab, |word| word.local.load(Relaxed)) + slab.countdown.get() as usize
        })
    }

    /// Must come before anything but the fast paths changes the current slab's supply. True if
    /// `resume_meter` is due afterwards.
    #[inline]
    pub(super) fn pause_meter(&self, class: SizeClass) -> bool {
        let gauge = self.meter.get().map(|meter| &meter.gauges[class.index()]);
        let Some(gauge) = gauge.filter(|gauge| gauge.supply.get() != 0) else { return false };
        let used = gauge.supply.get().saturating_sub(self.supply(class));
        gauge.left.update(|left| left.saturating_sub(used).max(1));
        gauge.supply.set(0);
        true
    }

    /// Sees to it that the slow path comes no later than the chosen allocation.
    pub(super) fn resume_meter(&self, class: SizeClass) {
        let Some(gauge) = self.meter.get().map(|meter| &meter.gauges[class.index()]) else {
            return;
        };
        let cursor = &self.cursors.all[class.index()];
        // Once on the last stretch it stays there, which spares counting the supply at every word.
        let supply = if gauge.source.get().is_none() { self.supply(class) } else { 0 };
        if (1..gauge.left.get()).contains(&supply) {
            gauge.supply.set(supply);
        } else {
            cursor.slab.set(None);
            gauge.offer(cursor.word.replace(&gauge.offered));
        }
    }

    /// Must come before the current slab is refilled, or the cursor leaves it.
    #[inline]
    pub(super) fn withdraw_offer(&self, class: SizeClass) {
        if let Some(meter) = self.meter.get() {
            self.pause_meter(class);
            meter.gauges[class.index()].withdraw();
            meter.gauges[class.index()].source.set(None);
        }
    }

    /// Before a slow allocation: puts a metered cursor back on its slab, to carry on from there.
    #[inline]
    pub fn release_cursor(&self, meter: &Meter, class: SizeClass) {
        let gauge = &meter.gauges[class.index()];
        let current = self.classes[class.index()].current.get().map(Slab);
        if let (Some(slab), Some(source)) = (current, gauge.source.get())
            && self.is_metered(class, gauge)
        {
            gauge.withdraw();
            let index = (source.as_ptr() as usize).wrapping_sub(slab.local.get()) / 8;
            let is_sparse = source.load(Relaxed).count_ones() < WORTH_OFFERING;
            if !self.point(class, slab, index + usize::from(is_sparse)) {
                self.cursors.all[class.index()].clear();
            }
        }
    }

    /// After an allocation in `class`: says whether it was the chosen one, and meters the cursor.
    /// `choose` gives the number of allocations to the next, at least 1.
    #[inline]
    pub fn count_allocation(
        &self,
        meter: &'static Meter,
        class: SizeClass,
        mut choose: impl FnMut() -> usize,
    ) -> bool {
        let gauge = &meter.gauges[class.index()];
        if gauge.supply.get() != 0 || self.is_metered(class, gauge) {
            return false;
        }
        gauge.withdraw();
        let left = if gauge.left.get() == 0 { choose() } else { gauge.left.get() } - 1;
        gauge.left.set(left);
        if left == 0 {
            gauge.left.set(choose());
            gauge.source.set(None);
        }
        self.resume_meter(class);
        left == 0
    }

    /// Sends each unmetered class's next allocation to the slow path. With `afresh` that goes for
    /// every class, and the choices made so far are forgotten.
    pub fn interrupt_cursors(&self, meter: &Meter, afresh: bool) {
        for (index, gauge) in meter.gauges.iter().enumerate() {
            let class = SizeClass::at(index);
            if afresh {
                self.withdraw_offer(class);
                gauge.left.set(0);
            }
            if afresh || (gauge.supply.get() == 0 && !self.is_metered(class, gauge)) {
                self.cursors.all[index].clear();
            }
        }
    }
}
