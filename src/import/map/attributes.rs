//! Processors that work on attributes alone.

use indexmap::IndexMap;

use super::route_name;
use crate::import::Carried;
use crate::import::mapping::{Mapping, port, success};
use crate::import::names::{self, Names};
use crate::import::properties::Properties;
use crate::import::read::xml;
use crate::import::surroundings::Surroundings;
use crate::import::syntax::{expression, regex};
use crate::import::yaml::{Yaml, map};

/// Those that NiFi leaves out when it is told to leave out the core attributes.
pub(super) const CORE: [&str; 8] = [
    "uuid",
    "filename",
    "path",
    "absolute.path",
    "mime.type",
    "priority",
    "discard.reason",
    "alternate.identifier",
];

pub(super) fn update(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    const DELETE: &str = "Delete Attributes Expression";
    p.only("Store State", "Do not store state")?;
    p.skip(&[
        "Stateful Variables Initial Value",
        "Cache Value Lookup Cache Size|canonical-value-lookup-cache-size",
    ]);
    let deleted =
        p.fixed(DELETE)?.map(|it| regex::names(&it).map_or_else(|| p.unmatched(DELETE), Ok));
    let mut deleted = deleted.transpose()?.unwrap_or_default();
    deleted.retain(|name| !["uuid", ""].contains(&name.as_str()));
    if deleted.iter().any(|name| name == "filename" || name == "path") {
        return Err(
            p.refusal(DELETE, "deletes `filename` or `path`, which every FlowFile has here")
        );
    }
    let defaults = p.templates()?;
    m.sets.extend(defaults.iter().map(|(name, _)| name.clone()));
    let properties = |actions: Vec<(String, String)>| {
        let mut set: IndexMap<_, _> = defaults.iter().cloned().chain(actions).collect();
        set.retain(|name, _| name != "uuid" && !deleted.contains(name));
        map! {"set" => Yaml::from_iter(set), "delete" => deleted.clone()}
    };
    let rules = rules(p)?;
    let plain = m.step("UpdateAttribute", properties(Vec::new()));
    m.same(plain, &["success"]);
    if rules.is_empty() {
        return Ok(());
    }
    let routes: Yaml =
        rules.iter().map(|rule| (rule.name.as_str(), rule.condition.as_str())).collect();
    let all = (rules.len() > 1).then_some("all");
    let router = m.add("rules", "RouteOnAttribute", map! {"routes" => routes, "match" => all});
    m.entry = Some(router);
    m.links.push((port(router, "unmatched"), plain));
    for Rule { name, actions, .. } in rules {
        let step = m.then(port(router, &name), &name, "UpdateAttribute", properties(actions));
        m.same(step, &["success"]);
    }
    Ok(())
}

struct Rule {
    name: String,
    condition: String,
    actions: Vec<(String, String)>,
}

/// The rules on the "Advanced" page. Each that holds makes a FlowFile of its own.
fn rules(p: &Properties) -> Carried<Vec<Rule>> {
    if p.component.annotation.trim().is_empty() {
        return Ok(Vec::new());
    }
    let unreadable = |why| format!("its rules cannot be read: {why}");
    let criteria = xml::parse(&p.component.annotation).map_err(unreadable)?;
    if criteria.text_of("flowFilePolicy") == Some("USE_ORIGINAL")
        && criteria.all("rules").count() > 1
    {
        return Err("several of its rules may change one FlowFile".into());
    }
    let mut taken = Names::default();
    let rule = |rule: &xml::Element| {
        let text = |it: &xml::Element, key| p.translate(it.text_of(key).unwrap_or_default());
        let conditions: Vec<_> = rule.all("conditions").map(|it| text(it, "expression")).collect();
        let action = |it: &xml::Element| {
            (it.text_of("attribute").unwrap_or_default().into(), text(it, "value"))
        };
        Ok(Rule {
            name: route_name(
                &names::short(rule.text_of("name").unwrap_or_default(), "rule"),
                &mut taken,
            ),
            condition: joined(&conditions, "and")?,
            actions: rule.all("actions").map(action).collect(),
        })
    };
    criteria.all("rules").map(rule).collect()
}

/// The condition that `function` makes of all of `conditions`.
pub(super) fn joined(conditions: &[String], function: &str) -> Carried<String> {
    let mut insides = conditions
        .iter()
        .map(|it| expression::inside(it).ok_or("a condition is not one expression"));
    let first = insides.next().unwrap_or(Ok("literal(true)"))?;
    // A test of several values would take in the calls after it.
    let is_single =
        |it: &str| conditions.len() < 2 || !(it.starts_with("any") || it.starts_with("all"));
    let first = if is_single(first) { first.into() } else { format!("literal(${{{first}}})") };
    let others = insides.map(|inside| Ok(format!(":{function}(${{{}}})", inside?)));
    Ok(format!("${{{first}{}}}", others.collect::<Carried<String>>()?))
}

