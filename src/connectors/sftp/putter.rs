//! The running part of PutSFTP: a hidden temporary, a sync and a rename.
//!
//! A temporary is named after its FlowFile, so the next try writes over what an error left of it.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ssh2::{ErrorCode, File, FileStat, OpenFlags, OpenType, RenameFlags};

use super::connection::{BUFFER_BYTES, Connection, UNSUPPORTED, named};
use super::login::denied;
use super::put_sftp::{IfTaken, PutSftp};
use crate::connectors::common::access::for_another_group;
use crate::connectors::common::confine::TEMPORARY;
use crate::processor::{Batch, BatchSize, Error, Item, Processor, Remote, Result, Route, refused};

struct Putter {
    config: Arc<PutSftp>,
    connection: Option<Connection>,
}

pub(super) fn putter(config: Arc<PutSftp>) -> Box<dyn Processor> {
    Putter { config, connection: None }.into_processor()
}

impl Remote for Putter {
    const BATCH: BatchSize = BatchSize::UpTo(100);

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let config = &*self.config;
        // A refused account, or an error in the fixed folder, is not caused by a FlowFile.
        let server = Connection::reuse(&mut self.connection, config.service.config());
        let server = server.map_err(denied)?;
        let root = config.root();
        server.sort(server.create_folders(&root))?.map_err(|error| {
            let reason = format!("cannot create {}: {error}", server.url(&root));
            let is_denied = error.kind() == ErrorKind::PermissionDenied;
            if is_denied { Error::Denied(reason) } else { Error::TryAgain(reason) }
        })?;
        if config.if_exists == IfTaken::Replace {
            server.prepare_to_replace(config.service.config()).map_err(denied)?;
        }
        let mut folder = root.clone();
        let mut put = |item: &mut Item| {
            let path = config.target(&item.context())?;
            let path = refused::path_beside(&path, item.input()).unwrap_or(path);
            let upload = Upload { server, item, path: &path, if_exists: config.if_exists };
            let url = server.url(&path);
            let is_written = server
                .sort(upload.put(&mut folder))?
                .map_err(|error| blame(&url, &error, path.parent() == Some(&root)))?;
            item.sent_to(if is_written { url } else { format!("{url} (not written)") });
            Ok(Route::SUCCESS)
        };
        // Unlike `Batch::each`, this returns every transient error, and so ends the connection.
        for at in 0..batch.len() {
            let route = put(batch.item(at));
            batch.settle(at, route)?;
        }
        Ok(())
    }
}

/// A transient error, unless the path can never work, or the account may not write in the fixed folder.
fn blame(url: &str, error: &io::Error, is_in_root: bool) -> Error {
    use ErrorKind::{AlreadyExists, InvalidFilename, IsADirectory, NotADirectory};
    let reason = format!("cannot write {url}: {error}");
    match error.kind() {
        AlreadyExists | InvalidFilename | IsADirectory | NotADirectory => Error::BadData(reason),
        ErrorKind::PermissionDenied if is_in_root => Error::Denied(reason),
        _ => Error::TryAgain(reason),
    }
}

struct Upload<'a> {
    server: &'a Connection,
    item: &'a Item<'a>,
    path: &'a Path,
    if_exists: IfTaken,
}

