//! What the reading of a flow shares: its findings, and the names that each of its files declares.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::flow::parameters::Parameter;
use crate::flow::services::Declared;
use crate::flow::words::closest;
use crate::flow::{Code, Diagnostic, Fingerprint, Mode, Name, Severity, Source, Span};

/// The most findings that are shown for one flow.
pub(crate) const MAX_FINDINGS: usize = 200;

/// How much text parameters may add to one flow, in bytes.
const MAX_FILLED_BYTES: usize = 64 << 20;

/// The reading of one file. A sub-flow has a context for each of its instances.
pub(crate) struct Context {
    pub source: Arc<Source>,
    pub flow: Rc<Shared>,
    /// What stands before the names of its steps: nothing, or an instance's full name and a `/`.
    pub prefix: String,
    /// The absolute path of the folder that holds the file.
    pub folder: PathBuf,
    pub parameters: OnceCell<IndexMap<String, Parameter>>,
    pub services: RefCell<IndexMap<Name, Declared>>,
    pub lenient: Cell<bool>,
    /// How many templates the current processor has, which numbers their random draws.
    pub templates: Cell<u64>,
}

/// What a flow shares with its sub-flows.
#[derive(Default)]
pub(crate) struct Shared {
    /// The absolute path of the folder that holds the flow's own file.
    pub folder: PathBuf,
    /// Whether that file is a sub-flow, which is checked alone.
    pub is_sub_flow: Cell<bool>,
    /// What the flow is loaded for.
    pub mode: Cell<Mode>,
    /// Whether it is a stored version, which will not run.
    pub is_stored: Cell<bool>,
    /// Whether some service is named by a parameter that has no value yet.
    pub names_any_service: Cell<bool>,
    /// The names in the file of `--params`.
    pub given: RefCell<Vec<Name>>,
    /// The values that were read as secrets.
    pub secrets: RefCell<HashSet<Span>>,
    /// The hashes of the files that were read for each value.
    pub files: RefCell<HashMap<Span, Vec<[u8; 32]>>>,
    /// For each place that names a service, the fingerprint of that service.
    pub service_uses: RefCell<HashMap<Span, Fingerprint>>,
    /// Errors and warnings.
    findings: RefCell<Vec<Diagnostic>>,
    /// What could not be checked.
    notes: RefCell<Vec<Diagnostic>>,
    guesses: Cell<usize>,
    /// How many of those can change only what is known of the content.
    guesses_of_content: Cell<usize>,
    /// Bytes that parameters have added to values.
    filled: Cell<usize>,
}

impl Context {
    pub fn new(source: Arc<Source>, findings: Vec<Diagnostic>) -> Self {
        let folder = folder_of(source.path());
        let flow =
            Shared { folder: folder.clone(), findings: findings.into(), ..Shared::default() };
        Self {
            source,
            flow: flow.into(),
            prefix: String::new(),
            folder,
            parameters: OnceCell::new(),
            services: RefCell::default(),
            lenient: Cell::new(false),
            templates: Cell::new(0),
        }
    }

    /// The context of another file of the same flow.
    pub fn of_file(&self, path: &Path, prefix: String) -> Rc<Self> {
        self.sibling(folder_of(path), prefix)
    }

    /// A context that declares nothing, for the value of one of this context's parameters. Were
    /// the value to keep this context, neither would ever be freed.
    pub fn apart(&self, folder: Option<&Path>) -> Rc<Self> {
        let folder = folder.and_then(|it| std::path::absolute(it).ok());
        self.sibling(folder.unwrap_or(self.folder.clone()), self.prefix.clone())
    }

    fn sibling(&self, folder: PathBuf, prefix: String) -> Rc<Self> {
        Rc::new(Self {
            source: Arc::clone(&self.source),
            flow: Rc::clone(&self.flow),
            prefix,
            folder,
            parameters: OnceCell::new(),
            services: RefCell::default(),
            lenient: self.lenient.clone(),
            templates: Cell::new(0),
        })
    }

