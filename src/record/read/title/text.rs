//! What the text of one cell looks like.

/// What people write where they have no value.
const NO_VALUE: &[&str] = &[
    "na", "n/a", "#n/a", "nan", "nil", "null", "none", "missing", "unknown", "absent", "pending",
    "tbd",
];
/// The words of the most common column names. They are all that marks the header of a table of words.
const NAME_WORDS: &[&str] = &[
    "address",
    "age",
    "amount",
    "category",
    "city",
    "code",
    "comment",
    "company",
    "country",
    "currency",
    "customer",
    "date",
    "department",
    "description",
    "email",
    "first",
    "firstname",
    "id",
    "item",
    "last",
    "lastname",
    "name",
    "note",
    "order",
    "phone",
    "price",
    "product",
    "qty",
    "quantity",
    "region",
    "result",
    "role",
    "sku",
    "state",
    "status",
    "time",
    "type",
    "unit",
    "user",
    "value",
    "year",
];

/// Whether it is a number, an amount, a date or a time in any notation, a boolean or an email address.
pub(in crate::record::read) fn is_value(text: &str) -> bool {
    let is_boolean = text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
    is_numeric(text) || is_boolean || is_email(text)
}

fn is_email(text: &str) -> bool {
    let at = text.bytes().position(|byte| byte == b'@');
    at.is_some_and(|at| at > 0 && text[at..].contains('.') && !text.contains(' '))
}

fn is_numeric(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '+', '.', '(', '$', '€', '£']);
    let is_allowed = |c: char| c.is_ascii_digit() || "+-.,:/' \u{a0}eETZ%)€".contains(c);
    digits.starts_with(|c: char| c.is_ascii_digit()) && digits.chars().all(is_allowed)
}

pub(in crate::record::read) fn is_no_value(text: &str) -> bool {
    !text.contains(char::is_alphanumeric) || NO_VALUE.iter().any(|it| it.eq_ignore_ascii_case(text))
}

/// Whether it is like `Order ID` or `unit_price`.
pub(super) fn is_common_name(text: &str) -> bool {
    let is_listed = |word: &str| NAME_WORDS.iter().any(|it| it.eq_ignore_ascii_case(word));
    text.split([' ', '_']).all(is_listed)
}

pub(super) fn is_year(text: &str) -> bool {
    matches!(text.parse::<u16>(), Ok(1900..2100))
}

/// Whether it is like `Exported:` or `March 2026`.
pub(super) fn is_caption(text: &str) -> bool {
    text.ends_with(':') || text.split(|c: char| !c.is_alphanumeric()).any(is_year)
}
