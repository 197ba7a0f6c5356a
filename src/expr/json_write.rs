//! Writes JSON as NiFi's functions do, with an edit at some places: compact, and with decimals as
//! Java writes them. No number loses a digit.

use serde_json::Value;

use super::EvalError;
use super::json::{Json, Kind};
use super::number::Number;

pub(super) enum Edit {
    Delete,
    Set(Value),
    /// To the end of an array.
    Add(Value),
    /// Under a key of an object.
    Put(String, Value),
}

/// `json`, with `edit` made at each of `places`.
pub(super) fn write(json: Json, edit: &Edit, places: &[Json]) -> Result<String, EvalError> {
    let mut starts: Vec<_> = places.iter().map(|place| place.range().start).collect();
    starts.sort_unstable();
    let mut writer = Writer { out: String::new(), edit, starts };
    writer.value(json)?;
    Ok(writer.out)
}

struct Writer<'e> {
    out: String,
    edit: &'e Edit,
    /// Where the values start that are to be edited.
    starts: Vec<usize>,
}

impl<'e> Writer<'e> {
    fn edit_at(&self, json: Json) -> Option<&'e Edit> {
        self.starts.binary_search(&json.range().start).ok().map(|_| self.edit)
    }

    fn value(&mut self, json: Json) -> Result<(), EvalError> {
        match (self.edit_at(json), json.kind()) {
            (Some(Edit::Set(new)), _) => self.new_value(new),
            (edit, Kind::Array) => self.container(json, edit, ["[", "]"]),
            (edit, Kind::Object) => self.container(json, edit, ["{", "}"]),
            (_, Kind::Number) if let Some(x) = exact_decimal(json.text()) => {
                self.new_value(&x.into())
            }
            (_, Kind::String) if let Some(text) = json.string() => self.new_value(&text.into()),
            _ => self.push(json.text()),
        }
    }

    fn container(
        &mut self,
        json: Json,
        edit: Option<&Edit>,
        [open, close]: [&str; 2],
    ) -> Result<(), EvalError> {
        self.push(open)?;
        let mut is_put = false;
        for (key, value) in json.children() {
            if matches!(self.edit_at(value), Some(Edit::Delete)) {
                continue;
            }
            if let Some(key) = key {
                self.value(key)?;
                self.push(":")?;
            }
            match edit {
                Some(Edit::Put(name, new))
                    if key.and_then(Json::string).is_some_and(|it| it == *name) =>
                {
                    is_put = true;
                    self.new_value(new)?;
                }
                _ => self.value(value)?,
            }
            self.push(",")?;
        }
        match edit {
            Some(Edit::Add(new)) => self.new_value(new)?,
            Some(Edit::Put(name, new)) if !is_put => {
                self.push(&format!("{}:", Value::from(name.as_str())))?;
                self.new_value(new)?;
            }
            _ if self.out.ends_with(',') => _ = self.out.pop(),
            _ => {}
        }
        self.push(close)
    }

    fn new_value(&mut self, value: &Value) -> Result<(), EvalError> {
        match value.as_f64().filter(|_| value.is_f64()) {
            Some(x) => self.push(&Number::Decimal(x).to_string()),
            None => self.push(&value.to_string()),
        }
    }

    fn push(&mut self, text: &str) -> Result<(), EvalError> {
        EvalError::check_size(self.out.len() + text.len())?;
        self.out.push_str(text);
        Ok(())
    }
}

/// The value of a number that is not whole, if a double keeps all of its digits.
fn exact_decimal(written: &str) -> Option<f64> {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let x: f64 = written.contains(['.', 'e', 'E']).then(|| written.parse().ok())??;
    (digits(written) == digits(&format!("{x:e}"))).then_some(x)
}
