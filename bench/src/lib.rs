//! The benchmark. `catalogue` lists the workloads; docs/benchmarks.md gives the method.

mod allocators;
mod catalogue;
mod charts;
mod findings;
mod job;
mod page;
mod results;
mod tables;
mod targets;
pub mod workload;

use std::io::BufReader;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use tidemalloc_measure::{Contest, FEWEST_RUNS, Output};

use crate::allocators::{Allocator, OURS, PEERS};
use crate::findings::Findings;
use crate::job::Job;
use crate::results::{Results, Row};
use crate::workload::{Probe, Workload, bench_path};

const HUNG_AFTER_SECONDS: u32 = 120;

/// Time tidemalloc against glibc, mimalloc, snmalloc, jemalloc and tcmalloc
///
/// Exits with 1 if a workload fails or gives a wrong result. A missed target is only reported.
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
struct Options {
    /// Run only workloads whose names contain one of these, such as `real/` or `redis`
    filters: Vec<String>,

    /// Leave out workloads whose names contain this
    #[arg(short = 'x', long, value_name = "TEXT", allow_hyphen_values = true)]
    skip: Vec<String>,

    /// Run only these allocators, and those of --with
    #[arg(short, long, value_delimiter = ',', value_name = "NAME,...")]
    #[arg(value_parser = PossibleValuesParser::new([OURS].into_iter().chain(PEERS)))]
    allocators: Vec<String>,

    /// Add another build of ours; static workloads need its archive beside it
    #[arg(short, long, value_name = "NAME=LIBRARY[,VARIABLE=VALUE]...", value_parser = Allocator::parse_extra)]
    with: Vec<Allocator>,

    /// Timed runs after the warm-up; with 0, the warm-up is timed
    #[arg(short = 'n', long, default_value_t = FEWEST_RUNS)]
    repeats: usize,

    /// Take the last stored runs of unchanged workloads and libraries, where there are any
    #[arg(short, long, value_name = "WHOSE")]
    reuse: Option<Reuse>,

    /// List the workloads
    #[arg(long, group = "action")]
    list: bool,

    /// Build everything, and time nothing
    #[arg(long, group = "action")]
    prepare: bool,

    /// Print each workload's bare command line, for perf or gdb, on the first allocator
    #[arg(long, group = "action")]
    command: bool,

    /// Rewrite the tables and charts of docs/benchmarks.md from a complete run
    #[arg(long, group = "action", conflicts_with_all = ["filters", "skip", "allocators", "with"])]
    write_docs: bool,

