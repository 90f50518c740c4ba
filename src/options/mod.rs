//! The `TIDEMALLOC_*` variables, read once at start-up. Set-id programs ignore them.

mod cgroup;
pub mod values;

use crate::sys::field::Field;
use crate::sys::report;
use core::ffi::{CStr, c_char};
use core::fmt;

const PREFIX: &[u8] = b"TIDEMALLOC_";

/// The most bytes that the heap may commit, or 0.
pub static LIMIT: Field<usize> = Field::zero();
pub static HUGE_PAGES_OFF: Field<bool> = Field::zero();
pub static PURGE_OFF: Field<bool> = Field::zero();

pub struct Setting {
    /// Without the prefix.
    pub name: &'static str,
    /// Takes a trimmed value, or says what would have been accepted.
    pub apply: fn(&[u8]) -> Result<(), &'static str>,
}

const SETTINGS: &[Setting] = &[
    Setting { name: "LIMIT", apply: apply_limit },
    Setting { name: "HUGE_PAGES", apply: |value| switch_off(&HUGE_PAGES_OFF, value) },
    Setting { name: "PURGE", apply: |value| switch_off(&PURGE_OFF, value) },
];

fn switch_off(off: &Field<bool>, value: &[u8]) -> Result<(), &'static str> {
    values::switch(value).map(|on| off.set(!on)).ok_or("on or off")
}

fn apply_limit(value: &[u8]) -> Result<(), &'static str> {
    LIMIT.set(if value.eq_ignore_ascii_case(b"cgroup") {
        cgroup::heap_limit().unwrap_or(0)
    } else if values::switch(value) == Some(false) || value.eq_ignore_ascii_case(b"none") {
        0
    } else {
        values::size(value).ok_or("a size such as 512M or 2 GiB, cgroup, or off")?
    });
    Ok(())
}

/// Applies the environment to the heap's own settings and to `more`, those of the layers above.
/// False if there is no environment yet.
pub fn load(more: &[Setting]) -> bool {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: the kernel always supplies this entry, and start-up code runs before any thread
    // could change the environment.
    let mut entry =
        unsafe { if libc::getauxval(libc::AT_SECURE) == 0 { environ } else { return true } };
    // SAFETY: the environment is a null-terminated array of C strings.
    while let Some(&text) = unsafe { entry.as_ref() }.filter(|text| !text.is_null()) {
        // SAFETY: as above. Most entries are dismissed by their first byte.
        if unsafe { *text } as u8 == PREFIX[0] {
            // SAFETY: as above.
            apply(unsafe { CStr::from_ptr(text) }.to_bytes(), more);
        }
        entry = entry.wrapping_add(1);
    }
    !entry.is_null()
}

fn apply(entry: &[u8], more: &[Setting]) {
    let Some(entry) = entry.strip_prefix(PREFIX) else { return };
    let mut parts = entry.splitn(2, |&byte| byte == b'=');
    let (name, value) = (parts.next().unwrap_or(entry), values::bare(parts.next().unwrap_or(b"")));
    let settings = || SETTINGS.iter().chain(more);
    match settings().find(|setting| setting.name.as_bytes() == name) {
        None => {
            let names = fmt::from_fn(|out| {
                settings().try_for_each(|setting| write!(out, " TIDEMALLOC_{}", setting.name))
            });
            let name = shown(name);
            report::warn(format_args!(
                "ignoring unknown TIDEMALLOC_{name}; the options are{names}"
            ));
        }
        Some(_) if value.is_empty() => {}
        Some(Setting { name, apply }) => {
            if let Err(accepted) = apply(value) {
                let value = shown(value);
                report::warn(format_args!("ignoring TIDEMALLOC_{name}={value}; use {accepted}"));
            }
        }
    }
}

/// Users' text, on one line and short enough to leave room for the advice.
fn shown(text: &[u8]) -> impl fmt::Display {
    text[..text.len().min(48)].escape_ascii()
}
