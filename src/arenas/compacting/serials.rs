//! A word for each live block, found by the block's serial number.
//!
//! No number is issued twice, so a stale one is never mistaken for another block's. The words lie in
//! order of issue, and a bit for each number says whether it has one. *Squeezing* drops the words of
//! freed blocks, a group at a time, so the table follows the live blocks and not their peak.

use core::cell::Cell;
use core::num::NonZeroU32;
use core::ops::Range;

use super::tables::{self, PIECE, Tables, Vec, exhausted};
use crate::arenas::Refusal;
use crate::arenas::marks::new_identity;
use crate::sys::os;

pub const SERIAL_BITS: u32 = 52;
/// The numbers that share a record.
pub const GROUP: usize = 256;
/// Groups that are squeezed for each new one, while most words are vacant.
const SQUEEZE_PACE: usize = 16;

pub type Word = Option<NonZeroU32>;

#[derive(Clone, Copy)]
struct Group {
    /// Its first serial number.
    base: u64,
    first_word: u32,
    /// How many of its words come before those of each 64 numbers.
    ranks: [u8; GROUP / 64],
    present: [u64; GROUP / 64],
}

impl Group {
    fn new(base: u64, first_word: usize) -> Self {
        Self { base, first_word: first_word as u32, ranks: [0; _], present: [0; _] }
    }

    /// Each number that has a word, as its place in the group, with the index of that word.
    #[inline]
    fn members(self) -> impl Iterator<Item = (usize, usize)> {
        let (mut part, mut bits) = (0, self.present[0]);
        let places = core::iter::from_fn(move || {
            while bits == 0 {
                part += 1;
                bits = *self.present.get(part)?;
            }
            let place = part * 64 + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            Some(place)
        });
        places.zip(self.first_word as usize..)
    }

    /// `place` must be above the others, and its `word` just after theirs.
    #[inline]
    fn add(&mut self, place: usize, word: usize) {
        if self.present[place / 64] == 0 {
            self.ranks[place / 64] = (word - self.first_word as usize) as u8;
        }
        self.present[place / 64] |= 1 << (place % 64);
    }

    #[inline]
    fn word_of(&self, place: usize) -> Option<usize> {
        let first = self.first_word as usize + usize::from(self.ranks[place / 64]);
        let up_to_it = self.present[place / 64] << (63 - place % 64);
        (up_to_it >> 63 != 0).then(|| first + up_to_it.count_ones() as usize - 1)
    }
}

pub struct Serials {
    groups: Vec<Group>,
    /// By the low bits of its number, where each group was last seen. It spares a search.
    hints: Vec<Cell<u32>>,
    words: Vec<Word>,
    next: u64,
    live: usize,
    /// During a squeeze, the groups that it has emptied, and the words that it has kept.
    hole: Range<usize>,
    kept_words: usize,
    /// After a squeeze, how far the words' pages are still resident.
    resident_words: usize,
}

fn split(serial: u64) -> (u64, usize) {
    let place = serial % GROUP as u64;
    (serial - place, place as usize)
}

impl Serials {
    pub fn new() -> Self {
        // Heaps start far apart in the lower half, so that one's numbers are stale in another.
        let start = new_identity().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (65 - SERIAL_BITS);
        Self::starting_at(start | 1)
    }

    fn starting_at(next: u64) -> Self {
        let (groups, hints, words) =
            (Vec::new_in(Tables), Vec::new_in(Tables), Vec::new_in(Tables));
        Self { groups, hints, words, next, live: 0, hole: 0..0, kept_words: 0, resident_words: 0 }
    }

    /// The number that the next block will get.
    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn live(&self) -> usize {
        self.live
    }

    /// The index of the first group that starts at `base` or later, or the number of groups.
    fn group_from(&self, base: u64) -> usize {
        let is_squeezed =
            self.groups[..self.hole.start].last().is_some_and(|last| base <= last.base);
        let part = if is_squeezed { 0..self.hole.start } else { self.hole.end..self.groups.len() };
        part.start + self.groups[part].partition_point(|group| group.base < base)
    }

    #[inline]
    fn hint(&self, base: u64) -> Option<&Cell<u32>> {
        self.hints.get((base as usize / GROUP) & self.hints.len().wrapping_sub(1))
    }

    #[cold]
    fn search(&self, base: u64) -> Option<&Group> {
        let index = self.group_from(base);
        let group = self.groups.get(index).filter(|group| group.base == base)?;
        self.hint(base)?.set(index as u32);
        Some(group)
    }

