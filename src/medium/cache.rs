//! A thread's recently freed medium blocks, which wait unmerged in case their size is wanted again.
//!
//! They may be from any heap. This is the container and its fast paths; `reuse` has the policy.

use super::cell::{Cell, State};
use crate::collections::bins::bin_of;
use crate::pages::metadata;
use crate::sys::field::{Field, Link, Zeroed};
use crate::sys::latch::Latch;
use crate::tuning::{CACHE_DEPTH, QUANTUM};

/// Seven doublings of eight bins.
const BINS: usize = 56;

/// By depth first, so that a shallow cache touches little.
struct Stacks([[Entry; BINS]; CACHE_DEPTH]);

/// It repeats what the cell says, so that a hit need not wait for the cell.
struct Entry {
    block: Link<Cell>,
    start: Field<usize>,
}

// SAFETY: links and fields only.
unsafe impl Zeroed for Stacks {}

/// Zero bytes are an empty cache with no room. Its latch guards it: `take` and `keep` hold that
/// themselves, and callers hold it for the rest.
#[repr(C, align(64))]
pub struct Cache {
    stacks: Link<Stacks>,
    pub(super) bytes: Field<usize>,
    pub(super) room: Field<usize>,
    /// Bytes refused since the last allocation.
    pub(super) streak: Field<usize>,
    /// A bit for each bin whose requests are rounded up.
    pub(super) varied: Field<u64>,
    /// Since the cache was last judged.
    pub(super) hits: Field<u32>,
    pub(super) refusals: Field<u32>,
    /// Misses that followed a refusal, and whether there has been one since the last miss.
    pub(super) regrets: Field<u32>,
    pub(super) was_short: Field<bool>,
    pub(super) is_productive: Field<bool>,
    pub(super) latch: Latch,
    depths: [Field<u8>; 64],
}

#[inline(always)]
pub(super) fn bin(units: usize) -> usize {
    bin_of(units - 1, 6) / 2 % 64
}

/// The largest size in `bin`.
pub(super) const fn ceiling(bin: usize) -> usize {
    (9 + bin % 8) << (3 + bin / 8)
}

impl Cache {
    /// A cached block of `units`, or up to an eighth more, that happens to have `alignment`.
    #[inline(always)]
    pub fn take(&self, units: usize, alignment: usize) -> Option<usize> {
        let _use = self.latch.try_use()?;
        self.take_fitting(units, alignment)
    }

    /// Keeps the live block at `start`, if there is room.
    #[inline(always)]
    pub fn keep(&self, block: &'static Cell, start: usize) -> bool {
        self.latch.try_use().is_some_and(|_use| self.push(block, start, self.room.get()))
    }

    #[inline(always)]
    fn slot(&self, bin: usize, depth: usize) -> Option<&'static Entry> {
        self.stacks.get()?.0.get(depth)?.get(bin)
    }

    #[inline(always)]
    pub(super) fn top(&self, bin: usize) -> Option<(&'static Cell, usize)> {
        let entry = self.slot(bin, usize::from(self.depths[bin].get()).wrapping_sub(1))?;
        Some((entry.block.get()?, entry.start.get()))
    }

    #[inline(always)]
    pub(super) fn pop(&self, bin: usize, block: &Cell) {
        self.depths[bin].update(|depth| depth - 1);
        self.bytes.update(|bytes| bytes - block.size());
    }

    #[inline(always)]
    pub(super) fn take_fitting(&self, units: usize, alignment: usize) -> Option<usize> {
        self.streak.set(0);
        let (block, start) = self.top(bin(units))?;
        if block.units() < units || (alignment != QUANTUM && start & (alignment - 1) != 0) {
            return None;
        }
        self.pop(bin(units), block);
        self.hits.update(|hits| hits.wrapping_add(1));
        block.set_state(State::Live);
        Some(start)
    }

    #[inline(always)]
    pub(super) fn push(&self, block: &'static Cell, start: usize, room: usize) -> bool {
        let (bin, bytes) = (bin(block.units()), self.bytes.get() + block.size());
        let depth = self.depths[bin].get();
        let Some(slot) = self.slot(bin, depth.into()).filter(|_| bytes <= room) else {
            return false;
        };
        block.set_state(State::Cached);
        slot.block.set(Some(block));
        slot.start.set(start);
        self.depths[bin].set(depth + 1);
        self.bytes.set(bytes);
        true
    }

    /// Without them every free is refused, which is only slower.
    pub(super) fn ensure_stacks(&self) {
        if self.stacks.get().is_none() {
            self.stacks.set(metadata::allocate());
        }
    }

    /// Offers the blocks to `dispose`. One that it refuses stays, with those below it in its bin.
    pub(super) fn drain(&self, mut dispose: impl FnMut(&'static Cell) -> bool) {
        for bin in 0..BINS {
            while let Some((block, start)) = self.top(bin) {
                self.pop(bin, block);
                if !dispose(block) {
                    self.push(block, start, usize::MAX);
                    break;
                }
            }
        }
    }

    /// Empties the cache of a thread that vanished in a fork. It may have been halfway through a
    /// change, so its blocks are not merged.
    pub fn forget(&self) {
        self.depths.iter().for_each(|depth| depth.set(0));
        self.bytes.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bin_ends_at_its_ceiling() {
        for units in 65..=8192 {
            let most = ceiling(bin(units));
            assert!(bin(units) < BINS && bin(most) == bin(units), "{units}");
            assert!((units..=units + units / 8).contains(&most), "{units}");
        }
    }
}
