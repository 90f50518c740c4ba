//! The tools see inside the purpose-built allocators.

use serde_json::{Value, json};

use super::*;

const ARENAS: &str = "arena frame low high";
const BY_POINTER: &str = "pool shared class buddy";

fn arenas_program(source: &str) -> Program {
    Program::new(format!("arenas/{source}"))
}

#[track_caller]
fn assert_listed(json: &str) {
    let stats: Value = serde_json::from_str(json).unwrap();
    let groups = stats["allocators"].as_array().unwrap().iter();
    let lasting: Vec<_> = (groups.filter(|group| group["name"] != "brief"))
        .map(|group| {
            assert!(group["held_bytes"].as_u64() >= group["used_bytes"].as_u64(), "{json}");
            json!(
                ["name", "kind", "instances", "used_bytes", "budget_bytes"].map(|key| &group[key])
            )
        })
        .collect();
    let one = |name, kind, used| json!([name, kind, 1, used, 1 << 20]);
    let expected = [
        json!(["a \"b\" \\?", "shared pool", 3, 192, 0]),
        one("arena", "arena", 2400),
        one("buddy", "buddy", 3200),
        one("class", "class pool", 2400),
        one("compacting", "compacting heap", 2400),
        one("frame", "double frame", 2400),
        one("high", "double stack", 2400),
        one("low", "double stack", 2400),
        one("pool", "pool", 2400),
        one("shared", "shared pool", 2400),
    ];
    assert_eq!(lasting, expected);
}

#[test]
fn stats_lists_them_while_others_come_and_go() {
    let listed = arenas_program("listed.c").build();
    let own = listed.run().arg("own").succeeds().stdout;
    assert_eq!(own.lines().inspect(|json| assert_listed(json)).count(), 20);

    let process = Waiting::start(listed.run().arg("wait"));
    let stats = |format| tidemalloc(&["stats", "--format", format, &process.pid()]).succeeds();
    (0..20).for_each(|_| assert_listed(&stats("json").stdout));
    expect(&stats("text"), 0, &["Allocators", "class pool", "2.3 KiB", "1.0 MiB  class\n"]);
    let metric = r#"tidemalloc_allocator_used_bytes{name="a \"b\" \\?",kind="shared pool"} 192"#;
    expect(&stats("prometheus"), 0, &[metric]);
}

#[test]
fn check_reports_mistakes_inside_them() {
    let (misuse, all) =
        (arenas_program("misuse.c").build(), format!("{ARENAS} {BY_POINTER} compacting"));
    let (allocated, freed) = (["allocated at:", "misuse.c:"], ["freed at:", "misuse.c:"]);
    let late_write = "write after free: write at offset 8 of a 24-byte block";
    for (kinds, mistake, report, stack) in [
        (&*all, "overflow", "buffer overflow: write at offset 24 of a 24-byte block", allocated),
        (&all, "underflow", "buffer underflow: write at offset -1", allocated),
        (&all, "write-after-reset", late_write, freed),
        (ARENAS, "write-after-rewind", late_write, freed),
        ("frame", "write-after-swaps", late_write, freed),
        ("compacting", "write-after-unpin", late_write, freed),
        (BY_POINTER, "write-after-free", late_write, freed),
        (BY_POINTER, "late-double-free", "double free", freed),
        (BY_POINTER, "free-foreign", "\"victim\"", ["detected at:", "misuse.c:"]),
        ("arena", "stale-mark", "stale mark", ["detected at:", "misuse.c:"]),
    ] {
        for kind in kinds.split(' ') {
            expect(&under(&["check"], &misuse, &[kind, mistake]), 1, &[report, stack[0], stack[1]]);
        }
    }
    let read = under(&["check", "--guard-pages"], &misuse, &["arena", "read-after-rewind"]);
    expect(&read, 1, &["after free", "offset 8 of a 24-byte block"]);
}

#[test]
fn check_neither_blames_correct_use_nor_changes_what_fits() {
    let arenas = |kind| arenas_program("model-arenas.c").flag(format!("-DKIND={kind}"));
    let others = ["pool", "class-pool", "buddy", "compacting"];
    let others = others.map(|name| arenas_program(&format!("model-{name}.c")));
    for model in ["ARENA", "DOUBLE_FRAME", "DOUBLE_STACK"].map(arenas).into_iter().chain(others) {
        let model = model.build();
        let plain = model.run().args(["1", "buffer"]).succeeds().stdout;
        let checked = under(&["check"], &model, &["1", "buffer", "stand-ins"]);
        expect(&checked, 0, &[&plain, "no heap errors"]);
    }
    let cxx = arenas_program("interface.cpp").flag("-O0").build();
    expect(&under(&["check"], &cxx, &[]), 0, &["no heap errors"]);
    expect(&under(&["leaks"], &cxx, &[]), 0, &[]);
}

#[test]
fn an_unchecked_allocator_keeps_its_blocks_in_the_buffer() {
    let model = arenas_program("model-buddy.c").flag("-DUNCHECKED=true").build();
    expect(&under(&["check"], &model, &["1", "buffer"]), 0, &["no heap errors"]);
}

#[test]
fn a_profile_names_the_call_that_made_one_grow() {
    let model = arenas_program("model-class-pool.c").build();
    let outcome = under(&["profile", "--interval", "4096"], &model, &["1", "heap"]);
    expect(&outcome, 0, &["model-class-pool.c:"]);
}
