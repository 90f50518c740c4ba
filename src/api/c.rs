//! The C allocation functions' slow paths, with glibc's answer in every corner case.

use crate::debug::{self, Call, Form, Request};
use crate::heap;
use crate::sys::os;
use crate::tuning::QUANTUM;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

#[inline(always)]
fn or_errno(block: *mut u8) -> *mut c_void {
    if block.is_null() { out_of_memory() } else { block.cast() }
}

#[cold]
fn out_of_memory() -> *mut c_void {
    debug::allocation_failed();
    refuse(libc::ENOMEM)
}

/// An allocation while diagnostics are on. `alignment` is 0 if the caller named none.
#[inline(never)]
fn observed(size: usize, alignment: usize, zeroed: bool, form: Form) -> *mut c_void {
    or_errno(debug::allocate(Request { size, alignment, zeroed, form }))
}

#[cold]
fn refuse(error: c_int) -> *mut c_void {
    os::set_errno(error);
    null_mut()
}

#[inline]
pub fn malloc(size: usize) -> *mut c_void {
    if debug::is_on() {
        return observed(size, 0, false, Form::Malloc);
    }
    or_errno(heap::allocate(size))
}

#[inline]
pub fn calloc(count: usize, size: usize) -> *mut c_void {
    if debug::is_on() {
        return observed(count.saturating_mul(size), 0, true, Form::Malloc);
    }
    or_errno(heap::allocate_zeroed(count.saturating_mul(size)))
}

/// # Safety
/// The block's user must be done with it.
#[inline]
pub unsafe fn free(block: *mut c_void, call: Call) {
    // SAFETY: the caller's promise.
    unsafe {
        if debug::is_on() { debug::free(block.cast(), call) } else { heap::free(block.cast()) }
    }
}

/// # Safety
/// The block's user must give up the old pointer, unless this fails.
#[inline]
pub unsafe fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // Resizing to nothing frees on glibc, and gives the least block on musl.
    if block.is_null() {
        malloc(size)
    } else if size == 0 && cfg!(target_env = "gnu") {
        if !debug::is_on() {
            heap::check_live(block.cast(), "realloc");
        }
        // SAFETY: the caller's promise.
        unsafe { free(block, Call::Realloc) };
        null_mut()
    } else if debug::is_on() {
        // SAFETY: the caller's promise.
        or_errno(unsafe { debug::reallocate(block.cast(), size.max(1)) })
    } else {
        // SAFETY: the caller's promise.
        or_errno(unsafe { heap::reallocate(block.cast(), size.max(1)) })
    }
}

/// Rounds any other alignment up to a power of two.
#[inline]
pub fn memalign(alignment: usize, size: usize) -> *mut c_void {
    aligned(alignment, size, Form::Malloc)
}

#[inline]
fn aligned(alignment: usize, size: usize, form: Form) -> *mut c_void {
    match alignment.max(QUANTUM).checked_next_power_of_two() {
        Some(alignment) if debug::is_on() => observed(size, alignment, false, form),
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
    if let Some(size) = debug::tracked_size(block.cast()) {
        return size;
    }
    // SAFETY: the caller's promise.
    if block.is_null() { 0 } else { unsafe { heap::usable_size(block.cast()) } }
}

/// One attempt at `operator new`. Null sends the caller to the new-handler.
#[inline]
pub fn new(size: usize, alignment: usize, form: Form) -> *mut c_void {
    match alignment {
        0 if debug::is_on() => observed(size, 0, false, form),
        0 => malloc(size),
        _ => aligned(alignment, size, form),
    }
}