    /// Where peers, built workloads and stored runs are kept [default: target/bench]
    #[arg(long, env = "TIDE_BENCH_CACHE", value_name = "DIRECTORY")]
    cache: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Reuse {
    Peers,
    All,
}

pub fn main() -> ExitCode {
    run(&Options::parse()).unwrap_or_else(|error| {
        eprintln!("bench: {error:#}");
        ExitCode::from(2)
    })
}

fn run(options: &Options) -> Result<ExitCode> {
    let workloads = chosen_workloads(options)?;
    if options.list {
        workloads
            .iter()
            .for_each(|workload| println!("{:32} {}", workload.name, workload.words.join(" ")));
        return Ok(ExitCode::SUCCESS);
    }
    let default_cache = bench_path("..").canonicalize()?.join("target/bench");
    let cache = path::absolute(options.cache.as_ref().unwrap_or(&default_cache))?;
    let allocators = chosen_allocators(options, &cache.join("peers"))?;

    // Everything is built first, so that no compiler runs between timings.
    let mut faults = Vec::new();
    let plan: Vec<_> = workloads
        .iter()
        .map(|workload| prepare(workload, &allocators, &cache, &mut faults))
        .collect();
    if options.command {
        plan.iter()
            .filter_map(|jobs| jobs.first())
            .for_each(|job| println!("{}", job.command_line()));
    } else if !options.prepare {
        let rows = workloads.iter().zip(&plan).map(|(workload, jobs)| {
            measure(workload, jobs, options, &mut faults).with_context(|| workload.name.clone())
        });
        let results = Results { rows: rows.collect::<Result<_>>()?, allocators };
        let tables = tables::render(&results);
        let targets: Vec<_> =
            results.our_builds().filter_map(|ours| targets::render(&results, ours)).collect();
        let targets = targets.join("\n\n");
        println!("{tables}\n\n{targets}");
        if let Some(row) = results.row("burst/idle").filter(|row| !row.runs.is_empty()) {
            charts::burst(row, &cache.join("burst.svg"))?;
            eprintln!("The burst is plotted in {}", cache.join("burst.svg").display());
        }
        if options.write_docs && faults.is_empty() {
            page::write(&results, &targets, &tables)?;
        } else if options.write_docs {
            faults.push("the docs are unchanged, because the run is incomplete".into());
        }
    }
    faults.iter().for_each(|fault| eprintln!("bench: {fault}"));
    Ok(ExitCode::from(u8::from(!faults.is_empty())))
}

fn chosen_workloads(options: &Options) -> Result<Vec<Workload>> {
    let mut workloads = catalogue::all();
    for text in options.filters.iter().chain(&options.skip) {
        ensure!(
            workloads.iter().any(|workload| workload.name.contains(text)),
            "no workload's name contains {text:?}; see --list"
        );
    }
    workloads.retain(|workload| {
        let matches = |texts: &[String]| texts.iter().any(|text| workload.name.contains(text));
        (options.filters.is_empty() || matches(&options.filters)) && !matches(&options.skip)
    });
    Ok(workloads)
}

fn chosen_allocators(options: &Options, peers: &Path) -> Result<Vec<Allocator>> {
    let wanted = |name: &&str| {
        options.allocators.is_empty() || options.allocators.iter().any(|chosen| chosen == name)
    };
    let mut chosen = Vec::new();
    if wanted(&OURS) {
        chosen.push(Allocator::ours(None)?);
    }
    for extra in &options.with {
        ensure!(
            chosen.iter().all(|other| other.name != extra.name),
            "two builds are named {}",
            extra.name
        );
        chosen.push(extra.clone());
    }
    if PEERS[1..].iter().any(wanted) {
        allocators::set_up_peers(peers)?;
    }
    for name in PEERS.into_iter().filter(wanted) {
        chosen.push(Allocator::peer(name, peers)?);
    }
    Ok(chosen)
}

fn prepare(
    workload: &Workload,
    allocators: &[Allocator],
    cache: &Path,
    faults: &mut Vec<String>,
) -> Vec<Job> {
    let job = |allocator: &Allocator| match workload.probe {
        Probe::Contention if allocator.name == OURS => {
            Job::prepare(workload, &Allocator::ours(Some("counters"))?, cache)
        }
        _ => Job::prepare(workload, allocator, cache),
    };
    let entered =
        allocators.iter().filter(|allocator| !(workload.ours_only && allocator.is_peer()));
    let mut note = |name, error| faults.push(format!("{} on {name}: {error:#}", workload.name));
    entered
        .filter_map(|allocator| job(allocator).map_err(|error| note(&allocator.name, error)).ok())
        .collect()
}

fn measure(
    workload: &Workload,
    jobs: &[Job],
    options: &Options,
    faults: &mut Vec<String>,
) -> Result<Row> {
    let repeats = if workload.once { 0 } else { options.repeats };
    // Hasty runs are good enough for tuning, but not for publishing.
    let fewest_repeats = if options.write_docs { repeats } else { 0 };
    let stored = |job: &Job| match options.reuse? {
        Reuse::Peers if !job.allocator.is_peer() => None,
        _ => job.stored_runs(fewest_repeats),
    };
    let mut runs: Vec<_> = jobs.iter().map(stored).collect();
    let pending: Vec<_> = (0..jobs.len()).filter(|&index| runs[index].is_none()).collect();
    let read = |output: Output| {
        Findings::read(BufReader::new(output.stdout), BufReader::new(output.stderr), workload.probe)
    };
    let contest = Contest {
        repeats,
        time_limit: Some(HUNG_AFTER_SECONDS),
        read_output: Some(&read),
        on_turn: &|_| {},
    };
    let start = Instant::now();
    let outcomes =
        contest.run(&pending.iter().map(|&index| jobs[index].entrant()).collect::<Vec<_>>())?;
    if !pending.is_empty() {
        eprintln!("{:5.1} s  {}", start.elapsed().as_secs_f64(), workload.name);
    }
    for (index, outcome) in pending.into_iter().zip(outcomes) {
        match outcome {
            Ok(fresh) => jobs[index].store(repeats, runs[index].insert(fresh))?,
            Err(failure) => faults
                .push(format!("{} on {}: {failure}", workload.name, jobs[index].allocator.name)),
        }
    }

    let named =
        jobs.iter().zip(runs).filter_map(|(job, runs)| Some((job.allocator.name.clone(), runs?)));
    let mut row = Row { workload: workload.clone(), runs: named.collect() };
    // The last allocator is a peer if any ran, and its result is taken as the right one.
    if let Some((witness, runs)) = row.runs.last().cloned() {
        row.runs.retain(|(name, own)| {
            let agrees = own.iter().all(|run| run.findings.result == runs[0].findings.result);
            faults.extend((!agrees).then(|| {
                format!("{} on {name}: the output differs from {witness}'s", workload.name)
            }));
            agrees
        });
    }
    Ok(row)
}