impl Upload<'_> {
    /// Says whether the file now has the content. `made` is a folder that is known to be there.
    fn put(&self, made: &mut PathBuf) -> io::Result<bool> {
        let Self { server, path, .. } = *self;
        let flowfile = self.item.input();
        if let Some(folder) = path.parent().filter(|folder| *folder != *made) {
            server.create_folders(folder)?;
            *made = folder.into();
        }
        let temporary = path.with_file_name(format!("{TEMPORARY}{}.tmp", flowfile.uuid()));
        let put = match (server.look(path)?, self.if_exists) {
            (Some(found), _) if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
            (old @ None, _) | (old, IfTaken::Replace) => {
                match self.write(&temporary, old.as_ref()).and_then(|()| self.publish(&temporary)) {
                    Ok(()) => return Ok(true),
                    Err(error) if error.kind() == ErrorKind::TimedOut => return Err(error),
                    Err(error) => Err(error),
                }
            }
            (Some(_), IfTaken::Skip) => Ok(false),
            (Some(found), IfTaken::Fail) => {
                let is_ours = found.size == Some(flowfile.content().len()) && self.is_there()?;
                let why = "it exists with other content; `if_exists` can replace it or skip it";
                is_ours.then_some(true).ok_or(io::Error::new(ErrorKind::AlreadyExists, why))
            }
        };
        drop(server.remove(&temporary));
        put
    }

    /// `old` is the file that it is to replace.
    fn write(&self, temporary: &Path, old: Option<&FileStat>) -> io::Result<()> {
        let flags = OpenFlags::WRITE | OpenFlags::TRUNCATE;
        let mode = old.and_then(|it| it.perm);
        if mode.is_some() {
            // What an earlier try left would keep its own mode.
            drop(self.server.remove(temporary));
        }
        let first_mode = mode.map_or(0o666, for_another_group) as i32;
        let mut file =
            self.server.open_mode(temporary, flags, first_mode, OpenType::File).map_err(named)?;
        old.into_iter().for_each(|old| copy_access(old, &mut file));
        let mut out = BufWriter::with_capacity(self.buffer_bytes(), &mut file);
        let copied = io::copy(&mut self.item.stream(), &mut out).and_then(|_| out.flush());
        // Dropping it would try once more to write what an error left in it.
        drop(out.into_parts());
        copied?;
        match file.fsync() {
            Err(error) if error.code() != ErrorCode::SFTP(UNSUPPORTED) => Err(error.into()),
            _ => Ok(file.close()?),
        }
    }

    fn publish(&self, temporary: &Path) -> io::Result<()> {
        if self.if_exists == IfTaken::Replace
            && let Some(replaced) = self.server.replace(temporary, self.path)
        {
            return replaced;
        }
        let rename = || self.server.rename(temporary, self.path, Some(RenameFlags::empty()));
        match rename() {
            // Without the extension, there is no way but to delete the old file first.
            Err(error)
                if matches!(error.code(), ErrorCode::SFTP(_))
                    && self.if_exists == IfTaken::Replace
                    && self.server.look(temporary)?.is_some() =>
            {
                self.server.remove(self.path)?;
                rename().map_err(named)
            }
            // A link that leads nowhere holds the name, and no later try would see it.
            Err(error) if matches!(error.code(), ErrorCode::SFTP(_)) && self.is_dangling() => {
                Err(io::Error::new(ErrorKind::AlreadyExists, "a link has that name"))
            }
            other => other.map_err(named),
        }
    }

    fn is_dangling(&self) -> bool {
        self.server.lstat(self.path).is_ok_and(|found| found.file_type().is_symlink())
    }

    /// Whether the file has this content, as it has if an earlier try got as far as the rename.
    fn is_there(&self) -> io::Result<bool> {
        let file = match self.server.open(self.path) {
            Ok(file) => file,
            // An account that may only write cannot tell.
            Err(error) if matches!(error.code(), ErrorCode::SFTP(_)) => return Ok(false),
            Err(error) => return Err(error.into()),
        };
        let mut theirs = BufReader::with_capacity(self.buffer_bytes(), file);
        let mut ours = self.item.stream();
        loop {
            let a = ours.fill_buf()?;
            let b = theirs.fill_buf()?;
            let len = a.len().min(b.len());
            if len == 0 || a[..len] != b[..len] {
                return Ok(a.is_empty() && b.is_empty());
            }
            ours.consume(len);
            theirs.consume(len);
        }
    }

    fn buffer_bytes(&self) -> usize {
        self.item.input().content().len().clamp(1, BUFFER_BYTES as u64) as usize
    }
}

/// Gives a new file the group and the rights of `old`, as far as the server lets it.
fn copy_access(old: &FileStat, file: &mut File) {
    let Some(mode) = old.perm else { return };
    let nothing =
        FileStat { size: None, uid: None, gid: None, perm: None, atime: None, mtime: None };
    let Ok(new) = file.stat() else { return };
    // The owner and the group can only be set together, and only root can give a file away.
    let mut own = |uid| file.setstat(FileStat { uid, gid: old.gid, ..nothing.clone() }).is_ok();
    let has_group = (new.uid, new.gid) == (old.uid, old.gid) || own(old.uid) || own(new.uid);
    let mode = if has_group { mode & 0o777 } else { for_another_group(mode) };
    drop(file.setstat(FileStat { perm: Some(mode), ..nothing }));
}
