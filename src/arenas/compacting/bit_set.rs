//! A set of numbers below a bound, which finds a number's neighbours in a few steps.
//!
//! Each level above the first has a bit for each word below that is not zero. An empty stretch is
//! all zeros, so its pages need not be resident.

use super::tables::{self, PIECE, Zeros};
use crate::arenas::Refusal;

const MOST_LEVELS: usize = 6;
const PIECE_WORDS: usize = PIECE / 8;

pub struct BitSet {
    words: Zeros,
    /// Where each level starts. The last in use is one word.
    starts: [usize; MOST_LEVELS],
    levels: usize,
    /// For each piece of the first level, whether it may be resident.
    written: Zeros,
}

impl BitSet {
    /// A set for the numbers up to `most`, which is below 2^35.
    pub fn new(most: usize) -> Result<Self, Refusal> {
        let (mut starts, mut levels, mut length) = ([0; MOST_LEVELS], 1, most / 64 + 1);
        while length > 1 {
            // The spare word lets a search look just past the end.
            starts[levels] = starts[levels - 1] + length + 1;
            (levels, length) = (levels + 1, length / 64 + 1);
        }
        let words = tables::zeros(starts[levels - 1] + 2)?;
        Ok(Self { words, starts, levels, written: tables::zeros(most / 64 / PIECE_WORDS + 1)? })
    }

    #[inline]
    pub fn has(&self, number: usize) -> bool {
        self.words[number / 64] >> (number % 64) & 1 != 0
    }

    /// Adds `number` if it is absent, and removes it if not.
    #[inline(always)]
    pub fn flip(&mut self, mut number: usize) {
        self.written[number / 64 / PIECE_WORDS] = 1;
        for start in &self.starts[..self.levels] {
            let (word, bit) = (&mut self.words[start + number / 64], 1 << (number % 64));
            *word ^= bit;
            if *word & !bit != 0 {
                break;
            }
            number /= 64;
        }
    }

    /// The least member from `number` up.
    #[inline(always)]
    pub fn next(&self, mut number: usize) -> Option<usize> {
        for (level, start) in self.starts[..self.levels].iter().enumerate() {
            match self.words[start + number / 64] >> (number % 64) {
                0 => number = number / 64 + 1,
                bits => {
                    let found = number + bits.trailing_zeros() as usize;
                    return Some(self.descend(level, found, u64::trailing_zeros));
                }
            }
        }
        None
    }

    /// The greatest member below `number`.
    #[inline(always)]
    pub fn previous(&self, mut number: usize) -> Option<usize> {
        for (level, start) in self.starts[..self.levels].iter().enumerate() {
            match self.words[start + number / 64] & !(u64::MAX << (number % 64)) {
                0 => number /= 64,
                bits => {
                    let found = number / 64 * 64 + bits.ilog2() as usize;
                    return Some(self.descend(level, found, |bits| 63 - bits.leading_zeros()));
                }
            }
        }
        None
    }

    #[inline]
    fn descend(&self, level: usize, number: usize, choose: impl Fn(u64) -> u32) -> usize {
        (self.starts[..level].iter().rev())
            .fold(number, |number, start| number * 64 + choose(self.words[start + number]) as usize)
    }

    pub fn clear(&mut self) {
        while let Some(number) = self.next(0) {
            self.flip(number);
        }
    }

    /// Gives the first emptied piece from `cursor` on back to the kernel. False if there is none.
    pub fn release_piece(&mut self, cursor: &mut usize) -> bool {
        let is_emptied = |&piece: &usize| {
            self.written[piece] != 0
                && self.next(piece * PIECE * 8).is_none_or(|next| next / 8 / PIECE != piece)
        };
        let Some(piece) = (*cursor..self.written.len()).find(is_emptied) else { return false };
        (self.written[piece], *cursor) = (0, piece + 1);
        let first_level = if self.levels > 1 { self.starts[1] } else { 0 };
        let end = ((piece + 1) * PIECE_WORDS).min(first_level);
        tables::release_zeros(&mut self.words[piece * PIECE_WORDS..end]);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    /// In a child, since the other tests' children must inherit an unused heap.
    #[test]
    fn it_agrees_with_an_ordered_set() {
        assert!(crate::tests::passes(compare_with_an_ordered_set));
    }

    fn compare_with_an_ordered_set() {
        for most in [1, 63, 64, 4031, 4032, 4095, 4096, 262_143, 3_000_000] {
            let (mut set, mut model, mut seed) =
                (BitSet::new(most).unwrap(), BTreeSet::new(), 1u64);
            for round in 0..2000 {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let number = if round % 9 == 0 { most } else { (seed >> 33) as usize % (most + 1) };
                let next = model.range(number..).next().copied();
                assert_eq!((set.next(number), set.has(number)), (next, next == Some(number)));
                assert_eq!(set.previous(number), model.range(..number).next_back().copied());
                if let Some(next) = next.filter(|_| seed >> 63 == 0) {
                    set.flip(next);
                    model.remove(&next);
                } else if model.insert(number) {
                    set.flip(number);
                }
                set.release_piece(&mut 0);
            }
            set.clear();
            assert_eq!(set.next(0), None);
        }
    }
}
