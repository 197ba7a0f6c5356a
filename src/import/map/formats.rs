//! NiFi's record readers and writers, which are services there and properties here.

use serde_json::Value;

use crate::flow::words::quoted;
use crate::import::Carried;
use crate::import::mapping::Mapping;
use crate::import::properties::Properties;
use crate::import::surroundings::Surroundings;
use crate::import::yaml::{Yaml, map};

pub(super) const AVRO_SCHEMA: &str =
    "its schema follows from the values, with nested ones as JSON text";

const STRATEGY: &str = "Schema Access Strategy";
const TIMES: [&str; 3] = ["Date Format", "Time Format", "Timestamp Format"];

/// The fields of an Avro schema.
pub(super) type Schema = Vec<Field>;

pub(super) struct Field {
    pub name: String,
    /// Our type for it.
    pub ty: &'static str,
    /// Whether that says all that the schema does, as it does not of an enum or a record.
    pub is_plain: bool,
    pub is_required: bool,
}

pub(super) struct Reader {
    pub yaml: Yaml,
    /// Unless it is found from the data.
    pub schema: Option<Schema>,
}

pub(super) struct Writer {
    pub yaml: Yaml,
    pub schema: Option<Schema>,
    pub mime_type: &'static str,
}

/// The schema that `service` is given, by its text or by its name in a registry.
pub(super) fn schema(
    service: &Properties,
    m: &mut Mapping,
    place: Surroundings,
) -> Carried<Option<Schema>> {
    service.skip(&[
        "Schema Registry",
        "Schema Name",
        "Schema Version",
        "Schema Branch",
        "Schema Text",
    ]);
    service.skip(&[
        "Schema Reference Reader",
        "Schema Inference Cache",
        "Schema Cache",
        "Cache Size",
    ]);
    let text = match service.word(STRATEGY, "")?.as_str() {
        ""
        | "inferschema"
        | "infer"
        | "csvheaderderived"
        | "embeddedavroschema"
        | "readerschema"
        | "inheritrecordschema" => return Ok(None),
        "schematextproperty" => place.settled(service, "Schema Text", "${avro.schema}")?,
        "schemaname" | "schemanameproperty" => {
            let name = place.settled(service, "Schema Name", "${schema.name}")?;
            let registry = service.needed("Schema Registry", Properties::service)?;
            let found = registry.component.properties.iter().find(|it| it.key == name);
            let found = found.filter(|_| registry.component.kind() == "AvroSchemaRegistry");
            let missing = || format!("the schema {} is not in the file", quoted(&name));
            registry.fill(&name, found.and_then(|it| it.value.as_deref()).ok_or_else(missing)?)?
        }
        _ => return service.unmatched(STRATEGY),
    };
    let refusal = |why: &str| format!("the schema of {} {why}", quoted(&service.component.name));
    let schema: Value = serde_json::from_str(&text).map_err(|_| refusal("is not JSON"))?;
    let mut fields = Vec::new();
    for field in schema["fields"].as_array().ok_or_else(|| refusal("is not that of a record"))? {
        let name = field["name"].as_str().unwrap_or_default();
        let odd = |what| refusal(&format!("gives {} {what}", quoted(name)));
        if field["aliases"].as_array().is_some_and(|it| !it.is_empty()) {
            return Err(odd("other names"));
        }
        if !field["default"].is_null() {
            m.note("a field that is missing is null, whatever its default in the schema");
        }
        let ty = field_type(&field["type"]).ok_or_else(|| odd("a type that has no counterpart"))?;
        if ty == "json" {
            m.note("a nested value goes on as it is, whatever the schema says of its inside");
        }
        let union =
            field["type"].as_array().map_or(std::slice::from_ref(&field["type"]), Vec::as_slice);
        let types: Vec<_> = union.iter().filter(|it| *it != "null").collect();
        let is_plain = ty != "json" && matches!(types[..], [only] if only["type"] != "enum");
        let is_required = types.len() == union.len() && field["default"].is_null();
        fields.push(Field { name: name.into(), ty, is_plain, is_required });
    }
    Ok(Some(fields))
}

fn field_type(written: &Value) -> Option<&'static str> {
    match written {
        Value::Array(union) => {
            let mut types = union.iter().filter(|it| *it != "null").map(field_type);
            let first = types.next().unwrap_or(Some("string"))?;
            types.try_fold(first, |all, next| Some(if all == next? { all } else { "string" }))
        }
        Value::Object(_) => match written["logicalType"].as_str() {
            Some("decimal") => Some("decimal"),
            None | Some("uuid") => field_type(&written["type"]),
            Some(_) => None,
        },
        _ => match written.as_str()? {
            "int" | "long" => Some("int"),
            "float" | "double" => Some("decimal"),
            "boolean" => Some("bool"),
            "string" | "enum" | "null" => Some("string"),
            "bytes" | "fixed" => None,
            _ => Some("json"),
        },
    }
}

