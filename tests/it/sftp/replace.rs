//! Putting a file in the place of another.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use super::sshd::reconfigure;
use super::{LOCAL, putting, started};

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_file_is_replaced_in_one_step_and_keeps_its_mode() {
    let (scratch, mut server, service) = started();
    scratch.flow(&putting(&service, LOCAL, "directory: in, if_exists: replace"));
    let (path, mut settings) = (scratch.write("remote/in/a", "old"), "ForceCommand internal-sftp");
    let owner = scratch.path().join("remote").metadata().unwrap();
    chown(&path, Some(owner.uid()), Some(owner.gid())).unwrap();
    // The first two servers delete nothing, so the name is never without a file.
    for (next, mode) in [
        ("ForceCommand internal-sftp -P remove", 0o600),
        ("MaxSessions 1\nForceCommand internal-sftp -P remove", 0o664),
        ("ForceCommand internal-sftp -P posix-rename", 0o640),
    ] {
        reconfigure(&scratch, &mut server, std::mem::replace(&mut settings, next), next);
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        scratch.write("local/a", next);
        scratch.once().exits(0);
        assert_eq!(scratch.read("remote/in/a"), next);
        assert_eq!(path.metadata().unwrap().mode() & 0o777, mode, "{next}");
        assert_eq!(scratch.files("remote/in"), ["a"]);
    }
}
