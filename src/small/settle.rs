//! What follows when a slab's countdown ends: listing it, noticing its free pages, releasing it.
//!
//! A slab has two countdowns, one for its owner's frees and one for other threads'. Whoever settles
//! it sets both. The store to the owner's can be lost to a racing free, which only delays a look.

use super::countdown::Reading;
use super::heap::{Locked, SmallHeap};
use super::nursery;
use super::slab::{Slab, Slot, State};
use super::survey::{Depth, Survey, count_free, survey};
use crate::pages::custody::Guarded;
use crate::pages::policy;
use crate::pages::residence::{UNIT, bytes_of};
use crate::sys::clock;
use crate::tuning::{
    CHURN_BYTES, DROP_CURSORS_AGAIN_BYTES, DROP_CURSORS_BYTES, PROMOTION_HEAT, TICK_FREES,
    WINDOW_MILLISECONDS,
};

/// Why a slab is being settled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    /// A countdown ended.
    Quick,
    /// Its owner has freed into it, and so may seal it.
    ByOwner,
    /// Every free page is wanted.
    Thorough,
}

impl SmallHeap {
    /// Frees a live slot of this thread's own slab, which is sealed or whose countdown is due.
    /// False if another heap has taken the slab, or if this one is frozen.
    pub fn free_and_settle(&'static self, slab: Slab, slot: Slot) -> bool {
        let Some(heap) = self.lock().filter(|_| slab.slab_home.get() == self.identity()) else {
            return false;
        };
        let (word, bit) = slab.word_and_bit(slot);
        let Some(bits) = word.with_freed(bit) else { return false };
        let class = slab.class();
        let is_metered = slab.state() == State::Current && self.pause_meter(class);
        word.commit(bits);
        slab.freed_locally.set(true);
        if slab.state() == State::Current {
            heap.tick(slab);
            if is_metered {
                self.resume_meter(class);
            }
        } else if slab.is_sealed() {
            heap.reopen(slab);
        } else {
            heap.settle(slab, Look::ByOwner);
        }
        if heap.is_time_to_drop_cursors() {
            heap.drop_cursors(true);
        }
        true
    }
}

impl Slab {
    pub(super) fn arm_tick(self, frees: u32) {
        self.countdown.set(frees);
        self.armed.set(frees as u16);
    }
}

impl Locked {
    /// The owner's periodic look at its current slab.
    fn tick(&self, slab: Slab) {
        let mut interval = TICK_FREES;
        if slab.extent.get() as usize > 2 * UNIT {
            let live = slab.slot_count().saturating_sub(count_free(slab, |word| word.free_bits()));
            let noted = usize::from(slab.live.get());
            // Look again soon while it is being emptied, and less and less often otherwise.
            if live < noted - noted / 4 {
                self.note_live(slab, live);
                let emptied_at = &self.classes[slab.class().index()].emptied_at;
                let now = (clock::now() / WINDOW_MILLISECONDS) as u8 | 1 << 7;
                let is_loop = now.wrapping_sub(emptied_at.get()) < 2;
                if live == 0 && !is_loop {
                    emptied_at.set(now);
                    return self.give_up_emptied(slab);
                } else if !is_loop || live * slab.size() > UNIT {
                    interval = (live as u32 / 2).max(1);
                }
            } else {
                interval = (2 * u32::from(slab.armed.get())).max(live as u32 / 2).max(1);
            }
        }
        policy::tick();
        slab.arm_tick(interval.min(policy::patience()));
        if slab.is_cell.get() && self.is_among_first.get() {
            self.classes[slab.class().index()].heat.set(PROMOTION_HEAT);
            self.drop_cursor(slab);
        }
    }

    /// A job has freed all that it took, so the class starts over in the nursery.
    fn give_up_emptied(&self, slab: Slab) {
        let class = &self.classes[slab.class().index()];
        self.drop_cursor(slab);
        if class.slabs.get() == 0 {
            class.heat.set(0);
        }
        self.holdings().ledger.report();
    }

