//! The stack recorder: walks a thread's stack by its unwind tables, without frame pointers.
//!
//! One allocation's stack mostly ends like the last one's. So a walk stops as soon as it meets a
//! frame of the last walk, if the words that led outwards from there are still on the stack.
//!
//! A thread borrows a whole `Walker` from a pool and never waits for one, so neither a fork nor a
//! signal can meet one half-changed.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, Unwinder, UnwinderNative};

use super::format::{DEPTH_LIMIT, Frame};
use super::lock::Seat;
use super::modules::{self, Loaded, Module};
use super::record::Link;
use super::registers::{ADDRESS_MASK, Start, frame_pointer};
use super::settings::SETTINGS;
use super::{kernel, scratch, tracker};

/// A framehop cache holds 509 rules and an interpreter needs more, so addresses are spread over several.
const CACHES: usize = 16;
const SMALLEST_PAGE: usize = 4096;
/// A value this close above the stack pointer may be a frame pointer.
const LARGEST_FRAME: u64 = 1 << 20;

const SEATS: usize = 256;

/// Made on first use, since as a static it would spread the heap's own statics over more pages.
static POOL: AtomicUsize = AtomicUsize::new(0);
/// Counts the loader's allocations. It makes some before it maps any new module.
static LOADER_CALLS: AtomicU64 = AtomicU64::new(0);

/// Allocations resemble each other more than they do frees, so each kind gets walkers of its own.
#[derive(Clone, Copy)]
pub enum Lane {
    Allocation,
    Other,
}

struct Known {
    module: Module,
    /// Its name in the record.
    name: u32,
    /// It holds the allocator.
    is_own: bool,
    /// It is `libtidemalloc.so`, whose frames tell the user nothing.
    hidden: bool,
    is_loader: bool,
    /// The walker's `era` when the module was last found to be loaded.
    seen: u64,
}

/// An address on the stack and the word that was there.
type Witness = (u64, u64);

/// The state of a walk on reaching a frame.
#[derive(Clone, Copy)]
struct Visit {
    return_address: u64,
    stack_pointer: u64,
    /// 0 if the register held something else.
    frame_pointer: u64,
    /// Where the return address and the frame pointer came from.
    witnesses: [Witness; 2],
}

struct Walker {
    unwinder: UnwinderNative<&'static [u8], MayAllocateDuringUnwind>,
    caches: [Option<CacheNative<MayAllocateDuringUnwind>>; CACHES],
    /// In address order.
    modules: Vec<Known>,
    /// Changes when any module may have been replaced.
    era: u64,
    loader_calls: u64,
    /// Pages found readable. Code without unwind tables sends the walk to arbitrary addresses.
    readable: [usize; 128],
    /// The last walk, outermost first, and whether the next may build on it.
    visits: Vec<Visit>,
    links: Vec<Link>,
    reusable: bool,
    /// The frames of this walk that were not in the last, innermost first.
    fresh: Vec<(Visit, Frame)>,
}

#[inline]
fn pool() -> &'static [Seat<Box<Walker>>] {
    type Pool = [Seat<Box<Walker>>; SEATS];
    if POOL.load(Relaxed) == 0 {
        // Threads that race here each make one, and the last stays.
        POOL.store(scratch::permanent(size_of::<Pool>(), align_of::<Pool>()).unwrap_or(0), Relaxed);
    }
    // SAFETY: the memory is permanent, and zeroes are free seats with no box.
    unsafe { (POOL.load(Relaxed) as *const Pool).as_ref() }.map_or(&[], |pool| pool)
}

#[inline]
fn with_walk<R>(start: &Start, lane: Lane, consume: impl FnOnce(&mut Walker) -> R) -> R {
    // Starting at the processor's number keeps a walker in that processor's cache.
    // SAFETY: `sched_getcpu` has no preconditions.
    let home = unsafe { libc::sched_getcpu() }.max(0) as usize * 2 + lane as usize;
    let pool = pool();
    Seat::with_any((home..home + pool.len()).map(|index| &pool[index % SEATS]), |walker| {
        let walker = walker.get_or_insert_with(Walker::new);
        walker.walk(start);
        consume(walker)
    })
}

