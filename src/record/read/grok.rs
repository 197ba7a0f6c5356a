//! Grok: a regular expression in which `%{NAME:field}` stands for a pattern from a library.
//!
//! The library needs look-around, so PCRE2 runs it, which gives up on a line past a limit of work.
//! The `grok` crate's own expansion has no limit of size, and loses the order of the fields.

use indexmap::IndexMap;
use pcre2::bytes::{Regex, RegexBuilder};

use crate::flow::words::{closest, quoted};
use crate::model::AttrType;

const MAX_EXPANDED_BYTES: usize = 256 << 10;
const MAX_NESTING: usize = 32;
/// Our groups are called this and a number, since a field's name may have any character.
const PREFIX: &str = "grok__";

#[derive(Debug)]
pub(super) struct Grok {
    pub regex: Regex,
    /// The fields in order, each with its groups. The first that takes part in a match gives the value.
    pub groups: IndexMap<String, Vec<usize>>,
    /// What `%{NUMBER:bytes:int}` says.
    pub types: IndexMap<String, AttrType>,
}

struct Expansion<'a> {
    own: &'a IndexMap<String, String>,
    regex: String,
    fields: Vec<&'a str>,
    types: IndexMap<String, AttrType>,
}

impl Grok {
    /// The patterns in `own` come before the library's.
    pub fn compile(pattern: &str, own: &IndexMap<String, String>) -> Result<Self, String> {
        let mut all =
            Expansion { own, regex: String::new(), fields: Vec::new(), types: IndexMap::new() };
        all.expand(pattern, 0)?;
        let regex = RegexBuilder::new().utf(true).jit_if_available(true).build(&all.regex);
        // The offset in the error counts in the expanded text, which the user never sees.
        let regex = regex
            .map_err(|it| it.to_string().rsplit(": ").next().unwrap_or_default().to_owned())?;
        let mut groups: IndexMap<String, Vec<usize>> = IndexMap::new();
        for (number, name) in regex.capture_names().iter().enumerate() {
            let Some(name) = name else { continue };
            let ours =
                name.strip_prefix(PREFIX).and_then(|it| all.fields.get(it.parse::<usize>().ok()?));
            groups.entry(ours.copied().unwrap_or(name).into()).or_default().push(number);
        }
        Ok(Self { regex, groups, types: all.types })
    }
}

impl<'a> Expansion<'a> {
    fn expand(&mut self, mut pattern: &'a str, depth: usize) -> Result<(), String> {
        while let Some((before, rest)) = pattern.split_once("%{") {
            let (reference, after) = rest.split_once('}').ok_or("a `%{` is never closed")?;
            let mut parts = reference.splitn(3, ':');
            let name = parts.next().unwrap_or_default();
            if depth == MAX_NESTING || self.regex.len() > MAX_EXPANDED_BYTES {
                let limit = MAX_EXPANDED_BYTES >> 10;
                let why = format!("it nests {MAX_NESTING} deep or expands past {limit} KiB");
                return Err(format!("at {}, {why}", quoted(name)));
            }
            self.regex += before;
            match parts.next().filter(|field| !field.is_empty()) {
                Some(field) => {
                    self.regex += &format!("(?<{PREFIX}{}>", self.fields.len());
                    self.fields.push(field);
                    if let Some(ty) = parts.next() {
                        self.types.insert(field.into(), type_named(ty)?);
                    }
                }
                None => self.regex += "(?:",
            }
            self.expand(self.definition(name)?, depth + 1)?;
            self.regex.push(')');
            pattern = after;
        }
        self.regex += pattern;
        Ok(())
    }

    fn definition(&self, name: &str) -> Result<&'a str, String> {
        let own = self.own.iter().map(|(name, pattern)| (name.as_str(), pattern.as_str()));
        let all = own.chain(grok::patterns().iter().copied());
        all.clone().find(|(known, _)| *known == name).map(|(_, pattern)| pattern).ok_or_else(|| {
            let likely = closest(name, all.map(|(name, _)| name));
            let help = likely
                .map_or("define it under `patterns`".into(), |it| format!("did you mean `{it}`?"));
            format!("there is no pattern {}; {help}", quoted(name))
        })
    }
}

fn type_named(name: &str) -> Result<AttrType, String> {
    match name {
        "int" | "long" => Ok(AttrType::Int),
        "float" | "double" | "decimal" => Ok(AttrType::Decimal),
        _ => {
            Err(format!("{} is not `int` or `float`; other types go under `fields`", quoted(name)))
        }
    }
}
