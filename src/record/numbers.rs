//! Numbers whose text a script's own types forget, such as the `int` 007 or the `float` 1.10.

use super::row::Cell;
use super::{JsonKind, Record};

/// One such field of a record.
#[derive(bincode::Encode, bincode::Decode)]
pub(crate) struct OddNumber {
    name: String,
    text: String,
    json: String,
    is_float: bool,
}

impl OddNumber {
    /// Whether `text` is how a script gives this number back.
    fn comes_back_as(&self, text: &str) -> bool {
        if self.is_float {
            let bits = |text: &str| text.parse().map(f64::to_bits);
            return text.contains(['.', 'e']) && bits(text) == bits(&self.text);
        }
        text == self.json || self.json == "-0" && text == "0"
    }
}

impl Record<'_> {
    /// `is_float` tells by a field's name whether its numbers become floats.
    pub fn odd_numbers(&self, is_float: impl Fn(&str) -> bool) -> Vec<OddNumber> {
        let mut numbers = Vec::new();
        for (name, cell) in self.layout().names().zip(&self.cells) {
            if cell.kind != JsonKind::Number {
                continue;
            }
            let text = self.text(&cell.text);
            let is_float = is_float(name);
            if !cell.json.is_empty() || text == "-0" || is_float && !is_plain_float(text) {
                let json = if cell.json.is_empty() { text } else { self.text(&cell.json) };
                let [name, text, json] = [name, text, json].map(String::from);
                numbers.push(OddNumber { name, text, json, is_float });
            }
        }
        numbers
    }

    /// Gives each of `numbers` its text again, if its field still has that number.
    pub fn respell(&mut self, numbers: &[OddNumber]) {
        for number in numbers {
            let Some(at) = self.layout().position(&number.name) else { continue };
            let Cell { kind, text, .. } = &self.cells[at];
            if *kind == JsonKind::Number && number.comes_back_as(self.text(text)) {
                let (text, json) = (self.keep(&number.text), self.keep(&number.json));
                self.cells[at] = Cell { kind: JsonKind::Number, text, json };
            }
        }
    }
}

/// Whether every program writes the float in this way.
fn is_plain_float(text: &str) -> bool {
    let Some((_, fraction)) = text.split_once('.') else { return false };
    text.len() <= f64::DIGITS as usize
        && !fraction.contains(['e', 'E'])
        && !fraction.starts_with("0000")
        && (fraction == "0" || !fraction.ends_with('0'))
}
