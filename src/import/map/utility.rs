//! Processors that create, log, count or throttle FlowFiles.

use super::only_utf8;
use super::text::pattern;
use crate::import::Converted;
use crate::import::mapping::Mapping;
use crate::import::properties::Properties;
use crate::import::syntax::{expression, regex, units};
use crate::import::yaml::{Yaml, map};

pub(super) fn generate(p: &Properties, m: &mut Mapping) -> Converted {
    only_utf8(p)?;
    let is_text = p.choice("Data Format", &[("Text", true), ("Binary", false)])?;
    let is_unique = p.flag("Unique FlowFiles", false)?;
    let text = p.template("Custom Text|generate-ff-custom-text").filter(|_| is_text && !is_unique);
    let size = p.size("File Size")?.filter(|_| text.is_none());
    if size.is_some() && (is_text || !is_unique) {
        m.note("the random content is always binary, and is different for each FlowFile");
    }
    let per_tick = p.text("Batch Size")?.filter(|it| it != "1");
    let mime_type = p.template("Mime Type|mime-type").map(|it| ("mime.type".to_owned(), it));
    let attributes: indexmap::IndexMap<_, _> =
        p.templates()?.into_iter().chain(mime_type).filter(|it| it.0 != "uuid").collect();
    let properties = map! {"per_tick" => per_tick, "text" => text, "size" => size};
    m.source("GenerateFlowFile", properties.with("attributes", Yaml::from_iter(attributes)));
    m.extra("success", &["generate.index"]);
    Ok(())
}

fn level(p: &Properties) -> Converted<Option<&'static str>> {
    let levels = [("info", "info"), ("trace|debug", "debug"), ("warn", "warn"), ("error", "error")];
    Ok(Some(p.choice("Log Level", &levels)?).filter(|it| *it != "info"))
}

pub(super) fn log_attribute(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Log FlowFile Properties", "Output Format", "Character Set"]);
    let patterns = |list: &str, old_key: &str| -> Converted<Vec<String>> {
        let names = p.list(list)?;
        let listed = (!names.is_empty()).then(|| regex::any_of(&names));
        let written = pattern(p, &format!("{list} Regular Expression|{old_key}"), regex::whole)?;
        Ok(listed.into_iter().chain(written).collect())
    };
    let mut matching = patterns("Attributes to Log", "attributes-to-log-regex")?;
    let except = patterns("Attributes to Ignore", "attributes-to-ignore-regex")?;
    matching.retain(|it| it != "^.*$");
    if matching.len() > 1 {
        return Err("`Attributes to Log` cannot be combined with a regular expression".into());
    }
    m.reads = p.list("Attributes to Log")?;
    let properties = map! {
        "level" => level(p)?,
        "prefix" => p.template("Log Prefix"),
        "matching" => matching.pop(),
        "except" => Some(except.join("|")).filter(|it| !it.is_empty()),
        "content" => p.flag("Log Payload", false)?,
    };
    m.step_with("LogAttribute", properties, &["success"]);
    Ok(())
}

pub(super) fn log_message(p: &Properties, m: &mut Mapping) -> Converted {
    let message: String =
        ["Log Prefix", "Log Message"].into_iter().filter_map(|it| p.template(it)).collect();
    m.step_with("LogMessage", map! {"message" => message, "level" => level(p)?}, &["success"]);
    Ok(())
}

pub(super) fn update_counter(p: &Properties, m: &mut Mapping) -> Converted {
    let name = p.required_template("Counter Name")?;
    let delta = p.template("Delta").unwrap_or("1".into());
    let delta = delta.trim();
    if delta.parse::<i64>().is_err() && expression::inside(delta).is_none() {
        return Err(p.refusal("Delta", "must be a whole number or a single `${...}` expression"));
    }
    let has_key = name.contains("${");
    let properties = map! {
        "set" => map! {"counter.value" => format!("${{state.counter.value:plus({delta})}}")},
        "state" => map! {"initial" => map! {"counter.value" => 0}, "key" => has_key.then_some(&*name)},
    };
    let step = m.step_with("UpdateAttribute", properties, &["success"]);
    m.steps[step].description = (!has_key).then(|| format!("The counter {name}"));
    m.extra("success", &["counter.value"]);
    m.note("`flowfile state show` shows this counter; it survives a restart, and no other step adds to it");
    Ok(())
}

pub(super) fn control_rate(p: &Properties, m: &mut Mapping) -> Converted {
    const RATE: &str = "Maximum Rate";
    const COUNT: &str = "Maximum FlowFile Rate";
    const SIZE: &str = "Maximum Data Rate";
    p.only("Rate Exceeded Strategy", "Hold FlowFile")?;
    p.skip(&["Rate Controlled Attribute", RATE, COUNT, SIZE]);
    let criteria = [
        ("data rate", (false, true)),
        ("flowfile count", (true, false)),
        ("data rate or flowfile count", (true, true)),
    ];
    let (by_count, by_size) = p.choice("Rate Control Criteria", &criteria)?;
    let keys = |own| if by_count && by_size { own } else { RATE };
    let properties = map! {
        "max_count" => by_count.then(|| p.text(keys(COUNT))).transpose()?,
        "max_size" => by_size.then(|| p.size(keys(SIZE))).transpose()?,
        "period" => units::duration(p.millis("Time Duration")?.unwrap_or(60_000)),
    };
    m.simple("ControlRate", properties);
    m.takes_many = true;
    Ok(())
}

pub(super) fn detect_duplicate(p: &Properties, m: &mut Mapping) -> Converted {
    p.only("Cache The Entry Identifier", "true")?;
    p.skip(&["Distributed Cache Service", "FlowFile Description"]);
    let key = p.template("Cache Entry Identifier").unwrap_or("${hash.value}".into());
    let max_age = p.duration("Age Off Duration")?;
    let step = m.step("DetectDuplicate", map! {"key" => key, "max_age" => max_age});
    m.same(step, &["non-duplicate", "duplicate", "failure"]);
    m.lacks("duplicate", &["original.flowfile.description"]);
    m.note("this step does not use NiFi's cache: it starts with no keys, and does not share its keys with other steps");
    Ok(())
}
