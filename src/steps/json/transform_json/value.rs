//! The values that a program works on.
//!
//! jaq's own know neither their size nor their depth, and a program could overflow the stack or the
//! memory with one. These cannot be built past a limit, and all work on them is charged to the run.

use std::cmp::Ordering;
use std::rc::Rc;

use indexmap::IndexMap;

use super::budget::{Held, check_idle_steps, spend, spend_bytes, stop};
use super::chars::Text;
use crate::processor::json::scanner::MAX_DEPTH;

/// The greatest [`Value::weight`].
const MAX_WEIGHT: usize = 256 << 20;
const OWN_WEIGHT: usize = 16;
/// Up to this, a container's depth stays as it was when its deepest member goes, to save a search.
const LOOSE_DEPTH: usize = 32;

/// The memory that a container takes besides its items.
const CONTAINER_BYTES: usize = 128;

thread_local! {
    /// Every slice in a path has this key, so its owners count them.
    static START: Text = "start".into();
}

pub(super) type Members = IndexMap<Text, Value, foldhash::fast::RandomState>;
pub(super) type Error = jaq_core::Error<Value>;
pub(super) type JqResult = jaq_core::ValR<Value>;

#[derive(Clone, Debug)]
pub(super) enum Value {
    /// With the number of path steps into null that led to it. That number is not part of the value.
    Null(usize),
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Any other number as it was written, and the nearest float.
    Written(Rc<(Text, f64)>),
    String(Text),
    Array(Rc<Measured<Vec<Value>>>),
    Object(Rc<Measured<Members>>),
}

/// What a container holds, with their joint weight and the depth of the deepest.
#[derive(Clone, Debug)]
pub(super) struct Measured<T> {
    held: Held,
    pub items: T,
    weight: usize,
    depth: usize,
}

impl<T: Default> Default for Measured<T> {
    fn default() -> Self {
        Self { held: Held::new(CONTAINER_BYTES), items: T::default(), weight: 0, depth: 0 }
    }
}

/// The values in a container.
pub(super) trait Items: Clone {
    fn each(&self) -> impl ExactSizeIterator<Item = &Value>;
}

impl Items for Vec<Value> {
    fn each(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.iter()
    }
}

impl Items for Members {
    fn each(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.values()
    }
}

impl<T: Items> Measured<T> {
    /// To change. One that is shared is copied first.
    pub fn edit(this: &mut Rc<Self>) -> &mut Self {
        if Rc::strong_count(this) > 1 {
            spend(this.items.each().len());
        }
        Rc::make_mut(this)
    }

    /// Accounts for a value that is being put in, under a key of `key_bytes`.
    pub fn gain(&mut self, value: &Value, key_bytes: usize) {
        spend(1);
        self.weight += value.weight() + key_bytes;
        self.depth = self.depth.max(value.depth());
        check_weight(self.weight);
        if self.depth >= MAX_DEPTH {
            stop(format!("makes a value that nests past the limit of {MAX_DEPTH} levels"));
        }
    }

    /// Accounts for a value that has been taken out.
    pub fn lose(&mut self, value: &Value, key_bytes: usize) {
        self.weight -= value.weight() + key_bytes;
        if self.depth > LOOSE_DEPTH && value.depth() == self.depth {
            spend(self.items.each().len());
            self.depth = self.items.each().map(Value::depth).max().unwrap_or(0);
        }
    }
}

impl Measured<Vec<Value>> {
    pub fn push(&mut self, value: Value) {
        self.gain(&value, 0);
        self.items.push(value);
        self.held.set(CONTAINER_BYTES + self.items.capacity() * size_of::<Value>());
    }
}

impl Measured<Members> {
    /// A key that is there keeps its place.
    pub fn insert(&mut self, key: Text, value: Value) {
        let key_bytes = key.len();
        if let Some(old) = self.items.insert(key, value.clone()) {
            self.lose(&old, key_bytes);
        }
        self.gain(&value, key_bytes);
        // A member has its hash, and a place in the index.
        let member_bytes = size_of::<(Text, Value, u64, usize)>();
        self.held.set(CONTAINER_BYTES + self.items.capacity() * member_bytes);
    }
}

pub(super) fn check_weight(weight: usize) {
    if weight > MAX_WEIGHT {
        stop(format!("makes a value past the limit of {} MiB", MAX_WEIGHT >> 20));
    }
}

impl Default for Value {
    fn default() -> Self {
        Self::NULL
    }
}

impl Value {
    pub const NULL: Self = Self::Null(0);

