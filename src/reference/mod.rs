//! What is made from the processors' declarations for people and editors: the JSON Schema of flow
//! files, and each processor's entry in the reference.

mod entry;
mod page;
mod properties;
mod schema;

pub(crate) use entry::Entry;
pub(crate) use page::page;
pub(crate) use schema::{flow_schema, test_schema};

/// A doc comment with each paragraph, and each item of a list, on one line.
fn unwrapped(comment: &str) -> String {
    let mut text = String::new();
    for line in comment.lines().map(str::trim_start) {
        let starts_line = line.is_empty() || line.starts_with("- ") || text.ends_with('\n');
        if !text.is_empty() {
            text.push(if starts_line { '\n' } else { ' ' });
        }
        text += line;
    }
    text
}

#[test]
fn each_item_of_a_list_keeps_its_own_line() {
    let comment = "One\ntwo.\n\n- Three\n  four.\n- Five.\n\nSix.";
    assert_eq!(unwrapped(comment), "One two.\n\n- Three four.\n- Five.\n\nSix.");
}
