//! What allocation and freeing do while diagnostics are on.

use core::ptr;

use super::call::{Call, Form, Request};
use super::check::GUARD_LENGTH;
use super::format::WEIGHT_ONE;
use super::registers::Start;
use super::settings::{ALL, SETTINGS};
use super::table::{self, Block, Home};
use super::unwind::Lane;
use super::{sampling, scratch, threads, tracker};
use crate::heap::{self, Location};
use crate::tuning::{QUANTUM, SMALL_MAX};

/// Sampled guard pages leave larger blocks alone: those are picked often, and would lose their reuse.
const SAMPLED_GUARD_LIMIT: usize = 16 << 10;

impl Block {
    fn new(start: *mut u8, home: Home, Request { size, form, .. }: Request, weight: u64) -> Self {
        let address =
            start as usize + if let Home::Heap { prefix } = home { prefix as usize } else { 0 };
        Self {
            address,
            size,
            weight,
            home,
            form,
            allocated: Default::default(),
            freed: None,
            checkpoint: 0,
        }
    }
}

/// Serves a request, or returns null.
#[inline(always)]
pub fn allocate(request: Request) -> *mut u8 {
    if SETTINGS.tracks_all.get() {
        return leaving_no_trace(allocate_tracked(
            &Start::here(),
            request,
            WEIGHT_ONE,
            SETTINGS.guard.get() == ALL,
        ));
    }
    sampling::before_allocation(request);
    sample(from_heap(request), request)
}

#[inline]
fn from_heap(Request { size, alignment, zeroed, .. }: Request) -> *mut u8 {
    let alignment = alignment.max(QUANTUM);
    if zeroed {
        heap::allocate_aligned_zeroed(size, alignment)
    } else {
        heap::allocate_aligned(size, alignment)
    }
}

/// Tracks a block that the heap has just given, if it is picked. It may move.
#[inline]
fn sample(block: *mut u8, request: Request) -> *mut u8 {
    match sampling::pick(block, request.size) {
        Some(weight) => track_sample(block, request, weight),
        None => block,
    }
}

#[cold]
fn track_sample(block: *mut u8, request: Request, weight: u64) -> *mut u8 {
    let wants_slot = SETTINGS.guard.get() != 0 && request.size <= SAMPLED_GUARD_LIMIT;
    if !wants_slot && SETTINGS.profiling.get() == 0 {
        return block;
    } else if !wants_slot && request.size > SMALL_MAX {
        return track(&Start::here(), block, Home::Heap { prefix: 0 }, request, weight);
    }
    // A block in a slab would be freed unseen, by the fast path.
    let moved = allocate_tracked(&Start::here(), request, weight, wants_slot);
    if moved.is_null() {
        return block;
    }
    // SAFETY: two distinct live blocks of this size, which the program has not seen yet.
    unsafe {
        ptr::copy_nonoverlapping(block, moved, request.size);
        heap::free(block);
    }
    moved
}

/// The bytes that the heap must give for a tracked block of `size` after `prefix`.
fn heap_size(prefix: u32, size: usize) -> usize {
    let suffix = if SETTINGS.check.get() { GUARD_LENGTH } else { 0 };
    let least = match SETTINGS.tracks_all.get() {
        // The next block may have the shortest prefix.
        true => prefix as usize + (1 << SETTINGS.spacing()) - GUARD_LENGTH,
        false => SMALL_MAX + 1,
    };
    size.saturating_add(prefix as usize + suffix).max(least)
}

