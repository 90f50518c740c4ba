//! The system calls that only the diagnostics need. They are raw, so they neither allocate, nor set
//! `errno`, nor let a thread be cancelled.

use alloc::vec;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int, c_long};
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::AtomicU32;

use crate::sys::syscall;

pub type Errno = c_int;

/// # Safety
/// The arguments must be valid for the call.
unsafe fn call<const COUNT: usize>(
    number: c_long,
    arguments: [usize; COUNT],
) -> Result<usize, Errno> {
    loop {
        // SAFETY: the caller's promise.
        match unsafe { syscall::call(number, arguments) } {
            Err(libc::EINTR) => {}
            outcome => return outcome,
        }
    }
}

/// An open descriptor, closed when dropped and by `exec`.
pub struct File(usize);

impl File {
    /// A file that this creates is private to the user.
    pub fn open(path: &CStr, flags: c_int) -> Result<Self, Errno> {
        let (directory, flags) = (libc::AT_FDCWD as usize, (flags | libc::O_CLOEXEC) as usize);
        // SAFETY: the path is terminated.
        unsafe { call(libc::SYS_openat, [directory, path.as_ptr() as usize, flags, 0o600]) }
            .map(Self)
    }

    /// A copy of standard error, with a number of at least `lowest`.
    pub fn standard_error(lowest: usize) -> Result<Self, Errno> {
        // SAFETY: it takes no pointer.
        unsafe { call(libc::SYS_fcntl, [2, libc::F_DUPFD_CLOEXEC as usize, lowest]) }.map(Self)
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: usize) -> Result<usize, Errno> {
        // SAFETY: the kernel writes only within the buffer.
        unsafe {
            call(libc::SYS_pread64, [self.0, buffer.as_mut_ptr() as usize, buffer.len(), offset])
        }
    }

    pub fn write_all_at(&self, mut bytes: &[u8], mut offset: usize) -> Result<(), Errno> {
        let mut limits = [usize::MAX; 2];
        // SAFETY: the kernel writes the two limits, and reads only `bytes`.
        unsafe {
            let _ = call(
                libc::SYS_prlimit64,
                [0, libc::RLIMIT_FSIZE as usize, 0, limits.as_mut_ptr() as usize],
            );
            // Writing past this limit would kill the program with SIGXFSZ.
            if offset + bytes.len() > limits[0] {
                return Err(libc::EFBIG);
            }
            while !bytes.is_empty() {
                let written = call(
                    libc::SYS_pwrite64,
                    [self.0, bytes.as_ptr() as usize, bytes.len(), offset],
                )?;
                (bytes, offset) = (&bytes[written..], offset + written);
            }
        }
        Ok(())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<usize, Errno> {
        // SAFETY: the kernel reads only `bytes`.
        unsafe { call(libc::SYS_write, [self.0, bytes.as_ptr() as usize, bytes.len()]) }
    }

    /// The device and inode.
    pub fn identity(&self) -> Result<[u64; 2], Errno> {
        let mut status = MaybeUninit::<libc::stat>::uninit();
        // SAFETY: on success the kernel has filled it in.
        unsafe {
            call(libc::SYS_fstat, [self.0, status.as_mut_ptr() as usize])?;
            Ok([status.assume_init_ref().st_dev, status.assume_init_ref().st_ino])
        }
    }

    /// The names in a directory that are numbers.
    pub fn numbered_entries(&self) -> Vec<usize> {
        // `struct linux_dirent64` has its length at byte 16 and its name at byte 19.
        let (mut numbers, mut buffer) = (Vec::new(), vec![0; 4096]);
        // SAFETY: the kernel writes only within the buffer.
        let next = |buffer: &mut [u8]| unsafe {
            call(libc::SYS_getdents64, [self.0, buffer.as_mut_ptr() as usize, buffer.len()])
        };
        while let Ok(length @ 1..) = next(&mut buffer) {
            let mut entries = &buffer[..length];
            while let Some(&[low, high]) = entries.get(16..18) {
                let name = CStr::from_bytes_until_nul(&entries[19..]).unwrap_or_default();
                numbers.extend(name.to_str().ok().and_then(|name| name.parse::<usize>().ok()));
                entries = &entries[u16::from_ne_bytes([low, high]).into()..];
            }
        }
        numbers
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours. It is closed even if the call is interrupted.
        let _ = unsafe { syscall::call(libc::SYS_close, [self.0]) };
    }
}

/// Maps `length` bytes that count against no commit limit.
pub fn reserve(length: usize, protection: c_int) -> Result<usize, Errno> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new mapping.
    unsafe { call(libc::SYS_mmap, [0, length, protection as usize, flags as usize, usize::MAX, 0]) }
}

