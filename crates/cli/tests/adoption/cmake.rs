//! The CMake targets, by `find_package`, `add_subdirectory` and `FetchContent`.

use tidemalloc_ctests::{Run, repository};

use crate::support::{Place, VERSION, ends, prints, text};

const GCC: [&str; 2] = ["-DCMAKE_C_COMPILER=gcc", "-DCMAKE_CXX_COMPILER=g++"];
const CLANG: [&str; 2] = ["-DCMAKE_C_COMPILER=clang", "-DCMAKE_CXX_COMPILER=clang++"];

fn configure(place: &Place, project: &str) -> Run {
    let prefix = format!("-DCMAKE_PREFIX_PATH={}", place.path("moved tree").display());
    place.run("cmake").args(["-Werror=dev", "-S", project, "-B", "the build", &prefix])
}

fn build(place: &Place, targets: &[&str]) {
    place.slow("cmake").args(["--build", "the build", "--target"]).args(targets).succeeds();
}

fn built(place: &Place, name: &str) -> Run {
    place.local(&format!("the build/{name}"))
}

fn doctor(place: &Place, name: &str) -> Run {
    place.local("moved tree/bin/tidemalloc").args(["doctor", &format!("the build/{name}")])
}

fn every_link_works(compilers: [&str; 2]) {
    let place = Place::new();
    place.install();
    configure(&place, "programs").args(compilers).succeeds();
    build(&place, &["all"]);

    let is_active = |name: &str, arguments: &[&str]| {
        prints(built(&place, name).args(arguments), "active");
        ends(doctor(&place, name), 0, &["is active"]);
        let segments = place.run("readelf").args(["-lW", &format!("the build/{name}")]).succeeds();
        assert!(!segments.stdout.contains("RWE"), "the stack is executable: {segments}");
    };
    is_active("all-silent-static", &[]);
    is_active("all-pie-static", &[]);
    is_active("all-busy-static", &["refuse"]);
    for kind in ["shared", "static"] {
        for name in ["silent", "lto", "through-archive", "PUBLIC"] {
            is_active(&format!("{name}-{kind}"), &[]);
        }
        for name in ["busy", "busy-lto", "static-runtime"] {
            is_active(&format!("{name}-{kind}"), &["refuse"]);
        }

        let private = format!("PRIVATE-{kind}");
        prints(built(&place, &private), "inactive");
        ends(doctor(&place, &private), 1, &["glibc", "liblibrary-PRIVATE", "executable itself"]);

        // Older sanitizer runtimes cannot cope with the address randomisation of newer kernels.
        let sanitized =
            |name| place.run("setarch").args(["-R", &format!("the build/{name}-{kind}")]);
        prints(sanitized("asan"), "inactive");
        prints(sanitized("tsan"), "inactive");
        ends(sanitized("asan").arg("overflow"), 1, &["heap-buffer-overflow"]);
        ends(doctor(&place, &format!("asan-{kind}")), 1, &["uses AddressSanitizer"]);

        let program = format!("the build/busy-{kind}");
        let valgrind = place.run("valgrind").args(["-q", "--error-exitcode=9", &program]);
        prints(valgrind.clone(), "inactive");
        ends(valgrind.clone().arg("overflow"), 9, &["Invalid write"]);
        place.run("strip").arg(&program).succeeds();
        prints(valgrind, "inactive");
    }
}

#[test]
fn every_link_works_with_gcc() {
    every_link_works(GCC);
}

#[test]
fn every_link_works_with_clang() {
    every_link_works(CLANG);
}

#[test]
fn one_option_turns_the_replacement_off() {
    let place = Place::new();
    place.install();
    configure(&place, "programs").arg("-DTIDEMALLOC_REPLACE_MALLOC=OFF").succeeds();
    let programs = ["busy-shared", "busy-static", "all-busy-static"];
    build(&place, &programs);
    for name in programs {
        prints(built(&place, name).arg("refuse"), "inactive");
        ends(doctor(&place, name), 1, &["TIDEMALLOC_REPLACE_MALLOC"]);
    }
}

#[test]
fn the_example_runs() {
    let place = Place::new();
    place.install();
    place.copy("examples/cmake", "example");
    configure(&place, "example").arg("-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror").succeeds();
    build(&place, &["all"]);
    let expected = format!("4 distinct words\ntidemalloc {VERSION} is active");
    prints(place.shell("echo to be or not to be | 'the build/word-count'"), &expected);
}

#[test]
fn only_compatible_versions_are_found() {
    let place = Place::new();
    place.install();
    let wanting = |version: &str| configure(&place, "programs").arg(format!("-DWANTED={version}"));
    for version in [&format!("{VERSION};EXACT"), "0.0.1...99"] {
        wanting(version).succeeds();
    }
    for version in ["99", "0.0.1", &format!("0.0.1...<{VERSION}")] {
        ends(wanting(version), 1, &[&format!("version: {VERSION}")]);
    }
}

fn builds_from_source(place: &Place, route: &str, source: &str, compilers: [&str; 2]) {
    let choice = [format!("-DROUTE={route}"), format!("-DSOURCE={source}")];
    configure(place, "programs").args(choice).args(compilers).succeeds();
    let programs = ["silent-static", "silent-shared", "busy-static", "busy-shared"];
    build(place, &programs);
    for name in programs {
        prints(built(place, name), "active");
    }
}

#[test]
fn add_subdirectory_builds_the_libraries() {
    let place = Place::new();
    place.snapshot("the source");
    builds_from_source(&place, "subdirectory", text(&place.path("the source")), CLANG);
    prints(place.shell("git -C 'the source' status --short --ignored"), "");
}

#[test]
fn fetch_content_builds_the_libraries() {
    let place = Place::new();
    builds_from_source(&place, "fetch", &place.snapshot("source"), GCC);
}

#[test]
fn a_missing_cargo_is_named() {
    let place = Place::new();
    let source = format!("-DSOURCE={}", repository().display());
    let run = configure(&place, "programs").args(["-DROUTE=subdirectory", &source]);
    ends(run.arg("-DTIDEMALLOC_CARGO=/missing/cargo"), 1, &["cargo was not found", "rustup"]);
}
