//! One heap's regions, and the choice of a gap among them.

use super::cache::Cache;
use super::cell::{Cell, Gaps, STRIDE, State};
use super::inbox::Inbox;
use super::transfer::Member;
use crate::collections::bins::Bins;
use crate::pages::chunk::{GRANULE, GRANULES, SIDE_WORDS, granule_of};
use crate::pages::custody::{self, Custody, Guarded};
use crate::pages::page_heap::{self, REGION_GRANULES};
use crate::pages::policy;
use crate::pages::span::{Kind, Span};
use crate::sys::field::Field;

use crate::sys::os;

use crate::tuning::{BASE_BUDGET, DENSE_REGION_BYTES, GAPS_COMPARED, QUANTUM};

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
    pub(super) member: Member,
    pub(super) inbox: Inbox,
    pub(super) gaps: Bins<Gaps, 6, 3>,
    pub cache: Cache,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// Only pages that will not fault.
    Resident,
    AnyGap,
    NewRegion,
}

pub(super) type Locked = custody::Locked<MediumHeap>;

impl Guarded for MediumHeap {
    #[inline(always)]
    fn custody(&self) -> &Custody {
        &self.custody
    }
}

/// The record that stands for the whole region of `cell`.
#[inline(always)]
pub(super) fn region_of(cell: &Cell) -> &'static Span {
    cell.chunk().span(granule_of(cell.span().start.get()))
}

