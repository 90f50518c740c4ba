//! Programs in which Valgrind finds no error and no definite leak.

use super::*;

const PROGRAMS: [&[&str]; 4] = [
    &[
        "python3",
        "-c",
        "import json, threading; t = threading.Thread(target=lambda: print(len(json.dumps(list(map(str, range(5000))))))); t.start(); t.join()",
    ],
    &[
        "sqlite3",
        ":memory:",
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000) select length(group_concat(i)) from n",
    ],
    &["cmake", "--help-command", "project"],
    &["git", "--version"],
];

#[test]
fn they_pass_in_every_mode_with_the_same_output() {
    // The command of this name may be a script that starts dozens of processes.
    let python =
        Run::new("python3").args(["-c", "import sys; print(sys.executable)"]).succeeds().stdout;
    for mut words in PROGRAMS.map(<[&str]>::to_vec) {
        if words[0] == "python3" {
            words[0] = python.trim_end();
        }
        let expected = Run::new(words[0]).args(&words[1..]).succeeds().stdout;
        for options in [&["check"][..], &["check", "--guard-pages"], &["leaks"], &["profile"]] {
            let outcome =
                tidemalloc(options).arg("--").args(&words).env("PYTHONMALLOC", "malloc").succeeds();
            assert_eq!(outcome.stdout, expected, "{outcome}");
        }
    }
}
