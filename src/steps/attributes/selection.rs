//! Chooses among all of a FlowFile's attributes, by their names.

use std::borrow::Cow;

use crate::flow::Pattern;
use crate::model::FlowFile;

/// The attributes whose names have `matching`, if it is given, and lack `except`.
pub(crate) fn selected<'a>(
    flowfile: &'a FlowFile,
    matching: Option<&'a Pattern>,
    except: Option<&'a Pattern>,
) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> {
    flowfile.all_attributes().filter(move |(name, _)| {
        matching.is_none_or(|it| it.regex().is_match(name))
            && !except.is_some_and(|it| it.regex().is_match(name))
    })
}
