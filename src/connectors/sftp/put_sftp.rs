//! The settings of PutSFTP.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Sftp, remote_folder};
use crate::connectors::common::confine::file_below;
use crate::connectors::common::dry_run::dry_run;
use crate::expr::Context;
use crate::flow::{Template, defaults};
use crate::processor::{Config, Processor, Relationship, Result, Service, Setup, Spec};

/// Writes each FlowFile's content to a file on an SFTP server.
///
/// PutSFTP creates folders as needed. A file appears whole or not at all: PutSFTP writes it under a hidden
/// name, syncs it if the server can, and renames it. Delivery is at least once and in order. After a crash
/// or an outage, a file on the server with the same content counts as delivered. So a file is sent twice
/// only if it was removed meanwhile. If the server is down or full, the engine retries as `retry` says.
/// While the server refuses the account, the queue waits and no attempt is counted.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PutSftp {
    /// The server.
    pub(super) service: Service<Sftp>,
    /// The folder to write to. A relative path starts at the account's home folder. Attribute values
    /// cannot lead outside the part before the first `${...}`.
    directory: Template,
    /// The name of the file.
    #[serde(default = "defaults::filename")]
    filename: Template,
    /// What to do if the file exists.
    #[serde(default)]
    #[schemars(extend("default" = "fail"))]
    pub(super) if_exists: IfTaken,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum IfTaken {
    /// Send the FlowFile to `failure`, unless the file has the same content.
    #[default]
    Fail,
    /// Replace the file, and keep its permissions.
    Replace,
    /// Leave the file as it is, and count that as a success.
    Skip,
}

impl Config for PutSftp {
    const TYPE: &str = "PutSFTP";
    const EXAMPLE: &str = "
service: partner
directory: inbox
";

    fn describe(&self) -> Spec {
        Spec::sink(Relationship::success()).evaluates([&self.directory, &self.filename])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        #[cfg(feature = "sftp")]
        return super::putter::putter(self);
        #[cfg(not(feature = "sftp"))]
        crate::processor::lacking::lacking("sftp")
    }

    fn build_for_test(self: Arc<Self>, _: &Setup) -> Option<Box<dyn Processor>> {
        dry_run(move |_, context| self.target(context).map(drop))
    }
}

impl PutSftp {
    /// The fixed start of `directory`.
    pub(super) fn root(&self) -> PathBuf {
        remote_folder(self.directory.fixed_folder())
    }

    pub(super) fn target(&self, context: &Context) -> Result<PathBuf> {
        let folder = self.directory.eval(context)?;
        let name = self.filename.eval(context)?;
        let below = &folder[self.directory.fixed_folder().len()..];
        file_below(&self.root(), &self.directory, below, &name)
    }
}
