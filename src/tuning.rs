//! Every threshold, with the reason for its value.

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

// Size ranges

/// Every block is aligned for `max_align_t`, and sizes are multiples of this.
pub const QUANTUM: usize = 16;
/// The largest block in a slab. Above it, per-size slabs strand more than exact fit costs.
pub const SMALL_MAX: usize = KIB;
/// The smallest request that is mapped rather than taken from the arena.
pub const LARGE_MIN: usize = 128 * KIB;

// Small blocks

/// A size class lives in this many nursery cells before it gets slabs of its own.
pub const CELLS_PER_CLASS: u32 = 2;
/// Refills after which a class leaves the nursery: its cells are too small for its working set.
pub const PROMOTION_HEAT: u8 = 8;
/// The first heaps also promote a class that is merely busy, as a free into the nursery takes a
/// few more instructions. Doing so in every heap would cost each thread a page per class.
pub const EAGER_HEAPS: usize = 4;
/// A size leaves the class that it shares once rounding has cost it this many KiB, which is more
/// than a partly used slab of its own would.
pub const SPLIT_WASTE_KIB: u8 = 96;
/// A class with this many slabs is expected to fill the next one.
pub const DENSE_SLABS: u32 = 1;
/// The same after the first heaps: in huge pages, the unused ends of many threads' slabs add up.
pub const LATER_DENSE_SLABS: u32 = 4;
/// Such classes share this in slots offered to their cursors at a time, which nobody can purge while
/// the thread runs. Each gets at least the second figure, and a share of what it already holds.
pub const OFFER_BYTES: usize = 384 * KIB;
pub const LEAST_OFFER_BYTES: usize = 8 * KIB;
pub const OFFER_DIVISOR: usize = 256;
/// The cursor goes round its slab again for this many free slots, and this share of them.
pub const LEAST_PASS_SLOTS: usize = 16;
pub const PASS_DIVISOR: usize = 32;
/// Slots fetched ahead when the cursor reaches a word, which is about what a core can have under way.
pub const PREFETCHED_SLOTS: usize = 32;
/// Empty slabs that a heap keeps, so that a wavering size does not take the page heap's lock. They
/// come and go about this many at a time.
pub const SPARE_SLABS: usize = 4;
/// The most frees into a current slab between two looks at the clock.
pub const TICK_FREES: u32 = 1024;
/// The same while memory is held for a loop that may have stopped.
pub const WATCHFUL_TICK_FREES: u32 = 256;
/// A heap that has freed less than this net is reusing its slots, so its pages are not examined.
pub const CHURN_BYTES: usize = 256 * KIB;
/// A heap that has freed this much net drops its cursors, in case its thread goes to sleep.
pub const DROP_CURSORS_BYTES: usize = 256 * KIB;
/// The same when it did so a moment ago: a loop must not rebuild its cursors in every round.
pub const DROP_CURSORS_AGAIN_BYTES: usize = 4 * MIB;
/// Frees into other heaps' slabs between two rounds of telling those slabs.
pub const REMOTE_BATCH: u32 = 256;
/// Heaps that are asked for a partly free slab before a new one is made.
pub const DONORS_VISITED: usize = 8;

// Medium blocks

/// Freed blocks of one size bin that may wait unmerged.
pub const CACHE_DEPTH: usize = 32;
/// Where requests vary, a cached block from this many bins up serves too. That halves the misses.
pub const CACHE_REACH: u32 = 2;
/// What may wait in the cache of a thread that keeps reusing blocks: twice the share below, within
/// these bounds. The room is earned by reuse, and lost once the thread only frees.
pub const CACHE_BYTES: core::ops::RangeInclusive<usize> = 320 * KIB..=2 * MIB;
/// A miss that finds more in the cache than this share of the heap's regions, within these bounds,
/// merges as much as it takes, on average. So this is about what the cache adds to the heap's peak.
pub const UNUSED_CACHE_DIVISOR: usize = 16;
pub const UNUSED_CACHE_BYTES: core::ops::RangeInclusive<usize> = 64 * KIB..=MIB;
/// It picks a block among this many bins.
pub const BINS_COMPARED: usize = 4;

