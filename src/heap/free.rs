//! Freeing in every size range.

use super::gate::{self, Block};
use super::reclaim::{self, Cause};
use super::registry::Heap;
use super::{succession, thread};
use crate::large;
use crate::medium::{self, MediumHeap};
use crate::pages::policy;
use crate::pages::span::Span;
use crate::small::{Outbox, Slab, Slot};

/// Null is ignored. Anything else but a live block ends the process.
///
/// # Safety
/// The block's user must be done with it.
#[inline]
pub unsafe fn free(block: *mut u8) {
    let address = block as usize;
    if address == 0 {
        return;
    }
    match gate::find(address) {
        Some(found) => release(address, found),
        None => gate::misuse(address, "free"),
    }
}

/// Each arm ends in a tail call or in nothing, so the common ones need no stack frame.
#[inline(always)]
pub(super) fn release(address: usize, block: Block) {
    match block {
        Block::Small(slab, slot) => {
            let is_own =
                thread::heap().is_some_and(|heap| heap.small.identity() == slab.owner.get());
            // SAFETY: this thread owns the slab.
            if !(is_own && unsafe { slab.try_free((address - slab.start.get()) as u32) }) {
                free_small(address, slab, slot);
            }
        }
        Block::Medium(span, block) => free_medium(span, block),

        Block::Large(_) => free_large(address),
    }
}

#[inline(never)]
fn free_small(address: usize, slab: Slab, slot: Slot) {
    let heap = thread::heap_for_free().inspect(|heap| heap.small.cursors.renew_view());
    let home = Heap::of_slab(slab);
    let settled = heap.is_some_and(|heap| {
        heap.small.identity() == slab.slab_home.get() && heap.small.free_and_settle(slab, slot)
    });
    if !settled && !Outbox::free(heap.map(|heap| &heap.outbox), slab, slot) {
        gate::misuse(address, "free");
    }
    if let Some((own, home)) = heap.zip(home) {
        succession::note_free(own, home);
    }
    reclaim::if_over_budget(Cause::Free, 0);
}

#[inline(never)]
fn free_medium(span: &Span, block: medium::Block) {
    let size = block.size();
    match thread::heap_for_free() {
        Some(heap) => {
            heap.small.cursors.renew_view();
            let home = Heap::of_region(span).unwrap_or(heap);
            heap.medium.keep_or_free(span, block);
            succession::note_free(heap, home);
        }

        None => MediumHeap::free(span, block),
    }
    reclaim::if_over_budget(Cause::Free, size);
}

#[inline(never)]
fn free_large(address: usize) {
    policy::tick();
    let size = large::free(address).unwrap_or_else(|| gate::misuse(address, "free"));
    reclaim::if_over_budget(Cause::Free, size);
}