/// Walks the stack from `start`, and lends its frames, outermost first, to `consume`.
#[inline]
pub fn with_links<R>(start: &Start, lane: Lane, consume: impl FnOnce(&mut [Link]) -> R) -> R {
    with_walk(start, lane, |walker| consume(&mut walker.links))
}

/// In an exit handler, the stack pointer of `_start` if `main` has returned: that is, if only libc
/// lies between the two.
#[inline(never)]
pub fn stack_after_main() -> Option<usize> {
    with_walk(&Start::here(), Lane::Other, |walker| {
        let [outermost, libc, rest @ ..] = &walker.links[..] else { return None };
        let module = libc.frame.module();
        let returned = outermost.frame.module() != module
            && rest.iter().all(|link| link.frame.module() == module);
        returned.then(|| walker.visits[0].stack_pointer as usize)
    })
}

impl Walker {
    #[cold]
    #[inline(never)]
    fn new() -> Box<Self> {
        Box::new(Self {
            unwinder: UnwinderNative::new(),
            caches: Default::default(),
            modules: Vec::new(),
            era: 0,
            loader_calls: 0,
            readable: [usize::MAX; _],
            visits: Vec::new(),
            links: Vec::new(),
            reusable: false,
            fresh: Vec::new(),
        })
    }

    fn walk(&mut self, start: &Start) {
        // Sampling misses the loader's allocations, so it takes nothing on trust.
        let loader_calls = LOADER_CALLS.load(Relaxed);
        if loader_calls != self.loader_calls || !SETTINGS.tracks_all.get() {
            (self.loader_calls, self.era, self.reusable) = (loader_calls, self.era + 1, false);
        }
        if !self.reusable {
            self.visits.clear();
        }
        self.fresh.clear();
        self.reusable = true;
        let kept = self.walk_until_known(start);
        self.visits.truncate(kept);
        self.links.truncate(kept);
        for &(visit, frame) in self.fresh.iter().rev() {
            self.visits.push(visit);
            self.links.push(Link::new(self.links.last(), frame));
        }
    }

