//! Cheaper faults for large blocks that will be filled.
//!
//! A huge page faults in ten times as fast as its small pages, and a run of those nearly twice as
//! fast in one call, but both waste what the program never touches. So we sample whether earlier
//! blocks were filled, and trust that for blocks of like size.

use super::extent::Extent;
use super::heap::{LargeHeap, Locked, count_mappings, may_add_mappings};
use super::map;
use crate::pages::policy;
use crate::sys::os::{self, HUGE_PAGE, align_down};
use crate::tuning::{LARGE_HUGE_PAGES_FROM, POPULATE_MIN, PRESUMED_DENSE_BYTES};
use core::ops::Range;

/// Words of a page that are looked at for data, and the bytes between them.
const WORDS_SAMPLED: usize = 12;
const WORD_STRIDE: usize = 328;

/// About blocks from `malloc`, or about those from `calloc`.
pub(super) struct Evidence {
    /// The last block that was given fresh pages, until it has been sampled.
    witness: Range<usize>,
    /// Bytes of such blocks that were then found filled, and of the latest one if it was.
    filled: usize,
    latest: usize,
}

impl Evidence {
    pub const fn new() -> Self {
        Self { witness: 0..0, filled: 0, latest: 0 }
    }

    pub fn block_leaves(&mut self, block: &Range<usize>) {
        if self.witness.start == block.start {
            self.sample();
        }
    }

    fn sample(&mut self) {
        let witness = core::mem::replace(&mut self.witness, 0..0);
        if witness.is_empty() {
            return;
        }
        // Odd fractions, which a sparse table's round strides are unlikely to hit. A hash table
        // that uses every page is still mostly zeros, so each takes several words.
        let is_filled = [29, 53].iter().all(|part| {
            let page = align_down(witness.start + witness.len() / 61 * part, os::page_size());
            (0..WORDS_SAMPLED).any(|word| os::holds_data(page + word * WORD_STRIDE))
        });
        self.latest = if is_filled { witness.len() } else { 0 };
        self.filled =
            if is_filled { (self.filled + witness.len()).min(1 << 30) } else { self.filled / 4 };
    }

    /// Programs count on a sparse table costing nothing. So a `zeroed` block needs more than one
    /// witness, and may be little more than twice the size of the latest.
    fn expects_filling(&self, length: usize, zeroed: bool) -> bool {
        self.filled >= HUGE_PAGE.max(length / 4)
            && (!zeroed || (self.filled > self.latest && length / 9 * 4 <= self.latest))
    }
}

/// The system calls that fault a new block in, or let it have huge pages. Its bits stand for the
/// first few [`pieces`] of the block.
pub(super) struct Plan {
    /// Where to allow huge pages, if anywhere, and the pieces there that are wholly clean.
    interior: Range<usize>,
    clean: u128,
    /// The other pieces that are worth faulting in now.
    populated: u128,
    /// The huge page that the block ends in will serve the next block too.
    prefaults_last: bool,
}

/// The parts of `block` in each of its first huge pages, with a bit for each.
fn pieces(block: &Range<usize>) -> impl Iterator<Item = (Range<usize>, u128)> {
    let pages = (align_down(block.start, HUGE_PAGE)..block.end).step_by(HUGE_PAGE);
    (pages.zip(0..u128::BITS))
        .map(|(page, bit)| (page.max(block.start)..block.end.min(page + HUGE_PAGE), 1 << bit))
}

/// The parts of `block` that each run of `bits` stands for.
fn runs(block: Range<usize>, mut bits: u128) -> impl Iterator<Item = Range<usize>> {
    core::iter::from_fn(move || {
        let first = (bits != 0).then(|| bits.trailing_zeros())?;
        let end = first + (bits >> first).trailing_ones();
        bits &= u128::MAX.checked_shl(end).unwrap_or(0);
        let address = |index| align_down(block.start, HUGE_PAGE) + index as usize * HUGE_PAGE;
        Some(address(first).max(block.start)..address(end).min(block.end))
    })
}

impl Plan {
    /// `block` must have been cut just now. `make_room` releases idle pages before fresh ones come.
    pub fn carry_out(self, mut heap: Locked, block: &'static Extent, make_room: fn(usize)) {
        if !self.interior.is_empty() {
            block.advised.set(true);
            count_mappings(2);
        }
        let is_current = heap.aside(|| make_room(block.length.get()));
        if self.prefaults_last && is_current {
            heap.prefault_last_page(block);
        }
        drop(heap);
        for pages in runs(block.range(), self.clean) {
            // A purge in pieces leaves empty page tables, which would force small pages.
            // SAFETY: the block is ours, and holds nothing yet.
            unsafe { os::release(pages) };
        }
        if !self.interior.is_empty() {
            os::allow_huge_pages(self.interior, true);
        }
        runs(block.range(), self.populated).for_each(os::populate);
    }
}

