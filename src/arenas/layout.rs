//! Where a compacting heap's blocks lie. This never touches a block.
//!
//! Each handle has a slot, and the live slots form a ring in address order through the empty slot
//! 0. Free space is implicit, as the gap after a slot, so it is always merged. Slots with a gap are
//! also in a bin by its size, except for the last, whose gap is the top of the region.

use core::ops::Range;

use super::marks::new_identity;
use super::storage::{self, Heap, Vec};
use super::{Refusal, Request};
use crate::sys::os;

/// Offsets and sizes count these in 32 bits, which keeps a slot to 32 bytes.
pub const UNIT: usize = 8;
pub const LARGEST_REGION: usize = u32::MAX as usize * UNIT;
/// How many gaps of a bin are tried before a bin of larger ones, to bound an allocation's time.
const PROBES: usize = 8;
const NONE: u32 = u32::MAX;

/// Names a block of a compacting heap, wherever it moves. All zeros is no block.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct BlockHandle {
    /// Zero if the allocation failed; otherwise private.
    pub id: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Slot {
    offset: u32,
    /// Zero in slot 0 and in an unused slot.
    units: u32,
    previous: u32,
    /// In an unused slot, the next unused one.
    next: u32,
    previous_in_bin: u32,
    next_in_bin: u32,
    generation: u32,
    pub pins: u16,
    align_log: u8,
    /// What rounding to units added to the size.
    padding: u8,
}

impl Slot {
    pub fn size(&self) -> usize {
        self.units as usize * UNIT
    }

    /// What the program asked for.
    pub fn request(&self) -> Request {
        Request { size: self.size() - usize::from(self.padding), align: 1 << self.align_log }
    }
}

pub struct Layout {
    region: Range<usize>,
    slots: Vec<Slot>,
    first_unused: u32,
    /// Bin `n` has the gaps of at least `1 << n` units and less than twice that.
    bins: [u32; 32],
}

impl core::ops::Index<u32> for Layout {
    type Output = Slot;

    fn index(&self, slot: u32) -> &Slot {
        &self.slots[slot as usize]
    }
}

impl core::ops::IndexMut<u32> for Layout {
    fn index_mut(&mut self, slot: u32) -> &mut Slot {
        &mut self.slots[slot as usize]
    }
}

impl Layout {
    pub fn new(region: Range<usize>) -> Result<Self, Refusal> {
        // Heaps start far apart in their generations, so that one's handles are stale in another.
        let generation = (new_identity() as u32).wrapping_mul(0x9e37_79b9);
        let mut slots = Vec::new_in(Heap);
        storage::push(&mut slots, Slot { generation, ..Slot::default() })?;
        Ok(Self { region, slots, first_unused: NONE, bins: [NONE; 32] })
    }

    /// The table's room for growth can be resident, as the rest of a huge page.
    pub fn release_spare_slots(&mut self) {
        if self.slots.capacity() * size_of::<Slot>() >= os::HUGE_PAGE {
            let Range { start, end } = self.slots.spare_capacity_mut().as_mut_ptr_range();
            let pages = os::inner(start.addr()..end.addr(), os::page_size());
            // SAFETY: the pages are the table's, and hold no slot.
            _ = !pages.is_empty() && unsafe { os::release(pages) };
        }
    }

    pub fn handle(&self, slot: u32) -> BlockHandle {
        BlockHandle { id: u64::from(self[slot].generation) << 32 | u64::from(slot) }
    }

    pub fn find(&self, handle: BlockHandle) -> Option<u32> {
        let index = handle.id as u32;
        let slot = self.slots.get(index as usize)?;
        (slot.units != 0 && slot.generation == (handle.id >> 32) as u32).then_some(index)
    }

    pub fn address(&self, slot: u32) -> usize {
        self.region.start + self[slot].offset as usize * UNIT
    }

    pub fn previous(&self, slot: u32) -> u32 {
        self[slot].previous
    }

    /// The next block up, or with slot 0 the lowest.
    pub fn next(&self, slot: u32) -> Option<u32> {
        Some(self[slot].next).filter(|&next| next != 0)
    }

    pub fn gap_after(&self, slot: u32) -> Range<usize> {
        let end = self.next(slot).map_or(self.region.end, |next| self.address(next));
        self.address(slot) + self[slot].size()..end
    }

