//! Blocks of 128 KiB and more, in mapped regions that they share.
//!
//! A region is a chain of *extents* in address order, each a block or a free range. Free ranges
//! merge and are reused, so holes cost no kernel mapping. A block that `realloc` keeps growing gets
//! a region to itself, which `mremap` extends without a copy.
//!
//! One lock guards it all, since resident pages must serve whichever thread needs them next. It is
//! open while the kernel clears, moves or releases pages, and a thread that keeps reusing blocks
//! leases them and does not take it.

mod allocate;
mod audit;
pub mod extent;
mod free;
mod heap;
mod huge;
mod lease;
mod map;
mod purge;
mod resize;
mod zero;

pub use allocate::allocate;
pub use audit::{high_water, recover_after_fork, report, verify};
pub use extent::Extent;
pub use free::free;
pub use lease::Tenant;
pub use map::{live_at, was_freed};
pub use purge::{purge, unmap_unused};
pub use resize::resize;
