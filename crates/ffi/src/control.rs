//! Our own C functions for the heap as a whole.

use allocator::debug;
use allocator::heap::{self, Location};
use allocator::sys::{os, report};
use core::ffi::{c_char, c_void};

/// The library's version, such as "1.2.3".
#[unsafe(no_mangle)]
pub extern "C" fn tide_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Whether this process's `malloc` really is tidemalloc.
#[unsafe(no_mangle)]
pub extern "C" fn tide_is_active() -> bool {
    // libc's own calls reach whichever `malloc` serves the process, however we were linked.
    os::preserving_errno(|| {
        // SAFETY: the stream is closed before its buffer goes, and libc frees what it allocated.
        unsafe {
            let mut byte = 0u8;
            let stream = libc::fmemopen((&raw mut byte).cast(), 1, c"r".as_ptr());
            let is_ours = matches!(debug::locate_block(stream as usize), Location::Live { .. });
            if !stream.is_null() {
                libc::fclose(stream);
            }
            is_ours
        }
    })
}

/// Makes allocation purge and then fail, rather than commit more than `bytes`. 0 lifts the limit.
#[unsafe(no_mangle)]
pub extern "C" fn tide_set_limit(bytes: usize) {
    heap::set_limit(bytes);
}

/// The bytes that count against the limit: pages that hold blocks, and free ones still resident.
#[unsafe(no_mangle)]
pub extern "C" fn tide_committed() -> usize {
    heap::committed()
}

/// Checks the allocator's own structures, and names the first fault on standard error.
#[unsafe(no_mangle)]
pub extern "C" fn tide_verify() -> bool {
    heap::verify().inspect_err(|fault| report::warn(format_args!("{fault}"))).is_ok()
}

/// Whether moving this block would help to empty a sparse slab. False for NULL.
///
/// # Safety
/// `block` must be NULL or a live block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_should_move(block: *const c_void) -> bool {
    // SAFETY: the caller's promise.
    is_movable(block) && unsafe { heap::should_move(block.cast()) }
}

/// Moves a block out of a sparse slab, and returns its address, which may be the same. Never fails.
///
/// # Safety
/// `block` must be NULL or a live block, and only the returned pointer may be used afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_move(block: *mut c_void) -> *mut c_void {
    // SAFETY: the caller's promise.
    if is_movable(block) { unsafe { heap::relocate(block.cast()) }.cast() } else { block }
}

fn is_movable(block: *const c_void) -> bool {
    !block.is_null() && debug::tracked_size(block.cast()).is_none()
}
