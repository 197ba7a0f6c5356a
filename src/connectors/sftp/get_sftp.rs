//! The settings of GetSFTP.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Sftp;
use crate::connectors::files::listing::{hidden, named};
use crate::connectors::files::version::Version;
use crate::flow::{Code, Diagnostic, Duration, Glob, Name};
use crate::processor::{Config, Processor, Relationship, Service, Setup, Spec};

/// Takes each version of each file in a folder on an SFTP server.
///
/// It sets the attributes that `GetFile` does, and takes files oldest first. A file is taken whole or
/// not at all: its size and time must stay the same for `min_age`, and while it is read. A file with
/// another size or time is read, and taken if its bytes differ. Each version is taken once through crashes and outages, since it is
/// remembered in the transaction that stores it, and `after` happens only once that is durable. The
/// folder is listed every 10 seconds, unless there is a `schedule`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetSftp {
    /// The server.
    pub(super) service: Service<Sftp>,
    /// The folder to take files from. A relative path starts at the account's own folder.
    pub(super) directory: Name,
    /// Take only the files that match. A glob with a `/` is matched against the path below
    /// `directory`, and one without against the name.
    pub(super) glob: Option<Glob>,
    /// Leave the files and folders that match any of these. The default leaves hidden ones.
    #[serde(default = "hidden")]
    pub(super) ignore: Vec<Glob>,
    /// Whether to look in the folders below too.
    #[serde(default)]
    pub(super) recurse: bool,
    /// Leave a file until two listings this far apart show it unchanged. The server's clock plays no
    /// part. Where an upload may stall for longer, use `done_marker`, or upload under a hidden name.
    #[serde(default = "default_age")]
    pub(super) min_age: Duration,
    /// Leave a file until there is another with this suffix added to its name, such as `.done`.
    pub(super) done_marker: Option<String>,
    /// What to do with a file once it is safe in the store.
    #[serde(default)]
    #[schemars(extend("default" = "keep"))]
    pub(super) after: RemoteAfter,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum RemoteAfter {
    /// Leave it where it is.
    #[default]
    Keep,
    /// Delete it.
    Delete,
    /// Move it to this folder on the server. A name that is taken there gets a number added.
    Move(Name),
}

fn default_age() -> Duration {
    Duration::from_millis(5000)
}

impl Config for GetSftp {
    const TYPE: &str = "GetSFTP";
    const EXAMPLE: &str = r#"
service: partner
directory: outbox
glob: "*.csv"
after: {move: outbox/done}
"#;

    fn describe(&self) -> Spec {
        Spec::positioned_source([Version::described(named(Relationship::success()))])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        #[cfg(feature = "sftp")]
        return Box::new(super::getter::Getter::new(self));
        #[cfg(not(feature = "sftp"))]
        crate::connectors::common::lacking::lacking("sftp")
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let done = if let RemoteAfter::Move(to) = &self.after { Some(to) } else { None };
        let bad = |message, name: &Name| Diagnostic::error(Code::BadValue, message).at(name.span());
        let computed = done.into_iter().chain([&self.directory]).filter(|it| it.contains("${"));
        let computed = computed
            .map(|it| bad("this folder is fixed, so it takes `#{parameters}` but no `${...}`", it));
        let folder = |name: &Name| name.sure().map(|text| super::remote_folder(text));
        let same = done.filter(|to| folder(to).is_some() && folder(to) == folder(&self.directory));
        computed
            .chain(same.map(|to| bad("files that are moved here would be taken again", to)))
            .collect()
    }
}
