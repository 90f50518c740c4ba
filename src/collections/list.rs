//! A doubly linked list with a one-word head.
//!
//! The first node's `previous` is the last node, and the last node's `next` is none. A node that is
//! on no list has neither.

use crate::sys::field::Link;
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
        let last = first.and_then(|first| C::links(first).previous.get());
        C::links(node).previous.set(last.or(Some(node)));
        C::links(node).next.set(first);
        if let Some(first) = first {
            C::links(first).previous.set(Some(node));
        }
        self.first.set(Some(node));
    }

    #[inline]
    pub fn push_back(&self, node: &'static C::Node) {
        let Some(first) = self.first() else { return self.push_front(node) };
        let last = C::links(first).previous.get();
        C::links(node).previous.set(last);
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
        if self.first().is_some_and(|first| core::ptr::eq(first, node)) {
            self.first.set(next);
        } else if let Some(previous) = previous {
            C::links(previous).next.set(next);
        }
        if let Some(follower) = next.or(self.first()) {
            C::links(follower).previous.set(previous);
        }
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
