//! The running part of FetchS3Object.

use hyper::Response;

use super::bucket::{Bucket, bare, is_ambiguous};
use super::get::time;
use crate::connectors::common::http::Download;
use crate::connectors::s3::put::check_key;
use crate::connectors::s3::{BUCKET, ETAG, FetchS3Object, KEY, LENGTH, MIME_TYPE, MODIFIED};
use crate::processor::{Error, Item, Result, Route};

/// How many neighbours of a refused object are listed, and how many of those are tried.
const NEIGHBOURS_LISTED: usize = 1000;
const NEIGHBOURS_TRIED: usize = 8;

impl FetchS3Object {
    pub(super) fn fetch(&self, bucket: &Bucket, item: &mut Item) -> Result<Route> {
        let key = &*self.key.eval(&item.context())?;
        check_key(key)?;
        let (head, mut body) = self.get(bucket, key)?.into_parts();
        let mut writer = item.writer();
        let read_error = |error: Error| bucket.classify("read", key, &error);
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

    /// S3 gives the same refusal for an object with its own permissions or encryption as for keys that
    /// may read nothing. So the refusal counts as being about the object only if another can be read.
    fn get<'a>(&self, bucket: &'a Bucket, key: &str) -> Result<Response<Download<'a>>> {
        let mut reply = bucket.get_object(key);
        if reply.as_ref().is_err_and(|error| is_ambiguous(&**error))
            && self.reads_another(bucket, key)
        {
            // The permissions may have been fixed meanwhile.
            reply = bucket.get_object(key);
            if let Some(error) = reply.as_ref().err().filter(|error| is_ambiguous(&***error)) {
                return Err(Error::bad_data(bucket.classify("read", key, &**error)));
            }
        }
        let reply = reply.map_err(|error| bucket.classify("read", key, &*error))?;
        *self.last_read.lock() = Some(key.into());
        Ok(reply)
    }

    fn reads_another(&self, bucket: &Bucket, key: &str) -> bool {
        let last = self.last_read.lock().clone().filter(|last| last != key);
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
