//! Splits JSON into the values that a path selects.

use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::JsonPath;
use crate::model::ContentType;
use crate::processor::fragments::{Fragments, LAYOUT, VALUE};
use crate::processor::json::query;
use crate::processor::json::scanner::Scanner;
use crate::processor::json::wanted::{Segment, Wanted};
use crate::processor::{
    Config, Error, Gives, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
    text,
};

const ORIGINAL: Route = Route(1);
/// The numbers under which a plain path asks for its pieces, and for what comes before its first `*`.
const PIECE: usize = 0;
const HOLDER: usize = 1;
/// The most pieces whose places are remembered. For more, the content is scanned again.
const MOST_REMEMBERED: usize = 1 << 16;

/// Makes a FlowFile of each value that a JSON path selects.
///
/// Pieces keep their exact text. A path of only names, indexes and `*` works on content of any size. If
/// such a path does not exist in the content, the FlowFile goes to `failure`. An empty array gives no
/// pieces. Any other path works on 16 MiB at most. It fails after 100 million steps, or after a million
/// matches if the content has fewer than a million values.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SplitJson {
    /// The path of the values to take. End the path in `[*]` for the elements of an array.
    path: JsonPath,
    /// Give a piece that is a string as its text, without quotes and escapes.
    #[serde(default)]
    unquote: bool,
}

impl Config for SplitJson {
    const TYPE: &str = "SplitJson";
    const EXAMPLE: &str = r#"
path: "$.features[*]"
"#;

    fn describe(&self) -> Spec {
        let gives = if self.unquote { Gives::Unknown } else { Gives::Content(ContentType::Json) };
        let pieces = Relationship::success().fragments().gives(gives);
        Spec::transform([pieces, Relationship::original()]).takes(ContentType::Json)
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        let Some(steps) = query::plain_steps(&self.path) else { return self.into_processor() };
        let mut wanted = Wanted::default();
        wanted.add(steps.iter().take_while(|step| **step != Segment::Any).cloned(), HOLDER);
        wanted.add(steps, PIECE);
        Arc::new(Streaming { config: self, wanted }).into_processor()
    }
}

impl Transform for SplitJson {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        query::check_size(item.content().len())?;
        let content = item.read()?;
        self.emit_all(item, query::select(&self.path, &content, &query::parse(&content)?)?)
    }
}

/// For a plain path.
struct Streaming {
    config: Arc<SplitJson>,
    wanted: Wanted,
}

impl Transform for Streaming {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let mut ranges = Vec::new();
        let mut count = 0;
        let mut has_holder = false;
        Scanner::of_stream(text::stream(item)?).find(&self.wanted, |found| {
            if found.number == HOLDER {
                has_holder |= found.is_container;
            } else {
                if count < MOST_REMEMBERED {
                    ranges.push(found.range);
                }
                count += 1;
            }
            Ok(())
        })?;
        if count == 0 && !has_holder {
            let path = self.config.path.as_str();
            return Err(Error::BadData(format!("the content has nothing at `{path}`")));
        }
        if count == ranges.len() {
            return self.config.emit_all(item, ranges);
        }
        let mut fragments = self.config.fragments(item, count);
        Scanner::of_stream(text::stream(item)?).find(&self.wanted, |found| match found.number {
            PIECE => self.config.emit(item, &mut fragments, found.range),
            _ => Ok(()),
        })?;
        Ok(ORIGINAL)
    }
}

impl SplitJson {
    fn fragments(&self, item: &Item, count: usize) -> Fragments {
        let mut fragments = Fragments::new(item, count as u64);
        // Without its quotes a piece is a line of text.
        fragments.set(LAYOUT, if self.unquote { "none" } else { VALUE });
        fragments
    }

    fn emit_all(&self, item: &mut Item, ranges: Vec<Range<u64>>) -> Result<Route> {
        let mut fragments = self.fragments(item, ranges.len());
        ranges.into_iter().try_for_each(|range| self.emit(item, &mut fragments, range))?;
        Ok(ORIGINAL)
    }

    #[inline]
    fn emit(&self, item: &mut Item, fragments: &mut Fragments, range: Range<u64>) -> Result<()> {
        let mut piece = item.input().content().slice(range);
        if self.unquote && item.read_part(&piece.slice(0..1))?.starts_with(b"\"") {
            let json = item.read_part(&piece)?;
            piece = item.write(query::unquoted(text::decode(&json)?, "a piece")?.as_bytes())?;
        }
        fragments.emit(item, piece)
    }
}
