//! The block table: what is known of each tracked block, found by its address.
//!
//! A radix tree, so neighbouring blocks share cache lines, nothing is ever rehashed, and one store
//! adds, frees or removes a block, which is all that a forked child needs. Anyone may call
//! `may_hold`; the rest is for the tracker's lock holder.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use super::call::Form;
use super::check::GUARD_LENGTH;
use super::format::WEIGHT_ONE;
use super::record::StackId;
use super::scratch;
use super::settings::SETTINGS;

/// Where a block's memory comes from.
#[derive(Clone, Copy)]
pub enum Home {
    /// A block of the heap, which starts this many bytes earlier: 0 or a power of two.
    Heap { prefix: u32 },
    /// The end of a slot of `1 << order` pages, just before its guard page.
    Slot { order: u32 },
}

#[derive(Clone, Copy)]
pub struct Block {
    pub address: usize,
    pub size: usize,
    /// How many blocks this one stands for in the profile.
    pub weight: u64,
    pub home: Home,
    pub allocated: StackId,
    /// Set while the block is in the quarantine.
    pub freed: Option<StackId>,
    /// How many checkpoints came before it.
    pub checkpoint: u32,
    pub form: Form,
}

const LEAF_BITS: u32 = 11;
const BRANCH_BITS: u32 = 16;

/// A block in two words, so that finding it costs one cache miss.
///
/// `state` is 0 if there is none. Otherwise it holds, from the top: 32 bits for the stack that freed
/// the block, or else its weight or checkpoint, as the tag says; the stack that allocated it (28);
/// the tag (2); the form (2). `shape` holds the size (48), the home (6) and the address's low bits (10).
struct Cell {
    state: AtomicU64,
    shape: AtomicU64,
}

const FREED: u64 = 1;
const SAMPLED: u64 = 2;
const COUNTED: u64 = 3;

impl Cell {
    #[inline(always)]
    fn write(&self, block: &Block) {
        let home = match block.home {
            Home::Heap { prefix } => (prefix | 1).ilog2(),
            Home::Slot { order } => 32 | order,
        };
        let (tag, value) = match block.freed {
            Some(stack) => (FREED, stack.0.into()),
            None if block.weight != WEIGHT_ONE => (SAMPLED, block.weight),
            None => (COUNTED, block.checkpoint.into()),
        };
        self.shape.store(
            (block.size << 16 | (home as usize) << 10 | block.address & 1023) as u64,
            Relaxed,
        );
        self.state.store(
            value << 32 | u64::from(block.allocated.0) << 4 | tag << 2 | block.form as u64,
            Release,
        );
    }

    /// The block, if any, given an address within 1 KiB of it.
    #[inline]
    fn read(&self, near: usize) -> Option<Block> {
        let (state, shape) = (self.state.load(Relaxed), self.shape.load(Relaxed) as usize);
        let (value, tag, home) = ((state >> 32) as u32, state >> 2 & 3, (shape >> 10 & 63) as u32);
        (state != 0).then(|| Block {
            address: near & !1023 | shape & 1023,
            size: shape >> 16,
            weight: if tag == SAMPLED { value.into() } else { WEIGHT_ONE },
            home: if home < 32 {
                Home::Heap { prefix: 1 << home & !1 }
            } else {
                Home::Slot { order: home & 31 }
            },
            allocated: StackId(state as u32 >> 4),
            freed: (tag == FREED).then_some(StackId(value)),
            checkpoint: if tag == COUNTED { value } else { 0 },
            form: [Form::Malloc, Form::New, Form::NewArray, Form::Malloc][state as usize & 3],
        })
    }
}

type Leaf = [Cell; 1 << LEAF_BITS];
type Branch<T> = [AtomicPtr<T>; 1 << BRANCH_BITS];

static ROOT: AtomicPtr<Branch<Branch<Leaf>>> = AtomicPtr::new(ptr::null_mut());

