//! Makes a FlowFile of each file in an archive.
//!
//! An archive is walked twice, in bounded memory. The first walk reads only headers: it counts the
//! entries, and refuses what is past a limit before anything is written.

mod package;
mod source;
mod tar;
mod zip;

use std::io::Read;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::source::ArchiveBytes;
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Glob, Name, Size, defaults};
use crate::model::{AttrType, Content, ContentType, FlowFile};
use crate::processor::fragments::Fragments;
use crate::processor::{
    Config, Effect, Error, Gives, Item, Lines, Processor, Relationship, Result, Route, Setup, Spec,
    Transform,
};

const ORIGINAL: Route = Route(1);
const ARCHIVE_NAME: &str = "segment.original.filename";

/// Makes a FlowFile of each file in an archive.
///
/// `filename` is the file's name. `path` is its folder in the archive, without any `..`, drive or
/// leading slash. Folders, links, devices and a zip's `__MACOSX` are left out. The archive may be of any
/// size. An archive that is truncated, damaged or past a limit goes to `failure`, with no output.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UnpackContent {
    /// The format to read.
    format: Format,
    /// Take only the files whose paths match this pattern.
    glob: Option<Glob>,
    /// The most files to take from one archive.
    #[serde(default = "defaults::number::<NonZeroU64, 100_000>")]
    max_count: NonZeroU64,
    /// The largest total size of those files, unpacked.
    #[serde(default = "defaults::mebibytes::<10240>")]
    max_size: Size,
    /// The attributes to take from a FlowFile package, besides `filename` and `path`.
    #[serde(default)]
    attributes: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    /// Stored or deflated, with no password.
    Zip,
    /// A tar archive has checksums only for its headers. For a `.tar.gz`, put `DecompressContent` first.
    Tar,
    /// NiFi's FlowFile package, version 3. It has no checksums.
    FlowfileV3,
}

impl Config for UnpackContent {
    const TYPE: &str = "UnpackContent";
    const EXAMPLE: &str = r#"
format: zip
glob: "*.csv"
max_size: 2 GB
"#;

    fn describe(&self) -> Spec {
        let packed = self.attributes.iter().map(|it| Effect::MaySet(it.clone(), AttrType::String));
        let own = ["filename", "path", ARCHIVE_NAME];
        let files = Relationship::success()
            .fragments()
            .with(packed)
            .with(own.map(|name| Effect::Set(name.into(), AttrType::String)));
        let takes = match self.format {
            Format::Zip => ContentType::Zip,
            Format::Tar => ContentType::Tar,
            Format::FlowfileV3 => ContentType::Bytes,
        };
        Spec::transform([
            files.gives(Gives::Unknown).with_lines(Lines::Fetched),
            Relationship::original(),
        ])
        .takes(takes)
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let message = "`attributes` is only for the format `flowfile_v3`";
        let stray = self.attributes.first().filter(|_| self.format != Format::FlowfileV3);
        Vec::from_iter(stray.map(|name| Diagnostic::error(Code::BadValue, message).at(name.span())))
    }
}

/// One file of an archive.
struct ArchiveFile<'a> {
    /// As the archive has it, with its folders.
    name: String,
    size: u64,
    attributes: Vec<(String, String)>,
    data: Data<'a>,
}

enum Data<'a> {
    /// It lies in the archive as it is.
    At(Range<u64>),
    /// This starts to decode it.
    Packed(&'a dyn Fn() -> Result<Box<dyn Read + 'a>>),
}

type Visit<'v> = &'v mut dyn FnMut(ArchiveFile) -> Result<()>;

impl Transform for UnpackContent {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let input = item.input();
        let source = ArchiveBytes::of(item);
        let mut count = 0;
        let mut size = 0_u64;
        self.walk(&source, &mut |entry| {
            count += 1;
            size = size.saturating_add(entry.size);
            let limit = if count > self.max_count.get() {
                format!("`max_count`, {} files", self.max_count)
            } else if size > self.max_size.bytes() {
                format!("`max_size`, {}", self.max_size)
            } else {
                return Ok(());
            };
            Err(Error::BadData(format!("the archive unpacks to more than {limit}")))
        })?;
        let mut fragments = Fragments::new(item, count);
        let archive = input.get("filename");
        self.walk(&source, &mut |entry| {
            let content = match &entry.data {
                Data::At(range) => input.content().slice(range.clone()),
                Data::Packed(open) => decode(item, &entry.name, open()?)?,
            };
            let (folder, name) = safe_path(&entry.name);
            fragments.emit_with(item, content, |attributes| {
                // A lenient flow may name those that only the engine sets.
                let is_free = |name: &str| FlowFile::default().get(name).is_none();
                for (name, value) in &entry.attributes {
                    if self.attributes.iter().any(|it| it.as_str() == name) && is_free(name) {
                        attributes.set(name, value);
                    }
                }
                attributes.set("filename", &name);
                attributes.set("path", &folder);
                attributes.set(ARCHIVE_NAME, archive.as_deref().unwrap_or_default());
            })
        })?;
        Ok(ORIGINAL)
    }
}

impl UnpackContent {
    /// Visits the files that are wanted.
    fn walk(&self, source: &ArchiveBytes, visit: Visit) -> Result<()> {
        let wanted: Visit = &mut |entry| {
            let is_wanted = self.glob.as_ref().is_none_or(|glob| {
                let (folder, name) = safe_path(&entry.name);
                glob.matches(&Path::new(folder.trim_start_matches("./")).join(name))
            });
            if is_wanted { visit(entry) } else { Ok(()) }
        };
        let walked = match self.format {
            _ if source.starts_with(&[0x1f, 0x8b]) => {
                Err(Error::bad_data("the content is gzip: put DecompressContent before this"))
            }
            Format::Zip => zip::walk(source, wanted),
            Format::Tar => tar::walk(source, wanted),
            Format::FlowfileV3 => package::walk(source, wanted),
        };
        source.or_store_error(walked)
    }
}

fn decode(item: &mut Item, name: &str, mut decoder: impl Read) -> Result<Content> {
    let mut output = item.writer();
    std::io::copy(&mut decoder, &mut output).map_err(|error| match Error::from(error) {
        Error::BadData(why) => Error::BadData(format!("{} is damaged: {why}", quoted(name))),
        other => other,
    })?;
    item.finish(output)
}

/// The folder and the name of an entry, with nothing in them that leads up or to a root.
fn safe_path(written: &str) -> (String, String) {
    let is_drive =
        |part: &&str| matches!(part.as_bytes(), [letter, b':'] if letter.is_ascii_alphabetic());
    let parts = written.split(['/', '\\']).filter(|part| !["", ".", ".."].contains(part));
    let mut parts: Vec<_> =
        parts.skip_while(is_drive).map(|part| part.replace(char::is_control, "_")).collect();
    let name = parts.pop().unwrap_or("_".into());
    (if parts.is_empty() { "./".into() } else { parts.join("/") + "/" }, name)
}
