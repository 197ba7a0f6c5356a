//! Writes content to files.

mod append;
mod target;
mod whole;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::connectors::common::dry_run::dry_run;
use crate::flow::{PathTemplate, Template, defaults};
use crate::model::FlowFile;
use crate::processor::sink::{Delivery, Outcome, Planned, Sink};
use crate::processor::{Config, Processor, Relationship, Result, Session, Setup, Spec};

/// The most files in one batch. Each is open until the batch is synced.
const MOST_FILES: usize = 128;
/// A batch ends at this much content, so that a crash or a stop undoes little work.
const MOST_BYTES: u64 = 64 << 20;
/// How much is gathered for one write.
const BUFFER_BYTES: usize = 256 << 10;

/// Writes each FlowFile's content to a file.
///
/// PutFile creates folders as needed. A file appears whole or not at all. Each FlowFile is written or
/// appended exactly once, even through crashes. `concurrency` sets how many files of a batch are
/// written to the disk at once.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PutFile {
    /// The folder to write to. Attribute values cannot lead outside the part before the first `${...}`.
    directory: PathTemplate,
    /// The name of the file.
    #[serde(default = "defaults::filename")]
    filename: Template,
    /// What to do if the file exists.
    #[serde(default)]
    if_exists: IfExists,
    /// Text to write after the content, such as `"\n"`.
    terminator: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum IfExists {
    /// Send the FlowFile to `failure`.
    #[default]
    Fail,
    /// Replace the file, and keep its owner and permissions.
    Replace,
    /// Leave the file as it is, and count that as a success.
    Skip,
    /// Add the content to the end of the file.
    Append,
}

impl Config for PutFile {
    const TYPE: &str = "PutFile";
    const EXAMPLE: &str = r#"
directory: out
filename: "${filename}.json"
if_exists: replace
"#;

    fn describe(&self) -> Spec {
        Spec::sink(Relationship::success()).evaluates([self.directory.template(), &self.filename])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        FileSink(self).into_processor()
    }

    fn build_for_test(self: Arc<Self>, _: &Setup) -> Option<Box<dyn Processor>> {
        dry_run(move |_, context| self.target(context).map(drop))
    }
}

impl PutFile {
    fn terminator(&self) -> &[u8] {
        self.terminator.as_deref().unwrap_or_default().as_bytes()
    }
}

struct FileSink(Arc<PutFile>);

/// An intent is carried out as it was planned, even if `if_exists` or `terminator` has changed.
#[derive(Serialize, Deserialize)]
enum Intent {
    Whole(whole::Intent),
    Append(append::Intent),
}

enum Draft<'s> {
    Whole(whole::Draft<'s>),
    Append(append::Draft<'s>),
}

impl Sink for FileSink {
    type Intent = Intent;
    type Draft<'s> = Draft<'s>;

    fn draft<'s>(&self, session: &Session<'s>) -> Draft<'s> {
        match self.0.if_exists {
            IfExists::Append => Draft::Append(append::Draft::new(&self.0, session.storage())),
            _ => Draft::Whole(whole::Draft::new(&self.0, session.storage())),
        }
    }

    fn plan<'s>(
        &self,
        draft: &mut Draft<'s>,
        flowfile: &FlowFile,
        session: &Session<'s>,
    ) -> Result<Planned> {
        match draft {
            Draft::Whole(draft) => draft.add(&self.0, flowfile, session),
            Draft::Append(draft) => draft.add(&self.0, flowfile, session),
        }
    }

    fn seal(&self, draft: Draft<'_>, session: &Session) -> Result<Intent> {
        match draft {
            Draft::Whole(draft) => draft.seal(session.concurrency()).map(Intent::Whole),
            Draft::Append(draft) => Ok(Intent::Append(draft.intent)),
        }
    }

    fn claims(&self, intent: &Intent) -> Vec<u64> {
        match intent {
            Intent::Whole(_) => Vec::new(),
            Intent::Append(intent) => intent.inodes(),
        }
    }

    fn deliver(
        &self,
        intent: &Intent,
        delivery: &Delivery,
        session: &Session,
    ) -> Result<Vec<Outcome>> {
        match intent {
            Intent::Whole(intent) => intent.deliver(delivery, session),
            Intent::Append(intent) => intent.deliver(delivery, session),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An engine can be stopped with an intent open, and the next release must deliver it.
    #[test]
    fn an_intent_has_the_bytes_that_format_1_gives_it() {
        let whole = (
            r#"{"Whole":{"replace":true,"files":[[[47,255],false]]}}"#,
            &b"\0\x01\x01\x02/\xff\0"[..],
        );
        let append = (
            r#"{"Append":{"terminator":[10],"files":[{"path":[47],"inode":300,"offset":7}],"runs":[[0,2]]}}"#,
            &b"\x01\x01\n\x01\x01/\xfb\x2c\x01\x07\x01\0\x02"[..],
        );
        for (json, bytes) in [whole, append] {
            let intent: Intent = crate::processor::state::decode_serde(bytes).unwrap();
            assert_eq!(serde_json::to_string(&intent).unwrap(), json);
        }
    }
}
