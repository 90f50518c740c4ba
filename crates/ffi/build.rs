//! Link options of the shared library.

fn main() {
    // `nodelete`: threads keep pointers into the library after `dlclose`.
    // `defs`: a missing symbol fails the link instead of the user's program.
    // `noseparate-code`: one mapping fewer, and the fault on the headers maps the first code too.
    for option in ["-soname,libtidemalloc.so.0", "-z,nodelete", "-z,defs", "-z,noseparate-code"] {
        println!("cargo::rustc-link-arg-cdylib=-Wl,{option}");
    }
    // The script adds to GNU ld's own.
    for argument in ["-fuse-ld=bfd", "-T", concat!(env!("CARGO_MANIFEST_DIR"), "/layout.ld")] {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
    println!("cargo::rerun-if-changed=layout.ld");
    println!("cargo::rerun-if-changed=build.rs");
}
