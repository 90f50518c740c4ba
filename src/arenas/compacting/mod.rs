//! Blocks that are reached by handles, and so can slide together.
//!
//! Only [`CompactingHeap::compact`] moves anything.
//!
//! Under checking, a pinned block is a copy in a stand-in that the last unpin frees, so a pointer
//! kept past the pin is caught whether or not the block would have moved.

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
use layout::{Block, LARGEST_REGION, Layout};
use pass::Pass;
use tables::{Map, exhausted};

struct Pin {
    count: u16,
    /// The address that the program has: the block's, or its stand-in's.
    address: usize,
}

struct State {
    layout: Layout,
    pass: Option<Pass>,
    /// Where the next pass must start, if one is needed.
    loose_from: Option<u32>,
    pins: Map<u64, Pin>,
    /// Under checking, what the program asked for.
    requests: Map<u64, Request>,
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
            layout: Layout::new(region.range.clone(), unit),
            pass: None,
            loose_from: None,
            pins: Map::default(),
            requests: Map::default(),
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
        state.requests.try_reserve(self.checked.into()).map_err(exhausted)?;
        let block = state.layout.insert(request)?;
        if self.checked {
            state.requests.insert(block.serial, request);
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
        let block = match state.layout.find(handle) {
            Some(block) if !state.pins.contains_key(&block.serial) => block,
            Some(_) => self.misuse(FUNCTION, handle, "block is pinned"),
            None if handle.id == 0 => return,
            None => self.misuse(FUNCTION, handle, "double free or stale handle"),
        };
        if self.checked {
            state.requests.remove(&block.serial);
        }
        self.account.used.subtract(state.layout.bytes(block.units));
        // If this fails, the next pass finishes the job.
        _ = state.layout.remove(block);
        state.loosen(block.offset);
    }

    /// The block's address, which holds until as many calls of [`Self::unpin`].
    pub fn pin(&self, handle: BlockHandle) -> Result<usize, Refusal> {
        let state = &mut *self.state.borrow_mut();
        let block = state.layout.find(handle).ok_or(Refusal::Stale)?;
        if let Some(pin) = state.pins.get_mut(&block.serial) {
            pin.count = pin.count.checked_add(1).ok_or(Refusal::Exhausted)?;
            return Ok(pin.address);
        }
        state.pins.try_reserve(1).map_err(exhausted)?;
        let real = state.layout.address(block.offset);
        let address = match state.requests.get(&block.serial) {
            Some(&request) => self.stand_in(real, request)?,
            None => real,
        };
        state.pins.insert(block.serial, Pin { count: 1, address });
        Ok(address)
    }

    #[cold]
    fn stand_in(&self, real: usize, request: Request) -> Result<usize, Refusal> {
        let stand_in = self.loans.lend(request, real)?;
        // SAFETY: both have the requested size, and the stand-in is new.
        unsafe { copy(real, stand_in, request.size) };
        Ok(stand_in)
    }

    pub fn unpin(&self, handle: BlockHandle) {
        const FUNCTION: &str = "tide_compacting_unpin";
        let state = &mut *self.state.borrow_mut();
        let Some(block) = state.layout.find(handle) else {
            self.misuse(FUNCTION, handle, "stale handle")
        };
        let Entry::Occupied(mut pin) = state.pins.entry(block.serial) else {
            self.misuse(FUNCTION, handle, "block is not pinned")
        };
        pin.get_mut().count -= 1;
        if pin.get().count == 0 {
            let address = pin.remove().address;
            self.let_go(state, block, address);
        }
    }

    fn let_go(&self, state: &mut State, block: Block, address: usize) {
        if let Some(request) = state.requests.get(&block.serial) {
            // SAFETY: both have the requested size, and the program never saw the real block.
            unsafe { copy(address, state.layout.address(block.offset), request.size) };
            self.loans.take_back(address);
        }
        if state.loose_from.is_none_or(|lowest| block.offset < lowest)
            && state.layout.lower_offset(block).is_some()
        {
            state.loosen(block.offset);
        }
    }

    /// Frees every block, pinned or not. Every handle becomes stale.
    pub fn reset(&self) {
        let state = &mut *self.state.borrow_mut();
        state.layout.clear();
        state.pins.clear();
        state.requests.clear();
        (state.pass, state.loose_from) = (None, Some(0));
        self.account.used.set(0);
        self.loans.clear();
    }
}