    pub(super) fn note_live(&self, slab: Slab, live: usize) {
        let before = usize::from(slab.live.get()) * slab.size();
        self.net_freed.update(|net| (net + before).saturating_sub(live * slab.size()));
        self.freed_since_recount.update(|freed| freed + before.saturating_sub(live * slab.size()));
        self.net_when_dropped.update(|least| least.min(self.net_freed.get()));
        self.holdings().ledger.note_live((live * slab.size()) as isize - before as isize);
        slab.live.set(live as u16);
    }

    /// Whether so much has been freed that the heap's thread may be done, and go to sleep.
    #[inline]
    pub(super) fn is_time_to_drop_cursors(&self) -> bool {
        let freed = self.net_freed.get() - self.net_when_dropped.get();
        if freed < DROP_CURSORS_BYTES {
            return false;
        }
        let now = clock::now();
        let again = now.saturating_sub(self.dropped_at.get()) < WINDOW_MILLISECONDS;
        let is_due = !again || freed >= DROP_CURSORS_AGAIN_BYTES;
        if is_due {
            self.dropped_at.set(now);
            self.net_when_dropped.set(self.net_freed.get());
        }
        is_due
    }

    /// Needs the owner's rights. Slabs of a single page may `keep_little`.
    pub(super) fn drop_cursors(&self, keep_little: bool) {
        let mut active = self.active.get();
        while active != 0 {
            let current = self.classes[active.trailing_zeros() as usize].current.get();
            active &= active - 1;
            if let Some(span) =
                current.filter(|span| !keep_little || span.extent.get() as usize > UNIT)
            {
                self.drop_cursor(Slab(span));
            }
        }
        self.net_when_dropped.set(self.net_freed.get());
    }

    pub(super) fn drop_cursor(&self, slab: Slab) {
        self.leave(slab);
        // With no cursor it is most likely to be emptied, or left to other heaps.
        if !slab.is_cell.get() {
            slab.owner.set(0);
        }
        self.settle(slab, Look::Thorough);
    }

    /// Takes the cursor off its slab.
    pub(super) fn leave(&self, slab: Slab) {
        let index = slab.class().index();
        self.pause_meter(slab.class());
        self.cursors.all[index].clear();
        self.classes[index].current.set(None);
        self.active.update(|active| active & !(1 << index));
        slab.set_state(State::Full);
        if slab.countdown.get() != slab.armed.get().into() {
            slab.freed_locally.set(true);
        }
    }

    /// Takes the cursor off a slab with few free slots, which is listed again once it has more.
    /// `before` is from before they were counted.
    pub(super) fn retire_exhausted(&self, slab: Slab, before: Reading) {
        self.leave(slab);
        // Blocks that their allocator does not free are handed off, and the slab may follow them.
        if !slab.freed_locally.get() && !slab.is_cell.get() {
            slab.owner.set(0);
        }
        // Frees are more spread out in time when others make them, so more are awaited.
        let share = if slab.is_sealed() { 4 } else { 8 };
        if !arm(slab, slab.slot_count() / share, before)
            || slab.slot_count() < 2 * share
            || slab.is_cell.get()
        {
            self.settle(slab, Look::Quick);
        }
    }

    fn reopen(&self, slab: Slab) {
        let listed = slab.state() == State::Listed;
        if listed {
            self.unlist(slab);
        }
        slab.owner.set(self.identity());
        if listed || slab.has_remote_frees() || slab.slot_count() < 16 {
            self.settle(slab, Look::ByOwner);
        } else {
            slab.countdown.set(slab.slot_count() as u32 / 8);
        }
    }

