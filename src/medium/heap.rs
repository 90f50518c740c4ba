//! One heap's regions, and the choice of a gap among them.

use super::cache::Cache;
use super::cell::{Block, Cell, Gaps, STRIDE, State};
use super::gaps::Region;
use super::inbox::Inbox;
use super::transfer::Member;
use crate::collections::bins::Bins;
use crate::pages::chunk::{GRANULE, GRANULES, SIDE_WORDS, granule_of};
use crate::pages::custody::{self, Custody, Guarded};
use crate::pages::page_heap::{self, REGION_GRANULES, Wanted};
use crate::pages::policy;
use crate::pages::span::{Kind, Span};
use crate::sys::field::Field;

use crate::sys::os;

use crate::tuning::{
    BASE_BUDGET, DENSE_REGION_BYTES, GAPS_COMPARED, QUANTUM, REGION_BLOCKS, REGION_DIVISOR,
};
use core::ops::RangeInclusive;

/// The strictest alignment that the smallest region can give the largest block.
pub const MAX_ALIGNMENT: usize = GRANULE;

/// Zero bytes are an empty heap. The lock guards all but the cache.
#[repr(C, align(64))]
pub struct MediumHeap {
    pub custody: Custody,

    /// It has no thread.
    pub(super) abandoned: Field<bool>,
    /// While it has no thread, it expects one soon.
    pub(super) warm: Field<bool>,

    /// Bytes merged since the last block was cut.
    pub(super) merged: Field<usize>,
    /// Attempts in a row to take the cache that found its thread running.
    pub(super) rebuffs: Field<u8>,
    /// Bytes of regions given up and not replaced. A loop gets them back in few, large regions.
    shed: Field<usize>,
    pub(super) member: Member,
    pub(super) inbox: Inbox,
    pub(super) gaps: Bins<Gaps, 6, 3>,
    pub cache: Cache,
}

pub(super) type Locked = custody::Locked<MediumHeap>;

impl Guarded for MediumHeap {
    #[inline(always)]
    fn custody(&self) -> &Custody {
        &self.custody
    }
}

/// Grows or shrinks a live block in place, to the most of `units` that its gap allows.
pub fn resize(block: Block, units: RangeInclusive<usize>) -> Option<()> {
    MediumHeap::lock_home_of(block.span())?.resize(block, units, true)
}

