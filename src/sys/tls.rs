//! Four words per thread, in initial-exec TLS.
//!
//! Rust's own thread-locals would call `__tls_get_addr` from a shared library, which is slower and
//! may allocate. The layer above defines the block with [`define_thread_block`], because its first
//! word starts out pointing at that layer's data.

use core::arch::asm;
use core::cell::Cell;

#[repr(C)]
pub struct Block {
    /// What the fast paths use. Never null.
    pub fast: Cell<usize>,
    /// What the slow paths use.
    pub heap: Cell<usize>,
    pub state: Cell<usize>,
    /// The calls of `fork` that this thread is in.
    pub forks: Cell<u32>,
    /// Where it is in relation to each of the diagnostics' locks.
    pub diagnostic_locks: [Cell<u8>; 2],
    /// It has given pages back to the kernel since its last trim began.
    pub has_purged: Cell<bool>,
}

/// Defines the thread block, whose `fast` word starts as the address of the static `$initial`.
macro_rules! define_thread_block {
    ($initial:path) => {
        core::arch::global_asm!(
            ".pushsection .tdata.tide_thread,\"awT\",%progbits",
            ".p2align 3",
            ".globl tide_thread",
            ".hidden tide_thread",
            ".type tide_thread,%tls_object",
            ".size tide_thread,32",
            "tide_thread: .quad {}, 0, 0, 0",
            ".popsection",
            sym $initial,
        );
    };
}
pub(crate) use define_thread_block;

/// This thread's block. It is not `Sync`, so the reference cannot leave the thread.
#[inline(always)]
pub fn block() -> &'static Block {
    let address: *const Block;
    // SAFETY: the psABI's initial-exec sequence, which yields the block defined above.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + tide_thread@gottpoff]",
            out(reg) address, options(pure, nomem, nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "mrs {0}, tpidr_el0",
            "adrp {1}, :gottprel:tide_thread",
            "ldr {1}, [{1}, :gottprel_lo12:tide_thread]",
            "add {0}, {0}, {1}",
            out(reg) address, out(reg) _, options(pure, nomem, nostack, preserves_flags),
        );
        &*address
    }
}

/// `block().fast.get()`, in one instruction fewer.
#[inline(always)]
pub fn fast_word() -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        let word;
        // SAFETY: as in `block`.
        unsafe {
            asm!(
                "mov {0}, qword ptr [rip + tide_thread@gottpoff]",
                "mov {0}, qword ptr fs:[{0}]",
                out(reg) word, options(pure, readonly, nostack, preserves_flags),
            );
        }
        word
    }
    #[cfg(not(target_arch = "x86_64"))]
    block().fast.get()
}

/// A number that no two living threads share, and that the forking thread keeps in the child.
#[inline(always)]
pub fn thread_identity() -> usize {
    core::ptr::from_ref(block()) as usize
}
