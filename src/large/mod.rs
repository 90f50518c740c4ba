//! Blocks of 128 KiB and more, in mapped regions that they share.
//!
//! A region is a chain of *extents* in address order, each a block or a free range. Free ranges
//! merge and are reused, so holes cost no kernel mapping. A block that `realloc` keeps growing gets
//! a region to itself, which `mremap` extends without a copy.
//!
//! One lock guards it all: resident pages must serve whichever thread needs them next, and filling
//! a large block takes a hundred times as long as allocating it.

pub mod extent;
mod heap;
mod huge;
mod map;
mod resize;
mod zero;

pub use extent::Extent;
pub use heap::{
    allocate, free, high_water, purge, recover_after_fork, report, unmap_unused, verify,
};
pub use map::{live_at, was_freed};
pub use resize::resize;
