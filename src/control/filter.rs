//! Selects FlowFiles by id and by condition.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};

use super::Filter;
use crate::expr::{Context, Mode, Parameter, Template};
use crate::model::FlowFile;
use crate::store::Ranges;

/// A [`Filter`], compiled.
pub(super) struct Matcher {
    numbers: Ranges,
    uuids: BTreeSet<uuid::Uuid>,
    condition: Option<Template>,
    pub now: i64,
}

impl Matcher {
    pub fn new(filter: &Filter) -> Result<Self> {
        let mut numbers = Ranges::default();
        let mut uuids = BTreeSet::new();
        for id in &filter.ids {
            let (first, last) = id.split_once('-').unwrap_or((id, id));
            match (first.parse(), last.parse::<u64>(), id.parse()) {
                (.., Ok(uuid)) => uuids.insert(uuid),
                (Ok(first), Ok(last), _) if first <= last => {
                    numbers.add(first..last.saturating_add(1))
                }
                _ => bail!("{id:?} is neither the number nor the UUID of a FlowFile"),
            };
        }
        let condition = filter.condition.as_deref().map(compile).transpose()?;
        Ok(Self { numbers, uuids, condition, now: jiff::Timestamp::now().as_millisecond() })
    }

    /// A FlowFile for which the condition cannot be evaluated does not match.
    pub fn matches(&self, flowfile: &FlowFile) -> bool {
        let context = Context::new(flowfile, self.now, Mode::Lenient);
        let is_named =
            || self.numbers.contains(flowfile.id().0) || self.uuids.contains(&flowfile.uuid());
        (self.numbers.is_empty() && self.uuids.is_empty() || is_named())
            && self.condition.as_ref().is_none_or(|it| it.eval_bool(&context).unwrap_or(false))
    }
}

fn compile(condition: &str) -> Result<Template> {
    let template = Template::parse_as(condition, 0, &|_| Parameter::Unknown, Mode::Lenient)
        .map_err(|error| anyhow!("in the condition: {}", error.message))?;
    let example = r#"'${filename:endsWith(".csv")}'"#;
    ensure!(
        template.is_single_expression(),
        "the condition must be one expression, such as {example}"
    );
    Ok(template)
}
