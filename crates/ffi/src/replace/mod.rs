//! The symbols that replace libc's and the C++ runtime's.

/// A jump to `$target` as the dynamic linker resolves it. A Rust call could be inlined, and would
/// then bypass a program's own version.
macro_rules! jump_to {
    ($target:literal) => {
        core::arch::naked_asm!(crate::replace::arch::jump!($target))
    };
}

mod arch;
#[cfg(target_env = "gnu")]
mod deep_binding;
mod info;
mod malloc;
mod new;
mod new_failure;
mod startup;
mod valgrind;
