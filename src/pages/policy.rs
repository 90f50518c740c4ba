//! How many idle bytes may stay resident, and when huge pages pay.
//!
//! ```text
//! budget = floor + credit + min(base + allowance + waiting, peak + spare - used)
//! ```
//! - `floor` and `base` follow the bytes in use, so a program that frees its data keeps little.
//! - `credit` covers the rest of fresh huge pages, until the heap grows into them or shrinks.
//!   While there is any, the last term is at least `HUGE_GROWTH_BUDGET`.
//! - `allowance` is what a loop has shown that it needs: a multiple of the bytes faulted in soon after
//!   a purge. Growth past the peak takes from it, and it lapses when use stops swinging.
//! - `waiting` is what a [`teardown`] puts off.
//! - The last term keeps idle pages from raising the peak. `spare` relaxes it for a heap that keeps
//!   faulting on the very pages that this rule purged.
//!
//! The totals are exact sums of reports. The rest is a heuristic that threads update without a
//! lock: a lost update costs a few faults or a late purge.

use super::teardown;
use crate::options;
use crate::sys::clock::now;
use crate::sys::counters::{self, Event};
use crate::sys::field::Field;
use crate::sys::os::HUGE_PAGE;
use crate::tuning::{
    ALLOWANCE_FACTOR, BASE_BUDGET, BUDGET_DIVISOR, HUGE_GROWTH_BUDGET, HUGE_PAGES_FROM,
    LOOP_MARGIN_DIVISOR, PEAK_BUDGET, REPORT_BYTES, SPARE_DIVISOR, TICK_FREES, WATCHFUL_TICK_FREES,
    WINDOW_MILLISECONDS,
};
use core::sync::atomic::{AtomicIsize, Ordering::Relaxed};

#[repr(C, align(128))]
pub struct Totals {
    pub used: AtomicIsize,
    pub idle: AtomicIsize,
    /// The bytes of the arena's blocks, roughly, and the idle bytes that are scraps.
    live: AtomicIsize,
    scraps: AtomicIsize,
}

pub static TOTALS: Totals = Totals {
    used: AtomicIsize::new(0),
    idle: AtomicIsize::new(0),
    live: AtomicIsize::new(0),
    scraps: AtomicIsize::new(0),
};

static PEAK: Field<usize> = Field::zero();
static ALLOWANCE: Field<usize> = Field::zero();
/// When the allowance was last justified, and the least use and the bytes reused since then.
static JUSTIFIED_AT: Field<u64> = Field::zero();
static TROUGH: Field<usize> = Field::zero();
static TRAFFIC: Field<usize> = Field::zero();
/// Bytes purged and not faulted in again, in the window before this one and in this one.
static PURGED: [Field<usize>; 2] = [Field::zero(), Field::zero()];
static WINDOW_START: Field<u64> = Field::zero();
static ACTIVE_AT: Field<u64> = Field::zero();
/// The heaps that there are.
pub static HEAP_COUNT: Field<usize> = Field::zero();
/// Bytes purged only to hold the peak down.
static FORCED: Field<usize> = Field::zero();
/// Bytes of those faulted in again where they were, less the peak's growth.
static SPARE: Field<usize> = Field::zero();
/// The bytes in use once the fresh huge pages are, and those below which that is not expected.
static CREDIT_END: Field<usize> = Field::zero();
static CREDIT_FLOOR: Field<usize> = Field::zero();

/// What every slow path reads, on a line of its own that is seldom written.
#[repr(align(64))]
struct Signals {
    over_budget: Field<bool>,
    has_allowance: Field<bool>,
    /// Some heap may hold memory that only a sweep would free.
    sweeps: Field<bool>,
}

static SIGNALS: Signals =
    Signals { over_budget: Field::zero(), has_allowance: Field::zero(), sweeps: Field::zero() };

/// When the last sweep began and the bytes then in use, and the one in progress, as a [`Sweep`], or 0.
static SWEPT_AT: Field<u64> = Field::zero();
static SWEPT_USE: Field<usize> = Field::zero();
static SWEEP: Field<u8> = Field::zero();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sweep {
    Regular = 1,
    /// The whole program has been quiet for a window.
    AfterSleep,
}

pub struct Change {
    pub used: isize,
    pub idle: isize,
    pub live: isize,
    pub scraps: isize,
    pub clean: usize,
    pub refaulted: usize,
}

/// Bytes of pages that hold blocks, or that a thread is allocating from.
pub fn used() -> usize {
    read(&TOTALS.used)
}

pub fn idle() -> usize {
    read(&TOTALS.idle)
}

fn read(total: &AtomicIsize) -> usize {
    total.load(Relaxed).max(0) as usize
}

