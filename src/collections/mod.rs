//! Intrusive containers over metadata. None of them allocates or locks.

pub mod bins;
pub mod list;
pub mod roster;
