//! Processors that work on records.

use super::content::{BinKeys, merger};
use super::formats::{self, AVRO_SCHEMA, Reader, Writer};
use super::route_name;
use super::text::fragments;
use crate::expr::{self, Mode, Parameter};
use crate::import::Carried;
use crate::import::mapping::{Mapping, port};
use crate::import::names::Names;
use crate::import::properties::Properties;
use crate::import::surroundings::Surroundings;
use crate::import::syntax::sql::{Statement, Values};
use crate::import::syntax::{expression, record_path};
use crate::import::yaml::{Yaml, map};
use crate::model::AttrType;

const EMPTY: &str = "Include Zero Record FlowFiles";

/// The `reader` and `writer`, and the type of what is written. `adds` tells whether the processor
/// may add to the fields that were read.
pub(super) fn both(
    p: &Properties,
    m: &mut Mapping,
    place: Surroundings,
    adds: bool,
) -> Carried<(Yaml, &'static str)> {
    let Reader { yaml: mut reader, schema: read } = formats::reader(p, m, place, "Record Reader")?;
    let Writer { yaml: writer, schema, mime_type } = formats::writer(p, m, place, "Record Writer")?;
    // NiFi gives values the writer's types as it writes them, and we as we read them.
    if let Some(schema) = schema.as_ref().filter(|_| !adds) {
        let is_csv = reader.get("format").text() == Some("csv");
        reader = reader.with("fields", formats::fields(schema)).with("infer", false);
        if read.is_none() && !is_csv && schema.iter().any(|it| it.ty == "string") {
            m.note("a number stays a number, even where the writer's schema has a string");
        }
    }
    if adds && schema.is_none() && read.is_some() && reader.get("columns").is_empty() {
        m.note("a field that the reader's schema lacks is kept");
    }
    let columns = schema.or(read.filter(|_| !adds));
    let writer = writer.with("columns", columns.as_ref().map(formats::columns));
    Ok((map! {"reader" => reader, "writer" => writer}, mime_type))
}

