//! A coarse monotonic clock. It calls the vDSO itself, since programs wrap `clock_gettime`.

use super::elf::Image;
use super::field::Field;
use super::syscall;
use core::ffi::c_int;

type GetTime = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;

static GET_TIME: Field<usize> = Field::zero();

#[cfg(any(test, fuzzing))]
pub use super::fake::now;
#[cfg(not(any(test, fuzzing)))]
pub use real_now as now;

/// Milliseconds since boot, in steps of a few.
pub fn real_now() -> u64 {
    if GET_TIME.get() == 0 {
        GET_TIME.set(find_in_vdso().unwrap_or(ask_kernel as GetTime as usize));
    }
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the word holds one of two functions of this type, which write only `time`.
    unsafe {
        let get_time = core::mem::transmute::<usize, GetTime>(GET_TIME.get());
        get_time(libc::CLOCK_MONOTONIC_COARSE, &raw mut time);
    }
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}

#[cold]
fn find_in_vdso() -> Option<usize> {
    let name = if cfg!(target_arch = "x86_64") {
        c"__vdso_clock_gettime"
    } else {
        c"__kernel_clock_gettime"
    };
    // SAFETY: no preconditions.
    let header = super::os::preserving_errno(|| unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) });
    // SAFETY: the kernel maps a whole ELF image there, for good.
    let image = (header != 0).then(|| unsafe { Image::from_header(header as usize) })??;
    // SAFETY: the entry is in that image's symbol table.
    image.definitions(name).next().map(|symbol| image.base + unsafe { (*symbol).st_value } as usize)
}

unsafe extern "C" fn ask_kernel(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    // SAFETY: the caller passes a writable `timespec`.
    unsafe { syscall::call(libc::SYS_clock_gettime, [clock as usize, time as usize]) }
        .map_or(-1, |_| 0)
}