impl MediumHeap {
    #[inline(always)]
    pub(super) fn home_of(span: &Span) -> &'static Self {
        // SAFETY: a region with a block in it names its heap, and heaps are never unmapped.
        unsafe { &*(span.region_home.get() as *const Self) }
    }

    /// Locks the heap that has the region of `span`, which may move until then.
    #[inline(always)]
    pub(super) fn lock_home_of(span: &Span) -> Option<Locked> {
        loop {
            let heap = Self::home_of(span).lock()?;
            if heap.holds(span) {
                return Some(heap);
            }
        }
    }

    /// Merges a freed block with its neighbours. In a frozen heap it stays as it is.
    #[inline]
    pub fn free(span: &Span, block: Block) {
        block.set_state(State::Cached);
        if let Some(heap) = Self::lock_home_of(span) {
            heap.merge(block);
            heap.take_cache_if_draining();
        }
    }

    /// Gives the heap to the calling thread, which has yet to earn a cache.
    pub fn adopt(&'static self) {
        if let Some(heap) = self.lock() {
            heap.custody.thread.follow_caller();
            heap.abandoned.set(false);
            heap.cache.set_room(0);
            heap.cache.regrets.set(0);
        }
    }

    /// A `warm` heap keeps its empty region for the next thread.
    pub fn abandon(&'static self, warm: bool) {
        if let Some(heap) = self.lock() {
            heap.custody.thread.follow_nobody();
            heap.abandoned.set(true);
            heap.warm.set(warm);
        }
        if warm && !self.inbox.has_blocks() { self.custody.report() } else { self.collect() }
    }

    /// Gives up a stopped thread's cache, the empty region that a heap may keep, the cells of long
    /// gaps, and the slack.
    pub fn collect(&'static self) {
        let Some(heap) = self.lock() else { return };
        heap.take_cache();
        heap.empty_inbox(|_| false);
        let is_all = |gap: &&Cell| gap.gap_place().1 == Region::of_gap(gap).span().range();
        if let Some(gap) =
            heap.gaps.upwards(REGION_GRANULES * GRANULE / QUANTUM, usize::MAX).find(is_all)
        {
            let region = Region::of_gap(gap);
            heap.close(region, region.start..region.end);
            heap.remove_region(region.span());
        }
        for (chunk, gap) in
            heap.gaps.upwards(8 * GRANULE / QUANTUM, usize::MAX).map(Cell::gap_place)
        {
            // SAFETY: no block starts in a gap, which uses only its first two cells.
            unsafe { chunk.release_side_table(gap.start + 2 * STRIDE..gap.end) };
        }

        heap.shed.set(0);
        heap.holdings().ledger.drop_slack();
    }

    /// Checks the heap, whose regions are among `spans`.
    pub fn verify(
        &'static self,
        spans: impl Iterator<Item = &'static Span>,
    ) -> Result<(), &'static str> {
        let Some(heap) = self.lock() else { return Ok(()) };
        let (mut listed, mut bytes) = (0, 0);
        let home = core::ptr::from_ref(self) as usize;
        for span in spans.filter(|span| span.region_home.get() == home) {
            let region = Region::around(span.chunk(), span.start.get());
            if core::ptr::eq(span, region.span()) {
                bytes += span.range().len();
                listed += region.verify()?;
            }
        }

        (heap.gaps.verified_count(Cell::gap) == Some(listed)
            && bytes == heap.holdings().size()
            && heap.holdings().is_consistent())
        .then_some(())
        .ok_or("a heap's bins or counts disagree with its regions")
    }
}

impl Region {
    /// Checks a region whose heap is locked, and counts the gaps that belong in the bins.
    fn verify(self) -> Result<usize, &'static str> {
        // Threads cut and join their runs without the lock, so only a lasting fault is one.
        let (listed, idle) = core::iter::repeat_with(|| self.tally())
            .take(1000)
            .find_map(|tally| tally)
            .ok_or("a region's blocks and gaps do not tile it")?;
        (idle == self.chunk.pages().idle_bytes(self.start..self.end))
            .then_some(listed)
            .ok_or("a page under a medium block counts as free")
    }

    /// The gaps with a cell and the idle bytes in them, if gaps and blocks tile the region.
    fn tally(self) -> Option<(usize, usize)> {
        let (mut gap, mut listed, mut idle) = (self.gap_from(self.start), 0, 0);
        while gap.start <= gap.end && gap.end <= self.end {
            listed += usize::from(gap.len() > STRIDE);
            idle += self.chunk.pages().idle_bytes(os::inner(gap.clone(), os::page_size()));
            if gap.end == self.end {
                return Some((listed, idle));
            }
            let cell = Cell::at(self.chunk, gap.end);
            let size = cell.size();
            let is_sound = matches!(cell.state(), State::Live | State::Cached)
                && cell.start_near(gap.end) == gap.end
                && cell.gap() * QUANTUM == gap.len()
                && (STRIDE + 1..=self.end - gap.end).contains(&size);
            gap = is_sound.then(|| self.gap_from(gap.end + size))?;
        }
        None
    }
}

impl Locked {
    /// A block of `units`, in a new region only if the heap `may_grow`. Up to `spare` units after it
    /// become the run, so the caller uses the cache, which has none.
    #[inline(always)]
    pub(super) fn cut(
        &self,
        units: usize,
        spare: usize,
        alignment: usize,
        may_grow: bool,
    ) -> Option<usize> {
        self.inbox.is_open.set(true);
        self.merged.set(0);
        let tightest = self.tightest(units, alignment);
        let resident = match tightest {
            Some(gap) => self.split(gap, units, alignment, false),
            None => None,
        };
        let (block, has_faulted) = match resident {
            Some(block) => (block, false),
            None => self.cut_elsewhere(tightest, units, alignment, may_grow)?,
        };
        if spare != 0 && self.resize(block, 3 * units..=units + spare, has_faulted).is_some() {
            block.set_state(State::Cached);
            self.cache.run.set(block, block.end());
            return self.cache.run.cut(|_| Some(units * QUANTUM));
        }
        Some(block.start)
    }

