//! The running part of ListS3. Each page is one transaction, with the cursor after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::bucket::{Bucket, bare};
use super::cursor::Cursor;
use super::get::Object;
use super::seen::split_blocks;
use super::tracker::ObjectTracker;
use crate::connectors::common::rounds::Rounds;
use crate::connectors::s3::list::Track;
use crate::connectors::s3::{BUCKET, ETAG, KEY, LENGTH, ListS3, MODIFIED};
use crate::processor::{Error, Next, Opening, Processor, Result, Route, Session};

/// The limit of S3.
const PAGE_KEYS: usize = 1000;
/// A pass ends this long before the second of its first page, which took time to make.
const MARGIN_MS: i64 = 1000;
/// How old an object must be for a pass to be sure to take it.
const SETTLING: Duration = Duration::from_millis(MARGIN_MS as u64 + 1001);

pub(crate) fn lister(config: Arc<ListS3>) -> Box<dyn Processor> {
    Box::new(Lister { config, bucket: None, tracker: None, rounds: Rounds::default() })
}

struct Lister {
    config: Arc<ListS3>,
    bucket: Option<Bucket>,
    /// `None` until the first page.
    tracker: Option<ObjectTracker>,
    rounds: Rounds,
}

impl ListS3 {
    fn wants(&self, object: &Object) -> bool {
        let is_folder = object.size == 0 && object.key.ends_with('/');
        let key = std::path::Path::new(&object.key);
        !is_folder && self.glob.as_ref().is_none_or(|glob| glob.matches(key))
    }
}

impl Processor for Lister {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.bucket = Some(Bucket::new(self.config.service.config())?);
        Ok(())
    }

    fn load(&mut self, _: &Session) -> Result<()> {
        self.tracker = None;
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let config = &self.config;
        let bucket = self.bucket.as_ref().expect("it is opened before it runs");
        let by_time = config.track == Track::Time;
        if let Some(next) = self.rounds.wait(session) {
            return Ok(next);
        } else if by_time && session.is_once() {
            // `--once` takes all that was there when it began.
            let wait =
                SETTLING.saturating_sub(config.first_run.get_or_init(Instant::now).elapsed());
            if !wait.is_zero() {
                return Ok(Next::NotBefore(wait));
            }
        }
        session.check_room(0)?;
        let tracker = match &mut self.tracker {
            Some(tracker) => tracker,
            None if split_blocks(session.keyed())? => return Ok(Next::Now),
            None => self.tracker.insert(ObjectTracker::open(config, bucket, session)?),
        };
        let cursor = &mut tracker.cursor;
        let token = tracker.token.as_deref().map(|token| ("continuation-token", token));
        let from = token.or(cursor.after.as_deref().map(|key| ("start-after", key)));
        let page = bucket.list(&config.prefix, from, session.room().min(PAGE_KEYS))?;
        tracker.token = page.next_continuation_token.filter(|_| page.is_truncated);
        if page.is_truncated && tracker.token.is_none() {
            return Err(Error::try_again("the server cut a listing short, and named no next page"));
        }
        if let Some(last) = page.objects.last() {
            cursor.after = Some(last.key.clone());
            cursor.last = (!by_time).then(|| Cursor::version(last));
        }
        if by_time {
            cursor.until.get_or_insert(page.time.as_millisecond() - MARGIN_MS - 1);
        }
        let mut has_sent = false;
        for object in &page.objects {
            let mut is_new = config.wants(object);
            if by_time {
                is_new =
                    tracker.admit(object, &bucket.name(&object.key), is_new, session.keyed())?;
            }
            if is_new {
                send(object, bucket, session);
                has_sent = true;
            }
        }
        let ends_pass = by_time && !page.is_truncated;
        if ends_pass {
            tracker.end_pass(session.keyed())?;
        }
        if ends_pass || has_sent {
            tracker.save(session)?;
        }
        let goes_on = page.is_truncated || std::mem::take(&mut tracker.is_catching_up);
        Ok(if goes_on { Next::Now } else { self.rounds.end(session) })
    }

    fn blocks(&self) -> bool {
        true
    }
}

fn send(object: &Object, bucket: &Bucket, session: &mut Session) {
    let mut flowfile = session.create();
    flowfile.set("filename", &object.key);
    flowfile.set(BUCKET, &bucket.service.bucket);
    flowfile.set(KEY, &object.key);
    flowfile.set(ETAG, bare(object.etag.as_deref()));
    flowfile.set(LENGTH, &object.size.to_string());
    flowfile.set(MODIFIED, &object.last_modified.to_string());
    session.received(&flowfile, bucket.name(&object.key));
    session.send(flowfile, Route::SUCCESS);
}
