//! Finding and reporting misuse: guard bytes, fill patterns, the quarantine, and the rules of `free`.

use alloc::collections::VecDeque;
use alloc::format;
use alloc::string::String;
use core::{fmt, ptr, slice};

use super::format::{Error, Kind};
use super::record::StackId;
use super::settings::SETTINGS;
use super::table::{self, Block, Home, Table};
use super::tracker::Tracker;
use super::{Call, Form, guard, kernel};
use crate::sys::os::page_size;
use crate::sys::report::{fatal, warn};
use crate::tuning::QUANTUM;

pub const GUARD_BYTE: u8 = 0xFD;
pub const NEW_BYTE: u8 = 0xCD;
pub const FREED_BYTE: u8 = 0xDD;
/// Guard bytes on each side of a block.
pub const GUARD_LENGTH: usize = 16;
/// Only this much of a block is filled, so that a huge buffer that is barely used stays unbacked.
const FILL_LIMIT: usize = 8 << 20;
/// The processor fetches the rest of a longer block by itself.
const PREFETCH_LIMIT: usize = 512;

/// Freed blocks, oldest first, that are kept from reuse so that late accesses show.
#[derive(Default)]
pub struct Quarantine {
    /// Each block's address, shifted past a byte for how much of it to prefetch, in quanta.
    entries: VecDeque<usize>,
    cost: usize,
}

impl Quarantine {
    /// Roughly the memory that keeping `block` takes. A slot keeps only page tables.
    fn cost(block: &Block) -> usize {
        match block.home {
            Home::Heap { prefix } => prefix as usize + block.size + GUARD_LENGTH,
            Home::Slot { .. } => 256 + block.size / 256,
        }
    }

    pub fn push(&mut self, block: &Block) {
        self.cost += Self::cost(block);
        self.entries
            .push_back(block.address << 8 | block.size.min(PREFETCH_LIMIT).div_ceil(QUANTUM));
    }

    /// The oldest block if the quarantine is too full. The newest stays, however large.
    fn pop_excess(&mut self, table: &Table) -> Option<Block> {
        (self.cost > SETTINGS.quarantine() && self.entries.len() > 1).then_some(())?;
        // By now these have long left the cache, and so has the queue itself.
        self.entries.get(64).inspect(|&entry| table::prefetch_line(ptr::from_ref(entry) as usize));
        self.entries.get(16).inspect(|&&soon| table::prefetch(soon >> 8, soon % 256 * QUANTUM));
        let block = table.get(self.entries.pop_front()? >> 8)?;
        self.cost -= Self::cost(&block);
        Some(block)
    }
}

/// Compares whole words with no early exit, since nearly every block is intact.
#[inline(always)]
fn is_all(bytes: &[u8], pattern: u8) -> bool {
    let Some(last) = bytes.last_chunk() else { return bytes.iter().all(|&byte| byte == pattern) };
    let changes =
        |chunk: &[u8; 16]| u128::from_ne_bytes(*chunk) ^ u128::from_ne_bytes([pattern; 16]);
    bytes.as_chunks().0.iter().fold(changes(last), |all, chunk| all | changes(chunk)) == 0
}

/// # Safety
/// The bytes must be ours.
#[inline(always)]
unsafe fn write_guard(start: usize, length: usize) {
    // SAFETY: the caller's promise. The usual length is one store instead of a call.
    unsafe {
        match length {
            GUARD_LENGTH => (start as *mut [u8; GUARD_LENGTH]).write([GUARD_BYTE; _]),
            _ => (start as *mut u8).write_bytes(GUARD_BYTE, length),
        }
    }
}

impl Block {
    fn end(&self) -> usize {
        self.address + self.size
    }

    /// How many guard bytes lie before and after the block.
    fn guard_lengths(&self) -> (usize, usize) {
        match self.home {
            Home::Heap { .. } => (GUARD_LENGTH, GUARD_LENGTH),
            Home::Slot { .. } => {
                let page = page_size();
                (
                    (self.address % page).min(GUARD_LENGTH),
                    self.end().next_multiple_of(page) - self.end(),
                )
            }
        }
    }

