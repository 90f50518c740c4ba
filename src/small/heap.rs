//! One thread's slabs.

use super::central;
use super::cursor::{CLASSES, Cursors, NO_CURSORS, SizeClass};
use super::meter::Meter;
use super::settle::Look;
use super::slab::{Slab, Slabs, State};
use super::survey::count_free;
use crate::collections::list::List;
use crate::pages::custody::{self, Custody, Guarded};
use crate::pages::span::Span;
use crate::sys::field::{Field, Link};

pub(super) struct Class {
    /// Written under the lock. The owner reads it under the cursors' latch instead.
    pub current: Link<Span>,
    pub open: List<Slabs>,
    pub sealed: List<Slabs>,
    /// Slabs held, in any state.
    pub slabs: Field<u32>,
    pub cells: Field<u8>,
    /// Refills while in the nursery.
    pub heat: Field<u8>,
    /// When it last gave up a current slab that had emptied, in seconds, roughly.
    pub emptied_at: Field<u8>,
    /// An estimate of what this size loses by sharing a class.
    pub wasted_kib: Field<u8>,
    pub most_slabs: Field<u16>,
}

/// The lock guards everything but the cursors, which are the owning thread's.
#[repr(C)]
pub struct SmallHeap {
    pub cursors: Cursors,
    pub custody: Custody,
    /// A bit for each class that has a current slab.
    pub(super) active: Field<u64>,
    /// Bytes freed and not allocated again.
    pub(super) net_freed: Field<usize>,
    /// The least of that since the cursors were last dropped, and when that was.
    pub(super) net_when_dropped: Field<usize>,
    pub(super) dropped_at: Field<u64>,
    pub(super) freed_since_recount: Field<usize>,
    pub(super) spares: List<Slabs>,
    pub(super) spare_count: Field<usize>,
    /// It has no thread, so the lock's holder has the owner's rights.
    pub(super) abandoned: Field<bool>,

    pub(super) is_among_first: Field<bool>,
    pub(super) central: central::Member,
    pub(super) meter: Link<Meter>,
    pub(super) classes: [Class; CLASSES],
}

pub(super) type Locked = custody::Locked<SmallHeap>;

impl Guarded for SmallHeap {
    #[inline(always)]
    fn custody(&self) -> &Custody {
        &self.custody
    }
}

impl SmallHeap {
    /// Completes a heap in zeroed memory. Callers take turns.
    ///
    /// # Safety
    /// `heap` must be zeroed metadata that nothing refers to yet.
    pub unsafe fn initialise(heap: *mut Self, is_among_first: bool) {
        // SAFETY: the caller's promise. Zero is valid for everything but the cursors.
        let heap: &'static Self = unsafe {
            heap.cast::<Cursors>().copy_from_nonoverlapping(&NO_CURSORS, 1);

            &*heap
        };
        heap.is_among_first.set(is_among_first);
        central::enrol(heap);
    }

    /// The heap that a slab names as its home.
    #[inline]
    pub(super) fn home_of(slab: Slab) -> Option<&'static Self> {
        // SAFETY: the field holds 0 or a heap's address, and heaps are never unmapped.
        unsafe { (slab.slab_home.get() as *const Self).as_ref() }
    }

    #[inline(always)]
    pub fn identity(&self) -> usize {
        self.cursors.identity()
    }

    /// Brings the reported live bytes up to date. Between two looks, half of a slab's blocks may go.
    /// It waits for enough frees to pay for the walk.
    pub fn recount(&'static self) {
        let is_due = self.freed_since_recount.get() > self.holdings().size() / 32;
        if let Some(heap) = is_due.then(|| self.lock()).flatten() {
            heap.settle_all(Look::Quick);
            heap.freed_since_recount.set(0);
            heap.holdings().ledger.report();
        }
    }

    /// Gives the heap to the calling thread.
    pub fn adopt(&'static self) {
        if let Some(heap) = self.lock() {
            heap.custody.thread.follow_caller();
            heap.set_abandoned(false);
        }
    }

    /// Called by the exiting thread, or for a vanished one. A `warm` heap keeps its little slabs
    /// for the next thread.
    pub fn abandon(&'static self, warm: bool) {
        let Some(heap) = self.lock() else { return };
        heap.custody.thread.follow_nobody();
        heap.set_abandoned(true);
        if warm {
            heap.drop_cursors(true);
        } else {
            heap.shed();
            for (index, class) in heap.classes.iter().enumerate() {
                class.heat.set(0);
                class.wasted_kib.set(0);
                class.most_slabs.set(0);
                heap.cursors.set_route(SizeClass::at(index), SizeClass::at(index).shared());
            }
        }
        heap.holdings().ledger.report();
    }

    /// Finds every free page and empty slab. A running thread keeps its current slabs, unless it is our `own`.
    pub fn collect(&'static self, own: bool) {
        let Some(heap) = self.lock() else { return };
        if own || heap.abandoned.get() {
            heap.shed();
        } else {
            heap.take_cursors();
            heap.settle_all(Look::Thorough);
        }
        heap.holdings().ledger.drop_slack();
    }

    /// Settles a slab, unless it has changed hands.
    pub fn collect_slab(slab: Slab) {
        if let Some(heap) = Self::lock_home_of(slab) {
            heap.settle(slab, Look::Thorough);
        }
    }

    pub(super) fn lock_home_of(slab: Slab) -> Option<Locked> {
        Self::home_of(slab)?.lock().filter(|heap| slab.slab_home.get() == heap.identity())
    }

    pub fn verify(&'static self) -> Result<(), &'static str> {
        let Some(heap) = self.lock() else { return Ok(()) };
        let sound = heap.classes.iter().enumerate().all(|(index, class)| {
            let belongs = |span, state, sealed| {
                let slab = Slab(span);
                slab.class() == SizeClass::at(index)
                    && slab.slab_home.get() == heap.identity()
                    && (slab.state(), slab.is_sealed()) == (state, sealed)
                    && slab.slot_count() <= slab.capacity()
                    && count_free(slab, |word| word.free_bits()) <= slab.slot_count()
                    && (slab.owner.get() == heap.identity() || sealed)
                    && (slab.is_cell.get() || slab.pages_are_sound())
            };
            class.current.get().is_some() == (heap.active.get() >> index & 1 != 0)
                && class.current.get().is_none_or(|span| belongs(span, State::Current, false))
                && [(&class.open, false), (&class.sealed, true)].iter().all(|(list, sealed)| {
                    list.is_consistent()
                        && list.iter().all(|span| belongs(span, State::Listed, *sealed))
                })
        });
        if !sound || heap.spares.iter().count() != heap.spare_count.get() {
            return Err("a slab disagrees with the list that it is on");
        }
        heap.holdings()
            .is_consistent()
            .then_some(())
            .ok_or("a heap miscounts its slabs' idle pages")
    }
}
