//! The names of headers in a flow, and headers as attributes.

use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use indexmap::IndexMap;

use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Name};
use crate::model::{AttrType, FlowFile};
use crate::processor::{Effect, Error, Result};

pub(super) const MIME_TYPE: &str = "mime.type";

/// Under the name of each attribute, the header to take it from.
pub(super) type Chosen = IndexMap<Name, Name>;

/// A finding for each of `names` that no header can have.
pub(super) fn mistakes<'a>(names: impl IntoIterator<Item = &'a Name>) -> Vec<Diagnostic> {
    let is_bad = |name: &&Name| name.sure().is_some_and(|it| HeaderName::try_from(it).is_err());
    let finding = |name: &Name| {
        let message = format!("{} cannot be the name of a header", quoted(name));
        Diagnostic::error(Code::BadValue, message).at(name.span())
    };
    names.into_iter().filter(is_bad).map(finding).collect()
}

/// `text` as the value of the header `name`. No text can end the header and start another.
pub(super) fn value(name: &str, text: &str) -> Result<HeaderValue> {
    let unfit =
        || format!("the header `{name}` would hold a line end or another control character");
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| Error::BadData(unfit()))
}

/// The text of a header. Where it comes several times, the values are joined by commas.
pub(super) fn text(headers: &HeaderMap, name: &str) -> Option<String> {
    let values =
        headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes()).into());
    values.reduce(|all: String, next| all + ", " + &next)
}

pub(super) fn may_set<'a>(names: impl IntoIterator<Item = &'a Name>) -> Vec<Effect> {
    names.into_iter().map(|name| Effect::MaySet(name.clone(), AttrType::String)).collect()
}

/// Declares what [`copy`] does. Copying comes first, so a chosen name cannot replace an attribute
/// that the processor sets.
pub(super) fn effects(chosen: &Chosen, has_body: bool) -> Vec<Effect> {
    may_set(has_body.then(|| Name::from(MIME_TYPE)).iter().chain(chosen.keys()))
}

/// Sets the `chosen` attributes, and `mime.type` if the content is the body. An attribute whose
/// header is missing is removed.
pub(super) fn copy(
    headers: &HeaderMap,
    chosen: &Chosen,
    has_body: bool,
    flowfile: &mut FlowFile,
    clean: impl Fn(String) -> String,
) {
    let chosen = chosen.iter().map(|(attribute, header)| (attribute.as_str(), header.as_str()));
    let mime_type = has_body.then_some((MIME_TYPE, "content-type"));
    for (attribute, header) in mime_type.into_iter().chain(chosen) {
        match text(headers, header) {
            Some(value) => flowfile.set(attribute, &clean(value)),
            None => flowfile.remove(attribute),
        }
    }
}
