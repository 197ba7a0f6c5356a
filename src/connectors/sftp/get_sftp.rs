//! The settings of GetSFTP.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Sftp, remote_folder};
use crate::connectors::common::folder::{After, Selection, spec};
use crate::flow::{Code, Diagnostic, Duration, Group, Name, defaults};
use crate::processor::{Config, Processor, Service, Setup, Spec};

/// Takes each version of each file in a folder on an SFTP server.
///
/// It sets the same attributes as `GetFile`, and takes files oldest first. A file is taken whole or not
/// at all: its size and time must stay the same for `min_age`, and during the read. When the size or time
/// changes later, the file is read again, and is taken if its bytes differ. Each version is taken once,
/// through crashes and outages. The folder is listed every 10 seconds, unless there is a `schedule`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetSftp {
    /// The server.
    pub(super) service: Service<Sftp>,
    /// The folder to take files from. A relative path starts at the account's home folder.
    directory: Name,
    #[schemars(flatten)]
    selection: Group<Selection>,
    /// Take a file only when two listings this far apart show it unchanged. The server's clock is not
    /// used. If an upload may stall for longer, use `done_marker`, or upload under a hidden name.
    #[serde(default = "defaults::seconds::<5>")]
    pub(super) min_age: Duration,
    /// What to do with a file on the server once its FlowFile is durable.
    #[serde(default)]
    #[schemars(extend("default" = "keep"))]
    after: After<Name>,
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
        spec()
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        #[cfg(feature = "sftp")]
        {
            use crate::connectors::common::folder::{FolderSource, Rules};
            let root = remote_folder(&self.directory);
            let after = self.after.map(|done| remote_folder(done));
            let rules = Rules { root, selection: self.selection.0.clone(), after };
            Box::new(FolderSource::new(super::folder::SftpFolder::new(self, rules.clone()), rules))
        }
        #[cfg(not(feature = "sftp"))]
        crate::processor::lacking::lacking("sftp")
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let done = self.after.done_folder();
        let bad = |message, name: &Name| Diagnostic::error(Code::BadValue, message).at(name.span());
        let mut mistakes = Vec::new();
        for name in done.into_iter().chain([&self.directory]).filter(|it| it.contains("${")) {
            mistakes.push(bad(
                "this folder is fixed, so it takes `#{parameters}` but no `${...}`",
                name,
            ));
        }
        let folder = |name: &Name| name.sure().map(|text| remote_folder(text));
        if let Some(done) = done
            && folder(done).is_some_and(|it| Some(it) == folder(&self.directory))
        {
            mistakes.push(bad("files that are moved here would be taken again", done));
        }
        mistakes
    }
}
