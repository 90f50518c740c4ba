//! Huge pages for large blocks that will be filled.
//!
//! A huge page faults in ten times as fast as its small pages, but wastes what the program never
//! touches. So we sample whether earlier blocks were filled, and trust that for blocks of like size.

use super::extent::Extent;
use super::heap::{LEDGER, LargeHeap};
use super::map;
use crate::pages::policy;
use crate::sys::os::{self, HUGE_PAGE, align_down};
use crate::tuning::{EXTRA_MAPPINGS, PRESUMED_DENSE_BYTES};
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

impl LargeHeap {
    /// Prepares huge pages for `block`, which is about to be cut from the listed free range `source`.
    /// Returns whether its interior was advised.
    pub fn arrange_huge_pages(&mut self, source: &'static Extent, block: Range<usize>) -> bool {
        if source.idle.get() == source.length.get() || !policy::huge_pages_allowed() {
            return false;
        }
        let clean = block.len() - map::idle_bytes(block.clone());
        if clean >= block.len() - block.len() / 4 {
            self.evidence.sample();
            self.evidence.witness = block.clone();
        }
        let is_dense = clean != 0 && self.evidence.expects_filling(block.len());
        if is_dense && policy::huge_pages_pay() {
            self.prefault_last_page(source, &block);
        }
        // Without evidence, spare both ends: a buffer or a stack may use only one of them.
        let interior = match is_dense {
            true => block,
            false if block.len() >= PRESUMED_DENSE_BYTES => block.start + HUGE_PAGE..block.end - 1,
            false => return false,
        };
        let interior = os::inner(interior, HUGE_PAGE);
        clean >= HUGE_PAGE && self.mappings < EXTRA_MAPPINGS && self.advise(interior)
    }

    /// The huge page that the block ends in will serve the next block too.
    fn prefault_last_page(&self, source: &'static Extent, block: &Range<usize>) {
        let start = align_down(block.end, HUGE_PAGE);
        let page = start..start + HUGE_PAGE;
        if block.contains(&start)
            && page.end <= source.range().end
            && map::idle_bytes(page.clone()) == 0
        {
            let claim = map::claim(page.clone());
            // SAFETY: the pages are free and clean, and the lock is held.
            unsafe { os::fault_huge_page(start, claim.refaulted != 0) };
            map::retire(page);
            self.unfile(source);
            source.idle.update(|idle| idle + HUGE_PAGE);
            self.file(source);
            LEDGER.prefault(claim);
        }
    }

    /// Allows huge pages in the free and aligned `range`, if it has room for a fresh one.
    pub fn advise(&mut self, range: Range<usize>) -> bool {
        let is_clean = |&start: &usize| map::idle_bytes(start..start + HUGE_PAGE) == 0;
        let mut clean = range.clone().step_by(HUGE_PAGE).filter(is_clean).peekable();
        if clean.peek().is_none() {
            return false;
        }
        // A purge in pieces leaves empty page tables, which would force small pages.
        while let Some(start) = clean.next() {
            let mut end = start + HUGE_PAGE;
            while clean.next_if_eq(&end).is_some() {
                end += HUGE_PAGE;
            }
            // SAFETY: the pages are free.
            unsafe { os::release(start..end) };
        }
        os::allow_huge_pages(range, true);
        self.mappings += 2;
        true
    }

    /// Undoes a block's advice and its hold on the range after it.
    pub fn make_ordinary(&mut self, block: &'static Extent) {
        let reserved = block.free_after().filter(|_| block.growing.get());
        if block.advised.get() {
            let end = reserved.unwrap_or(block).range().end;
            os::allow_huge_pages(block.start.get()..end, false);
            block.advised.set(false);
            self.mappings = self.mappings.saturating_sub(2);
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
