//! Reading a record.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tidemalloc::debug::format::{self, Amount, Error, Frame, Header, Kind, Leak, Plain, Scan};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: PathBuf,
    pub build_id: Vec<u8>,
}

/// What to weigh a call stack by.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Measure {
    /// What it held when the heap was largest
    #[default]
    Peak,
    /// What it held at the end, or when the snapshot was taken
    Live,
    /// All that it ever allocated
    Total,
}

pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    amounts: [Amount; 3],
}

impl Stack {
    pub fn amount(&self, measure: Measure) -> Amount {
        self.amounts[measure as usize]
    }
}

#[derive(Default)]
pub struct Record {
    pub header: Header,
    pub command: String,
    pub modules: HashMap<u32, Module>,
    pub stacks: BTreeMap<u32, Stack>,
    pub errors: Vec<(Error, String)>,
    pub scans: Vec<(Scan, Vec<Leak>)>,
    /// It was read from a running process, whose files lie under this directory.
    pub root: Option<PathBuf>,
}

/// Text from the program, without anything that a terminal would act on.
pub fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(char::is_control, "?")
}

fn array<T: Plain>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks(size_of::<T>()).filter_map(|piece| Some(T::split(piece)?.0)).collect()
}

impl Record {
    /// The records in `directory`, oldest process first.
    pub fn paths_in(directory: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in
            fs::read_dir(directory).with_context(|| format!("cannot read {directory:?}"))?
        {
            let entry = entry?;
            // A process that died while it created its record leaves an empty file.
            if entry.path().extension() == Some(format::EXTENSION.as_ref())
                && entry.metadata()?.len() > 0
            {
                paths.push(entry.path());
            }
        }
        paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
        Ok(paths)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let read = || {
            let mut file = File::open(path)?;
            Self::read(|length| {
                let mut bytes = Vec::new();
                (&mut file).take(length as u64).read_to_end(&mut bytes)?;
                Ok(bytes)
            })
        };
        read().with_context(|| format!("cannot read {path:?}"))
    }

    /// Reads a record from `next`, which gives up to so many more bytes.
    pub fn read(mut next: impl FnMut(usize) -> Result<Vec<u8>>) -> Result<Self> {
        let mut bytes = next(size_of::<Header>())?;
        let header = Header::split(&bytes)
            .map(|(header, _)| header)
            .filter(|header| header.magic == format::MAGIC);
        let header = header.context("it is not a tidemalloc record")?;
        let (version, ours) = (header.version, format::VERSION);
        ensure!(
            version == ours,
            "it is a record of version {version}, and this command reads version {ours}"
        );
        let length = header.length as usize;
        ensure!((bytes.len()..=format::LENGTH_LIMIT).contains(&length), "it is damaged");
        bytes.extend(next(length - bytes.len())?);
        ensure!(bytes.len() == length, "it has been cut short");
        let mut record = Self { header, ..Self::default() };
        for (name, kind, contents) in format::entries(&bytes) {
            record.add(name, kind, contents).context("it is damaged")?;
        }
        record.stacks.values_mut().for_each(|stack| stack.frames.truncate(format::DEPTH_LIMIT));
        Ok(record)
    }

    fn add(&mut self, name: u32, kind: u32, contents: &[u8]) -> Option<()> {
        let kinds = [Kind::Command, Kind::Module, Kind::Stack, Kind::Error, Kind::Scan];
        match kinds.into_iter().find(|&known| known as u32 == kind)? {
            Kind::Command => {
                let mut words: Vec<_> = contents.split(|&byte| byte == 0).map(printable).collect();
                words[0] = words[0].rsplit('/').next()?.into();
                self.command = words.join(" ").trim_end().into();
            }
            Kind::Module => {
                let (module, tail) = format::Module::split(contents)?;
                let (build_id, path) = tail.split_at_checked(module.build_id_length as usize)?;
                self.modules.insert(
                    name,
                    Module { path: OsStr::from_bytes(path).into(), build_id: build_id.into() },
                );
            }
            Kind::Stack => {
                let (stack, frames) = format::Stack::split(contents)?;
                let amounts = [stack.at_peak(&self.header), stack.live, stack.total];
                let mut frames = array(frames);
                // A later stack may continue at any of these.
                let needed = frames.len() + format::DEPTH_LIMIT;
                if stack.outer != 0 {
                    let (owner, outer) = self.stacks.range(..stack.outer).next_back()?;
                    let skipped = stack.outer.checked_sub(owner + format::Stack::TAIL)?;
                    frames.extend(outer.frames.get(skipped as usize..)?);
                }
                frames.truncate(needed);
                self.stacks.insert(name, Stack { frames, amounts });
            }
            Kind::Error | Kind::Scan if u64::from(name) * 8 < self.header.inherited => {}
            Kind::Error => {
                let (error, message) = Error::split(contents)?;
                self.errors.push((error, printable(message)));
            }
            Kind::Scan => {
                let (scan, leaks) = Scan::split(contents)?;
                self.scans.push((scan, array(leaks)));
            }
        }
        Some(())
    }

    pub fn has(&self, flag: u64) -> bool {
        self.header.flags & flag != 0
    }

    pub fn sum(&self, measure: Measure) -> Amount {
        self.stacks.values().map(|stack| stack.amount(measure)).sum()
    }

    pub fn peak_bytes(&self) -> u64 {
        self.sum(Measure::Peak).bytes
    }

    /// The frames of a stack; none if it is unknown.
    pub fn frames(&self, stack: u32) -> &[Frame] {
        self.stacks.get(&stack).map_or(&[], |stack| &stack.frames)
    }
}
