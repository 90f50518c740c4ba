//! Allocating, freeing and purging large blocks.

use super::extent::{ByAge, BySize, EXTENTS, Extent, State};
use super::huge::Evidence;
use super::{map, zero};
use crate::collections::bins::Bins;
use crate::collections::list::List;
use crate::pages::ledger::Ledger;
use crate::pages::residence::{Claim, Purger};
use crate::pages::{metadata, policy};
use crate::sys::lock::Lock;
use crate::sys::os::{self, HUGE_PAGE, align_down, align_up};
use crate::tuning::{LARGE_MIN, MIB, RANGES_COMPARED, REGION_BYTES};
use core::ops::Range;

/// The most records that one operation needs: a region, and the pieces around a block.
const RECORDS_NEEDED: usize = 3;

pub(super) struct LargeHeap {
    /// Free ranges without and with idle pages. Reserved ones are in neither.
    bins: [Bins<BySize, { LARGE_MIN.ilog2() }, 4>; 2],
    /// Free ranges with idle pages, oldest first.
    dirty: List<ByAge>,
    unused: List<BySize>,
    unused_count: usize,
    pub mapped: usize,
    /// Kernel mappings that regions and huge-page advice may account for.
    pub mappings: usize,
    pub epoch: u32,
    /// Live blocks and their bytes, and the most of each so far.
    live: [usize; 2],
    most: [usize; 2],
    pub evidence: Evidence,
}

pub(super) static HEAP: Lock<LargeHeap> = Lock::new(LargeHeap::new());
/// Guarded by the lock above.
pub(super) static LEDGER: Ledger = Ledger::new();

/// A block of `size`, which is far from overflowing, at a power-of-two `alignment`.
pub fn allocate(size: usize, alignment: usize, zeroed: bool) -> Option<usize> {
    let length = align_up(size.max(LARGE_MIN), os::page_size());
    let mut heap = HEAP.lock_global();
    if policy::exceeds_limit(length) {
        return None;
    }
    heap.reserve_records()?;
    let (source, start) =
        heap.choose(length, alignment).or_else(|| heap.add_region(length, alignment))?;
    let range = start..start + length;
    let stale = zeroed.then(|| map::idle_hull(range.clone()));
    let advised = !zeroed && heap.arrange_huge_pages(source, range.clone());
    let block = heap.carve(source, range.clone());
    block.requested.set(size);
    block.advised.set(advised);
    drop(heap);
    if let Some(stale) = stale {
        // SAFETY: the block is ours until we return it.
        unsafe { zero::clear(range, stale) };
    }
    Some(start)
}

/// Frees the block at `address` and returns its length, or `None` if it is not live.
pub fn free(address: usize) -> Option<usize> {
    let mut heap = HEAP.lock_global();
    let block = map::live_at(address)?;
    let range = block.range();
    map::erase(address);
    heap.count(-1, -(range.len() as isize));
    if block.epoch.get() != heap.epoch {
        block.set_state(State::Unused);
        // SAFETY: the program has freed it. Its neighbours' records cannot be trusted.
        unsafe { os::release(range.clone()) };
        LEDGER.unmapped(range.len());
        return Some(range.len());
    }
    heap.evidence.block_leaves(&range);
    let is_alone = block.before.get().is_none()
        && block.after.get().is_none_or(|after| {
            after.state() == State::Free && after.idle.get() == 0 && after.after.get().is_none()
        });
    heap.make_ordinary(block);
    if is_alone && !policy::could_keep(range.len()) {
        // Unmapping gigabytes takes long, so other threads get the lock back meanwhile.
        if let Some(after) = block.after.get() {
            heap.unfile(after);
            heap.absorb_next(block);
        }
        block.set_state(State::Unused);
        drop(heap);
        // SAFETY: the region holds nothing else, and is on no list.
        let gone = unsafe { os::unmap(block.range()) };
        heap = HEAP.lock_global();
        if gone {
            LEDGER.unmapped(range.len());
            heap.cut_out(block);
            heap.recycle(block);
            return Some(range.len());
        }
    }
    heap.give_back(block, range.clone());
    Some(range.len())
}

