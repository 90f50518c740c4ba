//! Blocks of up to 1 KiB, in slabs without headers.
//!
//! Nothing is stored in a free block: a slab's record has one bit per slot. That gives address-order
//! reuse, double-free detection, and the freedom to release pages inside a slab.
//!
//! | State | Slots are taken by | Frees by its heap's thread | Other heaps |
//! |---|---|---|---|
//! | Current | the cursor, with no lock | fast path | may purge pages freed remotely, or take the cursor from a stopped thread |
//! | Listed or Full, open | nobody | fast path | may purge or release it |
//! | Listed or Full, sealed | nobody | reopen it, under the lock | may also take it |
//!
//! A heap's lock guards every change of state. A second heap is only ever try-locked.

pub mod bitmap;
mod central;
mod countdown;
mod cursor;
mod heap;
mod meter;
pub mod nursery;
mod refill;
mod remote;
mod settle;
pub mod slab;
mod sleeper;
mod spares;
mod survey;

pub use cursor::{Cursors, NO_CURSORS, SizeClass};
pub use heap::SmallHeap;
pub use meter::Meter;
pub use remote::Outbox;
pub use slab::{Slab, Slot};

/// `bitmap` and `countdown` take their atomics from here, so that a model checker can supply others.
use core::sync::atomic;
