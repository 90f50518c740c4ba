use tidemalloc_ctests::scratch;

use super::*;

fn leaks(options: &[&str], arguments: &[&str]) -> Outcome {
    under(&[&["leaks"], options].concat(), &program("leaks.c").build(), arguments)
}

fn at(name: &str) -> String {
    marked("leaks.c", name)
}

#[test]
fn a_single_leak_is_found_in_every_size_range() {
    for (size, shown) in
        [("0", "0 B"), ("100", "100 B"), ("4096", "4.0 KiB"), ("1048576", "1.0 MiB")]
    {
        let total = format!("Unreachable: {shown} in 1 block");
        expect(&leaks(&[], &["one", size]), 1, &[&total, "lose at ", &at("lose"), "main at "]);
    }
}

#[test]
fn empty_aligned_blocks_are_told_from_their_neighbours() {
    expect(&leaks(&[], &["empty"]), 1, &["Unreachable: 3.1 KiB in 200 blocks"]);
}

#[test]
fn a_lost_structure_is_one_leak() {
    expect(
        &leaks(&[], &["list"]),
        1,
        &["48 B in 1 block, holding 432 B in 9 blocks more", &at("head")],
    );
    expect(&leaks(&[], &["cycle"]), 1, &["Unreachable: 480 B in 10 blocks"]);
}

#[test]
fn an_ended_thread_hides_no_leak() {
    expect(&leaks(&[], &["thread"]), 1, &["Unreachable: 333 B in 1 block", "lose_on_thread"]);
    expect(&leaks(&[], &["after-main"]), 1, &["Unreachable: 777 B in 1 block", "lose_after_main"]);
}

#[test]
fn reachable_blocks_are_no_leaks_and_the_status_is_the_programs() {
    for _ in 0..5 {
        expect(&leaks(&[], &["reachable"]), 0, &["no leaks", "not freed but reachable"]);
    }
    let listed = leaks(&["--reachable", "--top", "50"], &["reachable", "7"]);
    expect(
        &listed,
        7,
        &["Reachable: ", "700 B in 1 block", "juggle", "500 B in 1 block", "hold_forever"],
    );
}

#[test]
fn unloaded_plugins_keep_their_names() {
    let plugin = |name, size| {
        program("plugin.c").flag(format!("-DNAME={name}")).flag(format!("-DSIZE={size}"))
    };
    let (first, second) =
        (plugin("in_alpha", 900).build_plugin(), plugin("in_gamma", 800).build_plugin());
    let outcome = leaks(&[], &["plugins", text(&first), text(&second)]);
    expect(&outcome, 1, &["900 B in 1 block", "in_alpha at ", "800 B in 1 block", "in_gamma at "]);
}

#[test]
fn each_process_reports_apart() {
    let outcome = leaks(&[], &["family"]);
    for pieces in [
        &["no leaks in"][..],
        &["family) at exit", "Unreachable: 444 B in 1"],
        &["one 555)", "Unreachable: 555 B in 1"],
    ] {
        expect(&outcome, 1, pieces);
    }
}

#[test]
fn checkpoints_bound_the_search() {
    let pieces = [
        "no leaks",
        "since checkpoint 1",
        "leaks in",
        "since checkpoint 1",
        "Unreachable: 444 B in 2 blocks",
    ];
    expect(&leaks(&[], &["checkpoints"]), 1, &pieces);
    let untracked = program("leaks.c").build().run().arg("untracked").succeeds();
    assert!(untracked.stderr.contains("TIDEMALLOC_LEAKS"), "{untracked}");
}

#[test]
fn exit_from_a_signal_handler_does_not_hang() {
    let (executable, directory) = (program("leaks.c").build(), scratch());
    for round in 0..60 {
        let run = executable.run().arg("exit-in-handler").current_dir(directory.path());
        let run = run.args((round % 2 == 0).then_some("threaded"));
        run.env("TIDEMALLOC_LEAKS", "on").succeeds();
    }
}

#[test]
fn a_program_that_was_not_searched_does_not_pass() {
    expect(
        &leaks(&["--reachable"], &["abrupt"]),
        2,
        &["no verdict", "666 B in 1 block", "not searched"],
    );
}

#[test]
fn suppressions_hide_a_leak_and_what_it_holds() {
    let directory = scratch();
    let file = directory.path().join("known.txt");
    fs::write(&file, "# Known.\r\nleak:^lose_l*t$\r\n").unwrap();
    let options = ["--suppressions", text(&file)];
    expect(&leaks(&options, &["list"]), 0, &["no leaks", "480 B in 10 blocks suppressed"]);
    expect(&leaks(&options, &["one", "10"]), 1, &["Unreachable: 10 B"]);
    fs::write(&file, "leak:a\nlose\n").unwrap();
    expect_refusal(&leaks(&options, &["list"]), "line 2 is \"lose\"");
}

#[test]
fn a_stripped_program_gives_module_and_offset() {
    let stripped = program("leaks.c").flag("-s").build();
    let place = format!("1 block\n      {}+0x", text(stripped.path.file_name().unwrap()));
    expect(&under(&["leaks"], &stripped, &["one", "10"]), 1, &[&place]);
}

#[test]
fn a_rust_symbol_supplies_the_path_that_debug_information_lacks() {
    let directory = scratch();
    let renamed = directory.path().join("renamed");
    let objcopy = Run::new("objcopy").arg("--redefine-sym=lose=_RNvC4demo4lose");
    objcopy.arg(&program("leaks.c").build().path).arg(&renamed).succeeds();
    let outcome = tidemalloc(&["leaks", "--", text(&renamed), "one", "10"]).outcome();
    expect(&outcome, 1, &["demo::lose at ", &at("lose")]);
}