/// Releases about `wanted` bytes of idle pages, and returns how many.
pub fn purge(wanted: usize) -> usize {
    if !LEDGER.is_worth_purging() {
        return 0;
    }
    let mut heap = HEAP.lock_global();
    let mut released = 0;
    while let Some(extent) = heap.dirty.first().filter(|_| released < wanted) {
        released += heap.purge_extent(extent, wanted - released);
    }
    LEDGER.purged(released);
    released
}

/// Gives back the address space of clean free ranges. Only `desperate` splits regions to do so.
pub fn unmap_unused(desperate: bool) {
    let mut heap = HEAP.lock_global();
    let epoch = heap.epoch;
    for extent in EXTENTS.iter().filter(|extent| extent.epoch.get() == epoch) {
        let worthwhile = extent.is_whole_region() || (desperate && extent.length.get() >= MIB);
        if extent.state() == State::Free && extent.idle.get() == 0 && worthwhile {
            heap.unfile(extent);
            heap.unmap_or_file(extent);
        }
    }
}

impl LargeHeap {
    const fn new() -> Self {
        Self {
            bins: [Bins::new(), Bins::new()],
            dirty: List::new(),
            unused: List::new(),
            unused_count: 0,
            mapped: 0,
            mappings: 0,
            epoch: 0,
            live: [0; 2],
            most: [0; 2],
            evidence: Evidence::new(),
        }
    }

    /// Makes sure that `record` succeeds for the rest of this operation.
    pub fn reserve_records(&mut self) -> Option<()> {
        while self.unused_count < RECORDS_NEEDED {
            let record = metadata::allocate()?;
            EXTENTS.enrol(record);
            self.recycle(record);
        }
        Some(())
    }

    pub fn count(&mut self, blocks: isize, bytes: isize) {
        for ((live, most), change) in self.live.iter_mut().zip(&mut self.most).zip([blocks, bytes])
        {
            *live = live.saturating_add_signed(change);
            *most = (*most).max(*live);
        }
    }

    fn recycle(&mut self, record: &'static Extent) {
        record.set_state(State::Unused);
        self.unused.push_front(record);
        self.unused_count += 1;
    }

