//! Makes records of another shape. Where each field comes from is worked out once for each layout.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::expr::FieldPath;
use crate::processor::records::pass::Refusal;
use crate::record::{Layout, Reader, Record, Value, edited};

/// Where a value comes from.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    Nothing,
    /// The field in this place of the record that was read.
    Field(usize),
    /// The value that the processor gives for this number.
    Given(usize),
    /// A value inside another.
    Within(Box<Origin>, Vec<String>),
    /// A value, with another in the place that this name leads to.
    Edited(Box<[Origin; 2]>, Arc<FieldPath>),
}

/// Gives the values for [`Origin::Given`].
pub(super) type Giver<'g, 'r> = &'g dyn Fn(usize) -> Result<Value<'r>, Refusal>;

impl Origin {
    fn value<'r>(&self, read: &'r Record, given: Giver<'_, 'r>) -> Result<Value<'r>, Refusal> {
        Ok(match self {
            Self::Nothing => Value::default(),
            Self::Field(at) => read.value(*at),
            Self::Given(number) => given(*number)?,
            Self::Within(outer, steps) => outer.value(read, given)?.within(steps),
            Self::Edited(both, path) => {
                let outer = both[0].value(read, given)?;
                let new = both[1].value(read, given)?;
                let blocked = || {
                    Refusal(format!("`{}` cannot be set: what it lies in is no object", path.name))
                };
                edited(outer, &path.steps[1..], &new).ok_or_else(blocked)?
            }
        })
    }
}

/// The fields of the new records, in order. A name with dots is that of a field if there is one,
/// and else leads into the field that its first part names, if there is that.
pub(super) struct Shape {
    pub fields: IndexMap<String, Origin>,
    /// Whether setting such a name makes the field that it leads into, where there is none.
    pub nests: bool,
}

impl Shape {
    /// That of records which are left as `reader` read them.
    pub fn of(layout: &Layout, reader: &Reader) -> Self {
        let fields = layout.names().enumerate().map(|(at, name)| (name.into(), Origin::Field(at)));
        Self { fields: fields.collect(), nests: reader.nests() }
    }

    pub fn get(&self, name: &str) -> Origin {
        let inner = || {
            let (outer, rest) = name.split_once('.')?;
            Some(Origin::Within(
                Box::new(self.fields.get(outer)?.clone()),
                FieldPath::dotted(rest).steps,
            ))
        };
        self.fields.get(name).cloned().or_else(inner).unwrap_or(Origin::Nothing)
    }

    pub fn set(&mut self, name: &str, origin: Origin) {
        if let Some((outer, _)) = name.split_once('.').filter(|_| self.nests)
            && !self.fields.contains_key(name)
        {
            self.fields.entry(outer.into()).or_insert(Origin::Nothing);
        }
        match self.holder(name) {
            Some(outer) => {
                let both = Box::new([std::mem::replace(outer, Origin::Nothing), origin]);
                *outer = Origin::Edited(both, FieldPath::dotted(name).into());
            }
            None => _ = self.fields.insert(name.into(), origin),
        }
    }

    pub fn remove(&mut self, name: &str) {
        match self.holder(name) {
            Some(_) => self.set(name, Origin::Nothing),
            None => _ = self.fields.shift_remove(name),
        }
    }

    /// The field that `name` leads into.
    fn holder(&mut self, name: &str) -> Option<&mut Origin> {
        let (outer, _) = name.split_once('.').filter(|_| !self.fields.contains_key(name))?;
        self.fields.get_mut(outer)
    }

    pub fn layout(&self) -> Result<Arc<Layout>, Refusal> {
        Layout::new(self.fields.keys()).map_err(Refusal)
    }
}

/// One thread's record to write into, and the shapes for the layouts that it has met lately.
#[derive(Default)]
pub(super) struct Reshaper {
    plans: Vec<Plan>,
    record: Record<'static>,
}

struct Plan {
    read: Arc<Layout>,
    shape: Shape,
    written: Arc<Layout>,
}

impl Reshaper {
    const REMEMBERED: usize = 32;

    /// `read`, in the shape that `shape` gives for its layout.
    pub fn apply<'r>(
        &mut self,
        read: &'r Record,
        shape: impl FnOnce(&Layout) -> Shape,
        given: Giver<'_, 'r>,
    ) -> Result<&Record<'static>, Refusal> {
        match self.plans.iter().position(|plan| Arc::ptr_eq(&plan.read, read.layout())) {
            Some(at) => self.plans[..=at].rotate_right(1),
            None => {
                let shape = shape(read.layout());
                self.plans.insert(
                    0,
                    Plan { read: read.layout().clone(), written: shape.layout()?, shape },
                );
                self.plans.truncate(Self::REMEMBERED);
            }
        }
        let plan = &self.plans[0];
        let record = &mut self.record;
        record.clear();
        record.set_layout(&plan.written);
        for origin in plan.shape.fields.values() {
            record.push(&origin.value(read, given)?);
        }
        Ok(record)
    }
}
