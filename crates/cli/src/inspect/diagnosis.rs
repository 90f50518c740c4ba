//! Judges a load order: whose `malloc` wins, why it is not ours, and what to do.

use std::fmt;
use std::path::PathBuf;

use super::module::{Family, is_our_name};
use super::{Image, Module, Preload, Program};

const LINK_STATIC: &str = "link it with tidemalloc::static (or -Wl,-u,malloc and libtidemalloc.a)";

/// Why tidemalloc does not serve a program.
pub enum Obstacle {
    Checker(&'static str),
    /// `libtidemalloc.a` displaces a sanitizer's `malloc`, but not its other interceptors.
    ArchiveBesideChecker(&'static str),
    Static,
    Privileged,
    OwnAllocator,
    /// The executable keeps our `malloc` to itself, so libc's functions use another heap.
    Hidden,
    /// `libtidemalloc-api.a` was linked instead of the replacement.
    OnlyApi(PathBuf),
    /// Another `malloc` comes first.
    Overtaken {
        by: PathBuf,
        ours: PathBuf,
    },
    /// We were loaded after libc, as a dependency of this library or else by `dlopen`.
    Indirect(Option<PathBuf>),
    MissingPreload(PathBuf),
    RefusedPreload(PathBuf),
    /// The program and the library are for different machines or C libraries.
    Mismatch {
        program: String,
        library: String,
    },
    Absent,
}

impl Obstacle {
    /// What would keep a preloaded `library` from serving `program`.
    pub fn to_preloading(program: &Program, library: &Module) -> Option<Self> {
        let executable = &program.executable;
        let platform = |module: &Module| {
            let architecture = module.architecture.unwrap_or(object::Architecture::Unknown);
            format!("{architecture:?} {}", module.libc())
        };
        if executable.is_ours() && executable.checker().is_none() {
            return None;
        }
        Self::within(executable, program.privileged).or_else(|| {
            let (program, library) = (platform(executable), platform(library));
            (program != library && !executable.needed.is_empty())
                .then_some(Self::Mismatch { program, library })
        })
    }

    /// What the executable alone holds against any preload.
    fn within(executable: &Module, privileged: bool) -> Option<Self> {
        match executable.checker() {
            Some(name) if executable.is_ours() => Some(Self::ArchiveBesideChecker(name)),
            Some(name) => Some(Self::Checker(name)),
            None if executable.is_static() => Some(Self::Static),
            None if executable.defines_malloc => Some(Self::OwnAllocator),
            None => privileged.then_some(Self::Privileged),
        }
    }

    pub fn remedy(&self) -> String {
        match self {
            Self::Checker(name) => format!("nothing while you use {name}; without it, tidemalloc can serve"),
            Self::ArchiveBesideChecker(_) => {
                "link sanitized builds with libtidemalloc-api.a or libtidemalloc.so instead".into()
            }
            Self::Static | Self::Privileged => LINK_STATIC.into(),
            Self::OwnAllocator => "rebuild it without that allocator".into(),
            Self::Hidden => {
                "export the allocation functions: drop --exclude-libs or the version script, or link tidemalloc::shared".into()
            }
            Self::OnlyApi(_) => {
                "link tidemalloc into the executable itself, with TIDEMALLOC_REPLACE_MALLOC on".into()
            }
            Self::Overtaken { .. } => {
                "remove the other allocator from LD_PRELOAD or the link line, or start the program with `tidemalloc run`".into()
            }
            Self::Indirect(_) => {
                "link tidemalloc::shared into the executable itself, or start it with `tidemalloc run`".into()
            }
            Self::MissingPreload(_) | Self::RefusedPreload(_) => {
                "give LD_PRELOAD the library's absolute path, without spaces or colons, or use `tidemalloc run`".into()
            }
            Self::Mismatch { program, .. } => format!("build tidemalloc for {program} and name it with --library"),
            Self::Absent => {
                "start it with `tidemalloc run`, or link it with the CMake targets or pkg-config flags; a bare -ltidemalloc can be dropped by the linker".into()
            }
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checker(name) => write!(out, "it uses {name}, which must serve malloc itself"),
            Self::ArchiveBesideChecker(name) => {
                write!(
                    out,
                    "it mixes libtidemalloc.a with {name}, and each frees the other's blocks"
                )
            }
            Self::Static => write!(out, "it is statically linked, so LD_PRELOAD has no effect"),
            Self::Privileged => {
                write!(
                    out,
                    "it is set-id or has file capabilities, so the loader ignores LD_PRELOAD"
                )
            }
            Self::OwnAllocator => {
                write!(out, "it has its own allocator, which comes before any library's")
            }
            Self::Hidden => {
                write!(
                    out,
                    "it contains tidemalloc but hides malloc, so its libraries use another heap"
                )
            }
            Self::OnlyApi(path) => write!(
                out,
                "{path:?} has only the tide_ functions: it is a shared library, or the replacement was turned off"
            ),
            Self::Overtaken { by, ours } => write!(out, "{by:?} is loaded before {ours:?}"),
            Self::Indirect(Some(library)) => write!(
                out,
                "tidemalloc is linked privately through {library:?}, so it is loaded after the C library"
            ),
            Self::Indirect(None) => {
                write!(
                    out,
                    "tidemalloc is loaded after the C library, by dlopen or by the link order"
                )
            }
            Self::MissingPreload(path) => {
                write!(out, "LD_PRELOAD names {path:?}, which does not exist")
            }
            Self::RefusedPreload(path) => write!(
                out,
                "the loader refused {path:?} in LD_PRELOAD: it is unreadable, damaged or for another platform"
            ),
            Self::Mismatch { program, library } => {
                write!(out, "it is built for {program} and the library for {library}")
            }
            Self::Absent => write!(out, "tidemalloc is neither linked into it nor preloaded"),
        }
    }
}

/// The module whose `malloc` serves the process, and what keeps that from being ours.
pub fn diagnose(image: &Image) -> (Option<&Module>, Option<Obstacle>) {
    let executable = &image.modules[0];
    // Valgrind redirects `malloc` wherever it is defined.
    let valgrind = image.modules.iter().find(|module| module.checker() == Some("Valgrind"));
    if valgrind.is_some() {
        return (valgrind, Some(Obstacle::Checker("Valgrind")));
    }
    let server = if executable.is_static() || executable.defines_malloc || executable.is_ours() {
        Some(executable)
    } else {
        image.modules.iter().find(|module| module.exports_malloc)
    };
    (server, obstacle(image, server))
}

fn obstacle(image: &Image, server: Option<&Module>) -> Option<Obstacle> {
    let executable = &image.modules[0];
    if executable.is_ours() && !executable.is_static() && !executable.exports_malloc {
        return Some(Obstacle::Hidden);
    }
    if server.is_some_and(Module::is_ours) && executable.checker().is_none() {
        return None;
    }
    let only_api = |module: &Module| module.tidemalloc.is_some() && !module.is_ours();
    if only_api(executable) && executable.checker().is_none() {
        return Some(Obstacle::OnlyApi(executable.path.clone()));
    }
    if let Some(obstacle) = Obstacle::within(executable, image.privileged) {
        return Some(obstacle);
    }
    if let Some((ours, server)) = image.modules.iter().find(|module| module.is_ours()).zip(server) {
        return Some(loaded_late(image, ours, server));
    }
    // A path that leads nowhere may be ours, misspelt. A bare name is for the loader to search.
    let is_suspect = |preload: &&Preload| {
        is_our_name(&preload.name) || !preload.exists && preload.name.components().count() > 1
    };
    if let Some(preload) = image.preloads.iter().find(is_suspect) {
        let obstacle =
            if preload.exists { Obstacle::RefusedPreload } else { Obstacle::MissingPreload };
        return Some(obstacle(preload.name.clone()));
    }
    let api = image.modules.iter().find(|module| only_api(module));
    Some(api.map_or(Obstacle::Absent, |module| Obstacle::OnlyApi(module.path.clone())))
}

fn loaded_late(image: &Image, ours: &Module, server: &Module) -> Obstacle {
    if !matches!(server.family, Some(Family::Libc(_))) {
        return Obstacle::Overtaken { by: server.path.clone(), ours: ours.path.clone() };
    }
    let needs_us = |module: &&Module| module.needed.iter().any(|name| is_our_name(name));
    let contains_us = (!is_our_name(&ours.path)).then_some(ours);
    let carrier = contains_us.or(image.modules[1..].iter().find(needs_us));
    Obstacle::Indirect(carrier.map(|module| module.path.clone()))
}
