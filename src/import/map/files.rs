//! Files on this machine.

use super::attributes::joined;
use crate::import::Carried;
use crate::import::mapping::Mapping;
use crate::import::properties::Properties;
use crate::import::surroundings::Surroundings;
use crate::import::syntax::{expression, regex};
use crate::import::yaml::{Yaml, map};

const MIN_SIZE: &str = "Minimum File Size";

/// NiFi's form of a file's time, from ours.
pub(super) const MODIFIED: &str =
    r#"${file.modified:toInstant():formatInstant("yyyy-MM-dd'T'HH:mm:ssZ", 'UTC')}"#;

/// The glob for the regular expression in `keys`, unless it takes every name.
pub(super) fn glob(p: &Properties, keys: &str) -> Carried<Option<String>> {
    let why = "is a regular expression that no glob is equal to";
    let glob = p.fixed(keys)?.map(|it| regex::glob(&it).ok_or_else(|| p.refusal(keys, why)));
    Ok(glob.transpose()?.filter(|glob| !["*", "?*"].contains(&glob.as_str())))
}

/// What GetFile and ListFile share.
fn listing(p: &Properties, m: &mut Mapping) -> Carried<Yaml> {
    let hides = p.flag("Ignore Hidden Files", true)? || p.raw("File Filter").is_none();
    let recurse = p.flag("Recurse Subdirectories", true)?;
    if !recurse || p.raw("Path Filter") == Some(".*") {
        p.skip(&["Path Filter"]);
    } else if p.raw("Path Filter").is_some() {
        return p.unmatched("Path Filter");
    }
    m.gives("success", "file.lastModifiedTime", MODIFIED);
    m.extra("success", &["file.modified"]);
    m.lacks(
        "success",
        &[
            "file.creationTime",
            "file.lastAccessTime",
            "file.owner",
            "file.group",
            "file.permissions",
        ],
    );
    let folder = map! {"directory" => p.needed("Input Directory", Properties::text)?};
    let properties = visible(folder, glob(p, "File Filter")?, hides).with("recurse", recurse);
    Ok(properties.with("min_age", p.duration("Minimum File Age")?))
}

/// `properties` with a `glob` and an `ignore`, which by default `hides` names with a dot in front.
pub(super) fn visible(properties: Yaml, glob: Option<String>, hides: bool) -> Yaml {
    match glob.as_deref().and_then(|it| it.strip_prefix("[!.]")).filter(|it| it.starts_with('*')) {
        Some(rest) => properties.with("glob", Some(rest).filter(|it| *it != "*")),
        None => {
            properties.with("glob", glob).with("ignore", (!hides).then(|| Yaml::Raw("[]".into())))
        }
    }
}

