//! The running part of ListS3. Each page is one transaction, with the cursor after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::bucket::{Bucket, bare};
use super::cursor::Cursor;
use super::listing::Object;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Error, Next, Opening, Processor, Result, Route, Session};
use crate::processors::rounds::Rounds;
use crate::processors::s3::list::Track;
use crate::processors::s3::{BUCKET, ETAG, KEY, LENGTH, ListS3, MODIFIED};

const CURSOR: &[u8] = b"cursor";
/// The limit of S3.
const PAGE_KEYS: usize = 1000;
/// A pass ends this long before the second of its first page, which took time to make.
const MARGIN_MS: i64 = 1000;
/// How old an object must be for a pass to be sure to take it.
const SETTLING: Duration = Duration::from_millis(MARGIN_MS as u64 + 1001);

pub(crate) fn lister(config: Arc<ListS3>) -> Box<dyn Processor> {
    let (bucket, cursor, token, rounds) = Default::default();
    Box::new(Lister { config, bucket, cursor, token, rounds, is_catching_up: false })
}

struct Lister {
    config: Arc<ListS3>,
    bucket: Option<Bucket>,
    /// Ahead of the state by any pages that had nothing new.
    cursor: Cursor,
    /// The server's own name for the next page. A page can be empty and not the last.
    token: Option<String>,
    rounds: Rounds,
    /// The pass was cut short, and still ends at its old time. So another follows it at once.
    is_catching_up: bool,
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

    fn load(&mut self, session: &Session) -> Result<()> {
        let config = &self.config;
        let by = if config.track == Track::Key { "key" } else { "time" };
        let subject = format!("s3://{}/{} by {by}", config.service.config().bucket, config.prefix);
        self.cursor =
            session.state(CURSOR).map(|it| from_json(&it)).transpose()?.unwrap_or_default();
        if let Some(other) = self.cursor.of.take().filter(|of| *of != subject) {
            tracing::warn!(
                "{}: its cursor was for {other}, so it lists anew",
                session.wiring.actor
            );
            self.cursor = Cursor::default();
        }
        self.cursor.of = Some(subject);
        self.is_catching_up = config.track == Track::Time && self.cursor.after.is_some();
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let (config, cursor) = (&self.config, &mut self.cursor);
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
        let token = self.token.as_deref().map(|token| ("continuation-token", token));
        let from = token.or(cursor.after.as_deref().map(|key| ("start-after", key)));
        let mut page = bucket.list(&config.prefix, from, session.room().min(PAGE_KEYS))?;
        self.token = page.next_continuation_token.filter(|_| page.is_truncated);
        if page.is_truncated && self.token.is_none() {
            return Err(Error::try_again("the server cut a listing short, and named no next page"));
        }
        cursor.after = page.objects.last().map(|last| last.key.clone()).or(cursor.after.take());
        page.objects.retain(|object| config.wants(object));
        if by_time {
            cursor.sift(&mut page.objects, page.time.as_millisecond() - MARGIN_MS - 1);
        }
        let ends_pass = by_time && !page.is_truncated && cursor.end_pass();
        if ends_pass || !page.objects.is_empty() {
            session.set_state(CURSOR, to_json(cursor))?;
        }
        page.objects.iter().for_each(|object| send(object, bucket, session));
        let goes_on = page.is_truncated || std::mem::take(&mut self.is_catching_up);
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