pub(super) fn route(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    let function = p.choice(
        "Routing Strategy",
        &[
            ("Route to Property name", None),
            ("Route to 'match' if all match|Route to 'matched' if all match", Some("and")),
            ("Route to 'match' if any matches|Route to 'matched' if any matches", Some("or")),
        ],
    )?;
    let mut routes = p.templates()?;
    if let Some(function) = function {
        let conditions: Vec<_> = routes.into_iter().map(|(_, condition)| condition).collect();
        routes = vec![("matched".into(), joined(&conditions, function)?)];
    }
    if routes.is_empty() {
        let step = m.step("UpdateAttribute", map! {});
        m.outlet("unmatched", success(step));
        return Ok(());
    }
    let mut taken = Names::default();
    let mut ours = Vec::new();
    for (theirs, condition) in &routes {
        let name = route_name(theirs, &mut taken);
        m.outlet(theirs, port(0, &name));
        m.gives(theirs, "RouteOnAttribute.Route", theirs);
        ours.push((name, condition.trim()));
    }
    let all = (routes.len() > 1).then_some("all");
    let step = m.step("RouteOnAttribute", map! {"routes" => Yaml::from_iter(ours), "match" => all});
    m.same(step, &["unmatched"]);
    m.gives("unmatched", "RouteOnAttribute.Route", "unmatched");
    Ok(())
}

pub(super) fn retry(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    let counter = p.fixed("Retry Attribute")?.unwrap_or("flowfile.retries".into());
    let most = p.template("Maximum Retries").unwrap_or("3".into());
    let penalizes = p.flag("Penalize Retries", true)?;
    p.only("Fail on Non-numerical Overwrite", "false")?;
    p.skip(&["Reuse Mode"]);
    let counts_alike = |it: &&crate::import::flatten::Node| {
        let theirs = Properties::of(it.component, p.parameters);
        it.component.kind() == "RetryFlowFile"
            && theirs.raw("Retry Attribute") == p.raw("Retry Attribute")
    };
    if place.graph.nodes.iter().filter(counts_alike).nth(1).is_some() {
        m.note(format!("it goes on from the count that another step left in `{counter}`"));
    }
    let count = format!("{}:replaceNull(0)", expression::name(&counter));
    let routes = map! {"retry" => format!("${{{count}:lt({})}}", most.trim())};
    let router = m.step("RouteOnAttribute", map! {"routes" => routes});
    let set = map! {"set" => map! {&counter => format!("${{{count}:plus(1)}}")}};
    let counted = m.then(port(router, "retry"), "count", "UpdateAttribute", set);
    let ended = map! {"set" => Yaml::from_iter(p.templates()?), "delete" => vec![counter]};
    let exceeded = m.then(port(router, "unmatched"), "exceeded", "UpdateAttribute", ended);
    m.outlet("retry", success(counted));
    m.outlet("retries_exceeded", success(exceeded));
    m.same(router, &["failure"]);
    if penalizes {
        m.penalize("retry", p.component);
    }
    Ok(())
}

pub(super) fn to_csv(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    const LIST: &str = "Attribute List";
    let mut names = p.list(LIST)?;
    if names.is_empty() || names.iter().any(|name| name.contains('"')) {
        return p.unmatched(LIST);
    }
    if p.flag("Include Core Attributes", true)? {
        return Err(
            p.refusal("Include Core Attributes", "adds columns that depend on the FlowFile")
        );
    }
    names.dedup();
    let absent = if p.flag("Null Value", false)? { ":replaceNull('null')" } else { "" };
    let cell = |name: &String| format!("${{{}{absent}:escapeCsv()}}", expression::name(name));
    let header = names.join(",");
    let row = names.iter().map(cell).collect::<Vec<_>>().join(",");
    let header = p.flag("Include Schema", false)?.then_some(header);
    if p.choice("Destination", &[("flowfile-attribute", false), ("flowfile-content", true)])? {
        let text = header.map_or(row.clone(), |header| format!("{header}\n{row}"));
        m.simple("ReplaceText", map! {"text" => text});
        m.gives("success", "mime.type", "text/csv");
    } else {
        m.simple("UpdateAttribute", map! {"set" => map! {"CSVData" => row, "CSVSchema" => header}});
    }
    Ok(())
}
