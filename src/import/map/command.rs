//! Processors that run a program.

use crate::import::Converted;
use crate::import::mapping::{Mapping, port, success};
use crate::import::properties::Properties;
use crate::import::syntax::expression;
use crate::import::yaml::{Yaml, map};

/// NiFi has no timeout for a command.
const TIMEOUT: &str = "1d";

/// `text` cut at each `delimiter` that is outside double quotes and expressions.
fn arguments(text: &str, delimiter: char) -> Vec<String> {
    let mut all = Vec::new();
    let mut argument = String::new();
    let mut is_quoted = false;
    for (part, is_expression) in expression::parts(text) {
        for c in part.chars() {
            match c {
                _ if is_expression => argument.push(c),
                '"' => is_quoted = !is_quoted,
                _ if c == delimiter && !is_quoted => all.push(std::mem::take(&mut argument)),
                _ => argument.push(c),
            }
        }
    }
    all.push(argument);
    all
}

/// The properties that both processors have. `program` is the key of the program's path, and
/// `is_listed` is whether the arguments are all in one property.
fn command(
    p: &Properties,
    m: &mut Mapping,
    program: &str,
    delimiter: char,
    is_listed: bool,
) -> Converted<Yaml> {
    const ARGUMENTS: &str = "Command Arguments";
    let delimiter =
        p.fixed("Argument Delimiter")?.and_then(|it| it.chars().next()).unwrap_or(delimiter);
    let mut words = vec![p.required(program, Properties::text)?.trim().to_owned()];
    if let Some(written) = p.raw(ARGUMENTS).filter(|it| is_listed && !it.trim().is_empty()) {
        // A parameter that holds several arguments must be cut too.
        let whole = p.parameters.filled(p.component.group, written).unwrap_or(written.into());
        let has_more = arguments(&whole, delimiter).len() != arguments(written, delimiter).len();
        let written = if has_more { p.fill(ARGUMENTS, written)? } else { written.into() };
        words.extend(arguments(&p.translate(&written), delimiter));
        if !expression::subjects(&words[1..].concat()).is_empty() {
            m.note(
                "unlike NiFi, this step never splits an expression's result into several arguments",
            );
        }
    }
    let directory = p.constant("Working Directory")?;
    let mut numbered = Vec::new();
    let mut env = Vec::new();
    let mut secret_env = Vec::new();
    for (property, value) in p.dynamic() {
        let key = property.key.as_str();
        match key.strip_prefix("command.argument.").and_then(|it| it.parse::<u64>().ok()) {
            Some(_) if is_listed => {}
            Some(_) if property.is_sensitive => {
                return Err(p.refusal(key, "is sensitive, and an argument cannot hold a secret"));
            }
            Some(number) => numbered.push((number, p.translate(value))),
            None if property.is_sensitive => {
                secret_env.push((key, p.secret_for(value, &key.to_lowercase())))
            }
            None => {
                let value = value.replace("${", "$${");
                env.push((key, p.parameters.renamed(p.component.group, &value, false)));
            }
        }
    }
    numbered.sort();
    words.extend(numbered.into_iter().map(|(_, word)| word));
    Ok(map! {
        "command" => words,
        "directory" => directory,
        "env" => Yaml::from_iter(env),
        "secret_env" => Yaml::from_iter(secret_env),
        "timeout" => TIMEOUT,
    })
}

pub(super) fn stream(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&["Max Attribute Length"]);
    let strategies = [("Command Arguments Property", true), ("Dynamic Property Arguments", false)];
    let is_listed = p.choice("Command Arguments Strategy|argumentsStrategy", &strategies)?;
    let into = p.fixed("Output Destination Attribute")?;
    let mime_type = p.fixed("Output MIME Type")?;
    let stdin = p.flag("Ignore STDIN", false)?.then_some("false");
    let properties = command(p, m, "Command Path", ';', is_listed)?.with("stdin", stdin);
    let step = m.step("ExecuteCommand", properties.with("into", into.clone()));
    for name in ["output stream", "nonzero status", "original"] {
        m.gives(name, "execution.command", p.text("Command Path")?.unwrap_or_default());
        m.lacks(name, &["execution.command.args"]);
    }
    if let Some(attribute) = into {
        m.outlet("original", success(step));
        if p.node.is_connected("original") {
            m.outlet("original", port(step, "failure"));
        }
        m.never(&["output stream", "nonzero status"]);
        m.note(format!(
            "`{attribute}` holds the whole output, and is not set if the command fails"
        ));
        return Ok(());
    }
    m.outlet("output stream", success(step));
    m.outlet("nonzero status", port(step, "failure"));
    m.same(step, &["original"]);
    m.gives("nonzero status", "execution.error", "${error.message}");
    if let Some(mime_type) = mime_type {
        m.gives("output stream", "mime.type", mime_type);
    }
    if p.node.is_connected("nonzero status") {
        m.note("a FlowFile in `failure` holds the command's input; in NiFi it holds the output");
    }
    Ok(())
}

pub(super) fn process(p: &Properties, m: &mut Mapping) -> Converted {
    let joins = p.flag("Redirect Error Stream", false)?;
    let mime_type = p.fixed("MIME Type|Output MIME type")?;
    if p.raw("Batch Duration").is_some() {
        return Err(p.refusal("Batch Duration", "is not supported: a command must end first"));
    }
    let mut properties = command(p, m, "Command", ' ', true)?;
    if joins {
        let shell = ["sh", "-c", r#"exec "$@" 2>&1"#, "sh"].into_iter();
        let words: Vec<_> = shell.chain(properties.get("command").texts()).collect();
        properties = map! {"command" => words}.and(&properties.with("command", Yaml::Absent));
    }
    m.step_with("ExecuteCommand", properties, &["success"]);
    m.keep_if("success", "${fileSize:gt(0)}");
    m.may_start(p.node);
    m.gives("success", "command", p.text("Command")?.unwrap_or_default());
    m.gives("success", "command.arguments", p.template("Command Arguments").unwrap_or_default());
    if let Some(mime_type) = mime_type {
        m.gives("success", "mime.type", mime_type);
    }
    m.extra("success", &["execution.status", "execution.error"]);
    m.note("if the command's exit status is not 0, the FlowFile becomes a dead letter and the output is lost");
    Ok(())
}
