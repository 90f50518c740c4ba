//! Puts off purging scattered pages while the arena's blocks are being freed.
//!
//! Freeing in random order empties pages one at a time. Each would cost a system call, and an
//! interrupt on every core that runs another thread, although its neighbours are about to follow.
//! So such *scraps* may wait, fewer and fewer of them, until seven eighths of what was built have
//! been freed, or until a sweep finds that the freeing has stopped.

use crate::sys::field::Field;
use crate::tuning::TEARDOWN_DIVISOR;

/// Live bytes after the last teardown, at their height since, and at the last sweep.
static BASE: Field<usize> = Field::zero();
static HEIGHT: Field<usize> = Field::zero();
static SWEPT: Field<usize> = Field::zero();

pub fn observe(live: usize) {
    if live > HEIGHT.get() {
        HEIGHT.set(live);
    }
}

/// The bytes of scraps that may wait.
pub fn tolerance(live: usize) -> usize {
    let (built, left) = extents(live);
    (2 * left.saturating_sub(built / TEARDOWN_DIVISOR)).min(built.saturating_sub(left))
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
