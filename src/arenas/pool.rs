//! Blocks of one size, without headers.
//!
//! A plain pool keeps its free blocks where the inline code pops them. A shared or checked pool
//! leaves that list empty and keeps them in a central one, under a lock. A shared pool without a
//! budget also gives each thread a cache; with a budget, blocks idle in one thread's cache would
//! make another thread fail early.
//!
//! The central state is whole after every store, so the child of a `fork` can take the lock from a
//! thread that vanished, and loses at most the blocks that the thread had in hand.

use core::cell::Cell;

use super::backing::{Chunks, Finder};
use super::free_list::{FreeList, REFILL_BYTES};
use super::loans::{self, Loans};
use super::registry::{Registrable, register};
use super::storage::{self, Heap, Vec};
use super::{Refusal, Request, Settings};
use crate::accounts::listing::{MOST_PARTS, Member};
use crate::accounts::{Account, Word, at};
use crate::heap;
use crate::sys::lock::Lock;

/// Threads beyond this many at once use the central list.
const MOST_CACHES: usize = MOST_PARTS;
const FREE: &str = "tide_pool_free";

/// One thread's free blocks. Aligned so that two caches share no pair of cache lines.
#[derive(Default)]
#[repr(C, align(128))]
struct Cache {
    account: Account,
    list: FreeList,
    length: Cell<usize>,
    finder: Finder,
}

/// Mirrored by `tide_inline_pool` in C, as far as `inline_list`.
#[repr(C)]
pub struct Pool {
    account: Account,
    /// The distance between blocks.
    stride: usize,
    inline_list: FreeList,
    /// An offset is a multiple of `stride` if, times `inverse` and rotated by the stride's power
    /// of two, it is at most `most_blocks` (Granlund and Montgomery).
    inverse: usize,
    most_blocks: usize,
    finder: Finder,
    is_plain: bool,
    shared: bool,
    checked: bool,
    block: Request,
    /// How many blocks a refill cuts, or moves between a cache and the central list.
    batch: usize,
    chunks: Chunks,
    /// The address of each thread's cache, or zero. Empty if the pool has no caches.
    caches: Vec<Word>,
    lock: Lock<()>,
    central_list: FreeList,
    loans: Loans,
}

// SAFETY: `repr(C)`, with the account first.
unsafe impl Registrable for Pool {
    fn member(&self) -> Member {
        if self.shared { Member::SharedPool } else { Member::Pool }
    }
}

/// The inverse of an odd number modulo 2^64. Each of Newton's steps doubles the correct bits.
fn inverse_of(odd: usize) -> usize {
    (0..5).fold(odd, |x, _| x.wrapping_mul(2usize.wrapping_sub(odd.wrapping_mul(x))))
}

impl Pool {
    pub fn create(settings: Settings, block: Request, shared: bool) -> Result<*mut Self, Refusal> {
        let stride = block.size.max(size_of::<usize>()).next_multiple_of(block.align);
        let account = Account::new(settings.budget);
        let first = block.place(settings.buffer.clone()).unwrap_or(settings.buffer.end);
        let chunks = Chunks::new(first..settings.buffer.end, &account)?;
        // What alignment costs of the buffer must not become room on the heap.
        account.held.set(settings.buffer.len());
        let mut caches = Vec::new_in(Heap);
        if shared && !settings.checked && settings.budget == Settings::NO_LIMIT {
            caches.try_reserve_exact(MOST_CACHES).map_err(|_| Refusal::Exhausted)?;
            caches.resize_with(MOST_CACHES, Word::default);
        }
        let pool = Self {
            account,
            stride,
            inline_list: FreeList::default(),
            inverse: inverse_of(stride >> stride.trailing_zeros()),
            most_blocks: usize::MAX / stride,
            finder: Finder::default(),
            is_plain: !shared && !settings.checked,
            shared,
            checked: settings.checked,
            block,
            batch: (REFILL_BYTES / stride).clamp(1, 64),
            chunks,
            caches,
            lock: Lock::new(()),
            central_list: FreeList::default(),
            loans: Loans::default(),
        };
        register(settings.name, pool)
    }

