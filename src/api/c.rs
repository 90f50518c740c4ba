//! The C allocation functions' slow paths, with glibc's answer in every corner case.

use crate::heap;
use crate::sys::os;
use crate::tuning::QUANTUM;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

#[inline(always)]
fn or_errno(block: *mut u8) -> *mut c_void {
    if block.is_null() { refuse(libc::ENOMEM) } else { block.cast() }
}

#[cold]
fn refuse(error: c_int) -> *mut c_void {
    os::set_errno(error);
    null_mut()
}

#[inline]
pub fn malloc(size: usize) -> *mut c_void {
    or_errno(heap::allocate(size))
}

#[inline]
pub fn calloc(count: usize, size: usize) -> *mut c_void {
    or_errno(heap::allocate_zeroed(count.saturating_mul(size)))
}

/// # Safety
/// The block's user must be done with it.
#[inline]
pub unsafe fn free(block: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { heap::free(block.cast()) }
}

/// # Safety
/// The block's user must give up the old pointer, unless this fails.
#[inline]
pub unsafe fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // Resizing to nothing frees on glibc, and gives the least block on musl.
    if block.is_null() {
        malloc(size)
    } else if size == 0 && cfg!(target_env = "gnu") {
        heap::check_live(block.cast(), "realloc");
        // SAFETY: the caller's promise.
        unsafe { free(block) };
        null_mut()
    } else {
        // SAFETY: the caller's promise.
        or_errno(unsafe { heap::reallocate(block.cast(), size.max(1)) })
    }
}

/// Rounds any other alignment up to a power of two.
#[inline]
pub fn memalign(alignment: usize, size: usize) -> *mut c_void {
    match alignment.max(QUANTUM).checked_next_power_of_two() {
        Some(alignment) => or_errno(heap::allocate_aligned(size, alignment)),
        None => refuse(libc::EINVAL),
    }
}

#[inline]
pub fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    if alignment.is_power_of_two() { memalign(alignment, size) } else { refuse(libc::EINVAL) }
}

/// The block, or the error number.
#[inline]
pub fn posix_memalign(alignment: usize, size: usize) -> Result<*mut c_void, c_int> {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return Err(libc::EINVAL);
    }
    Some(memalign(alignment, size)).filter(|block| !block.is_null()).ok_or(libc::ENOMEM)
}

pub fn valloc(size: usize) -> *mut c_void {
    memalign(os::page_size(), size)
}

pub fn pvalloc(size: usize) -> *mut c_void {
    valloc(size.max(1).checked_next_multiple_of(os::page_size()).unwrap_or(usize::MAX))
}

/// # Safety
/// `block` must not be freed meanwhile.
#[inline]
pub unsafe fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: the caller's promise.
    if block.is_null() { 0 } else { unsafe { heap::usable_size(block.cast()) } }
}

/// One attempt at `operator new`. Null sends the caller to the new-handler.
#[inline]
pub fn new(size: usize, alignment: usize) -> *mut c_void {
    if alignment <= QUANTUM { malloc(size) } else { memalign(alignment, size) }
}