    /// Whether it has guard bytes and goes through the quarantine.
    pub fn is_checked(&self) -> bool {
        SETTINGS.check.get() || matches!(self.home, Home::Slot { .. })
    }

    /// Where the heap's block starts, if freeing this one needs no checks.
    pub fn unchecked_prefix(&self) -> Option<u32> {
        match self.home {
            Home::Heap { prefix } if !self.is_checked() => Some(prefix),
            _ => None,
        }
    }

    /// Writes the guard bytes of a new block, and the pattern of unwritten memory if `fill`.
    pub fn prepare(&self, fill: bool) {
        let (before, after) = self.guard_lengths();
        // SAFETY: the block and its guards are ours until it is handed out.
        unsafe {
            write_guard(self.address - before, before);
            write_guard(self.end(), after);
            if fill {
                (self.address as *mut u8).write_bytes(NEW_BYTE, self.size.min(FILL_LIMIT));
            }
        }
    }

    /// The usual answer of `damage`, sooner.
    #[inline(always)]
    fn is_plainly_intact(&self) -> bool {
        // SAFETY: a block of the heap and its guards are mapped while it is in the table.
        let holds = |start: usize, length, pattern| unsafe {
            is_all(slice::from_raw_parts(start as *const u8, length), pattern)
        };
        matches!(self.home, Home::Heap { .. })
            && holds(self.address - GUARD_LENGTH, GUARD_LENGTH, GUARD_BYTE)
            && holds(self.end(), GUARD_LENGTH, GUARD_BYTE)
            && (self.freed.is_none() || holds(self.address, self.size.min(FILL_LIMIT), FREED_BYTE))
    }

    /// What has been written that should not have been, and where.
    fn damage(&self) -> Option<(&'static str, usize)> {
        let first_change = |start: usize, length: usize, pattern: u8| {
            // SAFETY: the block and its guards are mapped while it is in the table, but for a freed slot.
            let bytes = unsafe { slice::from_raw_parts(start as *const u8, length) };
            (!is_all(bytes, pattern))
                .then(|| start + bytes.iter().take_while(|&&byte| byte == pattern).count())
        };
        let (before, after) = self.guard_lengths();
        let overflow = || first_change(self.end(), after, GUARD_BYTE);
        let underflow = || first_change(self.address - before, before, GUARD_BYTE);
        match (self.freed, self.home) {
            (Some(_), Home::Slot { .. }) => None,
            (Some(_), _) => first_change(self.address, self.size.min(FILL_LIMIT), FREED_BYTE)
                .or_else(overflow)
                .or_else(underflow)
                .map(|address| ("write after free", address)),
            (None, _) => (overflow().map(|address| ("buffer overflow", address)))
                .or_else(|| underflow().map(|address| ("buffer underflow", address))),
        }
    }

    /// Says where `address` lies in relation to the block.
    pub fn place(&self, address: usize) -> String {
        let offset = address.wrapping_sub(self.address) as isize;
        format!("offset {offset} of a {}-byte block at {:#x}", self.size, self.address)
    }
}

impl Tracker {
    /// Records an error, prints it on one line and aborts.
    #[cold]
    pub fn fail(&mut self, message: fmt::Arguments, stacks: Error) -> ! {
        let error = Error { thread: kernel::thread_id() as u32, ..stacks };
        self.record.append(Kind::Error, error, format!("{message}").as_bytes());
        let saved = match self.record.path() {
            Some(path) => Some(path.into()),
            None => self.record.save_in(SETTINGS.directory(), 0),
        };
        if let Some(path) = saved
            && !SETTINGS.supervised.get()
        {
            warn(format_args!("for the stacks of this error, run: tidemalloc report {path:?}"));
        }
        fatal(message)
    }

    pub fn fail_on(&mut self, block: &Block, detected: StackId, message: fmt::Arguments) -> ! {
        let (allocated, freed) = (block.allocated.0, block.freed.unwrap_or_default().0);
        self.fail(message, Error { detected: detected.0, allocated, freed, thread: 0 })
    }

    #[inline(always)]
    fn verify(&mut self, block: &Block, detected: StackId) {
        if !block.is_plainly_intact() {
            self.look_for_damage(*block, detected);
        }
    }

