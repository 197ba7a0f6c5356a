//! A flow's `on_failure`: where notices of failures go, and how many.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::definition::Processor;
use super::read::Here;
use super::settings::WordOr;
use super::{Code, Diagnostic, Duration, Name, Spanned};

/// The highest `limit`. A transaction keeps that many notices in memory.
const MAX_LIMIT: u32 = 10_000;

/// The source step that the key implies.
pub(crate) struct OnFailure {
    pub here: Here,
    pub name: Name,
    pub step: Spanned<Processor>,
    /// The step that gets the notices.
    pub to: Name,
    pub rules: NoticeRules,
}

/// The name of a step, or a map with more settings.
pub(super) type WrittenOnFailure = WordOr<Name, Settings>;

/// Where notices of failures go, and how many.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "OnFailure")]
pub(super) struct Settings {
    /// The step that gets the notices.
    to: Name,
    /// How long a step must keep failing, or stay in one call, to count as stuck. The default is `5m`.
    stuck_after: Option<Spanned<Duration>>,
    /// The most notices of one kind about one step in each `per`. Further failures are counted, and
    /// one later notice has their number. The default is 10.
    #[schemars(with = "Option<std::num::NonZeroU32>")]
    limit: Option<Spanned<u32>>,
    /// The period of `limit`. The default is `1m`.
    per: Option<Spanned<Duration>>,
}

/// The settings of `on_failure`, with their defaults filled in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoticeRules {
    pub stuck_after: std::time::Duration,
    pub limit: u32,
    pub per: std::time::Duration,
}

impl NoticeRules {
    const DEFAULT: Self = Self {
        stuck_after: std::time::Duration::from_mins(5),
        limit: 10,
        per: std::time::Duration::from_mins(1),
    };
}

impl<'de> Deserialize<'de> for OnFailure {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let (rules, to) = match here.nested::<WrittenOnFailure, D::Error>()? {
            WordOr::Word(to) => (NoticeRules::DEFAULT, to),
            WordOr::Map(settings) => (settings.rules(&here), settings.to),
        };
        let name = Name::new("on_failure".into(), here.heading());
        Ok(Self { step: Processor::implied(name.span()), here, name, to, rules })
    }
}

impl Settings {
    /// Reports each setting that is out of range.
    fn rules(&self, here: &Here) -> NoticeRules {
        let refuse = |message: String, at| {
            here.report(Diagnostic::error(Code::BadValue, message).at(at));
        };
        for (key, time) in [("stuck_after", &self.stuck_after), ("per", &self.per)] {
            if let Some(time) = time.as_ref().filter(|time| time.is_zero()) {
                refuse(format!("`{key}` must be at least `1ms`"), time.span());
            }
        }
        if let Some(limit) = &self.limit
            && limit.sure().is_some_and(|limit| !(1..=MAX_LIMIT).contains(limit))
        {
            refuse(format!("`limit` must be from 1 to {MAX_LIMIT}"), limit.span());
        }
        let default = NoticeRules::DEFAULT;
        NoticeRules {
            stuck_after: self.stuck_after.as_ref().map_or(default.stuck_after, |time| time.0),
            limit: self.limit.as_deref().copied().unwrap_or(default.limit),
            per: self.per.as_ref().map_or(default.per, |time| time.0),
        }
    }
}
