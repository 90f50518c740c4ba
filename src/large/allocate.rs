//! Finding a place for a large block.

use super::extent::{Extent, State};
use super::heap::{LargeHeap, Locked, count_mappings};
use super::lease::Tenant;
use super::{map, shard, zero};
use crate::options;
use crate::pages::policy;
use crate::pages::residence::Claim;
use crate::sys::clock;
use crate::sys::os::{self, HUGE_PAGE, align_down, align_up};
use crate::tuning::{LARGE_MIN, REGION_BYTES};
use core::ops::Range;

/// A block of `size`, which is far from overflowing, at a power-of-two `alignment`. The `tenant`
/// must be the calling thread's. `make_room` gets the block's length, with no lock held, before any
/// of its pages are faulted in.
#[inline]
pub fn allocate(
    tenant: &Tenant,
    size: usize,
    alignment: usize,
    zeroed: bool,
    make_room: fn(usize),
) -> Option<usize> {
    let request = Request {
        length: align_up(size.max(LARGE_MIN), os::page_size()),
        alignment,
        now: clock::now(),
    };
    let (block, stale) = match tenant.take(request) {
        Some(block) => (block, Some(block.range())),
        None => cut(tenant, request, zeroed, make_room)?,
    };
    block.requested.set(size);
    if zeroed {
        // SAFETY: the block is ours until we return it.
        unsafe { zero::clear(block.range(), stale) };
    }
    Some(block.start.get())
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub length: usize,
    pub alignment: usize,
    pub now: u64,
}

/// Where a block could go, and how many of its bytes would be resident.
#[derive(Clone, Copy)]
struct Place {
    source: &'static Extent,
    start: usize,
    idle: usize,
}

impl Place {
    fn is_resident(self, length: usize) -> bool {
        self.idle == length
    }
}

/// A new block and, if it is to be `zeroed`, the span of its pages that were idle.
#[inline(never)]
fn cut(
    tenant: &Tenant,
    request: Request,
    zeroed: bool,
    make_room: fn(usize),
) -> Option<(&'static Extent, Option<Range<usize>>)> {
    let length = request.length;
    let mut heap = tenant.seat.lock_home(request.now);
    if policy::exceeds_limit(length) {
        return None;
    }
    let offer = tenant.review(&mut heap, request);
    let mut place = heap.search(request);
    let may_borrow = shard::are_several() && options::LIMIT.get() == 0;
    if may_borrow && !place.is_some_and(|place| place.is_resident(length)) {
        (heap, place) = borrow(heap, tenant, request);
    }
    heap.reserve_records()?;
    let Place { source, start, idle } = place.or_else(|| heap.add_region(request))?;
    let range = start..start + length;
    let stale = (zeroed && idle != 0).then(|| map::idle_hull(range.clone())).flatten();
    let plan = heap.plan_faults(source, range.clone(), idle, zeroed);
    let (block, claim) = heap.carve(source, range);
    if !tenant.remember(&heap, offer, block, request, idle == length) {
        heap.books().claim(claim);
    }
    if let Some(plan) = plan {
        plan.carry_out(heap, block, make_room);
    }
    Some((block, stale))
}

/// Looks in the other shards for resident pages, which `home` lacks. Returns the shard to cut from.
fn borrow(home: Locked, tenant: &Tenant, request: Request) -> (Locked, Option<Place>) {
    let own = home.shard();
    drop(home);
    for shard in shard::all().filter(|&shard| !core::ptr::eq(shard, own)) {
        if shard.books.idle() >= request.length
            && let Some(mut heap) = tenant.seat.visit(shard)
        {
            match heap.search(request) {
                Some(place) if place.is_resident(request.length) => return (heap, Some(place)),
                // Idle pages that count as used would let fresh ones raise the peak.
                _ => shard.books.catch_up(),
            }
        }
    }
    let mut heap = own.lock();
    let place = heap.search(request);
    (heap, place)
}

impl LargeHeap {
    /// The best place, for which it ends leases rather than touch fresh pages.
    fn search(&mut self, request: Request) -> Option<Place> {
        let place = self.choose(request);
        let is_resident = place.is_some_and(|place| place.is_resident(request.length));
        if is_resident || self.recall(request.length) == 0 { place } else { self.choose(request) }
    }

    /// The tightest fit that is all resident, or else the most resident one, or else the
    /// tightest clean one.
    fn choose(&self, Request { length, alignment, .. }: Request) -> Option<Place> {
        let ends = |extent: &Extent| {
            let range = extent.range();
            let (front, last) = (align_up(range.start, alignment), range.end.checked_sub(length)?);
            (front <= last).then(|| [front, align_down(last, alignment)])
        };
        let mut best: Option<Place> = None;
        for source in self.dirty_ranges(length) {
            if best.is_some_and(|best| best.idle >= source.idle.get()) {
                continue;
            }
            for start in ends(source).into_iter().flatten() {
                let place =
                    Place { source, start, idle: source.idle_within(start..start + length) };
                if place.is_resident(length) {
                    return Some(place);
                } else if best.is_none_or(|best| place.idle > best.idle) {
                    best = Some(place);
                }
            }
        }
        let clean = |source| Some(Place { source, start: ends(source)?[0], idle: 0 });
        (best.filter(|best| best.idle != 0))
            .or_else(|| self.bins[0].upwards(length, 4).find_map(clean))
            .or(best)
    }

    #[cold]
    fn add_region(&mut self, Request { length, alignment, .. }: Request) -> Option<Place> {
        let shared = (self.mapped / 2).max(length.saturating_mul(4));
        let shared = shared.clamp(*REGION_BYTES.start(), *REGION_BYTES.end());
        // A very large block is better alone, so that freeing it frees its address space too.
        let generous =
            if length <= REGION_BYTES.end() / 8 { align_up(shared, HUGE_PAGE) } else { length };
        let range = [(generous, alignment.max(HUGE_PAGE)), (length, alignment)]
            .into_iter()
            .find_map(|(length, alignment)| {
                os::map_aligned(length, alignment).map(|start| start..start + length)
            })?;
        if map::cover(range.clone(), 0).is_none() {
            // SAFETY: mapped just now.
            unsafe { os::unmap(range) };
            return None;
        }
        self.mapped += range.len();
        count_mappings(1);
        let region = self.record(range.clone());
        self.file(region);
        Some(Place { source: region, start: range.start, idle: 0 })
    }

    /// Makes `range` of the listed free range `source` a live block, which the ledger has yet to hear of.
    pub fn carve(
        &mut self,
        source: &'static Extent,
        range: Range<usize>,
    ) -> (&'static Extent, Claim) {
        let claim = map::claim(range.clone());
        let block = self.isolate(source, range, claim.total - claim.clean);
        block.set_state(State::Live);
        map::enter(block);
        self.books().count(1, claim.total as isize);
        (block, claim)
    }
}
