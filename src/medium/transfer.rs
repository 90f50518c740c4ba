//! Moves a mostly free region to a heap that is about to grow, so that what a sleeping or exited
//! thread has freed serves other threads without a purge and a fault.

use super::cell::{Cell, State};
use super::gaps::Region;
use super::heap::{Locked, MediumHeap};
use crate::collections::roster::{Enrolled, Roster};
use crate::pages::custody::Guarded;

use crate::sys::field::Link;
use crate::tuning::{DONORS_VISITED, MOVABLE_BLOCKS, QUANTUM};

static HEAPS: Roster<MediumHeap> = Roster::new();

pub(super) struct Member {
    older: Link<MediumHeap>,
    /// The heap that this one asks first.
    donor: Link<MediumHeap>,
}

impl Enrolled for MediumHeap {
    fn older(&self) -> &Link<Self> {
        &self.member.older
    }
}

impl MediumHeap {
    /// Lets other heaps find this one. Callers take turns.
    pub fn enrol(&'static self) {
        HEAPS.enrol(self);
    }
}

impl Locked {
    /// Takes over a region with a gap of `units`, and returns that gap.
    #[cold]
    pub(super) fn take_region(&self, units: usize) -> Option<&'static Cell> {
        HEAPS.rove(&self.member.donor, DONORS_VISITED, |donor| {
            if donor.holdings().ledger.idle() < units * QUANTUM || core::ptr::eq(donor, self.heap) {
                return None;
            }
            let donor = donor.try_lock()?;
            donor.empty_inbox(|_| false);
            let mut wide_gaps = donor.gaps.largest().take(4).take_while(|gap| gap.gap() >= units);
            let wide = wide_gaps.find(|gap| donor.can_spare(Region::of_gap(gap)))?;
            let region = Region::of_gap(wide);
            for gap in region.cells().filter(|cell| cell.state() == State::Gap) {
                donor.gaps.remove(gap, gap.gap());
                self.gaps.insert(gap, gap.gap());
            }
            donor.holdings().disown(region.span());
            self.admit(region.span());
            Some(wide)
        })
    }

    /// A thread would have to free its blocks there under another's lock, so they must be few.
    fn can_spare(&self, region: Region) -> bool {
        let range = region.start..region.end;
        let idle = region.chunk.pages().idle_bytes(range.clone());
        if self.abandoned.get() && !self.custody.is_reserved() {
            idle >= range.len() / 8
        } else {
            let mut blocks = region.cells().filter(|cell| cell.state() != State::Gap);
            idle >= range.len() / 2 && blocks.nth(MOVABLE_BLOCKS).is_none()
        }
    }
}
