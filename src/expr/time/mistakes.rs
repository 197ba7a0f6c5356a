//! Finds letters in a date pattern that are valid, but not what was meant, such as `yyyy-mm-dd`.

use std::fmt;
use std::ops::Range;

const HOURS: &str = "HhKk";
/// The codes of `strftime`, each with the letters for the same field.
const STRFTIME: [(&str, &str); 19] = [
    ("%Y", "yyyy"),
    ("%y", "yy"),
    ("%m", "MM"),
    ("%b", "MMM"),
    ("%B", "MMMM"),
    ("%d", "dd"),
    ("%j", "DDD"),
    ("%a", "EEE"),
    ("%A", "EEEE"),
    ("%H", "HH"),
    ("%I", "hh"),
    ("%p", "a"),
    ("%M", "mm"),
    ("%S", "ss"),
    ("%f", "SSSSSS"),
    ("%z", "Z"),
    ("%Z", "z"),
    ("%F", "yyyy-MM-dd"),
    ("%T", "HH:mm:ss"),
];

pub(in crate::expr) struct Mistake {
    /// What is wrong with the first such letter.
    pub cause: String,
    /// The pattern with all of them put right.
    pub corrected: String,
}

impl Mistake {
    pub(super) fn find(source: &str) -> Option<Self> {
        if let Some(corrected) = from_strftime(source) {
            let cause = "a date pattern has Java's letters, not the `%` codes of `strftime`".into();
            return Some(Self { cause, corrected });
        }
        let mut letters = Letters::of(source);
        let mut cause = None;
        // One correction can bring out the next, as in `HH:MM:SS`, so they are made in turn.
        for at in 0..letters.runs.len() {
            let Some((meant, why)) = letters.correction(at) else { continue };
            let range = letters.runs[at].1.clone();
            cause.get_or_insert_with(|| format!("in a date pattern, `{}` {why}", &source[range]));
            letters.runs[at].0 = meant;
        }
        let cause = cause?;
        let mut corrected = source.to_owned();
        for (letter, range) in letters.runs {
            corrected.replace_range(range.clone(), &letter.to_string().repeat(range.len()));
        }
        Some(Self { cause, corrected })
    }

    pub fn help(&self) -> String {
        format!("write `{}`", self.corrected)
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.help())
    }
}

/// The pattern that means the same as `source`, if that is written for `strftime`.
fn from_strftime(source: &str) -> Option<String> {
    let mut parts = source.split('%');
    let mut pattern = parts.next()?.to_owned();
    for part in parts {
        let (code, text) = part.split_at_checked(1)?;
        let (_, letters) = STRFTIME.iter().find(|(known, _)| known.ends_with(code))?;
        // In `dd%MM`, the sign only stands between two fields.
        if text.starts_with(code) {
            return None;
        }
        pattern.push_str(letters);
        pattern.push_str(&text.replace('T', "'T'").replace('Z', "'Z'"));
    }
    (pattern != source && !source.contains('\'')).then_some(pattern)
}

/// The runs of one letter in a pattern, outside quotes.
struct Letters<'s> {
    source: &'s str,
    runs: Vec<(char, Range<usize>)>,
    /// The letters that the pattern has, each once.
    used: String,
}

impl<'s> Letters<'s> {
    fn of(source: &'s str) -> Self {
        let mut runs: Vec<(char, Range<usize>)> = Vec::new();
        let mut used = String::new();
        let mut is_quoted = false;
        for (at, c) in source.char_indices() {
            is_quoted ^= c == '\'';
            if is_quoted || !c.is_ascii_alphabetic() {
                continue;
            }
            match runs.last_mut() {
                Some((letter, range)) if *letter == c && range.end == at => range.end += 1,
                _ => runs.push((c, at..at + 1)),
            }
            if !used.contains(c) {
                used.push(c);
            }
        }
        Self { source, runs, used }
    }

    /// The letter that was meant for the run `at`, and what the written one means.
    fn correction(&self, at: usize) -> Option<(char, &'static str)> {
        let (letter, range) = &self.runs[at];
        let previous = self.runs[..at].last();
        let next = self.runs.get(at + 1);
        let has = |any: &str| self.used.contains(|c| any.contains(c));
        let follows = |any: &str| previous.is_some_and(|(letter, _)| any.contains(*letter));
        let precedes = |any: &str| next.is_some_and(|(letter, _)| any.contains(*letter));
        let gap = previous.map_or("", |(_, before)| &self.source[before.end..range.start]);
        let is_in_date =
            (follows("yuYdD") || precedes("yuYdD")) && !follows(HOURS) && !precedes("s");
        let is_in_clock = follows(HOURS) && (gap == ":" || !precedes("yuYdD"));
        Some(match (letter, range.len()) {
            ('m', ..=4) if is_in_date => ('M', "is the minute, not the month"),
            ('M', ..=2) if is_in_clock || precedes("s") => ('m', "is the month, not the minute"),
            ('S', 2) if follows("m") && !has("s") => ('s', "is a fraction, not the second"),
            ('s', 3..) if follows("s") => ('S', "is the second, not its fraction"),
            ('D', ..=2) if !has("d") && (follows("M") || precedes("Mm")) => {
                ('d', "is the day of the year, not of the month")
            }
            ('Y', _) if !has("w") && has("MLdD") => (
                'y',
                "is the year of the week, which is the next year in the last days of December",
            ),
            ('y', _) if has("w") && !has("YMLdD") => {
                ('Y', "is the calendar year, but week 1 can start in the December before")
            }
            ('h' | 'K', _) if !has("a") => {
                ('H', "is the hour on a 12-hour clock, and there is no `a` for AM or PM")
            }
            _ => return None,
        })
    }
}
