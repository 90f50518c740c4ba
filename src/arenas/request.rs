//! What callers ask for, validated once.

use core::alloc::Layout;
use core::ffi::{CStr, c_char, c_void};
use core::ops::Range;

use crate::accounts::listing::Name;
use crate::debug;

/// Why a call gave nothing. The allocator stays usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The budget, the buffer or the heap is used up, or the size is impossible.
    Exhausted,
    /// A bad alignment, or options that make no sense.
    Invalid,
    /// The handle's block has been freed.
    Stale,
}

/// A size of at least one byte and a power-of-two alignment, whose sum does not overflow.
#[derive(Clone, Copy)]
pub struct Request {
    pub(super) size: usize,
    pub(super) align: usize,
}

impl Request {
    #[inline]
    pub fn new(size: usize, align: usize) -> Result<Self, Refusal> {
        if !align.is_power_of_two() {
            return Err(Refusal::Invalid);
        }
        // An empty block takes a byte, so that it has an address of its own.
        let size = size.max(1);
        Layout::from_size_align(size, align).map_err(|_| Refusal::Exhausted)?;
        Ok(Self { size, align })
    }

    /// The lowest address at which the block fits into `room`.
    pub(super) fn place(self, room: Range<usize>) -> Option<usize> {
        let start = room.start.checked_add(self.align - 1)? & !(self.align - 1);
        (start.checked_add(self.size)? <= room.end).then_some(start)
    }
}

/// How to make a purpose-built allocator. Zero in any field, or NULL for the whole, is the default.
#[repr(C)]
pub struct AllocatorOptions {
    /// Shown in statistics and reports. The first 63 bytes are copied.
    pub name: *const c_char,
    /// The most bytes to hold for blocks, the buffer included. The default is the buffer's size,
    /// or no limit if there is no buffer. SIZE_MAX is no limit.
    pub budget: usize,
    /// Memory to use before the heap's. It must outlive the allocator.
    pub buffer: *mut c_void,
    pub buffer_size: usize,
    /// Keeps blocks in the allocator's own memory under `tidemalloc check`, where they then go
    /// unchecked. For buffers whose addresses matter, such as shared or device memory.
    pub unchecked: bool,
}

/// [`AllocatorOptions`] with the defaults filled in.
#[derive(Clone)]
pub struct Settings {
    pub(super) name: Name,
    pub(super) budget: usize,
    /// Empty when there is none, and never longer than the budget.
    pub(super) buffer: Range<usize>,
    pub(super) checked: bool,
}

impl Settings {
    pub(super) const NO_LIMIT: usize = usize::MAX;

    /// # Safety
    /// The name is null or a C string, and the buffer is the allocator's alone while it lives.
    pub unsafe fn new(options: Option<&AllocatorOptions>) -> Result<Self, Refusal> {
        // SAFETY: every field is a pointer, an integer or a `bool`.
        let options = options.unwrap_or(const { &unsafe { core::mem::zeroed() } });
        let (start, size) = (options.buffer.expose_provenance(), options.buffer_size);
        if (start == 0) != (size == 0) || start.saturating_add(size) > isize::MAX as usize {
            return Err(Refusal::Invalid);
        }
        let budget = match (options.budget, size) {
            (0, 0) => Self::NO_LIMIT,
            (0, size) => size,
            (budget, _) => budget,
        };
        // SAFETY: the caller's promise.
        let name = (!options.name.is_null()).then(|| unsafe { CStr::from_ptr(options.name) });
        Ok(Self {
            name: Name::new(name.map_or(b"unnamed", CStr::to_bytes)),
            budget,
            buffer: start..start + size.min(budget),
            checked: !options.unchecked && debug::is_checking(),
        })
    }

    /// Two equal shares of the budget and of the buffer.
    pub(super) fn halves(&self) -> [Self; 2] {
        let budget = if self.budget == Self::NO_LIMIT { self.budget } else { self.budget / 2 };
        let size = self.buffer.len() / 2;
        [self.buffer.start, self.buffer.start + size].map(|start| Self {
            budget,
            buffer: start..start + size,
            ..self.clone()
        })
    }
}
