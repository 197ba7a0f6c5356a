//! The property `window`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::watermark::Limits;
use crate::flow::{Code, Diagnostic, Duration, Name, Spanned};

/// The most sliding windows that one record can be in. Each is a row of output.
const MOST_OVERLAPS: i64 = 10_000;
/// The most sessions of one group that `lateness` can keep open. One entry of the state lists them.
const MOST_OPEN_SESSIONS: i64 = 100_000;
/// The default `max_jump`, in windows.
const JUMP_WINDOWS: i64 = 10;
/// The shortest default for `idle`. Sources that poll leave gaps of a second or two.
const LEAST_IDLE: std::time::Duration = std::time::Duration::from_secs(5);

/// Which records are summed up together. Give `size` or `gap`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Window {
    /// The field that has each record's time: a `timestamp`, a `datetime` or a `date`.
    pub time: Name,
    /// The length of a window. Windows are counted from the start of 1970, in UTC.
    size: Option<Spanned<Duration>>,
    /// How often a window starts, if windows are to overlap. By default, every `size`.
    slide: Option<Spanned<Duration>>,
    /// Make sessions: a group's window ends when the group has had no record for this long.
    gap: Option<Spanned<Duration>>,
    /// How long after its end a window still takes records, by the records' own time. By default 0.
    lateness: Option<Spanned<Duration>>,
    /// Close all windows when no input has come for this long, by the engine's clock. By default
    /// `size` or `gap`, plus `lateness`, and at least 5s.
    idle: Option<Spanned<Duration>>,
    /// A record that is further than this ahead of the others closes no window, until ten such
    /// records show that time has moved on. By default ten times `size` or `gap`, plus `lateness`.
    max_jump: Option<Spanned<Duration>>,
}

/// In microseconds.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Fixed { size: i64, slide: i64 },
    Sessions { gap: i64 },
}

fn micros(duration: &Option<Spanned<Duration>>) -> Option<i64> {
    duration.as_ref().map(|it| it.as_micros() as i64)
}

impl Window {
    pub fn kind(&self) -> Kind {
        match micros(&self.gap) {
            Some(gap) => Kind::Sessions { gap },
            None => {
                let size = self.length();
                Kind::Fixed { size, slide: micros(&self.slide).unwrap_or(size) }
            }
        }
    }

    fn length(&self) -> i64 {
        micros(&self.gap).or(micros(&self.size)).unwrap_or(1)
    }

    pub fn limits(&self) -> Limits {
        let lateness = micros(&self.lateness).unwrap_or(0);
        let max_jump = micros(&self.max_jump).unwrap_or(JUMP_WINDOWS * self.length() + lateness);
        Limits { lateness, max_jump, arrival: i64::MAX }
    }

    pub fn idle(&self) -> std::time::Duration {
        // After so long, a live source can have nothing more for any open window.
        let usual =
            std::time::Duration::from_micros((self.length() + self.limits().lateness) as u64);
        self.idle.as_ref().map_or(usual.max(LEAST_IDLE), |idle| idle.0)
    }

    /// The settings that open windows depend on.
    pub fn describe(&self) -> String {
        let mut text = format!("time: {}", self.time);
        for (key, value) in [("size", &self.size), ("slide", &self.slide), ("gap", &self.gap)] {
            if let Some(value) = value {
                text += &format!(", {key}: {value}");
            }
        }
        text
    }

    pub fn mistake(&self) -> Option<Diagnostic> {
        let bad = |value: &Spanned<Duration>, message: &str| {
            Some(Diagnostic::error(Code::BadValue, message).at(value.span()))
        };
        let Self { size, slide, gap, lateness, idle, max_jump, .. } = self;
        let positive = [
            ("size", size),
            ("slide", slide),
            ("gap", gap),
            ("idle", idle),
            ("max_jump", max_jump),
        ];
        for (key, value) in positive {
            if let Some(value) = value.as_ref().filter(|it| it.is_zero()) {
                return bad(value, &format!("`{key}` must be longer than 0"));
            }
        }
        let ratio = |value: &Spanned<Duration>| value.as_micros() as i64 / self.length();
        match (size, slide, gap, lateness) {
            (None, _, None, _) => Some(Diagnostic::error(
                Code::MissingKey,
                "`window` needs a `size`, or a `gap` for sessions",
            )),
            (Some(_), _, Some(gap), _) => bad(gap, "give `size` or `gap`, not both"),
            (None, Some(slide), ..) => {
                bad(slide, "sessions take no `slide`; give `size` in place of `gap`")
            }
            (Some(size), Some(slide), ..) if slide.0 > size.0 => {
                bad(slide, "`slide` is longer than `size`, so some records would be in no window")
            }
            (Some(size), Some(slide), ..) if size.0 > slide.0 * MOST_OVERLAPS as u32 => bad(
                slide,
                &format!(
                    "each record would be in more than {MOST_OVERLAPS} windows; make `slide` longer"
                ),
            ),
            (_, _, Some(_), Some(lateness)) if ratio(lateness) > MOST_OPEN_SESSIONS => bad(
                lateness,
                &format!("`lateness` can be at most {MOST_OPEN_SESSIONS} times `gap`"),
            ),
            _ => None,
        }
    }
}
