//! The tightest memory limit among the control groups above this process.

use super::values;
use crate::sys::os;
use crate::sys::report::Text;
use crate::tuning::MIB;
use core::ffi::CStr;

type Path = Text<1024>;

/// What the heap may commit under that limit, if there is one.
#[cold]
pub fn heap_limit() -> Option<usize> {
    tightest(c"/proc/self/cgroup", c"/proc/self/mountinfo").map(less_headroom)
}

/// Leaves a tenth, and at least 16 MiB, for stacks, code, page tables and our own metadata.
fn less_headroom(limit: usize) -> usize {
    (limit - (limit / 10).max(16 * MIB).min(limit / 2)).max(1)
}

fn tightest(membership: &CStr, mounts: &CStr) -> Option<usize> {
    let mut buffer = [0; 1024];
    let has_memory = |list: &[u8]| list.split(|&byte| byte == b',').any(|name| name == b"memory");
    // Lines read `ID:CONTROLLERS:GROUP`. Version 1 names the controller, version 2 none.
    let (mut group, mut legacy) = (Path::new(), false);
    os::read_lines(membership, &mut buffer, |line| {
        let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
        if let (Some(controllers), Some(path)) = (fields.next(), fields.next())
            && (has_memory(controllers) || (controllers.is_empty() && !legacy))
        {
            legacy = !controllers.is_empty();
            group.truncate(0);
            group.push(path);
        }
    });
    // Lines read `ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS`.
    let mut limit = None;
    os::read_lines(mounts, &mut buffer, |line| {
        let mut fields = line.split(|&byte| byte == b' ').skip(3);
        let (Some(root), Some(point)) = (fields.next(), fields.next()) else { return };
        let mut about = fields.skip_while(|field| *field != b"-").skip(1);
        let file = match (about.next(), about.nth(1)) {
            (Some(b"cgroup2"), _) if !legacy => c"/memory.max",
            (Some(b"cgroup"), Some(options)) if has_memory(options) => c"/memory.limit_in_bytes",
            _ => return,
        };
        // A container may see only its own subtree, mounted as the root.
        let root = unescaped(root.strip_suffix(b"/").unwrap_or(root));
        if let Some(below @ ([] | [b'/', ..])) = group.as_bytes().strip_prefix(root.as_bytes()) {
            limit = limit.into_iter().chain(least_on_path(unescaped(point), below, file)).min();
        }
    });
    limit
}

/// The least value of `file` in `folder` and in each folder on the way to `below`.
fn least_on_path(mut folder: Path, below: &[u8], file: &CStr) -> Option<usize> {
    let mut least = None;
    for name in below.split(|&byte| byte == b'/') {
        folder.push(b"/");
        folder.push(name);
        let length = folder.as_bytes().len();
        folder.push(file.to_bytes_with_nul());
        os::read_lines(CStr::from_bytes_with_nul(folder.as_bytes()).ok()?, &mut [0; 32], |line| {
            // "No limit" is `max` in version 2, and nearly 2^63 in version 1.
            let value = values::size(line).filter(|&value| value < 1 << 62);
            least = least.into_iter().chain(value).min();
        });
        folder.truncate(length);
    }
    least
}

/// Undoes the `\ooo` escapes of the mount table.
fn unescaped(mut text: &[u8]) -> Path {
    let mut path = Path::new();
    loop {
        let (byte, rest) = match text {
            [b'\\', high, middle, low, rest @ ..] => {
                ((high & 3) << 6 | (middle & 7) << 3 | low & 7, rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return path,
        };
        path.push(&[byte]);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ffi::CString;
    use std::fs;

    /// The limit found in a tree of `files`, where `@` in `mounts` stands for its mount point.
    fn limit(name: &str, groups: &str, mounts: &str, files: &[(&str, &str)]) -> Option<usize> {
        let top = std::env::temp_dir().join(format!("tide cgroup {name} {}", std::process::id()));
        let point = top.to_str().unwrap().replace(' ', "\\040");
        let mounts = format!("{}\n{}", "x".repeat(3000), mounts.replace('@', &point));
        for (file, text) in files.iter().chain(&[("groups", groups), ("mounts", &mounts)]) {
            fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            fs::write(top.join(file), text).unwrap();
        }
        let path = |file| CString::new(top.join(file).to_str().unwrap()).unwrap();
        let found = tightest(&path("groups"), &path("mounts"));
        fs::remove_dir_all(&top).unwrap();
        found
    }

    const UNIFIED: &str = "30 23 0:26 / @ rw shared:4 - cgroup2 cgroup2 rw\n";

    #[test]
    fn an_ancestor_may_be_tightest() {
        let files = [
            ("a/memory.max", "5000\n"),
            ("a/b/memory.max", "max\n"),
            ("a/b/c/memory.max", "9000\n"),
        ];
        assert_eq!(limit("nested", "0::/a/b/c\n", UNIFIED, &files), Some(5000));
    }

    #[test]
    fn a_container_sees_its_limit_at_the_root() {
        assert_eq!(limit("root", "0::/\n", UNIFIED, &[("memory.max", "7000\n")]), Some(7000));
        assert_eq!(limit("none", "0::/\n", UNIFIED, &[("memory.max", "max\n")]), None);
    }

    #[test]
    fn version_one_mounts_a_subtree() {
        let mounts = "31 23 0:27 /pod/x @ ro - cgroup cgroup rw,memory\n";
        let files = [("memory.limit_in_bytes", "8192\n")];
        assert_eq!(limit("legacy", "4:memory:/pod/x\n0::/\n", mounts, &files), Some(8192));
    }

    #[test]
    fn headroom_scales_with_the_limit() {
        let left = [20, 100, 1000].map(|limit| less_headroom(limit * MIB) / MIB);
        assert_eq!(left, [10, 84, 900]);
    }
}
