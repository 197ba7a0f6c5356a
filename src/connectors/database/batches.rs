//! The adapter for a processor that takes each FlowFile to a database.
//!
//! What the database has committed is done again if the engine dies before its own commit. So a
//! batch is short, and the first after a start or a fault is one FlowFile.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::service::Link;
use crate::processor::{Error, Item, Next, Opening, Processor, Result, Route, Session, Transform};

/// A batch takes no further FlowFile after this long.
const BATCH_TIME: Duration = Duration::from_millis(200);

pub(super) trait Work: Send + Sized + 'static {
    fn link(&mut self) -> &mut Link;

    /// `is_alone` tells that the batch has no other FlowFile.
    fn apply(&mut self, item: &mut Item, is_alone: bool) -> Result<Route>;

    /// Ends a batch. After an error, all of it is tried again.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn into_processor(self) -> Box<dyn Processor> {
        let batch = Arc::new(Mutex::new(Batch { work: self, is_alone: true, has_begun: false }));
        Box::new(Adapter { each: batch.clone().into_processor(), batch, size: 1 })
    }
}

struct Batch<W> {
    work: W,
    is_alone: bool,
    has_begun: bool,
}

impl<W: Work> Transform for Mutex<Batch<W>> {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let batch = &mut *self.lock();
        if !std::mem::replace(&mut batch.has_begun, true) {
            // The database must not see a FlowFile that a power cut could still undo.
            item.shared_store().sync().map_err(Error::Store)?;
            batch.work.link().refresh();
        }
        batch.work.apply(item, batch.is_alone).map_err(|error| batch.work.link().fail(error))
    }
}

struct Adapter<W> {
    batch: Arc<Mutex<Batch<W>>>,
    each: Box<dyn Processor>,
    /// The most FlowFiles in the next batch.
    size: u64,
}

impl<W: Work> Processor for Adapter<W> {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.batch.lock().work.link().dialect().map(drop)
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        session.limits.room = session.limits.room.min(self.size);
        session.limits.spare_threads = 0;
        session.limits.deadline = Some(Instant::now() + BATCH_TIME);
        self.batch.lock().is_alone = session.room() == 1;
        let next = self.each.run(session)?;
        let batch = &mut *self.batch.lock();
        if std::mem::take(&mut batch.has_begun) {
            self.size = self.size.saturating_mul(2);
        }
        batch.work.finish().map_err(|error| batch.work.link().fail(Error::try_again(error)))?;
        Ok(next)
    }

    fn blocks(&self) -> bool {
        true
    }

    fn is_stateless(&self) -> bool {
        true
    }
}
