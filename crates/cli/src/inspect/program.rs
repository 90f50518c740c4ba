//! What would be loaded if a program were started from this environment.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{StatVfsMountFlags, getxattr, statvfs};
use rustix::process::{getgid, getuid};

use super::{Image, Module, Preload, preload_entries};

/// The kernel's limits on a `#!` line and on scripts that interpret scripts.
const SCRIPT_LINE_LIMIT: u64 = 256;
const SCRIPT_DEPTH_LIMIT: usize = 5;

/// A program names its own loader, so we run only those that were installed with the system.
const SYSTEM_DIRECTORIES: [&str; 4] = ["/usr", "/lib", "/lib64", "/nix/store"];

/// The executable that a command name leads to.
pub struct Program {
    /// For a script, its interpreter.
    pub executable: Module,
    /// It would start with more privileges than we have.
    pub privileged: bool,
    /// It has a set-id bit or file capabilities, whether or not they affect us.
    pub set_id: bool,
    pub is_script: bool,
}

impl Program {
    /// Follows `PATH` and `#!` lines as `execvp` would.
    pub fn find(name: &Path) -> Result<Self> {
        let mut path = search_path(name)?;
        for depth in 0..=SCRIPT_DEPTH_LIMIT {
            let context = || format!("cannot examine {path:?}");
            match script_interpreter(&path).with_context(context)? {
                Some(interpreter) => path = interpreter,
                None => {
                    let executable = Module::read(&path, &path).with_context(context)?;
                    let (set_id, privileged) = privileges(&path).with_context(context)?;
                    return Ok(Self { executable, privileged, set_id, is_script: depth > 0 });
                }
            }
        }
        bail!("{name:?} has too many levels of #! interpreters")
    }

    /// Asks the program's loader for the load order.
    pub fn image(self) -> Result<Image> {
        let Self { executable, privileged, .. } = self;
        let libraries = list_libraries(&executable, privileged)?;
        let mut modules = vec![executable];
        for path in libraries {
            modules.push(
                Module::read(&path, &path).with_context(|| format!("cannot examine {path:?}"))?,
            );
        }
        let list = env::var_os("LD_PRELOAD").unwrap_or_default();
        let preload = |name: &Path| Preload { name: name.into(), exists: name.exists() };
        Ok(Image { modules, preloads: preload_entries(&list).map(preload).collect(), privileged })
    }
}

fn search_path(name: &Path) -> Result<PathBuf> {
    if name.as_os_str().as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    which::which(name).ok().with_context(|| format!("there is no program {name:?} in PATH"))
}

fn script_interpreter(path: &Path) -> Result<Option<PathBuf>> {
    ensure!(path.metadata()?.is_file(), "not a regular file");
    let mut start = Vec::new();
    File::open(path)?.take(SCRIPT_LINE_LIMIT).read_to_end(&mut start)?;
    let Some(rest) = start.strip_prefix(b"#!") else { return Ok(None) };
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
    let mut words = words.map(|word| Path::new(OsStr::from_bytes(word)));
    let interpreter = words.next().context("its #! line is empty")?;
    // `env` only passes control on, after its options and assignments.
    let is_program = |word: &&Path| {
        let word = word.as_os_str().as_bytes();
        !word.starts_with(b"-") && !word.contains(&b'=')
    };
    match words.find(is_program) {
        Some(program) if interpreter.ends_with("env") => search_path(program).map(Some),
        _ => Ok(Some(interpreter.into())),
    }
}

/// Whether `path` is marked to raise privileges, and whether the kernel would raise ours.
fn privileges(path: &Path) -> io::Result<(bool, bool)> {
    let file = path.metadata()?;
    let has = |bits| file.mode() & bits == bits;
    let (set_user, set_group) = (has(libc::S_ISUID), has(libc::S_ISGID | libc::S_IXGRP));
    let has_capabilities = getxattr(path, "security.capability", &mut [0u8; 0]).is_ok();
    let differs = set_user && file.uid() != getuid().as_raw()
        || set_group && file.gid() != getgid().as_raw()
        || has_capabilities && !getuid().is_root();
    let raised = differs
        && !statvfs(path)?.f_flag.contains(StatVfsMountFlags::NOSUID)
        && !rustix::thread::no_new_privs()?;
    Ok((set_user || set_group || has_capabilities, raised))
}

/// Runs `LOADER --list`, which maps the libraries and runs none of their code.
fn list_libraries(executable: &Module, privileged: bool) -> Result<Vec<PathBuf>> {
    let path = &executable.path;
    let Some(loader) = &executable.interpreter else {
        ensure!(executable.is_static(), "{path:?} is a library, not a program");
        return Ok(Vec::new());
    };
    let real_loader = loader
        .canonicalize()
        .with_context(|| format!("{path:?} cannot start here: it needs the loader {loader:?}"))?;
    ensure!(
        SYSTEM_DIRECTORIES.iter().any(|directory| real_loader.starts_with(directory)),
        "{path:?} brings its own loader, {loader:?}; start it and give doctor its process id"
    );

    let mut command = Command::new(loader);
    // `$ORIGIN` is the directory of the real file.
    command.arg("--list").arg(path.canonicalize()?);
    if privileged {
        command.env_remove("LD_PRELOAD").env_remove("LD_LIBRARY_PATH");
    }
    let output = command.output().with_context(|| format!("cannot run {loader:?}"))?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    let complaint = complaints.lines().last().unwrap_or("the loader gave no reason");
    ensure!(output.status.success(), "{path:?} cannot start: {complaint}");
    let mut libraries: Vec<_> =
        output.stdout.split(|&byte| byte == b'\n').filter_map(listed_path).collect();
    // musl lists itself first, although it comes after the preloads.
    if libraries.first() == Some(loader) {
        libraries.remove(0);
    }
    Ok(libraries)
}

/// The path in `\tNAME => PATH (0x…)` or `\tPATH (0x…)`.
fn listed_path(line: &[u8]) -> Option<PathBuf> {
    let line = line.strip_prefix(b"\t")?;
    let line = &line[..line.windows(4).rposition(|window| window == b" (0x")?];
    let start = line.windows(4).position(|window| window == b" => ").map_or(0, |arrow| arrow + 4);
    let path = Path::new(OsStr::from_bytes(&line[start..]));
    // The vDSO has no file.
    path.is_file().then(|| path.into())
}
