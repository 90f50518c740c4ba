//! The C allocation functions. Their contracts are the C standard's and glibc's.

use super::startup;
use allocator::api::{c, front};
use allocator::debug::Call;
use allocator::heap::fast;
use core::ffi::{c_int, c_void};

/// Exports one body under several names. An alias must not call the public name, because wrappers
/// of that name call the alias.
macro_rules! export {
    ($name:ident $(, $alias:ident)*; $signature:tt $(-> $result:ty)? $body:block) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name $signature $(-> $result)? $body
        export!($($alias),*; $signature $(-> $result)? $body);
    };
    (; $($rest:tt)*) => {};
}
pub(super) use export;

#[inline(never)]
extern "C" fn malloc_slowly(size: usize) -> *mut c_void {
    startup::ensure();
    c::malloc(size)
}

#[inline(never)]
unsafe extern "C" fn free_slowly(block: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { c::free(block, Call::Free) }
}

/// Null, which is common, goes no further.
macro_rules! free_inline {
    ($block:expr, $slowly:ident) => {
        front::free($block.cast(), |block| {
            if !block.is_null() {
                $slowly(block.cast())
            }
        })
    };
}
pub(super) use free_inline;

#[inline(never)]
extern "C" fn calloc_slowly(count: usize, size: usize) -> *mut c_void {
    startup::ensure();
    c::calloc(count, size)
}

#[inline(never)]
unsafe extern "C" fn resize(block: *mut c_void, size: usize) -> *mut c_void {
    startup::ensure();
    // SAFETY: the caller's promise.
    unsafe { c::realloc(block, size) }
}

#[inline(always)]
fn allocate_inline(size: usize) -> *mut c_void {
    front::allocate(size, |size| malloc_slowly(size).cast()).cast()
}

#[inline(always)]
pub(super) fn try_aligned(alignment: usize, size: usize) -> Option<*mut c_void> {
    let block = alignment.is_power_of_two().then(|| fast::allocate_aligned(size, alignment))??;
    Some(block.as_ptr().cast())
}

#[inline(never)]
fn started<T>(slow: fn(usize, usize) -> T, alignment: usize, size: usize) -> T {
    startup::ensure();
    slow(alignment, size)
}

pub(super) extern "C" fn allocate_pages(size: usize) -> *mut c_void {
    startup::ensure();
    c::pvalloc(size)
}

export!(malloc, __libc_malloc; (size: usize) -> *mut c_void { allocate_inline(size) });

export!(free, __libc_free; (block: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { free_inline!(block, free_slowly) }
});

export!(calloc, __libc_calloc; (count: usize, size: usize) -> *mut c_void {
    (count.checked_mul(size).and_then(fast::allocate_zeroed))
        .map_or_else(|| calloc_slowly(count, size), |block| block.as_ptr().cast())
});

export!(realloc, __libc_realloc; (block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    if block.is_null() { allocate_inline(size) } else { unsafe { resize(block, size) } }
});

export!(memalign, __libc_memalign; (alignment: usize, size: usize) -> *mut c_void {
    try_aligned(alignment, size).unwrap_or_else(|| started(c::memalign, alignment, size))
});

export!(aligned_alloc; (alignment: usize, size: usize) -> *mut c_void {
    try_aligned(alignment, size).unwrap_or_else(|| started(c::aligned_alloc, alignment, size))
});

export!(posix_memalign; (out: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    let block = (alignment >= size_of::<usize>()).then(|| try_aligned(alignment, size)).flatten();
    match block.map_or_else(|| started(c::posix_memalign, alignment, size), Ok) {
        Ok(block) => {
            // SAFETY: the caller passes a place for the result.
            unsafe { out.write(block) };
            0
        }
        Err(error) => error,
    }
});

export!(valloc, __libc_valloc; (size: usize) -> *mut c_void {
    startup::ensure();
    c::valloc(size)
});

export!(pvalloc; (size: usize) -> *mut c_void { allocate_pages(size) });

export!(malloc_usable_size; (block: *mut c_void) -> usize {
    // SAFETY: the caller's promise.
    unsafe { c::malloc_usable_size(block) }
});

// Older libcs and the sanitizers lack the names below, so these may be bound to us while `malloc`
// is not. They go through the public names.

#[unsafe(no_mangle)]
pub unsafe extern "C" fn reallocarray(
    block: *mut c_void,
    count: usize,
    size: usize,
) -> *mut c_void {
    #[unsafe(naked)]
    unsafe extern "C" fn public_realloc(block: *mut c_void, size: usize) -> *mut c_void {
        jump_to!("realloc")
    }
    // SAFETY: the caller's promise. No allocator can serve the saturated size.
    unsafe { public_realloc(block, count.saturating_mul(size)) }
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
pub unsafe extern "C" fn cfree(block: *mut c_void) {
    jump_to!("free")
}

/// C23's `free` for a block from `malloc`, `calloc` or `realloc` of `size` bytes.
#[unsafe(no_mangle)]
#[unsafe(naked)]
pub unsafe extern "C" fn free_sized(block: *mut c_void, size: usize) {
    jump_to!("free")
}

/// C23's `free` for a block from `aligned_alloc(alignment, size)`.
#[unsafe(no_mangle)]
#[unsafe(naked)]
pub unsafe extern "C" fn free_aligned_sized(block: *mut c_void, alignment: usize, size: usize) {
    jump_to!("free")
}
