//! NiFi's record readers and writers, which become the properties `reader` and `writer`.

use serde_json::Value;

use crate::flow::words::quoted;
use crate::import::Converted;
use crate::import::mapping::Mapping;
use crate::import::properties::Properties;
use crate::import::syntax::expression;
use crate::import::yaml::{Yaml, map};
use crate::model::AttrType;

pub(super) const AVRO_SCHEMA: &str = "a column that has no declared type, and none from its source, gets one inferred from its values";

const STRATEGY: &str = "Schema Access Strategy";
const TIMES: [&str; 3] = ["Date Format", "Time Format", "Timestamp Format"];

/// The fields of an Avro schema.
pub(super) type Schema = Vec<Field>;

pub(super) struct Field {
    pub name: String,
    /// Our type for it, and the `(P,S)` that follows a `decimal`.
    pub ty: &'static str,
    digits: String,
    /// Whether `ty` describes it completely. It does not for an enum, a union or a nested type.
    pub is_plain: bool,
    pub is_required: bool,
}

pub(super) struct Reader {
    pub yaml: Yaml,
    /// `None` if the schema comes from the data.
    pub schema: Option<Schema>,
}

pub(super) struct Writer {
    pub yaml: Yaml,
    pub schema: Option<Schema>,
    pub mime_type: &'static str,
}

pub(super) fn avro() -> Yaml {
    map! {"format" => "avro"}
}

/// The value of `keys`, with each `${name}` replaced by a variable or by a fixed attribute.
fn resolved(service: &Properties, keys: &str, default: &str) -> Converted<String> {
    let why = "depends on an attribute that no earlier step sets to a fixed value";
    let text = service.fill(keys, service.raw(keys).unwrap_or(default))?;
    let parameters = service.parameters;
    let mut values = Vec::new();
    for subject in expression::subjects(&text) {
        let whole = subject.whole.ok_or_else(|| service.refusal(keys, why))?;
        let variable = || parameters.with_variables(service.component.group, &text[whole.clone()]);
        let value = service.node.fixed_attribute(parameters, subject.name).unwrap_or_else(variable);
        if value.contains("${") {
            return Err(service.refusal(keys, why));
        }
        values.push((whole, value));
    }
    Ok(expression::spliced(&text, values))
}

/// The schema that `service` is given, by its text or by its name in a registry.
pub(super) fn schema(service: &Properties, m: &mut Mapping) -> Converted<Option<Schema>> {
    service.skip(&["Schema Registry", "Schema Name", "Schema Version", "Schema Branch"]);
    service.skip(&["Schema Text", "Schema Reference Reader"]);
    service.skip(&["Schema Inference Cache", "Schema Cache", "Cache Size"]);
    let text = match service.word(STRATEGY, "")?.as_str() {
        "" | "inferschema" | "infer" | "csvheaderderived" => return Ok(None),
        "embeddedavroschema" | "readerschema" | "inheritrecordschema" => return Ok(None),
        "schematextproperty" => resolved(service, "Schema Text", "${avro.schema}")?,
        "schemaname" | "schemanameproperty" => {
            let name = resolved(service, "Schema Name", "${schema.name}")?;
            let registry = service.required("Schema Registry", Properties::service)?;
            let found = registry.component.properties.iter().find(|it| it.key == name);
            let found = found.filter(|_| registry.component.kind() == "AvroSchemaRegistry");
            let missing = || format!("no AvroSchemaRegistry in the file has {}", quoted(&name));
            registry.fill(&name, found.and_then(|it| it.value.as_deref()).ok_or_else(missing)?)?
        }
        _ => return Err(service.unsupported(STRATEGY)),
    };
    let refusal = |why: &str| format!("the schema of {} {why}", quoted(&service.component.name));
    let schema: Value = serde_json::from_str(&text).map_err(|_| refusal("is not JSON"))?;
    let mut fields = Vec::new();
    for field in schema["fields"].as_array().ok_or_else(|| refusal("has no list of `fields`"))? {
        let name = field["name"].as_str().unwrap_or_default();
        let invalid = |what| refusal(&format!("gives the field {} {what}", quoted(name)));
        if field["aliases"].as_array().is_some_and(|it| !it.is_empty()) {
            return Err(invalid("aliases, which are not supported"));
        }
        if !field["default"].is_null() {
            m.note("a missing field is null; the defaults in the schema are not applied");
        }
        let ty = field_type(&field["type"]).ok_or_else(|| invalid("an unsupported type"))?;
        if ty == "json" {
            m.note("nested values pass through unchanged; the schema is not applied inside them");
        }
        let union =
            field["type"].as_array().map_or(std::slice::from_ref(&field["type"]), Vec::as_slice);
        let types: Vec<_> = union.iter().filter(|it| *it != "null").collect();
        let is_plain = ty != "json" && matches!(types[..], [only] if only["type"] != "enum");
        let is_required = types.len() == union.len() && field["default"].is_null();
        if ["date", "time", "timestamp"].contains(&ty) {
            m.note("dates and times are written in RFC 3339, and are not read from a number of milliseconds");
        }
        let digits = match types[..] {
            [only] if ty == "decimal" => digits(only).unwrap_or_default(),
            _ => String::new(),
        };
        fields.push(Field { name: name.into(), ty, digits, is_plain, is_required });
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
            Some("date") => Some("date"),
            Some("time-millis" | "time-micros") => Some("time"),
            Some("timestamp-millis" | "timestamp-micros") => Some("timestamp"),
            None | Some("uuid") => field_type(&written["type"]),
            Some(_) => None,
        },
        _ => match written.as_str()? {
            "int" | "long" => Some("int"),
            "float" | "double" => Some("float"),
            "boolean" => Some("bool"),
            "string" | "enum" | "null" => Some("string"),
            "bytes" | "fixed" => None,
            _ => Some("json"),
        },
    }
}

