//! Finding the ELF file that a code address belongs to, without the loader's locks.
//!
//! `dl_iterate_phdr` would deadlock with programs that allocate under it, and hang a child forked
//! while another thread was inside. So modules are read from `/proc` and from their own headers.

use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::slice;

use framehop::ExplicitModuleSectionInfo;
use libc::{Elf64_Ehdr, Elf64_Phdr};

use super::kernel;
use super::proc::{self, Mapping};

const NOTE_BUILD_ID: u32 = 3;
/// The only encoding that linkers give the pointer to `.eh_frame`: 32 bits, relative to itself.
const RELATIVE_32: u8 = 0x1b;

/// Code at a range of addresses. Only use it while an address of that range is on the stack,
/// because the program may unload it.
pub struct Module {
    pub range: Range<usize>,
    /// What the loader added to the file's addresses.
    pub bias: usize,
    /// Empty for generated code.
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
    build_id_address: usize,
    headers: &'static [Elf64_Phdr],
}

/// What the loader says of an address.
#[derive(PartialEq)]
pub enum Loaded {
    At(Range<usize>),
    Nothing,
    /// Before glibc 2.35, and on musl, which never unloads.
    CannotTell,
}

/// Asks glibc's `_dl_find_object`, which takes no lock.
pub fn loaded(address: usize) -> Loaded {
    type Find = unsafe extern "C" fn(*const c_void, *mut [usize; 16]) -> c_int;
    let find = crate::address_of!("_dl_find_object", ".weak");
    // SAFETY: the symbol is that function, or null.
    let Some(find) = (unsafe { core::mem::transmute::<usize, Option<Find>>(find) }) else {
        return Loaded::CannotTell;
    };
    // `struct dl_find_object` is 12 words, and starts with flags, start and end.
    let mut object = [0; 16];
    // SAFETY: the result has room.
    match unsafe { find(address as *const c_void, &mut object) } {
        0 => Loaded::At(object[1]..object[2]),
        _ => Loaded::Nothing,
    }
}

impl Module {
    /// The module whose code holds `address`.
    pub fn find(address: usize) -> Option<Self> {
        let (mut first, mut found) = (Mapping::default(), None);
        proc::each_mapping(proc::own(), |mapping| {
            if mapping.offset == 0 && mapping.readable && mapping.inode != 0 {
                // Small files map their first page again for each later segment.
                let continues = mapping.inode == first.inode
                    && mapping.range.start - first.range.start < 1 << 18;
                if !continues
                    || Self::read(&first).is_none_or(|it| it.range.end <= mapping.range.start)
                {
                    first = mapping.clone();
                }
            }
            let before = mapping.range.end <= address;
            if !before && mapping.executable && mapping.range.contains(&address) {
                found = Some(mapping);
            }
            before
        })
        .ok()?;
        let mapping = found?;
        let file = (mapping.inode != 0 && mapping.inode == first.inode).then(|| Self::read(&first));
        Some(file.flatten().filter(|module| module.range.contains(&address)).unwrap_or(Self {
            bias: mapping.range.start,
            range: mapping.range,
            path: Vec::new(),
            build_id: Vec::new(),
            build_id_address: 0,
            headers: &[],
        }))
    }

