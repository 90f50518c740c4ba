//! A shard's counts. Its lock guards them.
//!
//! One large block is more than a ledger may leave unreported, so each would write the shared
//! totals. Once there are several shards, pages that only swing between used and idle may therefore
//! *drift* from the ledger, by as much as has lately been reused. Fresh pages never do.

use super::shard;
use crate::options;
use crate::pages::ledger::Ledger;
use crate::pages::residence::Claim;
use crate::sys::field::Field;
use crate::tuning::MOST_DRIFT;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most blocks that have been seen live at once, and the most bytes.
static MOST: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

pub(super) struct Books {
    ledger: Ledger,
    /// The idle bytes less those in the ledger, signed, and how large that may be.
    drift: Field<usize>,
    tolerance: Field<usize>,
    /// Live blocks that are not leased, and their bytes.
    live: [Field<usize>; 2],
}

impl Books {
    pub const fn new() -> Self {
        Self {
            ledger: Ledger::new(),
            drift: Field::zero(),
            tolerance: Field::zero(),
            live: [const { Field::zero() }; 2],
        }
    }

    /// Exact under the lock, and a hint without it, as are the next four.
    pub fn idle(&self) -> usize {
        self.ledger.idle().saturating_add_signed(self.drift.get() as isize)
    }

    pub fn live(&self) -> [usize; 2] {
        self.live.each_ref().map(Field::get)
    }

    pub fn has_news(&self) -> bool {
        self.drift.get() | self.tolerance.get() != 0 || self.ledger.has_news()
    }

    pub fn is_worth_purging(&self) -> bool {
        self.drift.get() != 0 || self.ledger.is_worth_purging()
    }

    pub fn reported_idle(&self) -> usize {
        self.ledger.reported_idle()
    }

    pub fn count(&self, blocks: isize, bytes: isize) {
        for (live, change) in self.live.iter().zip([blocks, bytes]) {
            live.update(|live| live.saturating_add_signed(change));
        }
        let is_record =
            |(live, most): (&Field<usize>, &AtomicUsize)| live.get() > most.load(Relaxed);
        if self.live.iter().zip(&MOST).any(is_record) {
            high_water();
        }
    }

    /// Free pages were put to use.
    pub fn claim(&self, claim: Claim) {
        if claim.clean != 0 || !shard::are_several() || options::LIMIT.get() != 0 {
            self.ledger().claim(claim);
        } else {
            self.tolerance.update(|tolerance| (tolerance + claim.total).min(MOST_DRIFT));
            self.shift(claim.total.wrapping_neg());
        }
    }

    /// Pages in use became idle.
    pub fn retire(&self, bytes: usize) {
        self.shift(bytes);
    }

    fn shift(&self, idle: usize) {
        self.drift.update(|drift| drift.wrapping_add(idle));
        if (self.drift.get() as isize).unsigned_abs() > self.tolerance.get() {
            self.ledger();
        }
    }

    /// The ledger, made exact. Drifting has to be earned again.
    pub fn ledger(&self) -> &Ledger {
        self.tolerance.set(0);
        self.catch_up();
        &self.ledger
    }

    /// Tells the ledger of the drift, so that the policy sees a loop go round.
    #[inline(never)]
    pub fn catch_up(&self) {
        let drift = self.drift.get() as isize;
        self.drift.set(0);
        match drift {
            0 => {}
            1.. => self.ledger.retire(drift as usize),
            _ => self.ledger.claim(Claim { total: drift.unsigned_abs(), ..Claim::default() }),
        }
        if shard::are_several() {
            high_water();
        }
    }
}

/// Raises the high-water marks to what is live now, and returns them.
#[inline(never)]
pub(super) fn high_water() -> [usize; 2] {
    core::array::from_fn(|index| {
        let live = shard::all().map(|shard| shard.books.live[index].get()).sum();
        if live > MOST[index].load(Relaxed) {
            MOST[index].fetch_max(live, Relaxed);
        }
        MOST[index].load(Relaxed)
    })
}
