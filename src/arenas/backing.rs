//! Where an allocator's memory comes from: the caller's buffer, then the heap, within the budget.

use core::cell::Cell;
use core::ops::Range;

use super::{Refusal, Request, Settings, storage};
use crate::accounts::{Account, Word, address_of, at};
use crate::sys::os;

/// The heap's own alignment, and the page alignment that users of a whole region tend to need.
const CHUNK_ALIGNMENT: usize = 16;
const REGION_ALIGNMENT: usize = 4096;
/// Small, so that an allocator per request is cheap.
const FIRST_CHUNK: usize = 4 << 10;
/// Chunks double the memory held up to this size, and add a quarter after it. There are
/// therefore few of them, and most bytes are in the newest.
const DOUBLING_LIMIT: usize = 4 << 20;
/// Resets keep memory for the next round. After this many rounds that all needed less than a
/// quarter of it, it goes back to the heap, so that one spike is not held for ever.
const REVIEW_ROUNDS: u32 = 16;

/// A range of the caller's buffer, or a block of the heap that is freed with it.
pub struct Region {
    pub range: Range<usize>,
    pub is_ours: bool,
}

impl Region {
    /// All the memory of an allocator that cannot grow, with both ends aligned to `unit`.
    pub fn whole(settings: &Settings, unit: usize) -> Result<Self, Refusal> {
        if !settings.buffer.is_empty() {
            let range = os::inner(settings.buffer.clone(), unit);
            let region = (!range.is_empty()).then_some(Self { range, is_ours: false });
            return region.ok_or(Refusal::Invalid);
        }
        if settings.budget == Settings::NO_LIMIT || settings.budget < unit {
            return Err(Refusal::Invalid);
        }
        Self::allocate(Request::new(settings.budget - settings.budget % unit, REGION_ALIGNMENT)?)
    }

    fn allocate(request: Request) -> Result<Self, Refusal> {
        let start = storage::allocate(request)?;
        Ok(Self { range: start..start + request.size, is_ours: true })
    }

    /// An account that holds the region and has no room for more.
    pub fn account(&self) -> Account {
        Account { held: Word::new(self.range.len()), ..Account::new(self.range.len()) }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if self.is_ours {
            // SAFETY: `allocate` made the block, and this is its only owner.
            unsafe { storage::free(self.range.start) }
        }
    }
}

pub struct Chunk {
    pub region: Region,
    /// In a pool, how many of its bytes have been cut into blocks. In an arena, the position at
    /// which it came into use.
    pub progress: Word,
    below: Word,
}

impl Chunk {
    /// Whether `size` bytes at `address` lie in the part that a pool has cut into blocks.
    #[inline]
    pub fn has_cut(&self, address: usize, size: usize) -> bool {
        let (offset, cut) = (address.wrapping_sub(self.region.range.start), self.progress.get());
        offset < cut && size <= cut - offset
    }

    /// The part that a pool has yet to cut.
    pub fn uncut(&self) -> Range<usize> {
        self.region.range.start + self.progress.get()..self.region.range.end
    }
}

/// A stack that owns its chunks. Other threads may search it during a push.
#[derive(Default)]
struct Stack(Word);

impl Stack {
    #[inline]
    fn iter(&self) -> impl Iterator<Item = &Chunk> {
        // SAFETY: a chunk lives until it has been taken off its stack and freed.
        let follow = |link: &Word| unsafe { at::<Chunk>(link.follow()) };
        core::iter::successors(follow(&self.0), move |chunk| follow(&chunk.below))
    }

    fn push(&self, chunk: &Chunk) {
        chunk.below.set(self.0.get());
        self.0.publish(address_of(chunk));
    }

    fn take(&self, wanted: impl Fn(&Chunk) -> bool) -> Option<&Chunk> {
        let mut link = &self.0;
        for chunk in self.iter() {
            if wanted(chunk) {
                link.set(chunk.below.get());
                return Some(chunk);
            }
            link = &chunk.below;
        }
        None
    }

    /// Frees the chunks that are `wanted`, and returns their size.
    fn free(&self, wanted: impl Fn(&Chunk) -> bool) -> usize {
        let mut freed = 0;
        while let Some(chunk) = self.take(&wanted) {
            freed += chunk.region.range.len();
            // SAFETY: `new_chunk` leaked it, and it is on no stack now.
            unsafe { storage::reclaim::<Chunk>(address_of(chunk)) }
        }
        freed
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.free(|_| true);
    }
}

