//! What each mapping of a process is for.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use crate::debug::kernel::Errno;
use crate::debug::locate_block;
use crate::debug::proc::{self, Mapping};
use crate::heap::Location;

/// A part of the address space.
/// cbindgen:rename-all=ScreamingSnakeCase
/// cbindgen:prefix-with-name
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub enum Segment {
    Unmapped,
    /// A live block of the heap.
    Block,
    /// The heap, but no live block.
    FreeHeap,
    Stack,
    Code,
    ReadOnly,
    /// The variables of the program or of a library: data and bss.
    Data,
    /// Any other mapping, or anything outside the heap if /proc cannot be read.
    Other,
}

/// Where an address lies.
#[repr(C)]
pub struct Place {
    pub segment: Segment,
    /// The start and usable size of the block, or else of the mapping; 0 for free or unmapped memory.
    pub start: *mut core::ffi::c_void,
    pub size: usize,
}

/// The segment of each of a process's `mappings`, ignoring the heap.
pub fn classify(mappings: &[Mapping]) -> Vec<Segment> {
    let programs: BTreeSet<u64> =
        mappings.iter().filter(|it| it.executable && it.inode != 0).map(|it| it.inode).collect();
    let nothing = Mapping::default();
    let segment = |(previous, mapping): (&Mapping, &Mapping)| {
        let is_bss = mapping.name.is_empty()
            && mapping.range.start == previous.range.end
            && previous.writable
            && programs.contains(&previous.inode);
        match (programs.contains(&mapping.inode), mapping.writable) {
            _ if mapping.is_stack(previous) => Segment::Stack,
            _ if mapping.executable => Segment::Code,
            (true, false) => Segment::ReadOnly,
            (is_program, true) if is_program || is_bss => Segment::Data,
            _ => Segment::Other,
        }
    };
    [&nothing].into_iter().chain(mappings).zip(mappings).map(segment).collect()
}

pub fn locate(address: usize) -> Place {
    let outside_heap = || -> Result<_, Errno> {
        let mut mappings = Vec::new();
        proc::each_mapping(proc::own(), |mapping| {
            mappings.push(mapping);
            true
        })?;
        let found =
            mappings.iter().zip(classify(&mappings)).find(|(it, _)| it.range.contains(&address));
        Ok(found.map_or((Segment::Unmapped, 0..0), |(mapping, segment)| {
            (segment, mapping.range.clone())
        }))
    };
    let (segment, range) = match locate_block(address) {
        Location::Live { start, size } => (Segment::Block, start..start + size),
        Location::Free => (Segment::FreeHeap, 0..0),
        Location::Foreign => outside_heap().unwrap_or((Segment::Other, 0..0)),
    };
    Place { segment, start: range.start as *mut _, size: range.len() }
}
