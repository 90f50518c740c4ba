//! The program break, which the allocator shares with whoever else wants it.

use tidemalloc_ctests::cases;

cases! {
    blocked_by_a_mapping: "break/blocked-by-mapping.c", needs Break, with ["64", "2000", "100000"];
    moved_by_someone_else: "break/moved-by-someone-else.c", needs Break, with ["1", "2", "3", "4"];
    falls_when_the_top_is_free: "break/falls-when-the-top-is-free.c", needs Break,
        with ["64", "10000"];
}