    /// A shared pool's fast path, which makes no call.
    #[inline(always)]
    pub fn allocate_cached(&self) -> Option<usize> {
        let cache = self.existing_cache()?;
        let block = cache.list.pop()?;
        cache.length.set(cache.length.get().saturating_sub(1));
        cache.account.used.add(self.stride);
        Some(block)
    }

    pub fn allocate(&self) -> Result<usize, Refusal> {
        if self.is_plain {
            return self.take(&self.inline_list, &self.account);
        }
        let cache = self.existing_cache().or_else(|| self.add_cache());
        if let Some(block) = self.allocate_cached() {
            return Ok(block);
        }
        let _guard = self.lock.lock();
        let real = self.take(&self.central_list, &self.account)?;
        if let Some(cache) = cache {
            cache.length.set(transfer(&self.central_list, &cache.list, self.batch));
        }
        if !self.checked {
            return Ok(real);
        }
        let stand_in = self.loans.lend(self.block, real);
        stand_in.inspect_err(|_| self.put(&self.central_list, &self.account, real))
    }

    fn take(&self, list: &FreeList, account: &Account) -> Result<usize, Refusal> {
        let block = self.pop_or_cut(list)?;
        account.used.add(self.stride);
        Ok(block)
    }

    #[inline(never)]
    fn pop_or_cut(&self, list: &FreeList) -> Result<usize, Refusal> {
        if let Some(block) = list.pop() {
            return Ok(block);
        }
        let request = Request { size: self.stride, align: self.block.align };
        let chunk = match self.chunks.newest() {
            Some(chunk) if chunk.uncut().len() >= self.stride => chunk,
            _ => self.chunks.advance(&self.account, request, self.stride)?,
        };
        let room = chunk.uncut();
        let count = (room.len() / self.stride).min(self.batch);
        chunk.progress.publish(chunk.progress.get() + count * self.stride);
        // SAFETY: the blocks were just cut from the chunk.
        unsafe { list.push_run(room.start + self.stride, self.stride, count - 1) };
        Ok(room.start)
    }

    /// # Safety
    /// If `block` is one of the pool's, it is live and is not used again.
    #[inline]
    pub unsafe fn free(&self, block: usize) {
        // SAFETY: the caller's promise.
        if !unsafe { self.try_free(block) } && block != 0 {
            loans::reject(&self.account, FREE, block);
        }
    }

    /// Frees `block` and returns true, unless it lies outside the pool.
    ///
    /// # Safety
    /// As for [`Self::free`].
    #[inline(always)]
    pub unsafe fn try_free(&self, block: usize) -> bool {
        if !self.is_plain {
            return match self.existing_cache() {
                Some(cache) if cache.length.get() < 2 * self.batch => self.keep(cache, block),
                _ => self.free_shared(block),
            };
        }
        let owned = self.owns(&self.finder, block);
        if owned {
            self.put(&self.inline_list, &self.account, block);
        }
        owned
    }

    #[inline(always)]
    fn keep(&self, cache: &Cache, block: usize) -> bool {
        let owned = self.owns(&cache.finder, block);
        if owned {
            self.put(&cache.list, &cache.account, block);
            cache.length.set(cache.length.get() + 1);
        }
        owned
    }

    #[inline(never)]
    fn free_shared(&self, block: usize) -> bool {
        let Some(cache) = self.existing_cache().or_else(|| self.add_cache()) else {
            return self.free_centrally(block);
        };
        // A double free is left where `put` will see it.
        if !cache.list.starts_with(block) {
            let _guard = self.lock.lock();
            transfer(&cache.list, &self.central_list, self.batch);
            cache.length.set(cache.length.get().saturating_sub(self.batch));
        }
        self.keep(cache, block)
    }

