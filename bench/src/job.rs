//! A workload on one allocator: building it, its command, and its stored runs.
//!
//! Files in the cache are named by a hash of all that went into them and appear by rename, so
//! several checkouts can share it.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use tidemalloc_measure::{Entrant, Provider, Run};

use crate::allocators::{Allocator, output_of};
use crate::findings::Findings;
use crate::workload::{Linkage, Probe, Workload, bench_path};

/// A peer this much slower than the fastest allocator decides no ratio, and is timed only once.
const HOPELESS: f64 = 1.5;

/// Without the second line the compiler would remove or merge allocations.
const FLAGS: &str = "-O2 -g -Wall -Wextra -Werror -pthread \
    -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc -fno-builtin-free";

pub struct Job {
    workload: Workload,
    pub allocator: Allocator,
    program: PathBuf,
    record: PathBuf,
}

impl Job {
    /// Builds whatever the cache lacks.
    pub fn prepare(workload: &Workload, allocator: &Allocator, cache: &Path) -> Result<Self> {
        let program = match workload.source() {
            None => workload.words[0].clone().into(),
            Some(source) => {
                let object = compile(&source, workload.linkage, cache)?;
                link(&object, &source, workload.linkage, allocator, cache)?
            }
        };
        let inputs: Vec<_> = workload
            .words
            .iter()
            .map(|word| fs::read(bench_path("programs").join(word)).ok())
            .collect();
        let library = allocator.library.as_deref().map(identity).transpose()?;
        let key = (workload, &program, inputs, library, &allocator.version, &allocator.environment);
        let record = cache_file(cache, "runs", &allocator.name, key)?;
        Ok(Self { workload: workload.clone(), allocator: allocator.clone(), program, record })
    }

    fn preload(&self) -> Option<&Path> {
        match self.workload.linkage {
            Linkage::Static => None,
            // Debian's redis links jemalloc, so even glibc has to be put ahead of that.
            Linkage::Launcher if self.allocator.library.is_none() => Some(Path::new("libc.so.6")),
            _ => self.allocator.library.as_deref(),
        }
    }

    /// The workload under `tool`, in an environment that tunes no allocator.
    fn command_under(&self, tool: &str, warm_up: bool) -> Command {
        let shorter = self.workload.warm_up_words.as_ref().filter(|_| warm_up);
        let arguments = &shorter.unwrap_or(&self.workload.words)[1..];
        let mut words = tool.split_whitespace().map(Path::new).chain([self.program.as_path()]);
        let mut command = Command::new(words.next().unwrap_or(&self.program));
        command.args(words).args(arguments).current_dir(bench_path("programs"));
        command.env_clear().env("PATH", "/usr/bin:/bin");
        command.envs(self.preload().map(|library| ("LD_PRELOAD", library)));
        command.envs(self.workload.environment.iter().chain(&self.allocator.environment).cloned());
        command
    }

    /// A line for a shell that runs just the workload, to put behind `perf record`.
    pub fn command_line(&self) -> String {
        let command = self.command_under("", false);
        let variables = command.get_envs().map(|(name, value)| {
            format!("{}={}", name.display(), value.unwrap_or_default().display())
        });
        let words = [command.get_program()]
            .into_iter()
            .chain(command.get_args())
            .map(|word| word.display().to_string());
        let env = ["env", "-i", "-C", &bench_path("programs").to_string_lossy()].map(String::from);
        let quote = |word: String| shlex::try_quote(&word).map(String::from).unwrap_or_default();
        env.into_iter().chain(variables).chain(words).map(quote).collect::<Vec<_>>().join(" ")
    }

