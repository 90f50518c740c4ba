//! The leak scan: marks every block that the program can still reach, as a conservative collector would.
//!
//! The roots are the registers and all writable memory but the heap, our own and dead stack. A
//! pointer to any byte of a block keeps it, so a block that is reported is certainly lost.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use core::mem;
use core::ops::Range;

use super::format::{Amount, Kind, Leak, Scan, WEIGHT_ONE};
use super::kernel::{Errno, File};
use super::proc::{self, Mapping, PageMap};
use super::record::bytes_of;
use super::scratch;
use super::table::{Block, Table};
use super::threads::{self, Position};
use super::tracker::Tracker;
use crate::heap::census::{self, Finding, OwnMemory};
use crate::heap::{self, Location};
use crate::sys::os::page_size;

const WORD: usize = size_of::<usize>();

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    Reachable,
    /// Lost with the block of this index, which may be itself.
    LostWith(u32),
}

struct Marker {
    /// The live blocks, in address order.
    extents: Vec<Range<usize>>,
    marks: Vec<Mark>,
    /// Marked blocks whose contents have not been scanned.
    pending: Vec<u32>,
    /// Reading through this fails where reading directly would fault.
    memory: File,
    pages: PageMap,
    buffer: Vec<u8>,
}

/// The heap's live blocks of `size`, among the slots of `within`, that are not tracked: those from
/// before tracking began, and those of the purpose-built allocators. They count as roots.
fn untracked(size: usize, within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let is_root = move |&start: &usize| {
        Table.within(start, size).is_none() && heap::locate(start) == Location::Live { start, size }
    };
    within.step_by(size.max(1)).filter(is_root).map(move |start| start..start + size)
}

impl Marker {
    fn visit(&mut self, value: usize, mark: Mark) {
        let after = self.extents.partition_point(|extent| extent.start <= value);
        let Some(index) = after.checked_sub(1) else { return };
        if value >= self.extents[index].end && value != self.extents[index].start {
            return;
        }
        if self.marks[index] == Mark::Unseen {
            self.pending.push(index as u32);
        } else if self.marks[index] != Mark::LostWith(index as u32) {
            return;
        }
        // Either new, or a lost block that had seemed to be the first of its group.
        self.marks[index] = mark;
    }

