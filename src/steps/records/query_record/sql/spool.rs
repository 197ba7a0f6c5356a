//! The packed rows of one FlowFile, which each query reads as often as it needs to.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use arrow_schema::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tempfile::SpooledTempFile;

use super::table::ROW;
use crate::record::arrow::{BatchBuilder, packed_rows};

/// The rows move to a temporary file at this size.
const MOST_HELD_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub(super) struct Spool {
    schema: SchemaRef,
    file: Mutex<SpooledTempFile>,
    /// The bytes of each batch, and the numbers of its rows.
    batches: Vec<(Range<u64>, Range<u64>)>,
}

impl Spool {
    pub fn new(schema: SchemaRef) -> Self {
        Self {
            schema,
            file: Mutex::new(SpooledTempFile::new(MOST_HELD_BYTES)),
            batches: Vec::new(),
        }
    }

    /// Adds `count` packed rows as one batch.
    pub fn push(&mut self, rows: &[u8], count: usize) -> io::Result<()> {
        if count > 0 {
            let (start, first) = (self.bytes(), self.rows());
            self.file.get_mut().write_all(rows)?;
            self.batches.push((start..start + rows.len() as u64, first..first + count as u64));
        }
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.batches.last().map_or(0, |(bytes, _)| bytes.end)
    }

    pub fn rows(&self) -> u64 {
        self.batches.last().map_or(0, |(_, rows)| rows.end)
    }

    /// The size of a row in the batch that has the largest rows.
    pub fn row_bytes(&self) -> u64 {
        let sizes = self
            .batches
            .iter()
            .map(|(bytes, rows)| (bytes.end - bytes.start) / (rows.end - rows.start));
        sizes.max().unwrap_or(0)
    }

    /// The `wanted` columns of batch number `at`.
    fn batch(&self, at: usize, wanted: &SchemaRef) -> Result<RecordBatch> {
        let (bytes, rows) = self.batches[at].clone();
        let mut packed = vec![0; (bytes.end - bytes.start) as usize];
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(bytes.start))?;
        file.read_exact(&mut packed)?;
        let mut builder = BatchBuilder::new(self.schema.clone());
        packed_rows(&packed).for_each(|row| builder.push(row));
        let loaded = builder.finish()?;
        let mut columns = Vec::<ArrayRef>::new();
        for field in wanted.fields() {
            columns.push(match loaded.column_by_name(field.name()) {
                Some(column) => column.clone(),
                None if field.name() == ROW => {
                    Arc::new(UInt64Array::from_iter_values(rows.clone()))
                }
                None => return Err(internal_datafusion_err!("`{}` was not loaded", field.name())),
            });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(loaded.num_rows()));
        Ok(RecordBatch::try_new_with_options(wanted.clone(), columns, &options)?)
    }
}

/// Some columns of a spool, as a table. The spool comes with each run, so one plan serves many FlowFiles.
#[derive(Debug)]
pub(super) struct Records {
    schema: SchemaRef,
}

impl Records {
    pub fn shared(schema: SchemaRef) -> Arc<Self> {
        Arc::new(Self { schema })
    }

    fn plan(
        &self,
        columns: Option<&[usize]>,
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = match columns {
            Some(columns) => Arc::new(self.schema.project(columns)?),
            None => self.schema.clone(),
        };
        let partition = Self::shared(schema.clone());
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![partition], None, [], false, limit)?))
    }
}

impl TableProvider for Records {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn scan<'table, 'session, 'columns, 'filters, 'future>(
        &'table self,
        _: &'session dyn Session,
        columns: Option<&'columns [usize]>,
        _: &'filters [Expr],
        limit: Option<usize>,
    ) -> BoxFuture<'future, Result<Arc<dyn ExecutionPlan>>>
    where
        'table: 'future,
        'session: 'future,
        'columns: 'future,
        'filters: 'future,
    {
        Box::pin(std::future::ready(self.plan(columns, limit)))
    }
}

impl PartitionStream for Records {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = self.schema.clone();
        let spool = context.session_config().get_extension::<Spool>();
        let spool = spool.expect("`Executor` puts the spool in the session");
        let batches = (0..spool.batches.len()).map(move |at| spool.batch(at, &schema));
        Box::pin(RecordBatchStreamAdapter::new(
            self.schema.clone(),
            futures_util::stream::iter(batches),
        ))
    }
}