#[inline(never)]
fn allocate_tracked(caller: &Start, request: Request, weight: u64, wants_slot: bool) -> *mut u8 {
    let Request { size, alignment, zeroed, .. } = request;
    let take_slot =
        || tracker::with(|it| it.slots.allocate(size, alignment.max(SETTINGS.guard_alignment())));
    let (start, home) = match wants_slot.then(take_slot).flatten() {
        Some(slot) => slot,
        None => {
            // A prefix also keeps the heap's own pointers to the block from hiding a leak.
            let prefix = if SETTINGS.tracks_all.get() { alignment.max(GUARD_LENGTH) } else { 0 };
            let Ok(prefix) = u32::try_from(prefix) else { return ptr::null_mut() };
            // Stale pointers in reused memory would hide leaks too.
            let zeroed = zeroed || SETTINGS.leaks.get();
            (
                from_heap(Request { size: heap_size(prefix, size), zeroed, ..request }),
                Home::Heap { prefix },
            )
        }
    };
    if start.is_null() {
        return start;
    }
    track(caller, start, home, request, weight)
}

/// Enters a block in the table, and returns the address that the program gets.
#[inline(never)]
fn track(caller: &Start, start: *mut u8, home: Home, request: Request, weight: u64) -> *mut u8 {
    let block = Block::new(start, home, request, weight);
    table::prefetch_entry(block.address);
    if block.is_checked() {
        block.prepare(SETTINGS.check.get() && !request.zeroed);
    }
    tracker::with_stack(caller, Lane::Allocation, |tracker, allocated| {
        tracker.insert(Block { allocated, checkpoint: tracker.checkpoints, ..block });
    });
    block.address as *mut u8
}

/// A copy of `block` in a dead frame would hide its leak.
#[inline(always)]
fn leaving_no_trace(block: *mut u8) -> *mut u8 {
    if SETTINGS.leaks.get() {
        threads::scrub_at_exit();
        threads::scrub_callees();
    }
    block
}

/// The block at `address`, which is forgotten unless it is checked.
#[inline(never)]
fn untrack_unchecked(address: usize) -> Option<Block> {
    tracker::with(|tracker| {
        let block = tracker.table.get(address)?;
        if !block.is_checked() {
            tracker.count_freed(&block);
            tracker.table.remove(&block);
        }
        Some(block)
    })
}

/// Whether freeing a block has to go through `free`. A sample is never small.
#[inline(always)]
pub fn must_see(pointer: *mut u8, is_medium: bool) -> bool {
    SETTINGS.tracks_all.get() || (is_medium && table::may_hold(pointer as usize))
}

/// # Safety
/// The block's user must be done with it.
#[inline(never)]
pub unsafe fn free(pointer: *mut u8, call: Call) {
    let address = pointer as usize;
    if address == 0 {
        return;
    }
    let prefix = if SETTINGS.check.get() {
        None
    } else if table::may_hold(address) {
        untrack_unchecked(address).map_or(Some(0), |block| block.unchecked_prefix())
    } else {
        Some(0)
    };
    if prefix.is_some() || !free_checked(&Start::here(), address, call) {
        // SAFETY: the caller's promise; the heap's block starts `prefix` bytes earlier.
        unsafe { heap::free(pointer.sub(prefix.unwrap_or(0) as usize)) };
        sampling::after_free();
    }
}

/// False if the block is from before the checking began.
#[inline(never)]
fn free_checked(start: &Start, address: usize, call: Call) -> bool {
    table::prefetch(address, 0);
    tracker::with_stack(start, Lane::Other, |tracker, stack| match tracker.table.get(address) {
        Some(block) => {
            tracker.verify_free(&block, call, stack);
            tracker.count_freed(&block);
            tracker.quarantine(&block, stack);
            true
        }
        None if untracked_size(address).is_some() => false,
        None => tracker.fail_unknown(address, call, stack),
    })
}

/// The size of the heap's block at `address`, if no tracked block lies in it.
fn untracked_size(address: usize) -> Option<usize> {
    let Location::Live { start, size } = heap::locate(address) else { return None };
    (start == address && table::Table.within(start, size).is_none()).then_some(size)
}

