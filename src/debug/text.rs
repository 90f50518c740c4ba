//! Numbers and errors as people read them.

use core::fmt;

use super::kernel::Errno;

/// A size in the largest binary unit that keeps it at 1 or more. It honours width and alignment.
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let power = self.0.max(1).ilog2() / 10;
        let (tenths, unit) =
            (((u128::from(self.0) * 20) >> (10 * power)).div_ceil(2), UNITS[power as usize]);
        formatter.pad(&match power {
            0 => alloc::format!("{} {unit}", self.0),
            _ => alloc::format!("{}.{} {unit}", tenths / 10, tenths % 10),
        })
    }
}

/// The text of an error. `strerror` may allocate, to translate it.
pub struct Reason(pub Errno);

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.0 {
            libc::ENOENT | libc::ENOTDIR => "no such file or directory",
            libc::EACCES | libc::EPERM => "permission denied",
            libc::EROFS => "read-only file system",
            libc::ENOSPC | libc::EDQUOT => "no space left",
            libc::EFBIG => "file too large",
            libc::EMFILE | libc::ENFILE => "too many open files",
            other => return write!(formatter, "errno {other}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_to_a_tenth() {
        let shown =
            [0, 1023, 1024, 1587, 1589, 3 << 30, u64::MAX].map(|size| Bytes(size).to_string());
        assert_eq!(
            shown,
            ["0 B", "1023 B", "1.0 KiB", "1.5 KiB", "1.6 KiB", "3.0 GiB", "16.0 EiB"]
        );
    }
}
