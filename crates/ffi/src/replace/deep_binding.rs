//! Makes `RTLD_DEEPBIND` plug-ins work.
//!
//! Such a plug-in binds `free` to libc's, while libc's own `strdup` reaches our `malloc`. So we
//! point libc's dynamic symbols for the allocation functions at ours.
//!
//! That copies nine of libc's pages, and most processes never load anything. So the shared library
//! waits for the first `dlopen`, unless that call may bypass it. The archive exports no `dlopen`.

use super::arch::{address_of, is_ours, pass_on};
use allocator::sys::elf::Image;
use allocator::sys::field::Field;
use allocator::sys::os::{self, align_down, align_up};
use allocator::sys::report;
use core::ffi::{CStr, c_char, c_int, c_void};
use libc::{Elf64_Phdr, Elf64_Sym, PROT_EXEC, PROT_READ, PROT_WRITE, dl_phdr_info};

macro_rules! replacements {
    ($($name:literal)*) => {
        [$((concat!($name, "\0"), address_of!($name))),*]
    };
}

/// Set under the loader's lock, so that one thread cannot protect the pages while another writes.
static REDIRECTED: Field<bool> = Field::zero();

/// Defines a loader function that redirects libc and then jumps to the next definition. A call
/// would hide the caller, whose search path and namespace the loader uses.
macro_rules! redirect_before {
    ($name:ident($($argument:ident: $type:ty),*), $text:literal) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> *mut c_void {
            extern "C" fn next() -> usize {
                static NEXT: Field<usize> = Field::zero();
                redirect_and_find($text, &NEXT)
            }
            core::arch::naked_asm!(pass_on!(), next = sym next)
        }
    };
}

redirect_before!(dlopen(file: *const c_char, mode: c_int), c"dlopen");
redirect_before!(dlmopen(namespace: libc::Lmid_t, file: *const c_char, mode: c_int), c"dlmopen");

fn redirect_and_find(name: &CStr, next: &Field<usize>) -> usize {
    if next.get() == 0 {
        if !REDIRECTED.get() && super::startup::witness_is_ours() {
            search(false);
        }
        let found = next_definition(name);
        next.set(
            found.unwrap_or_else(|| {
                report::fatal(format_args!("cannot find the C library's dlopen"))
            }),
        );
    }
    next.get()
}

/// The first definition after ours, or glibc's if that comes before. `dlsym` will not do: its
/// wrappers call `dlopen` and change what RTLD_NEXT means, and nothing may come after us.
fn next_definition(name: &CStr) -> Option<usize> {
    let (mut is_after_us, mut found) = (false, None);
    each_image(|image, segments, _| {
        if is_own(image, segments) {
            is_after_us = true;
        } else if is_after_us || defines(image, c"gnu_get_libc_version") || is_libdl(image) {
            // SAFETY: the symbol is in the image's table.
            let address = |symbol: *mut Elf64_Sym| unsafe { (*symbol).st_value } as usize;
            found = image
                .definitions(name)
                .next()
                .map(|symbol| image.base.wrapping_add(address(symbol)));
        }
        found.is_some()
    });
    found
}

/// Before glibc 2.34, the loader's functions are in a library of their own. It defines its versions
/// as symbols, which a wrapper of those functions does not.
fn is_libdl(image: &Image) -> bool {
    defines(image, c"dlinfo") && defines(image, c"GLIBC_PRIVATE")
}

fn defines(image: &Image, name: &CStr) -> bool {
    image.definitions(name).next().is_some()
}

fn is_own(image: &Image, segments: &[Elf64_Phdr]) -> bool {
    segment_of(segments, super::startup::own_witness().wrapping_sub(image.base)).is_some()
}

/// Returns false if libc comes first after all, in which case nothing is changed.
pub fn arrange() -> bool {
    search(is_ours!(dlopen))
}

/// With `can_wait`, libc stays as it is if we export `dlopen`.
fn search(mut can_wait: bool) -> bool {
    // The first is whether we come before libc in the order in which symbols are looked up.
    let (mut precedes_libc, mut found_libc) = (false, false);
    each_image(|image, segments, is_main_program| {
        if is_own(image, segments) {
            precedes_libc = is_main_program || defines(image, c"__libc_pvalloc");
            can_wait &= defines(image, c"dlopen");
        } else if defines(image, c"gnu_get_libc_version") {
            found_libc = true;
            if precedes_libc && !can_wait && !REDIRECTED.get() {
                patch(image, segments);
                REDIRECTED.set(true);
            }
        }
        found_libc
    });
    precedes_libc || !found_libc
}

/// Calls `action` under the loader's lock for each image in order, until it returns true. Its last
/// argument says whether that is the main program.
fn each_image(mut action: impl FnMut(&Image, &[Elf64_Phdr], bool) -> bool) {
    type Walk<'a> = (&'a mut dyn FnMut(&Image, &[Elf64_Phdr], bool) -> bool, bool);

    unsafe extern "C" fn visit(info: *mut dl_phdr_info, _: usize, walk: *mut c_void) -> c_int {
        // SAFETY: the loader describes a loaded image, and passes on our pointer.
        let (info, (action, is_first)) = unsafe { (&*info, &mut *walk.cast::<Walk>()) };
        // SAFETY: as above.
        let segments =
            unsafe { core::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let is_main_program = core::mem::take(is_first);
        // SAFETY: the loader's lock keeps the image loaded.
        let image = unsafe { Image::new(info.dlpi_addr as usize, segments) };
        image.is_some_and(|image| action(&image, segments, is_main_program)).into()
    }

    let mut walk: Walk = (&mut action, true);
    // SAFETY: the callback gets `walk`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut walk).cast()) };
}

fn segment_of(segments: &[Elf64_Phdr], offset: usize) -> Option<&Elf64_Phdr> {
    (segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD))
        .find(|segment| (offset as u64).wrapping_sub(segment.p_vaddr) < segment.p_memsz)
}

/// If the kernel refuses, such plug-ins fail as they do with any other replacement.
#[inline(never)]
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
