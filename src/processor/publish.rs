//! The adapter for a processor that hands FlowFiles to a server: at least once, and in order.
//!
//! A repeat is allowed here, so it needs none of a [`Sink`](super::sink::Sink)'s intents. A batch
//! is one transaction: it is taken, made durable, sent, and let go as far as the server has
//! confirmed it. The rest stays at the head of its queue, where it can expire or be listed during
//! an outage. So a FlowFile's `uuid` is durable before it leaves, and the same on every attempt.

use std::sync::Arc;

use super::changes::Changes;
use super::{Error, Next, Processor, Result, Route, Session};
use crate::expr::Context;
use crate::model::FlowFile;
use crate::store::{Bytes, ContentReader, ContentStream, Note};

/// A batch ends at this much content, so that a client may hold all of it in memory.
const MOST_BYTES: u64 = 16 << 20;

pub(crate) trait Publisher: Send + Sized + 'static {
    /// The most FlowFiles in one batch, unless the flow says. A crash repeats one batch at most.
    const BATCH: usize = 1000;

    /// Sends the batch in order, and [settles](Batch::settle) each FlowFile as the server answers.
    /// It connects if need be, and waits with timeouts.
    ///
    /// All from the first unsettled FlowFile on is offered again. After an error, which is taken
    /// to be about that FlowFile, this publisher is dropped; what it had settled still counts.
    fn publish(&mut self, batch: &mut Batch) -> Result<()>;

    /// See [`Processor::is_stateless`].
    fn is_stateless(&self) -> bool {
        true
    }

    fn into_processor(self) -> Box<dyn Processor> {
        Box::new(Adapter { publisher: self })
    }
}

/// FlowFiles to send, which are known by their place in it. It is never empty.
pub(crate) struct Batch<'a> {
    pub session: &'a Session<'a>,
    flowfiles: Vec<&'a FlowFile>,
    outcomes: Vec<Option<Outcome>>,
    reader: ContentReader<'a>,
    last_destination: Option<Arc<Note>>,
}

enum Outcome {
    Sent(Arc<Note>),
    Failed(String),
}

impl<'a> Batch<'a> {
    pub fn len(&self) -> usize {
        self.flowfiles.len()
    }

    pub fn flowfile(&self, at: usize) -> &'a FlowFile {
        self.flowfiles[at]
    }

    /// What templates are evaluated with.
    pub fn context(&self, at: usize) -> Context<'a> {
        self.session.context(self.flowfiles[at])
    }

    /// The content, in memory. Look at its length first.
    pub fn read(&mut self, at: usize) -> Result<Bytes> {
        Ok(self.reader.read(&self.flowfiles[at].content)?)
    }

    pub fn stream(&self, at: usize) -> ContentStream<'a> {
        self.session.store().reader().stream(self.flowfiles[at].content.clone())
    }

    /// Says what became of a FlowFile: the server has confirmed it at this destination (which holds
    /// no secret), or it is bad data. Any other error is given back.
    pub fn settle(&mut self, at: usize, result: Result<&str>) -> Result<()> {
        self.outcomes[at] = Some(match result {
            Ok(destination) => Outcome::Sent(self.note(destination)),
            Err(Error::BadData(reason)) => Outcome::Failed(reason),
            Err(other) => return Err(other),
        });
        Ok(())
    }

    fn note(&mut self, destination: &str) -> Arc<Note> {
        self.last_destination.take_if(|it| !matches!(&**it, Note::Sent(to) if to == destination));
        self.last_destination.get_or_insert_with(|| Note::Sent(destination.into()).into()).clone()
    }
}

struct Adapter<P> {
    publisher: P,
}

impl<P: Publisher> Processor for Adapter<P> {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let Some((taken, from)) = session.take(session.room_for(P::BATCH))? else {
            return Ok(Next::Idle);
        };
        // Turning a FlowFile away is only rehearsed here, since the batch may end before it.
        let mut rehearsal = Changes::new(session.wiring);
        let mut admitted = Vec::new();
        let mut flowfiles = Vec::new();
        let mut bytes = 0;
        for (flowfile, index) in (0..taken.len()).map(|at| taken.get(at)).zip(0..) {
            if bytes >= MOST_BYTES {
                break;
            }
            let is_admitted = rehearsal.admit(&from, flowfile, index);
            admitted.push(is_admitted);
            if is_admitted {
                bytes += flowfile.content.len();
                flowfiles.push(flowfile);
            }
        }
        let (outcomes, mut fault) = self.send(flowfiles, session)?;
        let mut outcomes = outcomes.into_iter();
        let mut used = 0;
        for (is_admitted, index) in admitted.into_iter().zip(0..) {
            let flowfile = taken.get(used);
            if !is_admitted {
                session.changes.admit(&from, flowfile, index);
            } else if let Some(outcome) = outcomes.next().flatten() {
                let_go(flowfile, index, outcome, session);
            } else {
                // A batch may also end early with no fault, once it has got somewhere.
                let unsaid = (used == 0).then(|| Error::try_again("the server confirmed nothing"));
                fault = fault.or(unsaid);
                if let Some(error) = fault.clone()
                    && let Ok(reason) = session.wiring.attempts.verdict(error, flowfile)
                {
                    session.changes.fail(flowfile, Some(index), &reason);
                    used += 1;
                }
                break;
            }
            used += 1;
        }
        match fault {
            Some(Error::BadData(reason)) => session.end_with(Error::TryAgain(reason), used)?,
            Some(fault) => session.end_with(fault, used)?,
            None => {}
        }
        session.consume_input(taken, used);
        Ok(Next::Idle)
    }

    fn blocks(&self) -> bool {
        true
    }

    fn is_stateless(&self) -> bool {
        self.publisher.is_stateless()
    }
}

impl<P: Publisher> Adapter<P> {
    fn send<'a>(
        &mut self,
        flowfiles: Vec<&'a FlowFile>,
        session: &'a Session<'a>,
    ) -> Result<(Vec<Option<Outcome>>, Option<Error>)> {
        if flowfiles.is_empty() {
            return Ok((Vec::new(), None));
        }
        // Were the power to go, ids that are not durable would be given to other FlowFiles.
        session.store().sync()?;
        let outcomes = flowfiles.iter().map(|_| None).collect();
        let reader = session.store().reader();
        let mut batch = Batch { session, flowfiles, outcomes, reader, last_destination: None };
        let fault = Error::catching(|| self.publisher.publish(&mut batch)).err();
        Ok((batch.outcomes, fault))
    }
}

fn let_go(input: &FlowFile, index: u32, outcome: Outcome, session: &mut Session) {
    let changes = &mut session.changes;
    match outcome {
        Outcome::Sent(note) => changes.note(&note, input.id),
        Outcome::Failed(reason) => return changes.fail(input, Some(index), &reason),
    }
    match changes.check(input, Route::SUCCESS) {
        Ok(()) => changes.pass_on(input, Route::SUCCESS, Some(index)),
        Err(broken) => changes.fail(input, Some(index), &broken.to_string()),
    }
}
