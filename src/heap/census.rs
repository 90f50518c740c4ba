//! Statistics, summed over the metadata on request, so that allocation counts nothing.
//!
//! The walk takes no lock and follows no pointer except through a [`Memory`], so it can read another
//! process. While threads run, the figures are close rather than exact.

use crate::large::extent::{self, EXTENTS, Extent};
use crate::medium::cell::{self, Cell};
use crate::pages::chunk::{Chunk, GRANULE, GRANULES, Header, SIDE_WORDS};
use crate::pages::residence::UNIT;
use crate::pages::span::{Kind, Span};
use crate::pages::{lookup, metadata, policy};
use crate::small::nursery::{CELLS, Record};
use crate::tuning::{QUANTUM, SMALL_MAX};
use core::mem::{MaybeUninit, offset_of};
use core::ops::Range;
use core::sync::atomic::{Ordering::Acquire, fence};

/// An address space that holds a heap.
pub trait Memory {
    /// Fills `buffer` from `address`, or fails.
    fn read(&self, address: usize, buffer: &mut [MaybeUninit<u8>]) -> Option<()>;
}

/// The addresses of the words that a census starts from.
#[repr(C)]
pub struct Roots {
    chunks: *const u8,
    extents: *const u8,
    metadata: *const u8,
    heaps: *const u8,
    used: *const u8,
    idle: *const u8,
    limit: *const u8,
    mappings: *const u8,
    table: *const u8,
}

// SAFETY: the pointers are never written.
unsafe impl Sync for Roots {}

pub static ROOTS: Roots = Roots {
    chunks: (&raw const lookup::CHUNKS).cast(),
    extents: (&raw const EXTENTS).cast(),
    metadata: (&raw const metadata::ALLOCATED).cast(),
    heaps: (&raw const policy::HEAP_COUNT).cast(),
    used: (&raw const policy::TOTALS.used).cast(),
    idle: (&raw const policy::TOTALS.idle).cast(),
    limit: (&raw const crate::options::LIMIT).cast(),
    mappings: (&raw const metadata::NEWEST).cast(),
    table: (&raw const lookup::TABLE).cast(),
};

/// What a census tells its visitor.
pub enum Finding {
    /// Address space of the arena.
    Arena(Range<usize>),
    /// Address space of a large block, or of a free range among them.
    Mapped { range: Range<usize>, is_live: bool },
    /// Address space of our own records.
    Records(Range<usize>),
    /// Live blocks in the arena, and the addresses that they lie among.
    Blocks { size: usize, count: usize, within: Range<usize> },
    /// A freed medium block that waits in a thread's cache.
    Cached(usize),
    /// Free bytes that are taken to be resident, which a purge would release, and where they lie.
    Idle { bytes: usize, within: Range<usize> },
    /// A free granule of the arena.
    FreeGranule,
}

#[derive(Clone, Copy, Default, Debug)]
pub struct Statistics {
    /// Address space of the arena, and its live bytes and blocks by size range.
    pub arena_bytes: usize,
    pub small_bytes: usize,
    pub small_blocks: usize,
    pub medium_bytes: usize,
    pub medium_blocks: usize,
    pub free_granules: usize,
    /// Address space of the regions for large blocks, and their live bytes and blocks.
    pub mapped_bytes: usize,
    pub large_bytes: usize,
    pub large_blocks: usize,
    pub cached_bytes: usize,
    pub cached_blocks: usize,
    pub idle_bytes: usize,
    /// Pages in use and idle ones, as last reported by each heap.
    pub committed_bytes: usize,
    /// Address space handed out for records, not all of which is touched.
    pub metadata_bytes: usize,
    pub heaps: usize,
    pub limit: usize,
}

impl Statistics {
    fn add(&mut self, finding: &Finding) {
        let count = |bytes: &mut usize, blocks: &mut usize, size: usize, count: usize| {
            *bytes = bytes.wrapping_add(size * count);
            *blocks += count;
        };
        match *finding {
            Finding::Arena(ref range) => self.arena_bytes += range.len(),
            Finding::Mapped { ref range, is_live } => {
                self.mapped_bytes = self.mapped_bytes.wrapping_add(range.len());
                count(&mut self.large_bytes, &mut self.large_blocks, range.len(), is_live.into());
            }
            Finding::Blocks { size: size @ ..=SMALL_MAX, count: blocks, .. } => {
                count(&mut self.small_bytes, &mut self.small_blocks, size, blocks);
            }
            Finding::Blocks { size, count: blocks, .. } => {
                count(&mut self.medium_bytes, &mut self.medium_blocks, size, blocks);
            }
            Finding::Cached(size) => {
                count(&mut self.cached_bytes, &mut self.cached_blocks, size, 1)
            }
            Finding::Idle { bytes, .. } => self.idle_bytes = self.idle_bytes.wrapping_add(bytes),
            Finding::FreeGranule => self.free_granules += 1,
            Finding::Records(_) => {}
        }
    }
}

/// This process.
pub struct OwnMemory;

impl Memory for OwnMemory {
    fn read(&self, address: usize, buffer: &mut [MaybeUninit<u8>]) -> Option<()> {
        // Word by word, so that no pointer is torn.
        for (index, word) in buffer.chunks_exact_mut(8).enumerate() {
            // SAFETY: a census reads only aligned metadata, which is never unmapped.
            let value = unsafe { (address as *const u64).add(index).read_volatile() };
            word.write_copy_of_slice(&value.to_ne_bytes());
        }
        Some(())
    }
}

