//! `Retry-After`: which servers have asked us to wait, and until when.

use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;
use hyper::HeaderMap;
use parking_lot::Mutex;
use url::Origin;

use crate::connectors::http::headers;

/// The most that is added to a wait, as a part of it, so that clients do not all return together.
const JITTER: f64 = 0.2;

#[derive(Debug, Default)]
pub(crate) struct RetryAfter(Mutex<HashMap<Origin, Instant>>);

impl RetryAfter {
    /// Notes the wait that a response asks for, if any.
    pub fn note(&self, server: &Origin, headers: &HeaderMap, most: Duration) {
        let Some(wait) = asked(headers) else { return };
        let chance = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / f64::from(u8::MAX);
        let mut waits = self.0.lock();
        let now = Instant::now();
        waits.retain(|_, until| *until > now);
        let until = waits.entry(server.clone()).or_insert(now);
        *until = (now + wait.min(most).mul_f64(1.0 + JITTER * chance)).max(*until);
    }

    /// How much longer to wait. `server` is called only if some server has asked for a wait.
    pub fn wait(&self, server: impl FnOnce() -> Option<Origin>) -> Option<Duration> {
        let waits = Some(self.0.lock()).filter(|waits| !waits.is_empty())?;
        waits.get(&server()?)?.checked_duration_since(Instant::now())
    }

    /// How much longer to wait until every server may be called.
    pub fn longest_wait(&self) -> Option<Duration> {
        self.0.lock().values().max()?.checked_duration_since(Instant::now())
    }
}

/// The header is in seconds, or a date. A date is by the server's clock, which may not be ours.
fn asked(headers: &HeaderMap) -> Option<Duration> {
    let date = |name| httpdate::parse_http_date(&headers::text(headers, name)?).ok();
    match headers::text(headers, "retry-after")?.parse::<f64>() {
        Ok(seconds) if seconds > 0.0 => {
            Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        _ => date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok(),
    }
}
