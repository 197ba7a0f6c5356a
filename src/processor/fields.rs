//! What a record processor does to the fields of the records that it writes.

use std::fmt::Debug;
use std::sync::Arc;

use crate::flow::{Diagnostic, Name, Template};
use crate::model::{AttrType, Field, Fields, Presence};

/// One change to the fields that were read.
#[derive(Clone, Debug)]
pub(crate) enum FieldEffect {
    /// The field is set, and this is known of it.
    Set(String, Field),
    /// The field is set to what the template gives for the record *as it was read*.
    Compute(String, Template),
    /// Pairs of an old and a new name. All are renamed at once.
    Rename(Vec<(Name, String)>),
    Remove(Name),
    /// Only these are kept.
    Select(Vec<Name>),
    /// Only records that have the field go this way.
    Prove(String),
    /// The processor writes different records, which have these fields.
    Replace(Fields),
    /// A script makes different records, which the processor holds to these fields. The checker
    /// adds those that the types of the connections state.
    Held(Fields),
    /// The processor writes different records, whose fields follow from those that it reads.
    Derive(Arc<dyn Derivation>),
}

/// Works out new fields from those that are `read`. `type_of` gives a template's type.
pub(crate) trait Derivation: Debug + Send + Sync {
    /// What is certain of the new fields.
    fn fields(&self, read: &Fields, type_of: &dyn Fn(&Template) -> AttrType) -> Fields;

    /// Why the new records cannot be made, unless the cause is a field that `missing` hears of.
    fn mistake(
        &self,
        read: &Fields,
        type_of: &dyn Fn(&Template) -> AttrType,
        missing: &mut dyn FnMut(&Name, &Fields),
    ) -> Option<Diagnostic>;
}

impl FieldEffect {
    /// The fields that `effects` make of those `read`. `type_of` gives a template's type, and
    /// `missing` hears of each name that is not among the fields at that point.
    pub fn apply(
        effects: &[Self],
        read: &Fields,
        type_of: &dyn Fn(&Template) -> AttrType,
        missing: &mut dyn FnMut(&Name, &Fields),
    ) -> Fields {
        // A missing field is reported once, here. Its placeholder causes no findings downstream.
        let mut get = |fields: &Fields, name: &Name| {
            fields.get(name).unwrap_or_else(|| {
                missing(name, fields);
                Field { ty: AttrType::NOTHING, ..Field::UNKNOWN }
            })
        };
        let mut fields = read.clone();
        for effect in effects {
            match effect {
                Self::Set(name, field) => fields.replace(name, field.clone()),
                Self::Compute(name, template) => {
                    // A copy of a field is that field, and has no declared type if that has none.
                    let copied = template.bare_field().and_then(|path| read.get(&path.name));
                    let is_declared = copied.is_none_or(|field| field.is_declared);
                    fields.replace(
                        name,
                        Field { is_declared, ..Field::new(type_of(template), false) },
                    );
                    if let Some(path) = template.bare_field() {
                        fields.extend(read.inside_as(&path.name, name));
                    }
                }
                Self::Rename(pairs) => {
                    let moved: Vec<_> = pairs.iter().map(|(old, _)| get(&fields, old)).collect();
                    let inside = pairs.iter().flat_map(|(old, new)| fields.inside_as(old, new));
                    let inside = inside.collect();
                    pairs.iter().for_each(|(old, _)| fields.remove(old));
                    pairs.iter().zip(moved).for_each(|((_, new), it)| fields.replace(new, it));
                    fields.extend(inside);
                }
                Self::Remove(name) => {
                    get(&fields, name);
                    fields.remove(name);
                }
                Self::Select(names) => {
                    let inside = names.iter().flat_map(|it| fields.inside_as(it, it)).collect();
                    fields =
                        Fields::exactly(names.iter().map(|it| (it.to_string(), get(&fields, it))));
                    fields.extend(inside);
                }
                Self::Prove(name) => {
                    if let Some(field) = fields.named(name).cloned() {
                        fields.insert(name, Field { presence: Presence::Always, ..field });
                    }
                }
                Self::Replace(others) | Self::Held(others) => fields = others.clone(),
                Self::Derive(derivation) => fields = derivation.fields(&fields, type_of),
            }
        }
        fields
    }
}