pub fn statistics() -> Statistics {
    take(&OwnMemory, &raw const ROOTS as usize, |_| ()).unwrap_or_default()
}

/// Walks the heap whose [`ROOTS`] are at `roots` in `memory`. `None` if that could not be read.
pub fn take(
    memory: &impl Memory,
    roots: usize,
    mut visit: impl FnMut(Finding),
) -> Option<Statistics> {
    let roots: Roots = read(memory, roots)?;
    let word = |root: *const u8| read::<usize>(memory, root as usize);
    let total = |root| word(root).map(|total| (total as isize).max(0) as usize);
    let mut statistics = Statistics {
        committed_bytes: total(roots.used)? + total(roots.idle)?,
        metadata_bytes: word(roots.metadata)?,
        heaps: word(roots.heaps)?,
        limit: word(roots.limit)?,
        ..Statistics::default()
    };
    let mut found = |finding| {
        statistics.add(&finding);
        visit(finding);
    };
    found(Finding::Records(read::<lookup::Table>(memory, roots.table as usize)?.range()));
    let mut mapping = word(roots.mappings)?;
    while mapping != 0 {
        let [end, older] = read(memory, mapping)?;
        found(Finding::Records(mapping..end));
        mapping = older;
    }
    let mut chunk = word(roots.chunks)?;
    while chunk != 0 {
        chunk = walk_chunk(memory, chunk, &mut found)?;
    }
    let mut address = word(roots.extents)?;
    while address != 0 {
        let extent: Extent = read(memory, address)?;
        if extent.state() != extent::State::Unused {
            found(Finding::Mapped {
                range: extent.range(),
                is_live: extent.state() == extent::State::Live,
            });
            if extent.state() != extent::State::Live {
                found(Finding::Idle { bytes: extent.releasable(), within: extent.range() });
            }
        }
        address = extent.older.address() as usize;
    }
    Some(statistics)
}

/// A private copy of a record, whose links must not be followed.
pub(crate) fn read<T>(memory: &impl Memory, address: usize) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: callers read only records of integers and addresses, or flags from their own kind.
    unsafe {
        memory.read(
            address,
            core::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>()),
        )?;
        Some(value.assume_init())
    }
}

/// Returns the address of the next chunk.
fn walk_chunk(
    memory: &impl Memory,
    address: usize,
    found: &mut impl FnMut(Finding),
) -> Option<usize> {
    let header: Header = read(memory, address)?;
    let present = if header.retired.get() { 0 } else { header.present.get() };
    if present != 0 {
        found(Finding::Arena(header.range()));
        for (start, word) in (header.start.get()..).step_by(GRANULE).zip(&header.pages) {
            let mut idle = word.idle();
            while idle != 0 {
                let first = start + idle.trailing_zeros() as usize * UNIT;
                found(Finding::Idle { bytes: UNIT, within: first..first + UNIT });
                idle &= idle - 1;
            }
        }
    }
    for granule in (0..GRANULES).filter(|granule| present >> granule & 1 != 0) {
        let place = header.spans.address() as usize + granule * size_of::<Span>();
        let span: Span = read(memory, place)?;
        let side = address + offset_of!(Chunk, primary) + granule * SIDE_WORDS * 8;
        match span.kind() {
            Kind::None => found(Finding::FreeGranule),
            Kind::Slab => count_slab(memory, &span, side, found)?,
            Kind::Nursery => {
                // The copy may have a new kind and an old `local`. A nursery stays one for good.
                fence(Acquire);
                let span: Span = read(memory, place)?;
                for record in (0..CELLS).map(|index| span.local.get() + index * size_of::<Record>())
                {
                    let record: Record = read(memory, record)?;
                    found(blocks(&record.span, record.free_count()));
                }
            }
            Kind::Region => {
                let cells: [Cell; GRANULE / cell::STRIDE] = read(memory, side)?;
                for (index, cell) in (granule * cells.len()..).zip(&cells) {
                    let (start, size) =
                        (cell.start_near(header.start.get() + index * cell::STRIDE), cell.size());
                    match cell.state() {
                        cell::State::Live => {
                            found(Finding::Blocks { size, count: 1, within: start..start + size });
                        }
                        cell::State::Cached => found(Finding::Cached(cell.size())),
                        cell::State::Vacant | cell::State::Gap => {}
                    }
                }
            }
        }
    }
    Some(header.older.address() as usize)
}

fn count_slab(
    memory: &impl Memory,
    span: &Span,
    side: usize,
    found: &mut impl FnMut(Finding),
) -> Option<()> {
    // Reading a secondary table that nobody wrote would only map pages.
    let has_remote = span.remote.get().wrapping_sub(side) < size_of::<Chunk>();
    let tables = [side, side + crate::pages::chunk::SECONDARY_OFFSET];
    let mut free = 0;
    for &table in &tables[..1 + usize::from(has_remote)] {
        free += read::<[u64; SIDE_WORDS]>(memory, table)?
            .iter()
            .map(|word| word.count_ones() as usize)
            .sum::<usize>();
    }
    found(blocks(span, free));
    Some(())
}

fn blocks(slab: &Span, free: usize) -> Finding {
    let size = usize::from(slab.block_size.get()).max(QUANTUM);
    let within = slab.start.get()..slab.start.get() + slab.extent.get() as usize;
    Finding::Blocks { size, count: (within.len() / size).saturating_sub(free), within }
}
