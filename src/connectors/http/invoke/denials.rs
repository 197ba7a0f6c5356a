//! Whether a 401 or a 403 is about the flow's credentials, or about one FlowFile.
//!
//! The status does not say. A server gives 403 for a revoked key, and also for one document that a
//! good key may not read. So other requests are sent as probes. A FlowFile fails if it is refused
//! both before and after the server accepts another request. Until then the queue waits.

use std::time::Instant;

use foldhash::HashMap;
use hyper::StatusCode;
use parking_lot::Mutex;

use crate::connectors::http::client::Request;
use crate::model::FlowFileId;

/// How often a FlowFile is refused before probing starts, if the credentials are the likelier cause.
const TRIES_BEFORE_PROBES: u32 = 5;
/// The number of probes doubles with each try of the first FlowFile, up to this.
const MOST_PROBES: u32 = 64;
/// How often a FlowFile is refused before it fails, if there is nothing to probe with.
const TRIES_ALONE: u32 = 4;
const MOST_SUSPECTS: usize = 20_000;

#[derive(Default)]
pub(super) struct Denials(Mutex<DenialState>);

#[derive(Default)]
struct DenialState {
    suspects: HashMap<FlowFileId, Suspect>,
    /// When the latest request that the server accepted was begun.
    accepted: Option<Instant>,
    /// Such a request, if it changes nothing and so can be repeated as a probe.
    harmless: Option<Request>,
    /// How many more FlowFiles may be sent as probes now.
    probes: u32,
}

struct Suspect {
    first_refused: Instant,
    tries: u32,
}

pub(super) enum Verdict {
    /// The refusal is about the FlowFile.
    Fails,
    Waits,
    /// The FlowFile waits, and this request is sent again as a probe.
    Repeats(Box<Request>),
}

impl Denials {
    pub fn note_accepted(&self, begun: Instant, harmless: Option<Request>) {
        let mut state = self.0.lock();
        state.accepted = state.accepted.max(Some(begun));
        state.harmless = harmless;
        state.probes = 0;
    }

    pub fn forget(&self, flowfile: FlowFileId) {
        self.0.lock().suspects.remove(&flowfile);
    }

    /// `is_named` is whether the URL or a header depends on the FlowFile. `begun` is when the
    /// refused request began.
    pub fn judge(
        &self,
        flowfile: FlowFileId,
        status: StatusCode,
        is_named: bool,
        begun: Instant,
    ) -> Verdict {
        let state = &mut *self.0.lock();
        let is_forbidden = status == StatusCode::FORBIDDEN;
        if !is_forbidden && !is_named {
            return Verdict::Waits;
        }
        if state.suspects.len() >= MOST_SUSPECTS {
            state.suspects.clear();
        }
        let new = Suspect { first_refused: Instant::now(), tries: 0 };
        let suspect = state.suspects.entry(flowfile).or_insert(new);
        suspect.tries = suspect.tries.saturating_add(1);
        let Suspect { first_refused, tries } = *suspect;
        if state.accepted.is_some_and(|accepted| first_refused < accepted && accepted < begun) {
            return Verdict::Fails;
        }
        let is_likely = is_forbidden && is_named;
        let round = tries.saturating_sub(if is_likely { 1 } else { TRIES_BEFORE_PROBES - 1 });
        if round == 0 {
            return Verdict::Waits;
        }
        state.probes = 2_u32.saturating_pow(round - 1).min(MOST_PROBES);
        let is_alone = is_likely && tries >= TRIES_ALONE && state.suspects.len() == 1;
        match &state.harmless {
            Some(request) => Verdict::Repeats(request.clone().into()),
            // This is only a guess, so the next one needs a new success first.
            None if is_alone && state.accepted.take().is_some() => Verdict::Fails,
            None => Verdict::Waits,
        }
    }

    /// Whether to try `flowfile` as a probe now.
    pub fn probes_with(&self, flowfile: FlowFileId) -> bool {
        let mut state = self.0.lock();
        let is_probe = state.probes > 0 && !state.suspects.contains_key(&flowfile);
        state.probes -= u32::from(is_probe);
        is_probe
    }
}
