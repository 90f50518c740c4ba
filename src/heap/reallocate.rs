//! Resizing: in place where the block's size range allows it, and by a copy otherwise.

use super::allocate::{IMPOSSIBLE, allocate_aligned};
use super::gate::{self, Block};
use super::reclaim::{self, Cause};
use super::{fast, free};
use crate::large;
use crate::medium::{self, cell::units_for};
use crate::sys::os;
use crate::tuning::{LARGE_MIN, QUANTUM, SMALL_MAX};

/// Resizes a block to `size`, which is not zero. On failure it returns null and changes nothing.
///
/// # Safety
/// The block's user must give up the old pointer on success.
#[inline]
pub unsafe fn reallocate(block: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { reallocate_aligned(block, size, QUANTUM) }
}

/// `reallocate` for a block that has, and must keep, a power-of-two `alignment`.
///
/// # Safety
/// As for `reallocate`.
#[inline]
pub unsafe fn reallocate_aligned(block: *mut u8, size: usize, alignment: usize) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { reallocate_by(block, size, alignment, allocate_aligned) }
}

/// `reallocate_aligned`, with the function to call if the fast path has no new block.
///
/// # Safety
/// As for `reallocate`.
#[inline(always)]
pub unsafe fn reallocate_by(
    block: *mut u8,
    size: usize,
    alignment: usize,
    mut allocate_aligned: impl FnMut(usize, usize) -> *mut u8,
) -> *mut u8 {
    let found = gate::expect_live(block as usize, "realloc");
    let old_size = found.size();
    let in_place = match found {
        Block::Small(..) => fits_slot(old_size, size).then_some(block),
        _ => resize(found, block, size, alignment),
    };
    if let Some(block) = in_place {
        return block;
    }
    let roomy = with_headroom(old_size, size);
    let moved = (alignment <= QUANTUM)
        .then(|| fast::allocate(roomy))
        .flatten()
        .map_or_else(|| allocate_aligned(roomy, alignment), |moved| moved.as_ptr());
    let moved =
        if moved.is_null() && roomy != size { allocate_aligned(size, alignment) } else { moved };
    if moved.is_null() {
        // A smaller block is not worth failing for. And the failure has reclaimed all that it could,
        // which may be room enough to grow in place.
        return if size <= old_size {
            block
        } else {
            resize(found, block, size, alignment).unwrap_or(moved)
        };
    }
    // SAFETY: two distinct live blocks, each at least this long.
    unsafe { core::ptr::copy_nonoverlapping(block, moved, old_size.min(size)) };
    free::release(block as usize, found);
    moved
}

/// Whether a small block stays where it is.
#[inline(always)]
fn fits_slot(slot: usize, size: usize) -> bool {
    size <= slot && size + QUANTUM > slot / 2
}

/// A block that grows by small steps would be copied at each, so it gets room for the next ones.
#[inline(always)]
fn with_headroom(old_size: usize, size: usize) -> usize {
    if size <= old_size || size >= LARGE_MIN {
        return size;
    }
    let share = if old_size <= SMALL_MAX { old_size / 2 } else { old_size / 4 };
    size.max((old_size + share).min(LARGE_MIN - 1))
}

#[inline(never)]
fn resize(found: Block, block: *mut u8, size: usize, alignment: usize) -> Option<*mut u8> {
    let old_size = found.size();
    let (address, cause) = match found {
        Block::Medium(_, found) if (SMALL_MAX + 1..LARGE_MIN).contains(&size) => {
            if size <= old_size && size >= old_size - old_size / 4 {
                return Some(block);
            }
            let with_room = if size > old_size {
                size.max(old_size + old_size / 8).min(LARGE_MIN)
            } else {
                size
            };
            medium::resize(found, units_for(size)..=units_for(with_room))?;
            (block as usize, Cause::ArenaGrowth)
        }
        Block::Large(extent)
            if (LARGE_MIN..IMPOSSIBLE).contains(&size) && alignment <= os::page_size() =>
        {
            (large::resize(extent, size)?, Cause::LargeGrowth)
        }
        _ => return None,
    };
    reclaim::if_over_budget(
        if size < old_size { Cause::Free } else { cause },
        size.abs_diff(old_size),
    );
    Some(address as *mut u8)
}