/// The `(P,S)` of a decimal, if our type can have so many digits.
fn digits(written: &Value) -> Option<String> {
    let scale = written["scale"].as_u64().unwrap_or(0);
    let digits = format!("({},{scale})", written["precision"].as_u64()?);
    format!("decimal{digits}").parse::<AttrType>().is_ok().then_some(digits)
}

/// A reader's `fields` for `schema`. NiFi lets any field be missing, so all are optional.
pub(super) fn fields(schema: &Schema) -> Yaml {
    let typed = schema.iter().filter(|it| !["string", "json"].contains(&it.ty));
    typed.map(|it| (it.name.as_str(), format!("{}{}?", it.ty, it.digits))).collect()
}

pub(super) fn columns(schema: &Schema) -> Vec<&str> {
    schema.iter().map(|it| it.name.as_str()).collect()
}

/// A CSV delimiter or quote, unless it is the default. NiFi accepts `\t` for a tab.
fn csv_character(service: &Properties, keys: &str, default: &str) -> Converted<Option<String>> {
    let csv_character = service.fixed(keys)?.filter(|it| it != default);
    Ok(csv_character.map(|it| if it == "\t" || it == r"\t" { "tab".into() } else { it }))
}

/// Whether the CSV properties apply. With a named format, NiFi ignores them.
fn is_custom(service: &Properties) -> Converted<bool> {
    Ok(service.word("CSV Format", "custom")? == "custom")
}

/// The `format`, `delimiter`, `quote` and `trim` of a CSV reader, and whether rows end in CRLF.
pub(super) fn dialect(service: &Properties) -> Converted<(Yaml, bool)> {
    const SEPARATOR: &str = "Record Separator";
    service.skip(&["Escape Character"]);
    let formats = [("custom", None), ("rfc-4180|excel|default", Some(false)), ("tdf", Some(true))];
    if let Some(has_tabs) = service.choice("CSV Format", &formats)? {
        service.skip(&["Value Separator", "Quote Character", SEPARATOR]);
        service.skip(&["Comment Marker", "Null String", "Trim Fields"]);
        let delimiter = has_tabs.then_some("tab");
        return Ok((map! {"format" => "csv", "delimiter" => delimiter, "trim" => has_tabs}, true));
    }
    let is_crlf = match service.fixed(SEPARATOR)?.as_deref() {
        None | Some("\n" | r"\n") => false,
        Some("\r\n" | r"\r\n") => true,
        Some(_) => return Err(service.unsupported(SEPARATOR)),
    };
    let dialect = map! {
        "format" => "csv",
        "delimiter" => csv_character(service, "Value Separator", ",")?,
        "quote" => csv_character(service, "Quote Character", "\"")?,
        "trim" => service.flag("Trim Fields", true)?,
    };
    Ok((dialect, is_crlf))
}

