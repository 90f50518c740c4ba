//! Counts of the events that limit scaling. They exist only with the `counters` feature.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub enum Event {
    /// Any lock was taken.
    Lock,
    /// That lock is one that all threads share.
    GlobalLock,
    /// A write to a cache line that another thread uses, a lock's aside.
    SharedWrite,
    SystemCall,
}

static COUNTS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

#[inline(always)]
pub fn count(event: Event) {
    if cfg!(feature = "counters") {
        COUNTS[event as usize].fetch_add(1, Relaxed);
    }
}

/// Prints the counts on standard error.
pub fn report() {
    let [locks, global, shared, calls] = COUNTS.each_ref().map(|count| count.load(Relaxed));
    super::report::warn(format_args!(
        "counters locks={locks} global_locks={global} shared_writes={shared} system_calls={calls}"
    ));
}
