//! Decides the columns of an output that needs types, and the type of each.

use std::io;

use indexmap::{IndexMap, IndexSet};

use super::remembered::Table;
use super::scan::{MOST_MEMBERS, Numbers, Seen};
use super::{Column, Remembered, Scan, Schema};
use crate::model::{AttrType, Digits, Fields, USUAL_PRECISION};
use crate::record::arrow::USUAL_SCALE;
use crate::record::layout::check_width;
use crate::record::{is_identifier, unfit};

/// All that the types of an output follow from.
#[derive(Clone, Copy)]
pub(crate) struct Settling<'a> {
    /// What the source says of the records.
    pub schema: &'a Schema,
    /// What the flow says of them.
    pub declared: &'a Fields,
    /// What they hold, if they have been scanned.
    pub scan: Option<&'a Scan>,
}

pub(crate) enum Settled {
    /// The records must be scanned first.
    NeedsScan,
    /// There are no records, and so nothing to infer from. A file with guessed columns would not read
    /// as one table with the files that follow it.
    Unknown,
    Schema(Schema),
}

impl Settling<'_> {
    /// The columns of a file. What is inferred agrees with `remembered`, and is added to it.
    pub fn for_file(self, remembered: &mut Remembered) -> io::Result<Settled> {
        let types = remembered.types();
        let mut names = self.names(&types);
        let own = Vec::from_iter(names.iter().copied());
        let table = remembered.table_for(&own, self.schema.is_complete);
        if let Some((_, table)) = table.filter(|_| !self.schema.is_given && !self.declared.closed) {
            let is_removed = |name: &&str| self.schema.removed.iter().any(|it| it == name);
            let earlier = table.keys().map(String::as_str).filter(|name| !is_removed(name));
            names = earlier.chain(names).collect();
        }
        check_width(names.len()).map_err(|why| {
            unfit(format!("with the writer's earlier columns, {why}; name the writer's `columns`"))
        })?;
        let mut typing = Typing::new(self, false);
        let mut schema = self.schema_of(&names, &mut typing, &types);
        if let Some((_, table)) = table.filter(|_| self.schema.is_one_table) {
            keep_types(&mut schema, table);
        }
        match self.scan {
            None if typing.needs_values || !self.schema.is_complete => {
                return Ok(Settled::NeedsScan);
            }
            Some(Scan { has_records: false, .. }) if typing.lacks_values || names.is_empty() => {
                return Ok(Settled::Unknown);
            }
            _ => {}
        }
        let kept = schema.columns.iter();
        let kept: Table = kept.map(|(name, column)| (name.clone(), column.ty.clone())).collect();
        remembered.grow(table.map(|(at, _)| at), kept);
        Ok(Settled::Schema(schema))
    }

    /// The columns of a file that has only their names. Each has any type that is declared or given.
    pub fn for_text(self) -> Settled {
        let mut names = self.found();
        match self.scan {
            _ if self.schema.is_complete => {}
            None => return Settled::NeedsScan,
            // A file with no records has the header that the other files have.
            Some(scan) if !scan.has_records => names.extend(self.declared.iter().map(|it| it.0)),
            Some(_) => {}
        }
        let column = |name: &str| match self.declared.named(name).filter(|it| it.is_declared) {
            Some(field) => Column::of(field.ty.clone()),
            None => self.schema.columns.get(name).cloned().unwrap_or(Column::UNKNOWN),
        };
        let columns = names.into_iter().map(|name| (name.into(), column(name))).collect();
        Settled::Schema(Schema { columns, is_complete: true, ..self.schema.clone() })
    }

    /// The columns of a table that is queried. Its numbers are exact, and have no more digits than
    /// the scanned values need.
    pub fn for_query(self) -> Schema {
        let none = Types::default();
        self.schema_of(&self.names(&none), &mut Typing::new(self, true), &none)
    }

    /// The fields that the source has, or that were seen.
    fn found(&self) -> IndexSet<&str> {
        let seen = self.scan.iter().flat_map(|scan| scan.fields.keys().map(String::as_str));
        let seen = seen.filter(|_| !self.schema.is_complete);
        seen.chain(self.schema.names()).collect()
    }

    /// The same, and then the declared fields that the records lack.
    fn names(&self, earlier: &Types) -> IndexSet<&str> {
        let mut names = self.found();
        for (name, _) in self.declared.iter().filter(|(_, field)| field.is_declared) {
            let mut outers = name.match_indices('.').map(|(dot, _)| &name[..dot]);
            if names.contains(name) || outers.clone().any(|outer| names.contains(outer)) {
                continue;
            }
            let nests = self.schema.nests && !earlier.contains_key(&name.to_lowercase());
            names.insert(outers.next().filter(|_| nests).unwrap_or(name));
        }
        names
    }

    fn schema_of(&self, names: &IndexSet<&str>, typing: &mut Typing, earlier: &Types) -> Schema {
        let column = |name: &&str| {
            let earlier = earlier.get(&name.to_lowercase()).copied();
            // A type that the reader only inferred yields to the type in the earlier files.
            let holds = |given: &&Column| !given.is_inferred || earlier.is_none();
            let given = self.schema.columns.get(*name).filter(holds);
            let given = given.cloned().unwrap_or(Column::UNKNOWN);
            let seen = self.scan.and_then(|scan| scan.fields.get(*name)).unwrap_or(&Seen::Nothing);
            typing.is_stored = given.stored.is_some();
            typing.is_inferred = given.is_inferred;
            let ty = typing.settle(name, &given.ty, earlier, seen);
            (name.to_string(), Column { ty, is_inferred: typing.is_inferred, ..given })
        };
        Schema {
            columns: names.iter().map(column).collect(),
            is_complete: true,
            ..self.schema.clone()
        }
    }
}

