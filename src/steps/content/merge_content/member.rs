//! What a member's content is, as far as joining it goes.

use std::ops::Range;
use std::sync::Arc;

use super::MergeContent;
use super::header::{Evidence, Header};
use crate::model::{ContentType, FlowFile};
use crate::processor::fragments::{FILE, LAYOUT, VALUE};
use crate::processor::json::query;
use crate::processor::{Error, Result};
use crate::record::BOM;
use crate::steps::text::PieceLayout;
use crate::store::{ContentReader, Store};

/// How much of a member's start is looked at. The longest header of SplitText fits.
const HEAD_BYTES: usize = (1 << 20) + 8;
/// The attribute of what TailFile gives: lines with no final line end, from anywhere in a file.
const TAILED: &str = "tail.offset";
/// How many of those lines are the file's header, where TailFile repeats that.
const TAILED_HEADER: &str = "tail.header_lines";
/// How gzip and zstd start. Their streams may follow each other, with nothing between them.
const COMPRESSED: [&[u8]; 2] = [b"\x1F\x8B\x08", b"\x28\xB5\x2F\xFD"];
/// The formats of which two files in a row are not one file, and how they start.
const UNJOINABLE: [(&str, &[u8]); 3] =
    [("Parquet", b"PAR1\x15"), ("Avro", b"Obj\x01"), ("zip", b"PK\x03\x04")];

/// What the flow says of the members.
pub(super) struct JoinRules {
    pub config: Arc<MergeContent>,
    /// Their type, if the checker knows it.
    pub content: Option<ContentType>,
}

pub(super) enum Shape {
    Bytes,
    /// Text whose last line must not run into the next member.
    Lines,
    /// A piece of SplitText that still has its lines.
    Piece(PieceLayout),
    /// A piece of SplitJson that is still one value.
    Value,
    /// One JSON array, and where its elements lie.
    Array(Range<u64>),
    Unjoinable(&'static str),
}

pub(super) struct Member {
    pub shape: Shape,
    /// The length of the byte-order mark that it starts with.
    pub mark_len: usize,
    pub header: Option<Header>,
}

/// What one pass over a member finds.
#[derive(Default)]
pub(super) struct Scan {
    head: Vec<u8>,
    feeds: u64,
    ends_in_feed: bool,
    /// The last byte that is not white space.
    last_visible: Option<u8>,
}

impl Scan {
    /// Reads all of `member`, and so finds any damage before a byte of it is written.
    pub fn read(&mut self, member: &FlowFile, reader: &mut ContentReader) -> Result<()> {
        self.head.clear();
        self.feeds = 0;
        self.ends_in_feed = false;
        self.last_visible = None;
        reader.each_chunk(&member.content, |chunk| {
            self.head.extend_from_slice(&chunk[..chunk.len().min(HEAD_BYTES - self.head.len())]);
            self.feeds += memchr::memchr_iter(b'\n', chunk).count() as u64;
            self.ends_in_feed = chunk.ends_with(b"\n");
            self.last_visible = chunk.trim_ascii_end().last().copied().or(self.last_visible);
            Ok(())
        })
    }
}

impl Member {
    fn of(shape: Shape) -> Self {
        Self { shape, mark_len: 0, header: None }
    }
}

impl JoinRules {
    pub fn member(&self, flowfile: &FlowFile, scan: &Scan, store: &Store) -> Result<Member> {
        let config = &self.config;
        let head = &scan.head[..];
        let layout = flowfile.attributes.get(LAYOUT);
        let keeps_bytes = match config.separator.as_deref() {
            _ if config.header == Some(true) => false,
            // A piece of a split by other means may have been cut anywhere.
            _ if layout.is_none() && flowfile.attributes.get("fragment.index").is_some() => true,
            Some("\n" | "\r\n") => layout.is_some_and(|it| it != FILE && scan.feeds == 0),
            separator => separator.is_some(),
        };
        if keeps_bytes || COMPRESSED.iter().any(|start| head.starts_with(start)) {
            return Ok(Member::of(Shape::Bytes));
        } else if let Some((format, _)) = UNJOINABLE.iter().find(|it| head.starts_with(it.1)) {
            return Ok(Member::of(Shape::Unjoinable(format)));
        }
        match layout {
            None | Some(FILE) => self.text(flowfile, scan, None, store),
            Some(VALUE) => {
                let may_be_value = config.bins.defragment && !scan.ends_in_feed;
                let stream = store.reader().stream(flowfile.content.clone());
                if may_be_value && query::only_value(stream)?.is_some() {
                    return Ok(Member::of(Shape::Value));
                }
                self.text(flowfile, scan, Some(&PieceLayout::default()), store)
            }
            Some(layout) => match PieceLayout::parse(layout) {
                Some(layout) if layout.fits(scan.feeds, scan.ends_in_feed) => {
                    let has_header = layout.header_lines > 0
                        && config.header.unwrap_or(config.separator.is_none());
                    let header = has_header.then(|| Header::of_lines(head, layout.header_lines));
                    Ok(Member { header, ..Member::of(Shape::Piece(layout)) })
                }
                Some(layout) => self.text(flowfile, scan, Some(&layout), store),
                None if config.separator.is_some() => Ok(Member::of(Shape::Bytes)),
                None => Err(Error::bad_data(
                    "the attribute `fragment.layout` does not say how the lines ended; split into \
                     fewer `lines`, or set `separator`",
                )),
            },
        }
    }

