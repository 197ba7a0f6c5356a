//! Rewrites a Java regex in Rust's syntax, where the two differ in spelling or in meaning.

use std::fmt::Write;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Dialect {
    #[default]
    Linear,
    Backtracking,
}

#[derive(Default)]
pub(super) struct Translated {
    pub text: String,
    pub needs_backtracking: bool,
    /// Whether it has a `$` or `\Z`, of which the linear form only matches at the very end.
    pub minds_final_line_end: bool,
}

/// The flags that change how a part is translated.
#[derive(Clone, Copy, Default)]
struct Flags {
    dot_all: bool,
    multi_line: bool,
    unicode_classes: bool,
    comments: bool,
}

#[derive(Default)]
struct Translator<'s> {
    rest: &'s str,
    dialect: Dialect,
    out: Translated,
    flags: Flags,
    /// The flags outside each open group.
    outer: Vec<Flags>,
    open_classes: usize,
}

type Written = Result<(), &'static str>;

const WORD: &str = "0-9A-Za-z_";
const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

pub(super) fn translate(
    source: &str,
    dialect: Dialect,
    whole: bool,
) -> Result<Translated, &'static str> {
    let mut translator = Translator { rest: source, dialect, ..Translator::default() };
    while let Some(c) = translator.next() {
        translator.step(c)?;
    }
    let mut out = translator.out;
    if whole {
        out.text = format!(r"\A(?:{})\z", out.text);
    }
    Ok(out)
}

