//! The diagnostics' own memory, apart from the heap that they watch.
//!
//! It is cut from a few chunks that are never unmapped, so the leak scan can leave them out.

use core::alloc::{GlobalAlloc, Layout};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};

use super::kernel;
use super::lock::{ForkLock, Name};
use super::settings::SETTINGS;
use crate::options::HUGE_PAGES_OFF;
use crate::sys::os;

/// Each chunk is at least half as large as all before it, so these outlast the address space.
pub const CHUNK_LIMIT: usize = 48;
const FIRST_CHUNK: usize = 4 << 20;
/// A multiple of every page size.
const LARGEST_PAGE: usize = 64 << 10;

/// Where each chunk starts and ends. Other processes read this too.
pub static CHUNKS: [[AtomicUsize; 2]; CHUNK_LIMIT] =
    [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; CHUNK_LIMIT];

struct Pool {
    /// The unused start of the newest chunk.
    next: usize,
    /// Lists of freed pieces by the logarithm of their size, linked through their first words.
    freed: [usize; usize::BITS as usize],
}

static POOL: ForkLock<Pool> = ForkLock::new(Name::Scratch, Pool { next: 0, freed: [0; _] });

pub fn chunks() -> impl Iterator<Item = Range<usize>> {
    let ranges = CHUNKS.iter().map(|[start, end]| {
        let end = end.load(Acquire);
        start.load(Relaxed)..end
    });
    ranges.take_while(|range| range.end != 0)
}

pub fn holds(address: usize) -> bool {
    chunks().any(|chunk| chunk.contains(&address))
}

impl Pool {
    fn cut(&mut self, length: usize, alignment: usize) -> Option<usize> {
        let start = self.next.next_multiple_of(alignment);
        let end = start.checked_add(length)?;
        if chunks().last().is_some_and(|chunk| chunk.start <= start && end <= chunk.end) {
            self.next = end;
            return Some(start);
        }
        let [chunk_start, chunk_end] = CHUNKS.get(chunks().count())?;
        let so_far: usize = chunks().map(|chunk| chunk.len()).sum();
        let size =
            (length + alignment).max(so_far / 2).max(FIRST_CHUNK).next_multiple_of(LARGEST_PAGE);
        self.next = kernel::reserve(size, libc::PROT_READ | libc::PROT_WRITE).ok()?;
        // A large table of every block is dense and is read at random. Guard slots are sparse.
        let is_dense = so_far != 0 && SETTINGS.tracks_all.get() && SETTINGS.guard.get() == 0;
        os::allow_huge_pages(self.next..self.next + size, is_dense && !HUGE_PAGES_OFF.get());
        chunk_start.store(self.next, Relaxed);
        chunk_end.store(self.next + size, Release);
        self.cut(length, alignment)
    }
}

/// Zeroed memory that is never given back.
pub fn permanent(length: usize, alignment: usize) -> Option<usize> {
    POOL.lock().cut(length, alignment)
}

/// Runs `action` while no other thread is inside this module.
pub fn excluding_others<R>(action: impl FnOnce() -> R) -> R {
    let _held = POOL.lock();
    action()
}

/// The global allocator of `libtidemalloc` itself, which the unwinder and the reports need.
pub struct Scratch;

fn piece_size(layout: Layout) -> usize {
    layout.size().max(layout.align()).max(size_of::<usize>()).next_power_of_two()
}

// SAFETY: a piece is aligned to its size, up to `LARGEST_PAGE`, and is on a list only while free.
unsafe impl GlobalAlloc for Scratch {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        debug_assert!(layout.align() <= LARGEST_PAGE);
        let size = piece_size(layout);
        let mut pool = POOL.lock();
        let list = &mut pool.freed[size.ilog2() as usize];
        let piece = *list;
        if piece == 0 {
            return pool.cut(size, size.min(LARGEST_PAGE)).unwrap_or(0) as *mut u8;
        }
        // SAFETY: a free piece holds the link to the next.
        *list = unsafe { *(piece as *const usize) };
        piece as *mut u8
    }

    unsafe fn dealloc(&self, piece: *mut u8, layout: Layout) {
        let size = piece_size(layout);
        if size > LARGEST_PAGE {
            // SAFETY: the piece is whole pages that nobody uses.
            unsafe { os::release(piece as usize..piece as usize + size) };
        }
        let mut pool = POOL.lock();
        let list = &mut pool.freed[size.ilog2() as usize];
        // SAFETY: the piece is free and holds at least a word.
        unsafe { piece.cast::<usize>().write(*list) };
        // A forked child must never find the piece listed without its link.
        fence(Release);
        *list = piece as usize;
    }
}
