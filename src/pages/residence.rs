//! Which free pages are resident, two bits for each 4 KiB. Where pages are larger, callers pass
//! whole pages. Whoever owns the memory guards its bits.

use crate::sys::field::{Field, Plain};
use crate::sys::{lock, os};
use core::ops::{AddAssign, Range};

/// The memory that one bit stands for.
pub const UNIT: usize = 4096;

/// Set once the kernel has refused to release pages: from then on, clean may not mean zero.
pub static RELEASE_FAILED: Field<bool> = Field::zero();

pub trait Bits: Plain + Into<u64> {
    const UNITS: usize;
    /// Sets or clears `bits`.
    fn switch(field: &Field<Self>, bits: u64, on: bool);
}

impl Bits for u16 {
    const UNITS: usize = 16;
    #[inline(always)]
    fn switch(field: &Field<Self>, bits: u64, on: bool) {
        field.update(|word| if on { word | bits as Self } else { word & !bits as Self });
    }
}

impl Bits for u64 {
    const UNITS: usize = 64;
    /// The kernel may put regions that different locks guard side by side, within one word.
    #[inline(always)]
    fn switch(field: &Field<Self>, bits: u64, on: bool) {
        if bits == u64::MAX || lock::is_alone() {
            field.update(|word| if on { word | bits } else { word & !bits });
        } else if bits != 0 {
            field.switch_atomically(bits, on);
        }
    }
}

/// The bits `first..first + count`, for a count of 1 to 64.
#[inline(always)]
pub const fn bit_run(first: usize, count: usize) -> u64 {
    u64::MAX >> (64 - count) << first
}

/// What it took to put free pages to use, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Claim {
    pub total: usize,
    /// Of the total: not resident, so they will fault.
    pub clean: usize,
    /// Of the clean ones: resident in the same span or region until we purged them.
    pub refaulted: usize,
}

impl AddAssign for Claim {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.clean += other.clean;
        self.refaulted += other.refaulted;
    }
}

#[inline(always)]
pub fn bytes_of(bits: u64) -> usize {
    bits.count_ones() as usize * UNIT
}

#[repr(C)]
pub struct Word<B: Bits> {
    /// Free and resident.
    idle: Field<B>,
    /// Purged while its present user had it.
    purged: Field<B>,
}

impl<B: Bits> Word<B> {
    #[inline(always)]
    pub fn idle(&self) -> u64 {
        self.idle.get().into()
    }

    #[inline(always)]
    pub fn retire(&self, mask: u64) {
        B::switch(&self.idle, mask, true);
    }

    #[inline(always)]
    pub fn claim_idle(&self, mask: u64) {
        B::switch(&self.idle, mask, false);
    }

    fn mark_purged(&self, bits: u64) {
        self.claim_idle(bits);
        B::switch(&self.purged, bits, true);
    }

    pub fn forget_purges(&self) {
        B::switch(&self.purged, u64::MAX, false);
    }

    /// Puts the free pages of `mask` to use. The caller knows the total.
    #[inline(always)]
    pub fn claim(&self, mask: u64, claim: &mut Claim) {
        let clean = mask & !self.idle();
        if clean != mask {
            self.claim_idle(mask);
        }
        if clean != 0 {
            claim.clean += bytes_of(clean);
            claim.refaulted += bytes_of(clean & self.purged.get().into());
        }
    }
}

/// The words that describe the memory from `base`.
#[derive(Clone, Copy)]
pub struct Pages<B: Bits + 'static> {
    pub words: &'static [Word<B>],
    pub base: usize,
}

