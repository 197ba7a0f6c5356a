//! Requests and their replies. On the socket each is one line of JSON.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{InstanceStatus, Reloads};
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
    /// The newest `limit` FlowFiles in the history that at some step had all these attributes and
    /// met the condition. Each reply is a [`Reply::FlowFile`], as the FlowFile was at that step.
    Find {
        #[serde(default)]
        attributes: IndexMap<String, String>,
        condition: Option<String>,
        limit: u64,
    },
    /// The lineage of the FlowFile with this number or UUID, with up to `limit` children of each
    /// FlowFile and members of each merge.
    Lineage {
        id: String,
        limit: u64,
    },
    /// Queues a copy of a FlowFile as it was at one [`step`](crate::history::LineageStep::step), or at
    /// its last step in the processor or instance `at`, or else at its first step. `to` overrides the queue.
    Replay {
        id: String,
        step: Option<u64>,
        at: Option<String>,
        to: Option<String>,
    },
    State {
        processor: Option<String>,
        key: Option<String>,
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

/// Selects FlowFiles of a queue. An empty filter selects all.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub(crate) struct Filter {
    /// Only the FlowFiles for which this expression is true, such as '${fileSize:gt(0)}'
    #[arg(long = "where", value_name = "EXPR")]
    pub condition: Option<String>,
    /// Only the FlowFile with this number or UUID, or a range such as 5-9. Repeat it to add more
    #[arg(long = "id", value_name = "ID")]
    pub ids: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Status(Overview),
    FlowFile(FlowFileInfo),
    /// The next part of the last FlowFile's content.
    Content(#[serde(with = "in_base64")] Vec<u8>),
    /// The rest of that content cannot be read, for this reason.
    Damaged(String),
    /// The limit cut the list short.
    More,
    Count(u64),
    /// The number of FlowFiles or keys that were changed, and the queue that the FlowFiles went to.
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<InstanceStatus>,
    /// Whether an engine answered.
    pub running: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reloads: Option<Reloads>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FlowFileInfo {
    pub id: u64,
    pub uuid: String,
    /// Of the content, in bytes.
    pub size: u64,
    /// When the FlowFile was created, in RFC 3339.
    pub entered: String,
    pub attributes: IndexMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StateEntry {
    /// `FLOW/PROCESSOR`.
    pub processor: String,
    pub key: String,
    /// `None` for a value that only the processor can read.
    pub value: Option<serde_json::Value>,
}

impl Request {
    /// A purge that is not confirmed only counts the FlowFiles.
    pub fn purge(queue: String, filter: Filter, is_confirmed: bool) -> Self {
        if is_confirmed { Self::Purge { queue, filter } } else { Self::Count { queue, filter } }
    }
    pub fn reads_history(&self) -> bool {
        matches!(self, Self::Find { .. } | Self::Lineage { .. })
    }

    pub fn changes_store(&self) -> bool {
        let reads_queues = matches!(self, Self::Status | Self::List { .. } | Self::Count { .. });
        !(reads_queues || self.reads_history() || matches!(self, Self::State { .. }))
    }
}

impl From<&FlowFile> for FlowFileInfo {
    fn from(flowfile: &FlowFile) -> Self {
        let entered = jiff::Timestamp::from_millisecond(flowfile.entry_date).unwrap_or_default();
        let attributes = flowfile.all_attributes().map(|(name, it)| (name.into(), it.into()));
        Self {
            id: flowfile.id().0,
            uuid: flowfile.uuid().to_string(),
            size: flowfile.content().len(),
            entered: entered.to_string(),
            attributes: attributes.collect(),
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
