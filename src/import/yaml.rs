//! YAML as a person writes it: short things on one line, long text as a block, and few quotes.

use std::fmt::Write;

use serde_json::Value;

/// The longest line that a map or list is written on.
const WIDTH: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Yaml {
    /// No value. A map leaves its key out.
    #[default]
    Absent,
    /// Quoted only if it must be, so it may be a number.
    Text(String),
    /// Text, even if it spells a number.
    Quoted(String),
    /// Written as it stands, such as `[]`, which a map would otherwise leave out.
    Raw(String),
    List(Vec<Yaml>),
    Map(Vec<(String, Yaml)>),
}

/// A map of all but the values that are `None`, `false`, or an empty list or map.
macro_rules! map {
    ($($key:expr => $value:expr),* $(,)?) => {
        $crate::import::yaml::Yaml::Map(Vec::new())$(.with($key, $value))*
    };
}
pub(super) use map;

impl Yaml {
    /// This map with one more entry, unless the value is empty.
    pub fn with(mut self, key: &str, value: impl Into<Self>) -> Self {
        self.set(key, value);
        self
    }

    /// This map, and then the entries of `other`.
    pub fn and(self, other: &Self) -> Self {
        self.entries().iter().chain(other.entries()).cloned().collect()
    }

    pub fn set(&mut self, key: &str, value: impl Into<Self>) {
        if let Self::Map(entries) = self {
            let value = value.into();
            entries.retain(|(other, _)| other != key);
            if !value.is_empty() {
                entries.push((key.into(), value));
            }
        }
    }

    pub fn of_json(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::Quoted(text.clone()),
            Value::Array(items) if !items.is_empty() => {
                Self::List(items.iter().map(Self::of_json).collect())
            }
            Value::Object(members) if !members.is_empty() => {
                members.iter().map(|(key, value)| (key, Self::of_json(value))).collect()
            }
            other => Self::Raw(other.to_string()),
        }
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> &Self {
        self.entries().iter().find(|(other, _)| other == key).map_or(&Self::Absent, |(_, it)| it)
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Absent => true,
            Self::Text(_) | Self::Quoted(_) | Self::Raw(_) => false,
            Self::List(items) => items.is_empty(),
            Self::Map(entries) => entries.is_empty(),
        }
    }

    /// Every scalar in it that is not a key.
    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::List(items) => items.iter().flat_map(Self::texts).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(_, it)| it.texts()).collect(),
            scalar => Vec::from_iter(scalar.text()),
        }
    }

    /// Writes each entry of this map on lines of its own.
    pub fn write_entries(&self, indent: usize, out: &mut String) {
        for (key, value) in self.entries() {
            value.write(&format!("{}:", self::key(key)), indent, out);
        }
    }

    /// Writes it after `lead`, which is a key and its colon, or a dash.
    pub fn write(&self, lead: &str, indent: usize, out: &mut String) {
        _ = write!(out, "{:indent$}{lead}", "");
        let is_short = |line: &String| indent + lead.len() + line.len() < WIDTH;
        match (self, self.on_one_line(lead == "-").filter(is_short)) {
            (Self::Text(text) | Self::Quoted(text), _) if suits_block(text) => {
                *out += if text.ends_with('\n') { " |\n" } else { " |-\n" };
                for line in text.lines() {
                    let indent = if line.is_empty() { 0 } else { indent + 2 };
                    _ = writeln!(out, "{:indent$}{line}", "");
                }
            }
            (Self::Text(text) | Self::Quoted(text), _) => {
                _ = writeln!(out, " {}", scalar(text, matches!(self, Self::Quoted(_)), false));
            }
            (Self::Raw(text), _) => _ = writeln!(out, " {text}"),
            (_, Some(line)) => _ = writeln!(out, " {line}"),
            (Self::List(items), None) => {
                out.push('\n');
                items.iter().for_each(|item| item.write("-", indent + 2, out));
            }
            (_, None) if lead == "-" => {
                let mut entries = String::new();
                self.write_entries(indent + 2, &mut entries);
                *out += entries.get(indent + 1..).unwrap_or(" {}\n");
            }
            (_, None) => {
                out.push('\n');
                self.write_entries(indent + 2, out);
            }
        }
    }

    /// Its flow style, if that is easy to read. A map inside a map is not, unless it `may_nest`.
    fn on_one_line(&self, may_nest: bool) -> Option<String> {
        match self {
            Self::Absent => None,
            Self::Raw(text) => Some(text.clone()),
            Self::Text(text) | Self::Quoted(text) => {
                (!suits_block(text)).then(|| scalar(text, matches!(self, Self::Quoted(_)), true))
            }
            Self::List(items) => {
                let items: Option<Vec<_>> = items.iter().map(|it| it.on_one_line(false)).collect();
                Some(format!("[{}]", items?.join(", ")))
            }
            Self::Map(entries) => {
                let mut parts = Vec::new();
                for (key, value) in entries {
                    if matches!(value, Self::Map(_)) && !may_nest {
                        return None;
                    }
                    parts.push(format!(
                        "{}: {}",
                        scalar(key, false, true),
                        value.on_one_line(false)?
                    ));
                }
                Some(format!("{{{}}}", parts.join(", ")))
            }
        }
    }
}

/// `text` as the key of a block.
pub(super) fn key(text: &str) -> String {
    scalar(text, false, false)
}

/// Whether `text` is several lines that a literal block gives back unchanged.
fn suits_block(text: &str) -> bool {
    text.trim().contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.chars().all(|c| matches!(c, '\n' | '\t') || !needs_escape(c))
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn scalar(text: &str, is_quoted: bool, in_flow: bool) -> String {
    let is_typed = text.parse::<i64>().is_ok_and(|it| it.to_string() == text)
        || matches!(text, "true" | "false");
    let is_bare = if is_typed { !is_quoted } else { is_plain(text, in_flow) };
    if is_bare {
        return text.into();
    }
    let prefers_single = text.matches(['"', '\\']).count() > text.matches('\'').count();
    if prefers_single && !text.contains(needs_escape) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ if needs_escape(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Whether every reader of YAML takes `text` as that text without quotes.
fn is_plain(text: &str, in_flow: bool) -> bool {
    const WORDS: [&str; 11] =
        ["null", "true", "false", "yes", "no", "on", "off", "y", "n", ".inf", ".nan"];
    let is_numeric = text.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && (text.starts_with("0x")
            || text.chars().all(|c| c.is_ascii_digit() || "._:+-eEoTZ ".contains(c)));
    let is_safe = |c: char| {
        c.is_alphanumeric() || " _-./$*()=+@<>;".contains(c) || !in_flow && ":,[]'?&%!`".contains(c)
    };
    text.starts_with(|c: char| c.is_alphanumeric() || "_./$".contains(c))
        && text.chars().all(is_safe)
        && !(text.ends_with([' ', ':']) || text.contains(": ") || is_numeric)
        && !WORDS.contains(&text.to_lowercase().as_str())
}

impl From<String> for Yaml {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<u64> for Yaml {
    fn from(number: u64) -> Self {
        Self::Text(number.to_string())
    }
}

impl From<bool> for Yaml {
    fn from(flag: bool) -> Self {
        flag.then_some("true").into()
    }
}

impl<T: Into<Self>> From<Option<T>> for Yaml {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl<T: Into<Self>> From<Vec<T>> for Yaml {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<K: Into<String>, V: Into<Self>> FromIterator<(K, V)> for Yaml {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value.into()));
        Self::Map(entries.filter(|(_, value): &(_, Self)| !value.is_empty()).collect())
    }
}
