//! The table of a flow test. Each distinct key takes the next reply of `mock`, which is its row.

use std::sync::Arc;

use foldhash::HashMap;

use crate::processor::lookup::{Answer, TableClient, TakeAnswer, Wanted};
use crate::processor::{NextReply, Result};

pub(super) struct MockClient {
    next: NextReply,
    wanted: Arc<Wanted>,
    /// A key is answered once for the whole test, so that the batches make no difference.
    answers: HashMap<String, Result<Answer>>,
}

impl MockClient {
    pub fn new(next: NextReply, wanted: Arc<Wanted>) -> Self {
        Self { next, wanted, answers: HashMap::default() }
    }
}

impl TableClient for MockClient {
    fn most_keys(&self) -> usize {
        1
    }

    fn ask(&mut self, keys: &[&str], take: TakeAnswer) -> Result<()> {
        for (at, key) in keys.iter().enumerate() {
            let next = || Answer::or_invalid(self.wanted.answer_in(&(self.next)()?));
            take(at, self.answers.entry(key.to_string()).or_insert_with(next).clone()?)?;
        }
        Ok(())
    }
}