/// Replaces `pages` by a writable view of a file from an offset, or by fresh memory.
///
/// # Safety
/// The pages must be ours, and their contents unwanted.
pub unsafe fn map_over(pages: Range<usize>, file: Option<(&File, usize)>) -> Result<(), Errno> {
    let (flags, descriptor, offset) = match file {
        Some((file, offset)) => (libc::MAP_SHARED, file.0, offset),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, usize::MAX, 0),
    };
    let (protection, flags) =
        ((libc::PROT_READ | libc::PROT_WRITE) as usize, (flags | libc::MAP_FIXED) as usize);
    // SAFETY: the caller's promise.
    unsafe {
        call(libc::SYS_mmap, [pages.start, pages.len(), protection, flags, descriptor, offset])
    }
    .map(drop)
}

/// # Safety
/// The pages must be ours, and able to bear what the advice does.
pub unsafe fn advise(pages: Range<usize>, advice: c_int) -> bool {
    // SAFETY: the caller's promise.
    unsafe { call(libc::SYS_madvise, [pages.start, pages.len(), advice as usize]) }.is_ok()
}

fn futex(word: &AtomicU32, operation: c_int, value: usize) {
    let operation = (operation | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the kernel only reads the word.
    let _ =
        unsafe { syscall::call(libc::SYS_futex, [word.as_ptr() as usize, operation, value, 0]) };
}

/// Sleeps if `word` holds `expected`. It may return early.
pub fn wait(word: &AtomicU32, expected: u32) {
    futex(word, libc::FUTEX_WAIT, expected as usize);
}

pub fn wake(word: &AtomicU32, threads: i32) {
    futex(word, libc::FUTEX_WAKE, threads as usize);
}

pub fn thread_id() -> usize {
    // SAFETY: it takes no argument.
    unsafe { call(libc::SYS_gettid, []) }.unwrap_or(0)
}

pub fn current_directory() -> Option<Vec<u8>> {
    let mut path = vec![0; libc::PATH_MAX as usize];
    // SAFETY: the kernel writes only within the buffer.
    let with_terminator =
        unsafe { call(libc::SYS_getcwd, [path.as_mut_ptr() as usize, path.len()]) }.ok()?;
    path.truncate(with_terminator - 1);
    Some(path)
}

pub fn physical_memory() -> usize {
    let mut system = MaybeUninit::<libc::sysinfo>::zeroed();
    // SAFETY: the kernel fills it in, and zeroes are valid if it does not.
    let system = unsafe {
        let _ = call(libc::SYS_sysinfo, [system.as_mut_ptr() as usize]);
        system.assume_init()
    };
    system.totalram as usize * system.mem_unit as usize
}

/// Whether the word at `address` can be read without a fault.
pub fn is_readable(address: usize) -> bool {
    // The kernel reads the signal set before it rejects the operation, so the error tells.
    // SAFETY: the call changes nothing.
    address != 0
        && unsafe { call(libc::SYS_rt_sigprocmask, [usize::MAX, address, 0, 8]) }
            != Err(libc::EFAULT)
}
