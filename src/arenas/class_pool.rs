//! Sixteen free lists in steps of eight bytes, cut from shared chunks.
//!
//! Blocks whose size is a multiple of 16 are aligned to 16, so a request for that alignment only
//! has its size rounded. Anything larger or more aligned is the heap's block, within the budget.

use core::cell::Cell;
use core::ops::Range;

use super::backing::{Chunks, Finder};
use super::free_list::{FreeList, REFILL_BYTES};
use super::loans::{self, Loans};
use super::registry::{Registrable, register};
use super::{Refusal, Request, Settings};
use crate::accounts::Account;
use crate::accounts::listing::Member;
use crate::sys::os;

const STEP: usize = 8;
const CLASSES: usize = 16;
const LARGEST: usize = STEP * CLASSES;
/// A class's first refill cuts this many blocks, and each later one twice as many as the last.
const FIRST_REFILL: u16 = 8;
const FREE: &str = "tide_class_pool_free";

/// The size of the blocks that serve `request`, unless it is for the heap.
#[inline]
fn class_size(request: Request) -> Option<usize> {
    let mask = request.align.max(STEP) - 1;
    (request.size <= LARGEST && mask < 2 * STEP).then(|| (request.size + mask) & !mask)
}

fn class_request(size: usize) -> Request {
    Request { size, align: if size.is_multiple_of(2 * STEP) { 2 * STEP } else { STEP } }
}

/// Mirrored by `tide_inline_class_pool` in C, as far as the first set of lists.
#[repr(C)]
pub struct ClassPool {
    account: Account,
    /// Checking uses the second set, which the inline code does not see.
    lists: [[FreeList; CLASSES]; 2],
    checked: bool,
    finder: Finder,
    refills: [Cell<u16>; CLASSES],
    chunks: Chunks,
    loans: Loans,
}

// SAFETY: `repr(C)`, with the account first.
unsafe impl Registrable for ClassPool {
    fn member(&self) -> Member {
        Member::ClassPool
    }
}

impl ClassPool {
    pub fn create(settings: Settings) -> Result<*mut Self, Refusal> {
        let account = Account::new(settings.budget);
        let chunks = Chunks::new(os::inner(settings.buffer.clone(), STEP), &account)?;
        // What alignment costs of the buffer must not become room on the heap.
        account.held.set(settings.buffer.len());
        let pool = Self {
            account,
            lists: Default::default(),
            checked: settings.checked,
            finder: Finder::default(),
            refills: [const { Cell::new(FIRST_REFILL) }; CLASSES],
            chunks,
            loans: Loans::default(),
        };
        register(settings.name, pool)
    }

    #[inline]
    fn list(&self, size: usize) -> &FreeList {
        &self.lists[usize::from(self.checked)][(size / STEP - 1) % CLASSES]
    }

    pub fn allocate(&self, request: Request) -> Result<usize, Refusal> {
        let Some(size) = class_size(request) else { return self.allocate_large(request) };
        let real = self.list(size).pop().or_else(|| self.refill(size));
        let real = real.or_else(|| self.borrow(size)).ok_or(Refusal::Exhausted)?;
        self.account.used.add(size);
        if !self.checked {
            return Ok(real);
        }
        self.loans.lend(request, real).inspect_err(|_| self.put(real, size))
    }

    fn allocate_large(&self, request: Request) -> Result<usize, Refusal> {
        if request.size > self.account.room() {
            self.chunks.free_spares(&self.account);
        }
        if request.size > self.account.room() {
            return Err(Refusal::Exhausted);
        }
        let block = self.loans.lend(request, 0)?;
        self.account.held.add(request.size);
        self.account.used.add(request.size);
        Ok(block)
    }

    fn refill(&self, size: usize) -> Option<usize> {
        let request = class_request(size);
        let (chunk, start) = loop {
            if let Some(chunk) = self.chunks.newest() {
                let start = request.place(chunk.uncut());
                let scrap = chunk.uncut().start..start.unwrap_or(chunk.uncut().end);
                chunk.progress.add(scrap.len());
                self.donate(scrap);
                if let Some(start) = start {
                    break (chunk, start);
                }
            }
            self.chunks.advance(&self.account, request, STEP).ok()?;
        };
        let refill = &self.refills[size / STEP - 1];
        let count = usize::from(refill.get()).min(chunk.uncut().len() / size);
        refill.set((2 * refill.get()).min((REFILL_BYTES / size) as u16));
        chunk.progress.add(count * size);
        // SAFETY: the blocks were just cut from the chunk.
        unsafe { self.list(size).push_run(start + size, size, count - 1) };
        Some(start)
    }

    /// Splits a free block of a larger class, when there is no other memory.
    fn borrow(&self, size: usize) -> Option<usize> {
        let mut larger = (size + STEP..=LARGEST).step_by(STEP);
        let room =
            larger.find_map(|size| self.list(size).pop().map(|start| start..start + size))?;
        let block = class_request(size).place(room.clone())?;
        self.donate(room.start..block);
        self.donate(block + size..room.end);
        Some(block)
    }

    /// Puts a scrap of at most [`LARGEST`] bytes on the lists.
    fn donate(&self, mut scrap: Range<usize>) {
        while !scrap.is_empty() {
            let is_aligned = scrap.start.is_multiple_of(class_request(scrap.len()).align);
            let size = if is_aligned { scrap.len() } else { STEP };
            // SAFETY: nothing else uses the scrap.
            unsafe { self.list(size).push(scrap.start) };
            scrap.start += size;
        }
    }

    /// # Safety
    /// If `block` lies in the pool, it is live, was allocated with this size and alignment, and
    /// is not used again.
    #[inline]
    pub unsafe fn free(&self, block: usize, size: usize, align: usize) {
        let request = Request { size: size.max(1), align };
        match class_size(request) {
            Some(size) if !self.checked && self.owns(block, size) => self.put(block, size),
            _ => self.free_loan(block, request),
        }
    }

    #[inline(always)]
    fn owns(&self, block: usize, size: usize) -> bool {
        block & (class_request(size).align - 1) == 0
            && self.finder.find(&self.chunks, block, size).is_some()
    }

    #[inline(never)]
    fn free_loan(&self, block: usize, request: Request) {
        if block == 0 {
            return;
        }
        let Some(loan) = self.loans.take_back(block) else {
            loans::reject(&self.account, FREE, block)
        };
        match (loan.size == request.size, class_size(request), loan.real) {
            (true, None, 0) => {
                self.account.held.subtract(loan.size);
                self.account.used.subtract(loan.size);
            }
            (true, Some(size), real @ 1..) => self.put(real, size),
            _ => self.account.misuse(FREE, block, "size or alignment is not the block's"),
        }
    }

    #[inline(always)]
    fn put(&self, block: usize, size: usize) {
        let list = self.list(size);
        if list.starts_with(block) {
            self.account.misuse(FREE, block, "double free");
        }
        // SAFETY: it is a block of this class, which its user has given up.
        unsafe { list.push(block) };
        self.account.used.subtract(size);
    }

    /// Frees every block, the large ones too.
    pub fn reset(&self) {
        self.account.held.subtract(self.loans.clear());
        self.lists.iter().flatten().for_each(FreeList::clear);
        self.finder.forget();
        self.chunks.reset_pool(&self.account);
    }
}
