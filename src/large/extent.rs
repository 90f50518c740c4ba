//! The record of a large block or of a free range. Its shard's lock guards it, except that
//! whoever has a live block may read its record, and a leased one is parked and taken without it.

use super::map;
use crate::collections::list::{Chain, Links};
use crate::collections::roster::{Enrolled, Roster};
use crate::sys::field::{Field, Link, Zeroed};
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

/// Every record ever made, for those who count or search them.
pub static EXTENTS: Roster<Extent> = Roster::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// The record describes nothing, or a range that a thread has taken aside for a system call.
    Unused,
    Free,
    Live,
    /// Leased and freed, but not merged.
    Parked,
}

const PARKED: u8 = State::Parked as u8;
/// Live and leased.
const LENT: u8 = PARKED + 1;

#[repr(C, align(64))]
pub struct Extent {
    pub start: Field<usize>,
    pub length: Field<usize>,
    /// The resident bytes of a free range.
    pub(super) idle: Field<usize>,
    /// Bounds on where those lie, which spare a search of the pages' bits.
    hull: [Field<usize>; 2],
    /// The thread that was given the block, as far as leases care.
    pub(super) tenant: Field<usize>,
    /// The size last asked for, which tells a shrinking block from one growing into its headroom.
    pub(super) requested: Field<usize>,
    /// Neighbours in the same region.
    pub(super) before: Link<Extent>,
    pub(super) after: Link<Extent>,
    state: AtomicU8,
    /// The block is alone in its region, and the free range after it is kept for it.
    pub(super) growing: Field<bool>,
    /// Huge pages are allowed in the block, or in all its region if it is growing.
    pub(super) advised: Field<bool>,
    /// Records from before a fork that interrupted the lock's holder have an older one.
    pub(super) epoch: Field<u32>,
    /// The index of its shard, which never changes.
    pub(super) shard: Field<u8>,
    pub older: Link<Extent>,
    bin_links: Links<Extent>,
    age_links: Links<Extent>,
}

// SAFETY: fields and links only.
unsafe impl Zeroed for Extent {}

impl Extent {
    #[inline]
    pub fn state(&self) -> State {
        match self.state.load(Relaxed) {
            1 => State::Free,
            2 | LENT => State::Live,
            PARKED => State::Parked,
            _ => State::Unused,
        }
    }

    pub(super) fn set_state(&self, state: State) {
        self.state.store(state as u8, Relaxed);
    }

    pub(super) fn is_leased(&self) -> bool {
        self.state.load(Relaxed) >= PARKED
    }

    pub(super) fn lend(&self) {
        self.state.store(LENT, Release);
    }

    /// Frees the block if it is leased.
    #[inline]
    pub(super) fn park(&self) -> bool {
        self.exchange(LENT, PARKED)
    }

    #[inline]
    pub(super) fn unpark(&self) -> bool {
        self.exchange(PARKED, LENT)
    }

    /// Each exchange publishes the block's record and contents to the next.
    #[inline]
    fn exchange(&self, from: u8, to: u8) -> bool {
        self.state.load(Relaxed) == from
            && self.state.compare_exchange(from, to, AcqRel, Relaxed).is_ok()
    }

    /// Makes a leased block plainly live, and says whether it was parked.
    pub(super) fn repossess(&self) -> bool {
        self.state.swap(State::Live as u8, AcqRel) == PARKED
    }

    /// The bytes that a purge would release.
    pub fn releasable(&self) -> usize {
        if self.state() == State::Parked { self.length.get() } else { self.idle.get() }
    }

    /// Says that it has `idle` bytes, none of them outside `bounds`.
    pub(super) fn set_idle(&self, idle: usize, bounds: Range<usize>) {
        let hull = if idle == 0 { 0..0 } else { overlap(bounds, self.range()) };
        self.idle.set(idle);
        self.hull[0].set(hull.start);
        self.hull[1].set(hull.end);
    }

    pub(super) fn hull(&self) -> Range<usize> {
        self.hull[0].get()..self.hull[1].get()
    }

    pub(super) fn idle_within(&self, range: Range<usize>) -> usize {
        let (hull, idle) = (self.hull(), self.idle.get());
        match overlap(range, hull.clone()) {
            part if part.is_empty() || hull.len() == idle => part.len(),
            part if part == hull => idle,
            part => map::idle_bytes(part),
        }
    }

    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.start.get()..self.start.get() + self.length.get()
    }

    pub(super) fn is_whole_region(&self) -> bool {
        self.before.get().is_none() && self.after.get().is_none()
    }

    pub(super) fn free_after(&self) -> Option<&'static Self> {
        self.after.get().filter(|after| after.state() == State::Free)
    }

    /// Whether this free range is kept for a growing block.
    pub(super) fn is_reserved(&self) -> bool {
        self.before.get().is_some_and(|before| before.growing.get())
    }
}

fn overlap(one: Range<usize>, other: Range<usize>) -> Range<usize> {
    one.start.max(other.start)..one.end.min(other.end)
}

impl Enrolled for Extent {
    fn older(&self) -> &Link<Self> {
        &self.older
    }
}

/// Free ranges of about one size, or unused records.
pub(super) struct BySize;

impl Chain for BySize {
    type Node = Extent;
    fn links(extent: &'static Extent) -> &'static Links<Extent> {
        &extent.bin_links
    }
}

/// Free ranges with idle pages, or leased blocks.
pub(super) struct ByAge;

impl Chain for ByAge {
    type Node = Extent;
    fn links(extent: &'static Extent) -> &'static Links<Extent> {
        &extent.age_links
    }
}
