//! The assembly that differs between architectures.

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    ($target:literal) => {
        concat!("jmp qword ptr [rip + ", $target, "@GOTPCREL]")
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    ($target:literal) => {
        concat!("b ", $target)
    };
}

/// A jump to the address that the hidden word `$word` holds.
#[cfg(target_arch = "x86_64")]
macro_rules! jump_through {
    ($word:expr) => {
        concat!("jmp qword ptr [rip + ", $word, "]")
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump_through {
    ($word:expr) => {
        concat!("adrp x16, ", $word, "\nldr x16, [x16, :lo12:", $word, "]\nbr x16")
    };
}

/// Whether the export `$name`, which the calling module defines, is what the process uses. A local
/// alias stays with our definition when the name is bound to another.
macro_rules! is_ours {
    ($name:ident) => {{
        let (own, public): (usize, usize);
        // SAFETY: it only computes addresses and reads the global offset table.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!(
                ".set .Lown{name}, {name}",
                "lea {0}, [rip + .Lown{name}]",
                "mov {1}, qword ptr [rip + {name}@GOTPCREL]",
                out(reg) own, out(reg) public, name = sym $name, options(readonly, nostack, preserves_flags),
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!(
                ".set .Lown{name}, {name}",
                "adrp {0}, .Lown{name}",
                "add {0}, {0}, :lo12:.Lown{name}",
                "adrp {1}, :got:{name}",
                "ldr {1}, [{1}, :got_lo12:{name}]",
                out(reg) own, out(reg) public, name = sym $name, options(readonly, nostack, preserves_flags),
            );
        }
        own == public
    }};
}

/// The body of `new_slowly(size, alignment)`. It calls `{step}(size, alignment, caller)`, which
/// answers `(block, 0)` to return, `(0, f)` to call `f` and go round, or `(1, f)` to jump to `f`.
#[cfg(target_arch = "x86_64")]
macro_rules! new_loop {
    () => {
        ".cfi_startproc
         sub rsp, 24
         .cfi_def_cfa_offset 32
         mov [rsp], rdi
         mov [rsp + 8], rsi
      2: mov rdx, [rsp + 24]
         call {step}
         test rdx, rdx
         jnz 3f
         .cfi_remember_state
         add rsp, 24
         .cfi_def_cfa_offset 8
         ret
         .cfi_restore_state
      3: test rax, rax
         jnz 4f
         call rdx
         mov rdi, [rsp]
         mov rsi, [rsp + 8]
         jmp 2b
      4: mov rdi, [rsp]
         mov rsi, [rsp + 8]
         add rsp, 24
         .cfi_def_cfa_offset 8
         jmp rdx
         .cfi_endproc"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! new_loop {
    () => {
        ".cfi_startproc
         stp x29, x30, [sp, #-32]!
         .cfi_def_cfa_offset 32
         .cfi_offset x29, -32
         .cfi_offset x30, -24
         mov x29, sp
         stp x0, x1, [sp, #16]
      2: ldp x0, x1, [sp, #16]
         ldr x2, [sp, #8]
         bl {step}
         cbz x1, 4f
         cbnz x0, 3f
         blr x1
         b 2b
      3: mov x16, x1
         ldp x0, x1, [sp, #16]
         .cfi_remember_state
         ldp x29, x30, [sp], #32
         .cfi_def_cfa_offset 0
         .cfi_restore x29
         .cfi_restore x30
         br x16
         .cfi_restore_state
      4: ldp x29, x30, [sp], #32
         .cfi_def_cfa_offset 0
         .cfi_restore x29
         .cfi_restore x30
         ret
         .cfi_endproc"
    };
}

/// The body of a function that calls `{next}()`, and jumps where that says with its own three arguments.
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
macro_rules! pass_on {
    () => {
        ".cfi_startproc
         sub rsp, 24
         .cfi_def_cfa_offset 32
         mov [rsp], rdi
         mov [rsp + 8], rsi
         mov [rsp + 16], rdx
         call {next}
         mov rdi, [rsp]
         mov rsi, [rsp + 8]
         mov rdx, [rsp + 16]
         add rsp, 24
         .cfi_def_cfa_offset 8
         jmp rax
         .cfi_endproc"
    };
}

#[cfg(all(target_arch = "aarch64", target_env = "gnu"))]
macro_rules! pass_on {
    () => {
        ".cfi_startproc
         stp x2, x30, [sp, #-32]!
         .cfi_def_cfa_offset 32
         .cfi_offset x30, -24
         stp x0, x1, [sp, #16]
         bl {next}
         mov x16, x0
         ldp x0, x1, [sp, #16]
         ldp x2, x30, [sp], #32
         .cfi_def_cfa_offset 0
         .cfi_restore x30
         br x16
         .cfi_endproc"
    };
}

pub(super) use allocator::address_of;
#[cfg(target_env = "gnu")]
pub(super) use pass_on;
pub(super) use {is_ours, jump, jump_through, new_loop};
