//! The text that MQTT can carry. A broker disconnects at any other text, so the message would be
//! retried for ever.

/// The most levels of a topic. The standard has no limit, and this is Mosquitto's.
const MAX_LEVELS: usize = 200;

type Verdict = Result<(), &'static str>;

pub(super) fn check_string(text: &str) -> Verdict {
    let is_noncharacter =
        |c: char| ('\u{fdd0}'..='\u{fdef}').contains(&c) || u32::from(c) & 0xfffe == 0xfffe;
    if text.len() > usize::from(u16::MAX) {
        Err("it is longer than 65,535 bytes")
    } else if text.contains(|c: char| c.is_control() || is_noncharacter(c)) {
        Err("it holds a control character")
    } else {
        Ok(())
    }
}

pub(super) fn check_name(name: &str) -> Verdict {
    if name.is_empty() { Err("it is empty") } else { check_string(name) }
}

fn check_levels(topic: &str) -> Verdict {
    check_name(topic)?;
    if topic.split('/').count() > MAX_LEVELS { Err("it has more than 200 levels") } else { Ok(()) }
}

/// A topic to publish to.
pub(super) fn check_topic(topic: &str) -> Verdict {
    if topic.contains(['+', '#']) {
        return Err("`+` and `#` are wildcards, which only a subscription may have");
    }
    check_levels(topic)
}

/// A topic whose start comes from an expression. Topics that start with `$` control the broker.
pub(super) fn check_topic_from_data(topic: &str) -> Verdict {
    if topic.starts_with('$') {
        return Err("a leading `$` must be written in the flow, not come from an expression");
    }
    check_topic(topic)
}

/// A topic to subscribe to.
pub(super) fn check_filter(filter: &str) -> Verdict {
    let mut levels = filter.split('/');
    if levels.clone().any(|level| level.len() > 1 && level.contains(['+', '#'])) {
        return Err("`+` and `#` each stand for a whole level, as in `plant/+/alarms/#`");
    } else if levels.by_ref().any(|level| level == "#") && levels.next().is_some() {
        return Err("`#` must be the last level");
    }
    check_levels(filter)
}
