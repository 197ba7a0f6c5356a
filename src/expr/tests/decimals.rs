//! Exact arithmetic, rounding and number patterns.

use bigdecimal::{BigDecimal, RoundingMode};

use super::{Attributes, Mode, gives, refuses, run, run_on};
use crate::model::mix;

#[test]
fn decimals_are_exact_and_written_plainly() {
    gives(&[
        ("${s:multiply(3)}", "1.10", "3.30"),
        ("${s:multiply(100)} ${s:multiply(100):toNumber()}", "19.99", "1999.00 1999"),
        ("${s:plus(0.5)}", "1.2000001e7", "12000001.5"),
        ("${s:minus(0.3):multiply(0.0001)}", "0.1", "-0.00002"),
        ("${s:plus(1)}", "12345678901234567890", "12345678901234567891"),
        ("${s:gt(12345678901234567890)}", "12345678901234567891", "true"),
        (
            "${s:plus(0.2):equals(0.30)} ${s:in(1, 0.10)} ${s:equals('0.10')}",
            "0.1",
            "true true false",
        ),
        ("${s:toDecimal():divide(4)} ${s:divide(4)} ${s:divide(5.0)}", "10", "2.5 2 2"),
        ("${s:divide(4)} ${s:divide(0.5)} ${s:divide(64)}", "100.00", "25.00 200.0 1.5625"),
        ("${s:divide(3)} ${s:mod(0.75)}", "-2.0", "-0.66666666666666666667 -0.50"),
        ("${s:math('abs')} ${s:math('floor')} ${s:math('round')}", "-2.50", "2.50 -3.0 -2"),
        ("${s:math('sqrt'):round(3)}", "2", "1.414"),
        (
            "${s:math('pow', 8)} ${s:math('pow', -4)} ${s:math('pow', 21)}",
            "10",
            "100000000.0 0.0001 1.0E21",
        ),
        ("${s:isEmpty():ifElse(0.5, 10):divide(4)}", "x", "2.5"),
        (
            "${s:jsonPath('$.sum()')} ${s:jsonPath('$[2]')}",
            "[0.1,0.2,12000001.50]",
            "12000001.80 12000001.50",
        ),
        ("${s:jsonPathAdd('$', 1.10)}", "[12000001.5]", "[12000001.5,1.10]"),
    ]);
}

#[test]
fn what_has_no_exact_result_is_refused() {
    refuses("${s:divide(0.00)}", "1.5", "division by zero");
    refuses("${s:mod(0)}", "1.5", "division by zero");
    refuses("${s:plus(1)}", "1e999999999", "not a number");
    refuses("${s:plus(1)}", "1e-999999999", "400 after it");
    refuses("${s:multiply(${s})}", "1e200", "308 digits");
    refuses("${s:plus(1e999999999)}", "1", "308 digits");
    refuses("${s:round(999999999)}", "1", "number of places");
    refuses("${s:round(2)}", "1e36", "too large for a `decimal(38,2)`");
    refuses("${s:round(2, 'nearest')}", "1", "half_even");
}

#[test]
fn lenient_rules_compute_with_floats() {
    let attributes = Attributes::from_iter([("s", "1.10")]);
    let source = "${s:multiply(3)} ${s:plus(12000000.4)} ${s:multiply(3):round(2)}";
    assert_eq!(
        run(source, &attributes, Mode::Lenient).unwrap(),
        "3.3000000000000003 1.20000015E7 3.30"
    );
}

/// A decimal that is not zero, on either side of what 64 and 128 bits hold.
fn random(seed: u64) -> String {
    let digits = format!("{}{}", mix(seed) | 1 << 63, mix(!seed) | 1 << 63);
    let length = 1 + mix(seed + 1) % if seed.is_multiple_of(3) { 38 } else { 6 };
    let sign = if seed.is_multiple_of(5) { "-" } else { "" };
    format!("{sign}{}5e-{}", &digits[..length as usize], mix(seed + 2) % (2 * length + 2))
}

#[test]
fn arithmetic_agrees_with_a_library() {
    let modes = [
        ("half_up", RoundingMode::HalfUp),
        ("half_even", RoundingMode::HalfEven),
        ("half_down", RoundingMode::HalfDown),
        ("up", RoundingMode::Up),
        ("down", RoundingMode::Down),
        ("ceiling", RoundingMode::Ceiling),
        ("floor", RoundingMode::Floor),
    ];
    for seed in 0..2_000 {
        let (ours, theirs) = (random(seed), random(mix(seed) >> 1));
        let [a, b] = [&ours, &theirs].map(|text| text.parse::<BigDecimal>().unwrap());
        let (mode, rounding) = modes[seed as usize % modes.len()];
        let places = (seed % 11) as i64 - 2;
        for (call, expected) in [
            (format!("plus({theirs})"), &a + &b),
            (format!("minus({theirs})"), &a - &b),
            (format!("multiply({theirs})"), &a * &b),
            (format!("mod({theirs})"), &a % &b),
            (format!("divide({theirs})"), (&a / &b).with_scale_round(20, RoundingMode::HalfEven)),
            (format!("round('{places}', '{mode}')"), a.with_scale_round(places, rounding)),
        ] {
            let result = run_on(&format!("${{s:{call}}}"), &ours).unwrap();
            assert!(!result.contains(['e', 'E']), "{result}");
            assert_eq!(result.parse::<BigDecimal>().unwrap(), expected, "{ours}:{call}");
        }
        assert_eq!(run_on(&format!("${{s:gt({theirs})}}"), &ours).unwrap(), (a > b).to_string());
    }
}

#[test]
fn a_number_is_written_by_its_pattern() {
    gives(&[
        (
            "${s:round()} ${s:round(4)} ${s:round(-2)} ${s:round(1, 'half_even')}",
            "-1250.25",
            "-1250 -1250.2500 -1300 -1250.2",
        ),
        ("${s:formatNumber('#,##0.00')}", "-1234567.895", "-1,234,567.90"),
        (
            "${s:formatNumber('#,##0.00 €', ',')} ${s:formatNumber('#,##0', ',', ' ')}",
            "1234.5",
            "1.234,50 € 1 235",
        ),
        ("${s:formatNumber('#,##,##0')}", "12345678", "1,23,45,678"),
        (
            "${s:formatNumber('000.##')} ${s:formatNumber('#.#')} ${s:formatNumber('#')}",
            "0.4",
            "000.4 0.4 0",
        ),
        ("${s:formatNumber('#,###.##')} ${s:formatNumber('#.00')}", "-0.5", "-0.5 -.50"),
        ("${s:formatNumber('0.0%')}", "0.12345", "12.3%"),
        ("${s:formatNumber('$0.00;($0.00)')}", "-5", "($5.00)"),
        ("${s:formatNumber(\"'#'0.00\")}", "-0.001", "#0.00"),
    ]);
    for (pattern, reason) in [
        ("#.##0,00", "decimal comma"),
        ("0,00", "decimal comma"),
        ("0.00E0", "one run"),
        ("0#", "nearest to the point"),
        ("EUR", "needs a `0`"),
    ] {
        refuses(&format!("${{s:formatNumber('{pattern}')}}"), "1", reason);
    }
}