pub(super) fn reader(p: &Properties, m: &mut Mapping, keys: &str) -> Converted<Reader> {
    let service = p.required(keys, Properties::service)?;
    let schema = schema(&service, m)?;
    let infers = ["", "inferschema", "infer"].contains(&service.word(STRATEGY, "")?.as_str());
    if TIMES.map(|keys| service.raw(keys)).iter().any(Option::is_some) && infers {
        m.note("dates and times are read as text; NiFi's date and time formats are not applied");
    }
    let yaml = match service.component.kind() {
        "CSVReader" => csv_reader(&service, schema.as_ref(), infers)?,
        "JsonTreeReader" => json_reader(&service, m)?,
        "AvroReader" if schema.is_some() => {
            return Err(
                service.refusal(STRATEGY, "must use the schema that is embedded in the Avro")
            );
        }
        "AvroReader" => avro(),
        "ParquetReader" => {
            service.skip(&["Avro Read Compatibility"]);
            map! {"format" => "parquet"}
        }
        other => return Err(format!("the record reader {other} is not supported")),
    };
    let yaml = yaml.with("date_patterns", date_patterns(&service, schema.as_ref())?);
    m.finish(&service)?;
    Ok(Reader { yaml: yaml.with("fields", schema.as_ref().map(fields)), schema })
}

/// The reader's formats for the kinds of dates and times that `schema` has.
fn date_patterns(service: &Properties, schema: Option<&Schema>) -> Converted<Option<Vec<String>>> {
    let mut patterns = Vec::new();
    for (keys, ty) in TIMES.into_iter().zip(["date", "time", "timestamp"]) {
        if schema.into_iter().flatten().any(|field| field.ty == ty) {
            patterns.extend(service.fixed(keys)?);
        }
    }
    Ok(Some(patterns).filter(|it| !it.is_empty()))
}

fn json_reader(service: &Properties, m: &mut Mapping) -> Converted<Yaml> {
    const NAME: &str = "Starting Field Name";
    let allows_comments = service.flag("Allow Comments", false)?;
    if allows_comments || service.word("Parsing Strategy", "")? == "lenient" {
        m.note("the reader accepts only standard JSON, without comments");
    }
    let strategies = [("ROOT_NODE", false), ("NESTED_FIELD", true)];
    let mut records = None;
    if service.choice("Starting Field Strategy", &strategies)? {
        let name = service.required(NAME, Properties::fixed)?;
        m.note("`records` must lead to an array; NiFi finds the starting field at any depth");
        records = Some(format!("$['{name}'][*]"));
    }
    service.skip(&[NAME, "Schema Application Strategy", "Max String Length", "Parsing Strategy"]);
    Ok(map! {"format" => "json", "records" => records})
}

fn csv_reader(service: &Properties, schema: Option<&Schema>, infers: bool) -> Converted<Yaml> {
    service.skip(&["CSV Parser|csv-reader-csv-parser", "Trim Double Quote"]);
    service.skip(&["Allow Duplicate Header Names|csvutils-allow-duplicate-header-names"]);
    let (dialect, _) = dialect(service)?;
    let has_header = service.flag("Treat First Line as Header|Skip Header Line", false)?;
    let ignores_header = service.flag("Ignore CSV Header Column Names|ignore-csv-header", false)?;
    let encoding = service.fixed("Character Set|csvutils-character-set")?;
    let is_custom = is_custom(service)?;
    let custom = |keys| if is_custom { service.fixed(keys) } else { Ok(None) };
    let nulls = Vec::from_iter([String::new()].into_iter().chain(custom("Null String")?));
    Ok(dialect.and(&map! {
        "escape" => custom("Escape Character")?,
        "comment" => custom("Comment Marker")?,
        "encoding" => encoding.filter(|it| !it.eq_ignore_ascii_case("UTF-8")),
        "header" => (schema.is_some() && !has_header).then_some("false"),
        "columns" => schema.filter(|_| !has_header || ignores_header).map(columns),
        "infer" => infers,
        "nulls" => nulls,
    }))
}

