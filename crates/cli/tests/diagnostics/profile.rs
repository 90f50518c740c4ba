use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use tidemalloc_ctests::scratch;

use super::*;

const MIB: f64 = (1 << 20) as f64;

fn holders() -> Executable {
    program("holders.cpp").build()
}

fn at(name: &str) -> String {
    marked("holders.cpp", name)
}

/// The MiB under each function, by one measure of the records at `path`.
fn mebibytes(path: &Path, measure: &str) -> HashMap<String, f64> {
    let directory = scratch();
    let folded = directory.path().join("folded.txt");
    tidemalloc(&["report", "--measure", measure, "--folded", text(&folded)]).arg(path).succeeds();
    let mut sums = HashMap::new();
    for (stack, bytes) in
        fs::read_to_string(folded).unwrap().lines().filter_map(|line| line.rsplit_once(' '))
    {
        for function in stack.split(';') {
            *sums.entry(function.into()).or_default() += bytes.parse::<f64>().unwrap() / MIB;
        }
    }
    sums
}

/// With the intervals used here, the tolerance is at least five standard deviations.
#[track_caller]
fn assert_near(sums: &HashMap<String, f64>, function: &str, expected: f64, tolerance: f64) {
    let actual = sums.get(function).copied().unwrap_or(0.0);
    assert!(
        (actual - expected).abs() <= expected * tolerance,
        "{function}: {actual} MiB, not {expected}\n{sums:?}"
    );
}

#[test]
fn the_exact_profile_names_lines_and_folds_the_standard_library() {
    let outcome = under(&["profile", "--exact"], &holders(), &["exit"]);
    let pieces = [
        "Held at the peak",
        "64.0 MiB in 64 blocks\n      spike at ",
        &at("spike"),
        "32.0 MiB in 131072 blocks\n      fill_cache at ",
        &at("cache"),
        "16.0 MiB in 2049 blocks\n      std::vector::emplace_back\n      load_rows at ",
        &at("rows"),
        "Held at the end",
        "32.0 MiB in 131072 blocks",
        "Allocated in all",
        "64.0 MiB in 64 blocks",
    ];
    expect(&outcome, 0, &pieces);
    assert!(
        !outcome.stderr.contains("tidemalloc::") && !outcome.stderr.contains("operator new"),
        "{outcome}"
    );
}

#[test]
fn every_stack_is_exact_however_deep_and_whatever_came_before() {
    let directory = scratch();
    let folded = directory.path().join("folded.txt");
    let options = ["profile", "--exact", "--measure", "total", "--folded", text(&folded)];
    let outcome = under(&options, &program("stacks.c").build(), &[]);
    assert!(outcome.status.success(), "{}", outcome.stderr);
    let (mut expected, mut found) = (HashMap::new(), HashMap::new());
    outcome.stdout.lines().for_each(|path| *expected.entry(path.to_owned()).or_insert(0) += 1);
    assert!(expected.keys().filter(|path| path.len() == 500).count() > 100);
    for line in fs::read_to_string(folded).unwrap().lines() {
        let (stack, bytes) = line.rsplit_once(' ').unwrap();
        let letters = [("small_frame", 'a'), ("large_frame", 'b'), ("sized_frame", 'c')];
        let letter = |function| letters.iter().find(|it| it.0 == function).map(|it| it.1);
        let path: String = stack.split(';').filter_map(letter).collect();
        let shown = path[path.len().saturating_sub(500)..].to_owned();
        *found.entry(shown).or_insert(0) += bytes.parse::<u32>().unwrap();
    }
    found.remove("");
    assert!(found == expected, "{} stacks recorded, {} made", found.len(), expected.len());
}

#[test]
fn sampling_has_no_bias() {
    let records = scratch();
    let options = ["profile", "--interval", "8 KiB", "--records", text(records.path())];
    expect(&under(&options, &holders(), &["churn"]), 0, &["a sample every 8.0 KiB"]);
    let total = mebibytes(records.path(), "total");
    for (function, expected) in [
        ("first_of_pair", 256.0),
        ("second_of_pair", 256.0),
        ("third_by_new", 128.0),
        ("regrow", 128.0),
    ] {
        assert_near(&total, function, expected, 0.05);
    }
    let peak = mebibytes(records.path(), "peak");
    for (function, expected) in
        [("spike", 64.0), ("fill_cache", 33.0), ("load_rows", 16.0), ("first_of_pair", 0.0)]
    {
        assert_near(&peak, function, expected, 0.1);
    }
    let live = mebibytes(records.path(), "live");
    assert_near(&live, "fill_cache", 32.0, 0.1);
    assert_near(&live, "spike", 0.0, 0.0);
}

/// Samples are then further apart than the slow paths, and the allocations between are inferred.
#[test]
fn rare_sampling_has_no_bias() {
    let records = scratch();
    let options = ["profile", "--interval", "256K", "--records", text(records.path())];
    expect(&under(&options, &holders(), &["long-churn"]), 0, &[]);
    let total = mebibytes(records.path(), "total");
    for function in ["first_of_pair", "second_of_pair", "build_and_drop"] {
        assert_near(&total, function, 4096.0, 0.04);
    }
    assert_near(&total, "third_by_new", 2048.0, 0.06);
}

