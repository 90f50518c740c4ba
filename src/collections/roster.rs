//! A list that only grows, which any thread may walk without a lock.

use crate::sys::field::Link;

pub trait Enrolled: Sized + 'static {
    /// The member that joined before this one.
    fn older(&self) -> &Link<Self>;
}

#[repr(transparent)]
pub struct Roster<T> {
    pub newest: Link<T>,
}

impl<T: Enrolled> Roster<T> {
    pub const fn new() -> Self {
        Self { newest: Link::none() }
    }

    /// Callers take turns, by a lock of their own.
    pub fn enrol(&self, member: &'static T) {
        member.older().set(self.newest.get());
        self.newest.set(Some(member));
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        self.iter_from(None)
    }

    /// `member` and those older, or else all.
    pub fn iter_from(
        &self,
        member: Option<&'static T>,
    ) -> impl Iterator<Item = &'static T> + use<T> {
        core::iter::successors(member.or(self.newest.get()), |member| member.older().get())
    }

    /// Offers up to `most` members to `visit`, going round from `rover`, until one gives a result.
    /// The rover stays at that member, which is likely to give more.
    pub fn rove<R>(
        &self,
        rover: &Link<T>,
        most: usize,
        mut visit: impl FnMut(&'static T) -> Option<R>,
    ) -> Option<R> {
        let first = rover.get().or(self.newest.get())?;
        let mut member = first;
        for _ in 0..most {
            if let Some(result) = visit(member) {
                rover.set(Some(member));
                return Some(result);
            }
            member = member.older().get().or(self.newest.get())?;
            if core::ptr::eq(member, first) {
                break;
            }
        }
        rover.set(Some(member));
        None
    }
}
