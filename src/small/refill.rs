//! The slow path of a small allocation: move the cursor, or find it another slab.

use super::cursor::SizeClass;
use super::heap::{Class, Locked, SmallHeap};
use super::slab::{Slab, State};
use super::survey::count_free;
use super::{central, nursery};
use crate::pages::chunk::{GRANULE, granule_of};
use crate::pages::custody::Guarded;

use crate::pages::policy;
use crate::pages::residence::{Claim, UNIT, Word, bit_run, bytes_of};
use crate::sys::os::{self, align_up};
use crate::sys::{prefetch, report};
use crate::tuning::{
    CELLS_PER_CLASS, DENSE_SLABS, KIB, LEAST_OFFER_BYTES, LEAST_PASS_SLOTS, OFFER_BYTES,
    OFFER_DIVISOR, PASS_DIVISOR, PREFETCHED_SLOTS, PROMOTION_HEAT, SPLIT_WASTE_KIB, TICK_FREES,
};
use core::sync::atomic::Ordering::Relaxed;

impl SmallHeap {
    /// Moves an exhausted cursor to the next word of its slab, and takes a block there.
    #[inline(always)]
    pub fn step(&self, class: SizeClass) -> Option<usize> {
        let _use = self.cursors.latch.try_use()?;
        let slab = Slab(self.classes[class.index()].current.get()?);
        let next = self.word_under_cursor(class, slab) + 1;
        if next >= slab.word_count() {
            return None;
        }
        self.point_at(class, slab, next);
        self.cursors.take(class)
    }

    /// Moves it on to any word of its slab, likewise with no lock.
    #[inline(always)]
    pub fn advance(&self, class: SizeClass) -> Option<usize> {
        let _use = self.cursors.latch.try_use()?;
        let slab = Slab(self.classes[class.index()].current.get()?);
        if !self.point(class, slab, self.word_under_cursor(class, slab)) {
            let free = count_free(slab, |word| word.local.load(Relaxed));
            if !slab.is_worth_another_pass(free) || !self.point(class, slab, 0) {
                return None;
            }
        }
        self.cursors.take(class)
    }

    /// Past the last word, if the cursor is on none of the slab's.
    #[inline(always)]
    fn word_under_cursor(&self, class: SizeClass, slab: Slab) -> usize {
        let at = core::ptr::from_ref(self.cursors.all[class.index()].word.get()) as usize;
        at.wrapping_sub(slab.local.get()) / 8
    }

    /// Puts the cursor on the first word from `first` that has a free slot.
    #[inline(always)]
    pub(super) fn point(&self, class: SizeClass, slab: Slab, first: usize) -> bool {
        let found =
            (first..slab.word_count()).find(|&index| slab.word(index).local.load(Relaxed) != 0);
        found.map(|index| self.point_at(class, slab, index)).is_some()
    }

    #[inline(always)]
    fn point_at(&self, class: SizeClass, slab: Slab, index: usize) {
        let cursor = &self.cursors.all[class.index()];
        self.cursors.forget_latest();
        cursor.slab.set(Some(slab));
        cursor.word.set(slab.word(index).local);
        let base = slab.start.get() + index * 64 * class.size();
        cursor.base.set(base);
        if slab.has_remote_frees() {
            prefetch_scattered(slab.word(index).local.load(Relaxed), base, class.size());
        }
    }

    /// Finds free slots for requests of class `wanted` and takes one. `None` if there is no memory.
    pub fn refill(&'static self, wanted: SizeClass) -> Option<usize> {
        let (heap, class) = (self.lock()?, self.cursors.route(wanted));
        let slab = heap.choose(class)?;
        heap.weigh_sharing(wanted, class);
        self.cursors.renew_view();
        self.point(class, slab, 0);
        self.cursors.take(class)
    }
}