    /// Acts on what has been freed in `slab`, and sets its countdowns. Any thread may do this.
    pub(super) fn settle(&self, slab: Slab, look: Look) {
        let thorough = look == Look::Thorough;
        loop {
            let before = slab.awaited().read();
            let is_current = slab.state() == State::Current;
            if is_current && self.abandoned.get() {
                return self.drop_cursor(slab);
            }
            let found = if is_current {
                // Slots that the cursor has yet to hand out will never be freed, so look sooner.
                let out =
                    slab.slot_count().saturating_sub(count_free(slab, |word| word.free_bits()));
                let depth = if thorough || out == 0 { Depth::Pages } else { Depth::PagesIfSparse };
                let found = survey(slab, depth, |word| word.remote_bits());
                Survey { step: if out == 0 { found.step } else { found.step.min(out) }, ..found }
            } else {
                let depth = match self.net_freed.get() {
                    _ if thorough => Depth::Pages,
                    ..CHURN_BYTES => Depth::Count,
                    _ => Depth::PagesIfSparse,
                };
                survey(slab, depth, |word| word.free_bits())
            };
            if found.free_pages != 0 {
                slab.used_pages.update(|used| used & !found.free_pages);
                slab.page_word().retire(found.free_pages.into());
                self.holdings().retired(slab.0, bytes_of(found.free_pages.into()));
            }
            if !is_current {
                self.note_live(slab, found.live);
                let class = &self.classes[slab.class().index()];
                let is_only_cell =
                    slab.is_cell.get() && !class.is_promoted() && class.cells.get() == 1;
                if found.live == 0 && (!is_only_cell || thorough) {
                    return self.release(slab);
                }
                // Its next free is likely to take the lock anyway, so sealing costs little, and lets
                // other heaps use the slab if this thread goes to sleep.
                let used = bytes_of(slab.used_pages.get().into());
                let is_sparse = !slab.is_cell.get() && 2 * used < slab.extent.get() as usize;
                if look == Look::ByOwner && (found.step == 1 || found.live <= 2) && is_sparse {
                    self.seal(slab);
                }
                let is_outgrown = slab.is_cell.get() && class.is_promoted();
                // One that has no free slot may still be extended, by this thread or the next.
                if slab.state() == State::Full && found.live < slab.capacity() && !is_outgrown {
                    self.list(slab);
                }
            }
            // A full slab is listed at its next free, however long its pages stay in use.
            let is_full = slab.state() == State::Full && found.live == slab.slot_count();
            let step = if is_full { slab.slot_count() / 8 } else { found.step };
            if arm(slab, step, before) {
                return;
            }
        }
    }

    fn seal(&self, slab: Slab) {
        if slab.state() == State::Listed {
            self.unlist(slab);
        }
        slab.owner.set(0);
    }

    fn release(&self, slab: Slab) {
        if slab.state() == State::Listed {
            self.unlist(slab);
        }
        self.count(slab, -1);
        slab.clear();
        if slab.is_cell.get() {
            nursery::give(slab);
        } else {
            self.put_aside(slab);
        }
    }

    /// Settles every slab that is known to have free slots, and gives up the spares.
    pub(super) fn settle_all(&self, look: Look) {
        for class in &self.classes {
            let slabs = class.open.iter().chain(class.sealed.iter()).chain(class.current.get());
            slabs.for_each(|span| self.settle(Slab(span), look));
        }
        self.give_up_spares();
    }

    /// Gives up all that can be, short of surveying every slab. Needs the owner's rights.
    pub(super) fn shed(&self) {
        self.drop_cursors(false);
        for class in self.classes.iter().filter(|class| class.cells.get() != 0) {
            let cells = class.open.iter().take(16).filter(|span| span.is_cell.get());
            cells.for_each(|span| self.settle(Slab(span), Look::Thorough));
        }
        self.give_up_spares();
    }
}

/// Makes `step` more frees end a countdown. `before` is the remote one as it was before the bitmap
/// was read. False if that many remote frees have arrived since.
fn arm(slab: Slab, step: usize, before: Reading) -> bool {
    let is_current = slab.state() == State::Current;
    // Where both kinds of free occur, one of them makes up at least half of the step.
    let shared = slab.has_remote_frees() && !slab.is_sealed() && !is_current;
    let step = if shared { step.div_ceil(2) } else { step }.max(1);
    if !is_current {
        slab.countdown.set(step as u32);
    }
    // The first remote free finds the owner's countdown set for its frees alone.
    let remote_step = if slab.has_remote_frees() || slab.is_sealed() { step } else { 1 };
    slab.awaited().arm(before, remote_step)
}
