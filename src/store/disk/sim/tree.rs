//! Simulated folders: their durable names, and the changes that only the cache has.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use super::Loss;
use super::bytes::{Bytes, Dice};
use crate::store::disk::Stat;

pub(super) type Inode = usize;
const ROOT: Inode = 0;

/// A folder and a name in it.
type Name = (Inode, OsString);
/// What names come to stand for, all of them or none: one, or two for a rename.
type Change = Vec<(Name, Option<Inode>)>;

#[derive(Clone)]
pub(super) struct Tree {
    /// `None` for a folder.
    nodes: Vec<Option<Bytes>>,
    cached: BTreeMap<Name, Inode>,
    durable: BTreeMap<Name, Inode>,
    unsynced: Vec<Change>,
}

impl Tree {
    pub fn new() -> Self {
        let (cached, durable, unsynced) = Default::default();
        Self { nodes: vec![None], cached, durable, unsynced }
    }

    pub fn find(&self, path: &Path) -> io::Result<Inode> {
        path.components().try_fold(ROOT, |folder, part| match part {
            _ if self.nodes[folder].is_some() => Err(Errno::NOTDIR.into()),
            Component::Normal(name) => {
                self.cached.get(&(folder, name.into())).copied().ok_or(Errno::NOENT.into())
            }
            Component::RootDir | Component::CurDir => Ok(folder),
            _ => Err(Errno::INVAL.into()),
        })
    }

    fn folder(&self, path: &Path) -> io::Result<Inode> {
        Some(self.find(path)?).filter(|it| self.nodes[*it].is_none()).ok_or(Errno::NOTDIR.into())
    }

    fn name(&self, path: &Path) -> io::Result<Name> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.folder(parent)?, name.into()))
    }

    pub fn file(&mut self, inode: Inode) -> io::Result<&mut Bytes> {
        self.nodes[inode].as_mut().ok_or(Errno::ISDIR.into())
    }

    pub fn stat(&self, inode: Inode) -> Stat {
        let file = self.nodes[inode].as_ref();
        Stat { len: file.map_or(0, Bytes::len), inode: inode as u64, is_folder: file.is_none() }
    }

    pub fn used(&self) -> u64 {
        BTreeSet::from_iter(self.cached.values()).into_iter().map(|it| self.stat(*it).len).sum()
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        let folder = self.folder(path)?;
        let names = self.cached.range((folder, OsString::new())..(folder + 1, OsString::new()));
        Ok(names.map(|((_, name), _)| name.clone()).collect())
    }

    pub fn files_below(&self, path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
        if let Some(file) = self.find(path).ok().and_then(|inode| self.nodes[inode].as_ref()) {
            return vec![(path.into(), file.cached().into())];
        }
        let names = self.list(path).unwrap_or_default();
        names.iter().flat_map(|name| self.files_below(&path.join(name))).collect()
    }

    pub fn create(&mut self, path: &Path, is_folder: bool) -> io::Result<Inode> {
        let name = self.name(path)?;
        let inode = self.nodes.len();
        if self.cached.contains_key(&name) {
            return Err(Errno::EXIST.into());
        }
        self.nodes.push((!is_folder).then(Bytes::default));
        self.change(vec![(name, Some(inode))]);
        Ok(inode)
    }

    pub fn rename(&mut self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        let inode = self.find(from)?;
        match self.find(to) {
            Ok(_) if !replace => return Err(Errno::EXIST.into()),
            Ok(old) => self.file(old).map(|_| ())?,
            Err(_) => {}
        }
        self.change(vec![(self.name(from)?, None), (self.name(to)?, Some(inode))]);
        Ok(())
    }

    pub fn link(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let inode = self.find(from)?;
        let name = self.name(to)?;
        if self.cached.contains_key(&name) {
            return Err(Errno::EXIST.into());
        }
        self.change(vec![(name, Some(inode))]);
        Ok(())
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.file(self.find(path)?)?;
        self.change(vec![(self.name(path)?, None)]);
        Ok(())
    }

    fn change(&mut self, change: Change) {
        apply(&mut self.cached, &change);
        self.unsynced.push(change);
    }

    /// A rename out of another folder takes along what happened to its old name before.
    pub fn sync_folder(&mut self, folder: Inode) {
        let mut names = BTreeSet::new();
        let mut synced = Vec::new();
        for at in (0..self.unsynced.len()).rev() {
            if self.unsynced[at].iter().any(|(name, _)| name.0 == folder || names.contains(name)) {
                names.extend(self.unsynced[at].iter().map(|(name, _)| name.clone()));
                synced.push(self.unsynced.remove(at));
            }
        }
        synced.iter().rev().for_each(|change| apply(&mut self.durable, change));
    }

    pub fn after_power_cut(&self, loss: Loss) -> Self {
        let dice = &mut Dice::new(loss);
        let mut names = self.durable.clone();
        let mut folder = None;
        for change in &self.unsynced {
            if folder.replace(change[0].0.0) != Some(change[0].0.0) {
                dice.next_object();
            }
            if dice.spares() {
                apply(&mut names, change);
            }
        }
        // A folder is older than what is in it, so one pass finds all that can be reached.
        let mut reached = BTreeSet::from([ROOT]);
        names.retain(|(folder, _), inode| {
            let is_reached = reached.contains(folder);
            if is_reached {
                reached.insert(*inode);
            }
            is_reached
        });
        let mut cut = |file: &Bytes| match loss {
            Loss::Names => file.synced(),
            _ => file.after_power_cut(dice),
        };
        let nodes = self.nodes.iter().map(|node| node.as_ref().map(&mut cut));
        Self { nodes: nodes.collect(), cached: names.clone(), durable: names, unsynced: Vec::new() }
    }
}

fn apply(names: &mut BTreeMap<Name, Inode>, change: &Change) {
    for (name, inode) in change {
        match inode {
            Some(inode) => names.insert(name.clone(), *inode),
            None => names.remove(name),
        };
    }
}
