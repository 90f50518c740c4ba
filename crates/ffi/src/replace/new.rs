//! `operator new` and `operator delete`, by their mangled names.
//!
//! Only the four base forms do any work. The others forward to them as the standard requires, so
//! a program that replaces a base form sees every call. The nothrow `new` forms stay with the C++
//! runtime, which calls the throwing ones inside `try`.

use super::malloc::{free_inline, try_aligned};
use super::new_failure::new_slowly;
use super::valgrind::keep_distinct;
use allocator::heap::fast;
use core::ffi::c_void;

#[unsafe(no_mangle)]
pub extern "C" fn _Znwm(size: usize) -> *mut c_void {
    fast::allocate(size).map_or_else(|| new_slowly(size, 0), |block| block.as_ptr().cast())
}

#[unsafe(no_mangle)]
pub extern "C" fn _ZnwmSt11align_val_t(size: usize, alignment: usize) -> *mut c_void {
    try_aligned(alignment, size).unwrap_or_else(|| new_slowly(size, alignment))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _ZdlPv(block: *mut c_void) {
    keep_distinct!("delete");
    // SAFETY: the caller's promise.
    unsafe { free_inline(block) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _ZdlPvSt11align_val_t(block: *mut c_void, _alignment: usize) {
    keep_distinct!("aligned delete");
    // SAFETY: the caller's promise.
    unsafe { free_inline(block) }
}

/// A sized aligned form passes on its third argument as the second.
#[cfg(target_arch = "x86_64")]
macro_rules! drop_size {
    () => {
        "mov rsi, rdx"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! drop_size {
    () => {
        "mov x1, x2"
    };
}

macro_rules! forward {
    ($($name:ident $([$prepare:ident])? => $target:literal,)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            core::arch::naked_asm!($($prepare!(),)? super::arch::jump!($target))
        }
    )*};
}

forward! {
    _Znam => "_Znwm",
    _ZdaPv => "_ZdlPv",
    _ZdlPvm => "_ZdlPv",
    _ZdaPvm => "_ZdaPv",
    _ZdlPvRKSt9nothrow_t => "_ZdlPv",
    _ZdaPvRKSt9nothrow_t => "_ZdaPv",
    _ZnamSt11align_val_t => "_ZnwmSt11align_val_t",
    _ZdaPvSt11align_val_t => "_ZdlPvSt11align_val_t",
    _ZdlPvmSt11align_val_t [drop_size] => "_ZdlPvSt11align_val_t",
    _ZdaPvmSt11align_val_t [drop_size] => "_ZdaPvSt11align_val_t",
    _ZdlPvSt11align_val_tRKSt9nothrow_t => "_ZdlPvSt11align_val_t",
    _ZdaPvSt11align_val_tRKSt9nothrow_t => "_ZdaPvSt11align_val_t",
}
