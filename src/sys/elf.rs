//! Finds dynamic symbols in a loaded ELF image. `dlsym` would lock and may allocate.

use core::ffi::{CStr, c_char};
use core::ops::Range;
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;

/// The address of `$symbol` as the dynamic linker resolves it. `$binding` may declare it weak, in
/// which case it is 0 when nothing defines it.
#[doc(hidden)]
#[macro_export]
macro_rules! address_of {
    ($symbol:literal $(, $binding:literal)?) => {{
        let address: usize;
        // SAFETY: it only reads the global offset table.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!(
                $(concat!($binding, " ", $symbol),)?
                concat!("mov {0}, qword ptr [rip + ", $symbol, "@GOTPCREL]"),
                out(reg) address, options(pure, readonly, nostack, preserves_flags),
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!(
                $(concat!($binding, " ", $symbol),)?
                concat!("adrp {0}, :got:", $symbol),
                concat!("ldr {0}, [{0}, :got_lo12:", $symbol, "]"),
                out(reg) address, options(pure, readonly, nostack, preserves_flags),
            );
        }
        address
    }};
}

pub struct Image {
    /// What the loader added to the image's addresses.
    pub base: usize,
    names: *const c_char,
    symbols: *mut Elf64_Sym,
    /// The GNU table, or else the number of symbols to search without it.
    hash_table: Result<*const u32, usize>,
}

impl Image {
    /// # Safety
    /// An ELF image must be mapped at `address`, its header first, for as long as this is used.
    pub unsafe fn from_header(address: usize) -> Option<Self> {
        // SAFETY: the caller's promise; the first segment holds the program headers.
        let segments: &[Elf64_Phdr] = unsafe {
            let header = &*(address as *const Elf64_Ehdr);
            core::slice::from_raw_parts(
                (address + header.e_phoff as usize) as *const _,
                header.e_phnum.into(),
            )
        };
        let first = segments.iter().find(|segment| segment.p_type == libc::PT_LOAD)?;
        // SAFETY: the caller's promise.
        unsafe { Self::new(address.wrapping_sub(first.p_vaddr as usize), segments) }
    }

    /// `None` if the image has no dynamic symbols.
    ///
    /// # Safety
    /// `segments` must describe an image that stays loaded at `base`.
    pub unsafe fn new(base: usize, segments: &[Elf64_Phdr]) -> Option<Self> {
        let dynamic = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        let start = base.wrapping_add(dynamic.p_vaddr as usize) as *const [usize; 2];
        // SAFETY: the segment is an array of tags and values.
        let entries = unsafe { core::slice::from_raw_parts(start, dynamic.p_memsz as usize / 16) };
        let find = |wanted| {
            let [_, value] = *entries.iter().find(|[tag, _]| *tag == wanted)?;
            // glibc relocates these entries in place, except in the vDSO; musl never does.
            Some(if value < base { value + base } else { value })
        };
        Some(Self {
            base,
            names: find(DT_STRTAB)? as _,
            symbols: find(DT_SYMTAB)? as _,
            hash_table: match find(DT_GNU_HASH) {
                Some(table) => Ok(table as _),
                // SAFETY: the older table's second word counts the symbols.
                None => Err(unsafe { *(find(DT_HASH)? as *const u32).add(1) } as usize),
            },
        })
    }

    /// The symbol table's entries for `name`, one per version.
    pub fn definitions(&self, name: &CStr) -> impl Iterator<Item = *mut Elf64_Sym> {
        self.candidates(name)
            .map(|index| self.symbols.wrapping_add(index))
            // SAFETY: the indices are within the symbol table, whose names are terminated.
            .filter(move |&symbol| unsafe {
                (*symbol).st_shndx != 0
                    && CStr::from_ptr(self.names.add((*symbol).st_name as usize)) == name
            })
    }

    fn candidates(&self, name: &CStr) -> Range<usize> {
        let table = match self.hash_table {
            Ok(table) => table,
            Err(count) => return 0..count,
        };
        let hash = (name.to_bytes().iter())
            .fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the table's header, buckets and chains say how far it reaches.
        let word = |index: usize| unsafe { *table.add(index) } as usize;
        let (bucket_count, first_hashed, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let first = (hash as usize).checked_rem(bucket_count).map(|slot| word(buckets + slot));
        let Some(first) = first.filter(|&index| index != 0) else { return 0..0 };
        let mut last = first;
        // The low bit ends a chain.
        while word(buckets + bucket_count + last - first_hashed) & 1 == 0 {
            last += 1;
        }
        first..last + 1
    }
}
