//! Resident memory follows live memory. These tests count pages; none measures time.

use std::{fs, thread};

use tidemalloc_ctests::{Program, Run, cases, combinations, library, repository, require, scratch};

/// Least and greatest block size.
const TINY: &str = "16 64";
const SMALL: &str = "16 1024";
const MEDIUM: &str = "1025 131071";
const LARGE: &str = "131072 1048576";
const RANGES: &[&str] = &[SMALL, MEDIUM, LARGE];

const ONE_OF_EACH_RANGE: &[&str] = &["512", "20000", "500000"];
const SURVIVAL: &[&str] = &["20", "1024"];
const ORDERS: &[&str] = &["ordered", "random"];
const OWNERS: &[&str] = &["own", "sleeping", "exited"];
const HUGE_PAGES: &[&str] = &["allowed", "disabled"];

fn bursts(mebibytes: &str, ranges: &[&str], owners: &[&str]) -> Vec<String> {
    combinations(&[&[mebibytes], SURVIVAL, ranges, ORDERS, owners, &["1"]])
}

/// Each range, survival rate, order and owner appears, but not every combination.
fn sampled_bursts(mebibytes: u32, repeats: u32) -> [String; 6] {
    [
        (20, SMALL, "random own"),
        (1024, SMALL, "ordered sleeping"),
        (20, MEDIUM, "ordered exited"),
        (1024, MEDIUM, "random own"),
        (20, LARGE, "random sleeping"),
        (1024, LARGE, "ordered own"),
    ]
    .map(|(one_in, range, how)| format!("{mebibytes} {one_in} {range} {how} {repeats}"))
}

cases! {
    after_a_burst_of_32_mib: "memory/burst.c", needs Native,
        with bursts("32", &[TINY, SMALL, "1024 1024", "1025 4096", MEDIUM, LARGE], OWNERS);
    after_a_burst_of_192_mib: "memory/burst.c", needs Native,
        with bursts("192", RANGES, &["own", "sleeping"]);
    after_a_burst_of_2_gib: "memory/burst.c", needs Native, with sampled_bursts(2048, 1);
    idle_threads_give_way: "memory/idle-threads-give-way.c", needs Native,
        with combinations(&[ONE_OF_EACH_RANGE, &["sleeps", "exits"], &["worker 1", "main 1", "worker 3"]]);
    reused_buffers_give_way: "memory/reused-buffers-give-way.c", needs Native;
    holes_serve_a_new_size: "memory/holes-serve-a-new-size.c", needs Native;
    sizes_give_way: "memory/sizes-give-way.c", needs Native,
        with combinations(&[
            ONE_OF_EACH_RANGE,
            &["96 16", "5000 16", "1000000 16", "192 64", "8000 4096", "1048576 65536"],
        ]);
    many_threads_stay_small: "memory/many-threads-stay-small.c", needs Native,
        with ["powers", "classes"];
    a_thread_is_small_again_after_a_job: "memory/many-threads-stay-small.c", needs Native,
        with ["job"];
    small_loops_do_not_refault: "memory/steady-loops-do-not-refault.c", needs Native,
        with combinations(&[&["1", "4", "32"], &["64", "1024", "65536", "262144", "0"], HUGE_PAGES]);
    big_loops_do_not_refault: "memory/steady-loops-do-not-refault.c", needs Native,
        with combinations(&[&["256"], &["512", "20000", "1048576", "0"], HUGE_PAGES]);
    a_stopped_loop_lets_go_on_a_trim: "memory/stopped-loop-lets-go.c", needs Native,
        with combinations(&[ONE_OF_EACH_RANGE, &["0"]]);
    short_threads_fill_their_slabs: "memory/short-threads-fill-their-slabs.c";
    successors_do_not_refault: "memory/successors-do-not-refault.c", needs Native,
        with ["1025 2048", "1025 16384"];
    trim_reaches_cached_blocks: "memory/trim-reaches-cached-blocks.c", needs Native;
    trim_reaches_all_threads: "memory/trim-reaches-all-threads.c", needs Native,
        with ["64", "1000", "2048", "100000", "200000"];
    no_unwanted_huge_pages: "memory/no-unwanted-huge-pages.c", needs Native,
        with combinations(&[ONE_OF_EACH_RANGE, &["1", "128"]]);
}

/// For runs that spend most of their time asleep.
fn side_by_side(source: &str, lists: &[String]) {
    let program = Program::new(source).build();
    thread::scope(|scope| {
        for list in lists {
            scope.spawn(|| program.succeeds_with_each([list.as_str()]));
        }
    });
}

#[test]
fn after_several_bursts() {
    require!(Native);
    side_by_side("memory/burst.c", &sampled_bursts(64, 8));
}

#[test]
fn sleeping_owners_keep_little() {
    require!(Native);
    let sizes = ["16 1024", "1025 8192", "16 100000"];
    side_by_side("memory/sleeping-owners.c", &combinations(&[&["48"], &sizes, &["0", "4"]]));
}

#[test]
fn sleeping_threads_let_go_of_what_they_were_reusing() {
    require!(Native);
    let sizes = ["16 1024", "2000 9000"];
    side_by_side("memory/churners-let-go.c", &combinations(&[&["256", "1024"], &sizes]));
}

#[test]
fn a_stopped_loop_lets_go_after_a_little_activity() {
    require!(Native);
    side_by_side(
        "memory/stopped-loop-lets-go.c",
        &combinations(&[ONE_OF_EACH_RANGE, &["48", "3000"]]),
    );
}

#[test]
fn ls_stays_small() {
    require!(Host);
    let probe = Program::new("memory/exit-probe.c").build_plugin();
    let directory = scratch();
    let file = directory.path().join("figures");
    let measure = |preload: String| -> [u64; 3] {
        let run = Run::new("ls").arg("-l").arg(repository());
        run.env("LD_PRELOAD", preload).env("PROBE_FILE", &file).succeeds();
        let text = fs::read_to_string(&file).unwrap();
        let figures: Vec<_> = text.split_whitespace().map(|word| word.parse().unwrap()).collect();
        figures.try_into().unwrap()
    };
    let [on_glibc, _, active_before] = measure(probe.display().to_string());
    let [ours, huge, active] =
        measure(format!("{}:{}", library().shared.display(), probe.display()));
    assert_eq!((active_before, active), (0, 1), "the wrong allocator was measured");
    assert!(ours <= on_glibc + (256 << 10), "{ours} anonymous bytes, against {on_glibc} on glibc");
    assert_eq!(huge, 0, "bytes in huge pages");
}
