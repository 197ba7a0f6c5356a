//! Runs a path on a document, depth first and within a number of steps.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use foldhash::HashMap;
use regex::Regex;

use super::path::{Operand, Path, Segment, Selector, Test};
use super::{Json, Kind};
use crate::expr::number::Decimal;

/// The most work for one search. A step is a look at one value, or at 16 bytes of text.
const MAX_STEPS: usize = 100_000_000;
const STEP_BYTES: usize = 16;
/// A path may have as many matches as the document has values, or this many if that is more.
const MAX_MATCHES: usize = 1_000_000;
/// The steps that compiling a pattern counts as, and how many patterns are kept.
const PATTERN_STEPS: usize = 10_000;
const KEPT_PATTERNS: usize = 16;

/// The error completes "the path ...".
type Searched<T = ()> = Result<T, String>;
type Take<'t, 'd> = &'t mut dyn FnMut(&mut Search<'d>, Json<'d>) -> Searched;

/// What a path selects, and what that took.
pub(crate) struct Matches<'d> {
    pub values: Vec<Json<'d>>,
    pub steps: usize,
}

impl Path {
    /// The matches in `root`. Of several members with one name, a singular path gives the last.
    pub fn select<'d>(&'d self, root: Json<'d>) -> Searched<Matches<'d>> {
        let mut matches = self.select_all(root)?;
        if self.is_singular() {
            matches.values.drain(..matches.values.len().saturating_sub(1));
        }
        Ok(matches)
    }

    /// The same with every member of a name.
    pub fn select_all<'d>(&'d self, root: Json<'d>) -> Searched<Matches<'d>> {
        let mut search =
            Search { root, steps: 0, absolute: HashMap::default(), patterns: HashMap::default() };
        let mut values = Vec::new();
        let most = root.all().len().max(MAX_MATCHES);
        search.follow(&self.segments, root, &mut |_, value| {
            values.push(value);
            if values.len() > most { Err(format!("has more than {most} matches")) } else { Ok(()) }
        })?;
        Ok(Matches { values, steps: search.steps })
    }
}