    /// The end of the highest block.
    pub fn top(&self) -> usize {
        self.gap_after(self.previous(0)).start
    }

    fn bin_of(&self, slot: u32) -> Option<usize> {
        self.next(slot)?;
        (self.gap_after(slot).len() / UNIT).checked_ilog2().map(|bin| bin as usize)
    }

    fn add_to_bin(&mut self, slot: u32) {
        let Some(bin) = self.bin_of(slot) else { return };
        let next = core::mem::replace(&mut self.bins[bin], slot);
        (self[slot].previous_in_bin, self[slot].next_in_bin) = (NONE, next);
        if next != NONE {
            self[next].previous_in_bin = slot;
        }
    }

    /// Must come before any change to the slot's gap.
    fn take_from_bin(&mut self, slot: u32) {
        let Some(bin) = self.bin_of(slot) else { return };
        let Slot { previous_in_bin: previous, next_in_bin: next, .. } = self[slot];
        if next != NONE {
            self[next].previous_in_bin = previous;
        }
        match previous {
            NONE => self.bins[bin] = next,
            _ => self[previous].next_in_bin = next,
        }
    }

    /// Finds room, in a gap if possible and else at the top: the slot before it, and its address.
    fn find_room(&self, request: Request) -> Option<(u32, usize)> {
        let bins = self.bins.get(request.size.div_ceil(UNIT).ilog2() as usize..)?;
        let link = |slot| Some(slot).filter(|&slot| slot != NONE);
        let gaps = bins.iter().flat_map(|&first| {
            core::iter::successors(link(first), |&slot| link(self[slot].next_in_bin)).take(PROBES)
        });
        let mut candidates = gaps.chain([self.previous(0)]);
        candidates.find_map(|slot| Some((slot, request.place(self.gap_after(slot))?)))
    }

    fn unused_slot(&mut self) -> Result<u32, Refusal> {
        let slot = self.first_unused;
        if slot != NONE {
            self.first_unused = self[slot].next;
            return Ok(slot);
        }
        let slot = u32::try_from(self.slots.len()).ok().filter(|&slot| slot != NONE);
        let fresh = Slot { generation: self[0].generation, ..Slot::default() };
        let slot = slot.ok_or(Refusal::Exhausted)?;
        storage::push(&mut self.slots, fresh).map(|()| slot)
    }

    pub fn insert(&mut self, request: Request) -> Result<u32, Refusal> {
        let (previous, address) = self.find_room(request).ok_or(Refusal::Exhausted)?;
        let slot = self.unused_slot()?;
        let (units, next) = (request.size.div_ceil(UNIT), self[previous].next);
        self.take_from_bin(previous);
        self[slot] = Slot {
            offset: ((address - self.region.start) / UNIT) as u32,
            units: units as u32,
            previous,
            next,
            pins: 0,
            align_log: request.align.ilog2() as u8,
            padding: (units * UNIT - request.size) as u8,
            ..self[slot]
        };
        self[previous].next = slot;
        self[next].previous = slot;
        self.add_to_bin(previous);
        self.add_to_bin(slot);
        Ok(slot)
    }

    pub fn remove(&mut self, slot: u32) {
        let Slot { previous, next, generation, .. } = self[slot];
        self.take_from_bin(previous);
        self.take_from_bin(slot);
        self[previous].next = next;
        self[next].previous = previous;
        self.add_to_bin(previous);
        let (next, generation) = (self.first_unused, generation.wrapping_add(1));
        self[slot] = Slot { next, generation, ..Slot::default() };
        self.first_unused = slot;
    }

    /// Where the block would lie if it slid down, unless it is pinned or as low as it can be.
    pub fn lower_address(&self, slot: u32) -> Option<usize> {
        let room = self.gap_after(self.previous(slot));
        let address = room.start.next_multiple_of(1 << self[slot].align_log);
        (address < room.end && self[slot].pins == 0).then_some(address)
    }

    pub fn slide(&mut self, slot: u32, address: usize) {
        let previous = self.previous(slot);
        self.take_from_bin(previous);
        self.take_from_bin(slot);
        self[slot].offset = ((address - self.region.start) / UNIT) as u32;
        self.add_to_bin(previous);
        self.add_to_bin(slot);
    }
}
