//! `tidemalloc compare`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tidemalloc_measure::{
    Contest, Entrant, FEWEST_RUNS, Failure, Provider, Run, Usage, Verdict, median, spread, table,
    verdict,
};

use crate::launch::Launch;
use crate::library::preloadable;

/// Peers by the names that the loader knows them by, the preferred one of each first.
const KNOWN_PEERS: [(&str, &[&str]); 4] = [
    ("mimalloc", &["libmimalloc.so.3", "libmimalloc.so.2"]),
    ("snmalloc", &["libsnmallocshim.so"]),
    ("jemalloc", &["libjemalloc.so.2"]),
    ("tcmalloc", &["libtcmalloc_minimal.so.4", "libtcmalloc.so.4"]),
];

/// Time a command on glibc, tidemalloc and other allocators
///
/// Each allocator gets a warm-up run, which checks that it really serves the command and its
/// children, and then timed runs in shuffled order. mimalloc, snmalloc, jemalloc and tcmalloc take
/// part if they are installed. The command must succeed and be safe to repeat; it gets no input,
/// and its output is discarded. Peak RSS is that of its biggest process.
///
/// Exits with 1 if glibc, tidemalloc or a peer that you named could not be measured.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tidemalloc compare --runs 20 -- g++ -O2 -c big.cpp")]
pub struct Arguments {
    /// Timed runs on each allocator; it takes 5 to tell a difference from noise
    #[arg(short = 'n', long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
    runs: u16,

    /// Also try the allocator in this shared library; may be repeated
    #[arg(long = "peer", value_name = "[NAME=]FILE")]
    peers: Vec<String>,

    /// Leave out the peers that are installed but not named
    #[arg(long)]
    no_installed_peers: bool,

    /// Print JSON, with every run's figures
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    launch: Launch,
}

struct Allocator {
    name: String,
    library: Option<PathBuf>,
    /// Whether a failure to measure it fails the comparison.
    required: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    version: u32,
    command: Vec<String>,
    allocators: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    library: Option<String>,
    error: Option<String>,
    seconds: Option<Series>,
    peak_rss_bytes: Option<Series>,
}

#[derive(Serialize)]
struct Series {
    median: f64,
    runs: Vec<f64>,
    against_glibc: Option<Difference>,
}

#[derive(Serialize)]
struct Difference {
    ratio: f64,
    verdict: Verdict,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let launch = &arguments.launch;
    let allocators = choose_allocators(&arguments)?;
    launch.warn_about_preloading(&launch.read_library()?);
    let mut outcomes = measure(launch, &allocators, arguments.runs.into())?;
    if let Err(Failure::CannotStart(_)) = outcomes[0]
        && let Err(Failure::CannotStart(cause)) = outcomes.remove(0)
    {
        return Err(launch.cannot_run(cause));
    }

    let baseline = outcomes[0].as_deref().ok();
    let entries =
        allocators.iter().zip(&outcomes).enumerate().map(|(index, (allocator, outcome))| {
            let series = |figure| {
                Some(Series::new(outcome.as_ref().ok()?, baseline.filter(|_| index > 0), figure))
            };
            Entry {
                name: &allocator.name,
                library: allocator.library.as_ref().map(|path| path.display().to_string()),
                error: outcome.as_ref().err().map(Failure::to_string),
                seconds: series(|usage| usage.seconds),
                peak_rss_bytes: series(|usage| usage.peak_rss_bytes as f64),
            }
        });
    let command = launch.words.iter().map(|word| word.display().to_string()).collect();
    let report = Report { version: 1, command, allocators: entries.collect() };
    if arguments.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        report.print(arguments.runs.into());
    }
    let incomplete = allocators
        .iter()
        .zip(&outcomes)
        .any(|(allocator, outcome)| allocator.required && outcome.is_err());
    Ok(ExitCode::from(u8::from(incomplete)))
}

/// glibc, which is the baseline, then tidemalloc, then the peers.
fn choose_allocators(arguments: &Arguments) -> Result<Vec<Allocator>> {
    let mut chosen = vec![
        Allocator { name: "glibc".into(), library: None, required: true },
        Allocator {
            name: "tidemalloc".into(),
            library: Some(arguments.launch.library.locate()?),
            required: true,
        },
    ];
    for peer in &arguments.peers {
        let (name, file) = match peer.split_once('=') {
            Some((name, file)) if !name.contains('/') => (name, file),
            _ => {
                (Path::new(peer).file_name().and_then(OsStr::to_str).unwrap_or(peer), peer.as_str())
            }
        };
        let library =
            preloadable(Path::new(file)).with_context(|| format!("bad --peer {peer:?}"))?;
        ensure!(
            !name.is_empty() && chosen.iter().all(|other| other.name != name),
            "--peer {peer:?} needs a name of its own, as in NAME=FILE"
        );
        chosen.push(Allocator { name: name.into(), library: Some(library), required: true });
    }
    for (name, sonames) in KNOWN_PEERS {
        if !arguments.no_installed_peers
            && chosen.iter().all(|other| other.name != name)
            && let Some(library) = sonames.iter().find_map(|soname| installed(soname))
        {
            chosen.push(Allocator {
                name: name.into(),
                library: Some(preloadable(&library)?),
                required: false,
            });
        }
    }
    Ok(chosen)
}

