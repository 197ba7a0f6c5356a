//! XML: each record's element becomes a JSON object, whose values are text or further objects.
//!
//! A document type is passed over, so no entity is fetched or expanded.

use std::io::{self, BufRead, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use serde_json::{Map, Value};

use super::Input;
use super::chunks::{CHUNK_BYTES, Chunk, Chunks, count_lines, too_long};
use super::decode::{self, ENCODING_HELP};
use crate::flow::words::quoted;
use crate::record::{MAX_DEPTH, json, unfit};

/// The field for the text of an element that also has attributes or children.
const TEXT: &str = "value";
const MAX_DECLARATION_BYTES: u64 = 1024;

pub(super) struct Elements<'a> {
    reader: quick_xml::Reader<Recorder<'a>>,
    /// What a record's element is called. Without it, each child of the root is a record.
    name: Option<String>,
    /// How many elements are open around the records.
    depth: usize,
    has_root: bool,
    offset: u64,
}

/// Keeps what has been read of the current record, and so bounds what the parser can hold.
struct Recorder<'a> {
    input: Box<dyn BufRead + 'a>,
    kept: Vec<u8>,
    /// Where `kept` starts.
    line: u64,
    limit: usize,
}

/// An element that is being read.
struct Open {
    name: String,
    members: Map<String, Value>,
    text: String,
    /// Whether it has `xsi:nil="true"`.
    is_nil: bool,
}

/// The encoding of a document that has no byte-order mark: the one that it declares, or else `given`.
///
/// A program that saves a document in another encoding often leaves its declaration as it was. So where
/// the two differ and one is UTF-8, which other text hardly ever is by chance, the bytes decide.
pub(super) fn encoding(
    input: &dyn Input,
    given: &'static Encoding,
) -> io::Result<&'static Encoding> {
    let mut head = Vec::new();
    input.read_from(0).take(MAX_DECLARATION_BYTES).read_to_end(&mut head)?;
    let label = match (&head[..], quick_xml::Reader::from_reader(&head[..]).read_event()) {
        ([b'<', 0, b'?', 0, ..], _) => return Ok(UTF_16LE),
        ([0, b'<', 0, b'?', ..], _) => return Ok(UTF_16BE),
        _ if Encoding::for_bom(&head).is_some() => None,
        (_, Ok(Event::Decl(declaration))) => {
            declaration.encoding().and_then(Result::ok).map(String::from)
        }
        _ => None,
    };
    // A declaration that reads as ASCII is not in UTF-16, whatever it says.
    let declared = label.and_then(|it| Encoding::for_label_no_replacement(it.as_bytes()));
    let declared = declared.filter(|it| ![UTF_16LE, UTF_16BE].contains(it)).unwrap_or(given);
    let other = if declared == UTF_8 { given } else { declared };
    if declared == given || declared != UTF_8 && (given != UTF_8 || !other.is_ascii_compatible()) {
        return Ok(declared);
    }
    Ok(if decode::is_utf8(input.read_from(0))? { UTF_8 } else { other })
}

impl<'a> Elements<'a> {
    pub fn new(input: Box<dyn BufRead + 'a>, name: Option<String>, limit: usize) -> Self {
        let mut reader =
            quick_xml::Reader::from_reader(Recorder { input, kept: Vec::new(), line: 1, limit });
        reader.config_mut().expand_empty_elements = true;
        Self { reader, name, depth: 0, has_root: false, offset: 0 }
    }

    /// The next record. The recorder then holds its text.
    fn record(&mut self) -> io::Result<Option<Map<String, Value>>> {
        let mut open = Vec::<Open>::new();
        let mut buffer = Vec::new();
        loop {
            buffer.clear();
            if open.is_empty() {
                let recorder = self.reader.get_mut();
                recorder.line += count_lines(&recorder.kept);
                recorder.kept.clear();
            }
            let event =
                self.reader.read_event_into(&mut buffer).map_err(|it| self.xml_error(it))?;
            let depth = self.depth + open.len();
            match (event, open.last_mut()) {
                (Event::Start(_), _) if depth == MAX_DEPTH => {
                    return Err(self.refuse(json::too_deep()));
                }
                (Event::Start(tag), None) if !self.is_record(&tag) => {
                    self.depth += 1;
                    self.has_root = true;
                }
                (Event::Start(tag), _) => {
                    open.push(Open::new(&tag).map_err(|it| self.xml_error(it))?)
                }
                (Event::End(_), _) => match (open.pop(), open.last_mut()) {
                    (None, _) => self.depth -= 1,
                    (Some(child), Some(parent)) => child.join(parent),
                    (Some(record), None) => {
                        self.has_root = true;
                        return Ok(Some(record.into_members()));
                    }
                },
                (Event::Text(text), Some(inner)) => inner.text += &text.xml10_content(),
                (Event::CData(text), Some(inner)) => inner.text += &text.xml10_content(),
                (Event::GeneralRef(name), Some(inner)) => inner.text += &self.resolve(&name)?,
                (Event::Text(text), None) if self.depth == 0 && !text.trim().is_empty() => {
                    return Err(
                        self.refuse("the content is not XML: there is text outside the root")
                    );
                }
                (Event::Eof, None) if self.depth == 0 && self.has_root => return Ok(None),
                (Event::Eof, _) => {
                    return Err(self.refuse("the content ends before its root element does"));
                }
                _ => {}
            }
        }
    }

