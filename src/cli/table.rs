//! Columns of text, and numbers as people read them.

use std::io::{self, Write};

use crate::flow::words::without_controls;

/// Writes rows in columns. Those whose number is in `numeric` are aligned to the right.
pub(super) fn write(
    out: &mut impl Write,
    rows: &[Vec<String>],
    numeric: &[usize],
) -> io::Result<()> {
    let shown = |row: &Vec<String>| row.iter().map(|cell| without_controls(cell)).collect();
    let rows: Vec<Vec<String>> = rows.iter().map(shown).collect();
    let width = |at: usize| rows.iter().filter_map(|row| Some(row.get(at)?.chars().count())).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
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

pub(super) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}
