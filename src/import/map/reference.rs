//! Processors that hold records to something outside them: a schema, or a table.

use super::formats;
use super::records::{both, unmatched_path};
use crate::import::Carried;
use crate::import::mapping::{Mapping, port, success};
use crate::import::properties::Properties;
use crate::import::surroundings::Surroundings;
use crate::import::syntax::record_path;
use crate::import::yaml::{Yaml, map};

pub(super) fn validate(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    p.skip(&[
        "Record Writer for Invalid Records|invalid-record-writer",
        "Maximum Validation Details Length",
    ]);
    p.skip(&["Force Types From Reader Schema|Force Types From Reader's Schema|coerce-types"]);
    let reader = formats::reader(p, m, place, "Record Reader")?;
    let writer = formats::writer(p, m, place, "Record Writer")?;
    let schema = formats::schema(p, m, place)?.or(reader.schema);
    let mut yaml = reader.yaml;
    if let Some(schema) = &schema {
        if let Some(field) = schema.iter().find(|field| !field.is_plain) {
            return Err(format!("it holds `{}` to more than one plain type", field.name));
        }
        let typed =
            |it: &formats::Field| format!("{}{}", it.ty, if it.is_required { "" } else { "?" });
        let fields: Yaml = schema.iter().map(|it| (it.name.as_str(), typed(it))).collect();
        yaml = yaml.with("fields", fields).with("infer", false);
    }
    let rejects = !p.flag("Allow Extra Fields", true)? && schema.is_some();
    if p.flag("Strict Type Checking", true)? && schema.is_some() {
        m.note("a value is valid if its text spells its type, as `\"5\"` does an `int`");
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
    if place.is_connected("invalid") {
        m.note("`invalid` has a line of JSON for each record, with its text and the reason");
    }
    Ok(())
}

pub(super) fn look_up(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    const RESULT: &str = "Result RecordPath";
    let service = p.needed("Lookup Service", Properties::service)?;
    if service.component.kind() != "SimpleCsvFileLookupService" {
        return Err(format!("it asks a {}, which has no counterpart", service.component.kind()));
    }
    p.skip(&[
        "Record Result Contents|result-contents",
        "Cache Size|record-path-lookup-miss-result-cache-size",
    ]);
    p.only("Record Update Strategy", "use-property")?;
    let divides = p.choice(
        "Routing Strategy",
        &[("route-to-success", false), ("route-to-matched-unmatched", true)],
    )?;

    let field = match record_path::names(&p.needed(RESULT, Properties::fixed)?).as_deref() {
        Some([name]) if !name.contains('.') => name.clone(),
        _ => return unmatched_path(p, RESULT),
    };
    let column = service.needed("Lookup Value Column", Properties::fixed)?;
    let (records, mime_type) = both(p, m, place, true)?;
    let key = match p.dynamic()[..] {
        [(property, path)] if property.key == "key" => record_path::template(&p.fill("key", path)?),
        _ => return Err("it needs just one property of its own, `key`".into()),
    };
    let writer = records.get("writer").clone();
    let lines = || map! {"format" => "jsonl"};
    let properties = map! {
        "reader" => records.get("reader").clone(),
        "writer" => if column == field { writer.clone() } else { lines() },
        "file" => service.needed("CSV File", Properties::text)?,
        "file_reader" => table(&service)?,
        "key" => key.map_or_else(|| unmatched_path(p, "key"), Ok)?,
        "column" => service.needed("Lookup Key Column", Properties::text)?,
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
        m.note(format!("a record that has a field `{column}` of its own loses it"));
    }
    let names = if divides { ["matched", "unmatched"] } else { ["success"; 2] };
    names.iter().zip(ends).for_each(|(name, end)| m.outlet(name, end));
    names[usize::from(!divides)..].iter().for_each(|name| m.gives(name, "mime.type", mime_type));
    if !divides {
        m.note("the records that have no match go on in a FlowFile of their own");
    }
    m.same(step, &["failure"]);
    m.note("while its table has a key twice, FlowFiles wait");
    m.finish(&service)
}

/// The reader of the file of a lookup service.
fn table(service: &Properties) -> Carried<Yaml> {
    service.skip(&["Ignore Duplicates", "Quote Mode"]);
    service.only("Character Set", "UTF-8")?;
    let (delimiter, quote, trim, _) = formats::dialect(service)?;
    Ok(map! {"format" => "csv", "delimiter" => delimiter, "quote" => quote, "trim" => trim})
}
