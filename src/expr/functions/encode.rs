//! Encodings for URLs, base64, JSON strings and CSV cells. The bytes of a text are its UTF-8.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::text::from_units;
use crate::expr::EvalError;
use crate::expr::args::Args;
use crate::expr::function::Kind::{Text, TextOrNull};
use crate::expr::function::{Absent, EvalResult, Function, Gives, Param, alone, arg, on_text};

/// What an HTML form encodes, but for the space, which becomes `+`.
const FORM: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'*').remove(b'_').remove(b' ');

/// Java's decoder minds neither missing padding nor stray bits.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// JSON's escapes of one letter, and what they stand for.
const ESCAPES: [(char, char); 8] = [
    ('"', '"'),
    ('\\', '\\'),
    ('/', '/'),
    ('b', '\x08'),
    ('f', '\x0c'),
    ('n', '\n'),
    ('r', '\r'),
    ('t', '\t'),
];

const URI: &[Param] = &[
    arg("scheme", TextOrNull),
    arg("user", TextOrNull),
    arg("host", TextOrNull),
    arg("port", Text),
    arg("path", TextOrNull),
    arg("query", TextOrNull),
    arg("fragment", TextOrNull),
];

pub(super) const FUNCTIONS: &[Function] = &[
    on_text("urlEncode", &[], Gives::Text, |text, _| {
        Ok(utf8_percent_encode(&text, FORM).to_string().replace(' ', "+").into())
    })
    .doc("Encodes as an HTML form value.")
    .example("${literal('a b/é'):urlEncode()}", "a+b%2F%C3%A9"),
    on_text("urlDecode", &[], Gives::Text, |text, _| {
        if !text.split('%').skip(1).all(starts_with_byte) {
            return Err(EvalError::not(text, "URL-encoded"));
        }
        Ok(percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned().into())
    })
    .doc("Decodes an HTML form value.")
    .example("${literal('a+b%2F'):urlDecode()}", "a b/"),
    alone("getUri", URI, Gives::Text, uri)
        .doc("Builds an encoded URI. A `null` part, or a `port` of -1, is left out.")
        .example("${getUri('ftp', null, 'host', -1, '/a b', 'q', null)}", "ftp://host/a%20b?q"),
    on_text("base64Encode", &[], Gives::Text, |text, _| Ok(BASE64.encode(&*text).into()))
        .doc("Encodes as base64.")
        .example("${n:base64Encode()}", "NDI="),
    on_text("base64Decode", &[], Gives::Text, |text, _| {
        let bytes = BASE64.decode(&*text).map_err(|_| EvalError::not(text, "base64"))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned().into())
    })
    .doc("Decodes base64.")
    .example("${literal('NDI='):base64Decode()}", "42"),
    on_text("escapeJson", &[], Gives::Text, |text, _| Ok(escape_json(&text).into()))
        .absent(Absent::Empty)
        .doc("Escapes for use inside a JSON string. The result is ASCII.")
        .example(r#"${literal('"é"'):escapeJson()}"#, r#"\"\u00E9\""#),
    on_text("unescapeJson", &[], Gives::Text, |text, _| {
        unescape_json(&text).map(Into::into).ok_or_else(|| EvalError::not(text, "escaped as JSON"))
    })
    .absent(Absent::Empty)
    .doc("Decodes JSON escapes.")
    .example(r"${literal('\u00E9'):unescapeJson()}", "é"),
    on_text("escapeCsv", &[], Gives::Text, |text, _| {
        let is_plain = !text.contains([',', '"', '\r', '\n']);
        Ok(if is_plain { text } else { format!("\"{}\"", text.replace('"', "\"\"")).into() }.into())
    })
    .absent(Absent::Empty)
    .doc("Formats as a CSV cell, with quotes if they are needed.")
    .example("${list:escapeCsv()}", r#""a,b,c""#),
    on_text("unescapeCsv", &[], Gives::Text, |text, _| {
        let inside = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        Ok(inside.map(|inside| Cow::Owned(inside.replace("\"\"", "\""))).unwrap_or(text).into())
    })
    .absent(Absent::Empty)
    .doc("The text of a CSV cell.")
    .example(r#"${literal('"a,b"'):unescapeCsv()}"#, "a,b"),
];

/// Whether `text` starts with two hex digits.
fn starts_with_byte(text: &str) -> bool {
    text.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2
}

fn escape_json(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match ESCAPES.iter().find(|(_, plain)| *plain == c) {
            Some((letter, _)) => out.extend(['\\', *letter]),
            None if (' '..='~').contains(&c) => out.push(c),
            None => out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|u| format!("\\u{u:04X}"))),
        }
    }
    out
}

