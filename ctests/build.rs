//! Records the target, which the `cc` crate otherwise learns only inside a build script.

fn main() {
    println!("cargo::rustc-env=HOST_TRIPLE={}", std::env::var("TARGET").unwrap());
    println!("cargo::rerun-if-changed=build.rs");
}
