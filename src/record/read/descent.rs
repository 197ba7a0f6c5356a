//! Finds the records in an array inside a JSON document, such as `$.data[*]`.
//!
//! Everything else in the document becomes spaces as it passes, so no part of it has to fit in memory.

use super::json::value_end;
use crate::flow::words::{listed, quoted};
use crate::record::{MAX_DEPTH, json};

/// An excerpt has a `null` for each element in front of the one that a path names.
const MAX_INDEX: usize = 10_000;
/// How many keys of an object are kept for a message.
const MOST_KEYS: usize = 20;

/// The way to the records. Its last step is [`Step::Each`].
#[derive(Clone, Debug)]
pub(super) struct RecordsPath(Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Member(String),
    Element(usize),
    Each,
}

impl RecordsPath {
    /// Reads `$.a['b c'][0].d[*]`, in which the last `[*]` may be left out.
    pub fn parse(text: &str) -> Option<Self> {
        let mut rest = text.trim().strip_prefix('$')?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let step;
            (step, rest) = Step::parse(rest)?;
            steps.push(step);
        }
        if steps.last() != Some(&Step::Each) {
            steps.push(Step::Each);
        }
        (steps.len() <= MAX_DEPTH).then_some(Self(steps))
    }

    /// What stands before and after the records in the smallest document that has this path.
    pub fn wrapping(&self) -> [String; 2] {
        let (mut before, mut after) = (String::new(), String::new());
        for step in &self.0 {
            match step {
                Step::Member(name) => before += &format!("{{{}:", serde_json::Value::from(&**name)),
                Step::Element(index) => before += &format!("[{}", "null,".repeat(*index)),
                Step::Each => before.push('['),
            }
            after.insert(0, if matches!(step, Step::Member(_)) { '}' } else { ']' });
        }
        [before, after]
    }

    /// Its first `count` steps, as a flow writes them.
    fn shown(&self, count: usize) -> String {
        let steps = self.0[..count].iter().map(|step| match step {
            Step::Member(name) => member_step(name),
            Step::Element(index) => format!("[{index}]"),
            Step::Each => "[*]".into(),
        });
        format!("${}", String::from_iter(steps))
    }
}

/// How a path names the member `name`.
pub(super) fn member_step(name: &str) -> String {
    if name.chars().all(is_in_name) { format!(".{name}") } else { format!("['{name}']") }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "_-@$:".contains(c)
}

impl Step {
    /// The step that starts `text`, and the rest.
    fn parse(text: &str) -> Option<(Self, &str)> {
        if let Some(rest) = text.strip_prefix('.') {
            let (name, rest) = rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()));
            return (!name.is_empty()).then(|| (Self::Member(name.into()), rest));
        }
        for (open, close) in [("['", "']"), ("[\"", "\"]")] {
            if let Some(rest) = text.strip_prefix(open) {
                let (name, rest) = rest.split_once(close)?;
                return Some((Self::Member(name.into()), rest));
            }
        }
        match text.strip_prefix('[')?.split_once(']')? {
            ("*", rest) => Some((Self::Each, rest)),
            (index, rest) => {
                Some((Self::Element(index.parse().ok().filter(|it| *it <= MAX_INDEX)?), rest))
            }
        }
    }
}

/// Where in a document the chunks so far have ended.
pub(super) struct Descent {
    path: RecordsPath,
    /// The objects and arrays that are open, one for each step that has been begun.
    open: Vec<Open>,
    next: Next,
    has_document: bool,
}

#[derive(Default)]
struct Open {
    /// How many members or elements have begun.
    count: usize,
    /// Whether its step names the current one, and whether it has named any.
    is_wanted: bool,
    is_found: bool,
    keys: Vec<String>,
}

/// What must come next.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    /// A member or an element, or the end if there has been none.
    Item,
    Colon,
    Value,
    CommaOrEnd,
    /// More of a value that is off the path.
    Skipped {
        depth: usize,
        is_in_string: bool,
        is_escaped: bool,
    },
}

impl Descent {
    pub fn new(path: RecordsPath) -> Self {
        Self { path, open: Vec::new(), next: Next::Value, has_document: false }
    }

    /// How many of `bytes` are whole records, with spaces between them. An error comes with its offset.
    pub fn cut(&mut self, bytes: &mut [u8], is_all: bool) -> Result<usize, (usize, String)> {
        // A chunk must not end inside a line end.
        let sure = bytes.len() - usize::from(!is_all && bytes.ends_with(b"\r"));
        let mut at = 0;
        while at < sure {
            let is_in_string = matches!(self.next, Next::Skipped { is_in_string: true, .. });
            if bytes[at].is_ascii_whitespace() && !is_in_string {
                at += 1;
                continue;
            }
            let is_record = self.next == Next::Value && self.open.len() == self.path.0.len();
            let Some(end) = self.step(&bytes[..sure], at).map_err(|why| (at, why))? else { break };
            if !is_record {
                bytes[at..end]
                    .iter_mut()
                    .filter(|it| !it.is_ascii_whitespace())
                    .for_each(|it| *it = b' ');
            }
            at = end;
        }
        if is_all && !self.open.is_empty() {
            return Err((at, "the content ends before the JSON document does".into()));
        }
        if is_all && !self.has_document {
            return Err((at, self.lacks(self.path.0.len(), "the content is empty")));
        }
        Ok(at)
    }