    #[inline(never)]
    fn free_centrally(&self, block: usize) -> bool {
        let _guard = self.lock.lock();
        let real = if self.checked {
            self.loans.take_back(block).map(|loan| loan.real)
        } else {
            self.owns(&self.finder, block).then_some(block)
        };
        real.map(|real| self.put(&self.central_list, &self.account, real)).is_some()
            || (self.checked && self.loans.may_have_lost())
    }

    #[inline(always)]
    fn owns(&self, finder: &Finder, block: usize) -> bool {
        let Some(chunk) = finder.find(&self.chunks, block, 1) else { return false };
        let scaled = (block - chunk.region.range.start).wrapping_mul(self.inverse);
        if scaled.rotate_right(self.stride.trailing_zeros()) > self.most_blocks {
            self.account.misuse(FREE, block, "pointer into the middle of a block");
        }
        true
    }

    /// Frees a block that is known to be the pool's.
    #[inline(always)]
    fn put(&self, list: &FreeList, account: &Account, block: usize) {
        if list.starts_with(block) {
            self.account.misuse(FREE, block, "double free");
        }
        // SAFETY: it is a whole block of this pool, which its user has given up.
        unsafe { list.push(block) };
        account.used.subtract(self.stride);
    }

    #[inline(always)]
    fn existing_cache(&self) -> Option<&Cache> {
        let slot = self.caches.get(heap::thread_index()?)?;
        // SAFETY: a cache lives as long as the pool, and an index has one thread at a time.
        unsafe { at(slot.get()) }
    }

    /// Gives the calling thread a cache, if it can have one.
    fn add_cache(&self) -> Option<&Cache> {
        if self.caches.is_empty() {
            return None;
        }
        let slot = self.caches.get(heap::thread_index().or_else(take_thread_index)?)?;
        // A thread that has only now taken its index inherits the last holder's cache.
        if slot.get() == 0 {
            let address = storage::leak(Cache::default()).ok()?;
            let _guard = self.lock.lock();
            // SAFETY: it lives until the pool is dropped.
            self.account.attach(&unsafe { at::<Cache>(address) }?.account);
            slot.publish(address);
        }
        self.existing_cache()
    }

    /// # Safety
    /// As for [`Lock::recover`].
    pub(super) unsafe fn recover_after_fork(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.lock.recover(|()| self.loans.write_off()) }
    }

    /// Frees every block.
    ///
    /// # Safety
    /// No other thread is using the pool.
    pub unsafe fn reset(&self) {
        // SAFETY: caches live as long as the pool, and their threads are elsewhere.
        for cache in self.caches.iter().filter_map(|slot| unsafe { at::<Cache>(slot.get()) }) {
            cache.list.clear();
            cache.length.set(0);
            cache.finder.forget();
            cache.account.used.set(0);
        }
        self.loans.clear();
        self.inline_list.clear();
        self.central_list.clear();
        self.finder.forget();
        self.chunks.reset_pool(&self.account);
    }
}

/// A thread gets its index with its heap, at its first allocation.
#[cold]
fn take_thread_index() -> Option<usize> {
    // SAFETY: the block is new, or null.
    unsafe { heap::free(heap::allocate(1)) };
    heap::thread_index()
}

/// Moves up to `most` blocks, and returns how many.
fn transfer(from: &FreeList, to: &FreeList, most: usize) -> usize {
    // SAFETY: a block that one list has given up is free for another.
    (0..most).map_while(|_| from.pop()).map(|block| unsafe { to.push(block) }).count()
}

impl Drop for Pool {
    fn drop(&mut self) {
        for address in self.caches.iter().map(Word::get).filter(|&address| address != 0) {
            // SAFETY: `add_cache` leaked it for this slot.
            unsafe { storage::reclaim::<Cache>(address) }
        }
    }
}