/// A reader's `fields` for `schema`. NiFi lets any field be missing, and only CSV needs the strings.
pub(super) fn fields(schema: &Schema) -> Yaml {
    let typed = schema.iter().filter(|it| !["string", "json"].contains(&it.ty));
    typed.map(|it| (it.name.as_str(), format!("{}?", it.ty))).collect()
}

pub(super) fn columns(schema: &Schema) -> Vec<&str> {
    schema.iter().map(|it| it.name.as_str()).collect()
}

/// A sign of CSV, which NiFi lets be written with an escape.
fn sign(service: &Properties, keys: &str, default: &str) -> Carried<Option<String>> {
    let sign = service.fixed(keys)?.filter(|it| it != default);
    Ok(sign.map(|it| if it == "\t" || it == r"\t" { "tab".into() } else { it }))
}

/// Whether the signs of CSV are those of its properties, which a named format passes over.
fn is_custom(service: &Properties) -> Carried<bool> {
    Ok(service.word("CSV Format", "custom")? == "custom")
}

/// The delimiter and the quote, whether cells are trimmed, and whether rows end in CRLF.
pub(super) fn dialect(
    service: &Properties,
) -> Carried<(Option<String>, Option<String>, bool, bool)> {
    const SEPARATOR: &str = "Record Separator";
    const CUSTOM: [&str; 7] = [
        "Value Separator",
        "Quote Character",
        "Escape Character",
        "Comment Marker",
        "Null String",
        "Trim Fields",
        SEPARATOR,
    ];
    let format = service.choice(
        "CSV Format",
        &[("custom", None), ("rfc-4180|excel|default", Some(false)), ("tdf", Some(true))],
    )?;
    if let Some(has_tabs) = format {
        service.skip(&CUSTOM);
        return Ok((has_tabs.then(|| "tab".into()), None, has_tabs, true));
    }
    service.skip(&["Escape Character"]);
    let is_crlf = match service.fixed(SEPARATOR)?.as_deref() {
        None | Some("\n" | r"\n") => false,
        Some("\r\n" | r"\r\n") => true,
        Some(_) => return service.unmatched(SEPARATOR),
    };
    let delimiter = sign(service, "Value Separator", ",")?;
    let quote = sign(service, "Quote Character", "\"")?;
    Ok((delimiter, quote, service.flag("Trim Fields", true)?, is_crlf))
}

pub(super) fn reader(
    p: &Properties,
    m: &mut Mapping,
    place: Surroundings,
    keys: &str,
) -> Carried<Reader> {
    let service = p.needed(keys, Properties::service)?;
    let schema = schema(&service, m, place)?;
    // A schema with a date has been refused, so only one that is inferred has a use for these.
    let infers = ["", "inferschema", "infer"].contains(&service.word(STRATEGY, "")?.as_str());
    if TIMES.map(|keys| service.raw(keys)).iter().any(Option::is_some) && infers {
        m.note("dates and times stay the text that they are");
    }
    let yaml = match service.component.kind() {
        "CSVReader" => csv_reader(&service, schema.as_ref(), infers)?,
        "JsonTreeReader" => {
            service.only("Starting Field Strategy", "ROOT_NODE")?;
            if service.flag("Allow Comments", false)?
                || service.word("Parsing Strategy", "")? == "lenient"
            {
                m.note("it reads only standard JSON, so none with comments");
            }
            service.skip(&[
                "Starting Field Name",
                "Schema Application Strategy",
                "Max String Length",
                "Parsing Strategy",
            ]);
            map! {"format" => "json"}
        }
        "AvroReader" if schema.is_some() => {
            return Err(service.refusal(STRATEGY, "is for Avro with no schema in it"));
        }
        "AvroReader" => map! {"format" => "avro"},
        "ParquetReader" => {
            service.skip(&["Avro Read Compatibility"]);
            map! {"format" => "parquet"}
        }
        other => return Err(format!("its reader is a {other}, which has no counterpart")),
    };
    m.finish(&service)?;
    Ok(Reader { yaml: yaml.with("fields", schema.as_ref().map(fields)), schema })
}

