//! glibc's reporting functions, answered from a census.

use crate::heap::{self, Statistics};
use crate::sys::field::Field;
use core::fmt::{self, Write};

/// The fields of `struct mallinfo2`, in order.
pub fn mallinfo() -> [usize; 10] {
    let now = heap::statistics();
    let in_use = in_arena(&now);
    let (free, top_most) = (now.arena_bytes - in_use, now.idle_bytes);
    [
        now.arena_bytes,
        now.free_granules,
        now.cached_blocks,
        now.large_blocks,
        now.large_bytes,
        0,
        now.cached_bytes,
        in_use,
        free,
        top_most,
    ]
}

fn in_arena(now: &Statistics) -> usize {
    (now.small_bytes + now.medium_bytes).min(now.arena_bytes)
}

/// The text of `malloc_stats`.
pub fn write_stats(out: &mut impl Write) -> fmt::Result {
    let now = heap::statistics();
    let (arena, in_use) = (now.arena_bytes, in_arena(&now));
    let (most_blocks, most_bytes) = crate::large::high_water();
    writeln!(out, "Arena 0:\nsystem bytes     = {arena:10}\nin use bytes     = {in_use:10}")?;
    writeln!(out, "Total (incl. mmap):\nsystem bytes     = {:10}", arena + now.large_bytes)?;
    writeln!(out, "in use bytes     = {:10}", in_use + now.large_bytes)?;
    writeln!(out, "max mmap regions = {most_blocks:10}\nmax mmap bytes   = {most_bytes:10}")
}

/// The XML of `malloc_info`: glibc's elements, for one heap.
pub fn write_info(out: &mut impl Write) -> fmt::Result {
    let now = heap::statistics();
    let arena = now.arena_bytes;
    let most = crate::pages::source::MOST_ARENA_BYTES.get().max(arena);
    let free = (arena - in_arena(&now)).saturating_sub(now.cached_bytes);
    let totals = fmt::from_fn(|out| {
        writeln!(
            out,
            r#"<total type="fast" count="{}" size="{}"/>"#,
            now.cached_blocks, now.cached_bytes
        )?;
        writeln!(out, r#"<total type="rest" count="{}" size="{free}"/>"#, now.free_granules)
    });
    let system = fmt::from_fn(|out| {
        writeln!(out, r#"<system type="current" size="{arena}"/>"#)?;
        writeln!(out, r#"<system type="max" size="{most}"/>"#)?;
        writeln!(out, r#"<aspace type="total" size="{arena}"/>"#)?;
        writeln!(out, r#"<aspace type="mprotect" size="{arena}"/>"#)
    });
    writeln!(
        out,
        "<malloc version=\"1\">\n<heap nr=\"0\">\n<sizes>\n</sizes>\n{totals}{system}</heap>"
    )?;
    writeln!(
        out,
        r#"{totals}<total type="mmap" count="{}" size="{}"/>"#,
        now.large_blocks, now.large_bytes
    )?;
    writeln!(out, "{system}</malloc>")
}

/// Only a request never to trim, or to trim again, maps onto this design.
pub fn mallopt(parameter: i32, value: i32) {
    const M_TRIM_THRESHOLD: i32 = -1;
    static TURNED_OFF_HERE: Field<bool> = Field::zero();
    let purge_off = &crate::options::PURGE_OFF;
    if parameter == M_TRIM_THRESHOLD && (TURNED_OFF_HERE.get() || !purge_off.get()) {
        let resumes = purge_off.get() && value >= 0;
        TURNED_OFF_HERE.set(value < 0);
        purge_off.set(value < 0);
        if resumes {
            // Left to later calls, the backlog would be purged as it is reused, and look like a loop.
            crate::heap::trim();
        }
    }
}
