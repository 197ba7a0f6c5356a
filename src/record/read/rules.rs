//! Checks each record against the types of its fields. The checker's results on fields rely on this.

use std::sync::Arc;

use super::{Format, Reading, csv, json};
use crate::expr::FieldPath;
use crate::flow::words::{closest, listed, quoted};
use crate::model::{AttrType, Fields, Presence};
use crate::record::row::Cell;
use crate::record::spelling::Spelling;
use crate::record::{JsonKind, Layout, Record};

pub(super) const TOP_HELP: &str = "if rows stand above the header, set the reader's `skip_rows`; to name the columns yourself, set `columns`";

#[derive(Clone, Debug, Default)]
pub(super) struct Rules {
    rules: Vec<Rule>,
    /// The only names that a record may have, if it may have no others.
    allowed: Option<foldhash::HashSet<String>>,
    spelling: Spelling,
    pub infers: bool,
    nulls: Vec<String>,
    /// The quote of CSV, which makes text of a cell that `nulls` lists.
    quote: Option<u8>,
    /// Whether a record may be a JSON object around the real records.
    may_be_wrapper: bool,
    /// Whether to refuse CSV that could be read in two ways. An input that has been read is not refused.
    pub refuses_doubt: bool,
    /// The fields that are known from upstream.
    incoming: Fields,
    /// The columns that a header must have.
    pub needed: Vec<String>,
    /// The other columns that the flow names.
    pub mentioned: Vec<String>,
}

#[derive(Clone, Debug)]
struct Rule {
    path: FieldPath,
    ty: AttrType,
    required: bool,
    blank_is_absent: bool,
    /// `date` or `time`, if only that part of a `timestamp` is wanted.
    part: Option<AttrType>,
}

impl Rules {
    pub fn new(reading: &Reading, incoming: &Fields, spelling: &Spelling) -> Self {
        let format = &reading.form.format;
        let has_only_text = matches!(format, Format::Csv(..) | Format::Fixed(_));
        let fields = reading.fields(incoming);
        let mut rules = Vec::new();
        for (name, field) in fields.iter() {
            let is_declared =
                reading.declared.iter().any(|(declared, _)| declared.as_str() == name);
            let required = field.presence == Presence::Always;
            let is_any_text = match &field.ty {
                AttrType::OneOf(words) => words.is_empty(),
                ty => *ty == AttrType::String,
            };
            if is_declared || !is_any_text || required && reading.own.is_none() {
                let ty = if is_any_text { AttrType::String } else { field.ty.clone() };
                // CSV and fixed widths have no other way to leave a value out.
                let blank_is_absent = has_only_text && is_declared || !ty.admits("");
                let path = FieldPath::dotted(name);
                rules.push(Rule { path, ty, required, blank_is_absent, part: None });
            }
        }
        let names =
            rules.iter().flat_map(|rule| rule.path.steps.iter().take(1).chain([&rule.path.name]));
        let allowed = reading.rejects_others.then(|| names.cloned().collect());
        let required = rules.iter().filter(|rule| rule.required);
        Self {
            needed: required.map(|rule| rule.path.name.clone()).collect(),
            mentioned: reading.declared.iter().map(|(name, _)| name.to_string()).collect(),
            rules,
            allowed,
            spelling: spelling.clone(),
            infers: reading.infers,
            nulls: reading.nulls.clone(),
            quote: reading.dialect().map(|dialect| dialect.quote),
            may_be_wrapper: matches!(format, Format::Json(None)),
            refuses_doubt: true,
            incoming: incoming.clone(),
        }
    }

    /// The type that the field must have, if there is one.
    pub fn type_of(&self, name: &str) -> Option<&AttrType> {
        self.rules.iter().find(|rule| rule.path.name == name).map(|rule| &rule.ty)
    }

    /// Whether the flow says anything of a field with this name.
    pub fn knows(&self, name: &str) -> bool {
        let mut named = self.needed.iter().chain(&self.mentioned);
        named.any(|it| it == name) || self.incoming.named(name).is_some()
    }

    /// The fields of a table with these names in its header. A name that the flow has in another letter
    /// case is spelt as in the flow. Fails if a column that the flow needs is missing.
    pub fn header(&self, written: &Arc<Layout>) -> Result<Arc<Layout>, String> {
        let mut names: Vec<_> = written.names().collect();
        let named = self.needed.iter().chain(&self.mentioned);
        for name in named.filter(|name| written.position(name).is_none()) {
            let folded = name.to_lowercase();
            let is_alike = |at: &usize| names[*at].to_lowercase() == folded;
            if let [at] = Vec::from_iter((0..names.len()).filter(is_alike))[..]
                && !self.knows(names[at])
            {
                names[at] = name;
            }
        }
        let is_same = written.names().eq(names.iter().copied());
        let layout = if is_same { written.clone() } else { Layout::new(names)? };
        let has = |name: &str| layout.position(name).is_some();
        let is_missing = |name: &&String| !has(name) && !name.split('.').next().is_some_and(has);
        let is_miscased = |name: &&String| layout.names().any(|it| it.eq_ignore_ascii_case(name));
        let miscased = self.mentioned.iter().filter(is_missing).filter(is_miscased);
        let Some(name) = self.needed.iter().filter(is_missing).chain(miscased).next() else {
            return Ok(layout);
        };
        Err(match closest(name, written.names()) {
            Some(like) => format!("the header has no column `{name}`, but it has {}", quoted(like)),
            None => {
                let names = listed(written.names(), "and");
                format!("the header has no column `{name}`, only {names}; {TOP_HELP}")
            }
        })
    }

