//! The purpose-built allocators in the statistics. Those of one kind and name make one group, so a
//! server with an arena per request has one line, and no two metrics have the same labels.

use alloc::collections::BTreeMap;
use alloc::string::String;
use core::fmt::{self, Write};

use super::render::gauge;
use super::{ANCHOR, Anchor};
use crate::accounts::listing::{self, Listed, Member, Name};
use crate::debug::Bytes;
use crate::heap::census::Memory;

/// The key and the meaning of each of a group's figures.
const FIGURES: [(&str, &str); 4] = [
    ("instances", "The number of purpose-built allocators of this kind and name."),
    ("used_bytes", "The size of their live blocks."),
    ("held_bytes", "What they have taken from the heap or from their buffers."),
    ("budget_bytes", "The most that they may hold, or 0 for no limit."),
];

pub struct Groups(BTreeMap<(Name, Member), [usize; 4]>);

/// A name between the quotes of JSON or Prometheus. It has no control characters.
fn quoted(name: &Name) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        name.as_str().chars().try_for_each(|character| match character {
            '"' | '\\' => write!(out, "\\{character}"),
            _ => out.write_char(character),
        })
    })
}

impl Groups {
    pub fn take(memory: &impl Memory, anchor: &Anchor) -> Self {
        // Reading a destroyed allocator fails in another process, but could fault in this one.
        let _guard = core::ptr::eq(anchor, &ANCHOR).then(|| listing::LOCK.lock());
        let mut groups = BTreeMap::<_, [usize; 4]>::new();
        for Listed { member, name, usage } in listing::take(memory, anchor.allocators as usize) {
            let sums = groups.entry((name, member)).or_default();
            for (sum, figure) in sums.iter_mut().zip([1, usage.used, usage.held, usage.budget]) {
                *sum = sum.saturating_add(figure);
            }
        }
        Self(groups)
    }

    fn iter(&self) -> impl Iterator<Item = (&Name, &'static str, [u64; 4])> {
        let figure = |sum| if sum == usize::MAX { 0 } else { sum as u64 };
        self.0.iter().map(move |((name, member), sums)| (name, member.as_str(), sums.map(figure)))
    }

    pub fn text(&self, out: &mut String) -> fmt::Result {
        if !self.0.is_empty() {
            let [title, count, used, held, budget] =
                ["Allocators", "count", "used", "held", "budget"];
            writeln!(out, "\n{title:<18}{count:>6}{used:>11}{held:>11}{budget:>11}  name")?;
        }
        for (name, kind, [count, used, held, budget]) in self.iter() {
            write!(out, "  {kind:<16}{count:>6}{:>11}{:>11}", Bytes(used), Bytes(held))?;
            match budget {
                0 => writeln!(out, "{:>11}  {name}", "none")?,
                _ => writeln!(out, "{:>11}  {name}", Bytes(budget))?,
            }
        }
        Ok(())
    }

    /// The elements of an array.
    pub fn json(&self, out: &mut String) -> fmt::Result {
        for (index, (name, kind, figures)) in self.iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            write!(out, r#"{comma}{{"name":"{}","kind":"{kind}""#, quoted(name))?;
            for ((key, _), figure) in FIGURES.iter().zip(figures) {
                write!(out, r#","{key}":{figure}"#)?;
            }
            out.push('}');
        }
        Ok(())
    }

    pub fn prometheus(&self, out: &mut String) -> fmt::Result {
        for (index, (key, help)) in FIGURES.iter().enumerate().filter(|_| !self.0.is_empty()) {
            gauge(out, &alloc::format!("allocator_{key}"), help)?;
            for (name, kind, figures) in self.iter() {
                let labels = format_args!(r#"name="{}",kind="{kind}""#, quoted(name));
                writeln!(out, "tidemalloc_allocator_{key}{{{labels}}} {}", figures[index])?;
            }
        }
        Ok(())
    }
}
