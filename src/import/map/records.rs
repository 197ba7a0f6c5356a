//! Processors that work on records.

use super::content::{BinKeys, merger};
use super::formats::{self, AVRO_SCHEMA, Reader, Writer, avro};
use super::route_name;
use super::text::fragments;
use crate::expr::{self, Mode, Parameter};
use crate::import::Converted;
use crate::import::mapping::{Mapping, port};
use crate::import::names::Names;
use crate::import::properties::Properties;
use crate::import::syntax::sql::{BoundValues, Statement};
use crate::import::syntax::{expression, record_path};
use crate::import::yaml::{Yaml, map};
use crate::model::AttrType;

const EMPTY: &str = "Include Zero Record FlowFiles";

/// The `reader` and `writer`, and the output's MIME type. `adds` is whether the processor may add fields.
pub(super) fn reader_and_writer(
    p: &Properties,
    m: &mut Mapping,
    adds: bool,
) -> Converted<(Yaml, &'static str)> {
    let Reader { yaml: mut reader, schema: read } = formats::reader(p, m, "Record Reader")?;
    let Writer { yaml: writer, schema, mime_type } = formats::writer(p, m, "Record Writer")?;
    // NiFi applies the writer's types when it writes. We can apply them only when we read.
    if let Some(schema) = schema.as_ref().filter(|_| !adds) {
        let is_csv = reader.get("format").text() == Some("csv");
        reader = reader.with("fields", formats::fields(schema)).with("infer", false);
        if read.is_none() && !is_csv && schema.iter().any(|it| it.ty == "string") {
            m.note("a number stays a number, even where the writer's schema has a string");
        }
    }
    if adds && schema.is_none() && read.is_some() && reader.get("columns").is_empty() {
        m.note("unlike NiFi, this step keeps fields that are not in the reader's schema");
    }
    let columns = schema.or(read.filter(|_| !adds));
    let writer = writer.with("columns", columns.as_ref().map(formats::columns));
    Ok((map! {"reader" => reader, "writer" => writer}, mime_type))
}

pub(super) fn convert(p: &Properties, m: &mut Mapping) -> Converted {
    let (properties, mime_type) = reader_and_writer(p, m, false)?;
    m.simple("ConvertRecord", properties);
    if !p.flag(EMPTY, true)? {
        m.keep_if("success", "${record.count:gt(0)}");
    }
    written(m, "success", mime_type);
    Ok(())
}

fn written(m: &mut Mapping, relationship: &str, mime_type: &str) {
    m.gives(relationship, "mime.type", mime_type);
    m.gives("failure", "record.error.message", "${error.message}");
}

pub(super) fn split(p: &Properties, m: &mut Mapping) -> Converted {
    let (properties, mime_type) = reader_and_writer(p, m, false)?;
    let records =
        Some(p.required("Records Per Split", Properties::constant)?).filter(|it| it != "1");
    let step = m.step("SplitRecord", properties.with("records", records));
    fragments(m, step, "splits", 0);
    written(m, "splits", mime_type);
    Ok(())
}

pub(super) fn merge(p: &Properties, m: &mut Mapping) -> Converted {
    let keys = BinKeys {
        min_count: "Minimum Number of Records|min-records",
        max_count: "Maximum Number of Records|max-records",
        min_size: "Minimum Bin Size|min-bin-size",
        max_size: "Maximum Bin Size|max-bin-size",
        max_bins: ("Maximum Number of Bins|max.bin.count", 10),
    };
    let (properties, mime_type) = reader_and_writer(p, m, false)?;
    merger(p, m, "MergeRecord", properties, &keys)?;
    if m.steps[0].properties.get("defragment").is_empty() {
        m.note("`min_count` and `max_count` count FlowFiles; NiFi counts records");
    }
    written(m, "merged", mime_type);
    Ok(())
}

pub(super) fn unsupported_path(p: &Properties, key: &str) -> String {
    p.refusal(
        key,
        "has an unsupported record path; only field names and simple functions are supported",
    )
}

/// The template for the record path `value`, which is the value of `key`.
fn path_template(p: &Properties, key: &str, value: &str) -> Converted<String> {
    record_path::template(&p.fill(key, value)?).ok_or_else(|| unsupported_path(p, key))
}