#[inline(always)]
fn child<T>(link: &AtomicPtr<T>, create: bool) -> Option<&'static T> {
    let mut node = link.load(Acquire);
    if node.is_null() && create {
        node = scratch::permanent(size_of::<T>(), 4096)? as *mut T;
        link.store(node, Release);
    }
    // SAFETY: nodes are permanent, and start as zeroes.
    unsafe { node.as_ref() }
}

#[inline(always)]
fn cell(address: usize, create: bool) -> Option<&'static Cell> {
    let root = child(&ROOT, create)?;
    let key = address >> SETTINGS.spacing();
    let branch = child(root.get(key >> (LEAF_BITS + BRANCH_BITS))?, create)?;
    let leaf = child(&branch[(key >> LEAF_BITS) % branch.len()], create)?;
    Some(&leaf[key % leaf.len()])
}

/// Whether a block may start at `address`. It takes no lock.
#[inline]
pub fn may_hold(address: usize) -> bool {
    cell(address, false).is_some_and(|cell| cell.state.load(Relaxed) != 0)
}

#[inline(always)]
pub fn prefetch_line(address: usize) {
    // SAFETY: a prefetch cannot fault.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
}

#[inline(always)]
pub fn prefetch_entry(address: usize) {
    prefetch_line(cell(address, false).map_or(0, |cell| ptr::from_ref(cell) as usize));
}

/// Starts loading the entry of the block at `address`, and its first `length` bytes and guards.
#[inline(always)]
pub fn prefetch(address: usize, length: usize) {
    prefetch_entry(address);
    let first = address.wrapping_sub(GUARD_LENGTH);
    // Three lines cover most blocks, with no branch to mispredict.
    (0..3).for_each(|line| prefetch_line(first.wrapping_add(64 * line)));
    let mut offset = 3 * 64;
    while offset < length + 2 * GUARD_LENGTH + 48 {
        prefetch_line(first.wrapping_add(offset));
        offset += 64;
    }
}

/// The right to use the table.
pub struct Table;

impl Table {
    #[inline]
    pub fn get(&self, address: usize) -> Option<Block> {
        cell(address, false)?.read(address).filter(|block| block.address == address)
    }

    /// The tracked block inside the heap's block at `start`.
    pub fn within(&self, start: usize, size: usize) -> Option<Block> {
        let prefixes = [0].into_iter().chain((4..32).map(|logarithm| 1 << logarithm));
        prefixes.take_while(|&prefix| prefix < size).find_map(|prefix| self.get(start + prefix))
    }

    /// Adds or replaces a block. None if there is no memory.
    #[inline]
    pub fn set(&mut self, block: &Block) -> Option<()> {
        cell(block.address, true).map(|cell| cell.write(block))
    }

    #[inline(always)]
    pub fn mark_freed(&mut self, block: &Block, stack: StackId) {
        if let Some(cell) = cell(block.address, false) {
            let kept = cell.state.load(Relaxed) as u32 & !(3 << 2);
            cell.state.store(u64::from(stack.0) << 32 | u64::from(kept) | FREED << 2, Release);
        }
    }

    #[inline]
    pub fn remove(&mut self, block: &Block) {
        if let Some(cell) = cell(block.address, false) {
            cell.state.store(0, Release);
        }
    }

    /// Every block in address order, those in the quarantine too.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        fn children<T>(
            key: usize,
            branch: &'static Branch<T>,
        ) -> impl Iterator<Item = (usize, &'static T)> {
            (key << BRANCH_BITS..)
                .zip(branch)
                .filter_map(|(key, link)| Some((key, child(link, false)?)))
        }
        let branches = child(&ROOT, false).into_iter().flat_map(|root| children(0, root));
        let leaves = branches.flat_map(|(key, branch)| children(key, branch));
        let cells = leaves.flat_map(|(key, leaf)| (key << LEAF_BITS..).zip(leaf));
        cells.filter_map(|(key, cell)| cell.read(key << SETTINGS.spacing()))
    }
}
