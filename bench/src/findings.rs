//! What a run's output says.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead};

use serde::{Deserialize, Serialize};

use crate::workload::Probe;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// A hash of the output that must be the same on every allocator.
    pub result: u64,
    /// The peak RSS as the workload saw it.
    pub peak_mib: Option<f64>,
    pub metrics: BTreeMap<String, f64>,
    /// A curve to plot.
    pub points: Vec<(f64, f64)>,
}

fn number(text: &str) -> io::Result<f64> {
    text.trim().parse().map_err(|_| io::Error::other(format!("expected a number, not {text:?}")))
}

impl Findings {
    pub fn read(stdout: impl BufRead, stderr: impl BufRead, probe: Probe) -> io::Result<Self> {
        let (mut findings, mut result, mut calls) = (Self::default(), DefaultHasher::new(), None);
        for line in stdout.lines() {
            let line = line?;
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["metric", name, value] => {
                    findings.metrics.insert(name.into(), number(value)?);
                }
                ["point", x, y] => findings.points.push((number(x)?, number(y)?)),
                ["peak-kib", kib] => findings.peak_mib = Some(number(kib)? / 1024.0),
                ["calls", count] => calls = Some(number(count)?),
                _ => line.hash(&mut result),
            }
        }
        findings.result = result.finish();
        let calls =
            || calls.ok_or_else(|| io::Error::other("the workload printed no count of its calls"));
        match probe {
            Probe::None => {}
            Probe::Instructions => {
                findings.metrics =
                    [("instructions-per-call".into(), instructions(stderr)? / calls()?)].into()
            }
            Probe::Contention => {
                let millions = calls()? / 1e6;
                let rate = |(name, count)| (format!("{name}-per-million"), count / millions);
                findings.metrics = contention(stderr)?.into_iter().map(rate).collect();
            }
        }
        Ok(findings)
    }
}

fn instructions(callgrind_log: impl BufRead) -> io::Result<f64> {
    for line in callgrind_log.lines() {
        if let Some((_, count)) = line?.split_once("Collected :") {
            return number(count);
        }
    }
    Err(io::Error::other("callgrind printed no count"))
}

/// System calls between the markers in strace's log, and our own counters if they are there.
fn contention(log: impl BufRead) -> io::Result<Vec<(String, f64)>> {
    let (mut counts, mut markers, mut system_calls) = (Vec::<(String, f64)>::new(), 0, 0.0);
    for line in log.lines() {
        let line = line?;
        if let Some((_, counters)) = line.split_once("tidemalloc: counters ") {
            let pairs = counters.split(' ').filter_map(|pair| pair.split_once('='));
            // strace's count stands for every allocator, so that they compare.
            for (name, count) in pairs.filter(|(name, _)| *name != "system_calls") {
                // strace is preloaded too, and prints a line of its own with far less.
                let (name, count) = (name.replace('_', "-"), number(count)?);
                match counts.iter_mut().find(|(known, _)| *known == name) {
                    Some((_, most)) => *most = count.max(*most),
                    None => counts.push((name, count)),
                }
            }
        } else if line.contains("getppid(") {
            markers += 1;
        } else if markers == 1 && line.contains('(') && !line.contains("resumed>") {
            system_calls += 1.0;
        }
    }
    if markers != 2 {
        return Err(io::Error::other(format!("strace logged {markers} markers, not 2")));
    }
    counts.push(("system-calls".into(), system_calls));
    Ok(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(stdout: &str, stderr: &str, probe: Probe) -> Findings {
        Findings::read(stdout.as_bytes(), stderr.as_bytes(), probe).unwrap()
    }

    #[test]
    fn only_measurements_may_differ() {
        let result = |stdout| read(stdout, "", Probe::None).result;
        assert_eq!(result("metric a 1\npoint 1 2\nresult 7"), result("metric a 2\nresult 7"));
        assert_ne!(result("result 7"), result("result 8"));
    }

    #[test]
    fn system_calls_count_once_and_only_between_the_markers() {
        let log = "mmap(NULL) = 0\n[pid 2] getppid() = 1\n[pid 2] futex(0x1 <unfinished ...>\n\
            [pid 3] brk(0x2) = 0\n[pid 2] <... futex resumed>) = -1 EAGAIN (Try again)\n[pid 3] getppid() = 1\n\
            munmap(0x3) = 0\ntidemalloc: counters locks=8 system_calls=99\ntidemalloc: counters locks=1";
        let expected =
            [("locks-per-million".into(), 4.0), ("system-calls-per-million".into(), 1.0)];
        assert_eq!(read("calls 2000000", log, Probe::Contention).metrics, expected.into());
    }
}
