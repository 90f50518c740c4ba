//! The stack allocator, which is also each half of a double frame and each end of a double stack.
//!
//! A position is the number of bytes in use. It only grows between rewinds, whichever chunk or
//! direction the blocks lie in, so marks, clean-ups and stand-ins are all ordered by it.

use core::cell::{Cell, RefCell};
use core::ffi::c_void;
use core::ops::Range;
use core::ptr;

use super::backing::Chunks;
use super::marks::{ArenaMark, History};
use super::registry::{Registrable, register};
use super::storage::{self, Heap, Vec};
use super::{Refusal, Request, Settings};
use crate::accounts::listing::Member;
use crate::accounts::{Account, address_of, at};

enum Space {
    Chunks(Chunks),
    /// Grows up from `start` until it meets the high end.
    LowEnd {
        start: usize,
    },
    /// Grows down from `top` by lowering the low end's `end`, and so has no inline path.
    HighEnd {
        top: usize,
        low: Cell<usize>,
    },
}

/// A call that is due when the arena is rewound below `position`. It lives in the arena.
#[derive(Clone, Copy)]
struct Cleanup {
    function: unsafe extern "C" fn(*mut c_void),
    argument: *mut c_void,
    position: usize,
    previous: usize,
}

struct StandIn {
    position: usize,
    block: usize,
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // SAFETY: `Arena::allocate` took the block from the heap for this record alone.
        unsafe { storage::free(self.block) }
    }
}

#[repr(C)]
pub struct Arena {
    account: Account,
    /// How far the cursor may go. Under checking, the inline code's limit stays zero instead.
    end: Cell<usize>,
    checked: bool,
    last_cleanup: Cell<usize>,
    space: Space,
    history: RefCell<History>,
    stand_ins: RefCell<Vec<StandIn>>,
}

// SAFETY: `repr(C)`, with the account first.
unsafe impl Registrable for Arena {
    fn member(&self) -> Member {
        Member::Arena
    }

    fn finish(&self) {
        self.run_cleanups(0);
    }
}

impl Arena {
    pub fn create(settings: Settings) -> Result<*mut Self, Refusal> {
        register(settings.name, Self::growing(&settings)?)
    }

    fn new(account: Account, space: Space, checked: bool) -> Self {
        Self {
            account,
            end: Cell::new(0),
            checked,
            last_cleanup: Cell::new(0),
            space,
            history: RefCell::new(History::new()),
            stand_ins: RefCell::new(Vec::new_in(Heap)),
        }
    }

    pub(super) fn growing(settings: &Settings) -> Result<Self, Refusal> {
        let account = Account::new(settings.budget);
        let chunks = Chunks::new(settings.buffer.clone(), &account)?;
        Ok(Self::new(account, Space::Chunks(chunks), settings.checked))
    }

    /// The low and high ends of `range`, which need [`Self::face`] once they have stopped moving.
    pub(super) fn ends(account: Account, range: Range<usize>, checked: bool) -> [Self; 2] {
        let low = Self::new(account, Space::LowEnd { start: range.start }, checked);
        let high = Space::HighEnd { top: range.end, low: Cell::new(0) };
        low.enter(range, 0);
        [low, Self::new(Account::default(), high, checked)]
    }

    pub(super) fn face(&self, low_end: &Self) {
        if let Space::HighEnd { low, .. } = &self.space {
            low.set(address_of(low_end));
        }
    }

    fn position(&self) -> usize {
        self.account.in_use()
    }

    fn set_end(&self, end: usize) {
        self.end.set(end);
        self.account.limit.set(if self.checked { 0 } else { end });
    }

    /// Continues from `position` at the start of `room`.
    fn enter(&self, room: Range<usize>, position: usize) {
        self.account.cursor.set(room.start);
        self.account.used.set(position.wrapping_sub(room.start));
        self.set_end(room.end);
    }

    /// Continues from `position`, which lies in the newest chunk if there is one.
    fn resume(&self, chunks: &Chunks, position: usize) {
        let room = chunks.newest().map_or(0..0, |chunk| {
            let Range { start, end } = chunk.region.range;
            start + (position - chunk.progress.get())..end
        });
        self.enter(room, position);
    }

    pub fn allocate(&self, request: Request) -> Result<usize, Refusal> {
        let position = self.position();
        let real = self.take(request)?;
        if !self.checked {
            return Ok(real);
        }
        let block = storage::allocate(request).and_then(|block| {
            storage::push(&mut self.stand_ins.borrow_mut(), StandIn { position, block })?;
            Ok(block)
        });
        block.inspect_err(|_| self.move_back(position))
    }

