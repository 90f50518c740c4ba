//! Blocks of 128 KiB and more, in mapped regions that they share.
//!
//! A region is a chain of *extents* in address order, each a block or a free range. Free ranges
//! merge and are reused, so holes cost no kernel mapping. A block that `realloc` keeps growing gets
//! a region to itself, which `mremap` extends without a copy.
//!
//! Each region belongs to a *shard*, whose lock guards it. The lock is open while the kernel clears,
//! moves or releases pages, and a thread that keeps reusing blocks leases them and does not take it.
//! Resident pages serve whichever thread needs them next, in any shard.

mod allocate;
mod audit;
mod books;
pub mod extent;
mod free;
mod heap;
mod huge;
mod lease;
mod map;
mod purge;
mod resize;
mod shard;
mod zero;

pub use allocate::allocate;
pub use audit::{high_water, recover_after_fork, report, reported_idle, verify};
pub use extent::Extent;
pub use free::free;
pub use lease::Tenant;
pub use map::{live_at, was_freed};
pub use purge::{purge, unmap_unused};
pub use resize::resize;
#[cfg(test)]
pub use shard::are_several as has_several_shards;