pub fn record(change: Change) {
    counters::count(Event::SharedWrite);
    for (total, change) in [
        (&TOTALS.used, change.used),
        (&TOTALS.idle, change.idle),
        (&TOTALS.live, change.live),
        (&TOTALS.scraps, change.scraps),
    ] {
        if change != 0 {
            total.fetch_add(change, Relaxed);
        }
    }
    teardown::observe(read(&TOTALS.live));
    if idle() > BASE_BUDGET {
        start_sweeping();
    }
    tick();

    let used = used();
    if ALLOWANCE.get() | PURGED[0].get() | PURGED[1].get() != 0 {
        let now = now();
        age(now);
        learn(&change, used, now);
    }
    if used > PEAK.get() {
        let growth = used.saturating_sub(PEAK.get());
        [&ALLOWANCE, &SPARE]
            .iter()
            .for_each(|count| count.update(|left| left.saturating_sub(growth)));
        PEAK.set(used);
        if SIGNALS.sweeps.get() && used > SWEPT_USE.get() + SWEPT_USE.get() / 8 + HUGE_PAGE {
            begin_sweep(now());
        }
    }
    if used < CREDIT_FLOOR.get() {
        CREDIT_END.set(0);
        CREDIT_FLOOR.set(0);
    }
    signal();
}

fn learn(change: &Change, used: usize, now: u64) {
    let take = |from: &Field<usize>, most: usize| {
        let taken = from.get().min(most);
        from.update(|left| left.saturating_sub(taken));
        taken
    };
    let older = take(&PURGED[0], change.clean);
    let needed_again = older + take(&PURGED[1], change.clean - older);
    let was_empty = ALLOWANCE.get() == 0;
    ALLOWANCE.update(|allowance| (allowance + ALLOWANCE_FACTOR * needed_again).min(2 * PEAK.get()));
    // Faults elsewhere may only mean that the heap has moved on, so they earn little.
    let (in_place, elsewhere) = (take(&FORCED, change.refaulted), take(&FORCED, needed_again));
    let modest = (SPARE.get() + elsewhere).min((PEAK.get() / 16).max(HUGE_PAGE));
    SPARE
        .update(|spare| (spare.max(modest) + in_place).min(HUGE_PAGE + PEAK.get() / SPARE_DIVISOR));
    TRAFFIC.update(|traffic| traffic.saturating_add(change.used.max(0) as usize));
    TROUGH.update(|trough| trough.min(used));
    if was_empty || used.saturating_sub(TROUGH.get()) >= ALLOWANCE.get() / 4 {
        justify(now);
    }
    ACTIVE_AT.set(now);
}

fn justify(now: u64) {
    JUSTIFIED_AT.set(now);
    TROUGH.set(used());
    TRAFFIC.set(0);
}

/// Forgets purges, and lets the allowance lapse, as time passes.
fn age(now: u64) {
    let past = |moment: &Field<u64>| now.saturating_sub(moment.get()) > WINDOW_MILLISECONDS;
    let slept = past(&ACTIVE_AT);
    if ALLOWANCE.get() != 0 && past(&JUSTIFIED_AT) {
        // Threads out of step hide each other's swings, but not their traffic.
        let busy = !slept && TRAFFIC.get() / 4 >= ALLOWANCE.get();
        ALLOWANCE.update(|allowance| if busy { allowance - allowance / 4 } else { 0 });
        justify(now);
    }
    if past(&WINDOW_START) {
        let stale = slept || now - WINDOW_START.get().min(now) > 2 * WINDOW_MILLISECONDS;
        PURGED[0].set(if stale { 0 } else { PURGED[1].get() });
        PURGED[1].set(0);
        FORCED.set(0);
        WINDOW_START.set(now);
        if ALLOWANCE.get() | PURGED[0].get() == 0 {
            PEAK.set(used());
            SPARE.set(0);
        }
    }
}

pub fn note_purge(bytes: usize) {
    let now = now();
    age(now);
    PURGED[1].update(|purged| purged.saturating_add(bytes));
    crate::sys::tls::block().has_purged.set(true);
    ACTIVE_AT.set(now);
    if base() + ALLOWANCE.get() > below_peak() {
        FORCED.update(|forced| forced.saturating_add(bytes));
    }
}

pub fn note_prefault(bytes: usize) {
    let used = used();
    CREDIT_END.update(|end| (end.max(used) + bytes).min(used + HUGE_PAGE + used / 16));
    CREDIT_FLOOR.set(used.saturating_sub(BASE_BUDGET + used / 16));
}

/// The program asked for its memory back, so nothing is held for loops any more.
pub fn forget() {
    [&ALLOWANCE, &PURGED[0], &PURGED[1], &CREDIT_END, &SPARE].iter().for_each(|count| count.set(0));
    PEAK.set(used());
    signal();
}

fn base() -> usize {
    BASE_BUDGET - PEAK_BUDGET + used() / BUDGET_DIVISOR / 4 * 3
}