fn csv_reader(service: &Properties, schema: Option<&Schema>, infers: bool) -> Carried<Yaml> {
    service.skip(&[
        "CSV Parser|csv-reader-csv-parser",
        "Allow Duplicate Header Names|csvutils-allow-duplicate-header-names",
    ]);
    service.skip(&["Trim Double Quote"]);
    let (delimiter, quote, trim, _) = dialect(service)?;
    let has_header = service.flag("Treat First Line as Header|Skip Header Line", false)?;
    let ignores_header = service.flag("Ignore CSV Header Column Names|ignore-csv-header", false)?;
    let encoding = service.fixed("Character Set|csvutils-character-set")?;
    let null = if is_custom(service)? { service.fixed("Null String")? } else { None };
    let nulls = Vec::from_iter([String::new()].into_iter().chain(null));
    Ok(map! {
        "format" => "csv",
        "delimiter" => delimiter,
        "quote" => quote,
        "trim" => trim,
        "encoding" => encoding.filter(|it| !it.eq_ignore_ascii_case("UTF-8")),
        "header" => (schema.is_some() && !has_header).then_some("false"),
        "columns" => schema.filter(|_| !has_header || ignores_header).map(columns),
        "infer" => infers,
        "nulls" => nulls,
    })
}

pub(super) fn writer(
    p: &Properties,
    m: &mut Mapping,
    place: Surroundings,
    keys: &str,
) -> Carried<Writer> {
    const WRITE: &str = "Schema Write Strategy";
    let service = p.needed(keys, Properties::service)?;
    let schema = schema(&service, m, place)?;
    service.skip(&["Schema Protocol Version", "Schema Reference Writer", "Encoder Pool Size"]);
    if TIMES.map(|keys| service.raw(keys)).iter().any(Option::is_some) && schema.is_none() {
        m.note("it writes dates and times as they were read, or else by RFC 3339, and not by NiFi's format");
    }
    let (yaml, mime_type) = match service.component.kind() {
        "JsonRecordSetWriter" => (json_writer(&service, m)?, "application/json"),
        "CSVRecordSetWriter" => (csv_writer(&service)?, "text/csv"),
        "AvroRecordSetWriter" => {
            service.only(WRITE, "avro-embedded")?;
            let packings = [("NONE", Some("none")), ("DEFLATE", None), ("SNAPPY", Some("snappy"))];
            m.note(AVRO_SCHEMA);
            (
                map! {"format" => "avro", "compression" => service.choice("Compression Format", &packings)?},
                "application/avro-binary",
            )
        }
        "ParquetRecordSetWriter" => (parquet_writer(&service, m)?, "application/parquet"),
        other => return Err(format!("its writer is a {other}, which has no counterpart")),
    };
    // The other ways put the schema in attributes, which no reader here has a use for.
    service.only(WRITE, "no-schema|avro-embedded|full-schema-attribute|schema-name")?;
    m.finish(&service)?;
    Ok(Writer { yaml, schema, mime_type })
}

fn json_writer(service: &Properties, m: &mut Mapping) -> Carried<Yaml> {
    service.only("Suppress Null Values|suppress-nulls", "never-suppress|suppress-missing")?;
    service.only("Compression Format", "none")?;
    service.only("Timestamp Representation", "AUTO|FORMATTED_STRING")?;
    service.skip(&[
        "Compression Level",
        "Allow Scientific Notation",
        "Serialized JSON Input Handling",
    ]);
    if service.flag("Pretty Print JSON", false)? {
        m.note("it writes each record on one line");
    }
    Ok(
        map! {"format" => service.choice("Output Grouping", &[("output-array", "json"), ("output-oneline", "jsonl")])?},
    )
}

fn csv_writer(service: &Properties) -> Carried<Yaml> {
    service.skip(&["CSV Writer"]);
    service.only("Character Set|csvutils-character-set", "UTF-8")?;
    service.only_if(is_custom(service)?, "Quote Mode", "MINIMAL")?;
    service.only_if(is_custom(service)?, "Include Trailing Delimiter", "false")?;
    let (delimiter, quote, _, is_crlf) = dialect(service)?;
    if quote.is_some() {
        return service.unmatched("Quote Character");
    }
    Ok(map! {
        "format" => "csv",
        "delimiter" => delimiter,
        "header" => (!service.flag("Include Header Line", true)?).then_some("false"),
        "line_end" => is_crlf.then_some("crlf"),
        "formulas" => "raw",
    })
}

pub(super) fn parquet_writer(p: &Properties, m: &mut Mapping) -> Carried<Yaml> {
    p.skip(&[
        "Row Group Size",
        "Page Size",
        "Dictionary Page Size",
        "Max Padding Size",
        "Enable Dictionary Encoding",
    ]);
    p.skip(&[
        "Enable Validation",
        "Writer Version",
        "Avro Write Old List Structure",
        "Avro Add List Element Records",
    ]);
    let packings = [
        ("UNCOMPRESSED", Some("none")),
        ("SNAPPY", None),
        ("GZIP", Some("deflate")),
        ("ZSTD", Some("zstd")),
    ];
    m.note(AVRO_SCHEMA);
    Ok(map! {"format" => "parquet", "compression" => p.choice("Compression Type", &packings)?})
}
