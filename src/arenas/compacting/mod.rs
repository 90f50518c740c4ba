//! Blocks that are reached by handles, and so can slide together.
//!
//! Only [`CompactingHeap::compact`] moves anything.
//!
//! Under checking, a pinned block is a copy in a stand-in that the last unpin frees, so a pointer
//! kept past the pin is caught whether or not the block would have moved.

mod bit_set;
mod gaps;
mod layout;
mod pass;
mod queue;
mod serials;
mod tables;

use core::cell::RefCell;
use core::ptr;

use hashbrown::hash_map::Entry;

use super::backing::Region;
use super::loans::Loans;
use super::registry::{Registrable, register};
use super::{Refusal, Request, Settings};
use crate::accounts::Account;
use crate::accounts::listing::Member;
pub use layout::BlockHandle;
use layout::{LARGEST_REGION, Layout};
use pass::Pass;
use tables::{Map, exhausted};

/// A block under checking.
struct Checked {
    request: Request,
    /// The address that the program has while the block is pinned.
    stand_in: usize,
}

struct State {
    layout: Layout,
    pass: Option<Pass>,
    /// How far a cancelled pass had come. Starting again lower down, it might never reach the top.
    resume_from: Option<u32>,
    /// Where the next pass must start, if one is needed.
    loose_from: Option<u32>,
    /// No block below this was pinned when a pass would have moved it.
    obstructed_from: Option<u32>,
    /// The pins after the first, which is in the block's word.
    nested_pins: Map<u64, u16>,
    checked: Map<u64, Checked>,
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
        let unit = layout::unit_for(size);
        let region = Region::whole(&settings, unit)?;
        let state = State {
            layout: Layout::new(region.range.clone(), unit)?,
            pass: None,
            resume_from: None,
            loose_from: None,
            obstructed_from: None,
            nested_pins: Map::default(),
            checked: Map::default(),
        };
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
        let state = &mut *self.state.borrow_mut();
        if self.checked {
            state.checked.try_reserve(1).map_err(exhausted)?;
        }
        let block = state.layout.insert(request)?;
        if self.checked {
            state.checked.insert(block.serial, Checked { request, stand_in: 0 });
        }
        state.announce(block);
        self.account.used.add(state.layout.bytes(block.units));
        self.account.held.set(self.account.held.get().max(state.layout.bytes(state.layout.top())));
        Ok(Layout::handle(block))
    }

    fn misuse(&self, function: &str, handle: BlockHandle, problem: &str) -> ! {
        self.account.misuse(function, handle.id as usize, problem)
    }

    pub fn free(&self, handle: BlockHandle) {
        const FUNCTION: &str = "tide_compacting_free";
        let state = &mut *self.state.borrow_mut();
        let block = state.layout.find(handle);
        if block.is_some_and(|block| block.is_pinned) {
            self.misuse(FUNCTION, handle, "block is pinned");
        }
        let (block, units) =
            match block.and_then(|block| Some((block, state.layout.remove(block)?))) {
                Some(removed) => removed,
                None if handle.id == 0 => return,
                None => self.misuse(FUNCTION, handle, "double free or stale handle"),
            };
        if self.checked {
            state.checked.remove(&block.serial);
        }
        self.account.used.subtract(state.layout.bytes(units));
        state.loosen(block.offset);
    }

    /// The block's address, which holds until as many calls of [`Self::unpin`].
    #[inline]
    pub fn pin(&self, handle: BlockHandle) -> Result<usize, Refusal> {
        let state = &mut *self.state.borrow_mut();
        let block = state.layout.find(handle).ok_or(Refusal::Stale)?;
        let mut address = state.layout.address(block.offset);
        if block.is_pinned || self.checked {
            address = self.pin_slowly(state, block.serial, block.is_pinned, address)?;
        }
        state.layout.set_pinned(block, true);
        Ok(address)
    }

    #[cold]
    fn pin_slowly(
        &self,
        state: &mut State,
        serial: u64,
        is_nested: bool,
        real: usize,
    ) -> Result<usize, Refusal> {
        if is_nested {
            state.nested_pins.try_reserve(1).map_err(exhausted)?;
            let count = state.nested_pins.entry(serial).or_default();
            *count = Some(*count + 1).filter(|&more| more < u16::MAX).ok_or(Refusal::Exhausted)?;
        }
        let Some(Checked { request, stand_in }) = state.checked.get_mut(&serial) else {
            return Ok(real);
        };
        if !is_nested {
            *stand_in = self.loans.lend(*request, real)?;
            // SAFETY: both have the requested size, and the stand-in is new.
            unsafe { copy(real, *stand_in, request.size) };
        }
        Ok(*stand_in)
    }

    #[inline]
    pub fn unpin(&self, handle: BlockHandle) {
        const FUNCTION: &str = "tide_compacting_unpin";
        let state = &mut *self.state.borrow_mut();
        let Some(block) = state.layout.find(handle) else {
            self.misuse(FUNCTION, handle, "stale handle")
        };
        if !block.is_pinned {
            self.misuse(FUNCTION, handle, "block is not pinned");
        }
        if (self.checked || !state.nested_pins.is_empty())
            && !self.unpin_slowly(state, block.serial, state.layout.address(block.offset))
        {
            return;
        }
        state.layout.set_pinned(block, false);
        if state.obstructed_from.is_some_and(|lowest| block.offset >= lowest) {
            state.loosen_if_movable(block.serial);
        }
    }

    /// Says whether that was the last pin.
    #[cold]
    fn unpin_slowly(&self, state: &mut State, serial: u64, real: usize) -> bool {
        if let Entry::Occupied(mut count) = state.nested_pins.entry(serial) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
            return false;
        }
        if let Some(&Checked { request, stand_in }) = state.checked.get(&serial) {
            // SAFETY: both have the requested size, and the program never saw the real block.
            unsafe { copy(stand_in, real, request.size) };
            self.loans.take_back(stand_in);
        }
        true
    }

    /// Frees every block, pinned or not. Every handle becomes stale.
    pub fn reset(&self) {
        let state = &mut *self.state.borrow_mut();
        state.layout.clear();
        state.nested_pins.clear();
        state.checked.clear();
        (state.pass, state.resume_from, state.loose_from) = (None, None, Some(0));
        self.account.used.set(0);
        self.loans.clear();
    }
}
