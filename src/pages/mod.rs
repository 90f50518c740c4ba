//! Address space and resident memory, for the three size ranges above.
//!
//! The arena is made of 2 MiB *chunks*, each of 32 *granules* of 64 KiB. A run of granules in use
//! is a *span*. A free page that is still resident is *idle*; one that is not is *clean*.
//!
//! Lock order: a heap's lock, then the nursery's, then the page heap's or the large blocks', then
//! the metadata pool's.

pub mod address_map;
pub mod chunk;
pub mod custody;
pub mod holdings;
pub mod ledger;
pub mod lookup;
pub mod metadata;
pub mod page_heap;
pub mod policy;
mod queue;
pub mod residence;
pub mod source;
pub mod span;
mod teardown;