fn new_chunk<'a>(region: Region) -> Result<&'a Chunk, Refusal> {
    let chunk = Chunk { region, progress: Word::default(), below: Word::default() };
    // SAFETY: it lives until a stack frees it.
    unsafe { at(storage::leak(chunk)?) }.ok_or(Refusal::Exhausted)
}

/// The memory of an allocator that grows: chunks in use, newest first, and spares.
#[derive(Default)]
pub struct Chunks {
    in_use: Stack,
    spares: Stack,
    rounds: Cell<u32>,
    greatest_demand: Cell<usize>,
}

impl Chunks {
    /// Starts with `buffer`, which may be empty, as a spare.
    pub fn new(buffer: Range<usize>, account: &Account) -> Result<Self, Refusal> {
        let chunks = Self::default();
        if !buffer.is_empty() {
            account.held.add(buffer.len());
            chunks.spares.push(new_chunk(Region { range: buffer, is_ours: false })?);
        }
        Ok(chunks)
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &Chunk> {
        self.in_use.iter()
    }

    #[inline]
    pub fn newest(&self) -> Option<&Chunk> {
        self.iter().next()
    }

    /// Brings into use a chunk in which `request` fits. A new one is a multiple of `unit` long,
    /// as the request must be.
    pub fn advance(
        &self,
        account: &Account,
        request: Request,
        unit: usize,
    ) -> Result<&Chunk, Refusal> {
        let fits = |chunk: &Chunk| request.place(chunk.region.range.clone()).is_some();
        let chunk = match self.spares.take(fits) {
            Some(spare) => spare,
            None => self.grow(account, request, unit)?,
        };
        chunk.progress.set(0);
        self.in_use.push(chunk);
        Ok(chunk)
    }

    fn grow(&self, account: &Account, request: Request, unit: usize) -> Result<&Chunk, Refusal> {
        let held = account.held.get();
        // They are all too small, and the budget may be needed for one that is not.
        self.free_spares(account);
        if request.size > account.room() {
            return Err(Refusal::Exhausted);
        }
        let mut wish = held.clamp(FIRST_CHUNK, DOUBLING_LIMIT).max(held / 4).min(account.room());
        loop {
            let size = (wish - wish % unit).max(request.size);
            let align = request.align.max(CHUNK_ALIGNMENT);
            match Region::allocate(Request { size, align }).and_then(new_chunk) {
                Ok(chunk) => {
                    account.held.add(size);
                    return Ok(chunk);
                }
                Err(refusal) if size == request.size => return Err(refusal),
                Err(_) => wish /= 2,
            }
        }
    }

    /// Makes the newest chunk a spare, and says whether there was one.
    pub fn retreat(&self) -> bool {
        self.in_use.take(|_| true).map(|chunk| self.spares.push(chunk)).is_some()
    }

    pub fn free_spares(&self, account: &Account) {
        account.held.subtract(self.spares.free(|chunk| chunk.region.is_ours));
    }

    pub fn note_demand(&self, bytes: usize) {
        self.greatest_demand.set(self.greatest_demand.get().max(bytes));
    }

    /// Makes every chunk a spare.
    pub fn reset(&self, account: &Account) {
        while self.retreat() {}
        self.rounds.set((self.rounds.get() + 1) % REVIEW_ROUNDS);
        if self.rounds.get() == 0
            && self.greatest_demand.take().max(FIRST_CHUNK) < account.held.get() / 4
        {
            self.free_spares(account);
        }
    }

    /// [`Self::reset`] for a pool, whose demand is what it has cut into blocks.
    pub fn reset_pool(&self, account: &Account) {
        self.note_demand(self.iter().map(|chunk| chunk.progress.get()).sum());
        self.reset(account);
        account.used.set(0);
    }
}

/// Finds the chunk of a pool that a block came from, trying the last answer first.
#[derive(Default)]
pub struct Finder(Cell<usize>);

impl Finder {
    #[inline]
    pub fn find<'a>(&self, chunks: &'a Chunks, address: usize, size: usize) -> Option<&'a Chunk> {
        // SAFETY: chunks in use are freed only after a reset, which calls `forget`.
        let last = unsafe { at::<Chunk>(self.0.get()) };
        last.filter(|chunk| chunk.has_cut(address, size)).or_else(|| {
            let chunk = chunks.iter().find(|chunk| chunk.has_cut(address, size))?;
            self.0.set(address_of(chunk));
            Some(chunk)
        })
    }

    pub fn forget(&self) {
        self.0.set(0);
    }
}
