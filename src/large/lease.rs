//! Reusing large blocks without the lock.
//!
//! A thread that asks again for a size that it has just freed gets a *lease* on the block. Freeing
//! it, from any thread, then only *parks* it, and the tenant takes it back by one atomic exchange.
//!
//! The ledger counts a leased block as idle throughout, so a thread that sleeps on parked blocks
//! hides nothing from the budget, and does not raise the high-water marks. Whoever holds its
//! shard can end a lease, and does so before pages are purged or fresh ones touched.

use super::allocate::Request;
use super::extent::{Extent, State};
use super::heap::LargeHeap;
use super::map;
use super::shard::Seat;
use crate::options;
use crate::pages::residence::Claim;
use crate::sys::field::{Field, Link};
use crate::tuning::{LEASE_MAX, LEASE_MILLISECONDS, LEASES};

/// A block that the thread was given. The record may since have come to describe anything.
pub(super) struct Note {
    block: Link<Extent>,
    length: Field<u32>,
    given_at: Field<u32>,
}

impl Note {
    fn is_recent(&self, now: u64) -> bool {
        (now as u32).wrapping_sub(self.given_at.get()) < LEASE_MILLISECONDS
    }

    fn suits(&self, request: Request) -> bool {
        fits(self.length.get() as usize, request) && self.is_recent(request.now)
    }
}

fn fits(length: usize, request: Request) -> bool {
    length.wrapping_sub(request.length) <= request.length / 8
}

/// A thread's latest large blocks. Only that thread uses it, and zeros are a valid one.
pub struct Tenant {
    notes: [Note; LEASES],
    pub seat: Seat,
}

/// Where to note the next block.
pub(super) enum Offer<'a> {
    /// In place of one of its size that was freed, which earns a lease.
    Lease(&'a Note),
    Note(&'a Note),
    Nothing,
}

impl Tenant {
    fn identity(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    /// The block of `note`, if it is live or parked and still ours.
    fn block_of(&self, note: &Note) -> Option<&'static Extent> {
        note.block.get().filter(|block| {
            block.tenant.get() == self.identity()
                && matches!(block.state(), State::Live | State::Parked)
        })
    }

    #[inline]
    pub(super) fn take(&self, request: Request) -> Option<&'static Extent> {
        let serves = |block: &Extent| {
            fits(block.length.get(), request) && block.start.get() & (request.alignment - 1) == 0
        };
        let block = (self.notes.iter().filter(|note| note.suits(request)))
            .filter_map(|note| self.block_of(note))
            .find(|block| serves(block) && block.unpark())?;
        if !serves(block) {
            // Between the look and the exchange, the record went to another block.
            super::free(block.start.get());
            return None;
        }
        Some(block)
    }

    /// Ends the leases that have run out, and finds room for a note of the next block.
    pub(super) fn review(&self, heap: &mut LargeHeap, request: Request) -> Offer<'_> {
        let (mut offer, mut oldest) = (Offer::Nothing, 0);
        for note in &self.notes {
            match self.block_of(note) {
                None if note.suits(request) => return Offer::Lease(note),
                Some(block) if block.is_leased() && note.is_recent(request.now) => continue,
                Some(block) if block.shard.get() == heap.index => _ = heap.end_lease(block),
                // A lease in another shard runs on until that is searched, purged or swept.
                _ => {}
            }
            let age = (request.now as u32).wrapping_sub(note.given_at.get());
            let rank = if note.block.get().is_none() { u64::MAX } else { u64::from(age) + 1 };
            if rank > oldest {
                (offer, oldest) = (Offer::Note(note), rank);
            }
        }
        offer
    }

    /// Notes a new block, under the lock, and says whether it is leased.
    pub(super) fn remember(
        &self,
        heap: &LargeHeap,
        offer: Offer,
        block: &'static Extent,
        request: Request,
        was_idle: bool,
    ) -> bool {
        let (Offer::Lease(note) | Offer::Note(note)) = offer else { return false };
        if request.length > LEASE_MAX {
            return false;
        }
        block.tenant.set(self.identity());
        note.block.set(Some(block));
        note.length.set(request.length as u32);
        note.given_at.set(request.now as u32);
        // The limit is checked against the bytes in use, which a lease understates.
        let leases = matches!(offer, Offer::Lease(_)) && was_idle && options::LIMIT.get() == 0;
        if leases {
            heap.shard().leased.push_back(block);
            heap.books().count(-1, -(request.length as isize));
            block.lend();
        }
        leases
    }
}

impl LargeHeap {
    /// Ends the lease on `block`, if there is one. If it was parked it is freed, and its length returned.
    pub fn end_lease(&mut self, block: &'static Extent) -> usize {
        if !block.is_leased() {
            return 0;
        }
        self.shard().leased.remove(block);
        let length = block.length.get();
        if !block.repossess() {
            self.count_as_live(block);
            return 0;
        }
        self.erase(block);
        self.give_back(block, length);
        length
    }

    /// Ends the oldest leases until that has freed `wanted` bytes, and returns how many it has.
    pub fn recall(&mut self, wanted: usize) -> usize {
        let mut freed = 0;
        while let Some(block) = self.shard().leased.first().filter(|_| freed < wanted) {
            freed += self.end_lease(block);
        }
        freed
    }

    /// Ends every lease in a forked child whose lists cannot be trusted. Parked blocks are lost.
    pub fn cancel_leases(&self) {
        for block in self.extents().filter(|block| block.is_leased()) {
            if block.repossess() {
                map::erase(block.start.get());
                block.set_state(State::Unused);
            } else {
                self.count_as_live(block);
            }
        }
    }

    fn count_as_live(&self, block: &Extent) {
        self.books().count(1, block.length.get() as isize);
        self.books().claim(Claim { total: block.length.get(), ..Claim::default() });
    }
}
