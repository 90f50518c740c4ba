//! The text of the profile, leak and error reports.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{Result, Write};

use tidemalloc::debug::Bytes;
use tidemalloc::debug::format::{Amount, Leak, flag};

use super::Detail;
use super::read::{Measure, Record};
use super::suppressions::Suppressions;
use super::symbols::{Step, Symbols};

pub struct Printer<'a> {
    pub output: &'a mut dyn Write,
    pub symbols: Symbols,
    pub detail: Detail,
}

pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

fn describe(amount: Amount) -> String {
    format!("{} in {}", Bytes(amount.bytes), count(amount.blocks(), "block", "blocks"))
}

fn process(record: &Record) -> String {
    const WIDTH: usize = 60;
    let mut command: String = record.command.chars().take(WIDTH).collect();
    if command.len() < record.command.len() {
        command.push_str("...");
    }
    format!("process {} ({command})", record.header.pid)
}

/// A stack's own amount, and for a leak what is lost with it.
type Row = [Amount; 2];

impl Printer<'_> {
    fn shown_steps(&mut self, record: &Record, stack: u32) -> Vec<Step> {
        let mut steps = self.symbols.steps(record, record.frames(stack));
        steps.truncate(self.detail.depth.into());
        steps
    }

    fn steps(&mut self, steps: &[Step]) -> Result<()> {
        if steps.is_empty() {
            writeln!(self.output, "      (no stack)")?;
        }
        steps.iter().try_for_each(|step| writeln!(self.output, "      {step}"))
    }

    /// Prints the largest rows, merging stacks that would look the same.
    fn table(
        &mut self,
        record: &Record,
        title: &str,
        rows: impl Iterator<Item = (u32, Row)>,
    ) -> Result<()> {
        let mut merged: BTreeMap<Vec<Step>, Row> = BTreeMap::new();
        for (stack, [own, indirect]) in rows.filter(|(_, [own, _])| own.weight > 0) {
            let row = merged.entry(self.shown_steps(record, stack)).or_default();
            row[0] += own;
            row[1] += indirect;
        }
        let whole = |row: &Row| row.iter().copied().sum::<Amount>();
        let mut rows = Vec::from_iter(merged);
        rows.sort_by_key(|(_, row)| Reverse(whole(row).bytes));
        let sum =
            |rows: &[(Vec<Step>, Row)]| rows.iter().map(|(_, row)| whole(row)).sum::<Amount>();
        let total = sum(&rows);
        writeln!(self.output, "\n{title}: {}", describe(total))?;
        let (shown, rest) = rows.split_at(self.detail.top.min(rows.len()));
        for (steps, row @ [own, indirect]) in shown {
            let share = 100.0 * whole(row).bytes as f64 / total.bytes.max(1) as f64;
            write!(self.output, "  {share:5.1}%  {}", describe(*own))?;
            if indirect.weight > 0 {
                write!(self.output, ", holding {} more", describe(*indirect))?;
            }
            writeln!(self.output)?;
            self.steps(steps)?;
        }
        if !rest.is_empty() {
            let sites = count(rest.len() as u64, "other site", "other sites");
            writeln!(self.output, "  and {} from {sites} (see --top)", describe(sum(rest)))?;
        }
        Ok(())
    }

    fn note_truncation(&mut self, record: &Record) -> Result<()> {
        if record.has(flag::TRUNCATED) {
            writeln!(
                self.output,
                "tidemalloc: the record could not grow, so some stacks are missing"
            )?;
        }
        Ok(())
    }

    pub fn profile(&mut self, record: &Record) -> Result<()> {
        let method = match record.header.interval {
            0 => "counting every block".into(),
            interval => format!("estimated from a sample every {}", Bytes(interval)),
        };
        writeln!(self.output, "tidemalloc: heap profile of {}, {method}", process(record))?;
        self.note_truncation(record)?;
        if record.header.interval != 0 && record.sum(Measure::Total).weight == 0 {
            return writeln!(self.output, "It allocated too little for a sample; try --exact.");
        }
        let last = match () {
            _ if record.has(flag::AT_LIMIT) => "Held at the memory limit",
            _ if record.has(flag::EXITED) => "Held at the end",
            _ if record.root.is_some() => "Held now",
            _ => "Held when last recorded",
        };
        for (title, measure) in [
            ("Held at the peak", Measure::Peak),
            (last, Measure::Live),
            ("Allocated in all", Measure::Total),
        ] {
            let rows = record
                .stacks
                .iter()
                .map(|(&name, stack)| (name, [stack.amount(measure), Amount::default()]));
            self.table(record, title, rows)?;
        }
        writeln!(self.output)
    }

    /// Returns whether there were any.
    pub fn errors(&mut self, record: &Record) -> Result<bool> {
        for (error, message) in &record.errors {
            writeln!(
                self.output,
                "\ntidemalloc: error in {}, thread {}\n{message}",
                process(record),
                error.thread
            )?;
            self.note_truncation(record)?;
            for (title, stack) in [
                ("detected", error.detected),
                ("freed", error.freed),
                ("allocated", error.allocated),
            ] {
                if stack != 0 {
                    let steps = self.shown_steps(record, stack);
                    writeln!(self.output, "  {title} at:")?;
                    self.steps(&steps)?;
                }
            }
        }
        Ok(!record.errors.is_empty())
    }

    /// Returns whether there were any that are not suppressed.
    pub fn leaks(
        &mut self,
        record: &Record,
        suppressions: &Suppressions,
        reachable: bool,
    ) -> Result<bool> {
        let mut found = false;
        for (scan, leaks) in &record.scans {
            let mut is_suppressed = |leak: &&Leak| {
                let frames = self.symbols.of_program(record, record.frames(leak.stack as u32));
                frames.iter().any(|&frame| {
                    self.symbols
                        .of_frame(record, frame)
                        .iter()
                        .any(|place| suppressions.matches(place))
                })
            };
            let (suppressed, lost): (Vec<_>, Vec<_>) =
                leaks.iter().filter(|leak| leak.direct.weight > 0).partition(&mut is_suppressed);
            let when = if scan.since == 0 {
                "at exit".into()
            } else {
                format!("since checkpoint {}", scan.since)
            };
            let verdict = if lost.is_empty() { "no leaks" } else { "leaks" };
            write!(self.output, "tidemalloc: {verdict} in {} {when}", process(record))?;
            write!(
                self.output,
                "; {} not freed but reachable",
                describe(leaks.iter().map(|leak| leak.reachable).sum())
            )?;
            if !suppressed.is_empty() {
                let amount =
                    suppressed.iter().flat_map(|leak: &&Leak| [leak.direct, leak.indirect]).sum();
                write!(self.output, "; {} suppressed", describe(amount))?;
            }
            writeln!(self.output)?;
            self.note_truncation(record)?;
            if !lost.is_empty() {
                self.table(
                    record,
                    "Unreachable",
                    lost.iter().map(|leak| (leak.stack as u32, [leak.direct, leak.indirect])),
                )?;
            }
            if reachable {
                self.table(
                    record,
                    "Reachable",
                    leaks
                        .iter()
                        .map(|leak| (leak.stack as u32, [leak.reachable, Amount::default()])),
                )?;
            }
            found |= !lost.is_empty();
        }
        if record.scans.iter().all(|(scan, _)| scan.since != 0) {
            let held = describe(record.sum(Measure::Live));
            let why =
                if record.has(flag::EXITED) { "the scan failed" } else { "it has not called exit" };
            writeln!(
                self.output,
                "tidemalloc: no verdict on {}: {why}; it held {held}",
                process(record)
            )?;
            if reachable {
                let rows = record
                    .stacks
                    .iter()
                    .map(|(&name, stack)| (name, [stack.amount(Measure::Live), Amount::default()]));
                self.table(record, "Not freed", rows)?;
            }
        }
        Ok(found)
    }
}
