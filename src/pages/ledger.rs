//! One pool's count of used and idle bytes, reported to the policy in batches so that threads
//! seldom write a shared line. The pool's lock guards it.
//!
//! Blocks that are freed and replaced leave pages idle for a moment, here and there. Purging those
//! costs a system call and a fault for each, and gains nothing. So a heap earns *slack* by
//! reusing its pages: that many idle bytes are reported as used, and are not purged.

use super::policy::{self, Change, Sweep};
use super::residence::Claim;
use crate::options;
use crate::sys::field::Field;
use crate::tuning::{
    EXACT_REPORTS, LEAST_SLACK_LIMIT, REPORT_BYTES, REPORT_DIVISORS, SLACK_DIVISOR, SLACK_FALL,
    SLACK_PRICE,
};

/// The bytes of blocks, and of the pages that count as used.
#[derive(Clone, Copy)]
pub struct Occupancy {
    pub live: usize,
    pub used: usize,
}

impl Occupancy {
    pub fn reaches(self, bytes: usize, percent: usize) -> bool {
        self.live >= bytes.max(self.used / 100 * percent)
    }
}

/// Zero bytes are a heap's ledger.
pub struct Ledger {
    idle: Field<usize>,
    /// The bytes that may change hands before the next review, and those that have since the last.
    grace: Field<usize>,
    claimed: Field<usize>,
    retired: Field<usize>,
    /// At most this many of the idle bytes are scraps.
    scraps: Field<usize>,
    /// Since the last report. The first two are signed differences, and `used` lags by a review.
    live: Field<usize>,
    used: Field<usize>,
    clean: Field<usize>,
    refaulted: Field<usize>,
    /// The idle bytes last reported as such, as scraps, and as used.
    reported_idle: Field<usize>,
    reported_scraps: Field<usize>,
    reported_slack: Field<usize>,
    /// The sums of all reports.
    total_live: Field<usize>,
    total_used: Field<usize>,
    /// How far the counts may stray before the next report, and how far for the sake of a loop.
    distance: Field<usize>,
    margin: Field<usize>,
    /// The bytes of the pool's spans.
    pub(super) size: Field<usize>,
    slack: Field<usize>,
    /// How far use is below its height, and the bytes of such falls regained since the last sweep.
    fall: Field<usize>,
    regained: Field<usize>,
    reports: Field<u8>,
    was_rising: Field<bool>,
    /// Sweeps do not visit a pool that all threads share, so it earns no slack.
    is_shared: bool,
}

impl Ledger {
    /// For a shared pool.
    pub const fn new() -> Self {
        // SAFETY: integers and flags only.
        Self { is_shared: true, ..unsafe { core::mem::zeroed() } }
    }

    /// Exact under the lock, and a hint without it.
    #[inline]
    pub fn idle(&self) -> usize {
        self.idle.get()
    }

    /// As last reported.
    pub fn occupancy(&self) -> Occupancy {
        let read = |total: &Field<usize>| (total.get() as isize).max(0) as usize;
        Occupancy { live: read(&self.total_live), used: read(&self.total_used) }
    }

    /// The idle bytes that may be purged.
    #[inline]
    pub fn surplus(&self) -> usize {
        self.idle().saturating_sub(self.slack.get())
    }

    /// Whether a purge has work here, if only to correct a report of idle pages since reused.
    #[inline]
    pub fn is_worth_purging(&self) -> bool {
        self.surplus() | self.reported_idle.get() != 0
    }

    /// Its share of the idle total.
    pub fn reported_idle(&self) -> usize {
        self.reported_idle.get()
    }

    /// Whether a report would change anything. A hint without the lock.
    pub fn has_news(&self) -> bool {
        self.news() != (0, 0)
    }

    /// The changes in used and idle bytes since the last report.
    #[inline]
    fn news(&self) -> (isize, isize) {
        let slack = self.idle().min(self.slack.get()).wrapping_sub(self.reported_slack.get());
        let idle = self.surplus().wrapping_sub(self.reported_idle.get());
        let used =
            self.used.get().wrapping_add(self.claimed.get()).wrapping_sub(self.retired.get());
        (used.wrapping_add(slack) as isize, idle as isize)
    }

    /// Pages in use became idle.
    #[inline]
    pub fn retire(&self, bytes: usize) {
        self.retired.update(|retired| retired + bytes);
        self.receive(bytes);
    }

    /// Must come before `retire`.
    #[inline]
    pub fn note_scraps(&self, bytes: usize) {
        self.scraps.update(|scraps| scraps.min(self.idle()) + bytes);
    }

