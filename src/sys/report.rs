//! One-line messages on standard error, written without allocating.

use super::syscall;
use core::fmt::{self, Write};

/// Text in a fixed buffer. What does not fit is cut off.
pub struct Text<const CAPACITY: usize> {
    bytes: [u8; CAPACITY],
    length: usize,
}

impl<const CAPACITY: usize> Text<CAPACITY> {
    pub const fn new() -> Self {
        Self { bytes: [0; CAPACITY], length: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let count = bytes.len().min(CAPACITY - self.length);
        self.bytes[self.length..][..count].copy_from_slice(&bytes[..count]);
        self.length += count;
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl<const CAPACITY: usize> Default for Text<CAPACITY> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const CAPACITY: usize> Write for Text<CAPACITY> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// Writes `tidemalloc: MESSAGE` in one system call, so that threads do not interleave.
#[cold]
pub fn warn(message: fmt::Arguments) {
    const LINE: usize = 512;
    let mut line = Text::<LINE>::new();
    let _ = write!(line, "tidemalloc: {message}");
    line.truncate(LINE - 1);
    line.push(b"\n");
    let bytes = line.as_bytes();
    // SAFETY: the kernel reads `bytes`. There is nobody to tell of a failure.
    let _ = unsafe { syscall::call(libc::SYS_write, [2, bytes.as_ptr() as usize, bytes.len()]) };
}

#[cold]
pub fn fatal(message: fmt::Arguments) -> ! {
    warn(message);
    // SAFETY: no preconditions.
    unsafe { libc::abort() }
}

/// Stops the process because metadata about `address` contradicts itself.
#[cold]
pub fn corruption(address: usize, what: &str) -> ! {
    fatal(format_args!("heap corruption at {address:#x}: {what}"))
}
