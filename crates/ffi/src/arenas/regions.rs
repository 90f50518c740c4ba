//! The buddy allocator and the compacting heap.

use core::ffi::c_void;

use allocator::arenas::registry::destroy;
use allocator::arenas::{AllocatorOptions, BlockHandle, Buddy, CompactingHeap, Request};

use super::{block, create, pointer, set_errno};

/// Power-of-two blocks, from 16 bytes, that split and merge. For one thread at a time.
pub struct tide_buddy(Buddy);

/// Blocks that are reached by handles, and so can slide together. For one thread at a time.
pub struct tide_compacting_heap(CompactingHeap);

/// The region is the buffer, or else `budget` bytes of the heap. One of them must be given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_buddy_create(options: Option<&AllocatorOptions>) -> *mut tide_buddy {
    create(options, Buddy::create)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_buddy_destroy(buddy: *mut tide_buddy) {
    // SAFETY: the C contract.
    unsafe { destroy::<Buddy>(buddy.cast()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_buddy_allocate(
    buddy: *mut tide_buddy,
    size: usize,
    alignment: usize,
) -> *mut c_void {
    // SAFETY: the C contract.
    block(size, alignment, |request| unsafe { &*buddy }.0.allocate(request))
}

/// NULL is ignored. Any other pointer that is not a live block aborts with a report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_buddy_free(buddy: *mut tide_buddy, block: *mut c_void) {
    // SAFETY: the C contract.
    unsafe { (*buddy).0.free(block.expose_provenance()) }
}

/// Frees every block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_buddy_reset(buddy: *mut tide_buddy) {
    // SAFETY: the C contract.
    unsafe { &*buddy }.0.reset();
}

/// The region is the buffer, or else `budget` bytes of the heap. One of them must be given, and
/// be less than 32 GiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_compacting_create(
    options: Option<&AllocatorOptions>,
) -> *mut tide_compacting_heap {
    create(options, CompactingHeap::create)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_compacting_destroy(heap: *mut tide_compacting_heap) {
    // SAFETY: the C contract.
    unsafe { destroy::<CompactingHeap>(heap.cast()) }
}

/// Fails with an `id` of zero and sets errno. It never moves a block, so it may succeed after
/// compaction.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_compacting_allocate(
    heap: *mut tide_compacting_heap,
    size: usize,
    alignment: usize,
) -> BlockHandle {
    // SAFETY: the C contract.
    let heap = &unsafe { &*heap }.0;
    let handle = Request::new(size, alignment).and_then(|request| heap.allocate(request));
    handle.map_err(set_errno).unwrap_or_default()
}

/// A zero handle is ignored. A stale handle or a pinned block aborts with a report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_compacting_free(
    heap: *mut tide_compacting_heap,
    handle: BlockHandle,
) {
    // SAFETY: the C contract.
    unsafe { &*heap }.0.free(handle);
}

/// Holds the block in place and returns its address, or NULL with ESTALE for a stale handle. Pins
/// nest, up to 65535.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_compacting_pin(
    heap: *mut tide_compacting_heap,
    handle: BlockHandle,
) -> *mut c_void {
    // SAFETY: the C contract.
    pointer(unsafe { &*heap }.0.pin(handle))
}

/// Undoes one pin. After the last, the address must not be used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_compacting_unpin(
    heap: *mut tide_compacting_heap,
    handle: BlockHandle,
) {
    // SAFETY: the C contract.
    unsafe { &*heap }.0.unpin(handle);
}

/// Slides unpinned blocks down, as memmove would, and returns freed pages to the kernel. One step
/// moves at most `budget` bytes, or one block if that is larger. Returns true if work remains.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_compacting_step(
    heap: *mut tide_compacting_heap,
    budget: usize,
) -> bool {
    // SAFETY: the C contract.
    unsafe { &*heap }.0.compact(budget)
}

/// Frees every block, pinned or not. Every handle becomes stale.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tide_compacting_reset(heap: *mut tide_compacting_heap) {
    // SAFETY: the C contract.
    unsafe { &*heap }.0.reset();
}
