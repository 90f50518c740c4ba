//! Puts off purging while the arena's blocks are being freed.
//!
//! A heap that dips, as after a garbage collection, is about to need its pages again. And freeing in
//! random order empties pages one at a time: each such *scrap* would cost a system call, and an
//! interrupt on every core that runs another thread, although its neighbours are about to follow.
//! So idle pages may wait, fewer and fewer of them, until most of what was built has been freed, or
//! until a sweep finds that the freeing has stopped.

use crate::sys::field::Field;
use crate::tuning::{DIP_DIVISOR, TEARDOWN_DIVISOR};

/// Live bytes after the last teardown, at their height since, and at the last sweep.
static BASE: Field<usize> = Field::zero();
static HEIGHT: Field<usize> = Field::zero();
static SWEPT: Field<usize> = Field::zero();

pub fn observe(live: usize) {
    if live > HEIGHT.get() {
        HEIGHT.set(live);
    }
}

/// The idle bytes that may wait, of which `scraps` are scattered.
pub fn tolerance(live: usize, scraps: usize) -> usize {
    let (built, left) = extents(live);
    let until = |divisor: usize| 3 * left.saturating_sub(built / divisor);
    until(DIP_DIVISOR).max(scraps.min(until(TEARDOWN_DIVISOR))).min(built.saturating_sub(left))
}

pub fn review(live: usize, has_slept: bool) {
    let (built, left) = extents(live);
    if has_slept || live + built / 64 >= SWEPT.get() {
        if 2 * left <= built {
            BASE.set(live);
        }
        HEIGHT.set(live);
    }
    SWEPT.set(live);
}

/// What was built since the last teardown, and what is left of it.
fn extents(live: usize) -> (usize, usize) {
    (HEIGHT.get().saturating_sub(BASE.get()), live.saturating_sub(BASE.get()))
}
