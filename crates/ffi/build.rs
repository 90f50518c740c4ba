//! Link options of the shared library.

fn main() {
    // `nodelete`: threads keep pointers into the library after `dlclose`.
    // `defs`: a missing symbol fails the link instead of the user's program.
    for option in ["-soname,libtidemalloc.so.0", "-z,nodelete", "-z,defs"] {
        println!("cargo::rustc-link-arg-cdylib=-Wl,{option}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