/// Reads Java's octal escapes too, and drops a backslash that starts none.
fn unescape_json(mut text: &str) -> Option<String> {
    let mut units = Vec::with_capacity(text.len());
    while let Some((before, after)) = text.split_once('\\') {
        units.extend(before.encode_utf16());
        let (unit, length) = match after.chars().next() {
            Some('u') => (u16::from_str_radix(after.get(1..5)?, 16).ok()?, 5),
            Some(first @ '0'..='7') => {
                let digits = after.chars().take(if first < '4' { 3 } else { 2 });
                let length = digits.take_while(|c| c.is_digit(8)).count();
                (u16::from_str_radix(&after[..length], 8).ok()?, length)
            }
            next => match ESCAPES.iter().find(|(letter, _)| Some(*letter) == next) {
                Some((_, plain)) => (*plain as u16, 1),
                None => {
                    text = after;
                    continue;
                }
            },
        };
        units.push(unit);
        text = &after[length..];
    }
    Some(from_units(units) + text)
}

/// Follows `java.net.URI`, which leaves out a part that is absent, but not one that is empty.
fn uri<'a>(args: &Args<'_, 'a>) -> EvalResult<'a> {
    let part = |index, before: &str, allowed: &str, after: &str| {
        let wrap = |text: Cow<str>| format!("{before}{}{after}", encode_uri_part(&text, allowed));
        Ok::<_, EvalError>(args.text(index)?.map(wrap).unwrap_or_default())
    };
    let host = args.text(2)?;
    let port = args.value(3)?;
    let path = part(4, "", "@/", "")?;
    let port: i32 = port.with_text(str::parse).map_err(|_| EvalError::not(&port, "a port"))?;
    let mut uri = part(0, "", "", ":")?;
    if !(uri.is_empty() || path.is_empty() || path.starts_with('/')) {
        return Err(EvalError::not(path, "a path that starts with /"));
    }
    if let Some(host) = host {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-:[]".contains(c);
        if host.is_empty() || !host.chars().all(is_allowed) {
            return Err(EvalError::not(host, "a host"));
        }
        let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
        let host = if is_bare_ipv6 { format!("[{host}]").into() } else { host };
        let port = if port == -1 { String::new() } else { format!(":{port}") };
        uri += &format!("//{}{host}{port}", part(1, "", "%", "@")?);
    }
    Ok((uri + &path + &part(5, "?", "@/?[]%", "")? + &part(6, "#", "@/?[]%", "")?).into())
}

/// Encodes all ASCII but the signs that any part may hold and those `allowed` in this one. An
/// allowed `%` stays only where it starts an encoded byte.
fn encode_uri_part(text: &str, allowed: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let stays = match c {
            '%' => allowed.contains(c) && starts_with_byte(&text[at + 1..]),
            '\0'..='\x7f' => {
                c.is_ascii_alphanumeric() || "_-!.~'()*;:&=+$,".contains(c) || allowed.contains(c)
            }
            _ => !c.is_control() && !c.is_whitespace(),
        };
        let c = &text[at..at + c.len_utf8()];
        if stays { out.push_str(c) } else { out.extend(utf8_percent_encode(c, NON_ALPHANUMERIC)) }
    }
    out
}
