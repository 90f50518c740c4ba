//! From an address to its granule's record.
//!
//! The arena normally grows in one direction from one place, so a flat table serves `free`. The
//! table cannot move, and reserving it whole would count against `ulimit -v`, so it grows in place
//! at a distant address. Chunks that it cannot cover are found through the page map alone.
//!
//! The page heap's lock serialises changes.

use super::address_map::{AddressMap, LEAF_BYTES};
use super::chunk::{CHUNK, Chunk, GRANULE, GRANULES, granule_of};
use super::span::{Kind, Span};
use super::{metadata, source};
use crate::collections::roster::Roster;
use crate::sys::field::{Field, Link, Zeroed};
use crate::sys::os::{self, align_up};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The table is not extended over more unused address space than this.
const WIDEST_HOLE: usize = 2 << 30;

#[repr(C, align(64))]
pub struct Table {
    /// Records in the table. It only grows, and its release publishes the other fields.
    length: AtomicUsize,
    first_granule: Field<usize>,
    records: Field<usize>,
}

impl Table {
    /// The addresses of the records.
    pub fn range(&self) -> core::ops::Range<usize> {
        self.records.get()..self.records.get() + self.length.load(Acquire) * size_of::<Span>()
    }
}

pub static TABLE: Table =
    Table { length: AtomicUsize::new(0), first_granule: Field::zero(), records: Field::zero() };

struct Leaf([Link<Chunk>; LEAF_BYTES / CHUNK]);

// SAFETY: links only.
unsafe impl Zeroed for Leaf {}

static PAGE_MAP: AddressMap<Leaf> = AddressMap::new();
pub static CHUNKS: Roster<Chunk> = Roster::new();

/// The flat table as it was at some moment. It stays valid, since the table only grows.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct View {
    first_granule: usize,
    length: usize,
    records: usize,
}

impl View {
    pub const EMPTY: Self = Self { first_granule: 0, length: 0, records: 0 };

    #[inline(always)]
    pub fn current() -> Self {
        let length = TABLE.length.load(Acquire);
        Self { first_granule: TABLE.first_granule.get(), length, records: TABLE.records.get() }
    }

    /// The record for `address`. One of no kind proves nothing: ask `span_at`.
    #[inline(always)]
    pub fn get(self, address: usize) -> Option<&'static Span> {
        let index = (address / GRANULE).wrapping_sub(self.first_granule);
        if index >= self.length {
            return None;
        }
        // SAFETY: that many records are mapped there for good, and not at null.
        Some(unsafe {
            let record = (self.records as *const Span).add(index);
            core::hint::assert_unchecked(!record.is_null());
            &*record
        })
    }
}

/// The record of the granule in use at `address`.
#[inline(always)]
pub fn span_at(address: usize) -> Option<&'static Span> {
    let in_use = |span: &&Span| span.kind() != Kind::None;
    (View::current().get(address).filter(in_use))
        .or_else(|| Some(chunk_at(address)?.span(granule_of(address))).filter(in_use))
}

#[inline]
pub fn chunk_at(address: usize) -> Option<&'static Chunk> {
    PAGE_MAP.get(address)?.0[address % LEAF_BYTES / CHUNK].get()
}

/// Every granule's record.
pub fn spans() -> impl Iterator<Item = &'static Span> {
    CHUNKS.iter().flat_map(|chunk| (0..GRANULES).map(|granule| chunk.span(granule)))
}

/// The metadata of the chunk at `start`, made if it is new.
pub(super) fn ensure_chunk(start: usize) -> Option<&'static Chunk> {
    // Reading a new leaf before writing it would fault twice.
    chunk_at(start).or_else(|| {
        let slot = &PAGE_MAP.ensure(start)?.0[start % LEAF_BYTES / CHUNK];
        let spans = cover(start).or_else(metadata::allocate)?;
        let chunk: &Chunk = metadata::allocate()?;
        chunk.start.set(start);
        chunk.spans.set(Some(spans));
        CHUNKS.enrol(chunk);
        slot.set(Some(chunk));
        Some(chunk)
    })
}

/// Extends the flat table over the chunk at `start`, and returns that chunk's records.
fn cover(start: usize) -> Option<&'static [Span; GRANULES]> {
    const STEP: usize = 256 << 10;
    const RECORD: usize = size_of::<Span>();
    if TABLE.length.load(Relaxed) == 0 {
        TABLE.records.set(os::map_near(source::distant_address(2), STEP)?);
        TABLE.first_granule.set(start / GRANULE);
        TABLE.length.store(STEP / RECORD, Release);
    }
    let length = TABLE.length.load(Relaxed);
    let needed = (start / GRANULE).checked_sub(TABLE.first_granule.get())? + GRANULES;
    if needed > length {
        let records = TABLE.records.get();
        let extension = records + length * RECORD..records + align_up(needed * RECORD, STEP);
        if needed - length > WIDEST_HOLE / GRANULE || !os::map_at(extension.clone()) {
            return None;
        }
        TABLE.length.store(length + extension.len() / RECORD, Release);
    }
    // SAFETY: the table now holds the whole chunk's records.
    Some(unsafe { &*(TABLE.records.get() as *const Span).add(needed - GRANULES).cast() })
}
