//! What a running process has loaded, read from `/proc` without stopping it.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{io, iter};

use anyhow::{Context, Result, anyhow};
use procfs::ProcError;
use procfs::process::{MMPermissions, MMapPath, Process};

use super::{Image, Module, Preload, preload_entries};

/// Bounds the walks through another process's lists, which may be changing or damaged.
const LIST_LIMIT: usize = 1 << 16;

/// The modules of process `id`, in load order.
pub fn image(id: i32) -> Result<Image> {
    read(id).map_err(|error| match error.downcast_ref() {
        Some(ProcError::NotFound(_)) if !Path::new(&format!("/proc/{id}")).exists() => {
            anyhow!("there is no process {id}")
        }
        Some(ProcError::NotFound(_)) => anyhow!("process {id} has exited, or is a kernel thread"),
        Some(ProcError::PermissionDenied(_)) => {
            anyhow!("no permission to examine process {id}; try as its user or as root")
        }
        _ => error.context(format!("cannot examine process {id}")),
    })
}

fn read(id: i32) -> Result<Image> {
    let process = Process::new(id)?;
    let directory = PathBuf::from(format!("/proc/{id}"));
    let executable = Module::read(&directory.join("exe"), &process.exe()?)?;
    let auxiliary = process.auxv()?;
    let list = process.environ()?.remove(OsStr::new("LD_PRELOAD")).unwrap_or_default();
    let preloads: Vec<_> = preload_entries(&list)
        .map(|name| Preload { name: name.into(), exists: as_seen_by(&directory, name).exists() })
        .collect();

    let mut libraries = mapped_libraries(&process, &directory, &executable.path)?;
    let entry = auxiliary.get(&libc::AT_ENTRY).context("it has no entry point")?;
    let dynamic = executable.dynamic_from_entry.map(|offset| entry.wrapping_add(offset));
    match dynamic.and_then(|address| loader_order(&directory, address).ok()) {
        Some(order) if !order.is_empty() => libraries.sort_by_cached_key(|library| {
            order.iter().position(|address| library.holds(*address)).unwrap_or(usize::MAX)
        }),
        // Yama keeps a process's memory from all but its ancestors. The environment is then the
        // best witness, although servers that retitle themselves overwrite it.
        _ => libraries.sort_by_cached_key(|library| {
            let preloaded = preloads.iter().map(|preload| &preload.name);
            let mut names = preloaded.chain(&executable.needed);
            names.position(|name| library.answers_to(&directory, name)).unwrap_or(usize::MAX)
        }),
    }

    let libraries = libraries.into_iter().map(|library| library.module);
    Ok(Image {
        modules: iter::once(executable).chain(libraries).collect(),
        preloads,
        privileged: auxiliary.get(&libc::AT_SECURE).is_some_and(|&secure| secure != 0),
    })
}

/// A path of the process, which may have another root or working directory.
fn as_seen_by(process: &Path, path: &Path) -> PathBuf {
    match path.strip_prefix("/") {
        Ok(relative) => process.join("root").join(relative),
        Err(_) => process.join("cwd").join(path),
    }
}

struct Library {
    module: Module,
    ranges: Vec<Range<u64>>,
}

impl Library {
    fn holds(&self, address: u64) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }

    fn answers_to(&self, process: &Path, name: &Path) -> bool {
        let linked = as_seen_by(process, name).canonicalize().ok();
        let known = [self.module.soname.as_deref(), Some(&self.module.path)];
        let names = [Some(name), linked.as_deref()];
        names
            .iter()
            .flatten()
            .any(|name| known.iter().flatten().any(|known| known.file_name() == name.file_name()))
    }
}

/// Every file but the executable that has code mapped, from the highest address down.
fn mapped_libraries(
    process: &Process,
    directory: &Path,
    executable: &Path,
) -> Result<Vec<Library>> {
    let maps = process.maps()?;
    let mut libraries: Vec<Library> = Vec::new();
    for map in maps.iter().rev().filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
        let MMapPath::Path(path) = &map.pathname else { continue };
        if path == executable || libraries.iter().any(|library| library.module.path == *path) {
            continue;
        }
        // Only root may open `map_files`, but it also reaches files that have been deleted.
        let mapped = directory.join(format!("map_files/{:x}-{:x}", map.address.0, map.address.1));
        let module = Module::read(&mapped, path)
            .or_else(|_| Module::read(&as_seen_by(directory, path), path))
            .unwrap_or_else(|_| Module::from_name(path));
        let same_file = maps.iter().filter(|other| other.pathname == map.pathname);
        let ranges = same_file.map(|other| other.address.0..other.address.1).collect();
        libraries.push(Library { module, ranges });
    }
    Ok(libraries)
}

/// The address of each module's dynamic section, from the list that the loader keeps for debuggers.
fn loader_order(process: &Path, dynamic: u64) -> io::Result<Vec<u64>> {
    // From <elf.h> and <link.h>.
    const DT_DEBUG: u64 = 21;
    const R_MAP: u64 = 8;
    const L_LD: u64 = 16;
    const L_NEXT: u64 = 24;

    let memory = File::open(process.join("mem"))?;
    let word = |base: u64, offset: u64| {
        let mut bytes = [0; 8];
        memory.read_exact_at(&mut bytes, base.wrapping_add(offset))?;
        io::Result::Ok(u64::from_ne_bytes(bytes))
    };
    let mut link = 0;
    for offset in (0..).step_by(16).take(LIST_LIMIT) {
        match word(dynamic, offset)? {
            0 => break,
            DT_DEBUG => link = word(word(dynamic, offset + 8)?, R_MAP)?,
            _ => {}
        }
    }
    let mut order = Vec::new();
    while link != 0 && order.len() < LIST_LIMIT {
        order.push(word(link, L_LD)?);
        link = word(link, L_NEXT)?;
    }
    Ok(order)
}
