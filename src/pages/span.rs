//! The record of one granule, or of one nursery cell.
//!
//! Its first cache line is all that `free` reads. The page heap fills in `chunk` and `start`; the
//! other fields belong to the layer that `kind` names, which documents them. A free granule's
//! record has no kind, no owner and no home.

use super::chunk::Chunk;
use crate::collections::list::{Chain, Links};
use crate::sys::field::{Field, Link, Zeroed};
use crate::sys::report;
use core::ops::Range;
use core::sync::atomic::AtomicI32;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    /// Free, or not ours.
    None,
    /// Small blocks of one size.
    Slab,
    /// Cells of 1 KiB, each a slab with a record of its own.
    Nursery,
    /// Part of a run of granules that holds medium blocks.
    Region,
}

#[repr(C, align(64))]
pub struct Span {
    /// The heap that may free here without a lock, or 0.
    pub owner: Field<usize>,
    /// Where the slab's bitmap, the nursery's records or the region's cells are.
    pub local: Field<usize>,
    pub remote: Field<usize>,
    pub reciprocal: Field<u32>,
    /// The bytes from `start` that hold blocks.
    pub extent: Field<u32>,
    pub countdown: Field<u32>,
    pub block_size: Field<u16>,
    kind: Field<u8>,
    pub state: Field<u8>,
    pub start: Field<usize>,
    /// The heap whose lock guards this slab, or 0.
    pub slab_home: Field<usize>,
    pub chunk: Link<Chunk>,

    pub remote_countdown: AtomicI32,
    pub armed: Field<u16>,
    pub live: Field<u16>,
    pub used_pages: Field<u16>,
    pub slots: Field<u16>,
    pub freed_locally: Field<bool>,
    pub is_cell: Field<bool>,
    /// The heap whose lock guards this region, or 0.
    pub region_home: Field<usize>,
    pub class_links: Links<Span>,
    pub idle_links: Links<Span>,
}

const _: () =
    assert!(size_of::<Span>() == 128 && core::mem::offset_of!(Span, remote_countdown) == 64);

// SAFETY: fields and links only.
unsafe impl Zeroed for Span {}
// SAFETY: as for one.
unsafe impl<T: Zeroed, const COUNT: usize> Zeroed for [T; COUNT] {}

impl Span {
    #[inline(always)]
    pub fn kind(&self) -> Kind {
        match self.kind.get() {
            1 => Kind::Slab,
            2 => Kind::Nursery,
            3 => Kind::Region,
            _ => Kind::None,
        }
    }

    #[inline(always)]
    pub fn is(&self, kind: Kind) -> bool {
        self.kind.get() == kind as u8
    }

    pub fn set_kind(&self, kind: Kind) {
        self.kind.set(kind as u8);
    }

    /// The chunk of a record that has been in use.
    #[inline(always)]
    pub fn chunk(&self) -> &'static Chunk {
        self.chunk.get().unwrap_or_else(|| report::corruption(self.start.get(), "span lost"))
    }

    /// The granules that the span holds.
    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        let length = (self.extent.get() as usize).max(super::chunk::GRANULE);
        self.start.get()..self.start.get() + length
    }
}

/// Spans that may have idle pages.
pub struct IdleSpans;

impl Chain for IdleSpans {
    type Node = Span;
    #[inline(always)]
    fn links(span: &'static Span) -> &'static Links<Span> {
        &span.idle_links
    }
}
