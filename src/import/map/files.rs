//! Files on this machine.

use super::attributes::joined;
use crate::import::Converted;
use crate::import::mapping::Mapping;
use crate::import::properties::Properties;
use crate::import::syntax::{expression, regex};
use crate::import::yaml::{Yaml, map};

const MIN_SIZE: &str = "Minimum File Size";

pub(super) const OWNERSHIP: [&str; 3] = ["file.owner", "file.group", "file.permissions"];
pub(super) const TAKES_ONCE: &str =
    "this step takes a kept file again only if the file changes; NiFi takes it on every run";

/// Converts a file's modification time to NiFi's format.
pub(super) const MODIFIED: &str =
    r#"${file.modified:toInstant():formatInstant("yyyy-MM-dd'T'HH:mm:ssZ", 'UTC')}"#;

/// The glob for the regular expression in `keys`, unless it takes every name.
pub(super) fn glob(p: &Properties, keys: &str) -> Converted<Option<String>> {
    let why = "is a regular expression that cannot be converted to a glob, such as `*.csv`";
    let glob = p.fixed(keys)?.map(|it| regex::glob(&it).ok_or_else(|| p.refusal(keys, why)));
    Ok(glob.transpose()?.filter(|glob| !["*", "?*"].contains(&glob.as_str())))
}

/// What GetFile and ListFile share.
fn listing(p: &Properties, m: &mut Mapping) -> Converted<Yaml> {
    let hides = p.flag("Ignore Hidden Files", true)? || p.raw("File Filter").is_none();
    let recurse = p.flag("Recurse Subdirectories", true)?;
    if !recurse || p.raw("Path Filter") == Some(".*") {
        p.skip(&["Path Filter"]);
    } else if p.raw("Path Filter").is_some() {
        return Err(p.unsupported("Path Filter"));
    }
    m.gives("success", "file.lastModifiedTime", MODIFIED);
    m.extra("success", &["file.modified"]);
    m.lacks("success", &["file.creationTime", "file.lastAccessTime"]);
    m.lacks("success", &OWNERSHIP);
    let folder = map! {"directory" => p.required("Input Directory", Properties::text)?};
    let properties = visible(folder, glob(p, "File Filter")?, hides).with("recurse", recurse);
    Ok(properties.with("min_age", p.duration("Minimum File Age")?))
}

/// Adds `glob` and `ignore`. By default, `ignore` hides the names that start with a dot.
pub(super) fn visible(properties: Yaml, glob: Option<String>, hides: bool) -> Yaml {
    match glob.as_deref().and_then(|it| it.strip_prefix("[!.]")).filter(|it| it.starts_with('*')) {
        Some(rest) => properties.with("glob", Some(rest).filter(|it| *it != "*")),
        None => {
            properties.with("glob", glob).with("ignore", (!hides).then(|| Yaml::Raw("[]".into())))
        }
    }
}

pub(super) fn list(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&[
        "Input Directory Location",
        "Include File Attributes",
        "Target System Timestamp Precision",
        "Entity Tracking Node Identifier|et-node-identifier",
        "Track Performance",
        "Maximum Number of Files to Track|max-performance-metrics",
        "Max Disk Operation Time|max-operation-time",
        "Max Directory Listing Time|max-listing-time",
    ]);
    tracking(p, m)?;
    let properties = listing(p, m)?;
    m.source("ListFile", properties);
    let least =
        p.bytes(MIN_SIZE)?.filter(|it| *it > 0).map(|it| format!("${{file.size:ge({it})}}"));
    let most = p.bytes("Maximum File Size")?.map(|it| format!("${{file.size:le({it})}}"));
    let limits = Vec::from_iter(least.into_iter().chain(most));
    if !limits.is_empty() {
        m.keep_if("success", &joined(&limits, "and")?);
    }
    Ok(())
}

/// The properties by which a listing processor recognises new files.
pub(super) fn tracking(p: &Properties, m: &mut Mapping) -> Converted {
    const FIRST: &str = "Entity Tracking Initial Listing Target|et-initial-listing-target";
    p.skip(&[
        "Entity Tracking State Cache|et-state-cache",
        "Entity Tracking Time Window|et-time-window",
    ]);
    let strategy = p.word("Listing Strategy", "")?;
    if strategy == "none" {
        m.note("this step lists a file again only if the file changes; NiFi lists it on every run");
    }
    p.only_if(strategy == "entities", FIRST, "all")
}

