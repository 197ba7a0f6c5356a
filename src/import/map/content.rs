//! Content of any kind.

use super::files::{OWNERSHIP, glob};
use super::formats::{AVRO_SCHEMA, avro};
use super::text::fragments;
use crate::import::Converted;
use crate::import::mapping::{Mapping, success};
use crate::import::properties::Properties;
use crate::import::yaml::{Yaml, map};

/// The keys of the properties of bins that differ between MergeContent and MergeRecord.
pub(super) struct BinKeys {
    pub min_count: &'static str,
    pub max_count: &'static str,
    pub min_size: &'static str,
    pub max_size: &'static str,
    pub max_bins: (&'static str, u64),
}

/// Adds a step of `kind`, with `properties` and then those of its bins.
pub(super) fn merger(
    p: &Properties,
    m: &mut Mapping,
    kind: &str,
    properties: Yaml,
    keys: &BinKeys,
) -> Converted {
    const BY: &str = "Correlation Attribute Name";
    p.only("Attribute Strategy", "Keep Only Common Attributes")?;
    let defragments =
        p.choice("Merge Strategy", &[("Bin-Packing Algorithm", false), ("Defragment", true)])?;
    let mut properties = properties.with("defragment", defragments);
    if defragments {
        p.skip(&[keys.min_count, keys.max_count, keys.min_size, keys.max_size]);
        p.skip(&[BY, "Bin Termination Check"]);
    } else {
        let by = p.fixed(BY)?;
        m.reads.extend(by.clone());
        let least = p.text(keys.min_count)?.unwrap_or("1".into());
        let most = p.text(keys.max_count)?.unwrap_or("1000".into());
        properties = properties
            .with("by", Vec::from_iter(by))
            .with("min_count", Some(least).filter(|least| *least != most))
            .with("min_size", p.size(keys.min_size)?)
            .with("max_count", most)
            .with("max_size", p.size(keys.max_size)?);
    }
    // Without `by` there is only one bin. Where NiFi would evict incomplete fragments, we wait.
    let max_bins = p.number(keys.max_bins.0)?.unwrap_or(keys.max_bins.1);
    let max_bins = (!properties.get("by").is_empty()).then_some(max_bins);
    let properties = properties.with("max_age", p.duration("Max Bin Age")?);
    let step = m.step(kind, properties.with("max_bins", max_bins));
    m.takes_many = true;
    m.outlet("merged", success(step));
    m.same(step, &["original", "failure"]);
    m.lacks("merged", &["merge.bin.age", "merge.reason", "merge.uuid"]);
    m.lacks("original", &["merge.uuid"]);
    Ok(())
}

pub(super) fn merge(p: &Properties, m: &mut Mapping) -> Converted {
    const DELIMITERS: [&str; 3] =
        ["Header|Header File", "Footer|Footer File", "Demarcator|Demarcator File"];
    let keys = BinKeys {
        min_count: "Minimum Number of Entries",
        max_count: "Maximum Number of Entries",
        min_size: "Minimum Group Size",
        max_size: "Maximum Group Size",
        max_bins: ("Maximum Number of Bins", 5),
    };
    p.skip(&["Metadata Strategy|mergecontent-metadata-strategy", "Compression Level", "Keep Path"]);
    p.skip(&["Tar Modified Time", "FlowFile Insertion Strategy"]);
    let is_avro = p.choice("Merge Format", &[("Binary Concatenation", false), ("Avro", true)])?;
    let strategy = p.word("Delimiter Strategy", "")?;
    let has_delimiters = DELIMITERS.map(|keys| p.raw(keys)).iter().any(Option::is_some);
    if is_avro {
        merger(p, m, "MergeRecord", map! {"reader" => avro(), "writer" => avro()}, &keys)?;
        m.note(AVRO_SCHEMA);
        m.gives("merged", "mime.type", "application/avro-binary");
        return Ok(());
    } else if strategy == "filename" && has_delimiters {
        return Err(p.unsupported("Delimiter Strategy"));
    }
    let is_text = strategy == "text";
    let separator = if is_text { p.constant(DELIMITERS[2])? } else { None };
    // NiFi joins the bytes as they are, whatever they hold.
    merger(p, m, "MergeContent", map! {"separator" => separator.unwrap_or_default()}, &keys)?;
    let ends = map! {"prepend" => p.template(DELIMITERS[0]), "append" => p.template(DELIMITERS[1])};
    if is_text && !ends.is_empty() {
        m.after("merged", "ends", "ReplaceText", ends);
    }
    Ok(())
}

pub(super) fn compress(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Compression Level"]);
    let compresses = p.choice("Mode", &[("compress", true), ("decompress", false)])?;
    let (format, extension) = match p.word("Compression Format", "")?.as_str() {
        "gzip" => ("gzip", ".gz"),
        "zstd" => ("zstd", ".zst"),
        _ => return Err(p.unsupported("Compression Format")),
    };
    let kind = if compresses { "CompressContent" } else { "DecompressContent" };
    m.simple(kind, map! {"format" => Some(format).filter(|it| *it != "gzip")});
    if p.flag("Update Filename", false)? {
        let filename = if compresses {
            format!("${{filename}}{extension}")
        } else {
            format!(r"${{filename:replaceAll('(?i)\{extension}$', '')}}")
        };
        let set = map! {"filename" => filename};
        m.after("success", "rename", "UpdateAttribute", map! {"set" => set});
    }
    if compresses {
        m.gives("success", "mime.type", format!("application/{format}"));
    } else {
        m.extra("success", &["mime.type"]);
    }
    Ok(())
}

pub(super) fn unpack(p: &Properties, m: &mut Mapping) -> Converted {
    const FORMAT: &str = "Packaging Format";
    p.skip(&["Allow Stored Entries With Data Descriptor|allow-stored-entries-wdd"]);
    let formats = [("use mime.type attribute", None), ("zip", Some("zip")), ("tar", Some("tar"))];
    let format = p.choice(FORMAT, &formats)?.ok_or_else(|| p.unsupported(FORMAT))?;
    p.only_if(format == "zip", "Filename Character Set", "UTF-8|US-ASCII")?;
    // NiFi matches an entry's whole path, and we only its name. The two agree after a leading `*`.
    let glob = glob(p, "File Filter")?;
    if glob.as_ref().is_some_and(|it| !it.starts_with('*') || it[1..].contains(['*', '/'])) {
        return Err(p.unsupported("File Filter"));
    }
    let step = m.step("UnpackContent", map! {"format" => format, "glob" => glob});
    fragments(m, step, "success", 1);
    m.differences.retain(|(_, name, _)| name != "segment.original.filename");
    let stem = r"${segment.original.filename:replaceAll('\.(tar|zip|pkg)$', '')}";
    m.gives("success", "segment.original.filename", stem);
    m.gives("success", "mime.type", "application/octet-stream");
    m.lacks("success", &["file.lastModifiedTime", "file.creationTime"]);
    m.lacks("success", &OWNERSHIP);
    Ok(())
}

const ALGORITHMS: [(&str, &str); 5] = [
    ("SHA-256", "sha256"),
    ("MD5", "md5"),
    ("SHA-1|SHA", "sha1"),
    ("SHA-512", "sha512"),
    ("SHA3-256", "sha3_256"),
];

pub(super) fn hash(p: &Properties, m: &mut Mapping) -> Converted {
    let is_set = p.raw("Hash Algorithm").is_some();
    let algorithm = if is_set { p.choice("Hash Algorithm", &ALGORITHMS)? } else { "md5" };
    let attribute = p.fixed("Hash Attribute Name")?.filter(|it| it != "hash.value");
    m.simple("HashContent", map! {"algorithm" => algorithm, "attribute" => attribute});
    Ok(())
}

pub(super) fn cryptographic_hash(p: &Properties, m: &mut Mapping) -> Converted {
    p.only("Fail if the content is empty|fail_when_empty|Fail When Content Empty", "false")?;
    let name = p.fixed("Hash Algorithm")?.unwrap_or("SHA-256".into());
    let algorithm = p.choice("Hash Algorithm", &ALGORITHMS)?;
    let attribute = format!("content_{name}");
    m.simple("HashContent", map! {"algorithm" => algorithm, "attribute" => attribute});
    Ok(())
}

pub(super) fn modify_bytes(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Start Offset", "End Offset"]);
    if !p.flag("Remove All Content", false)? {
        return Err("ModifyBytes is supported only if `Remove All Content` is `true`".into());
    }
    m.step_with("ReplaceText", map! {"text" => ""}, &["success"]);
    Ok(())
}
