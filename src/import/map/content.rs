//! Content of any kind.

use super::files::glob;
use super::text::fragments;
use crate::import::Carried;
use crate::import::mapping::{Mapping, success};
use crate::import::properties::Properties;
use crate::import::surroundings::Surroundings;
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
) -> Carried {
    const BY: &str = "Correlation Attribute Name";
    p.only("Attribute Strategy", "Keep Only Common Attributes")?;
    let defragments =
        p.choice("Merge Strategy", &[("Bin-Packing Algorithm", false), ("Defragment", true)])?;
    let mut properties = properties.with("defragment", defragments);
    if defragments {
        p.skip(&[
            BY,
            keys.min_count,
            keys.max_count,
            keys.min_size,
            keys.max_size,
            "Bin Termination Check",
        ]);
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
    // With one key there is one bin. A set that NiFi would push out unfinished is waited for.
    let max_bins = p.number(keys.max_bins.0)?.unwrap_or(keys.max_bins.1);
    let max_bins = (!properties.get("by").is_empty()).then_some(max_bins);
    let step = m.step(
        kind,
        properties.with("max_age", p.duration("Max Bin Age")?).with("max_bins", max_bins),
    );
    m.takes_many = true;
    m.outlet("merged", success(step));
    m.same(step, &["original", "failure"]);
    m.lacks("merged", &["merge.bin.age", "merge.reason", "merge.uuid"]);
    m.lacks("original", &["merge.uuid"]);
    Ok(())
}

pub(super) fn merge(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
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
        let avro = || map! {"format" => "avro"};
        merger(p, m, "MergeRecord", map! {"reader" => avro(), "writer" => avro()}, &keys)?;
        m.note(super::formats::AVRO_SCHEMA);
        m.gives("merged", "mime.type", "application/avro-binary");
        return Ok(());
    } else if strategy == "filename" && has_delimiters {
        return p.unmatched("Delimiter Strategy");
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

pub(super) fn compress(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    p.skip(&["Compression Level"]);
    let compresses = p.choice("Mode", &[("compress", true), ("decompress", false)])?;
    let formats = [
        ("use mime.type attribute", None),
        ("gzip", Some(("gzip", ".gz"))),
        ("zstd", Some(("zstd", ".zst"))),
    ];
    let (format, extension) = p
        .choice("Compression Format", &formats)?
        .map_or_else(|| p.unmatched("Compression Format"), Ok)?;
    let kind = if compresses { "CompressContent" } else { "DecompressContent" };
    m.simple(kind, map! {"format" => Some(format).filter(|it| *it != "gzip")});
    if p.flag("Update Filename", false)? {
        let filename = match compresses {
            true => format!("${{filename}}{extension}"),
            false => format!(r"${{filename:replaceAll('(?i)\{extension}$', '')}}"),
        };
        m.after(
            "success",
            "rename",
            "UpdateAttribute",
            map! {"set" => map! {"filename" => filename}},
        );
    }
    match compresses {
        true => m.gives("success", "mime.type", format!("application/{format}")),
        false => m.extra("success", &["mime.type"]),
    }
    Ok(())
}

pub(super) fn unpack(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    const FORMAT: &str = "Packaging Format";
    p.skip(&["Allow Stored Entries With Data Descriptor|allow-stored-entries-wdd"]);
    let formats = [("use mime.type attribute", None), ("zip", Some("zip")), ("tar", Some("tar"))];
    let format = p.choice(FORMAT, &formats)?.map_or_else(|| p.unmatched(FORMAT), Ok)?;
    p.only_if(format == "zip", "Filename Character Set", "UTF-8|US-ASCII")?;
    // NiFi matches a file's whole path, and we its name, which is the same after a star.
    let glob = glob(p, "File Filter")?;
    if glob.as_ref().is_some_and(|it| !it.starts_with('*') || it[1..].contains(['*', '/'])) {
        return p.unmatched("File Filter");
    }
    let step = m.step("UnpackContent", map! {"format" => format, "glob" => glob});
    fragments(m, step, "success", 1);
    m.given.retain(|(_, name, _)| name != "segment.original.filename");
    let stem = r"${segment.original.filename:replaceAll('\.(tar|zip|pkg)$', '')}";
    m.gives("success", "segment.original.filename", stem);
    m.gives("success", "mime.type", "application/octet-stream");
    m.lacks(
        "success",
        &[
            "file.lastModifiedTime",
            "file.creationTime",
            "file.owner",
            "file.group",
            "file.permissions",
        ],
    );
    Ok(())
}

const ALGORITHMS: [(&str, &str); 5] = [
    ("SHA-256", "sha256"),
    ("MD5", "md5"),
    ("SHA-1|SHA", "sha1"),
    ("SHA-512", "sha512"),
    ("SHA3-256", "sha3_256"),
];

pub(super) fn hash(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    let algorithm = if p.raw("Hash Algorithm").is_some() {
        p.choice("Hash Algorithm", &ALGORITHMS)?
    } else {
        "md5"
    };
    let attribute = p.fixed("Hash Attribute Name")?.filter(|it| it != "hash.value");
    m.simple("HashContent", map! {"algorithm" => algorithm, "attribute" => attribute});
    Ok(())
}

pub(super) fn cryptographic_hash(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    p.only("Fail if the content is empty|fail_when_empty|Fail When Content Empty", "false")?;
    let attribute =
        format!("content_{}", p.fixed("Hash Algorithm")?.as_deref().unwrap_or("SHA-256"));
    m.simple(
        "HashContent",
        map! {"algorithm" => p.choice("Hash Algorithm", &ALGORITHMS)?, "attribute" => attribute},
    );
    Ok(())
}

pub(super) fn modify_bytes(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    p.skip(&["Start Offset", "End Offset"]);
    if !p.flag("Remove All Content", false)? {
        return Err("it is carried over only where it removes all the content".into());
    }
    let step = m.step("ReplaceText", map! {"text" => ""});
    m.same(step, &["success"]);
    Ok(())
}
