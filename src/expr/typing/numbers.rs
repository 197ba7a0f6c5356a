//! The types of numbers that functions give, and how each call must read its operands.

use super::Typed;
use crate::expr::Mode;
use crate::expr::function::{Gives, Kind, Scale};
use crate::expr::number::QUOTIENT_PLACES;
use crate::expr::tree::{Call, Form, Operands};
use crate::expr::value::Value;
use crate::model::{AttrType, USUAL_PRECISION};

impl Typed<'_> {
    pub(super) fn is_int(&self) -> bool {
        self.is_time || self.ty.fits(&AttrType::Int)
    }

    pub(super) fn is_float(&self) -> bool {
        self.ty == AttrType::Float
    }

    /// Its number of places, if its type has one and no more than the usual precision.
    fn scale(&self) -> Option<u8> {
        match self.ty {
            AttrType::FixedDecimal { precision, scale } => {
                (precision <= USUAL_PRECISION).then_some(scale)
            }
            _ => self.is_int().then_some(0),
        }
    }

    /// The type of time that its text is, unless it is a number or no time.
    pub(super) fn time_type(&self) -> Option<AttrType> {
        let times = [AttrType::Timestamp, AttrType::Date, AttrType::DateTime, AttrType::Time];
        let is_number = self.is_time || self.ty.fits(&AttrType::Float);
        times.into_iter().find(|time| !is_number && self.ty.fits(time))
    }
}

/// The type of a decimal that is written in the template.
pub(super) fn of_literal(value: &Value) -> AttrType {
    let text = value.to_string();
    let unsigned = text.trim_start_matches(['-', '0']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    match u8::try_from(whole.len() + fraction.len()) {
        Ok(precision @ 1..=USUAL_PRECISION) => {
            AttrType::FixedDecimal { precision, scale: fraction.len() as u8 }
        }
        _ => AttrType::Decimal,
    }
}

pub(super) fn of_arithmetic(rule: Scale, operands: &[&Typed], mode: Mode) -> AttrType {
    if operands.iter().all(|it| it.is_int()) {
        return AttrType::Int;
    } else if operands.iter().any(|it| it.is_float()) {
        return AttrType::Float;
    }
    let scales: Option<Vec<u8>> = operands.iter().map(|it| it.scale()).collect();
    // Lenient rules compute with floats, whose results have any number of places.
    with_scale(scales.filter(|_| mode == Mode::Strict).and_then(|scales| match rule {
        Scale::Larger => scales.into_iter().max(),
        Scale::Sum => Some(scales.into_iter().sum()),
        Scale::Unknown => None,
    }))
}

pub(super) fn of_rounding(call: &Call) -> AttrType {
    with_scale(match call.args.first().map(|places| &places.form) {
        None => Some(0),
        Some(Form::Literal(Value::Int(places))) => u8::try_from(*places.max(&0)).ok(),
        Some(_) => None,
    })
}

/// More places than a quotient has would leave too few of the 38 digits for the whole part.
fn with_scale(scale: Option<u8>) -> AttrType {
    match scale {
        Some(scale) if u32::from(scale) <= QUOTIENT_PLACES => {
            AttrType::FixedDecimal { precision: USUAL_PRECISION, scale }
        }
        _ => AttrType::Decimal,
    }
}

/// How `call` must read its `operands`, of which the first is its subject.
pub(super) fn operands_of(call: &Call, operands: &[&Typed]) -> Operands {
    let any = |holds: fn(&Typed) -> bool| operands.iter().any(|it| holds(it));
    let has_time = || any(|it| it.time_type().is_some());
    match (call.function.subject(), call.function.gives) {
        (Some(Kind::Ordered), _) | (Some(Kind::Text), Gives::Int) if has_time() => Operands::Times,
        (Some(Kind::Number | Kind::Ordered | Kind::Time), _) | (_, Gives::Equality)
            if any(|it| it.is_float()) =>
        {
            Operands::Floats
        }
        (Some(Kind::Number), _) if any(|it| !it.is_int() && it.ty.fits(&AttrType::Decimal)) => {
            Operands::Decimals
        }
        (_, Gives::Equality) if any(|it| *it.ty.base() == AttrType::Decimal) => Operands::Decimals,
        _ => Operands::AsWritten,
    }
}
