//! What Valgrind needs in order to take our functions over.

/// Stops the compiler from merging a function with an identical one, at no cost in instructions.
/// Valgrind tells `delete` from `free` by its address.
macro_rules! keep_distinct {
    ($label:literal) => {
        // SAFETY: it is only a comment.
        unsafe {
            core::arch::asm!(
                concat!("/* ", $label, " */"),
                options(nomem, nostack, preserves_flags)
            )
        }
    };
}
pub(super) use keep_distinct;

/// The replacements in `libtidemalloc.a` are weak, and Valgrind redirects only functions that have
/// a global name. Any name at the same address will do, so each gets a second one.
macro_rules! global_aliases {
    ($($name:literal)*) => {
        core::arch::global_asm!($(
            concat!(".globl __tide_alias_", $name),
            concat!(".set __tide_alias_", $name, ", ", $name),
        )*);
    };
}

global_aliases! {
    "malloc" "free" "calloc" "realloc" "memalign" "aligned_alloc" "posix_memalign" "valloc" "cfree"
    "malloc_usable_size" "_Znwm" "_Znam" "_ZnwmSt11align_val_t" "_ZnamSt11align_val_t"
    "_ZdlPv" "_ZdlPvm" "_ZdlPvRKSt9nothrow_t" "_ZdaPv" "_ZdaPvm" "_ZdaPvRKSt9nothrow_t"
    "_ZdlPvSt11align_val_t" "_ZdlPvmSt11align_val_t" "_ZdlPvSt11align_val_tRKSt9nothrow_t"
    "_ZdaPvSt11align_val_t" "_ZdaPvmSt11align_val_t" "_ZdaPvSt11align_val_tRKSt9nothrow_t"
}
