use std::sync::Arc;

use arrow_array::{RecordBatch, make_array};
use arrow_buffer::MutableBuffer;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, Schema};

use super::*;
use crate::model::time::Moment;
use crate::model::{AttrType, mix};
use crate::record::{JsonKind, Record, Value};

fn batch_of<'v>(
    field: &Field,
    values: impl Iterator<Item = Value<'v>>,
) -> Result<RecordBatch, String> {
    let schema = Arc::new(Schema::new(vec![field.clone()]));
    let packer = Packer::new(schema.fields());
    let mut packed = Vec::new();
    for value in values {
        packer.push([value].into_iter(), &mut packed).map_err(|misfit| misfit.to_string())?;
    }
    let mut builder = BatchBuilder::new(schema);
    packed_rows(&packed).for_each(|row| builder.push(row));
    Ok(builder.finish().unwrap())
}

/// What `json` is after it has been in a column that is stored as `stored`.
fn through(stored: &str, json: &str) -> Result<String, String> {
    let field = match stored.parse::<AttrType>() {
        Ok(ty) => field_of("v", &ty),
        Err(_) => Field::new("v", stored.parse().unwrap(), true),
    };
    let batch = batch_of(&field, [Value::from_json(json).unwrap()].into_iter())?;
    let row = BatchRows::new(&batch).unwrap().to_json(0);
    Ok(row["{\"v\":".len()..row.len() - 1].into())
}

#[test]
fn any_bits_of_a_fixed_width_come_back_from_their_text() {
    const ROWS: usize = 300;
    let types = "Int8; Int16; Int32; Int64; UInt8; UInt16; UInt32; UInt64; Float16; Float32; Float64; \
        Date32; Timestamp(s); Timestamp(ms, \"UTC\"); Timestamp(µs); Timestamp(ns, \"+02:00\"); \
        Duration(s); Duration(ns); Interval(YearMonth); Interval(DayTime); Interval(MonthDayNano); \
        FixedSizeBinary(5)";
    for (seed, name) in types.split("; ").enumerate() {
        let ty: DataType = name.parse().unwrap();
        let bits = (0..2 * ROWS as u64).map(|at| mix(at << 8 | seed as u64));
        let data = ArrayData::builder(ty.clone()).len(ROWS);
        let array =
            make_array(data.add_buffer(MutableBuffer::from_iter(bits).into()).build().unwrap());
        let field = Field::new("v", ty, true);
        let batch =
            RecordBatch::try_new(Schema::new(vec![field.clone()]).into(), vec![array]).unwrap();
        let rows = BatchRows::new(&batch).unwrap();
        for row in 0..ROWS {
            let mut record = Record::default();
            rows.fill(row, &mut record, &mut Vec::new()).unwrap();
            let again = batch_of(&field, [record.value(0)].into_iter()).unwrap();
            // A `NaN` has many patterns of bits, and one text.
            let is_same = again == batch.slice(row, 1) || record.value(0).text == "NaN";
            assert!(is_same, "{name}: {}", record.value(0).text);
        }
    }
}

#[test]
fn values_have_their_standard_texts() {
    for (stored, json) in [
        ("decimal(5,3)", "-0.050"),
        ("decimal(76,0)", &"9".repeat(76)),
        ("Decimal128(5, -2)", "12300"),
        ("timestamp", "\"9999-12-31T23:59:59.999999Z\""),
        ("time", "\"24:00:00\""),
        ("Time32(ms)", "\"09:30:00.25\""),
        ("uuid", "\"6ba7b810-9dad-11d1-80b4-00c04fd430c8\""),
        ("float", "\"-inf\""),
        ("json", "\"text\""),
        ("Interval(MonthDayNano)", "\"P14M-3DT0.5S\""),
        ("Dictionary(Int8, LargeUtf8)", "\"é\""),
        (
            "list<{a: list<bool>, b: bytes}>",
            r#"[{"a":[true,null],"b":"AQID"},null,{"a":[],"b":null}]"#,
        ),
        (
            r#"Map("entries": non-null Struct("key": non-null Int32, "value": Date32), unsorted)"#,
            r#"{"2":"2024-04-03","1":null,"2":"1969-12-31"}"#,
        ),
    ] {
        assert_eq!(through(stored, json).as_deref(), Ok(json), "{stored}");
    }
    assert_eq!(through("int", "1.0e1").as_deref(), Ok("10"));
    assert_eq!(through("decimal(4,2)", "\"1.5\"").as_deref(), Ok("1.50"));
}

#[test]
fn a_value_that_would_change_does_not_fit() {
    for (stored, json) in [
        ("int", "10.5"),
        ("int", "\"01067\""),
        ("int", "9223372036854775808"),
        ("UInt8", "-1"),
        ("float", "9007199254740993"),
        ("Float32", "0.123456789"),
        ("Float16", "0.1"),
        ("decimal(4,2)", "1.005"),
        ("decimal(4,2)", "100"),
        ("decimal", "1e-30"),
        ("timestamp", "\"2024-04-03T00:00:00.1234567Z\""),
        ("timestamp", "\"2024-04-03T00:00:00\""),
        ("date", "\"2024-04-03T00:00:00Z\""),
        ("bool", "1"),
        ("list<int>", "1"),
    ] {
        assert!(through(stored, json).unwrap_err().contains("does not fit"), "{stored} {json}");
    }
    let said = through("{a: list<int>}", r#"{"a": [1, "x"]}"#).unwrap_err();
    assert_eq!(said, "`v.a.1` is `x`, which does not fit its column of type `int`");
    let said = through("{a: int}", r#"{"b": 1}"#).unwrap_err();
    assert_eq!(said, "`v.b` is not a member of its column's type");
}

#[test]
fn any_time_comes_back_from_int96_and_any_bits_from_an_interval() {
    for seed in 0..500 {
        let micros = i128::from(mix(seed).cast_signed() >> (seed % 40));
        let nanos = micros * 1000 + i128::from(seed % 2 * 999);
        let time = Moment { nanos, has_time: true, has_offset: true }.to_string();
        let [months, days, millis] = [1, 2, 3].map(|part| (mix(seed << 2 | part) as u32).max(1));
        let interval = scalar::interval(months.into(), days.into(), i128::from(millis) * 1_000_000);
        for (form, text) in [(Form::Int96, time), (Form::Interval, interval)] {
            let value = Value::new(JsonKind::Text, text.as_str());
            let batch = batch_of(&form.field("v", true), [value].into_iter()).unwrap();
            assert_eq!(BatchRows::new(&batch).unwrap().to_json(0), format!("{{\"v\":\"{text}\"}}"));
        }
    }
}