    fn is_record(&self, tag: &BytesStart) -> bool {
        let is_called =
            |name: &String| tag.local_name().as_ref() == name || tag.name().as_ref() == name;
        self.name.as_ref().map_or(self.depth == 1, is_called)
    }

    fn resolve(&self, name: &BytesRef) -> io::Result<String> {
        let character = name.resolve_char_ref().map_err(|it| self.xml_error(it))?;
        let text = character.map(String::from).or_else(|| resolve_xml_entity(name).map(Into::into));
        let why = "is not one of XML's own, and entities from a DTD are not read";
        text.ok_or_else(|| self.refuse(format!("the entity {} {why}", quoted(name))))
    }

    fn xml_error(&self, error: quick_xml::Error) -> io::Error {
        match error {
            quick_xml::Error::Io(error) => std::sync::Arc::try_unwrap(error).unwrap_or_else(unfit),
            quick_xml::Error::Encoding(_) => {
                self.refuse(format!("it is not UTF-8; {ENCODING_HELP}"))
            }
            other => self.refuse(format!("the content is not XML: {other}")),
        }
    }

    fn refuse(&self, why: impl std::fmt::Display) -> io::Error {
        let recorder = self.reader.get_ref();
        unfit(format!("line {}: {why}", recorder.line + count_lines(&recorder.kept)))
    }
}

impl Chunks for Elements<'_> {
    fn next(&mut self) -> io::Result<Option<Chunk>> {
        let mut chunk = Chunk { offset: self.offset, ..Chunk::default() };
        let mut held = 0;
        while held < CHUNK_BYTES
            && let Some(members) = self.record()?
        {
            serde_json::to_writer(&mut chunk.bytes, &members)?;
            chunk.bytes.push(b'\n');
            let recorder = self.reader.get_ref();
            chunk.origins.push((recorder.line, String::from_utf8_lossy(&recorder.kept).into()));
            held += recorder.kept.len();
        }
        self.offset += chunk.bytes.len() as u64;
        Ok(Some(chunk).filter(|chunk| !chunk.bytes.is_empty()))
    }
}

impl Open {
    fn new(tag: &BytesStart) -> quick_xml::Result<Self> {
        let mut members = Map::new();
        let mut is_nil = false;
        for attribute in tag.attributes() {
            let attribute = attribute?;
            if attribute.key.as_namespace_binding().is_some() {
                continue;
            }
            let name = attribute.key.local_name();
            let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
            // Any prefix will do: an excerpt lacks the root, where prefixes are mostly bound.
            let says_nil = name.as_ref() == "nil" && attribute.key.prefix().is_some();
            match value.trim() {
                "true" | "1" if says_nil => is_nil = true,
                "false" | "0" if says_nil => {}
                _ => add(&mut members, name.as_ref(), value.into()),
            }
        }
        Ok(Self { name: tag.local_name().as_ref().into(), members, text: String::new(), is_nil })
    }

    fn join(mut self, parent: &mut Self) {
        let name = std::mem::take(&mut self.name);
        let value = if !self.members.is_empty() {
            self.into_members().into()
        } else if self.is_nil && self.text.trim().is_empty() {
            Value::Null
        } else {
            self.text.into()
        };
        add(&mut parent.members, &name, value);
    }

    fn into_members(mut self) -> Map<String, Value> {
        if !self.text.trim().is_empty() {
            add(&mut self.members, TEXT, self.text.into());
        } else if self.is_nil && !self.members.is_empty() {
            add(&mut self.members, TEXT, Value::Null);
        }
        self.members
    }
}

/// A name that comes again makes an array.
fn add(members: &mut Map<String, Value>, name: &str, value: Value) {
    match members.get_mut(name) {
        None => _ = members.insert(name.into(), value),
        Some(Value::Array(earlier)) => earlier.push(value),
        Some(earlier) => *earlier = vec![earlier.take(), value].into(),
    }
}

impl BufRead for Recorder<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match (self.limit + 1).checked_sub(self.kept.len()) {
            None | Some(0) => Err(too_long(self.line, self.limit, false)),
            Some(room) => self.input.fill_buf().map(|bytes| &bytes[..bytes.len().min(room)]),
        }
    }

    fn consume(&mut self, amount: usize) {
        // What is consumed has been filled, so this reads nothing and cannot fail.
        if let Some(Ok(bytes)) = (amount > 0).then(|| self.input.fill_buf()) {
            self.kept.extend_from_slice(&bytes[..amount]);
        }
        self.input.consume(amount);
    }
}

impl Read for Recorder<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}
