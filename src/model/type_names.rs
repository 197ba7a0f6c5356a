//! Types as a flow writes them. Stored state has them in the same form.

use std::fmt;
use std::str::FromStr;

use super::AttrType;

/// The most digits of a `decimal(P,S)`, which is what 256 bits hold.
const MAX_PRECISION: u8 = 76;
/// How deep lists and objects may lie inside one another.
const MAX_DEPTH: usize = 100;

impl AttrType {
    /// The types that have a name, with it.
    pub(crate) const NAMED: [(&'static str, Self); 14] = [
        ("string", Self::String),
        ("int", Self::Int),
        ("decimal", Self::Decimal),
        ("float", Self::Float),
        ("bool", Self::Bool),
        ("date", Self::Date),
        ("time", Self::Time),
        ("datetime", Self::DateTime),
        ("datetime(9)", Self::DateTimeNanos),
        ("timestamp", Self::Timestamp),
        ("timestamp(9)", Self::TimestampNanos),
        ("uuid", Self::Uuid),
        ("bytes", Self::Bytes),
        ("json", Self::Json),
    ];
}

impl fmt::Display for AttrType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FixedDecimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::List(element) => write!(f, "list<{element}>"),
            Self::Object(members) => {
                let written = members.iter().map(|(name, ty)| {
                    if !name.is_empty() && name.chars().all(is_in_name) {
                        format!("{name}: {ty}")
                    } else {
                        format!("{}: {ty}", serde_json::Value::from(name.as_str()))
                    }
                });
                write!(f, "{{{}}}", Vec::from_iter(written).join(", "))
            }
            Self::OneOf(words) => write!(f, "[{}]", words.join(", ")),
            _ => f.write_str(Self::NAMED.iter().find(|it| it.1 == *self).map_or("", |it| it.0)),
        }
    }
}

/// Why a text is not a type.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TypeError {
    /// It has this name, which no type has.
    #[error("there is no type `{0}`")]
    UnknownName(String),
    /// It breaks this rule.
    #[error("{0}")]
    Malformed(&'static str),
}

impl FromStr for AttrType {
    type Err = TypeError;

    fn from_str(text: &str) -> Result<Self, TypeError> {
        let mut parser = Parser { rest: text };
        let ty = parser.ty(0)?;
        if !parser.rest.trim().is_empty() {
            return Err(TypeError::UnknownName(text.into()));
        }
        Ok(ty)
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn ty(&mut self, depth: usize) -> Result<AttrType, TypeError> {
        if depth > MAX_DEPTH {
            return Err(TypeError::Malformed("its lists and objects are nested too deeply"));
        }
        if self.takes("{") {
            return self.object(depth);
        }
        if self.takes("[") {
            let words = self.until(']', "write the allowed words as in `[new, paid]`")?.split(',');
            let words = words.map(str::trim).filter(|word| !word.is_empty());
            return Ok(AttrType::OneOf(words.map(Into::into).collect()));
        }
        let mut name = self.word().to_owned();
        if name == "list" {
            let malformed = TypeError::Malformed("write a list as in `list<int>`");
            let element = self.takes("<").then(|| self.ty(depth + 1)).transpose()?;
            let element = element.filter(|_| self.takes(">")).ok_or(malformed)?;
            return Ok(AttrType::List(Box::new(element)));
        }
        if self.takes("(") {
            let rule = "its `)` is missing; inside braces, put the type in quotes";
            let digits = self.until(')', rule)?;
            if name == "decimal" {
                return fixed_decimal(digits).ok_or(TypeError::Malformed(
                    "in `decimal(P,S)`, P is from 1 to 76 and S is from 0 to P",
                ));
            }
            name = format!("{name}({digits})");
        }
        let known = AttrType::NAMED.into_iter().find(|(known, _)| *known == name);
        known.map(|(_, ty)| ty).ok_or(TypeError::UnknownName(name))
    }

    /// What follows a `{`.
    fn object(&mut self, depth: usize) -> Result<AttrType, TypeError> {
        const MALFORMED: TypeError =
            TypeError::Malformed("write an object as in `{id: int, name: string}`");
        let mut members: Vec<(String, AttrType)> = Vec::new();
        loop {
            let name = self.member_name().filter(|_| self.takes(":")).ok_or(MALFORMED)?;
            if members.iter().any(|(other, _)| *other == name) {
                return Err(TypeError::Malformed("its object has the same member twice"));
            }
            members.push((name, self.ty(depth + 1)?));
            if self.takes("}") {
                return Ok(AttrType::Object(members));
            } else if !self.takes(",") {
                return Err(MALFORMED);
            }
        }
    }

    fn member_name(&mut self) -> Option<String> {
        if !self.rest.trim_start().starts_with('"') {
            return Some(self.word().to_owned()).filter(|name| !name.is_empty());
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let name = strings.next()?.ok()?;
        self.rest = &self.rest[strings.byte_offset()..];
        Some(name)
    }

    fn takes(&mut self, sign: &str) -> bool {
        self.rest.trim_start().strip_prefix(sign).inspect(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let word;
        (word, self.rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
        word
    }

    fn until(&mut self, end: char, rule: &'static str) -> Result<&'a str, TypeError> {
        let inside;
        (inside, self.rest) = self.rest.split_once(end).ok_or(TypeError::Malformed(rule))?;
        Ok(inside)
    }
}

/// As in SQL, the scale is 0 if it is left out.
fn fixed_decimal(digits: &str) -> Option<AttrType> {
    let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
    let precision = precision.trim().parse().ok().filter(|it| (1..=MAX_PRECISION).contains(it))?;
    let scale = scale.trim().parse().ok().filter(|it| *it <= precision)?;
    Some(AttrType::FixedDecimal { precision, scale })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_as_it_is_written() {
        let nested = r#"{id: int, "unit price": decimal(12,2), tags: list<list<[a, b]>>}"#;
        for text in AttrType::NAMED.map(|(name, _)| name).into_iter().chain([nested]) {
            assert_eq!(text.parse::<AttrType>().unwrap().to_string(), text);
        }
        assert_eq!("decimal( 9 )".parse::<AttrType>().unwrap().to_string(), "decimal(9,0)");
    }

    #[test]
    fn a_wrong_type_is_refused() {
        let deep = "list<".repeat(10_000);
        for text in ["decimal(2,3)", "decimal(0)", "decimal(20", "list", "list<int", "{}", &deep] {
            assert!(matches!(text.parse::<AttrType>(), Err(TypeError::Malformed(_))), "{text}");
        }
        let unknown = TypeError::UnknownName("itn".into());
        assert_eq!("list<itn>".parse::<AttrType>(), Err(unknown));
    }
}
