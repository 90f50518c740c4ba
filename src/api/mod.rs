//! The allocator's interfaces. Each entry point is the `front`, and else one slow function here.

pub mod c;
pub mod front;
pub mod global;
pub mod info;
pub mod startup;
