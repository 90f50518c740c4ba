//! The runs of a whole benchmark.

use tidemalloc_measure::{Run, geometric_mean, median};

use crate::allocators::Allocator;
use crate::findings::Findings;
use crate::workload::Workload;

/// Something that is measured, of which less is better.
#[derive(Clone, Copy)]
pub enum Measure<'a> {
    Milliseconds,
    PeakMib,
    TimeByRss,
    Metric(&'a str),
}

/// One workload's runs, for each allocator that has any.
pub struct Row {
    pub workload: Workload,
    pub runs: Vec<(String, Vec<Run<Findings>>)>,
}

impl Row {
    pub fn runs_of(&self, allocator: &str) -> &[Run<Findings>] {
        self.runs.iter().find(|(name, _)| name == allocator).map_or(&[], |(_, runs)| runs)
    }

    pub fn values(&self, allocator: &str, measure: Measure) -> Vec<f64> {
        let value = |Run { usage, findings }: &Run<Findings>| {
            let peak_mib = findings.peak_mib.unwrap_or(usage.peak_rss_mib());
            match measure {
                Measure::Milliseconds => Some(usage.seconds * 1e3),
                Measure::PeakMib => Some(peak_mib),
                Measure::TimeByRss => Some(usage.seconds * peak_mib),
                Measure::Metric(name) => findings.metrics.get(name).copied(),
            }
        };
        self.runs_of(allocator).iter().filter_map(value).collect()
    }

    pub fn median(&self, allocator: &str, measure: Measure) -> Option<f64> {
        let values = self.values(allocator, measure);
        (!values.is_empty()).then(|| median(&values))
    }
}

/// The geometric mean over `rows`, if the allocator ran them all.
pub fn mean(rows: &[&Row], allocator: &str, measure: Measure) -> Option<f64> {
    let medians: Vec<_> =
        rows.iter().map(|row| row.median(allocator, measure)).collect::<Option<_>>()?;
    (!medians.is_empty()).then(|| geometric_mean(&medians))
}

/// Of `candidates`, the allocator with the lowest mean over `rows`, and that mean.
pub fn best<'a>(
    rows: &[&Row],
    candidates: impl Iterator<Item = &'a str>,
    measure: Measure,
) -> Option<(&'a str, f64)> {
    candidates
        .filter_map(|name| Some((name, mean(rows, name, measure)?)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
}

pub struct Results {
    pub allocators: Vec<Allocator>,
    pub rows: Vec<Row>,
}

impl Results {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.allocators.iter().map(|allocator| allocator.name.as_str())
    }

    pub fn our_builds(&self) -> impl Iterator<Item = &str> {
        self.allocators
            .iter()
            .filter(|allocator| !allocator.is_peer())
            .map(|allocator| allocator.name.as_str())
    }

    pub fn row(&self, name: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.workload.name == name)
    }

    /// The rows whose names begin with any of `prefixes`.
    pub fn select(&self, prefixes: &[&str]) -> Vec<&Row> {
        self.rows
            .iter()
            .filter(|row| prefixes.iter().any(|prefix| row.workload.name.starts_with(prefix)))
            .collect()
    }
}
