//! Looks at a slab's bitmap: which pages are free, and how soon to look again.
//!
//! Looking costs as much as dozens of frees, but a program may sleep after any free. So the next
//! look is put off for as many frees as are unlikely to empty a page.

use super::bitmap::Word;
use super::slab::{Slab, State};
use crate::pages::residence::{UNIT, bit_run, bytes_of};
use crate::sys::os;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Count,
    PagesIfSparse,
    Pages,
}

pub struct Survey {
    pub live: usize,
    /// The used pages that no live block touches.
    pub free_pages: u16,
    /// Frees until the next look.
    pub step: usize,
}

#[inline(always)]
pub fn count_free(slab: Slab, bits: impl Fn(Word) -> u64) -> usize {
    slab.words().map(|word| bits(word).count_ones() as usize).sum()
}

/// `bits` gives a word's free slots.
#[inline(always)]
pub fn survey(slab: Slab, depth: Depth, bits: impl Fn(Word) -> u64) -> Survey {
    let (slots, free) = (slab.slot_count(), count_free(slab, &bits));
    let live = slots.saturating_sub(free);
    let worth_examining = slots * 2 / 5;
    if live == 0 || slab.is_cell.get() {
        return Survey {
            live,
            free_pages: if live == 0 { slab.used_pages.get() } else { 0 },
            step: live,
        };
    } else if depth == Depth::Count {
        return Survey { live, free_pages: 0, step: live / 2 };
    } else if free < worth_examining && depth == Depth::PagesIfSparse {
        return Survey { live, free_pages: 0, step: worth_examining - free };
    }

    let page = os::page_size();
    let (mut free_pages, mut in_full_pages) = (0, 0);
    let mut unseen = u64::from(slab.used_pages.get());
    while unseen != 0 {
        let unit = unseen.trailing_zeros() as usize;
        let mask = bit_run(unit, page / UNIT);
        unseen &= !mask;
        let first = slab.divide(unit * UNIT);
        let end = (slab.divide(unit * UNIT + page - 1) + 1).min(slots);
        let (mut slot, mut any_live, mut any_free) = (first, 0, 0);
        while slot < end {
            let count = (64 - slot % 64).min(end - slot);
            let (word, run) = (bits(slab.word(slot / 64)), bit_run(slot % 64, count));
            (any_live, any_free) = (any_live | !word & run, any_free | word & run);
            slot += count;
        }
        free_pages |= if any_live == 0 { mask as u16 } else { 0 };
        in_full_pages += if any_free == 0 { end.saturating_sub(first) } else { 0 };
    }
    // Frees in address order leave whole pages live, and will go on through them.
    let in_order = in_full_pages.min(live) * 3 / 4;
    // The last page empties only with the last block.
    let on_one_page = bytes_of((slab.used_pages.get() & !free_pages).into()) <= page;
    let step = if on_one_page { live } else { in_order.max(step_in_random_order(live)) };
    Survey { live, free_pages, step }
}

impl Slab {
    /// Whether the pages that count as free hold no block, and none that a cursor could hand out.
    pub(super) fn pages_are_sound(self) -> bool {
        let is_current = self.state() == State::Current;
        let stays_free = |slot: usize| {
            let word = self.word(slot / 64);
            (if is_current { word.remote_bits() } else { word.free_bits() }) >> (slot % 64) & 1 != 0
        };
        let slots_in = |unit: usize| {
            self.divide(unit * UNIT)..self.slot_count().min(self.divide((unit + 1) * UNIT - 1) + 1)
        };
        let used = self.used_pages.get();
        self.page_word().idle() as u16 & used == 0
            && (0..16).filter(|unit| used >> unit & 1 == 0).flat_map(slots_in).all(stays_free)
    }
}

/// With `live` blocks scattered over 16 pages, a page is free with probability `e^(-live / 16)`.
/// This many frees empty about a quarter of a page.
fn step_in_random_order(live: usize) -> usize {
    (live.saturating_sub(16).pow(2) / 128).min(live / 3).max(1)
}
