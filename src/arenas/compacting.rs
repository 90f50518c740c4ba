//! Blocks that are reached by handles, and so can slide together.
//!
//! A pass goes up the region in steps, sliding each unpinned block down, and then gives the pages
//! above the last block back to the kernel. Only [`CompactingHeap::compact`] moves anything.
//!
//! Under checking, a pinned block is a copy in a stand-in that the last unpin frees, so a pointer
//! kept past the pin is caught whether or not the block would have moved.

use core::cell::RefCell;
use core::ops::Range;
use core::ptr;

use super::backing::Region;
use super::layout::{BlockHandle, LARGEST_REGION, Layout, Slot, UNIT};
use super::loans::Loans;
use super::registry::{Registrable, register};
use super::storage::Map;
use super::{Refusal, Request, Settings};
use crate::accounts::Account;
use crate::accounts::listing::Member;
use crate::sys::os;

/// What a step is charged for looking at a block, so that it is short even if nothing moves.
const VISIT_COST: usize = size_of::<Slot>();
/// A gap that a pinned block keeps open is worth a system call from this size.
const LARGE_GAP: usize = 64 << 10;

struct State {
    layout: Layout,
    /// During a pass, the slot up to which blocks have been packed.
    packed: Option<u32>,
    /// Whether a gap may have opened since the last pass began.
    needs_pass: bool,
    /// The stand-in of each pinned slot.
    stand_ins: Map<usize>,
}

/// `held` is how far up the region is, or may still be, resident.
#[repr(C)]
pub struct CompactingHeap {
    account: Account,
    checked: bool,
    state: RefCell<State>,
    loans: Loans,
    region: Region,
}

// SAFETY: `repr(C)`, with the account first.
unsafe impl Registrable for CompactingHeap {
    fn member(&self) -> Member {
        Member::CompactingHeap
    }
}

/// # Safety
/// Both ranges are the heap's, and the program has no pointer into the destination.
unsafe fn copy(from: usize, to: usize, size: usize) {
    let (from, to) = (ptr::with_exposed_provenance(from), ptr::with_exposed_provenance_mut(to));
    // SAFETY: the caller's promise. The ranges may overlap.
    unsafe { ptr::copy::<u8>(from, to, size) }
}

impl CompactingHeap {
    pub fn create(settings: Settings) -> Result<*mut Self, Refusal> {
        let size = if settings.buffer.is_empty() { settings.budget } else { settings.buffer.len() };
        if size > LARGEST_REGION {
            return Err(Refusal::Invalid);
        }
        let region = Region::whole(&settings, UNIT)?;
        let layout = Layout::new(region.range.clone())?;
        let state = State { layout, packed: None, needs_pass: false, stand_ins: Map::default() };
        let heap = Self {
            account: Account::new(region.range.len()),
            checked: settings.checked,
            state: RefCell::new(state),
            loans: Loans::default(),
            region,
        };
        register(settings.name, heap)
    }

    pub fn allocate(&self, request: Request) -> Result<BlockHandle, Refusal> {
        let layout = &mut self.state.borrow_mut().layout;
        let slot = layout.insert(request)?;
        self.account.used.add(layout[slot].size());
        self.account.held.set(self.account.held.get().max(layout.top() - self.region.range.start));
        Ok(layout.handle(slot))
    }

    fn misuse(&self, function: &str, handle: BlockHandle, problem: &str) -> ! {
        self.account.misuse(function, handle.id as usize, problem)
    }

    pub fn free(&self, handle: BlockHandle) {
        const FUNCTION: &str = "tide_compacting_free";
        let state = &mut *self.state.borrow_mut();
        match state.layout.find(handle) {
            Some(slot) if state.layout[slot].pins == 0 => self.remove(state, slot),
            Some(_) => self.misuse(FUNCTION, handle, "block is pinned"),
            None if handle.id == 0 => {}
            None => self.misuse(FUNCTION, handle, "double free or stale handle"),
        }
    }

    fn remove(&self, state: &mut State, slot: u32) {
        if state.packed == Some(slot) {
            state.packed = Some(state.layout.previous(slot));
        }
        self.account.used.subtract(state.layout[slot].size());
        state.layout.remove(slot);
        state.needs_pass = true;
    }

