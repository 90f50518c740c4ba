//! Finding `libtidemalloc.so`, under a path that `LD_PRELOAD` can carry.

use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};

const SONAME: &str = "libtidemalloc.so.0";

/// Where to look, from the command's own directory: an installed tree, then cargo's.
const NEIGHBOURS: [&str; 3] =
    ["../lib/libtidemalloc.so.0", "../release/libtidemalloc.so", "libtidemalloc.so"];

#[cfg(embedded_library)]
const EMBEDDED: Option<&[u8]> = Some(include_bytes!(env!("EMBEDDED_LIBRARY")));
#[cfg(not(embedded_library))]
const EMBEDDED: Option<&[u8]> = None;

/// The `--library` option.
#[derive(clap::Args)]
pub struct Library {
    /// Use this libtidemalloc.so instead of the one that came with the command
    #[arg(id = "library", long, env = "TIDE_LIBRARY", value_name = "FILE")]
    path: Option<PathBuf>,
}

impl Library {
    /// An absolute path of the library that is fit for `LD_PRELOAD`.
    pub fn locate(&self) -> Result<PathBuf> {
        match (&self.path, EMBEDDED) {
            (Some(path), _) => preloadable(path),
            (None, Some(contents)) => unpack(contents),
            (None, None) => preloadable(&beside_command()?),
        }
    }
}

fn beside_command() -> Result<PathBuf> {
    let mut directory = env::current_exe().context("cannot find this command's own path")?;
    directory.pop();
    NEIGHBOURS.iter().map(|name| directory.join(name)).find(|path| path.exists()).with_context(
        || {
            let expected = directory.join(NEIGHBOURS[0]);
            format!(
                "{expected:?} is missing; reinstall tidemalloc, or name the library with --library"
            )
        },
    )
}

/// The loader splits `LD_PRELOAD` at spaces and colons and expands `$`, with no way to escape them.
fn loader_accepts(path: &Path) -> bool {
    path.is_absolute() && !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte))
}

/// The absolute path of `library`, or a link to it if `LD_PRELOAD` cannot carry that path.
pub fn preloadable(library: &Path) -> Result<PathBuf> {
    let library = library.canonicalize().with_context(|| format!("cannot use {library:?}"))?;
    if loader_accepts(&library) {
        return Ok(library);
    }
    let link = cache_entry(&library)?.join("preload.so");
    match symlink(&library, &link) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            Err(error).with_context(|| format!("cannot create {link:?}"))
        }
        _ => Ok(link),
    }
}

/// Writes the embedded library out. It must be a lasting file, since descendants load it too.
fn unpack(contents: &[u8]) -> Result<PathBuf> {
    let directory = cache_entry(contents)?;
    let path = directory.join(SONAME);
    if !fs::read(&path).is_ok_and(|present| present == contents) {
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&directory)?;
            file.write_all(contents)?;
            file.as_file().set_permissions(Permissions::from_mode(0o755))?;
            file.persist(&path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(path)
}

/// A directory for `key` in the user's cache, or among the temporary files if there is no home.
fn cache_entry(key: impl Hash) -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let name = format!("{:016x}", hasher.finish());

    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let temporary = env::temp_dir().join(format!("tidemalloc-{user}"));
    let mut refusals = Vec::new();
    for root in cache.map(|cache| cache.join("tidemalloc")).into_iter().chain([temporary]) {
        let entry = root.join(&name);
        match own_directory(&root, user).and_then(|()| own_directory(&entry, user)) {
            Ok(()) => return Ok(entry),
            Err(error) => refusals.push(format!("{root:?}: {error}")),
        }
    }
    bail!("no place to keep the library; set XDG_CACHE_HOME ({})", refusals.join("; "))
}

/// Creates `path`. Code is loaded from it, so nobody but `user` may be able to write there.
fn own_directory(path: &Path, user: libc::uid_t) -> Result<()> {
    ensure!(loader_accepts(path), "LD_PRELOAD cannot carry this path");
    DirBuilder::new().recursive(true).mode(0o755).create(path)?;
    let metadata = fs::symlink_metadata(path)?;
    ensure!(metadata.uid() == user && metadata.mode() & 0o022 == 0, "others can write there");
    Ok(())
}