    /// Passes what is at `at`, and tells where that ends. `None` if more bytes are needed.
    fn step(&mut self, bytes: &[u8], at: usize) -> Result<Option<usize>, String> {
        let byte = bytes[at];
        let stray = |why: &str| {
            let start = String::from_utf8_lossy(&bytes[at..bytes.len().min(at + 20)]);
            Err(format!("the content is not JSON: {why}, at {}", quoted(&start)))
        };
        let depth = self.open.len();
        let step = depth.checked_sub(1).map(|last| &self.path.0[last]);
        let closer = if matches!(step, Some(Step::Member(_))) { b'}' } else { b']' };
        match (self.next, self.open.last_mut().zip(step)) {
            (Next::Skipped { .. }, _) => return Ok(Some(self.skip(bytes, at))),
            (Next::CommaOrEnd, _) if byte == closer => self.close()?,
            (Next::Item, Some((open, _))) if byte == closer && open.count == 0 => self.close()?,
            (Next::CommaOrEnd, _) if byte == b',' => self.next = Next::Item,
            (Next::CommaOrEnd, _) => {
                return stray(&format!("`,` or `{}` is missing", char::from(closer)));
            }
            (Next::Item, Some((open, Step::Member(name)))) if byte == b'"' => {
                let Some(end) = json::string_end(bytes, at) else { return Ok(None) };
                let key = json::unquoted(&String::from_utf8_lossy(&bytes[at..end])).into_owned();
                open.begin(key == *name);
                if open.keys.len() < MOST_KEYS {
                    open.keys.push(key);
                }
                self.next = Next::Colon;
                return Ok(Some(end));
            }
            (Next::Item, Some((_, Step::Member(_)))) => return stray("a key is missing"),
            (Next::Item, Some((open, step))) => {
                open.begin(*step == Step::Each || *step == Step::Element(open.count));
                self.next = Next::Value;
                return Ok(Some(at));
            }
            (Next::Colon, _) if byte == b':' => self.next = Next::Value,
            (Next::Colon, _) => return stray("`:` is missing"),
            _ if b",:]}".contains(&byte) => return stray("a value is missing"),
            (_, Some((open, _))) if !open.is_wanted => {
                self.next = Next::Skipped { depth: 0, is_in_string: false, is_escaped: false };
                return Ok(Some(self.skip(bytes, at)));
            }
            _ if depth == self.path.0.len() => {
                let end = value_end(bytes, at);
                self.next = if end.is_some() { Next::CommaOrEnd } else { Next::Value };
                return Ok(end);
            }
            _ => self.enter(byte)?,
        }
        Ok(Some(at + 1))
    }

    /// Opens the object or the array that the next step looks into.
    fn enter(&mut self, byte: u8) -> Result<(), String> {
        let depth = self.open.len();
        let opener = if matches!(self.path.0[depth], Step::Member(_)) { b'{' } else { b'[' };
        if byte != opener {
            let there =
                format!("`{}` is {}, not {}", self.path.shown(depth), kind(byte), kind(opener));
            return Err(self.lacks(self.path.0.len(), &there));
        }
        self.open.push(Open::default());
        self.has_document = true;
        self.next = Next::Item;
        Ok(())
    }

    fn close(&mut self) -> Result<(), String> {
        let open = self.open.pop().unwrap_or_default();
        let depth = self.open.len();
        self.next = if depth == 0 { Next::Value } else { Next::CommaOrEnd };
        let there = match &self.path.0[depth] {
            Step::Member(_) if !open.is_found && open.count > 0 => {
                let keys = open.keys.iter().map(|key| quoted(key).trim_matches('`').to_owned());
                format!("has only {}", listed(keys, "and"))
            }
            Step::Member(_) if !open.is_found => "is an empty object".into(),
            Step::Element(_) if !open.is_found => format!("is an array of length {}", open.count),
            _ => return Ok(()),
        };
        Err(self.lacks(depth + 1, &format!("`{}` {there}", self.path.shown(depth))))
    }

    /// Passes more of a value that is off the path, going by quotes and brackets alone.
    fn skip(&mut self, bytes: &[u8], start: usize) -> usize {
        let Next::Skipped { depth, is_in_string, is_escaped } = &mut self.next else {
            return start;
        };
        for (at, byte) in bytes.iter().enumerate().skip(start) {
            match byte {
                _ if *is_escaped => *is_escaped = false,
                b'\\' if *is_in_string => *is_escaped = true,
                b'"' => *is_in_string = !*is_in_string,
                _ if *is_in_string => {}
                b',' | b':' | b'}' | b']' if *depth == 0 => {
                    self.next = Next::CommaOrEnd;
                    return at;
                }
                b'{' | b'[' => *depth += 1,
                b'}' | b']' => *depth -= 1,
                _ => {}
            }
        }
        bytes.len()
    }

    /// Says that the first `count` steps lead nowhere, and what is `there` instead.
    fn lacks(&self, count: usize, there: &str) -> String {
        format!("there is no `{}`: {there}; check the reader's `records`", self.path.shown(count))
    }
}

impl Open {
    fn begin(&mut self, is_wanted: bool) {
        self.count += 1;
        self.is_wanted = is_wanted;
        self.is_found |= is_wanted;
    }
}

/// The kind of JSON value that starts with `byte`.
fn kind(byte: u8) -> &'static str {
    match byte {
        b'{' => "an object",
        b'[' => "an array",
        b'"' => "a string",
        b'n' => "null",
        b't' | b'f' => "a boolean",
        b'-' | b'0'..=b'9' => "a number",
        _ => "other text",
    }
}
