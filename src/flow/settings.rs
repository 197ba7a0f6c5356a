//! The settings of a processor or a connection that tell the engine how to run it.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::fields::text_schema;
use super::read::Here;
use super::yaml::Kind;
use super::{Code, Diagnostic, Duration, Name, Size};

/// When a processor runs.
#[derive(Clone, Debug)]
pub(crate) enum Schedule {
    /// At this interval, which is not zero.
    Every(std::time::Duration),
    /// At the times that match, in UTC.
    Cron(Box<croner::Cron>),
}

/// When the processor runs. Give `every` or `cron`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Schedule")]
pub(super) struct WrittenSchedule {
    /// An interval, such as `30s`.
    every: Option<Duration>,
    /// A cron expression in UTC, such as `0 6 * * MON-FRI`. A sixth field, in front, is seconds.
    cron: Option<Cron>,
}

/// `None` is a stand-in.
struct Cron(Option<croner::Cron>);

impl<'de> Deserialize<'de> for Cron {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| text.parse::<croner::Cron>().map_err(|why| Some(why.to_string()));
        Ok(Self(Here::deserialize(deserializer)?.parse("a cron expression", parse)))
    }
}

text_schema!(Cron, "cron");

impl<'de> Deserialize<'de> for Schedule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let (written, sure) = here.watching(Here::nested::<WrittenSchedule, D::Error>);
        let WrittenSchedule { every, cron } = written?;
        let mistake = match (every, cron) {
            (Some(every), None) if !every.is_zero() => return Ok(Self::Every(*every)),
            (None, Some(Cron(Some(cron)))) => return Ok(Self::Cron(Box::new(cron))),
            (None, Some(Cron(None))) => None,
            (Some(_), None) => Some((Code::BadValue, "`every` must be longer than 0")),
            (Some(_), Some(_)) => Some((Code::BadValue, "give `every` or `cron`, not both")),
            (None, None) => Some((Code::MissingKey, "`schedule` needs `every` or `cron`")),
        };
        if let Some((code, message)) = mistake.filter(|_| sure) {
            here.report(Diagnostic::error(code, message));
        }
        Ok(Self::Every(std::time::Duration::from_secs(1)))
    }
}

/// How a transient error, such as a refused connection, is retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retry {
    /// The number of attempts before a FlowFile goes to `failure`. By default there is no limit.
    pub attempts: Option<u32>,
    /// The wait after the first attempt. The wait doubles after each further attempt.
    pub backoff: Duration,
    /// The longest wait.
    pub max_backoff: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        let backoff = Duration::from_millis(100);
        let max_backoff = Duration::from_millis(30_000);
        Self { attempts: None, backoff, max_backoff }
    }
}

/// How much a queue may hold before the processor that feeds it is paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BackPressure {
    /// The number of FlowFiles.
    pub count: NonZeroU64,
    /// The size of their content.
    pub size: Size,
}

impl Default for BackPressure {
    fn default() -> Self {
        Self { count: const { NonZeroU64::new(10_000).expect("not zero") }, size: Size(1 << 30) }
    }
}

/// A setting that is written as a word or as a map.
#[derive(Debug, JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum WordOr<W, M> {
    Word(W),
    Map(M),
}

impl<'de, W: DeserializeOwned, M: DeserializeOwned> Deserialize<'de> for WordOr<W, M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        match here.node.kind {
            Kind::Map(_) => here.nested().map(Self::Map),
            _ => here.or_else("a map").nested().map(Self::Word),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NoLimit {
    /// The queue has no limit.
    None,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PlainOrder {
    /// First in, first out.
    Fifo,
    /// The FlowFile whose lineage began first.
    Oldest,
    /// The FlowFile whose lineage began last.
    Newest,
}

/// By an attribute, compared by its type. Ties are first in, first out.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AttributeOrder {
    /// The attribute. A FlowFile that lacks it goes last.
    pub attribute: Name,
    /// Whether the greatest goes first.
    #[serde(default)]
    pub descending: bool,
}
