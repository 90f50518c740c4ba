//! From recorded addresses to functions, files and lines.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use object::{Object, ObjectSymbol, SymbolKind};
use tidemalloc::debug::format::Frame;

use super::read::{Module, Record, printable};

const SYSTEM_DEBUG_FILES: &str = "/usr/lib/debug";
const STANDARD_NAMESPACES: [&str; 7] =
    ["std::", "__gnu_cxx::", "__cxxabiv1::", "alloc::", "core::", "hashbrown::", "__rustc::"];
const STANDARD_DIRECTORIES: [&str; 2] = ["/include/c++/", "/rustc/"];
/// What the program calls to reach us. They show when the library is linked statically.
const ENTRY_POINTS: [&str; 16] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "free",
    "cfree",
    "free_sized",
    "free_aligned_sized",
    "memalign",
    "aligned_alloc",
    "posix_memalign",
    "valloc",
    "pvalloc",
    "operator new",
    "operator new[]",
    "operator delete",
];
/// What calls `main` and the functions of threads.
const START_UP: [&str; 9] = [
    "_start",
    "__libc_start_main",
    "__libc_start_main_impl",
    "__libc_start_call_main",
    "start_thread",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
];

/// One function on a call stack, which may have been inlined.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub function: Option<String>,
    pub source: Option<(String, u32)>,
    pub module: String,
    /// Within the module's file. Left at 0 if the line is known, so that a line is one place.
    pub address: u64,
}

impl Place {
    fn is_standard(&self) -> bool {
        let name = self.function.as_deref().unwrap_or_default().trim_start_matches('<');
        let file = self.source.as_ref().map_or("", |(file, _)| file);
        STANDARD_NAMESPACES.iter().any(|namespace| name.starts_with(namespace))
            || STANDARD_DIRECTORIES.iter().any(|directory| file.contains(directory))
    }

    fn is_ours(&self) -> bool {
        self.function.as_deref().is_some_and(|name| {
            name.contains("tidemalloc::")
                || name == "operator delete[]"
                || ENTRY_POINTS.contains(&name)
        })
    }

    fn module_name(&self) -> &str {
        self.module.rsplit('/').next().unwrap_or_default()
    }

    /// The function, or else the module and offset.
    pub fn name(&self) -> String {
        self.function
            .clone()
            .unwrap_or_else(|| format!("{}+{:#x}", self.module_name(), self.address))
    }
}

/// A place as reports show it: a run of the standard library's frames is folded into the outermost.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub place: Place,
    pub is_standard: bool,
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = &self.place;
        formatter.write_str(&place.name())?;
        match &place.source {
            _ if self.is_standard => Ok(()),
            Some((file, line)) => write!(formatter, " at {file}:{line}"),
            None if place.function.is_some() => {
                write!(formatter, " in {}+{:#x}", place.module_name(), place.address)
            }
            None => Ok(()),
        }
    }
}

fn demangle(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let name = match rustc_demangle::try_demangle(name) {
        Ok(rust) => format!("{rust:#}"),
        Err(_) => (name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten())
            .and_then(|symbol| symbol.demangle_with_options(&options).ok())
            // A versioned symbol ends in `@VERSION`.
            .unwrap_or_else(|| name.split('@').next().unwrap_or(name).into()),
    };
    printable(name.as_bytes())
}

