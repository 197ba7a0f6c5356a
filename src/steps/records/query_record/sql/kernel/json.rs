//! Reads inside text that is JSON.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{ArrayRef, StringArray};
use datafusion::common::{Result, exec_datafusion_err};
use serde_json::value::RawValue;

use crate::flow::words::quoted;
use crate::record::{JsonKind, Value};

pub(super) fn members(texts: &StringArray, names: &StringArray) -> ArrayRef {
    let member = |(json, name): (Option<&str>, Option<&str>)| {
        text_of(Value::new(JsonKind::Json, json?.trim()).within(&[name?.into()]))
    };
    Arc::new(texts.iter().zip(names).map(member).collect::<StringArray>())
}

pub(super) fn elements(texts: &StringArray) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for text in texts {
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else {
            lists.append_null();
            continue;
        };
        let elements: Vec<&RawValue> = serde_json::from_str(text)
            .map_err(|_| exec_datafusion_err!("{} is not a list", quoted(text)))?;
        lists.append_value(elements.iter().map(|json| text_of(Value::from_json(json.get()).ok()?)));
    }
    Ok(Arc::new(lists.finish()))
}

fn text_of(value: Value) -> Option<String> {
    value.kind.has_value().then(|| value.text.into_owned())
}
