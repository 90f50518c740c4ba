//! Suppression files, in LeakSanitizer's format.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use regex_lite::Regex;

use super::symbols::Place;

#[derive(Default)]
pub struct Suppressions(Vec<Regex>);

impl Suppressions {
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        for path in paths {
            let text = fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
            all.add(&text).with_context(|| format!("bad suppression in {path:?}"))?;
        }
        Ok(all)
    }

    fn add(&mut self, text: &str) -> Result<()> {
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (number, line) in (1..).zip(lines) {
            // No function or path that we print has a `#` after a space.
            let line = line.split(" #").next().unwrap_or(line).trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let pattern =
                match line.split_once(':').map(|(kind, pattern)| (kind.trim(), pattern.trim())) {
                    Some((kind, pattern))
                        if kind.eq_ignore_ascii_case("leak")
                            && !pattern.is_empty()
                            && !pattern.contains(char::is_control) =>
                    {
                        pattern
                    }
                    _ => bail!(
                        "line {number} is {:?}, but should be leak:PATTERN",
                        String::from_iter(line.chars().take(80))
                    ),
                };
            let (start, pattern) =
                pattern.strip_prefix('^').map_or(("", pattern), |rest| ("^", rest));
            let (end, pattern) =
                pattern.strip_suffix('$').map_or(("", pattern), |rest| ("$", rest));
            let pieces: Vec<_> = pattern.split('*').map(regex_lite::escape).collect();
            self.0.push(Regex::new(&format!("{start}{}{end}", pieces.join(".*")))?);
        }
        Ok(())
    }

    /// Whether a pattern is found in the function, the source file or the module.
    pub fn matches(&self, place: &Place) -> bool {
        let texts = [
            place.function.as_ref(),
            place.source.as_ref().map(|(file, _)| file),
            Some(&place.module),
        ];
        texts.into_iter().flatten().any(|text| self.0.iter().any(|pattern| pattern.is_match(text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(text: &str) -> Result<bool> {
        let (function, source) =
            (Some("cache::operator[]".into()), Some(("/src/cache.cpp".into(), 1)));
        let mut suppressions = Suppressions::default();
        suppressions.add(text)?;
        Ok(suppressions.matches(&Place {
            function,
            source,
            module: "/lib/libapp.so".into(),
            address: 0,
        }))
    }

    #[test]
    fn patterns_match_function_file_or_module() {
        for text in [
            "leak:operator[]",
            "leak:^cache::*[]$",
            "# why\rleak:libapp.so",
            "\u{feff}# why\r\n\r\n Leak : cache.cpp # ours\r\n",
        ] {
            assert!(matches(text).unwrap(), "{text:?}");
        }
        for text in ["", "leak:^operator", "leak:cache$", "leak:cach.::", "# leak:cache"] {
            assert!(!matches(text).unwrap(), "{text:?}");
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        for text in ["leak:a\ncache", "leak:a\nleak:", "leak:a\nrace:cache", "leak:a\nleak:b\0"] {
            assert!(matches(text).unwrap_err().to_string().starts_with("line 2 is"), "{text:?}");
        }
    }
}
