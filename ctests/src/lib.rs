//! Compiles C and C++ programs and runs them against the release libraries.
//!
//! ```ignore
//! let program = Program::new("misuse/double-free.c").build();
//! program.run().arg("64").aborts_with("double free");
//! ```
//!
//! Every program includes `ctests/include/check.h`, which asserts before `main` that `malloc` is
//! ours. These variables point the tests at another platform:
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `CTESTS_TARGET` | Target triple of the programs | The host's |
//! | `CTESTS_CC`, `CTESTS_CXX` | Compilers | What the `cc` crate picks for the target |
//! | `CTESTS_RUNNER` | A qemu-user command, such as `qemu-aarch64 -L DIR` | None |
//! | `CTESTS_LIBRARY_DIR` | Holds `libtidemalloc.so` and `.a` | Built on demand |

mod library;
mod platform;
mod program;
mod run;

pub use library::{Library, archive, library, repository, scratch};
pub use platform::{Need, report_skip};
pub use program::{Executable, Linkage, Program};
pub use run::{Outcome, Run};

/// Declares tests that each run one preloaded program, which must succeed.
///
/// ```ignore
/// cases! {
///     plain: "folder/plain.c";
///     once_per_argument_list: "folder/sized.c", needs Native Glibc, with ["64 own", "4096 other"];
/// }
/// ```
#[macro_export]
macro_rules! cases {
    ($($name:ident: $source:literal $(, needs $($need:ident)+)? $(, with $lists:expr)?;)*) => {$(
        #[test]
        fn $name() {
            $crate::require!($($($need),+)?);
            let _lists = [""];
            $(let _lists = $lists;)?
            $crate::Program::new($source).build().succeeds_with_each(_lists);
        }
    )*};
}

/// Every way of taking one entry from each list, as space-separated argument lists.
pub fn combinations(lists: &[&[&str]]) -> Vec<String> {
    lists.iter().fold(vec![String::new()], |starts, list| {
        let extend = |start| list.iter().map(move |word| format!("{start} {word}"));
        starts.iter().flat_map(extend).collect()
    })
}
