//! The project's targets, and whether a run meets them.

use tidemalloc_measure::table;

use crate::allocators::{GLIBC, PEERS};
use crate::results::{Measure, Results, Row, best, mean};

/// The workloads that must each stay close to the best peer.
pub const SINGLES: [&str; 4] = ["real/", "service/", "micro/", "static/"];

/// Ten times the load may cost this much more per call and still count as flat.
const FLAT: f64 = 1.10;

/// A ratio of ours to somebody's, and whose or where it is.
type Ratio = (f64, String);

struct Sheet<'a> {
    results: &'a Results,
    ours: &'a str,
    lines: Vec<Vec<String>>,
}

/// A table of the targets that the run has figures for.
pub fn render(results: &Results, ours: &str) -> Option<String> {
    use Measure::{Metric, Milliseconds, PeakMib, TimeByRss};
    let mut sheet = Sheet { results, ours, lines: Vec::new() };
    sheet.mean("Services, time x peak RSS", "service/", TimeByRss, 1.0 / 2.0);
    sheet.mean("Services, time", "service/", Milliseconds, 1.0 / 1.25);
    sheet.mean("Real programs, time: 1.10x faster", "real/", Milliseconds, 1.0 / 1.10);
    sheet.mean("Real programs, time: no slower", "real/", Milliseconds, 1.0);
    sheet.mean("Real programs, peak RSS", "real/", PeakMib, 1.0);
    sheet.each("Each workload, time", &SINGLES, Milliseconds, 0.0, 1.15);
    sheet.each("Each workload, peak RSS less 1 MiB", &SINGLES, PeakMib, 1.0, 1.15);
    sheet.each("Each micro-benchmark, time", &["micro/", "static/"], Milliseconds, 0.0, 1.25);
    sheet.against("Start and end of a process", "process/", &[GLIBC], Milliseconds, 1.15);
    sheet.mean("RSS when idle after a burst", "burst/", Metric("idle-rss-mib"), 0.25);
    sheet.mean("p99.99 of malloc, steady heap", "pauses/steady", Metric("malloc-p99.99-ns"), 1.0);
    sheet.mean("p99.99 of free, steady heap", "pauses/steady", Metric("free-p99.99-ns"), 1.0);
    sheet.flat("Instructions per call at 10x the blocks", "growth/blocks-");
    sheet.flat("Instructions per call at 10x the heap", "growth/heap-");
    sheet.rivals("Arena, time", "arenas/arena-", 1.0);
    sheet.rivals("Pools, time", "arenas/pool-", 1.0 / 2.0);
    sheet.flat("Buddy instructions at 10x the blocks", "buddy/blocks-");
    sheet.growth("Buddy worst case at twice the levels", "buddy/levels-", 2.0);
    sheet.at_most("Compacted extent over live bytes", "compaction/handles-", "held-over-live", 1.1);
    sheet.at_most(
        "Compacted RSS over live bytes, handles included",
        "compaction/handles-",
        "rss-over-live-after",
        1.1,
    );
    sheet.at_most("Sampled profile, time", "sampling/profile", "time-ratio", 1.02);
    sheet.at_most("Sampled guard pages, time", "sampling/guard-pages", "time-ratio", 1.02);
    sheet.pair("Leak search, time", "diagnostics/leaks", "diagnostics/heaptrack", 1.0 / 2.0);
    sheet.pair("Checking mode, time", "diagnostics/check", "diagnostics/valgrind", 1.0 / 10.0);
    let header = [&format!("target for {ours}"), "at most", "ratio", "verdict", "against or where"];
    (!sheet.lines.is_empty()).then(|| table(header.map(String::from).into(), sheet.lines))
}

