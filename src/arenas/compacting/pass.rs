//! A pass of compaction, in steps: list the blocks above the lowest new gap, slide each unpinned one
//! down, give the pages above the last back to the kernel, and squeeze the tables.

use core::ops::Range;

use super::layout::{Block, Layout};
use super::queue::{CHUNK, Lowest, Queue};
use super::serials::GROUP;
use super::tables::PIECE;
use super::{CompactingHeap, State, copy, tables};
use crate::arenas::Refusal;
use crate::sys::os;

/// What a step is charged for its bookkeeping, as the bytes that take about as long to move: for a
/// visit to a block, for sorting a chunk of them, and for listing or squeezing a group.
const VISIT_COST: usize = 64;
const CHUNK_COST: usize = 32 * CHUNK;
const GROUP_COST: usize = 32 * GROUP;
/// A gap that a pinned block keeps open is worth a system call from this size.
const LARGE_GAP: usize = 64 << 10;

pub struct Pass {
    /// The serial numbers that have yet to be listed.
    unlisted: Range<u64>,
    queue: Queue,
    /// The block whose turn it is. It is out of the queue, whose lowest block tells its size.
    current: Option<u64>,
    is_lowered: bool,
}

/// What is left of a step's bytes.
struct Budget {
    left: usize,
    is_untouched: bool,
}

/// Why a pass is not over.
enum Halt {
    OutOfBudget,
    OutOfMemory,
}

impl From<Refusal> for Halt {
    fn from(_: Refusal) -> Self {
        Self::OutOfMemory
    }
}

impl Budget {
    /// The first cost is always met, so that every step makes progress.
    fn spend(&mut self, cost: usize) -> Result<(), Halt> {
        if !core::mem::take(&mut self.is_untouched) && cost > self.left {
            return Err(Halt::OutOfBudget);
        }
        self.left = self.left.saturating_sub(cost);
        Ok(())
    }
}

impl State {
    /// Blocks from `offset` up may be able to slide.
    pub(super) fn loosen(&mut self, offset: u32) {
        self.loose_from = Some(self.loose_from.map_or(offset, |lowest| lowest.min(offset)));
    }

    /// For a block that has lost its last pin.
    #[inline(never)]
    pub(super) fn loosen_if_movable(&mut self, serial: u64) {
        if let Some(block) = self.layout.get(serial)
            && self.loose_from.is_none_or(|lowest| block.offset < lowest)
            && self
                .layout
                .lower_offset(block, self.layout.gaps.before(block.offset).start)
                .is_some()
        {
            self.loosen(block.offset);
        }
    }

    /// Tells the pass of a new block. One that has fallen far behind will list its blocks again.
    #[inline]
    pub(super) fn announce(&mut self, block: Block) {
        let most = 4 * self.layout.serials.live() + GROUP;
        if let Some(pass) = &mut self.pass
            && (pass.queue.offered() > most || pass.queue.offer(block).is_err())
        {
            self.cancel_pass();
        }
    }

    fn cancel_pass(&mut self) {
        self.resume_from = self.pass.take().map(|pass| pass.queue.frontier());
    }
}

impl Pass {
    fn list(&mut self, layout: &Layout, budget: &mut Budget) -> Result<(), Halt> {
        while !self.unlisted.is_empty()
            && let Some((blocks, next)) = layout.serials.group_at(self.unlisted.start)
        {
            budget.spend(GROUP_COST)?;
            for (serial, word) in blocks.filter(|(serial, _)| self.unlisted.contains(serial)) {
                self.queue.offer(layout.decode(serial, word))?;
            }
            self.unlisted.start = next;
        }
        self.unlisted = 0..0;
        Ok(())
    }

    /// The lowest block in the queue, which stays there.
    #[inline(always)]
    fn peek(&mut self, layout: &Layout, budget: &mut Budget) -> Result<Option<Block>, Halt> {
        loop {
            match self.queue.lowest() {
                Lowest::None => return Ok(None),
                Lowest::Unsorted => {
                    budget.spend(CHUNK_COST)?;
                    self.queue.spread(layout);
                }
                Lowest::Serial(serial) => {
                    if let Some(block) = layout.get(serial) {
                        return Ok(Some(block));
                    }
                    budget.spend(VISIT_COST)?;
                    self.queue.pop(None);
                }
            }
        }
    }

    /// Gives the turn to the `lowest` block in the queue.
    fn turn_to(&mut self, lowest: Option<Block>) -> Option<Block> {
        lowest.inspect(|_| self.queue.pop(lowest));
        self.current = lowest.map(|block| block.serial);
        lowest
    }
}