    /// Any part of a null that `steps` led to.
    pub fn beyond(steps: usize) -> Self {
        check_idle_steps(steps + 1);
        Self::Null(steps + 1)
    }

    /// The number that JSON or a program writes as `text`.
    pub fn number(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text);
        if let (Ok(int), true) = (text.parse(), text == "0" || !digits.starts_with('0')) {
            return Some(Self::Int(int));
        }
        let float =
            text.parse().ok().filter(|_| digits.starts_with(|c: char| c.is_ascii_digit()))?;
        // A program may write `007`, which is no JSON.
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        let written = || Self::Written(Rc::new((text.into(), float)));
        Some(if is_json { written() } else { Self::Float(float) })
    }

    pub fn object(members: impl IntoIterator<Item = (Text, Self)>) -> Self {
        let mut object = Measured::<Members>::default();
        members.into_iter().for_each(|(key, value)| object.insert(key, value));
        Self::Object(object.into())
    }

    /// About its size in bytes, with what is shared counted each time.
    pub fn weight(&self) -> usize {
        OWN_WEIGHT
            + match self {
                Self::String(text) => text.len(),
                Self::Written(number) => number.0.len(),
                Self::Array(array) => array.weight,
                Self::Object(object) => object.weight,
                _ => 0,
            }
    }

    fn depth(&self) -> usize {
        match self {
            Self::Array(array) => array.depth + 1,
            Self::Object(object) => object.depth + 1,
            _ => 0,
        }
    }

    pub fn float(&self) -> Option<f64> {
        match self {
            Self::Int(int) => Some(*int as f64),
            Self::Float(float) => Some(*float),
            Self::Written(number) => Some(number.1),
            _ => None,
        }
    }

    /// The number, if it is a whole one of 64 bits.
    pub fn int(&self) -> Option<i64> {
        match self {
            Self::Int(int) => Some(*int),
            _ => self.float().filter(|it| it.fract() == 0.0 && it.abs() < 9e15).map(|it| it as i64),
        }
    }

    /// The number, if it is whole and no wider than an id might be.
    fn wide_int(&self) -> Option<i128> {
        match self {
            Self::Int(int) => Some((*int).into()),
            Self::Written(number) => number.0.parse().ok(),
            _ => None,
        }
    }

    /// The place of its type in jq's order.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Null(_) => 0,
            Self::Bool(_) => 1,
            Self::Int(_) | Self::Float(_) | Self::Written(_) => 2,
            Self::String(_) => 3,
            Self::Array(_) => 4,
            Self::Object(_) => 5,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        spend(1);
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::String(a), Self::String(b)) => {
                spend_bytes(a.len().min(b.len()));
                a.cmp(b)
            }
            (Self::Array(a), Self::Array(b)) => a.items.cmp(&b.items),
            (Self::Object(a), Self::Object(b)) => {
                let [a, b] = [a, b].map(|object| {
                    spend(object.items.len());
                    let members = object.items.iter().map(|(key, value)| (key.as_str(), value));
                    let mut sorted = Vec::from_iter(members.inspect(|it| spend_bytes(it.0.len())));
                    sorted.sort_unstable_by_key(|(key, _)| *key);
                    sorted
                });
                a.iter().map(|it| it.0).cmp(b.iter().map(|it| it.0)).then_with(|| a.cmp(&b))
            }
            _ => match self.float().zip(other.float()) {
                Some((a, b)) if a == b => {
                    let exact = self.wide_int().zip(other.wide_int());
                    exact.map_or(Ordering::Equal, |(a, b)| a.cmp(&b))
                }
                Some((a, b)) => a.partial_cmp(&b).unwrap_or(b.is_nan().cmp(&a.is_nan())),
                None => self.rank().cmp(&other.rank()),
            },
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<isize> for Value {
    fn from(value: isize) -> Self {
        Self::Int(value as i64)
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Int(value as i64)
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

/// A slice, as a step of a path.
impl From<jaq_core::val::Range<Self>> for Value {
    fn from(range: jaq_core::val::Range<Self>) -> Self {
        let start = START.with(Text::clone);
        check_idle_steps(start.owners());
        let ends = [(start, range.start), ("end".into(), range.end)];
        Self::object(ends.map(|(key, end)| (key, end.unwrap_or_default())))
    }
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(values: I) -> Self {
        let mut array = Measured::<Vec<_>>::default();
        values.into_iter().for_each(|value| array.push(value));
        Self::Array(array.into())
    }
}
