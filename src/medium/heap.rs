//! One heap's regions: splitting gaps, merging blocks into them, and resizing in place.

use super::cache::Cache;
use super::cell::{Cell, Gaps, STRIDE, State};
use super::inbox::Inbox;
use super::transfer::Member;
use crate::collections::bins::Bins;
use crate::pages::chunk::{Chunk, GRANULE, GRANULES, SIDE_WORDS, granule_of};
use crate::pages::custody::{self, Custody, Guarded};
use crate::pages::page_heap::{self, REGION_GRANULES};
use crate::pages::policy;
use crate::pages::span::{Kind, Span};
use crate::sys::field::Field;

use crate::sys::os::{self, align_down, align_up};
use crate::sys::report;
use crate::tuning::{BASE_BUDGET, DENSE_REGION_BYTES, GAPS_COMPARED, QUANTUM};
use core::ops::Range;

/// The strictest alignment that the smallest region can give the largest block.
pub const MAX_ALIGNMENT: usize = GRANULE;

/// Zero bytes are an empty heap. The lock guards all but the cache.
#[repr(C, align(64))]
pub struct MediumHeap {
    pub custody: Custody,

    /// It has no thread.
    pub(super) abandoned: Field<bool>,
    /// While it has no thread, it expects one soon.
    warm: Field<bool>,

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

/// The pages that touch `block` and lie wholly in `gap`: those that change hands with the block.
#[inline(always)]
fn pages_of(block: Range<usize>, gap: Range<usize>) -> Range<usize> {
    let page = os::page_size();
    let free = os::inner(gap, page);
    free.start.max(align_down(block.start, page))..free.end.min(align_up(block.end, page))
}

/// The record that stands for the whole region of `cell`.
#[inline(always)]
pub(super) fn region_of(cell: &Cell) -> &'static Span {
    cell.chunk().span(granule_of(cell.span().start.get()))
}

/// Grows or shrinks a live block to `units` in place, if its gap allows.
pub fn resize(block: &'static Cell, units: usize) -> bool {
    MediumHeap::lock_home_of(block).is_some_and(|heap| heap.resize(block, units))
}

