//! The running part of FetchS3Object.

use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::{Attribute, GetOptions, ObjectStore};

use super::bucket::{Bucket, bare, path};
use crate::processor::call::Call;
use crate::processor::{Item, Processor, Result, Route};
use crate::processors::s3::{BUCKET, ETAG, FetchS3Object, KEY, LENGTH, MIME_TYPE, MODIFIED};

pub(crate) fn fetcher(config: Arc<FetchS3Object>) -> Box<dyn Processor> {
    Fetcher(config).into_processor()
}

struct Fetcher(Arc<FetchS3Object>);

impl Call for Fetcher {
    type Client = Bucket;

    fn open(&self) -> Result<Bucket> {
        Bucket::new(self.0.service.config())
    }

    fn call(&self, bucket: &Bucket, item: &mut Item, _: bool) -> Result<Route> {
        let key = &*self.0.key.eval(&item.context())?;
        let (path, fault) = (path(key)?, |error| bucket.fault("read", key, &error));
        let object = bucket.runtime.block_on(bucket.store.get_opts(&path, GetOptions::default()));
        let object = object.map_err(fault)?;
        let modified = jiff::Timestamp::from_second(object.meta.last_modified.timestamp());
        item.set(BUCKET, &bucket.service.bucket);
        item.set(KEY, key);
        item.set(ETAG, bare(object.meta.e_tag.as_deref()));
        item.set(LENGTH, &object.meta.size.to_string());
        item.set(MODIFIED, &modified.unwrap_or_default().to_string());
        match object.attributes.get(&Attribute::ContentType) {
            Some(mime_type) => item.set(MIME_TYPE, mime_type),
            None => item.remove(MIME_TYPE),
        }
        let (mut blocks, mut writer) = (object.into_stream(), item.writer());
        while let Some(block) = bucket.runtime.block_on(blocks.try_next()).map_err(fault)? {
            writer.push(&block)?;
        }
        let content = item.finish(writer)?;
        item.set_content(content);
        item.fetched(bucket.name(key));
        Ok(Route::SUCCESS)
    }
}