    /// A live block's word, and its index, which holds until the next push or squeeze.
    #[inline(always)]
    pub fn find(&self, serial: u64) -> Option<(usize, NonZeroU32)> {
        let (base, place) = split(serial);
        let hinted = self.groups.get(self.hint(base)?.get() as usize);
        let group = hinted.filter(|group| group.base == base).or_else(|| self.search(base))?;
        let index = group.word_of(place)?;
        Some((index, self.words[index]?))
    }

    /// Gives a live block another word, which is not zero.
    #[inline]
    pub fn change(&mut self, index: usize, word: u32) {
        self.words[index] = NonZeroU32::new(word);
    }

    /// Its number is then stale for good.
    #[inline]
    pub fn remove(&mut self, index: usize) {
        self.words[index] = None;
        self.live -= 1;
    }

    #[inline]
    pub fn push(&mut self, word: NonZeroU32) -> Result<u64, Refusal> {
        let (base, place) = split(self.next);
        if self.groups.last().is_none_or(|last| last.base != base) {
            self.open_group(base)?;
        }
        if self.words.len() == self.words.capacity() {
            self.words.try_reserve(1).map_err(exhausted)?;
        }
        self.groups.last_mut().into_iter().for_each(|last| last.add(place, self.words.len()));
        self.words.push(Some(word));
        self.live += 1;
        self.next += 1;
        Ok(self.next - 1)
    }

    #[cold]
    fn open_group(&mut self, base: u64) -> Result<(), Refusal> {
        if self.is_squeezing() || self.words.len() > 2 * self.live + GROUP {
            (0..SQUEEZE_PACE).all(|_| self.squeeze());
        }
        if base >> SERIAL_BITS != 0 || u32::try_from(self.words.len() + GROUP).is_err() {
            return Err(Refusal::Exhausted);
        }
        if self.hints.len() <= 2 * self.groups.len() {
            let more = self.hints.len().max(4);
            self.hints.try_reserve(more).map_err(exhausted)?;
            (0..more).for_each(|index| {
                self.hints.push(self.hints.get(index).cloned().unwrap_or_default());
            });
        }
        self.groups.try_reserve(1).map_err(exhausted)?;
        self.groups.push(Group::new(base, self.words.len()));
        Ok(())
    }

    /// The live blocks of the first group that does not end before `serial`, and the number after it.
    #[inline]
    pub fn group_at(&self, serial: u64) -> Option<(impl Iterator<Item = (u64, NonZeroU32)>, u64)> {
        let group = *self.groups.get(self.group_from(split(serial).0))?;
        let block = move |(place, index): (usize, usize)| {
            Some((group.base + place as u64, self.words[index]?))
        };
        Some((group.members().filter_map(block), group.base + GROUP as u64))
    }

    fn is_squeezing(&self) -> bool {
        self.hole.end != 0 || self.resident_words != 0
    }

    /// Whether enough words are vacant to repay a squeeze, or one is under way.
    pub fn is_loose(&self) -> bool {
        self.is_squeezing() || self.words.len() > self.live + self.live / 32
    }

    /// Whether the next squeeze releases a piece of the table.
    pub fn is_releasing(&self) -> bool {
        self.resident_words > self.words.len()
    }

    /// Squeezes one more group or releases one more piece, and says whether any remain.
    pub fn squeeze(&mut self) -> bool {
        if self.resident_words != 0 {
            let end = self.resident_words.saturating_sub(self.words.len());
            let start = end.saturating_sub(PIECE / size_of::<Word>());
            // Pieces overlap, or the page that two of them share would stay.
            let overlap = (os::page_size() / size_of::<Word>()).min(start);
            tables::release_spare(&mut self.words, start - overlap..end);
            self.resident_words = if start == 0 { 0 } else { self.words.len() + start };
            return start != 0;
        }
        let Some(&old) = self.groups.get(self.hole.end) else { return false };
        let mut new = Group::new(old.base, self.kept_words);
        for (place, index) in old.members() {
            if self.words[index].is_some() {
                self.words[self.kept_words] = self.words[index];
                new.add(place, self.kept_words);
                self.kept_words += 1;
            }
        }
        // No hint may lead to the old copy.
        self.groups[self.hole.end].base = u64::MAX;
        if new.first_word as usize != self.kept_words {
            self.groups[self.hole.start] = new;
            self.hint(new.base).inspect(|hint| hint.set(self.hole.start as u32));
            self.hole.start += 1;
        }
        self.hole.end += 1;
        if self.hole.end == self.groups.len() {
            tables::truncate(&mut self.groups, core::mem::take(&mut self.hole).start);
            self.resident_words = self.words.len();
            self.words.truncate(core::mem::take(&mut self.kept_words));
        }
        self.is_squeezing()
    }

    pub fn clear(&mut self) {
        *self = Self::starting_at(self.next);
    }
}
