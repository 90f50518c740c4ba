//! Pools of one size and of sixteen.

use core::ffi::c_void;

use allocator::arenas::registry::destroy;
use allocator::arenas::{AllocatorOptions, ClassPool, Pool, Request};

use super::{block, create, pointer};

/// Blocks of one size, without headers. For one thread at a time, unless it was created shared.
pub struct tide_pool(Pool);

/// Blocks of up to 128 bytes from sixteen lists, and larger ones from the heap. For one thread at
/// a time.
pub struct tide_class_pool(ClassPool);

/// A block takes `size` bytes, and at least 8, rounded up to the alignment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_pool_create(
    options: Option<&AllocatorOptions>,
    size: usize,
    alignment: usize,
) -> *mut tide_pool {
    create(options, |settings| Pool::create(settings, Request::new(size, alignment)?, false))
}

/// A pool in which any threads may allocate and free at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_pool_create_shared(
    options: Option<&AllocatorOptions>,
    size: usize,
    alignment: usize,
) -> *mut tide_pool {
    create(options, |settings| Pool::create(settings, Request::new(size, alignment)?, true))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_pool_destroy(pool: *mut tide_pool) {
    // SAFETY: the C contract.
    unsafe { destroy::<Pool>(pool.cast()) }
}

/// tide_pool_allocate (in tidemalloc_inline.h) as a call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_pool_allocate_slow(pool: *mut tide_pool) -> *mut c_void {
    #[inline(never)]
    fn uncached(pool: &Pool) -> *mut c_void {
        pointer(pool.allocate())
    }
    // SAFETY: the C contract.
    let pool = &unsafe { &*pool }.0;
    pool.allocate_cached().map_or_else(|| uncached(pool), core::ptr::with_exposed_provenance_mut)
}

/// NULL is ignored. A pointer that is no block of the pool aborts with a report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_pool_free(pool: *mut tide_pool, block: *mut c_void) {
    // SAFETY: the C contract.
    unsafe { (*pool).0.free(block.expose_provenance()) }
}

/// Like tide_pool_free, but returns false for a pointer that lies outside the pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_pool_try_free(pool: *mut tide_pool, block: *mut c_void) -> bool {
    // SAFETY: the C contract.
    unsafe { (*pool).0.try_free(block.expose_provenance()) }
}

/// Frees every block, and keeps the memory for reuse. No other thread may be using the pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_pool_reset(pool: *mut tide_pool) {
    // SAFETY: the C contract.
    unsafe { (*pool).0.reset() }
}

/// The budget also covers the blocks that are passed to the heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_class_pool_create(
    options: Option<&AllocatorOptions>,
) -> *mut tide_class_pool {
    create(options, ClassPool::create)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_class_pool_destroy(pool: *mut tide_class_pool) {
    // SAFETY: the C contract.
    unsafe { destroy::<ClassPool>(pool.cast()) }
}

/// tide_class_pool_allocate (in tidemalloc_inline.h) as a call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_class_pool_allocate_slow(
    pool: *mut tide_class_pool,
    size: usize,
    alignment: usize,
) -> *mut c_void {
    // SAFETY: the C contract.
    block(size, alignment, |request| unsafe { &*pool }.0.allocate(request))
}

/// Takes the size and alignment that the block was allocated with. NULL is ignored, and a pointer
/// from elsewhere aborts with a report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_class_pool_free(
    pool: *mut tide_class_pool,
    block: *mut c_void,
    size: usize,
    alignment: usize,
) {
    // SAFETY: the C contract.
    unsafe { (*pool).0.free(block.expose_provenance(), size, alignment) }
}

/// Frees every block, and keeps the small ones' memory for reuse.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_class_pool_reset(pool: *mut tide_class_pool) {
    // SAFETY: the C contract.
    unsafe { &*pool }.0.reset();
}
