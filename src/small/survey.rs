//! Looks at a slab's bitmap: which pages are free, and how soon to look again.
//!
//! Looking costs as much as dozens of frees, but a program may sleep after any free. So the next
//! look is put off for as many frees as are unlikely to empty a page.

use super::bitmap::Word;
use super::slab::{Slab, State};
use crate::pages::residence::{UNIT, bit_run};
use crate::sys::os;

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

/// `bits` gives a word's free slots. Unless `thorough`, a mostly live slab's pages are not examined.
#[inline(always)]
pub fn survey(slab: Slab, thorough: bool, bits: impl Fn(Word) -> u64) -> Survey {
    let (slots, free) = (slab.slot_count(), count_free(slab, &bits));
    let live = slots.saturating_sub(free);
    let worth_examining = slots * 2 / 5;
    if live == 0 || slab.is_cell.get() {
        return Survey {
            live,
            free_pages: if live == 0 { slab.used_pages.get() } else { 0 },
            step: live,
        };
    } else if free < worth_examining && !thorough {
        return Survey { live, free_pages: 0, step: worth_examining - free };
    }

    let page = os::page_size();
    let (mut free_pages, mut fewest, mut in_full_pages) = (0, live, 0);
    let mut unseen = u64::from(slab.used_pages.get());
    while unseen != 0 {
        let unit = unseen.trailing_zeros() as usize;
        let mask = bit_run(unit, page / UNIT);
        unseen &= !mask;
        let first = slab.divide(unit * UNIT);
        let end = (slab.divide(unit * UNIT + page - 1) + 1).min(slots);
        let (mut slot, mut touching) = (first, 0);
        while slot < end {
            let count = (64 - slot % 64).min(end - slot);
            let live_bits = !bits(slab.word(slot / 64)) & bit_run(slot % 64, count);
            touching += live_bits.count_ones() as usize;
            slot += count;
        }
        if touching == 0 {
            free_pages |= mask as u16;
        } else {
            fewest = fewest.min(touching);
            in_full_pages += if touching == end - first { touching } else { 0 };
        }
    }
    // No page empties in fewer than `fewest` frees. Frees in address order leave whole pages live,
    // and will go on through them.
    let step = fewest.max(in_full_pages.min(live) * 3 / 4).max(step_in_random_order(live));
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
