//! A thread's recently freed medium blocks, which wait unmerged in case their size is wanted again.
//!
//! They may be from any heap. This is the container and its fast paths; `reuse` has the policy.

use super::cell::{Block, Entry};
use super::run::Run;
use crate::collections::bins::bin_of;
use crate::pages::span::Span;
use crate::pages::{metadata, policy};
use crate::sys::field::{Field, Link, Zeroed};
use crate::sys::latch::Latch;
use crate::tuning::{BINS_COMPARED, CACHE_DEPTH, CACHE_REACH, QUANTUM};
use core::hint::select_unpredictable;

/// Seven doublings of eight bins, and some that are not used.
const ROW: usize = 64;

/// By depth first, so that a shallow cache touches little.
struct Stacks([[Entry; ROW]; CACHE_DEPTH]);

// SAFETY: links and fields only.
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
    /// A bit for each bin that has blocks, and for each whose requests are rounded up.
    occupied: Field<u64>,
    pub(super) varied: Field<u64>,
    pub(super) latch: Latch,
    depths: [Field<u8>; ROW],
    pub(super) run: Run,
    /// Bytes refused since the last allocation.
    pub(super) streak: Field<usize>,
    /// Roughly, the blocks cut since one was last merged on its own.
    pub(super) appetite: Field<usize>,

    /// The units missed less those evicted, signed, and the bin at which the next eviction looks.
    pub(super) debt: Field<usize>,
    rover: Field<u32>,

    /// Misses that followed a refusal, and whether there has been one since the last miss.
    pub(super) regrets: Field<u32>,
    pub(super) was_short: Field<bool>,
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

#[inline(always)]
fn is_aligned(start: usize, alignment: usize) -> bool {
    alignment == QUANTUM || start & (alignment - 1) == 0
}

impl Cache {
    /// Serves a request by `attempt`, as a hit.
    #[inline(always)]
    fn hit(&self, attempt: impl FnOnce() -> Option<usize>) -> Option<usize> {
        let _use = self.latch.try_use()?;
        let left = self.until_tick.get().checked_sub(1)?;
        attempt().inspect(|_| self.until_tick.set(left))
    }

    /// A block from the bins, of `units` or a little more, that happens to have `alignment`.
    #[inline(always)]
    pub fn take(&self, units: usize, alignment: usize) -> Option<usize> {
        self.hit(|| self.take_fitting(units, alignment))
    }

    /// The same from the run.
    #[inline(always)]
    pub fn cut(&self, units: usize, alignment: usize) -> Option<usize> {
        self.hit(|| self.cut_fitting(units, alignment))
    }

    /// Keeps a live block of the region of `span`, if there is room.
    #[inline(always)]
    pub fn keep(&self, span: &Span, block: Block) -> bool {
        let Some(_use) = self.latch.try_use() else { return false };
        self.keep_if_room(span, block)
    }

    /// A hint without the latch.
    pub(super) fn is_empty(&self) -> bool {
        self.occupied.get() == 0 && !self.run.exists()
    }

    /// What the bins hold.
    pub(super) fn bytes(&self) -> usize {
        self.units.get() * QUANTUM
    }

    pub(super) fn room(&self) -> usize {
        self.room.get() * QUANTUM
    }

    pub(super) fn set_room(&self, bytes: usize) {
        self.room.set(if bytes != 0 && self.ensure_stacks() { bytes / QUANTUM } else { 0 });
    }