/// Resizes a block, or returns null and changes nothing. Neither argument is 0.
///
/// # Safety
/// The block's user must give up the old pointer on success.
#[inline(never)]
pub unsafe fn reallocate(pointer: *mut u8, size: usize) -> *mut u8 {
    if SETTINGS.tracks_all.get() || table::may_hold(pointer as usize) {
        // SAFETY: the caller's promise.
        return unsafe { reallocate_tracked(pointer, size) };
    }
    // The meter finds out for itself what the fast path has served.
    let mut counts = size > SMALL_MAX;
    let slowly = |size, alignment| {
        counts = true;
        sampling::before_allocation(resizing_to(size));
        heap::allocate_aligned(size, alignment)
    };
    // SAFETY: the caller's promise.
    let start = unsafe { heap::reallocate_by(pointer, size, QUANTUM, slowly) };
    if counts { sample(start, resizing_to(size)) } else { start }
}

fn resizing_to(size: usize) -> Request {
    Request { size, alignment: 0, zeroed: false, form: Form::Malloc }
}

/// # Safety
/// As for `reallocate`.
#[inline(never)]
unsafe fn reallocate_tracked(pointer: *mut u8, size: usize) -> *mut u8 {
    let (address, tracks_all) = (pointer as usize, SETTINGS.tracks_all.get());
    let request = resizing_to(size);
    let old = table::may_hold(address).then(|| untrack_unchecked(address)).flatten();
    let Some(prefix) = old.map_or((!tracks_all).then_some(0), |old| old.unchecked_prefix()) else {
        // SAFETY: the caller's promise.
        return unsafe { move_block(pointer, old, request) };
    };
    // The heap does the resizing, which for a large block saves the copy.
    let length = if tracks_all { heap_size(prefix, size) } else { size };
    // SAFETY: the caller's promise; the heap's block starts `prefix` bytes earlier.
    let start = unsafe { heap::reallocate(pointer.sub(prefix as usize), length) };
    match old {
        Some(old) if start.is_null() => tracker::with(|tracker| tracker.insert(old)),
        _ if tracks_all => {
            let home = Home::Heap { prefix };
            return leaving_no_trace(track(&Start::here(), start, home, request, WEIGHT_ONE));
        }
        _ => {}
    }
    sample(start, request)
}

/// A checked block always moves, so that a stale pointer to it shows.
///
/// # Safety
/// As for `reallocate`.
#[inline(never)]
unsafe fn move_block(pointer: *mut u8, old: Option<Block>, request: Request) -> *mut u8 {
    // For anything but a live block, nothing is copied and `free` reports it.
    let length = match old {
        Some(old) => old.freed.is_none().then_some(old.size),
        None => untracked_size(pointer as usize),
    };
    let new = allocate(request);
    if !new.is_null() {
        // SAFETY: the caller's promise, and two distinct blocks of at least this size.
        unsafe {
            ptr::copy_nonoverlapping(pointer, new, length.unwrap_or(0).min(request.size));
            free(pointer, Call::Realloc);
        }
    }
    new
}

/// The size that was asked for, if the block is tracked: the bytes beyond it may be guards.
#[inline]
pub fn tracked_size(pointer: *const u8) -> Option<usize> {
    #[inline(never)]
    fn look_up(address: usize) -> Option<usize> {
        table::may_hold(address).then(|| tracker::with(|it| Some(it.table.get(address)?.size)))?
    }
    SETTINGS.on.get().then(|| look_up(pointer as usize))?
}

/// `heap::locate`, with blocks as the program sees them.
pub fn locate_block(address: usize) -> Location {
    let found = heap::locate(address);
    let holds = |block: &Block| address.wrapping_sub(block.address) < block.size.max(1);
    let tracked = match found {
        _ if !SETTINGS.on.get() => None,
        Location::Live { start, size } => tracker::with(|it| it.table.within(start, size)),
        Location::Foreign if scratch::holds(address) => {
            tracker::with(|it| it.table.blocks().find(holds))
        }
        _ => None,
    };
    match tracked {
        Some(block) if block.freed.is_none() && holds(&block) => {
            Location::Live { start: block.address, size: block.size }
        }
        Some(_) => Location::Free,
        None => found,
    }
}
