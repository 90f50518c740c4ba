//! The family's way to the heap, for blocks and for its own tables. Every growth can fail.

use core::alloc::Layout;
use core::ptr::{self, NonNull};

use allocator_api2::alloc::{AllocError, Allocator};
use foldhash::fast::FixedState;

use super::{Refusal, Request};
use crate::debug::{self, Call, Form};
use crate::heap;

pub type Vec<T> = allocator_api2::vec::Vec<T, Heap>;
pub type Box<T> = allocator_api2::boxed::Box<T, Heap>;
pub type Map<V> = hashbrown::HashMap<usize, V, FixedState, Heap>;

/// The heap itself, whatever the program's global allocator is.
#[derive(Clone, Copy, Default)]
pub struct Heap;

fn slice_at(block: *mut u8, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
    NonNull::new(ptr::slice_from_raw_parts_mut(block, layout.size())).ok_or(AllocError)
}

// SAFETY: the heap's blocks are valid until they are freed, through any `Heap`.
unsafe impl Allocator for Heap {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        slice_at(heap::allocate_aligned(layout.size(), layout.align()), layout)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, _: Layout) {
        // SAFETY: the caller passes a live block from `allocate`.
        unsafe { heap::free(block.as_ptr()) }
    }
}

/// Memory for the program's blocks. Unlike our tables, the diagnostics see it, so a profile names
/// the call that made an allocator grow.
pub fn allocate(Request { size, align }: Request) -> Result<usize, Refusal> {
    let block = if debug::is_on() {
        debug::allocate(debug::Request {
            size,
            alignment: align,
            zeroed: false,
            form: Form::Malloc,
        })
    } else {
        heap::allocate_aligned(size, align)
    };
    NonNull::new(block).map(|block| block.as_ptr().expose_provenance()).ok_or(Refusal::Exhausted)
}

/// # Safety
/// `block` came from [`allocate`] and is not used again.
pub unsafe fn free(block: usize) {
    let block = ptr::with_exposed_provenance_mut(block);
    // SAFETY: the caller's promise.
    unsafe { if debug::is_on() { debug::free(block, Call::Free) } else { heap::free(block) } }
}

/// Moves `value` to the heap, until [`reclaim`].
pub fn leak<T>(value: T) -> Result<usize, Refusal> {
    let boxed = Box::try_new_in(value, Heap).map_err(|_| Refusal::Exhausted)?;
    Ok(Box::into_raw(boxed).expose_provenance())
}

/// # Safety
/// `address` came from [`leak`] of a `T` and is not used again.
pub unsafe fn reclaim<T>(address: usize) {
    // SAFETY: the caller's promise.
    drop(unsafe { Box::<T>::from_raw_in(ptr::with_exposed_provenance_mut(address), Heap) });
}

/// Zero bytes whose pages are not touched until they are written.
pub fn zeroed(length: usize) -> Result<Box<[u8]>, Refusal> {
    let block = NonNull::new(heap::allocate_zeroed(length)).ok_or(Refusal::Exhausted)?;
    // SAFETY: the block is the heap's, and holds `length` initialised bytes.
    Ok(unsafe { Box::from_raw_in(ptr::slice_from_raw_parts_mut(block.as_ptr(), length), Heap) })
}

pub fn push<T>(list: &mut Vec<T>, value: T) -> Result<(), Refusal> {
    list.try_reserve(1).map_err(|_| Refusal::Exhausted)?;
    list.push(value);
    Ok(())
}
