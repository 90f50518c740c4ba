//! A thread's recently freed medium blocks, which wait unmerged in case their size is wanted again.
//!
//! They may be from any heap. This is the container and its fast paths; `reuse` has the policy.

use super::cell::Cell;
use crate::collections::bins::bin_of;
use crate::pages::{metadata, policy};
use crate::sys::field::{Field, Link, Zeroed};
use crate::sys::latch::Latch;
use crate::tuning::{CACHE_DEPTH, QUANTUM};

/// Seven doublings of eight bins.
const BINS: usize = 56;
const ROW: usize = BINS.next_power_of_two();

/// By depth first, so that a shallow cache touches little.
struct Stacks([[Entry; ROW]; CACHE_DEPTH]);

/// It repeats the start, which takes long to work out from the cell.
struct Entry {
    block: Field<usize>,
    start: Field<usize>,
}

// SAFETY: fields only.
unsafe impl Zeroed for Stacks {}

/// Zero bytes are an empty cache with no room. Its latch guards it: `take` and `keep` hold that
/// themselves, and callers hold it for the rest.
#[repr(C, align(64))]
pub struct Cache {
    stacks: Link<Stacks>,
    /// The units that it holds, and that it may hold. There is no room without stacks.
    units: Field<usize>,
    room: Field<usize>,
    /// Hits until the fast path gives way for a look at the clock, and what that was set to.
    until_tick: Field<u32>,
    armed: Field<u32>,
    /// Bytes refused since the last allocation.
    pub(super) streak: Field<usize>,
    /// A bit for each bin whose requests are rounded up.
    pub(super) varied: Field<u64>,
    /// Since the cache was last judged. The first lags until `count_hits`.
    pub(super) hits: Field<u32>,
    pub(super) refusals: Field<u32>,

    /// Misses that followed a refusal, and whether there has been one since the last miss.
    pub(super) regrets: Field<u32>,
    pub(super) was_short: Field<bool>,
    pub(super) is_productive: Field<bool>,
    pub(super) latch: Latch,
    depths: [Field<u8>; ROW],
}

