//! What the messages of Kafka, MQTT and NATS have in common.

#![cfg_attr(
    not(any(feature = "kafka", feature = "mqtt")),
    allow(dead_code, reason = "only the clients use all of it")
)]

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};

use crate::expr::Context;
use crate::flow::read::Here;
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Name, Size, Template};
use crate::model::{AttrType, FlowFile};
use crate::processor::{Batch, Effect, Error, Result, Route};

/// The header by which a receiver can tell a repeat.
const ID_HEADER: &str = "flowfile.uuid";

/// Checks a topic or a name. The error says what is wrong with it.
pub(crate) type Rule = fn(&str) -> Result<(), &'static str>;

pub(crate) type Headers<'a> = Vec<(&'a str, Cow<'a, str>)>;

/// Decides whether a denied message fails its FlowFile, or makes the queue wait.
///
/// A broker gives the same answer for a wrong topic and for credentials that may publish nowhere. So
/// the FlowFile fails only if an expression named the topic, and the broker allows another topic.
#[derive(Default)]
pub(crate) struct Denials {
    /// The destination of the last message that the broker accepted.
    allowed: Option<String>,
    /// The index in the batch, the destination and the reason of each denied message.
    denied: Vec<(usize, String, String)>,
}

impl Denials {
    /// Settles a FlowFile whose message the broker has confirmed.
    pub fn confirm(&mut self, batch: &mut Batch, at: usize, destination: String) -> Result<()> {
        destination.clone_into(self.allowed.get_or_insert_default());
        batch.item(at).sent_to(destination);
        batch.settle(at, Ok(Route::SUCCESS))
    }

    pub fn deny(&mut self, at: usize, destination: String, reason: String) {
        self.denied.push((at, destination, reason));
    }

    /// At the end of a batch, fails the FlowFiles that were denied, or has the queue wait.
    pub fn settle(&mut self, batch: &mut Batch, topic: &Template) -> Result<()> {
        let denied = std::mem::take(&mut self.denied);
        let is_another_allowed = match &self.allowed {
            Some(allowed) => denied.iter().all(|(_, destination, _)| destination != allowed),
            // No later FlowFile will show whether another topic is allowed.
            None => batch.is_once() && batch.len() == 1,
        };
        let is_bad_data = topic.constant().is_none() && is_another_allowed;
        let kind = if is_bad_data { Error::BadData } else { Error::Denied };
        denied.into_iter().try_for_each(|(at, _, reason)| batch.settle(at, Err(kind(reason))))
    }
}

/// The headers of one message. Those that come out empty are left out.
pub(crate) fn headers<'a>(
    templates: &'a IndexMap<Name, Template>,
    flowfile: &FlowFile,
    context: &Context<'a>,
) -> Result<Headers<'a>> {
    let mut headers = Vec::with_capacity(templates.len() + 1);
    for (name, template) in templates {
        let value = template.eval(context)?;
        if !value.is_empty() {
            headers.push((name.as_str(), value));
        }
    }
    if !templates.contains_key(ID_HEADER) {
        headers.push((ID_HEADER, flowfile.uuid().to_string().into()));
    }
    Ok(headers)
}

/// The attributes that a consumer may set from the headers with these names.
pub(crate) fn header_effects(names: &[Name]) -> impl Iterator<Item = Effect> {
    names.iter().map(|name| Effect::MaySet(name.clone(), AttrType::String))
}

pub(crate) fn check_size(flowfile: &FlowFile, max_size: Size) -> Result<()> {
    let len = flowfile.content().len();
    let limit = max_size.bytes();
    if len <= limit {
        return Ok(());
    }
    Err(Error::BadData(format!("the content has {len} bytes, and `max_size` allows {limit}")))
}

/// The topic of one message.
pub(crate) fn topic<'a>(
    template: &'a Template,
    context: &Context<'a>,
    rule: Rule,
) -> Result<Cow<'a, str>> {
    let topic = template.eval(context)?;
    rule(&topic).map_err(|why| Error::BadData(not_a_topic(&topic, why)))?;
    Ok(topic)
}

/// The fixed text of `template`, with a harmless letter for each expression.
pub(crate) fn sample(template: &Template) -> String {
    template.parts().iter().map(|part| part.constant().unwrap_or("x")).collect()
}

/// Finds what would be wrong with every topic that `template` gives.
pub(crate) fn topic_mistake(template: &Template, rule: Rule) -> Option<Diagnostic> {
    let why = rule(&sample(template)).err().filter(|_| template.is_sure())?;
    let message = not_a_topic(template.constant().unwrap_or(template.source()), why);
    Some(Diagnostic::error(Code::BadValue, message).at(template.span()))
}

/// Finds what is wrong with a consumer's `topics`.
pub(crate) fn topics_mistakes(topics: &[Name], rule: Rule) -> Vec<Diagnostic> {
    let mistake = |topic: &Name| {
        let message = not_a_topic(topic, rule(topic.sure()?).err()?);
        Some(Diagnostic::error(Code::BadValue, message).at(topic.span()))
    };
    let none = topics.is_empty().then(|| Diagnostic::error(Code::BadValue, "`topics` is empty"));
    topics.iter().filter_map(mistake).chain(none).collect()
}

fn not_a_topic(topic: &str, why: &str) -> String {
    format!("{} cannot be a topic: {why}", quoted(topic))
}

/// Reads a text property with `parse`. An error becomes a finding, and the result is `None`.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &str,
    parse: impl FnOnce(&str) -> Result<T, &'static str>,
) -> Result<Option<T>, D::Error> {
    let here = Here::deserialize(deserializer)?;
    Ok(here.parse(expected, |text| parse(text.trim()).map_err(|help| Some(help.into()))))
}
