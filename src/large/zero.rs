//! Clears a large block for `calloc`, touching as little as possible.
//!
//! Clean pages are zero already. Idle pages may be dirty, or may never have been touched: writing
//! to those would make a sparse table resident, and releasing dirty ones would make a loop fault.

use crate::pages::residence::RELEASE_FAILED;
use crate::sys::os;
use crate::tuning::MIB;
use core::ops::Range;

/// Stale pages are judged in pieces of this size, by this many samples each.
const PIECE: usize = 8 * MIB;
const SAMPLES: usize = 4;

/// `stale` spans the pages of `block` that were idle.
///
/// # Safety
/// The caller must have `block` to itself.
pub(super) unsafe fn clear(block: Range<usize>, stale: Option<Range<usize>>) {
    let distrusts_clean = RELEASE_FAILED.get();
    let Some(stale) = (if distrusts_clean { Some(block) } else { stale }) else { return };
    for start in stale.clone().step_by(PIECE) {
        let piece = start..stale.end.min(start + PIECE);
        // SAFETY: the caller's promise, for all three.
        unsafe {
            let prefers_release = piece.len() >= MIB && is_sparse(&piece);
            if !(prefers_release && os::release(piece.clone())) {
                (piece.start as *mut u8).write_bytes(0, piece.len());
            }
        }
    }
}

/// Whether most of a few pages spread over `piece` are zero.
///
/// # Safety
/// The caller must have `piece` to itself.
unsafe fn is_sparse(piece: &Range<usize>) -> bool {
    let page = os::page_size();
    let zero_pages = (0..SAMPLES).filter(|sample| {
        let start = os::align_down(piece.start + piece.len() / 61 * (7 + 15 * sample), page);
        // SAFETY: a whole page of the piece.
        unsafe { core::slice::from_raw_parts(start as *const u64, page / 8) }
            .iter()
            .all(|&word| word == 0)
    });
    zero_pages.count() > SAMPLES / 2
}
