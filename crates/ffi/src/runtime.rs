//! What `core` needs from a program without `std`.

// Dependencies that link `alloc` need one to exist.
#[global_allocator]
static ALLOCATOR: allocator::TideMalloc = allocator::TideMalloc;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    allocator::sys::report::fatal(format_args!("internal error: {info}"))
}

// Without LTO, `core` refers to this symbol although nothing unwinds.
core::arch::global_asm!(
    ".weak rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality:",
    "ret",
);
