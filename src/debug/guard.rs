//! Guard pages: a block that ends just before an inaccessible page, and is inaccessible itself once
//! freed, stops a stray read at the faulting instruction.
//!
//! A slot is a power of two of pages. Its last page is always closed, and the pages of its block are
//! open while the block is live.

use alloc::vec::Vec;
use core::ffi::{c_int, c_void};
use core::mem::{self, MaybeUninit};
use core::ops::Range;
use core::ptr;

use super::registers::Start;
use super::table::{Block, Home};
use super::unwind::Lane;
use super::{kernel, scratch, tracker};
use crate::sys::os::{self, page_size};
use crate::sys::report::warn;

/// Since Linux 6.13, these close and open pages without splitting the mapping.
const MADV_GUARD_INSTALL: c_int = 102;
const MADV_GUARD_REMOVE: c_int = 103;
/// Before, each live slot takes two of the kernel's 65,530 mappings.
const LIVE_LIMIT_WITHOUT_MARKERS: usize = 20_000;
/// Slots overcommit, so larger requests are left to the heap, which fails as the program expects.
const SIZE_LIMIT: usize = 1 << 30;

#[derive(Default)]
pub struct Slots {
    /// The guard pages of unused slots, by order.
    spare: [Vec<usize>; 32],
    live: usize,
    warned: bool,
}

struct Means {
    has_markers: bool,
    live_limit: usize,
}

fn means() -> &'static Means {
    static MEANS: spin::Once<Means> = spin::Once::new();
    MEANS.call_once(|| {
        let page = page_size();
        // Emulators accept advice that they ignore, so see that it works.
        let has_markers = scratch::permanent(page, page).is_some_and(|start| {
            close_by_marker(start..start + page) && !kernel::is_readable(start)
        });
        let quarter_of_memory = kernel::physical_memory() / 4 / page;
        Means {
            has_markers,
            live_limit: if has_markers { quarter_of_memory } else { LIVE_LIMIT_WITHOUT_MARKERS },
        }
    })
}

fn close_by_marker(pages: Range<usize>) -> bool {
    // SAFETY: the pages are ours, and hold no live block.
    unsafe { kernel::advise(pages, MADV_GUARD_INSTALL) }
}

/// Makes `pages` fault, and discards their contents.
fn close(pages: Range<usize>) -> bool {
    if means().has_markers {
        return close_by_marker(pages);
    }
    // SAFETY: the pages are a slot's, and hold no live block.
    unsafe { os::release(pages.clone()) && os::protect(pages, libc::PROT_NONE) }
}

fn open(pages: Range<usize>) -> bool {
    // SAFETY: the pages are a slot's.
    unsafe {
        match means().has_markers {
            true => kernel::advise(pages, MADV_GUARD_REMOVE),
            false => os::protect(pages, libc::PROT_READ | libc::PROT_WRITE),
        }
    }
}

/// The guard page of a block in a slot.
pub fn page_after(block: &Block) -> usize {
    (block.address + block.size).next_multiple_of(page_size())
}

impl Slots {
    /// The address and home of a new block, or None if it must do without a guard page.
    pub fn allocate(&mut self, size: usize, alignment: usize) -> Option<(*mut u8, Home)> {
        let page = page_size();
        if size > SIZE_LIMIT || alignment > page {
            return None;
        }
        if self.live >= means().live_limit {
            if !mem::replace(&mut self.warned, true) {
                warn(format_args!(
                    "{} blocks have guard pages; any more get guard bytes only",
                    self.live
                ));
            }
            return None;
        }
        let length = size.next_multiple_of(page);
        let order = (length / page + 1).next_power_of_two().max(2).ilog2();
        let guard = match self.spare[order as usize].pop() {
            Some(guard) => open(guard - length..guard).then_some(guard)?,
            None => {
                let slot = scratch::permanent(page << order, page)?;
                let guard = slot + (page << order) - page;
                let around = [slot..guard - length, guard..guard + page];
                around.into_iter().all(|pages| pages.is_empty() || close(pages)).then_some(guard)?
            }
        };
        self.live += 1;
        Some(((guard - size.next_multiple_of(alignment)) as *mut u8, Home::Slot { order }))
    }

    pub fn close(&mut self, block: &Block) {
        self.live = self.live.saturating_sub(1);
        close(block.address - block.address % page_size()..page_after(block));
    }

    pub fn recycle(&mut self, guard: usize, order: u32) {
        self.spare[order as usize].push(guard);
    }
}

static PREVIOUS: spin::Once<libc::sigaction> = spin::Once::new();

/// Starts handling SIGSEGV.
pub fn watch_faults() {
    means();
    // SAFETY: zeroes are an empty action, and the handler has the form that SA_SIGINFO needs.
    PREVIOUS.call_once(|| unsafe {
        let (mut action, mut previous): (libc::sigaction, _) =
            (mem::zeroed(), MaybeUninit::zeroed());
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, previous.as_mut_ptr());
        previous.assume_init()
    });
}

extern "C" fn on_fault(signal: c_int, information: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both.
    let (address, from_kernel, machine) = unsafe {
        ((*information).si_addr() as usize, (*information).si_code > 0, &*context.cast())
    };
    if from_kernel && scratch::holds(address) {
        report_fault(address, machine);
    }
    let Some(previous) = PREVIOUS.get() else { return };
    // SAFETY: the previous action is run or restored as it was installed.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                // A fault happens again on return; a signal that was sent does not.
                libc::sigaction(signal, previous, ptr::null_mut());
                if !from_kernel {
                    libc::raise(signal);
                }
            }
            handler => mem::transmute::<usize, extern "C" fn(_, _, _)>(handler)(
                signal,
                information,
                context,
            ),
        }
    }
}

/// Returns only if `address` is in no closed page of a slot.
fn report_fault(address: usize, context: &libc::ucontext_t) {
    // On x86-64, bit 1 of the page fault's error code.
    #[cfg(target_arch = "x86_64")]
    let access =
        if context.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 == 0 { "read" } else { "write" };
    #[cfg(target_arch = "aarch64")]
    let access = "access";
    tracker::with_stack(&Start::interrupted(context), Lane::Other, |tracker, stack| {
        let distance = |block: &Block| {
            address.abs_diff(address.clamp(block.address, block.address + block.size))
        };
        let in_slots =
            tracker.table.blocks().filter(|block| matches!(block.home, Home::Slot { .. }));
        let nearest =
            in_slots.min_by_key(distance).filter(|block| distance(block) <= 2 * page_size());
        let Some(block) = nearest else { return };
        let kind = match block.freed {
            Some(_) => "use after free",
            None if address < block.address => "buffer underflow",
            None if address >= block.address + block.size => "buffer overflow",
            // The program has protected its own block.
            None => return,
        };
        tracker.fail_on(&block, stack, format_args!("{kind}: {access} at {}", block.place(address)))
    });
}
