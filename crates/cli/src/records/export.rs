//! Profiles in other tools' formats.

mod pprof;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use inferno::flamegraph::{self, color::BasicPalette};

use super::output;
use super::read::{Measure, Record};
use super::symbols::Symbols;
use super::text::Printer;

#[derive(clap::Args, Default)]
pub struct Exports {
    /// Write a flame graph, an SVG file for any browser
    #[arg(long, value_name = "FILE", alias = "flamegraph")]
    flame_graph: Option<PathBuf>,

    /// Write folded stacks, the input of other flame graph tools
    #[arg(long, value_name = "FILE")]
    folded: Option<PathBuf>,

    /// Write a gzipped pprof profile that holds every measure
    #[arg(long, value_name = "FILE")]
    pprof: Option<PathBuf>,

    /// What the flame graph and folded stacks show, and pprof shows first
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    measure: Measure,
}

type Render = fn(&Record, Measure, &mut Symbols) -> Result<Vec<u8>>;

impl Exports {
    fn wanted(&self) -> impl Iterator<Item = (&Path, Render)> {
        let all: [(_, Render); 3] = [
            (&self.flame_graph, flame_graph),
            (&self.folded, folded),
            (&self.pprof, pprof::render),
        ];
        all.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }

    pub fn check(&self) -> Result<()> {
        self.wanted().try_for_each(|(path, _)| output::check(path))
    }

    /// The first record gets the names as they were given, and the others get numbered ones.
    pub fn write(&self, records: &[&Record], printer: &mut Printer) -> Result<()> {
        for (path, render) in self.wanted() {
            if records.is_empty() {
                writeln!(
                    printer.output,
                    "tidemalloc: did not write {path:?}: there is no profile"
                )?;
            }
            for (index, record) in records.iter().enumerate() {
                let mut name = path.file_prefix().unwrap_or_default().to_owned();
                let extensions = path.file_name().unwrap_or_default().to_string_lossy()
                    [name.to_string_lossy().len()..]
                    .to_owned();
                name.push(format!("-{}{extensions}", index + 1));
                let path = if index == 0 { path.into() } else { path.with_file_name(name) };
                output::write(&path, &render(record, self.measure, &mut printer.symbols)?)?;
                writeln!(
                    printer.output,
                    "tidemalloc: wrote {path:?} for process {}",
                    record.header.pid
                )?;
            }
        }
        Ok(())
    }
}

fn folded(record: &Record, measure: Measure, symbols: &mut Symbols) -> Result<Vec<u8>> {
    let mut lines: BTreeMap<String, u64> = BTreeMap::new();
    for stack in record.stacks.values().filter(|stack| stack.amount(measure).bytes > 0) {
        // The format has no escape for its separator.
        let steps = symbols.steps(record, &stack.frames);
        let names: Vec<_> =
            steps.iter().rev().map(|step| step.place.name().replace(';', ",")).collect();
        let bytes = lines
            .entry(if names.is_empty() { "(no stack)".into() } else { names.join(";") })
            .or_default();
        *bytes = bytes.saturating_add(stack.amount(measure).bytes);
    }
    Ok(lines.iter().flat_map(|(names, bytes)| format!("{names} {bytes}\n").into_bytes()).collect())
}

fn flame_graph(record: &Record, measure: Measure, symbols: &mut Symbols) -> Result<Vec<u8>> {
    let mut options = flamegraph::Options::default();
    options.title =
        ["Heap at the peak", "Heap still held", "All allocations"][measure as usize].into();
    options.subtitle = Some(record.command.chars().take(120).collect());
    options.count_name = "bytes".into();
    options.colors = flamegraph::Palette::Basic(BasicPalette::Mem);
    options.hash = true;
    let mut lines = String::from_utf8(folded(record, measure, symbols)?)?;
    if lines.is_empty() {
        // A graph needs a width.
        (lines, options.factor) = ("(nothing) 1".into(), 0.0);
    }
    let mut graph = Vec::new();
    flamegraph::from_lines(&mut options, lines.lines(), &mut graph)?;
    Ok(graph)
}
