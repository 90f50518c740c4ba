//! Statistics, profiles, the leak search and the checking mode. `docs/diagnostics.md` is the manual.
//!
//! Switched off, they cost the slow paths one test of `is_on`. Switched on, `hooks` tracks either
//! every block, with the fast paths shut, or those that `sampling` picks. Tracking a block enters
//! it in the `table`, and its call stack, from `unwind`, in the `record` that the command reads.
//!
//! Nothing here allocates from the heap that it watches: in the C library, `alloc` is `Scratch`.
//! So tracking is only begun there, and never by a Rust program's global allocator.

mod call;
mod check;
mod control;
pub mod format;
mod guard;
mod hooks;
mod kernel;
mod leaks;
mod lock;
mod modules;
pub mod proc;
mod record;
mod registers;
mod sampling;
mod scratch;
mod settings;
pub mod stats;
mod table;
mod text;
mod threads;
mod tracker;
mod unwind;

pub use call::{Call, Form, Request};
pub use control::*;
pub use hooks::{allocate, free, locate_block, must_see, reallocate, tracked_size};
pub use scratch::Scratch;
pub use settings::{OPTIONS, parse_interval};
pub use stats::ANCHOR;
pub use text::Bytes;
