//! Power-of-two splitting and merging in one region.
//!
//! A block of order `n` has `1 << n` units, and starts at a multiple of that from the start of the
//! region. Live blocks have no header: one tag per unit, kept apart, says what starts there. Free
//! blocks are on a doubly linked list per order, so every call takes one step per order at most.

use core::cell::RefCell;
use core::ptr;

use super::backing::Region;
use super::loans::{self, Loans};
use super::registry::{Registrable, register};
use super::storage::{self, Box};
use super::{Refusal, Request, Settings};
use crate::accounts::Account;
use crate::accounts::listing::Member;

/// The smallest block: room for the two links.
const UNIT: usize = 16;
const ORDERS: usize = 64;
/// A tag is zero, or one of these plus the order. `LIVE` is where the program's pointer is,
/// which for an over-aligned block can be after its start.
const FREE: u8 = 0x40;
const LIVE: u8 = 0x80;
const NONE: usize = usize::MAX;
const FUNCTION: &str = "tide_buddy_free";

struct Links {
    previous: usize,
    next: usize,
}

/// Blocks are named by the index of their first unit.
struct Blocks {
    base: usize,
    tags: Box<[u8]>,
    first_free: [usize; ORDERS],
    /// Bit `n` is set if there is a free block of order `n`.
    free_orders: u64,
}

impl Blocks {
    fn is_free(&self, block: usize, order: u8) -> bool {
        self.tags.get(block) == Some(&(FREE | order))
    }

    /// The links of a free block. The tag is checked since `block` may come from damaged links.
    fn links(&mut self, account: &Account, block: usize, order: u8) -> &mut Links {
        if !self.is_free(block, order) {
            account.misuse("tide_buddy", self.base, "a block was written after it was freed");
        }
        // SAFETY: a free block is ours, inside the region, and aligned to a unit.
        unsafe { &mut *ptr::with_exposed_provenance_mut(self.base + block * UNIT) }
    }

    fn insert(&mut self, account: &Account, block: usize, order: u8) {
        let next = core::mem::replace(&mut self.first_free[usize::from(order)], block);
        self.tags[block] = FREE | order;
        *self.links(account, block, order) = Links { previous: NONE, next };
        if next != NONE {
            self.links(account, next, order).previous = block;
        }
        self.free_orders |= 1 << order;
    }

    fn remove(&mut self, account: &Account, block: usize, order: u8) {
        let Links { previous, next } = *self.links(account, block, order);
        self.tags[block] = 0;
        if next != NONE {
            self.links(account, next, order).previous = previous;
        }
        if previous != NONE {
            self.links(account, previous, order).next = next;
        } else {
            self.first_free[usize::from(order)] = next;
            self.free_orders &= !(u64::from(next == NONE) << order);
        }
    }

    /// Makes the whole region free: one block for each bit of its length, largest first.
    fn start(&mut self, account: &Account) {
        (self.first_free, self.free_orders) = ([NONE; ORDERS], 0);
        let mut block = 0;
        while let Some(order) = (self.tags.len() - block).checked_ilog2() {
            self.insert(account, block, order as u8);
            block += 1 << order;
        }
    }

    fn allocate(&mut self, account: &Account, request: Request) -> Option<usize> {
        // Blocks are aligned to their size relative to the base, so its misalignment is theirs.
        let padding = self.base.wrapping_neg() & (request.align - 1);
        let size = (request.size + padding).max(request.align).max(UNIT);
        let order = (size.checked_next_power_of_two()? / UNIT).ilog2() as u8;
        let larger = self.free_orders >> order;
        let found = (larger != 0).then(|| order + larger.trailing_zeros() as u8)?;
        let block = self.first_free[usize::from(found)];
        self.remove(account, block, found);
        for half in order..found {
            self.insert(account, block + (1 << half), half);
        }
        self.tags[block + padding / UNIT] = LIVE | order;
        account.used.add(UNIT << order);
        Some(self.base + block * UNIT + padding)
    }

    fn free(&mut self, account: &Account, address: usize) {
        let offset = address.wrapping_sub(self.base);
        let unit = offset / UNIT;
        let Some(&tag) = self.tags.get(unit) else { loans::reject(account, FUNCTION, address) };
        if tag & LIVE == 0 || !offset.is_multiple_of(UNIT) {
            let is_free =
                (0..ORDERS as u8).any(|order| self.is_free(unit >> order << order, order));
            let problem =
                if is_free { "double free" } else { "pointer into the middle of a block" };
            account.misuse(FUNCTION, address, problem);
        }
        self.tags[unit] = 0;
        let mut order = tag & !LIVE;
        let mut block = unit >> order << order;
        account.used.subtract(UNIT << order);
        while self.is_free(block ^ (1 << order), order) {
            self.remove(account, block ^ (1 << order), order);
            block &= !(1 << order);
            order += 1;
        }
        self.insert(account, block, order);
    }
}

#[repr(C)]
pub struct Buddy {
    account: Account,
    checked: bool,
    blocks: RefCell<Blocks>,
    loans: Loans,
    region: Region,
}

// SAFETY: `repr(C)`, with the account first.
unsafe impl Registrable for Buddy {
    fn member(&self) -> Member {
        Member::Buddy
    }
}

impl Buddy {
    pub fn create(settings: Settings) -> Result<*mut Self, Refusal> {
        let region = Region::whole(&settings, UNIT)?;
        let (account, base) = (region.account(), region.range.start);
        let tags = storage::zeroed(region.range.len() / UNIT)?;
        let mut blocks = Blocks { base, tags, first_free: [NONE; ORDERS], free_orders: 0 };
        blocks.start(&account);
        let (blocks, loans) = (RefCell::new(blocks), Loans::default());
        register(settings.name, Self { account, checked: settings.checked, blocks, loans, region })
    }

    pub fn allocate(&self, request: Request) -> Result<usize, Refusal> {
        let mut blocks = self.blocks.borrow_mut();
        let real = blocks.allocate(&self.account, request).ok_or(Refusal::Exhausted)?;
        if !self.checked {
            return Ok(real);
        }
        self.loans.lend(request, real).inspect_err(|_| blocks.free(&self.account, real))
    }

    /// # Safety
    /// `block` is not used again.
    pub unsafe fn free(&self, block: usize) {
        let real = match (block, self.checked) {
            (0, _) => return,
            (_, false) => block,
            (_, true) => match self.loans.take_back(block) {
                Some(loan) => loan.real,
                None => loans::reject(&self.account, FUNCTION, block),
            },
        };
        self.blocks.borrow_mut().free(&self.account, real);
    }

    /// Frees every block.
    pub fn reset(&self) {
        self.loans.clear();
        let mut blocks = self.blocks.borrow_mut();
        // Testing first leaves the untouched pages of the table untouched.
        let is_used = |tags: &[u8]| tags.iter().fold(0, |all, tag| all | tag) != 0;
        blocks.tags.chunks_mut(256).filter(|tags| is_used(tags)).for_each(|tags| tags.fill(0));
        blocks.start(&self.account);
        self.account.used.set(0);
    }
}
