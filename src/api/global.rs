//! The Rust interface.

use super::front;
use crate::heap::{self, fast};
use crate::tuning::QUANTUM;
use core::alloc::{GlobalAlloc, Layout};
use core::ptr::NonNull;

/// tidemalloc as a Rust program's allocator.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: tidemalloc::TideMalloc = tidemalloc::TideMalloc;
///
/// assert_eq!((0..1000).collect::<Vec<u64>>().iter().sum::<u64>(), 499_500);
/// ```
///
/// It leaves C's `malloc`, and so the program break, to whoever has them.
#[derive(Clone, Copy, Debug, Default)]
pub struct TideMalloc;

#[inline(never)]
fn allocate_slowly(size: usize, alignment: usize) -> *mut u8 {
    // Naming these keeps the linker from leaving them out.
    core::hint::black_box([&super::startup::CONSTRUCTOR, &super::startup::DESTRUCTOR]);
    heap::allocate_aligned(size, alignment)
}

/// # Safety
/// The block's user must be done with it.
#[inline(never)]
unsafe fn free_slowly(block: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { heap::free(block) }
}

// SAFETY: the heap returns distinct blocks of the size and alignment asked for, or null.
unsafe impl GlobalAlloc for TideMalloc {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= QUANTUM {
            return front::allocate(layout.size(), |size| allocate_slowly(size, QUANTUM));
        }
        fast::allocate_aligned(layout.size(), layout.align())
            .map_or_else(|| allocate_slowly(layout.size(), layout.align()), NonNull::as_ptr)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the trait's contract.
        unsafe { front::free(block, |block| free_slowly(block)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        (layout.align() <= QUANTUM)
            .then(|| fast::allocate_zeroed(layout.size()))
            .flatten()
            .map_or_else(
                || heap::allocate_aligned_zeroed(layout.size(), layout.align()),
                NonNull::as_ptr,
            )
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the trait's contract.
        unsafe { heap::reallocate_aligned(block, size, layout.align()) }
    }
}
