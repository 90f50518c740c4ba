//! `operator new` and `operator delete`, by their mangled names.
//!
//! Only the four base forms do any work. The others forward to them as the standard requires, so
//! a program that replaces a base form sees every call. The nothrow `new` forms stay with the C++
//! runtime, which calls the throwing ones inside `try`.

use super::arch::{is_ours, jump_through};
use super::malloc::{free_inline, try_aligned};
use super::new_failure::{new_array_slowly, new_slowly};
use super::valgrind::keep_distinct;
use allocator::api::{c, front};
use allocator::debug::{self, Call};

use core::ffi::c_void;

#[unsafe(no_mangle)]
pub extern "C" fn _Znwm(size: usize) -> *mut c_void {
    front::allocate(size, |size| new_slowly(size, 0).cast()).cast()
}

#[unsafe(no_mangle)]
pub extern "C" fn _ZnwmSt11align_val_t(size: usize, alignment: usize) -> *mut c_void {
    try_aligned(alignment, size).unwrap_or_else(|| new_slowly(size, alignment))
}

#[inline(never)]
unsafe extern "C" fn delete_slowly(block: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { c::free(block, Call::Delete) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _ZdlPv(block: *mut c_void) {
    keep_distinct!("delete");
    // SAFETY: the caller's promise.
    unsafe { free_inline!(block, delete_slowly) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _ZdlPvSt11align_val_t(block: *mut c_void, _alignment: usize) {
    keep_distinct!("aligned delete");
    // SAFETY: the caller's promise.
    unsafe { free_inline!(block, delete_slowly) }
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

/// Defines each derived form as a jump through a word that the loader binds to its target, as it
/// would one in the global offset table. The checking mode rebinds the words, since it must know
/// which form was called.
macro_rules! forward {
    ($($name:ident $([$prepare:ident])? => $target:ident, $checked:expr;)*) => {
        $(
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            pub unsafe extern "C" fn $name() {
                core::arch::naked_asm!($($prepare!(),)? jump_through!(concat!("tide_next", stringify!($name))))
            }
        )*
        core::arch::global_asm!(
            ".pushsection .data.rel.ro.tide_next,\"aw\"",
            ".p2align 3",
            $(concat!(
                ".globl tide_next", stringify!($name), "\n.hidden tide_next", stringify!($name),
                "\ntide_next", stringify!($name), ": .quad ", stringify!($target),
            ),)*
            ".popsection",
        );

        /// Lets the checking mode tell the forms apart, unless the program has replaced any.
        pub fn reveal_forms() {
            let all_ours = $(is_ours!($name) && is_ours!($target))&&*;
            unsafe extern "C" {
                #[link_name = "tide_next_Znam"]
                static FIRST_WORD: usize;
            }
            let checked = [$($checked as *const () as usize),*];
            // SAFETY: the words are in this order, and each function can stand in for the target.
            debug::check_forms(all_ours && unsafe { debug::overwrite(&raw const FIRST_WORD, &checked) });
        }
    };
}

forward! {
    _Znam => _Znwm, checked_new_array;
    _ZdaPv => _ZdlPv, checked_delete_array;
    _ZdlPvm => _ZdlPv, checked_sized_delete;
    _ZdaPvm => _ZdaPv, checked_sized_delete_array;
    _ZdlPvRKSt9nothrow_t => _ZdlPv, delete_slowly;
    _ZdaPvRKSt9nothrow_t => _ZdaPv, checked_delete_array;
    _ZnamSt11align_val_t => _ZnwmSt11align_val_t, new_array_slowly;
    _ZdaPvSt11align_val_t => _ZdlPvSt11align_val_t, checked_delete_array;
    _ZdlPvmSt11align_val_t [drop_size] => _ZdlPvSt11align_val_t, delete_slowly;
    _ZdaPvmSt11align_val_t [drop_size] => _ZdaPvSt11align_val_t, checked_delete_array;
    _ZdlPvSt11align_val_tRKSt9nothrow_t => _ZdlPvSt11align_val_t, delete_slowly;
    _ZdaPvSt11align_val_tRKSt9nothrow_t => _ZdaPvSt11align_val_t, checked_delete_array;
}

extern "C" fn checked_new_array(size: usize) -> *mut c_void {
    new_array_slowly(size, 0)
}

macro_rules! checked_deletes {
    ($($name:ident($($argument:ident),*) => $call:expr;)*) => {$(
        unsafe extern "C" fn $name(block: *mut c_void, $($argument: usize),*) {
            // SAFETY: the caller's promise.
            unsafe { c::free(block, $call) }
        }
    )*};
}

checked_deletes! {
    checked_delete_array() => Call::DeleteArray;
    checked_sized_delete(size) => Call::SizedDelete(size);
    checked_sized_delete_array(size) => Call::SizedDeleteArray(size);
}
