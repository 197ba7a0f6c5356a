//! The running part of FetchS3Object.

use std::sync::Arc;

use hyper::Response;

use super::bucket::{Bucket, bare, is_ambiguous};
use super::get::time;
use crate::connectors::common::http::Download;
use crate::connectors::s3::put::check_key;
use crate::connectors::s3::{BUCKET, ETAG, FetchS3Object, KEY, LENGTH, MIME_TYPE, MODIFIED};
use crate::processor::{Batch, Error, Item, Processor, Remote, Result, Route};

/// How many neighbours of a refused object are listed, and how many of those are tried.
const NEIGHBOURS_LISTED: usize = 1000;
const NEIGHBOURS_TRIED: usize = 8;

pub(crate) fn fetcher(config: Arc<FetchS3Object>) -> Box<dyn Processor> {
    Fetcher { config, bucket: None }.into_processor()
}

struct Fetcher {
    config: Arc<FetchS3Object>,
    bucket: Option<Bucket>,
}

impl Remote for Fetcher {
    fn open(&mut self) -> Result<()> {
        self.bucket = Some(Bucket::new(self.config.service.config())?);
        Ok(())
    }

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let bucket = self.bucket.as_ref().expect("it is opened before it is called");
        batch.each(|item| self.fetch(bucket, item))
    }
}

impl Fetcher {
    fn fetch(&self, bucket: &Bucket, item: &mut Item) -> Result<Route> {
        let key = &*self.config.key.eval(&item.context())?;
        check_key(key)?;
        let (head, mut body) = self.get(bucket, key)?.into_parts();
        let mut writer = item.writer();
        let read_error = |error: Error| bucket.fault("read", key, &error);
        while let Some(piece) = bucket.runtime.block_on(body.next()).map_err(read_error)? {
            writer.push(&piece)?;
        }
        let content = item.finish(writer)?;
        let header = |name| head.headers.get(name).map(|it| String::from_utf8_lossy(it.as_bytes()));
        item.set(BUCKET, &bucket.service.bucket);
        item.set(KEY, key);
        item.set(ETAG, bare(header("etag").as_deref()));
        item.set(LENGTH, &content.len().to_string());
        item.set(MODIFIED, &time(&head.headers, "last-modified").unwrap_or_default().to_string());
        match header("content-type") {
            Some(mime_type) => item.set(MIME_TYPE, &mime_type),
            None => item.remove(MIME_TYPE),
        }
        item.set_content(content);
        item.fetched(bucket.name(key));
        Ok(Route::SUCCESS)
    }

    /// S3 refuses an object that has its own rights or encryption in the same words as keys that may
    /// read nothing. So such a refusal is the object's only while another object can be read.
    fn get<'a>(&self, bucket: &'a Bucket, key: &str) -> Result<Response<Download<'a>>> {
        let mut reply = bucket.get_object(key);
        if reply.as_ref().is_err_and(|error| is_ambiguous(&**error))
            && self.reads_another(bucket, key)
        {
            // The rights may have been put right meanwhile.
            reply = bucket.get_object(key);
            if let Some(error) = reply.as_ref().err().filter(|error| is_ambiguous(&***error)) {
                return Err(Error::bad_data(bucket.fault("read", key, &**error)));
            }
        }
        let reply = reply.map_err(|error| bucket.fault("read", key, &*error))?;
        *self.config.last_read.lock() = Some(key.into());
        Ok(reply)
    }

    fn reads_another(&self, bucket: &Bucket, key: &str) -> bool {
        let last = self.config.last_read.lock().clone().filter(|last| last != key);
        let is_readable = |other: &String| bucket.get_object(other).is_ok();
        last.iter().any(is_readable) || neighbours(bucket, key).iter().any(is_readable)
    }
}

/// Some other keys from the nearest folder above `key` that has any.
fn neighbours(bucket: &Bucket, key: &str) -> Vec<String> {
    for folder in key.rmatch_indices('/').map(|(at, _)| &key[..=at]).chain([""]) {
        let Ok(page) = bucket.list(folder, None, NEIGHBOURS_LISTED) else { break };
        let others = page.objects.into_iter().map(|object| object.key);
        let others = Vec::from_iter(others.filter(|it| it != key && check_key(it).is_ok()));
        if !others.is_empty() {
            let step = others.len().div_ceil(NEIGHBOURS_TRIED);
            return others.into_iter().rev().step_by(step).collect();
        }
    }
    Vec::new()
}
