//! The table of a LookupRecord, in memory.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use foldhash::HashMap;

use super::LookupRecord;
use crate::expr::FieldPath;
use crate::flow::words::quoted;
use crate::model::{Fields, Presence};
use crate::processor::{Error, Result};
use crate::record::{Column, Entry, Input, Record, unfit};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// The most memory for the table, which a file with many short rows or a compressed one can reach.
const MAX_HELD_BYTES: usize = 512 << 20;
/// About what a key or a value takes, besides its text.
const OVERHEAD_BYTES: usize = 48;

pub(super) struct LookupIndex {
    version: Version,
    /// Where the values of each key start.
    pub rows: HashMap<Box<str>, usize>,
    /// The values to add, row after row.
    pub values: Record<'static>,
    /// The types that the file gives those values.
    pub columns: Vec<Column>,
}

/// What changes when a file is written or replaced.
type Version = (u64, u64, i64, i64);

fn version(file: &Metadata) -> Version {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

impl LookupIndex {
    /// The table as the file now has it. That is `last`, unless the file has changed.
    pub fn current(config: &LookupRecord, last: &mut Option<Arc<Self>>) -> Result<Arc<Self>> {
        let wait = |error| Error::TryAgain(format!("the table {}: {error}", config.file.display()));
        let file = fs::metadata(&config.file).map_err(wait)?;
        let table = match last.take().filter(|table| table.version == version(&file)) {
            Some(table) => table,
            None => Arc::new(Self::read(config, &file).map_err(wait)?),
        };
        Ok(last.insert(table).clone())
    }

    fn read(config: &LookupRecord, file: &Metadata) -> io::Result<Self> {
        if !file.is_file() || file.len() > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(unfit(format!("the path must be a file of {limit} MiB at most")));
        }
        let input: Arc<dyn Input> = Arc::new(fs::read(&config.file)?);
        if version(&fs::metadata(&config.file)?) != version(file) {
            return Err(unfit("the file changed while it was read"));
        }
        let known = config.table_fields();
        let is_needed =
            |name: &&str| known.named(name).is_none_or(|it| it.presence != Presence::Optional);
        let needed =
            config.add.iter().chain([&config.column]).map(|it| it.as_str()).filter(is_needed);
        let reader =
            config.file_reader.placed(&Fields::default(), needed.map(Into::into).collect());
        let column = FieldPath::dotted(&config.column);
        let added: Vec<_> = config.add.iter().map(|name| FieldPath::dotted(name)).collect();
        let source = reader.open(&input)?;
        let schema = source.schema();
        let mut table = Self {
            version: version(file),
            rows: HashMap::default(),
            values: Record::default(),
            columns: added.iter().map(|path| schema.column(path).nullable()).collect(),
        };
        let mut held = 0;
        source.each(|Entry { line, record, .. }| {
            let refuse = |why: String| unfit(format!("line {line}: {why}"));
            let record = record.map_err(refuse)?;
            let key = Some(record.get(&column)).filter(|key| key.kind.has_value());
            let key = key.ok_or_else(|| refuse(format!("`{}` has no value", column.name)))?.text;
            if table.rows.insert(key.as_ref().into(), table.rows.len() * added.len()).is_some() {
                return Err(refuse(format!("the key {} is there twice", quoted(&key))));
            }
            held += key.len() + OVERHEAD_BYTES;
            for value in added.iter().map(|path| record.get(path)) {
                held += value.text.len() + value.json.len() + OVERHEAD_BYTES;
                table.values.push(&value);
            }
            if held > MAX_HELD_BYTES {
                let limit = MAX_HELD_BYTES >> 20;
                return Err(refuse(format!("the table takes more than {limit} MiB of memory")));
            }
            Ok(())
        })?;
        Ok(table)
    }
}
