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
/// Folders are created as needed. A file appears whole or not at all: it is written under a hidden
/// name, synced if the server can do that, and renamed. Delivery is at least once and in order. After
/// a crash or an outage a file that is there with the same content counts as delivered, so one is
/// repeated only if it was taken away meanwhile. A server that is down or full is tried again as
/// `retry` says. While it refuses the account the queue waits, and no attempt is counted.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PutSftp {
    /// The server.
    pub(super) service: Service<Sftp>,
    /// The folder to write to. A relative path starts at the account's own folder. The text of
    /// attributes cannot lead outside its fixed start.
    directory: Template,
    /// The name of the file.
    #[serde(default = "defaults::filename")]
    filename: Template,
    /// What to do when the file is there already.
    #[serde(default)]
    #[schemars(extend("default" = "fail"))]
    pub(super) if_exists: IfTaken,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum IfTaken {
    /// Send the FlowFile to `failure`, unless the file has its content.
    #[default]
    Fail,
    /// Put the new file in its place, with the old one's rights.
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
        crate::connectors::common::lacking::lacking("sftp")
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
