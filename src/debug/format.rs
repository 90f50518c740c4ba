//! The record: the one format in which a process hands its profile, leaks and errors to the
//! `tidemalloc` command.
//!
//! A `Header` is followed by entries, each an `Entry`, the fixed part of its `Kind` and a tail,
//! padded to 8 bytes. Entries are only appended, and the header's length grows last, so a record is
//! valid whenever its process dies. An entry is named by its offset in words; 0 names none.

pub const MAGIC: [u8; 8] = *b"TIDEREC\0";
/// Changes whenever the layout does.
pub const VERSION: u32 = 1;
pub const EXTENSION: &str = "tide";
/// No record is longer, so an entry's name fits in a frame.
pub const LENGTH_LIMIT: usize = 1 << 30;

/// Outer frames beyond this many are dropped.
pub const DEPTH_LIMIT: usize = 512;

/// A structure of integers without padding.
///
/// # Safety
/// Any bytes must be a valid value.
pub unsafe trait Plain: Copy {
    /// The value at the start of `bytes`, and the rest of them.
    fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (head, rest) = bytes.split_at_checked(size_of::<Self>())?;
        // SAFETY: `head` is long enough, and any bytes are valid.
        Some((unsafe { head.as_ptr().cast::<Self>().read_unaligned() }, rest))
    }
}

macro_rules! plain {
    ($($(#[$note:meta])* pub struct $name:ident $fields:tt)*) => {$(
        $(#[$note])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[repr(C)]
        pub struct $name $fields
        // SAFETY: the fields are integers, in an order that needs no padding.
        unsafe impl Plain for $name {}
    )*};
}

/// The bits of `Header::flags`.
pub mod flag {
    /// The process reached the end of `exit`.
    pub const EXITED: u64 = 1;
    /// The disk or the record was full, so later stacks are missing.
    pub const TRUNCATED: u64 = 2;
    /// A copy, saved when an allocation met the memory limit.
    pub const AT_LIMIT: u64 = 4;
    pub const PROFILE: u64 = 8;
    pub const LEAKS: u64 = 16;
    pub const CHECK: u64 = 32;
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum Kind {
    /// No fixed part; the tail is the command line, with a NUL after each word.
    Command = 1,
    /// The tail is the build id and then the path.
    Module,
    /// The tail is `Frame`s, innermost first.
    Stack,
    /// The tail is the message.
    Error,
    /// The tail is `Leak`s.
    Scan,
}

plain! {
    pub struct Header {
        pub magic: [u8; 8],
        pub version: u32,
        pub pid: u32,
        pub length: u64,
        /// Errors and scans before this offset are those of the process that forked this one.
        pub inherited: u64,
        pub flags: u64,
        /// The mean number of bytes between samples, or 0 if every block counts.
        pub interval: u64,
        /// How often the total of live bytes has set a new peak.
        pub peaks: u64,
    }

    pub struct Entry {
        pub kind: u32,
        /// Of the fixed part and the tail.
        pub length: u32,
    }

    pub struct Module {
        pub build_id_length: u32,
        /// The module recorded before this one.
        pub previous: u32,
    }

    pub struct Amount {
        pub bytes: u64,
        /// In units of `1 / WEIGHT_ONE`, since a sample stands for a fractional number of blocks.
        pub weight: u64,
    }

    /// A call stack, and what was allocated from it.
    pub struct Stack {
        pub live: Amount,
        pub total: Amount,
        /// What `live` was at the last peak, if `peaks` is still the header's.
        pub saved: Amount,
        pub peaks: u64,
        /// Of all its frames, by which the writer finds it.
        pub hash: u64,
        pub unused: u32,
        /// The offset in words of the frame, in an earlier stack, that follows those of the tail; or 0.
        pub outer: u32,
    }

    /// A module's name in the high bits, and an address as that module's file gives it.
    pub struct Frame {
        pub bits: u64,
    }

    /// Misuse of the heap, with the names of three stacks.
    pub struct Error {
        pub detected: u32,
        pub allocated: u32,
        pub freed: u32,
        pub thread: u32,
    }

    /// A search for leaks.
    pub struct Scan {
        /// Only blocks allocated after this checkpoint count; 0 for the scan at exit.
        pub since: u64,
    }

    /// What one stack has not freed.
    pub struct Leak {
        pub stack: u64,
        /// Blocks that nothing points to.
        pub direct: Amount,
        /// Blocks, from any stack, that only those lead to.
        pub indirect: Amount,
        pub reachable: Amount,
    }
}

/// The weight of a block that stands for itself alone.
pub const WEIGHT_ONE: u64 = 256;

impl Amount {
    pub fn new(size: usize, weight: u64) -> Self {
        Self { bytes: (size as u128 * u128::from(weight) / u128::from(WEIGHT_ONE)) as u64, weight }
    }

    pub fn blocks(self) -> u64 {
        self.weight.saturating_add(WEIGHT_ONE / 2) / WEIGHT_ONE
    }
}

impl core::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.bytes = self.bytes.wrapping_add(other.bytes);
        self.weight = self.weight.wrapping_add(other.weight);
    }
}

impl core::ops::SubAssign for Amount {
    fn sub_assign(&mut self, other: Self) {
        self.bytes = self.bytes.wrapping_sub(other.bytes);
        self.weight = self.weight.wrapping_sub(other.weight);
    }
}

impl Stack {
    /// The words from a stack's name to its first frame.
    pub const TAIL: u32 = (size_of::<Entry>() + size_of::<Self>()) as u32 / 8;

    /// What the stack held at the peak. A stack that has not changed since still holds it, so a new
    /// peak costs one increment instead of a copy of the whole profile.
    pub fn at_peak(&self, header: &Header) -> Amount {
        if self.peaks == header.peaks { self.saved } else { self.live }
    }
}

impl Frame {
    const ADDRESS_BITS: u32 = 37;

    pub fn new(module: u32, address: u64) -> Self {
        Self { bits: u64::from(module) << Self::ADDRESS_BITS | Self { bits: address }.address() }
    }

    pub fn module(self) -> u32 {
        (self.bits >> Self::ADDRESS_BITS) as u32
    }

    /// An address within the calling or faulting instruction.
    pub fn address(self) -> u64 {
        self.bits & ((1 << Self::ADDRESS_BITS) - 1)
    }
}

/// The name, kind and contents of each whole entry of `record`.
pub fn entries(record: &[u8]) -> impl Iterator<Item = (u32, u32, &[u8])> {
    let mut offset = size_of::<Header>();
    core::iter::from_fn(move || {
        let (entry, rest) = Entry::split(record.get(offset..)?)?;
        let contents = rest.get(..entry.length as usize)?;
        let name = (offset / 8) as u32;
        offset += size_of::<Entry>() + contents.len().next_multiple_of(8);
        Some((name, entry.kind, contents))
    })
}

impl core::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        let mut sum = Self::default();
        amounts.for_each(|amount| sum += amount);
        sum
    }
}
