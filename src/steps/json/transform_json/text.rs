//! Values from JSON and to it, with each number's text as it was.

use std::fmt;
use std::io::{self, Write};

use super::value::{Measured, Members, Value};

/// How much of a value an error message shows, in bytes.
const SHOWN_BYTES: usize = 120;

/// The value of `json`, which the scanner has found to be whole and not too deep.
pub(super) fn parse(mut json: &str) -> Result<Value, String> {
    value(&mut json)
}

/// Moves to where the next value or closing bracket starts, and gives its first byte.
fn next(rest: &mut &str) -> u8 {
    let skipped = rest.bytes().take_while(|byte| matches!(byte, 0..=b' ' | b',' | b':')).count();
    *rest = &rest[skipped..];
    rest.bytes().next().unwrap_or_default()
}

fn value(rest: &mut &str) -> Result<Value, String> {
    let (value, len) = match next(rest) {
        b'"' => return string(rest).map(Value::from),
        b'[' => {
            let mut array = Measured::<Vec<_>>::default();
            *rest = &rest[1..];
            while next(rest) != b']' {
                array.push(value(rest)?);
            }
            (Value::Array(array.into()), 1)
        }
        b'{' => {
            let mut object = Measured::<Members>::default();
            *rest = &rest[1..];
            while next(rest) != b'}' {
                object.insert(string(rest)?.into(), value(rest)?);
            }
            (Value::Object(object.into()), 1)
        }
        b't' => (Value::Bool(true), "true".len()),
        b'f' => (Value::Bool(false), "false".len()),
        b'n' => (Value::NULL, "null".len()),
        _ => {
            let len = rest.bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
            (Value::number(&rest[..len]).ok_or("a value is missing")?, len)
        }
    };
    *rest = &rest[len..];
    Ok(value)
}

fn string(rest: &mut &str) -> Result<String, String> {
    let end = memchr::memchr2(b'"', b'\\', &rest.as_bytes()[1..]).unwrap_or_default() + 1;
    let (text, len) = if rest.as_bytes()[end] == b'"' {
        (rest[1..end].to_owned(), end + 1)
    } else {
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter();
        let text = strings.next().and_then(Result::ok);
        (text.ok_or("a string has half of a `\\u` surrogate pair")?, strings.byte_offset())
    };
    *rest = &rest[len..];
    Ok(text)
}

pub(super) fn write(value: &Value, out: &mut impl Write) -> io::Result<()> {
    match value {
        Value::Null(_) => out.write_all(b"null"),
        Value::Bool(value) => write!(out, "{value}"),
        Value::Int(int) => out.write_all(itoa::Buffer::new().format(*int).as_bytes()),
        Value::Float(float) if !float.is_finite() => Err(io::Error::other(format!(
            "a result is {float}, which JSON cannot hold; was there a division by zero?"
        ))),
        Value::Float(float) => match value.int() {
            Some(int) => write(&Value::Int(int), out),
            None => Ok(serde_json::to_writer(out, float)?),
        },
        Value::Written(number) => out.write_all(number.0.as_bytes()),
        Value::String(text) => Ok(serde_json::to_writer(out, text.as_str())?),
        Value::Array(array) => {
            out.write_all(b"[")?;
            for (at, value) in array.items.iter().enumerate() {
                out.write_all(if at == 0 { b"" } else { b"," })?;
                write(value, out)?;
            }
            out.write_all(b"]")
        }
        Value::Object(object) => {
            out.write_all(b"{")?;
            for (at, (key, value)) in object.items.iter().enumerate() {
                out.write_all(if at == 0 { b"" } else { b"," })?;
                serde_json::to_writer(&mut *out, key.as_str())?;
                out.write_all(b":")?;
                write(value, out)?;
            }
            out.write_all(b"}")
        }
    }
}

/// Its start, for a message.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = io::Cursor::new([0; SHOWN_BYTES]);
        let more = if write(self, &mut shown).is_ok() { "" } else { "..." };
        let chunk = shown.get_ref()[..shown.position() as usize].utf8_chunks().next();
        write!(f, "{}{more}", chunk.map_or("", |it| it.valid()))
    }
}
