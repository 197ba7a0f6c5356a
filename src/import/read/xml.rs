//! XML as a tree. A document type is refused, so no entity is fetched or expanded.

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;

use crate::flow::words::quoted;

/// How deep elements may nest. A group inside another takes two levels.
const MAX_DEPTH: usize = 128;

#[derive(Default)]
pub(in crate::import) struct Element {
    pub name: String,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.child(name).map(|child| child.text.as_str())
    }
}

/// The root of `text`.
pub(in crate::import) fn parse(text: &str) -> Result<Element, String> {
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let line = |at: u64| text.bytes().take(at as usize).filter(|byte| *byte == b'\n').count() + 1;
    let cut = || format!("it is cut short: the XML stops at line {}", line(u64::MAX >> 1));
    let mut open = Vec::<Element>::new();
    loop {
        let event = reader.read_event().map_err(|error| {
            let end = open.first().map_or(">".into(), |root| format!("</{}>", root.name));
            if !text.trim_end().ends_with(&end) {
                return cut();
            }
            format!("it is not XML at line {}: {error}", line(reader.error_position()))
        })?;
        let depth = open.len();
        let at = reader.buffer_position();
        match (event, open.last_mut()) {
            (Event::DocType(_), _) => {
                let why = "which could name external entities; NiFi writes none, so remove it";
                return Err(format!("it has a DOCTYPE at line {}, {why}", line(at)));
            }
            (Event::Start(_), _) if depth == MAX_DEPTH => {
                let line = line(at);
                return Err(format!("its elements nest over {MAX_DEPTH} deep at line {line}"));
            }
            (Event::Start(tag), _) => {
                let name = tag.local_name().as_ref().to_owned();
                open.push(Element { name, ..Element::default() });
            }
            (Event::End(_), _) => match (open.pop(), open.last_mut()) {
                (Some(child), Some(parent)) => parent.children.push(child),
                (root, _) => return root.ok_or_else(cut),
            },
            (Event::Text(text), Some(inner)) => inner.text += &text.xml10_content(),
            (Event::CData(text), Some(inner)) => inner.text += &text.xml10_content(),
            (Event::GeneralRef(name), Some(inner)) => {
                let character = name.resolve_char_ref().ok().flatten().map(String::from);
                let Some(text) = character.as_deref().or(resolve_xml_entity(&name)) else {
                    let name = quoted(&name);
                    return Err(format!("the entity {name} at line {} is not defined", line(at)));
                };
                inner.text += text;
            }
            (Event::Eof, _) => return Err(cut()),
            _ => {}
        }
    }
}
