//! `realloc` of a large block to another large size, without copying much.

use super::extent::{Extent, State};
use super::heap::{Locked, count_mappings, may_add_mappings};
use super::{map, shard};
use crate::options;
use crate::pages::address_map::LEAF_BYTES;
use crate::pages::policy::{self, Change};
use crate::sys::os::{self, HUGE_PAGE, align_up};
use crate::tuning::{MIB, REMAP_MIN};

/// Resizes `block` and returns its address, or `None` if it has to be copied.
pub fn resize(block: &'static Extent, size: usize) -> Option<usize> {
    let (length, needed) = (block.length.get(), align_up(size, os::page_size()));
    let is_shrinking = size < block.requested.get();
    if needed <= length && !(is_shrinking && length - needed >= (length / 8).min(MIB)) {
        block.requested.set(size);
        return Some(block.start.get());
    }
    // The first shard's lock makes checking the limit and claiming the pages one step.
    let _turn = (options::LIMIT.get() != 0 && block.shard.get() != 0).then(|| shard::get(0).lock());
    let mut heap = shard::lock_of(block);
    if block.epoch.get() != heap.epoch || policy::exceeds_limit(needed.saturating_sub(length)) {
        return None;
    }
    heap.reserve_records()?;
    heap.end_lease(block);
    if needed < length {
        if heap.has_tighter_place(block, needed) {
            return None;
        }
        heap.shrink(block, needed);
    } else {
        // Headroom lets the next small steps return above, with no lock.
        let roomy = align_up(length + (length / 8).min(MIB), os::page_size()).max(needed);
        let wanted = if policy::exceeds_limit(roomy - length + HUGE_PAGE) { needed } else { roomy };
        if let Some(home) = heap.find_vacant_region(block, wanted) {
            let (moved, claim) = heap.carve(home, home.start.get()..home.start.get() + wanted);
            heap.books().claim(claim);
            moved.requested.set(size);
            heap.set_growing(moved, true);
            drop(heap);
            // SAFETY: both blocks are live and ours, and the new one is longer.
            unsafe {
                core::ptr::copy_nonoverlapping(
                    block.start.get() as *const u8,
                    moved.start.get() as _,
                    length,
                )
            };
            super::free(block.start.get());
            return Some(moved.start.get());
        }
        heap.grow(block, needed, wanted)?;
    }
    block.requested.set(size);
    Some(block.start.get())
}

/// Changes the bytes that count as used, ahead of the ledger.
fn book(used: isize) {
    if used != 0 {
        policy::record(Change { used, idle: 0, live: 0, scraps: 0, clean: 0, refaulted: 0 });
    }
}

/// The length that `block` can reach in place.
fn reach(block: &Extent) -> usize {
    block.length.get() + block.free_after().map_or(0, |after| after.length.get())
}

/// Whether `block` can grow to `length` in place, mostly over resident pages.
fn has_resident_room(block: &Extent, length: usize) -> bool {
    let added = block.range().end..block.start.get() + length;
    let is_resident = |after: &Extent| after.idle_within(added.clone()) >= added.len() / 2;
    reach(block) >= length && block.free_after().is_none_or(is_resident)
}

impl Locked {
    fn shrink(&mut self, block: &'static Extent, length: usize) {
        self.make_ordinary(block);
        let surplus = self.split(block, block.start.get() + length);
        let bytes = surplus.length.get();
        self.books().count(0, -(bytes as isize));
        self.give_back(surplus, bytes);
        self.books().retire(bytes);
    }

    /// Whether what is left of a shrinking block is better copied into a hole. Where it is, it would
    /// split a range that the next block of the old size needs.
    fn has_tighter_place(&self, block: &Extent, length: usize) -> bool {
        let is_hole = |range: &Extent| {
            (length..block.length.get()).contains(&range.length.get())
                && range.idle.get() == range.length.get()
        };
        length <= (block.length.get() / 2).min(REMAP_MIN)
            && options::LIMIT.get() == 0
            && self.dirty_ranges(length).any(is_hole)
    }

