# shellcheck shell=bash
# shellcheck disable=SC2034 # The scripts that source this file use its variables.
# What the scripts that build releases share. They honour:
#   CARGO               the cargo to run
#   CARGO_TARGET_DIR    where to build
#   TIDE_SYSROOT        an older glibc to link against

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=scripts/lib/setup.sh
source "$repository/scripts/lib/setup.sh"

cargo=${CARGO:-cargo}
command -v "$cargo" >/dev/null || fail "cargo is missing: install Rust 1.94 or later with rustup"
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$repository/Cargo.toml")
machine=$(uname -m)
# The oldest that the packages run on.
glibc=2.28
# Apart from cargo's usual output, because features and link options differ.
build_directory=$(realpath -m "${CARGO_TARGET_DIR:-$repository/target}")/dist

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

usage() {
    echo "usage: $0 $1" >&2
    exit 2
}

# lock NAME: waits for other runs, which could replace a product between its build and its copy.
lock() {
    mkdir -p "$build_directory"
    exec 9>"$build_directory/$1.lock"
    flock 9
}

# build NAME CARGO-ARGUMENTS...: builds one package in $build_directory/NAME.
build() {
    local options=("-Clink-arg=-Wl,--build-id")
    if [[ ${TIDE_SYSROOT:-} ]]; then
        # The compiler looks beside itself before it looks in the sysroot, hence -B and -L.
        options+=("-Clink-arg=--sysroot=$TIDE_SYSROOT" "-Clink-arg=-B$TIDE_SYSROOT/usr/lib64"
            "-Lnative=$TIDE_SYSROOT/usr/lib64" "-Lnative=$TIDE_SYSROOT/lib64")
    fi
    "$cargo" rustc --locked --manifest-path "$repository/Cargo.toml" \
        --target-dir "$build_directory/$1" "${@:2}" -- "${options[@]}"
}

# conda_environment NAME PACKAGE...: installs conda-forge packages once and prints their prefix.
conda_environment() {
    local prefix=$build_directory/$1
    if [[ ! -e $prefix/complete ]]; then
        command -v micromamba >/dev/null || fail "micromamba is needed to fetch ${*:2} from conda-forge"
        rm -rf "$prefix"
        micromamba create --quiet --yes --no-deps --prefix "$prefix" --override-channels \
            --channel conda-forge "${@:2}" >&2 || fail "cannot fetch ${*:2} from conda-forge"
        touch "$prefix/complete"
    fi
    echo "$prefix"
}

# Prints the path of a sysroot with the oldest glibc.
oldest_glibc() {
    local prefix sysroot
    prefix=$(conda_environment "glibc-$glibc" "sysroot_linux-${machine#x86_}=$glibc" libgcc) || exit
    sysroot=$prefix/$machine-conda-linux-gnu/sysroot
    # The command needs libgcc_s, and the host's needs the host's glibc.
    ln -sfr "$prefix/lib/libgcc_s.so.1" "$sysroot/lib64/libgcc_s.so.1"
    echo "$sysroot"
}
