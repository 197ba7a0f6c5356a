//! Requests and their replies. On the socket each is one line of JSON.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Reloads;
use crate::engine::Status;
use crate::history::Lineage;
use crate::model::FlowFile;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Status,
    /// FlowFiles in the queue's order, each followed by up to `content` bytes of its content.
    List {
        queue: String,
        filter: Filter,
        offset: u64,
        limit: u64,
        content: u64,
    },
    Count {
        queue: String,
        filter: Filter,
    },
    Move {
        queue: String,
        to: String,
        filter: Filter,
    },
    /// From a dead-letter queue back to its processor.
    Requeue {
        queue: String,
        filter: Filter,
    },
    Purge {
        queue: String,
        filter: Filter,
    },
    /// The newest `limit` FlowFiles in the history that came to have all these attributes, and to
    /// meet the condition. Each is a [`Reply::FlowFile`], as it was then.
    Find {
        #[serde(default)]
        attributes: IndexMap<String, String>,
        condition: Option<String>,
        limit: u64,
    },
    /// The family of the FlowFile with this number or UUID, with up to `limit` children of each
    /// FlowFile and members of each merge.
    Lineage {
        id: String,
        limit: u64,
    },
    /// Queues a copy of a FlowFile as it was at one [`step`](crate::history::LineageStep::step), or when
    /// it last came to the processor `at`, or else at its first. `to` is another queue for it.
    Replay {
        id: String,
        step: Option<u64>,
        at: Option<String>,
        to: Option<String>,
    },
    State {
        processor: Option<String>,
    },
    SetState {
        processor: String,
        key: String,
        value: String,
    },
    ResetState {
        processor: String,
        key: Option<String>,
    },
}

/// Which FlowFiles of a queue are meant. An empty filter means all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Filter {
    /// Numbers, ranges of numbers such as `5-9`, or UUIDs.
    pub ids: Vec<String>,
    /// An expression that gives `true`.
    pub condition: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Status(Overview),
    FlowFile(Listed),
    /// The next part of the last FlowFile's content.
    Content(#[serde(with = "in_base64")] Vec<u8>),
    /// The rest of that content cannot be read, for this reason.
    Damaged(String),
    /// The limit cut the list short.
    More,
    Count(u64),
    /// So many FlowFiles or keys were changed, and the FlowFiles are now in this queue.
    Changed {
        count: u64,
        to: Option<String>,
    },
    State(StateEntry),
    Lineage(Lineage),
    /// The new FlowFile, and its queue.
    Replayed {
        id: u64,
        uuid: String,
        to: String,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Overview {
    #[serde(flatten)]
    pub status: Status,
    /// Whether an engine answered.
    pub running: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reloads: Option<Reloads>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Listed {
    pub id: u64,
    pub uuid: String,
    /// Of the content, in bytes.
    pub size: u64,
    /// When it was made, in RFC 3339.
    pub entered: String,
    pub attributes: IndexMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StateEntry {
    /// `FLOW/PROCESSOR`.
    pub processor: String,
    pub key: String,
    /// `None` for one that only the processor can read.
    pub value: Option<serde_json::Value>,
}

impl Request {
    pub fn reads_history(&self) -> bool {
        matches!(self, Self::Find { .. } | Self::Lineage { .. })
    }

    pub fn changes_store(&self) -> bool {
        !self.reads_history()
            && !matches!(
                self,
                Self::Status | Self::List { .. } | Self::Count { .. } | Self::State { .. }
            )
    }
}

impl From<&FlowFile> for Listed {
    fn from(flowfile: &FlowFile) -> Self {
        let entered = jiff::Timestamp::from_millisecond(flowfile.entry_date).unwrap_or_default();
        Self {
            id: flowfile.id().0,
            uuid: flowfile.uuid().to_string(),
            size: flowfile.content().len(),
            entered: entered.to_string(),
            attributes: flowfile
                .all_attributes()
                .map(|(name, it)| (name.into(), it.into()))
                .collect(),
        }
    }
}

mod in_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
