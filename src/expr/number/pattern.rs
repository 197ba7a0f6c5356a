//! Patterns such as `#,##0.00`, which are those of Java's `DecimalFormat` without an exponent.

use super::{Decimal, MAX_PLACES, Rounding};
use crate::expr::EvalError;
use crate::expr::args::Compile;
use crate::expr::error::quote;

#[derive(Clone, Debug)]
pub(in crate::expr) struct NumberPattern {
    digits: Digits,
    positive: Affixes,
    negative: Affixes,
}

#[derive(Clone, Debug)]
struct Digits {
    least_whole: usize,
    least_places: usize,
    most_places: usize,
    /// The size of the last group of whole digits, and of each group before it.
    groups: Option<(usize, usize)>,
}

/// The text around the digits.
#[derive(Clone, Debug, Default)]
struct Affixes {
    before: String,
    after: String,
    is_percent: bool,
}

impl Compile for NumberPattern {
    fn compile(source: &str) -> Result<Self, String> {
        Self::parse(source)
            .map_err(|why| format!("{} is not a number pattern: {why}", quote(source)))
    }
}

impl NumberPattern {
    fn parse(source: &str) -> Result<Self, &'static str> {
        let mut rest = source;
        let (digits, positive) = part(&mut rest)?;
        let negative = match rest.strip_prefix(';') {
            Some(second) => {
                rest = second;
                part(&mut rest)?.1
            }
            None => Affixes { before: format!("-{}", positive.before), ..positive.clone() },
        };
        if !rest.is_empty() {
            return Err("it has more than two parts; put a literal `;` in single quotes");
        }
        Ok(Self { digits: Digits::parse(digits)?, positive, negative })
    }

    /// `number`, rounded half up, with `point` before its fraction and `gap` between its groups.
    pub fn write(&self, number: &Decimal, point: &str, gap: &str) -> Result<String, EvalError> {
        let Digits { least_whole, least_places, most_places, groups } = self.digits;
        let factor = if self.positive.is_percent { 100 } else { 1 };
        let scaled = number.times(&factor.into());
        let rounded = scaled.and_then(|it| it.round(most_places as i32, Rounding::HalfUp));
        let text = rounded.ok_or_else(|| super::too_long(number))?.to_string();
        let unsigned = text.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let fraction = &fraction[..fraction.trim_end_matches('0').len().max(least_places)];
        let whole = whole.trim_start_matches('0');
        let width = whole.len().max(least_whole).max(fraction.is_empty().into());
        EvalError::check_size(width * gap.len())?;

        let affixes = if text.starts_with('-') { &self.negative } else { &self.positive };
        let mut out = affixes.before.clone();
        let padded = std::iter::repeat_n('0', width - whole.len()).chain(whole.chars());
        for (digit, left) in padded.zip((0..width).rev()) {
            out.push(digit);
            if groups.is_some_and(|(last, each)| left >= last && (left - last) % each == 0) {
                out.push_str(gap);
            }
        }
        if !fraction.is_empty() {
            out.extend([point, fraction]);
        }
        Ok(out + &affixes.after)
    }
}

fn is_of_digits(c: char) -> bool {
    matches!(c, '#' | '0'..='9' | ',' | '.')
}

/// Takes the text up to the next `;`, and gives its digits and what stands around them.
fn part<'s>(rest: &mut &'s str) -> Result<(&'s str, Affixes), &'static str> {
    let mut is_percent = false;
    let before = affix(rest, &mut is_percent)?;
    let digits;
    (digits, *rest) = rest.split_at(rest.find(|c| !is_of_digits(c)).unwrap_or(rest.len()));
    if !digits.contains(['#', '0']) {
        return Err("it needs a `0` or a `#` for the digits, as in `#,##0.00`");
    }
    let after = affix(rest, &mut is_percent)?;
    if rest.starts_with(is_of_digits) {
        return Err("its digits must be in one run of `#`, `0`, `,` and `.`, as in `#,##0.00`; \
                    put other such signs in single quotes");
    }
    Ok((digits, Affixes { before, after, is_percent }))
}

/// Takes literal text, up to the digits or the end of the part.
fn affix(rest: &mut &str, is_percent: &mut bool) -> Result<String, &'static str> {
    let mut text = String::new();
    let mut is_quoted = false;
    while let Some(c) = rest.chars().next() {
        if !is_quoted && (c == ';' || is_of_digits(c)) {
            break;
        }
        *rest = &rest[c.len_utf8()..];
        *is_percent |= c == '%' && !is_quoted;
        if c != '\'' {
            text.push(c);
        } else if let Some(after) = rest.strip_prefix('\'') {
            text.push(c);
            *rest = after;
        } else {
            is_quoted = !is_quoted;
        }
    }
    if is_quoted { Err("a quote is never closed") } else { Ok(text) }
}

impl Digits {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let sizes: Vec<_> = whole.split(',').skip(1).map(str::len).collect();
        let groups = match sizes[..] {
            [] => None,
            [only] => Some((only, only)),
            [.., each, last] => Some((last, each)),
        };
        if fraction.contains([',', '.']) || groups.is_some_and(|(last, each)| last < 3 || each < 2)
        {
            return Err("in a pattern, `.` is always the decimal point and `,` parts the \
                        thousands; for a decimal comma, write `formatNumber('#,##0.00', ',')`");
        }
        let whole = whole.replace(',', "");
        let whole_zeros = whole.trim_start_matches('#');
        let place_zeros = fraction.trim_end_matches('#');
        if whole_zeros.chars().chain(place_zeros.chars()).any(|c| c != '0') {
            return Err("each digit must be `0` or `#`, with the zeros nearest to the point");
        }
        if text.len() > MAX_PLACES as usize {
            return Err("it has more digits than a decimal can have");
        }
        // As in Java, `#.##` writes 0.5, and `#.00` writes .50.
        let has_units_digit = text.contains("#.") && !text.contains('0');
        Ok(Self {
            least_whole: whole_zeros.len().max(has_units_digit.into()),
            least_places: place_zeros.len(),
            most_places: fraction.len(),
            groups,
        })
    }
}