    pub fn report(&self, finding: Diagnostic) {
        let Shared { notes, findings, .. } = &*self.flow;
        let list = if finding.severity == Severity::Note { notes } else { findings };
        list.borrow_mut().push(finding);
    }

    /// Gives the finding about the unknown key at `key` a better help. Tells whether there is one.
    pub fn explain_stray(&self, key: Span, help: &str) -> bool {
        let mut findings = self.flow.findings.borrow_mut();
        let shown = findings.iter_mut().take(MAX_FINDINGS);
        let ours = shown.filter(|it| it.code == Code::UnknownKey && it.span == Some(key));
        ours.map(|finding| finding.help = Some(help.into())).count() > 0
    }

    /// Where the errors so far are, in order.
    pub fn error_spans(&self) -> Vec<Span> {
        let findings = self.flow.findings.borrow();
        let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
        let mut spans: Vec<_> = errors.map(|it| it.span.unwrap_or_default()).collect();
        spans.sort_unstable();
        spans
    }

    /// Runs `read`, and forgets its findings if `mute` is set.
    pub fn muted<T>(&self, mute: bool, read: impl FnOnce() -> T) -> T {
        let before = self.count();
        let value = read();
        if mute {
            self.flow.findings.borrow_mut().truncate(before);
        }
        value
    }

    /// Puts `causes` in the place of all the findings so far in the file that has this number.
    pub fn explain_file(&self, file: usize, causes: Vec<Diagnostic>) {
        let mut findings = self.flow.findings.borrow_mut();
        findings.retain(|finding| finding.span.unwrap_or_default().file != file);
        findings.extend(causes);
    }

    /// How many errors and warnings there are so far.
    pub fn count(&self) -> usize {
        self.flow.findings.borrow().len()
    }

    /// Whether there are so many findings that further ones are not worth any effort.
    pub fn is_full(&self) -> bool {
        self.count() >= MAX_FINDINGS
    }

    /// The same, where notes count too.
    pub fn is_crowded(&self) -> bool {
        self.is_full() || self.flow.notes.borrow().len() >= MAX_FINDINGS
    }

    /// The candidate that `typed` is probably a typo for. The search is skipped once the list of
    /// findings is full.
    pub fn likely<'a>(&self, typed: &str, all: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        if self.is_full() { None } else { closest(typed, all) }
    }

    pub fn take_findings(&self) -> Vec<Diagnostic> {
        self.flow.findings.take().into_iter().chain(self.flow.notes.take()).collect()
    }

    /// Notes that a stand-in may change what is being read in a way that matters.
    pub fn guess(&self) {
        self.flow.guesses.set(self.guesses() + 1);
    }

    /// Runs `read`, whose guesses can change what is known of the content, and nothing else.
    pub fn about_content<T>(&self, read: impl FnOnce() -> T) -> T {
        let others = self.guesses_of_attributes();
        let value = read();
        self.flow.guesses_of_content.set(self.guesses() - others);
        value
    }

    pub fn guesses_of_attributes(&self) -> usize {
        self.guesses() - self.flow.guesses_of_content.get()
    }

    pub(super) fn guesses(&self) -> usize {
        self.flow.guesses.get()
    }

    /// Counts `bytes` that a parameter adds `at` some place. The first that pass the limit get a finding.
    pub fn has_room_for(&self, bytes: usize, at: &dyn Fn() -> Span) -> bool {
        let before = self.flow.filled.get();
        let after = before.saturating_add(bytes);
        self.flow.filled.set(after);
        if before <= MAX_FILLED_BYTES && after > MAX_FILLED_BYTES {
            let limit = MAX_FILLED_BYTES >> 20;
            let message = format!("parameters add more than {limit} MiB to this flow");
            self.report(Diagnostic::error(Code::TooLarge, message).at(at()));
        }
        after <= MAX_FILLED_BYTES
    }
}

fn folder_of(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    file.parent().map(Into::into).unwrap_or_default()
}
