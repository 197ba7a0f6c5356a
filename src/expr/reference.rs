//! The manual's tables of functions, made from their declarations.

use super::function::{Function, Gives, Kind, Run};
use super::functions::{FAMILIES, LEFT_OUT};

/// Every function by family, and then those of NiFi's that are left out, as Markdown.
pub(crate) fn function_tables() -> String {
    let families = FAMILIES.iter().map(|(family, functions)| {
        let head = ["Subject", "Function", "Returns", "Meaning", "Example", "Result"];
        table(family, head, functions.iter().map(row))
    });
    let left_out = LEFT_OUT
        .iter()
        .map(|(name, reason, instead)| [code(name), (*reason).to_owned(), (*instead).to_owned()]);
    let left_out = table("Left out", ["Function", "Because", "Instead"], left_out);
    families.chain([left_out]).collect::<Vec<_>>().join("\n")
}

fn table<const N: usize>(
    title: &str,
    head: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', r"\|")).join(" | "))
    };
    let rows: String = rows.map(line).collect();
    format!("### {title}\n\n{}|{}\n{rows}", line(head.map(str::to_owned)), "---|".repeat(N))
}

fn row(function: &Function) -> [String; 6] {
    let subject = match (function.run, function.subject()) {
        (Run::Join | Run::Count, _) => "several",
        (_, None) => "none",
        (_, Some(Kind::Number)) => "number",
        (_, Some(Kind::Ordered)) => "number or time",
        (_, Some(Kind::Bool)) => "bool",
        (_, Some(Kind::Time)) => "time",
        (_, Some(Kind::Text | Kind::TextOrNull | Kind::Compiled(_))) => "any",
    };
    let gives = match function.gives {
        _ if matches!(function.run, Run::Many(_)) => "several",
        Gives::Text => "string",
        Gives::Int => "int",
        Gives::Decimal | Gives::Rounded => "decimal",
        Gives::Float => "float",
        Gives::Uuid => "uuid",
        Gives::Json => "json",
        Gives::Date => "date",
        Gives::Instant => "instant",
        Gives::Arithmetic(_) | Gives::DecimalOrFloat | Gives::ByMethod => "number",
        Gives::Argument => "same as `value`",
        Gives::Fallback | Gives::Branch => "same as the chosen value",
        Gives::Bool
        | Gives::PresentIf(_)
        | Gives::Equality
        | Gives::Not
        | Gives::And
        | Gives::Or => "bool",
    };
    let (example, result) = function.example;
    let signature = code(&function.signature());
    let doc = function.doc.to_owned();
    [subject.to_owned(), signature, gives.to_owned(), doc, code(example), code(result)]
}

fn code(text: &str) -> String {
    format!("`{text}`")
}
