//! The value of a parameter that is a list or a map.

use std::rc::Rc;

use super::{ParameterType, Value, references};
use crate::flow::read::{Context, Here};
use crate::flow::yaml::{self, Kind, MAX_DEPTH, Node};
use crate::flow::{Code, Diagnostic, Name, Severity, SourceFile};

/// What each value counts for besides its text, in bytes.
const BYTES_OF_A_VALUE: usize = 8;

pub(crate) struct Tree {
    /// It is read where it is written, so in a `with` it can name the parameters of that flow.
    pub value: Here,
    /// Its size and depth, with the lists and maps that it names.
    pub bytes: usize,
    depth: usize,
}

impl Tree {
    /// `None`, after a finding, unless `value` is of the `kind` that the parameter `name` has.
    pub(super) fn of(value: &Here, kind: ParameterType, name: &Name) -> Option<Self> {
        if !is_of_kind(&value.node, kind) {
            value.wrong_shape(&format!("a {kind}"));
            return None;
        }
        let (bytes, depth) = weigh(&value.node, &value.cx);
        if depth > MAX_DEPTH {
            let message = format!("the value of `{name}` is nested more than {MAX_DEPTH} deep");
            value.report(Diagnostic::error(Code::TooLarge, message));
            return None;
        }
        value.cx.has_room_for(bytes, &|| value.node.span).then(|| Self {
            value: value.clone(),
            bytes,
            depth,
        })
    }

    /// Reads YAML that is in no file. Findings about its parts point at the parameter's `name`.
    pub(super) fn parse(
        text: &str,
        kind: ParameterType,
        name: &Name,
        cx: Rc<Context>,
    ) -> Option<Self> {
        let mut findings = Vec::new();
        let node = yaml::parse(&SourceFile::new("", text), &mut findings)?;
        if !is_of_kind(&node, kind) || findings.iter().any(|it| it.severity == Severity::Error) {
            return None;
        }
        Self::of(&Here::root(node.moved(&|_| name.span()), cx).literal(), kind, name)
    }
}

fn is_of_kind(node: &Node, kind: ParameterType) -> bool {
    matches!(
        (&node.kind, kind),
        (Kind::List(_), ParameterType::List) | (Kind::Map(_), ParameterType::Map)
    )
}

/// The loader has bounded the depth of the tree.
fn weigh(node: &Node, cx: &Context) -> (usize, usize) {
    let text = node.text().unwrap_or_default();
    let named =
        references(text).filter_map(|(_, name)| match &cx.parameters.get()?.get(name)?.value {
            Value::Tree(tree) => Some((tree.bytes, tree.depth)),
            _ => None,
        });
    let below = node.children().into_iter().map(|child| weigh(child, cx));
    let mut total = (BYTES_OF_A_VALUE + text.len(), 0);
    for (bytes, depth) in named.chain(below.map(|(bytes, depth)| (bytes, depth + 1))) {
        total = (total.0.saturating_add(bytes), total.1.max(depth));
    }
    total
}