impl MediumHeap {
    #[inline(always)]
    pub(super) fn home_of(block: &Cell) -> &'static Self {
        // SAFETY: a region with a block in it names its heap, and heaps are never unmapped.
        unsafe { &*(block.span().region_home.get() as *const Self) }
    }

    /// Locks the heap that has the region of `block`, which may move until then.
    #[inline]
    pub(super) fn lock_home_of(block: &Cell) -> Option<Locked> {
        loop {
            let heap = Self::home_of(block).lock()?;
            if heap.holds(block) {
                return Some(heap);
            }
        }
    }

    /// A block of `units`, from no further than `reach`.
    #[inline]
    pub(super) fn cut(
        &'static self,
        units: usize,
        alignment: usize,
        reach: Reach,
    ) -> Option<usize> {
        let heap = self.lock()?;
        heap.inbox.is_open.set(true);
        heap.merged.set(0);
        let fits = |before: &&Cell| {
            let gap = before.gap_range();
            align_up(gap.start, alignment) + units * QUANTUM <= gap.end
        };
        let found = (heap.gaps.near(units).filter(fits))
            .or_else(|| heap.gaps.above(units + alignment / QUANTUM - 1));
        let attempt = |before, may_fault| heap.split(before, units, alignment, may_fault);
        if let Some(block) = found.and_then(|before| attempt(before, false)) {
            return Some(block);
        }
        // A looser fit, here or in another heap, is better than a fault.
        let roomy = units + alignment / QUANTUM - 1;
        if heap.holdings().ledger.idle() >= 2 * units * QUANTUM {
            let mut others = heap.gaps.upwards(roomy, 1).take(GAPS_COMPARED).filter(fits);
            if let Some(block) = others.find_map(|before| attempt(before, false)) {
                return Some(block);
            }
        }
        let is_short = heap.holdings().ledger.idle() < REGION_GRANULES * GRANULE;
        let before = match (found, reach) {
            (_, Reach::Resident) | (None, Reach::AnyGap) => return None,
            (Some(own), _) if !is_short || policy::idle() < BASE_BUDGET => own,
            _ => heap.take_region(roomy).or(found).or_else(|| heap.add_region())?,
        };
        attempt(before, true)
    }

    /// Merges a freed block with its neighbours. In a frozen heap it stays as it is.
    pub fn free(block: &'static Cell) {
        block.set_state(State::Cached);
        if let Some(heap) = Self::lock_home_of(block) {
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
    #[inline(always)]
    fn set_gap(&self, block: &'static Cell, units: usize) {
        block.set_gap(units);
        self.gaps.insert(block, units);
    }

    /// Tells the block that starts at `address`, if the region goes on, which block precedes it.
    #[inline(always)]
    fn link_back(chunk: &'static Chunk, region: &Span, address: usize, previous: &Cell) {
        if address != region.start.get() + region.extent.get() as usize {
            Cell::at(chunk, address).set_previous(previous);
        }
    }

    /// Puts `pages` to use, unless that passes the limit, or faults when it may not `grow`.
    #[inline(always)]
    fn claim(&self, chunk: &'static Chunk, pages: Range<usize>, may_grow: bool) -> Option<()> {
        if !pages.is_empty() {
            if policy::exceeds_limit(pages.len())
                || !(may_grow || chunk.pages().is_idle(pages.clone()))
            {
                return None;
            }
            self.holdings().claimed(chunk.pages().claim(pages));
        }
        Some(())
    }

    #[inline(always)]
    fn retire(&self, region: &'static Span, pages: Range<usize>) {
        if !pages.is_empty() {
            region.chunk().pages().retire(pages.clone());
            self.holdings().retired(region, pages.len());
        }
    }

    /// Cuts a block from the gap after `before`.
    #[inline(always)]
    fn split(
        &self,
        before: &'static Cell,
        units: usize,
        alignment: usize,
        may_grow: bool,
    ) -> Option<usize> {
        let (chunk, gap) = (before.chunk(), before.gap_range());
        let start = align_up(gap.start, alignment);
        let end = start + units * QUANTUM;
        self.claim(chunk, pages_of(start..end, gap.clone()), may_grow)?;
        self.gaps.remove(before, before.gap());
        self.set_gap(before, (start - gap.start) / QUANTUM);
        let block = Cell::create(chunk, start, units, State::Live);
        self.holdings().ledger.note_live(block.size() as isize);
        block.set_previous(before);
        self.set_gap(block, (gap.end - end) / QUANTUM);
        Self::link_back(chunk, before.span(), gap.end, block);
        Some(start)
    }

    #[inline]
    pub(super) fn merge(&self, block: &'static Cell) {
        if block.state() != State::Cached {
            report::fatal(format_args!("free: double free of a block, by two threads at once"));
        }
        let (before, region, after) = (block.previous(), region_of(block), block.gap_range());
        let start = after.start - block.size();
        let gap = start - before.gap() * QUANTUM..after.end;
        self.gaps.remove(before, before.gap());
        self.gaps.remove(block, block.gap());
        self.merged.update(|merged| merged + block.size());
        self.holdings().ledger.note_live(-(block.size() as isize));
        block.erase();
        self.retire(region, pages_of(start..after.start, gap.clone()));
        // The last little region stays, for a thread that has one block now and then.
        let is_surplus = self.holdings().size() > 2 * REGION_GRANULES * GRANULE
            || (self.abandoned.get() && !self.warm.get());
        if gap.len() == region.extent.get() as usize
            && (is_surplus || self.holdings().size() != gap.len())
        {
            return self.remove_region(before);
        }
        self.set_gap(before, gap.len() / QUANTUM);
        Self::link_back(region.chunk(), region, gap.end, before);
    }

    fn resize(&self, block: &'static Cell, units: usize) -> bool {
        let gap = block.gap_range();
        let end = block.start() + units * QUANTUM;
        if end < gap.start {
            self.retire(region_of(block), pages_of(end..gap.start, end..gap.end));
        } else if end > gap.end
            || self.claim(block.chunk(), pages_of(gap.start..end, gap.clone()), true).is_none()
        {
            return false;
        }
        self.gaps.remove(block, block.gap());
        self.holdings().ledger.note_live(end as isize - gap.start as isize);
        block.set_units(units);
        self.set_gap(block, (gap.end - end) / QUANTUM);
        true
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
        self.set_gap(anchor, range.len() / QUANTUM);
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
    fn remove_region(&self, anchor: &'static Cell) {
        let region = region_of(anchor);
        anchor.erase();
        region.chunk().spans_of(region.range()).for_each(|span| span.region_home.set(0));

        self.holdings().give_back(region);
    }

    /// Whether `block` is in one of this heap's regions.
    #[inline(always)]
    pub(super) fn holds(&self, block: &Cell) -> bool {
        core::ptr::eq(MediumHeap::home_of(block), self.heap)
    }
}