    /// For a member that is a file, or was a `piece` before a step gave it other lines.
    fn text(
        &self,
        flowfile: &FlowFile,
        scan: &Scan,
        piece: Option<&PieceLayout>,
        store: &Store,
    ) -> Result<Member> {
        let mark_len = if scan.head.starts_with(BOM) { BOM.len() } else { 0 };
        let text = &scan.head[mark_len..];
        let member = |shape, header| Ok(Member { shape, mark_len, header });
        let is_csv = self.is_one_of(ContentType::Csv, &["csv", "tsv"], flowfile);
        let is_tailed = flowfile.attributes.get(TAILED).is_some();
        let is_lines =
            is_tailed || self.is_one_of(ContentType::Jsonl, &["jsonl", "ndjson"], flowfile);
        let may_be_array =
            !is_lines && (piece.is_none() || self.content == Some(ContentType::Json));
        match (text.trim_ascii_start().first(), scan.last_visible) {
            _ if self.config.header == Some(true) => {}
            _ if is_csv && matches!(text, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) => {
                return member(Shape::Unjoinable("UTF-16"), None);
            }
            _ if memchr::memchr(0, text).is_some() => return Ok(Member::of(Shape::Bytes)),
            _ if text.starts_with(b"<?xml ") && piece.is_none() => {
                return member(Shape::Unjoinable("XML"), None);
            }
            (Some(b'['), Some(b']')) if may_be_array && self.config.separator.is_none() => {
                let json = flowfile.content.slice(mark_len as u64..flowfile.content.len());
                let range = query::only_value(store.reader().stream(json))?;
                let inside =
                    |at: Range<u64>| at.start + mark_len as u64 + 1..at.end + mark_len as u64 - 1;
                return member(range.map(inside).map_or(Shape::Lines, Shape::Array), None);
            }
            (Some(b'{'), Some(b'}')) | (Some(b'['), Some(b']')) => {
                return member(Shape::Lines, None);
            }
            _ => {}
        }
        let of_tail = flowfile.attributes.get(TAILED_HEADER).and_then(|it| it.parse().ok());
        let header_lines = piece.map(|layout| layout.header_lines).or(of_tail).unwrap_or(0);
        let evidence = match self.config.header {
            Some(true) => Some(Evidence::Stated),
            Some(false) => None,
            None if header_lines > 0 => Some(Evidence::Csv),
            // It had no header, and has no more lines than it had.
            None if piece.is_some_and(|layout| scan.feeds <= layout.lines().max(1)) => None,
            None if is_csv && !is_tailed => Some(Evidence::Csv),
            None => (scan.feeds > 0).then_some(Evidence::None),
        };
        let header = evidence.map(|evidence| Header::of_rows(text, header_lines, evidence));
        let has_rows =
            is_csv || self.config.header.is_some() || header.as_ref().is_some_and(Header::is_csv);
        let has_lines = has_rows || is_lines || piece.is_some();
        member(if has_lines { Shape::Lines } else { Shape::Bytes }, header)
    }

    /// Whether the content is `content`, whose media types and file names end in one of `endings`.
    fn is_one_of(&self, content: ContentType, endings: &[&str], flowfile: &FlowFile) -> bool {
        if let Some(known) = self.content.filter(|known| *known != ContentType::Text) {
            return known == content;
        }
        let is_ending = |word: &str| endings.iter().any(|it| it.eq_ignore_ascii_case(word));
        let get = |name| flowfile.attributes.get(name).unwrap_or_default();
        // DecompressContent leaves the name as it is.
        let name = get("filename").trim_end_matches(".gz").trim_end_matches(".zst");
        name.rsplit_once('.').is_some_and(|(_, extension)| is_ending(extension))
            || get("mime.type").split(['/', ';', '-']).any(is_ending)
    }
}
