//! Reads any bytes as a script of operations, and plays it against the shadow model. The seeded
//! tests and the fuzzer both come through here.

use super::shadow::Shadow;
use super::thread::Thread;
use crate::heap;
use crate::sys::fake::{self, Call};

pub const OPERATION_BYTES: usize = 6;
const THREADS: usize = 4;
/// Bounds on what is live, and on one operation's work, which keep any script quick.
const MOST_BLOCKS: usize = 20_000;
const MOST_BYTES: usize = 48 << 20;
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Allocate {
        size: usize,
        alignment: usize,
        zeroed: bool,
        count: usize,
    },
    /// `first` is a share of the live blocks, in 256ths; so are the `block`s below.
    Free {
        first: usize,
        stride: usize,
        count: usize,
    },
    Reallocate {
        block: usize,
        size: usize,
    },
    /// Resizes a block again and again, to this many eighths of its size.
    Scale {
        block: usize,
        eighths: usize,
        steps: usize,
    },
    Relocate {
        first: usize,
        count: usize,
    },
    Trim,
    Verify,
    MoveToShard(u8),
    PassTime(u64),
    /// Goes on in another thread, after the present one `exits` or not.
    Switch {
        thread: usize,
        exits: bool,
    },
    SetLimit(usize),
    Refuse {
        kind: Call,
        first: usize,
        count: usize,
    },
}

impl Operation {
    fn decode(bytes: &[u8; OPERATION_BYTES]) -> Self {
        let [code, range, high, low, amount, detail] = bytes.map(usize::from);
        let size = size_in(range, high << 8 | low);
        let count = (1 + amount % 16) << (amount / 16 % 8);
        match code % 64 {
            0..20 => Self::Allocate {
                size,
                alignment: if detail < 192 { 16 } else { 1 << (detail % 23) },
                zeroed: code >= 192,
                count: count.min(BATCH_BYTES / size.max(1) + 1),
            },
            20..38 => Self::Free { first: high, stride: detail % 4, count },
            38..44 => Self::Reallocate { block: detail, size: size.max(1) },
            44..48 => Self::Scale { block: detail, eighths: 4 + low % 16, steps: 1 + amount % 12 },
            48 => Self::Relocate { first: high, count },
            49 => Self::Trim,
            50..52 => Self::Verify,
            52..54 => Self::PassTime(8 * low as u64),
            54 => Self::MoveToShard(low as u8 % 3),
            55..62 => Self::Switch { thread: low % THREADS, exits: detail < 64 },
            62 => Self::SetLimit(if detail < 96 { size * (1 + amount) } else { 0 }),
            _ => {
                let kind = Call::ALL[detail % Call::ALL.len()];
                Self::Refuse { kind, first: low % 8, count: amount % 16 }
            }
        }
    }

    pub fn apply(self, shadow: &mut Shadow) {
        let live = shadow.blocks.len();
        let has_room = |shadow: &Shadow, size| {
            shadow.blocks.len() < MOST_BLOCKS && shadow.bytes + size <= MOST_BYTES
        };
        match self {
            Self::Allocate { size, alignment, zeroed, count } => {
                for _ in 0..count.min(64 * BATCH_BYTES / alignment) {
                    if !(has_room(shadow, size) && shadow.allocate(size, alignment, zeroed)) {
                        break;
                    }
                }
            }
            Self::Free { first, stride, count } => {
                for step in 0..count.min(live) {
                    shadow.free((live * first / 256 + step * stride) % (live - step));
                }
            }
            Self::Reallocate { block, size } if live != 0 && has_room(shadow, size) => {
                shadow.reallocate(live * block / 256, size);
            }
            Self::Scale { block, eighths, steps } if live != 0 => {
                let mut index = live * block / 256;
                for _ in 0..steps {
                    let size = shadow.blocks[index].size * eighths / 8 + 1;
                    if size <= MOST_BYTES / 4 && has_room(shadow, size) {
                        shadow.reallocate(index, size);
                        index = live - 1;
                    }
                }
            }
            Self::Relocate { first, count } => {
                (live * first / 256..live).take(count).for_each(|index| shadow.relocate(index));
            }
            Self::Trim => drop(heap::trim()),
            Self::Verify => shadow.verify(),
            Self::MoveToShard(index) => heap::thread::move_to_shard(index),
            Self::PassTime(milliseconds) => fake::pass_time(milliseconds),
            Self::SetLimit(bytes) => heap::set_limit(bytes),
            Self::Refuse { kind, first, count } => fake::refuse(kind, first..first + count),
            Self::Reallocate { .. } | Self::Scale { .. } | Self::Switch { .. } => {}
        }
    }
}

/// A size in one of the heap's ranges, or close to a boundary between them.
fn size_in(range: usize, value: usize) -> usize {
    match range % 32 {
        0..8 => [16, 48, 400, 1024][value % 4],
        8..13 => value % 1025,
        13..18 => 1025 + value % 8192,
        18..21 => 2 * value,
        21..24 => (1 << (10 + value % 12)) + (value >> 8) % 35 - 17,
        24..29 => (128 << 10) + 8 * value,
        29..31 => (1 << 20) + 32 * value,
        _ => 160 * value,
    }
}

/// A break that starts at an odd address, and is blocked soon enough for mapped chunks to follow.
pub fn use_short_break() {
    fake::simulate_break((1300 << 10) + 8, 7 << 20);
    heap::use_program_break();
}

pub fn decode(bytes: &[u8]) -> Vec<Operation> {
    bytes.as_chunks().0.iter().map(Operation::decode).collect()
}

/// Plays `script` on threads that take turns, so that it has the same effect every time. They have
/// all exited when this returns.
pub fn play(script: &[Operation], mut shadow: Shadow) -> Shadow {
    let mut threads: [Option<Thread>; THREADS] = Default::default();
    let mut current = 0;
    for turn in script.split_inclusive(|operation| matches!(operation, Operation::Switch { .. })) {
        let operations = turn.to_vec();
        shadow = threads[current].get_or_insert_with(Thread::new).run(move || {
            operations.iter().for_each(|operation| operation.apply(&mut shadow));
            shadow
        });
        if let Some(&Operation::Switch { thread, exits }) = turn.last() {
            threads[current].take_if(|_| exits);
            current = thread;
        }
    }
    shadow
}

/// Frees everything, and checks that a kernel which has stopped refusing gets it all back.
pub fn finish(mut shadow: Shadow) {
    shadow.verify();
    shadow.audit();
    Thread::new().run(move || shadow.free_all());
    Call::ALL.into_iter().for_each(|kind| fake::refuse(kind, 0..0));
    heap::set_limit(0);
    heap::trim();
    heap::verify().unwrap();
    let (committed, left) = (heap::committed(), heap::statistics());
    assert_eq!((committed, left.idle_bytes, left.mapped_bytes), (0, 0, 0), "{left:?}");
    assert_eq!(left.small_blocks + left.medium_blocks + left.cached_blocks, 0, "{left:?}");
}
