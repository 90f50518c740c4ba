//! The record of a large block or of a free range. The large blocks' lock guards it, except that
//! whoever has a live block may read its record.

use crate::collections::list::{Chain, Links};
use crate::collections::roster::{Enrolled, Roster};
use crate::sys::field::{Field, Link, Zeroed};
use core::ops::Range;

/// Every record ever made, for those who count or search them.
pub static EXTENTS: Roster<Extent> = Roster::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// The record describes nothing.
    Unused,
    Free,
    Live,
}

#[repr(C, align(64))]
pub struct Extent {
    pub start: Field<usize>,
    pub length: Field<usize>,
    /// The resident bytes of a free range.
    pub idle: Field<usize>,
    /// The size last asked for, which tells a shrinking block from one growing into its headroom.
    pub(super) requested: Field<usize>,
    /// Neighbours in the same region.
    pub(super) before: Link<Extent>,
    pub(super) after: Link<Extent>,
    state: Field<u8>,
    /// The block is alone in its region, and the free range after it is kept for it.
    pub(super) growing: Field<bool>,
    /// Huge pages are allowed in the block, or in all its region if it is growing.
    pub(super) advised: Field<bool>,
    /// Records from before a fork that interrupted the lock's holder have an older one.
    pub(super) epoch: Field<u32>,
    pub older: Link<Extent>,
    bin_links: Links<Extent>,
    age_links: Links<Extent>,
}

// SAFETY: fields and links only.
unsafe impl Zeroed for Extent {}

impl Extent {
    #[inline]
    pub fn state(&self) -> State {
        match self.state.get() {
            1 => State::Free,
            2 => State::Live,
            _ => State::Unused,
        }
    }

    pub(super) fn set_state(&self, state: State) {
        self.state.set(state as u8);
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

/// Free ranges with idle pages.
pub(super) struct ByAge;

impl Chain for ByAge {
    type Node = Extent;
    fn links(extent: &'static Extent) -> &'static Links<Extent> {
        &extent.age_links
    }
}
