//! The running parts. Each waits for the server on an I/O thread of its own.

mod bucket;
mod cursor;
mod fetcher;
mod get;
mod lister;
mod putter;
mod seen;
mod tracker;
mod transport;

use std::sync::Arc;

use self::bucket::Bucket;
pub(super) use self::lister::lister;
use super::{FetchS3Object, PutS3Object, S3};
use crate::processor::{Batch, Item, Processor, Remote, Result, Route, Service};

pub(super) fn fetcher(config: Arc<FetchS3Object>) -> Box<dyn Processor> {
    let service = config.service.clone();
    EachObject { config, service, bucket: None, work: FetchS3Object::fetch }.into_processor()
}

pub(super) fn putter(config: Arc<PutS3Object>) -> Box<dyn Processor> {
    let service = config.service.clone();
    EachObject { config, service, bucket: None, work: PutS3Object::store }.into_processor()
}

/// Does `work` on one object for each FlowFile.
struct EachObject<C> {
    config: Arc<C>,
    service: Service<S3>,
    bucket: Option<Bucket>,
    work: fn(&C, &Bucket, &mut Item) -> Result<Route>,
}

impl<C: Send + Sync + 'static> Remote for EachObject<C> {
    fn open(&mut self) -> Result<()> {
        self.bucket = Some(Bucket::new(self.service.config())?);
        Ok(())
    }

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let bucket = self.bucket.as_ref().expect("it is opened before it is called");
        batch.each(|item| (self.work)(&self.config, bucket, item))
    }
}
