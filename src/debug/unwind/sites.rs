//! What a walker remembers of each place in the code: its module, and the step to its caller.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use foldhash::fast::FixedState;
use framehop::Unwinder;
use hashbrown::HashMap;

use super::step::{Cache, Position, Step, Tables};
use crate::debug::format::Frame;
use crate::debug::modules::{self, Loaded, Module};
use crate::debug::tracker;

const RECENT: usize = 2048;
/// A position takes 49 bits of a key, and the era the rest.
const ERA_SHIFT: u32 = 49;

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// `libtidemalloc.so`, whose frames tell the user nothing.
    Library,
    /// A program that holds the allocator.
    LinkedProgram,
    Loader,
    Other,
}

struct Known {
    module: Module,
    /// Its name in the record.
    name: u32,
    owner: Owner,
    /// The era in which it was last found to be loaded.
    seen: u64,
}

#[derive(Clone, Copy)]
pub struct Site {
    key: u64,
    pub frame: Frame,
    pub step: Step,
    pub owner: Owner,
}

const NO_SITE: Site =
    Site { key: 0, frame: Frame { bits: 0 }, step: Step::END, owner: Owner::Other };

pub struct Sites {
    /// Direct-mapped, since each step of a walk waits for this look-up.
    recent: Box<[Site; RECENT]>,
    steps: HashMap<Position, Step, FixedState>,
    tables: Tables,
    cache: Cache,
    /// In address order.
    modules: Vec<Known>,
    /// Changes when any module may have been replaced.
    era: u64,
}

impl Sites {
    pub fn new() -> Self {
        Self {
            recent: vec![NO_SITE; RECENT].try_into().unwrap_or_else(|_| unreachable!()),
            steps: HashMap::default(),
            tables: Tables::new(),
            cache: Cache::new_in(),
            modules: Vec::new(),
            era: 0,
        }
    }

    /// Has each module checked again when it is next met.
    pub fn distrust(&mut self) {
        self.era += 1;
        if self.era << ERA_SHIFT == 0 {
            self.recent.fill(NO_SITE);
        }
    }

    /// None for generated code.
    #[inline(always)]
    pub fn at(&mut self, position: Position) -> Option<&Site> {
        let key = position.0 ^ self.era << ERA_SHIFT;
        let index = (position.0 >> 1 ^ position.0 >> 12) as usize % RECENT;
        if self.recent[index].key != key {
            self.look_up(position, key, index)?;
        }
        Some(&self.recent[index])
    }

    #[cold]
    fn look_up(&mut self, position: Position, key: u64, slot: usize) -> Option<()> {
        let address = position.instruction();
        let index = self.module_at(address)?;
        let Known { module, name, owner, .. } = &self.modules[index];
        let learn = || Step::learn(&self.tables, &mut self.cache, position).unwrap_or(Step::END);
        let step = *self.steps.entry(position).or_insert_with(learn);
        let frame = Frame::new(*name, address.wrapping_sub(module.bias) as u64);
        self.recent[slot] = Site { key, frame, step, owner: *owner };
        Some(())
    }

    /// The index of the file that holds `address`; None for generated code.
    fn module_at(&mut self, address: usize) -> Option<usize> {
        let mut index = self.modules.partition_point(|known| known.module.range.end <= address);
        let is_there = |known: &&mut Known| {
            known.module.range.start <= address
                && (known.seen == self.era || known.module.is_current(address))
        };
        match self.modules.get_mut(index).filter(is_there) {
            Some(known) => known.seen = self.era,
            None => index = self.learn(address)?,
        }
        (!self.modules[index].module.path.is_empty()).then_some(index)
    }

    #[cold]
    fn learn(&mut self, address: usize) -> Option<usize> {
        // The first module is ours. In a static program, the loader may not be ready to be asked.
        if !self.modules.is_empty() && modules::loaded(address) == Loaded::Nothing {
            return None;
        }
        let mut module = Module::find(address)?;
        module.read_build_id();
        self.modules.retain(|Known { module: old, .. }| {
            let apart = old.range.end <= module.range.start || module.range.end <= old.range.start;
            if !apart {
                self.tables.remove_module(old.range.start as u64);
                self.steps.clear();
            }
            apart
        });
        if let Some(tables) = module.unwind_tables() {
            self.tables.add_module(tables);
        }
        let name =
            tracker::with(|tracker| tracker.record.intern_module(&module.build_id, &module.path));
        let owner = match module.range.contains(&(super::POOL.as_ptr() as usize)) {
            true if module.is_program() => Owner::LinkedProgram,
            true => Owner::Library,
            false if module.is_loader() => Owner::Loader,
            false => Owner::Other,
        };
        let index = self.modules.partition_point(|known| known.module.range.end <= address);
        self.modules.insert(index, Known { module, name, owner, seen: self.era });
        Some(index)
    }
}
