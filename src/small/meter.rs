//! Makes the fast path stop at a chosen allocation, for sampling, without its counting anything.
//!
//! A slab's *supply* is its free slots plus its countdown. A free leaves that unchanged and an
//! allocation lowers it by one, so it both bounds the allocations before the next slow path and,
//! afterwards, tells how many there were. As the chosen one comes closer the countdown is shortened,
//! then the count is brought up to date at every word, and for the last few the cursor is *parked*
//! on an empty word, which sends each to the slow path.
//!
//! No slot's bit is touched, so the checks of `free` hold, and blocks lie where they would without
//! sampling. Only the heap's thread uses its meter.

use super::cursor::{CLASSES, SizeClass};
use super::heap::SmallHeap;
use super::slab::Slab;
use super::survey::count_free;
use crate::pages::metadata;
use crate::sys::field::{Field, Link, Zeroed};
use core::ptr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// A slow free takes the lock, so a shorter countdown would cost more than parking does.
const LEAST_COUNTDOWN: usize = 8;

static PARKED: AtomicU64 = AtomicU64::new(0);

struct Gauge {
    /// The word that the cursor was on, if the chosen allocation may be in this slab.
    word: Link<AtomicU64>,
    /// Allocations up to and including the chosen one; 0 if none is chosen.
    left: Field<usize>,
    /// The supply when `left` was last right, or 0 if it is right now.
    supply: Field<usize>,
}

pub struct Meter {
    gauges: [Gauge; CLASSES],
    /// For the sampler's own use.
    pub notes: [Field<usize>; 4],
}

// SAFETY: fields and links only.
unsafe impl Zeroed for Meter {}

impl Slab {
    fn free_for_owner(self) -> usize {
        count_free(self, |word| word.local.load(Relaxed))
    }

    /// Ends the countdown within `frees`, as though it had been set shorter.
    fn hasten_tick(self, frees: usize) {
        let cut = (self.countdown.get() as usize).saturating_sub(frees);
        self.countdown.update(|countdown| countdown - cut as u32);
        self.armed.update(|armed| armed.saturating_sub(cut as u16));
    }
}

impl SmallHeap {
    #[inline]
    pub fn meter(&self) -> Option<&'static Meter> {
        self.meter.get().or_else(|| metadata::allocate().inspect(|&new| self.meter.set(Some(new))))
    }

    #[inline]
    fn is_parked(&self, class: SizeClass) -> bool {
        ptr::eq(self.cursors.all[class.index()].word.get(), &PARKED)
    }

    fn metered_slab(&self, class: SizeClass) -> Option<Slab> {
        self.classes[class.index()].current.get().map(Slab)
    }

    /// The allocations since the supply was noted, which is then forgotten.
    fn take_count(&self, class: SizeClass, gauge: &Gauge) -> usize {
        let slab = self.metered_slab(class);
        let now = slab.map_or(0, |slab| slab.free_for_owner() + slab.countdown.get() as usize);
        let used = gauge.supply.get().saturating_sub(now);
        gauge.supply.set(0);
        used
    }

    /// Must come before anything but the fast paths changes the current slab's supply, and before
    /// the cursor leaves it. True if `resume_meter` is due afterwards.
    #[inline]
    pub(super) fn pause_meter(&self, class: SizeClass) -> bool {
        let gauge = self.meter.get().map(|meter| &meter.gauges[class.index()]);
        let Some(gauge) = gauge.filter(|gauge| gauge.supply.get() != 0) else { return false };
        let used = self.take_count(class, gauge);
        gauge.left.update(|left| left.saturating_sub(used).max(1));
        true
    }

    /// Sees to it that the slow path comes no later than the chosen allocation.
    pub(super) fn resume_meter(&self, class: SizeClass) {
        let Some(gauge) = self.meter.get().map(|meter| &meter.gauges[class.index()]) else {
            return;
        };
        let (cursor, left) = (&self.cursors.all[class.index()], gauge.left.get());
        let word = cursor.word.get();
        let in_word = word.load(Relaxed).count_ones() as usize;
        match self.metered_slab(class).filter(|_| in_word + LEAST_COUNTDOWN <= left) {
            Some(slab) => {
                let free = slab.free_for_owner();
                let is_near = left < free + LEAST_COUNTDOWN;
                gauge.word.set(is_near.then_some(word));
                slab.hasten_tick(left - if is_near { in_word } else { free });
                gauge.supply.set(free + slab.countdown.get() as usize);
            }
            None => {
                gauge.word.set(Some(word));
                cursor.slab.set(None);
                cursor.word.set(&PARKED);
            }
        }
    }

    /// Before a slow allocation: puts a parked cursor back on its slab, to carry on from there.
    #[inline]
    pub fn release_cursor(&'static self, meter: &Meter, class: SizeClass) {
        if self.is_parked(class)
            && let Some(_use) = self.custody.wait_for(&self.cursors.latch)
        {
            let word = meter.gauges[class.index()].word.address() as usize;
            let put_back =
                |slab: Slab| self.point(class, slab, word.wrapping_sub(slab.local.get()) / 8);
            if !self.metered_slab(class).is_some_and(put_back) {
                self.cursors.all[class.index()].clear();
            }
        }
    }

    /// After an allocation in `class`: says whether it was the chosen one, and meters the cursor.
    /// `choose` gives the number of allocations to the next, at least 1.
    #[inline]
    pub fn count_allocation(
        &'static self,
        meter: &'static Meter,
        class: SizeClass,
        mut choose: impl FnMut() -> usize,
    ) -> bool {
        let Some(_use) = self.custody.wait_for(&self.cursors.latch) else { return false };
        let (gauge, cursor) = (&meter.gauges[class.index()], &self.cursors.all[class.index()]);
        let used = match gauge.supply.get() {
            0 if !self.is_parked(class) => 1,
            1.. if gauge.word.get().is_some_and(|word| !ptr::eq(word, cursor.word.get())) => {
                self.take_count(class, gauge)
            }
            _ => return false,
        };
        let left = if gauge.left.get() == 0 { choose() } else { gauge.left.get() };
        gauge.left.set(if used < left { left - used } else { choose() });
        self.resume_meter(class);
        used >= left
    }

    /// Sends each unmetered class's next allocation to the slow path. With `afresh` that goes for
    /// every class, and the choices made so far are forgotten.
    pub fn interrupt_cursors(&'static self, meter: &Meter, afresh: bool) {
        let Some(_use) = self.custody.wait_for(&self.cursors.latch) else { return };
        for (index, gauge) in meter.gauges.iter().enumerate() {
            if afresh {
                gauge.supply.set(0);
                gauge.left.set(0);
            }
            if afresh || (gauge.supply.get() == 0 && !self.is_parked(SizeClass::at(index))) {
                self.cursors.all[index].clear();
            }
        }
    }
}
