//! `start: latest`, which skips only what a topic held before the group first read it.
//!
//! librdkafka's own `latest` skips to the end of any partition that the group has no offset for: at
//! each start until it has read a message, in a partition that was added, and after the cluster has
//! let the offsets expire. So the client is set to `earliest`, and the ends are committed once.

use std::collections::BTreeSet;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::member::{Client, ends};
use crate::processor::{Result, Session};

/// A key of the state is this, and then `CLUSTER/GROUP/TOPIC`.
const STARTED: &str = "started/";

/// The keys of the topics that a group is known to have started on.
pub fn load(session: &Session) -> BTreeSet<String> {
    let entries = session.state_entries(STARTED.as_bytes());
    entries.iter().map(|(key, _)| String::from_utf8_lossy(key).into()).collect()
}

pub fn save(started: &BTreeSet<String>, session: &mut Session) -> Result<()> {
    for key in started.iter().map(String::as_bytes) {
        if session.state(key).is_none() {
            session.set_state(key, b"true".into())?;
        }
    }
    Ok(())
}

/// Moves the group to the end of each topic that is new to it. It commits all partitions, also those
/// of other members, since a member that finds any offset concludes that the topic is not new.
pub fn skip_new_topics(client: &Client) -> KafkaResult<()> {
    let member = client.context();
    let config = &member.config;
    let timeout = **config.service.config().timeout;
    for topic in &config.topics {
        let mut all = TopicPartitionList::new();
        let metadata = client.fetch_metadata(Some(topic), timeout)?;
        for partition in metadata.topics().iter().flat_map(|it| it.partitions()) {
            all.add_partition(topic, partition.id());
        }
        if all.count() == 0 {
            continue;
        }
        let cluster = client.client().fetch_cluster_id(timeout).unwrap_or_default();
        let key = format!("{STARTED}{cluster}/{}/{topic}", config.group);
        let committed = client.committed_offsets(all.clone(), timeout)?;
        committed.elements().iter().try_for_each(|it| it.error())?;
        if committed.elements().iter().all(|it| it.offset() == Offset::Invalid) {
            if member.inbox.lock().started.contains(&key) {
                member.report(format!(
                    "the group `{}` has lost its offsets in `{topic}`, and continues from the oldest message",
                    config.group
                ));
            } else {
                client.commit(&ends(client, all)?, CommitMode::Sync)?;
            }
        }
        member.update(|inbox| _ = inbox.started.insert(key));
    }
    Ok(())
}
