//! Finds the groups of a regular expression, with a short cut for the patterns that logs have.
//!
//! Most such patterns are a sequence of literals and repeated classes, such as `[^ ]+`. A regex
//! first tries the longest run for each class. So if that attempt reaches the end of the pattern, it
//! is the match, and it needs little more than `memchr`. If the attempt fails, the line goes to the
//! `regex` crate. The time stays linear, and the result is the same.

use std::ops::Range;

use regex::{CaptureLocations, Regex};
use regex_syntax::hir::{Class, Hir, HirKind, Look};

#[derive(Clone, Debug)]
pub(crate) struct Matcher {
    regex: Regex,
    /// `None` if the pattern is not such a sequence.
    parts: Option<Vec<Part>>,
}

#[derive(Clone, Debug)]
enum Part {
    Byte(u8),
    Literal(Box<[u8]>),
    /// From `least` to `most` bytes, as many as there are before a stop.
    Run {
        stops: Stops,
        least: usize,
        most: usize,
    },
    /// Sets one end of a group: slot `2n` is the start of group `n`.
    Mark(usize),
    Start,
    End,
}

/// The bytes that end a run.
#[derive(Clone, Debug)]
enum Stops {
    One(u8),
    Two(u8, u8),
    /// Where `unsure`, a character beyond ASCII may be in the class or not, and ends the short cut.
    Table {
        stops: Box<[bool; 256]>,
        unsure: bool,
    },
}

/// Where the groups of a match are.
pub(crate) struct Groups {
    slots: Vec<usize>,
    searched: CaptureLocations,
    is_searched: bool,
}

impl Groups {
    #[inline]
    pub fn get(&self, group: usize) -> Option<(usize, usize)> {
        if self.is_searched {
            return self.searched.get(group);
        }
        Some((self.slots[2 * group], self.slots[2 * group + 1]))
    }
}

impl Matcher {
    /// For a `regex` that was built to take CRLF as a line end, as a flow's are.
    pub fn new(regex: &Regex) -> Self {
        let tree = regex_syntax::ParserBuilder::new().crlf(true).build().parse(regex.as_str());
        let mut parts = Vec::new();
        let is_sequence = tree.is_ok_and(|tree| flatten(&tree, &mut parts).is_some());
        // The parser drops a group that can never take part, as in `(a){0}`.
        let marks = parts.iter().filter(|part| matches!(part, Part::Mark(_))).count();
        let has_all_groups = marks / 2 + 1 == regex.captures_len();
        Self { regex: regex.clone(), parts: (is_sequence && has_all_groups).then_some(parts) }
    }

    pub fn places(&self) -> Groups {
        let slots = vec![0; 2 * self.regex.captures_len()];
        Groups { slots, searched: self.regex.capture_locations(), is_searched: false }
    }

    /// The first match in `text`, whose groups are then in `places`.
    #[inline]
    pub fn find(&self, text: &str, places: &mut Groups) -> Option<Range<usize>> {
        let end =
            self.parts.as_ref().and_then(|parts| follow(parts, text.as_bytes(), &mut places.slots));
        places.is_searched = end.is_none();
        match end {
            Some(end) => Some(0..end),
            None => self.regex.captures_read(&mut places.searched, text).map(|found| found.range()),
        }
    }
}

#[inline]
fn follow(parts: &[Part], text: &[u8], slots: &mut [usize]) -> Option<usize> {
    let mut at = 0;
    for part in parts {
        let rest = &text[at..];
        match part {
            Part::Byte(byte) if rest.first() == Some(byte) => at += 1,
            Part::Literal(bytes) if rest.starts_with(bytes) => at += bytes.len(),
            Part::Run { stops, least, most } => {
                let rest = &rest[..rest.len().min(*most)];
                let length = match stops {
                    Stops::One(stop) => memchr::memchr(*stop, rest),
                    Stops::Two(one, other) => memchr::memchr2(*one, *other, rest),
                    Stops::Table { stops, unsure } => {
                        let found = rest.iter().position(|byte| stops[usize::from(*byte)]);
                        if *unsure && found.is_some_and(|found| !rest[found].is_ascii()) {
                            return None;
                        }
                        found
                    }
                };
                at += Some(length.unwrap_or(rest.len())).filter(|length| length >= least)?;
            }
            Part::Mark(slot) => slots[*slot] = at,
            Part::Start if at == 0 => {}
            Part::End if rest.is_empty() => {}
            _ => return None,
        }
    }
    slots[1] = at;
    Some(at)
}

