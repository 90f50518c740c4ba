//! Helps a cache to move its blocks out of sparse slabs, so that those can be released.

use super::gate::{self, Block};
use super::{allocate, free};

/// Whether `block` is in a slab that is under half full, and that no thread is filling.
///
/// # Safety
/// `block` must not be freed meanwhile.
pub unsafe fn should_move(block: *const u8) -> bool {
    matches!(gate::expect_live(block as usize, "tide_should_move"), Block::Small(slab, _) if slab.is_sparse())
}

/// Moves `block` to the slab that this thread is filling, if that helps, and returns its address.
///
/// # Safety
/// The block's user must go on with the pointer returned.
pub unsafe fn relocate(block: *mut u8) -> *mut u8 {
    let found = gate::expect_live(block as usize, "tide_move");
    let Block::Small(slab, _) = found else { return block };
    let moved = if slab.is_sparse() { allocate(slab.size()) } else { core::ptr::null_mut() };
    if moved.is_null() {
        return block;
    }
    // SAFETY: two distinct live blocks of this size.
    unsafe { core::ptr::copy_nonoverlapping(block, moved, slab.size()) };
    free::release(block as usize, found);
    moved
}
