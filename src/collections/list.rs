//! A doubly linked list with a one-word head.
//!
//! The first node's `previous` is the last node, and the last node's `next` is none. A node that is
//! on no list has neither.

use crate::sys::field::Link;
use core::hint::select_unpredictable;
use core::marker::PhantomData;

/// Says where a type keeps its links for one kind of list.
pub trait Chain: 'static {
    type Node: 'static;
    fn links(node: &'static Self::Node) -> &'static Links<Self::Node>;
}

#[repr(C)]
pub struct Links<T> {
    previous: Link<T>,
    next: Link<T>,
}

impl<T: 'static> Links<T> {
    #[inline]
    pub fn is_linked(&self) -> bool {
        self.previous.get().is_some()
    }

    pub fn clear(&self) {
        self.previous.set(None);
        self.next.set(None);
    }
}

/// `unwrap_or` with no branch: whether a list is short cannot be predicted.
#[inline(always)]
fn or<T>(node: Option<&'static T>, otherwise: &'static T) -> &'static T {
    select_unpredictable(node.is_some(), node, Some(otherwise)).unwrap_or(otherwise)
}

pub struct List<C: Chain> {
    first: Link<C::Node>,
    chain: PhantomData<fn() -> C>,
}

impl<C: Chain> List<C> {
    pub const fn new() -> Self {
        Self { first: Link::none(), chain: PhantomData }
    }

    #[inline]
    pub fn first(&self) -> Option<&'static C::Node> {
        self.first.get()
    }

    #[inline]
    pub fn push_front(&self, node: &'static C::Node) {
        let first = self.first();
        let follower = C::links(or(first, node));
        C::links(node).previous.set(Some(node));
        let last = follower.previous.get();
        follower.previous.set(Some(node));
        C::links(node).previous.set(last);
        C::links(node).next.set(first);
        self.first.set(Some(node));
    }

    #[inline]
    pub fn push_back(&self, node: &'static C::Node) {
        let Some(first) = self.first() else { return self.push_front(node) };
        let last = C::links(first).previous.get();
        C::links(node).previous.set(last);
        // The node may come from a list that was forgotten.
        C::links(node).next.set(None);
        C::links(first).previous.set(Some(node));
        if let Some(last) = last {
            C::links(last).next.set(Some(node));
        }
    }

    /// Takes `node`, which must be on this list, off it.
    #[inline]
    pub fn remove(&self, node: &'static C::Node) {
        let links = C::links(node);
        let (previous, next) = (links.previous.get(), links.next.get());
        let is_first = core::ptr::eq(self.first.address(), node);
        select_unpredictable(is_first, &self.first, &C::links(or(previous, node)).next).set(next);
        C::links(or(next, or(self.first(), node))).previous.set(previous);

        links.clear();
    }

    /// The nodes in order. The one just returned may be removed.
    pub fn iter(&self) -> impl Iterator<Item = &'static C::Node> + use<C> {
        core::iter::successors(self.first(), |&node| C::links(node).next.get())
    }

    /// Empties the list without touching its nodes, whose links may be damaged.
    pub fn forget(&self) {
        self.first.set(None);
    }

    /// Whether every link has its counterpart.
    pub fn is_consistent(&self) -> bool {
        let mut before = self.iter().last();
        self.iter().all(|node| {
            let expected = before.replace(node).map(core::ptr::from_ref);
            C::links(node).previous.get().map(core::ptr::from_ref) == expected
        })
    }
}
