//! The registers that unwinding needs, on each architecture.

use framehop::UnwindRegsNative;

/// Return addresses may be signed in their top 16 bits.
pub const ADDRESS_MASK: u64 = u64::MAX >> 16;

pub fn frame_pointer(registers: &UnwindRegsNative) -> u64 {
    #[cfg(target_arch = "x86_64")]
    return registers.bp();
    #[cfg(target_arch = "aarch64")]
    return registers.fp();
}

/// The registers that a walk starts from.
pub struct Start {
    pub instruction: u64,
    /// The link register, which x86-64 lacks.
    pub link: u64,
    pub stack: u64,
    pub frame: u64,
}

impl Start {
    /// The caller's own position. It must not return before the walk.
    #[inline(always)]
    pub fn here() -> Self {
        let (instruction, stack, frame): (u64, u64, u64);
        #[cfg(target_arch = "x86_64")]
        let link = {
            // SAFETY: only copies registers.
            unsafe {
                core::arch::asm!(
                    "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                    out("rax") instruction, out("rcx") stack, out("rdx") frame, options(nomem, preserves_flags),
                );
            }
            instruction
        };
        #[cfg(target_arch = "aarch64")]
        let link = {
            let link: u64;
            // SAFETY: only copies registers.
            unsafe {
                core::arch::asm!(
                    "adr x0, .", "mov x1, sp", "mov x2, x29", "mov x3, x30",
                    out("x0") instruction, out("x1") stack, out("x2") frame, out("x3") link,
                    options(nomem, preserves_flags),
                );
            }
            link
        };
        Self { instruction, link, stack, frame }
    }

    /// Where a signal interrupted the thread.
    pub fn interrupted(context: &libc::ucontext_t) -> Self {
        let machine = &context.uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        let [instruction, link, stack, frame] =
            [libc::REG_RIP, libc::REG_RIP, libc::REG_RSP, libc::REG_RBP]
                .map(|register| machine.gregs[register as usize] as u64);
        #[cfg(target_arch = "aarch64")]
        let [instruction, link, stack, frame] =
            [machine.pc, machine.regs[30], machine.sp, machine.regs[29]];
        Self { instruction, link, stack, frame }
    }

    pub fn registers(&self) -> UnwindRegsNative {
        let Self { stack, frame, .. } = *self;
        #[cfg(target_arch = "x86_64")]
        let registers = UnwindRegsNative::new(self.instruction, stack, frame);
        #[cfg(target_arch = "aarch64")]
        let registers = UnwindRegsNative::new_with_ptr_auth_mask(
            framehop::aarch64::PtrAuthMask(ADDRESS_MASK),
            self.link,
            stack,
            frame,
        );
        registers
    }
}
