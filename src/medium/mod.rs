//! Blocks above 1 KiB and below 128 KiB, cut to fit from regions, so that all sizes share free space.
//!
//! Nothing is stored in or beside a block. No two blocks start in the same KiB, so a side table has
//! one *cell* per KiB, and a block's cell also describes the *gap* that follows it. Freeing a block
//! adds it and its gap to the gap before, which is the merge with both neighbours.
//!
//! Any thread may split and merge under the lock of the region's heap, and only try-locks a
//! second one. Each thread's cache of recently freed blocks skips the lock.

mod cache;
pub mod cell;
mod gaps;
mod heap;
mod inbox;
mod reuse;
mod transfer;

pub use cell::Cell;
pub use heap::{MAX_ALIGNMENT, MediumHeap, resize};
