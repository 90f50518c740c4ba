//! Reading `/proc`: the mappings of a process, and the state of its pages.

use alloc::vec::Vec;
use alloc::{format, vec};
use core::ffi::CStr;
use core::ops::Range;

use super::kernel::{Errno, File};

/// An exited main thread stays listed, but has no program.
pub fn main_thread_has_exited() -> bool {
    open("/proc/self", "exe").err() == Some(libc::ENOENT)
}

/// Our own directory. The main thread's shows no memory once that has exited, but it is the only
/// one that emulators translate.
pub fn own() -> &'static str {
    if main_thread_has_exited() { "/proc/thread-self" } else { "/proc/self" }
}

pub fn open(directory: &str, name: &str) -> Result<File, Errno> {
    let path = format!("{directory}/{name}\0");
    File::open(CStr::from_bytes_until_nul(path.as_bytes()).unwrap_or_default(), libc::O_RDONLY)
}

/// Passes each line of `file` to `visit`, until it returns false.
pub fn each_line(file: &File, mut visit: impl FnMut(&[u8]) -> bool) -> Result<(), Errno> {
    let mut piece = vec![0; 4096];
    let (mut line, mut offset) = (Vec::new(), 0);
    loop {
        let length = file.read_at(&mut piece, offset)?;
        offset += length;
        if length == 0 {
            return Ok(());
        }
        for part in piece[..length].split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(part);
            if line.pop_if(|byte| *byte == b'\n').is_some() {
                if !visit(&line) {
                    return Ok(());
                }
                line.clear();
            }
        }
    }
}

/// A line of `maps`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mapping {
    pub range: Range<usize>,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub is_private: bool,
    pub offset: usize,
    pub inode: u64,
    pub name: Vec<u8>,
}

impl Mapping {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hexadecimal = |digits| usize::from_str_radix(digits, 16).ok();
        let (start, end) = text()?.split_once('-')?;
        let (access, offset, _device, inode) = (text()?, text()?, text()?, text()?);
        Some(Self {
            range: hexadecimal(start)?..hexadecimal(end)?,
            readable: access.contains('r'),
            writable: access.contains('w'),
            executable: access.contains('x'),
            is_private: access.contains('p'),
            offset: hexadecimal(offset)?,
            inode: inode.parse().ok()?,
            name: fields.next().unwrap_or_default().trim_ascii_start().to_vec(),
        })
    }

    /// Whether this looks like a thread's stack: the main one, or memory just above a guard.
    pub fn is_stack(&self, previous: &Self) -> bool {
        const LARGEST_GUARD: usize = 128 << 10;
        let guarded = previous.range.end == self.range.start
            && !previous.readable
            && previous.inode == 0
            && previous.range.len() <= LARGEST_GUARD;
        self.name == b"[stack]" || (guarded && self.writable && self.inode == 0)
    }
}

/// Passes each mapping of the process to `visit` in address order, until it returns false.
pub fn each_mapping(directory: &str, mut visit: impl FnMut(Mapping) -> bool) -> Result<(), Errno> {
    each_line(&open(directory, "maps")?, |line| Mapping::parse(line).is_none_or(&mut visit))
}

/// Tells which pages of a process hold anything.
pub struct PageMap {
    file: File,
    page_size: usize,
    /// The entries last read, and the number of the first one's page.
    window: Vec<u8>,
    first: Option<usize>,
}

impl PageMap {
    pub const RESIDENT: u64 = 1 << 63;
    pub const SWAPPED: u64 = 1 << 62;
    const WINDOW_PAGES: usize = 512;

    pub fn open(directory: &str) -> Result<Self, Errno> {
        let (file, page_size) = (open(directory, "pagemap")?, crate::sys::os::page_size());
        Ok(Self { file, page_size, window: vec![0; Self::WINDOW_PAGES * 8], first: None })
    }

    pub fn resident_bytes(&mut self, range: Range<usize>) -> Result<usize, Errno> {
        let (mut start, mut bytes) = (range.start, 0);
        while start < range.end {
            let end = (start + 1).next_multiple_of(self.page_size).min(range.end);
            bytes += if self.flags(start)? & Self::RESIDENT != 0 { end - start } else { 0 };
            start = end;
        }
        Ok(bytes)
    }

    /// The flags of the page that holds `address`.
    pub fn flags(&mut self, address: usize) -> Result<u64, Errno> {
        let page = address / self.page_size;
        let first = page - page % Self::WINDOW_PAGES;
        if self.first != Some(first) {
            let length = self.file.read_at(&mut self.window, first * 8)?;
            self.window[length..].fill(0);
            self.first = Some(first);
        }
        Ok(u64::from_ne_bytes(self.window.as_chunks().0[page - first]))
    }
}

/// `ranges` in order, with those that touch joined.
pub fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    ranges
}

#[cfg(test)]
mod tests {
    use super::super::kernel::is_readable;
    use super::*;

    #[test]
    fn a_name_keeps_its_spaces() {
        let mapping =
            Mapping::parse(b"1000-3000 r-xp 00002000 fd:01 42     /a b/lib c.so").unwrap();
        assert_eq!((mapping.range, mapping.offset, mapping.inode), (0x1000..0x3000, 0x2000, 42));
        assert_eq!(mapping.name, b"/a b/lib c.so");
        assert!(mapping.executable && !mapping.writable);
        assert_eq!(Mapping::parse(b"Rss:     4 kB"), None);
    }

    #[test]
    fn the_probe_tells_mapped_from_unmapped() {
        assert!(is_readable(own as *const () as usize));
        assert!(!is_readable(8));
    }
}
