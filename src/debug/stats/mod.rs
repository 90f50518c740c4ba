//! Where a process's resident memory is: the heap's census, joined with what the kernel knows of
//! each page. The same code serves this process and, through a `Memory`, any other.

mod allocators;
mod anchor;
mod render;
mod segments;

use alloc::vec::Vec;
use core::mem::MaybeUninit;
use core::ops::Range;

pub use anchor::{ANCHOR, Anchor};
pub use render::Format;
pub use segments::{Place, Segment, locate};

use super::format::LENGTH_LIMIT;
use super::kernel::Errno;
use super::proc::{self, Mapping, PageMap};
use super::scratch::CHUNK_LIMIT;
use crate::heap::census::{self, Finding, Memory, OwnMemory};

/// The live blocks of one range of sizes.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SizeBand {
    pub blocks: u64,
    pub bytes: u64,
}

/// A process's memory, in bytes. The fields from `live` to `other` add up to `resident`.
#[derive(Default)]
#[repr(C)]
pub struct Stats {
    /// The resident set size.
    pub resident: u64,
    /// The resident part of live blocks, with their rounding.
    pub live: u64,
    /// Free space in pages that also hold live blocks.
    pub holes: u64,
    /// Freed blocks that threads keep for reuse.
    pub caches: u64,
    /// Free pages that `malloc_trim` would give back.
    pub returnable: u64,
    /// The allocator's own records, and the memory of any diagnostics.
    pub tables: u64,
    pub stacks: u64,
    pub code: u64,
    pub read_only: u64,
    /// Data and bss.
    pub data: u64,
    /// Other mappings.
    pub other: u64,
    /// All of the live blocks, resident or not, and their number.
    pub allocated: u64,
    pub blocks: u64,
    /// The part of the process that is in swap.
    pub swapped: u64,
    /// The heap's limit, or 0.
    pub limit: u64,
    /// Band `n` has the blocks of up to `16 << n` bytes that no earlier one has; the last has the rest.
    pub sizes: [SizeBand; 32],
}

pub struct Report {
    pub pid: u32,
    pub stats: Stats,
    allocators: allocators::Groups,
}

pub fn own() -> Result<Report, Errno> {
    take(&OwnMemory, &ANCHOR, proc::own(), crate::sys::os::process_id() as u32)
}

/// Reads words of the process.
pub fn words<const COUNT: usize>(
    memory: &impl Memory,
    address: usize,
) -> Result<[usize; COUNT], Errno> {
    let mut words = [0; COUNT];
    // SAFETY: any bytes are valid words, and `read` stores no others.
    let bytes = unsafe {
        core::slice::from_raw_parts_mut(words.as_mut_ptr().cast::<MaybeUninit<u8>>(), COUNT * 8)
    };
    memory.read(address, bytes).map(|()| words).ok_or(libc::ESRCH)
}

/// Accounts for the process with this `memory`, copy of its `anchor` and `/proc` directory.
pub fn take(
    memory: &impl Memory,
    anchor: &Anchor,
    directory: &str,
    pid: u32,
) -> Result<Report, Errno> {
    let (mut stats, mut pages) = (Stats::default(), PageMap::open(directory)?);
    let (mut heap, mut tables, mut failure) = (Vec::new(), Vec::new(), Ok(()));
    let census = census::take(memory, anchor.roots as usize, |finding| {
        let mut resident = |within, most: usize| {
            let bytes = pages.resident_bytes(within).inspect_err(|&error| failure = Err(error));
            bytes.unwrap_or(0).min(most) as u64
        };
        let (size, count, within) = match finding {
            Finding::Idle { bytes: bytes @ 1.., within } => {
                return stats.returnable += resident(within, bytes);
            }
            Finding::Cached(bytes) => return stats.caches += bytes as u64,
            Finding::Blocks { size, count, within } => (size, count, within),
            Finding::Mapped { range, is_live } => {
                heap.push(range.clone());
                (range.len(), usize::from(is_live), range)
            }
            Finding::Arena(range) => return heap.push(range),
            Finding::Records(range) => return tables.push(range),
            _ => return,
        };
        if count != 0 {
            let band =
                (size.max(16).next_power_of_two().ilog2() as usize - 4).min(stats.sizes.len() - 1);
            stats.sizes[band].blocks += count as u64;
            stats.sizes[band].bytes += (size * count) as u64;
            stats.live += resident(within, size * count);
        }
    });
    let census = census.ok_or(libc::ESRCH)?;
    failure?;
    let chunks = words::<{ 2 * CHUNK_LIMIT }>(memory, anchor.scratch as usize)?;
    tables.extend(chunks.as_chunks().0.iter().map(|&[start, end]| start..end));
    let [record] = words(memory, anchor.record as usize)?;
    tables.extend((record != 0).then_some(record..record + LENGTH_LIMIT));

    // The holes are what the rest of the heap leaves over, so the parts add up even while they change.
    let mut in_heap =
        stats.add_mappings(directory, &mut pages, [heap, tables].map(proc::merged))?;
    for part in [&mut stats.live, &mut stats.returnable, &mut stats.caches] {
        *part = in_heap.min(*part);
        in_heap -= *part;
    }
    stats.holes = in_heap;
    stats.allocated = stats.sizes.iter().map(|band| band.bytes).sum();
    stats.blocks = stats.sizes.iter().map(|band| band.blocks).sum();
    stats.limit = census.limit as u64;
    Ok(Report { pid, stats, allocators: allocators::Groups::take(memory, anchor) })
}

impl Stats {
    /// Shares out each mapping's resident bytes, and returns those of the heap. The kernel joins
    /// neighbours, so one mapping may hold heap, tables and the program's own memory.
    fn add_mappings(
        &mut self,
        directory: &str,
        pages: &mut PageMap,
        ours: [Vec<Range<usize>>; 2],
    ) -> Result<u64, Errno> {
        let (mut mappings, mut residents) = (Vec::new(), Vec::new());
        proc::each_line(&proc::open(directory, "smaps")?, |line| {
            let bytes = |label: &[u8]| {
                let number = line.strip_prefix(label)?.strip_suffix(b"kB")?.trim_ascii();
                Some(str::from_utf8(number).ok()?.parse::<u64>().ok()? << 10)
            };
            mappings.extend(Mapping::parse(line));
            residents.extend(bytes(b"Rss:"));
            self.swapped += bytes(b"Swap:").unwrap_or(0);
            true
        })?;
        let mut in_heap = 0;
        for ((mapping, mut resident), segment) in
            mappings.iter().zip(residents).zip(segments::classify(&mappings))
        {
            self.resident += resident;
            for (ranges, sum) in ours.iter().zip([&mut in_heap, &mut self.tables]) {
                let first = ranges.partition_point(|range| range.end <= mapping.range.start);
                for range in
                    ranges[first..].iter().take_while(|range| range.start < mapping.range.end)
                {
                    let common =
                        range.start.max(mapping.range.start)..range.end.min(mapping.range.end);
                    let bytes = if common == mapping.range {
                        resident
                    } else {
                        resident.min(pages.resident_bytes(common)? as u64)
                    };
                    *sum += bytes;
                    resident -= bytes;
                }
            }
            *match segment {
                Segment::Stack => &mut self.stacks,
                Segment::Code => &mut self.code,
                Segment::ReadOnly => &mut self.read_only,
                Segment::Data => &mut self.data,
                _ => &mut self.other,
            } += resident;
        }
        Ok(in_heap)
    }
}
