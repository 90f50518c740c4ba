//! The fast paths: a small block from or to this thread's own slab, with no lock, no atomic
//! read-modify-write and no call. Behind them come cached medium blocks and cross-thread frees,
//! which need no lock or call either. Each says when it could not do the job.

use super::thread;
use crate::medium::Cell;
use crate::pages::chunk::GRANULE;
use crate::pages::lookup::View;
use crate::pages::span::Kind;
use crate::small::{Cursors, SizeClass, Slab};
use crate::sys::tls;
use crate::tuning::{LARGE_MIN, QUANTUM, SMALL_MAX};
use core::ptr::NonNull;

#[inline(always)]
fn cursors() -> &'static Cursors {
    // SAFETY: the word points at `NO_CURSORS` or at this thread's heap, which starts with them.
    unsafe { &*(tls::fast_word() as *const Cursors) }
}

#[inline(always)]
pub fn allocate(size: usize) -> Option<NonNull<u8>> {
    let address = cursors().take_for(SizeClass::of(size)?)?;
    // SAFETY: no slab is at address zero.
    Some(unsafe { NonNull::new_unchecked(address as *mut u8) })
}

/// `alignment` is a power of two.
#[inline(always)]
pub fn allocate_aligned(size: usize, alignment: usize) -> Option<NonNull<u8>> {
    allocate(super::allocate::small_size_for(size, alignment)?)
}

#[inline(always)]
pub fn allocate_zeroed(size: usize) -> Option<NonNull<u8>> {
    let block = allocate(size)?;
    // SAFETY: the block is new, and its size is a multiple of 16 bytes.
    unsafe {
        // Overlapping stores beat a call for the commonest sizes.
        let units = size.div_ceil(16);
        if units <= 4 {
            for unit in [0, (units - 1) / 2, units / 2, units - 1] {
                block.cast::<u128>().add(unit).write(0);
            }
        } else {
            block.write_bytes(0, size);
        }
    }
    Some(block)
}

/// # Safety
/// If `block` is a live block, its user must be done with it.
#[inline(always)]
pub unsafe fn free(block: *mut u8) -> bool {
    let (address, cursors) = (block as usize, cursors());
    cursors.undo(address)
        || cursors.table.get().get(address).map(Slab).is_some_and(|slab| {
            // SAFETY: this thread owns the slab.
            slab.owner.get() == cursors.identity()
                && unsafe { slab.try_free((address % GRANULE) as u32) }
        })
}

/// The next most common allocation: a medium block from this thread's cache.
#[inline(always)]
pub fn reuse_medium(size: usize) -> Option<NonNull<u8>> {
    let heap = (SMALL_MAX + 1..LARGE_MIN).contains(&size).then(thread::heap)??;
    NonNull::new(heap.medium.cache.take(size.div_ceil(QUANTUM), QUANTUM)? as *mut u8)
}

/// Its counterpart.
///
/// # Safety
/// As for `free`.
#[inline(always)]
pub unsafe fn keep_medium(block: *mut u8) -> bool {
    let address = block as usize;
    let region = View::current().get(address).filter(|span| span.kind() == Kind::Region);
    (region.and_then(|span| Cell::live_at(span, address)).zip(thread::heap())).is_some_and(
        |(cell, heap)| heap.is_between_ticks() && heap.medium.cache.keep(cell, address),
    )
}

/// Frees a small block of another heap's slab, for a thread that has a heap.
///
/// # Safety
/// As for `free`.
#[inline(always)]
pub unsafe fn hand_back(block: *mut u8) -> bool {
    let address = block as usize;
    let slab = View::current().get(address).filter(|span| span.kind() == Kind::Slab).map(Slab);
    slab.zip(thread::heap()).is_some_and(|(slab, heap)| {
        slab.slab_home.get() != heap.small.identity()
            && slab.slot_at(address % GRANULE).is_some_and(|slot| heap.outbox.try_free(slab, slot))
    })
}
