//! An example rather than a binary, because `cargo install --git` needs the command-line tool to
//! be the repository's only one.

fn main() -> std::process::ExitCode {
    tidemalloc_bench::main()
}
