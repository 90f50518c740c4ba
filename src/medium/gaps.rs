//! Splitting gaps, merging blocks into them, and resizing in place.
//!
//! Metadata is atomic, so the compiler repeats every load. These read each cell once.

use super::cell::{Block, Cell, STRIDE, State};
use super::heap::Locked;
use crate::pages::chunk::{Chunk, GRANULE, granule_of};
use crate::pages::custody::Guarded;
use crate::pages::page_heap::REGION_GRANULES;
use crate::pages::policy;
use crate::pages::residence::Claim;
use crate::pages::span::Span;
use crate::sys::os::{self, align_down, align_up};
use crate::sys::report;
use crate::tuning::QUANTUM;
use core::ops::Range;

/// The addresses of a region, read once.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub chunk: &'static Chunk,
    pub start: usize,
    pub end: usize,
}

impl Region {
    /// The one that holds `address`.
    #[inline(always)]
    pub fn around(chunk: &'static Chunk, address: usize) -> Self {
        let span = chunk.span(granule_of(address));
        let start = span.start.get();
        Self { chunk, start, end: start + span.extent.get() as usize }
    }

    pub fn of_gap(gap: &Cell) -> Self {
        let (chunk, gap) = gap.gap_place();
        Self::around(chunk, gap.start)
    }

    /// The record that stands for all of it.
    #[inline(always)]
    pub fn span(self) -> &'static Span {
        self.chunk.span(granule_of(self.start))
    }

    /// The free space from `start`, which is the start of the region or the end of a block.
    #[inline(always)]
    pub fn gap_from(self, start: usize) -> Range<usize> {
        if start == self.end {
            return start..start;
        }
        let cell = Cell::at(self.chunk, start);
        let state = cell.state();
        if state == State::Gap {
            return start..start + cell.gap() * QUANTUM;
        }
        let near = start + usize::from(state == State::Vacant) * STRIDE;
        start..if near >= self.end { self.end } else { Cell::at(self.chunk, near).start_near(near) }
    }

    /// The cells of its gaps and blocks. Without a lock, their holders may cut and join blocks
    /// meanwhile, so this can miss a block. It cannot miss a gap.
    pub fn cells(self) -> impl Iterator<Item = &'static Cell> {
        let mut near = self.start;
        let next = move || {
            let cell = (near < self.end).then(|| Cell::at(self.chunk, near))?;
            let length =
                if cell.state() == State::Gap { cell.gap() * QUANTUM } else { cell.size() };
            near += align_down(length, STRIDE).max(STRIDE);
            Some(cell)
        };
        core::iter::from_fn(next).filter(|cell| cell.state() != State::Vacant)
    }
}

/// The pages that touch `block` and lie wholly in `gap`: those that change hands with the block.
#[inline(always)]
fn pages_of(block: Range<usize>, gap: Range<usize>) -> Range<usize> {
    let page = os::page_size();
    let free = os::inner(gap, page);
    free.start.max(align_down(block.start, page))..free.end.min(align_up(block.end, page))
}

impl Locked {
    /// Puts `pages` to use, unless that passes the limit, or faults when it `may_fault` not.
    #[inline(always)]
    fn claim(&self, chunk: &'static Chunk, pages: Range<usize>, may_fault: bool) -> Option<()> {
        if pages.is_empty() {
            return Some(());
        } else if policy::exceeds_limit(pages.len()) {
            return None;
        }
        let claim = if chunk.claim_if_idle(pages.clone()) {
            Claim { total: pages.len(), ..Claim::default() }
        } else {
            may_fault.then(|| chunk.pages().claim(pages))?
        };
        self.holdings().ledger.claim(claim);
        Some(())
    }

    #[inline(always)]
    fn retire(&self, region: Region, pages: Range<usize>) {
        if !pages.is_empty() {
            region.chunk.retire(pages.clone());
            self.holdings().retired(region.span(), pages.len());
        }
    }

