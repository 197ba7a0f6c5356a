//! The trait for a processor that looks at one record at a time.

use std::borrow::Cow;
use std::sync::Arc;

use super::RecordAdapter;
use super::new_values::NewValues;
use crate::expr::{Context, FieldPath};
use crate::processor::{Config, Item, Processor, Result, Route, Setup, Transform};
use crate::record::{Reader, Record, Writer};

/// A function from a record to a relationship. Declare it with [`Spec::records`].
///
/// The engine streams the records through it on every core, and keeps their order. Each
/// relationship that gets records from an input gets them in one FlowFile.
///
/// [`Spec::records`]: crate::processor::Spec::records
pub trait RecordTransform: Send + Sync + 'static {
    /// Whether an input with no records still gives a FlowFile on the first relationship.
    const PASSES_EMPTY: bool = true;

    /// Changes `record` and says where it goes. It may be called on any thread, and again for the
    /// same record, so it must have no effect outside `record`.
    ///
    /// [`BadData`](crate::processor::Error::BadData) sends only this record to `invalid`. Any other
    /// error, or a panic, applies to the whole FlowFile.
    fn apply(&self, record: &mut RecordItem) -> Result<Route>;

    /// This as a processor, for [`Config::build`].
    fn into_processor(
        self: Arc<Self>,
        reader: &Reader,
        writer: &Writer,
        setup: &Setup,
    ) -> Box<dyn Processor>
    where
        Self: Config,
    {
        let adapter = RecordAdapter::new(reader, writer, &self.describe(), setup);
        Arc::new((adapter, self)).into_processor()
    }
}

impl<T: RecordTransform> Transform for (RecordAdapter, Arc<T>) {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        self.0.run(item, &*self.1)
    }
}

/// Sends each record to the first relationship as it is.
pub(crate) struct Unchanged;

impl RecordTransform for Unchanged {
    #[inline]
    fn apply(&self, _: &mut RecordItem) -> Result<Route> {
        Ok(Route::SUCCESS)
    }
}

/// A record that is being worked on. Its changes take effect only if the work succeeds.
pub struct RecordItem<'a> {
    pub(crate) input: &'a Record<'a>,
    pub(super) context: Context<'a>,
    pub(crate) new: &'a mut NewValues,
    /// Further relationships that get the record.
    pub(crate) copies: &'a mut Vec<Route>,
    /// The records of the first relationship go to one FlowFile for each key.
    pub(crate) key: &'a mut Vec<u8>,
}

impl<'a> RecordItem<'a> {
    /// The text of a field as it was read, or `None` if the field is absent or null. A name with
    /// dots, such as `user.email`, can reach into an object.
    pub fn get(&self, name: &str) -> Option<Cow<'a, str>> {
        let value = match self.input.layout().position(name) {
            Some(index) => self.input.value(index),
            None => self.input.get(&FieldPath::dotted(name)),
        };
        value.kind.has_value().then_some(value.text)
    }

    /// Sets a field. If `text` is not of the declared type, the record goes to `invalid`.
    ///
    /// # Panics
    /// If no relationship [declares](crate::processor::Relationship::sets_field) the field.
    pub fn set(&mut self, name: &str, text: &str) {
        self.new.set_named(name, text);
    }

    /// What templates are evaluated with: the attributes, and the record as it was read.
    #[inline]
    pub fn context(&self) -> Context<'a> {
        self.context
    }
}
