//! A hint to the processor's cache.

use core::arch::asm;

/// Starts to fetch the line at `address`, which is about to be written. It never faults.
#[inline(always)]
pub fn for_writing(address: usize) {
    // SAFETY: a hint, which reads and writes nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetchw [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pstl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
}
