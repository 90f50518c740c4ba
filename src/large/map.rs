//! From an address in a mapped region to its block and to the state of its pages.

use super::extent::{Extent, State};
use super::shard::COMMON;
use crate::pages::address_map::{AddressMap, LEAF_BYTES};
use crate::pages::residence::{Claim, Pages, UNIT, Word};
use crate::sys::field::{Field, Link, Zeroed};
use crate::sys::os::align_down;
use crate::tuning::LARGE_MIN;
use core::ops::Range;

/// No two blocks start in the same 128 KiB.
struct Slot {
    block: Link<Extent>,
    /// Where the last block freed here started, so that a second free can be named as one.
    freed: Field<usize>,
}

struct Leaf {
    slots: [Slot; LEAF_BYTES / LARGE_MIN],
    pages: [Word<u64>; LEAF_BYTES / UNIT / 64],
}

// SAFETY: fields and links only.
unsafe impl Zeroed for Leaf {}

static MAP: AddressMap<Leaf> = AddressMap::new();

#[inline]
fn slot(address: usize) -> Option<&'static Slot> {
    Some(&MAP.get(address)?.slots[address % LEAF_BYTES / LARGE_MIN])
}

/// The live block that starts at `address`.
#[inline]
pub fn live_at(address: usize) -> Option<&'static Extent> {
    entry(address).filter(|block| block.state() == State::Live)
}

/// The live or parked block that starts at `address`.
#[inline]
pub(super) fn entry(address: usize) -> Option<&'static Extent> {
    slot(address)?.block.get().filter(|block| block.start.get() == address)
}

pub fn was_freed(address: usize) -> bool {
    slot(address).is_some_and(|slot| slot.freed.get() == address)
}

pub(super) fn enter(block: &'static Extent) {
    if let Some(slot) = slot(block.start.get()) {
        slot.block.set(Some(block));
    }
}

pub(super) fn erase(start: usize) {
    if let Some(slot) = slot(start) {
        slot.block.set(None);
        slot.freed.set(start);
    }
}

/// Sets aside as many leaves as a region of `length` can need, and returns that number.
pub(super) fn promise(length: usize) -> Option<usize> {
    let (mut promised, leaves) = (COMMON.lock_global(), length / LEAF_BYTES + 2);
    MAP.reserve(*promised + leaves)?;
    *promised += leaves;
    Some(leaves)
}

/// Makes the leaves for a new region. It cannot fail if enough were `set_aside`, which ends that promise.
pub(super) fn cover(range: Range<usize>, set_aside: usize) -> Option<()> {
    let mut promised = COMMON.lock_global();
    *promised -= set_aside;
    let leaves = (align_down(range.start, LEAF_BYTES)..range.end).step_by(LEAF_BYTES);
    (leaves.filter(|&address| MAP.get(address).is_none())).try_for_each(|address| {
        MAP.reserve(*promised + 1).and_then(|()| MAP.ensure(address)).map(drop)
    })
}

/// The parts of a covered `range` in each leaf, with their page bits.
#[inline]
fn pieces(range: Range<usize>) -> impl DoubleEndedIterator<Item = (Pages<u64>, Range<usize>)> {
    (range.start / LEAF_BYTES..range.end.div_ceil(LEAF_BYTES)).filter_map(move |index| {
        let base = index * LEAF_BYTES;
        let piece = range.start.max(base)..range.end.min(base + LEAF_BYTES);
        Some((Pages { words: &MAP.get(base)?.pages, base }, piece))
    })
}

pub(super) fn retire(range: Range<usize>) {
    pieces(range).for_each(|(pages, piece)| pages.retire(piece));
}

pub(super) fn mark_purged(range: Range<usize>) {
    pieces(range).for_each(|(pages, piece)| pages.mark_purged(piece));
}

pub(super) fn claim(range: Range<usize>) -> Claim {
    let mut claim = Claim::default();
    pieces(range).for_each(|(pages, piece)| claim += pages.claim(piece));
    claim
}

pub(super) fn idle_bytes(range: Range<usize>) -> usize {
    pieces(range).map(|(pages, piece)| pages.idle_bytes(piece)).sum()
}

/// From the first idle page in `range` to the last.
pub(super) fn idle_hull(range: Range<usize>) -> Option<Range<usize>> {
    pieces(range)
        .filter_map(|(pages, piece)| pages.idle_hull(piece))
        .reduce(|first, last| first.start..last.end)
}
