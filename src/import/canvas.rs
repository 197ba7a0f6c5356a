//! A NiFi flow, whatever format it came in.

use foldhash::HashMap;
use indexmap::IndexMap;

#[derive(Default)]
pub(super) struct Canvas {
    /// The root is first, and a parent before its children.
    pub groups: Vec<Group>,
    pub components: Vec<Component>,
    pub connections: Vec<Connection>,
    pub contexts: HashMap<String, ParameterContext>,
    /// Components by an identifier, within a group and then anywhere. Two copies of one versioned
    /// group have the same identifiers.
    pub ids: HashMap<(Option<usize>, String), usize>,
    /// The names of services that the flow uses but the file does not contain, by identifier.
    pub external: HashMap<String, String>,
}

#[derive(Default)]
pub(super) struct Group {
    pub name: String,
    pub comments: String,
    pub parent: Option<usize>,
    pub context: Option<String>,
    pub variables: IndexMap<String, String>,
}

#[derive(Default)]
pub(super) struct ParameterContext {
    pub parameters: HashMap<String, Parameter>,
    pub inherits: Vec<String>,
}

#[derive(Clone, Default)]
pub(super) struct Parameter {
    /// Always `None` for a sensitive parameter.
    pub value: Option<String>,
    pub is_sensitive: bool,
    pub description: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    Processor,
    Service,
    InputPort,
    OutputPort,
    Funnel,
    /// A port that does more than pass FlowFiles on, or a connection's end that the file lacks.
    UnsupportedPort,
}

#[derive(Clone, Default)]
pub(super) struct Component {
    pub role: Role,
    pub name: String,
    /// The name of its Java class, with the package.
    pub class: String,
    /// Whether it is known to be of NiFi 2 or later.
    pub is_recent: bool,
    pub group: usize,
    pub comments: String,
    pub properties: Vec<Property>,
    /// The data of its "Advanced" page in NiFi, such as the rules of UpdateAttribute.
    pub annotation: String,
    pub is_disabled: bool,
    pub is_cron: bool,
    pub period: String,
    pub concurrency: u64,
    pub penalty: String,
    pub terminated: Vec<String>,
    pub retry: Retry,
}

#[derive(Clone, Default)]
pub(super) struct Retry {
    pub relationships: Vec<String>,
    pub count: u64,
    pub backoff: String,
    pub max_backoff: String,
}

#[derive(Clone, Default)]
pub(super) struct Property {
    pub key: String,
    /// The name that NiFi's user interface shows.
    pub label: String,
    /// The value of a sensitive property is empty, unless it is a reference to a parameter.
    pub value: Option<String>,
    pub is_sensitive: bool,
    /// Whether the user added it. Not every file says.
    pub is_dynamic: Option<bool>,
}

pub(super) struct Connection {
    pub from: usize,
    pub to: usize,
    pub relationships: Vec<String>,
    pub queue: Queue,
}

/// The settings of a connection that are not at NiFi's defaults.
#[derive(Clone, Default)]
pub(super) struct Queue {
    pub name: Option<String>,
    pub max_count: Option<u64>,
    pub max_bytes: Option<u64>,
    pub expiry_ms: Option<u64>,
    pub prioritizers: Vec<String>,
}

impl Canvas {
    /// `group`, and then each group around it.
    pub fn outwards(&self, group: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(group), |at| self.groups[*at].parent)
    }

    /// The number of the component that `id` means, as seen from `group`.
    pub fn find(&self, group: usize, id: &str) -> Option<usize> {
        let mut scopes = self.outwards(group).map(Some).chain([None]);
        scopes.find_map(|scope| self.ids.get(&(scope, id.to_owned())).copied())
    }

    pub fn service(&self, group: usize, id: &str) -> Option<&Component> {
        self.find(group, id).map(|at| &self.components[at]).filter(|it| it.role == Role::Service)
    }
}

impl Component {
    /// Its type, without the package.
    pub fn kind(&self) -> &str {
        self.class.rsplit('.').next().unwrap_or_default()
    }

    /// Its name, without its type in front if words remain.
    pub fn title(&self) -> &str {
        let name = self.name.trim();
        let kind = self.kind();
        match name.strip_prefix(kind) {
            Some("") => kind.split('_').next().unwrap_or(kind),
            Some(rest)
                if rest.starts_with([' ', '-', '_', ':']) && rest.contains(char::is_alphabetic) =>
            {
                rest.trim_start_matches([' ', '-', '_', ':'])
            }
            _ => name,
        }
    }
}

impl Queue {
    /// The single queue that replaces this one followed by `next`.
    pub fn before(&self, next: &Self) -> Self {
        let ordered = if next.prioritizers.is_empty() { self } else { next };
        Self {
            name: self.name.clone().or(next.name.clone()),
            max_count: next.max_count.or(self.max_count),
            max_bytes: next.max_bytes.or(self.max_bytes),
            expiry_ms: self.expiry_ms.into_iter().chain(next.expiry_ms).min(),
            prioritizers: ordered.prioritizers.clone(),
        }
    }
}
