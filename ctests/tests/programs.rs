//! Real programs give the same results preloaded as on glibc.

use std::fs;

use tidemalloc_ctests::{Program, Run, library, repository, require, scratch};

/// Runs a shell command on each allocator, in an empty directory, with `$INPUTS` naming
/// `ctests/programs`. tidemalloc must have served a process whose name begins with `process`.
fn same_results(process: &str, command: &str) {
    require!(Host);
    let work = scratch();
    let (directory, witnesses) = (work.path().join("run"), work.path().join("witnesses"));
    let shell = Run::new("sh").args(["-ec", command]).current_dir(&directory);
    let shell = shell.env("INPUTS", repository().join("ctests/programs"));
    let witness = Program::new("programs/witness.c").build_plugin();
    let preload = format!("{}:{}", library().shared.display(), witness.display());
    let preloaded = shell.clone().env("LD_PRELOAD", preload).env("WITNESS_FILE", &witnesses);

    let [expected, actual] = [shell, preloaded].map(|run| {
        fs::create_dir(&directory).unwrap();
        let outcome = run.succeeds();
        fs::remove_dir_all(&directory).unwrap();
        outcome
    });
    assert!(!expected.stdout.is_empty(), "{expected}");
    assert_eq!((actual.stdout, actual.stderr), (expected.stdout, expected.stderr));
    let served = fs::read_to_string(witnesses).unwrap();
    assert!(served.lines().any(|name| name.starts_with(process)), "served only:\n{served}");
}

#[test]
fn python() {
    same_results("python", r#"PYTHONMALLOC=malloc python3 "$INPUTS/work.py""#);
}

#[test]
fn perl() {
    same_results("perl", r#"perl "$INPUTS/work.pl""#);
}

#[test]
fn git() {
    same_results("git", r#"sh "$INPUTS/history.sh""#);
}

#[test]
fn gcc() {
    let command = r#"gcc -O2 -D_GNU_SOURCE -I"$INPUTS/../include" -I"$INPUTS/../../include" \
        -S -o - "$INPUTS/../structure/shadow-model.c""#;
    same_results("cc1", command);
}

#[test]
fn gxx() {
    same_results("cc1plus", r#"g++ -O2 "$INPUTS/containers.cpp"; cksum a.out; ./a.out"#);
}

#[test]
fn sqlite() {
    same_results("sqlite3", r#"sqlite3 -bail < "$INPUTS/work.sql""#);
}

#[test]
fn node() {
    same_results("node", r#"node "$INPUTS/work.js""#);
}

#[test]
fn java() {
    same_results("java", r#"java "$INPUTS/Work.java""#);
}

#[test]
fn cargo_build() {
    let command = r#"mkdir src
        printf '[package]\nname = "sample"\nedition = "2021"\n[workspace]\n' > Cargo.toml
        echo 'fn main() { println!("{:?}", std::collections::BTreeSet::from([3, 1, 2])); }' > src/main.rs
        cargo build --quiet --release --offline --target-dir out
        cksum out/release/sample
        out/release/sample"#;
    same_results("cargo", command);
}
