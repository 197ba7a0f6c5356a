//! PostgreSQL's arrays, which are JSON arrays in a record.

use serde_json::value::RawValue;

use super::text;
use crate::connectors::database::cells::Converter;
use crate::connectors::database::sql_type::SqlType;
use crate::model::AttrType;
use crate::record::Value;

/// `None` for an array that JSON cannot tell from another: one that does not count from 1, or one
/// of JSON values in several dimensions.
pub(super) fn to_json(array: &str, column: &SqlType) -> Option<String> {
    let element = column.element();
    if !array.starts_with('{') || *element == AttrType::Json && array.starts_with("{{") {
        return None;
    }
    let mut json = String::new();
    let mut chars = array.chars().peekable();
    let mut item = String::new();
    while let Some(first) = chars.next() {
        item.clear();
        match first {
            '{' => json.push('['),
            '}' => json.push(']'),
            ',' => json.push(','),
            '"' => {
                while let Some(c) = chars.next().filter(|c| *c != '"') {
                    item.push(if c == '\\' { chars.next()? } else { c });
                }
                json += &text::value(Some(&item), element, column).to_json();
            }
            _ => {
                item.push(first);
                item.extend(std::iter::from_fn(|| chars.next_if(|c| !matches!(c, ',' | '}'))));
                let item = Some(&item[..]).filter(|it| *it != "NULL");
                json += &text::value(item, element, column).to_json();
            }
        }
    }
    Some(json)
}

/// An array as PostgreSQL reads it, from JSON or from PostgreSQL's own text.
pub(in crate::connectors::database) fn from_text(
    text: &str,
    column: &SqlType,
    converter: Converter,
) -> Result<String, String> {
    let element = column.element();
    // This bounds the depth.
    if !text.starts_with('[') || Value::typed(&AttrType::Json, text.into()).is_err() {
        return converter.literal(text, element, column);
    }
    let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let spell = |item: &RawValue| match item.get() {
        inner if inner.starts_with('[') && *element != AttrType::Json => {
            from_text(inner, column, converter)
        }
        json => {
            let cell = converter.cell_of_type(&Value::from_json(json)?, element, column);
            let cell = cell.map_err(|how| format!("has an element that {how}"))?;
            Ok(text::of(&cell).map_or("NULL".into(), |it| {
                format!("\"{}\"", it.replace('\\', "\\\\").replace('"', "\\\""))
            }))
        }
    };
    let items = items.into_iter().map(spell).collect::<Result<Vec<_>, _>>()?;
    Ok(format!("{{{}}}", items.join(",")))
}
