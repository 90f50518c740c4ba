//! One pool's count of used and idle bytes, reported to the policy in batches so that threads
//! seldom write a shared line. The pool's lock guards it.

use super::policy::{self, Change};
use super::residence::Claim;
use crate::options;
use crate::sys::field::Field;
use crate::tuning::{EXACT_REPORTS, REPORT_BYTES};

pub struct Ledger {
    idle: Field<usize>,
    reported_idle: Field<usize>,
    /// Since the last report. The first is a signed difference.
    used: Field<usize>,
    clean: Field<usize>,
    refaulted: Field<usize>,
    /// How far the counts may stray before the next report.
    distance: Field<usize>,
    reports: Field<u8>,
    was_rising: Field<bool>,
}

impl Ledger {
    pub const fn new() -> Self {
        Self {
            idle: Field::zero(),
            reported_idle: Field::zero(),
            used: Field::zero(),
            clean: Field::zero(),
            refaulted: Field::zero(),
            distance: Field::zero(),
            reports: Field::zero(),
            was_rising: Field::zero(),
        }
    }

    /// Exact under the lock, and a hint without it.
    #[inline]
    pub fn idle(&self) -> usize {
        self.idle.get()
    }

    /// Whether a purge has work here, if only to correct a report of idle pages since reused.
    #[inline]
    pub fn is_worth_purging(&self) -> bool {
        self.idle() | self.reported_idle.get() != 0
    }

    /// Whether a report would change anything. A hint without the lock.
    pub fn has_news(&self) -> bool {
        self.used.get() != 0 || self.idle() != self.reported_idle.get()
    }

    /// Pages in use became idle.
    #[inline]
    pub fn retire(&self, bytes: usize) {
        self.used.update(|used| used.wrapping_sub(bytes));
        self.receive(bytes);
    }

    /// Free pages were put to use.
    #[inline]
    pub fn claim(&self, claim: Claim) {
        self.used.update(|used| used.wrapping_add(claim.total));
        self.note_faults(claim);
        self.hand_over(claim.total - claim.clean);
        // The limit is checked against the totals, which must therefore never lag behind.
        if options::LIMIT.get() != 0 {
            self.report();
        }
    }

    /// Clean pages became idle, by sharing a huge page with some that are needed.
    pub fn prefault(&self, claim: Claim) {
        policy::note_prefault(claim.clean);
        self.note_faults(Claim { refaulted: 0, ..claim });
        self.receive(claim.clean);
    }

    #[inline]
    fn note_faults(&self, claim: Claim) {
        if claim.clean != 0 {
            self.clean.update(|clean| clean + claim.clean);
            self.refaulted.update(|refaulted| refaulted + claim.refaulted);
        }
    }

    /// Idle pages came from another pool.
    #[inline]
    pub fn receive(&self, bytes: usize) {
        self.idle.update(|idle| idle.wrapping_add(bytes));
        self.report_if_far();
    }

    /// Idle pages went to another pool.
    #[inline]
    pub fn hand_over(&self, bytes: usize) {
        self.receive(bytes.wrapping_neg());
    }

    /// Idle pages went back to the kernel.
    pub fn purged(&self, bytes: usize) {
        self.idle.update(|idle| idle.wrapping_sub(bytes));
        self.report();
        if bytes != 0 {
            policy::note_purge(bytes);
        }
    }

    /// Pages in use went straight back to the kernel.
    pub fn unmapped(&self, bytes: usize) {
        self.used.update(|used| used.wrapping_sub(bytes));
        self.report();
        policy::note_purge(bytes);
    }

    /// The idle pages are out of reach, and must not count against the budget.
    pub fn write_off(&self) {
        self.idle.set(0);
        self.report();
    }

    #[inline]
    fn report_if_far(&self) {
        let idle = self.idle().wrapping_sub(self.reported_idle.get()) as isize;
        let used = self.used.get() as isize;
        if idle.unsigned_abs().max(used.unsigned_abs()) > self.distance.get() {
            self.adapt_and_report(used > idle);
        }
    }

    #[cold]
    fn adapt_and_report(&self, rising: bool) {
        let distance = self.distance.get();
        // Steady growth strands nothing, so only a steady fall needs prompt reports.
        let distance = match (self.was_rising.get(), rising) {
            _ if options::LIMIT.get() != 0 => 0,
            (false, false) => distance / 2,
            (true, true) => distance,
            _ => distance * 2,
        };
        self.reports.update(|reports| reports.saturating_add(1));
        if self.reports.get() > EXACT_REPORTS {
            self.distance.set(distance.clamp(*REPORT_BYTES.start(), *REPORT_BYTES.end()));
        }

        self.was_rising.set(rising);
        self.report();
    }

    pub fn report(&self) {
        let change = Change {
            used: self.used.get() as isize,
            idle: self.idle().wrapping_sub(self.reported_idle.get()) as isize,
            clean: self.clean.get(),
            refaulted: self.refaulted.get(),
        };
        self.reported_idle.set(self.idle());
        [&self.used, &self.clean, &self.refaulted].iter().for_each(|count| count.set(0));
        if change.used != 0 || change.idle != 0 {
            policy::record(change);
        }
    }
}
