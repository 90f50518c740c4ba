//! What the kernel may refuse or forbid.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use tidemalloc_ctests::{Linkage, Program, Run, cases, combinations, require, scratch};

cases! {
    runs_under_memory_limits: "kernel/runs-under-memory-limits.c", needs Native,
        with combinations(&[&["-v", "-d"], &["64", "4000", "300000"]]);
    locked_pages: "kernel/locked-pages.c", needs Native,
        with combinations(&[&["512", "20000", "200000"], &["blocks", "all"]]);
    the_mapping_count_limit: "kernel/mapping-count-limit.c", needs Native;
    runs_in_a_strict_sandbox: "kernel/runs-in-strict-sandbox.c", needs Native, with ["0", "6"];
}

#[test]
fn a_set_id_program_ignores_our_variables() {
    require!(Native, Root);
    const NO_GROUP: u32 = 65534;
    // The loader would ignore `LD_PRELOAD`, so the library is linked in.
    let program = Program::new("kernel/set-id.c").linkage(Linkage::Archive).build();
    let directory = scratch();
    let copy = directory.path().join("set-id");
    // A child does the copy: a descriptor open for writing here could leak into another test's
    // fork, and make `exec` fail.
    Run::new("cp").arg(&program.path).arg(&copy).succeeds();
    chown(&copy, None, Some(NO_GROUP)).unwrap();
    fs::set_permissions(&copy, Permissions::from_mode(0o2750)).unwrap();
    let run = Run::new(copy).env("TIDEMALLOC_LIMIT", "8M").env("TIDEMALLOC_MISSPELT", "1");
    let outcome = run.succeeds();
    assert!(!outcome.stderr.contains("tidemalloc: "), "{outcome}");
}
