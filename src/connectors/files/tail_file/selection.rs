//! What becomes of the cursors when `directory` or `glob` is edited, or the folder is moved.
//!
//! A cursor of a log that is no longer followed stays in the state, *parked*, so that the log is not
//! read again if the edit is undone. At a first look it may find its file, or a copy, in the new folder.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::TailFile;
use super::cursor::Cursor;
use crate::connectors::common::folder::names::{escaped, unescaped};

/// For each log: a rotated file that was last written by then is history, and is not read.
pub(super) type History = BTreeMap<String, i128>;

/// What was there before the logs were first looked at.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Baseline {
    /// The settings that chose the logs. When they change, there is a *first look* again.
    pub selection: String,
    pub history_until: History,
    /// The same for each folder that was followed before.
    #[serde(default)]
    elsewhere: BTreeMap<String, History>,
}

/// How a cursor relates to the logs that are followed now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Relevance {
    #[default]
    Own,
    /// It is parked, and the present folder may be its folder after a move, or a copy of that.
    Original,
    /// It is parked, and continues only in the same inode.
    Foreign,
}

impl Baseline {
    /// The folder that `selection` names.
    pub fn folder(&self) -> Option<String> {
        let selection: serde_json::Value = self.selection.parse().ok()?;
        Some(selection[0].as_str()?.into())
    }

    /// Switches to the history of the folder that `config` names, and keeps that of the last one.
    pub fn turn_to(&mut self, config: &TailFile) {
        let Some(last) = self.folder().filter(|last| *last != config.folder()) else { return };
        let history = std::mem::take(&mut self.history_until);
        let carried = config.may_be_copy_of(&last).then(|| history.clone());
        self.history_until =
            self.elsewhere.remove(&config.folder()).or(carried).unwrap_or_default();
        if !history.is_empty() {
            self.elsewhere.insert(last, history);
        }
    }
}

impl TailFile {
    pub(super) fn folder(&self) -> String {
        escaped(&self.directory)
    }

    pub(super) fn selection(&self) -> String {
        let Self { glob, recurse, ignore, rotated, .. } = self;
        serde_json::json!([self.folder(), glob, recurse, ignore, rotated]).to_string()
    }

    pub(super) fn relevance_of(&self, cursor: &Cursor) -> Relevance {
        match &cursor.folder {
            _ if !self.wants(&cursor.log) => Relevance::Foreign,
            folder if *folder == self.folder() => Relevance::Own,
            folder if self.may_be_copy_of(folder) => Relevance::Original,
            _ => Relevance::Foreign,
        }
    }

    fn may_be_copy_of(&self, folder: &str) -> bool {
        let folder = unescaped(Path::new(folder));
        self.directory.may_have_been(&folder) || !folder.exists()
    }
}
