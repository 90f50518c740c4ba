//! A shard's lists of free ranges, and splitting and merging extents.

use super::books::Books;
use super::extent::{ByAge, BySize, EXTENTS, Extent, State};
use super::huge::Evidence;
use super::shard::{self, COMMON, Shard};
use crate::collections::bins::Bins;
use crate::collections::list::List;
use crate::pages::metadata;
use crate::sys::lock::Guard;
use crate::tuning::{EXTRA_MAPPINGS, LARGE_MIN, RANGES_COMPARED};
use core::ops::Range;
use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// The most records that one operation needs: a region, the pieces around a block, and the rest of
/// its last huge page.
const RECORDS_NEEDED: usize = 4;

pub(super) struct LargeHeap {
    /// Free ranges without and with idle pages. Reserved ones are in neither.
    pub bins: [Bins<BySize, { LARGE_MIN.ilog2() }, 4>; 2],
    /// Free ranges with idle pages, oldest first.
    pub dirty: List<ByAge>,
    unused: List<BySize>,
    unused_count: usize,
    pub mapped: usize,
    pub index: u8,
    /// The length of the largest block that has been freed.
    pub largest_freed: usize,
    pub epoch: u32,
    /// For blocks that are not zeroed, and for those that are.
    pub evidence: [Evidence; 2],
}

/// Kernel mappings that regions and huge-page advice may account for.
static MAPPINGS: AtomicIsize = AtomicIsize::new(0);

pub(super) fn count_mappings(change: isize) {
    MAPPINGS.fetch_add(change, Relaxed);
}

pub(super) fn may_add_mappings() -> bool {
    MAPPINGS.load(Relaxed) < EXTRA_MAPPINGS as isize
}

pub(super) type Locked = Guard<'static, LargeHeap>;

impl Locked {
    /// Opens the lock for a slow system call. The extents that it concerns must be the caller's:
    /// live, or unused and on no list. False if a fork in a signal handler has made them void.
    pub(super) fn aside(&mut self, call: impl FnOnce()) -> bool {
        let epoch = self.epoch;
        self.unlocked(call);
        self.epoch == epoch
    }
}

impl LargeHeap {
    pub const fn new(index: u8) -> Self {
        Self {
            bins: [Bins::new(), Bins::new()],
            dirty: List::new(),
            unused: List::new(),
            unused_count: 0,
            mapped: 0,
            index,
            largest_freed: 0,
            epoch: 0,
            evidence: [Evidence::new(), Evidence::new()],
        }
    }

    #[inline]
    pub fn shard(&self) -> &'static Shard {
        shard::get(self.index)
    }

    #[inline]
    pub fn books(&self) -> &'static Books {
        &self.shard().books
    }

    /// Its records, also those that are unused or void.
    pub fn extents(&self) -> impl Iterator<Item = &'static Extent> + use<> {
        let index = self.index;
        EXTENTS.iter().filter(move |extent| extent.shard.get() == index)
    }

    /// Makes sure that `record` succeeds for the rest of this operation.
    pub fn reserve_records(&mut self) -> Option<()> {
        while self.unused_count < RECORDS_NEEDED {
            let record: &Extent = metadata::allocate()?;
            record.shard.set(self.index);
            let _common = COMMON.lock_global();
            EXTENTS.enrol(record);
            self.recycle(record);
        }
        Some(())
    }

    pub fn recycle(&mut self, record: &'static Extent) {
        record.set_state(State::Unused);
        self.unused.push_front(record);
        self.unused_count += 1;
    }

    /// A record for the clean free `range`, with no neighbours and on no list.
    pub fn record(&mut self, range: Range<usize>) -> &'static Extent {
        let record = (self.unused.first())
            .unwrap_or_else(|| crate::sys::report::corruption(range.start, "no record in reserve"));
        self.unused.remove(record);
        self.unused_count -= 1;
        record.start.set(range.start);
        record.length.set(range.len());
        record.set_idle(0, 0..0);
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
        if next.idle.get() != 0 {
            let first = if extent.idle.get() == 0 { next } else { extent };
            extent
                .set_idle(extent.idle.get() + next.idle.get(), first.hull().start..next.hull().end);
        }
        extent.after.set(next.after.get());
        if let Some(after) = next.after.get() {
            after.before.set(Some(extent));
        }
        self.recycle(next);
    }

    /// Takes `range`, of which `idle` bytes were idle, out of the listed free range `source`. The
    /// result is unused and on no list.
    pub fn isolate(
        &mut self,
        source: &'static Extent,
        range: Range<usize>,
        idle: usize,
    ) -> &'static Extent {
        self.unfile(source);
        let (hull, others) = (source.hull(), source.idle.get() - idle);
        let idle_before =
            if range.start.saturating_sub(hull.start) <= hull.end.saturating_sub(range.end) {
                source.idle_within(hull.start..range.start)
            } else {
                others - source.idle_within(range.end..hull.end)
            };
        let mut piece = source;
        if range.start != source.start.get() {
            piece = self.split(source, range.start);
            source.set_idle(idle_before, hull.clone());
            self.file(source);
        }
        piece.set_idle(0, 0..0);
        piece.set_state(State::Unused);
        if range.end != piece.range().end {
            let rest = self.split(piece, range.end);
            rest.set_idle(others - idle_before, hull);
            self.file(rest);
        }
        piece
    }

    /// Lists an unlisted extent as free, merged with both neighbours, and returns the whole.
    pub fn merge(&mut self, mut extent: &'static Extent) -> &'static Extent {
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
        extent
    }

    /// Takes an extent whose addresses are no longer ours out of its region, which it may split.
    pub fn cut_out(&mut self, extent: &'static Extent) {
        let neighbours = [extent.before.get(), extent.after.get()];
        neighbours[0].inspect(|before| before.after.set(None));
        neighbours[1].inspect(|after| after.before.set(None));
        extent.before.set(None);
        extent.after.set(None);
        count_mappings(neighbours.iter().flatten().count() as isize - 1);
        self.mapped = self.mapped.saturating_sub(extent.length.get());
    }

    /// Drops every list without touching the records, whose links may be damaged.
    pub fn start_afresh(&mut self) {
        self.bins.iter().for_each(Bins::forget);
        self.dirty.forget();
        self.shard().leased.forget();
        self.unused.forget();
        self.unused_count = 0;
        self.epoch += 1;
    }
}
