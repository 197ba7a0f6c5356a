//! What a notice says, in its attributes and in its JSON content.

use serde::Serialize;
use serde_json::Value;

use crate::flow::credentials;
use crate::model::{AttrType, ContentType, Field, Fields, FlowFile, FlowFileId};
use crate::processor::state::to_json;
use crate::processor::wiring::{Common, Wiring};
use crate::processor::{Effect, FieldEffect, Gives, Relationship, Result, Session};
use crate::store::{Event, Origin};

/// Each field of the content is also an attribute, with this before its name.
const PREFIX: &str = "notice.";
/// Names the flow whose notice a FlowFile is. It is not declared, so a flow has no reason to change it.
const MARK: &str = "notice.origin";
const MIME_TYPE: &str = "mime.type";
const DEAD_LETTER: &str = "dead_letter";
const STUCK: &str = "stuck";
/// The longest reason or file name, in bytes.
const MAX_TEXT_BYTES: usize = 2048;

/// One or more failures of one step. All but `count` describes the first.
#[derive(Default, Serialize)]
pub(crate) struct Notice {
    kind: String,
    pub flow: String,
    pub step: String,
    time: String,
    pub count: u64,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uuid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filename: Option<String>,
}

#[derive(Serialize)]
struct Content<'a> {
    #[serde(flatten)]
    notice: &'a Notice,
    text: &'a str,
}

/// The relationship that notices leave by.
pub(super) fn relationship() -> Relationship {
    let fields = [
        ("kind", AttrType::OneOf(vec![DEAD_LETTER.into(), STUCK.into()]), false),
        ("flow", AttrType::String, false),
        ("step", AttrType::String, false),
        ("time", AttrType::Timestamp, false),
        ("count", AttrType::Int, false),
        ("reason", AttrType::String, false),
        ("queue", AttrType::String, true),
        ("id", AttrType::Int, true),
        ("uuid", AttrType::Uuid, true),
        ("filename", AttrType::String, true),
        ("text", AttrType::String, false),
    ];
    let attributes = fields.clone().map(|(name, ty, is_optional)| {
        let name = format!("{PREFIX}{name}").as_str().into();
        if is_optional { Effect::MaySet(name, ty) } else { Effect::Set(name, ty) }
    });
    let fields = fields.map(|(name, ty, is_optional)| (name.into(), Field::new(ty, is_optional)));
    Relationship::success()
        .with(attributes)
        .sets("filename", AttrType::String)
        .sets(MIME_TYPE, AttrType::String)
        .gives(Gives::Content(ContentType::Json))
        .with_fields([FieldEffect::Replace(Fields::exactly(fields))])
}

pub(super) fn is_from(flow: &str, flowfile: &FlowFile) -> bool {
    flowfile.attributes.get(MARK) == Some(flow)
}

/// `KIND/STEP`. The drafts with the same key share a limit.
pub(super) fn key_of(draft: &FlowFile) -> String {
    let get = |name| draft.attributes.get(name).unwrap_or_default();
    format!("{}/{}", get("notice.kind"), get("notice.step"))
}

pub(super) fn count_of(draft: &FlowFile) -> u64 {
    draft.attributes.get("notice.count").and_then(|count| count.parse().ok()).unwrap_or(1)
}

impl Notice {
    /// `since` is in milliseconds since 1970.
    pub fn stuck(flow: &str, step: &str, since: i64, reason: &str) -> Self {
        let time = jiff::Timestamp::from_millisecond(since).unwrap_or_default();
        Self {
            kind: STUCK.into(),
            flow: flow.into(),
            step: step.into(),
            time: format!("{time:.3}"),
            count: 1,
            reason: shortened(&credentials::hide(reason)),
            ..Self::default()
        }
    }

    pub(super) fn dead_letter(letter: &FlowFile, flow: &str, wiring: &Wiring) -> Self {
        let reason = letter.attributes.get("error.message").unwrap_or("no reason was given");
        Self {
            kind: DEAD_LETTER.into(),
            queue: Some(wiring.dead_letters.name().into()),
            id: Some(letter.id.0),
            uuid: Some(letter.uuid().to_string()),
            filename: letter.attributes.get("filename").map(shortened),
            ..Self::stuck(flow, &wiring.name, wiring.common.clock.now(), reason)
        }
    }

    /// A FlowFile for the pending queue. It is a child of its dead letter, so that the dead letter's
    /// lineage shows the notice, and a purge erases the notice from the history.
    pub(super) fn draft(&self, common: &Common) -> (FlowFile, Origin) {
        let mut draft = FlowFile::new(common.store.id(), common.store.new_id(), common.clock.now());
        self.set_attributes(&mut draft);
        let Some(letter) = self.id else { return (draft, Origin(None, Event::Created)) };
        draft.parent = FlowFileId(letter);
        (draft, Origin(None, Event::Forked))
    }

    pub(super) fn from_draft(draft: &FlowFile) -> Self {
        let get = |name| draft.attributes.get(&format!("{PREFIX}{name}")).map(String::from);
        Self {
            kind: get("kind").unwrap_or_default(),
            flow: get("flow").unwrap_or_default(),
            step: get("step").unwrap_or_default(),
            time: get("time").unwrap_or_default(),
            count: count_of(draft),
            reason: get("reason").unwrap_or_default(),
            queue: get("queue"),
            id: get("id").and_then(|id| id.parse().ok()),
            uuid: get("uuid"),
            filename: get("filename"),
        }
    }

    fn set_attributes(&self, flowfile: &mut FlowFile) {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { return };
        for (name, value) in fields {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            flowfile.set(&format!("{PREFIX}{name}"), &text);
        }
    }

    /// Turns a draft into this notice.
    pub(super) fn complete(&self, flowfile: &mut FlowFile, session: &mut Session) -> Result<()> {
        let text = &self.text();
        self.set_attributes(flowfile);
        flowfile.set(&format!("{PREFIX}text"), text);
        flowfile.set(MARK, &self.flow);
        flowfile.set("filename", &format!("{}.json", flowfile.uuid()));
        flowfile.set(MIME_TYPE, "application/json");
        flowfile.set_content(session.write(&to_json(&Content { notice: self, text }))?);
        Ok(())
    }

    /// The notice as a sentence.
    fn text(&self) -> String {
        let Self { flow, step, time, count, reason, .. } = self;
        let what = match (self.kind.as_str(), count) {
            (STUCK, 1) => format!("has been stuck since {time}"),
            (STUCK, _) => format!("got stuck {count} times since {time}. The first time"),
            (_, 1) => "made a dead letter".into(),
            _ => format!("made {count} dead letters since {time}. The first"),
        };
        match &self.filename {
            Some(name) => format!("{flow}/{step} {what}: {reason} (in {name:?})"),
            None => format!("{flow}/{step} {what}: {reason}"),
        }
    }
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into()
}
