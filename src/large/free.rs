//! Freeing a large block.

use super::extent::{Extent, State};
use super::heap::LargeHeap;
use super::{map, shard};
use crate::options;
use crate::pages::policy;
use crate::sys::os;
use crate::tuning::{FIRST_FREE_BYTES, PURGE_STEP};

/// Frees the block at `address` and returns its length, or `None` if it is not live.
#[inline]
pub fn free(address: usize) -> Option<usize> {
    let block = map::live_at(address)?;
    let length = block.length.get();
    (block.park() || free_for_all(block, address).is_some()).then_some(length)
}

#[inline(never)]
fn free_for_all(block: &'static Extent, address: usize) -> Option<()> {
    let mut heap = shard::lock_of(block);
    map::live_at(address).filter(|&live| core::ptr::eq(live, block))?;
    if heap.end_lease(block) != 0 {
        // Another thread has freed it just now.
        return None;
    }
    let range = block.range();
    heap.strike_off(block);
    if block.epoch.get() != heap.epoch {
        // SAFETY: the program has freed it. Its neighbours' records cannot be trusted.
        heap.aside(|| _ = unsafe { os::release(range.clone()) });
        heap.books().ledger().unmapped(range.len());
        return Some(());
    }
    if let Some(advised) = heap.take_advice_back(block)
        && !heap.aside(|| os::allow_huge_pages(advised, false))
    {
        return Some(());
    }
    let has_grown = block.growing.get();
    heap.set_growing(block, false);
    let is_first_of_size = FIRST_FREE_BYTES.contains(&range.len())
        && range.len() >= heap.largest_freed + heap.largest_freed / 4;
    heap.largest_freed = heap.largest_freed.max(range.len());
    let is_alone = block.before.get().is_none()
        && block.after.get().is_none_or(|after| {
            after.state() == State::Free && after.idle.get() == 0 && after.after.get().is_none()
        });
    if is_alone && !policy::could_keep(range.len()) {
        if let Some(after) = block.after.get() {
            heap.unfile(after);
            heap.absorb_next(block);
        }
        if heap.unmap(block) {
            heap.books().ledger().unmapped(range.len());
            return Some(());
        }
    }
    let merged = heap.give_back(block, range.len());
    heap.books().retire(range.len());
    // Nothing shows yet that such a size will be needed again, and an outgrown table never is.
    if is_first_of_size && !has_grown && !options::PURGE_OFF.get() {
        heap.purge_extent(merged, range.len().max(PURGE_STEP));
    }
    Some(())
}

impl LargeHeap {
    /// Makes a live block unused, which keeps its addresses from everybody else.
    pub fn strike_off(&mut self, block: &'static Extent) {
        self.erase(block);
        self.books().count(-1, -(block.length.get() as isize));
    }

    /// The same for one that is not counted as live.
    pub fn erase(&mut self, block: &'static Extent) {
        self.evidence.iter_mut().for_each(|evidence| evidence.block_leaves(&block.range()));
        map::erase(block.start.get());
        block.set_state(State::Unused);
    }

    /// Frees an unlisted extent whose first bytes are `resident`. The caller tells the ledger.
    /// Returns the free range that it has become part of.
    pub fn give_back(&mut self, extent: &'static Extent, resident: usize) -> &'static Extent {
        let pages = extent.start.get()..extent.start.get() + resident;
        map::retire(pages.clone());
        extent.set_idle(resident, pages);
        self.merge(extent)
    }
}