    /// The bytes of blocks have changed. That is reported along with pages.
    #[inline]
    pub fn note_live(&self, change: isize) {
        self.live.update(|live| live.wrapping_add_signed(change));
    }

    /// Counts what has been claimed and retired since the last review.
    fn add_up(&self) {
        let (claimed, retired) = (self.claimed.get(), self.retired.get());
        self.claimed.set(0);
        self.retired.set(0);
        self.used.update(|used| used.wrapping_add(claimed).wrapping_sub(retired));
        let regained = claimed.min(self.fall.get() + retired);
        self.fall.update(|fall| fall + retired - regained);
        if self.fall.get() > self.slack.get() + SLACK_FALL.min(self.size.get() / SLACK_DIVISOR) {
            self.fall.set(0);
            self.slack.set(0);
        } else if regained != 0 && !self.is_shared {
            self.regained.update(|total| total + regained);
            let most = (self.size.get() / SLACK_DIVISOR).max(LEAST_SLACK_LIMIT);
            self.slack.update(|slack| (slack + regained / SLACK_PRICE).min(most));
            policy::start_sweeping();
        }
    }

    /// Whether it may hide idle pages from the policy. A hint without the lock.
    pub fn needs_sweep(&self) -> bool {
        self.slack.get() | self.margin.get() != 0
    }

    /// Keeps only the slack that has been earned again since the last sweep, and reports what a
    /// loop has left.
    pub fn sweep(&self, sweep: Sweep) {
        self.add_up();
        let earned = if sweep == Sweep::AfterSleep { 0 } else { self.regained.get() / SLACK_PRICE };
        self.regained.set(0);
        if earned < self.slack.get() || self.margin.get() != 0 {
            self.slack.update(|slack| slack.min(earned));
            self.report();
        }
    }

    pub fn drop_slack(&self) {
        self.add_up();
        self.slack.set(0);
        self.report();
    }

    /// Free pages were put to use.
    #[inline]
    pub fn claim(&self, claim: Claim) {
        self.claimed.update(|claimed| claimed + claim.total);
        self.note_faults(claim);
        self.idle.update(|idle| idle.wrapping_sub(claim.total - claim.clean));
        self.spend(claim.total);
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
        self.spend(bytes);
    }

    /// Idle pages went to another pool.
    #[inline]
    pub fn hand_over(&self, bytes: usize) {
        self.idle.update(|idle| idle.wrapping_sub(bytes));
        self.spend(bytes);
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

    #[inline(always)]
    fn spend(&self, bytes: usize) {
        match self.grace.get().checked_sub(bytes) {
            Some(left) => self.grace.set(left),
            None => self.review(),
        }
    }

    #[inline(never)]
    fn review(&self) {
        self.add_up();
        let (used, idle) = self.news();
        match self.tolerance().checked_sub(idle.unsigned_abs().max(used.unsigned_abs())) {
            Some(left) => self.grace.set(left),
            None => self.adapt_and_report(used > idle),
        }
    }

    fn tolerance(&self) -> usize {
        self.distance.get().max(self.margin.get())
    }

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
            let size = if options::LIMIT.get() == 0 { self.size.get() } else { 0 };
            let most = if self.is_shared { distance } else { size / REPORT_DIVISORS.0 };
            let distance = distance.min(most).max(size / REPORT_DIVISORS.1);
            self.distance.set(distance.clamp(*REPORT_BYTES.start(), *REPORT_BYTES.end()));
        }

        self.was_rising.set(rising);
        self.report();
    }

    pub fn report(&self) {
        self.add_up();
        self.margin.set(policy::loop_margin());
        self.grace.set(self.tolerance());
        let (used, idle) = self.news();
        let scraps = self.scraps.get().min(self.surplus());
        let change = Change {
            used,
            idle,
            live: self.live.get() as isize,
            scraps: scraps.wrapping_sub(self.reported_scraps.get()) as isize,
            clean: self.clean.get(),
            refaulted: self.refaulted.get(),
        };
        self.reported_scraps.set(scraps);
        self.total_live.update(|total| total.wrapping_add_signed(change.live));
        self.total_used.update(|total| total.wrapping_add_signed(used));

        self.reported_idle.set(self.surplus());
        self.reported_slack.set(self.idle() - self.surplus());
        [&self.used, &self.live, &self.clean, &self.refaulted]
            .iter()
            .for_each(|count| count.set(0));
        if change.used | change.idle | change.live | change.scraps != 0 {
            policy::record(change);
        }
    }
}
