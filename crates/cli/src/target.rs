//! Reading a running process from outside. It is neither stopped nor signalled.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::mem::{MaybeUninit, offset_of};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, ensure};
use tidemalloc::debug::format::flag;
use tidemalloc::debug::proc;
use tidemalloc::debug::stats::{self, ANCHOR, Anchor, Report};
use tidemalloc::heap::census::{self, Memory};

use crate::records::{Record, printable};

/// Mappings of files that are larger than this are the program's data rather than its variables.
const LARGEST_DATA_SEGMENT: usize = 256 << 20;

/// The process's memory. The file stays with that process even if its id is reused.
struct Remote(File);

impl Remote {
    fn bytes(&self, address: usize, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, address as u64).map(|()| bytes)
    }
}

impl Memory for Remote {
    fn read(&self, address: usize, buffer: &mut [MaybeUninit<u8>]) -> Option<()> {
        buffer.write_copy_of_slice(&self.bytes(address, buffer.len()).ok()?);
        Some(())
    }
}

pub struct Target {
    pid: u32,
    directory: String,
    memory: Remote,
    anchor: Anchor,
}

fn explain(pid: u32, error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::PermissionDenied => {
            anyhow!("no permission to read process {pid}; {}", how_to_get_access())
        }
        ErrorKind::NotFound if !Path::new(&format!("/proc/{pid}")).exists() => {
            anyhow!("there is no process {pid}")
        }
        _ if error.raw_os_error() == Some(libc::ESRCH) => {
            anyhow!("process {pid} has exited, or is a kernel thread")
        }
        _ => Error::new(error).context(format!("cannot read process {pid}")),
    }
}

fn how_to_get_access() -> &'static str {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let in_container =
        ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists());
    match scope.trim() {
        "3" => {
            "kernel.yama.ptrace_scope is 3, which forbids it until a reboot, so call tide_read_stats inside it"
        }
        _ if in_container => "run as its user, or start the container with --cap-add=SYS_PTRACE",
        "1" => {
            "use sudo, or as its user with `sysctl kernel.yama.ptrace_scope=0` (in Docker, --cap-add=SYS_PTRACE)"
        }
        _ => "run as its user or with sudo (in Docker, --cap-add=SYS_PTRACE)",
    }
}

/// The directory of a thread that is still running: the main one may have ended.
fn directory_of(pid: u32) -> io::Result<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten().map(|thread| thread.path());
    let running = threads.into_iter().find(|thread| thread.join("exe").read_link().is_ok());
    Ok(running.map_or(format!("/proc/{pid}"), |thread| thread.display().to_string()))
}

/// The addresses of the anchors in the process.
fn anchors(directory: &str, memory: &Remote) -> io::Result<Vec<usize>> {
    let (mut found, mut mappings) = (Vec::new(), 0);
    proc::each_mapping(directory, |mapping| {
        mappings += 1;
        let may_hold_one = mapping.writable
            && mapping.inode != 0
            && mapping.is_private
            && mapping.range.len() <= LARGEST_DATA_SEGMENT;
        if let Some(Ok(bytes)) =
            may_hold_one.then(|| memory.bytes(mapping.range.start, mapping.range.len()))
        {
            for (address, start) in
                mapping.range.step_by(8).zip(bytes.windows(offset_of!(Anchor, version)).step_by(8))
            {
                if start.strip_prefix(&ANCHOR.magic) == Some(&address.to_ne_bytes()) {
                    found.push(address);
                }
            }
        }
        true
    })
    .map_err(io::Error::from_raw_os_error)?;
    if mappings == 0 { Err(io::Error::from_raw_os_error(libc::ESRCH)) } else { Ok(found) }
}

impl Target {
    pub fn open(pid: u32) -> Result<Self> {
        let open = || {
            let directory = directory_of(pid)?;
            let memory = Remote(File::open(format!("{directory}/mem"))?);
            let copies = anchors(&directory, &memory)?.into_iter().map(|address| {
                // SAFETY: the bytes are enough, and any bytes are valid integers and raw pointers.
                memory
                    .bytes(address, size_of::<Anchor>())
                    .map(|bytes| unsafe { bytes.as_ptr().cast::<Anchor>().read_unaligned() })
            });
            Ok((copies.collect::<io::Result<Vec<_>>>()?, directory, memory))
        };
        let (anchors, directory, memory) = open().map_err(|error| explain(pid, error))?;

        // A Rust program may have one copy of the allocator for itself and another for C.
        let is_readable =
            |anchor: &Anchor| (anchor.version, anchor.layout) == (ANCHOR.version, ANCHOR.layout);
        let size = |anchor: &Anchor| {
            census::take(&memory, anchor.roots as usize, |_| ()).map(|it| it.committed_bytes)
        };
        let several = anchors.len() > 1;
        let anchor = anchors
            .into_iter()
            .max_by_key(|anchor| is_readable(anchor).then(|| several.then(|| size(anchor))));
        let anchor = anchor.with_context(|| {
            format!("process {pid} does not use tidemalloc; see `tidemalloc doctor --pid {pid}`")
        })?;
        let version = |anchor: &Anchor| {
            printable(anchor.version.split(|&byte| byte == 0).next().unwrap_or_default())
        };
        ensure!(
            is_readable(&anchor),
            "process {pid} uses another build of tidemalloc, version {}; use the command that came with it, not this one of {}",
            version(&anchor),
            version(&ANCHOR),
        );
        Ok(Self { pid, directory, memory, anchor })
    }

    pub fn is_running(&self) -> bool {
        self.memory.bytes(self.anchor.own_address as usize, 1).is_ok()
    }

    /// Files in `/proc` just end early if the process does, so every reading finishes with this.
    fn unless_gone<T>(&self, reading: Result<T>) -> Result<T> {
        ensure!(
            self.is_running(),
            "process {} exited, or ran another program, while it was being read",
            self.pid
        );
        reading
    }

    pub fn stats(&self) -> Result<Report> {
        let report = stats::take(&self.memory, &self.anchor, &self.directory, self.pid);
        self.unless_gone(
            report.map_err(|error| explain(self.pid, io::Error::from_raw_os_error(error))),
        )
    }

    pub fn profile(&self) -> Result<Record> {
        let pid = self.pid;
        let read = || {
            let unprofiled = || {
                anyhow!(
                    "process {pid} is not being profiled; start it with TIDEMALLOC_PROFILE=on, or call tide_profile_start"
                )
            };
            let words = stats::words(&self.memory, self.anchor.record as usize).ok();
            let [mut address] = words.filter(|&[address]| address != 0).ok_or_else(unprofiled)?;
            let record = Record::read(|length| {
                address += length;
                Ok(self.memory.bytes(address - length, length)?)
            });
            let record =
                record.with_context(|| format!("cannot read the record of process {pid}"))?;
            ensure!(record.has(flag::PROFILE), unprofiled());
            Ok(Record { root: Some(Path::new(&self.directory).join("root")), ..record })
        };
        self.unless_gone(read())
    }
}
