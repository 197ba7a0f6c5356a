//! Processors for content that is text.

mod extract_text;
mod layout;
mod lines;
mod replace_text;
mod replacement;
mod route_on_content;
mod split_text;

pub(crate) use extract_text::ExtractText;
pub(crate) use layout::PieceLayout;
pub(crate) use replace_text::ReplaceText;
pub(crate) use route_on_content::RouteOnContent;
pub(crate) use split_text::SplitText;
