//! Writing the record: in memory, or through a shared mapping of a file that outlives a crash.
//!
//! Only the tracker's lock holder uses it. No descriptor stays open, since programs close them.

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};
use core::{ptr, slice};

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::format::{
    self, DEPTH_LIMIT, Entry, Frame, Header, Kind, LENGTH_LIMIT, Module, Plain, Stack, flag,
};
use super::kernel::{self, Errno, File};
use super::proc;
use super::text::Reason;
use crate::sys::os;
use crate::sys::report::warn;

const STEP: usize = 64 << 10;

/// Where the record starts, for `tidemalloc profile --pid`; 0 if there is none.
pub static ADDRESS: AtomicUsize = AtomicUsize::new(0);

/// The name of a recorded call stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackId(pub u32);

/// A frame and, by its hash, all those outside it.
#[derive(Clone, Copy)]
pub struct Link {
    pub frame: Frame,
    hash: u64,
    /// Where the record holds these frames, if that is known.
    recorded: u32,
}

impl Link {
    pub fn new(outer: Option<&Self>, frame: Frame) -> Self {
        let product =
            u128::from(outer.map_or(0, |outer| outer.hash) ^ frame.bits) * 0x9e37_79b9_7f4a_7c15;
        Self { frame, hash: (product >> 64) as u64 ^ product as u64, recorded: 0 }
    }
}

pub struct Record {
    base: usize,
    /// A copy of the header's length. A forked child still shares the header with its parent.
    length: usize,
    capacity: usize,
    /// The path and identity of the file behind the mapping.
    file: Option<(CString, [u64; 2])>,
    /// The stacks, by their hashes.
    names: HashMap<u64, StackId, FixedState>,
    /// Stands in for any stack that finds no room.
    unknown: StackId,
    last_module: u32,
}

impl Record {
    pub fn new() -> Option<Self> {
        let base = kernel::reserve(LENGTH_LIMIT, libc::PROT_NONE).ok()?;
        let (length, names, unknown) = (size_of::<Header>(), HashMap::default(), StackId(0));
        let mut record =
            Self { base, length, capacity: 0, file: None, names, unknown, last_module: 0 };
        record.map(0..STEP, None).ok()?;
        *record.header() = Header {
            magic: format::MAGIC,
            version: format::VERSION,
            pid: os::process_id() as u32,
            ..Header::default()
        };
        let mut command = vec![0; 1024];
        let read =
            proc::open(proc::own(), "cmdline").and_then(|file| file.read_at(&mut command, 0));
        record.append_parts(Kind::Command, &[], &command[..read.unwrap_or(0)]);
        record.unknown = record.intern(&mut []);
        ADDRESS.store(base, Relaxed);
        Some(record)
    }

    pub fn reservation(&self) -> Range<usize> {
        self.base..self.base + LENGTH_LIMIT
    }

    pub fn path(&self) -> Option<&CStr> {
        self.file.as_ref().map(|(path, _)| path.as_c_str())
    }

    pub fn header(&mut self) -> &mut Header {
        // SAFETY: the mapping starts with the header.
        unsafe { &mut *(self.base as *mut Header) }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: `length` bytes are mapped.
        unsafe { slice::from_raw_parts(self.base as *const u8, self.length) }
    }

    /// Backs `part` of the reservation by the same part of `file`, or by fresh memory.
    fn map(&mut self, part: Range<usize>, file: Option<&File>) -> Result<(), Errno> {
        let pages = self.base + part.start..self.base + part.end;
        // SAFETY: the part lies in our reservation, and `&mut self` excludes references into it.
        unsafe { kernel::map_over(pages, file.map(|file| (file, part.start))) }?;
        self.capacity = part.end;
        Ok(())
    }

    /// Continues the record in a new file in `directory`, or says why not.
    pub fn move_to_file(&mut self, directory: &[u8]) {
        let moved = create_in(directory).and_then(|(file, path)| {
            let identity = file.identity()?;
            file.write_all_at(self.bytes(), 0)?;
            file.write_all_at(&vec![0; self.capacity - self.length], self.length)?;
            self.map(0..self.capacity, Some(&file))?;
            Ok((path, identity))
        });
        self.file = moved.inspect_err(|&cause| cannot_write(directory, cause)).ok();
    }

