//! The idle pages inside one heap's spans. That heap's lock guards them.

use super::ledger::Ledger;
use super::page_heap;
use super::residence::Purger;
use super::span::{IdleSpans, Span};
use crate::collections::list::List;

use crate::tuning::SCRAP_BYTES;

pub struct Holdings {
    /// Oldest first. A span stays listed when its idle pages are used again.
    spans: List<IdleSpans>,

    pub ledger: Ledger,
}

fn idle_bytes(span: &Span) -> usize {
    span.chunk().pages().idle_bytes(span.range())
}

impl Holdings {
    pub const fn new() -> Self {
        Self { spans: List::new(), ledger: Ledger::new() }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.ledger.size.get()
    }

    /// Writes off the idle pages, whose list may be damaged.
    pub fn forget(&self) {
        self.spans.forget();
        self.ledger.size.set(0);
        self.ledger.write_off();
    }

    /// Takes on the idle pages of a span that comes from elsewhere.
    pub fn adopt(&self, span: &'static Span) {
        self.ledger.size.update(|size| size + span.range().len());
        let idle = idle_bytes(span);
        if idle != 0 {
            self.spans.push_back(span);
            self.ledger.receive(idle);
        }
    }

    /// Lets go of a span's idle pages, and returns their bytes.
    pub fn disown(&self, span: &'static Span) -> usize {
        self.ledger.size.update(|size| size - span.range().len());
        if !span.idle_links.is_linked() {
            return 0;
        }
        self.spans.remove(span);
        let idle = idle_bytes(span);
        self.ledger.hand_over(idle);
        idle
    }

    /// Returns unused spans to the page heap.
    pub fn give_back(&self, spans: impl IntoIterator<Item = &'static Span>) {
        page_heap::give(spans.into_iter().map(|span| (span, self.disown(span))));
    }

    /// Counts `bytes` of `span` that the caller has marked idle.
    #[inline]
    pub fn retired(&self, span: &'static Span, bytes: usize) {
        if !span.idle_links.is_linked() {
            self.spans.push_back(span);
        }
        if bytes <= SCRAP_BYTES {
            self.ledger.note_scraps(bytes);
        }
        self.ledger.retire(bytes);
    }

    /// Releases about `wanted` bytes, and returns how many.
    pub fn purge(&self, wanted: usize) -> usize {
        let mut purger = Purger::new(wanted.min(self.ledger.surplus()));
        for span in self.spans.iter() {
            // SAFETY: idle pages are claimed only under the lock that the caller holds.
            unsafe { span.chunk().pages().purge(span.range(), &mut purger) };
            if purger.is_satisfied() {
                break;
            }
            self.spans.remove(span);
        }
        purger.flush();
        self.ledger.purged(purger.released);
        purger.released
    }

    pub fn is_consistent(&self) -> bool {
        self.spans.is_consistent()
            && self.spans.iter().map(idle_bytes).sum::<usize>() == self.ledger.idle()
    }
}