    /// Records free space, which may be empty: in the block after it, and in a cell of its own and
    /// the bins if it could hold a block.
    #[inline(always)]
    pub(super) fn open(&self, region: Region, gap: Range<usize>) {
        let bytes = gap.end - gap.start;
        if gap.end != region.end {
            Cell::at(region.chunk, gap.end).set_gap(bytes);
        }
        if bytes > STRIDE {
            let cell = Cell::at(region.chunk, gap.start);
            cell.describe_gap(gap);
            self.gaps.insert(cell, bytes / QUANTUM);
        }
    }

    /// Forgets free space, except in the block after it.
    #[inline(always)]
    pub(super) fn close(&self, region: Region, gap: Range<usize>) {
        let bytes = gap.end - gap.start;
        if bytes > STRIDE {
            let cell = Cell::at(region.chunk, gap.start);
            self.gaps.remove(cell, bytes / QUANTUM);
            cell.erase();
        }
    }

    /// Cuts a block from `gap`, if it fits there.
    #[inline(always)]
    pub(super) fn split(
        &self,
        gap: &'static Cell,
        units: usize,
        alignment: usize,
        may_fault: bool,
    ) -> Option<Block> {
        let (chunk, gap) = gap.gap_place();
        let start = align_up(gap.start, alignment);
        let end = Some(start + units * QUANTUM).filter(|&end| end <= gap.end)?;
        self.claim(chunk, pages_of(start..end, gap.clone()), may_fault)?;
        self.holdings().ledger.note_live((units * QUANTUM) as isize);
        let region = Region::around(chunk, start);
        self.close(region, gap.clone());
        if start != gap.start {
            self.open(region, gap.start..start);
        }
        self.open(region, end..gap.end);
        Some(Block::create(chunk, start..end, State::Live))
    }

    #[inline]
    pub(super) fn merge(&self, block: Block) {
        if block.cell().state() != State::Cached {
            report::fatal(format_args!("free: double free of a block, by two threads at once"));
        }
        let (region, freed) =
            (Region::around(block.chunk(), block.start), block.start..block.end());
        let before = freed.start - block.cell().gap() * QUANTUM..freed.start;
        let after = region.gap_from(freed.end);
        let gap = before.start..after.end;
        block.cell().erase();
        self.close(region, before);
        self.close(region, after);
        self.merged.update(|merged| merged + freed.len());
        self.holdings().ledger.note_live(-(freed.len() as isize));
        self.retire(region, pages_of(freed, gap.clone()));
        if gap.len() == region.end - region.start && !self.keeps_empty_region(gap.len()) {
            return self.remove_region(region.span());
        }
        self.open(region, gap);
    }

    /// The last little region stays, for a thread that has one block now and then.
    fn keeps_empty_region(&self, bytes: usize) -> bool {
        self.holdings().size() == bytes
            && bytes <= 2 * REGION_GRANULES * GRANULE
            && (!self.abandoned.get() || self.warm.get())
    }

    /// Resizes a block in place to the most of `units` that its gap allows.
    pub(super) fn resize(
        &self,
        block: Block,
        units: core::ops::RangeInclusive<usize>,
        may_fault: bool,
    ) -> Option<()> {
        let region = Region::around(block.chunk(), block.start);
        let gap = region.gap_from(block.end());
        let end = gap.end.min(block.start + units.end() * QUANTUM);
        if end < block.start + units.start() * QUANTUM {
            return None;
        } else if end < gap.start {
            self.retire(region, pages_of(end..gap.start, end..gap.end));
        } else {
            self.claim(region.chunk, pages_of(gap.start..end, gap.clone()), may_fault)?;
        }
        self.holdings().ledger.note_live(end as isize - gap.start as isize);
        self.close(region, gap.clone());
        self.open(region, end..gap.end);
        block.set_size(end - block.start);
        Some(())
    }
}
