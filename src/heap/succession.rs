//! Moves a thread to the heap of the exited thread whose blocks it is freeing.
//!
//! Where a new thread carries on an old one's data, its frees are then local, and the data stays on
//! pages of its own. Spread over the heaps of whichever threads came by, it takes twice the time.
//! So a heap that may get such a successor is *reserved* for a while: no other thread adopts it, or
//! takes its slabs, or any but its mostly free regions.

use super::registry::Heap;
use super::thread;
use crate::options;
use crate::sys::clock;
use crate::sys::field::{Field, Link};
use crate::tuning::{
    INHERITANCE_DENSITY, INHERITED_SMALL_DIVISOR, LEAST_INHERITANCE, LEAST_UNPROVEN_INHERITANCE,
    SUCCESSION_FACTOR, SUCCESSION_VOTES, UNPROVEN_INHERITANCE_DENSITY, WINDOW_MILLISECONDS,
};

/// A majority vote among the heaps that one thread frees into. Zero bytes are no vote.
pub(super) struct Election {
    favourite: Link<Heap>,
    lead: Field<u8>,
    /// Some heap has won, so this thread's own data is likely to be carried on too.
    pub has_winner: Field<bool>,
}

impl Election {
    pub fn restart(&self) {
        self.lead.set(0);
        self.has_winner.set(false);
    }

    /// True if `heap` has won.
    #[inline(always)]
    fn vote(&self, heap: &'static Heap) -> bool {
        if self.lead.get() == 0 {
            self.favourite.set(Some(heap));
        }
        let is_for = core::ptr::eq(self.favourite.address(), heap);
        let lead = if is_for { self.lead.get() + 1 } else { self.lead.get() - 1 };
        self.lead.set(lead % SUCCESSION_VOTES);
        lead == SUCCESSION_VOTES
    }
}

/// This thread has freed a block of `home`. Afterwards `own` may no longer be its heap.
#[inline(always)]
pub(super) fn note_free(own: &'static Heap, home: &'static Heap) {
    if !core::ptr::eq(own, home) && own.election.vote(home) {
        succeed(own, home);
    }
}

#[inline(never)]
fn succeed(own: &'static Heap, home: &'static Heap) {
    own.election.has_winner.set(true);
    if home.is_vacant() && home.occupancy().live > SUCCESSION_FACTOR * own.occupancy().live {
        thread::move_to(own, home);
    }
}

/// For a heap whose thread is leaving it.
pub(super) fn reserve_if_expected(heap: &'static Heap) {
    let (bytes, density) = if heap.election.has_winner.get() {
        (LEAST_INHERITANCE, INHERITANCE_DENSITY)
    } else {
        (LEAST_UNPROVEN_INHERITANCE, UNPROVEN_INHERITANCE_DENSITY)
    };
    let is_worthwhile = || {
        let (whole, small) = (heap.occupancy(), heap.small.custody.holdings.ledger.occupancy());
        whole.reaches(bytes, density) && small.live >= whole.live / INHERITED_SMALL_DIVISOR
    };
    // Under a limit, every hole must serve whoever needs it.
    if options::LIMIT.get() != 0 || !is_worthwhile() {
        return;
    }
    heap.small.recount();
    if is_worthwhile() {
        heap.reserve_until(clock::now() + WINDOW_MILLISECONDS);
    }
}
