//! The fast paths: a small block from or to this thread's own slab, with no lock, no atomic
//! read-modify-write and no call. Behind them come the next word of a slab, cached medium blocks,
//! and frees into the nursery or across threads, which need no lock either.
//! Each says when it could not do the job.

use super::registry::Heap;
use super::thread;
use crate::medium::{Block, Cache};
use crate::pages::chunk::GRANULE;

use crate::pages::span::{Kind, Span};
use crate::small::slab::CELL;
use crate::small::{Cursors, SizeClass, Slab, nursery};
use crate::sys::tls;
use crate::tuning::{LARGE_MIN, QUANTUM, SMALL_MAX};
use core::ptr::NonNull;

#[inline(always)]
fn cursors() -> &'static Cursors {
    // SAFETY: the word points at `NO_CURSORS` or at this thread's heap, which starts with them.
    unsafe { &*(tls::fast_word() as *const Cursors) }
}

#[inline(always)]
pub fn allocate(size: usize) -> Option<NonNull<u8>> {
    let address = cursors().take_for(SizeClass::of(size)?)?;
    // SAFETY: no slab is at address zero.
    Some(unsafe { NonNull::new_unchecked(address as *mut u8) })
}

/// `alignment` is a power of two.
#[inline(always)]
pub fn allocate_aligned(size: usize, alignment: usize) -> Option<NonNull<u8>> {
    allocate(super::allocate::small_size_for(size, alignment)?)
}

#[inline(always)]
pub fn allocate_zeroed(size: usize) -> Option<NonNull<u8>> {
    let block = allocate(size)?;
    // SAFETY: the block is new, and its size is a multiple of 16 bytes.
    unsafe {
        let units = size.div_ceil(QUANTUM);
        if units <= 4 {
            few(units).for_each(|unit| block.cast::<u128>().add(unit).write(0));
        } else {
            block.write_bytes(0, size);
        }
    }
    Some(block)
}

/// A small block from further on in the current slab.
#[inline(always)]
pub fn advance(size: usize) -> Option<NonNull<u8>> {
    let (heap, wanted) = (&thread::heap()?.small, SizeClass::of(size)?);
    NonNull::new(heap.step(heap.cursors.route(wanted))? as *mut u8)
}

/// A medium block from the bins of this thread's cache.
#[inline(always)]
pub fn reuse_medium(size: usize) -> Option<NonNull<u8>> {
    medium(size, |cache, units| cache.take(units, QUANTUM))
}

/// The same from its run.
#[inline(always)]
pub fn cut_medium(size: usize) -> Option<NonNull<u8>> {
    medium(size, |cache, units| cache.cut(units, QUANTUM))
}

#[inline(always)]
fn medium(size: usize, take: impl FnOnce(&Cache, usize) -> Option<usize>) -> Option<NonNull<u8>> {
    if !(SMALL_MAX + 1..LARGE_MIN).contains(&size) {
        return None;
    }
    let address = take(&thread::heap()?.medium.cache, size.div_ceil(QUANTUM))?;
    // SAFETY: no region is at address zero.
    Some(unsafe { NonNull::new_unchecked(address as *mut u8) })
}

/// Fails with a lead if the block is in this heap's view of the arena, but in no slab of its own.
///
/// # Safety
/// If `block` is a live block, its user must be done with it.
#[inline(always)]
pub unsafe fn free(block: *mut u8) -> Result<(), Option<Lead>> {
    let (address, cursors) = (block as usize, cursors());
    if cursors.undo(address) {
        return Ok(());
    }
    let span = cursors.table.get().get(address).ok_or(None)?;
    if span.owner.get() != cursors.identity() {
        // SAFETY: `NO_CURSORS` has an empty view, so these are the start of a heap.
        return Err(Some(Lead { span, heap: unsafe { &*(cursors.identity() as *const Heap) } }));
    }
    // SAFETY: this thread owns the slab.
    unsafe { Slab(span).try_free((address % GRANULE) as u32) }.then_some(()).ok_or(None)
}

/// The record of the granule that `free` was given an address in, and this thread's heap.
#[derive(Clone, Copy)]
pub struct Lead {
    span: &'static Span,
    heap: &'static Heap,
}

impl Lead {
    #[inline(always)]
    pub fn is_medium(self) -> bool {
        self.span.is(Kind::Region)
    }

    /// Puts a medium block in the cache.
    ///
    /// # Safety
    /// `block` must be the one given to `free`, and `is_medium` must hold.
    #[inline(always)]
    pub unsafe fn keep_medium(self, block: *mut u8) -> bool {
        let Some(block) = Block::live_at(self.span, block as usize) else { return false };
        self.heap.medium.cache.keep(self.span, block)
    }

    /// Frees a block in another heap's slab, or in a nursery cell of this one.
    ///
    /// # Safety
    /// `block` must be the one given to `free`.
    #[inline(always)]
    pub unsafe fn free_small(self, block: *mut u8) -> bool {
        let (address, own) = (block as usize, self.heap.small.identity());
        if self.span.is(Kind::Slab) {
            let slab = Slab(self.span);
            let Some(slot) = slab.slot_at(address % GRANULE) else { return false };
            slab.slab_home.get() != own && self.heap.outbox.try_free(slab, slot)
        } else if self.span.is(Kind::Nursery) {
            let cell = nursery::cell_at(self.span, address);
            // SAFETY: this thread owns the cell.
            cell.owner.get() == own && unsafe { cell.try_free((address % CELL) as u32) }
        } else {
            false
        }
    }
}

/// Each of 1 to 4 `units`, some twice. For the commonest sizes that beats a loop or a call.
#[inline(always)]
fn few(units: usize) -> impl Iterator<Item = usize> {
    [0, (units - 1) / 2, units / 2, units - 1].into_iter()
}
