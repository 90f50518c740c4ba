//! `scripts/install`, and linking against its tree without CMake.

use std::fs;

use tidemalloc_ctests::repository;

use crate::support::{Place, VERSION, ends, prints};

#[test]
fn destdir_holds_the_whole_tree() {
    let place = Place::new();
    let prefix = place.path("prefix");
    let install = place.slow(repository().join("scripts/install"));
    install.arg(&prefix).env("DESTDIR", "the stage").succeeds();
    assert!(!prefix.exists());

    let staged = place.path("the stage").join(prefix.strip_prefix("/").unwrap());
    for file in [
        "bin/tidemalloc",
        "include/tidemalloc.h",
        "lib/libtidemalloc.a",
        "lib/libtidemalloc-api.a",
        "lib/pkgconfig/tidemalloc.pc",
        "lib/cmake/tidemalloc/tidemalloc-config-version.cmake",
        "share/bash-completion/completions/tidemalloc",
        "share/doc/tidemalloc/LICENSE-MIT",
    ] {
        assert!(staged.join(file).is_file(), "{file} is missing");
    }
    let target = |link: &str| fs::read_link(staged.join("lib").join(link)).unwrap();
    assert_eq!(target("libtidemalloc.so").as_os_str(), "libtidemalloc.so.0");
    assert_eq!(target("libtidemalloc.so.0").as_os_str(), &*format!("libtidemalloc.so.{VERSION}"));
}

#[test]
fn mistakes_are_named() {
    let place = Place::new();
    let install = place.run(repository().join("scripts/install"));
    ends(install.clone(), 2, &["usage", "PREFIX"]);
    ends(install.clone().arg("--prefix=here"), 2, &["usage"]);
    ends(install.arg("here").env("CARGO", "/missing/cargo"), 1, &["cargo is missing"]);
}

#[test]
fn the_moved_command_finds_its_own_library() {
    let place = Place::new();
    place.install();
    place.compile_silent("silent", &[]);
    place.shell(r#"ln -s "moved tree/bin/tidemalloc" link"#).succeeds();
    prints(place.local("link").args(["run", "./silent"]), "active");
    ends(place.local("link").args(["run", "./link", "doctor", "./silent"]), 0, &["is active"]);
    ends(place.local("link").args(["run", "cat", "/proc/self/maps"]), 0, &["moved tree/lib"]);
}

#[test]
fn pkg_config_forces_the_link() {
    let place = Place::new();
    let libraries = place.install().join("lib");
    let shell = |line: &str| place.shell(line).env("PKG_CONFIG_PATH", libraries.join("pkgconfig"));
    prints(shell("pkg-config --modversion tidemalloc"), VERSION);
    for compiler in ["gcc", "clang"] {
        for (flag, query) in [("-flto", ""), ("-static", "--static")] {
            // pkg-config escapes spaces for a second reading, which make would give it.
            let link = format!(
                r#"eval "{compiler} -O2 -Wl,--as-needed {flag} programs/silent.c -o silent \
                    $(pkg-config {query} --cflags --libs tidemalloc)""#
            );
            shell(&link).succeeds();
            prints(place.local("silent").env("LD_LIBRARY_PATH", &libraries), "active");
        }
    }
}

#[test]
fn the_archive_links_beside_another_rust_library() {
    let place = Place::new();
    let tree = place.install();
    place
        .run("rustc")
        .args(["--edition=2024", "--crate-type=staticlib", "programs/other.rs"])
        .succeeds();
    let (ours, other) = (tree.join("lib/libtidemalloc.a"), place.path("libother.a"));
    for (compiler, archives) in [("gcc", [&ours, &other]), ("clang", [&other, &ours])] {
        let compile = place.run(compiler).args(["programs/beside-rust.c", "-o", "both", "-I"]);
        compile
            .arg(tree.join("include"))
            .args(archives)
            .args(["-lpthread", "-ldl", "-lm"])
            .succeeds();
        prints(place.local("both"), "active");
    }
}
