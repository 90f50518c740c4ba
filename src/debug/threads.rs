//! What the leak scan needs of other threads: that they stand still, with their registers in
//! memory, and that those which have ended leave no stale pointers behind.

use alloc::vec::Vec;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use core::{hint, ptr};

use super::{kernel, proc, scratch};
use crate::sys::{os, syscall};

/// glibc and musl keep this signal for themselves, so programs can neither use nor block it.
const STOP: usize = 33;
/// A thread that is stopped by a debugger, or stuck in the kernel, is not worth more.
const PATIENCE_MILLISECONDS: usize = 2000;

/// A thread's stack pointer and descriptor. The stack below the pointer is dead.
#[derive(Clone, Copy)]
pub struct Position {
    pub stack_pointer: usize,
    pub descriptor: usize,
}

/// Lives on a stopped thread's stack.
struct Stopped {
    position: Position,
    next: *mut Stopped,
}

static STOPPED: AtomicPtr<Stopped> = AtomicPtr::new(ptr::null_mut());
/// The number of threads in the handler.
static WAITING: AtomicUsize = AtomicUsize::new(0);
/// 1 while they must stay there.
static HOLD: AtomicU32 = AtomicU32::new(0);

/// The kernel's `struct sigaction`. libc's wrapper refuses the signal.
#[derive(Default)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: usize,
    restorer: usize,
    mask: u64,
}

fn exchange_action(new: &Action) -> Action {
    let mut old = Action::default();
    // SAFETY: both have the kernel's layout.
    let _ = unsafe {
        syscall::call(
            libc::SYS_rt_sigaction,
            [STOP, ptr::from_ref(new) as usize, &raw mut old as usize, 8],
        )
    };
    old
}

#[unsafe(naked)]
extern "C" fn return_from_signal() {
    #[cfg(target_arch = "x86_64")]
    core::arch::naked_asm!("mov eax, {}", "syscall", const libc::SYS_rt_sigreturn);
    #[cfg(target_arch = "aarch64")]
    core::arch::naked_asm!("mov x8, {}", "svc 0", const libc::SYS_rt_sigreturn);
}

impl Position {
    fn at(stack_pointer: usize) -> Self {
        // SAFETY: `pthread_self` has no preconditions.
        Self { stack_pointer, descriptor: unsafe { libc::pthread_self() } as usize }
    }

    /// Runs `action` with the registers that callers rely on saved just above the position.
    #[inline(always)]
    pub fn of_caller<R>(action: impl FnOnce(Self) -> R) -> R {
        let mut registers = [0usize; 12];
        // SAFETY: stores into `registers`, which has room.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!(
                "mov [rax], rbx", "mov [rax + 8], rbp", "mov [rax + 16], r12",
                "mov [rax + 24], r13", "mov [rax + 32], r14", "mov [rax + 40], r15",
                in("rax") &raw mut registers,
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!(
                "stp x19, x20, [x0]", "stp x21, x22, [x0, 16]", "stp x23, x24, [x0, 32]",
                "stp x25, x26, [x0, 48]", "stp x27, x28, [x0, 64]", "str x29, [x0, 80]",
                in("x0") &raw mut registers,
            );
        }
        let result = action(Self::at(registers.as_ptr() as usize));
        hint::black_box(&registers);
        result
    }
}

extern "C" fn stand_still(_signal: c_int, _information: *mut c_void, context: *mut c_void) {
    // The context holds the registers, and lies below the interrupted frames and their red zone.
    let mut stopped = Stopped { position: Position::at(context as usize), next: ptr::null_mut() };
    let own = &raw mut stopped;
    let _ = STOPPED.fetch_update(AcqRel, Acquire, |next| {
        // SAFETY: not shared until the update succeeds.
        unsafe { (*own).next = next };
        Some(own)
    });
    WAITING.fetch_add(1, Release);
    while HOLD.load(Acquire) == 1 {
        kernel::wait(&HOLD, 1);
    }
    WAITING.fetch_sub(1, Release);
}

fn wait_until(mut condition: impl FnMut() -> bool) -> bool {
    (0..PATIENCE_MILLISECONDS).any(|_| {
        condition() || {
            // Nobody wakes this, so it sleeps for a millisecond.
            os::wait(&AtomicU32::new(0), 0, 1);
            false
        }
    })
}

