//! The text of a query, and what follows from the text alone.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{self, Expr, Ident, SelectItem, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Deserializer};

use super::{refusals, syntax, table};
use crate::flow::read::{Here, Text};
use crate::flow::words::closest;
use crate::flow::{Code, Diagnostic, Name, Span, Template};

/// The longest query, in bytes.
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default, schemars::JsonSchema)]
#[schemars(inline, with = "String", extend("format" = "SQL"))]
pub(in crate::steps::records::query_record) struct Query {
    pub(super) span: Span,
    /// With an `AS` after each computed result.
    pub(super) tokens: Arc<[TokenWithSpan]>,
    pub(super) names: Arc<Names>,
}

/// The names in a query.
#[derive(Debug, Default)]
pub(super) struct Names {
    /// Every word and quoted name, in lower case, with its first spelling and place.
    pub words: IndexMap<String, Name>,
    /// The names of tables, in lower case.
    pub tables: IndexSet<String>,
    /// The names that the query gives to columns, in lower case.
    pub aliases: IndexSet<String>,
    /// The names that it reads as columns.
    pub columns: IndexSet<String>,
    /// The names that it gives to its results.
    pub results: Vec<String>,
    /// Its `:values`, without the sign.
    pub values: IndexSet<String>,
    pub has_star: bool,
}

impl<'de> Deserialize<'de> for Query {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let refuse = |why| {
            let message = format!("the query {} {why}", here.subject());
            here.report(Diagnostic::error(Code::BadValue, message));
        };
        let text = here.text("a query", Text::Open);
        let query = text.and_then(|text| Self::read(&text, &here).map_err(refuse).ok());
        Ok(query.unwrap_or_else(|| {
            here.cx.guess();
            Self::default()
        }))
    }
}

impl Query {
    fn read(text: &str, here: &Here) -> Result<Self, String> {
        if text.contains("${") {
            let help = "give the value a name under `values`, and write `:name`";
            return Err(format!("cannot hold `${{...}}`: {help}"));
        }
        if text.len() > MAX_BYTES {
            return Err(format!("is longer than {} KiB", MAX_BYTES >> 10));
        }
        let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
        let mut tokens = tokens.map_err(|error| format!("has a syntax error: {error}"))?;
        free_names(&mut tokens);
        let parsed = parse(tokens.clone()).map_err(|why| refusals::of_tokens(&tokens, why))?;
        refusals::check(&parsed)?;
        let mut names = Names::default();
        names.tables.insert(table::NAME.into());
        _ = parsed.visit(&mut names);
        let tokens = with_aliases(tokens, text, &names.tables).map_err(syntax_error)?;
        names.results = result_names(&parse(tokens.clone())?.body);
        let is_placed = here.node.text() == Some(text);
        for TokenWithSpan { token, span } in &tokens {
            let Token::Word(word) = token else { continue };
            let quotes = usize::from(word.quote_style.is_some());
            let part =
                offset(text, span.start) + quotes..offset(text, span.end).saturating_sub(quotes);
            let at = if is_placed && !part.is_empty() { here.within(part) } else { here.node.span };
            names
                .words
                .entry(word.value.to_lowercase())
                .or_insert(Name::new(word.value.clone(), at));
        }
        Ok(Self { span: here.node.span, tokens: tokens.into(), names: names.into() })
    }

    /// A finding for each `:name` that `values` lacks.
    pub fn unbound_values(&self, values: &IndexMap<Name, Template>) -> Vec<Diagnostic> {
        let finding = |name: &String| {
            Diagnostic::error(Code::BadValue, format!("`values` has nothing for `:{name}`"))
                .at(self.span)
                .suggest(closest(name, values.keys().map(|it| it.as_str())))
        };
        self.names
            .values
            .iter()
            .filter(|it| !values.contains_key(it.as_str()))
            .map(finding)
            .collect()
    }
}

/// Lets a field have a common name that the parser reserves for the syntax of other databases.
fn free_names(tokens: &mut [TokenWithSpan]) {
    use Keyword::*;
    let places = Vec::from_iter(
        (0..tokens.len()).filter(|at| !matches!(tokens[*at].token, Token::Whitespace(_))),
    );
    for pair in places.windows(2) {
        let before = tokens[pair[0]].token.clone();
        let follows = |keyword| matches!(&before, Token::Word(it) if it.keyword == keyword);
        let mut rest = tokens[pair[1] + 1..].iter().map(|it| &it.token);
        let next = rest.find(|it| !matches!(it, Token::Whitespace(_))).cloned();
        let Token::Word(word) = &mut tokens[pair[1]].token else { continue };
        let is_name = match word.keyword {
            TOP | SORT | VIEW | CLUSTER | DISTRIBUTE | MINUS => true,
            END | OFFSET => before == Token::Comma || follows(SELECT),
            TRIM | EXCLUDE => next != Some(Token::LParen),
            INTERVAL => {
                !follows(AS)
                    && !matches!(next, Some(Token::SingleQuotedString(_) | Token::Number(..)))
            }
            _ => false,
        };
        if is_name {
            word.keyword = NoKeyword;
        }
    }
}

