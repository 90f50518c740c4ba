//! A pass of compaction, in steps: list the blocks above the lowest new gap, slide each unpinned one
//! down, give the pages above the last back to the kernel, and squeeze the tables.

use core::ops::Range;

use super::layout::{Block, Layout};
use super::queue::Queue;
use super::serials::GROUP;
use super::{CompactingHeap, State, copy, tables};
use crate::arenas::Refusal;
use crate::sys::os;

/// What a step is charged for a block and for a group of words, so that it is short even if nothing moves.
const VISIT_COST: usize = 128;
const GROUP_COST: usize = 8 * GROUP;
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

    /// Tells the pass of a new block. One that has fallen far behind will start again.
    pub(super) fn announce(&mut self, block: Block) {
        let most = 4 * self.layout.serials.live() + GROUP;
        if let Some(pass) = &mut self.pass
            && (pass.queue.len() > most || pass.queue.offer(block).is_err())
        {
            self.cancel_pass();
        }
    }

    fn cancel_pass(&mut self) {
        if let Some(pass) = self.pass.take() {
            self.loosen(pass.queue.frontier());
        }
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

    /// The lowest block that has not had its turn, with its size.
    fn next(&mut self, layout: &Layout, budget: &mut Budget) -> Result<Option<Block>, Halt> {
        let mut current = self.current.and_then(|serial| layout.get(serial));
        loop {
            let above = match (current, self.queue.peek(layout)) {
                (None, None) => return Ok(None),
                (Some(_), None) => layout.top(),
                (Some(_), Some(Some(above))) => above.offset,
                (_, Some(lowest)) => {
                    budget.spend(VISIT_COST)?;
                    self.queue.pop(lowest);
                    current = current.or(lowest);
                    self.current = current.map(|block| block.serial);
                    continue;
                }
            };
            let end = layout.gaps.before(above).start;
            return Ok(current.map(|block| block.ending_at(end)));
        }
    }
}

impl CompactingHeap {
    /// Moves or releases about `budget` bytes, and says whether another step can do more. A step
    /// always makes progress, so it exceeds the budget if its first block does.
    pub fn compact(&self, budget: usize) -> bool {
        let state = &mut *self.state.borrow_mut();
        if state.pass.is_none() {
            state.pass = state.loose_from.take().map(|frontier| Pass {
                unlisted: 0..state.layout.serials.next(),
                queue: Queue::new(frontier),
                current: None,
                is_lowered: false,
            });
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
        let State { layout, pins, pass: Some(pass), .. } = state else { return Ok(()) };
        pass.list(layout, budget)?;
        while let Some(block) = pass.next(layout, budget)? {
            self.visit(layout, block, pins.contains_key(&block.serial), budget)?;
            pass.current = None;
        }
        if !pass.is_lowered {
            // New blocks are already as low as they can be.
            pass.queue = Queue::new(u32::MAX);
            self.lower_top(layout.address(layout.top()), budget)?;
            pass.is_lowered = true;
        }
        while layout.serials.is_loose() {
            budget.spend(GROUP_COST)?;
            if !layout.serials.squeeze() {
                break;
            }
        }
        layout.shrink_tables();
        tables::shrink(pins);
        Ok(())
    }

    fn visit(
        &self,
        layout: &mut Layout,
        block: Block,
        is_pinned: bool,
        budget: &mut Budget,
    ) -> Result<(), Halt> {
        if block.is_abandoned {
            layout.remove(block)?;
        } else if let Some(offset) = layout.lower_offset(block).filter(|_| !is_pinned) {
            budget.spend(layout.bytes(block.units))?;
            layout.gaps.reserve()?;
            // SAFETY: the block is unpinned, and the gap below it is free.
            unsafe {
                copy(
                    layout.address(block.offset),
                    layout.address(offset),
                    layout.bytes(block.units),
                )
            };
            layout.slide(block, offset);
        } else {
            let gap = layout.addresses(layout.gaps.before(block.offset));
            if gap.len() >= LARGE_GAP {
                self.release(gap);
            }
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
