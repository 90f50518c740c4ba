//! The allocator as one thing: a heap for each thread, and the operations on any block.
//!
//! [`fast`] has the inlined fast paths. The functions here do everything, with or without them, and
//! return null when there is no memory. None of them touches `errno`.

mod allocate;
pub mod census;
mod defragment;
pub mod fast;
mod fork;
mod free;
mod gate;
mod reallocate;
mod reclaim;
mod registry;
mod succession;
mod sweep;
pub mod thread;
mod verify;

pub(crate) use allocate::small_size_for;
pub use allocate::{allocate, allocate_aligned, allocate_aligned_zeroed, allocate_zeroed};
pub use census::{Statistics, statistics};
pub use defragment::{relocate, should_move};
pub use fork::{REPAIR_ARENAS, install_fork_handlers};
pub use free::free;
pub use gate::{Location, check_live, locate, usable_size};
pub use reallocate::{reallocate, reallocate_aligned, reallocate_by};
pub use reclaim::{committed, set_limit, trim};
pub use thread::thread_index;
pub use verify::verify;

/// Lets the arena use the program break. Only the process's own `malloc` may.
pub fn use_program_break() {
    crate::pages::source::BREAK_IS_OURS.set(true);
}
