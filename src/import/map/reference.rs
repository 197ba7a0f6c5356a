//! Processors that compare records with a schema or a lookup table.

use super::formats;
use super::records::{reader_and_writer, unsupported_path};
use crate::import::Converted;
use crate::import::mapping::{Mapping, port, success};
use crate::import::properties::Properties;
use crate::import::syntax::record_path;
use crate::import::yaml::{Yaml, map};

pub(super) fn validate(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&[
        "Record Writer for Invalid Records|invalid-record-writer",
        "Maximum Validation Details Length",
    ]);
    p.skip(&["Force Types From Reader Schema|Force Types From Reader's Schema|coerce-types"]);
    let reader = formats::reader(p, m, "Record Reader")?;
    let writer = formats::writer(p, m, "Record Writer")?;
    let schema = formats::schema(p, m)?.or(reader.schema);
    let mut yaml = reader.yaml;
    if let Some(schema) = &schema {
        if let Some(field) = schema.iter().find(|field| !field.is_plain) {
            return Err(format!(
                "cannot validate `{}`: it is an enum, a union or nested",
                field.name
            ));
        }
        let typed =
            |it: &formats::Field| format!("{}{}", it.ty, if it.is_required { "" } else { "?" });
        let fields: Yaml = schema.iter().map(|it| (it.name.as_str(), typed(it))).collect();
        yaml = yaml.with("fields", fields).with("infer", false);
    }
    let rejects = !p.flag("Allow Extra Fields", true)? && schema.is_some();
    if p.flag("Strict Type Checking", true)? && schema.is_some() {
        m.note("type checking is not strict: for example, the text `\"5\"` is a valid `int`");
    }
    let properties = map! {
        "reader" => yaml.with("other_fields", rejects.then_some("reject")),
        "writer" => writer.yaml.with("columns", schema.as_ref().map(formats::columns)),
    };
    let step = m.step("ValidateRecord", properties);
    m.outlet("valid", success(step));
    m.same(step, &["invalid", "failure"]);
    m.gives("valid", "mime.type", writer.mime_type);
    if let Some(details) = p.fixed("Validation Details Attribute Name")? {
        m.gives("invalid", &details, "${error.message}");
    }
    if p.node.is_connected("invalid") {
        m.note("`invalid` receives one JSON line for each record, with its text and the reason");
    }
    Ok(())
}

pub(super) fn look_up(p: &Properties, m: &mut Mapping) -> Converted {
    const RESULT: &str = "Result RecordPath";
    let service = p.required("Lookup Service", Properties::service)?;
    if service.component.kind() != "SimpleCsvFileLookupService" {
        return Err(format!("the lookup service {} is not supported", service.component.kind()));
    }
    p.skip(&[
        "Record Result Contents|result-contents",
        "Cache Size|record-path-lookup-miss-result-cache-size",
    ]);
    p.only("Record Update Strategy", "use-property")?;
    let strategies = [("route-to-success", false), ("route-to-matched-unmatched", true)];
    let divides = p.choice("Routing Strategy", &strategies)?;

    let field = match record_path::names(&p.required(RESULT, Properties::fixed)?).as_deref() {
        Some([name]) if !name.contains('.') => name.clone(),
        _ => return Err(unsupported_path(p, RESULT)),
    };
    let column = service.required("Lookup Value Column", Properties::fixed)?;
    let (records, mime_type) = reader_and_writer(p, m, true)?;
    let key = match p.dynamic()[..] {
        [(property, path)] if property.key == "key" => record_path::template(&p.fill("key", path)?),
        _ => return Err("LookupRecord must have exactly one dynamic property, `key`".into()),
    };
    let writer = records.get("writer").clone();
    let lines = || map! {"format" => "jsonl"};
    let properties = map! {
        "reader" => records.get("reader").clone(),
        "writer" => if column == field { writer.clone() } else { lines() },
        "file" => service.required("CSV File", Properties::text)?,
        "file_reader" => table(&service)?,
        "key" => key.ok_or_else(|| unsupported_path(p, "key"))?,
        "column" => service.required("Lookup Key Column", Properties::text)?,
        "add" => vec![column.as_str()],
    };
    let step = m.step("LookupRecord", properties);
    let mut ends = [success(step), port(step, "unmatched")];
    if column != field {
        let rewriting = map! {"reader" => lines(), "writer" => writer};
        let renaming = rewriting.clone().with("rename", map! {&column => field});
        let [matched, unmatched] = ends;
        ends = [
            success(m.then(matched, "rename", "UpdateRecord", renaming)),
            success(m.then(unmatched, "unmatched", "ConvertRecord", rewriting)),
        ];
        m.note(format!("if an input record already has a field `{column}`, that field is lost"));
    }
    let names = if divides { ["matched", "unmatched"] } else { ["success"; 2] };
    for (name, end) in names.into_iter().zip(ends) {
        m.outlet(name, end);
    }
    m.gives(names[0], "mime.type", mime_type);
    if divides {
        m.gives("unmatched", "mime.type", mime_type);
    } else {
        m.note("records without a match leave in a separate FlowFile; NiFi keeps them together");
    }
    m.same(step, &["failure"]);
    m.note("if the CSV file has a duplicate key, FlowFiles wait until you correct the file");
    m.finish(&service)
}

/// The reader of the file of a lookup service.
fn table(service: &Properties) -> Converted<Yaml> {
    service.skip(&["Ignore Duplicates", "Quote Mode"]);
    service.only("Character Set", "UTF-8")?;
    Ok(formats::dialect(service)?.0)
}