struct Search<'d> {
    root: Json<'d>,
    steps: usize,
    /// What the paths in filters that start at `$` came to, which is the same for every value.
    absolute: HashMap<*const Path, (usize, Option<Json<'d>>)>,
    /// A pattern that does not compile matches nothing.
    patterns: HashMap<(Cow<'d, str>, bool), Option<Regex>>,
}

/// One side of a comparison.
#[derive(Clone, Copy)]
enum Side<'d> {
    Nothing,
    Count(usize),
    Value(Json<'d>),
}

impl<'d> Search<'d> {
    fn spend(&mut self, steps: usize) -> Searched {
        self.steps += steps;
        if self.steps > MAX_STEPS {
            return Err(format!("takes more than {MAX_STEPS} steps"));
        }
        Ok(())
    }

    /// It recurses no deeper than the document nests.
    fn follow(&mut self, segments: &'d [Segment], from: Json<'d>, take: Take<'_, 'd>) -> Searched {
        let Some((segment, rest)) = segments.split_first() else { return take(self, from) };
        for parent in from.all().take(if segment.descends { usize::MAX } else { 1 }) {
            self.spend(1)?;
            if matches!(parent.kind(), Kind::Object | Kind::Array) {
                for selector in &segment.selectors {
                    self.pick(selector, parent, &mut |this, it| this.follow(rest, it, take))?;
                }
            }
        }
        Ok(())
    }

    fn pick(&mut self, selector: &'d Selector, parent: Json<'d>, take: Take<'_, 'd>) -> Searched {
        self.spend(1)?;
        match (selector, parent.kind()) {
            (Selector::Index(_) | Selector::Slice { .. }, Kind::Object)
            | (Selector::Name(_), Kind::Array) => Ok(()),
            (&Selector::Index(index), _) => {
                let len = if index < 0 { parent.children().count() } else { 0 };
                let at = usize::try_from(index + len as i64).unwrap_or(usize::MAX);
                self.spend(len + at.min(parent.all().len()))?;
                parent.children().nth(at).map_or(Ok(()), |(_, element)| take(self, element))
            }
            (&Selector::Slice { start, end, step }, _) => {
                let elements: Vec<_> = parent.children().map(|(_, element)| element).collect();
                self.spend(elements.len())?;
                slice(start, end, step, elements.len()).try_for_each(|at| take(self, elements[at]))
            }
            _ => parent.children().try_for_each(|(key, value)| {
                self.spend(1 + key.map_or(0, |key| key.range().len() / STEP_BYTES))?;
                let is_picked = match selector {
                    Selector::Name(name) => {
                        key.and_then(Json::string).is_some_and(|it| it == *name)
                    }
                    Selector::Filter(test) => self.holds(test, value)?,
                    _ => true,
                };
                if is_picked { take(self, value) } else { Ok(()) }
            }),
        }
    }

    fn holds(&mut self, test: &'d Test, of: Json<'d>) -> Searched<bool> {
        Ok(match test {
            Test::Or(tests) | Test::And(tests) => {
                let decisive = matches!(test, Test::Or(_));
                for test in tests {
                    if self.holds(test, of)? == decisive {
                        return Ok(decisive);
                    }
                }
                !decisive
            }
            Test::Not(test) => !self.holds(test, of)?,
            Test::Exists(path) => self.count(path, of)?.0 > 0,
            Test::Equal(a, b) | Test::Less(a, b) | Test::LessOrEqual(a, b) => {
                let a = self.side(a, of)?;
                let b = self.side(b, of)?;
                match self.compare(a, b)? {
                    Some(Ordering::Equal) => !matches!(test, Test::Less(..)),
                    Some(Ordering::Less) => !matches!(test, Test::Equal(..)),
                    _ => false,
                }
            }
            Test::Matches { text, pattern, is_whole } => {
                let text = self.side(text, of)?;
                let pattern = self.side(pattern, of)?;
                let Some((text, pattern)) = text.string().zip(pattern.string()) else {
                    return Ok(false);
                };
                self.spend(text.len() + pattern.len() / STEP_BYTES)?;
                self.pattern(pattern, *is_whole)?.is_some_and(|regex| regex.is_match(&text))
            }
        })
    }

    fn pattern(&mut self, source: Cow<'d, str>, is_whole: bool) -> Searched<Option<&Regex>> {
        let key = (source, is_whole);
        if !self.patterns.contains_key(&key) {
            self.spend(PATTERN_STEPS + key.0.len())?;
            if self.patterns.len() == KEPT_PATTERNS {
                self.patterns.clear();
            }
        }
        let compile = |(source, _): &(Cow<str>, bool)| {
            let (start, end) = if is_whole { ("^", "$") } else { ("", "") };
            Regex::new(&format!("(?R){start}({source}){end}")).ok()
        };
        Ok(self.patterns.entry(key).or_insert_with_key(compile).as_ref())
    }

    /// How many matches a path in a filter has, and the last of them.
    fn count(&mut self, path: &'d Path, of: Json<'d>) -> Searched<(usize, Option<Json<'d>>)> {
        self.spend(1)?;
        let key = (!path.is_relative).then(|| std::ptr::from_ref(path));
        if let Some(known) = key.and_then(|key| self.absolute.get(&key)) {
            return Ok(*known);
        }
        let mut found = (0, None);
        let from = if path.is_relative { of } else { self.root };
        self.follow(&path.segments, from, &mut |_, value| {
            found = (found.0 + 1, Some(value));
            Ok(())
        })?;
        if let Some(key) = key {
            self.absolute.insert(key, found);
        }
        Ok(found)
    }

    fn side(&mut self, operand: &'d Operand, of: Json<'d>) -> Searched<Side<'d>> {
        Ok(match operand {
            Operand::Literal(document) => Side::Value(document.root()),
            Operand::Singular(path) => self.count(path, of)?.1.map_or(Side::Nothing, Side::Value),
            Operand::Only(path) => match self.count(path, of)? {
                (1, Some(value)) => Side::Value(value),
                _ => Side::Nothing,
            },
            Operand::Count(path) => Side::Count(self.count(path, of)?.0),
            Operand::Length(operand) => {
                let len = match self.side(operand, of)? {
                    Side::Value(it) if matches!(it.kind(), Kind::Object | Kind::Array) => {
                        Some(it.children().count())
                    }
                    other => other.string().map(|text| text.chars().count()),
                };
                self.spend(len.unwrap_or(0))?;
                len.map_or(Side::Nothing, Side::Count)
            }
        })
    }

    /// Only numbers and strings have an order. Other values are equal or not.
    fn compare(&mut self, a: Side<'d>, b: Side<'d>) -> Searched<Option<Ordering>> {
        if let Some((a, b)) = a.number().zip(b.number()) {
            self.spend(1 + (a.len() + b.len()) / STEP_BYTES)?;
            let order =
                a.parse::<f64>().ok().zip(b.parse().ok()).and_then(|(a, b)| a.partial_cmp(&b));
            if order != Some(Ordering::Equal) {
                return Ok(order);
            }
            // Ids and amounts are often too long for a double to tell apart.
            let exact = Decimal::parse(&a).zip(Decimal::parse(&b));
            return Ok(exact.map(|(a, b)| a.compare(&b)).or(order));
        }
        let (a, b) = match (a, b) {
            (Side::Nothing, Side::Nothing) => return Ok(Some(Ordering::Equal)),
            (Side::Value(a), Side::Value(b)) if a.kind() == b.kind() => (a, b),
            _ => return Ok(None),
        };
        self.spend(1 + (a.range().len() + b.range().len()) / STEP_BYTES)?;
        let is_equal = match a.kind() {
            Kind::String => return Ok(a.string().zip(b.string()).map(|(a, b)| a.cmp(&b))),
            Kind::Array => {
                a.children().count() == b.children().count()
                    && self.are_equal(a.children().zip(b.children()).map(|(a, b)| (a.1, b.1)))?
            }
            Kind::Object => {
                let by_name =
                    |(key, value): (Option<Json<'d>>, _)| (key.and_then(Json::string), value);
                let [a, b] = [a, b].map(|it| BTreeMap::from_iter(it.children().map(by_name)));
                a.keys().eq(b.keys()) && self.are_equal(a.into_values().zip(b.into_values()))?
            }
            _ => a.text() == b.text(),
        };
        Ok(is_equal.then_some(Ordering::Equal))
    }

    fn are_equal(&mut self, pairs: impl Iterator<Item = (Json<'d>, Json<'d>)>) -> Searched<bool> {
        for (a, b) in pairs {
            if self.compare(Side::Value(a), Side::Value(b))? != Some(Ordering::Equal) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl<'d> Side<'d> {
    fn string(self) -> Option<Cow<'d, str>> {
        if let Self::Value(value) = self { value.string() } else { None }
    }

    /// The digits of a number.
    fn number(self) -> Option<Cow<'d, str>> {
        match self {
            Self::Count(count) => Some(count.to_string().into()),
            Self::Value(value) if value.kind() == Kind::Number => Some(value.text().into()),
            _ => None,
        }
    }
}

/// The indexes that a slice takes from `len` elements.
fn slice(
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
    len: usize,
) -> impl Iterator<Item = usize> {
    let len = len as i64;
    let (first, last) = if step > 0 { (0, len) } else { (len - 1, -1) };
    let place =
        |at: i64| (if at < 0 { at + len } else { at }).clamp(first.min(last), first.max(last));
    let start = start.map_or(first, place);
    let end = end.map_or(last, place);
    std::iter::successors(Some(start), move |at| at.checked_add(step))
        .take_while(move |at| step > 0 && *at < end || step < 0 && *at > end)
        .map(|at| at as usize)
}