/// A thread that frees this much more than its cache takes, and allocates nothing, only frees.
pub const DRAINING_BYTES: usize = 256 * KIB;
/// Other threads wait for twice as much each time that they find it running, up to this many times.
pub const MOST_REBUFFS: u8 = 3;
/// What other threads may hand back to a heap unmerged.
pub const INBOX_BYTES: usize = 256 * KIB;
pub const INBOX_BLOCKS: usize = 128;
/// Other heaps' blocks go back in batches of this size, to take their lock less often.
pub const FOREIGN_BATCH_BYTES: usize = 64 * KIB;
/// Allocations that a cache could have served, before a thread gets one. Frees into a cache cast no
/// votes, so this must leave time for `SUCCESSION_VOTES`.
pub const MISSES_BEFORE_CACHE: u32 = 16;
/// A thread that only allocates cuts a run after this many misses. A run ends at about this size,
/// beyond which the lock and the bins are a small part of the work.
pub const MISSES_BEFORE_RUN: usize = 8;
pub const RUN_BYTES: usize = 256 * KIB;

/// Gaps compared in search of a resident one, when the tightest would fault.
pub const GAPS_COMPARED: usize = 8;
/// A region with more blocks than this is not worth moving out of a heap that has a thread.
pub const MOVABLE_BLOCKS: usize = 16;

/// A new region is this share of those held. Its unused end may be resident, in a huge page.
pub const REGION_DIVISOR: usize = 16;
/// Or it has room for this many of the block that needs it, since the last may not fit.
pub const REGION_BLOCKS: usize = 8;
/// A heap with this much in regions is expected to fill the next one.
pub const DENSE_REGION_BYTES: usize = MIB / 2;

// Large blocks

/// A shared region is half the size of all that is mapped, within these bounds: few mappings,
/// yet little unused address space under `ulimit -v`.
pub const REGION_BYTES: core::ops::RangeInclusive<usize> = 8 * MIB..=256 * MIB;
/// From this size a block that must move is remapped; below it a copy is as fast.
pub const REMAP_MIN: usize = MIB;
/// Blocks that may add kernel mappings by remapping or huge-page advice, of the 65,530 allowed.
pub const EXTRA_MAPPINGS: usize = 4096;
/// Free ranges compared in search of the one with the most resident pages.
pub const RANGES_COMPARED: usize = 16;
/// Free ranges compared in search of the one whose pages will be missed least.
pub const RANGES_RANKED: usize = 16;
/// A block this large gets huge pages past its first 2 MiB with no evidence that it will be filled.
pub const PRESUMED_DENSE_BYTES: usize = 8 * MIB;
/// With less than this in a shard's blocks, the rest of a huge page is unlikely to serve another.
pub const LARGE_HUGE_PAGES_FROM: usize = 4 * MIB;
/// From this much in a shard's blocks, purges take whole huge pages first.
pub const WHOLE_PURGES_FROM: usize = 16 * MIB;
/// Among these sizes, the first block of its size to be freed is released whatever the budget. The
/// pages of a larger one serve the blocks that follow.
pub const FIRST_FREE_BYTES: core::ops::RangeInclusive<usize> = 512 * KIB..=16 * MIB;
/// Fewer clean bytes than this in a huge page are not worth a system call to fault them in.
pub const POPULATE_MIN: usize = 64 * KIB;
/// Shards at most. A thread holds one for a small share of the time that filling a block takes.
pub const SHARDS: usize = 32;
/// A thread's crowding rises by this when it finds a shard locked, and falls by one with each block.
/// So it adds a shard once more than one block in sixteen has had to wait, for some time.
pub const COLLISION_WEIGHT: u8 = 16;
pub const CROWDED: u8 = 112;
/// The most that a shard which keeps reusing its pages may leave unreported: several blocks' worth.
pub const MOST_DRIFT: usize = 16 * MIB;
/// The blocks that a thread may lease at a time, and the largest: filling that takes far longer
/// than even a contended lock.
pub const LEASES: usize = 8;
pub const LEASE_MAX: usize = 8 * MIB;
/// A lease hides a loop from the purge policy, which must see a round of it several times a window.
pub const LEASE_MILLISECONDS: u32 = 100;

