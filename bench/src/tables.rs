//! The tables of figures, one or more for each group.

use std::collections::BTreeSet;

use tidemalloc_measure::{Verdict, table, verdict};

use crate::allocators::PEERS;
use crate::results::{Measure, Results, Row, best, mean};
use crate::workload::Probe;

const LEGEND: &str = "Cells are median milliseconds / peak MiB. Ratios are ours over the best peer's on that measure, so\n\
    below 1 is a win; `~` marks a difference that is only noise, and `?` one with too few runs to tell.";

pub fn render(results: &Results) -> String {
    let mut groups = Vec::new();
    for group in results.rows.iter().map(|row| row.workload.group()) {
        if !groups.contains(&group) {
            groups.push(group);
        }
    }
    let mut sections = vec![LEGEND.to_owned()];
    for group in groups {
        let rows = results.select(&[&format!("{group}/")]);
        sections.push(format!("### {group}"));
        sections.extend(time_and_memory(results, &rows));
        sections.extend(metrics(results, &rows));
    }
    sections.join("\n\n")
}

/// About three significant digits, and never an exponent.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

fn label(row: &Row) -> &str {
    &row.workload.name[row.workload.group().len() + 1..]
}

fn pair(cell: impl Fn(Measure) -> Option<String>) -> String {
    let both = cell(Measure::Milliseconds).zip(cell(Measure::PeakMib));
    both.map_or("-".into(), |(time, memory)| format!("{time} / {memory}"))
}

fn ratio(results: &Results, row: &Row, ours: &str, measure: Measure) -> Option<String> {
    let (baseline, (rival, lowest)) = match &row.workload.against {
        Some(name) => (results.row(name)?, best(&[results.row(name)?], results.names(), measure)?),
        None => (row, best(&[row], PEERS.into_iter(), measure)?),
    };
    let ratio = Some(row.median(ours, measure)? / lowest).filter(|ratio| ratio.is_finite())?;
    let mark = match verdict(&row.values(ours, measure), &baseline.values(rival, measure)) {
        Verdict::Noise => "~",
        Verdict::TooFewRuns => "?",
        Verdict::Lower | Verdict::Higher => "",
    };
    Some(format!("{mark}{ratio:.2}"))
}

/// A table with a column for each allocator that ran any of `rows`, then one of ratios for each build of ours.
fn layout(
    results: &Results,
    rows: &[&Row],
    lines: impl Fn(&[&str]) -> Vec<Vec<String>>,
) -> Option<String> {
    let ran = |name: &&str| rows.iter().any(|row| !row.runs_of(name).is_empty());
    let names: Vec<_> = results.names().filter(ran).collect();
    let ratios = results.our_builds().map(|name| format!("{name} / best"));
    let header = ["workload"].iter().chain(&names).map(|&name| name.to_owned()).chain(ratios);
    let lines = lines(&names);
    (!lines.is_empty()).then(|| table(header.collect(), lines))
}

fn time_and_memory(results: &Results, rows: &[&Row]) -> Option<String> {
    let is_timed = |row: &&Row| {
        row.workload.probe == Probe::None && !row.workload.once && !row.workload.always_repeated
    };
    let rows: Vec<_> = rows.iter().copied().filter(is_timed).collect();
    layout(results, &rows, |names| {
        let line = |title: &str, rows: &[&Row], ratio: &dyn Fn(&str, Measure) -> Option<String>| {
            let figures =
                names.iter().map(|name| pair(|measure| mean(rows, name, measure).map(figure)));
            let ratios = results.our_builds().map(|ours| pair(|measure| ratio(ours, measure)));
            [title.to_owned()].into_iter().chain(figures).chain(ratios).collect()
        };
        let mut lines: Vec<_> = rows
            .iter()
            .map(|row| {
                line(label(row), &[row], &|ours, measure| ratio(results, row, ours, measure))
            })
            .collect();
        if rows.len() > 1 && rows.iter().all(|row| !row.workload.ours_only) {
            lines.push(line("geometric mean", &rows, &|ours, measure| {
                Some(format!(
                    "{:.2}",
                    mean(&rows, ours, measure)? / best(&rows, PEERS.into_iter(), measure)?.1
                ))
            }));
        }
        lines
    })
}

fn metrics(results: &Results, rows: &[&Row]) -> Option<String> {
    layout(results, rows, |names| {
        let mut lines = Vec::new();
        for row in rows {
            let runs = row.runs.iter().flat_map(|(_, runs)| runs);
            for metric in runs.flat_map(|run| run.findings.metrics.keys()).collect::<BTreeSet<_>>()
            {
                let measure = Measure::Metric(metric);
                let figures = names.iter().map(|name| row.median(name, measure).map(figure));
                let ratios = results.our_builds().map(|ours| ratio(results, row, ours, measure));
                let cells = figures.chain(ratios).map(|cell| cell.unwrap_or("-".into()));
                lines
                    .push([format!("{}: {metric}", label(row))].into_iter().chain(cells).collect());
            }
        }
        lines
    })
}
