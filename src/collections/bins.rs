//! Free space sorted by size into sixteen lists per doubling, with a bit for each that has entries
//! (two-level segregated fit).

use super::list::{Chain, List};
use crate::sys::field::Field;

const STEPS_LOG: u32 = 4;

/// The bin of `size`, counted from the bin of 2^`floor_log`, which `size` must reach.
#[inline(always)]
pub const fn bin_of(size: usize, floor_log: u32) -> usize {
    // A float's leading bits are the doubling and the step within it.
    let leading = (size as i64 as f64).to_bits() >> (f64::MANTISSA_DIGITS - 1 - STEPS_LOG);
    leading as usize - (((f64::MAX_EXP - 1) as usize + floor_log as usize) << STEPS_LOG)
}

/// `WORDS * 64` bins from 2^`FLOOR_LOG` up. Smaller sizes are not listed; the last bin is open-ended.
pub struct Bins<C: Chain, const FLOOR_LOG: u32, const WORDS: usize> {
    occupied: [Field<u64>; WORDS],
    lists: [[List<C>; 64]; WORDS],
}

impl<C: Chain, const FLOOR_LOG: u32, const WORDS: usize> Bins<C, FLOOR_LOG, WORDS> {
    pub const fn new() -> Self {
        Self {
            occupied: [const { Field::zero() }; WORDS],
            lists: [const { [const { List::new() }; 64] }; WORDS],
        }
    }

    #[inline(always)]
    fn bin(size: usize) -> usize {
        let most = (1 << (FLOOR_LOG as usize + ((WORDS * 64) >> STEPS_LOG))) - 1;
        // SAFETY: `most` is the last size of the last bin.
        unsafe {
            let bin = bin_of(size.clamp(1 << FLOOR_LOG, most), FLOOR_LOG);
            core::hint::assert_unchecked(bin < WORDS * 64);
            bin
        }
    }

    #[inline(always)]
    fn list(&self, bin: usize) -> &List<C> {
        &self.lists.as_flattened()[bin]
    }

    #[inline(always)]
    pub fn insert(&self, node: &'static C::Node, size: usize) {
        if size >> FLOOR_LOG != 0 {
            let bin = Self::bin(size);
            self.list(bin).push_front(node);
            self.occupied[bin / 64].update(|word| word | 1 << (bin % 64));
        }
    }

    /// `size` is the one that `node` was inserted with.
    #[inline(always)]
    pub fn remove(&self, node: &'static C::Node, size: usize) {
        if size >> FLOOR_LOG != 0 {
            let bin = Self::bin(size);
            self.list(bin).remove(node);
            let emptied = u64::from(self.list(bin).first().is_none());
            self.occupied[bin / 64].update(|word| word & !(emptied << (bin % 64)));
        }
    }

    #[inline(always)]
    fn occupied_from(&self, bin: usize) -> Option<usize> {
        let mut mask = u64::MAX << (bin % 64);
        for index in bin / 64..WORDS {
            let word = self.occupied[index].get() & mask;
            if word != 0 {
                return Some(index * 64 + word.trailing_zeros() as usize);
            }
            mask = u64::MAX;
        }
        None
    }

    /// The newest entry in the bin of `size`. It may be a little smaller than `size`.
    #[inline(always)]
    pub fn near(&self, size: usize) -> Option<&'static C::Node> {
        self.list(Self::bin(size)).first()
    }

    /// The newest entry of the first bin whose entries are all larger than `size`.
    #[inline(always)]
    pub fn above(&self, size: usize) -> Option<&'static C::Node> {
        self.list(self.occupied_from(Self::bin(size) + 1)?).first()
    }

    /// The newest entry of each bin, from the largest down.
    pub fn largest(&self) -> impl Iterator<Item = &'static C::Node> {
        let words = (0..WORDS).rev().filter(|&word| self.occupied[word].get() != 0);
        words.flat_map(|word| self.lists[word].iter().rev().filter_map(List::first))
    }

    /// Up to `each` entries of every bin, upwards from the bin of `size`.
    pub fn upwards(&self, size: usize, each: usize) -> impl Iterator<Item = &'static C::Node> {
        let first = self.occupied_from(Self::bin(size));
        core::iter::successors(first, |&bin| self.occupied_from(bin + 1))
            .flat_map(move |bin| self.list(bin).iter().take(each))
    }

    /// Empties the bins without touching their entries, whose links may be damaged.
    pub fn forget(&self) {
        self.occupied.iter().for_each(|word| word.set(0));
        self.lists.as_flattened().iter().for_each(List::forget);
    }

    /// The number of entries, if each is in the bin of its `size_of`.
    pub fn verified_count(&self, size_of: impl Fn(&'static C::Node) -> usize) -> Option<usize> {
        (0..WORDS * 64).try_fold(0, |count, bin| {
            let list = self.list(bin);
            let sound = list.is_consistent()
                && list.first().is_some() == (self.occupied_from(bin) == Some(bin))
                && list.iter().all(|node| Self::bin(size_of(node)) == bin);
            sound.then(|| count + list.iter().count())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::bin_of;

    #[test]
    fn bins_rise_with_size_in_sixteenths() {
        assert_eq!([1024, 1087, 1088, 2047, 2048].map(|size| bin_of(size, 10)), [0, 0, 1, 15, 16]);
        assert!((1024..1 << 18).all(|size| bin_of(size + 1, 10) - bin_of(size, 10) <= 1));
    }
}
