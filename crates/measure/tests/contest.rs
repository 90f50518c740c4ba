//! Contests between real processes.

use std::cell::RefCell;
use std::hint::black_box;
use std::process::Command;

use tidemalloc_measure::{Contest, Entrant, Failure, Provider, Run};

fn shell(script: &str) -> Entrant<'_> {
    let command = Box::new(move |_| {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    });
    Entrant { command, provider: Provider::Glibc, give_up_at: None }
}

fn contest(repeats: usize) -> Contest<'static, ()> {
    Contest { repeats, time_limit: Some(60), read_output: None, on_turn: &|_| {} }
}

fn alone(entrant: Entrant) -> Result<Vec<Run<()>>, Failure> {
    contest(1).run(&[entrant]).unwrap().remove(0)
}

#[test]
fn peak_rss_is_the_childs_own() {
    drop(black_box(vec![1u8; 128 << 20]));
    let peak = |script| alone(shell(script)).unwrap()[0].usage.peak_rss_mib();
    assert!((40.0..50.0).contains(&peak("dd if=/dev/zero of=/dev/null bs=40M count=1; true")));
    assert!(peak("true") < 10.0);
}

#[test]
fn a_library_that_does_not_serve_malloc_is_refused() {
    let entrant = Entrant {
        provider: Provider::Library("libm.so.6".into()),
        ..shell("LD_PRELOAD=libm.so.6 ls")
    };
    let failure = alone(entrant).unwrap_err().to_string();
    assert!(
        failure.starts_with("not active: malloc came from ") && failure.ends_with("libc.so.6"),
        "{failure}"
    );
}

#[test]
fn a_failure_carries_the_last_line_of_stderr() {
    let failure = alone(shell("echo one >&2; echo two >&2; exit 3")).unwrap_err();
    assert_eq!(failure.to_string(), "the command failed (exit status: 3): \"two\"");
}

#[test]
fn a_hang_is_ended() {
    let outcomes = Contest { time_limit: Some(1), ..contest(1) }.run(&[shell("exec sleep 100")]);
    assert!(outcomes.unwrap()[0].as_ref().unwrap_err().to_string().contains("SIGALRM"));
}

#[test]
fn rounds_are_shuffled_and_the_hopeless_run_once() {
    let turns = RefCell::new(Vec::new());
    let entrants =
        [shell("true"), shell("true"), Entrant { give_up_at: Some(1.0), ..shell("true") }];
    let contest = Contest { on_turn: &|index| turns.borrow_mut().push(index), ..contest(20) };
    let outcomes = contest.run(&entrants).unwrap();
    assert_eq!(Vec::from_iter(outcomes.iter().flatten().map(Vec::len)), [20, 20, 1]);
    let turns = turns.borrow();
    assert!(turns.chunks(3).all(|round| (0..3).all(|index| round.contains(&index))));
    assert!(turns.chunks(3).any(|round| round != &turns[..3]));
}
