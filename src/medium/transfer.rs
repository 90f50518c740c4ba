//! Moves a mostly free region to a heap that is about to grow, so that what a sleeping or exited
//! thread has freed serves other threads without a purge and a fault.

use super::cell::{Cell, STRIDE};
use super::heap::{Locked, MediumHeap, region_of};
use crate::collections::roster::{Enrolled, Roster};
use crate::pages::custody::Guarded;
use crate::pages::span::Span;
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

/// The anchor and the blocks of `region`, whose heap is locked.
fn blocks(region: &'static Span) -> impl Iterator<Item = &'static Cell> {
    let (chunk, range) = (region.chunk(), region.range());
    core::iter::successors(Some(Cell::at(chunk, range.start - STRIDE)), move |block| {
        Some(block.gap_range().end)
            .filter(|&next| next != range.end)
            .map(|next| Cell::at(chunk, next))
    })
}

impl Locked {
    /// Takes over a region with a gap of `units`, and returns the block before that gap.
    #[cold]
    pub(super) fn take_region(&self, units: usize) -> Option<&'static Cell> {
        HEAPS.rove(&self.member.donor, DONORS_VISITED, |donor| {
            if donor.holdings().ledger.idle() < units * QUANTUM
                || core::ptr::eq(donor, self.heap)
                || donor.custody.is_reserved()
            {
                return None;
            }
            let donor = donor.try_lock()?;
            donor.empty_inbox(|_| false);
            let wide_gaps = donor.gaps.largest().take(4).take_while(|block| block.gap() >= units);
            let before = wide_gaps.into_iter().find(|block| donor.can_spare(region_of(block)))?;
            let region = region_of(before);
            for block in blocks(region) {
                donor.gaps.remove(block, block.gap());
                self.gaps.insert(block, block.gap());
            }

            donor.holdings().disown(region);
            self.admit(region);
            Some(before)
        })
    }

    /// A thread would have to free its blocks there under another's lock, so they must be few.
    fn can_spare(&self, region: &'static Span) -> bool {
        let range = region.range();
        let idle = region.chunk().pages().idle_bytes(range.clone());
        if self.abandoned.get() {
            idle >= range.len() / 8
        } else {
            idle >= range.len() / 2 && blocks(region).nth(MOVABLE_BLOCKS).is_none()
        }
    }
}
