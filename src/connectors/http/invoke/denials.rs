//! Whom a 401 or a 403 is about: the flow's credentials, or one FlowFile.
//!
//! The status does not say. A server gives 403 for a key that is revoked, and for one document that
//! a good key may not read. So other FlowFiles are tried as witnesses. A FlowFile that is refused
//! both before and after the server accepts another request is itself at fault. Until then the
//! queue waits.

use std::time::Instant;

use foldhash::HashMap;
use hyper::StatusCode;
use parking_lot::Mutex;

use crate::connectors::http::client::Request;
use crate::model::FlowFileId;

/// How often a FlowFile is refused before witnesses are called, where the credentials are the
/// likelier cause.
const TRIES_BEFORE_WITNESSES: u32 = 5;
/// The most witnesses after one try of the first FlowFile. Their number doubles up to this.
const MOST_WITNESSES: u32 = 64;
/// How often a FlowFile that has no witness is refused before it is taken to be at fault.
const TRIES_ALONE: u32 = 4;
const MOST_SUSPECTS: usize = 20_000;

#[derive(Debug, Default)]
pub(super) struct Denials(Mutex<Record>);

#[derive(Default)]
struct Record {
    suspects: HashMap<FlowFileId, Suspect>,
    /// When the latest request that the server accepted was begun.
    accepted: Option<Instant>,
    /// Such a request, if it changes nothing and so can be a witness too.
    harmless: Option<Request>,
    /// How many more witnesses may be called now.
    witnesses: u32,
}

struct Suspect {
    first_refused: Instant,
    tries: u32,
}

pub(super) enum Verdict {
    /// The FlowFile is at fault.
    Fails,
    Waits,
    /// It waits, and this request is sent again as a witness.
    Repeats(Box<Request>),
}

impl Denials {
    pub fn note_accepted(&self, begun: Instant, harmless: Option<Request>) {
        let mut record = self.0.lock();
        record.accepted = record.accepted.max(Some(begun));
        record.harmless = harmless;
        record.witnesses = 0;
    }

    pub fn forget(&self, flowfile: FlowFileId) {
        self.0.lock().suspects.remove(&flowfile);
    }

    /// `is_named` is whether the FlowFile has a say in the URL or the headers. `begun` is when the
    /// refused request was.
    pub fn judge(
        &self,
        flowfile: FlowFileId,
        status: StatusCode,
        is_named: bool,
        begun: Instant,
    ) -> Verdict {
        let record = &mut *self.0.lock();
        let is_forbidden = status == StatusCode::FORBIDDEN;
        if !is_forbidden && !is_named {
            return Verdict::Waits;
        }
        if record.suspects.len() >= MOST_SUSPECTS {
            record.suspects.clear();
        }
        let new = Suspect { first_refused: Instant::now(), tries: 0 };
        let suspect = record.suspects.entry(flowfile).or_insert(new);
        suspect.tries = suspect.tries.saturating_add(1);
        let Suspect { first_refused, tries } = *suspect;
        if record.accepted.is_some_and(|accepted| first_refused < accepted && accepted < begun) {
            return Verdict::Fails;
        }
        let is_likely = is_forbidden && is_named;
        let round = tries.saturating_sub(if is_likely { 1 } else { TRIES_BEFORE_WITNESSES - 1 });
        if round == 0 {
            return Verdict::Waits;
        }
        record.witnesses = 2_u32.saturating_pow(round - 1).min(MOST_WITNESSES);
        let is_alone = is_likely && tries >= TRIES_ALONE && record.suspects.len() == 1;
        match &record.harmless {
            Some(request) => Verdict::Repeats(request.clone().into()),
            // That is a judgement by likelihood, so it takes a new success to make another.
            None if is_alone && record.accepted.take().is_some() => Verdict::Fails,
            None => Verdict::Waits,
        }
    }

    /// Whether to try `flowfile` as a witness now.
    pub fn calls_witness(&self, flowfile: FlowFileId) -> bool {
        let mut record = self.0.lock();
        let is_called = record.witnesses > 0 && !record.suspects.contains_key(&flowfile);
        record.witnesses -= u32::from(is_called);
        is_called
    }
}

/// A request holds secrets.
impl std::fmt::Debug for Record {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Record").finish_non_exhaustive()
    }
}
