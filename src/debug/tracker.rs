//! Everything that the diagnostics remember, behind one lock.

use core::mem;

use super::check::Quarantine;
use super::format::{Amount, flag};
use super::guard::Slots;
use super::lock::{ForkLock, Name};
use super::record::{Record, StackId};
use super::registers::Start;
use super::settings::SETTINGS;
use super::table::{Block, Table};
use super::unwind::{self, Lane};
use crate::sys::report::fatal;

pub struct Tracker {
    pub record: Record,
    pub table: Table,
    pub quarantine: Quarantine,
    pub slots: Slots,
    pub checkpoints: u32,
    pub met_limit: bool,
    live_bytes: u64,
    peak_bytes: u64,
}

static TRACKER: ForkLock<Option<Tracker>> = ForkLock::new(Name::Tracker, None);

#[inline]
pub fn with<R>(action: impl FnOnce(&mut Tracker) -> R) -> R {
    let mut held = TRACKER.lock();
    if held.first_in_process {
        begin_process(&mut held);
    }
    match &mut *held {
        Some(tracker) => action(tracker),
        None => fatal(format_args!("no address space for diagnostics, which reserve 1 GiB")),
    }
}

/// Like `with`, and also records the call stack from `start`.
#[inline]
pub fn with_stack<R>(
    start: &Start,
    lane: Lane,
    action: impl FnOnce(&mut Tracker, StackId) -> R,
) -> R {
    unwind::with_walk(start, lane, |walker| {
        with(|tracker| {
            let stack = walker.intern(&mut tracker.record);
            action(tracker, stack)
        })
    })
}

#[cold]
#[inline(never)]
fn begin_process(tracker: &mut Option<Tracker>) {
    *tracker = match tracker.take() {
        Some(inherited) => inherited.adopt(),
        None => Record::new().map(Tracker::new),
    };
    if let Some(tracker) = tracker
        && SETTINGS.on.get()
        && SETTINGS.keeps_file()
    {
        tracker.record.move_to_file(SETTINGS.directory());
    }
}

impl Tracker {
    fn new(mut record: Record) -> Self {
        let header = record.header();
        header.interval = if SETTINGS.tracks_all.get() { 0 } else { SETTINGS.interval() as u64 };
        for (on, flag) in [
            (SETTINGS.profile.get() != 0, flag::PROFILE),
            (SETTINGS.leaks.get(), flag::LEAKS),
            (SETTINGS.finds_errors(), flag::CHECK),
        ] {
            header.flags |= if on { flag } else { 0 };
        }
        let (table, quarantine, slots) = (Table, Quarantine::default(), Slots::default());
        Self {
            record,
            table,
            quarantine,
            slots,
            checkpoints: 0,
            met_limit: false,
            live_bytes: 0,
            peak_bytes: 0,
        }
    }

    /// Takes over in a forked child. Another thread may have been changing anything but the table,
    /// so the rest is rebuilt from that.
    fn adopt(mut self) -> Option<Self> {
        self.record.disown()?;
        mem::forget((mem::take(&mut self.slots), mem::take(&mut self.quarantine)));
        (self.live_bytes, self.peak_bytes, self.met_limit) = (0, 0, false);
        for block in Table.blocks() {
            match block.freed {
                None => self.count_allocated(&block),
                Some(_) => self.quarantine.push(&block),
            }
        }
        Some(self)
    }

    /// The counts of `stack`, made ready for a change.
    fn counts(&mut self, stack: StackId) -> &mut super::format::Stack {
        let peaks = self.record.header().peaks;
        let counts = self.record.stack(stack);
        if counts.peaks != peaks {
            (counts.saved, counts.peaks) = (counts.live, peaks);
        }
        counts
    }

    #[inline(always)]
    pub fn insert(&mut self, block: Block) {
        if self.table.set(&block).is_none() {
            fatal(format_args!("no memory for diagnostics"));
        }
        self.count_allocated(&block);
    }

    #[inline(always)]
    fn count_allocated(&mut self, block: &Block) {
        let amount = Amount::new(block.size, block.weight);
        let counts = self.counts(block.allocated);
        counts.live += amount;
        counts.total += amount;
        self.live_bytes += amount.bytes;
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.record.header().peaks += 1;
        }
    }

    pub fn count_freed(&mut self, block: &Block) {
        let amount = Amount::new(block.size, block.weight);
        self.counts(block.allocated).live -= amount;
        self.live_bytes -= amount.bytes;
    }
}
