//! `scripts/package`: what it builds runs on a real glibc 2.28.

use tidemalloc_ctests::repository;

use crate::support::{Place, VERSION, ends, prints};

#[test]
fn packages_work_on_old_and_new_glibc() {
    let place = Place::new();
    place.slow(repository().join("scripts/package")).arg("the packages").succeeds();
    let unpack = r#"for file in 'the packages'/*.tar.gz; do tar -xf "$file"; done
        mv tidemalloc-*-linux-* tarball
        for file in 'the packages'/*.deb; do dpkg-deb --extract "$file" deb; done
        diff -r --no-dereference tarball deb/usr"#;
    place.shell(unpack).succeeds();
    let control = place.shell("dpkg-deb --field 'the packages'/tidemalloc_*.deb");
    ends(control, 0, &[&format!("Version: {VERSION}"), "libc6 (>= 2.28)"]);

    place.compile_silent("silent", &[]);
    prints(place.local("tarball/bin/tidemalloc").args(["run", "./silent"]), "active");

    // The first x86-64 processor, on which any later instruction faults.
    if cfg!(target_arch = "x86_64") {
        let link = ["-static", "-pthread", "-Itarball/include", "tarball/lib/libtidemalloc.a"];
        place.run("c++").args(["programs/busy.cpp", "-o", "busy"]).args(link).succeeds();
        let outcome = place.run("qemu-x86_64").args(["-cpu", "Opteron_G1,-pni", "busy"]).succeeds();
        assert_eq!(outcome.stdout, "active\n");
    }

    // The library has no line numbers of its own, and a debugger finds them in the other package.
    let gdb = |directory: &str| {
        let setting = format!("set debug-file-directory {}", place.path(directory).display());
        let query = ["-ex", "info line tide_is_active", "tarball/lib/libtidemalloc.so"];
        place.run("gdb").args(["-nx", "-batch", "-iex", &setting]).args(query)
    };
    ends(gdb("nowhere"), 0, &["No line number"]);
    ends(gdb("deb/usr/lib/debug"), 0, &[".rs\""]);

    let old_glibc = r#"source "$1/scripts/lib/build.sh"
        old=$(oldest_glibc)
        compile() { cc --sysroot="$old" -B"$old/usr/lib64" -L"$old/usr/lib64" -pthread "$@"; }
        start() { "$old"/lib64/ld-2.28.so --library-path "$old/lib64:$PWD/tarball/lib" "$@"; }
        compile programs/silent.c -o plain
        compile programs/silent.c -o archived -Wl,-u,malloc tarball/lib/libtidemalloc.a -ldl
        start ./plain
        LD_BIND_NOW=1 LD_PRELOAD=libtidemalloc.so.0 start ./plain
        start ./archived
        LD_BIND_NOW=1 start tarball/bin/tidemalloc --version"#;
    let expected = format!("absent\nactive\nactive\ntidemalloc {VERSION}");
    prints(place.shell(old_glibc).arg(repository()), &expected);
}