    /// A record for the clean free `range`, with no neighbours and on no list.
    fn record(&mut self, range: Range<usize>) -> &'static Extent {
        let record = (self.unused.first())
            .unwrap_or_else(|| crate::sys::report::corruption(range.start, "no record in reserve"));
        self.unused.remove(record);
        self.unused_count -= 1;
        record.start.set(range.start);
        record.length.set(range.len());
        record.idle.set(0);
        record.before.set(None);
        record.after.set(None);
        record.epoch.set(self.epoch);
        record.set_state(State::Free);
        record
    }

    /// Lists a free range. Its size, its idle bytes and whether it is reserved must then stay put.
    pub fn file(&self, extent: &'static Extent) {
        let is_dirty = extent.idle.get() != 0;
        if !extent.is_reserved() {
            self.bins[usize::from(is_dirty)].insert(extent, extent.length.get());
        }
        if is_dirty {
            self.dirty.push_back(extent);
        }
    }

    pub fn unfile(&self, extent: &'static Extent) {
        let is_dirty = extent.idle.get() != 0;
        if !extent.is_reserved() {
            self.bins[usize::from(is_dirty)].remove(extent, extent.length.get());
        }
        if is_dirty {
            self.dirty.remove(extent);
        }
    }

    pub fn dirty_ranges(&self, length: usize) -> impl Iterator<Item = &'static Extent> {
        self.bins[1].upwards(length, 4).take(RANGES_COMPARED)
    }

    /// Where a block should go: the tightest fit that is nearly all resident, or else the most
    /// resident one, or else the tightest clean one.
    fn choose(&self, length: usize, alignment: usize) -> Option<(&'static Extent, usize)> {
        let ends = |extent: &Extent| {
            let range = extent.range();
            let (front, last) = (align_up(range.start, alignment), range.end.checked_sub(length)?);
            (front <= last).then(|| [front, align_down(last, alignment)])
        };
        let mut best = None;
        let mut most = 0;
        for extent in self.dirty_ranges(length) {
            for start in ends(extent).into_iter().flatten() {
                let all_idle = extent.idle.get() == extent.length.get();
                let idle = if all_idle { length } else { map::idle_bytes(start..start + length) };
                if idle >= length - length / 8 {
                    return Some((extent, start));
                } else if idle > most || best.is_none() {
                    (best, most) = (Some((extent, start)), idle);
                }
            }
        }
        let clean =
            || self.bins[0].upwards(length, 4).find_map(|extent| Some((extent, ends(extent)?[0])));
        best.filter(|_| most != 0).or_else(clean).or(best)
    }

    #[cold]
    fn add_region(&mut self, length: usize, alignment: usize) -> Option<(&'static Extent, usize)> {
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
        if map::cover(range.clone()).is_none() {
            // SAFETY: mapped just now.
            unsafe { os::unmap(range) };
            return None;
        }
        self.mapped += range.len();
        self.mappings += 1;
        let region = self.record(range.clone());
        self.file(region);
        Some((region, range.start))
    }

    /// Splits an unlisted extent at `address`, and returns the second part as an unlisted free range.
    pub fn split(&mut self, extent: &'static Extent, address: usize) -> &'static Extent {
        let rest = self.record(address..extent.range().end);
        extent.length.set(address - extent.start.get());
        rest.after.set(extent.after.get());
        rest.before.set(Some(extent));
        if let Some(after) = extent.after.get() {
            after.before.set(Some(rest));
        }
        extent.after.set(Some(rest));
        rest
    }

    /// Adds the unlisted extent after `extent` to it.
    pub fn absorb_next(&mut self, extent: &'static Extent) {
        let Some(next) = extent.after.get() else { return };
        extent.length.update(|length| length + next.length.get());
        extent.idle.update(|idle| idle + next.idle.get());
        extent.after.set(next.after.get());
        if let Some(after) = next.after.get() {
            after.before.set(Some(extent));
        }
        self.recycle(next);
    }

    /// Makes `range` of the listed free range `source` a live block.
    pub fn carve(&mut self, source: &'static Extent, range: Range<usize>) -> &'static Extent {
        self.unfile(source);
        let claim = map::claim(range.clone());
        let mut idle_left = source.idle.get() - (claim.total - claim.clean);
        let mut block = source;
        if range.start != source.start.get() {
            block = self.split(source, range.start);
            let is_all_the_rest = range.end == block.range().end;
            source.idle.set(if is_all_the_rest {
                idle_left
            } else {
                map::idle_bytes(source.range())
            });
            idle_left -= source.idle.get();
            self.file(source);
        }
        block.idle.set(0);
        block.set_state(State::Live);
        if range.end != block.range().end {
            let rest = self.split(block, range.end);
            rest.idle.set(idle_left);
            self.file(rest);
        }
        map::enter(block);
        self.count(1, range.len() as isize);
        // These pages are cheap to purge and to fault, so they argue less for a higher peak.
        LEDGER.claim(Claim { refaulted: claim.refaulted / 4, ..claim });
        block
    }

    /// Frees an unlisted extent whose pages in use were `used`, merging it with both neighbours.
    pub fn give_back(&mut self, mut extent: &'static Extent, used: Range<usize>) {
        map::retire(used.clone());
        extent.idle.set(used.len());
        extent.set_state(State::Free);
        if let Some(after) = extent.free_after() {
            self.unfile(after);
            self.absorb_next(extent);
        }
        if let Some(before) = extent.before.get().filter(|before| before.state() == State::Free) {
            self.unfile(before);
            self.absorb_next(before);
            extent = before;
        }
        self.file(extent);
        LEDGER.retire(used.len());
    }

    /// Takes an extent whose addresses are no longer ours out of its region, which it may split.
    pub fn cut_out(&mut self, extent: &'static Extent) {
        let neighbours = [extent.before.get(), extent.after.get()];
        neighbours[0].inspect(|before| before.after.set(None));
        neighbours[1].inspect(|after| after.before.set(None));
        extent.before.set(None);
        extent.after.set(None);
        self.mappings = (self.mappings + neighbours.iter().flatten().count()).saturating_sub(1);
        self.mapped = self.mapped.saturating_sub(extent.length.get());
    }

    /// Unmaps a clean, unlisted free range, or lists it if the kernel refuses.
    fn unmap_or_file(&mut self, extent: &'static Extent) {
        // SAFETY: the range is free.
        if unsafe { os::unmap(extent.range()) } {
            self.cut_out(extent);
            self.recycle(extent);
        } else {
            self.file(extent);
        }
    }

    /// Purges from the end, since blocks are cut from the front, and in whole huge pages.
    fn purge_extent(&mut self, extent: &'static Extent, wanted: usize) -> usize {
        let mut range = extent.range();
        if extent.idle.get() > wanted {
            let end = map::idle_hull(range.clone()).map_or(range.end, |hull| hull.end);
            let unit =
                if wanted >= MIB || extent.is_reserved() { HUGE_PAGE } else { os::page_size() };
            range.start = range.start.max(align_down(end.saturating_sub(wanted), unit));
        }
        let mut purger = Purger::new(usize::MAX);
        for (pages, piece) in map::pieces(range).rev() {
            // SAFETY: the range is free, and the lock outlives the purger's runs.
            unsafe { pages.purge(piece, &mut purger) };
        }
        purger.flush();
        if purger.released < extent.idle.get() {
            extent.idle.update(|idle| idle - purger.released);
        } else {
            self.unfile(extent);
            extent.idle.set(0);
            if extent.is_whole_region() { self.unmap_or_file(extent) } else { self.file(extent) }
        }
        purger.released
    }
}

pub fn verify() -> Result<(), &'static str> {
    let heap = HEAP.lock_global();
    let (mut binned, mut idle, mut dirty, mut live) = (0, 0, 0, [0; 2]);
    let current =
        |extent: &&Extent| extent.epoch.get() == heap.epoch && extent.state() != State::Unused;
    for extent in EXTENTS.iter().filter(current) {
        let (range, is_free) = (extent.range(), extent.state() == State::Free);
        let joins = extent.after.get().is_none_or(|after| {
            after.start.get() == range.end
                && after.before.get().is_some_and(|before| core::ptr::eq(before, extent))
                && !(is_free && after.state() == State::Free)
        });
        let is_mapped =
            is_free || map::live_at(range.start).is_some_and(|block| core::ptr::eq(block, extent));
        if !joins || !is_mapped || map::idle_bytes(range.clone()) != extent.idle.get() {
            return Err("a large extent disagrees with its neighbours or its pages");
        }
        binned += usize::from(is_free && !extent.is_reserved() && range.len() >= LARGE_MIN);
        idle += extent.idle.get();
        dirty += usize::from(extent.idle.get() != 0);
        if !is_free {
            live = [live[0] + 1, live[1] + range.len()];
        }
    }
    let counted = heap.bins.iter().map(|bins| bins.verified_count(|extent| extent.length.get()));
    (counted.sum::<Option<usize>>() == Some(binned)
        && idle == LEDGER.idle()
        && (live == heap.live || heap.epoch != 0)
        && heap.dirty.is_consistent()
        && heap.dirty.iter().count() == dirty)
        .then_some(())
        .ok_or("the large blocks' bins or counts disagree with their extents")
}

/// The most large blocks that were ever live at once, and the most bytes.
pub fn high_water() -> (usize, usize) {
    HEAP.lock_global().most.into()
}

pub fn report() {
    if LEDGER.has_news() {
        let _heap = HEAP.lock_global();
        LEDGER.report();
    }
}

/// Starts afresh if a vanished thread held the lock. Older blocks stay valid, and free their pages
/// when they are freed.
///
/// # Safety
/// As for [`Lock::recover`].
pub unsafe fn recover_after_fork() {
    // SAFETY: the caller's promise.
    unsafe {
        HEAP.recover(|heap| {
            heap.bins.iter().for_each(Bins::forget);
            heap.dirty.forget();
            heap.unused.forget();
            heap.unused_count = 0;
            heap.epoch += 1;
            LEDGER.write_off();
        });
    }
}