    /// Writes a copy with more `flags` into `file`.
    pub fn copy_to(&mut self, file: &File, flags: u64) -> Result<(), Errno> {
        let header = Header { flags: self.header().flags | flags, ..*self.header() };
        file.write_all_at(self.bytes(), 0)?;
        file.write_all_at(bytes_of(&[header]), 0)
    }

    /// Saves a copy with more `flags` in a new file in `directory`, or says why not.
    pub fn save_in(&mut self, directory: &[u8], flags: u64) -> Option<CString> {
        let saved =
            create_in(directory).and_then(|(file, path)| self.copy_to(&file, flags).map(|()| path));
        saved.inspect_err(|&cause| cannot_write(directory, cause)).ok()
    }

    /// In a forked child, leaves the parent's file for a copy in memory with all counts at zero.
    pub fn disown(&mut self) -> Option<()> {
        let copy = self.bytes().to_vec();
        // The parent may have forked while it was replacing the path or adding a name.
        core::mem::forget((self.file.take(), core::mem::take(&mut self.names)));
        self.map(0..self.capacity, None).ok()?;
        // SAFETY: the new mapping is as large as the old.
        unsafe { ptr::copy_nonoverlapping(copy.as_ptr(), self.base as *mut u8, copy.len()) };
        for (name, ..) in format::entries(&copy).filter(|entry| entry.1 == Kind::Stack as u32) {
            let (stack, nothing) = (self.stack(StackId(name)), Default::default());
            *stack = Stack { live: nothing, total: nothing, saved: nothing, peaks: 0, ..*stack };
            let hash = stack.hash;
            self.names.insert(hash, StackId(name));
        }
        let (header, length) = (self.header(), copy.len() as u64);
        header.pid = os::process_id() as u32;
        (header.length, header.inherited, header.peaks) = (length, length, 0);
        header.flags &= !flag::EXITED;
        Some(())
    }

    fn grow(&mut self, needed: usize) -> Result<(), Errno> {
        let part =
            self.capacity..needed.max(self.capacity + self.capacity / 4).next_multiple_of(STEP);
        if part.end > LENGTH_LIMIT {
            return Err(libc::EFBIG);
        }
        let Some((path, identity)) = &self.file else { return self.map(part, None) };
        let file = File::open(path, libc::O_RDWR | libc::O_NOFOLLOW | libc::O_NONBLOCK)?;
        if file.identity()? != *identity {
            return Err(libc::ESTALE);
        }
        // Written rather than left sparse, so that a full disk is an error here and no SIGBUS later.
        file.write_all_at(&vec![0; part.len()], part.start)?;
        self.map(part, Some(&file))
    }

    /// Appends an entry and returns its name, or 0 if there is no room.
    pub fn append(&mut self, kind: Kind, fixed: impl Plain, tail: &[u8]) -> u32 {
        self.append_parts(kind, bytes_of(&[fixed]), tail)
    }

    fn append_parts(&mut self, kind: Kind, fixed: &[u8], tail: &[u8]) -> u32 {
        let (start, length) = (self.length, fixed.len() + tail.len());
        let end = start + size_of::<Entry>() + length.next_multiple_of(8);
        if end > self.capacity
            && (self.header().flags & flag::TRUNCATED != 0 || self.grow(end).is_err())
        {
            self.header().flags |= flag::TRUNCATED;
            return 0;
        }
        let mut next = (self.base + start) as *mut u8;
        for part in [bytes_of(&[Entry { kind: kind as u32, length: length as u32 }]), fixed, tail] {
            // SAFETY: the entry ends within the capacity.
            unsafe {
                ptr::copy_nonoverlapping(part.as_ptr(), next, part.len());
                next = next.add(part.len());
            }
        }
        fence(Release);
        self.length = end;
        self.header().length = end as u64;
        fence(Release);
        (start / 8) as u32
    }

