//! Files on other machines: S3 and SFTP.

use super::connections::{add_service, tls};
use super::files::{MODIFIED, OWNERSHIP, TAKES_ONCE, conflicts, tracking, visible};
use crate::import::Converted;
use crate::import::mapping::Mapping;
use crate::import::properties::Properties;
use crate::import::yaml::map;

const BUCKET: &str = "Bucket";
const ACCESS_KEY: &str = "Access Key ID|Access Key";
const SECRET_KEY: &str = "Secret Access Key|Secret Key";
const CUSTOM_REGION: &str = "Custom Region";
/// The names of each storage class in NiFi's releases, and Amazon's name.
const STORAGE_CLASSES: [(&str, Option<&str>); 9] = [
    ("STANDARD", None),
    ("STANDARD_IA|StandardInfrequentAccess", Some("STANDARD_IA")),
    ("ONEZONE_IA|OneZoneInfrequentAccess", Some("ONEZONE_IA")),
    ("REDUCED_REDUNDANCY", Some("REDUCED_REDUNDANCY")),
    ("INTELLIGENT_TIERING", Some("INTELLIGENT_TIERING")),
    ("GLACIER", Some("GLACIER")),
    ("GLACIER_IR|GlacierInstantRetrieval", Some("GLACIER_IR")),
    ("DEEP_ARCHIVE", Some("DEEP_ARCHIVE")),
    ("OUTPOSTS", Some("OUTPOSTS")),
];

/// Gives `step` its bucket.
fn bucket(p: &Properties, m: &mut Mapping, step: usize, name: String) -> Converted {
    p.skip(&["Communications Timeout", "Signer Override", "Use Path Style Access"]);
    p.skip(&["Use Chunked Encoding", ACCESS_KEY, SECRET_KEY, CUSTOM_REGION]);
    let region = match p.raw("Region") {
        Some("use-custom-region") => p.required(CUSTOM_REGION, Properties::constant)?,
        Some("attribute-defined-region") => return Err(p.unsupported("Region")),
        _ => p.text("Region")?.unwrap_or("us-west-2".into()),
    };
    p.only("Requester Pays", "false")?;
    let provider = p.service("AWS Credentials Provider Service")?;
    let holder = provider.as_ref().unwrap_or(p);
    let is_anonymous = holder.flag("Use Anonymous Credentials|anonymous-credentials", false)?;
    holder.none_of(&["Assume Role ARN"])?;
    let others = ["Credentials File", "Profile Name"].map(|keys| holder.raw(keys).is_some());
    if others.contains(&true)
        || holder.flag("Use Default Credentials|default-credentials", false)?
    {
        m.note("the AWS keys come from parameters; to use the machine's IAM role instead, set `credentials: role` on the service");
    }
    let secret = |keys, name| (!is_anonymous).then(|| holder.secret(keys, name));
    let properties = map! {
        "bucket" => name,
        "region" => region,
        "endpoint" => p.text("Endpoint Override URL")?,
        "credentials" => is_anonymous.then_some("anonymous"),
        "access_key" => secret(ACCESS_KEY, "access_key"),
        "secret_key" => secret(SECRET_KEY, "secret_key"),
        "tls" => tls(p, m, true)?,
    };
    add_service(m, step, "bucket", "S3", properties);
    Ok(())
}

pub(super) fn list_s3(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["List Type", "Listing Batch Size"]);
    tracking(p, m)?;
    p.only("Use Versions", "false")?;
    p.only("Write Object Tags|write-s3-object-tags", "false")?;
    p.only("Write User Metadata|write-s3-user-metadata", "false")?;
    if p.duration("Minimum Object Age|min-age")?.is_some() {
        return Err(p.unsupported("Minimum Object Age|min-age"));
    }
    let step = m.source("ListS3", map! {"prefix" => p.text("Prefix")?});
    m.gives("success", "s3.lastModified", "${s3.lastModified:toInstant():toMicros():divide(1000)}");
    m.lacks("success", &["s3.owner", "s3.storeClass", "s3.isLatest", "s3.version"]);
    bucket(p, m, step, p.required(BUCKET, Properties::text)?)
}

pub(super) fn fetch_s3(p: &Properties, m: &mut Mapping) -> Converted {
    let key = p.template("Object Key").unwrap_or("${filename}".into());
    let name = match (p.raw(BUCKET), &p.node.nearest_earlier(|it| it.kind() == "ListS3")[..]) {
        (None | Some("${s3.bucket}"), [list]) => p.of(list).required(BUCKET, Properties::text)?,
        _ => p.required(BUCKET, Properties::constant)?,
    };
    let step = m.simple("FetchS3Object", map! {"key" => key});
    m.transient = vec!["failure".into()];
    m.lacks("success", &["hash.value", "hash.algorithm", "s3.version"]);
    bucket(p, m, step, name)
}

