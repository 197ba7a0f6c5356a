//! The subscriptions that brokers may hold for ConsumeMQTT. Each is durable before it is requested.
//!
//! The client id is the same at every address, so the session survives a change of address.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::new_client_id;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Result, Session};

const KEY: &[u8] = b"session";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub client_id: String,
    pub topics: Vec<String>,
    /// Whether `broker` has ever confirmed it.
    #[serde(default)]
    pub confirmed: bool,
    /// `None` means the broker that the flow names.
    broker: Option<String>,
    /// The topics at each other broker that has confirmed any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    elsewhere: BTreeMap<String, Vec<String>>,
}

impl Subscription {
    pub fn load(session: &Session) -> Result<Option<Self>> {
        session.state(KEY).map(|it| from_json(&it)).transpose()
    }

    pub fn save(&self, session: &mut Session) -> Result<()> {
        session.set_state(KEY, to_json(self))
    }

    /// What `known` becomes before `broker` is asked for `topics`.
    pub fn widen(known: Option<Self>, id: Option<&str>, broker: &str, topics: &[String]) -> Self {
        let known = known.filter(|it| id.is_none_or(|id| id == it.client_id));
        let mut wider = known.unwrap_or_else(|| Self {
            client_id: id.map_or_else(new_client_id, Into::into),
            ..Self::default()
        });
        let mut more = Vec::new();
        if let Some(other) = wider.broker.replace(broker.into()).filter(|it| it != broker) {
            if wider.confirmed {
                wider.elsewhere.insert(other, wider.topics.clone());
            }
            let earlier = wider.elsewhere.remove(broker);
            wider.confirmed = earlier.is_some();
            more = earlier.unwrap_or_default();
        }
        for topic in more.iter().chain(topics) {
            if !wider.topics.contains(topic) {
                wider.topics.push(topic.clone());
            }
        }
        wider
    }
}
