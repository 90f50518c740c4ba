//! The central pool: listed slabs that any heap may take.
//!
//! They are the sealed ones, and all those of a heap without a thread. They stay on their own
//! heap's lists, so the pool has no lock; each heap shows which classes it has on offer.

use super::cursor::SizeClass;
use super::heap::{Class, Locked, SmallHeap};
use super::slab::{Slab, Slabs, State};
use crate::collections::list::List;
use crate::collections::roster::{Enrolled, Roster};
use crate::pages::custody::Guarded;
use crate::pages::span::Span;
use crate::sys::field::{Field, Link};
use crate::tuning::DONORS_VISITED;

static HEAPS: Roster<SmallHeap> = Roster::new();

/// The part of a heap that other heaps read, on a line of its own.
#[repr(align(64))]
pub(super) struct Member {
    /// A bit for each class with a slab on offer. Written under the heap's lock.
    offers: Field<u64>,
    older: Link<SmallHeap>,
    /// The heap that this one asks first.
    donor: Link<SmallHeap>,
}

impl Enrolled for SmallHeap {
    fn older(&self) -> &Link<Self> {
        &self.central.older
    }
}

pub(super) fn enrol(heap: &'static SmallHeap) {
    HEAPS.enrol(heap);
}

/// Takes a partly free slab of `class` from one of a few other heaps.
pub(super) fn take(taker: &Locked, class: SizeClass) -> Option<Slab> {
    HEAPS.rove(&taker.central.donor, DONORS_VISITED, |donor| {
        if donor.central.offers.get() >> class.index() & 1 == 0
            || core::ptr::eq(donor, taker.heap)
            || donor.custody.is_reserved()
        {
            return None;
        }
        let donor = donor.try_lock()?;
        let slab = donor.unlist(Slab(donor.on_offer(&donor.classes[class.index()])?));
        donor.count(slab, -1);
        donor.holdings().disown(slab.0);
        taker.holdings().adopt(slab.0);
        // Both change under the donor's lock, under which a remote free checks them.
        slab.owner.set(0);
        taker.admit(slab);
        slab.freed_locally.set(false);
        Some(slab)
    })
}

impl Locked {
    fn on_offer(&self, class: &Class) -> Option<&'static Span> {
        let open = || class.open.iter().find(|span| !span.is_cell.get());
        class.sealed.first().or_else(|| self.abandoned.get().then(open)?)
    }

    fn advertise(&self, index: usize) {
        let offered = u64::from(self.on_offer(&self.classes[index]).is_some());
        if self.central.offers.get() >> index & 1 != offered {
            self.central.offers.update(|offers| offers ^ 1 << index);
        }
    }

    pub(super) fn set_abandoned(&self, abandoned: bool) {
        self.abandoned.set(abandoned);
        let with_slabs =
            self.classes.iter().enumerate().filter(|(_, class)| class.slabs.get() != 0);
        with_slabs.for_each(|(index, _)| self.advertise(index));
        if abandoned {
            self.give_up_spares();
        }
    }

    fn list_of(&self, slab: Slab) -> &List<Slabs> {
        let class = &self.classes[slab.class().index()];
        if slab.is_sealed() { &class.sealed } else { &class.open }
    }

    /// At the back, so that it gathers more free slots before its turn comes.
    pub(super) fn list(&self, slab: Slab) {
        self.list_of(slab).push_back(slab.0);
        self.relisted(slab, State::Listed);
    }

    pub(super) fn unlist(&self, slab: Slab) -> Slab {
        self.list_of(slab).remove(slab.0);
        self.relisted(slab, State::Full);
        slab
    }

    #[inline]
    fn relisted(&self, slab: Slab, state: State) {
        slab.set_state(state);
        if slab.is_sealed() || self.abandoned.get() {
            self.advertise(slab.class().index());
        }
    }
}