#[test]
fn a_killed_program_leaves_its_profile() {
    let outcome = under(&["profile"], &holders(), &["killed"]);
    expect(
        &outcome,
        128 + libc::SIGKILL,
        &["SIGKILL", "Held at the peak", &at("spike"), "Held when last recorded", &at("cache")],
    );
}

#[test]
fn a_running_service_gives_a_snapshot() {
    let directory = scratch();
    let run = || holders().run().arg("wait").current_dir(directory.path());
    let service = Waiting::start(run().env("TIDEMALLOC_PROFILE", "on"));
    let outcome = tidemalloc(&["profile", "--pid", &service.pid()]).outcome();
    expect(&outcome, 0, &["Held at the peak", &at("spike"), "Held now", &at("cache")]);
    let plain = Waiting::start(run());
    expect_refusal(
        &tidemalloc(&["profile", "--pid", &plain.pid()]).outcome(),
        "TIDEMALLOC_PROFILE=on",
    );
}

#[test]
fn the_program_can_start_and_stop_the_profile() {
    let directory = scratch();
    let record = directory.path().join("saved.tide");
    holders().run().arg("switched").arg(&record).current_dir(directory.path()).succeeds();
    let total = mebibytes(&record, "total");
    assert_near(&total, "fill_cache", 34.0, 0.12);
    assert_near(&total, "load_rows", 0.0, 0.0);
    assert_near(&total, "spike", 0.0, 0.0);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn reaching_the_limit_saves_a_profile() {
    expect(
        &under(&["profile"], &holders(), &["limit"]),
        0,
        &["Held at the memory limit", &at("hog")],
    );
}

#[test]
fn exports_are_private_and_keep_text_as_text() {
    let directory = scratch();
    let [graph, pprof, link] =
        ["heap.svg", "heap.pb.gz", "link.svg"].map(|name| directory.path().join(name));
    let options = [
        "profile",
        "--exact",
        "--flame-graph",
        text(&graph),
        "--pprof",
        text(&pprof),
        "--records",
        text(directory.path()),
    ];
    expect(&under(&options, &holders(), &["<script>"]), 0, &["wrote", "wrote"]);
    let drawing = fs::read_to_string(&graph).unwrap();
    assert!(drawing.contains("<title>spike (") && drawing.contains("&lt;script&gt;"));
    let mut profile = Vec::new();
    flate2::read::GzDecoder::new(fs::File::open(&pprof).unwrap())
        .read_to_end(&mut profile)
        .unwrap();
    assert!(
        ["inuse_space", "peak_space", "fill_cache"]
            .iter()
            .all(|name| String::from_utf8_lossy(&profile).contains(name))
    );
    // The first stack starts in the loader, but the first mapping must be the program's.
    let place = |name| String::from_utf8_lossy(&profile).find(name).unwrap();
    assert!(place("/holders-") < place("/ld-linux"));
    for file in fs::read_dir(directory.path()).unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    symlink(&pprof, &link).unwrap();
    expect_refusal(
        &under(&["profile", "--flame-graph", text(&link)], &holders(), &["exit"]),
        "it is a link",
    );
}

#[test]
fn bad_records_are_refused() {
    let directory = scratch();
    expect_refusal(&tidemalloc(&["report"]).arg(directory.path()).outcome(), "there is no record");
    under(&["profile", "--records", text(directory.path())], &holders(), &["exit"]);
    let path = fs::read_dir(directory.path()).unwrap().next().unwrap().unwrap().path();
    let good = fs::read(&path).unwrap();
    let newer = [&good[..8], &[99], &good[9..]].concat();
    for (bytes, message) in [
        (&b"text"[..], "not a tidemalloc record"),
        (&good[..200], "cut short"),
        (&newer, "version 99"),
    ] {
        fs::write(&path, bytes).unwrap();
        expect_refusal(&tidemalloc(&["report"]).arg(&path).outcome(), message);
    }
}

#[test]
fn bad_settings_are_named_and_the_program_runs() {
    for (name, value) in [
        ("TIDEMALLOC_PROFILE", "often"),
        ("TIDEMALLOC_CHECK", "2"),
        ("TIDEMALLOC_GUARD_ALIGN", "3"),
    ] {
        let outcome = holders().run().arg("exit").env(name, value).succeeds();
        assert!(outcome.stderr.contains(name) && outcome.stderr.lines().count() == 1, "{outcome}");
    }
    let homeless = holders()
        .run()
        .arg("exit")
        .env("TIDEMALLOC_PROFILE", "on")
        .env("TIDEMALLOC_RECORDS", "/dev/null/x");
    assert!(homeless.succeeds().stderr.contains("cannot write a record in \"/dev/null/x\""));
}
