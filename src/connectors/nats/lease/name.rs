//! The name under which this store last took part in a lease.
//!
//! It is kept beside the source's state, so that it follows a rename, but under another type's
//! name, so that the source does not see it and the broker gets no copy.

use crate::processor::state::{from_json, to_json};
use crate::processor::{Result, Session};

const KEY: &[u8] = b"Lease/lease";

pub(super) fn load(session: &Session) -> Result<Option<String>> {
    session.side_state(KEY).map(|it| from_json(&it)).transpose()
}

pub(super) fn save(name: &str, session: &Session) -> Result<()> {
    if load(session)?.as_deref() != Some(name) {
        session.commit_side_state(KEY, to_json(&name))?;
    }
    Ok(())
}