impl Locked {
    /// Faults in the huge page that the new `block` ends in, unless its rest has been used meanwhile.
    fn prefault_last_page(&mut self, block: &'static Extent) {
        let page = align_down(block.range().end, HUGE_PAGE);
        let rest = block.range().end..page + HUGE_PAGE;
        let is_clean =
            |after: &&Extent| after.range().end >= rest.end && after.idle_within(rest.clone()) == 0;
        let Some(after) = self.reserve_records().and(block.free_after()).filter(is_clean) else {
            return;
        };
        let claim = map::claim(rest.clone());
        let rest = self.isolate(after, rest, 0);
        // SAFETY: the pages are clean, and belong to the new block or to `rest`.
        if self.aside(|| unsafe { os::fault_huge_page(page, true) }) {
            self.give_back(rest, claim.total);
            self.books().ledger().prefault(claim);
        }
    }
}

impl LargeHeap {
    /// For a `block` with `idle` bytes that is about to be cut from the listed free range `source`.
    pub fn plan_faults(
        &mut self,
        source: &Extent,
        block: Range<usize>,
        idle: usize,
        zeroed: bool,
    ) -> Option<Plan> {
        let clean = block.len() - idle;
        if clean == 0 || !policy::huge_pages_allowed() {
            return None;
        }
        let evidence = &mut self.evidence[usize::from(zeroed)];
        // What earlier blocks left behind would pass for data.
        if zeroed || clean >= block.len() - block.len() / 4 {
            evidence.sample();
            evidence.witness = block.clone();
        }
        let is_dense = evidence.expects_filling(block.len(), zeroed);
        let interior = if is_dense {
            os::inner(block.clone(), HUGE_PAGE)
        } else if block.len() >= PRESUMED_DENSE_BYTES && !zeroed {
            // Without evidence, spare both ends: a buffer or a stack may use only one of them.
            os::inner(block.start + HUGE_PAGE..block.end - 1, HUGE_PAGE)
        } else {
            return None;
        };
        let last = align_down(block.end, HUGE_PAGE);
        let prefaults_last = is_dense
            && block.contains(&last)
            && last + HUGE_PAGE <= source.range().end
            && policy::huge_pages_pay()
            && self.books().live()[1] >= LARGE_HUGE_PAGES_FROM
            && source.idle_within(last..last + HUGE_PAGE) == 0;
        let mut plan = Plan { interior: 0..0, clean: 0, populated: 0, prefaults_last };
        let may_advise = may_add_mappings();
        for (piece, bit) in pieces(&block) {
            let clean = piece.len() - source.idle_within(piece.clone());
            if clean == HUGE_PAGE && interior.contains(&piece.start) && may_advise {
                plan.clean |= bit;
            } else if is_dense && clean >= POPULATE_MIN && !(prefaults_last && piece.start == last)
            {
                plan.populated |= bit;
            }
        }
        // Only the first pieces of a very large block have been looked at.
        let is_long = block.len() / HUGE_PAGE >= u128::BITS as usize;
        if plan.clean != 0 || (is_long && may_advise) {
            plan.interior = interior;
        }
        Some(plan)
    }

    /// Where the caller must forbid huge pages again, if they were allowed for `block`.
    pub fn take_advice_back(&mut self, block: &'static Extent) -> Option<Range<usize>> {
        if !block.advised.get() {
            return None;
        }
        block.advised.set(false);
        count_mappings(-2);
        let reserved = block.free_after().filter(|_| block.growing.get());
        Some(block.start.get()..reserved.unwrap_or(block).range().end)
    }

    /// Undoes a block's advice and its hold on the range after it.
    pub fn make_ordinary(&mut self, block: &'static Extent) {
        if let Some(advised) = self.take_advice_back(block) {
            os::allow_huge_pages(advised, false);
        }
        self.set_growing(block, false);
    }

    pub fn set_growing(&self, block: &'static Extent, growing: bool) {
        if block.growing.get() != growing {
            let after = block.free_after().inspect(|after| self.unfile(after));
            block.growing.set(growing);
            after.inspect(|after| self.file(after));
        }
    }
}