/// Slots that other threads have freed are in other cores' caches. The processor fetches a run of
/// them ahead by itself, but not scattered ones.
#[inline(always)]
fn prefetch_scattered(mut slots: u64, base: usize, size: usize) {
    let is_one_run = slots.wrapping_add(slots & slots.wrapping_neg()) & slots == 0;
    for _ in 0..PREFETCHED_SLOTS {
        if is_one_run || slots == 0 {
            return;
        }
        let start = base + slots.trailing_zeros() as usize * size;
        prefetch::for_writing(start);
        prefetch::for_writing(start + size - 1);
        slots &= slots - 1;
    }
}

impl Class {
    pub(super) fn is_promoted(&self) -> bool {
        self.heat.get() >= PROMOTION_HEAT
    }
}

impl Slab {
    pub(super) fn page_word(self) -> &'static Word<u16> {
        &self.chunk().pages[granule_of(self.start.get())]
    }

    /// Going round for a few slots would soon need another look. But what the cursor leaves behind,
    /// as the holes of temporaries in a growing heap, stays empty until an eighth more is free.
    #[inline(always)]
    fn is_worth_another_pass(self, free: usize) -> bool {
        let slots = self.slot_count();
        free > (slots / 8).min(LEAST_PASS_SLOTS).max(slots / PASS_DIVISOR)
    }

    /// Whether it could get more slots without a fault.
    fn has_resident_tail(self) -> bool {
        let next_page = (self.extent.get() as usize).div_ceil(UNIT);
        !self.is_cell.get() && self.page_word().idle() >> next_page & 1 != 0
    }

    /// Moves remote frees to the local bitmap, and returns how many slots are free.
    fn merge(self) -> usize {
        if self.has_remote_frees() {
            for (index, word) in self.words().enumerate() {
                match word.merge() {
                    Ok(0) => {}
                    Ok(_) => self.freed_locally.set(false),
                    Err(twice) => {
                        let slot = index * 64 + twice.trailing_zeros() as usize;
                        let address = self.start.get() + slot * self.size();
                        report::fatal(format_args!("free({address:#x}): double free"));
                    }
                }
            }
        }
        count_free(self, |word| word.local.load(Relaxed))
    }
}

impl Locked {
    /// Makes a slab with free slots current. Reuse comes before growth.
    fn choose(&self, size_class: SizeClass) -> Option<Slab> {
        self.pause_meter(size_class);
        let class = &self.classes[size_class.index()];
        if !class.is_promoted() {
            class.heat.update(|heat| heat + 1);
        }
        let current =
            class.current.get().map(Slab).map(|slab| (slab, slab.awaited().read(), slab.merge()));
        if let Some((slab, _, free)) = current {
            if slab.is_worth_another_pass(free) {
                return self.activate(slab, false);
            }
            // Left now, the rest of it would stay idle for as long as other slabs have holes.
            if class.slabs.get() > DENSE_SLABS && slab.has_resident_tail() {
                return self.activate(slab, true);
            }
        }
        let listed = class.open.first().or(class.sealed.first());
        let partly_free = (listed.map(|span| self.unlist(Slab(span))))
            .or_else(|| class.is_promoted().then(|| central::take(self, size_class))?);
        if let Some((slab, before, _)) = current {
            if partly_free.is_none() && slab.slot_count() < slab.capacity() {
                return self.activate(slab, true);
            }
            self.retire_exhausted(slab, before);
        }
        let slab = partly_free.or_else(|| self.new_slab(size_class))?;
        slab.owner.set(self.identity());
        slab.set_state(State::Current);
        class.current.set(Some(slab.0));
        self.active.update(|active| active | 1 << size_class.index());
        let free = slab.merge();
        self.activate(slab, free == 0)
    }

    /// The request that takes a shared class to a new high is a sample of what fills it.
    fn weigh_sharing(&self, wanted: SizeClass, served: SizeClass) {
        let (own, shared) = (&self.classes[wanted.index()], &self.classes[served.index()]);
        let slabs = shared.slabs.get() as u16;
        if slabs > shared.most_slabs.get() {
            shared.most_slabs.set(slabs);
            let waste = GRANULE / KIB * (served.size() - wanted.size());
            own.wasted_kib.update(|kib| kib.saturating_add(waste.div_ceil(served.size()) as u8));
            if own.wasted_kib.get() >= SPLIT_WASTE_KIB {
                own.heat.set(PROMOTION_HEAT);
                self.cursors.set_route(wanted, wanted);
            }
        }
    }

