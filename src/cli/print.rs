//! How commands print tables, numbers, sizes, paths and XML.

use std::io::{self, Write};
use std::path::Path;

use crate::flow::words::{counted, without_controls};

/// Writes `rows` in columns. The columns whose index is in `numeric` are aligned to the right.
pub(super) fn table<const N: usize>(
    out: &mut impl Write,
    rows: &[[String; N]],
    numeric: &[usize],
) -> io::Result<()> {
    let rows: Vec<_> =
        rows.iter().map(|row| row.each_ref().map(|it| without_controls(it))).collect();
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    for row in &rows {
        let mut line = String::new();
        for (at, (cell, width)) in row.iter().zip(&widths).enumerate() {
            // Padded here, because `format!` panics at a width above 65,535.
            let pad = " ".repeat(width - cell.chars().count());
            let (left, right) = if numeric.contains(&at) { (&pad, cell) } else { (cell, &pad) };
            line += &format!("{left}{right}  ");
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// `1,234,567`.
pub(super) fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// `1,234 things`, or `1 thing`.
pub(super) fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// Such as `, 2 errors, 1 warning`. A count of zero is left out.
pub(super) fn nonzero_counts(counts: &[(usize, &str)]) -> String {
    counts
        .iter()
        .filter(|it| it.0 > 0)
        .map(|(n, noun)| format!(", {}", counted(*n, noun)))
        .collect()
}

/// A path with its control characters escaped.
pub(super) fn shown(path: &Path) -> String {
    without_controls(&path.to_string_lossy())
}

/// Characters that XML cannot represent are replaced.
pub(super) fn xml_escaped(text: &str) -> String {
    let is_banned = |c| matches!(c, '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}') && c != '\n';
    let text = text.replace(is_banned, "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(super) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}