// Resident memory

/// Free pages that may always stay resident: this, plus the share below of the pages in use.
pub const BASE_BUDGET: usize = MIB;
pub const BUDGET_DIVISOR: usize = 32;
/// At its peak a growing heap keeps only this, plus a quarter of that share.
pub const PEAK_BUDGET: usize = 512 * KIB;
/// More while it grows by huge pages: purging the unused ends of its slabs would split them.
pub const HUGE_GROWTH_BUDGET: usize = 2 * MIB;
/// A loop may keep this many bytes for each that it had to fault in again, so that it learns fast.
pub const ALLOWANCE_FACTOR: usize = 3;
/// Idle pages that keep being needed may raise the peak by this share of it, and a huge page.
pub const SPARE_DIVISOR: usize = 8;
/// One call releases at most this much beyond what it frees or takes, which bounds its pause.
pub const PURGE_STEP: usize = 2 * MIB;

/// Pages needed again within this time count as a loop, and a loop idle this long has stopped.
pub const WINDOW_MILLISECONDS: u64 = 1000;
/// A heap earns a byte of slack for this many that it frees and uses again, up to this share of
/// its spans or the fixed amount. A fall of its slack and that share, or at most the last figure,
/// shows that it is not steady.
pub const SLACK_PRICE: usize = 4;
pub const SLACK_DIVISOR: usize = 8;
pub const LEAST_SLACK_LIMIT: usize = 128 * KIB;
pub const SLACK_FALL: usize = 256 * KIB;
/// No idle page waits for a teardown once only this share of what was built is left.
pub const DIP_DIVISOR: usize = 3;
/// Pages that become idle in runs up to this long are scraps, which cost the most to purge. They wait
/// until this share is left, which is well above one survivor in twenty.
pub const SCRAP_BYTES: usize = 16 * KIB;
pub const TEARDOWN_DIVISOR: usize = 8;
/// A heap reports to the shared totals once it is this far from its last report. The distance
/// grows while it swings back and forth, so that steady work writes no shared line.
pub const REPORT_BYTES: core::ops::RangeInclusive<usize> = 16 * KIB..=512 * KIB;
/// The distance also lies between these shares of a heap's spans.
pub const REPORT_DIVISORS: (usize, usize) = (16, 256);
/// In a loop, all heaps together may stray by this share of what is held for it.
pub const LOOP_MARGIN_DIVISOR: usize = 16;
/// A heap's first reports are made for every page, so that a light thread hides nothing.
pub const EXACT_REPORTS: u8 = 100;
/// Huge pages start here, where the unused part of one is a small share of the heap.
pub const HUGE_PAGES_FROM: usize = 3 * MIB;

// Threads

/// Heaps of exited threads that stay ready for the next thread; others give up all they can.
pub const WARM_HEAPS: usize = 8;
/// A thread moves to an exited one's heap once its frees there lead those into other heaps by this
/// many, if that heap holds this many times what its own does.
pub const SUCCESSION_VOTES: u8 = 8;
pub const SUCCESSION_FACTOR: usize = 3;
/// Heaps that may be made beyond the most threads at once, because others are reserved.
pub const EXTRA_HEAPS: usize = 8;
/// Less than this stays in a core's cache however it is spread, so it is not kept apart for a successor.
pub const LEAST_INHERITANCE: usize = 64 * KIB;
/// Nor is a heap whose blocks fill less than this percentage of its pages, as its holes cost too much.
pub const INHERITANCE_DENSITY: usize = 50;
/// The same two where nothing shows yet that a successor will come.
pub const LEAST_UNPROVEN_INHERITANCE: usize = 256 * KIB;
pub const UNPROVEN_INHERITANCE_DENSITY: usize = 75;
/// This share must be small blocks, since larger ones hardly share pages in any case.
pub const INHERITED_SMALL_DIVISOR: usize = 4;
/// Heaps that one call visits in a sweep, which bounds its pause.
pub const SWEPT_PER_CALL: usize = 8;
/// Frees after which a thread that never allocates gets a heap to batch them in.
pub const FREES_BEFORE_HEAP: usize = 32;
