//! Processors for content that is text.

mod extract_text;
mod layout;
mod lines;
mod replace_text;
mod replacement;
mod route_on_content;
mod split_text;

pub(super) use extract_text::ExtractText;
pub(super) use layout::Layout;
pub(super) use replace_text::ReplaceText;
pub(super) use route_on_content::RouteOnContent;
pub(super) use split_text::SplitText;
