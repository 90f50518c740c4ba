//! Compiles test programs and plug-ins.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs};

use crate::library::{output_directory, run_tool};
use crate::{Run, archive, library, platform, repository, scratch};

/// How a program comes by the allocator.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub enum Linkage {
    /// Through `LD_PRELOAD`. The program may still call every `tide_` function.
    Preloaded,
    /// Linked to `libtidemalloc.so`.
    Shared,
    /// Linked with `libtidemalloc.a`, and dynamically to libc.
    Archive,
    /// Linked with `libtidemalloc.a` and `-static`.
    Static,
    /// Not at all: the program starts on libc's allocator.
    Absent,
}

impl Linkage {
    /// Every way of being the process's `malloc`.
    pub const ACTIVE: [Self; 4] = [Self::Preloaded, Self::Shared, Self::Archive, Self::Static];
}

/// A C or C++ source file and how to compile it.
#[derive(Clone, Hash)]
pub struct Program {
    source: PathBuf,
    flags: Vec<OsString>,
    linkage: Linkage,
    compiler: Option<PathBuf>,
}

impl Program {
    /// `source` is relative to `ctests/`; a name that ends in `.cpp` is C++.
    pub fn new(source: impl AsRef<Path>) -> Self {
        let source = repository().join("ctests").join(source);
        Self { source, flags: Vec::new(), linkage: Linkage::Preloaded, compiler: None }
    }

    /// Adds a compiler argument after the defaults, which it can therefore override.
    pub fn flag(mut self, flag: impl AsRef<OsStr>) -> Self {
        self.flags.push(flag.as_ref().to_owned());
        self
    }

    pub fn linkage(mut self, linkage: Linkage) -> Self {
        self.linkage = linkage;
        self
    }

    pub fn compiler(mut self, compiler: impl Into<PathBuf>) -> Self {
        self.compiler = Some(compiler.into());
        self
    }

    /// Compiles with clang against libc++, which takes [`Need::Host`](crate::Need::Host).
    pub fn libcxx(self) -> Self {
        self.compiler("clang++").flag("-stdlib=libc++").flag("-fsized-deallocation")
    }

    /// Compiles a shared object, for `dlopen` or for another program's link line.
    pub fn build_plugin(self) -> PathBuf {
        self.flag("-shared").flag("-DCHECK_INACTIVE").build().path
    }

    /// Compiles the program, once however many tests ask for it.
    pub fn build(self) -> Executable {
        static BUILT: Mutex<BTreeMap<u64, Arc<OnceLock<()>>>> = Mutex::new(BTreeMap::new());
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        let key = hasher.finish();
        let name = self.source.file_stem().expect("a source file has a name").display();
        let path = output_directory().join(format!("{name}-{key:016x}"));
        let once = BUILT.lock().unwrap().entry(key).or_default().clone();
        once.get_or_init(|| self.compile(&path));
        Executable { path, linkage: self.linkage }
    }

    fn is_cxx(&self) -> bool {
        self.source.extension().is_some_and(|extension| extension == "cpp")
    }

    fn compiler_command(&self) -> Command {
        let (variable, standard) =
            if self.is_cxx() { ("CTESTS_CXX", "c++17") } else { ("CTESTS_CC", "gnu17") };
        let mut build = cc::Build::new();
        if let Some(compiler) = self.compiler.clone().or(env::var_os(variable).map(PathBuf::from)) {
            build.compiler(compiler);
        }
        build
            .cargo_metadata(false)
            .out_dir(output_directory())
            .host(platform::HOST)
            .target(&platform::target())
            .cpp(self.is_cxx())
            .std(standard)
            .opt_level(1)
            .debug(true)
            .warnings(true)
            .extra_warnings(true)
            .warnings_into_errors(true)
            // Otherwise the compiler removes or reorders the very calls under test.
            .flag("-fno-builtin")
            .flag("-pthread")
            .define("_GNU_SOURCE", None)
            .include(repository().join("include"))
            .include(repository().join("ctests/include"))
            .get_compiler()
            .to_command()
    }

    fn compile(&self, destination: &Path) {
        let work = scratch();
        let mut command = self.compiler_command();
        command.arg(&self.source).args(&self.flags);
        let library = library();
        match self.linkage {
            Linkage::Preloaded => {
                // Weak references let the link succeed and leave these names to the loader.
                let ours = |name: &&String| name.starts_with("tide_") || name.ends_with("_sized");
                let weaken = |name| format!("__asm__(\".weak {name}\");\n");
                let text: String = library.exports.iter().filter(ours).map(weaken).collect();
                let header = work.path().join("weak.h");
                fs::write(&header, text).expect("the target directory is writable");
                command.arg("-include").arg(header);
            }
            Linkage::Shared => {
                let directory = library.shared.parent().expect("the path is absolute");
                command.arg("-Wl,--push-state,--no-as-needed").arg(&library.shared);
                command.arg(format!("-Wl,--pop-state,-rpath,{}", directory.display()));
            }
            Linkage::Archive => _ = command.arg("-Wl,-u,malloc").arg(archive()),
            Linkage::Static => _ = command.args(["-static", "-Wl,-u,malloc"]).arg(archive()),
            Linkage::Absent => _ = command.arg("-DCHECK_INACTIVE"),
        }
        if self.is_cxx() && !matches!(self.linkage, Linkage::Preloaded | Linkage::Absent) {
            // Our reference is weak, and so pulls nothing out of a static C++ runtime.
            command.arg("-Wl,-u,_ZSt17__throw_bad_allocv");
        }
        // Another test process may be running the previous build.
        let fresh = work.path().join("program");
        run_tool(command.arg("-o").arg(&fresh));
        fs::rename(fresh, destination).expect("the target directory is writable");
    }
}

/// A compiled program.
pub struct Executable {
    pub path: PathBuf,
    linkage: Linkage,
}

impl Executable {
    pub fn run(&self) -> Run {
        let run = Run::new(&self.path).through(platform::runner());
        if self.linkage == Linkage::Preloaded { run.preloaded() } else { run }
    }

    /// Runs once per space-separated argument list, and reports every run that fails.
    #[track_caller]
    pub fn succeeds_with_each(&self, lists: impl IntoIterator<Item = impl AsRef<str>>) {
        let run = |list: &str| self.run().args(list.split_whitespace()).outcome();
        let outcomes = lists.into_iter().map(|list| run(list.as_ref()));
        let failures: Vec<_> = outcomes
            .filter(|outcome| !outcome.passes())
            .map(|outcome| outcome.to_string())
            .collect();
        assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    }
}
