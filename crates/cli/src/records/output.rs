//! Files that we write for the user: private, whole or absent, and never written through a link.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

fn begin(path: &Path) -> Result<NamedTempFile> {
    let is_plain = fs::symlink_metadata(path).map_or(true, |present| present.is_file());
    ensure!(is_plain, "it is a link, a directory or a device");
    let directory =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The error would name the temporary file, which means nothing to the user.
    Ok(NamedTempFile::new_in(directory).map_err(|error| std::io::Error::from(error.kind()))?)
}

/// Fails if `write` would.
pub fn check(path: &Path) -> Result<()> {
    begin(path).map(drop).with_context(|| format!("cannot write {path:?}"))
}

pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let mut file = begin(path)?;
        file.write_all(contents)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {path:?}"))
}