impl Sheet<'_> {
    /// Judges a target by the worst of its ratios.
    fn judge(&mut self, target: &str, mut ratios: Vec<Ratio>, limit: f64) {
        ratios.sort_by(|a, b| b.0.total_cmp(&a.0));
        let Some((worst, place)) = ratios.first() else { return };
        let verdict = match ratios.iter().filter(|(ratio, _)| *ratio > limit).count() {
            0 => "met".into(),
            _ if ratios.len() == 1 => "MISSED".into(),
            misses => format!("MISSED in {misses} of {}", ratios.len()),
        };
        self.lines.push(vec![
            target.into(),
            format!("{limit:.3}"),
            format!("{worst:.3}"),
            verdict,
            place.clone(),
        ]);
    }

    fn against(
        &mut self,
        target: &str,
        prefix: &str,
        peers: &[&str],
        measure: Measure,
        limit: f64,
    ) {
        let rows = self.results.select(&[prefix]);
        let both = mean(&rows, self.ours, measure).zip(best(&rows, peers.iter().copied(), measure));
        let over = if rows.len() > 1 { format!(", mean of {}", rows.len()) } else { String::new() };
        let ratio = both.map(|(ours, (peer, theirs))| (ours / theirs, format!("{peer}{over}")));
        self.judge(target, ratio.into_iter().collect(), limit);
    }

    fn mean(&mut self, target: &str, prefix: &str, measure: Measure, limit: f64) {
        self.against(target, prefix, &PEERS, measure, limit);
    }

    fn each(
        &mut self,
        target: &str,
        prefixes: &[&str],
        measure: Measure,
        allowance: f64,
        limit: f64,
    ) {
        let ratio = |row: &Row| {
            let (peer, theirs) = best(&[row], PEERS.into_iter(), measure)?;
            Some((
                (row.median(self.ours, measure)? - allowance) / theirs,
                format!("{peer} on {}", row.workload.name),
            ))
        };
        self.judge(
            target,
            self.results.select(prefixes).into_iter().filter_map(ratio).collect(),
            limit,
        );
    }

    /// Sets each `group/NAME` against every `group/RIVAL-NAME`.
    fn rivals(&mut self, target: &str, prefix: &str, limit: f64) {
        let time = |row: &Row| row.median(self.ours, Measure::Milliseconds);
        let ratio = |row: &Row| {
            let (group, name) = row.workload.name.split_once('/')?;
            let rivals = self.results.select(&[&format!("{group}/")]).into_iter();
            let rivals = rivals.filter(|rival| rival.workload.name.ends_with(&format!("-{name}")));
            let ratios = rivals
                .filter_map(|rival| Some((time(row)? / time(rival)?, rival.workload.name.clone())));
            ratios.max_by(|a, b| a.0.total_cmp(&b.0))
        };
        let ratios = self.results.select(&[prefix]).into_iter().filter_map(ratio).collect();
        self.judge(target, ratios, limit);
    }

    /// Sets the time of one workload against that of another.
    fn pair(&mut self, target: &str, name: &str, other: &str, limit: f64) {
        let time =
            |name| self.results.select(&[name]).first()?.median(self.ours, Measure::Milliseconds);
        let ratio = time(name).zip(time(other)).map(|(ours, theirs)| (ours / theirs, other.into()));
        self.judge(target, ratio.into_iter().collect(), limit);
    }

    fn at_most(&mut self, target: &str, prefix: &str, metric: &str, limit: f64) {
        let figure = |row: &Row| {
            Some((row.median(self.ours, Measure::Metric(metric))?, row.workload.name.clone()))
        };
        let figures = self.results.select(&[prefix]).into_iter().filter_map(figure).collect();
        self.judge(target, figures, limit);
    }

    fn flat(&mut self, target: &str, prefix: &str) {
        self.growth(target, prefix, FLAT);
    }

    /// Limits how the instructions per call grow from each row to the next.
    fn growth(&mut self, target: &str, prefix: &str, limit: f64) {
        let cost = |row: &Row| row.median(self.ours, Measure::Metric("instructions-per-call"));
        let step =
            |pair: &[&Row]| Some((cost(pair[1])? / cost(pair[0])?, pair[1].workload.name.clone()));
        self.judge(
            target,
            self.results.select(&[prefix]).windows(2).filter_map(step).collect(),
            limit,
        );
    }
}

#[cfg(test)]
mod tests {
    use tidemalloc_measure::{Run, Usage};

    use super::*;
    use crate::workload::built;

    #[test]
    fn a_mean_faces_one_peer_and_a_single_workload_its_own_winner() {
        let row = |name, times: [f64; 3]| {
            let run = |seconds| Run {
                usage: Usage { seconds, peak_rss_bytes: 1 << 20 },
                findings: Default::default(),
            };
            let runs = ["ours", "glibc", "mimalloc"]
                .into_iter()
                .zip(times)
                .map(|(name, time)| (name.into(), vec![run(time)]));
            Row { workload: built(name, "none.c"), runs: runs.collect() }
        };
        let rows = vec![row("service/a", [2.0, 1.0, 8.0]), row("service/b", [2.0, 16.0, 4.0])];
        let text = render(&Results { allocators: Vec::new(), rows }, "ours").unwrap();
        let cells = |target| {
            let lines = text.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
            lines.into_iter().find(|cells| cells[1] == target).unwrap()[3..6].join("; ")
        };
        assert_eq!(cells("Services, time"), "0.500; met; glibc, mean of 2");
        assert_eq!(cells("Each workload, time"), "2.000; MISSED in 1 of 2; glibc on service/a");
    }
}
