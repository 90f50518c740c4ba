//! Slabs of 1 KiB, in granules that all threads share.
//!
//! A page per size class would make a thread with a few blocks cost hundreds of KiB, so a class
//! starts out in these cells. Each has a record of its own, which `free` reaches in a second step.

use super::slab::{CELL, Slab, Slabs};
use crate::collections::list::List;
use crate::pages::chunk::{GRANULE, granule_of};
use crate::pages::holdings::Holdings;

use crate::pages::page_heap::Wanted;
use crate::pages::span::{Kind, Span};
use crate::pages::{lookup, metadata, page_heap, policy};
use crate::sys::field::{Field, Link, Zeroed};
use crate::sys::lock::Lock;
use crate::sys::os::{self, align_down};
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Release, fence};

pub const CELLS: usize = GRANULE / CELL;

#[repr(C)]
pub struct Record {
    pub span: Span,
    local: AtomicU64,
    remote: AtomicU64,
    /// A heap has it. Guarded by the nursery's lock.
    taken: Field<bool>,
}

// SAFETY: a span, atomic integers and a field.
unsafe impl Zeroed for Record {}

impl Record {
    pub fn free_count(&self) -> usize {
        super::bitmap::Word { local: &self.local, remote: &self.remote }.free_bits().count_ones()
            as usize
    }
}

struct Nursery {
    /// Cells that were given back.
    unused: List<Slabs>,
    /// The newest granule, and the first of its cells that was never used.
    newest: Link<Span>,
    next: usize,
    /// Records that were made for a granule that could not be had.
    spare_records: Option<&'static [Record; CELLS]>,
}

static NURSERY: Lock<Nursery> = Lock::new(Nursery::new());
/// Guarded by the lock above.
static HOLDINGS: Holdings = Holdings::new();

/// The record of the cell at `address`, which lies in the nursery granule `span`.
#[inline(always)]
pub fn cell_at(span: &Span, address: usize) -> Slab {
    Slab(&record_at(span, address).span)
}

#[inline(always)]
fn record_at(span: &Span, address: usize) -> &'static Record {
    // SAFETY: a nursery granule stays one for good, and `local` is its array of records.
    unsafe { &(*(span.local.get() as *const [Record; CELLS]))[address % GRANULE / CELL] }
}

/// The record of a cell, the page that it lies in, and whether that page has a cell in use.
fn surroundings(cell: Slab) -> (&'static Record, Range<usize>, bool) {
    let granule = cell.chunk().span(granule_of(cell.start.get()));
    let start = align_down(cell.start.get(), os::page_size());
    let page = start..start + os::page_size();
    let in_use = page
        .clone()
        .step_by(CELL)
        .any(|address| address != cell.start.get() && record_at(granule, address).taken.get());
    (record_at(granule, cell.start.get()), page, in_use)
}

pub(super) fn take() -> Option<Slab> {
    let mut nursery = NURSERY.lock_global();
    if policy::exceeds_limit(CELL) {
        return None;
    }
    let cell = match nursery.unused.first() {
        Some(span) => {
            nursery.unused.remove(span);
            Slab(span)
        }
        None => nursery.fresh_cell()?,
    };
    let (record, page, shared) = surroundings(cell);
    record.taken.set(true);
    if !shared {
        HOLDINGS.ledger.claim(cell.chunk().pages().claim(page));
    }
    Some(cell)
}

pub(super) fn give(cell: Slab) {
    let nursery = NURSERY.lock_global();
    let (record, page, shared) = surroundings(cell);
    record.taken.set(false);
    if shared {
        nursery.unused.push_front(cell.0);
    } else {
        nursery.unused.push_back(cell.0);
        cell.chunk().pages().retire(page.clone());
        HOLDINGS.retired(cell.chunk().span(granule_of(page.start)), page.len());
    }
}

/// Releases about `wanted` bytes of idle pages, and returns how many.
pub fn purge(wanted: usize) -> usize {
    if !HOLDINGS.ledger.is_worth_purging() {
        return 0;
    }
    let _nursery = NURSERY.lock_global();
    HOLDINGS.purge(wanted)
}

impl Nursery {
    const fn new() -> Self {
        Self { unused: List::new(), newest: Link::none(), next: CELLS, spare_records: None }
    }

    fn fresh_cell(&mut self) -> Option<Slab> {
        if self.next == CELLS {
            let records = self.spare_records.or_else(metadata::allocate)?;
            self.spare_records = Some(records);
            let (chunk, range) = page_heap::take(Wanted::Granules(1), false)?;
            let span = chunk.span(granule_of(range.start));
            span.local.set(records.as_ptr() as usize);
            span.extent.set(0);
            // A census follows `local` as soon as it sees the kind.
            fence(Release);
            span.set_kind(Kind::Nursery);
            HOLDINGS.adopt(span);
            self.newest.set(Some(span));
            (self.next, self.spare_records) = (0, None);
        }
        let granule = self.newest.get()?;
        let start = granule.start.get() + self.next * CELL;
        self.next += 1;
        let Record { span, local, remote, .. } = record_at(granule, start);
        span.start.set(start);
        span.chunk.set(granule.chunk.get());
        span.is_cell.set(true);
        span.local.set(local.as_ptr() as usize);
        span.remote.set(remote.as_ptr() as usize);
        Some(Slab(span))
    }
}

fn granules() -> impl Iterator<Item = &'static Span> {
    lookup::spans().filter(|span| span.kind() == Kind::Nursery)
}

pub fn verify() -> Result<(), &'static str> {
    let nursery = NURSERY.lock_global();
    let idle = granules().map(|span| span.chunk().pages().idle_bytes(span.range())).sum::<usize>();
    let is_unused = |span| !surroundings(Slab(span)).0.taken.get() && span.slab_home.get() == 0;
    (nursery.unused.is_consistent()
        && nursery.unused.iter().all(is_unused)
        && HOLDINGS.is_consistent()
        && idle == HOLDINGS.ledger.idle())
    .then_some(())
    .ok_or("the nursery's lists or counts disagree with its cells")
}

pub fn reported_idle() -> usize {
    HOLDINGS.ledger.reported_idle()
}

pub fn report() {
    if HOLDINGS.ledger.has_news() {
        let _nursery = NURSERY.lock_global();
        HOLDINGS.ledger.report();
    }
}

/// # Safety
/// As for [`Lock::recover`].
pub unsafe fn recover_after_fork() {
    // SAFETY: the caller's promise.
    unsafe {
        NURSERY.recover(|nursery| {
            *nursery = Nursery::new();
            HOLDINGS.forget();
            for granule in granules() {
                granule.idle_links.clear();
                HOLDINGS.adopt(granule);
            }
        });
    }
}
