//! The kernel and the clock, as tests see them.

pub use super::clock::now;
pub use super::syscall::call;
