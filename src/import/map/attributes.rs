//! Processors that work on attributes alone.

use indexmap::{IndexMap, IndexSet};

use super::{route_name, routing};
use crate::import::Converted;
use crate::import::mapping::{Mapping, port, success};
use crate::import::names::{self, Names};
use crate::import::properties::Properties;
use crate::import::read::xml;
use crate::import::syntax::{expression, regex};
use crate::import::yaml::{Yaml, map};

/// NiFi's core attributes.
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

const STORE: &str = "Store State";
const INITIAL: &str = "Stateful Variables Initial Value";

pub(super) fn update(p: &Properties, m: &mut Mapping) -> Converted {
    const DELETE: &str = "Delete Attributes Expression";
    let is_stateful =
        p.choice(STORE, &[("Do not store state", false), ("Store state locally", true)])?;
    p.skip(&[INITIAL]);
    p.skip(&["Cache Value Lookup Cache Size|canonical-value-lookup-cache-size"]);
    let why = "must list the attribute names, as in `a|b`; an open-ended pattern is not supported";
    let pattern = p.fixed(DELETE)?.unwrap_or_default();
    let mut deleted = regex::names(&pattern).ok_or_else(|| p.refusal(DELETE, why))?;
    deleted.retain(|name| !["uuid", ""].contains(&name.as_str()));
    if deleted.iter().any(|name| name == "filename" || name == "path") {
        return Err(p.refusal(DELETE, "deletes `filename` or `path`, which cannot be deleted"));
    }
    let mut defaults = p.templates()?;
    let state = is_stateful.then(|| state(p, &mut defaults, &deleted)).transpose()?;
    m.sets.extend(defaults.iter().map(|(name, _)| name.clone()));
    let properties = |actions: Vec<(String, String)>| {
        let mut set: IndexMap<_, _> = defaults.iter().cloned().chain(actions).collect();
        set.retain(|name, _| name != "uuid" && !deleted.contains(name));
        map! {"set" => Yaml::from_iter(set), "delete" => deleted.clone(), "state" => state.clone()}
    };
    let rules = rules(p)?;
    if is_stateful && !rules.is_empty() {
        return Err(p.refusal(STORE, "cannot be combined with Advanced rules"));
    }
    let plain = m.step_with("UpdateAttribute", properties(Vec::new()), &["success"]);
    if rules.is_empty() {
        return Ok(());
    }
    let routes = rules.iter().map(|rule| (rule.name.clone(), rule.condition.clone())).collect();
    let router = m.add("rules", "RouteOnAttribute", routing(routes));
    m.input = Some(router);
    m.links.push((port(router, "unmatched"), plain));
    for Rule { name, actions, .. } in rules {
        let step = m.then(port(router, &name), &name, "UpdateAttribute", properties(actions));
        m.same(step, &["success"]);
    }
    Ok(())
}

/// The property `state`. Each `getStateValue('x')` in `set` becomes `state.x`.
fn state(p: &Properties, set: &mut [(String, String)], deleted: &[String]) -> Converted<Yaml> {
    let mut kept = IndexSet::new();
    for (_, value) in set.iter_mut() {
        let mut changes = Vec::new();
        for subject in expression::subjects(value) {
            if subject.is_call && subject.name == "getStateValue" {
                let why = "`getStateValue` must be given the name of a value, in quotes";
                let name = expression::only_argument(&value[subject.range.clone()]).ok_or(why)?;
                changes.push((subject.range, expression::name(&format!("state.{name}"))));
                kept.insert(name.to_owned());
            }
        }
        *value = expression::spliced(value, changes);
    }
    let is_set = |name: &String| set.iter().any(|it| it.0 == *name) && !deleted.contains(name);
    if let Some(name) = kept.iter().find(|name| !is_set(name)) {
        return Err(format!("`getStateValue` reads `{name}`, which this processor does not set"));
    }
    // NiFi's values are text, whatever the first one looks like.
    let initial = Yaml::Quoted(p.fixed(INITIAL)?.unwrap_or_default());
    Ok(map! {"initial" => Yaml::from_iter(kept.into_iter().map(|name| (name, initial.clone())))})
}

struct Rule {
    name: String,
    condition: String,
    actions: Vec<(String, String)>,
}