    /// The contents of the entry called `name`.
    fn contents(&self, name: u32) -> *mut [u8] {
        let entry = (self.base + name as usize * 8) as *mut Entry;
        // SAFETY: names come from `append`.
        unsafe { ptr::slice_from_raw_parts_mut(entry.add(1).cast(), (*entry).length as usize) }
    }

    pub fn stack(&mut self, stack: StackId) -> &mut Stack {
        // SAFETY: a stack's entry starts with its fixed part.
        unsafe { &mut *self.contents(stack.0).cast() }
    }

    /// Names a module, recording it if it is new.
    pub fn intern_module(&mut self, build_id: &[u8], path: &[u8]) -> u32 {
        let tail = [build_id, path].concat();
        let mut name = self.last_module;
        while name != 0 {
            // SAFETY: the entry is mapped, and nothing writes it meanwhile.
            let (module, other) =
                Module::split(unsafe { &*self.contents(name) }).unwrap_or_default();
            if other == tail {
                return name;
            }
            name = module.previous;
        }
        let module = Module { build_id_length: build_id.len() as u32, previous: self.last_module };
        let name = self.append(Kind::Module, module, &tail);
        self.last_module = self.last_module.max(name);
        name
    }

    /// Names a call stack, given outermost first, and records it if it is new. The hash stands for
    /// the frames: among ten million stacks, the chance of any collision is three in a million.
    #[inline]
    pub fn intern(&mut self, links: &mut [Link]) -> StackId {
        let hash = links.last().map_or(0, |link| link.hash);
        self.names.get(&hash).copied().unwrap_or_else(|| self.add_stack(links, hash))
    }

    #[cold]
    fn add_stack(&mut self, links: &mut [Link], hash: u64) -> StackId {
        let beyond_reach = links.len().saturating_sub(2 * DEPTH_LIMIT);
        let links = &mut links[beyond_reach..];
        let last_recorded = links.iter().rposition(|link| link.recorded != 0);
        let (shared, own) = links.split_at_mut(last_recorded.map_or(0, |index| index + 1));
        let frames: Vec<Frame> = own.iter().rev().map(|link| link.frame).collect();
        let outer = shared.last().map_or(0, |link| link.recorded);
        let stack = Stack { hash, outer, ..Stack::default() };
        let name = self.append(Kind::Stack, stack, bytes_of(&frames));
        if name == 0 {
            return self.unknown;
        }
        self.names.insert(hash, StackId(name));
        // Those further out may have too few frames recorded beyond them.
        for (link, offset) in own.iter_mut().rev().take(DEPTH_LIMIT).zip(name + Stack::TAIL..) {
            link.recorded = offset;
        }
        StackId(name)
    }
}

pub fn bytes_of<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: a `Plain` type has no padding.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// Creates a private file. It follows no link and replaces nothing.
pub fn create(path: &CStr) -> Result<File, Errno> {
    File::open(path, libc::O_RDWR | libc::O_CREAT | libc::O_EXCL)
}

/// Creates the next free file of this process. `exec` keeps the pid, so there may be several.
fn create_in(directory: &[u8]) -> Result<(File, CString), Errno> {
    let pid = os::process_id();
    for serial in 0..u16::MAX {
        let name = format!("/tidemalloc-{pid}-{serial}.{}", format::EXTENSION);
        let path: Vec<u8> = [directory, name.as_bytes()].concat();
        let path = CString::new(path).map_err(|_| libc::EINVAL)?;
        match create(&path) {
            Err(libc::EEXIST) => {}
            outcome => return Ok((outcome?, path)),
        }
    }
    Err(libc::EEXIST)
}

fn cannot_write(directory: &[u8], cause: Errno) {
    let directory = String::from_utf8_lossy(directory);
    warn(format_args!(
        "cannot write a record in {directory:?}: {}; set TIDEMALLOC_RECORDS",
        Reason(cause)
    ));
}