/// `std::vector<int, std::allocator<int> >::push_back` as `std::vector::push_back`.
fn without_template_arguments(name: &str) -> String {
    let (mut short, mut depth) = (String::new(), 0usize);
    for character in name.chars() {
        let follows_name =
            short.ends_with(|last: char| last.is_alphanumeric()) && !short.ends_with("operator");
        match character {
            '<' if depth > 0 || follows_name => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    short
}

/// What is known of one ELF file.
#[derive(Default)]
struct Image {
    lines: Option<addr2line::Loader>,
    /// The start, end and name of each function, sorted.
    functions: Vec<(u64, u64, String)>,
    known: HashMap<u64, Rc<[Place]>>,
}

impl Image {
    /// Adds what `path` holds, and returns the name of its separate debug file, if any. It is an
    /// error if the file is missing or is not the one that was recorded.
    fn add(&mut self, path: &Path, build_id: &[u8]) -> Result<Option<PathBuf>, ()> {
        fs::metadata(path).ok().filter(fs::Metadata::is_file).ok_or(())?;
        let data = object::ReadCache::new(File::open(path).map_err(drop)?);
        let file = object::File::parse(&data).map_err(drop)?;
        if file.build_id().map_err(drop)?.unwrap_or_default() != build_id {
            return Err(());
        }
        let functions = file
            .symbols()
            .chain(file.dynamic_symbols())
            .filter(|symbol| symbol.kind() == SymbolKind::Text);
        self.functions.extend(functions.filter(|symbol| symbol.size() > 0).filter_map(|symbol| {
            Some((
                symbol.address(),
                symbol.address().checked_add(symbol.size())?,
                symbol.name().ok()?.into(),
            ))
        }));
        if self.lines.is_none() && file.has_debug_symbols() {
            self.lines = addr2line::Loader::new(path).ok();
        }
        Ok(file.gnu_debuglink().ok().flatten().map(|(name, _)| OsStr::from_bytes(name).into()))
    }

    /// Looks where gdb does, within `root`.
    fn load(root: &Path, Module { path, build_id }: &Module) -> Option<Self> {
        let within = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
        let mut image = Self::default();
        let link = image.add(&within(path), build_id);
        let mut debug_files = Vec::new();
        if let Some((first, rest)) = build_id.split_first() {
            debug_files.push(
                format!("{SYSTEM_DEBUG_FILES}/.build-id/{first:02x}/{}.debug", hexadecimal(rest))
                    .into(),
            );
        }
        if let Ok(Some(link)) = &link {
            debug_files
                .extend([path.with_file_name(link), path.with_file_name(".debug").join(link)]);
        }
        let has_debug_file =
            debug_files.iter().any(|file: &PathBuf| image.add(&within(file), build_id).is_ok());
        // Of several names for one function, the last is used; prefer the plainest.
        image.functions.sort_by_key(|(start, _, name)| (*start, std::cmp::Reverse(name.len())));
        (link.is_ok() || has_debug_file).then_some(image)
    }

    /// Innermost first, and never empty.
    fn places(&self, module: &Path, address: u64) -> Vec<Place> {
        let bare =
            Place { module: printable(module.as_os_str().as_bytes()), address, ..Place::default() };
        let mut places = Vec::new();
        if let Some(mut frames) =
            self.lines.as_ref().and_then(|lines| lines.find_frames(address).ok())
        {
            while let Ok(Some(frame)) = frames.next() {
                let function =
                    frame.function.and_then(|name| Some(demangle(&name.raw_name().ok()?)));
                let source =
                    frame.location.and_then(|at| Some((printable(at.file?.as_bytes()), at.line?)));
                let address = if source.is_some() { 0 } else { address };
                places.push(Place { function, source, address, ..bare.clone() });
            }
        }
        let mut outermost = places.pop().unwrap_or(bare);
        let before =
            &self.functions[..self.functions.partition_point(|function| function.0 <= address)];
        if let Some((_, _, name)) = before.last().filter(|function| address < function.1) {
            // Debug information gives some functions no namespace; a mangled name has it.
            let is_mangled =
                name.starts_with("_R") || name.starts_with("_Z") && !name.contains('.');
            if outermost.function.is_none() || is_mangled {
                outermost.function = Some(demangle(name));
            }
        }
        places.push(outermost);
        places
    }
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[derive(Default)]
pub struct Symbols {
    images: HashMap<Module, Image>,
    pub warnings: Vec<String>,
}

impl Symbols {
    /// The function of a frame and those inlined into it, innermost first.
    pub fn of_frame(&mut self, record: &Record, frame: Frame) -> Rc<[Place]> {
        let Some(module) = record.modules.get(&frame.module()) else { return Rc::new([]) };
        if !self.images.contains_key(module) {
            let mut roots = record.root.as_deref().into_iter().chain([Path::new("/")]);
            let image = roots.find_map(|root| Image::load(root, module)).unwrap_or_else(|| {
                self.warnings.push(format!(
                    "no symbols for {:?}: it is missing, or has changed since the run",
                    module.path
                ));
                Image::default()
            });
            self.images.insert(module.clone(), image);
        }
        let image = self.images.get_mut(module).expect("it was just inserted");
        image.known.get(&frame.address()).cloned().unwrap_or_else(|| {
            let places = Rc::from(image.places(&module.path, frame.address()));
            image.known.insert(frame.address(), Rc::clone(&places));
            places
        })
    }

    /// `frames` without the allocator's own.
    pub fn of_program<'a>(&mut self, record: &Record, frames: &'a [Frame]) -> &'a [Frame] {
        let mut is_ours =
            |frame: &&Frame| self.of_frame(record, **frame).last().is_some_and(Place::is_ours);
        &frames[frames.iter().take_while(&mut is_ours).count()..]
    }

    /// The stack as reports show it, innermost first.
    pub fn steps(&mut self, record: &Record, frames: &[Frame]) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        for &frame in self.of_program(record, frames) {
            for place in self.of_frame(record, frame).iter() {
                let (mut place, is_standard) = (place.clone(), place.is_standard());
                if is_standard {
                    steps.pop_if(|inner| inner.is_standard);
                    place = Place {
                        function: Some(without_template_arguments(&place.name())),
                        ..Place::default()
                    };
                }
                steps.push(Step { place, is_standard });
            }
        }
        let is_start_up = |step: &Step| {
            step.place.function.as_deref().is_some_and(|name| START_UP.contains(&name))
        };
        let end =
            match steps.iter().rposition(|step| step.place.function.as_deref() == Some("main")) {
                Some(main) => main + 1,
                None => steps
                    .iter()
                    .rposition(|step| !is_start_up(step))
                    .map_or(steps.len(), |last| last + 1),
            };
        steps.truncate(end);
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn template_arguments_go_and_operators_stay() {
        for (long, short) in [
            ("std::vector<int, std::allocator<int> >::push_back", "std::vector::push_back"),
            ("std::basic_ostream<char>::operator<<", "std::basic_ostream::operator<<"),
            ("std::unique_ptr<A>::operator->", "std::unique_ptr::operator->"),
            (
                "<alloc::vec::Vec<T> as core::clone::Clone>::clone",
                "<alloc::vec::Vec as core::clone::Clone>::clone",
            ),
        ] {
            assert_eq!(without_template_arguments(long), short);
        }
    }

    #[test]
    fn names_are_demangled_and_made_printable() {
        assert_eq!(demangle("_ZN5cache6insertEi"), "cache::insert");
        assert_eq!(demangle("_ZN3app4load17h0123456789abcdefE"), "app::load");
        assert_eq!(demangle("i"), "i");
        assert_eq!(demangle("a\x1b[2Jb"), "a?[2Jb");
    }
}
