//! The `Link` header (RFC 8288).

/// The target of the first link whose `rel` has the word `next`.
pub(super) fn next(header: &str) -> Option<&str> {
    let mut rest = header;
    loop {
        let target;
        (target, rest) = rest.split_once('<')?.1.split_once('>')?;
        let parameters;
        (parameters, rest) = rest.split_at(unquoted(rest, ',').unwrap_or(rest.len()));
        let mut words = relation(parameters).unwrap_or_default().split(' ');
        if words.any(|word| word.eq_ignore_ascii_case("next")) {
            return Some(target.trim());
        }
    }
}

fn relation(mut parameters: &str) -> Option<&str> {
    loop {
        parameters = &parameters[unquoted(parameters, ';')? + 1..];
        let parameter = &parameters[..unquoted(parameters, ';').unwrap_or(parameters.len())];
        if let Some((name, value)) = parameter.split_once('=')
            && name.trim().eq_ignore_ascii_case("rel")
        {
            return Some(value.trim().trim_matches('"'));
        }
    }
}

/// Where `sign` first stands outside quotes.
fn unquoted(text: &str, sign: char) -> Option<usize> {
    let mut chars = text.char_indices();
    let mut is_quoted = false;
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' if is_quoted => _ = chars.next(),
            '"' => is_quoted = !is_quoted,
            _ if c == sign && !is_quoted => return Some(at),
            _ => {}
        }
    }
    None
}
