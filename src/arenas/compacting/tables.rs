//! Containers whose pages go back to the kernel as soon as they shrink. Left to the heap, what a
//! pass discards would stay resident, and undo much of what the pass has gained.

use core::alloc::Layout;
use core::hash::Hash;
use core::ops::Range;
use core::ptr::{self, NonNull};

use allocator_api2::alloc::{AllocError, Allocator};
use foldhash::fast::FixedState;

use crate::arenas::Refusal;
use crate::heap;
use crate::sys::os;
use crate::tuning::KIB;

/// What a step releases at a time. Under half as much is not worth a system call.
pub const PIECE: usize = 64 * KIB;

pub type Vec<T> = allocator_api2::vec::Vec<T, Tables>;
pub type Zeros = allocator_api2::boxed::Box<[u64], Tables>;
pub type Map<K, V> = hashbrown::HashMap<K, V, FixedState, Tables>;

#[derive(Clone, Copy, Default)]
pub struct Tables;

// SAFETY: the heap's blocks are valid until they are freed, through any `Tables`.
unsafe impl Allocator for Tables {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        // Zeroed blocks get no huge pages, which would make the room for growth resident.
        let block = heap::allocate_aligned_zeroed(layout.size(), layout.align());
        NonNull::new(ptr::slice_from_raw_parts_mut(block, layout.size())).ok_or(AllocError)
    }

    fn allocate_zeroed(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        self.allocate(layout)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller passes a live block from `allocate`.
        unsafe {
            release(block.addr().get()..block.addr().get() + layout.size());
            heap::free(block.as_ptr());
        }
    }
}

/// Gives the whole pages of `range` to the kernel, if there are enough of them.
///
/// # Safety
/// The range is the caller's, and its contents are unwanted.
unsafe fn release(range: Range<usize>) {
    let pages = os::inner(range, os::page_size());
    // SAFETY: the caller's promise.
    _ = pages.len() >= PIECE / 2 && unsafe { os::release(pages) };
}

/// Words that take no memory until they are written.
pub fn zeros(length: usize) -> Result<Zeros, Refusal> {
    let words = Zeros::try_new_zeroed_slice_in(length, Tables).map_err(exhausted)?;
    // SAFETY: zero is a valid word.
    let mut words = unsafe { words.assume_init() };
    release_zeros(&mut words);
    Ok(words)
}

/// Releases the pages of `words`, which are all zero.
pub fn release_zeros(words: &mut [u64]) {
    let Range { start, end } = words.as_mut_ptr_range();
    // SAFETY: they are ours, and read as zero again.
    unsafe { release(start.addr()..end.addr()) }
}

/// Releases the pages of a `part` of the room after the end of `list`.
pub fn release_spare<T>(list: &mut Vec<T>, part: Range<usize>) {
    let Range { start, end } = list.spare_capacity_mut()[part].as_mut_ptr_range();
    // SAFETY: that part of the list's block holds nothing.
    unsafe { release(start.addr()..end.addr()) }
}

/// Shortens `list`, and releases the pages that the rest took.
pub fn truncate<T>(list: &mut Vec<T>, length: usize) {
    let dropped = list.len() - length;
    list.truncate(length);
    release_spare(list, 0..dropped);
}

/// Moves a mostly empty `map` to a smaller block, if one can be had.
pub fn shrink<K: Eq + Hash, V>(map: &mut Map<K, V>) {
    let mut smaller = Map::default();
    if map.allocation_size() / size_of::<(K, V)>() > 8 * map.len() + 64
        && smaller.try_reserve(map.len()).is_ok()
    {
        map.drain().for_each(|(key, value)| _ = smaller.insert(key, value));
        *map = smaller;
    }
}

pub fn exhausted<E>(_: E) -> Refusal {
    Refusal::Exhausted
}
