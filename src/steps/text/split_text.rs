//! Splits text at line ends.

use std::io::{Read, Write};
use std::num::NonZeroU64;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::PieceLayout;
use super::lines::LineCount;
use crate::model::ContentType;
use crate::processor::fragments::{Fragments, LAYOUT};
use crate::processor::records::PiecePlaces;
use crate::processor::{
    Config, Error, Gives, Item, Lines, Processor, Relationship, Result, Route, Setup, Spec,
    Transform, text,
};
use crate::record::Dialect;

/// The longest header, in bytes. It is kept in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const ORIGINAL: Route = Route(1);

/// Splits text into pieces with a fixed number of lines.
///
/// The lines of a piece are separated by LF, even if the input had CRLF, and a piece has no final line
/// end. A blank line counts as a line. A byte-order mark is left out. Other bytes do not change, so a
/// line that is not UTF-8 fails later and alone, at the first processor that reads it as text.
///
/// `fragment.layout` records what was removed from a piece, so MergeContent can restore the original
/// bytes. Content that is empty, or is only a header, gives no pieces.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SplitText {
    /// The most lines in one piece, not counting the header.
    #[serde(default = "crate::flow::defaults::number::<NonZeroU64, 1>")]
    lines: NonZeroU64,
    /// How many lines at the start are a header, which every piece repeats. If a CSV reader gets the
    /// pieces, the default is the lines that the reader finds above the first row. Otherwise it is 0.
    header_lines: Option<u64>,
    /// Leave out each piece that has only white space after its header, such as a blank line.
    #[serde(default)]
    skip_blank: bool,
}

impl Config for SplitText {
    const TYPE: &str = "SplitText";
    const EXAMPLE: &str = "
lines: 1000
header_lines: 1
";

    fn describe(&self) -> Spec {
        use ContentType::{Csv, Json, Jsonl, Text};
        let gives = Gives::Derived(match (self.lines.get(), self.header_lines.unwrap_or(0)) {
            (1, 0) => |content| match content {
                Json | Jsonl => Some(Json),
                Csv => Some(Csv),
                _ => Some(Text),
            },
            _ => |content| match content {
                Json | Jsonl => Some(Jsonl),
                Csv => Some(Csv),
                _ => Some(Text),
            },
        });
        let pieces = Relationship::success().fragments().gives(gives).with_lines(Lines::Kept);
        Spec::transform([pieces, Relationship::original()]).takes(Text).cuts(self.header_lines)
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let header_lines = setup.cutting.header_lines.unwrap_or(0);
        Arc::new(Splitter { config: self, header_lines, dialect: setup.cutting.dialect })
            .into_processor()
    }
}

struct Splitter {
    config: Arc<SplitText>,
    header_lines: u64,
    dialect: Option<Dialect>,
}

impl Transform for Splitter {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        // Each piece says how many there are, so the lines are counted first.
        let (stream, mark_len) = text::stream(item)?;
        let counted = LineCount::of(stream)?;
        if counted.lines == 0 {
            return Ok(ORIGINAL);
        }
        let header_lines = self.count_header(item, &counted)?;
        let header = header(item, &counted, header_lines)?;
        let total = counted.lines - header_lines;
        let most = self.config.lines.get();
        let sizes = (0..total.div_ceil(most)).map(|piece| most.min(total - piece * most));
        let open = || -> Result<_> {
            let (stream, start) = text::stream(item)?;
            let mut lines = counted.read(stream, start);
            lines.skip(header_lines)?;
            Ok(lines)
        };
        let mut pieces = total.div_ceil(most);
        if let Some(mut lines) = self.config.skip_blank.then(open).transpose()? {
            for count in sizes.clone() {
                pieces -= u64::from(lines.are_blank(count)?);
            }
        }
        // A piece is not held in memory, so a second reader looks at it first.
        let mut ahead = (pieces < total.div_ceil(most)).then(open).transpose()?;
        let mut lines = open()?;
        let mut fragments = Fragments::new(item, pieces);
        let places = PiecePlaces::new(item, &mut fragments.attributes);
        let is_slice = header.is_empty() && (most == 1 || !counted.has_returns);
        let mut of_header = lines.layout.clone();
        of_header.header_lines = header_lines;
        // Most pieces have the same layout as the previous piece, and share its attribute.
        let mut previous = PieceLayout::default();
        let mut has_mark = mark_len > 0;
        for (number, count) in (0..).zip(sizes) {
            if ahead.as_mut().map_or(Ok(false), |ahead| ahead.are_blank(count))? {
                lines.skip(count)?;
                continue;
            }
            lines.layout.restart(&of_header);
            lines.layout.has_mark = std::mem::take(&mut has_mark);
            let piece = if is_slice {
                item.input().content().slice(lines.skip(count)?)
            } else {
                let mut writer = item.writer();
                writer.write_all(&header)?;
                lines.copy(count, &mut writer)?;
                item.finish(writer)?
            };
            if lines.layout != previous {
                std::mem::swap(&mut lines.layout, &mut previous);
                fragments.set(LAYOUT, &previous.to_string());
            }
            fragments.emit_with(item, piece, |it| places.label(it, number * most))?;
        }
        Ok(ORIGINAL)
    }
}

impl Splitter {
    /// How many lines the header has. For a CSV reader, that includes the lines that it skips.
    fn count_header(&self, item: &Item, counted: &LineCount) -> Result<u64> {
        let Some(dialect) = self.dialect else { return Ok(self.header_lines) };
        let mut top = Vec::new();
        text::stream(item)?.0.take(MAX_HEADER_BYTES).read_to_end(&mut top)?;
        let found = dialect.top_lines(&String::from_utf8_lossy(&top)).map_err(Error::BadData)?;
        Ok(found.unwrap_or(counted.lines).max(self.header_lines))
    }
}

/// What each piece starts with.
fn header(item: &Item, counted: &LineCount, count: u64) -> Result<Vec<u8>> {
    let mut header = Vec::new();
    if count == 0 {
        return Ok(header);
    }
    if counted.lines < count {
        let reason = format!("the content ends at line {}, inside its header", counted.lines);
        return Err(Error::BadData(format!("{reason} of {count} lines")));
    }
    let lines = || text::stream(item).map(|(stream, _)| counted.read(stream, 0));
    if lines()?.skip(count)?.end > MAX_HEADER_BYTES {
        let limit = MAX_HEADER_BYTES >> 20;
        return Err(Error::BadData(format!("the header is past the limit of {limit} MiB")));
    }
    lines()?.copy(count, &mut header)?;
    header.push(b'\n');
    Ok(header)
}