/// Where the loader finds `soname`. It is asked as `ldd` asks, which runs none of the library's code.
fn installed(soname: &str) -> Option<PathBuf> {
    let mut command = Command::new("true");
    command.env("LD_PRELOAD", soname).env("LD_TRACE_LOADED_OBJECTS", "1").stderr(Stdio::null());
    let listing = String::from_utf8(command.output().ok()?.stdout).ok()?;
    let (_, found) = listing.split_once(&format!("\t{soname} => "))?;
    Some(found.lines().next()?.rsplit_once(" (")?.0.into())
}

fn measure(
    launch: &Launch,
    allocators: &[Allocator],
    repeats: usize,
) -> Result<Vec<Result<Vec<Run<()>>, Failure>>> {
    let entrants = allocators.iter().map(|allocator| Entrant {
        command: Box::new(|_| {
            let mut command = launch.plain_command();
            if let Some(library) = &allocator.library {
                crate::launch::preload(&mut command, library);
            }
            command
        }),
        provider: allocator.library.clone().map_or(Provider::Glibc, Provider::Library),
        give_up_at: None,
    });
    let progress = ProgressBar::new((allocators.len() * (repeats + 1)) as u64)
        .with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} runs, {eta} left")?);
    progress.tick();
    let contest =
        Contest { repeats, time_limit: None, read_output: None, on_turn: &|_| progress.inc(1) };
    let outcomes = contest.run(&entrants.collect::<Vec<_>>());
    progress.finish_and_clear();
    outcomes
        .map_err(|error| anyhow!("cannot keep the runs' temporary files; check TMPDIR: {error}"))
}

impl Series {
    fn new(runs: &[Run<()>], baseline: Option<&[Run<()>]>, figure: fn(&Usage) -> f64) -> Self {
        let figures =
            |runs: &[Run<()>]| runs.iter().map(|run| figure(&run.usage)).collect::<Vec<_>>();
        let runs = figures(runs);
        let against_glibc = baseline.map(figures).map(|baseline| Difference {
            ratio: median(&runs) / median(&baseline),
            verdict: verdict(&runs, &baseline),
        });
        Self { median: median(&runs), runs, against_glibc }
    }

    /// The median in `unit`s, and the difference from glibc.
    fn cells(&self, unit: f64) -> [String; 2] {
        let difference = self.against_glibc.as_ref().map(|Difference { ratio, verdict }| {
            let remark = match verdict {
                Verdict::Noise => " (noise)",
                Verdict::TooFewRuns => " (unsure)",
                Verdict::Lower | Verdict::Higher => "",
            };
            format!("{:+.1}%{remark}", (ratio - 1.0) * 100.0)
        });
        [
            format!("{:.1} ±{:.1}%", self.median / unit, spread(&self.runs) * 100.0),
            difference.unwrap_or_default(),
        ]
    }
}

impl Report<'_> {
    fn print(&self, runs: usize) {
        let row = |entry: &Entry| {
            let (time, memory) = (entry.seconds.as_ref()?, entry.peak_rss_bytes.as_ref()?);
            Some(
                [
                    &[entry.name.to_owned()][..],
                    &time.cells(1e-3),
                    &memory.cells(f64::from(1 << 20)),
                ]
                .concat(),
            )
        };
        let rows: Vec<_> = self.allocators.iter().filter_map(row).collect();
        if !rows.is_empty() {
            let header =
                ["allocator", "time in ms", "against glibc", "peak RSS in MiB", "against glibc"];
            println!("{}\n", table(header.map(String::from).into(), rows));
            if runs < FEWEST_RUNS {
                println!("It takes {FEWEST_RUNS} runs to tell a difference from noise.");
            } else {
                println!(
                    "Medians of {runs} runs, ± the typical deviation. A difference marked as noise may not be real."
                );
            }
        }
        for Entry { name, error, .. } in &self.allocators {
            error.iter().for_each(|error| eprintln!("tidemalloc: no figures for {name}: {error}"));
        }
    }
}
