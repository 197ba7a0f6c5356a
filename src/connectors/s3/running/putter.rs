//! The running part of PutS3Object.

use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::stream::{FuturesUnordered, TryStreamExt};
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, MultipartUpload, ObjectStore, PutMultipartOptions, PutOptions,
    PutPayload, PutResult,
};

use super::bucket::{Bucket, bare, refuses_checksums};
use crate::connectors::s3::{MIME_TYPE, PutS3Object};
use crate::processor::{Error, Item, Result, Route};

/// The limit of S3.
const MAX_PARTS: u64 = 10_000;
/// How many parts are in memory, and on their way, at a time.
const PARTS_AT_ONCE: usize = 3;
/// A part is held in blocks of this size, which the allocator can use again for the next.
const BLOCK_BYTES: u64 = 256 << 10;

impl PutS3Object {
    pub(super) fn store(&self, bucket: &Bucket, item: &mut Item) -> Result<Route> {
        let key = self.key(item)?;
        let put =
            |has_checksum| bucket.runtime.block_on(self.put(bucket, &key, item, has_checksum));
        // A bucket with Object Lock demands a checksum, and some stores refuse one.
        let has_checksum = || !self.omits_checksums.load(Relaxed);
        let had_checksum = has_checksum();
        let stored = match put(had_checksum) {
            Err(_) if had_checksum && !has_checksum() => {
                put(false).inspect_err(|_| self.omits_checksums.store(false, Relaxed))
            }
            other => other,
        }?;
        self.mark(item, &key, bare(stored.e_tag.as_deref()));
        item.sent_to(bucket.name(&key));
        Ok(Route::SUCCESS)
    }

    async fn put(
        &self,
        bucket: &Bucket,
        key: &str,
        item: &Item<'_>,
        has_checksum: bool,
    ) -> Result<PutResult> {
        let path = Path::parse(key).map_err(Error::bad_data)?;
        let attributes = self.attributes(item)?;
        let len = item.content().len();
        let store = if has_checksum { &bucket.checked_store } else { &bucket.store };
        let classify = |error| {
            self.omits_checksums.fetch_or(refuses_checksums(&error), Relaxed);
            bucket.classify("write", key, &error)
        };
        let part_bytes = self.part_size.bytes().max(len.div_ceil(MAX_PARTS));
        if len <= part_bytes {
            let options = PutOptions { attributes, ..Default::default() };
            let whole = read(&mut item.stream(), len)?;
            return store.put_opts(&path, whole, options).await.map_err(classify);
        }
        let options = PutMultipartOptions { attributes, ..Default::default() };
        let mut upload = store.put_multipart_opts(&path, options).await.map_err(classify)?;
        let sent = send_parts(&mut *upload, item, part_bytes, classify).await;
        if sent.is_err() {
            // Parts are billed until the upload is aborted. If this fails too, the first error says why.
            drop(upload.abort().await);
        }
        sent
    }

    fn attributes(&self, item: &Item) -> Result<Attributes> {
        let context = item.steady_context();
        let content_type = self.content_type.as_ref().map(|it| it.eval(&context)).transpose()?;
        let mut all = Vec::new();
        if let Some(content_type) = content_type.or_else(|| item.input().get(MIME_TYPE)) {
            all.push((Attribute::ContentType, "content_type", content_type));
        }
        if let Some(class) = &self.storage_class {
            all.push((Attribute::StorageClass, "storage_class", class.into()));
        }
        for (name, value) in &self.metadata {
            all.push((Attribute::Metadata(name.to_string().into()), name, value.eval(&context)?));
        }
        let mut attributes = Attributes::new();
        for (attribute, name, value) in all {
            if value.contains(|c: char| !matches!(c, ' '..='~')) {
                return Err(Error::BadData(format!(
                    "`{name}` is sent as a header, so it can hold only printable ASCII; see `urlEncode`"
                )));
            }
            attributes.insert(attribute, value.into_owned().into());
        }
        Ok(attributes)
    }
}

/// This is polled on the processor's own thread, which may wait for the store.
async fn send_parts(
    upload: &mut dyn MultipartUpload,
    item: &Item<'_>,
    part_bytes: u64,
    classify: impl Fn(object_store::Error) -> Error,
) -> Result<PutResult> {
    let mut content = item.stream();
    let mut left = item.content().len();
    let mut underway = FuturesUnordered::new();
    while left > 0 || !underway.is_empty() {
        if left > 0 && underway.len() < PARTS_AT_ONCE {
            let len = left.min(part_bytes);
            underway.push(upload.put_part(read(&mut content, len)?));
            left -= len;
        } else {
            underway.try_next().await.map_err(&classify)?;
        }
    }
    upload.complete().await.map_err(classify)
}

fn read(content: &mut impl Read, len: u64) -> Result<PutPayload> {
    let block = |at: u64| {
        let mut block = vec![0; (len - at).min(BLOCK_BYTES) as usize];
        content.read_exact(&mut block)?;
        Ok(bytes::Bytes::from(block))
    };
    (0..len).step_by(BLOCK_BYTES as usize).map(block).collect()
}
