//! The type of each column, as far as the formats of all its cells agree.

use calamine::{DataRef, Style};

use super::cell::{Cell, Notation};
use crate::model::AttrType;

/// What a number format shows.
#[derive(Clone, Copy, Default)]
pub(super) struct Shows {
    date: bool,
    time: bool,
    /// How many zeros it has, if it is a format such as `00000`.
    padding: usize,
}

impl Shows {
    pub fn of(style: &Style) -> Self {
        let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
        let mut letters = String::new();
        let mut chars = code.chars();
        while let Some(next) = chars.next() {
            match next {
                '"' => _ = chars.find(|it| *it == '"'),
                '[' => _ = chars.find(|it| *it == ']'),
                '\\' | '_' | '*' => _ = chars.next(),
                ';' => break,
                letter => letters.push(letter.to_ascii_lowercase()),
            }
        }
        let is_padded = code.len() > 1 && code.bytes().all(|byte| byte == b'0');
        Self {
            date: letters.contains(['y', 'd']) || letters.contains("mmm"),
            time: letters.contains(['h', 's']) && letters != "general",
            padding: if is_padded { code.len() } else { 0 },
        }
    }
}

/// What has been seen in one column.
#[derive(Clone, Copy, Default)]
pub(super) struct Survey {
    pub notation: Notation,
    has_dates: bool,
    has_numbers: bool,
    has_others: bool,
}

impl Survey {
    pub fn see(
        &mut self,
        value: DataRef,
        shows: Shows,
        is_1904: bool,
        is_null: impl Fn(&str) -> bool,
    ) {
        if let DataRef::Float(_) = value {
            let agrees = !self.has_numbers || self.notation.padding == shows.padding;
            self.notation.padding = if agrees { shows.padding } else { 0 };
            self.has_numbers = true;
            return;
        }
        let own = Notation {
            dates_have_times: shows.time,
            has_times: shows.time && !shows.date,
            padding: 0,
        };
        match Cell::read(value, own, is_1904) {
            None | Some(Cell::Error(_)) => {}
            Some(Cell::Text(text)) if is_null(&text) => {}
            Some(Cell::Time(_)) => self.notation.has_times = true,
            Some(Cell::Moment(moment)) if !moment.has_offset => {
                self.has_dates = true;
                self.notation.dates_have_times |= moment.has_time;
            }
            Some(_) => self.has_others = true,
        }
    }

    /// The column's type, if JSON's kinds of value cannot tell it.
    pub fn ty(&self) -> Option<AttrType> {
        match (self.has_dates, self.notation.has_times) {
            _ if self.has_numbers || self.has_others => None,
            (true, false) if self.notation.dates_have_times => Some(AttrType::DateTime),
            (true, false) => Some(AttrType::Date),
            (false, true) => Some(AttrType::Time),
            _ => None,
        }
    }
}