pub(super) fn put_s3(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&[
        "Multipart Threshold",
        "Multipart Part Size",
        "Multipart Upload AgeOff Interval",
        "Multipart Upload Max Age Threshold",
        "Temporary Directory Multipart State|s3-temporary-directory-multipart",
        "Remove Tag Prefix|s3-object-remove-tags-prefix",
    ]);
    p.only("Server Side Encryption", "None")?;
    p.only("Resource Transfer Source", "FLOWFILE_CONTENT")?;
    // By default these read attributes that hardly any flow sets.
    for keys in [
        "FullControl User List",
        "Read Permission User List",
        "Write Permission User List",
        "Read ACL User List",
        "Write ACL User List",
        "Owner",
        "Canned ACL",
    ] {
        if p.raw(keys).is_some_and(|it| !it.starts_with("${s3.")) {
            return Err(p.unsupported(keys));
        }
    }
    let properties = map! {
        "key" => p.template("Object Key").unwrap_or("${filename}".into()),
        "content_type" => p.template("Content Type"),
        "storage_class" => p.choice("Storage Class", &STORAGE_CLASSES)?,
    };
    let step = m.simple("PutS3Object", properties);
    m.transient = vec!["failure".into()];
    bucket(p, m, step, p.required(BUCKET, Properties::constant)?)
}

/// Gives `step` its server.
fn server(p: &Properties, m: &mut Mapping, step: usize) -> Converted {
    const PASSPHRASE: &str = "Private Key Passphrase";
    p.skip(&["Connection Timeout", "Data Timeout", "Send Keep Alive On Timeout"]);
    p.skip(&["Use Compression", "Strict Host Key Checking", "Password", PASSPHRASE]);
    p.only("Proxy Type", "DIRECT")?;
    p.only("Algorithm Negotiation", "DEFAULT")?;
    let key = p.constant("Private Key Path")?;
    let known_hosts = p.text("Host Key File")?.unwrap_or_else(|| {
        m.note(
            "the host key is always checked, so `known_hosts` must name a file that has the key",
        );
        p.file("known_hosts", "A file in OpenSSH's format that lists the server")
    });
    let properties = map! {
        "host" => p.required("Hostname", Properties::constant)?,
        "port" => p.constant("Port")?.filter(|it| it != "22"),
        "user" => p.required("Username", Properties::constant)?,
        "password" => key.is_none().then(|| p.secret("Password", "password")),
        "passphrase" => p.written(PASSPHRASE).filter(|_| key.is_some()).map(|it| p.secret_for(it, "passphrase")),
        "key" => key,
        "known_hosts" => known_hosts,
    };
    add_service(m, step, "sftp", "Sftp", properties);
    Ok(())
}

pub(super) fn get_sftp(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Polling Interval", "Max Selects", "Remote Poll Batch Size", "Use Natural Ordering"]);
    p.only("Follow Symbolic Links|follow-symlink", "false")?;
    let deletes = p.flag("Delete Original", true)?;
    if !deletes {
        m.note(TAKES_ONCE);
    }
    let glob = super::files::glob(p, "File Filter Regex")?;
    let directory = p.text("Remote Path")?.unwrap_or(".".into());
    // NiFi's `path` starts with the folder that is listed.
    if directory != "." {
        let below = "${path:replaceFirst('^[.]/', '')}";
        m.gives("success", "path", format!("{}/{below}", directory.trim_end_matches('/')));
    }
    let properties =
        visible(map! {"directory" => directory}, glob, p.flag("Ignore Dotted Files", true)?)
            .with("recurse", p.flag("Search Recursively", false)?)
            .with("after", deletes.then_some("delete"));
    let step = m.source("GetSFTP", properties);
    m.gives("success", "file.lastModifiedTime", MODIFIED);
    m.gives("success", "getsftp.remote.source", p.required("Hostname", Properties::constant)?);
    m.lacks("success", &OWNERSHIP);
    server(p, m, step)
}

pub(super) fn put_sftp(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Batch Size", "Create Directory", "Disable Directory Listing", "Dot Rename"]);
    if p.raw("Temporary Filename").is_some() {
        m.note("`Temporary Filename` is ignored; the step chooses a hidden name during the upload");
    }
    let if_exists = match p.word("Conflict Resolution", "NONE")?.as_str() {
        "none" => Some("replace"),
        _ => conflicts(p, "Conflict Resolution")?,
    };
    let directory = p.template("Remote Path").unwrap_or(".".into());
    let directory = super::files::confined(p, m, "Remote Path", directory);
    let step = m.simple("PutSFTP", map! {"directory" => directory, "if_exists" => if_exists});
    if p.flag("Reject Zero-Byte Files", true)? {
        let routes = map! {"success" => "${fileSize:gt(0)}"};
        let router = m.before("any", "RouteOnAttribute", map! {"routes" => routes});
        m.outlet("reject", (router, "unmatched".into()));
    } else {
        m.never(&["reject"]);
    }
    m.reads.push("filename".into());
    m.transient = vec!["failure".into()];
    server(p, m, step)
}