/// The parser has bounded the tree's depth.
fn flatten(tree: &Hir, parts: &mut Vec<Part>) -> Option<()> {
    let part = match tree.kind() {
        HirKind::Empty => return Some(()),
        HirKind::Concat(all) => return all.iter().try_for_each(|part| flatten(part, parts)),
        HirKind::Capture(group) => {
            parts.push(Part::Mark(2 * group.index as usize));
            flatten(&group.sub, parts)?;
            Part::Mark(2 * group.index as usize + 1)
        }
        HirKind::Literal(literal) => match *literal.0 {
            [byte] => Part::Byte(byte),
            _ => Part::Literal(literal.0.clone()),
        },
        HirKind::Look(Look::Start) => Part::Start,
        HirKind::Look(Look::End) => Part::End,
        HirKind::Class(_) => run(tree, 1, Some(1))?,
        HirKind::Repetition(it) if it.greedy => run(&it.sub, it.min, it.max)?,
        _ => return None,
    };
    parts.push(part);
    Some(())
}

fn run(repeated: &Hir, least: u32, most: Option<u32>) -> Option<Part> {
    let ranges: Vec<(u32, u32)> = match repeated.kind() {
        HirKind::Class(Class::Unicode(it)) => {
            it.iter().map(|it| (it.start().into(), it.end().into())).collect()
        }
        HirKind::Class(Class::Bytes(it)) => {
            it.iter().map(|it| (it.start().into(), it.end().into())).collect()
        }
        HirKind::Literal(it) if it.0.len() == 1 => vec![(it.0[0].into(), it.0[0].into())],
        _ => return None,
    };
    let has = |byte: u8| ranges.iter().any(|(low, high)| (*low..=*high).contains(&byte.into()));
    let &(low, high) = ranges.last()?;
    // Counts are of characters, so they hold for bytes only if they ask no more than "some".
    let takes_all_others =
        low <= 0x80 && high == u32::from(char::MAX) && least <= 1 && most.is_none();
    let stops = match (0..0x80).filter(|byte| !has(*byte)).collect::<Vec<_>>()[..] {
        [stop] if takes_all_others => Stops::One(stop),
        [one, other] if takes_all_others => Stops::Two(one, other),
        _ => {
            let stops = |byte| if byte < 0x80 { !has(byte as u8) } else { !takes_all_others };
            Stops::Table { stops: Box::new(std::array::from_fn(stops)), unsure: high >= 0x80 }
        }
    };
    let most = most.map_or(usize::MAX, |most| most as usize);
    Some(Part::Run { stops, least: least as usize, most })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn matcher(pattern: &str) -> Matcher {
        Matcher::new(&regex::RegexBuilder::new(pattern).crlf(true).build().unwrap())
    }

    fn pattern() -> impl Strategy<Value = String> {
        let atoms = &[
            "a", " ", "é", "ab", "[^ ]", "[^ a]", "[^ ab]", "[a1]", "[aé]", r"\d", r"\S", ".",
        ][..];
        let counts = &["", "", "+", "+", "*", "?", "{2}", "{1,2}", "{2,}", "{0}", "+?"][..];
        let part = (prop::sample::select(atoms), prop::sample::select(counts), 0..5);
        let part = part.prop_map(|(atom, count, group)| match group {
            0 | 1 => format!("({atom}{count})"),
            2 => format!("({atom}){count}"),
            _ => format!("{atom}{count}"),
        });
        (r"\^?", prop::collection::vec(part, 1..4), r"\$?")
            .prop_map(|(start, parts, end)| start + &parts.concat() + &end)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..Default::default() })]

        #[test]
        fn finds_what_the_regex_crate_finds(
            pattern in pattern(),
            texts in prop::collection::vec("[aab1 é٣\r]{0,5}", 30),
        ) {
            let matcher = matcher(&pattern);
            let mut places = matcher.places();
            for text in texts {
                let theirs = matcher.regex.captures(&text);
                let theirs = theirs.map(|all| all.iter().map(|it| it.map(|it| (it.start(), it.end()))).collect());
                let found = matcher.find(&text, &mut places);
                let ours = found.map(|_| (0..matcher.regex.captures_len()).map(|it| places.get(it)).collect::<Vec<_>>());
                prop_assert_eq!(ours, theirs, "{:?}", text);
            }
        }
    }

    #[test]
    fn a_log_line_takes_the_short_cut() {
        let matcher = matcher(r#"^(\S+) \[([^\]]+)\] "(\w+) [^"]*" (\d{3}) (.*)$"#);
        let mut places = matcher.places();
        assert_eq!(matcher.find(r#"::1 [now] "GET /é" 200 zoë"#, &mut places), Some(0..28));
        assert_eq!((places.is_searched, places.get(4)), (false, Some((20, 23))));
    }
}
