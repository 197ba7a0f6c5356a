//! How `#{name}` is written.

use std::ops::Range;

/// The name in the `#{name}` that starts `text`. Any other `#{`, as in the regex `#{2}`, is text.
pub(in crate::flow) fn reference_at(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("#{")?;
    let length = rest.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))?;
    let starts_well = rest.starts_with(|c: char| c.is_alphabetic() || c == '_');
    (starts_well && rest[length..].starts_with('}')).then(|| &rest[..length])
}

/// A stretch of a value that is replaced.
pub(in crate::flow) enum Piece<'a> {
    /// `#{name}`.
    Reference(&'a str),
    /// A `##` before `{name}`, which stands for one `#`.
    Hash,
}

/// The stretches of `text` that are replaced, in order.
pub(in crate::flow) fn pieces(text: &str) -> impl Iterator<Item = (Range<usize>, Piece<'_>)> {
    text.match_indices("#{").flat_map(|(at, _)| {
        let name = reference_at(&text[at..]);
        let hashes = name.map_or(0, |_| at + 1 - text[..at].trim_end_matches('#').len());
        let start = at + 1 - hashes;
        let pairs = (0..hashes / 2).map(move |n| (start + 2 * n..start + 2 * n + 2, Piece::Hash));
        let name = name.filter(|_| hashes % 2 == 1);
        pairs.chain(name.map(|name| (at..at + name.len() + "#{}".len(), Piece::Reference(name))))
    })
}

/// Each `#{name}` in `text`: where it is, and the name.
pub(in crate::flow) fn references(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    pieces(text).filter_map(|(range, piece)| match piece {
        Piece::Reference(name) => Some((range, name)),
        Piece::Hash => None,
    })
}
