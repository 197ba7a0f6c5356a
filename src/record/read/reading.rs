//! What a reader says of its records, for the checker, for dead letters and for its own rules.

use super::{Dialect, Form, Format};
use crate::flow::Name;
use crate::model::{Field, Fields, Presence};

#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    /// The fields that the reader itself names, as a pattern does by its groups.
    pub(super) own: Option<Fields>,
    /// Its `fields`.
    pub(super) declared: Vec<(Name, Field)>,
    /// Whether a record with any other field is invalid.
    pub(super) rejects_others: bool,
    /// Its `infer` and `nulls`.
    pub(super) infers: bool,
    pub(super) nulls: Vec<String>,
    /// How many lines it expects above the first record of each FlowFile.
    pub header_lines: u64,
    /// Whether it skips the last lines of each FlowFile.
    pub has_footer: bool,
    /// Fields that the processor's properties name outside expressions.
    pub named: Vec<Name>,
    pub form: Form,
}

impl Reading {
    /// Its options, if it reads CSV.
    pub fn dialect(&self) -> Option<Dialect> {
        if let Format::Csv(dialect, _) = self.form.format { Some(dialect) } else { None }
    }

    /// The fields in the content: the reader's own if it names any, and otherwise `incoming`.
    pub fn offered(&self, incoming: &Fields) -> Fields {
        self.own.as_ref().unwrap_or(incoming).clone()
    }

    /// The declared fields that must exist upstream.
    pub fn insisted(&self) -> impl Iterator<Item = &Name> {
        let insists = |field: &Field| self.own.is_some() || field.presence == Presence::Always;
        self.declared.iter().filter(move |(_, field)| insists(field)).map(|(name, _)| name)
    }

    /// What is known of the records once they have been read.
    pub fn fields(&self, incoming: &Fields) -> Fields {
        let mut fields =
            if self.rejects_others { Fields::exactly([]) } else { self.offered(incoming) };
        self.declared.iter().for_each(|(name, field)| fields.insert(name, field.clone()));
        fields.entry_start = None;
        fields
    }
}
