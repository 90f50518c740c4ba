//! What `core` needs from a program without `std`.

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    // Each panic's location is a relocation, which together would cost every process a dirty page.
    if cfg!(debug_assertions) {
        allocator::sys::report::fatal(format_args!("internal error: {info}"))
    }
    allocator::sys::report::fatal(format_args!("internal error; a debugger can show where"))
}

// Without LTO, `core` refers to this symbol although nothing unwinds.
core::arch::global_asm!(
    ".weak rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality:",
    "ret",
);

// The precompiled `alloc` has clean-up code that refers to this one. With LTO the library is one
// object, so the symbol stays local and cannot stand in for a C++ program's own.
core::arch::global_asm!(
    #[cfg(debug_assertions)]
    ".weak _Unwind_Resume\n.hidden _Unwind_Resume",
    "_Unwind_Resume:",
    "ret",
);

#[global_allocator]
static SCRATCH: allocator::debug::Scratch = allocator::debug::Scratch;
