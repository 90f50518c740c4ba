//! `include/tidemalloc.h` must be what cbindgen makes of the sources. With `UPDATE_HEADER` set,
//! as `scripts/generate-header` does, the test writes it first.

use std::path::Path;
use std::{env, fs};

use cbindgen::{Builder, Config};

/// libc's headers declare the standard functions, except C23's sized frees.
fn belongs_in_header(name: &str) -> bool {
    name.starts_with("tide_")
        || name.starts_with("TIDE_")
        || ["free_sized", "free_aligned_sized"].contains(&name)
}

fn generate(package: &Path) -> Vec<u8> {
    let config = Config::from_file(package.join("cbindgen.toml")).unwrap();
    // The root crate is read for the types and constants that the exports mention.
    let builder = Builder::new()
        .with_config(config)
        .with_src(package.join("../ffi/src/lib.rs"))
        .with_src(package.join("../../src/lib.rs"));
    let everything = builder.clone().generate().unwrap();
    let functions = everything.functions.iter().map(|function| function.path.name());
    let constants = everything.constants.iter().map(|constant| constant.path.name());
    let globals = everything.globals.iter().map(|global| global.path.name());
    let unwanted =
        functions.chain(constants).chain(globals).filter(|name| !belongs_in_header(name));
    let mut header = Vec::new();
    unwanted.fold(builder, Builder::exclude_item).generate().unwrap().write(&mut header);
    header
}

#[test]
fn the_committed_header_is_current() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (path, fresh) = (package.join("../../include/tidemalloc.h"), generate(package));
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, &fresh).unwrap();
    }
    assert!(fs::read(path).unwrap() == fresh, "tidemalloc.h is stale: run scripts/generate-header");
}
