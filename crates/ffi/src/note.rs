//! An ELF note by which `tidemalloc doctor` knows us. Unlike a symbol, it survives `strip`.

const OWNER: &[u8] = b"tidemalloc\0";
const VERSION: &[u8] = env!("CARGO_PKG_VERSION").as_bytes();

/// The note's type: whether this build replaces `malloc` or has only the `tide_` functions.
const KIND: u32 = if cfg!(feature = "replace") { 1 } else { 2 };

#[repr(C)]
struct Note {
    owner_length: u32,
    version_length: u32,
    kind: u32,
    owner: [u8; OWNER.len().next_multiple_of(4)],
    version: [u8; VERSION.len().next_multiple_of(4)],
}

const fn padded<const LENGTH: usize>(text: &[u8]) -> [u8; LENGTH] {
    let mut bytes = [0; LENGTH];
    bytes.split_at_mut(text.len()).0.copy_from_slice(text);
    bytes
}

#[used]
#[unsafe(link_section = ".note.tidemalloc")]
static NOTE: Note = Note {
    owner_length: OWNER.len() as u32,
    version_length: VERSION.len() as u32,
    kind: KIND,
    owner: padded(OWNER),
    version: padded(VERSION),
};