    fn scan_words(&mut self, bytes: &[u8], mark: Mark) {
        let (Some(first), Some(last)) = (self.extents.first(), self.extents.last()) else { return };
        let all = first.start..=last.end;
        for value in bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)) {
            if all.contains(&value) {
                self.visit(value, mark);
            }
        }
    }

    /// Scans the pages of `range` that hold anything and that `wanted` accepts.
    fn scan_pages(
        &mut self,
        range: Range<usize>,
        mark: Mark,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<(), Errno> {
        let (mut buffer, page) = (mem::take(&mut self.buffer), page_size());
        let mut start = range.start.next_multiple_of(WORD);
        while start < range.end {
            let end = (start + 1).next_multiple_of(page).min(range.end);
            if wanted(start)
                && self.pages.flags(start)? & (PageMap::RESIDENT | PageMap::SWAPPED) != 0
            {
                let length = self.memory.read_at(&mut buffer[..end - start], start).unwrap_or(0);
                self.scan_words(&buffer[..length], mark);
            }
            start = end;
        }
        self.buffer = buffer;
        Ok(())
    }

    fn finish_pending(&mut self, mark: Mark) -> Result<(), Errno> {
        while let Some(index) = self.pending.pop() {
            let extent = self.extents[index as usize].clone();
            // The program can only have protected a block that holds a whole page.
            if extent.len() >= page_size() {
                self.scan_pages(extent, mark, |_| true)?;
            } else {
                let start = extent.start.next_multiple_of(WORD).min(extent.end);
                // SAFETY: the block is live, and the other threads stand still.
                self.scan_words(
                    unsafe { core::slice::from_raw_parts(start as *const u8, extent.end - start) },
                    mark,
                );
            }
        }
        Ok(())
    }

    fn mark_reachable(&mut self, threads: &[Position], record: Range<usize>) -> Result<(), Errno> {
        let (mut roots, mut previous) = (Vec::new(), Mapping::default());
        proc::each_mapping(proc::own(), |mapping| {
            let is_device = mapping.name.starts_with(b"/dev/")
                && !mapping.name.starts_with(b"/dev/zero")
                && !mapping.name.starts_with(b"/dev/shm/");
            // Data that has been made read-only may hold pointers too.
            if mapping.readable && (mapping.writable || mapping.name.is_empty()) && !is_device {
                // A thread may be on a coroutine's or a signal's stack; then its own is scanned whole.
                let owner = threads.iter().find(|thread| {
                    mapping.range.contains(&thread.stack_pointer)
                        && (mapping.name == b"[stack]"
                            || mapping.range.contains(&thread.descriptor))
                });
                let owner = owner.filter(|_| mapping.is_stack(&previous));
                roots.push(
                    owner.map_or(mapping.range.start, |thread| thread.stack_pointer)
                        ..mapping.range.end,
                );
            }
            previous = mapping;
            true
        })?;
        let (mut older, mut ours) = (Vec::new(), Vec::from_iter(scratch::chunks().chain([record])));
        census::take(&OwnMemory, &raw const census::ROOTS as usize, |finding| match finding {
            Finding::Arena(range) | Finding::Records(range) => ours.push(range),
            Finding::Blocks { size, count: 1.., within } => older.extend(untracked(size, within)),
            Finding::Mapped { range, is_live } => {
                if is_live {
                    older.extend(untracked(range.len(), range.clone()));
                }
                ours.push(range);
            }
            _ => {}
        });
        let ours = proc::merged(ours);
        let is_root = |address| {
            ours.get(ours.partition_point(|range| range.end <= address))
                .is_none_or(|range| range.start > address)
        };
        for root in roots {
            self.scan_pages(root, Mark::Reachable, is_root)?;
        }
        for block in older {
            self.scan_pages(block, Mark::Reachable, |_| true)?;
        }
        // A stack may be a block itself.
        for thread in threads {
            self.visit(thread.stack_pointer, Mark::Reachable);
        }
        self.finish_pending(Mark::Reachable)
    }

    /// Groups the unreachable blocks that `counts` under those that nothing else leads to.
    fn mark_lost(&mut self, counts: impl Fn(usize) -> bool) -> Result<(), Errno> {
        for index in (0..self.marks.len()).filter(|&index| counts(index)) {
            if self.marks[index] == Mark::Unseen {
                let mark = Mark::LostWith(index as u32);
                self.marks[index] = mark;
                self.pending.push(index as u32);
                self.finish_pending(mark)?;
            }
        }
        Ok(())
    }

    /// The first block of the group of a lost block.
    fn leader(&mut self, mut index: usize) -> usize {
        while let Mark::LostWith(next) = self.marks[index]
            && next as usize != index
        {
            // Halving the path keeps a list that was found back to front linear.
            self.marks[index] = self.marks[next as usize];
            index = next as usize;
        }
        index
    }
}

impl Tracker {
    /// Records what has not been freed since a checkpoint, and returns how much of it is lost.
    #[inline(never)]
    pub fn scan_for_leaks(&mut self, since: u32, caller: Position) -> Result<Amount, Errno> {
        let blocks: Vec<Block> =
            self.table.blocks().filter(|block| block.freed.is_none()).collect();
        let mut marker = Marker {
            extents: blocks.iter().map(|block| block.address..block.address + block.size).collect(),
            marks: vec![Mark::Unseen; blocks.len()],
            pending: Vec::new(),
            memory: proc::open(proc::own(), "mem")?,
            pages: PageMap::open(proc::own())?,
            buffer: vec![0; page_size()],
        };
        let counts = |index: usize| blocks[index].checkpoint >= since;
        threads::with_others_stopped(|mut threads| {
            threads.push(caller);
            marker.mark_reachable(&threads, self.record.reservation())?;
            marker.mark_lost(counts)
        })?;

        let (mut leaks, mut lost) = (BTreeMap::new(), Amount::default());
        for index in (0..blocks.len()).filter(|&index| counts(index)) {
            let (amount, leader) =
                (Amount::new(blocks[index].size, WEIGHT_ONE), marker.leader(index));
            let stack = blocks[leader].allocated.0.into();
            let leak = leaks.entry(stack).or_insert(Leak { stack, ..Leak::default() });
            if marker.marks[index] == Mark::Reachable {
                leak.reachable += amount;
            } else {
                *(if leader == index { &mut leak.direct } else { &mut leak.indirect }) += amount;
                lost += amount;
            }
        }
        let leaks: Vec<Leak> = leaks.into_values().collect();
        match self.record.append(Kind::Scan, Scan { since: since.into() }, bytes_of(&leaks)) {
            0 => Err(libc::ENOSPC),
            _ => Ok(lost),
        }
    }
}