pub(super) fn list(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    p.skip(&[
        "Input Directory Location",
        "Include File Attributes",
        "Target System Timestamp Precision",
    ]);
    p.skip(&["Entity Tracking Node Identifier|et-node-identifier", "Track Performance"]);
    p.skip(&[
        "Maximum Number of Files to Track|max-performance-metrics",
        "Max Disk Operation Time|max-operation-time",
    ]);
    p.skip(&["Max Directory Listing Time|max-listing-time"]);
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

/// How a processor that lists tells what is new.
pub(super) fn tracking(p: &Properties, m: &mut Mapping) -> Carried {
    const FIRST: &str = "Entity Tracking Initial Listing Target|et-initial-listing-target";
    p.skip(&[
        "Entity Tracking State Cache|et-state-cache",
        "Entity Tracking Time Window|et-time-window",
    ]);
    let strategy = p.word("Listing Strategy", "")?;
    if strategy == "none" {
        m.note("it lists each version of a file once, and NiFi lists it again and again");
    }
    p.only_if(strategy == "entities", FIRST, "all")
}

pub(super) fn fetch(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    const FILE: &str = "File to Fetch";
    const TARGET: &str = "Move Destination Directory";
    const LISTED: [&str; 2] = ["${absolute.path}/${filename}", "${absolute.path}${filename}"];
    p.skip(&[
        "Log level when file not found|File Not Found Log Level",
        "Log level when permission denied|Permission Denied Log Level",
        TARGET,
    ]);
    let conflicts = p.word("Move Conflict Strategy", "Rename")?;
    let after: Yaml = match p.choice(
        "Completion Strategy",
        &[("None", None), ("Delete File", Some(false)), ("Move File", Some(true))],
    )? {
        Some(true) => map! {"move" => p.needed(TARGET, Properties::constant)?},
        deletes => deletes.map(|_| "delete").into(),
    };
    let moves = !after.get("move").is_empty();
    if moves && conflicts != "rename" {
        m.note("a file that is moved to a name that is taken gets a number");
    }
    let path = p.template(FILE).unwrap_or(LISTED[0].into());
    let is_changed =
        place.set_earlier().iter().any(|it| ["path", "absolute.path"].contains(&it.as_str()));
    let properties = match &place.nearest_earlier(|it| it.kind() == "ListFile")[..] {
        [list] if LISTED.contains(&path.as_str()) && !is_changed => {
            m.reads.push("filename".into());
            map! {"directory" => Properties::of(list, p.parameters).needed("Input Directory", Properties::text)?}
        }
        _ => {
            let (mut at, mut slash) = (0, None);
            for (part, is_expression) in expression::parts(&path) {
                slash = part.rfind('/').filter(|_| !is_expression).map(|it| at + it).or(slash);
                at += part.len();
            }
            let slash = slash.filter(|it| !(moves && path[..*it].contains("${")));
            let slash = slash.ok_or_else(|| p.refusal(FILE, "has no fixed folder to keep to"))?;
            map! {"directory" => confined(p, m, place, FILE, path[..slash.max(1)].into()), "filename" => &path[slash + 1..]}
        }
    };
    let step = m.step("FetchFile", properties.with("after", after));
    m.same(step, &["success"]);
    let cases = [
        ("not.found", "${error.message:endsWith('(os error 2)')}"),
        ("permission.denied", "${error.message:endsWith('(os error 13)')}"),
    ];
    m.divide(place, (step, "failure".into()), &cases, "failure");
    Ok(())
}

pub(super) fn conflicts(p: &Properties, keys: &str) -> Carried<Option<&'static str>> {
    p.choice(keys, &[("fail", None), ("replace", Some("replace")), ("ignore", Some("skip"))])
}

pub(super) fn get(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    p.skip(&["Batch Size", "Polling Interval"]);
    if p.size(MIN_SIZE)?.is_some() {
        return p.unmatched(MIN_SIZE);
    }
    let keeps = p.flag("Keep Source File", false)?;
    if keeps {
        m.note("it takes each version of a file once, and NiFi takes a kept file again and again");
    }
    let properties = listing(p, m)?.with("after", (!keeps).then_some("delete"));
    m.source("GetFile", properties);
    m.extra("success", &["file.size"]);
    Ok(())
}

/// The path in `keys`. Attributes cannot lead outside its fixed start, so it is given one if it can be.
pub(super) fn confined(
    p: &Properties,
    m: &mut Mapping,
    place: Surroundings,
    keys: &str,
    path: String,
) -> String {
    if path.starts_with("${absolute.path") {
        return format!("/{path}");
    } else if !path.starts_with("${") {
        return path;
    }
    let start = expression::length(&path).unwrap_or(path.len());
    match place.attribute(p, path[2..start].trim_end_matches('}').trim()) {
        Some(value) if value.starts_with('/') => format!("/{path}"),
        _ => {
            m.note(p.refusal(
                keys,
                "cannot be an absolute path that starts with an expression; if it is, put `/` in front",
            ));
            path
        }
    }
}

pub(super) fn put(p: &Properties, m: &mut Mapping, place: Surroundings) -> Carried {
    if !p.flag("Create Missing Directories", true)? {
        m.note("it makes a folder that is missing, where NiFi fails");
    }
    let directory = confined(p, m, place, "Directory", p.needed_template("Directory")?);
    let if_exists = conflicts(p, "Conflict Resolution Strategy")?;
    m.reads.push("filename".into());
    m.simple("PutFile", map! {"directory" => directory, "if_exists" => if_exists});
    Ok(())
}
