//! Processors that make, log, count or hold back FlowFiles.

use super::only_utf8;
use super::text::untranslatable;
use crate::import::Carried;
use crate::import::mapping::Mapping;
use crate::import::properties::Properties;
use crate::import::surroundings::Surroundings;
use crate::import::syntax::{regex, units};
use crate::import::yaml::{Yaml, map};

pub(super) fn generate(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    only_utf8(p)?;
    let is_text = p.choice("Data Format", &[("Text", true), ("Binary", false)])?;
    let is_unique = p.flag("Unique FlowFiles", false)?;
    let text = p.template("Custom Text|generate-ff-custom-text").filter(|_| is_text && !is_unique);
    let size = p.size("File Size")?.filter(|_| text.is_none());
    if size.is_some() && (is_text || !is_unique) {
        m.note("its random content is bytes of any value, and differs for each FlowFile");
    }
    let per_tick = p.text("Batch Size")?.filter(|it| it != "1");
    let mime_type = p.template("Mime Type|mime-type").map(|it| ("mime.type".to_owned(), it));
    let attributes: indexmap::IndexMap<_, _> =
        p.templates()?.into_iter().chain(mime_type).filter(|it| it.0 != "uuid").collect();
    let attributes = Yaml::from_iter(attributes);
    m.source(
        "GenerateFlowFile",
        map! {"per_tick" => per_tick, "text" => text, "size" => size, "attributes" => attributes},
    );
    m.extra("success", &["generate.index"]);
    Ok(())
}

fn level(p: &Properties) -> Carried<Option<&'static str>> {
    let levels = [
        ("info", None),
        ("trace|debug", Some("debug")),
        ("warn", Some("warn")),
        ("error", Some("error")),
    ];
    p.choice("Log Level", &levels)
}

pub(super) fn log_attribute(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    p.skip(&["Log FlowFile Properties", "Output Format", "Character Set"]);
    let patterns = |list: &str, pattern: &str| -> Carried<Vec<String>> {
        let names = p.list(list)?;
        let written = p.fixed(pattern)?;
        let ours =
            written.map(|it| regex::whole(&it).map_or_else(|| untranslatable(p, pattern), Ok));
        Ok((!names.is_empty())
            .then(|| regex::any_of(&names))
            .into_iter()
            .chain(ours.transpose()?)
            .collect())
    };
    let mut matching = patterns(
        "Attributes to Log",
        "Attributes to Log Regular Expression|attributes-to-log-regex",
    )?;
    let except = patterns(
        "Attributes to Ignore",
        "Attributes to Ignore Regular Expression|attributes-to-ignore-regex",
    )?;
    matching.retain(|it| it != "^.*$");
    if matching.len() > 1 {
        return Err("it chooses attributes by both a list and a regular expression".into());
    }
    m.reads = p.list("Attributes to Log")?;
    let properties = map! {
        "level" => level(p)?,
        "prefix" => p.template("Log Prefix"),
        "matching" => matching.pop(),
        "except" => Some(except.join("|")).filter(|it| !it.is_empty()),
        "content" => p.flag("Log Payload", false)?,
    };
    let step = m.step("LogAttribute", properties);
    m.same(step, &["success"]);
    Ok(())
}

pub(super) fn log_message(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    let message: String =
        ["Log Prefix", "Log Message"].into_iter().filter_map(|it| p.template(it)).collect();
    let step = m.step("LogMessage", map! {"message" => message, "level" => level(p)?});
    m.same(step, &["success"]);
    Ok(())
}

pub(super) fn update_counter(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    p.only("Delta", "1")?;
    let name = p.fixed("Counter Name").ok().flatten();
    let step = m.step("UpdateAttribute", map! {});
    m.steps[step].settings.push(("description", name.map(|it| format!("The counter {it}")).into()));
    m.same(step, &["success"]);
    p.filled.take();
    m.note("there are no counters: `status` and the metrics count what passes this step");
    Ok(())
}

pub(super) fn control_rate(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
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

pub(super) fn detect_duplicate(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    p.only("Cache The Entry Identifier", "true")?;
    p.skip(&["Distributed Cache Service", "FlowFile Description"]);
    let key = p.template("Cache Entry Identifier").unwrap_or("${hash.value}".into());
    let step = m
        .step("DetectDuplicate", map! {"key" => key, "max_age" => p.duration("Age Off Duration")?});
    m.same(step, &["non-duplicate", "duplicate", "failure"]);
    m.lacks("duplicate", &["original.flowfile.description"]);
    m.note("it keeps its own keys, starts with none, and shares them with no other step");
    Ok(())
}
