//! Reading and changing an attribute that holds JSON.

use std::borrow::Cow;

use serde_json::Value as Owned;

use crate::expr::args::{Args, Compile};
use crate::expr::function::Kind::Text;
use crate::expr::function::{Absent, EvalResult, Function, Gives, Param, arg, on_text};
use crate::expr::json::{Document, Json, Kind, Path};
use crate::expr::json_path::JsonPath;
use crate::expr::json_write::{Edit, write};
use crate::expr::tree::Form;
use crate::expr::value::{Value, trim};
use crate::expr::{EvalError, Mode};
use crate::model::AttrType;

/// How deep the JSON that a function reads may nest.
const MAX_JSON_DEPTH: usize = 127;

const PATH: Param = arg("path", JsonPath::KIND);
const VALUE: Param = arg("value", Text);

pub(super) const FUNCTIONS: &[Function] = &[
    on_text("isJson", &[], Gives::Bool, |text, _| {
        Ok((trim(&text).starts_with(['{', '[']) && AttrType::Json.admits(trim(&text))).into())
    })
    .doc("Whether the subject is a JSON object or array.")
    .example("${json:isJson()}", "true"),
    on_text("jsonPath", &[PATH], Gives::Text, |text, args| {
        let Some(list) = read(&text, args)? else { return Ok("".into()) };
        show(parse(&list, MAX_JSON_DEPTH + 1)?.root(), args.mode())
    })
    .absent(Absent::Error)
    .doc("What `path` matches, or empty text. An array with one item becomes that item.")
    .example("${json:jsonPath('$.tags[1]')}", "y"),
    on_text("jsonPathDelete", &[PATH], Gives::Json, |text, args| {
        change(&text, args, &Edit::Delete)
    })
    .absent(Absent::Error)
    .doc("Deletes what `path` matches.")
    .example("${json:jsonPathDelete('$.tags')}", r#"{"id":7}"#),
    on_text("jsonPathSet", &[PATH, VALUE], Gives::Json, |text, args| {
        change(&text, args, &Edit::Set(new_value(args)?))
    })
    .absent(Absent::Error)
    .doc("Replaces what `path` matches with `value`.")
    .example("${json:jsonPathSet('$.tags', true)}", r#"{"id":7,"tags":true}"#),
    on_text("jsonPathAdd", &[PATH, VALUE], Gives::Json, |text, args| {
        change(&text, args, &Edit::Add(new_value(args)?))
    })
    .absent(Absent::Error)
    .doc("Appends `value` to the array at `path`.")
    .example("${json:jsonPathAdd('$.tags', 'z')}", r#"{"id":7,"tags":["x","y","z"]}"#),
    on_text("jsonPathPut", &[PATH, arg("key", Text), VALUE], Gives::Json, |text, args| {
        let value = Owned::from(args.text(2)?).to_string();
        change(&text, args, &Edit::Put(args.value(1)?.to_string(), value))
    })
    .absent(Absent::Error)
    .doc("Sets `key` to `value`, as a string, in the object at `path`.")
    .example("${json:jsonPathPut('$', 'n', 1)}", r#"{"id":7,"tags":["x","y"],"n":"1"}"#),
];

fn parse(text: &str, max_depth: usize) -> Result<Document<'_>, EvalError> {
    Document::parse(text, max_depth).map_err(|why| EvalError::not(text, &format!("JSON: {why}")))
}

/// The matches of `path`. Each step of the search counts as a byte of the evaluation's work.
fn select<'d>(path: &'d Path, root: Json<'d>, args: &Args) -> Result<Vec<Json<'d>>, EvalError> {
    let matches = path.select(root).map_err(refused)?;
    args.evaluator.handle(matches.steps).map(|()| matches.values)
}

fn refused(why: String) -> EvalError {
    EvalError::new(format!("the path {why}"))
}

/// What the path matches in `text`, as an array. Only a path that can match several values gives an
/// empty one.
fn read(text: &str, args: &Args) -> Result<Option<String>, EvalError> {
    let path = args.compiled::<JsonPath>(0)?;
    let document = parse(text, MAX_JSON_DEPTH)?;
    let matches = select(&path.path, document.root(), args)?;
    // Matches can lie inside each other, so together they can be far longer than the JSON.
    args.evaluator.handle(matches.iter().map(|it| it.range().len()).sum())?;
    let texts = matches.iter().map(|it| Cow::from(it.text()));
    let has_numbers = matches.first().is_some_and(|it| it.kind() == Kind::Number);
    let list = match path.function {
        None => array(texts)?,
        // `$..price.sum()` is one sum of all the prices, and `$..tags.length()` a length for each.
        Some(function) if has_numbers && path.stem.is_some() => {
            let result = function(parse(&array(texts)?, MAX_JSON_DEPTH + 1)?.root(), args.mode());
            return Ok(result.map(|json| format!("[{json}]")));
        }
        Some(function) => {
            array(matches.iter().filter_map(|it| function(*it, args.mode())).map(Cow::from))?
        }
    };
    let is_there = match &path.stem {
        Some(stem) => !select(stem, document.root(), args)?.is_empty(),
        None => list != "[]",
    };
    Ok(is_there.then_some(list))
}

fn array<'t>(items: impl Iterator<Item = Cow<'t, str>>) -> Result<String, EvalError> {
    let mut list = String::from("[");
    for item in items {
        EvalError::check_size(list.len() + item.len())?;
        list.extend([if list.len() > 1 { "," } else { "" }, &item]);
    }
    Ok(list + "]")
}

/// The second argument in JSON: a number or a boolean, unless it is text or stands in quotes.
fn new_value(args: &Args) -> Result<String, EvalError> {
    let is_quoted = matches!(&args.call.args[1].form, Form::Chain(chain) if chain.quoted);
    let value = args.value(1)?;
    let is_text = is_quoted || matches!(value, Value::Text(_) | Value::Instant(_));
    Ok(match value {
        Value::Null => "null".into(),
        _ if is_text => Owned::from(value.into_text()).to_string(),
        Value::Float(x, _) if !x.is_finite() => "null".into(),
        Value::Date(time) => time.millis().to_string(),
        _ => value.to_string(),
    })
}

fn show(json: Json, mode: Mode) -> EvalResult<'static> {
    let mut children = json.children();
    match (json.kind(), children.next(), children.next()) {
        (Kind::Word, ..) if json.text() == "null" => Ok("".into()),
        (Kind::String, ..) => match json.string() {
            Some(text) => Ok(text.into_owned().into()),
            None => Err(EvalError::not(json.text(), "text: it has half of a surrogate pair")),
        },
        (Kind::Array, Some((_, only)), None) => show(only, mode),
        _ => write(json, &Edit::Delete, &[], mode).map(Value::from),
    }
}

/// Makes `edit` at each match of the path.
fn change<'a>(text: &str, args: &Args<'_, 'a>, edit: &Edit) -> EvalResult<'a> {
    let path = args.compiled::<JsonPath>(0)?;
    let document = parse(text, MAX_JSON_DEPTH)?;
    let root = document.root();
    let matches = path.path.select_all(document.root()).map_err(refused)?;
    args.evaluator.handle(matches.steps)?;
    let fits = |place: &Json| match edit {
        Edit::Delete | Edit::Set(_) => place.range() != root.range(),
        Edit::Add(_) => place.kind() == Kind::Array,
        Edit::Put(..) => place.kind() == Kind::Object,
    };
    let lacks_match = matches!(edit, Edit::Put(..)) && matches.values.is_empty();
    if !lacks_match && matches.values.iter().all(fits) {
        return write(root, edit, &matches.values, args.mode()).map(Value::from);
    }
    if args.is_strict() {
        return Err(EvalError::not(
            args.value(0)?,
            "the path of a value that this function can change",
        ));
    }
    Ok("".into())
}
