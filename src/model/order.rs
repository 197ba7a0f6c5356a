//! The order in which a queue hands out its FlowFiles.

use super::time::Moment;
use super::{AttrType, FlowFile};

/// Which FlowFile of a queue goes first. Ties are first in, first out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Order {
    /// First in, first out.
    #[default]
    Fifo,
    /// The earliest lineage start.
    Oldest,
    /// The latest lineage start.
    Newest,
    /// By an attribute. A FlowFile that lacks it, or holds it in another type, goes last.
    Attribute {
        /// The attribute.
        name: String,
        /// Numbers and timestamps compare by value, all else as text.
        compare_as: AttrType,
        /// Whether the greatest goes first.
        descending: bool,
    },
}

/// A FlowFile's rank under some [`Order`]: the least goes first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SortKey {
    pub missing: bool,
    pub number: u64,
    pub rest: Option<Box<[u8]>>,
}

impl Order {
    #[inline]
    pub(crate) fn key(&self, flowfile: &FlowFile) -> SortKey {
        let number = |number| SortKey { number, ..SortKey::default() };
        match self {
            Self::Fifo => SortKey::default(),
            Self::Oldest => number(unsigned(flowfile.lineage_start)),
            Self::Newest => number(!unsigned(flowfile.lineage_start)),
            Self::Attribute { name, compare_as, descending } => flowfile
                .get(name)
                .and_then(|text| key_of(&text, compare_as, *descending))
                .unwrap_or(SortKey { missing: true, ..SortKey::default() }),
        }
    }
}

fn key_of(text: &str, ty: &AttrType, descending: bool) -> Option<SortKey> {
    let flip = |n: u64| if descending { !n } else { n };
    let fine = |n: i64| Some(flip(unsigned(n)).to_be_bytes().into());
    let (number, rest) = match ty {
        AttrType::Int => (unsigned(text.parse().ok()?), None),
        AttrType::Decimal => {
            // Adding zero turns -0 into 0.
            let value = text.parse::<f64>().ok().filter(|value| value.is_finite())? + 0.0;
            let bits = value.to_bits();
            // Whole numbers past 2^53 share a float with their neighbours.
            let exact = text.parse().unwrap_or(value as i64);
            (if value < 0.0 { !bits } else { bits | 1 << 63 }, fine(exact))
        }
        AttrType::Timestamp => {
            let nanos = Moment::read(text).filter(|it| it.has_offset)?.nanos;
            (unsigned((nanos >> 32) as i64), fine(i64::from(nanos as u32)))
        }
        // UTF-8 has no byte above 0xf4, so the end mark puts a prefix after its extensions.
        _ if descending => (0, Some(text.bytes().map(|byte| 0xfe - byte).chain([0xff]).collect())),
        _ => (0, Some(text.as_bytes().into())),
    };
    Some(SortKey { missing: false, number: flip(number), rest })
}

/// Maps signed to unsigned numbers, keeping their order.
fn unsigned(n: i64) -> u64 {
    n.cast_unsigned() ^ 1 << 63
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_the_type_in_both_directions() {
        let rising: [(AttrType, &[&str]); 4] = [
            (AttrType::Int, &["-10", "-2", "007", "10"]),
            (
                AttrType::Decimal,
                &["-1e3", "-0.5", "0", "2.5", "9007199254740992", "9007199254740993"],
            ),
            (
                AttrType::Timestamp,
                &[
                    "1969-12-31T23:59:59.5Z",
                    "2026-01-01T09:00:00+09:00",
                    "2026-01-01T00:00:00.001Z",
                ],
            ),
            (AttrType::String, &["", "10", "2", "a", "a\0", "ab", "é"]),
        ];
        for (ty, texts) in rising {
            for pair in texts.windows(2) {
                let key = |at: usize, descending| key_of(pair[at], &ty, descending).unwrap();
                assert!(key(0, false) < key(1, false), "{pair:?}");
                assert!(key(0, true) > key(1, true), "{pair:?}");
            }
        }
    }
}
