//! From the records that programs write to the reports that people read.

mod export;
mod output;
mod read;
mod session;
mod suppressions;
mod symbols;
mod text;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use tidemalloc::debug::format::flag;

pub use export::Exports;
pub use read::{Record, printable};
pub use session::Session;
use suppressions::Suppressions;
use symbols::Symbols;
use text::Printer;

/// How much of a report to print.
#[derive(clap::Args, Clone, Copy)]
pub struct Detail {
    /// List this many call sites in each table
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    pub top: usize,

    /// Show this many frames of each stack
    #[arg(long, value_name = "COUNT", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    pub depth: u16,
}

#[derive(clap::Args, Default)]
pub struct LeakOptions {
    /// Ignore the leaks that this file names, one `leak:PATTERN` a line (may be repeated)
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,

    /// Also list the blocks that were not freed but are still reachable
    #[arg(long)]
    reachable: bool,
}

/// The options that only some kinds of record have a use for.
#[derive(clap::Args, Default)]
pub struct Extras {
    #[command(flatten)]
    pub exports: Exports,

    #[command(flatten)]
    pub leaks: LeakOptions,
}

/// What to make of a set of records.
pub struct Report {
    detail: Detail,
    suppressions: Suppressions,
    reachable: bool,
    exports: Exports,
}

impl Report {
    /// Refuses bad options now, before a long run is wasted on them.
    pub fn new(detail: Detail, Extras { exports, leaks }: Extras) -> Result<Self> {
        exports.check()?;
        let suppressions = Suppressions::load(&leaks.suppressions)?;
        Ok(Self { detail, suppressions, reachable: leaks.reachable, exports })
    }

    /// Prints what each process recorded, and returns whether any had an error or a leak.
    pub fn write(&self, records: &[Record], output: &mut dyn Write) -> Result<bool> {
        let mut printer = Printer { output, symbols: Symbols::default(), detail: self.detail };
        let with = |flag| records.iter().filter(move |record| record.has(flag));

        // The shells and tools around a program are seldom what the user is after.
        let mut profiles: Vec<_> = with(flag::PROFILE).collect();
        profiles.sort_by_key(|record| std::cmp::Reverse(record.peak_bytes()));
        let (count, largest) =
            (profiles.len(), profiles.first().map_or(0, |first| first.peak_bytes()));
        profiles
            .retain(|record| record.peak_bytes() >= largest / 100 && (largest > 0 || count == 1));
        for record in &profiles {
            printer.profile(record)?;
        }
        if count > profiles.len() {
            let omitted = text::count((count - profiles.len()) as u64, "process", "processes");
            writeln!(printer.output, "tidemalloc: not shown: {omitted} with next to no heap")?;
        }
        self.exports.write(&profiles, &mut printer)?;

        let mut found = false;
        for record in records {
            found |= printer.errors(record)?;
        }
        if !found && with(flag::CHECK).count() > 0 {
            let checked = text::count(with(flag::CHECK).count() as u64, "process", "processes");
            writeln!(printer.output, "tidemalloc: no heap errors in {checked}")?;
        }
        for record in with(flag::LEAKS) {
            found |= printer.leaks(record, &self.suppressions, self.reachable)?;
        }
        for warning in printer.symbols.warnings {
            writeln!(printer.output, "tidemalloc: {warning}")?;
        }
        Ok(found)
    }
}
