//! `tidemalloc check`.

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::records::{Extras, Session};

/// Stop a program at its first overflow, use after free, or wrong free
///
/// Prints the block's size and where it was allocated, freed and found damaged. Exits with 1 if
/// there is an error, and otherwise as the program did.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tidemalloc check --guard-pages -- ./unit-tests")]
#[command(mut_arg("top", |top| top.hide(true)))]
pub struct Arguments {
    /// Also stop reads past the end and after free, at the faulting line; takes a page for each block
    #[arg(long)]
    guard_pages: bool,

    /// Align guarded blocks to this instead of 16, to catch shorter reads past the end; some programs crash
    #[arg(long, value_name = "BYTES", requires = "guard_pages")]
    #[arg(value_parser = PossibleValuesParser::new(["1", "2", "4", "8", "16"]).try_map(|text| text.parse::<u8>()))]
    align: Option<u8>,

    /// Accept any way of freeing, such as `delete` after `new[]`
    #[arg(long)]
    allow_mismatch: bool,

    #[command(flatten)]
    session: Session,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let mode = if arguments.allow_mismatch { "allow-mismatch" } else { "on" };
    let mut variables = vec![("TIDEMALLOC_CHECK", mode.into())];
    variables.extend(arguments.guard_pages.then(|| ("TIDEMALLOC_GUARD_PAGES", "on".into())));
    variables.extend(arguments.align.map(|align| ("TIDEMALLOC_GUARD_ALIGN", align.to_string())));
    arguments.session.run(&variables, Extras::default())
}
