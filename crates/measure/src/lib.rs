//! Times a command on several allocators.
//!
//! Each allocator first gets a warm-up run, which also proves that it serves `malloc`. Timed runs
//! follow in rounds, each in a new random order, so that drift in the machine falls on all alike.

mod contest;
mod process;
mod proof;
mod statistics;

pub use contest::{Contest, Entrant, Failure, Output, Run};
pub use process::Usage;
pub use proof::Provider;
pub use statistics::{FEWEST_RUNS, Verdict, geometric_mean, median, spread, verdict};

use comfy_table::{CellAlignment, Table, presets::ASCII_MARKDOWN};

/// A Markdown table that also reads well in a terminal: names on the left, figures on the right.
pub fn table(header: Vec<String>, rows: Vec<Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(ASCII_MARKDOWN).set_header(header).add_rows(rows);
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.to_string()
}
