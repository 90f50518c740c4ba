//! The metadata of 2 MiB of arena.

use super::residence::{Pages, UNIT, Word, bit_run};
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

    /// Each word that the pages of a medium block touch, with their bits in it.
    #[inline(always)]
    fn words_of(&self, pages: Range<usize>) -> impl Iterator<Item = (&Word<u16>, u64)> + Clone {
        let bits = bit_run(pages.start % GRANULE / UNIT, (pages.end - pages.start) / UNIT);
        let first = granule_of(pages.start);
        let rest = |&(granule, bits): &(usize, u64)| {
            (bits >> 16 != 0).then_some((granule + 1, bits >> 16))
        };
        core::iter::successors(Some((first, bits)), rest)
            .map(|(granule, bits)| (&self.pages[granule % GRANULES], bits & 0xffff))
    }

    /// Puts the `pages` of a medium block to use, if they are all idle. There must be some.
    #[inline(always)]
    pub fn claim_if_idle(&self, pages: Range<usize>) -> bool {
        let words = self.words_of(pages);
        let is_idle = words.clone().all(|(word, mask)| word.idle() & mask == mask);
        if is_idle {
            words.for_each(|(word, mask)| word.claim_idle(mask));
        }
        is_idle
    }

    /// The reverse.
    #[inline(always)]
    pub fn retire(&self, pages: Range<usize>) {
        self.words_of(pages).for_each(|(word, mask)| word.retire(mask));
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
