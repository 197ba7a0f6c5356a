//! JSON paths as NiFi writes them, rewritten as those of RFC 9535.
//!
//! NiFi's dialect lets `$` be left out, lets any name follow a dot, has more operators in its
//! filters, and may end in a function.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::Mode;
use super::args::Compile;
use super::error::quote;
use super::json::{Json, Kind, Path};
use super::number::Decimal;

/// The most brackets and parentheses in a path.
const MAX_OPEN_BRACKETS: usize = 8;
/// The most steps that can match one value twice: `..`, and lists such as `[0,0]`. Each one
/// multiplies the number of matches.
const MAX_REPEATING_STEPS: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct JsonPath {
    pub path: Path,
    /// For a path that can match several values, its longest start that matches at most one.
    pub stem: Option<Path>,
    pub function: Option<PathFunction>,
}

/// What a path may end in. It gives JSON, or nothing for a value that it does not apply to.
type PathFunction = fn(Json, Mode) -> Option<String>;

impl Compile for JsonPath {
    fn compile(source: &str) -> Result<Self, String> {
        let refuse = |reason: &str| format!("{} is not a JSON path: {reason}", quote(source));
        let parse = |text: &str| Path::parse(text).map_err(refuse);
        let text = standard_operators(source.trim());
        let mut text = &*text;
        let mut function = None;
        if let Some((path, name)) = text.strip_suffix("()").and_then(|text| text.rsplit_once('.')) {
            function = Some(
                function_named(name).ok_or_else(|| refuse("the function at the end is unknown"))?,
            );
            text = path;
        }
        let (path, stem) = standard(text).map_err(|reason| refuse(&reason))?;
        let stem = stem.map(|length| parse(&path[..length])).transpose()?;
        Ok(Self { path: parse(&path)?, stem, function })
    }
}

/// Rewrites `@.a =~ /regex/i`, `@.a in [1, 2]` and `@.a nin [1, 2]`.
fn standard_operators(source: &str) -> Cow<'_, str> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let text = r#"'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*""#;
        let left = format!(r"@(?:[\w.]|\[(?:{text}|\d+)\])*");
        let regex = r"\s*=~\s*/(?<regex>(?:\\.|[^/\\])*)/(?<flags>[imsx]*)";
        let list = format!(r"\s+(?<not>n)?in\s*\[(?<list>(?:{text}|[\w\s,.+-])*)\]");
        // A quoted text is matched too, so that nothing inside it is taken for an operator.
        [format!("{text}|(?<left>{left})(?:{regex}|{list})"), format!(r"{text}|[^,\s]+")]
            .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
    });
    if !source.contains('?') {
        return source.into();
    }
    let [test, item] = &*PATTERNS;
    test.replace_all(source, |found: &Captures| {
        let part = |name| found.name(name).map(|part| part.as_str());
        match (part("left"), part("regex"), part("list")) {
            (Some(left), Some(regex), _) => {
                let regex = format!("(?{}:{regex})", &found["flags"]);
                format!("match({left}, {})", Value::from(regex))
            }
            (Some(left), _, Some(list)) => {
                let tests = item.find_iter(list).map(|item| format!("{left}=={}", item.as_str()));
                let not = if part("not").is_some() { "!" } else { "" };
                format!("{not}({})", tests.collect::<Vec<_>>().join(" || "))
            }
            _ => found[0].to_owned(),
        }
    })
}

/// The path in RFC 9535's syntax, and where its first step that can match several values starts.
fn standard(source: &str) -> Result<(String, Option<usize>), String> {
    let dotted = format!(".{source}");
    let mut rest = source.strip_prefix(['$', '@']).unwrap_or(&dotted);
    let mut path = "$".to_owned();
    let mut stem = None;
    let mut repeating = 0;
    while !rest.is_empty() {
        let start = path.len();
        let step = rest.trim_start_matches('.');
        let dots = rest.len() - step.len();
        if dots > 1 {
            path += "..";
            repeating += 1;
        }
        let (length, is_many) = if step.starts_with('[') {
            let (length, is_many) = bracket(step, &mut repeating)?;
            path.push_str(&step[..length]);
            (length, is_many)
        } else {
            let name = step.split(['.', '[']).next().unwrap_or_default();
            if dots == 0 || name.is_empty() || name.contains([' ', '(']) {
                return Err("write each step as `.name`, or in brackets".into());
            }
            let selector =
                if name == "*" { name.to_owned() } else { Value::from(name).to_string() };
            path.extend(["[", &selector, "]"]);
            (name.len(), name == "*")
        };
        if is_many || dots > 1 {
            stem.get_or_insert(start);
        }
        if repeating > MAX_REPEATING_STEPS {
            return Err(format!(
                "too many steps are `..` or a list such as `[0,1]`; the limit is {MAX_REPEATING_STEPS}"
            ));
        }
        rest = &step[length..];
    }
    Ok((path, stem))
}

