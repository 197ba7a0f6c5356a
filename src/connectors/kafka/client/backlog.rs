//! Under `--once`: the messages that our partitions held when they were assigned.
//!
//! A partition is done at its last message, or at an end-of-partition event, since the last offset
//! may be a transaction marker. That event names no topic, so the topics are read one at a time.

use std::collections::BTreeMap;

use rdkafka::error::KafkaResult;
use rdkafka::{Message, TopicPartitionList};

use super::member::{Client, ends};

/// For each topic and partition that is not done, the offset that follows its last message.
pub struct Backlog(BTreeMap<String, BTreeMap<i32, i64>>);

impl Backlog {
    pub fn of(client: &Client, partitions: TopicPartitionList) -> KafkaResult<Self> {
        let mut topics: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        if partitions.count() > 0 {
            for it in ends(client, partitions)?.elements() {
                let end = it.offset().to_raw().filter(|end| *end >= 0).unwrap_or(i64::MAX);
                topics.entry(it.topic().to_owned()).or_default().insert(it.partition(), end);
            }
        }
        Ok(Self(topics))
    }

    /// How many topics are not done.
    pub fn topics(&self) -> usize {
        self.0.len()
    }

    /// The partitions to read now.
    pub fn wanted(&self) -> TopicPartitionList {
        let mut wanted = TopicPartitionList::new();
        if let Some((topic, partitions)) = self.0.first_key_value() {
            for partition in partitions.keys() {
                wanted.add_partition(topic, *partition);
            }
        }
        wanted
    }

    /// Whether `message` is part of the backlog. The last such message finishes its partition.
    pub fn admits(&mut self, message: &impl Message) -> bool {
        let current = self.0.first_key_value().filter(|(topic, _)| *topic == message.topic());
        let Some(end) = current.and_then(|(_, ends)| ends.get(&message.partition()).copied())
        else {
            return false;
        };
        if message.offset() + 1 >= end {
            self.finish(message.partition());
        }
        message.offset() < end
    }

    /// Marks a partition of the current topic as done.
    pub fn finish(&mut self, partition: i32) {
        if let Some(mut topic) = self.0.first_entry() {
            topic.get_mut().remove(&partition);
            if topic.get().is_empty() {
                topic.remove();
            }
        }
    }
}
