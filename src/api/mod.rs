//! The allocator's interfaces. Each entry point is a fast path, and else one slow function here.

pub mod c;
pub mod global;
pub mod info;
pub mod startup;