pub(super) fn partition(p: &Properties, m: &mut Mapping) -> Converted {
    let (properties, mime_type) = reader_and_writer(p, m, false)?;
    let mut by = Vec::new();
    for (property, value) in p.dynamic() {
        by.push((&property.key, path_template(p, &property.key, value)?));
    }
    let step = m.simple("PartitionRecord", properties.with("by", Yaml::from_iter(by)));
    m.same(step, &["original"]);
    m.lacks("success", &["fragment.identifier", "fragment.index", "fragment.count"]);
    m.gives("success", "segment.original.filename", "${filename}");
    written(m, "success", mime_type);
    Ok(())
}

pub(super) fn update(p: &Properties, m: &mut Mapping) -> Converted {
    let (properties, mime_type) = reader_and_writer(p, m, true)?;
    let strategies = [("literal-value", false), ("record-path-value", true)];
    let are_paths = p.choice("Replacement Value Strategy", &strategies)?;
    let mut set = Vec::<(String, Yaml)>::new();
    let mut read = Vec::new();
    let typed = formats::writer(p, m, "Record Writer")?.schema;
    let typed = typed.or(formats::reader(p, m, "Record Reader")?.schema).unwrap_or_default();
    for (property, value) in p.dynamic() {
        let key = &property.key;
        let names =
            record_path::names(key).filter(|names| !names.iter().any(|it| it.contains('.')));
        let names = names.ok_or_else(|| unsupported_path(p, key))?;
        let name = names.join(".");
        let field = record_path::subject(&names);
        let value = if are_paths {
            path_template(p, key, value)?.into()
        } else {
            let ty = typed.iter().find(|it| it.name == name).map(|it| it.ty);
            literal_value(&p.translate(value), &field, ty).ok_or_else(|| p.unsupported(key))?
        };
        let subjects = expression::subjects(value.text().unwrap_or_default());
        read.extend(subjects.iter().map(|it| it.name.to_owned()).filter(|it| *it != field));
        set.push((name, value));
    }
    // NiFi sets the fields one after another, in an order that the file does not show.
    if let Some((name, _)) = set.iter().find(|(name, _)| read.contains(&format!(".{name}"))) {
        return Err(format!(
            "one property sets the field `{name}` and another reads it, and the file does not show which comes first"
        ));
    }
    m.simple("UpdateRecord", properties.with("set", Yaml::from_iter(set)));
    written(m, "success", mime_type);
    Ok(())
}

/// The new value of a field, with `field` in place of `field.value`. In NiFi the result is a string,
/// unless a schema gives the field the type `ty` or the template reads the field's old value.
fn literal_value(template: &str, field: &str, ty: Option<&str>) -> Option<Yaml> {
    let subjects = expression::subjects(template);
    if subjects.iter().any(|it| ["field.name", "field.type", "record.index"].contains(&it.name)) {
        return None;
    }
    let own = subjects.iter().filter(|it| it.name == "field.value");
    let ours = expression::spliced(template, own.map(|it| (it.range.clone(), field.to_owned())));
    match (ty, expression::inside(&ours)) {
        (Some("int"), Some(inside)) => return Some(format!("${{{inside}:toNumber()}}").into()),
        (Some("decimal" | "float"), Some(inside)) => {
            return Some(format!("${{{inside}:toDecimal()}}").into());
        }
        (Some("string"), _) => {}
        (None, _) if ours == template => {}
        _ => return Some(ours.into()),
    }
    let unset = |_: &str| Parameter::Unset(AttrType::String);
    let parsed = expr::Template::parse_as(&ours, 0, &unset, Mode::Lenient);
    let is_text =
        parsed.is_ok_and(|it| it.typing(&|_| Some(AttrType::String)).result == AttrType::String);
    Some(Yaml::Quoted(match expression::inside(&ours) {
        Some(inside) if !is_text => format!("${{{inside}:toString()}}"),
        _ => ours,
    }))
}