/// The threads that can still take a signal.
fn running() -> Vec<usize> {
    let mut threads =
        proc::open("/proc/self", "task").map(|it| it.numbered_entries()).unwrap_or_default();
    let main_has_exited = proc::main_thread_has_exited();
    threads.retain(|&thread| !main_has_exited || thread != os::process_id());
    threads
}

/// Runs `action` on the positions of all other threads, which stand still meanwhile. The caller
/// holds the tracker's lock, and `action` must take no lock of the heap's.
pub fn with_others_stopped<R>(action: impl FnOnce(Vec<Position>) -> R) -> R {
    const SA_RESTORER: usize = 0x0400_0000;
    STOPPED.store(ptr::null_mut(), Relaxed);
    HOLD.store(1, Release);
    let previous = exchange_action(&Action {
        handler: stand_still as *const () as usize,
        flags: (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as usize | SA_RESTORER,
        restorer: return_from_signal as *const () as usize,
        mask: u64::MAX,
    });
    let mut signalled = Vec::from([kernel::thread_id()]);
    // Listing again each time finds the threads that were born, and forgets those that ended.
    let all_stopped = scratch::excluding_others(|| {
        wait_until(|| {
            let waiting = WAITING.load(Acquire);
            let threads = running();
            for &thread in &threads {
                if let Err(index) = signalled.binary_search(&thread) {
                    signalled.insert(index, thread);
                    // SAFETY: the handler is installed.
                    let _ = unsafe {
                        syscall::call(libc::SYS_tgkill, [os::process_id(), thread, STOP])
                    };
                }
            }
            waiting + 1 >= threads.len()
        })
    });
    // SAFETY: each entry stays on its thread's stack until `HOLD` is cleared.
    let follow = |entry: *mut Stopped| unsafe { entry.as_ref() };
    let entries = core::iter::successors(follow(STOPPED.load(Acquire)), |entry| follow(entry.next));
    let result = action(entries.map(|entry| entry.position).collect());
    HOLD.store(0, Release);
    kernel::wake(&HOLD, i32::MAX);
    wait_until(|| WAITING.load(Acquire) == 0);
    // A signal that is still pending would be fatal without the handler.
    if all_stopped {
        exchange_action(&previous);
    }
    result
}

static EXIT_KEY: AtomicU32 = AtomicU32::new(u32::MAX);

/// Prepares for `scrub_at_exit`.
pub fn watch_exits() {
    let mut key = 0;
    // SAFETY: the destructor ignores its argument. Setting a key beyond 31 would allocate.
    if unsafe { libc::pthread_key_create(&mut key, Some(scrub)) } == 0 && key < 32 {
        EXIT_KEY.store(key, Relaxed);
    }
}

/// Has this thread's stack cleared when it ends. libc keeps the stack for the next thread, and a
/// pointer left in a dead frame would hide a leak.
pub fn scrub_at_exit() {
    let key = EXIT_KEY.load(Relaxed);
    // SAFETY: the key is ours, and its value is only a flag.
    unsafe {
        if key != u32::MAX && libc::pthread_getspecific(key).is_null() {
            libc::pthread_setspecific(key, ptr::dangling());
        }
    }
}

/// Clears the frames of the calls that the caller has just made, which knew a block's address.
#[inline(never)]
pub fn scrub_callees() {
    hint::black_box(&mut [0u64; 80]);
}

unsafe extern "C" fn scrub(_: *mut c_void) {
    /// glibc discards all but the top 16 KiB itself, but pages may be larger.
    const DEPTH: usize = 128 << 10;
    let (mut attributes, mut lowest, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once initialised. Only the dead part of this thread's own
    // stack is written, by code that keeps nothing below its stack pointer since it makes calls.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        // Those calls allocated, which set the flag again.
        libc::pthread_setspecific(EXIT_KEY.load(Relaxed), ptr::null());
        let top = stack_pointer();
        if (lowest as usize..lowest as usize + size).contains(&top)
            && kernel::thread_id() != os::process_id()
        {
            // The margin is for the frame of `memset`. Unoptimised code calls more than that.
            let margin = if cfg!(debug_assertions) { 1024 } else { 16 };
            let (start, end) = ((top - DEPTH).max(lowest as usize), top - margin);
            libc::memset(start as *mut c_void, 0, end.saturating_sub(start));
            hint::black_box(());
        }
    }
}

#[inline(always)]
fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: only copies a register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, preserves_flags));
    }
    pointer
}