    #[inline(never)]
    fn look_for_damage(&mut self, block: Block, detected: StackId) {
        if let Some((kind, address)) = block.damage() {
            self.fail_on(
                &block,
                detected,
                format_args!("{kind}: write at {}", block.place(address)),
            );
        }
    }

    /// Looks at every block, since those that are never freed can be overrun too.
    pub fn verify_all(&mut self, detected: StackId) {
        for block in self.table.blocks().filter(Block::is_checked) {
            self.verify(&block, detected);
        }
    }

    /// Fails unless `call` may free `block`.
    #[inline(always)]
    pub fn verify_free(&mut self, block: &Block, call: Call, stack: StackId) {
        let is_told_right = call.size().is_none_or(|claimed| claimed == block.size);
        if block.freed.is_some() || call.form() != block.form || !is_told_right {
            self.judge_free(*block, call, stack);
        }
        self.verify(block, stack);
    }

    #[cold]
    fn judge_free(&mut self, block: Block, call: Call, stack: StackId) {
        let (name, size, address) = (call.name(), block.size, block.address);
        let mut fail = |kind: &str, detail: fmt::Arguments| {
            self.fail_on(
                &block,
                stack,
                format_args!("{kind}: {name} of a {size}-byte block at {address:#x}{detail}"),
            )
        };
        if block.freed.is_some() {
            fail("double free", format_args!(" that is already free"));
        }
        if SETTINGS.check.get() && !SETTINGS.allows_mismatch.get() {
            if call.form() != block.form {
                fail("mismatched free", format_args!(" that came from {}", block.form.allocator()));
            }
            if let Some(claimed) = call.size().filter(|&claimed| claimed != size) {
                fail("wrong size", format_args!(" was told {claimed} bytes"));
            }
        }
    }

    /// Reports a `call` on an address at which no block starts.
    #[cold]
    pub fn fail_unknown(&mut self, address: usize, call: Call, stack: StackId) -> ! {
        let name = call.name();
        let around = |block: &Block| {
            (block.address - GUARD_LENGTH..block.end() + GUARD_LENGTH).contains(&address)
        };
        let Some(block) = self.table.blocks().find(around) else {
            let message = format_args!(
                "invalid free: {name} of {address:#x}, which is no block, or was freed long ago"
            );
            self.fail(message, Error { detected: stack.0, ..Error::default() })
        };
        // For a type with a destructor, `new[]` puts a count, padded to the alignment, before the array.
        let cookie = address.abs_diff(block.address);
        let is_array = |form| form == Form::NewArray;
        let mismatched = cookie >= 8
            && cookie.is_power_of_two()
            && match address > block.address {
                true => {
                    is_array(block.form)
                        && !is_array(call.form())
                        && block.address.is_multiple_of(cookie)
                }
                false => is_array(call.form()) && !is_array(block.form),
            };
        let kind = if mismatched { "mismatched free" } else { "invalid free" };
        let (place, allocator) = (block.place(address), block.form.allocator());
        self.fail_on(
            &block,
            stack,
            format_args!("{kind}: {name} of {place} that came from {allocator}"),
        )
    }

    /// Puts a live block in the quarantine, and lets the oldest ones go.
    pub fn quarantine(&mut self, block: &Block, stack: StackId) {
        // In this order, a child forked meanwhile neither faults on the block nor finds it damaged.
        if let Home::Heap { .. } = block.home {
            // SAFETY: the program has given the block up.
            unsafe {
                (block.address as *mut u8).write_bytes(FREED_BYTE, block.size.min(FILL_LIMIT))
            };
        }
        self.table.mark_freed(block, stack);
        if let Home::Slot { .. } = block.home {
            self.slots.close(block);
        }
        self.quarantine.push(block);
        while let Some(oldest) = self.quarantine.pop_excess(&self.table) {
            self.verify(&oldest, stack);
            self.table.remove(&oldest);
            match oldest.home {
                // SAFETY: the heap's block starts `prefix` bytes earlier, and is no longer tracked.
                Home::Heap { prefix } => unsafe {
                    crate::heap::free((oldest.address - prefix as usize) as *mut u8)
                },
                Home::Slot { order } => self.slots.recycle(guard::page_after(&oldest), order),
            }
        }
    }
}