    fn new_slab(&self, size_class: SizeClass) -> Option<Slab> {
        let class = &self.classes[size_class.index()];
        if u32::from(class.cells.get()) >= CELLS_PER_CLASS {
            class.heat.set(PROMOTION_HEAT);
        }
        let slab = if class.is_promoted() { self.empty_slab(class) } else { nursery::take() }?;
        slab.format(size_class);
        self.admit(slab);
        Some(slab)
    }

    /// Becomes the home of `slab`.
    pub(super) fn admit(&self, slab: Slab) {
        slab.slab_home.set(self.identity());
        self.count(slab, 1);
    }

    pub(super) fn count(&self, slab: Slab, change: i8) {
        let class = &self.classes[slab.class().index()];
        if slab.is_cell.get() {
            class.cells.update(|cells| cells.wrapping_add_signed(change));
        } else {
            class.slabs.update(|slabs| slabs.wrapping_add_signed(change.into()));
        }
    }

    /// Readies the current slab for the cursor, with more if asked.
    fn activate(&self, slab: Slab, extend: bool) -> Option<Slab> {
        let slots = if extend { self.extended_slots(slab) } else { slab.slot_count() };
        if !slab.is_cell.get() {
            let pages = bit_run(0, align_up(slots * slab.size(), os::page_size()) / UNIT);
            let wanted = pages & !u64::from(slab.used_pages.get());
            if wanted != 0 && !self.claim_pages(slab, wanted) {
                // The cursor must not reach slots whose pages count as free.
                self.drop_cursor(slab);
                return None;
            }
        }
        slab.add_slots(slots);
        self.note_live(slab, slots);
        // A slab of several pages is watched for a program that frees its blocks and then sleeps.
        let watched = slab.extent.get() as usize > 2 * UNIT;
        let interval = if watched { (slots as u32 / 2).min(TICK_FREES) } else { TICK_FREES };
        slab.arm_tick(interval.min(policy::patience()));
        slab.awaited().restart(slots.div_ceil(2));
        Some(slab)
    }

    fn claim_pages(&self, slab: Slab, pages: u64) -> bool {
        let mut claim = Claim { total: bytes_of(pages), ..Claim::default() };
        if policy::exceeds_limit(claim.total) {
            return false;
        }
        slab.page_word().claim(pages, &mut claim);
        slab.used_pages.update(|used| used | pages as u16);
        self.holdings().ledger.claim(claim);
        // Fresh pages at the end of a full slab are about to be written.
        let run = bit_run(pages.trailing_zeros() as usize, claim.total / UNIT);
        let is_dense = self.classes[slab.class().index()].slabs.get() > DENSE_SLABS + 1;
        if is_dense
            && claim.clean == claim.total
            && pages == run
            && slab.live.get() == slab.slots.get()
        {
            let start = slab.start.get() + pages.trailing_zeros() as usize * UNIT;
            os::populate(start..start + claim.total);
        }
        true
    }

    /// A class that has filled several slabs gets its share of the offer. Others grow by a quarter,
    /// or double over pages that are resident anyway.
    fn extended_slots(&self, slab: Slab) -> usize {
        if slab.is_cell.get() {
            return slab.capacity();
        }
        let extent = align_up(slab.extent.get() as usize, UNIT);
        let slabs = self.classes[slab.class().index()].slabs.get();
        let growth = if slabs > DENSE_SLABS + 1 {
            let share = OFFER_BYTES / (self.active.get() | 1).count_ones() as usize;
            share.max(LEAST_OFFER_BYTES) + slabs as usize * GRANULE / OFFER_DIVISOR
        } else if slab.has_resident_tail() {
            extent
        } else {
            extent / 4
        };
        slab.divide(align_up(extent + growth.max(UNIT), os::page_size()).min(GRANULE))
    }
}
