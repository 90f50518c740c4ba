//! Allocation in every size range.

use super::reclaim::{self, Cause};
use super::registry::Heap;
use super::thread;
use crate::large;
use crate::medium::{self, cell::units_for};
use crate::pages::policy;
use crate::small::SizeClass;
use crate::sys::os::align_up;
use crate::tuning::{LARGE_MIN, QUANTUM};

/// No address space is this large, and sums of two such sizes cannot overflow.
pub(super) const IMPOSSIBLE: usize = 1 << 56;

#[inline]
pub fn allocate(size: usize) -> *mut u8 {
    let reused = thread::heap().and_then(|heap| match SizeClass::of(size.max(1)) {
        Some(class) => heap.small.advance(heap.small.cursors.route(class)),
        None if size < LARGE_MIN => medium(heap, size),
        None => None,
    });
    reused.map_or_else(|| allocate_slowly(size, QUANTUM, false), |address| address as *mut u8)
}

#[inline(never)]
fn medium(heap: &'static Heap, size: usize) -> Option<usize> {
    let address = heap.medium.allocate(units_for(size), QUANTUM);
    reclaim::if_over_budget(Cause::ArenaGrowth, size);
    address
}

/// `alignment` is a power of two.
#[inline]
pub fn allocate_aligned(size: usize, alignment: usize) -> *mut u8 {
    let alignment = alignment.max(QUANTUM);
    if let Some(size) = small_size_for(size, alignment) {
        return allocate(size);
    }
    let cached = match thread::heap() {
        Some(heap) if !is_large(size, alignment) => {
            heap.medium.cache.take(units_for(size), alignment)
        }
        _ => None,
    };
    cached.map_or_else(|| allocate_slowly(size, alignment, false), |address| address as *mut u8)
}

/// The small size whose slots all have `alignment`: slabs start on a KiB, so any multiple of it.
#[inline(always)]
pub(crate) fn small_size_for(size: usize, alignment: usize) -> Option<usize> {
    let rounded = (size.saturating_sub(1) | (alignment - 1)).wrapping_add(1);
    SizeClass::of(rounded).map(|_| rounded)
}

#[inline]
pub fn allocate_zeroed(size: usize) -> *mut u8 {
    allocate_aligned_zeroed(size, QUANTUM)
}

#[inline]
pub fn allocate_aligned_zeroed(size: usize, alignment: usize) -> *mut u8 {
    if is_large(size, alignment) {
        return allocate_slowly(size, alignment, true);
    }
    let block = allocate_aligned(size, alignment);
    if !block.is_null() {
        // SAFETY: the block is new, and at least this long.
        unsafe { block.write_bytes(0, align_up(size, QUANTUM)) };
    }
    block
}

#[inline(always)]
fn is_large(size: usize, alignment: usize) -> bool {
    size >= LARGE_MIN || alignment > medium::MAX_ALIGNMENT
}

/// Only large blocks heed `zeroed`.
#[inline(never)]
fn allocate_slowly(size: usize, alignment: usize, zeroed: bool) -> *mut u8 {
    let address = attempt(size, alignment, zeroed).or_else(|| retry(size, alignment, zeroed));
    // Before the program touches fresh pages, release as many idle ones.
    reclaim::if_over_budget(
        if is_large(size, alignment) { Cause::LargeGrowth } else { Cause::ArenaGrowth },
        size,
    );
    address.unwrap_or(0) as *mut u8
}

#[inline(always)]
fn attempt(size: usize, alignment: usize, zeroed: bool) -> Option<usize> {
    if is_large(size, alignment) {
        policy::tick();
        let make_room = |length| reclaim::if_over_budget(Cause::LargeGrowth, length);
        return (size.max(alignment) < IMPOSSIBLE).then(|| {
            thread::with_heap(|heap| {
                large::allocate(&heap.tenant, size, alignment, zeroed, make_room)
            })
        })?;
    }
    thread::with_heap(|heap: &'static Heap| {
        match SizeClass::of(size.max(1)).filter(|_| alignment == QUANTUM) {
            Some(wanted) => {
                policy::tick();
                heap.small.refill(wanted)
            }
            None => heap.medium.allocate(units_for(size), alignment),
        }
    })
}

#[cold]
fn retry(size: usize, alignment: usize, zeroed: bool) -> Option<usize> {
    if size.max(alignment) >= IMPOSSIBLE {
        return None;
    }
    thread::leave_frozen_heap();
    reclaim::everything(true);
    attempt(size, alignment, zeroed)
}