fn floor() -> usize {
    PEAK_BUDGET + used() / BUDGET_DIVISOR / 4
}

fn below_peak() -> usize {
    (PEAK.get() + SPARE.get()).saturating_sub(used())
}

/// The limit, less a share for our tables and for what heaps have not reported yet.
fn usable_limit() -> Option<usize> {
    Some(options::LIMIT.get()).filter(|&limit| limit != 0).map(|limit| limit - limit / 48)
}

fn budget() -> usize {
    let waiting = teardown::tolerance(read(&TOTALS.live), read(&TOTALS.scraps));
    let held = (base() + ALLOWANCE.get() + waiting).min(below_peak());
    let budget = match CREDIT_END.get() {
        _ if options::PURGE_OFF.get() => usize::MAX,
        0 => floor() + held,
        end => {
            let credit = end.saturating_sub(used()).min(HUGE_PAGE + used() / 16);
            floor() + credit + held.max(HUGE_GROWTH_BUDGET)
        }
    };
    usable_limit().map_or(budget, |limit| budget.min(limit.saturating_sub(used())))
}

/// What each pool may leave unreported while pages are held for a loop in any case. Its rounds then
/// write the totals a few times, rather than for every slab.
pub fn loop_margin() -> usize {
    if !SIGNALS.has_allowance.get() || options::LIMIT.get() != 0 {
        return 0;
    }
    (ALLOWANCE.get() / LOOP_MARGIN_DIVISOR / HEAP_COUNT.get().max(1)).min(*REPORT_BYTES.end())
}

/// Whether the budget would have room for `bytes` that are about to be freed.
pub fn could_keep(bytes: usize) -> bool {
    options::PURGE_OFF.get()
        || bytes <= 2 * (BASE_BUDGET + used() / BUDGET_DIVISOR + ALLOWANCE.get())
}

/// Bytes to purge now. It overshoots, so that purges come in batches.
pub fn excess() -> usize {
    match idle().saturating_sub(budget()) {
        0 => 0,
        over => (over + PEAK_BUDGET / 2).min(idle()),
    }
}

pub fn signal() {
    let work = excess() + usize::from(SWEEP.get());
    let flags = [(&SIGNALS.over_budget, work), (&SIGNALS.has_allowance, ALLOWANCE.get())];
    for (flag, amount) in flags {
        if flag.get() != (amount != 0) {
            flag.set(amount != 0);
        }
    }
}

#[inline(always)]
pub fn is_over_budget() -> bool {
    SIGNALS.over_budget.get()
}

/// Lets time pass. There is no background thread, so the program's own calls drive this.
#[inline]
pub fn tick() {
    if SIGNALS.has_allowance.get() || SIGNALS.sweeps.get() {
        let now = now();
        if now.saturating_sub(SWEPT_AT.get()) > WINDOW_MILLISECONDS / 2 {
            begin_sweep(now);
        }
    }
}

#[cold]
fn begin_sweep(now: u64) {
    let slept = now.saturating_sub(SWEPT_AT.get()) > WINDOW_MILLISECONDS;
    SWEPT_AT.set(now);
    SWEPT_USE.set(used());
    teardown::review(read(&TOTALS.live), slept);
    SWEEP.set(if slept { Sweep::AfterSleep } else { Sweep::Regular } as u8);
    age(now);
    signal();
}

/// Until some heap needs sweeps, the program does not pay for the clock.
#[inline]
pub fn start_sweeping() {
    if !SIGNALS.sweeps.get() {
        SWEPT_AT.set(now());
        SIGNALS.sweeps.set(true);
    }
}

/// The sweep in progress. It counts as being over budget, so that slow paths attend to it.
pub fn sweep() -> Option<Sweep> {
    [Sweep::Regular, Sweep::AfterSleep].into_iter().find(|&sweep| sweep as u8 == SWEEP.get())
}

pub fn end_sweep() {
    SWEEP.set(0);
}

/// Frees that a thread may make before its next `tick`.
#[inline]
pub fn patience() -> u32 {
    match (is_over_budget(), SIGNALS.has_allowance.get()) {
        (true, _) => 1,
        (false, true) => WATCHFUL_TICK_FREES,
        (false, false) => TICK_FREES,
    }
}

/// Whether `more` bytes in use would pass the limit.
#[inline]
pub fn exceeds_limit(more: usize) -> bool {
    usable_limit().is_some_and(|limit| used().saturating_add(more) > limit)
}

pub fn huge_pages_allowed() -> bool {
    // With larger base pages a huge page is 32 MiB or more, and faults are few anyway.
    !options::HUGE_PAGES_OFF.get() && crate::sys::os::page_size() == 4096
}

pub fn huge_pages_pay() -> bool {
    huge_pages_allowed() && used() >= HUGE_PAGES_FROM && !exceeds_limit(2 * HUGE_PAGE)
}
