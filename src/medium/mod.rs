//! Blocks above 1 KiB and below 128 KiB, cut to fit from regions, so that all sizes share free space.
//!
//! Nothing is stored in or beside a block. No two blocks start in the same KiB, so a side table has
//! one *cell* per KiB. A block's cell also says how much is free before it, and the cell at its end
//! is that of the *gap* or the block that follows, so freeing merges with both neighbours.
//!
//! Any thread may split and merge under the lock of the region's heap, and only try-locks a
//! second one. Each thread's cache of recently freed blocks, and its run, skip the lock.

mod cache;
pub mod cell;
mod gaps;
mod heap;
mod inbox;
mod reuse;
mod run;
mod transfer;

pub use cache::Cache;
pub use cell::Block;
pub use heap::{MAX_ALIGNMENT, MediumHeap, resize};