/// A table's column can be altered. If the earlier files could not hold its new values, the files keep
/// their type, and those values are refused.
fn keep_types(schema: &mut Schema, table: &Table) {
    for (name, column) in &mut schema.columns {
        if let Some(earlier) = table.get(name).filter(|earlier| !column.ty.fits(earlier)) {
            *column = Column { is_inferred: true, ..Column::of(earlier.clone()) };
        }
    }
}

/// See [`Remembered::types`].
type Types<'a> = foldhash::HashMap<String, &'a AttrType>;

/// Works out types, and notes what they rest on.
struct Typing<'a> {
    declared: &'a Fields,
    removed: &'a [String],
    /// The declared names that lead into an object.
    dotted: Vec<&'a str>,
    is_for_query: bool,
    /// Whether the source of the current column says how its digits are stored.
    is_stored: bool,
    /// Whether a part of the current column's type is neither declared nor given.
    is_inferred: bool,
    /// Whether any type depends on the values, and whether one had no value to go by.
    needs_values: bool,
    lacks_values: bool,
}

impl<'a> Typing<'a> {
    fn new(Settling { schema, declared, .. }: Settling<'a>, is_for_query: bool) -> Self {
        let dotted = declared.iter().filter(|(name, it)| it.is_declared && name.contains('.'));
        Self {
            declared,
            removed: &schema.removed,
            dotted: dotted.map(|(name, _)| name).collect(),
            is_for_query,
            is_stored: false,
            is_inferred: false,
            needs_values: false,
            lacks_values: false,
        }
    }

    /// The type at `path`, which was `earlier` in the writer's earlier files.
    fn settle(
        &mut self,
        path: &str,
        given: &AttrType,
        earlier: Option<&AttrType>,
        seen: &Seen,
    ) -> AttrType {
        let declared = self.declared.named(path).filter(|it| it.is_declared).map(|it| &it.ty);
        // A source's `decimal(12,2)` is a `decimal`, so that declaration changes nothing.
        let declared =
            declared.filter(|ty| ![given, given.base(), &AttrType::NOTHING].contains(ty));
        let ty = declared.unwrap_or(given);
        let is_open = declared.is_some() || !self.is_stored;
        match ty {
            AttrType::OneOf(words) if words.is_empty() => self.infer(path, earlier, seen),
            AttrType::OneOf(_) => AttrType::String,
            AttrType::List(element) => self.list(element, earlier, seen),
            AttrType::Object(members) => {
                let members = members.iter().map(|(name, ty)| (name.as_str(), ty));
                self.object(path, members.collect(), earlier, seen)
            }
            AttrType::Decimal | AttrType::DateTime | AttrType::Timestamp if is_open => {
                self.is_inferred = true;
                let earlier = earlier.filter(|earlier| earlier.base() == ty);
                earlier.cloned().unwrap_or_else(|| self.with_digits(ty, seen))
            }
            other => other.clone(),
        }
    }

    /// `ty`, with as many digits as its values need.
    fn with_digits(&mut self, ty: &AttrType, seen: &Seen) -> AttrType {
        self.needs_values = true;
        match (ty, seen) {
            (AttrType::Decimal, Seen::Number(numbers)) if self.is_for_query => {
                numbers.narrowest_type().unwrap_or_else(|| widest_decimal(numbers.digits))
            }
            (AttrType::Decimal, Seen::Number(numbers)) => roomy_decimal(numbers.digits),
            (AttrType::Decimal, _) => roomy_decimal(Digits::default()),
            (AttrType::DateTime, Seen::Text { has_nanos: true }) => AttrType::DateTimeNanos,
            (AttrType::Timestamp, Seen::Text { has_nanos: true }) => AttrType::TimestampNanos,
            _ => ty.clone(),
        }
    }