/// The length of the bracket that starts `text`, and whether it can match several values. It
/// counts the steps in it that are `repeating`.
fn bracket(text: &str, repeating: &mut usize) -> Result<(usize, bool), String> {
    let mut depth = 0;
    let mut is_many = false;
    let mut quote = None;
    let mut escaped = false;
    // Whether a comma here would start a list, and not part a function's arguments.
    let mut may_list = false;
    for (at, c) in text.char_indices() {
        match (quote, c) {
            (Some(open), _) if c == open && !escaped => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '[' | '(') if depth == MAX_OPEN_BRACKETS => {
                return Err(format!(
                    "brackets are nested too deep; the limit is {MAX_OPEN_BRACKETS}"
                ));
            }
            (None, '[' | '(') => (depth, may_list) = (depth + 1, c == '['),
            (None, ']' | ')') if depth == 1 => return Ok((at + 1, is_many)),
            (None, ']' | ')') => (depth, may_list) = (depth - 1, depth == 2),
            (None, ',') => {
                is_many = true;
                *repeating += usize::from(std::mem::take(&mut may_list));
            }
            (None, '.') if text[..at].ends_with('.') => *repeating += 1,
            (None, _) => is_many |= "*?:".contains(c),
        }
        escaped = c == '\\' && !escaped;
    }
    Err("a `[` is never closed".into())
}

fn function_named(name: &str) -> Option<PathFunction> {
    Some(match name {
        "length" | "size" => |json, _| {
            let has_one = matches!(json.kind(), Kind::Array | Kind::Object);
            has_one.then(|| json.children().count().to_string())
        },
        "keys" => |json, _| {
            let keys: Vec<_> = json.children().filter_map(|(key, _)| Some(key?.text())).collect();
            (json.kind() == Kind::Object).then(|| format!("[{}]", keys.join(",")))
        },
        "first" => |json, _| Some(elements(json).next()?.text().into()),
        "last" => |json, _| Some(elements(json).last()?.text().into()),
        "min" => |json, mode| Aggregate::Min.of(json, mode),
        "max" => |json, mode| Aggregate::Max.of(json, mode),
        "sum" => |json, mode| Aggregate::Sum.of(json, mode),
        "avg" => |json, mode| Aggregate::Average.of(json, mode),
        _ => return None,
    })
}

fn elements(json: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    json.children().filter_map(|(key, value)| key.is_none().then_some(value))
}

#[derive(Clone, Copy)]
enum Aggregate {
    Min,
    Max,
    Sum,
    Average,
}

impl Aggregate {
    /// The result for the numbers in `array`. One that is past the limits of its type is `null`.
    fn of(self, array: Json, mode: Mode) -> Option<String> {
        let numbers = || elements(array).filter(|it| it.kind() == Kind::Number).map(|it| it.text());
        let count = Some(numbers().count()).filter(|count| *count > 0)?;
        let result = match mode {
            Mode::Strict => {
                self.of_decimals(numbers(), count).map(|it| it.with_point().to_string())
            }
            Mode::Lenient => self.of_floats(numbers(), count).map(|it| Value::from(it).to_string()),
        };
        Some(result.unwrap_or_else(|| "null".into()))
    }

    fn of_decimals<'t>(
        self,
        numbers: impl Iterator<Item = &'t str>,
        count: usize,
    ) -> Option<Decimal> {
        let mut numbers = numbers.map(Decimal::parse);
        let mut result = numbers.next()??;
        for number in numbers {
            result = match self {
                Self::Min => std::cmp::min_by(result, number?, Decimal::compare),
                Self::Max => std::cmp::max_by(result, number?, Decimal::compare),
                Self::Sum | Self::Average => result.plus(&number?)?,
            };
        }
        match self {
            Self::Average => result.divided_by(&(count as i64).into()),
            _ => Some(result),
        }
    }

    fn of_floats<'t>(self, numbers: impl Iterator<Item = &'t str>, count: usize) -> Option<f64> {
        let numbers = numbers.filter_map(|text| text.parse::<f64>().ok());
        match self {
            Self::Min => numbers.reduce(f64::min),
            Self::Max => numbers.reduce(f64::max),
            Self::Sum => Some(numbers.sum()),
            Self::Average => Some(numbers.sum::<f64>() / count as f64),
        }
    }
}
