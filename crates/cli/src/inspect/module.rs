//! What one ELF file says about allocation.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use object::read::elf::{Dyn, ElfFile, FileHeader, ProgramHeader};
use object::{Architecture, Endianness, FileKind, Object, ObjectSymbol, elf};

/// The owner and types of the note that `crates/ffi/src/note.rs` leaves even in stripped files.
const NOTE_OWNER: &[u8] = b"tidemalloc";
const NOTE_REPLACEMENT: elf::NoteType = elf::NoteType(1);

/// An allocator that we can name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// The C library's own.
    Libc(&'static str),
    /// A checker that must see every allocation.
    Checker(&'static str),
    Peer(&'static str),
}

/// A symbol that gives each away, and how its shared library's name starts.
const FAMILIES: [(&str, &str, Family); 11] = [
    ("__asan_init", "libasan.so", Family::Checker("AddressSanitizer")),
    ("__tsan_init", "libtsan.so", Family::Checker("ThreadSanitizer")),
    ("__msan_init", "libclang_rt.msan", Family::Checker("MemorySanitizer")),
    ("__lsan_init", "liblsan.so", Family::Checker("LeakSanitizer")),
    ("_vgr10010ZU_libcZdsoZa_malloc", "vgpreload_memcheck", Family::Checker("Valgrind")),
    ("mi_malloc", "libmimalloc", Family::Peer("mimalloc")),
    ("mallctl", "libjemalloc", Family::Peer("jemalloc")),
    ("tc_malloc", "libtcmalloc", Family::Peer("tcmalloc")),
    ("sn_malloc", "libsnmalloc", Family::Peer("snmalloc")),
    ("gnu_get_libc_version", "libc.so.6", Family::Libc("glibc")),
    ("_dl_debug_addr", "ld-musl-", Family::Libc("musl")),
];

impl Family {
    /// The family of the shared library called `name`.
    pub fn of_library(name: &Path) -> Option<Self> {
        let name = name.file_name()?.as_bytes();
        if name.starts_with(b"libclang_rt.asan") {
            return Self::of_library("libasan.so".as_ref());
        }
        FAMILIES.iter().find(|(_, start, _)| name.starts_with(start.as_bytes())).map(|row| row.2)
    }

    pub fn name(self) -> &'static str {
        let (Self::Libc(name) | Self::Checker(name) | Self::Peer(name)) = self;
        name
    }
}

/// The copy of tidemalloc inside a module.
pub struct Tidemalloc {
    pub version: String,
    /// False for `libtidemalloc-api.a`.
    pub replaces_malloc: bool,
}

/// An executable or a shared library.
#[derive(Default)]
pub struct Module {
    pub path: PathBuf,
    pub architecture: Option<Architecture>,
    pub interpreter: Option<PathBuf>,
    pub soname: Option<PathBuf>,
    pub needed: Vec<PathBuf>,
    pub exports_malloc: bool,
    /// It has a `malloc` for its own calls, whether exported or not.
    pub defines_malloc: bool,
    pub family: Option<Family>,
    pub tidemalloc: Option<Tidemalloc>,
    /// Where its dynamic section is, from its entry point.
    pub dynamic_from_entry: Option<u64>,
}

impl Module {
    /// Reads `file`, which the user knows as `path`.
    pub fn read(file: &Path, path: &Path) -> Result<Self> {
        ensure!(file.metadata()?.is_file(), "not a regular file");
        // SAFETY: the mapping is only read, and programs are replaced by renaming, not in place.
        let data = unsafe { memmap2::Mmap::map(&File::open(file)?)? };
        ensure!(data.starts_with(&elf::ELFMAG), "not an ELF file");
        let mut module = match FileKind::parse(&*data)? {
            FileKind::Elf32 => Self::parse::<elf::FileHeader32<Endianness>>(&data)?,
            _ => Self::parse::<elf::FileHeader64<Endianness>>(&data)?,
        };
        module.path = path.into();
        module.family = Family::of_library(path).or(module.family);
        Ok(module)
    }

    /// What the name alone tells of a library that an upgrade has since deleted.
    pub fn from_name(path: &Path) -> Self {
        let family = Family::of_library(path);
        let tidemalloc = is_our_name(path)
            .then(|| Tidemalloc { version: "(version unknown)".into(), replaces_malloc: true });
        let exports_malloc = family.is_some() || tidemalloc.is_some();
        Self { path: path.into(), exports_malloc, family, tidemalloc, ..Self::default() }
    }

    fn parse<Header: FileHeader<Endian = Endianness>>(data: &[u8]) -> Result<Self> {
        let file = ElfFile::<Header>::parse(data)?;
        let endian = file.endian();
        let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
        let mut module = Self { architecture: Some(file.architecture()), ..Self::default() };

        for segment in file.elf_program_headers() {
            if let Some(interpreter) = segment.interpreter(endian, data)? {
                module.interpreter = Some(path(interpreter));
            }
            if segment.p_type(endian) == elf::PT_DYNAMIC {
                let address: u64 = segment.p_vaddr(endian).into();
                module.dynamic_from_entry = Some(address.wrapping_sub(file.entry()));
            }
            // Another tool's malformed note is no reason to give up.
            let notes = segment.notes(endian, data).ok().flatten().into_iter().flatten();
            for note in notes.map_while(Result::ok).filter(|note| note.name() == NOTE_OWNER) {
                module.tidemalloc = Some(Tidemalloc {
                    version: String::from_utf8_lossy(note.desc()).escape_debug().collect(),
                    replaces_malloc: note.n_type(endian) == NOTE_REPLACEMENT,
                });
            }
        }

        let sections = file.elf_section_table();
        if let Some((entries, strings)) = sections.dynamic(endian, data)? {
            let strings = sections.strings(endian, data, strings)?;
            for entry in entries {
                match entry.d_tag(endian) {
                    elf::DT_NEEDED => module.needed.push(path(entry.string(endian, strings)?)),
                    elf::DT_SONAME => module.soname = Some(path(entry.string(endian, strings)?)),
                    _ => {}
                }
            }
        }

        let exported = file.dynamic_symbols().map(|symbol| (symbol, true));
        let symbols = exported.chain(file.symbols().map(|symbol| (symbol, false)));
        let mut best = FAMILIES.len();
        for (symbol, is_exported) in symbols.filter(|(symbol, _)| !symbol.is_undefined()) {
            let name = symbol.name_bytes()?;
            if name == b"malloc" {
                module.defines_malloc = true;
                module.exports_malloc |= is_exported;
            }
            // The first row wins: AddressSanitizer contains LeakSanitizer.
            best = FAMILIES[..best].iter().position(|row| row.0.as_bytes() == name).unwrap_or(best);
        }
        module.family = FAMILIES.get(best).map(|row| row.2);
        Ok(module)
    }

    /// Its `malloc` is tidemalloc's. Ours is weak, and loses to a sanitizer in the same file.
    pub fn is_ours(&self) -> bool {
        self.tidemalloc.as_ref().is_some_and(|copy| copy.replaces_malloc)
            && !matches!(self.family, Some(Family::Checker(_)))
    }

    /// No loader takes part. The loader itself, which can be run as a program, has a SONAME.
    pub fn is_static(&self) -> bool {
        self.interpreter.is_none() && self.soname.is_none()
    }

    /// The checker that is linked into it, or that it asks the loader for.
    pub fn checker(&self) -> Option<&'static str> {
        let needed = self.needed.iter().filter_map(|name| Family::of_library(name));
        let mut families = self.family.into_iter().chain(needed);
        families.find(|family| matches!(family, Family::Checker(_))).map(Family::name)
    }

    /// The C library that it was built for.
    pub fn libc(&self) -> &'static str {
        if self.needed.iter().any(|name| name == "libc.so.6") { "glibc" } else { "musl" }
    }

    /// The name of the allocator behind its `malloc`.
    pub fn allocator(&self) -> String {
        match (&self.tidemalloc, self.family) {
            (Some(copy), _) if self.is_ours() => format!("tidemalloc {}", copy.version),
            (_, Some(family)) => family.name().into(),
            (_, None) => "a built-in allocator".into(),
        }
    }
}

/// Whether `path` looks meant to be our shared library.
pub fn is_our_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libtidemalloc"))
}
