//! pprof's format: the fields of `perftools.profiles.Profile` that we fill.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use flate2::write::GzEncoder;
use prost::Message;
use tidemalloc::debug::format::Frame;

use crate::records::read::{Measure, Record};
use crate::records::symbols::{Symbols, hexadecimal};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    start: u64,
    #[prost(uint64, tag = "3")]
    limit: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    number: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// With the names that Go's heap profiles give them, which other tools know.
const MEASURES: [(Measure, &str); 3] =
    [(Measure::Total, "alloc"), (Measure::Live, "inuse"), (Measure::Peak, "peak")];

#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: HashMap<String, u64>,
    functions: HashMap<(u64, u64), u64>,
    locations: HashMap<u64, u64>,
}

impl Builder {
    fn string(&mut self, text: &str) -> u64 {
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.profile.strings.push(text.into());
            self.profile.strings.len() as u64 - 1
        })
    }

    fn value_type(&mut self, name: &str, unit: &str) -> ValueType {
        ValueType { name: self.string(name), unit: self.string(unit) }
    }

    fn function(&mut self, name: &str, file: &str) -> u64 {
        let (name, file) = (self.string(name), self.string(file));
        *self.functions.entry((name, file)).or_insert_with(|| {
            let id = self.profile.functions.len() as u64 + 1;
            self.profile.functions.push(Function { id, name, file });
            id
        })
    }

    fn location(&mut self, record: &Record, frame: Frame, symbols: &mut Symbols) -> u64 {
        if let Some(&id) = self.locations.get(&frame.bits) {
            return id;
        }
        let places = symbols.of_frame(record, frame);
        let lines = places.iter().map(|place| {
            let (file, number) =
                place.source.as_ref().map_or(("", 0), |(file, line)| (file, *line));
            Line { function: self.function(&place.name(), file), number: number.into() }
        });
        let (lines, id) = (lines.collect(), self.profile.locations.len() as u64 + 1);
        let mapping =
            if record.modules.contains_key(&frame.module()) { frame.module().into() } else { 0 };
        self.profile.locations.push(Location { id, mapping, address: frame.bits, lines });
        self.locations.insert(frame.bits, id);
        id
    }
}

pub fn render(record: &Record, first: Measure, symbols: &mut Symbols) -> Result<Vec<u8>> {
    let mut builder = Builder::default();
    builder.string("");
    for (measure, name) in MEASURES {
        let types = [("objects", "count"), ("space", "bytes")]
            .map(|(what, unit)| builder.value_type(&format!("{name}_{what}"), unit));
        if measure == first {
            builder.profile.default_sample_type = types[1].name;
        }
        builder.profile.sample_types.extend(types);
    }
    builder.profile.period_type = Some(builder.value_type("space", "bytes"));
    builder.profile.period = record.header.interval;

    // pprof takes the first mapping for the program.
    let mut modules = Vec::from_iter(&record.modules);
    modules.sort_by_key(|&(&name, module)| {
        let file = module.path.file_name().unwrap_or_default().to_string_lossy();
        (file.split('.').skip(1).any(|extension| extension == "so"), name)
    });
    for (&name, module) in modules {
        let (file, build_id) = (
            builder.string(&module.path.to_string_lossy()),
            builder.string(&hexadecimal(&module.build_id)),
        );
        let (start, limit) = (Frame::new(name, 0).bits, Frame::new(name, u64::MAX).bits);
        builder.profile.mappings.push(Mapping {
            id: name.into(),
            start,
            limit,
            file,
            build_id,
            has_functions: true,
        });
    }
    for stack in record.stacks.values().filter(|stack| stack.amount(Measure::Total).weight > 0) {
        let frames = symbols.of_program(record, &stack.frames);
        let locations =
            frames.iter().map(|&frame| builder.location(record, frame, symbols)).collect();
        let amounts = MEASURES.map(|(measure, _)| stack.amount(measure));
        let values = amounts.iter().flat_map(|amount| [amount.blocks(), amount.bytes]).collect();
        builder.profile.samples.push(Sample { locations, values });
    }
    let mut file = GzEncoder::new(Vec::new(), flate2::Compression::default());
    file.write_all(&builder.profile.encode_to_vec())?;
    Ok(file.finish()?)
}
