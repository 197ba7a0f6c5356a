//! What each step and wire needs of the attributes, and where the flow says so.

use std::ops::Range;

use super::facts::Facts;
use super::graph::Step;
use crate::expr::TypeError;
use crate::flow::types::Attributes;
use crate::flow::{Name, Template};
use crate::model::AttrType;
use crate::processor::{Input, Spec};

pub(super) struct Need<'a> {
    pub name: String,
    pub ty: AttrType,
    pub presence: Presence,
    pub place: Usage<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Presence {
    /// It must be there.
    Always,
    /// It may be absent, but something must be able to set it.
    Sometimes,
    /// A guard allows for its absence. If nothing can set it, that is worth a warning.
    Guarded,
    /// It is declared with `?`.
    Optional,
}

pub(super) enum Usage<'a> {
    /// These bytes of a template.
    Read(&'a Template, Range<usize>),
    /// A name in `requires`, a type or a property. It has no span if the processor chose it.
    Named(&'a Name),
}

impl<'a> Need<'a> {
    pub fn named(name: &'a Name, ty: &AttrType, presence: Presence) -> Self {
        Self { name: name.to_string(), ty: ty.clone(), presence, place: Usage::Named(name) }
    }

    /// Whether an expression reads the attribute.
    pub fn is_read(&self) -> bool {
        matches!(self.place, Usage::Read(..))
    }
}

/// The needs in `requires`, or in a type.
pub(super) fn declared(attributes: &Attributes) -> impl Iterator<Item = Need<'_>> {
    attributes.iter().filter_map(|(name, typed)| {
        let presence = if typed.sure()?.optional { Presence::Optional } else { Presence::Always };
        Some(Need::named(name, &typed.ty, presence))
    })
}

/// A step's needs at the input that has this `spec`, and the type errors that lie within its expressions.
pub(super) fn of_step<'a>(
    step: &'a Step,
    spec: Option<&'a Spec>,
    facts: &Facts,
) -> (Vec<Need<'a>>, Vec<(&'a Template, TypeError)>) {
    let mut needs = Vec::new();
    let mut errors = Vec::new();
    if !step.is_source() {
        needs.extend(declared(&step.written.requires));
    }
    for input in spec.iter().flat_map(|spec| &spec.inputs) {
        match input {
            Input::Required(name, _) | Input::Optional(name) if name.sure().is_none() => {}
            Input::Required(name, ty) => needs.push(Need::named(name, ty, Presence::Always)),
            Input::Optional(name) => {
                needs.push(Need::named(name, &AttrType::String, Presence::Sometimes));
            }
            Input::Template { template, given } => {
                let typing = facts.typing(template);
                errors.extend(typing.errors.into_iter().map(|error| (template, error)));
                for read in typing.reads {
                    let is_guarded = !read.required || given.contains(&read.name);
                    // In a step that was not fully read, the unread part may be the guard.
                    let unguarded = if step.is_sure_of_attributes {
                        Presence::Always
                    } else {
                        Presence::Sometimes
                    };
                    let presence = if is_guarded { Presence::Guarded } else { unguarded };
                    let place = Usage::Read(template, read.range);
                    needs.push(Need { name: read.name, ty: read.needs, presence, place });
                }
            }
        }
    }
    // An attribute gets one finding at a step, so its strongest need goes first.
    needs.sort_by_key(|need| need.presence);
    (needs, errors)
}
