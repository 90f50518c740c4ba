//! A word for each live block, found by the block's serial number.
//!
//! No number is issued twice, so a stale one is never mistaken for another block's. The words lie in
//! order of issue, and a bit for each number says whether it has one. *Squeezing* drops the words of
//! freed blocks, a group at a time, so the table follows the live blocks and not their peak.

use core::num::NonZeroU32;
use core::ops::Range;

use super::tables::{self, Tables, Vec, exhausted};
use crate::arenas::Refusal;
use crate::arenas::marks::new_identity;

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
    first_word: usize,
    present: [u64; GROUP / 64],
}

impl Group {
    /// Each number that has a word, as its place in the group, with the index of that word.
    fn members(self) -> impl Iterator<Item = (usize, usize)> {
        (0..GROUP).filter(move |&place| self.has(place)).zip(self.first_word..)
    }

    fn has(&self, place: usize) -> bool {
        self.present[place / 64] >> (place % 64) & 1 != 0
    }

    fn add(&mut self, place: usize) {
        self.present[place / 64] |= 1 << (place % 64);
    }

    fn word_of(&self, place: usize) -> Option<usize> {
        let partial = self.present[place / 64] & !(u64::MAX << (place % 64));
        let before = self.present[..place / 64].iter().chain([&partial]);
        self.has(place)
            .then(|| self.first_word + before.map(|bits| bits.count_ones() as usize).sum::<usize>())
    }
}

pub struct Serials {
    groups: Vec<Group>,
    words: Vec<Word>,
    next: u64,
    live: usize,
    /// During a squeeze, the groups that it has emptied, and the words that it has kept.
    hole: Range<usize>,
    kept_words: usize,
}

fn split(serial: u64) -> (u64, usize) {
    let place = serial % GROUP as u64;
    (serial - place, place as usize)
}

impl Serials {
    pub fn new() -> Self {
        // Heaps start far apart in the lower half, so that one's numbers are stale in another.
        let start = new_identity().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (65 - SERIAL_BITS);
        let (groups, words) = (Vec::new_in(Tables), Vec::new_in(Tables));
        Self { groups, words, next: start | 1, live: 0, hole: 0..0, kept_words: 0 }
    }

    /// The number that the next block will get.
    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn live(&self) -> usize {
        self.live
    }

    /// The first group that starts at `base` or later.
    fn group_from(&self, base: u64) -> Option<&Group> {
        let (squeezed, rest) = (&self.groups[..self.hole.start], &self.groups[self.hole.end..]);
        let groups =
            if squeezed.last().is_some_and(|last| base <= last.base) { squeezed } else { rest };
        // While no group is missing, these bounds meet.
        let distance = |from: u64, to: u64| (to.saturating_sub(from) / GROUP as u64) as usize;
        let most = distance(groups.first()?.base, base).min(groups.len());
        let least =
            (groups.len() - 1).saturating_sub(distance(base, groups.last()?.base)).min(most);
        groups.get(least + groups[least..most].partition_point(|group| group.base < base))
    }

    fn index_of(&self, serial: u64) -> Option<usize> {
        let (base, place) = split(serial);
        self.group_from(base).filter(|group| group.base == base)?.word_of(place)
    }

    pub fn get(&self, serial: u64) -> Word {
        self.words[self.index_of(serial)?]
    }

    /// Changes a live block's word. With none, the number is stale for good.
    pub fn set(&mut self, serial: u64, word: Word) {
        if let Some(index) = self.index_of(serial) {
            self.words[index] = word;
            self.live -= usize::from(word.is_none());
        }
    }

    pub fn push(&mut self, word: NonZeroU32) -> Result<u64, Refusal> {
        let (base, place) = split(self.next);
        if place == 0 && (self.hole.end != 0 || self.words.len() > 2 * self.live + GROUP) {
            (0..SQUEEZE_PACE).all(|_| self.squeeze());
        }
        self.words.try_reserve(1).map_err(exhausted)?;
        self.groups.try_reserve(1).map_err(exhausted)?;
        if self.next >> SERIAL_BITS != 0 {
            return Err(Refusal::Exhausted);
        }
        if self.groups.last().is_none_or(|last| last.base != base) {
            self.groups.push(Group { base, first_word: self.words.len(), present: [0; _] });
        }
        self.groups.last_mut().into_iter().for_each(|last| last.add(place));
        self.words.push(Some(word));
        self.live += 1;
        self.next += 1;
        Ok(self.next - 1)
    }

    /// The live blocks of the first group that does not end before `serial`, and the number after it.
    pub fn group_at(&self, serial: u64) -> Option<(impl Iterator<Item = (u64, NonZeroU32)>, u64)> {
        let group = *self.group_from(split(serial).0)?;
        let block = move |(place, index)| {
            Some((group.base + place as u64, self.words.get(index).copied().flatten()?))
        };
        Some((group.members().filter_map(block), group.base + GROUP as u64))
    }

    /// Whether enough words are vacant to repay a squeeze, or one is under way.
    pub fn is_loose(&self) -> bool {
        self.hole.end != 0 || self.words.len() > self.live + self.live / 32
    }

    /// Squeezes one more group, and says whether any remain.
    pub fn squeeze(&mut self) -> bool {
        let Some(&old) = self.groups.get(self.hole.end) else { return false };
        let mut new = Group { first_word: self.kept_words, present: [0; _], ..old };
        for (place, index) in old.members() {
            if self.words[index].is_some() {
                self.words[self.kept_words] = self.words[index];
                self.kept_words += 1;
                new.add(place);
            }
        }
        self.groups[self.hole.start] = new;
        self.hole.start += usize::from(new.first_word != self.kept_words);
        self.hole.end += 1;
        if self.hole.end < self.groups.len() {
            return true;
        }
        tables::truncate(&mut self.groups, core::mem::take(&mut self.hole).start);
        tables::truncate(&mut self.words, core::mem::take(&mut self.kept_words));
        false
    }

    pub fn clear(&mut self) {
        *self = Self { next: self.next, ..Self::new() };
    }
}
