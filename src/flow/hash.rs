//! Hashes that tell one version of a flow, or of a processor, from another.

use std::path::PathBuf;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::parameters::{Parameter, ParameterType, Value, references};
use super::read::Here;
use super::yaml::{Kind, Node};
use super::{Definition, Name, Span};
use crate::model::AttrType;

/// Tells whether a processor changed between two loads of a flow. Secrets count, so it can be
/// compared but neither shown nor stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// The fingerprint of what follows from this and from `more`.
    pub(crate) fn and(self, more: &str) -> Self {
        Self(Sha256::new().chain_update(self.0).chain_update(more).finalize().into())
    }
}

impl Definition {
    /// The SHA-256 of the flow's values and of its parameters' values. Comments, layout, anchors
    /// and secrets make no difference. Call it once every processor's properties have been read,
    /// since that is what marks the secrets.
    pub fn hash(&self) -> [u8; 32] {
        let secrets = &*self.root.cx.secrets.borrow();
        let files = &*self.root.cx.files.borrow();
        let digest = Sha256::new();
        let services = &HashMap::default();
        let mut hasher = Hasher { digest, secrets, files, parameters: None, services };
        for (key, value) in self.root.entries() {
            if key.as_str() != "parameters" {
                hasher.text(b'k', &key);
                hasher.node(&value.node);
            }
        }
        for (name, parameter) in self.root.cx.parameters.get().into_iter().flatten() {
            if let Value::Given { text, .. } = &parameter.value
                && parameter.kind != ParameterType::Secret
            {
                hasher.text(b'p', name);
                hasher.text(b't', &parameter.kind.attr_type().to_string());
                hasher.text(b'v', text);
            }
        }
        hasher.digest.finalize().into()
    }

    /// A fingerprint of each processor, in order: of all that is written in it but `description`
    /// and `was`, with the parameters and services that it uses.
    pub(crate) fn fingerprints(&self) -> Vec<Fingerprint> {
        let fingerprint = |(_, processor): (Name, Here)| {
            let mut entries = processor.entries();
            entries.retain(|(key, _)| !["description", "was"].contains(&key.as_str()));
            entries.sort_by(|(a, _), (b, _)| a.as_str().cmp(b));
            self.fingerprint(|hasher| {
                for (key, value) in entries {
                    hasher.text(b'k', &key);
                    hasher.node(&value.node);
                }
            })
        };
        self.root.get("processors").iter().flat_map(Here::entries).map(fingerprint).collect()
    }

    /// The same for the `properties` of a service.
    pub(crate) fn fingerprint_of_service(&self, properties: &Node) -> Fingerprint {
        self.fingerprint(|hasher| hasher.node(properties))
    }

    fn fingerprint(&self, feed: impl FnOnce(&mut Hasher)) -> Fingerprint {
        let cx = &self.root.cx;
        let secrets = &HashSet::default();
        let digest = Sha256::new();
        let files = &*cx.files.borrow();
        let parameters = cx.parameters.get();
        let services = &cx.services.borrow().uses;
        let mut hasher = Hasher { digest, secrets, files, parameters, services };
        hasher.text(if cx.lenient.get() { b'L' } else { b'S' }, &cx.folder.to_string_lossy());
        feed(&mut hasher);
        Fingerprint(hasher.digest.finalize().into())
    }
}

impl Here {
    /// Notes that this value stands for what is in a file too, or would if it could be read. The
    /// file is then watched, and a change to it is a change to the flow and to this processor.
    pub fn depends_on(&self, file: PathBuf, content: &[u8]) {
        self.cx.source.referred.lock().push(file);
        let mut files = self.cx.files.borrow_mut();
        let hashes = files.entry(self.node.span).or_default();
        hashes.push(Sha256::digest(content).into());
        hashes.sort_unstable();
    }
}

struct Hasher<'a> {
    digest: Sha256,
    secrets: &'a HashSet<Span>,
    files: &'a HashMap<Span, Vec<[u8; 32]>>,
    /// The values to take in wherever a scalar names one.
    parameters: Option<&'a IndexMap<String, Parameter>>,
    /// The same for services.
    services: &'a HashMap<Span, Rc<Node>>,
}

impl Hasher<'_> {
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
    fn node(&mut self, node: &Node) {
        for file in self.files.get(&node.span).into_iter().flatten() {
            self.head(b'f', file.len());
            self.digest.update(file);
        }
        if let Some(service) = self.services.get(&node.span) {
            // Services that name each other must not be followed for ever.
            let mut inner =
                Hasher { digest: Sha256::new(), services: &HashMap::default(), ..*self };
            inner.node(service);
            self.digest.update(inner.digest.finalize());
        }
        match &node.kind {
            Kind::Scalar { .. } if self.secrets.contains(&node.span) => self.head(b'?', 0),
            Kind::Scalar { text, plain } => {
                // Quotes matter only where they turn a number or a boolean into a string.
                let typed =
                    *plain && (AttrType::Decimal.admits(text) || AttrType::Bool.admits(text));
                self.text(if typed { b'n' } else { b's' }, text);
                for (_, name) in references(text) {
                    if let Some(parameter) = self.parameters.and_then(|all| all.get(name))
                        && let Value::Given { text, outside } = &parameter.value
                    {
                        self.head(b't', parameter.kind as usize);
                        self.text(if *outside { b'o' } else { b'v' }, text);
                    }
                }
            }
            Kind::List(items) => {
                self.head(b'l', items.len());
                items.iter().for_each(|item| self.node(item));
            }
            Kind::Map(entries) => {
                self.head(b'm', entries.len());
                for (key, value) in entries {
                    self.text(b'k', key.text().unwrap_or_default());
                    self.node(value);
                }
            }
            Kind::Broken => self.head(b'?', 0),
        }
    }
}
