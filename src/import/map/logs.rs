//! Logs, from files and over syslog.

use super::connections::{ONE_EACH, SSL, address, tls};
use super::files::glob;
use super::only_utf8;
use super::text::pattern;
use crate::import::Converted;
use crate::import::mapping::Mapping;
use crate::import::properties::Properties;
use crate::import::syntax::regex;
use crate::import::yaml::map;

/// NiFi puts all the new lines in one FlowFile.
const LINES: u64 = 10_000;

pub(super) fn tail(p: &Properties, m: &mut Mapping) -> Converted {
    const FILE: &str = "Files to Tail|File(s) to Tail|File to Tail";
    const BASE: &str = "Base Directory|tail-base-directory";
    const RECURSIVE: &str = "Recursive Lookup|tailfile-recursive-lookup";
    p.skip(&[
        "State Location|File Location",
        "Lookup Frequency|tailfile-lookup-frequency",
        "Maximum Age|tailfile-maximum-age",
    ]);
    p.skip(&["Post-Rollover Tail Period", "Pre-Allocated Buffer Size", "Max Buffer Size", BASE]);
    p.only("Reread on NUL Encountered|reread-on-nul", "false")?;
    p.only("Rolling Strategy|tailfile-rolling-strategy", "Fixed name")?;
    let recurse = p.flag(RECURSIVE, false)?;
    let modes = [("Single file", true), ("Multiple files", false)];
    let (directory, glob) = if p.choice("Tailing Mode|tail-mode", &modes)? {
        let path = p.required(FILE, Properties::fixed)?;
        let (folder, name) = path.rsplit_once('/').unwrap_or((".", &path));
        (if folder.is_empty() { "/" } else { folder }.to_owned(), globset::escape(name))
    } else if recurse {
        return Err(p.unsupported(RECURSIVE));
    } else {
        (p.required(BASE, Properties::text)?, glob(p, FILE)?.unwrap_or("*".into()))
    };
    let starts = [
        ("Beginning of File", None),
        ("Current Time", Some("end")),
        ("Beginning of Time", Some("beginning")),
    ];
    let start = p.choice("Initial Start Position", &starts)?;
    let stem = glob.rsplit_once('.').map_or(glob.as_str(), |(stem, _)| stem);
    let rotated = p.raw("Rolling Filename Pattern").map(|it| it.replace("${filename}", stem));
    if start == Some("beginning") && rotated.is_some() {
        m.note("unlike NiFi, this step does not read files that were rotated before its first run");
    }
    let entry_start = pattern(p, "Line Start Pattern", |it| regex::translated(it, "$"))?;
    let properties = map! {
        "directory" => directory,
        "glob" => glob,
        "rotated" => rotated,
        "start" => start.filter(|it| *it == "end"),
        "lines" => entry_start.is_none().then_some(LINES),
        "entry_start" => entry_start.map(|it| format!("^(?:{})", it.trim_start_matches('^'))),
    };
    m.source("TailFile", properties);
    m.after("success", "line_end", "ReplaceText", map! {"append" => "\n"});
    let name = r"${filename:replaceFirst('(\.[^.]*)?$', ${literal('.'):append(${tail.offset}):append('-'):append(${tail.offset:plus(${fileSize})}):append('$1')})}";
    m.gives("success", "filename", name);
    m.gives("success", "tailfile.original.path", "${absolute.path}${filename}");
    m.gives("success", "mime.type", "text/plain");
    Ok(())
}

pub(super) fn syslog(p: &Properties, m: &mut Mapping) -> Converted {
    const CLIENTS: &str = "Client Auth|Client Authentication";
    only_utf8(p)?;
    p.skip(&["Receive Buffer Size", "Max Size of Message Queue", "Max Size of Socket Buffer"]);
    p.skip(&["Worker Threads|Max Number of TCP Connections", "Message Delimiter"]);
    p.skip(&["Socket Keep Alive", "Local Network Interface", "TCP Port", "UDP Port", SSL]);
    if p.number("Max Batch Size")?.is_some_and(|it| it > 1) {
        m.note(ONE_EACH);
    }
    let asks = p.choice(CLIENTS, &[("REQUIRED", true), ("NONE|WANT", false)])?;
    let protocol = p.choice("Protocol", &[("UDP", "udp"), ("TCP", "tcp")])?;
    let port = p.required(&format!("{} Port|Port", protocol.to_uppercase()), Properties::text)?;
    let tls = if protocol == "tcp" { tls(p, m, asks)? } else { None };
    m.gives("success", "syslog.port", port.as_str());
    let properties = map! {"address" => address(m, port), "protocol" => protocol, "tls" => tls};
    let step = m.listener("ListenSyslog", properties);
    m.gives("success", "syslog.protocol", "${syslog.protocol:toUpper()}");
    m.gives("success", "mime.type", "text/plain");
    if !p.flag("Parse Messages", true)? {
        m.outlet("success", (step, "invalid".into()));
        m.never(&["invalid"]);
        m.note("`Parse Messages` is ignored: this step sets the `syslog.` attributes of every message that it can parse");
        return Ok(());
    }
    m.same(step, &["invalid"]);
    m.gives("success", "syslog.valid", "true");
    m.gives("invalid", "syslog.valid", "false");
    m.gives("invalid", "syslog.protocol", "${syslog.protocol:toUpper()}");
    m.lacks("success", &["syslog.version"]);
    m.note("unlike in NiFi, `syslog.timestamp` is in RFC 3339, and `syslog.body` does not include the program's name");
    Ok(())
}
