//! MergeRecord, which works on many records at once.

use super::{Step, flow};

#[test]
fn merged_records_have_one_header_and_bad_members_go_their_own_ways() {
    let merge = "reader: {format: csv}, writer: {format: csv}, max_count: 4";
    let flow = flow(&[("MergeRecord", merge)], &["success"], "${merge.count}-${record.count}");
    let step = Step::of(
        &flow,
        &[
            ("1", b"a,b\n1,2\nbad\n"),
            ("2", b"c;d,e\n1;2,5\n"),
            ("3", b"b,e\n3,4"),
            ("4", b"a\n5\n"),
            ("5", b"z\n6\n"),
        ],
    );
    assert_eq!(step.whole("3-3"), "a,b,e\n1,2,\n,3,4\n5,,\n");
    assert_eq!(step.whole("1-1"), "z\n6\n");
    step.rejects("1", &[(3, "bad", "1 cell")]);
    step.fails("2", "`delimiter: \";\"`");
}

#[test]
fn a_split_is_put_back_together() {
    let rows = "n,s\n".to_owned() + &(0..25).map(|n| format!("{n},\"a\nb\"\n")).collect::<String>();
    let steps = [
        ("SplitRecord", "reader: {format: csv}, writer: {format: json}, records: 4"),
        ("MergeRecord", "reader: {format: json}, writer: {format: csv}, defragment: true"),
    ];
    assert_eq!(Step::run(&steps, &[("a", rows.as_bytes())]).whole("a"), rows);
}