pub(super) fn convert(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    let (properties, mime_type) = both(p, m, place, false)?;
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

pub(super) fn split(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    let (properties, mime_type) = both(p, m, place, false)?;
    let records = Some(p.needed("Records Per Split", Properties::constant)?).filter(|it| it != "1");
    let step = m.step("SplitRecord", properties.with("records", records));
    fragments(m, step, "splits", 0);
    written(m, "splits", mime_type);
    Ok(())
}

pub(super) fn merge(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    let keys = BinKeys {
        min_count: "Minimum Number of Records|min-records",
        max_count: "Maximum Number of Records|max-records",
        min_size: "Minimum Bin Size|min-bin-size",
        max_size: "Maximum Bin Size|max-bin-size",
        max_bins: ("Maximum Number of Bins|max.bin.count", 10),
    };
    let (properties, mime_type) = both(p, m, place, false)?;
    merger(p, m, "MergeRecord", properties, &keys)?;
    if m.steps[0].properties.get("defragment").is_empty() {
        m.note("`min_count` and `max_count` count FlowFiles, and NiFi counts their records");
    }
    written(m, "merged", mime_type);
    Ok(())
}

pub(super) fn unmatched_path<T>(p: &Properties, key: &str) -> Carried<T> {
    Err(p.refusal(key, "has a record path that no expression here is equal to"))
}

pub(super) fn partition(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    let (properties, mime_type) = both(p, m, place, false)?;
    let mut by = Vec::new();
    for (property, value) in p.dynamic() {
        let template = record_path::template(&p.fill(&property.key, value)?);
        by.push((
            property.key.as_str(),
            template.map_or_else(|| unmatched_path(p, &property.key), Ok)?,
        ));
    }
    let step = m.simple("PartitionRecord", properties.with("by", Yaml::from_iter(by)));
    m.same(step, &["original"]);
    m.lacks("success", &["fragment.identifier", "fragment.index", "fragment.count"]);
    m.gives("success", "segment.original.filename", "${filename}");
    written(m, "success", mime_type);
    Ok(())
}

pub(super) fn update(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    let (properties, mime_type) = both(p, m, place, true)?;
    let are_paths = p.choice(
        "Replacement Value Strategy",
        &[("literal-value", false), ("record-path-value", true)],
    )?;
    let mut set = Vec::<(String, Yaml)>::new();
    let mut read = Vec::new();
    let typed = formats::writer(p, m, place, "Record Writer")?.schema;
    let typed = typed.or(formats::reader(p, m, place, "Record Reader")?.schema).unwrap_or_default();
    for (property, value) in p.dynamic() {
        let key = &property.key;
        let names =
            record_path::names(key).filter(|names| !names.iter().any(|it| it.contains('.')));
        let names = names.map_or_else(|| unmatched_path(p, key), Ok)?;
        let name = names.join(".");
        let field = record_path::subject(&names);
        let value = match are_paths {
            true => record_path::template(&p.fill(key, value)?)
                .map(Yaml::from)
                .map_or_else(|| unmatched_path(p, key), Ok)?,
            false => {
                let ty = typed.iter().find(|it| it.name == name).map(|it| it.ty);
                literal_value(&p.translate(value), &field, ty)
                    .map_or_else(|| p.unmatched(key), Ok)?
            }
        };
        let subjects = expression::subjects(value.text().unwrap_or_default());
        read.extend(subjects.iter().map(|it| it.name.to_owned()).filter(|it| *it != field));
        set.push((name, value));
    }
    // NiFi sets one after another, in an order that the file does not show.
    if let Some((name, _)) = set.iter().find(|(name, _)| read.contains(&format!(".{name}"))) {
        return Err(format!("it both sets `{name}` and reads it for another field"));
    }
    m.simple("UpdateRecord", properties.with("set", Yaml::from_iter(set)));
    written(m, "success", mime_type);
    Ok(())
}

/// `template` for the field that `field` reads. NiFi makes a string of it, unless a schema
/// gives the field the type `ty`, or it was there before.
fn literal_value(template: &str, field: &str, ty: Option<&str>) -> Option<Yaml> {
    let subjects = expression::subjects(template);
    if subjects.iter().any(|it| ["field.name", "field.type", "record.index"].contains(&it.name)) {
        return None;
    }
    let own = subjects.iter().filter(|it| it.name == "field.value");
    let ours = expression::spliced(template, own.map(|it| (it.range.clone(), field.to_owned())));
    match (ty, expression::inside(&ours)) {
        (Some("int"), Some(inside)) => return Some(format!("${{{inside}:toNumber()}}").into()),
        (Some("decimal"), Some(inside)) => {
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

pub(super) fn query(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    p.skip(&[
        "Cache Schema",
        "Default Decimal Precision|dbf-default-precision",
        "Default Decimal Scale|dbf-default-scale",
    ]);
    let (properties, mime_type) = both(p, m, place, true)?;
    if p.flag(EMPTY, true)? {
        m.note("a query with no rows makes no FlowFile, and in NiFi an empty one");
    }
    let mut taken = Names::default();
    let mut values = Values::default();
    let mut queries = Vec::new();
    for (property, value) in p.dynamic() {
        let key = &property.key;
        let name = route_name(&property.key, &mut taken);
        let text = p.translate(&p.fill(key, value)?);
        let statement =
            Statement::of(&text, &mut values, |name| format!("CAST({name} AS NUMERIC)"));
        let text = statement.and_then(for_sqlite).map_err(|why| p.refusal(key, &why))?;
        m.outlet(key, port(0, &name));
        m.gives(key, "QueryRecord.Route", key);
        m.gives(key, "mime.type", mime_type);
        queries.push((name, text));
    }
    let values = values.yaml();
    let step = m.step(
        "QueryRecord",
        properties.with("queries", Yaml::from_iter(queries)).with("values", values),
    );
    m.same(step, &["original", "failure"]);
    Ok(())
}

/// Mends what SQLite would read in another way than Calcite. What it cannot read, the checker finds.
fn for_sqlite(mut statement: Statement) -> Carried<String> {
    let places = statement.places();
    for (number, at) in places.iter().enumerate() {
        let next = |ahead: usize| {
            places.get(number + ahead).map(|at| statement.tokens[*at].to_uppercase())
        };
        match (statement.tokens[*at].to_uppercase().as_str(), next(1).as_deref()) {
            ("FLOWFILE" | "\"FLOWFILE\"", _) => statement.tokens[*at] = "records".into(),
            ("AS", Some("DATE" | "TIME" | "TIMESTAMP" | "BOOLEAN"))
                if next(2).as_deref() == Some(")") =>
            {
                return Err("casts to a type that SQLite lacks".into());
            }
            // SQLite's LIKE takes upper and lower case as the same.
            ("LIKE", Some(pattern)) if pattern.starts_with('\'') && !statement.has("ESCAPE") => {
                let glob = statement.tokens[places[number + 1]].chars().map(|c| match c {
                    '%' => "*".into(),
                    '_' => "?".into(),
                    '*' | '?' | '[' => format!("[{c}]"),
                    _ => c.to_string(),
                });
                statement.tokens[places[number + 1]] = glob.collect();
                statement.tokens[*at] = "GLOB".into();
            }
            ("LIKE", _) => {
                return Err("has a LIKE that SQLite would read without regard to case".into());
            }
            _ => {}
        }
    }
    Ok(statement.text())
}

fn avro() -> Yaml {
    map! {"format" => "avro"}
}

pub(super) fn avro_to_json(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    let is_array = p.choice("JSON container options", &[("array", true), ("none", false)])?;
    let wraps = p.flag("Wrap Single Record", false)?;
    let format = if is_array { "json" } else { "jsonl" };
    m.simple("ConvertRecord", map! {"reader" => avro(), "writer" => map! {"format" => format}});
    if is_array && !wraps {
        // NiFi writes a lone record, or none, as an object.
        let routes = map! {"lone" => "${record.count:lt(2)}"};
        let router = m.after("success", "count", "RouteOnAttribute", map! {"routes" => routes});
        let unwrap = m.then(
            port(router, "lone"),
            "unwrap",
            "TransformJson",
            map! {"program" => ".[0] // {}"},
        );
        m.outlets.retain(|(name, _)| name != "success");
        m.outlet("success", port(router, "unmatched"));
        m.same(unwrap, &["success"]);
    }
    m.gives("success", "mime.type", "application/json");
    Ok(())
}

pub(super) fn avro_to_parquet(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    let writer = formats::parquet_writer(p, m)?;
    m.simple("ConvertRecord", map! {"reader" => avro(), "writer" => writer});
    let set = map! {"filename" => "${filename:substringBeforeLast('.')}.parquet"};
    m.after("success", "rename", "UpdateAttribute", map! {"set" => set});
    Ok(())
}

pub(super) fn split_avro(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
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
