//! jq's arithmetic operators.

use std::collections::BTreeSet;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::rc::Rc;

use jaq_core::ops::Math;

use super::budget::spend;
use super::value::{Error, JqResult, Measured, Members, Value, check_weight};

/// On whole numbers where that is exact, and otherwise on floats.
fn numeric(
    (a, op, b): (Value, Math, Value),
    exact: impl Fn(i64, i64) -> Option<i64>,
    rounded: impl Fn(f64, f64) -> f64,
) -> JqResult {
    // jaq's `nan` and `infinite` are divisions by zero, so that is no error until it is written.
    let float = || Some(Value::Float(rounded(a.float()?, b.float()?)));
    let int = || exact(a.int()?, b.int()?).map(Value::Int);
    int().or_else(float).ok_or_else(|| Error::math(a, op, b))
}

impl Add for Value {
    type Output = JqResult;

    fn add(self, other: Self) -> JqResult {
        // Spelt out to keep each side with one owner, so that a sum can grow in place.
        Ok(match (self, other) {
            (Self::Null(_), it) | (it, Self::Null(_)) => it,
            (Self::String(mut a), Self::String(b)) => {
                a.push(&b);
                Self::String(a)
            }
            (Self::Array(mut a), Self::Array(b)) => {
                let sum = Measured::edit(&mut a);
                b.items.iter().for_each(|value| sum.push(value.clone()));
                Self::Array(a)
            }
            (Self::Object(mut a), Self::Object(b)) => {
                let sum = Measured::edit(&mut a);
                b.items.iter().for_each(|(key, value)| sum.insert(key.clone(), value.clone()));
                Self::Object(a)
            }
            (a, b) => numeric((a, Math::Add, b), i64::checked_add, f64::add)?,
        })
    }
}

impl Sub for Value {
    type Output = JqResult;

    fn sub(self, other: Self) -> JqResult {
        if let (Self::Array(a), Self::Array(b)) = (&self, &other) {
            spend(a.items.len());
            let unwanted = BTreeSet::from_iter(&b.items);
            return Ok(a.items.iter().filter(|it| !unwanted.contains(it)).cloned().collect());
        }
        numeric((self, Math::Sub, other), i64::checked_sub, f64::sub)
    }
}

impl Mul for Value {
    type Output = JqResult;

    fn mul(self, other: Self) -> JqResult {
        match (self, other) {
            (Self::Object(a), Self::Object(b)) => Ok(merged(a, &b.items)),
            (Self::String(text), times) | (times, Self::String(text))
                if times.float().is_some() =>
            {
                let Some(times) = times.float().filter(|it| *it > 0.0) else {
                    return Ok(Self::NULL);
                };
                check_weight(text.len().saturating_mul(times.ceil() as usize));
                Ok(text.repeat(times.ceil() as usize).into())
            }
            (a, b) => numeric((a, Math::Mul, b), i64::checked_mul, f64::mul),
        }
    }
}

fn merged(mut into: Rc<Measured<Members>>, from: &Members) -> Value {
    let object = Measured::edit(&mut into);
    for (key, value) in from {
        let value = match (object.items.get(key), value) {
            (Some(Value::Object(old)), Value::Object(new)) => merged(old.clone(), &new.items),
            _ => value.clone(),
        };
        object.insert(key.clone(), value);
    }
    Value::Object(into)
}

impl Div for Value {
    type Output = JqResult;

    fn div(self, other: Self) -> JqResult {
        let (Self::String(text), Self::String(by)) = (&self, &other) else {
            let exact = |a: i64, b| (a.checked_rem(b)? == 0).then(|| a / b);
            return numeric((self, Math::Div, other), exact, f64::div);
        };
        if text.is_empty() || by.is_empty() {
            return Ok(text.chars().map(|c| c.to_string().into()).collect());
        }
        Ok(text.split(by.as_str()).map(Self::from).collect())
    }
}

impl Rem for Value {
    type Output = JqResult;

    fn rem(self, other: Self) -> JqResult {
        numeric((self, Math::Rem, other), i64::checked_rem, |a, b| a.trunc() % b.trunc())
    }
}

impl Neg for Value {
    type Output = JqResult;

    fn neg(self) -> JqResult {
        match &self {
            Self::Written(number) => {
                let text = number.0.strip_prefix('-').map_or(format!("-{}", *number.0), Into::into);
                jaq_core::ValT::from_num(&text)
            }
            _ if self.float().is_some() => Self::Int(0) - self,
            _ => Err(Error::typ(self, "a number")),
        }
    }
}
