//! Decides whether we are the process's `malloc`, and so may move the program break.

use super::arch::address_of;
use allocator::api::startup::load_options;
use allocator::sys::field::Field;
use allocator::{debug, heap};
use core::ffi::c_void;

static DECIDED: Field<bool> = Field::zero();
static IS_MALLOC: Field<bool> = Field::zero();

/// Before the constructors of whatever links the archive. If those allocated first, a plug-in's
/// private copy would take itself for the process's `malloc`, and leave handlers behind at `dlclose`.
#[used]
#[unsafe(link_section = ".init_array.00100")]
static CONSTRUCTOR: extern "C" fn() = construct;

extern "C" fn construct() {
    #[cfg(target_env = "gnu")]
    if witness_is_ours() && !super::deep_binding::arrange() {
        // A library that hides our symbols resolves the witness to itself, and replaces nothing.
        DECIDED.set(true);
        IS_MALLOC.set(false);
    }
    ensure();
    if IS_MALLOC.get() {
        start_diagnostics();
        debug::watch_exit();
    }
}

/// As early as can be, since other libraries' constructors allocate before ours runs.
fn start_diagnostics() {
    if load_options() && debug::begin() && debug::is_checking() {
        super::new::reveal_forms();
    }
}

/// Every slow path that may grow the arena starts with this: calls come before constructors.
#[inline(always)]
pub fn ensure() {
    #[cold]
    fn decide() {
        DECIDED.set(true);
        if witness_is_ours() {
            IS_MALLOC.set(true);
            heap::use_program_break();
            start_diagnostics();
        }
    }
    if !DECIDED.get() {
        decide();
    }
}

/// `malloc` itself cannot tell: a program may wrap it, or give it the address of a stub. Nobody
/// does that to `__libc_pvalloc`, which binds to us just when we come before libc.
pub(super) fn witness_is_ours() -> bool {
    address_of!("__libc_pvalloc") == own_witness()
}

pub(super) fn own_witness() -> usize {
    address_of!("tide_own_witness")
}

/// As `pvalloc`.
#[unsafe(no_mangle)]
#[unsafe(naked)]
pub extern "C" fn __libc_pvalloc(size: usize) -> *mut c_void {
    core::arch::naked_asm!(
        ".globl tide_own_witness",
        ".hidden tide_own_witness",
        "tide_own_witness:",
        #[cfg(target_arch = "x86_64")]
        "jmp {}",
        #[cfg(target_arch = "aarch64")]
        "b {}",
        sym super::malloc::allocate_pages,
    )
}

#[cfg(feature = "counters")]
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn destruct() {
        allocator::sys::counters::report();
    }
    destruct
};
