//! The statistics as text, JSON and Prometheus metrics.

use alloc::string::String;
use core::fmt::{self, Write};

use super::{Report, SizeBand, Stats};
use crate::debug::Bytes;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
    Prometheus,
}

impl Format {
    pub const NAMES: [&str; 3] = ["text", "json", "prometheus"];

    pub fn named(name: &[u8]) -> Option<Self> {
        let index =
            Self::NAMES.iter().position(|known| name.eq_ignore_ascii_case(known.as_bytes()))?;
        Some([Self::Text, Self::Json, Self::Prometheus][index])
    }
}

impl Stats {
    /// Each part of the resident memory: its key, its label and its bytes.
    fn parts(&self) -> [(&'static str, &'static str, u64); 10] {
        [
            ("live", "live blocks", self.live),
            ("holes", "holes between them", self.holes),
            ("caches", "thread caches", self.caches),
            ("returnable", "returnable pages", self.returnable),
            ("tables", "allocator's tables", self.tables),
            ("stacks", "stacks", self.stacks),
            ("code", "code", self.code),
            ("read_only", "read-only data", self.read_only),
            ("data", "data and bss", self.data),
            ("other", "other mappings", self.other),
        ]
    }

    /// The other figures: their key, their meaning and their value.
    fn totals(&self) -> [(&'static str, &'static str, u64); 5] {
        [
            ("resident_bytes", "The resident set size.", self.resident),
            ("allocated_bytes", "The size of the live blocks, resident or not.", self.allocated),
            ("allocated_blocks", "The number of live blocks.", self.blocks),
            ("swapped_bytes", "The part of the process that is in swap.", self.swapped),
            ("limit_bytes", "The heap's limit, or 0.", self.limit),
        ]
    }

    /// The bands that have blocks, each with its largest size.
    fn bands(&self) -> impl Iterator<Item = (u64, SizeBand)> {
        let largest =
            |index: usize| if index + 1 == self.sizes.len() { 1 << 48 } else { 16 << index };
        (0..).map(largest).zip(self.sizes).filter(|(_, band)| band.blocks != 0)
    }

    fn percent(&self, bytes: u64) -> u64 {
        (bytes * 200 / self.resident.max(1)).div_ceil(2)
    }

    /// Names the largest share, unless a quarter or more is waste that the user can act on.
    fn verdict(&self) -> impl fmt::Display {
        let waste = [
            (
                self.holes,
                "holes between live blocks: the heap is fragmented, and `tidemalloc profile` shows whose blocks pin the pages",
            ),
            (
                self.returnable + self.caches,
                "free memory kept for reuse; malloc_trim(0) gives it back",
            ),
        ];
        let rest = [
            (self.live, "live blocks; `tidemalloc profile` shows who holds them"),
            (self.tables, "the allocator's tables and diagnostics"),
            (self.stacks, "the stacks of threads, not the heap"),
            (self.code + self.read_only + self.data, "the program and its libraries, not the heap"),
            (self.other, "mappings that the program made itself, not the heap"),
        ];
        let largest =
            |causes: &[(u64, &'static str)]| causes.iter().copied().max().unwrap_or_default();
        let (waste, rest) = (largest(&waste), largest(&rest));
        let (bytes, cause) = if waste.0 >= rest.0.min(self.resident / 4) { waste } else { rest };
        fmt::from_fn(move |out| {
            write!(out, "{}% of resident memory is {cause}", self.percent(bytes))
        })
    }
}

impl Report {
    pub fn render(&self, format: Format) -> String {
        let mut out = String::new();
        // Writing to a string cannot fail.
        let _ = match format {
            Format::Text => self.text(&mut out),
            Format::Json => self.json(&mut out),
            Format::Prometheus => self.prometheus(&mut out),
        };
        out
    }

    fn text(&self, out: &mut String) -> fmt::Result {
        let stats = &self.stats;
        write!(out, "Process {}: {} resident", self.pid, Bytes(stats.resident))?;
        for (label, bytes) in [("in swap", stats.swapped), ("heap limit", stats.limit)] {
            if bytes != 0 {
                write!(out, ", {} {label}", Bytes(bytes))?;
            }
        }
        writeln!(out)?;
        for (_, label, bytes) in stats.parts() {
            writeln!(out, "  {label:<20}{:>11}{:>5}%", Bytes(bytes), stats.percent(bytes))?;
        }
        let untouched = Bytes(stats.allocated.saturating_sub(stats.live));
        writeln!(
            out,
            "\nLive blocks: {} in {}, of which {untouched} is not resident",
            Bytes(stats.allocated),
            stats.blocks
        )?;
        for (largest, band) in stats.bands() {
            writeln!(
                out,
                "  up to {:<14}{:>11} in {}",
                Bytes(largest),
                Bytes(band.bytes),
                band.blocks
            )?;
        }
        self.allocators.text(out)?;
        writeln!(out, "\nVerdict: {}.", stats.verdict())
    }

    /// One line, so that a series of them is JSON Lines.
    fn json(&self, out: &mut String) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { "," };
        write!(out, r#"{{"version":1,"pid":{}"#, self.pid)?;
        for (key, _, value) in self.stats.totals() {
            write!(out, r#","{key}":{value}"#)?;
        }
        write!(out, r#","parts":{{"#)?;
        for (index, (key, _, bytes)) in self.stats.parts().into_iter().enumerate() {
            write!(out, r#"{}"{key}":{bytes}"#, comma(index))?;
        }
        write!(out, r#"}},"sizes":["#)?;
        for (index, (largest, SizeBand { blocks, bytes })) in self.stats.bands().enumerate() {
            write!(
                out,
                r#"{}{{"up_to":{largest},"blocks":{blocks},"bytes":{bytes}}}"#,
                comma(index)
            )?;
        }
        write!(out, r#"],"allocators":["#)?;
        self.allocators.json(out)?;
        writeln!(out, r#"],"verdict":"{}"}}"#, self.stats.verdict())
    }

    fn prometheus(&self, out: &mut String) -> fmt::Result {
        for (name, help, value) in self.stats.totals() {
            gauge(out, name, help)?;
            writeln!(out, "tidemalloc_{name} {value}")?;
        }
        gauge(out, "part_bytes", "The resident set size by part.")?;
        for (key, _, bytes) in self.stats.parts() {
            writeln!(out, r#"tidemalloc_part_bytes{{part="{key}"}} {bytes}"#)?;
        }
        for (index, name) in ["size_blocks", "size_bytes"].into_iter().enumerate() {
            gauge(
                out,
                name,
                "The live blocks of more than half of up_to bytes, and no more than that.",
            )?;
            for (largest, band) in self.stats.bands() {
                writeln!(
                    out,
                    r#"tidemalloc_{name}{{up_to="{largest}"}} {}"#,
                    [band.blocks, band.bytes][index]
                )?;
            }
        }
        self.allocators.prometheus(out)
    }
}

pub(super) fn gauge(out: &mut String, name: &str, help: &str) -> fmt::Result {
    writeln!(out, "# HELP tidemalloc_{name} {help}\n# TYPE tidemalloc_{name} gauge")
}