    /// Counts a slow call towards the next look at the clock, and takes that if it is due.
    #[inline]
    pub(super) fn tick(&self) {
        if self.armed.get() != self.until_tick.get() {
            self.streak.set(0);
        }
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

    /// Takes the newest block of the lowest among `bins`, which are bits, if it `suits`.
    #[inline(always)]
    pub(super) fn pop(&self, bins: u64, suits: impl FnOnce(usize, usize) -> bool) -> Option<Block> {
        let occupied = self.occupied.get();
        let bin = core::num::NonZero::new(occupied & bins)?.trailing_zeros() as usize;
        let depth = self.depths[bin].get().wrapping_sub(1);
        // SAFETY: the bin is occupied, and `push` has put a block at each depth below the bin's.
        let block = unsafe { self.entry(bin, depth).get_unchecked() };
        let units = block.units();
        if !suits(block.start, units) {
            return None;
        }
        self.depths[bin].set(depth);
        self.occupied.set(select_unpredictable(depth == 0, occupied & !(1 << bin), occupied));
        self.units.update(|total| total - units);
        Some(block)
    }

    /// Takes a block of the bin that can best spare one, among the next few. A bin's misses fall with
    /// its depth, so the best depths go by the inverse square root of the size.
    #[inline]
    pub(super) fn pop_least_useful(&self) -> Option<Block> {
        let rover = self.rover.get();
        let (mut rest, mut best, mut bin) = (self.occupied.get().rotate_right(rover), 0, 0);
        for _ in 0..BINS_COMPARED {
            bin = (rover + rest.trailing_zeros()) as usize % ROW;
            best = best.max(((usize::from(self.depths[bin].get()) << (bin / 16)) * ROW) | bin);
            rest &= rest.wrapping_sub(1);
        }
        self.rover.set(bin as u32 + 1);
        self.pop(1 << (best % ROW), |_, _| true)
    }

    /// The units of a new block for a request of `units`.
    #[inline(always)]
    pub(super) fn rounded(&self, units: usize) -> usize {
        let bin = bin(units);
        if self.varied.get() >> bin & 1 == 0 { units } else { ceiling(bin) }
    }

    #[inline(always)]
    pub(super) fn take_fitting(&self, units: usize, alignment: usize) -> Option<usize> {
        let bin = bin(units);
        let bins = ((2 << CACHE_REACH) - 1) << bin & self.varied.get() | 1 << bin;
        let block =
            self.pop(bins, |start, found| found >= units && is_aligned(start, alignment))?;
        block.flip_state();
        Some(block.start)
    }

    #[inline(always)]
    pub(super) fn cut_fitting(&self, units: usize, alignment: usize) -> Option<usize> {
        self.run.cut(|start| is_aligned(start, alignment).then(|| self.rounded(units) * QUANTUM))
    }

    #[inline(always)]
    pub(super) fn keep_if_room(&self, span: &Span, block: Block) -> bool {
        // SAFETY: there is no room without stacks.
        if unsafe { self.push(block, self.room.get()) } {
            block.flip_state();
            return true;
        }
        self.run.extend(span, block)
    }

    /// Keeps a block that is marked as cached, if the cache would hold at most `bytes`.
    #[inline]
    pub(super) fn hold(&self, block: Block, bytes: usize) -> bool {
        // SAFETY: the stacks exist.
        self.ensure_stacks() && unsafe { self.push(block, bytes / QUANTUM) }
    }

    /// # Safety
    /// The stacks must exist, unless there is no `room`.
    #[inline(always)]
    unsafe fn push(&self, block: Block, room: usize) -> bool {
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
        unsafe { self.entry(bin, depth) }.set(block);
        self.depths[bin].set(depth + 1);
        self.occupied.update(|occupied| occupied | 1 << bin);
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
    pub(super) fn drain(&self, mut dispose: impl FnMut(Block) -> bool) {
        if let Some(run) = self.run.take().filter(|&run| !dispose(run)) {
            self.run.set(run, run.end());
        }
        let mut bins = u64::MAX;
        while let Some(block) = self.pop(bins, |_, _| true) {
            if !dispose(block) {
                self.hold(block, usize::MAX);
                bins &= !(1 << bin(block.units()));
            }
        }
    }

    /// Empties the cache of a thread that vanished in a fork. It may have been halfway through a
    /// change, so its blocks are not merged.
    pub fn forget(&self) {
        self.depths.iter().for_each(|depth| depth.set(0));
        self.units.set(0);
        self.occupied.set(0);
        self.run.take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bin_ends_at_its_ceiling() {
        for units in 65..=8192 {
            let most = ceiling(bin(units));
            assert!(bin(units) < 56 && bin(most) == bin(units), "{units}");
            assert!((units..=units + units / 8).contains(&most), "{units}");
        }
    }
}
