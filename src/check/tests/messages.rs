//! Whole messages, as a person reads them.

use super::{QUAKES, place, validated};

#[test]
fn a_misspelt_attribute_gives_the_line_the_path_and_the_likely_name() {
    let report = validated(&QUAKES.replace("${magnitude", "${magnitud"));
    let expected = r#"error[missing-attribute]: `route` reads `magnitud`, which is never there
  --> flow.yaml:25:27
   |
20 |       attributes: {quake.id: $.id, magnitude: $.properties.mag, place: $.properties.place}
   |                                    --------- `magnitude` is set here
...
25 |       routes: {strong: "${magnitud:ge(4.5)}"}
   |                           ^^^^^^^^ not set on any path to here
   |
   = note: it is missing on the path read -> split -> extract -> route
   = help: did you mean `magnitude`?

"#;
    assert_eq!(report.render(false), expected);
}

#[test]
fn wherever_an_attribute_is_misspelt_there_is_one_error_that_shows_the_slip() {
    for (right, wrong) in [("magnitude", "magnitdue"), ("quake.id", "quake_id")] {
        for (at, _) in QUAKES.match_indices(right) {
            let report =
                validated(&(QUAKES[..at].to_owned() + &QUAKES[at..].replacen(right, wrong, 1)));
            let shown = report.render(false);
            let [finding] = report.diagnostics() else { panic!("{shown}") };
            let related = finding.related.iter().map(|(at, _)| report.source().locate(*at).0.line);
            let mut lines = related.chain([place(&report, finding).0]);
            assert!(lines.any(|line| line == QUAKES[..=at].lines().count()), "{shown}");
            assert!(report.has_errors() && shown.contains("on the path read -> split"), "{shown}");
            assert!([right, wrong].iter().any(|it| shown.contains(&format!("mean `{it}`?"))));
        }
    }
}

#[test]
fn an_attribute_from_the_data_is_offered_a_promise() {
    let report = validated(&QUAKES.replace("${quake.id}", "${place}"));
    let help = "give `extract` a `provides: {place: string}`, or guard the read: \
                `${place:replaceNull('...')}`";
    assert_eq!(report.diagnostics()[0].help.as_deref(), Some(help));
}

#[test]
fn text_from_the_flow_cannot_drive_a_terminal() {
    let shown = validated(&QUAKES.replace("to: save", r#"to: "\e[2J\u202e""#)).render(false);
    assert!(shown.contains(r"there is no processor `\u{1b}[2J\u{202e}`"), "{shown}");
}
