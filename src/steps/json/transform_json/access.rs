//! How jaq reads and changes the parts of a [`Value`]. Where jaq's values and jq's differ, this does
//! as jq does: setting a part of `null` makes the container, and keys keep their order.

use std::io;
use std::mem::take;
use std::rc::Rc;

use jaq_core::box_iter::{BoxIter, box_once};
use jaq_core::path::Opt;
use jaq_core::val::Range;
use jaq_core::{Exn, ValR, ValT, ValX};

use super::budget::{idle_slice, spend, spend_bytes, stop};
use super::text;
use super::value::{Error, JqResult, Measured, Members, Value, check_weight};

const ITERABLE: &str = "an array or object";
/// The most nulls that setting an element past the end of an array may add.
const MAX_PADDING: usize = 1 << 20;

/// The place that `index` means among `len`, unless it is before the first.
pub(super) fn position(index: &Value, len: usize) -> Option<usize> {
    let index = index.float().filter(|it| !it.is_nan())?.floor() as i64;
    usize::try_from(if index < 0 { index + len as i64 } else { index }).ok()
}

pub(super) fn span(range: Range<&Value>, len: usize) -> ValR<std::ops::Range<usize>, Value> {
    let place = |end: Option<&Value>, default| match end {
        None | Some(Value::Null(_)) => Ok(default),
        Some(end) if end.float().is_none() => Err(Error::typ(end.clone(), "an index")),
        Some(end) => Ok(position(end, len).unwrap_or(0).min(len)),
    };
    let start = place(range.start, 0)?;
    Ok(start..place(range.end, len)?.max(start))
}

/// The slice that an object stands for in a path.
pub(super) fn ends(step: &Members) -> Range<&Value> {
    step.get("start")..step.get("end")
}

impl ValT for Value {
    fn from_num(text: &str) -> JqResult {
        Self::number(text).ok_or_else(|| Error::typ(text.into(), "a number"))
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(members: I) -> JqResult {
        let mut object = Measured::<Members>::default();
        for member in members {
            match member {
                (Self::String(key), value) => object.insert(key, value),
                (other, _) => return Err(Error::typ(other, "the key of an object")),
            }
        }
        Ok(Self::Object(object.into()))
    }

    fn key_values(self) -> BoxIter<'static, ValR<(Self, Self), Self>> {
        match self {
            Self::Array(_) => {
                Box::new(self.values().enumerate().map(|(at, value)| Ok((at.into(), value?))))
            }
            Self::Object(object) => Box::new((0..object.items.len()).filter_map(move |at| {
                spend(1);
                let (key, value) = object.items.get_index(at)?;
                Some(Ok((Self::String(key.clone()), value.clone())))
            })),
            other => box_once(Err(Error::typ(other, ITERABLE))),
        }
    }

    fn values(self) -> Box<dyn Iterator<Item = JqResult>> {
        let charged = |value: &Self| {
            spend(1);
            Ok(value.clone())
        };
        match self {
            Self::Array(it) => Box::new((0..it.items.len()).map(move |at| charged(&it.items[at]))),
            Self::Object(it) => Box::new((0..it.items.len()).map(move |at| charged(&it.items[at]))),
            other => box_once(Err(Error::typ(other, ITERABLE))),
        }
    }

    fn index(self, index: &Self) -> JqResult {
        let found = match (&self, index) {
            (Self::Null(steps), _) => return Ok(Self::beyond(*steps)),
            (Self::Object(object), Self::String(key)) => object.items.get(key),
            (Self::Array(_) | Self::String(_), Self::Object(step)) => {
                let whole = self.weight();
                let slice = self.range(ends(&step.items))?;
                if slice.weight() == whole {
                    idle_slice();
                }
                return Ok(slice);
            }
            (Self::Array(array), _) if index.float().is_some() => {
                position(index, array.items.len()).and_then(|at| array.items.get(at))
            }
            _ => return Err(Error::index(self, index.clone())),
        };
        Ok(found.cloned().unwrap_or_default())
    }