impl CompactingHeap {
    /// Moves or releases about `budget` bytes, and says whether another step can do more. A step
    /// always makes progress, so it exceeds the budget if its first block does.
    pub fn compact(&self, budget: usize) -> bool {
        let state = &mut *self.state.borrow_mut();
        if state.pass.is_none()
            && let Some(frontier) = state.resume_from.or(state.loose_from)
        {
            let Ok(queue) = Queue::new(frontier, &state.layout) else { return false };
            let unlisted = 0..state.layout.serials.next();
            state.pass = Some(Pass { unlisted, queue, current: None, is_lowered: false });
            state.resume_from.take().or_else(|| state.loose_from.take());
            state.obstructed_from.take_if(|lowest| *lowest >= frontier);
        }
        match self.advance(state, &mut Budget { left: budget, is_untouched: true }) {
            Ok(()) => state.pass = None,
            Err(Halt::OutOfBudget) => return true,
            Err(Halt::OutOfMemory) => {
                state.cancel_pass();
                return false;
            }
        }
        state.loose_from.is_some()
    }

    fn advance(&self, state: &mut State, budget: &mut Budget) -> Result<(), Halt> {
        let State { layout, nested_pins, obstructed_from, pass: Some(pass), .. } = state else {
            return Ok(());
        };
        if !pass.is_lowered {
            pass.list(layout, budget)?;
            let mut hole = 0..0;
            let outcome = self.slide_blocks(layout, pass, &mut hole, obstructed_from, budget);
            layout.vacate(hole);
            outcome?;
            // New blocks are already as low as they can be.
            pass.queue.close();
            self.lower_top(layout.address(layout.top()), budget)?;
            pass.is_lowered = true;
        }
        while pass.queue.is_bulky() {
            budget.spend(2 * PIECE)?;
            pass.queue.release_piece();
        }
        while layout.gaps.is_loose() {
            budget.spend(PIECE)?;
            layout.gaps.release_piece();
        }
        while layout.serials.is_loose() {
            budget.spend(if layout.serials.is_releasing() { PIECE } else { GROUP_COST })?;
            if !layout.serials.squeeze() {
                break;
            }
        }
        layout.shrink_tables();
        tables::shrink(nested_pins);
        Ok(())
    }

    /// The `hole` that travels up with the pass stays out of the gaps, until the caller puts it back.
    fn slide_blocks(
        &self,
        layout: &mut Layout,
        pass: &mut Pass,
        hole: &mut Range<u32>,
        obstructed_from: &mut Option<u32>,
        budget: &mut Budget,
    ) -> Result<(), Halt> {
        let mut current = pass.current.and_then(|serial| layout.get(serial));
        if current.is_none() {
            let lowest = pass.peek(layout, budget)?;
            current = pass.turn_to(lowest);
        }
        while let Some(block) = current {
            let above = pass.peek(layout, budget)?;
            let end = above.map_or(layout.top(), |above| layout.gaps.before(above.offset).start);
            let block = block.ending_at(end);
            if hole.end != block.offset {
                layout.vacate(hole.clone());
                *hole = layout.gaps.take(layout.gaps.before(block.offset));
            }
            let target = layout.lower_offset(block, hole.start);
            if let Some(offset) = target.filter(|_| !block.is_pinned) {
                let size = layout.bytes(block.units);
                budget.spend(VISIT_COST + size)?;
                // SAFETY: the block is unpinned, and the hole below it is free.
                unsafe { copy(layout.address(block.offset), layout.address(offset), size) };
                *hole = layout.slide(block, offset, hole.clone());
            } else {
                budget.spend(VISIT_COST)?;
                if target.is_some() && obstructed_from.is_none_or(|lowest| block.offset < lowest) {
                    *obstructed_from = Some(block.offset);
                }
                let gap = layout.addresses(hole.clone());
                if gap.len() >= LARGE_GAP {
                    self.release(gap);
                }
            }
            current = pass.turn_to(above);
        }
        Ok(())
    }

    /// Lowers `held` towards `top`.
    fn lower_top(&self, top: usize, budget: &mut Budget) -> Result<(), Halt> {
        let Range { start, end } = self.region.range;
        let held = start + self.account.held.get();
        let step = if self.region.is_ours { budget.left.max(os::page_size()) } else { usize::MAX };
        let lowered = held.saturating_sub(step).max(top);
        // A huge page may have made more resident than was ever used.
        self.release(lowered..held.next_multiple_of(os::HUGE_PAGE).min(end));
        self.account.held.set(lowered - start);
        if lowered == top { Ok(()) } else { Err(Halt::OutOfBudget) }
    }

    /// Gives the whole pages of a free range to the kernel, unless they are the caller's.
    fn release(&self, range: Range<usize>) {
        let pages = os::inner(range, os::page_size());
        if self.region.is_ours && !pages.is_empty() {
            // SAFETY: the pages lie inside our region and hold no block.
            unsafe { os::release(pages) };
        }
    }
}
