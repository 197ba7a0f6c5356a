//! Hashes that tell one version of a flow, or of a processor, from another.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::Definition;
use super::parameters::{Origin, Parameter, ParameterType, Value, references};
use super::read::{Context, Here};
use super::yaml::{Kind, Node};
use crate::model::AttrType;

/// Tells whether a processor changed between two loads of a flow. Secrets count, so it can be
/// compared but neither shown nor stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub(crate) fn of(text: &str) -> Self {
        Self(Sha256::digest(text).into())
    }

    /// The fingerprint of what follows from this and from `more`.
    pub(crate) fn and(self, more: &str) -> Self {
        Self(Sha256::new().chain_update(self.0).chain_update(more).finalize().into())
    }
}

impl Definition {
    /// The SHA-256 of the values of the flow, of its parameters and of its sub-flows. Comments,
    /// layout, anchors and secrets make no difference. Call it once every processor's properties
    /// have been read, since that is what marks the secrets.
    pub fn hash(&self) -> [u8; 32] {
        let cx = &*self.root.cx;
        let mut hasher = Hasher { digest: Sha256::new(), is_fingerprint: false };
        for (key, value) in self.root.literal().entries() {
            if key.as_str() != "parameters" {
                hasher.text(b'k', &key);
                hasher.node(&value.node, cx);
            }
        }
        for (name, parameter) in cx.parameters.get().into_iter().flatten() {
            match &parameter.value {
                Value::Given { text, .. } if parameter.kind != ParameterType::Secret => {
                    hasher.text(b'p', name);
                    hasher.text(b't', &parameter.kind.attr_type().to_string());
                    hasher.text(b'v', text);
                }
                Value::Tree(tree) => {
                    hasher.text(b'p', name);
                    hasher.node(&tree.value.node, &tree.value.cx);
                }
                _ => {}
            }
        }
        for (name, instance) in &self.instances {
            hasher.text(b'u', name);
            hasher.digest.update(instance.hash());
        }
        hasher.digest.finalize().into()
    }
}

impl Here {
    /// Of all that is written in a processor or a service but `description` and `was`, with the
    /// parameters, services and files that it uses. Call it once its properties have been read.
    pub fn fingerprint(&self) -> Fingerprint {
        let mut hasher = Hasher { digest: Sha256::new(), is_fingerprint: true };
        hasher.text(
            if self.cx.lenient.get() { b'L' } else { b'S' },
            &self.cx.folder.to_string_lossy(),
        );
        let mut entries = self.literal().entries();
        entries.retain(|(key, _)| !["description", "was"].contains(&key.as_str()));
        entries.sort_by(|(a, _), (b, _)| a.as_str().cmp(b));
        for (key, value) in entries {
            hasher.text(b'k', &key);
            hasher.node(&value.node, &self.cx);
        }
        Fingerprint(hasher.digest.finalize().into())
    }

    /// Notes that this value stands for what is in a file too, or would if it could be read. The
    /// file is then watched, and a change to it is a change to the flow and to this processor.
    pub fn depends_on(&self, file: PathBuf, content: &[u8]) {
        self.cx.source.referred.lock().push(file);
        let mut files = self.cx.flow.files.borrow_mut();
        let hashes = files.entry(self.node.span).or_default();
        hashes.push(Sha256::digest(content).into());
        hashes.sort_unstable();
    }
}

struct Hasher {
    digest: Sha256,
    /// Whether secrets count, and also each parameter and service wherever a scalar names it.
    is_fingerprint: bool,
}

impl Hasher {
    /// A tag and a length come before everything, so no two trees give the same bytes.
    fn head(&mut self, tag: u8, length: usize) {
        self.digest.update([tag]);
        self.digest.update((length as u64).to_le_bytes());
    }

    fn text(&mut self, tag: u8, text: &str) {
        self.head(tag, text.len());
        self.digest.update(text);
    }

    /// The loader has bounded the depth of the tree.
    fn node(&mut self, node: &Node, cx: &Context) {
        for file in cx.flow.files.borrow().get(&node.span).into_iter().flatten() {
            self.head(b'f', file.len());
            self.digest.update(file);
        }
        match &node.kind {
            Kind::Scalar { .. }
                if !self.is_fingerprint && cx.flow.secrets.borrow().contains(&node.span) =>
            {
                self.head(b'?', 0);
            }
            Kind::Scalar { text, plain } => {
                // Quotes matter only where they turn a number or a boolean into a string.
                let typed =
                    *plain && (AttrType::Decimal.admits(text) || AttrType::Bool.admits(text));
                self.text(if typed { b'n' } else { b's' }, text);
                if self.is_fingerprint {
                    let service = cx.flow.service_uses.borrow().get(&node.span).copied();
                    self.digest.update(service.map_or([0; 32], |it| it.0));
                    let named = references(text).filter_map(|(_, it)| cx.parameters.get()?.get(it));
                    named.for_each(|parameter| self.parameter(parameter));
                }
            }
            Kind::List(items) => {
                self.head(b'l', items.len());
                items.iter().for_each(|item| self.node(item, cx));
            }
            Kind::Map(entries) => {
                self.head(b'm', entries.len());
                for (key, value) in entries {
                    self.text(b'k', key.text().unwrap_or_default());
                    self.node(value, cx);
                }
            }
            Kind::Broken => self.head(b'?', 0),
        }
    }

    fn parameter(&mut self, parameter: &Parameter) {
        self.head(b't', parameter.kind as usize);
        match &parameter.value {
            Value::Given { text, origin } => {
                self.text(if matches!(origin, Origin::Outside) { b'o' } else { b'v' }, text);
                if let Origin::Written(value) = origin {
                    self.digest.update(value.folder().as_os_str().as_bytes());
                }
            }
            Value::Tree(tree) => {
                self.digest.update(tree.value.cx.folder.as_os_str().as_bytes());
                self.node(&tree.value.node, &tree.value.cx);
            }
            Value::Unset | Value::Broken => {}
        }
    }
}