    /// Fills `fresh`, and returns how many outer frames of the last walk complete it.
    fn walk_until_known(&mut self, start: &Start) -> usize {
        let mut registers = start.registers();
        let mut position = FrameAddress::from_instruction_pointer(start.instruction);
        let mut witnesses = [(0, 0); 2];
        // Only this many outer frames of the last walk can still be met.
        let mut candidates = self.visits.len();
        let (mut current, mut left_allocator) = (usize::MAX, false);
        while self.fresh.len() < DEPTH_LIMIT {
            let (address, stack_pointer) = (position.address_for_lookup() as usize, registers.sp());
            let is_in_frame = |value: u64| value.wrapping_sub(stack_pointer) < LARGEST_FRAME;
            let frame_pointer =
                Some(frame_pointer(&registers)).filter(|&value| is_in_frame(value)).unwrap_or(0);
            let visit = Visit {
                return_address: position.address(),
                stack_pointer,
                frame_pointer,
                witnesses,
            };
            while candidates > 0 && self.visits[candidates - 1].stack_pointer < stack_pointer {
                candidates -= 1;
            }
            if let Some((old, outer)) = self.visits[..candidates].split_last_mut()
                && (old.return_address, old.stack_pointer, old.frame_pointer)
                    == (visit.return_address, stack_pointer, frame_pointer)
            {
                // SAFETY: the frames inside each one are the same as before, so it is on this stack.
                let holds = |(address, word): Witness| unsafe { (address as *const u64).read_volatile() } == word;
                match outer
                    .iter()
                    .rposition(|visit| !(holds(visit.witnesses[0]) && holds(visit.witnesses[1])))
                {
                    Some(changed) => candidates = changed,
                    None => {
                        old.witnesses = witnesses;
                        return candidates;
                    }
                }
            }

            if !self.modules.get(current).is_some_and(|known| known.module.range.contains(&address))
            {
                let Some(index) = self.module_at(address) else { return 0 };
                current = index;
            }
            let Known { module, name, is_own, hidden, is_loader, .. } = &self.modules[current];
            if !is_own && !core::mem::replace(&mut left_allocator, true) && *is_loader {
                LOADER_CALLS.fetch_add(1, Relaxed);
            }
            if !hidden {
                // A frame whose address came from a register, or hidden ones in between, cannot be confirmed later.
                self.reusable &= witnesses[0].0 != 0 || self.fresh.is_empty();
                self.fresh
                    .push((visit, Frame::new(*name, address.wrapping_sub(module.bias) as u64)));
            } else if !self.fresh.is_empty() {
                self.reusable = false;
            }

            let cache = self.caches[(address ^ address >> 4) % CACHES]
                .get_or_insert_with(CacheNative::new_in);
            let mut reads = [(0, 0); 2];
            let mut read = |address: u64| {
                let word = read_word(&mut self.readable, address as usize)?;
                reads = [(address, word), reads[0]];
                Ok(word)
            };
            let caller = self.unwinder.unwind_frame(position, &mut registers, cache, &mut read);
            let Some(caller) = caller.ok().flatten().and_then(FrameAddress::from_return_address)
            else {
                return 0;
            };
            if reads[0].1 & ADDRESS_MASK != caller.address() {
                reads.swap(0, 1);
            }
            let matters = reads[1].1.wrapping_sub(registers.sp()) < LARGEST_FRAME;
            witnesses = [reads[0], reads[usize::from(matters)]];
            position = caller;
        }
        self.reusable = false;
        0
    }

    /// The index of the file that holds `address`; None for generated code.
    fn module_at(&mut self, address: usize) -> Option<usize> {
        let mut index = self.modules.partition_point(|known| known.module.range.end <= address);
        let is_there = |known: &&mut Known| {
            known.module.range.start <= address
                && (known.seen == self.era || known.module.is_current(address))
        };
        match self.modules.get_mut(index).filter(is_there) {
            Some(known) => known.seen = self.era,
            None => index = self.learn(address)?,
        }
        (!self.modules[index].module.path.is_empty()).then_some(index)
    }

    #[cold]
    fn learn(&mut self, address: usize) -> Option<usize> {
        // The first module is ours. In a static program, the loader may not be ready to be asked.
        if !self.modules.is_empty() && modules::loaded(address) == Loaded::Nothing {
            return None;
        }
        let mut module = Module::find(address)?;
        module.read_build_id();
        self.modules.retain(|Known { module: old, .. }| {
            let apart = old.range.end <= module.range.start || module.range.end <= old.range.start;
            if !apart {
                self.unwinder.remove_module(old.range.start as u64);
            }
            apart
        });
        if let Some(tables) = module.unwind_tables() {
            self.unwinder.add_module(tables);
        }
        let name =
            tracker::with(|tracker| tracker.record.intern_module(&module.build_id, &module.path));
        let is_own = module.range.contains(&(POOL.as_ptr() as usize));
        let hidden = is_own && !module.is_program();
        let is_loader = module.is_loader();
        let index = self.modules.partition_point(|known| known.module.range.end <= address);
        self.modules
            .insert(index, Known { module, name, is_own, hidden, is_loader, seen: self.era });
        Some(index)
    }
}

fn read_word(readable: &mut [usize; 128], address: usize) -> Result<u64, ()> {
    let page = address / SMALLEST_PAGE;
    let known = &mut readable[page % readable.len()];
    if !address.is_multiple_of(8) || (*known != page && !kernel::is_readable(address)) {
        return Err(());
    }
    *known = page;
    // SAFETY: the word is aligned and its page is readable.
    Ok(unsafe { (address as *const u64).read_volatile() })
}