/// Grows or shrinks a live block to `units` in place, if its gap allows.
pub fn resize(block: &'static Cell, units: usize) -> bool {
    MediumHeap::lock_home_of(block.span()).is_some_and(|heap| heap.resize(block, units))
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

    /// A block of `units`, from no further than `reach`.
    #[inline(always)]
    pub(super) fn cut(
        &'static self,
        units: usize,
        alignment: usize,
        reach: Reach,
    ) -> Option<usize> {
        let heap = self.lock()?;
        heap.inbox.is_open.set(true);
        heap.merged.set(0);
        let tightest = heap.tightest(units, alignment);
        if let Some(before) = tightest
            && let Some(block) = heap.split(before, units, alignment, false)
        {
            return Some(block);
        }
        heap.cut_elsewhere(tightest, units, alignment, reach)
    }

    /// Merges a freed block with its neighbours. In a frozen heap it stays as it is.
    #[inline]
    pub fn free(span: &Span, block: &'static Cell) {
        block.set_state(State::Cached);
        if let Some(heap) = Self::lock_home_of(span) {
            heap.merge(block);
            heap.take_cache_if_draining();
        }
    }

    /// Gives the heap to the calling thread.
    pub fn adopt(&'static self) {
        if let Some(heap) = self.lock() {
            heap.custody.thread.follow_caller();
            heap.abandoned.set(false);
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
        let is_empty = |cell: &&Cell| cell.gap_range() == region_of(cell).range();
        if let Some(anchor) =
            heap.gaps.upwards(REGION_GRANULES * GRANULE / QUANTUM, usize::MAX).find(is_empty)
        {
            heap.gaps.remove(anchor, anchor.gap());
            heap.remove_region(anchor);
        }
        for block in heap.gaps.upwards(8 * GRANULE / QUANTUM, usize::MAX) {
            let gap = block.gap_range();
            // SAFETY: no block starts in a gap, and its links are within its first cells.
            unsafe { block.chunk().release_side_table(gap.start + 3 * STRIDE..gap.end) };
        }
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
        for region in spans.filter(|span| span.region_home.get() == home) {
            let (chunk, range) = (region.chunk(), region.range());
            let mut block = Cell::at(chunk, range.start - STRIDE);
            if !core::ptr::eq(region, region_of(block)) {
                continue;
            }
            bytes += range.len();
            let mut idle = 0;
            loop {
                let gap = block.gap_range();
                listed += usize::from(gap.len() >= STRIDE);
                idle += chunk.pages().idle_bytes(os::inner(gap.clone(), os::page_size()));
                if gap.end == range.end {
                    break;
                }
                let next = Cell::at(chunk, gap.end);
                let is_block = matches!(next.state(), State::Live | State::Cached);
                if gap.end > range.end
                    || !is_block
                    || next.start() != gap.end
                    || !core::ptr::eq(next.previous(), block)
                {
                    return Err("a region's blocks and gaps do not tile it");
                }
                block = next;
            }
            if idle != chunk.pages().idle_bytes(range) {
                return Err("a page under a medium block counts as free");
            }
        }
        (heap.gaps.verified_count(Cell::gap) == Some(listed)
            && bytes == heap.holdings().size()
            && heap.holdings().is_consistent())
        .then_some(())
        .ok_or("a heap's bins or counts disagree with its regions")
    }
}

impl Locked {
    /// The newest gap among the tightest.
    #[inline(always)]
    fn tightest(&self, units: usize, alignment: usize) -> Option<&'static Cell> {
        let roomy = units + alignment / QUANTUM - 1;
        let fits = |before: &&Cell| {
            let skipped = || (before.gap_range().start.wrapping_neg() & (alignment - 1)) / QUANTUM;
            before.gap() >= roomy || (alignment != QUANTUM && before.gap() >= units + skipped())
        };
        self.gaps.near(units).filter(fits).or_else(|| self.gaps.above(roomy))
    }

    /// For when the `tightest` gap would fault. A looser fit, here or in another heap, is better.
    #[inline(never)]
    fn cut_elsewhere(
        &self,
        tightest: Option<&'static Cell>,
        units: usize,
        alignment: usize,
        reach: Reach,
    ) -> Option<usize> {
        let attempt = |before, may_fault| self.split(before, units, alignment, may_fault);
        let (roomy, idle) = (units + alignment / QUANTUM - 1, self.holdings().ledger.idle());
        if idle >= 2 * units * QUANTUM {
            let mut others = self.gaps.upwards(roomy, 1).take(GAPS_COMPARED);
            if let Some(block) = others.find_map(|before| attempt(before, false)) {
                return Some(block);
            }
        }
        let before = match (tightest, reach) {
            (_, Reach::Resident) | (None, Reach::AnyGap) => return None,
            (Some(own), _) if idle >= REGION_GRANULES * GRANULE || policy::idle() < BASE_BUDGET => {
                own
            }
            _ => self.take_region(roomy).or(tightest).or_else(|| self.add_region())?,
        };
        attempt(before, true)
    }

    /// Takes a region an eighth the size of those held, and returns its anchor.
    #[cold]
    fn add_region(&self) -> Option<&'static Cell> {
        let held = self.holdings().size();
        if policy::exceeds_limit(STRIDE) {
            return None;
        }
        let wanted = (held / 8 / GRANULE).clamp(REGION_GRANULES, GRANULES);
        let (chunk, range) = page_heap::take(wanted, held >= DENSE_REGION_BYTES)?;
        let first = granule_of(range.start);
        for span in chunk.spans_of(range.clone()) {
            span.local.set(chunk.primary[first * SIDE_WORDS..].as_ptr() as usize);
            span.extent.set(range.len() as u32);

            span.set_kind(Kind::Region);
        }
        self.admit(chunk.span(first));
        let anchor = Cell::create(chunk, range.start - STRIDE, STRIDE / QUANTUM, State::Anchor);
        anchor.set_gap(range.len() / QUANTUM);
        self.gaps.insert(anchor, range.len() / QUANTUM);
        Some(anchor)
    }

    /// Becomes the home of `region`.
    pub(super) fn admit(&self, region: &'static Span) {
        let home = core::ptr::from_ref(self.heap) as usize;
        region.chunk().spans_of(region.range()).for_each(|span| span.region_home.set(home));

        self.holdings().adopt(region);
    }

    /// Gives an empty region, whose anchor is in no bin, back to the page heap.
    #[cold]
    pub(super) fn remove_region(&self, anchor: &'static Cell) {
        let region = region_of(anchor);
        anchor.erase();
        region.chunk().spans_of(region.range()).for_each(|span| span.region_home.set(0));

        self.holdings().give_back(region);
    }

    /// Whether `span` is in one of this heap's regions.
    #[inline(always)]
    pub(super) fn holds(&self, span: &Span) -> bool {
        core::ptr::eq(MediumHeap::home_of(span), self.heap)
    }
}