/// The one `SELECT` that `tokens` are, or else what is wrong with them.
pub(super) fn parse(tokens: Vec<TokenWithSpan>) -> Result<Box<ast::Query>, String> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let first = parser.peek_token().token;
    let starts = [Keyword::SELECT, Keyword::WITH, Keyword::VALUES, Keyword::NoKeyword];
    if matches!(first, Token::Word(word) if !starts.contains(&word.keyword)) {
        return Err(refusals::NOT_A_SELECT.into());
    }
    let mut statements = parser.parse_statements().map_err(syntax_error)?;
    match statements.pop() {
        Some(_) if !statements.is_empty() => Err("is more than one statement".into()),
        Some(ast::Statement::Query(query)) => Ok(query),
        _ => Err(refusals::NOT_A_SELECT.into()),
    }
}

fn syntax_error(error: ParserError) -> String {
    match error {
        ParserError::RecursionLimitExceeded => "is nested too deeply".into(),
        ParserError::ParserError(why) | ParserError::TokenizerError(why) => {
            format!("has a syntax error: {why}")
        }
    }
}

/// Names each computed result after its own text, and a member such as `customer.id` after the member.
fn with_aliases(
    mut tokens: Vec<TokenWithSpan>,
    text: &str,
    tables: &IndexSet<String>,
) -> Result<Vec<TokenWithSpan>, ParserError> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens.clone());
    let mut aliases = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let is_member = at > 0 && tokens[at - 1].token == Token::Period;
        if is_member || !matches!(&token.token, Token::Word(it) if it.keyword == Keyword::SELECT) {
            continue;
        }
        // A subquery's `SELECT` lies inside a list that has already been read.
        while parser.index() > at {
            parser.prev_token();
        }
        while parser.index() <= at {
            parser.next_token_no_skip();
        }
        parser.parse_all_or_distinct()?;
        loop {
            let start = offset(text, parser.peek_token().span.start);
            let Ok(item) = parser.parse_select_item() else { break };
            let is_blank = |it: &TokenWithSpan| matches!(it.token, Token::Whitespace(_));
            let read = &tokens[..parser.index().min(tokens.len())];
            let last = read.iter().rposition(|it| !is_blank(it)).unwrap_or(at);
            if let SelectItem::UnnamedExpr(expr) = &item {
                let written = &text[start..offset(text, tokens[last].span.end)];
                aliases.extend(alias_of(expr, written, tables).map(|name| (last + 1, name)));
            }
            if !parser.consume_token(&Token::Comma) {
                break;
            }
        }
    }
    aliases.sort();
    for (at, name) in aliases.into_iter().rev() {
        let added = [Token::make_keyword("AS"), Token::make_word(&name, Some('"'))];
        tokens.splice(at..at, added.map(TokenWithSpan::wrap));
    }
    Ok(tokens)
}

/// `None` for a column, which keeps its own name.
fn alias_of(expr: &Expr, written: &str, tables: &IndexSet<String>) -> Option<String> {
    match expr {
        Expr::Nested(inner) => alias_of(inner, written, tables),
        Expr::CompoundIdentifier(parts) => match &parts[..] {
            [table, _] if tables.contains(&table.value.to_lowercase()) => None,
            _ => parts.last().map(|member| member.value.clone()),
        },
        _ if syntax::column_name(expr).is_some() => None,
        _ => Some(written.into()),
    }
}

fn result_names(body: &ast::SetExpr) -> Vec<String> {
    let alias = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
        _ => None,
    };
    match body {
        ast::SetExpr::Select(select) => select.projection.iter().filter_map(alias).collect(),
        ast::SetExpr::Query(query) => result_names(&query.body),
        ast::SetExpr::SetOperation { left, .. } => result_names(left),
        _ => Vec::new(),
    }
}

/// The byte at `place`. An added token has no place, and gets 0.
fn offset(text: &str, place: Location) -> usize {
    let lines = text.split_inclusive('\n').take(place.line.saturating_sub(1) as usize);
    let start: usize = lines.map(str::len).sum();
    let before = text[start..].chars().take(place.column.saturating_sub(1) as usize);
    start + before.map(char::len_utf8).sum::<usize>()
}

impl Names {
    fn add_table(&mut self, alias: &ast::TableAlias) {
        self.tables.insert(lower(&alias.name));
        self.aliases.extend(alias.columns.iter().map(|column| lower(&column.name)));
    }
}

fn lower(name: &Ident) -> String {
    name.value.to_lowercase()
}

impl Visitor for Names {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        query.with.iter().flat_map(|it| &it.cte_tables).for_each(|cte| self.add_table(&cte.alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
        for item in &select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => _ = self.aliases.insert(lower(alias)),
                SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..) => self.has_star = true,
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::UNNEST { alias, .. }
        | TableFactor::NestedJoin { alias, .. } = table
        {
            alias.iter().for_each(|alias| self.add_table(alias));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.columns.extend(syntax::column_name(expr).map(|name| name.value.clone()));
        if let Expr::Value(value) = expr
            && let ast::Value::Placeholder(name) = &value.value
        {
            self.values.insert(name[1..].into());
        }
        ControlFlow::Continue(())
    }
}
