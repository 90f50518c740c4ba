//! C++'s `operator new` and `operator delete`, under each runtime and linkage.

use std::path::PathBuf;

use tidemalloc_ctests::{Linkage, Program, require};

const OUT_OF_MEMORY: &str = "operators/new-handler-then-bad-alloc.cpp";
const PROGRAMS: [&str; 5] = [
    "operators/every-form.cpp",
    OUT_OF_MEMORY,
    "operators/handler-makes-room.cpp",
    "operators/partial-new-replacement.cpp",
    "operators/array-only-replacement.cpp",
];

fn all_pass(linkages: &[Linkage], runtime: impl Fn(Program) -> Program) {
    for &linkage in linkages {
        for source in PROGRAMS {
            runtime(Program::new(source)).linkage(linkage).build().run().succeeds();
        }
    }
}

fn host_runs(scope: &str, plugins: &[&PathBuf]) {
    Program::new("operators/plugin-host.c").build().run().arg(scope).args(plugins).succeeds();
}

fn static_runtime(program: Program) -> Program {
    program.flag("-static-libstdc++")
}

#[test]
fn under_libstdcxx() {
    require!(Cxx);
    all_pass(&Linkage::ACTIVE, |program| program);
}

#[test]
fn under_static_libstdcxx() {
    require!(Cxx);
    all_pass(&[Linkage::Preloaded, Linkage::Shared, Linkage::Archive], static_runtime);
}

#[test]
fn under_libcxx() {
    require!(Host);
    all_pass(&[Linkage::Preloaded, Linkage::Archive], Program::libcxx);
}

#[test]
fn under_static_libcxx() {
    require!(Host);
    all_pass(&[Linkage::Shared], |program| static_runtime(program.libcxx()));
}

#[test]
fn in_a_plugin_that_a_c_program_loads() {
    require!(Cxx);
    for program in [Program::new(OUT_OF_MEMORY), static_runtime(Program::new(OUT_OF_MEMORY))] {
        let plugin = program.build_plugin();
        host_runs("local", &[&plugin]);
        host_runs("global", &[&plugin]);
    }
}

#[test]
fn in_plugins_of_both_runtimes_at_once() {
    require!(Host);
    let gnu = Program::new(OUT_OF_MEMORY).build_plugin();
    let llvm = Program::new(OUT_OF_MEMORY).libcxx().build_plugin();
    host_runs("local", &[&llvm]);
    // The other order crashes on any allocator: libgcc_s binds to LLVM's unwinder.
    host_runs("local", &[&gnu, &llvm]);
}
