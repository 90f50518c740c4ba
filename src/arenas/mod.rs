//! Purpose-built allocators on top of the heap.
//!
//! What the family shares is written once: [`Account`] counts bytes against a budget, [`registry`]
//! names each allocator and lists it for statistics, [`backing`] supplies memory from the caller's
//! buffer or the heap, and [`loans`] makes blocks visible to the checking mode.
//!
//! An allocator belongs to one thread at a time, except for a shared [`Pool`]. Addresses are
//! integers with exposed provenance, as they are in `include/tidemalloc_inline.h`, which bumps
//! and pops on the leading fields of [`Arena`], [`Pool`] and [`ClassPool`].

mod arena;
mod backing;
mod buddy;
mod class_pool;
mod compacting;
mod free_list;
mod loans;
mod marks;
mod pairs;
mod pool;
pub mod registry;
mod request;
mod storage;

pub use crate::accounts::{Account, AllocatorUsage};
pub use arena::Arena;
pub use buddy::Buddy;
pub use class_pool::ClassPool;
pub use compacting::{BlockHandle, CompactingHeap};
pub use marks::ArenaMark;
pub use pairs::{DoubleFrame, DoubleStack};
pub use pool::Pool;
pub use request::{AllocatorOptions, Refusal, Request, Settings};
