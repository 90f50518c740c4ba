//! Where large blocks go, and which of their pages are purged.

use super::passes;
use super::policy::{allocate, free};
use crate::pages::policy;
use crate::sys::os::HUGE_PAGE;
use crate::tuning::{KIB, MIB};
use crate::{heap, large, options};

pub fn one(size: usize) -> Vec<usize> {
    allocate(size, size)
}

/// Blocks of `sizes` in a row, which only an explicit purge will release.
fn row<const COUNT: usize>(sizes: [usize; COUNT]) -> [Vec<usize>; COUNT] {
    options::PURGE_OFF.set(true);
    sizes.map(one)
}

#[test]
fn a_block_that_shrinks_much_moves_to_a_tighter_hole() {
    assert!(passes(|| {
        let [hole, _, first, second] = row([300 * KIB, 128 * KIB, MIB, MIB]);
        free(hole.clone());
        // SAFETY: each block is ours.
        let shrink = |block: usize, size| unsafe { heap::reallocate(block as _, size) } as usize;
        assert_eq!(shrink(first[0], 256 * KIB), hole[0]);
        assert_eq!(shrink(second[0], 256 * KIB), second[0]);
        heap::verify().unwrap();
    }));
}

#[test]
fn only_the_first_block_of_its_size_is_released_at_once() {
    assert!(passes(|| {
        let _neighbour = one(128 * KIB);
        let idle_after_free = |size| {
            free(one(size));
            heap::statistics().idle_bytes / KIB
        };
        assert_eq!([512, 512, 600, 800].map(|size| idle_after_free(size * KIB)), [0, 512, 600, 0]);
    }));
}

#[test]
fn a_purge_spares_the_most_resident_range() {
    assert!(passes(|| {
        let [older, _, last] = row([MIB, 128 * KIB, 512 * KIB]);
        free(older.clone());
        // This one merges with the clean rest of the region.
        free(last);
        assert_eq!(large::purge(512 * KIB), 512 * KIB);
        assert_eq!((one(MIB), heap::statistics().idle_bytes), (older, 0));
    }));
}

#[test]
fn a_large_heap_purges_whole_huge_pages_first() {
    assert!(passes(|| {
        let [_, scrap, _, range, _, _] = row([128, 256, 128, 4096, 128, 32768].map(|n| n * KIB));
        [scrap, range].into_iter().for_each(free);
        let expected = if policy::huge_pages_allowed() { HUGE_PAGE } else { 256 * KIB };
        assert_eq!(large::purge(256 * KIB), expected);
        heap::verify().unwrap();
    }));
}
