//! The allocators that are two arenas.

use core::cell::Cell;

use super::backing::Region;
use super::registry::{Registrable, register};
use super::{Arena, Refusal, Settings};
use crate::accounts::listing::Member;

/// Two arenas that take turns, each with half of the budget and of the buffer.
#[repr(C)]
pub struct DoubleFrame {
    arenas: [Arena; 2],
    current: Cell<bool>,
}

// SAFETY: `repr(C)`, and an arena begins with its account.
unsafe impl Registrable for DoubleFrame {
    fn member(&self) -> Member {
        Member::DoubleFrame
    }

    fn settle(&self) {
        self.account().attach(self.arenas[1].account());
    }

    fn finish(&self) {
        // Newest first: this frame's objects may refer to the last frame's.
        self.current().finish();
        self.previous().finish();
    }
}

impl DoubleFrame {
    pub fn create(settings: Settings) -> Result<*mut Self, Refusal> {
        let [first, second] = settings.halves();
        let arenas = [Arena::growing(&first)?, Arena::growing(&second)?];
        register(settings.name, Self { arenas, current: Cell::new(false) })
    }

    pub fn current(&self) -> &Arena {
        &self.arenas[usize::from(self.current.get())]
    }

    pub fn previous(&self) -> &Arena {
        &self.arenas[usize::from(!self.current.get())]
    }

    /// Starts a frame, in the arena of the frame before last.
    pub fn swap(&self) -> &Arena {
        self.current.set(!self.current.get());
        self.current().reset();
        self.current()
    }
}

/// Two arenas that grow towards each other in one region.
#[repr(C)]
pub struct DoubleStack {
    ends: [Arena; 2],
    region: Region,
}

// SAFETY: `repr(C)`, and an arena begins with its account.
unsafe impl Registrable for DoubleStack {
    fn member(&self) -> Member {
        Member::DoubleStack
    }

    fn settle(&self) {
        self.account().attach(self.high().account());
        self.high().face(self.low());
    }

    fn finish(&self) {
        self.high().finish();
        self.low().finish();
    }
}

impl DoubleStack {
    pub fn create(settings: Settings) -> Result<*mut Self, Refusal> {
        let region = Region::whole(&settings, 1)?;
        let ends = Arena::ends(region.account(), region.range.clone(), settings.checked);
        register(settings.name, Self { ends, region })
    }

    pub fn low(&self) -> &Arena {
        &self.ends[0]
    }

    pub fn high(&self) -> &Arena {
        &self.ends[1]
    }
}
