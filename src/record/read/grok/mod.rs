//! Grok: a regular expression in which `%{NAME:field}` stands for a pattern from a library.
//!
//! The library needs look-around, so PCRE2 runs it, which gives up on a line past a limit of work.
//! The `grok` crate's own expansion has no limit of size, and loses the order of the fields.

mod fields;
mod groups;

use indexmap::IndexMap;
use pcre2::bytes::{Regex, RegexBuilder};

use self::fields::Members;
use crate::flow::words::{closest, quoted};
use crate::model::AttrType;

const MAX_EXPANDED_BYTES: usize = 256 << 10;
const MAX_NESTING: usize = 32;
/// Our groups are called this and a number, since a field's name may have any character.
const PREFIX: &str = "grok__";

#[derive(Debug)]
pub(super) struct Grok {
    pub regex: Regex,
    /// For each cell of a match, its groups. At most one of them takes part in the match.
    pub cells: Vec<Vec<usize>>,
    pub fields: Members,
}

struct Expansion<'a> {
    own: &'a IndexMap<String, String>,
    regex: String,
    fields: Vec<&'a str>,
    /// What `%{NUMBER:bytes:int}` says.
    types: IndexMap<String, AttrType>,
}

impl Grok {
    /// The patterns in `own` come before the library's.
    pub fn compile(pattern: &str, own: &IndexMap<String, String>) -> Result<Self, String> {
        let mut all =
            Expansion { own, regex: String::new(), fields: Vec::new(), types: IndexMap::new() };
        all.expand(pattern, 0)?;
        let (regex, named) = groups::named(&all.regex);
        let regex = RegexBuilder::new().utf(true).jit_if_available(true).build(&regex);
        // The offset in the error counts in the expanded text, which the user never sees.
        let regex = regex
            .map_err(|it| it.to_string().rsplit(": ").next().unwrap_or_default().to_owned())?;
        let mut groups = Vec::new();
        for (used, mut group) in named {
            let is_used = |name: &Option<String>| name.as_ref() == Some(&used);
            let Some(number) = regex.capture_names().iter().position(is_used) else { continue };
            let place = group.name.strip_prefix(PREFIX).and_then(|it| it.parse::<usize>().ok());
            if let Some(field) = place.and_then(|place| all.fields.get(place)) {
                group.name = (*field).into();
            }
            group.number = number;
            groups.push(group);
        }
        let (fields, cells) = Members::new(&groups, &all.types)?;
        Ok(Self { regex, cells, fields })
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
        "float" | "double" => Ok(AttrType::Float),
        "decimal" => Ok(AttrType::Decimal),
        _ => Err(format!(
            "{} is not `int`, `float` or `decimal`; other types go under `fields`",
            quoted(name)
        )),
    }
}