    /// Reads the headers at the start of a file's `first` mapping.
    fn read(first: &Mapping) -> Option<Self> {
        let start = first.range.start;
        // SAFETY: the page is readable, and the program headers are checked to lie in the mapping.
        let headers = unsafe {
            let file = kernel::is_readable(start).then(|| &*(start as *const Elf64_Ehdr))?;
            let end = (file.e_phoff as usize)
                .checked_add(usize::from(file.e_phnum) * size_of::<Elf64_Phdr>())?;
            (file.e_ident.starts_with(b"\x7fELF") && end <= first.range.len()).then_some(())?;
            slice::from_raw_parts(
                (start + file.e_phoff as usize) as *const Elf64_Phdr,
                file.e_phnum.into(),
            )
        };
        let mut loads = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        let lowest = loads.next()?;
        let highest = loads.next_back().unwrap_or(lowest);
        let bias = start.wrapping_sub((lowest.p_vaddr - lowest.p_offset) as usize);
        let range = start..bias.wrapping_add((highest.p_vaddr + highest.p_memsz) as usize);
        let path = first.name.strip_suffix(b" (deleted)").unwrap_or(&first.name).to_vec();
        Some(Self { range, bias, path, build_id: Vec::new(), build_id_address: 0, headers })
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &'static [u8]> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            // SAFETY: the module is loaded.
            unsafe { slice::from_raw_parts(start as *const u8, header.p_filesz as usize) }
        })
    }

    pub fn read_build_id(&mut self) {
        let found = self.segments(libc::PT_NOTE).find_map(|mut notes| {
            loop {
                let word = |index: usize| {
                    Some(u32::from_ne_bytes(*notes.get(index * 4..)?.first_chunk()?))
                };
                let (start, length) =
                    (12 + (word(0)? as usize).next_multiple_of(4), word(1)? as usize);
                if word(2)? == NOTE_BUILD_ID && notes.get(12..start)? == b"GNU\0" {
                    return notes.get(start..start + length);
                }
                notes = notes.get(start + length.next_multiple_of(4)..)?;
            }
        });
        if let Some(id) = found {
            (self.build_id, self.build_id_address) = (id.to_vec(), id.as_ptr() as usize);
        }
    }

    /// Whether this is still what is loaded at `address`, which lies in its range.
    pub fn is_current(&self, address: usize) -> bool {
        if self.is_program() {
            return true;
        }
        match loaded(address) {
            Loaded::CannotTell => true,
            Loaded::Nothing => self.path.is_empty(),
            Loaded::At(range) if range == self.range => {
                let (id, length) = (self.build_id_address as *const u8, self.build_id.len());
                // SAFETY: a module is mapped at the same place, and notes lie in its first segment.
                length == 0 || unsafe { slice::from_raw_parts(id, length) } == self.build_id
            }
            Loaded::At(_) => false,
        }
    }

    pub fn is_program(&self) -> bool {
        // SAFETY: `getauxval` only reads, and this entry always exists, so `errno` stays.
        self.range.contains(&(unsafe { libc::getauxval(libc::AT_PHDR) } as usize))
    }

    pub fn is_loader(&self) -> bool {
        // Not by `AT_BASE`, which is 0 when the loader is run as a program.
        let name = self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        name.starts_with(b"ld-") || name.starts_with(b"ld.so")
    }

    pub fn unwind_tables(&self) -> Option<framehop::Module<&'static [u8]>> {
        let index = self.segments(libc::PT_GNU_EH_FRAME).next()?;
        let [1, RELATIVE_32, _, _, a, b, c, d, ..] = *index else { return None };
        let start = (index.as_ptr() as usize + 4)
            .wrapping_add_signed(i32::from_ne_bytes([a, b, c, d]) as isize);
        // No header gives the length of `.eh_frame`; it ends within its segment.
        let frames = self.segments(libc::PT_LOAD).find_map(|segment| {
            segment
                .get(start.checked_sub(segment.as_ptr() as usize)?..)
                .filter(|rest| !rest.is_empty())
        })?;
        let in_file = |bytes: &[u8]| {
            let start = (bytes.as_ptr() as usize).wrapping_sub(self.bias) as u64;
            Some(start..start + bytes.len() as u64)
        };
        let sections = ExplicitModuleSectionInfo {
            base_svma: self.range.start.wrapping_sub(self.bias) as u64,
            eh_frame_hdr_svma: in_file(index),
            eh_frame_hdr: Some(index),
            eh_frame_svma: in_file(frames),
            eh_frame: Some(frames),
            ..Default::default()
        };
        let (start, end) = (self.range.start as u64, self.range.end as u64);
        Some(framehop::Module::new(String::new(), start..end, start, sections))
    }
}
