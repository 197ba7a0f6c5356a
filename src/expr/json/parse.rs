//! Reads a path. The methods follow the grammar of RFC 9535.

use super::Document;
use super::path::{Operand, Path, Segment, Selector, Test};

/// How deep filters, parentheses and functions may nest.
const MAX_DEPTH: usize = 16;

/// The error says what is wrong.
type Parsed<T> = Result<T, &'static str>;

impl Path {
    pub fn parse(text: &str) -> Parsed<Self> {
        let rest = text.strip_prefix('$').ok_or("it does not start with `$`")?;
        let mut parser = Parser { rest, depth: 0 };
        let segments = parser.segments()?;
        match parser.rest {
            "" => Ok(Self { is_relative: false, segments }),
            _ => Err("write each step as `.name`, or in brackets"),
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn segments(&mut self) -> Parsed<Vec<Segment>> {
        let mut segments = Vec::new();
        loop {
            let descends = self.eat("..");
            let selectors = if self.eat("[") {
                let selectors = self.list(",", Self::selector)?;
                self.expect("]", "a `[` is never closed")?;
                selectors
            } else if !descends && !self.eat(".") {
                return Ok(segments);
            } else if self.eat("*") {
                vec![Selector::Any]
            } else {
                vec![Selector::Name(self.name().ok_or("a name must follow a dot")?.into())]
            };
            segments.push(Segment { descends, selectors });
        }
    }

    fn selector(&mut self) -> Parsed<Selector> {
        if self.eat("*") {
            return Ok(Selector::Any);
        } else if self.eat("?") {
            return self.test().map(Selector::Filter);
        } else if let Some(name) = self.string()? {
            return Ok(Selector::Name(name));
        }
        let start = self.integer()?;
        if !self.eat(":") {
            return start.map(Selector::Index).ok_or("a name in brackets needs quotes");
        }
        let end = self.integer()?;
        let step = if self.eat(":") { self.integer()? } else { None };
        Ok(Selector::Slice { start, end, step: step.unwrap_or(1) })
    }

    fn test(&mut self) -> Parsed<Test> {
        let all = |this: &mut Self| this.list("&&", Self::basic_test).map(Test::And);
        self.nested(|this| this.list("||", all)).map(Test::Or)
    }

    fn basic_test(&mut self) -> Parsed<Test> {
        let is_negated = self.eat("!");
        let test = if self.eat("(") {
            self.closed(Self::test)?
        } else if let is_whole = self.eat("match(")
            && (is_whole || self.eat("search("))
        {
            let text = self.operand()?;
            self.expect(",", "`match` and `search` take a text and a pattern")?;
            Test::Matches { text, pattern: self.closed(Self::operand)?, is_whole }
        } else {
            match self.path()? {
                Some(path) if !self.rest.trim_start().starts_with(['=', '!', '<', '>']) => {
                    Test::Exists(path)
                }
                _ if is_negated => return Err("a comparison after `!` needs parentheses"),
                Some(path) => self.comparison(singular(path)?)?,
                None => self.operand().and_then(|left| self.comparison(left))?,
            }
        };
        Ok(if is_negated { Test::Not(test.into()) } else { test })
    }

    fn comparison(&mut self, left: Operand) -> Parsed<Test> {
        let sign = ["==", "!=", "<=", ">=", "<", ">"].into_iter().find(|sign| self.eat(sign));
        let sign = sign.ok_or("a value in a filter must be compared with another")?;
        let right = self.operand()?;
        Ok(match sign {
            "==" => Test::Equal(left, right),
            "!=" => Test::Not(Test::Equal(left, right).into()),
            "<=" => Test::LessOrEqual(left, right),
            ">=" => Test::LessOrEqual(right, left),
            "<" => Test::Less(left, right),
            _ => Test::Less(right, left),
        })
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let argument = |this: &mut Self| this.path()?.ok_or("`count` and `value` take a path");
        if self.eat("length(") {
            return Ok(Operand::Length(self.closed(|this| this.nested(Self::operand))?.into()));
        } else if self.eat("count(") {
            return self.closed(argument).map(Operand::Count);
        } else if self.eat("value(") {
            return self.closed(argument).map(Operand::Only);
        } else if let Some(path) = self.path()? {
            return singular(path);
        }
        let json = match self.string()? {
            Some(text) => serde_json::Value::from(text).to_string(),
            None => self.trimmed().take(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)).into(),
        };
        Document::parse(json, 0).map(Operand::Literal).map_err(|_| "a value is missing in a filter")
    }

    fn path(&mut self) -> Parsed<Option<Path>> {
        let is_relative = self.eat("@");
        let segments = (is_relative || self.eat("$")).then(|| self.segments()).transpose()?;
        Ok(segments.map(|segments| Path { is_relative, segments }))
    }

    fn name(&mut self) -> Option<&'a str> {
        let name = self.take(|c| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii());
        name.starts_with(|c: char| !c.is_ascii_digit()).then_some(name)
    }

    fn integer(&mut self) -> Parsed<Option<i64>> {
        let digits = Some(self.trimmed().take(|c| c.is_ascii_digit() || c == '-'))
            .filter(|it| !it.is_empty());
        digits.map(str::parse).transpose().map_err(|_| "an index is not a whole number")
    }

    /// Text in either kind of quotes, with JSON's escapes.
    fn string(&mut self) -> Parsed<Option<String>> {
        let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) else {
            return Ok(None);
        };
        let mut json = String::from('"');
        let mut chars = self.rest.chars();
        while !chars.as_str().starts_with(quote) {
            match chars.next().ok_or("a quote is never closed")? {
                '\\' if chars.as_str().starts_with('\'') => json.extend(chars.next()),
                '\\' => json.extend(['\\'].into_iter().chain(chars.next())),
                '"' => json.push_str("\\\""),
                other => json.push(other),
            }
        }
        self.rest = &chars.as_str()[1..];
        serde_json::from_str(&(json + "\"")).map_err(|_| "a string has an invalid escape")
    }

    fn list<T>(&mut self, between: &str, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(between) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// What `read` reads, and the `)` after it.
    fn closed<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let inside = read(self)?;
        self.expect(")", "a `(` is never closed").map(|()| inside)
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        let inside =
            if self.depth > MAX_DEPTH { Err("filters are nested too deep") } else { read(self) };
        self.depth -= 1;
        inside
    }

    fn expect(&mut self, token: &str, otherwise: &'static str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(otherwise) }
    }

    /// Passes over white space and `token`, if that comes next.
    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.trim_ascii_start().strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn trimmed(&mut self) -> &mut Self {
        self.rest = self.rest.trim_ascii_start();
        self
    }

    fn take(&mut self, fits: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !fits(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }
}

fn singular(path: Path) -> Parsed<Operand> {
    if !path.is_singular() {
        return Err("a path in a comparison may hold only names and indexes");
    }
    Ok(Operand::Singular(path))
}
