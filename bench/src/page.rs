//! The generated part of docs/benchmarks.md.

use std::fs;
use std::thread::available_parallelism;

use anyhow::{Context, Result};

use crate::charts;
use crate::results::Results;
use crate::workload::bench_path;

const BEGIN: &str = "<!-- Begin: written by scripts/bench --write-docs -->";
const END: &str = "<!-- End: written by scripts/bench --write-docs -->";

pub fn write(results: &Results, targets: &str, tables: &str) -> Result<()> {
    let docs = bench_path("../docs");
    charts::ratios(results, &docs.join("benchmark-ratios.svg"))?;
    charts::burst(
        results.row("burst/idle").context("the burst was not run")?,
        &docs.join("benchmark-burst.svg"),
    )?;

    let path = docs.join("benchmarks.md");
    let page = fs::read_to_string(&path)?;
    let outside =
        page.split_once(BEGIN).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = outside.with_context(|| format!("{path:?} has lost its markers"))?;
    let parts = [
        BEGIN,
        &setting(results)?,
        targets,
        "![Our time and peak RSS over the best peer's](benchmark-ratios.svg)",
        "![RSS over time around a burst](benchmark-burst.svg)",
        tables,
        END,
    ];
    Ok(fs::write(&path, format!("{before}{}{after}", parts.join("\n\n")))?)
}

fn setting(results: &Results) -> Result<String> {
    let between = |path: &str, start: &str, end: char| {
        let text = fs::read_to_string(path).unwrap_or_default();
        let found = text.split_once(start).and_then(|(_, rest)| rest.split(end).next());
        found.unwrap_or("unknown").to_owned()
    };
    let versions: Vec<_> = results
        .allocators
        .iter()
        .map(|allocator| format!("{} {}", allocator.name, allocator.version))
        .collect();
    Ok(format!(
        "Measured on {} cores ({}), Linux {}, transparent huge pages set to `{}`, with\n{}.",
        available_parallelism()?,
        between("/proc/cpuinfo", "model name\t: ", '\n'),
        between("/proc/version", "version ", ' '),
        between("/sys/kernel/mm/transparent_hugepage/enabled", "[", ']'),
        versions.join(", "),
    ))
}
