//! The one gate from a caller's pointer to what we know about it. It reads only metadata.

use crate::large::extent::{EXTENTS, State};
use crate::large::{self, Extent};
use crate::medium;
use crate::pages::chunk::granule_of;
use crate::pages::lookup;
use crate::pages::span::{Kind, Span};
use crate::small::{Slab, Slot, nursery};
use crate::sys::report;

#[derive(Clone, Copy)]
pub(super) enum Block {
    /// The slot may be free.
    Small(Slab, Slot),
    Medium(&'static Span, medium::Block),
    Large(&'static Extent),
}

/// The slab that `span` has at `address`, if it holds small blocks.
#[inline(always)]
fn slab_in(span: &'static Span, address: usize) -> Option<Slab> {
    match span.kind() {
        Kind::Slab => Some(Slab(span)),
        Kind::Nursery => Some(nursery::cell_at(span, address)),
        Kind::Region | Kind::None => None,
    }
}

/// The block or slot that starts at `address`.
#[inline(always)]
pub(super) fn find(address: usize) -> Option<Block> {
    let Some(span) = lookup::span_at(address) else {
        return large::live_at(address).map(Block::Large);
    };
    match slab_in(span, address) {
        Some(slab) => {
            Some(Block::Small(slab, slab.slot_at(address.wrapping_sub(slab.start.get()))?))
        }
        None => Some(Block::Medium(span, medium::Block::live_at(span, address)?)),
    }
}

/// The live block that `function` was passed. Anything else ends the process.
#[inline(always)]
pub(super) fn expect_live(address: usize, function: &'static str) -> Block {
    find(address)
        .filter(|block| !matches!(block, Block::Small(slab, slot) if !slab.is_live(*slot)))
        .unwrap_or_else(|| misuse(address, function))
}

impl Block {
    #[inline(always)]
    pub fn size(self) -> usize {
        match self {
            Self::Small(slab, _) => slab.size(),
            Self::Medium(_, block) => block.size(),
            Self::Large(extent) => extent.length.get(),
        }
    }
}

/// Ends the process in `function`'s name unless `block` is live.
pub fn check_live(block: *const u8, function: &'static str) {
    expect_live(block as usize, function);
}

/// The bytes of a block that may be used.
///
/// # Safety
/// `block` must not be freed meanwhile.
#[inline]
pub unsafe fn usable_size(block: *const u8) -> usize {
    expect_live(block as usize, "malloc_usable_size").size()
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Location {
    Live {
        start: usize,
        size: usize,
    },
    /// In the heap, but in no live block.
    Free,
    Foreign,
}

/// Where any address lies. The answer may be out of date if another thread is freeing that block.
pub fn locate(address: usize) -> Location {
    let live = |start, size| Location::Live { start, size };
    if let Some(span) = lookup::span_at(address) {
        let block = match slab_in(span, address) {
            Some(slab) => (slab.slot_around(address.wrapping_sub(slab.start.get())))
                .filter(|&(slot, _)| slab.is_live(slot))
                .map(|(_, offset)| live(slab.start.get() + offset, slab.size())),
            None => medium::Block::live_around(span, address)
                .map(|block| live(block.start, block.size())),
        };
        return block.unwrap_or(Location::Free);
    }
    let holds =
        |extent: &&Extent| extent.state() != State::Unused && extent.range().contains(&address);
    let was_ours = || {
        let chunk = lookup::chunk_at(address);
        large::was_freed(address)
            || chunk.is_some_and(|chunk| chunk.present.get() >> granule_of(address) & 1 != 0)
    };
    match large::live_at(address).or_else(|| EXTENTS.iter().find(holds)) {
        Some(extent) if extent.state() == State::Live => {
            live(extent.start.get(), extent.length.get())
        }
        Some(_) => Location::Free,
        None if was_ours() => Location::Free,
        None => Location::Foreign,
    }
}

/// Ends the process, because `function` was passed something other than a live block.
#[cold]
pub(super) fn misuse(address: usize, function: &'static str) -> ! {
    let mistake = match locate(address) {
        Location::Live { start, .. } if start != address => "pointer into the middle of a block",
        Location::Foreign => "pointer is not from the heap",
        _ if function == "free" => "double free",
        _ => "block is already free",
    };
    report::fatal(format_args!("{function}({address:#x}): {mistake}"))
}
