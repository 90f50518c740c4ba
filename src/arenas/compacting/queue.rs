//! The blocks that a pass has yet to visit, lowest first. It exists only during the pass.
//!
//! Blocks are dealt into *buckets* by offset. The lowest bucket is then spread over a *window* with
//! a place for each offset, so nothing is compared and each block costs the same in any heap.

use super::layout::{Block, Layout};
use super::tables::{self, PIECE, Tables, Vec, exhausted};
use crate::arenas::Refusal;

/// The offsets in a bucket.
const WINDOW: usize = 1024;
/// A bucket is a chain of so many words: a link, and then entries.
pub const CHUNK: usize = 16;

/// It must hold every block from the `frontier` up, and may also hold some that have been freed.
pub struct Queue {
    /// An entry is a serial number and a place in the window.
    chunks: Vec<u64>,
    /// From `first_bucket` on, the index of each one's last entry, or zero.
    tails: Vec<usize>,
    first_bucket: usize,
    /// The bucket that the window shows, with its serial numbers and a bit for each that counts.
    bucket: usize,
    window: Vec<u64>,
    present: [u64; WINDOW / 64],
    /// No word of those bits before this has any.
    first_present: usize,
    frontier: u32,
    offered: usize,
}

pub enum Lowest {
    Serial(u64),
    /// Not known before a call of [`Queue::spread`].
    Unsorted,
    None,
}

impl Queue {
    /// It has room for the blocks of `layout`, so that no step has to copy it.
    pub fn new(frontier: u32, layout: &Layout) -> Result<Self, Refusal> {
        let units = layout.top().saturating_sub(frontier) as usize;
        let (blocks, buckets) = (layout.serials.live().min(units), units / WINDOW + 2);
        let [mut chunks, mut window] = [Vec::new_in(Tables), Vec::new_in(Tables)];
        let mut tails = Vec::new_in(Tables);
        chunks
            .try_reserve(CHUNK * (blocks / (CHUNK - 1) + blocks.min(buckets)))
            .map_err(exhausted)?;
        tails.try_reserve(buckets).map_err(exhausted)?;
        window.try_reserve(WINDOW).map_err(exhausted)?;
        window.resize(WINDOW, 0);
        let (bucket, present) = (frontier as usize / WINDOW, [0; _]);
        let (first_bucket, first_present, offered) = (bucket, 0, 0);
        Ok(Self {
            chunks,
            tails,
            first_bucket,
            bucket,
            window,
            present,
            first_present,
            frontier,
            offered,
        })
    }

    pub fn frontier(&self) -> u32 {
        self.frontier
    }

    /// How many blocks it has ever taken.
    pub fn offered(&self) -> usize {
        self.offered
    }

    /// Adds `block`, unless the pass has gone by its place.
    #[inline]
    pub fn offer(&mut self, Block { offset, serial, .. }: Block) -> Result<(), Refusal> {
        if offset < self.frontier {
            return Ok(());
        }
        let (bucket, place) = (offset as usize / WINDOW, offset as usize % WINDOW);
        self.offered += 1;
        if bucket > self.bucket {
            return self.deal(bucket, place, serial);
        }
        if bucket < self.bucket {
            self.go_back(bucket)?;
        }
        self.show(place, serial);
        Ok(())
    }

    #[inline]
    fn deal(&mut self, bucket: usize, place: usize, serial: u64) -> Result<(), Refusal> {
        let index = bucket - self.first_bucket;
        if index >= self.tails.len() {
            self.tails.try_reserve(index + 1 - self.tails.len()).map_err(exhausted)?;
            self.tails.resize(index + 1, 0);
        }
        let tail = &mut self.tails[index];
        if *tail == 0 || *tail % CHUNK == CHUNK - 1 {
            self.chunks.try_reserve(CHUNK).map_err(exhausted)?;
            let link = core::mem::replace(tail, self.chunks.len());
            self.chunks.extend_from_slice(&[link as u64; CHUNK]);
        }
        *tail += 1;
        self.chunks[*tail] = serial * WINDOW as u64 + place as u64;
        Ok(())
    }

    /// Whatever was at that place has been freed.
    fn show(&mut self, place: usize, serial: u64) {
        self.window[place] = serial;
        self.present[place / 64] |= 1 << (place % 64);
        self.first_present = self.first_present.min(place / 64);
    }

    /// A new block lies in a gap that the window has already crossed.
    #[cold]
    fn go_back(&mut self, bucket: usize) -> Result<(), Refusal> {
        while let Some(place) = self.first_place() {
            self.deal(self.bucket, place, self.window[place])?;
            self.pop(None);
        }
        self.bucket = bucket;
        Ok(())
    }

    #[inline]
    fn first_place(&mut self) -> Option<usize> {
        while *self.present.get(self.first_present)? == 0 {
            self.first_present += 1;
        }
        Some(self.first_present * 64 + self.present[self.first_present].trailing_zeros() as usize)
    }

    #[inline]
    pub fn lowest(&mut self) -> Lowest {
        let rest = self.tails.get(self.bucket - self.first_bucket..).unwrap_or_default();
        if rest.first().is_some_and(|&tail| tail != 0) {
            return Lowest::Unsorted;
        }
        if let Some(place) = self.first_place() {
            return Lowest::Serial(self.window[place]);
        }
        let mut rest = self.tails.iter().skip(self.bucket - self.first_bucket);
        let Some(distance) = rest.position(|&tail| tail != 0) else { return Lowest::None };
        self.bucket += distance;
        Lowest::Unsorted
    }

    /// Moves the live blocks of one chunk into the window.
    pub fn spread(&mut self, layout: &Layout) {
        let tail = self.tails[self.bucket - self.first_bucket];
        let link = tail - tail % CHUNK;
        self.tails[self.bucket - self.first_bucket] = self.chunks[link] as usize;
        for index in link + 1..=tail {
            let (serial, place) = (self.chunks[index] / WINDOW as u64, self.chunks[index] as usize);
            if layout.serials.find(serial).is_some() {
                self.show(place % WINDOW, serial);
            }
        }
    }

    /// Drops the lowest entry. If its block is being `visited`, lower ones are no longer wanted.
    #[inline]
    pub fn pop(&mut self, visited: Option<Block>) {
        self.frontier = visited.map_or(self.frontier, |block| block.offset);
        let bits = &mut self.present[self.first_present];
        *bits &= *bits - 1;
    }

    /// Takes no more blocks. It must be empty.
    pub fn close(&mut self) {
        self.frontier = u32::MAX;
    }

    /// Whether it is too large to drop within a step.
    pub fn is_bulky(&self) -> bool {
        size_of_val(&self.chunks[..]) > 2 * PIECE
    }

    /// It must be closed and bulky.
    pub fn release_piece(&mut self) {
        let length = self.chunks.len() - 2 * PIECE / size_of::<u64>();
        tables::truncate(&mut self.chunks, length);
    }
}
