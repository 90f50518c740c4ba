# shellcheck shell=bash
# Installs what a script needs and the machine lacks. Source this file.

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# need_packages DEBIAN-PACKAGE...
need_packages() {
    local package missing=() as_root=()
    command -v dpkg-query >/dev/null || fail "this is not Debian or Ubuntu; it needs the equivalents of: $*"
    for package; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    ((EUID == 0)) || as_root=(sudo)
    {
        "${as_root[@]}" apt-get update -qq &&
            "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
                apt-get install -qq --yes --no-install-recommends "${missing[@]}"
    } >&2 || fail "cannot install ${missing[*]}"
}

# need_commands COMMAND[:DEBIAN-PACKAGE]...
# Accepts a command from anywhere on PATH. The package has the command's name unless given.
need_commands() {
    local pair packages=()
    for pair; do
        command -v "${pair%%:*}" >/dev/null || packages+=("${pair##*:}")
    done
    ((${#packages[@]} == 0)) || need_packages "${packages[@]}"
}

# Debian's own Rust is too old, so this one is the user's to install.
need_rust() {
    command -v cargo >/dev/null || fail "cargo is missing: install Rust 1.94 or later with rustup"
    need_commands cc:gcc nm:binutils
}
