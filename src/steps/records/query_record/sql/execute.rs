//! Runs a plan on the calling thread, within limits on its memory and its time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, Field, Schema};
use datafusion::common::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures_util::StreamExt;
use tokio::runtime::{Builder, Runtime};

use super::context::SESSION;
use super::errors::failure;
use super::kernel::{has_padded_places, without_padding};
use super::spool::Spool;
use super::{memory, physical};
use crate::model::AttrType;
use crate::processor::{Error, Result};
use crate::record::arrow::{BatchRows, field_of};
use crate::record::{Record, Value};

/// A batch has about this many bytes, and no more than this many rows.
const BATCH_BYTES: u64 = 512 << 10;
const MOST_BATCH_ROWS: u64 = 8192;
/// A hash join cannot use temporary files, so it serves only a table within these limits.
const MOST_HASHED_BYTES: u64 = 4 << 20;
const MOST_HASHED_ROWS: u64 = 200_000;

/// Runs the queries of one FlowFile.
pub(super) struct Executor {
    runtime: Runtime,
    session: SessionState,
    start: Instant,
    timeout: Duration,
}

impl Executor {
    pub fn new(spool: Spool, timeout: Duration) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_time().max_blocking_threads(1).build();
        let mut session = SESSION.clone();
        let rows = (BATCH_BYTES / spool.row_bytes().max(1)).clamp(1, MOST_BATCH_ROWS);
        let mut config = session.config().clone().with_batch_size(rows as usize);
        config.options_mut().optimizer.prefer_hash_join =
            spool.bytes() <= MOST_HASHED_BYTES && spool.rows() <= MOST_HASHED_ROWS;
        *session.config_mut() = config.with_extension(Arc::new(spool));
        Ok(Self {
            runtime: runtime.map_err(Error::try_again)?,
            session,
            start: Instant::now(),
            timeout,
        })
    }

    /// Starts `plan`. `is_json` says which of its results are JSON text.
    pub fn start(&self, plan: &LogicalPlan, is_json: Vec<bool>) -> Result<Rows<'_>> {
        let stream = self.wait(async {
            let plan = physical::plan(plan, &self.session).await?;
            let context = TaskContext::default().with_session_config(self.session.config().clone());
            execute_stream(plan, Arc::new(context.with_runtime(memory::limits()?)))
        })?;
        let is_padded =
            stream.schema().fields().iter().map(|it| has_padded_places(it.data_type())).collect();
        Ok(Rows {
            executor: self,
            stream: Some(stream),
            is_json,
            is_padded,
            batch: None,
            next: 0,
            padded: Record::default(),
            scratch: Vec::new(),
        })
    }

    fn wait<T>(&self, work: impl Future<Output = PlanResult<T>>) -> Result<T> {
        let late = || Error::bad_data("it ran past the `timeout`");
        let left = self.timeout.checked_sub(self.start.elapsed()).ok_or_else(late)?;
        let outcome = self.runtime.block_on(async { tokio::time::timeout(left, work).await });
        outcome.map_err(|_| late())?.map_err(failure)
    }
}

/// The result of a query that is running.
pub(super) struct Rows<'a> {
    executor: &'a Executor,
    stream: Option<SendableRecordBatchStream>,
    /// For each column.
    is_json: Vec<bool>,
    is_padded: Vec<bool>,
    batch: Option<BatchRows>,
    next: usize,
    padded: Record<'static>,
    scratch: Vec<u8>,
}

impl Rows<'_> {
    /// Runs the query until it has another row, and tells whether it has.
    pub fn has_more(&mut self) -> Result<bool> {
        while self.batch.as_ref().is_none_or(|batch| self.next == batch.len()) {
            let Some(stream) = &mut self.stream else { return Ok(false) };
            match self.executor.wait(async { stream.next().await.transpose() })? {
                Some(batch) => self.batch = Some(self.rows_of(&batch).map_err(Error::bad_data)?),
                None => (self.stream, self.batch) = (None, None),
            }
            self.next = 0;
        }
        Ok(true)
    }

    fn rows_of(&self, batch: &RecordBatch) -> Result<BatchRows, ArrowError> {
        let field = |(field, is_json): (&Arc<Field>, &bool)| match is_json {
            true => field_of(field.name(), &AttrType::Json),
            false => Field::new(field.name(), field.data_type().clone(), true),
        };
        let fields =
            Vec::from_iter(batch.schema_ref().fields().iter().zip(&self.is_json).map(field));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let schema = Arc::new(Schema::new(fields));
        BatchRows::new(&RecordBatch::try_new_with_options(
            schema,
            batch.columns().to_vec(),
            &options,
        )?)
    }

    /// Fills `record` with the next row, and tells whether there was one.
    pub fn fetch(&mut self, record: &mut Record) -> Result<bool> {
        let has_more = self.has_more()?;
        let Some(batch) = self.batch.as_ref().filter(|_| has_more) else { return Ok(false) };
        let row = self.next;
        self.next += 1;
        record.clear();
        if !self.is_padded.contains(&true) {
            batch.fill(row, record, &mut self.scratch).map_err(Error::BadData)?;
            return Ok(true);
        }
        self.padded.clear();
        batch.fill(row, &mut self.padded, &mut self.scratch).map_err(Error::BadData)?;
        for (at, is_padded) in self.is_padded.iter().enumerate() {
            let value = self.padded.value(at);
            if *is_padded {
                record.push(&Value::new(value.kind, without_padding(&value.text)));
            } else {
                record.push(&value);
            }
        }
        Ok(true)
    }
}