impl<'s> Translator<'s> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, start: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(start) else { return false };
        self.rest = rest;
        true
    }

    /// Takes all up to `end`, and `end` too if there is one.
    fn until(&mut self, end: &str) -> &'s str {
        let (before, after) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = after;
        before
    }

    fn push(&mut self, text: impl std::fmt::Display) {
        // Writing to a `String` cannot fail.
        _ = write!(self.out.text, "{text}");
    }

    fn push_code(&mut self, code: u32) {
        self.push(format_args!(r"\x{{{code:x}}}"));
    }

    fn step(&mut self, c: char) -> Written {
        let in_class = self.open_classes > 0;
        match c {
            '\\' => return self.escape(),
            '#' if self.flags.comments => _ = self.until("\n"),
            '[' => {
                self.open_classes += 1;
                let start = if self.eat("^") { "[^" } else { "[" };
                let bracket = if self.eat("]") { r"\]" } else { "" };
                self.push(format_args!("{start}{bracket}"));
            }
            ']' if in_class => {
                self.open_classes -= 1;
                self.push(c);
            }
            // Rust gives `[:`, `~~` and `--` a meaning inside a class.
            ':' | '~' if in_class => self.push_code(c.into()),
            '-' if in_class && self.out.text.ends_with(['-', ']']) => self.push_code(c.into()),
            _ if in_class => self.push(c),
            '(' => return self.group(),
            ')' => {
                self.flags = self.outer.pop().ok_or("a `)` has no `(`")?;
                self.push(c);
            }
            '.' if !self.flags.dot_all => self.push(format_args!("[^{LINE_ENDS}]")),
            '$' if self.flags.multi_line && self.dialect == Dialect::Linear => self.push("(?mR:$)"),
            '$' if self.flags.multi_line => self.push(r"(?=\r|(?<!\r)\n|\z)"),
            '$' => self.end_of_text(),
            '*' | '+' | '?' | '}' => {
                self.out.needs_backtracking |= self.rest.starts_with('+');
                self.push(c);
            }
            _ => self.push(c),
        }
        Ok(())
    }

    fn end_of_text(&mut self) {
        self.out.minds_final_line_end = true;
        self.push(match self.dialect {
            Dialect::Linear => r"\z",
            Dialect::Backtracking => r"(?=(?:\r\n|\r|(?<!\r)\n)?\z)",
        });
    }

    fn group(&mut self) -> Written {
        self.outer.push(self.flags);
        if let Some(kind) = ["?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|k| self.eat(k)) {
            self.out.needs_backtracking = true;
            self.push(format_args!("({kind}"));
            return Ok(());
        }
        if self.rest.starts_with("?<") || !self.eat("?") {
            self.push('(');
            return Ok(());
        }
        let mut kept = String::new();
        let mut on = true;
        loop {
            let c = self.next().ok_or("a `(` is never closed")?;
            match c {
                ':' | ')' => {
                    let kept = kept.trim_end_matches('-');
                    if c == ')' {
                        self.outer.pop();
                    }
                    if c == ':' || !kept.is_empty() {
                        self.push(format_args!("(?{kept}{c}"));
                    }
                    return Ok(());
                }
                '-' => on = false,
                's' => self.flags.dot_all = on,
                'm' => self.flags.multi_line = on,
                'x' => self.flags.comments = on,
                'U' => self.flags.unicode_classes = on,
                'i' | 'u' | 'd' => {}
                _ => return Err("it has an unknown flag"),
            }
            if "-smxi".contains(c) {
                kept.push(c);
            }
        }
    }

    fn escape(&mut self) -> Written {
        let c = self.next().ok_or("it ends in a backslash")?;
        let not = if c.is_ascii_uppercase() { "^" } else { "" };
        match c {
            'd' | 'D' | 'w' | 'W' | 's' | 'S' | 'b' | 'B' if self.flags.unicode_classes => {
                self.push(format_args!(r"\{c}"));
            }
            'd' | 'D' => self.push(format_args!("[{not}0-9]")),
            'w' | 'W' => self.push(format_args!("[{not}{WORD}]")),
            's' | 'S' => self.push(format_args!(r"[{not}\x20\t-\r]")),
            'h' | 'H' => self.push(format_args!(r"[{not}\t\p{{Zs}}]")),
            'v' | 'V' => self.push(format_args!(r"[{not}\x0b\x0c{LINE_ENDS}]")),
            'R' => self.push(format_args!(r"(?:\r\n|[\x0b\x0c{LINE_ENDS}])")),
            'b' | 'B' if self.dialect == Dialect::Linear => self.push(format_args!(r"(?-u:\{c})")),
            'b' => {
                self.push(format_args!("(?:(?<=[{WORD}])(?![{WORD}])|(?<![{WORD}])(?=[{WORD}]))"))
            }
            'B' => {
                self.push(format_args!("(?:(?<=[{WORD}])(?=[{WORD}])|(?<![{WORD}])(?![{WORD}]))"))
            }
            'Z' => self.end_of_text(),
            'Q' => self.until(r"\E").chars().for_each(|c| self.push_code(c.into())),
            'p' | 'P' => self.property(c)?,
            'e' => self.push_code(0x1b),
            'c' => {
                let letter = self.next().ok_or(r"`\c` needs a letter")?;
                self.push_code(u32::from(letter) ^ 0x40);
            }
            '0' => {
                let code = self.code(8, if self.rest < "4" { 3 } else { 2 })?;
                self.push_code(code);
            }
            'x' if self.eat("{") => {
                let digits = self.until("}");
                self.push(format_args!(r"\x{{{digits}}}"));
            }
            'u' => {
                let mut code = self.code(16, 4)?;
                if (0xd800..0xdc00).contains(&code) && self.eat(r"\u") {
                    code = 0x10000 + ((code & 0x3ff) << 10) + (self.code(16, 4)? & 0x3ff);
                }
                self.push_code(code);
            }
            '1'..='9' | 'k' | 'G' => {
                self.out.needs_backtracking = true;
                self.push(format_args!(r"\{c}"));
            }
            'A' | 'z' | 'a' | 'f' | 'n' | 'r' | 't' | 'x' => self.push(format_args!(r"\{c}")),
            _ if c.is_ascii_alphabetic() => return Err("it has an unknown escape"),
            _ => self.push_code(c.into()),
        }
        Ok(())
    }

    /// Reads a number of at most `most` digits.
    fn code(&mut self, radix: u32, most: usize) -> Result<u32, &'static str> {
        let length = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        u32::from_str_radix(digits, radix).map_err(|_| "digits are missing after an escape")
    }

    /// `\p{...}`, where POSIX's names mean ASCII only, but for the flag `U`.
    fn property(&mut self, letter: char) -> Written {
        const POSIX: &str =
            "Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space";
        if !self.eat("{") {
            self.push(format_args!(r"\{letter}"));
            return Ok(());
        }
        let name = self.until("}");
        let not = if letter == 'P' { "^" } else { "" };
        let unicode = match name {
            "Lower" | "Upper" | "Alpha" | "Digit" | "Punct" | "Cntrl" | "Space"
                if self.flags.unicode_classes =>
            {
                name
            }
            "Alnum" if self.flags.unicode_classes => {
                self.push(format_args!(r"[{not}\p{{Alpha}}\d]"));
                return Ok(());
            }
            _ if POSIX.split(' ').any(|posix| posix == name) => {
                self.push(format_args!("[{not}[:{}:]]", name.to_lowercase()));
                return Ok(());
            }
            "InCombiningDiacriticalMarks" => {
                self.push(format_args!(r"[{not}\x{{300}}-\x{{36f}}]"));
                return Ok(());
            }
            _ if name.starts_with("In") => {
                return Err("Unicode blocks are not supported; use a script, as in `\\p{IsGreek}`");
            }
            _ => name.strip_prefix("Is").or(name.strip_prefix("java")).unwrap_or(name),
        };
        self.push(format_args!(r"\{letter}{{{unicode}}}"));
        Ok(())
    }
}
