//! Splitting gaps, merging blocks into them, and resizing in place.
//!
//! Metadata is atomic, so the compiler repeats every load. These read each cell once.

use super::cell::{Cell, State};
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

    /// `span` is the record of any granule of their region.
    #[inline(always)]
    fn retire(&self, chunk: &'static Chunk, span: &Span, pages: Range<usize>) {
        if !pages.is_empty() {
            chunk.retire(pages.clone());
            self.holdings().retired(chunk.span(granule_of(span.start.get())), pages.len());
        }
    }

    /// Cuts a block from the gap after `before`, if it fits there.
    #[inline(always)]
    pub(super) fn split(
        &self,
        before: &'static Cell,
        units: usize,
        alignment: usize,
        may_fault: bool,
    ) -> Option<usize> {
        let place = before.place();
        let (chunk, gap) = (place.chunk, place.gap);
        let start = align_up(gap.start, alignment);
        let end = start + units * QUANTUM;
        let (lead, rest) = ((start - gap.start) / QUANTUM, gap.end.checked_sub(end)? / QUANTUM);
        self.claim(chunk, pages_of(start..end, gap.clone()), may_fault)?;
        self.holdings().ledger.note_live((units * QUANTUM) as isize);
        self.gaps.remove(before, gap.len() / QUANTUM);
        self.gaps.insert(before, lead);
        before.set_gap(lead);
        let block = Cell::create(chunk, start, units, State::Live);
        block.set_neighbours(before, rest);
        self.gaps.insert(block, rest);
        link_back(chunk, place.span, gap.end, block);
        Some(start)
    }

    #[inline]
    pub(super) fn merge(&self, block: &'static Cell) {
        if block.state() != State::Cached {
            report::fatal(format_args!("free: double free of a block, by two threads at once"));
        }
        let (place, before) = (block.place(), block.previous());
        let (freed, lead) = (place.start..place.gap.start, before.gap());
        let gap = freed.start - lead * QUANTUM..place.gap.end;
        self.gaps.remove(block, place.gap.len() / QUANTUM);
        block.erase();
        self.merged.update(|merged| merged + freed.len());
        self.holdings().ledger.note_live(-(freed.len() as isize));
        self.retire(place.chunk, place.span, pages_of(freed, gap.clone()));
        if gap.len() == place.span.extent.get() as usize && !self.keeps_empty_region(gap.len()) {
            self.gaps.remove(before, lead);
            return self.remove_region(before);
        }
        self.gaps.resize(before, lead, gap.len() / QUANTUM);
        before.set_gap(gap.len() / QUANTUM);
        link_back(place.chunk, place.span, gap.end, before);
    }

    /// The last little region stays, for a thread that has one block now and then.
    fn keeps_empty_region(&self, bytes: usize) -> bool {
        self.holdings().size() == bytes
            && bytes <= 2 * REGION_GRANULES * GRANULE
            && (!self.abandoned.get() || self.warm.get())
    }

    pub(super) fn resize(&self, block: &'static Cell, units: usize) -> bool {
        let place = block.place();
        let (chunk, gap, end) = (place.chunk, place.gap, place.start + units * QUANTUM);
        if end < gap.start {
            self.retire(chunk, place.span, pages_of(end..gap.start, end..gap.end));
        } else if end > gap.end
            || self.claim(chunk, pages_of(gap.start..end, gap.clone()), true).is_none()
        {
            return false;
        }
        self.holdings().ledger.note_live(end as isize - gap.start as isize);
        self.gaps.resize(block, gap.len() / QUANTUM, (gap.end - end) / QUANTUM);
        block.set_units(units);
        block.set_gap((gap.end - end) / QUANTUM);
        true
    }
}

/// Tells the block that starts at `address`, if the region goes on, which block precedes it.
#[inline(always)]
fn link_back(chunk: &'static Chunk, span: &Span, address: usize, previous: &Cell) {
    if address != span.start.get() + span.extent.get() as usize {
        let next = Cell::at(chunk, address);
        next.set_neighbours(previous, next.gap());
    }
}
