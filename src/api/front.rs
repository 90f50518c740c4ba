//! What every interface does first: a fast path, then a second one out of line, and only then the
//! caller's own slow path.
//!
//! Each step ends in a tail call. That spares the steps a stack frame, and `operator new` relies on
//! it, since its exception must not meet a Rust frame. The second paths would hide blocks from the
//! diagnostics, so those may turn them off.

use crate::debug;
use crate::heap::fast::{self, Lead};
use crate::tuning::SMALL_MAX;
use core::ptr::NonNull;

#[inline(always)]
fn unless_observed<T>(attempt: impl FnOnce() -> Option<T>) -> Option<T> {
    if debug::is_on() { None } else { attempt() }
}

#[inline(always)]
pub fn allocate(size: usize, slowly: impl FnOnce(usize) -> *mut u8) -> *mut u8 {
    #[inline(never)]
    fn small(size: usize, slowly: impl FnOnce(usize) -> *mut u8) -> *mut u8 {
        unless_observed(|| fast::advance(size)).map_or_else(|| slowly(size), NonNull::as_ptr)
    }
    #[inline(never)]
    fn medium(size: usize, slowly: impl FnOnce(usize) -> *mut u8) -> *mut u8 {
        unless_observed(|| fast::reuse_medium(size))
            .map_or_else(|| run(size, slowly), NonNull::as_ptr)
    }
    #[inline(never)]
    fn run(size: usize, slowly: impl FnOnce(usize) -> *mut u8) -> *mut u8 {
        unless_observed(|| fast::cut_medium(size)).map_or_else(|| slowly(size), NonNull::as_ptr)
    }
    if size.wrapping_sub(1) < SMALL_MAX {
        fast::allocate(size).map_or_else(|| small(size, slowly), NonNull::as_ptr)
    } else {
        medium(size, slowly)
    }
}

/// # Safety
/// If `block` is a live block, its user must be done with it.
#[inline(always)]
pub unsafe fn free(block: *mut u8, slowly: impl FnOnce(*mut u8)) {
    #[inline(never)]
    unsafe fn medium(block: *mut u8, lead: Lead, slowly: impl FnOnce(*mut u8)) {
        // SAFETY: the caller's promise.
        unsafe {
            if debug::is_on() && debug::must_see(block, lead.is_medium()) {
                slowly(block);
            } else if !lead.is_medium() {
                small(block, lead, slowly);
            } else if !lead.keep_medium(block) {
                slowly(block);
            }
        }
    }
    #[inline(never)]
    unsafe fn small(block: *mut u8, lead: Lead, slowly: impl FnOnce(*mut u8)) {
        // SAFETY: the caller's promise.
        if !unsafe { lead.free_small(block) } {
            slowly(block);
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match fast::free(block) {
            Ok(()) => {}
            Err(Some(lead)) => medium(block, lead, slowly),
            Err(None) => slowly(block),
        }
    }
}
