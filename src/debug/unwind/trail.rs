//! The last walk. One allocation's stack mostly ends like the last one's, so a walk stops as soon as
//! it meets a frame of the last, if the words that led outwards from there are still on the stack.

use alloc::vec::Vec;

use super::sites::{Owner, Sites};
use super::step::{self, Place, Position, Reader, Witness};
use crate::debug::format::{DEPTH_LIMIT, Frame};
use crate::debug::record::Link;

/// Going past what is shown leaves frames for later walks to meet, once the program has returned a little.
const WALK_LIMIT: usize = 2 * DEPTH_LIMIT;

/// A frame of the walk in progress, and what was read to leave it.
struct Fresh {
    place: Place,
    frame: Frame,
    uses_frame_pointer: bool,
    return_address: Witness,
    saved_frame_pointer: Witness,
}

#[derive(Clone, Copy)]
pub struct Visit {
    position: Position,
    pub stack_pointer: u64,
    frame_pointer: u64,
    /// Whether the way out depends on that.
    needs_frame_pointer: bool,
    /// How many witnesses this frame and those outside it have.
    witnesses: u32,
}

impl Visit {
    #[inline(always)]
    pub fn is_at(&self, place: Place) -> bool {
        (self.stack_pointer, self.position) == (place.stack_pointer, place.position)
            && (!self.needs_frame_pointer || self.frame_pointer == place.frame_pointer)
    }
}

#[derive(Default)]
pub struct Trail {
    /// Outermost first. Only the innermost `DEPTH_LIMIT` frames are sure to be true.
    pub visits: Vec<Visit>,
    pub links: Vec<Link>,
    pub witnesses: Vec<Witness>,
    /// Whether the witnesses tell the whole story, so that another walk may build on this.
    pub is_reusable: bool,
    /// Who called the allocator, unless that frame was in the walk before too.
    pub caller: Option<Owner>,
    is_cut_short: bool,
    /// The frames of this walk that were not in the last, innermost first.
    fresh: Vec<Fresh>,
}

impl Trail {
    #[inline(never)]
    pub fn walk(&mut self, from: Option<Place>, link: u64, sites: &mut Sites, reader: &mut Reader) {
        if !self.is_reusable {
            self.visits.clear();
        }
        self.fresh.clear();
        (self.is_reusable, self.caller) = (true, None);
        let kept = from.and_then(|place| self.walk_until_known(place, link, sites, reader));
        if kept.is_none() {
            self.is_cut_short = self.fresh.len() >= WALK_LIMIT;
        }
        self.keep(kept.unwrap_or(0));
    }

    /// Fills `fresh`, and returns how many outer frames of the last walk complete it.
    #[inline(always)]
    fn walk_until_known(
        &mut self,
        mut place: Place,
        link: u64,
        sites: &mut Sites,
        reader: &mut Reader,
    ) -> Option<usize> {
        // Only this many outer frames of the last walk can still be met.
        let mut candidates = self.visits.len();
        while self.fresh.len() < WALK_LIMIT {
            while let Some(old) = self.visits[..candidates].last() {
                if old.stack_pointer < place.stack_pointer {
                    candidates -= 1;
                } else if old.is_at(place) {
                    match self.confirm(candidates) {
                        Ok(()) => return Some(candidates),
                        Err(unchanged) => candidates = unchanged,
                    }
                } else {
                    break;
                }
            }
            let site = sites.at(place.position)?;
            if self.caller.is_none() && site.owner != Owner::LinkedProgram {
                self.caller = Some(site.owner);
            }
            let taken = site.step.take(place, link, reader);
            // Neither a hidden frame nor a register could be confirmed later.
            if site.owner == Owner::Library || site.step.returns_by_register() {
                self.is_reusable = false;
            }
            if site.owner != Owner::Library {
                self.fresh.push(Fresh {
                    place,
                    frame: site.frame,
                    uses_frame_pointer: site.step.uses_frame_pointer,
                    return_address: taken.return_address,
                    saved_frame_pointer: taken.saved_frame_pointer,
                });
            }
            place = taken.caller?;
        }
        None
    }

    /// Checks the way out through the last walk's `count` outer frames, as far as it will be shown.
    /// The error is how many of them may still hold.
    #[inline(always)]
    fn confirm(&self, count: usize) -> Result<(), usize> {
        let unseen = count.saturating_sub(DEPTH_LIMIT.saturating_sub(self.fresh.len()));
        if unseen == 0 && self.is_cut_short {
            return Err(0);
        }
        let first = self.witnesses_of(unseen);
        // SAFETY: the walk is at the frame that they lead out from.
        let changed =
            unsafe { step::last_changed(&self.witnesses[first..self.witnesses_of(count)]) };
        let Some(changed) = changed else { return Ok(()) };
        let inner = self.visits[..count].iter().rev();
        Err(count - inner.take_while(|visit| visit.witnesses as usize > first + changed).count())
    }

    #[inline(always)]
    fn witnesses_of(&self, count: usize) -> usize {
        self.visits[..count].last().map_or(0, |visit| visit.witnesses as usize)
    }

    /// Makes the trail its `kept` outer frames, followed by the fresh ones.
    #[inline(always)]
    fn keep(&mut self, kept: usize) {
        self.witnesses.truncate(self.witnesses_of(kept));
        self.visits.truncate(kept);
        self.links.truncate(kept);
        let mut needs_frame_pointer = self.visits.last().is_some_and(|it| it.needs_frame_pointer);
        let mut link = self.links.last().copied();
        for fresh in self.fresh.iter().rev() {
            if needs_frame_pointer && fresh.saved_frame_pointer.0 != 0 {
                self.witnesses.push(fresh.saved_frame_pointer);
                needs_frame_pointer = false;
            }
            needs_frame_pointer |= fresh.uses_frame_pointer;
            if fresh.return_address.0 != 0 {
                self.witnesses.push(fresh.return_address);
            }
            let Place { position, stack_pointer, frame_pointer } = fresh.place;
            let witnesses = self.witnesses.len() as u32;
            self.visits.push(Visit {
                position,
                stack_pointer,
                frame_pointer,
                needs_frame_pointer,
                witnesses,
            });
            self.links.push(*link.insert(Link::new(link.as_ref(), fresh.frame)));
        }
    }
}