/// The rules on the "Advanced" page. Each rule that matches gets its own copy of the FlowFile.
fn rules(p: &Properties) -> Converted<Vec<Rule>> {
    if p.component.annotation.trim().is_empty() {
        return Ok(Vec::new());
    }
    let unreadable = |why| format!("the XML of the Advanced rules cannot be read: {why}");
    let criteria = xml::parse(&p.component.annotation).map_err(unreadable)?;
    let uses_original = criteria.text_of("flowFilePolicy") == Some("USE_ORIGINAL");
    if uses_original && criteria.all("rules").count() > 1 {
        return Err(
            "several Advanced rules with the FlowFile policy `use original` are not supported"
                .into(),
        );
    }
    let mut taken = Names::default();
    let rule = |rule: &xml::Element| {
        let text = |it: &xml::Element, key| p.translate(it.text_of(key).unwrap_or_default());
        let conditions: Vec<_> = rule.all("conditions").map(|it| text(it, "expression")).collect();
        let action = |it: &xml::Element| {
            (it.text_of("attribute").unwrap_or_default().into(), text(it, "value"))
        };
        let name = names::short(rule.text_of("name").unwrap_or_default(), "rule");
        Ok(Rule {
            name: route_name(&name, &mut taken),
            condition: joined(&conditions, "and")?,
            actions: rule.all("actions").map(action).collect(),
        })
    };
    criteria.all("rules").map(rule).collect()
}

/// Joins `conditions` into one expression with `function`, which is `and` or `or`.
pub(super) fn joined(conditions: &[String], function: &str) -> Converted<String> {
    let insides: Option<Vec<_>> = conditions.iter().map(|it| expression::inside(it)).collect();
    let insides = insides.ok_or("each condition must be a single `${...}` expression")?;
    let (first, others) = insides.split_first().unwrap_or((&"literal(true)", &[]));
    // A function such as `anyAttribute` would apply the appended calls to each of its values.
    let must_wrap = !others.is_empty() && (first.starts_with("any") || first.starts_with("all"));
    let first = if must_wrap { format!("literal(${{{first}}})") } else { first.to_string() };
    let calls: String = others.iter().map(|it| format!(":{function}(${{{it}}})")).collect();
    Ok(format!("${{{first}{calls}}}"))
}

pub(super) fn route(p: &Properties, m: &mut Mapping) -> Converted {
    let strategies = [
        ("Route to Property name", None),
        ("Route to 'match' if all match|Route to 'matched' if all match", Some("and")),
        ("Route to 'match' if any matches|Route to 'matched' if any matches", Some("or")),
    ];
    let function = p.choice("Routing Strategy", &strategies)?;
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
        ours.push((name, condition.trim().into()));
    }
    m.step_with("RouteOnAttribute", routing(ours), &["unmatched"]);
    m.gives("unmatched", "RouteOnAttribute.Route", "unmatched");
    Ok(())
}

pub(super) fn retry(p: &Properties, m: &mut Mapping) -> Converted {
    let counter = p.fixed("Retry Attribute")?.unwrap_or("flowfile.retries".into());
    let most = p.template("Maximum Retries").unwrap_or("3".into());
    let penalizes = p.flag("Penalize Retries", true)?;
    p.only("Fail on Non-numerical Overwrite", "false")?;
    p.skip(&["Reuse Mode"]);
    let retriers = p.node.graph.nodes.iter().filter(|it| it.component.kind() == "RetryFlowFile");
    let counters = retriers.map(|it| p.of(it.component).raw("Retry Attribute"));
    if counters.filter(|it| *it == p.raw("Retry Attribute")).count() > 1 {
        m.note(format!("another step also counts its retries in `{counter}`, and this step continues from that count"));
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

pub(super) fn to_csv(p: &Properties, m: &mut Mapping) -> Converted {
    const LIST: &str = "Attribute List";
    let mut names = p.list(LIST)?;
    if names.is_empty() || names.iter().any(|name| name.contains('"')) {
        return Err(p.unsupported(LIST));
    }
    if p.flag("Include Core Attributes", true)? {
        return Err(
            "`Include Core Attributes` must be `false`, so that the columns are fixed".into()
        );
    }
    names.dedup();
    let absent = if p.flag("Null Value", false)? { ":replaceNull('null')" } else { "" };
    let cell = |name: &String| format!("${{{}{absent}:escapeCsv()}}", expression::name(name));
    let row = names.iter().map(cell).collect::<Vec<_>>().join(",");
    let header = p.flag("Include Schema", false)?.then(|| names.join(","));
    if p.choice("Destination", &[("flowfile-attribute", false), ("flowfile-content", true)])? {
        let text = header.map_or(row.clone(), |header| format!("{header}\n{row}"));
        m.simple("ReplaceText", map! {"text" => text});
        m.gives("success", "mime.type", "text/csv");
    } else {
        m.simple("UpdateAttribute", map! {"set" => map! {"CSVData" => row, "CSVSchema" => header}});
    }
    Ok(())
}