    fn take(&self, request: Request) -> Result<usize, Refusal> {
        if let Some(block) = self.bump(request) {
            return Ok(block);
        }
        match &self.space {
            Space::Chunks(chunks) => self.take_from_next_chunk(chunks, request),
            Space::LowEnd { .. } => None,
            Space::HighEnd { top, low } => self.take_downwards(*top, low_end(low), request),
        }
        .ok_or(Refusal::Exhausted)
    }

    fn bump(&self, request: Request) -> Option<usize> {
        let block = request.place(self.account.cursor.get()..self.end.get())?;
        self.account.cursor.set(block + request.size);
        Some(block)
    }

    fn take_from_next_chunk(&self, chunks: &Chunks, request: Request) -> Option<usize> {
        let position = self.position();
        if chunks.newest().is_some_and(|chunk| chunk.progress.get() == position) {
            // It is empty, so its share of the budget can go to a larger one.
            chunks.retreat();
        }
        let advanced = chunks.advance(&self.account, request, 1);
        let advanced = advanced.map(|chunk| chunk.progress.set(position));
        self.resume(chunks, position);
        advanced.ok().and_then(|()| self.bump(request))
    }

    fn take_downwards(&self, top: usize, low: &Self, request: Request) -> Option<usize> {
        let block = low.end.get().checked_sub(request.size)? & !(request.align - 1);
        (block >= low.account.cursor.get()).then(|| {
            low.set_end(block);
            self.account.used.set(top - block);
            block
        })
    }

    /// Has `function` called when the arena is next rewound past this point, reset or destroyed.
    ///
    /// # Safety
    /// The call will be safe then.
    pub unsafe fn on_rewind(
        &self,
        function: unsafe extern "C" fn(*mut c_void),
        argument: *mut c_void,
    ) -> Result<(), Refusal> {
        let (position, previous) = (self.position(), self.last_cleanup.get());
        let record = self.take(Request::new(size_of::<Cleanup>(), align_of::<Cleanup>())?)?;
        let cleanup = Cleanup { function, argument, position, previous };
        // SAFETY: the block was just taken, with this size and alignment.
        unsafe { ptr::with_exposed_provenance_mut::<Cleanup>(record).write(cleanup) };
        self.last_cleanup.set(record);
        Ok(())
    }

    /// Nothing is borrowed during a call, so a destructor may use the arena.
    fn run_cleanups(&self, position: usize) {
        // SAFETY: a record's bytes are given up only after it has left the list.
        while let Some(&cleanup) = unsafe { at::<Cleanup>(self.last_cleanup.get()) }
            && cleanup.position >= position
        {
            self.last_cleanup.set(cleanup.previous);
            // SAFETY: promised to `on_rewind`.
            unsafe { (cleanup.function)(cleanup.argument) }
        }
    }

    fn free_stand_ins(&self, position: usize) {
        let mut stand_ins = self.stand_ins.borrow_mut();
        while stand_ins.last().is_some_and(|stand_in| stand_in.position >= position) {
            stand_ins.pop();
        }
    }

    fn move_back(&self, position: usize) {
        match &self.space {
            Space::Chunks(chunks) => {
                chunks.note_demand(self.position());
                // The first chunk stays, so that a loop from an empty arena runs inline.
                let is_past = |start| start >= position && start > 0;
                while chunks.newest().is_some_and(|chunk| is_past(chunk.progress.get())) {
                    chunks.retreat();
                }
                self.resume(chunks, position);
            }
            Space::LowEnd { start } => self.account.cursor.set(start + position),
            Space::HighEnd { top, low } => {
                low_end(low).set_end(top - position);
                self.account.used.set(position);
            }
        }
    }

    pub fn mark(&self) -> ArenaMark {
        self.history.borrow().mark(self.position())
    }

    pub fn rewind(&self, mark: ArenaMark) {
        if let Err(problem) = self.history.borrow_mut().rewind(self.position(), mark) {
            self.account.misuse("tide_arena_rewind", address_of(self), problem);
        }
        self.run_cleanups(mark.position);
        self.free_stand_ins(mark.position);
        // A destructor may have rewound further still.
        self.move_back(mark.position.min(self.position()));
    }

    pub fn reset(&self) {
        self.run_cleanups(0);
        self.free_stand_ins(0);
        self.history.borrow_mut().reset();
        if let Space::Chunks(chunks) = &self.space {
            chunks.note_demand(self.position());
            chunks.reset(&self.account);
            self.enter(0..0, 0);
        } else {
            self.move_back(0);
        }
    }
}

fn low_end(address: &Cell<usize>) -> &Arena {
    // SAFETY: `face` set it to the other end, which lives in the same double stack.
    unsafe { &*ptr::with_exposed_provenance(address.get()) }
}
