//! The fields of a grok pattern, from its named groups. As in Logstash, `[pod][name]` is a member of an
//! object, and a name that one line can match several times is a list.

use indexmap::IndexMap;

use crate::flow::words::quoted;
use crate::model::AttrType;
use crate::record::row::Cell;
use crate::record::{JsonKind, MAX_DEPTH, Record, Value, json};

/// A named group of the pattern.
pub(super) struct Group {
    pub name: String,
    pub number: usize,
    /// For each pair of parentheses around it, where that opens and which alternative the group is in.
    pub branches: Vec<(usize, usize)>,
}

#[derive(Debug, Default)]
pub(in crate::record::read) struct Members(IndexMap<String, Member>);

/// Its numbers are places among the cells of a match.
#[derive(Debug)]
enum Member {
    One(usize, AttrType),
    List(Vec<usize>, AttrType),
    Object(Members),
}

impl Group {
    /// Whether the two are in different alternatives, so that no match has both.
    fn excludes(&self, other: &Self) -> bool {
        let mut pairs = self.branches.iter().zip(&other.branches);
        pairs.any(|(ours, theirs)| ours.0 == theirs.0 && ours.1 != theirs.1)
    }
}

impl Members {
    /// The fields, and for each cell of a match the groups that can give it.
    pub(super) fn new(
        groups: &[Group],
        types: &IndexMap<String, AttrType>,
    ) -> Result<(Self, Vec<Vec<usize>>), String> {
        let mut by_path = IndexMap::<_, Vec<&Group>>::new();
        for group in groups {
            by_path.entry(path(&group.name)).or_default().push(group);
        }
        let mut members = Self::default();
        let mut cells = Vec::new();
        for (path, groups) in by_path {
            let ty = groups.iter().find_map(|it| types.get(&it.name)).unwrap_or(&AttrType::String);
            let is_alone = |at: usize| groups[..at].iter().all(|it| it.excludes(groups[at]));
            let first = cells.len();
            let member = if (0..groups.len()).all(is_alone) {
                cells.push(groups.iter().map(|it| it.number).collect());
                Member::One(first, ty.clone())
            } else {
                cells.extend(groups.iter().map(|it| vec![it.number]));
                Member::List((first..cells.len()).collect(), ty.clone())
            };
            let name = quoted(&groups[0].name);
            if path.len() > MAX_DEPTH {
                return Err(format!("at {name}, {}", json::too_deep()));
            }
            let clash =
                || format!("at {name}, one name is used both for a value and for an object");
            members.insert(&path, member).ok_or_else(clash)?;
        }
        Ok((members, cells))
    }

    fn insert(&mut self, path: &[&str], member: Member) -> Option<()> {
        let (name, rest) = path.split_first()?;
        if rest.is_empty() {
            return self.0.insert((*name).into(), member).is_none().then_some(());
        }
        match self.0.entry((*name).into()).or_insert_with(|| Member::Object(Self::default())) {
            Member::Object(inner) => inner.insert(rest, member),
            _ => None,
        }
    }

    pub fn types(&self) -> Vec<(String, AttrType)> {
        let ty = |member: &Member| match member {
            Member::One(_, ty) => ty.clone(),
            Member::List(_, ty) => AttrType::List(ty.clone().into()),
            Member::Object(inner) => AttrType::Object(inner.types()),
        };
        self.0.iter().map(|(name, member)| (name.clone(), ty(member))).collect()
    }

    /// Whether the cells of a match are the fields as they stand.
    pub fn are_flat(&self) -> bool {
        self.0.values().all(|member| matches!(member, Member::One(..)))
    }

    /// Replaces the cells of a match by a cell for each field.
    pub fn gather(&self, record: &mut Record) -> Result<(), String> {
        let found = record.cells.len();
        for (name, member) in &self.0 {
            let cell = match member {
                Member::One(place, _) => record.cells[*place].clone(),
                _ => match member
                    .to_json(record)
                    .map_err(|how| format!("a value in `{name}` {how}"))?
                {
                    Some(json) => Cell { kind: JsonKind::Json, ..Cell::text(record.keep(&json)) },
                    None => Cell::default(),
                },
            };
            record.cells.push(cell);
        }
        record.cells.drain(..found);
        Ok(())
    }
}

impl Member {
    /// `None` if none of its groups took part in the match.
    fn to_json(&self, record: &Record) -> Result<Option<String>, String> {
        let one = |place: usize, ty: &AttrType| {
            let value = record.value(place);
            let is_there =
                value.kind.has_value() && (*ty == AttrType::String || !value.text.is_empty());
            is_there.then(|| Value::typed(ty, value.text).map(|it| it.to_json())).transpose()
        };
        let mut items = Vec::new();
        let (open, close) = match self {
            Self::One(place, ty) => return one(*place, ty),
            Self::List(places, ty) => {
                for place in places {
                    items.extend(one(*place, ty)?);
                }
                ('[', ']')
            }
            Self::Object(members) => {
                for (name, member) in &members.0 {
                    let key = Value::new(JsonKind::Text, name).to_json();
                    items.extend(member.to_json(record)?.map(|json| format!("{key}:{json}")));
                }
                ('{', '}')
            }
        };
        Ok((!items.is_empty()).then(|| format!("{open}{}{close}", items.join(","))))
    }
}

/// The names in `[pod][name]`. Any other text is one name.
fn path(name: &str) -> Vec<&str> {
    let inside = name.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let steps: Vec<_> = inside.unwrap_or_default().split("][").collect();
    let is_name = |step: &&str| !step.is_empty() && !step.contains(['[', ']']);
    if steps.iter().all(is_name) { steps } else { vec![name] }
}
