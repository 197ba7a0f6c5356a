//! Writes JSON as NiFi's functions do, with an edit at some places: compact, and under lenient rules
//! with decimals as Java writes them. No number loses a digit.

use serde_json::Value;

use super::json::{Json, Kind};
use super::number::Number;
use super::{EvalError, Mode};

/// Each new value is written in JSON.
pub(super) enum Edit {
    Delete,
    Set(String),
    /// To the end of an array.
    Add(String),
    /// Under a key of an object.
    Put(String, String),
}

/// `json`, with `edit` made at each of `places`.
pub(super) fn write(
    json: Json,
    edit: &Edit,
    places: &[Json],
    mode: Mode,
) -> Result<String, EvalError> {
    let mut starts: Vec<_> = places.iter().map(|place| place.range().start).collect();
    starts.sort_unstable();
    let mut writer = Writer { out: String::new(), edit, starts, mode };
    writer.value(json)?;
    Ok(writer.out)
}

struct Writer<'e> {
    out: String,
    edit: &'e Edit,
    /// Where the values start that are to be edited.
    starts: Vec<usize>,
    mode: Mode,
}

impl<'e> Writer<'e> {
    fn edit_at(&self, json: Json) -> Option<&'e Edit> {
        self.starts.binary_search(&json.range().start).ok().map(|_| self.edit)
    }

    fn value(&mut self, json: Json) -> Result<(), EvalError> {
        match (self.edit_at(json), json.kind()) {
            (Some(Edit::Set(new)), _) => self.push(new),
            (edit, Kind::Array) => self.container(json, edit, ["[", "]"]),
            (edit, Kind::Object) => self.container(json, edit, ["{", "}"]),
            (_, Kind::Number)
                if self.mode == Mode::Lenient
                    && let Some(x) = exact_float(json.text()) =>
            {
                self.push(&Number::Float(x).to_string())
            }
            (_, Kind::String) if let Some(text) = json.string() => {
                self.push(&Value::from(text).to_string())
            }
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
                    self.push(new)?;
                }
                _ => self.value(value)?,
            }
            self.push(",")?;
        }
        match edit {
            Some(Edit::Add(new)) => self.push(new)?,
            Some(Edit::Put(name, new)) if !is_put => {
                self.push(&format!("{}:", Value::from(name.as_str())))?;
                self.push(new)?;
            }
            _ if self.out.ends_with(',') => _ = self.out.pop(),
            _ => {}
        }
        self.push(close)
    }

    fn push(&mut self, text: &str) -> Result<(), EvalError> {
        EvalError::check_size(self.out.len() + text.len())?;
        self.out.push_str(text);
        Ok(())
    }
}

/// The value of a number that is not whole, if a double keeps all of its digits.
fn exact_float(written: &str) -> Option<f64> {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let x: f64 = written.contains(['.', 'e', 'E']).then(|| written.parse().ok())??;
    (digits(written) == digits(&format!("{x:e}"))).then_some(x)
}
