//! Where the records of one relationship are written: a writer, and the columns that it writes.
//!
//! What a writer infers is committed at once, in a transaction of its own. That comes before any
//! output in the log, so no crash leaves a file whose types the writer has forgotten.

use std::io::{self, Write};
use std::sync::Arc;

use tracing::warn;

use crate::model::{Attributes, Fields};
use crate::processor::wiring::{ColumnsIn, Wiring};
use crate::processor::{Item, Result, Route, Session, state};
use crate::record::{
    Encoder, RecordWriter, Remembered, SCHEMA, Scan, Schema, Settled, Settling, Writer,
};
use crate::store::Transaction;

pub(crate) struct Target {
    wiring: Arc<Wiring>,
    route: Route,
    now: i64,
    writer: Writer,
    schema: Schema,
    declared: Fields,
    /// The value of [`SCHEMA`] for its outputs.
    label: Option<String>,
    has_columns: bool,
}

impl Item<'_> {
    /// The target for records that have this `schema` and these `declared` fields.
    pub(crate) fn target(&self, route: Route, schema: Schema, declared: &Fields) -> Target {
        Target::new(self.wiring, route, self.now, schema, declared)
    }
}

impl Session<'_> {
    /// See [`Item::target`].
    pub(crate) fn target(&self, route: Route, schema: Schema, declared: &Fields) -> Target {
        Target::new(self.wiring, route, self.now(), schema, declared)
    }
}

impl Target {
    pub(super) fn new(
        wiring: &Arc<Wiring>,
        route: Route,
        now: i64,
        schema: Schema,
        declared: &Fields,
    ) -> Self {
        let writer = wiring.spec.relationships[route.0].guarded_writer();
        let schema = writer.choose(schema);
        let is_read = wiring.outlets[route.0].feeds_reader;
        let label =
            (is_read && schema.is_given && writer.writes_json()).then(|| schema.to_attribute());
        let mut declared = declared.clone();
        if let Some(names) = writer.chosen() {
            declared.keep_only(names.iter().map(|name| name.as_str()));
        }
        Self {
            wiring: wiring.clone(),
            route,
            now,
            writer,
            schema,
            declared,
            label,
            has_columns: true,
        }
    }

    /// Whether a record can fail to fit its columns.
    pub fn may_refuse(&self) -> bool {
        self.writer.may_refuse()
    }

    /// Decides the columns, or else gives a scan that must see every record first.
    pub fn settle(&mut self) -> Result<Option<Scan>> {
        let is_settled = self.settle_by(None)?;
        Ok((!is_settled).then(|| self.writer.scan(&self.schema)))
    }

    /// Decides the columns, once `scan` has seen every record.
    pub fn settle_after(&mut self, scan: &Scan) -> Result<()> {
        self.settle_by(Some(scan)).map(drop)
    }

    fn settle_by(&mut self, scan: Option<&Scan>) -> Result<bool> {
        let settling = Settling { schema: &self.schema, declared: &self.declared, scan };
        if !self.writer.names_each_field() {
            let settled = if self.writer.needs_types() {
                self.settle_and_remember(settling)?
            } else {
                settling.for_text()
            };
            match settled {
                Settled::NeedsScan => return Ok(false),
                Settled::Unknown => self.has_columns = false,
                Settled::Schema(schema) => self.schema = schema,
            }
        }
        self.writer.check_columns(&self.schema)?;
        Ok(true)
    }

    fn settle_and_remember(&self, settling: Settling) -> Result<Settled> {
        let Wiring { common, actor, type_name, version, spec, columns, .. } = &*self.wiring;
        let table = &spec.relationships[self.wiring.outlets[self.route.0].table].name;
        let key = format!("{type_name}/columns/{table}");
        let place = columns.lock();
        let stored = match &*place {
            ColumnsIn::State => common.store.state(actor, key.as_bytes())?,
            ColumnsIn::Recorded(state) => state.get(key.as_bytes()).cloned(),
        };
        let earlier = stored.map(|json| Remembered::from_json(&json).map_err(state::unreadable));
        let earlier = earlier.transpose()?.unwrap_or_default();
        let mut remembered = earlier.clone();
        let settled = settling.for_file(&mut remembered)?;
        let Settled::Schema(schema) = &settled else { return Ok(settled) };
        if remembered == earlier || matches!(*place, ColumnsIn::Recorded(_)) {
            return Ok(settled);
        }
        // A column that the format cannot have would fail every later file.
        self.writer.open(schema, io::sink())?;
        for (name, before, now) in earlier.conflicts_with(schema) {
            warn!(
                "{actor} now writes `{name}` as `{now}`, and its earlier files have `{before}`. If those \
                 are in the same folder, read it with `union_by_name`, or values may be cast wrongly"
            );
        }
        let state = vec![(key.into_bytes(), Some(remembered.to_json()))];
        let transaction = Transaction { actor, state, ..Default::default() };
        common.store.commit(Transaction { version: *version, time: self.now, ..transaction })?;
        Ok(settled)
    }

    /// Whether an output can be written. If not, there are no records and no types for a file.
    pub fn has_columns(&self) -> bool {
        self.has_columns
    }

    pub fn encoder(&self) -> Encoder<'_> {
        self.writer.encoder(&self.schema)
    }

    /// Starts one output.
    pub fn open<W: Write + Send>(&self, out: W) -> io::Result<RecordWriter<W>> {
        self.writer.open(&self.schema, out)
    }

    /// Sets the attributes that describe an output of `count` records, whose places are unknown.
    pub fn label(&self, output: &mut Attributes, count: u64) {
        output.set(super::COUNT, itoa::Buffer::new().format(count));
        output.remove(super::PLACES);
        self.label_types(output);
    }

    /// The same for the types of its columns alone.
    pub(super) fn label_types(&self, output: &mut Attributes) {
        match &self.label {
            Some(schema) => output.set(SCHEMA, schema),
            None => output.remove(SCHEMA),
        }
    }
}
