//! Another Rust static library, with its own copy of the standard library.

#[unsafe(no_mangle)]
pub extern "C" fn other_survives_a_panic() -> bool {
    let fail = || std::panic::resume_unwind(Box::new("x".repeat(1000)));
    std::panic::catch_unwind::<_, ()>(fail).is_err()
}
