//! Giving a new file the owner and the rights of the one whose place it takes.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};

const ACL: &str = "system.posix_acl_access";
/// The longest value that an extended attribute can have.
const MAX_ACL_BYTES: usize = 64 << 10;

/// Creates a file that only its owner can open.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// Makes `file`, which is private, as accessible as the file at `path`. If a right cannot be copied,
/// `file` is less accessible, never more.
pub(crate) fn copy_access(path: &Path, metadata: &Metadata, file: &File) {
    let has_group = fchown(file, None, Some(metadata.gid())).is_ok();
    // The new file inherited the folder's default ACL, which would take effect when the mode is set.
    _ = fremovexattr(file, ACL);
    let mut acl = vec![0; MAX_ACL_BYTES];
    let acl = getxattr(path, ACL, &mut acl[..]).ok().map(|len| &acl[..len]);
    let is_alike =
        has_group && acl.is_none_or(|it| fsetxattr(file, ACL, it, XattrFlags::empty()).is_ok());
    let mode = if is_alike { metadata.mode() & 0o777 } else { for_another_group(metadata.mode()) };
    // Some file systems have no modes, and only root can give a file away.
    _ = file.set_permissions(Permissions::from_mode(mode));
    _ = fchown(file, Some(metadata.uid()), None);
}

/// `mode`, with only those rights for the group that everybody has.
pub(crate) fn for_another_group(mode: u32) -> u32 {
    mode & (0o707 | (mode & 0o007) << 3)
}