    pub fn entrant(&self) -> Entrant<'_> {
        let tool = match self.workload.probe {
            Probe::None => "",
            Probe::Instructions => {
                "valgrind --tool=callgrind --callgrind-out-file=/dev/null --toggle-collect=counted_*"
            }
            Probe::Contention => {
                "strace --follow-forks --seccomp-bpf --quiet=all --trace=getppid,%memory,futex,sched_yield,membarrier,nanosleep,clock_nanosleep"
            }
        };
        let provider = match (&self.allocator.library, self.workload.linkage) {
            (_, Linkage::Static) => Provider::Linked,
            (Some(library), _) => Provider::Library(library.clone()),
            (None, _) => Provider::Glibc,
        };
        let give_up_at =
            (self.allocator.is_peer() && !self.workload.always_repeated).then_some(HOPELESS);
        Entrant {
            command: Box::new(move |warm_up| self.command_under(tool, warm_up)),
            provider,
            give_up_at,
        }
    }

    /// The last runs, if they were made with at least so many repeats.
    pub fn stored_runs(&self, fewest_repeats: usize) -> Option<Vec<Run<Findings>>> {
        let (repeats, runs): (usize, _) =
            serde_json::from_slice(&fs::read(&self.record).ok()?).ok()?;
        (repeats >= fewest_repeats).then_some(runs)
    }

    pub fn store(&self, repeats: usize, runs: &[Run<Findings>]) -> Result<()> {
        let json = serde_json::to_vec(&(repeats, runs))?;
        publish(&self.record, |path| Ok(fs::File::create(path)?.write_all(&json)?))
    }
}

fn compiler(source: &Path) -> Command {
    let is_c = source.extension().is_some_and(|extension| extension == "c");
    let mut command = Command::new(if is_c { "gcc" } else { "g++" });
    command.args(if is_c { &["-std=gnu2x"][..] } else { &["-std=c++17", "-fno-allocation-dce"] });
    command.args(FLAGS.split_whitespace());
    command
}

fn compile(source: &Path, linkage: Linkage, cache: &Path) -> Result<PathBuf> {
    let include = bench_path("../include");
    let mut inputs = vec![source.to_owned(), bench_path("workloads/workload.h")];
    if linkage == Linkage::OurInterface {
        inputs.push(bench_path("workloads/arena-patterns.h"));
        inputs.extend(
            fs::read_dir(&include)?
                .flatten()
                .map(|entry| entry.path())
                .filter(|path| path.is_file()),
        );
    }
    let read = |path: &PathBuf| fs::read(path).with_context(|| format!("cannot read {path:?}"));
    let object = cache_file(
        cache,
        "objects",
        &stem(source),
        (FLAGS, inputs.iter().map(read).collect::<Result<Vec<_>>>()?),
    )?;
    if !object.exists() {
        publish(&object, |path| {
            output_of(
                compiler(source).arg("-I").arg(include).arg("-c").arg(source).arg("-o").arg(path),
            )
            .map(drop)
        })?;
    }
    Ok(object)
}

fn link(
    object: &Path,
    source: &Path,
    linkage: Linkage,
    allocator: &Allocator,
    cache: &Path,
) -> Result<PathBuf> {
    let library = match linkage {
        Linkage::Static => allocator.archive(),
        Linkage::OurInterface => allocator.library.clone(),
        _ => None,
    };
    let key = (object, linkage, library.as_deref().map(identity).transpose()?);
    let program = cache_file(cache, "programs", &stem(source), key)?;
    if program.exists() {
        return Ok(program);
    }
    // Some peers' archives need the C++ runtime.
    let mut linker =
        if linkage == Linkage::Static { Command::new("g++") } else { compiler(source) };
    linker
        .arg(object)
        .args(["-pthread", "-Wl,--undefined=malloc,--trace-symbol=malloc"])
        .args(&library);
    linker.args(matches!(linkage, Linkage::Static | Linkage::Launcher).then_some("-static"));
    publish(&program, |path| {
        let trace = output_of(linker.arg("-o").arg(path))?;
        let archive = library.as_deref().map_or("/libc.a".into(), Path::to_string_lossy);
        let defined =
            |line: &str| line.contains(&*archive) && line.ends_with("definition of malloc");
        ensure!(
            linkage != Linkage::Static || trace.lines().any(defined),
            "not active: the linker did not take malloc from {archive}"
        );
        Ok(())
    })?;
    Ok(program)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

/// Changes whenever the file is rebuilt.
fn identity(path: &Path) -> Result<impl Hash + use<>> {
    let metadata = fs::metadata(path).with_context(|| format!("cannot use {path:?}"))?;
    Ok((path.to_owned(), metadata.len(), metadata.modified()?))
}

fn cache_file(cache: &Path, kind: &str, name: &str, key: impl Hash) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    fs::create_dir_all(cache.join(kind))?;
    Ok(cache.join(kind).join(format!("{}-{:016x}", name.replace('/', "-"), hasher.finish())))
}

fn publish(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let draft = NamedTempFile::new_in(path.with_file_name(""))?.into_temp_path();
    write(&draft)?;
    Ok(draft.persist(path)?)
}