    /// Whether `nulls` lists the text.
    pub fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text)
    }

    /// See [`Spelling::at`].
    pub fn at(&self, now: i64) -> Option<Self> {
        Some(Self { spelling: self.spelling.at(now)?, ..self.clone() })
    }

    /// See [`Reader::with_parts`](super::Reader::with_parts).
    pub fn with_parts(&self, part_of: impl Fn(&str) -> Option<AttrType>) -> Self {
        let mut rules = self.clone();
        for rule in rules.rules.iter_mut().filter(|it| *it.ty.base() == AttrType::Timestamp) {
            rule.part = part_of(&rule.path.name);
        }
        rules
    }

    /// Gives the fields their types, or says why the record is invalid.
    #[inline]
    pub fn apply(&self, record: &mut Record) -> Result<(), String> {
        if self.infers || !self.nulls.is_empty() {
            self.interpret(record);
        }
        for rule in &self.rules {
            let is_there = match record.layout().find(&rule.path) {
                Some(index) => self.retype(rule, index, record),
                None => check_inner(rule, record),
            };
            let name = &rule.path.name;
            if !is_there.map_err(|how| format!("`{name}` {how}"))? && rule.required {
                return Err(self.lacks(rule, record));
            }
        }
        let Some(allowed) = &self.allowed else { return Ok(()) };
        match record.layout().names().find(|name| !allowed.contains(*name)) {
            Some(other) => Err(format!("{} is not one of the reader's `fields`", quoted(other))),
            None => Ok(()),
        }
    }

    #[cold]
    fn lacks(&self, rule: &Rule, record: &Record) -> String {
        let name = &rule.path.name;
        let outer = rule.path.steps.first().unwrap_or(name);
        match self.may_be_wrapper.then(|| json::array_with(outer, record)).flatten() {
            Some(path) => format!(
                "`{name}` has no value; to read the objects inside this one, give the reader `records: {path}`"
            ),
            None => format!("`{name}` has no value"),
        }
    }

    /// Applies `nulls` to the cells of text, and `infer` to those that have no rule.
    fn interpret(&self, record: &mut Record) {
        if self.infers {
            for at in 0..record.cells.len() {
                record.cells[at].kind = guess(record.text(&record.cells[at].text));
            }
            for rule in &self.rules {
                if let Some(at) = record.layout().find(&rule.path) {
                    record.cells[at].kind = JsonKind::Text;
                }
            }
        }
        for at in 0..record.cells.len() {
            let text = record.text(&record.cells[at].text);
            if self.is_null(text) && !self.is_quoted_text(at, record) {
                record.cells[at] = Cell { kind: JsonKind::Null, ..Cell::default() };
            }
        }
    }

    /// Whether quotes mark the cell as text. Some programs quote every cell, so quotes say nothing
    /// around an empty cell, or in a column that cannot hold the text.
    fn is_quoted_text(&self, at: usize, record: &Record) -> bool {
        let cell = &record.cells[at];
        let forbids = |rule: &Rule| {
            record.layout().find(&rule.path) == Some(at) && !rule.ty.admits(record.text(&cell.text))
        };
        !cell.text.is_empty()
            && self.quote.is_some_and(|quote| csv::is_quoted(record, cell, quote))
            && !self.rules.iter().any(forbids)
    }

    /// Tells whether the field has a value.
    #[inline]
    fn retype(&self, rule: &Rule, index: usize, record: &mut Record) -> Result<bool, String> {
        let cell = &record.cells[index];
        let text = record.text(&cell.text);
        if cell.kind == JsonKind::Text && rule.blank_is_absent && text.trim_start().is_empty() {
            record.cells[index] = Cell::default();
            return Ok(false);
        }
        let is_json =
            rule.ty == AttrType::Json && (cell.kind != JsonKind::Text || !cell.json.is_empty());
        if !cell.kind.has_value() || rule.ty == AttrType::String {
            return Ok(cell.kind.has_value());
        }
        let respelt = match cell.kind {
            // Any value of a JSON record is JSON as it stands.
            JsonKind::Text if is_json => self.spelling.read(&rule.ty, record.text(&cell.json))?,
            JsonKind::Text => self.spelling.read(&rule.ty, text)?,
            _ => Spelling::default().read(&rule.ty, text)?,
        };
        let part = rule.part.as_ref().and_then(|part| self.spelling.read(part, text).ok());
        let respelt = part.unwrap_or(respelt);
        let mut new = Cell { kind: respelt.kind, text: cell.text.clone(), json: 0..0 };
        match (respelt.text, respelt.json) {
            (Some(text), _) => new.text = record.keep(&text),
            (None, Some(json)) => new.json = record.keep(&json),
            (None, None) if new.kind == JsonKind::Text && cell.kind != JsonKind::Text => {
                return Ok(true);
            }
            (None, None) => {}
        }
        record.cells[index] = new;
        Ok(true)
    }
}

/// What JSON would take `text` for, so `007` stays text. So does a whole number past 64 bits.
fn guess(text: &str) -> JsonKind {
    let is_number = text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        && text.ends_with(|c: char| c.is_ascii_digit())
        && text.parse::<serde_json::Number>().is_ok();
    match text {
        "" => JsonKind::Null,
        "true" | "false" => JsonKind::Bool,
        _ if is_number && text.contains(['.', 'e', 'E']) => JsonKind::Number,
        _ if is_number && text.parse::<i64>().is_ok() => JsonKind::Number,
        _ => JsonKind::Text,
    }
}

/// A value inside a field is checked, and left as it is. Tells whether there is one.
fn check_inner(rule: &Rule, record: &Record) -> Result<bool, String> {
    let value = record.get(&rule.path);
    if value.kind.has_value() && !rule.ty.admits(&value.text) {
        return Err(format!("is {}, which is not of type `{}`", quoted(&value.text), rule.ty));
    }
    Ok(value.kind.has_value())
}