    fn infer(&mut self, path: &str, earlier: Option<&AttrType>, seen: &Seen) -> AttrType {
        self.is_inferred = true;
        let mut members = IndexSet::new();
        match (earlier, seen) {
            (Some(AttrType::List(_)), _) | (None, Seen::List(_)) => {
                return self.list(&AttrType::NOTHING, earlier, seen);
            }
            (Some(AttrType::Object(earlier)), _) => {
                let is_kept = |name: &&str| !self.removed.contains(&format!("{path}.{name}"));
                members.extend(earlier.iter().map(|(name, _)| name.as_str()).filter(is_kept));
            }
            // A type that changed would make readers of the folder cast the later files.
            (Some(earlier), _) => return earlier.clone(),
            (None, _) => {}
        }
        self.needs_values = true;
        let inside = |name: &&'a str| name.strip_prefix(path)?.strip_prefix('.')?.split('.').next();
        let declared = Vec::from_iter(self.dotted.iter().filter_map(inside));
        if let Seen::Object(seen) = seen {
            // Keys that are data, such as ids or dates, would give a column each.
            let is_map = declared.is_empty() && !seen.keys().all(|name| is_identifier(name));
            if is_map && members.is_empty() {
                return AttrType::Json;
            }
            let room = MOST_MEMBERS.saturating_sub(members.len());
            let is_new = |name: &&str| !members.contains(name) && (!is_map || is_identifier(name));
            let new = seen.keys().map(String::as_str).filter(is_new);
            members.extend(Vec::from_iter(new.take(room)));
        }
        if earlier.is_some() || matches!(seen, Seen::Nothing | Seen::Object(_)) {
            members.extend(declared.into_iter().filter(|name| name.parse::<usize>().is_err()));
        }
        if !members.is_empty() {
            let members = members.into_iter().map(|name| (name, &UNKNOWN));
            return self.object(path, members.collect(), earlier, seen);
        }
        self.lacks_values |= matches!(seen, Seen::Nothing);
        match seen {
            // Any later value fits `string`.
            Seen::Nothing | Seen::Text { .. } => AttrType::String,
            Seen::Bool => AttrType::Bool,
            Seen::Number(numbers) => self.number(numbers),
            Seen::List(_) | Seen::Object(_) | Seen::Mixed => AttrType::Json,
        }
    }

    fn number(&self, numbers: &Numbers) -> AttrType {
        let exact = numbers.narrowest_type();
        let prefers_exact = exact.is_some() && (self.is_for_query || numbers.are_whole);
        match exact {
            _ if numbers.fit_int => AttrType::Int,
            _ if numbers.fit_float && !prefers_exact => AttrType::Float,
            Some(exact) if self.is_for_query => exact,
            Some(_) if numbers.are_whole => {
                AttrType::FixedDecimal { precision: USUAL_PRECISION, scale: 0 }
            }
            Some(_) => roomy_decimal(numbers.digits),
            None => AttrType::String,
        }
    }

    fn list(&mut self, element: &AttrType, earlier: Option<&AttrType>, seen: &Seen) -> AttrType {
        let seen = if let Seen::List(seen) = seen { seen } else { &Seen::Nothing };
        // No declared name leads to all the elements.
        let ty = self.settle("\0", element, earlier.and_then(|it| it.member("0")), seen);
        AttrType::List(Box::new(ty))
    }

    fn object(
        &mut self,
        path: &str,
        members: IndexMap<&str, &AttrType>,
        earlier: Option<&AttrType>,
        seen: &Seen,
    ) -> AttrType {
        let member = |(name, given): (&str, &AttrType)| {
            let seen = if let Seen::Object(seen) = seen { seen.get(name) } else { None };
            let earlier = earlier.and_then(|earlier| earlier.member(name));
            let path = format!("{path}.{name}");
            (name.to_owned(), self.settle(&path, given, earlier, seen.unwrap_or(&Seen::Nothing)))
        };
        AttrType::Object(members.into_iter().map(member).collect())
    }
}

static UNKNOWN: AttrType = AttrType::NOTHING;

impl Numbers {
    /// The narrowest `decimal(P,S)` for them, which keeps the places that were written if it can.
    fn narrowest_type(&self) -> Option<AttrType> {
        self.written.narrowest_type().or_else(|| self.digits.narrowest_type())
    }
}

/// A decimal with room for later values: the usual scale, unless these `digits` need another.
fn roomy_decimal(digits: Digits) -> AttrType {
    let precision = USUAL_PRECISION;
    let scale = match digits {
        _ if digits.fit(precision, USUAL_SCALE) || digits.narrowest_type().is_none() => USUAL_SCALE,
        // The spare digits are shared between the two sides of the point.
        Digits { whole, fraction } => ((u32::from(precision) - whole + fraction) / 2) as u8,
    };
    AttrType::FixedDecimal { precision, scale }
}

fn widest_decimal(digits: Digits) -> AttrType {
    let precision = 2 * USUAL_PRECISION;
    AttrType::FixedDecimal { precision, scale: digits.fraction.min(USUAL_PRECISION.into()) as u8 }
}
