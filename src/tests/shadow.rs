//! The shadow model: what a program knows of its blocks, checked against each answer of the heap.

use crate::api::front;
use crate::heap::{self, Location, fast};
use crate::sys::fake;
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;

const MARK: usize = 64;
static ZEROS: [u8; 4096] = [0; 4096];

/// A live block, with `tag` in its marks.
pub struct Block {
    start: usize,
    usable: usize,
    pub size: usize,
    alignment: usize,
    tag: u8,
}

impl Block {
    /// All of a small block. Of others, both ends and a piece of every page, or of a few pages.
    fn marks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let usable = self.usable;
        let (stride, length) = match usable {
            ..=2048 => (usable, usable),
            _ if usable > 1 << 20 && self.tag.is_multiple_of(2) => (17 * 4096, MARK),
            _ => (4096, MARK),
        };
        let pieces = (0..usable).step_by(stride).map(move |at| at..usable.min(at + length));
        pieces.chain(std::iter::once(usable.saturating_sub(MARK)..usable))
    }

    fn write(&self) {
        for mark in self.marks() {
            // SAFETY: within the usable size of a live block.
            unsafe { ((self.start + mark.start) as *mut u8).write_bytes(self.tag, mark.len()) };
        }
    }

    /// Checks the marks in the first `kept` bytes, which are now at `start`.
    fn check(&self, start: usize, kept: usize) {
        let expected = [self.tag; 2048];
        for mark in self.marks().map(|mark| mark.start.min(kept)..mark.end.min(kept)) {
            let found = bytes(start + mark.start, mark.len());
            assert!(found == &expected[..mark.len()], "{start:#x} lost its bytes {mark:?}");
        }
    }

    fn check_zero(&self) {
        for at in (0..self.size).step_by(ZEROS.len()) {
            let page = bytes(self.start + at, ZEROS.len().min(self.size - at));
            assert!(*page == ZEROS[..page.len()], "{:#x} is not zero past {at}", self.start);
        }
    }
}

fn bytes<'a>(start: usize, length: usize) -> &'a [u8] {
    // SAFETY: callers stay within a live block, and drop the slice before they free it.
    unsafe { std::slice::from_raw_parts(start as *const u8, length) }
}

#[derive(Default)]
pub struct Shadow {
    pub blocks: Vec<Block>,
    /// The end of each block, by its start.
    ends: BTreeMap<usize, usize>,
    pub bytes: usize,
    last_tag: u8,
}

impl Shadow {
    /// False if there was no memory.
    pub fn allocate(&mut self, size: usize, alignment: usize, zeroed: bool) -> bool {
        let start = only_fails_with_cause(|| match (zeroed, alignment) {
            (true, ..=16) => or_else(fast::allocate_zeroed(size), || heap::allocate_zeroed(size)),
            (true, _) => heap::allocate_aligned_zeroed(size, alignment),
            (false, ..=16) => front::allocate(size, heap::allocate),
            (false, _) => or_else(fast::allocate_aligned(size, alignment), || {
                heap::allocate_aligned(size, alignment)
            }),
        });
        let Some(start) = start else { return false };
        let block = self.describe(start, size, alignment);
        if zeroed {
            block.check_zero();
        }
        block.write();
        self.insert(block);
        true
    }

    pub fn free(&mut self, index: usize) {
        let block = self.remove(index).start as *mut u8;
        // SAFETY: the block is live, and forgotten.
        unsafe { front::free(block, |block| heap::free(block)) };
    }

    /// The block becomes the last one.
    pub fn reallocate(&mut self, index: usize, size: usize) {
        let old = self.remove(index);
        // SAFETY: the block is live, and its old address is dropped on success.
        let moved = only_fails_with_cause(|| unsafe {
            heap::reallocate_aligned(old.start as *mut u8, size, old.alignment)
        });
        assert!(moved.is_some() || size > old.usable, "a block failed to shrink");
        match moved {
            Some(start) => self.replace(&old, start, size, old.alignment),
            None => self.replace(&old, old.start, old.size, old.alignment),
        }
    }

    /// The block becomes the last one.
    pub fn relocate(&mut self, index: usize) {
        let old = self.remove(index);
        // SAFETY: the block is live, and its old address is dropped.
        let start = unsafe { heap::relocate(old.start as *mut u8) } as usize;
        self.replace(&old, start, old.size, old.alignment);
    }

    fn replace(&mut self, old: &Block, start: usize, size: usize, alignment: usize) {
        let block = self.describe(start, size, alignment);
        old.check(start, old.usable.min(size));
        block.write();
        self.insert(block);
    }

    fn describe(&mut self, start: usize, size: usize, alignment: usize) -> Block {
        // SAFETY: the heap has just returned it.
        let usable = unsafe { heap::usable_size(start as *const u8) };
        assert!(usable >= size, "{start:#x} has {usable} of {size} bytes");
        assert!(start.is_multiple_of(alignment.max(16)), "{start:#x} is not at {alignment}");
        self.last_tag = self.last_tag % 255 + 1;
        Block { start, usable, size, alignment, tag: self.last_tag }
    }

    pub fn insert(&mut self, block: Block) {
        let end = block.start + block.usable;
        let before = self.ends.range(..end).next_back();
        assert!(before.is_none_or(|(_, &end)| end <= block.start), "{:#x} overlaps", block.start);
        self.ends.insert(block.start, end);
        self.bytes += block.usable;
        self.blocks.push(block);
    }

    /// The last block takes its place.
    pub fn remove(&mut self, index: usize) -> Block {
        let block = self.blocks.swap_remove(index);
        block.check(block.start, block.usable);
        self.ends.remove(&block.start);
        self.bytes -= block.usable;
        block
    }

    pub fn free_all(&mut self) {
        (0..self.blocks.len()).rev().for_each(|index| self.free(index));
    }

    /// Checks the heap's invariants, and that it knows some of our blocks by their last byte.
    pub fn verify(&self) {
        heap::verify().unwrap();
        for block in self.blocks.iter().step_by(self.blocks.len() / 16 + 1) {
            let expected = Location::Live { start: block.start, size: block.usable };
            assert_eq!(heap::locate(block.start + block.usable - 1), expected);
        }
    }

    /// Checks the heap's counts. It must hold no blocks but ours, and be at rest.
    pub fn audit(&self) {
        let (committed, found) = (heap::committed(), heap::statistics());
        let blocks = found.small_blocks + found.medium_blocks + found.large_blocks;
        let bytes = found.small_bytes + found.medium_bytes + found.large_bytes;
        assert_eq!((blocks, bytes), (self.blocks.len(), self.bytes), "{found:?}");
        assert!(committed >= bytes + found.idle_bytes, "{found:?}");
        assert!(committed <= found.arena_bytes + found.mapped_bytes, "{found:?}");
    }
}

fn or_else(fast: Option<NonNull<u8>>, slow: impl FnOnce() -> *mut u8) -> *mut u8 {
    fast.map_or_else(slow, NonNull::as_ptr)
}

fn only_fails_with_cause(request: impl FnOnce() -> *mut u8) -> Option<usize> {
    let refusals = fake::refusals();
    let start = request() as usize;
    let has_cause = || fake::refusals() != refusals || crate::options::LIMIT.get() != 0;
    assert!(start != 0 || has_cause(), "no memory, with no limit and no refusal");
    (start != 0).then_some(start)
}