    /// The newest gap among the tightest.
    #[inline(always)]
    fn tightest(&self, units: usize, alignment: usize) -> Option<&'static Cell> {
        let roomy = units + alignment / QUANTUM - 1;
        let fits = |gap: &&Cell| {
            let skipped = || (gap.gap_place().1.start.wrapping_neg() & (alignment - 1)) / QUANTUM;
            gap.gap() >= roomy || (alignment != QUANTUM && gap.gap() >= units + skipped())
        };
        self.gaps.near(units).filter(fits).or_else(|| self.gaps.above(roomy))
    }

    /// For when the `tightest` gap would fault. A looser fit, here or in another heap, is better.
    /// Says whether it gave up on resident pages.
    #[inline(never)]
    fn cut_elsewhere(
        &self,
        tightest: Option<&'static Cell>,
        units: usize,
        alignment: usize,
        may_grow: bool,
    ) -> Option<(Block, bool)> {
        let attempt =
            |gap, may_fault| Some((self.split(gap, units, alignment, may_fault)?, may_fault));

        let (roomy, idle) = (units + alignment / QUANTUM - 1, self.holdings().ledger.idle());
        if idle >= 2 * units * QUANTUM {
            let mut others = self.gaps.upwards(roomy, 1).take(GAPS_COMPARED);
            if let Some(block) = others.find_map(|gap| attempt(gap, false)) {
                return Some(block);
            }
        }
        let gap = match tightest {
            None if !may_grow => return None,
            Some(own) if idle >= REGION_GRANULES * GRANULE || policy::idle() < BASE_BUDGET => own,

            _ => {
                self.take_region(roomy).or(tightest).or_else(|| self.add_region(units * QUANTUM))?
            }
        };
        attempt(gap, true)
    }

    /// Takes a region in proportion to those held and to the `size` that needs it, and returns its gap.
    #[cold]
    fn add_region(&self, size: usize) -> Option<&'static Cell> {
        let held = self.holdings().size();
        if policy::exceeds_limit(STRIDE) {
            return None;
        }
        let bytes = (held / REGION_DIVISOR).max((REGION_BLOCKS * size).min(held / 2));
        let bytes = bytes.max(self.shed.get().min(2 * held));
        let wanted = (bytes / GRANULE).clamp(REGION_GRANULES, GRANULES);
        let (chunk, range) = page_heap::take(Wanted::Region(wanted), held >= DENSE_REGION_BYTES)?;
        self.shed.update(|shed| shed.saturating_sub(range.len()));
        let first = granule_of(range.start);
        for span in chunk.spans_of(range.clone()) {
            span.local.set(chunk.primary[first * SIDE_WORDS..].as_ptr() as usize);
            span.extent.set(range.len() as u32);

            span.set_kind(Kind::Region);
        }
        self.admit(chunk.span(first));
        self.open(Region::around(chunk, range.start), range.clone());
        Some(Cell::at(chunk, range.start))
    }

    /// Becomes the home of `region`.
    pub(super) fn admit(&self, region: &'static Span) {
        let home = core::ptr::from_ref(self.heap) as usize;
        region.chunk().spans_of(region.range()).for_each(|span| span.region_home.set(home));

        self.holdings().adopt(region);
    }

    /// Gives an empty region, whose gap is closed, back to the page heap.
    #[cold]
    pub(super) fn remove_region(&self, region: &'static Span) {
        region.chunk().spans_of(region.range()).for_each(|span| span.region_home.set(0));

        self.shed.update(|shed| shed + region.range().len());
        self.holdings().give_back([region]);
    }

    /// Whether `span` is in one of this heap's regions.
    #[inline(always)]
    pub(super) fn holds(&self, span: &Span) -> bool {
        core::ptr::eq(MediumHeap::home_of(span), self.heap)
    }
}
