//! How to get from a frame to its caller's, in a form that takes a few instructions to follow.
//!
//! framehop reads the unwind tables, but keeps its rules to itself. Each only adds offsets to one
//! register and loads from there, so running it once on made-up registers reveals the offsets.

use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, Unwinder, UnwinderNative};

use crate::debug::kernel;
use crate::debug::registers::{ADDRESS_MASK, Start, frame_pointer};

const SMALLEST_PAGE: u64 = 4096;

pub type Tables = UnwinderNative<&'static [u8], MayAllocateDuringUnwind>;
pub type Cache = CacheNative<MayAllocateDuringUnwind>;

/// Where a frame is in its code: a return address, or the first frame's own instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position(pub u64);

impl Position {
    #[inline(always)]
    fn first(instruction: u64) -> Self {
        Self(instruction << 1 | 1)
    }

    #[inline(always)]
    fn returning_to(address: u64) -> Option<Self> {
        (address != 0).then_some(Self(address << 1))
    }

    #[inline(always)]
    fn is_first(self) -> bool {
        self.0 & 1 != 0
    }

    /// An address inside the instruction that is being executed.
    pub fn instruction(self) -> usize {
        (self.0 >> 1) as usize - usize::from(!self.is_first())
    }
}

/// The state of a walk on reaching a frame.
#[derive(Clone, Copy)]
pub struct Place {
    pub position: Position,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
}

impl Place {
    #[inline(always)]
    pub fn at(start: &Start) -> Self {
        Self {
            position: Position::first(start.instruction),
            stack_pointer: start.stack,
            frame_pointer: start.frame,
        }
    }
}

/// An address on the stack and the word that was there, or zeroes if nothing was read.
pub type Witness = (u64, u64);

#[derive(Default)]
pub struct Taken {
    pub caller: Option<Place>,
    pub return_address: Witness,
    pub saved_frame_pointer: Witness,
}

/// Offsets from the stack pointer, or from the frame pointer if it `uses_frame_pointer`.
#[derive(Clone, Copy)]
pub struct Step {
    pub uses_frame_pointer: bool,
    /// To the caller's stack pointer.
    size: i32,
    return_at: i32,
    frame_pointer_at: i32,
}

/// In place of an offset. Words are aligned, so nothing is read at these.
const NOWHERE: i32 = 1;
const IN_REGISTER: i32 = 3;

/// The made-up registers, and what a made-up load adds to its address.
const STACK: u64 = 1 << 40;
const FRAME: u64 = 2 << 40;
const LINK: u64 = 3 << 40;
const LOADED: u64 = 4 << 40;

impl Step {
    /// For a frame with no caller that can be found.
    pub const END: Self =
        Self { uses_frame_pointer: false, size: 0, return_at: NOWHERE, frame_pointer_at: NOWHERE };

    pub fn learn(tables: &Tables, cache: &mut Cache, position: Position) -> Option<Self> {
        let instruction = position.0 >> 1;
        let address = match position.is_first() {
            true => FrameAddress::from_instruction_pointer(instruction),
            false => FrameAddress::from_return_address(instruction)?,
        };
        let mut registers =
            Start { instruction, link: LINK, stack: STACK, frame: FRAME }.registers();
        let mut load = |address: u64| Ok(address.wrapping_add(LOADED));
        let caller = tables.unwind_frame(address, &mut registers, cache, &mut load).ok()??;

        let offset = |value: u64, base: u64| i32::try_from(value.wrapping_sub(base) as i64).ok();
        let uses_frame_pointer = offset(registers.sp(), STACK).is_none();
        let base = if uses_frame_pointer { FRAME } else { STACK };
        let slot = |value| offset(value, base + LOADED).filter(|offset| offset % 8 == 0);
        Some(Self {
            uses_frame_pointer,
            size: offset(registers.sp(), base)?,
            return_at: if caller == LINK { IN_REGISTER } else { slot(caller)? },
            frame_pointer_at: slot(frame_pointer(&registers)).unwrap_or(NOWHERE),
        })
    }

    #[inline(always)]
    pub fn returns_by_register(self) -> bool {
        self.return_at == IN_REGISTER
    }

    /// `link` is the link register, which only counts in the first frame.
    #[inline(always)]
    pub fn take(self, place: Place, link: u64, reader: &mut Reader) -> Taken {
        let base = if self.uses_frame_pointer { place.frame_pointer } else { place.stack_pointer };
        let stack_pointer = base.wrapping_add_signed(self.size.into());
        if !base.is_multiple_of(8)
            || (stack_pointer <= place.stack_pointer && !place.position.is_first())
        {
            return Taken::default();
        }
        let return_address = reader.read(base.wrapping_add_signed(self.return_at.into()));
        let saved = reader.read(base.wrapping_add_signed(self.frame_pointer_at.into()));
        let word = match return_address {
            (0, _) if self.returns_by_register() && place.position.is_first() => link,
            (_, word) => word,
        };
        let frame_pointer = if saved.0 == 0 { place.frame_pointer } else { saved.1 };
        let caller = Position::returning_to(word & ADDRESS_MASK).map(|position| Place {
            position,
            stack_pointer,
            frame_pointer,
        });
        Taken { caller, return_address, saved_frame_pointer: saved }
    }
}

/// Knows pages that are readable. Code without unwind tables sends a walk to arbitrary addresses.
pub struct Reader([u64; 128]);

impl Reader {
    pub fn new() -> Self {
        Self([u64::MAX; _])
    }

    #[inline(always)]
    fn read(&mut self, address: u64) -> Witness {
        let page = address / SMALLEST_PAGE;
        let known = &mut self.0[page as usize % self.0.len()];
        if !address.is_multiple_of(8) || (*known != page && !learn_page(known, address)) {
            return (0, 0);
        }
        // SAFETY: the word is aligned and its page is readable.
        (address, unsafe { (address as *const u64).read_volatile() })
    }
}

#[cold]
fn learn_page(known: &mut u64, address: u64) -> bool {
    kernel::is_readable(address as usize).then(|| *known = address / SMALLEST_PAGE).is_some()
}

/// The innermost of `witnesses` that no longer holds.
///
/// # Safety
/// They must be those of a walk outwards from a frame that is on the stack now, outermost first.
#[inline(always)]
pub unsafe fn last_changed(witnesses: &[Witness]) -> Option<usize> {
    // SAFETY: the frames inside each one are the same as before, so it is on this stack.
    let differs =
        |&(address, word): &Witness| word != unsafe { (address as *const u64).read_volatile() };
    let (outer, groups) = witnesses.as_rchunks::<4>();
    let intact = groups.iter().rev().take_while(|group| !group.iter().rev().any(differs)).count();
    witnesses[..outer.len() + 4 * (groups.len() - intact)].iter().rposition(differs)
}
