//! The machine and the kernel: system calls, thread-local storage, locks, the clock and messages.
//!
//! Nothing here allocates, changes `errno`, or calls a libc function that programs wrap.

pub mod clock;
pub mod counters;
pub mod elf;
#[cfg(any(test, fuzzing))]
pub mod fake;
pub mod field;
pub(crate) mod latch;
pub mod lock;
pub mod os;
pub mod prefetch;
pub mod report;
pub mod syscall;
pub mod tls;