pub(super) fn query(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&[
        "Cache Schema",
        "Default Decimal Precision|dbf-default-precision",
        "Default Decimal Scale|dbf-default-scale",
    ]);
    let (properties, mime_type) = reader_and_writer(p, m, true)?;
    if p.flag(EMPTY, true)? {
        m.note("a query that returns no rows produces no FlowFile; NiFi produces an empty one");
    }
    let mut taken = Names::default();
    let mut values = BoundValues::default();
    let mut queries = Vec::new();
    for (property, value) in p.dynamic() {
        let key = &property.key;
        let name = route_name(&property.key, &mut taken);
        let text = p.translate(&p.fill(key, value)?);
        let statement =
            Statement::of(&text, &mut values, |name| format!("CAST({name} AS NUMERIC)"));
        let text = statement.and_then(from_calcite).map_err(|why| p.refusal(key, &why))?;
        m.outlet(key, port(0, &name));
        m.gives(key, "QueryRecord.Route", key);
        m.gives(key, "mime.type", mime_type);
        queries.push((name, text));
    }
    let properties = properties.with("queries", Yaml::from_iter(queries));
    m.step_with("QueryRecord", properties.with("values", values.yaml()), &["original", "failure"]);
    Ok(())
}

/// Rewrites what has another meaning here than in Calcite. The checker finds what cannot run.
fn from_calcite(mut statement: Statement) -> Converted<String> {
    let indices = statement.indices();
    let words = Vec::from_iter(indices.iter().map(|at| statement.tokens[*at].to_uppercase()));
    let word = |number: usize| words.get(number).map_or("", String::as_str);
    for (number, at) in indices.iter().enumerate() {
        match word(number) {
            "FLOWFILE" | "\"FLOWFILE\"" => statement.tokens[*at] = "records".into(),
            // Our LIKE takes upper and lower case as the same.
            "LIKE"
                if word(number + 1).starts_with('\'')
                    && !matches!(word(number + 2), "ESCAPE" | "|") =>
            {
                let is_negated = number > 0 && word(number - 1) == "NOT";
                if is_negated {
                    statement.tokens[indices[number - 1]].clear();
                }
                statement.tokens[*at] = if is_negated { "!~" } else { "~" }.into();
                let pattern = &mut statement.tokens[indices[number + 1]];
                *pattern = like_as_regex(&pattern[1..pattern.len() - 1]);
            }
            "LIKE" => {
                return Err(
                    "has a LIKE with ESCAPE or a computed pattern, which would ignore case here"
                        .into(),
                );
            }
            _ => {}
        }
    }
    Ok(statement.text())
}

/// A string of SQL with the regular expression that matches what the LIKE `pattern` does.
fn like_as_regex(pattern: &str) -> String {
    format!("'(?s)^{}$'", regex::escape(pattern).replace('_', ".").replace('%', ".*"))
}

pub(super) fn avro_to_json(p: &Properties, m: &mut Mapping) -> Converted {
    let is_array = p.choice("JSON container options", &[("array", true), ("none", false)])?;
    let wraps = p.flag("Wrap Single Record", false)?;
    let format = if is_array { "json" } else { "jsonl" };
    m.simple("ConvertRecord", map! {"reader" => avro(), "writer" => map! {"format" => format}});
    if is_array && !wraps {
        // NiFi writes a lone record, or none, as an object.
        let routes = map! {"lone" => "${record.count:lt(2)}"};
        let router = m.after("success", "count", "RouteOnAttribute", map! {"routes" => routes});
        let program = map! {"program" => ".[0] // {}"};
        let unwrap = m.then(port(router, "lone"), "unwrap", "TransformJson", program);
        m.outlets.retain(|(name, _)| name != "success");
        m.outlet("success", port(router, "unmatched"));
        m.same(unwrap, &["success"]);
    }
    m.gives("success", "mime.type", "application/json");
    Ok(())
}

pub(super) fn avro_to_parquet(p: &Properties, m: &mut Mapping) -> Converted {
    let writer = formats::parquet_writer(p, m)?;
    m.simple("ConvertRecord", map! {"reader" => avro(), "writer" => writer});
    let set = map! {"filename" => "${filename:substringBeforeLast('.')}.parquet"};
    m.after("success", "rename", "UpdateAttribute", map! {"set" => set});
    Ok(())
}

pub(super) fn split_avro(p: &Properties, m: &mut Mapping) -> Converted {
    p.only("Split Strategy", "Record")?;
    p.only("Output Strategy", "Datafile")?;
    p.skip(&["Transfer Metadata"]);
    let records = p.text("Output Size")?.filter(|it| it != "1");
    let step =
        m.step("SplitRecord", map! {"reader" => avro(), "writer" => avro(), "records" => records});
    fragments(m, step, "split", 0);
    m.note(AVRO_SCHEMA);
    Ok(())
}
