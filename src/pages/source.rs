//! Where chunks come from: the program break, or mappings when the break is not ours to move.
//!
//! Mapped chunks are placed in a row above the arena, so that the flat table covers them too. The
//! page heap's lock guards this.

use super::chunk::{CHUNK, Chunk, GRANULE, granule_of};
use super::lookup;
use crate::sys::field::Field;
use crate::sys::os::{self, align_down, align_up};

/// Set when we are the process's `malloc`. Beside another one, `sbrk` would race with it.
pub static BREAK_IS_OURS: Field<bool> = Field::zero();

/// The most address space that the arena has had.
pub static MOST_ARENA_BYTES: Field<usize> = Field::zero();

/// The distance left above the break, and the step over a mapping that is in the way.
const HOP: usize = 256 << 20;
const HOPS: usize = 4;
/// Room that the main thread's stack keeps to grow into.
const STACK_ROOM: usize = 2 << 30;

pub struct Source {
    /// Where we left the break, or 0. If it is elsewhere, someone else has moved it.
    break_end: usize,
    /// Where the row of mapped chunks starts and may first have room, or 0.
    row: core::ops::Range<usize>,
    bytes: usize,
}

impl Source {
    pub const fn new() -> Self {
        Self { break_end: 0, row: 0..0, bytes: 0 }
    }

    /// A chunk whose granules are all clean, and not yet marked free.
    pub fn grow(&mut self) -> Option<&'static Chunk> {
        let chunk = self.raise_break().or_else(|| self.map())?;
        self.bytes += chunk.range().len();
        MOST_ARENA_BYTES.update(|most| most.max(self.bytes));
        Some(chunk)
    }

    fn raise_break(&mut self) -> Option<&'static Chunk> {
        if !BREAK_IS_OURS.get() {
            return None;
        }
        let from = if self.break_end == 0 { os::current_break()? } else { self.break_end };
        let first = align_up(from, GRANULE);
        let end = align_down(first, CHUNK) + CHUNK;
        // SAFETY: we are the process's `malloc`.
        if !unsafe { os::move_break(from, end) } {
            return None;
        }
        let Some(chunk) = describe(first, true) else {
            // SAFETY: taken just now.
            unsafe { os::move_break(end, from) };
            return None;
        };
        self.break_end = end;
        os::allow_huge_pages(align_up(from, os::page_size())..end, false);
        Some(chunk)
    }

    fn map(&mut self) -> Option<&'static Chunk> {
        let start = self.map_in_row().or_else(|| os::map_aligned(CHUNK, CHUNK))?;
        describe(start, false).or_else(|| {
            // SAFETY: mapped just now.
            unsafe { os::unmap(start..start + CHUNK) };
            None
        })
    }

    fn map_in_row(&mut self) -> Option<usize> {
        if self.row.start == 0 {
            // A break that has come all the way down is not on a chunk's boundary.
            let above_break = align_up(self.break_end + HOP, CHUNK);
            let start = if self.break_end == 0 { distant_address(3) } else { above_break };
            self.row = start..start;
        }
        let mut next = self.row.end;
        while lookup::chunk_at(next).is_some_and(|chunk| !chunk.retired.get()) {
            next += CHUNK;
        }
        let start = (0..HOPS)
            .map(|hop| next + hop * HOP)
            .filter(|&start| main_stack().wrapping_sub(start) > STACK_ROOM)
            .find(|&start| os::map_at(start..start + CHUNK))?;
        self.row.end = start + CHUNK;
        Some(start)
    }

    /// The chunk just below the break.
    pub fn top(&self) -> Option<&'static Chunk> {
        lookup::chunk_at(self.break_end.checked_sub(1)?).filter(|chunk| !chunk.retired.get())
    }

    /// Gives a chunk's address space back. Of the break's chunks, only the top one can go.
    ///
    /// # Safety
    /// No granule of it may be in use or on offer.
    pub unsafe fn shrink(&mut self, chunk: &Chunk) -> bool {
        let range = chunk.range();
        // SAFETY: the caller's promise.
        let gone = unsafe {
            if chunk.from_break.get() {
                range.end == self.break_end && os::move_break(range.end, range.start)
            } else {
                os::unmap(range.clone())
            }
        };
        if gone && chunk.from_break.get() {
            self.break_end = range.start;
        } else if gone && self.row.contains(&range.start) {
            self.row.end = range.start;
        }
        self.bytes = self.bytes.saturating_sub(if gone { range.len() } else { 0 });
        chunk.retired.set(gone);
        gone
    }
}

/// The metadata for new memory from `first` to the end of its chunk.
fn describe(first: usize, from_break: bool) -> Option<&'static Chunk> {
    let chunk = lookup::ensure_chunk(align_down(first, CHUNK))?;
    chunk.present.set(u32::MAX << granule_of(first));
    chunk.from_break.set(from_break);
    chunk.retired.set(false);
    Some(chunk)
}

fn main_stack() -> usize {
    // SAFETY: no preconditions. The kernel always puts these bytes on the first stack.
    unsafe { libc::getauxval(libc::AT_RANDOM) as usize }
}

/// An address about `eighths` of the way up the address space, where the kernel places nothing
/// until it is nearly full. It varies with ASLR, and between copies of us in one process.
pub(super) fn distant_address(eighths: usize) -> usize {
    let salt = (&raw const BREAK_IS_OURS as usize >> 12) % 251;
    align_down(main_stack() / 8 * eighths + salt * (main_stack() >> 12), CHUNK)
}