    /// An empty region with resident pages to grow over, which repays copying a block that is still
    /// small. A loop of growing buffers then faults no more.
    fn find_vacant_region(&self, block: &Extent, length: usize) -> Option<&'static Extent> {
        if block.growing.get() || length < REMAP_MIN || has_resident_room(block, length) {
            return None;
        }
        self.dirty_ranges(2 * length)
            .find(|range| range.is_whole_region() && range.idle.get() >= 2 * length)
    }

    fn grow(&mut self, block: &'static Extent, needed: usize, wanted: usize) -> Option<()> {
        let should_stay =
            block.growing.get() || wanted < REMAP_MIN || has_resident_room(block, wanted);
        if !(should_stay && reach(block) >= needed) && wanted >= REMAP_MIN {
            // Other threads check the limit while the lock is open, and must find our share taken.
            let held = if block.growing.get() { reach(block) } else { block.length.get() };
            let share = if options::LIMIT.get() == 0 { 0 } else { (wanted - held) as isize };
            book(share);
            self.remap(block, wanted);
            book(-share);
        }
        if block.epoch.get() != self.epoch || reach(block) < needed {
            return None;
        }
        let mut end = block.start.get() + wanted;
        if block.growing.get() {
            self.advise_growth(block, wanted);
            if block.advised.get()
                && !policy::exceeds_limit(wanted - block.length.get() + HUGE_PAGE)
            {
                // The rest of the last huge page will be resident too.
                end = align_up(end, HUGE_PAGE);
            }
        }
        self.extend(block, end.min(block.start.get() + reach(block)));
        Some(())
    }

    /// Moves the end of `block` to `end`, within the free range after it.
    fn extend(&mut self, block: &'static Extent, end: usize) {
        let Some(after) = block.free_after().filter(|_| end > block.range().end) else { return };
        self.unfile(after);
        let claim = map::claim(after.start.get()..end);
        after.set_idle(after.idle.get() - (claim.total - claim.clean), end..after.hull().end);
        if end == after.range().end {
            self.absorb_next(block);
        } else {
            block.length.update(|length| length + claim.total);
            after.length.update(|length| length - claim.total);
            after.start.set(end);
            self.file(after);
        }
        self.books().count(0, claim.total as isize);
        self.books().claim(claim);
    }

    /// A growing block is filled as it grows. Its whole region gets the same advice, because
    /// `mremap` refuses a range whose parts differ.
    fn advise_growth(&mut self, block: &'static Extent, length: usize) {
        let pays = length >= if policy::huge_pages_pay() { HUGE_PAGE } else { 2 * HUGE_PAGE };
        if pays
            && !block.advised.get()
            && policy::huge_pages_allowed()
            && !has_resident_room(block, length)
        {
            os::allow_huge_pages(block.start.get()..block.start.get() + reach(block), true);
            block.advised.set(true);
            count_mappings(2);
        }
    }

    /// Gives `block` a region of its own with room for `length`, by moving its pages. On failure
    /// the block stays where it is.
    fn remap(&mut self, block: &'static Extent, length: usize) -> Option<()> {
        if block.growing.get() {
            self.extend(block, block.start.get() + reach(block));
        } else if may_add_mappings() {
            self.make_ordinary(block);
        } else {
            return None;
        }
        let generous = align_up(length.saturating_mul(2).max(4 * HUGE_PAGE), HUGE_PAGE);
        [generous, length].into_iter().find_map(|capacity| self.remap_to(block, capacity))
    }

    fn remap_to(&mut self, block: &'static Extent, capacity: usize) -> Option<()> {
        let old = block.range();
        // Nothing may fail after the move, but leaves must not be made for an impossible size.
        if capacity > 4 * LEAF_BYTES {
            let trial = os::map(capacity - old.len())?;
            // SAFETY: mapped just now.
            unsafe { os::unmap(trial..trial + capacity - old.len()) };
        }
        self.reserve_records()?;
        let leaves = map::promise(capacity)?;
        let spare = self.record(0..0);
        spare.set_state(State::Unused);
        // Another thread may map the old addresses before we have the lock again.
        self.strike_off(block);
        let mut moved = None;
        // SAFETY: the block is ours, and its caller gives up the old address.
        self.aside(|| moved = unsafe { os::remap(old.clone(), capacity) });
        map::cover(moved.map_or(0..0, |start| start..start + capacity), leaves);
        self.recycle(spare);
        if let Some(start) = moved {
            self.cut_out(block);
            count_mappings(1);
            self.mapped += capacity;
            block.start.set(start);
            block.length.set(capacity);
            block.growing.set(true);
            block.epoch.set(self.epoch);
            let rest = self.split(block, start + old.len());
            self.file(rest);
        }
        block.set_state(State::Live);
        map::enter(block);
        self.books().count(1, old.len() as isize);
        moved.map(drop)
    }
}
