//! The metadata of 2 MiB of arena.

use super::residence::{Pages, UNIT, Word};
use super::span::Span;
use crate::collections::list::{Chain, Links};
use crate::collections::roster::Enrolled;
use crate::sys::field::{Field, Link, Zeroed};
use crate::sys::{os, report};
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const GRANULE: usize = 64 << 10;
pub const CHUNK: usize = os::HUGE_PAGE;
pub const GRANULES: usize = CHUNK / GRANULE;
/// Each granule has this many words in each half of the side table: one per KiB.
pub const SIDE_WORDS: usize = 64;
/// From a word of the primary half to its twin in the secondary half.
pub const SECONDARY_OFFSET: usize = GRANULES * SIDE_WORDS * 8;

/// The page heap's lock guards the header, except that a span's user guards that span's `pages`.
#[repr(C, align(512))]
pub struct Header {
    pub start: Field<usize>,
    pub spans: Link<[Span; GRANULES]>,
    /// The granules that are ours. The first chunk starts wherever the break did.
    pub present: Field<u32>,
    pub free: Field<u32>,
    /// The free granules that have idle pages.
    pub dirty: Field<u32>,
    /// The granules that have been used since their share of the side table was released.
    pub(super) stale_shares: Field<u32>,
    pub from_break: Field<bool>,
    /// Its memory has gone back to the kernel, and may come again.
    pub retired: Field<bool>,
    pub older: Link<Chunk>,
    pub pages: [Word<u16>; GRANULES],
    pub(super) dirty_links: Links<Chunk>,
    pub(super) queued: [Field<bool>; 4],
    pub(super) children: [[Link<Chunk>; 2]; 4],
}

/// A span keeps what it knows of its blocks in its share of the side table, and leaves it zero.
/// The secondary half is only touched by cross-thread frees and by gaps between medium blocks.
#[repr(C)]
pub struct Chunk {
    pub header: Header,
    pub primary: [AtomicU64; GRANULES * SIDE_WORDS],
    secondary: [AtomicU64; GRANULES * SIDE_WORDS],
}

// SAFETY: fields, links and atomic integers only.
unsafe impl Zeroed for Chunk {}

impl core::ops::Deref for Chunk {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        &self.header
    }
}

impl Header {
    /// The addresses that are ours.
    pub fn range(&self) -> Range<usize> {
        let start = self.start.get();
        start + self.present.get().trailing_zeros() as usize * GRANULE..start + CHUNK
    }
}

impl Chunk {
    #[inline(always)]
    pub fn span(&self, granule: usize) -> &'static Span {
        let spans = self.spans.get();
        &spans.unwrap_or_else(|| report::corruption(self.start.get(), "chunk lost"))
            [granule % GRANULES]
    }

    #[inline(always)]
    pub fn pages(&'static self) -> Pages<u16> {
        Pages { words: &self.pages, base: self.start.get() }
    }

    /// Passes on each word that some `pages` touch, with their bits in it. The first and the last
    /// come also if they are the same, because a branch on that would often be mispredicted.
    #[inline(always)]
    fn each_word(&self, pages: Range<usize>, mut action: impl FnMut(&Word<u16>, u64)) {
        let (first, last) = (granule_of(pages.start), granule_of(pages.end - 1));
        let from = 0xffff << (pages.start % GRANULE / UNIT) & 0xffff;
        let to = 0xffff >> (pages.end.wrapping_neg() % GRANULE / UNIT);
        let apart = u64::from(first != last) * 0xffff;
        action(&self.pages[first], from & (to | apart));
        action(&self.pages[last], to & apart);
        let mut granule = first + 1;
        while granule < last {
            action(&self.pages[granule % GRANULES], 0xffff);
            granule += 1;
        }
    }

    /// Puts the `pages` of a medium block to use, if they are all idle. There must be some.
    #[inline(always)]
    pub fn claim_if_idle(&self, pages: Range<usize>) -> bool {
        let mut clean = 0;
        self.each_word(pages.clone(), |word, mask| clean |= mask & !word.idle());
        if clean == 0 {
            self.each_word(pages, Word::claim_idle);
        }
        clean == 0
    }

    /// The reverse.
    #[inline(always)]
    pub fn retire(&self, pages: Range<usize>) {
        self.each_word(pages, Word::retire);
    }

    /// The records of the granules in `range`.
    pub fn spans_of(&self, range: Range<usize>) -> impl Iterator<Item = &'static Span> {
        range.step_by(GRANULE).map(|start| self.span(granule_of(start)))
    }

    pub fn is_all_free(&self) -> bool {
        self.free.get() == self.present.get()
    }

    pub(super) fn is_side_table_zero(&self, granule: usize) -> bool {
        let shares = [&self.primary, &self.secondary].map(|half| &half[granule * SIDE_WORDS..]);
        shares.iter().flat_map(|share| &share[..SIDE_WORDS]).all(|word| word.load(Relaxed) == 0)
    }

    /// Gives back the side table's pages for a `range` of the chunk, and says whether it has any.
    ///
    /// # Safety
    /// Its share of the table must be zero, and must stay so meanwhile.
    pub unsafe fn release_side_table(&self, range: Range<usize>) -> bool {
        let offset = |address| (address - self.start.get()) / (GRANULE / SIDE_WORDS) * 8;
        let primary = self.primary.as_ptr() as usize;
        let share = primary + offset(range.start)..primary + offset(range.end);
        let twin = share.start + SECONDARY_OFFSET..share.end + SECONDARY_OFFSET;
        let shares =
            if share.end == twin.start { [share.start..twin.end, 0..0] } else { [share, twin] };
        let mut released = false;
        for pages in shares.map(|share| os::inner(share, os::page_size())) {
            if !pages.is_empty() {
                // SAFETY: zero before and after, so not even a stale reader can tell.
                released |= unsafe { os::release(pages) };
            }
        }
        released
    }
}

#[inline(always)]
pub const fn granule_of(address: usize) -> usize {
    address / GRANULE % GRANULES
}

impl Enrolled for Chunk {
    fn older(&self) -> &Link<Self> {
        &self.older
    }
}

/// Chunks with dirty granules.
pub(super) struct DirtyChunks;

impl Chain for DirtyChunks {
    type Node = Chunk;
    fn links(chunk: &'static Chunk) -> &'static Links<Chunk> {
        &chunk.dirty_links
    }
}