    /// The block's address, which holds until as many calls of [`Self::unpin`].
    pub fn pin(&self, handle: BlockHandle) -> Result<usize, Refusal> {
        let state = &mut *self.state.borrow_mut();
        let slot = state.layout.find(handle).ok_or(Refusal::Stale)?;
        let pins = state.layout[slot].pins.checked_add(1).ok_or(Refusal::Exhausted)?;
        let address =
            if self.checked { self.stand_in(state, slot)? } else { state.layout.address(slot) };
        state.layout[slot].pins = pins;
        Ok(address)
    }

    #[cold]
    fn stand_in(&self, state: &mut State, slot: u32) -> Result<usize, Refusal> {
        if let Some(&stand_in) = state.stand_ins.get(&(slot as usize)) {
            return Ok(stand_in);
        }
        let (real, request) = (state.layout.address(slot), state.layout[slot].request());
        state.stand_ins.try_reserve(1).map_err(|_| Refusal::Exhausted)?;
        let stand_in = self.loans.lend(request, real)?;
        state.stand_ins.insert(slot as usize, stand_in);
        // SAFETY: both have the requested size, and the stand-in is new.
        unsafe { copy(real, stand_in, request.size) };
        Ok(stand_in)
    }

    pub fn unpin(&self, handle: BlockHandle) {
        const FUNCTION: &str = "tide_compacting_unpin";
        let State { layout, needs_pass, stand_ins, .. } = &mut *self.state.borrow_mut();
        let Some(slot) = layout.find(handle) else { self.misuse(FUNCTION, handle, "stale handle") };
        let Some(pins) = layout[slot].pins.checked_sub(1) else {
            self.misuse(FUNCTION, handle, "block is not pinned")
        };
        layout[slot].pins = pins;
        *needs_pass = *needs_pass || layout.lower_address(slot).is_some();
        if self.checked
            && pins == 0
            && let Some(stand_in) = stand_ins.remove(&(slot as usize))
        {
            // SAFETY: both have the requested size, and the program never saw the real block.
            unsafe { copy(stand_in, layout.address(slot), layout[slot].request().size) };
            self.loans.take_back(stand_in);
        }
    }

    /// Moves or releases about `budget` bytes, and says whether work remains. A step always
    /// makes progress, so it exceeds the budget if its first block does.
    pub fn compact(&self, budget: usize) -> bool {
        let state = &mut *self.state.borrow_mut();
        if state.packed.is_none() && core::mem::take(&mut state.needs_pass) {
            state.packed = Some(0);
        }
        let mut spent = 0;
        while let Some(packed) = state.packed {
            let layout = &mut state.layout;
            let Some(slot) = layout.next(packed) else {
                if !self.lower_top(layout.top(), budget.saturating_sub(spent)) {
                    return true;
                }
                layout.release_spare_slots();
                state.packed = None;
                break;
            };
            let (target, size) = (layout.lower_address(slot), layout[slot].size());
            let cost = VISIT_COST + target.map_or(0, |_| size);
            if spent != 0 && spent + cost > budget {
                return true;
            }
            spent += cost;
            if let Some(target) = target {
                // SAFETY: the block is unpinned, and the gap below it is free.
                unsafe { copy(layout.address(slot), target, size) };
                layout.slide(slot, target);
            } else if layout.gap_after(packed).len() >= LARGE_GAP {
                self.release(layout.gap_after(packed));
            }
            state.packed = Some(slot);
        }
        state.needs_pass
    }

    /// Lowers `held` towards `top` by about `budget` bytes, and says whether it got there.
    fn lower_top(&self, top: usize, budget: usize) -> bool {
        let Range { start, end } = self.region.range;
        let (held, page) = (start + self.account.held.get(), os::page_size());
        let step = if self.region.is_ours { budget.max(page) } else { usize::MAX };
        let lowered = held.saturating_sub(step).max(top);
        // A huge page may have made more resident than was ever used.
        self.release(lowered..held.next_multiple_of(os::HUGE_PAGE).min(end));
        self.account.held.set(lowered - start);
        lowered == top
    }

    /// Gives the whole pages of a free range to the kernel, unless they are the caller's.
    fn release(&self, range: Range<usize>) {
        let pages = os::inner(range, os::page_size());
        if self.region.is_ours && !pages.is_empty() {
            // SAFETY: the pages lie inside our region and hold no block.
            unsafe { os::release(pages) };
        }
    }

    /// Frees every block, pinned or not. Every handle becomes stale.
    pub fn reset(&self) {
        let state = &mut *self.state.borrow_mut();
        while let Some(slot) = state.layout.next(0) {
            self.remove(state, slot);
        }
        state.stand_ins.clear();
        self.loans.clear();
    }
}
