//! `transform(flowfile)`: one call for each FlowFile.

use std::io::Write;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::pool::Pool;
use super::stream::{self, Answer, Answers, Feed};
use crate::flow::words::quoted;
use crate::model::{COMPUTED_ATTRIBUTES, FlowFile};
use crate::processor::conform::FOR_THE_ENGINE;
use crate::processor::requests::TOKEN;
use crate::processor::{Batch, Error, Item, Requirement, Result, Route};
use crate::store::Bytes;

/// The new value of each attribute that changed, and the size of the content if that changed.
type Changes = (IndexMap<String, Option<Box<RawValue>>>, Option<usize>);

pub(super) fn run(pool: &Pool, batch: &mut Batch) -> Result<()> {
    let mut inputs = Vec::new();
    for at in 0..batch.len() {
        let item = batch.item(at);
        inputs.push((item.input(), item.read()));
    }
    let context: Arc<str> = "null".into();
    let produce = |(flowfile, content): (&FlowFile, Result<Bytes>), feed: &mut Feed<_>| {
        if let Ok(content) = &content {
            feed.call(&context, content, |out| {
                // Writing to a `Vec` cannot fail.
                _ = write!(out, "[{},{}]", attributes_json(flowfile), content.len());
            });
        }
        feed.note(content.map(drop), 0)
    };
    stream::run(pool, batch, inputs, produce, apply)
}

/// The attributes that a script sees, as a JSON object.
pub(super) fn attributes_json(flowfile: &FlowFile) -> String {
    let shown = flowfile.all_attributes().filter(|(name, _)| !is_hidden(name));
    serde_json::to_string(&IndexMap::<_, _>::from_iter(shown)).expect("all the keys are text")
}

fn is_hidden(name: &str) -> bool {
    name == TOKEN || FOR_THE_ENGINE.contains(&name)
}

/// The note says whether the content could be read.
fn apply(item: &mut Item, answers: &mut Answers<Result<()>>) -> Result<Route> {
    answers.note()??;
    let (attributes, size): Changes = match answers.answer()?.0 {
        Answer::Returned(line) => serde_json::from_str(line).map_err(Error::try_again)?,
        Answer::Failed(reason) | Answer::Lost(reason) => return Err(Error::BadData(reason)),
    };
    if let Some(size) = size {
        let content = item.write(answers.data(size))?;
        item.set_content(content);
    }
    for (name, value) in attributes {
        let Some(value) = value else {
            item.remove(&name);
            continue;
        };
        // Any value but a string becomes its JSON.
        let value: String =
            serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into());
        let is_reserved =
            name == "uuid" || COMPUTED_ATTRIBUTES.contains(&&*name) || is_hidden(&name);
        if name.is_empty() || is_reserved && item.get(&name).as_deref() != Some(&value) {
            return Err(Error::BadData(format!(
                "a script cannot set the attribute {}",
                quoted(&name)
            )));
        }
        item.set(&name, &value);
    }
    if let Some(needed) = &item.wiring.spec.relationships[Route::SUCCESS.0].held
        && let Some(unmet) = Requirement::first_unmet(needed, item)
    {
        return Err(Error::BadData(format!(
            "after the script, {unmet}, but a later step relies on it"
        )));
    }
    Ok(Route::SUCCESS)
}