pub(super) fn fetch(p: &Properties, m: &mut Mapping) -> Converted {
    const FILE: &str = "File to Fetch";
    const TARGET: &str = "Move Destination Directory";
    const LISTED: [&str; 2] = ["${absolute.path}/${filename}", "${absolute.path}${filename}"];
    p.skip(&[
        "Log level when file not found|File Not Found Log Level",
        "Log level when permission denied|Permission Denied Log Level",
        TARGET,
    ]);
    let conflicts = p.word("Move Conflict Strategy", "Rename")?;
    let completions = [("None", None), ("Delete File", Some(false)), ("Move File", Some(true))];
    let after: Yaml = match p.choice("Completion Strategy", &completions)? {
        Some(true) => map! {"move" => p.required(TARGET, Properties::constant)?},
        deletes => deletes.map(|_| "delete").into(),
    };
    let moves = !after.get("move").is_empty();
    if moves && conflicts != "rename" {
        m.note("`Move Conflict Strategy` is ignored: if the name is taken, the file gets a number");
    }
    let path = p.template(FILE).unwrap_or(LISTED[0].into());
    let is_changed =
        p.node.set_earlier().iter().any(|it| ["path", "absolute.path"].contains(&it.as_str()));
    let properties = match &p.node.nearest_earlier(|it| it.kind() == "ListFile")[..] {
        [list] if LISTED.contains(&path.as_str()) && !is_changed => {
            m.reads.push("filename".into());
            map! {"directory" => p.of(list).required("Input Directory", Properties::text)?}
        }
        _ => {
            let mut at = 0;
            let mut slash = None;
            for (part, is_expression) in expression::parts(&path) {
                slash = part.rfind('/').filter(|_| !is_expression).map(|it| at + it).or(slash);
                at += part.len();
            }
            let slash = slash.filter(|it| !(moves && path[..*it].contains("${")));
            let why = "must be a folder and then a file name, as in `/data/${filename}`; to move files, the folder must be fixed";
            let slash = slash.ok_or_else(|| p.refusal(FILE, why))?;
            let directory = confined(p, m, FILE, path[..slash.max(1)].into());
            map! {"directory" => directory, "filename" => &path[slash + 1..]}
        }
    };
    let step = m.step_with("FetchFile", properties.with("after", after), &["success"]);
    let cases = [
        ("not.found", "${error.message:endsWith('(os error 2)')}"),
        ("permission.denied", "${error.message:endsWith('(os error 13)')}"),
    ];
    m.divide(p.node, (step, "failure".into()), &cases, "failure");
    Ok(())
}

pub(super) fn conflicts(p: &Properties, keys: &str) -> Converted<Option<&'static str>> {
    p.choice(keys, &[("fail", None), ("replace", Some("replace")), ("ignore", Some("skip"))])
}

pub(super) fn get(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Batch Size", "Polling Interval"]);
    if p.size(MIN_SIZE)?.is_some() {
        return Err(p.unsupported(MIN_SIZE));
    }
    let keeps = p.flag("Keep Source File", false)?;
    if keeps {
        m.note(TAKES_ONCE);
    }
    let properties = listing(p, m)?.with("after", (!keeps).then_some("delete"));
    m.source("GetFile", properties);
    m.extra("success", &["file.size"]);
    Ok(())
}

/// `path`, the value of `keys`, with `/` in front if it starts with an attribute that is known to be
/// absolute. Our steps do not let attributes lead outside the fixed start of a path.
pub(super) fn confined(p: &Properties, m: &mut Mapping, keys: &str, path: String) -> String {
    if !path.starts_with("${") {
        return path;
    }
    let end = expression::length(&path).unwrap_or(path.len());
    let value = p.node.fixed_attribute(p.parameters, path[2..end].trim_end_matches('}').trim());
    if path.starts_with("${absolute.path") || value.is_some_and(|it| it.starts_with('/')) {
        return format!("/{path}");
    }
    let why = "starts with an expression, so it must be a relative path; if the path is absolute, put `/` in front of the expression";
    m.note(p.refusal(keys, why));
    path
}

pub(super) fn put(p: &Properties, m: &mut Mapping) -> Converted {
    if !p.flag("Create Missing Directories", true)? {
        m.note("this step creates a missing folder; NiFi sends the FlowFile to `failure`");
    }
    let directory = confined(p, m, "Directory", p.required_template("Directory")?);
    let if_exists = conflicts(p, "Conflict Resolution Strategy")?;
    m.reads.push("filename".into());
    m.simple("PutFile", map! {"directory" => directory, "if_exists" => if_exists});
    Ok(())
}
