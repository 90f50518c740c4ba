//! The C interface of the purpose-built allocators.
//!
//! Every function's safety condition is its C contract: the allocator is live, and is used by one
//! thread at a time unless it is a shared pool.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod bump;
mod pools;
mod regions;

use core::ffi::c_void;
use core::ptr;

use allocator::arenas::{Account, AllocatorOptions, AllocatorUsage, Refusal, Request, Settings};
use allocator::sys::os;

#[cold]
fn set_errno(refusal: Refusal) {
    os::set_errno(match refusal {
        Refusal::Exhausted => libc::ENOMEM,
        Refusal::Invalid => libc::EINVAL,
        Refusal::Stale => libc::ESTALE,
    });
}

#[inline]
fn pointer(result: Result<usize, Refusal>) -> *mut c_void {
    ptr::with_exposed_provenance_mut(result.inspect_err(|&refusal| set_errno(refusal)).unwrap_or(0))
}

#[inline]
fn block(
    size: usize,
    alignment: usize,
    allocate: impl FnOnce(Request) -> Result<usize, Refusal>,
) -> *mut c_void {
    pointer(Request::new(size, alignment).and_then(allocate))
}

/// Makes a `T`, and returns it as the opaque C type that wraps it.
fn create<T, Opaque>(
    options: Option<&AllocatorOptions>,
    make: impl FnOnce(Settings) -> Result<*mut T, Refusal>,
) -> *mut Opaque {
    const { assert!(size_of::<T>() == size_of::<Opaque>()) };
    // SAFETY: options come only from C callers, whose contract this is.
    let settings = unsafe { Settings::new(options) };
    pointer(settings.and_then(make).map(<*mut T>::expose_provenance)).cast()
}

/// The figures of any purpose-built allocator. An arena of a double frame or stack gives those of
/// the whole. Any thread may ask.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_usage_of(any_allocator: *const c_void) -> AllocatorUsage {
    // SAFETY: every allocator begins with its account.
    unsafe { &*any_allocator.cast::<Account>() }.usage()
}
