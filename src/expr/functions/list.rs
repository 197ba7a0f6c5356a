//! Text that is a list, with a delimiter between its items.

use std::borrow::Cow;

use indexmap::IndexSet;

use crate::expr::EvalError;
use crate::expr::args::Args;
use crate::expr::function::Kind::{Bool, Number, Text};
use crate::expr::function::{Absent, EvalResult, Function, Gives, Param, arg, on_text, opt};

const DELIMITER: &[Param] = &[arg("delimiter", Text)];
const FIELD: &[Param] = &[
    arg("index", Number),
    opt("delimiter", Text),
    opt("quote", Text),
    opt("escape", Text),
    opt("strip", Bool),
];

pub(super) const FUNCTIONS: &[Function] = &[
    on_text("getDelimitedField", FIELD, Gives::Text, field)
        .absent(Absent::Empty)
        .doc(r#"Field number `index`, counted from 1. The defaults are `,`, `"` and `\`. `strip` removes quotes and escapes."#)
        .example("${list:getDelimitedField(2)}", "b"),
    on_text("unique", DELIMITER, Gives::Text, |text, args| {
        rejoin(text, args, |items| IndexSet::<_>::from_iter(items).into_iter().collect())
    })
    .doc("Removes repeated items.")
    .example("${literal('b,a,b'):unique(',')}", "b,a"),
    on_text("compactDelimitedList", DELIMITER, Gives::Text, |text, args| {
        rejoin(text, args, |items| items.into_iter().filter(|item| !item.is_empty()).collect())
    })
    .absent(Absent::Empty)
    .doc("Removes empty items.")
    .example("${literal(',a,,b,'):compactDelimitedList(',')}", "a,b"),
    on_text("trimDelimitedList", DELIMITER, Gives::Text, |text, args| {
        rejoin(text, args, |mut items| {
            while items.pop_if(|item| item.is_empty()).is_some() {}
            items.into_iter().skip_while(|item| item.is_empty()).collect()
        })
    })
    .absent(Absent::Empty)
    .doc("Removes empty items from both ends.")
    .example("${literal(',a,,b,'):trimDelimitedList(',')}", "a,,b"),
];

fn rejoin<'a>(
    text: Cow<'a, str>,
    args: &Args<'_, 'a>,
    edit: fn(Vec<&str>) -> Vec<&str>,
) -> EvalResult<'a> {
    Ok(match args.text(0)?.filter(|delimiter| !delimiter.is_empty()) {
        Some(delimiter) => edit(text.split(&*delimiter).collect()).join(&delimiter).into(),
        None => text.into(),
    })
}

fn field<'a>(text: Cow<'a, str>, args: &Args<'_, 'a>) -> EvalResult<'a> {
    let sign = |index, default| {
        if index >= args.count() {
            return Ok(default);
        }
        let value = args.value(index)?;
        value.with_text(str::parse::<char>).map_err(|_| EvalError::not(value, "one character"))
    };
    let wanted = args.int(0)?;
    let delimiter = sign(1, ',')?;
    let quote = sign(2, '"')?;
    let escape = sign(3, '\\')?;
    if delimiter == quote || delimiter == escape || quote == escape {
        let message = format!(
            "the delimiter {delimiter:?}, quote {quote:?} and escape {escape:?} must differ"
        );
        return Err(EvalError::new(message));
    }
    let strip = args.count() > 4 && args.truth(&args.value(4)?)?;
    let mut out = String::new();
    let mut index = 1;
    let mut quoted = false;
    let mut escaped = false;
    for c in text.chars() {
        let is_quote = c == quote && !escaped;
        quoted ^= is_quote;
        if c == delimiter && !escaped && !quoted {
            index += 1;
        } else if index > wanted {
            break;
        } else if index == wanted && !(strip && (is_quote || c == escape)) {
            out.push(c);
        }
        escaped = c == escape && !escaped;
    }
    Ok(out.into())
}
