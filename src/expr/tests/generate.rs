//! Makes random expressions from the functions' declarations, and attributes to run them on.

use crate::expr::function::{Function, Gives, Kind, Run, Times, Values};
use crate::expr::{Template, Typing, functions};
use crate::model::{AttrType, Attributes, mix};

const MONEY: AttrType = AttrType::FixedDecimal { precision: 38, scale: 2 };

/// Each attribute, its type, and texts of that type, edges among them.
const ATTRIBUTES: &[(&str, AttrType, &[&str])] = &[
    ("s", AttrType::String, &["", " ", "a,b", "é😀", "7", "1e3", "true", "2024-02-29", "NaN"]),
    ("i", AttrType::Int, &["0", "2", "+007", "-1", "9223372036854775807", "-9223372036854775808"]),
    ("d", AttrType::Decimal, &["3", "-0.5", "5.", "1e308", "1E-9", "99999999999999999999"]),
    ("m", MONEY, &["10", "-0.01", "1.500", "999999999999999999999999999999999999.99"]),
    ("f", AttrType::Float, &["2", "0.1", "1e308", "5e-324", "NaN", "-inf"]),
    ("y", AttrType::Date, &["2024-02-29", "9999-12-31", "0000-01-01"]),
    ("l", AttrType::DateTime, &["2024-03-31 02:30", "9999-12-31T23:59:59.999999999"]),
    ("c", AttrType::Time, &["09:30", "24:00:00"]),
    ("n", AttrType::TimestampNanos, &["2024-02-29T12:00:00.123456789Z"]),
    ("b", AttrType::Bool, &["true", "false"]),
    ("t", AttrType::Timestamp, &["2024-02-29 12:00:00.5+09:00", "0000-01-01T00:00:00+01:00"]),
    ("u", AttrType::Uuid, &["6ba7b810-9dad-11d1-80b4-00c04fd430c8"]),
    ("j", AttrType::Json, &[r#"{"a": [1, 2.50]}"#, "[1e300]", "null", r#""x""#]),
];

const LITERALS: &[&str] = &["''", "','", "'a'", "'true'", "'12'", "2", "16", "-3", "0.5", "false"];

/// Texts in the arguments' own languages. Each argument takes those that it can compile.
const PATTERNS: &str = "[sid]|,|yyyy-MM-dd|Asia/Seoul|3 months|$|$.a|$..*|MD5|a:b|random|abs|\
    round|pow|max|floor|half_even|#,##0.0#|sqrt|floorDiv|6ba7b810-9dad-11d1-80b4-00c04fd430c8";

pub(super) fn type_of(name: &str) -> Option<AttrType> {
    ATTRIBUTES.iter().find(|(known, ..)| *known == name).map(|(_, ty, _)| ty.clone())
}

/// Whether the checker would find no fault of type.
pub(super) fn is_well_typed(typing: &Typing, types: &dyn Fn(&str) -> Option<AttrType>) -> bool {
    let fits = |name: &str, needs| types(name).is_none_or(|ty| ty.fits(needs));
    typing.errors.is_empty() && typing.reads.iter().all(|read| fits(&read.name, &read.needs))
}

pub(super) struct Generator {
    state: u64,
    /// The functions to draw from.
    functions: Vec<&'static Function>,
}

impl Generator {
    pub fn of_all_functions(seed: u64) -> Self {
        Self { state: mix(seed), functions: functions::all().collect() }
    }

    /// Draws only guards and what passes their proofs on.
    pub fn of_logic(seed: u64) -> Self {
        let mut generator = Self::of_all_functions(seed);
        generator.functions.retain(|function| match function.run {
            Run::Many(each) => each.of == Values::Named,
            _ => {
                function.gives != Gives::Bool && function.is_test() || {
                    matches!(function.gives, Gives::Branch | Gives::Fallback | Gives::Argument)
                }
            }
        });
        generator
    }

    fn below(&mut self, end: usize) -> usize {
        self.state = self.state.wrapping_add(1);
        (mix(self.state) % end as u64) as usize
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    fn name(&mut self) -> &'static str {
        ATTRIBUTES[self.below(ATTRIBUTES.len())].0
    }

    /// Some of the attributes, each with a text of its type.
    pub fn attributes(&mut self) -> Attributes {
        let mut attributes = Attributes::default();
        for (name, _, texts) in ATTRIBUTES {
            if self.below(4) > 0 {
                attributes.set(name, self.pick(texts));
            }
        }
        attributes
    }

    /// A template that the checker passes.
    pub fn template(&mut self) -> (Template, Typing) {
        loop {
            let Ok(template) = Template::plain(&self.expression(2, Kind::Text)) else { continue };
            let typing = template.typing(&type_of);
            if is_well_typed(&typing, &type_of) {
                template.bind(&type_of, &|_| None);
                return (template, typing);
            }
        }
    }

    /// It leans towards calls that fit each other, and leaves the verdict to the typing.
    fn expression(&mut self, depth: usize, wanted: Kind) -> String {
        let mut chain = Vec::new();
        let mut wanted = wanted;
        for _ in 0..self.below(4) {
            let function = self.function(|f| f.subject().is_some() && may_give(f, wanted));
            chain.push(self.call(function, depth));
            wanted = function.subject().filter(|_| self.below(8) > 0).unwrap_or(Kind::Text);
        }
        chain.push(match (self.below(5), wanted) {
            (0, _) => {
                let function = self.function(|function| function.subject().is_none());
                self.call(function, depth)
            }
            (_, Kind::Number) => self.pick(&["i", "d", "m", "f"]).to_owned(),
            (_, Kind::Time) => self.pick(&["i", "t", "y", "l", "c", "n"]).to_owned(),
            (_, Kind::Ordered) => self.pick(&["i", "d", "m", "f", "t", "y", "c"]).to_owned(),
            (1, Kind::Bool) => "b".to_owned(),
            (_, Kind::Bool) => format!("{}:{}()", self.name(), self.pick(&["isNull", "notNull"])),
            _ => self.name().to_owned(),
        });
        chain.reverse();
        format!("${{{}}}", chain.join(":"))
    }

    fn function(&mut self, fits: impl Fn(&Function) -> bool) -> &'static Function {
        let fitting: Vec<_> = self.functions.iter().copied().filter(|f| fits(f)).collect();
        self.pick(&fitting)
    }

    fn call(&mut self, function: &Function, depth: usize) -> String {
        let mut args = Vec::new();
        for param in function.params {
            let times = match param.times {
                Times::Once => 1,
                Times::Optional if self.below(2) == 0 => break,
                Times::Optional => 1,
                Times::OnceOrMore => 1 + self.below(3),
            };
            for _ in 0..times {
                args.push(match (function.run, param.name) {
                    (Run::Many(each), _) if each.of == Values::Named => {
                        format!("'{}'", self.name())
                    }
                    (_, "port") => "80".to_owned(),
                    _ => self.argument(param.kind, depth),
                });
            }
        }
        format!("{}({})", function.name, args.join(", "))
    }

    fn argument(&mut self, kind: Kind, depth: usize) -> String {
        match kind {
            Kind::Compiled(compile) => loop {
                let pattern = self.pick(&PATTERNS.split('|').collect::<Vec<_>>());
                if compile(pattern).is_ok() {
                    break format!("'{pattern}'");
                }
            },
            Kind::TextOrNull => self.pick(&["'a'", "null"]).to_owned(),
            _ if depth > 0 && self.below(3) > 0 => self.expression(depth - 1, kind),
            Kind::Bool => self.pick(&["true", "false"]).to_owned(),
            Kind::Number | Kind::Ordered => self.pick(&["0", "2", "16", "-3", "0.5"]).to_owned(),
            Kind::Text | Kind::Time => self.pick(LITERALS).to_owned(),
        }
    }
}

fn may_give(function: &Function, wanted: Kind) -> bool {
    match (wanted, function.gives) {
        (_, Gives::Branch | Gives::Fallback) => true,
        (Kind::Bool, _) => function.is_test(),
        (Kind::Number | Kind::Ordered | Kind::Time, gives) => {
            !function.is_test() && gives != Gives::Text
        }
        _ => true,
    }
}
