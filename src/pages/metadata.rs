//! Memory for our own records. It is mapped between margins, so that no overflow reaches it,
//! and is never unmapped, so that references to it are `'static`.

use crate::sys::field::{Field, Link, Zeroed};
use crate::sys::lock::Lock;
use crate::sys::os::{self, align_up};
use crate::tuning::{KIB, MIB};
use core::ops::Range;

/// The unused end of the newest mapping.
static UNUSED: Lock<Range<usize>> = Lock::new(0..0);
/// Bytes handed out so far.
pub static ALLOCATED: Field<usize> = Field::zero();
/// The newest mapping. Each starts with its own end and the one before it, for the census.
pub static NEWEST: Link<[usize; 2]> = Link::none();

pub fn allocate<T: Zeroed>() -> Option<&'static T> {
    let address = allocate_bytes(size_of::<T>(), align_of::<T>())?;
    // SAFETY: the bytes are zero, aligned, handed out once and never unmapped.
    Some(unsafe { &*(address as *const T) })
}

/// Zeroed bytes, for a record that zeros alone do not make valid.
pub fn allocate_bytes(size: usize, alignment: usize) -> Option<usize> {
    let mut unused = UNUSED.lock_global();
    if align_up(unused.start, alignment) + size > unused.end {
        let needed = align_up(alignment.max(16) + size, os::page_size());
        let generous = align_up((ALLOCATED.get() / 4).clamp(512 * KIB, 16 * MIB), 64 * KIB);
        *unused = [generous.max(needed), needed].into_iter().find_map(map_between_margins)?;
        // SAFETY: the mapping is new and is never unmapped.
        let head = unsafe { &mut *(unused.start as *mut [usize; 2]) };
        *head = [unused.end, NEWEST.address() as usize];
        NEWEST.set(Some(head));
        unused.start += 16;
    }
    let start = align_up(unused.start, alignment);
    unused.start = start + size;
    ALLOCATED.update(|total| total + size);
    Some(start)
}

/// The kernel may put a large block right beside any mapping. An overflow then lands in a page that
/// nothing uses; making it inaccessible would cost a system call and one of the process's mappings.
fn map_between_margins(length: usize) -> Option<Range<usize>> {
    let start = os::map(length + 2 * os::page_size())? + os::page_size();
    Some(start..start + length)
}

/// # Safety
/// As for [`Lock::recover`].
pub unsafe fn recover_after_fork() {
    // SAFETY: the caller's promise.
    unsafe { UNUSED.recover(|unused| *unused = 0..0) };
}
