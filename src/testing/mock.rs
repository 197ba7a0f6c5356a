//! The stand-in for a processor that calls out. It gives the replies that the test lists.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::definition::Reply;
use super::given;
use super::stand_ins::DrySink;
use super::suite::bad_value;
use crate::flow::read::Context;
use crate::flow::words::{listed, quoted};
use crate::flow::{Name, Spanned};
use crate::model::Attributes;
use crate::processor::{
    Effect, Error, Gives, Item, NextReply, Relationship, Result, Route, Spec, Transform,
};

pub(super) struct Mock {
    dry: DrySink,
    replies: Vec<MockReply>,
    calls: AtomicUsize,
}

struct MockReply {
    attributes: Attributes,
    content: Vec<u8>,
    error: Option<String>,
}

impl Mock {
    /// For a processor that the test lists no reply for.
    pub fn silent(spec: &Spec) -> Self {
        Self { dry: DrySink(spec.clone()), replies: Vec::new(), calls: AtomicUsize::new(0) }
    }

    /// Reports each reply that the processor `name` could not really give.
    pub fn read(name: &Name, spec: &Spec, replies: &[Spanned<Reply>], cx: &Context) -> Arc<Self> {
        let answer = |reply: &Spanned<Reply>| {
            let Reply { attributes, content, json, file, error } = &**reply;
            let declared = &spec.relationships[route(spec, error.is_some()).0];
            let content = given::bytes(reply, (content, json, file), cx);
            if content.is_some() && matches!(declared.gives, Gives::Same) {
                let message = format!("`{name}.{}` keeps the content that came in", declared.name);
                cx.report(bad_value(message, reply));
            }
            attributes.iter().for_each(|attribute| check(declared, attribute, cx));
            MockReply {
                attributes: attributes.iter().map(|(a, b)| (a.as_str(), b.as_str())).collect(),
                content: content.unwrap_or_default(),
                error: error.clone(),
            }
        };
        Arc::new(Self { replies: replies.iter().map(answer).collect(), ..Self::silent(spec) })
    }

    /// The replies, for a processor that takes them itself.
    pub fn contents(self: Arc<Self>) -> NextReply {
        Arc::new(move || match self.next()? {
            MockReply { error: Some(error), .. } => Err(Error::bad_data(error)),
            MockReply { content, .. } => Ok(content.clone()),
        })
    }

    fn next(&self) -> Result<&MockReply> {
        let call = self.calls.fetch_add(1, Ordering::Relaxed);
        let used_up = || format!("`mock` has no reply left for call {}; add a reply", call + 1);
        self.replies.get(call).ok_or_else(|| Error::BadData(used_up()))
    }
}

fn route(spec: &Spec, fails: bool) -> Route {
    spec.relationship(Relationship::FAILURE).filter(|_| fails).map_or(Route::SUCCESS, Route)
}

fn check(declared: &Relationship, (name, value): (&Name, &Name), cx: &Context) {
    let set = declared.effects.iter().filter_map(|effect| match effect {
        Effect::Set(name, ty) | Effect::MaySet(name, ty) => Some((name, ty)),
        _ => None,
    });
    match set.clone().find(|(known, _)| *known == name) {
        Some((_, ty)) if ty.admits(value) => {}
        Some((_, ty)) => {
            let message = format!("`{name}` must be of type `{ty}`, not {}", quoted(value));
            cx.report(bad_value(message, value));
        }
        None => {
            let message = format!("this reply cannot set {}", quoted(name));
            let help = format!("the reply can set {}", listed(set.map(|(name, _)| name), "and"));
            cx.report(bad_value(message, name).help(help));
        }
    }
}

impl Transform for Mock {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        self.dry.apply(item)?;
        let reply = self.next()?;
        let spec = &self.dry.0;
        let route = route(spec, reply.error.is_some());
        let original = spec.relationship(Relationship::ORIGINAL).map(Route);
        if let Some(original) = original.filter(|it| reply.error.is_none() && !item.drops(*it)) {
            item.emit_clone(original)?;
        }
        if let Some(error) = &reply.error {
            **item = item.input().clone();
            item.blame(error);
        } else if !matches!(spec.relationships[route.0].gives, Gives::Same) {
            let content = item.write(&reply.content)?;
            item.set_content(content);
        }
        reply.attributes.iter().for_each(|(name, value)| item.set(name, value));
        Ok(route)
    }
}
