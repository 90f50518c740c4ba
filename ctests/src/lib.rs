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
//! | `CTESTS_LIBRARY_DIR` | Holds `libtidemalloc.so` and `.a` | Built by `cargo build --release` |

mod library;
mod platform;
mod program;
mod run;

pub use library::{Library, library, repository, scratch};
pub use platform::{Need, report_skip};
pub use program::{Executable, Linkage, Program};
pub use run::{Outcome, Run};
