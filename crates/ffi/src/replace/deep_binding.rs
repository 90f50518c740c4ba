//! Makes `RTLD_DEEPBIND` plug-ins work.
//!
//! Such a plug-in binds `free` to libc's, while libc's own `strdup` reaches our `malloc`. So we
//! point libc's dynamic symbols for the allocation functions at ours.

use super::arch::address_of;
use allocator::sys::elf::Image;
use allocator::sys::os::{self, align_down, align_up};
use core::ffi::{CStr, c_int, c_void};
use libc::{Elf64_Phdr, Elf64_Sym, PROT_EXEC, PROT_READ, PROT_WRITE, dl_phdr_info};

macro_rules! replacements {
    ($($name:literal)*) => {
        [$((concat!($name, "\0"), address_of!($name))),*]
    };
}

struct Search {
    own_witness: usize,
    is_main_program: bool,
    /// Whether we come before libc in the order in which symbols are looked up.
    precedes_libc: bool,
    found_libc: bool,
}

/// Returns false if libc comes first after all, in which case nothing is changed.
pub fn redirect_libc(own_witness: usize) -> bool {
    let mut search =
        Search { own_witness, is_main_program: true, precedes_libc: false, found_libc: false };
    // SAFETY: the callback gets `search`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.precedes_libc || !search.found_libc
}

unsafe extern "C" fn visit(info: *mut dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader describes a loaded image, and passes on our pointer.
    let (info, search) = unsafe { (&*info, &mut *search.cast::<Search>()) };
    // SAFETY: as above.
    let segments = unsafe { core::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    let base = info.dlpi_addr as usize;
    let is_main_program = core::mem::take(&mut search.is_main_program);
    // SAFETY: the loader's lock keeps the image loaded.
    let Some(image) = (unsafe { Image::new(base, segments) }) else { return 0 };
    let defines = |name| image.definitions(name).next().is_some();
    if segment_of(segments, search.own_witness.wrapping_sub(base)).is_some() {
        search.precedes_libc = is_main_program || defines(c"__libc_pvalloc");
    } else if defines(c"gnu_get_libc_version") {
        search.found_libc = true;
        if search.precedes_libc {
            patch(&image, segments);
        }
    }
    search.found_libc.into()
}

fn segment_of(segments: &[Elf64_Phdr], offset: usize) -> Option<&Elf64_Phdr> {
    (segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD))
        .find(|segment| (offset as u64).wrapping_sub(segment.p_vaddr) < segment.p_memsz)
}

/// If the kernel refuses, such plug-ins fail as they do with any other replacement.
fn patch(libc: &Image, segments: &[Elf64_Phdr]) -> Option<()> {
    // Only the functions that take or return a block matter: each page written is a fault.
    let replacements = replacements!(
        "malloc" "free" "calloc" "realloc" "memalign" "aligned_alloc" "posix_memalign" "valloc"
        "pvalloc" "malloc_usable_size" "cfree" "free_sized" "free_aligned_sized"
    );
    let entries = || {
        replacements.iter().flat_map(|&(name, address)| {
            let name = CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default();
            libc.definitions(name).map(move |symbol| (symbol, address))
        })
    };
    let places = || entries().map(|(symbol, _)| symbol as usize);
    let (first, end) = (places().min()?, places().max()? + size_of::<Elf64_Sym>());
    let pages = align_down(first, os::page_size())..align_up(end, os::page_size());
    // Where the table shares a segment with code, that must stay executable throughout.
    let flags = segment_of(segments, first - libc.base)?.p_flags;
    let protection = [(libc::PF_R, PROT_READ), (libc::PF_W, PROT_WRITE), (libc::PF_X, PROT_EXEC)]
        .iter()
        .fold(0, |all, &(flag, protection)| if flags & flag != 0 { all | protection } else { all });
    // SAFETY: the pages only gain a permission, each value changes by one aligned store, and the
    // loader adds libc's base to it with wrapping arithmetic.
    unsafe {
        os::protect(pages.clone(), protection | PROT_WRITE).then_some(())?;
        for (symbol, address) in entries() {
            (&raw mut (*symbol).st_value).write_volatile(address.wrapping_sub(libc.base) as u64);
        }
        os::protect(pages, protection);
    }
    Some(())
}