    fn range(self, range: Range<&Self>) -> JqResult {
        match &self {
            Self::Null(_) => Ok(self),
            Self::Array(it) => Ok(it.items[span(range, it.items.len())?].iter().cloned().collect()),
            Self::String(text) => {
                spend_bytes(text.len());
                let span = span(range, text.chars().count())?;
                Ok(String::from_iter(text.chars().take(span.end).skip(span.start)).into())
            }
            _ => Err(Error::typ(self, "an array or string")),
        }
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        opt: Opt,
        f: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        match self {
            Self::Array(array) => array.items.iter().cloned().flat_map(f).collect(),
            Self::Object(old) => {
                let mut new = Measured::<Members>::default();
                for (key, value) in &old.items {
                    if let Some(value) = f(value.clone()).next().transpose()? {
                        new.insert(key.clone(), value);
                    }
                }
                Ok(Self::Object(new.into()))
            }
            other => opt.fail(other, |it| Error::typ(it, ITERABLE).into()),
        }
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        mut self,
        index: &Self,
        opt: Opt,
        f: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let change = |old| f(old).next().transpose();
        match (&mut self, index) {
            (Self::Array(_) | Self::Null(_), Self::Object(step)) => {
                return self.map_range(ends(&step.items), opt, f);
            }
            (Self::Null(_), Self::String(key)) => {
                let made = change(Self::NULL)?.map(|value| Self::object([(key.clone(), value)]));
                return Ok(made.unwrap_or_default());
            }
            (Self::Null(_), _) if index.float().is_some() => {
                return Self::from_iter([]).map_index(index, opt, f);
            }
            (Self::Object(object), Self::String(key)) => {
                let object = Measured::edit(object);
                // Taken out, so that `f` is its one owner and can change it in place.
                let old = object.items.get(key).cloned();
                if old.is_some() {
                    object.insert(key.clone(), Self::NULL);
                }
                if let Some(new) = change(old.unwrap_or_default())? {
                    object.insert(key.clone(), new);
                } else if let Some((at, _, null)) = object.items.shift_remove_full(key) {
                    spend(object.items.len() - at);
                    object.lose(&null, key.len());
                }
            }
            (Self::Array(array), _) if index.float().is_some() => {
                let len = array.items.len();
                let array = Measured::edit(array);
                let Some(at) = position(index, len).filter(|at| *at < len + MAX_PADDING) else {
                    let error = Error::str(format_args!("the index {index} is out of range"));
                    return opt.fail(self, |_| error.into());
                };
                let old = array.items.get_mut(at).map(take);
                old.iter().for_each(|old| array.lose(old, 0));
                match change(old.unwrap_or_default())? {
                    Some(new) if at < len => {
                        array.gain(&new, 0);
                        array.items[at] = new;
                    }
                    Some(new) => {
                        (len..at).for_each(|_| array.push(Self::NULL));
                        array.push(new);
                    }
                    None if at < len => {
                        spend(len - at);
                        array.items.remove(at);
                    }
                    None => {}
                }
            }
            _ => return opt.fail(self, |it| Error::index(it, index.clone()).into()),
        }
        Ok(self)
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        range: Range<&Self>,
        opt: Opt,
        f: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let items = match &self {
            Self::Null(_) => &[][..],
            Self::Array(array) => &array.items,
            _ => return opt.fail(self, |it| Error::typ(it, "an array").into()),
        };
        let span = span(range, items.len())?;
        let new = f(items[span.clone()].iter().cloned().collect()).next().transpose()?;
        let middle = match &new {
            None => &[][..],
            Some(Self::Array(array)) => &array.items,
            Some(other) => return Err(Exn::from(Error::typ(other.clone(), "an array"))),
        };
        Ok(items[..span.start].iter().chain(middle).chain(&items[span.end..]).cloned().collect())
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Self::Null(_) | Self::Bool(false))
    }

    fn into_string(self) -> Self {
        if let Self::String(_) = self { self } else { self.to_json() }
    }
}

impl Value {
    pub fn to_json(&self) -> Self {
        let mut json = Limited(Vec::new());
        if let Err(error) = text::write(self, &mut json) {
            stop(format!("cannot make text: {error}"));
        }
        String::from_utf8(json.0).unwrap_or_default().into()
    }
}

/// Stops at the limit for a value, since escapes can make text six times as long.
struct Limited(Vec<u8>);

impl io::Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        check_weight(self.0.len() + bytes.len());
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> Result<S, Self> {
        let Self::Array(array) = self else { return Err(self) };
        spend(array.items.len());
        Ok(Rc::unwrap_or_clone(array).items.into_iter().collect())
    }

    fn is_int(&self) -> bool {
        match self {
            Self::Written(number) => !number.0.contains(['.', 'e', 'E']),
            _ => matches!(self, Self::Int(_)),
        }
    }

    fn as_isize(&self) -> Option<isize> {
        self.int()?.try_into().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        self.float()
    }

    fn is_utf8_str(&self) -> bool {
        matches!(self, Self::String(_))
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        let Self::String(text) = self else { return None };
        spend_bytes(text.len());
        Some(text.as_bytes())
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        String::from_utf8_lossy(part).as_ref().into()
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::NULL.as_sub_str(bytes.as_ref())
    }
}