impl<B: Bits> Pages<B> {
    /// Each word that `range` touches, with its index and its bits in the range.
    #[inline(always)]
    fn masks(
        self,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (usize, &'static Word<B>, u64)> {
        let (first, end) = ((range.start - self.base) / UNIT, (range.end - self.base) / UNIT);
        let indices = if first < end { first / B::UNITS..end.div_ceil(B::UNITS) } else { 0..0 };
        indices.map(move |index| {
            let origin = index * B::UNITS;
            let (low, high) = (first.max(origin), end.min(origin + B::UNITS));
            (index, &self.words[index], bit_run(low - origin, high - low))
        })
    }

    /// Marks pages that were in use as idle.
    #[inline(always)]
    pub fn retire(self, range: Range<usize>) {
        self.masks(range).for_each(|(_, word, mask)| word.retire(mask));
    }

    #[inline(always)]
    pub fn claim(self, range: Range<usize>) -> Claim {
        let mut claim = Claim { total: range.len(), ..Claim::default() };
        self.masks(range).for_each(|(_, word, mask)| word.claim(mask, &mut claim));
        claim
    }

    pub fn idle_bytes(self, range: Range<usize>) -> usize {
        self.masks(range).map(|(_, word, mask)| bytes_of(word.idle() & mask)).sum()
    }

    /// From the first idle page in `range` to the last.
    pub fn idle_hull(self, range: Range<usize>) -> Option<Range<usize>> {
        let mut found = self.masks(range).filter_map(|(index, word, mask)| {
            let (bits, origin) = (word.idle() & mask, self.base + index * B::UNITS * UNIT);
            let end = bits.checked_ilog2()? as usize + 1;
            Some(origin + bits.trailing_zeros() as usize * UNIT..origin + end * UNIT)
        });
        let first = found.next()?;
        Some(first.start..found.next_back().map_or(first.end, |last| last.end))
    }

    /// Marks the idle pages of `range` as clean. The caller must [`release`] them.
    pub fn mark_purged(self, range: Range<usize>) {
        self.masks(range).for_each(|(_, word, mask)| word.mark_purged(word.idle() & mask));
    }

    /// Releases idle pages of `range`, from its end, until `purger` has enough. Returns their bytes.
    ///
    /// # Safety
    /// Nobody may claim those pages until `purger` is dropped.
    pub unsafe fn purge(self, range: Range<usize>, purger: &mut Purger) -> usize {
        let before = purger.released;
        for (index, word, mask) in self.masks(range).rev() {
            let mut bits = word.idle() & mask;
            if purger.is_satisfied() {
                break;
            } else if bits == 0 {
                continue;
            }
            word.mark_purged(bits);
            while bits != 0 {
                let end = 64 - bits.leading_zeros() as usize;
                let count = (bits << (64 - end)).leading_ones() as usize;
                bits &= !bit_run(end - count, count);
                let end = self.base + (index * B::UNITS + end) * UNIT;
                purger.add(end - count * UNIT..end);
            }
        }
        purger.released - before
    }
}

/// Joins neighbouring runs of pages, to release them in few system calls.
pub struct Purger {
    run: Range<usize>,
    /// Pages that are known to be free, across which runs are joined too.
    pub free: Range<usize>,
    wanted: usize,
    pub released: usize,
}

impl Purger {
    pub fn new(wanted: usize) -> Self {
        Self { run: 0..0, free: 0..0, wanted, released: 0 }
    }

    pub fn is_satisfied(&self) -> bool {
        self.released >= self.wanted
    }

    fn add(&mut self, range: Range<usize>) {
        self.released += range.len();
        let hull = self.run.start.min(range.start)..self.run.end.max(range.end);
        let is_free = self.free.start <= hull.start && hull.end <= self.free.end;
        if is_free || hull.len() == self.run.len() + range.len() {
            self.run = hull;
        } else {
            self.flush();
            self.run = range;
        }
    }

    pub fn flush(&mut self) {
        let run = core::mem::replace(&mut self.run, 0..0);
        // SAFETY: only `Pages::purge` adds runs, and its caller keeps them free.
        unsafe { release(run) };
    }
}

/// Releases pages that will count as clean from now on.
///
/// # Safety
/// As for [`os::release`].
pub unsafe fn release(range: Range<usize>) {
    // SAFETY: the caller's promise.
    if !range.is_empty() && !unsafe { os::release(range) } {
        RELEASE_FAILED.set(true);
    }
}

impl Drop for Purger {
    fn drop(&mut self) {
        self.flush();
    }
}
