//! Blocks of the heap that an allocator hands out as its own.
//!
//! This is how the checking mode sees inside the family. An allocator still sets aside the real
//! block, so that it runs out exactly when it otherwise would, but the program gets a stand-in
//! from the heap, with the guard bytes, quarantine and stacks that every checked block has.
//! Whatever ends the real block's life frees the stand-in.

use core::cell::{Cell, RefCell, UnsafeCell};

use super::storage::{self, Map};
use super::{Refusal, Request};
use crate::accounts::Account;
use crate::debug;

/// What a loan stands for.
#[derive(Clone, Copy)]
pub struct Loan {
    /// The block that was set aside, or zero if the heap's block is the only one.
    pub real: usize,
    pub size: usize,
}

/// Live loans by their address. Dropping the table frees them.
#[derive(Default)]
pub struct Loans {
    table: UnsafeCell<RefCell<Map<Loan>>>,
    written_off: Cell<bool>,
}

impl Loans {
    fn table(&self) -> &RefCell<Map<Loan>> {
        // SAFETY: only `write_off` replaces it, when nobody refers to it.
        unsafe { &*self.table.get() }
    }

    /// Starts afresh in the child of a `fork`, leaking the loans.
    ///
    /// # Safety
    /// The only thread that may have been using the table has vanished.
    pub unsafe fn write_off(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.table.get().write(RefCell::default()) };
        self.written_off.set(true);
    }

    pub fn may_have_lost(&self) -> bool {
        self.written_off.get()
    }

    pub fn lend(&self, request: Request, real: usize) -> Result<usize, Refusal> {
        let mut loans = self.table().borrow_mut();
        loans.try_reserve(1).map_err(|_| Refusal::Exhausted)?;
        let block = storage::allocate(request)?;
        loans.insert(block, Loan { real, size: request.size });
        Ok(block)
    }

    /// Frees `block` if it is on loan.
    pub fn take_back(&self, block: usize) -> Option<Loan> {
        let loan = self.table().borrow_mut().remove(&block)?;
        // SAFETY: `lend` allocated it, and it has left the table.
        unsafe { storage::free(block) };
        Some(loan)
    }

    /// Frees every loan, and returns the size of those that stood for no other block.
    pub fn clear(&self) -> usize {
        let mut loans = self.table().borrow_mut();
        // SAFETY: as in `take_back`.
        let freed = loans.drain().inspect(|&(block, _)| unsafe { storage::free(block) });
        freed.filter(|(_, loan)| loan.real == 0).map(|(_, loan)| loan.size).sum()
    }
}

impl Drop for Loans {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Reports the free of a pointer that is no block of this allocator.
#[cold]
pub fn reject(account: &Account, function: &str, block: usize) -> ! {
    if debug::is_checking() {
        // The checker knows a stand-in that was freed before, and where.
        // SAFETY: it validates the pointer, and the program does not run again.
        unsafe { storage::free(block) }
    }
    account.misuse(function, block, "pointer is not a live block")
}
