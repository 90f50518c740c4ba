//! Which diagnostics are on. The environment decides once; only sampling can change later.

use alloc::vec::Vec;

use super::kernel;
use crate::options::{Setting, values};
use crate::sys::field::Field;

/// A sample takes some microseconds, so even 1 GiB a second of allocation costs under 1%.
pub const DEFAULT_INTERVAL: usize = 1 << 20;
/// Guarding a block also takes a page fault and two system calls, and interrupts the other threads.
const GUARD_INTERVAL: usize = 4 << 20;
/// The block table keeps a weight in 32 bits.
pub const INTERVAL_LIMIT: usize = 128 << 20;
/// In place of an interval: every block.
pub const ALL: usize = usize::MAX;

pub struct Settings {
    /// Each is 0, an interval or `ALL`.
    pub profile: Field<usize>,
    pub guard: Field<usize>,
    guard_alignment: Field<usize>,
    pub leaks: Field<bool>,
    pub check: Field<bool>,
    pub allows_mismatch: Field<bool>,
    pub stats: Field<bool>,
    /// The `tidemalloc` command will print the reports.
    pub supervised: Field<bool>,

    /// Allocation passes through the hooks. It never stops doing so, as tracked blocks may remain.
    pub on: Field<bool>,
    pub tracks_all: Field<bool>,
    /// The interval of a sampled profile that is running, or 0.
    pub profiling: Field<usize>,
}

pub static SETTINGS: Settings = Settings {
    profile: Field::zero(),
    guard: Field::zero(),
    guard_alignment: Field::zero(),
    leaks: Field::zero(),
    check: Field::zero(),
    allows_mismatch: Field::zero(),
    stats: Field::zero(),
    supervised: Field::zero(),
    on: Field::zero(),
    tracks_all: Field::zero(),
    profiling: Field::zero(),
};

static DIRECTORY: spin::Once<Vec<u8>> = spin::Once::new();

pub const OPTIONS: &[Setting] = &[
    Setting { name: "STATS", apply: |value| switch(&SETTINGS.stats, value) },
    Setting {
        name: "PROFILE",
        apply: |value| {
            let extent = extent(value, DEFAULT_INTERVAL, ("exact", ALL));
            extent
                .map(|it| SETTINGS.profile.set(it))
                .ok_or("on, off, exact, or an interval of up to 128M")
        },
    },
    Setting { name: "LEAKS", apply: |value| switch(&SETTINGS.leaks, value) },
    Setting {
        name: "CHECK",
        apply: |value| {
            let lenient = value.eq_ignore_ascii_case(b"allow-mismatch");
            SETTINGS.allows_mismatch.set(lenient);
            switch(&SETTINGS.check, if lenient { b"on" } else { value })
                .or(Err("on, off or allow-mismatch"))
        },
    },
    Setting {
        name: "GUARD_PAGES",
        apply: |value| {
            let extent = extent(value, ALL, ("sampled", GUARD_INTERVAL));
            extent
                .map(|it| SETTINGS.guard.set(it))
                .ok_or("on, off, sampled, or an interval of up to 128M")
        },
    },
    Setting {
        name: "GUARD_ALIGN",
        apply: |value| {
            let alignment =
                values::size(value).filter(|size| size.is_power_of_two() && *size <= 16);
            alignment.map(|it| SETTINGS.guard_alignment.set(it)).ok_or("1, 2, 4, 8 or 16")
        },
    },
    Setting {
        name: "RECORDS",
        apply: |value| {
            DIRECTORY.call_once(|| absolute(value));
            Ok(())
        },
    },
    Setting { name: "SUPERVISED", apply: |value| switch(&SETTINGS.supervised, value) },
];

fn switch(field: &Field<bool>, value: &[u8]) -> Result<(), &'static str> {
    values::switch(value).map(|on| field.set(on)).ok_or("on or off")
}

fn extent(value: &[u8], when_on: usize, (word, meaning): (&str, usize)) -> Option<usize> {
    match values::switch(value) {
        Some(on) => Some(if on { when_on } else { 0 }),
        None if value.eq_ignore_ascii_case(word.as_bytes()) => Some(meaning),
        None => parse_interval(value),
    }
}

pub fn parse_interval(text: &[u8]) -> Option<usize> {
    values::size(values::bare(text)).filter(|size| (1..=INTERVAL_LIMIT).contains(size))
}

/// Services change directory after they start.
fn absolute(path: &[u8]) -> Vec<u8> {
    if path.starts_with(b"/") {
        return path.into();
    }
    let current = kernel::current_directory().unwrap_or_else(|| b".".into());
    if path.is_empty() { current } else { [&current, &b"/"[..], path].concat() }
}

impl Settings {
    /// Whether blocks are tracked only if they are picked, and the mean distance between those.
    #[inline]
    pub fn interval(&self) -> usize {
        if self.profiling.get() != 0 { self.profiling.get() } else { self.guard.get() }
    }

    /// The logarithm of the least distance between tracked blocks. A wide one keeps the table
    /// small when few blocks are in it, and with guard bytes nearly all are 64 bytes apart anyway.
    #[inline]
    pub fn spacing(&self) -> u32 {
        if self.tracks_all.get() { 5 + u32::from(self.check.get()) } else { 10 }
    }

    pub fn finds_errors(&self) -> bool {
        self.check.get() || self.guard.get() != 0
    }

    /// Whether the record is a file from the start, rather than saved when there is cause.
    pub fn keeps_file(&self) -> bool {
        self.profile.get() != 0
            || self.leaks.get()
            || (self.supervised.get() && self.tracks_all.get())
    }

    pub fn guard_alignment(&self) -> usize {
        if self.guard_alignment.get() == 0 { 16 } else { self.guard_alignment.get() }
    }

    /// The memory that freed blocks may take up.
    #[inline]
    pub fn quarantine(&self) -> usize {
        if self.tracks_all.get() { 16 << 20 } else { 1 << 20 }
    }

    /// Where records go.
    pub fn directory(&self) -> &[u8] {
        DIRECTORY.call_once(|| absolute(b""))
    }
}
