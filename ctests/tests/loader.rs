//! The ways in which a process comes by the library.

use tidemalloc_ctests::{Linkage, Program, Run, library, require};

#[test]
fn every_linkage_serves_malloc() {
    for linkage in Linkage::ACTIVE {
        Program::new("loader/hello.c").linkage(linkage).build().run().succeeds();
    }
}

#[test]
fn a_test_program_refuses_to_run_on_another_allocator() {
    let outcome = Program::new("loader/hello.c").build().run().env("LD_PRELOAD", "").outcome();
    assert!(outcome.stderr.contains("malloc is not tidemalloc's"), "{outcome}");
    assert!(!outcome.status.success(), "{outcome}");
}

#[test]
fn the_library_needs_only_libc() {
    let outcome = Run::new("readelf").arg("--dynamic").arg(&library().shared).succeeds();
    let needed: Vec<_> = outcome.stdout.lines().filter(|line| line.contains("(NEEDED)")).collect();
    assert!(needed.iter().any(|line| line.contains("[libc.")), "{outcome}");
    assert!(
        needed.iter().all(|line| line.contains("[libc.") || line.contains("[ld-")),
        "{outcome}"
    );
}

#[test]
fn the_library_can_be_loaded_and_closed() {
    // musl refuses to `dlopen` a library with initial-exec TLS.
    require!(Glibc);
    let program = Program::new("loader/dlopen-and-dlclose.c").linkage(Linkage::Absent).build();
    program.run().arg(&library().shared).succeeds();
    let plugin = Program::new("loader/plugin-with-own-copy.c").linkage(Linkage::Archive);
    program.run().arg(plugin.build_plugin()).succeeds();
}

#[test]
fn a_plugins_own_copy_starts_no_diagnostics_that_would_outlive_it() {
    require!(Glibc);
    let program = Program::new("loader/dlopen-and-dlclose.c").linkage(Linkage::Absent).build();
    let plugin = Program::new("loader/plugin-with-own-copy.c").linkage(Linkage::Archive);
    let plugin = plugin.flag("-Wl,-Bsymbolic").build_plugin();
    for option in ["STATS", "LEAKS", "GUARD_PAGES"] {
        let run = program.run().arg(&plugin).env(format!("TIDEMALLOC_{option}"), "on");
        assert_eq!(run.succeeds().stderr, "");
    }
}

#[test]
fn a_deep_bound_plugin_shares_blocks() {
    require!(Glibc);
    let plugin = Program::new("loader/deepbind-plugin.c").build_plugin();
    for linkage in [Linkage::Preloaded, Linkage::Shared, Linkage::Archive] {
        let host = Program::new("loader/deepbind-host.c").linkage(linkage).build();
        for binding in ["now", "lazy", "dlmopen"] {
            host.run().arg(&plugin).arg(binding).succeeds();
        }
    }
    let wrapping = Program::new("loader/deepbind-host.c").flag("-DWRAP_DLOPEN").build();
    wrapping.run().arg(&plugin).arg("now").succeeds();
}

#[test]
fn dlopen_searches_the_path_of_its_caller() {
    require!(Glibc);
    let plugin = Program::new("loader/deepbind-plugin.c").build_plugin();
    let path = format!("-Wl,--enable-new-dtags,-rpath,{}", plugin.parent().unwrap().display());
    let host = Program::new("loader/deepbind-host.c").flag(path).build();
    host.run().arg(plugin.file_name().unwrap()).arg("now").succeeds();
}

#[test]
fn dlopen_works_among_other_wrappers() {
    require!(Glibc, Native);
    let plugin = Program::new("loader/deepbind-plugin.c").build_plugin();
    let host = Program::new("loader/deepbind-host.c").build();
    let of_dlopen = Program::new("loader/dlopen-wrapper.c");
    for (wrapper, output) in [
        (Program::new("loader/dlsym-wrapper.c"), ""),
        (of_dlopen.clone().flag("-Wl,--hash-style=sysv"), "wrapped\n"),
        (of_dlopen, "wrapped\n"),
    ] {
        let wrapper = wrapper.linkage(Linkage::Absent).build_plugin();
        let (wrapper, ours) = (wrapper.display(), library().shared.display());
        for order in [format!("{wrapper} {ours}"), format!("{ours} {wrapper}")] {
            let run = host.run().env("LD_PRELOAD", &order).arg(&plugin).arg("now");
            assert_eq!(run.succeeds().stdout, output, "{order}");
        }
    }
}

#[test]
fn dlopen_works_where_libc_comes_first() {
    require!(Glibc);
    let program = Program::new("loader/dlopen-after-libc.c").linkage(Linkage::Absent);
    let directory = library().shared.parent().unwrap();
    let program = program.flag("-Wl,--no-as-needed,-ldl,-lc").flag(&library().shared).build();
    program.run().env("LD_LIBRARY_PATH", directory).succeeds();
}

#[test]
fn the_usual_code_comes_first() {
    let symbols = Run::new("nm").args(["--numeric-sort", "-C"]).arg(&library().shared).succeeds();
    let place = |name: &str| symbols.stdout.find(name).unwrap_or_else(|| panic!("no {name}"));
    let rare = place(" t tidemalloc::debug::").min(place(" T tide_arena_create"));
    for usual in [" T malloc\n", " T free\n", "::page_heap::", "::options::load"] {
        assert!(place(usual) < rare, "{usual} is among the rare code");
    }
}

#[test]
fn a_program_without_position_independence_is_served() {
    // There, the address of `malloc` is a stub in the program, which must not hide us from ourselves.
    let program = Program::new("loader/hello.c").flag("-fno-pic").flag("-no-pie");
    program.linkage(Linkage::Shared).build().run().succeeds();
}
