//! When a source that polls a server begins a round: at each tick of its `schedule`, once under
//! `--once`, and otherwise a minute after the last. A round may take many transactions.

use std::time::{Duration, Instant};

use crate::processor::{Next, Session};

const PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Rounds {
    /// When the last round ended. `None` during a round.
    ended: Option<Instant>,
}

impl Rounds {
    /// What `run` must return to wait, or `None` if it is time to ask the server.
    pub fn wait(&mut self, session: &Session) -> Option<Next> {
        match self.ended.map(|ended| PAUSE.saturating_sub(ended.elapsed())) {
            Some(_) if session.is_once() => Some(Next::Idle),
            Some(left) if !session.is_scheduled() && !left.is_zero() => Some(Next::After(left)),
            _ if session.is_full() => Some(Next::Now),
            _ => {
                self.ended = None;
                None
            }
        }
    }

    /// What `run` is to return at the end of a round.
    pub fn end(&mut self, session: &Session) -> Next {
        self.ended = Some(Instant::now());
        if session.is_once() || session.is_scheduled() { Next::Idle } else { Next::After(PAUSE) }
    }
}