pub(super) fn writer(p: &Properties, m: &mut Mapping, keys: &str) -> Converted<Writer> {
    const WRITE: &str = "Schema Write Strategy";
    let service = p.required(keys, Properties::service)?;
    let schema = schema(&service, m)?;
    service.skip(&["Schema Protocol Version", "Schema Reference Writer", "Encoder Pool Size"]);
    if TIMES.map(|keys| service.raw(keys)).iter().any(Option::is_some) && schema.is_none() {
        m.note("dates and times are written as they were read, or in RFC 3339; the writer's date and time formats are not applied");
    }
    let (yaml, mime_type) = match service.component.kind() {
        "JsonRecordSetWriter" => (json_writer(&service, m)?, "application/json"),
        "CSVRecordSetWriter" => (csv_writer(&service)?, "text/csv"),
        "AvroRecordSetWriter" => {
            service.only(WRITE, "avro-embedded")?;
            let codecs = [("NONE", Some("none")), ("DEFLATE", None), ("SNAPPY", Some("snappy"))];
            m.note(AVRO_SCHEMA);
            let compression = service.choice("Compression Format", &codecs)?;
            (avro().with("compression", compression), "application/avro-binary")
        }
        "ParquetRecordSetWriter" => (parquet_writer(&service, m)?, "application/parquet"),
        other => return Err(format!("the record writer {other} is not supported")),
    };
    // The last two put the schema in attributes. Our readers do not need those.
    service.only(WRITE, "no-schema|avro-embedded|full-schema-attribute|schema-name")?;
    m.finish(&service)?;
    Ok(Writer { yaml, schema, mime_type })
}

fn json_writer(service: &Properties, m: &mut Mapping) -> Converted<Yaml> {
    service.only("Suppress Null Values|suppress-nulls", "never-suppress|suppress-missing")?;
    service.only("Compression Format", "none")?;
    service.only("Timestamp Representation", "AUTO|FORMATTED_STRING")?;
    service.skip(&["Compression Level", "Allow Scientific Notation"]);
    service.skip(&["Serialized JSON Input Handling"]);
    if service.flag("Pretty Print JSON", false)? {
        m.note("the JSON is not pretty-printed: each record is on one line");
    }
    let groupings = [("output-array", "json"), ("output-oneline", "jsonl")];
    Ok(map! {"format" => service.choice("Output Grouping", &groupings)?})
}

fn csv_writer(service: &Properties) -> Converted<Yaml> {
    service.skip(&["CSV Writer"]);
    service.only("Character Set|csvutils-character-set", "UTF-8")?;
    service.only_if(is_custom(service)?, "Quote Mode", "MINIMAL")?;
    service.only_if(is_custom(service)?, "Include Trailing Delimiter", "false")?;
    let (dialect, is_crlf) = dialect(service)?;
    if !dialect.get("quote").is_empty() {
        return Err(service.unsupported("Quote Character"));
    }
    Ok(map! {
        "format" => "csv",
        "delimiter" => dialect.get("delimiter").clone(),
        "header" => (!service.flag("Include Header Line", true)?).then_some("false"),
        "line_end" => is_crlf.then_some("crlf"),
        "formulas" => "raw",
    })
}

pub(super) fn parquet_writer(p: &Properties, m: &mut Mapping) -> Converted<Yaml> {
    p.skip(&["Row Group Size", "Page Size", "Max Padding Size", "Writer Version"]);
    p.skip(&["Enable Dictionary Encoding", "Dictionary Page Size", "Enable Validation"]);
    p.skip(&["Avro Write Old List Structure", "Avro Add List Element Records"]);
    let codecs = [
        ("UNCOMPRESSED", Some("none")),
        ("SNAPPY", None),
        ("GZIP", Some("deflate")),
        ("ZSTD", Some("zstd")),
    ];
    m.note(AVRO_SCHEMA);
    Ok(map! {"format" => "parquet", "compression" => p.choice("Compression Type", &codecs)?})
}
