//! The count of other threads' frees that a slab awaits before somebody settles it.
//!
//! Frees are counted with no lock, some time after their bits are set. Whoever settles the slab
//! reads the count, then the bitmap, and then adds to the count rather than setting it. So a free
//! may be counted twice, which brings a look forward, but is never missed.

use super::atomic::AtomicI32;
use super::atomic::Ordering::{AcqRel, Acquire, Relaxed};

#[derive(Clone, Copy)]
pub struct Countdown<'a>(pub &'a AtomicI32);

/// The count as it was before a look at the bitmap.
#[derive(Clone, Copy)]
pub struct Reading(i32);

impl Countdown<'_> {
    /// Starts afresh, forgetting frees that race with it. Only for a current slab, whose owner
    /// will look at it again in any case.
    #[inline(always)]
    pub fn restart(self, frees: usize) {
        self.0.store(frees as i32, Relaxed);
    }

    /// Counts `frees`. True for the one caller that ends the countdown, who must settle the slab.
    #[inline(always)]
    pub fn count(self, frees: u16) -> bool {
        (1..=frees.into()).contains(&self.0.fetch_sub(frees.into(), AcqRel))
    }

    /// Pairs with `count`: the frees counted so far show in the bitmap.
    #[inline(always)]
    pub fn read(self) -> Reading {
        Reading(self.0.load(Acquire))
    }

    /// Makes it end `step` frees after the reading. False if they have come already, in which case
    /// the caller must look again. Under the heap's lock.
    #[inline(always)]
    pub fn arm(self, Reading(before): Reading, step: usize) -> bool {
        let change = (step as i32).wrapping_sub(before);
        (change == 0 && self.0.load(Relaxed) > 0)
            || self.0.fetch_add(change, AcqRel).wrapping_add(change) > 0
    }
}
