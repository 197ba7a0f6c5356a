//! The way in which a file was saved changes neither the verdict nor a position.

use super::{QUAKES, place, validated};

fn forms(text: &str) -> [String; 7] {
    [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.trim_end().into(),
        format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")),
        text.replace("name: quakes", "name: quakes # Erdstöße, 地震, 🌋"),
        format!("{text}\n\n...\n"),
    ]
}

#[test]
fn each_form_of_a_valid_flow_is_the_same_flow() {
    let text = format!("{QUAKES}description: |\n  Two\n  lines\n");
    let clean = validated(&text).into_flow().unwrap();
    for form in forms(&text) {
        assert_eq!(
            validated(&form).into_flow().map(|it| it.hash()),
            Some(clean.hash()),
            "{form:?}"
        );
    }
}

#[test]
fn each_form_of_a_faulty_flow_has_the_same_findings() {
    let slips = [("${magnitude", "${magnitud"), ("to: save}", "to: save"), ("  save:", "\tsave:")];
    for (right, wrong) in slips {
        let text = QUAKES.replace(right, wrong);
        let clean = validated(&text).render(false);
        assert!(clean.starts_with("error"));
        // The last form moves the end of the file, which is where an open bracket shows.
        for form in &forms(&text)[..6] {
            assert_eq!(validated(form).render(false), clean);
        }
    }
}

#[test]
fn a_column_counts_characters_through_quotes_escapes_and_folds() {
    let cases = [
        (r#""地震🌋é-${nope}""#, (30, 60)),
        (r#""\u00e9\t\"${nope}""#, (30, 65)),
        ("'it''s ${nope}'", (30, 61)),
        ("\"a\n        b ${nope}\"", (31, 13)),
    ];
    for (value, at) in cases {
        let report = validated(&QUAKES.replace(r#""${quake.id}.json""#, value));
        let found: Vec<_> = report.diagnostics().iter().map(|it| place(&report, it)).collect();
        assert_eq!(found, [at], "{}", report.render(false));
    }
}

#[test]
fn a_tab_that_does_not_indent_is_white_space() {
    assert!(validated(&QUAKES.replace(": ", ":\t")).into_flow().is_some());
}