#[inline(always)]
pub(super) fn bin(units: usize) -> usize {
    /// By eighths of a KiB. A load is much quicker than the logarithm.
    static BIN: [u8; 1024] = {
        let (mut bins, mut eighth) = ([0; 1024], 8);
        while eighth < bins.len() {
            bins[eighth] = (bin_of(eighth * 8, 6) / 2) as u8;
            eighth += 1;
        }
        bins
    };
    usize::from(BIN[(units - 1) / 8 % BIN.len()]) % ROW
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
        let left = self.until_tick.get().checked_sub(1)?;
        let start = self.take_fitting(units, alignment)?;
        self.until_tick.set(left);
        Some(start)
    }

    /// Keeps the live block at `start`, if there is room.
    #[inline(always)]
    pub fn keep(&self, block: &'static Cell, start: usize) -> bool {
        let Some(_use) = self.latch.try_use() else { return false };
        self.keep_if_room(block, start)
    }

    pub(super) fn bytes(&self) -> usize {
        self.units.get() * QUANTUM
    }

    pub(super) fn room(&self) -> usize {
        self.room.get() * QUANTUM
    }

    pub(super) fn set_room(&self, bytes: usize) {
        self.room.set(if bytes != 0 && self.ensure_stacks() { bytes / QUANTUM } else { 0 });
    }

    /// Brings `hits` and `streak` up to date with the fast path.
    #[inline]
    fn count_hits(&self) {
        let hits = self.armed.get() - self.until_tick.get();
        if hits != 0 {
            self.armed.set(self.until_tick.get());
            self.hits.update(|total| total.saturating_add(hits));
            self.streak.set(0);
        }
    }

    /// Counts a slow call towards the next look at the clock, and takes that if it is due.
    #[inline]
    pub(super) fn tick(&self) {
        self.count_hits();
        let left = self.until_tick.get().checked_sub(1).unwrap_or_else(|| {
            policy::tick();
            policy::patience() / 8
        });
        self.until_tick.set(left);
        self.armed.set(left);
    }

    /// # Safety
    /// The stacks must exist, and `depth` must be below theirs.
    #[inline(always)]
    unsafe fn entry(&self, bin: usize, depth: u8) -> &'static Entry {
        // SAFETY: the caller's promise.
        unsafe {
            &self.stacks.get().unwrap_unchecked().0.get_unchecked(usize::from(depth))[bin % ROW]
        }
    }

    #[inline(always)]
    pub(super) fn top(&self, bin: usize) -> Option<(&'static Cell, usize)> {
        let depth = self.depths[bin].get().checked_sub(1)?;
        // SAFETY: `push` has put a cell at each depth below the bin's.
        unsafe {
            let entry = self.entry(bin, depth);
            let block = (entry.block.get() as *const Cell).as_ref().unwrap_unchecked();
            Some((block, entry.start.get()))
        }
    }

    #[inline(always)]
    pub(super) fn pop(&self, bin: usize, block: &Cell) {
        self.depths[bin].update(|depth| depth - 1);
        self.units.update(|units| units - block.units());
    }

    #[inline(always)]
    pub(super) fn take_fitting(&self, units: usize, alignment: usize) -> Option<usize> {
        let (block, start) = self.top(bin(units))?;
        if block.units() < units || (alignment != QUANTUM && start & (alignment - 1) != 0) {
            return None;
        }
        self.pop(bin(units), block);
        block.flip_state();
        Some(start)
    }

    #[inline(always)]
    pub(super) fn keep_if_room(&self, block: &'static Cell, start: usize) -> bool {
        // SAFETY: there is no room without stacks.
        let is_kept = unsafe { self.push(block, start, self.room.get()) };
        if is_kept {
            block.flip_state();
        }
        is_kept
    }

    /// Keeps a block that is marked as cached, if the cache would hold at most `bytes`.
    #[inline]
    pub(super) fn hold(&self, block: &'static Cell, start: usize, bytes: usize) -> bool {
        // SAFETY: the stacks exist.
        self.ensure_stacks() && unsafe { self.push(block, start, bytes / QUANTUM) }
    }

    /// # Safety
    /// The stacks must exist, unless there is no `room`.
    #[inline(always)]
    unsafe fn push(&self, block: &'static Cell, start: usize, room: usize) -> bool {
        let units = block.units();
        let total = self.units.get() + units;
        if total > room {
            return false;
        }
        let bin = bin(units);
        let depth = self.depths[bin].get();
        if usize::from(depth) >= CACHE_DEPTH {
            return false;
        }
        // SAFETY: a block has units, so there is room, and the depth was checked.
        let entry = unsafe { self.entry(bin, depth) };
        entry.block.set(core::ptr::from_ref(block) as usize);
        entry.start.set(start);
        self.depths[bin].set(depth + 1);
        self.units.set(total);
        true
    }

    /// Without them every free is refused, which is only slower.
    #[inline]
    fn ensure_stacks(&self) -> bool {
        if self.stacks.get().is_none() {
            self.stacks.set(metadata::allocate());
        }
        self.stacks.get().is_some()
    }

    /// Offers the blocks to `dispose`. One that it refuses stays, with those below it in its bin.
    pub(super) fn drain(&self, mut dispose: impl FnMut(&'static Cell) -> bool) {
        for bin in 0..BINS {
            while let Some((block, start)) = self.top(bin) {
                self.pop(bin, block);
                if !dispose(block) {
                    self.hold(block, start, usize::MAX);
                    break;
                }
            }
        }
    }

    /// Empties the cache of a thread that vanished in a fork. It may have been halfway through a
    /// change, so its blocks are not merged.
    pub fn forget(&self) {
        self.depths.iter().for_each(|depth| depth.set(0));
        self.units.set(0);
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
