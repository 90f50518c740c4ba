//! Huge pages for large blocks that will be filled.
//!
//! A huge page faults in ten times as fast as its small pages, but wastes what the program never
//! touches. So we sample whether earlier blocks were filled, and trust that for blocks of like size.

use super::extent::Extent;
use super::heap::{LargeHeap, Locked, count_mappings, may_add_mappings};
use super::map;
use crate::pages::policy;
use crate::sys::os::{self, HUGE_PAGE, align_down};
use crate::tuning::PRESUMED_DENSE_BYTES;
use core::ops::Range;

pub(super) struct Evidence {
    /// The last block that was given fresh pages, until it has been sampled.
    witness: Range<usize>,
    /// Bytes of such blocks that were then found filled.
    filled: usize,
}

impl Evidence {
    pub const fn new() -> Self {
        Self { witness: 0..0, filled: 0 }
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
        // Odd fractions, which a sparse table's round strides are unlikely to hit.
        let is_filled = [29, 53].iter().all(|part| {
            os::holds_data(align_down(witness.start + witness.len() / 61 * part, os::page_size()))
        });
        self.filled =
            if is_filled { (self.filled + witness.len()).min(1 << 30) } else { self.filled / 4 };
    }

    fn expects_filling(&self, length: usize) -> bool {
        self.filled >= HUGE_PAGE.max(length / 4)
    }
}

/// The system calls that give a new block huge pages.
pub(super) struct Plan {
    /// Where to allow them, if anywhere.
    interior: Range<usize>,
    /// A bit for each of the first huge pages there that is wholly clean.
    clean: u128,
    /// The huge page that the block ends in will serve the next block too.
    prefaults_last: bool,
}

impl Plan {
    /// `block` must have been cut just now.
    pub fn carry_out(self, mut heap: Locked, block: &'static Extent) {
        if !self.interior.is_empty() {
            block.advised.set(true);
            count_mappings(2);
        }
        if let Some(after) = block.free_after().filter(|_| self.prefaults_last) {
            let page = align_down(block.range().end, HUGE_PAGE);
            let claim = map::claim(block.range().end..page + HUGE_PAGE);
            let rest = heap.isolate(after, block.range().end..page + HUGE_PAGE, 0);
            // SAFETY: the pages are clean, and belong to the new block or to `rest`.
            if heap.aside(|| unsafe { os::fault_huge_page(page, true) }) {
                heap.give_back(rest, claim.total);
                heap.books().ledger().prefault(claim);
            }
        }
        drop(heap);
        // A purge in pieces leaves empty page tables, which would force small pages.
        let mut clean = self.clean;
        while clean != 0 {
            let first = clean.trailing_zeros();
            let end = first + (clean >> first).trailing_ones();
            let address = |index| self.interior.start + index as usize * HUGE_PAGE;
            // SAFETY: the block is ours, and holds nothing yet.
            unsafe { os::release(address(first)..address(end)) };
            clean &= u128::MAX.checked_shl(end).unwrap_or(0);
        }
        if !self.interior.is_empty() {
            os::allow_huge_pages(self.interior, true);
        }
    }
}

impl LargeHeap {
    /// For a `block` with `idle` bytes that is about to be cut from the listed free range `source`.
    pub fn plan_huge_pages(
        &mut self,
        source: &Extent,
        block: Range<usize>,
        idle: usize,
    ) -> Option<Plan> {
        let clean = block.len() - idle;
        if clean == 0 || !policy::huge_pages_allowed() {
            return None;
        }
        if clean >= block.len() - block.len() / 4 {
            self.evidence.sample();
            self.evidence.witness = block.clone();
        }
        let is_dense = self.evidence.expects_filling(block.len());
        let is_clean = |&start: &usize| source.idle_within(start..start + HUGE_PAGE) == 0;
        let last = align_down(block.end, HUGE_PAGE);
        let prefaults_last = is_dense
            && block.contains(&last)
            && last + HUGE_PAGE <= source.range().end
            && policy::huge_pages_pay()
            && is_clean(&last);
        // Without evidence, spare both ends: a buffer or a stack may use only one of them.
        let interior = match is_dense {
            true => block,
            false if block.len() >= PRESUMED_DENSE_BYTES => block.start + HUGE_PAGE..block.end - 1,
            false => return None,
        };
        let interior = os::inner(interior, HUGE_PAGE);
        let pages = || interior.clone().step_by(HUGE_PAGE);
        if !may_add_mappings() || !pages().any(|page| is_clean(&page)) {
            return prefaults_last.then_some(Plan { interior: 0..0, clean: 0, prefaults_last });
        }
        let clean =
            pages().zip(0..u128::BITS).map(|(page, bit)| u128::from(is_clean(&page)) << bit).sum();
        Some(Plan { interior, clean, prefaults_last })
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
