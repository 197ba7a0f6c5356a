//! From YAML to values: keys, scalars, anchors and syntax errors.

use super::{QUAKES, as_marked, flow, passed, place, row, says, validated, value_at_end};

#[test]
fn a_repeated_name_is_an_error_that_shows_both_lines() {
    let repeated = "  end: {type: Hold}\n  end: {type: Discard} # expect: duplicate-key";
    says(
        &row(&[]).replace("  end: {type: Discard}", repeated),
        &["5 |   end: {type: Hold}", "6 |   end: {type: Discard}", "first written here"],
    );
}

#[test]
fn a_blank_value_is_an_error() {
    let blank = "\n    type: GetFile\n    properties:\n      directory: # expect: bad-value";
    let body = row(&[]).replace(" {type: GetFile, properties: {directory: in}}", blank);
    says(&body, &["`directory` has no value"]);
    as_marked(&row(&["type: SplitText, batch:  # expect: bad-value"]));
}

#[test]
fn a_scalar_in_a_text_field_stays_as_typed() {
    for text in ["no", "0644", "010", "1.10", "0x1F", "1e3", "null", "~", "12:30", "2026-01-01"] {
        let step = format!("type: UpdateAttribute, properties: {{set: {{{text} : {text} }}}}");
        assert_eq!(value_at_end(&passed(&row(&[&step])), text), text);
    }
}

#[test]
fn a_merged_key_can_be_overridden_and_is_blamed_where_it_was_written() {
    let shared = |extra: &str| {
        format!(
            "
processors:
  make: {{type: GenerateFlowFile}}
  one: &base
    type: UpdateAttribute
    batch: 5{extra}
    concurrency: 2
  two: &derived {{<<: *base, batch: 7}}
  three: {{<<: *derived, type: Discard}}
connections: [{{from: make, to: one}}, {{from: one, to: two}}, {{from: two, to: three}}]"
        )
    };
    let flow = passed(&shared(""));
    let settings = flow.processors()[1..].iter().map(|it| (it.type_name, it.batch, it.concurrency));
    assert_eq!(
        settings.collect::<Vec<_>>(),
        [("UpdateAttribute", Some(5), 2), ("UpdateAttribute", Some(7), 2), ("Discard", Some(7), 2)]
    );
    says(&shared("\n    descripton: a # expect: unknown-key"), &["did you mean `description`?"]);
    as_marked(&shared("").replace("batch: 7}", "btach: 7} # expect: unknown-key"));
}

#[test]
fn a_bad_value_says_what_would_do() {
    let cases = [
        ("type: SplitText, properties: {lines: 0}", "at least 1"),
        ("type: SplitText, properties: {lines: many}", "a whole number"),
        ("type: SplitText, concurrency: -1", "it can be from 0"),
        ("type: SplitText, schedule: {every: 5}", "the units are `ms`"),
        ("type: SplitText, schedule: {every: 0s}", "longer than 0"),
        ("type: SplitText, schedule: {cron: 'every day'}", "a cron expression"),
        ("type: SplitText, schedule: {every: 1s, cron: '* * * * *'}", "not both"),
        ("type: SplitText, drop: original", "write `[original]`"),
        ("type: SplitText, properties: [lines]", "a map"),
        ("type: CompressContent, properties: {format: gzipp}", "did you mean `gzip`?"),
        ("type: MergeContent, properties: {max_size: 1 ton}", "`KiB`"),
        ("type: MergeContent, properties: {max_count: 2, defragment: yes}", "`true` or `false`"),
        ("type: SplitJson, properties: {path: features}", "starts with `$`"),
        ("type: PutFile, properties: {directory: ''}", "write `.`"),
    ];
    for (step, words) in cases {
        says(&row(&[&format!("{step} # expect: bad-value")]), &[words]);
    }
}

#[test]
fn all_the_mistakes_of_one_processor_come_in_one_run() {
    as_marked(
        "
processors:
  read:
    type: GetFile
    properties: # expect: missing-key
      recurse: maybe # expect: bad-value
      colour: red # expect: unknown-key
      shape: round # expect: unknown-key
      min_age: soon # expect: bad-value
    provides: {n: integer} # expect: unknown-type
    drop: [success]",
    );
}

#[test]
fn a_property_beside_type_is_told_where_it_belongs() {
    let stray = "type: PutFile, directory: out # expect: unknown-key";
    says(&row(&[stray]), &["`directory` is a property of PutFile", "under `properties`"]);
}

#[test]
fn a_setting_among_the_properties_is_told_where_it_belongs() {
    let stray =
        "type: ExtractText, properties: {pattern: a, drop: [unmatched]} # expect: unknown-key";
    says(&row(&[stray]), &["beside the `type` of `s0`"]);
}

#[test]
fn another_word_for_a_needed_key_is_one_finding() {
    let step = "type: PutFile, properties: {folder: out} # expect: unknown-key";
    says(&row(&[step]), &["unknown key `folder`", "help: PutFile needs `directory`"]);
    as_marked(&row(&["type: PutFile, config: {directory: out} # expect: unknown-key"]));
    assert_eq!(validated(&QUAKES.replace("parameters:", "params:")).diagnostics().len(), 1);
}

#[test]
fn a_line_at_the_wrong_depth_is_one_finding_on_that_line() {
    let slips = [
        ("  output:", "output:", "under `parameters`"),
        ("  quake:", "quake:", "under `types`"),
        ("  split:", "    split:", "the other names under `processors`"),
        ("  save:", "save:", "the other names under `processors`"),
        ("    provides:", "  provides:", "further than `extract`"),
        ("    drop:", "      drop:", "beside the `type` of `route`"),
        ("      routes:", "    routes:", "under `properties`"),
    ];
    for (right, wrong, help) in slips {
        let report = validated(&QUAKES.replace(right, wrong));
        let [finding] = report.diagnostics() else { panic!("{}", report.render(false)) };
        let line = QUAKES.lines().position(|line| line.starts_with(right)).unwrap() + 1;
        assert_eq!(place(&report, finding).0, line);
        assert!(finding.help.as_ref().unwrap().contains(help), "{}", report.render(false));
    }
}

#[test]
fn curly_quotes_get_a_warning() {
    let body = row(&[]).replace("directory: in}}", "directory: “in”}} # expect: curly-quotes");
    as_marked(&body);
    as_marked(&row(&[]).replace("directory: in", "directory: '“in”'"));
}

#[test]
fn no_misspelt_key_gives_more_than_one_finding() {
    let keys = "version name parameters type default types content attributes processors \
        properties directory glob path provides routes drop requires filename connections from to";
    for key in keys.split_whitespace() {
        let written = format!("{key}:");
        let starts_word = |at: &usize| !QUAKES[..*at].ends_with(char::is_alphabetic);
        for at in QUAKES.match_indices(&written).map(|(at, _)| at).filter(starts_word) {
            let text = format!("{}{}{}", &QUAKES[..at], &key[..1], &QUAKES[at..]);
            let report = validated(&text);
            let found =
                report.diagnostics().iter().map(|it| (it.code.name(), place(&report, it).0));
            let line = QUAKES[..=at].lines().count();
            assert_eq!(
                found.collect::<Vec<_>>(),
                [("unknown-key", line)],
                "{}",
                report.render(false)
            );
        }
    }
}

#[test]
fn a_syntax_error_is_put_in_plain_words() {
    let cases = [
        ("\nprocessors:\n\ta: {type: Hold}", (4, 1), "a tab cannot indent YAML"),
        ("\nprocessors:\n  a:\n    type: Hold\n  \tbatch: 1", (6, 3), "a tab cannot indent YAML"),
        ("\nconnections:\n  -\tfrom: a", (4, 4), "tab"),
        ("\nprocessors:\n  a:\n    type: Hold\n   batch: 1", (6, 4), "does not line up"),
        ("\nprocessors:\n  a: {glob: *.json}", (4, 13), "quote text that starts with `*`"),
        ("\nprocessors:\n  a: {text: ${b}}", (4, 13), "needs quotes"),
        ("\ndescription: \"open", (3, 14), "never closed"),
        ("\ndescription: \"\\d+\"", (3, 15), "single quotes"),
        ("\ndescription: a: b", (3, 15), "quote text that holds `: `"),
        ("\ndescription: !env HOME", (3, 14), "tags are not part"),
        ("\ndescription: *nowhere", (3, 14), "no anchor `&nowhere`"),
        ("\ndescription: &a [*a]", (3, 18), "inside its own anchor"),
        ("\ndescription: a\u{1b}b", (3, 15), "U+001B"),
        ("\ndescription: {a:}", (3, 16), "must follow this colon"),
        ("\ndescription:\u{a0}a\ncheck: strict", (3, 13), "U+00A0"),
        ("\nprocessors:\n\u{a0}\u{a0}a: {type: Hold}", (4, 1), "U+00A0"),
        ("\n```", (3, 1), "Markdown fence"),
        ("\n---\nname: second", (3, 1), "one flow"),
    ];
    for (body, at, words) in cases {
        let report = validated(&flow(body));
        let shown = report.render(false);
        let found = report.diagnostics().iter().map(|it| (it.code.name(), place(&report, it)));
        assert_eq!(found.collect::<Vec<_>>(), [("yaml-syntax", at)], "{shown}");
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn a_file_that_is_no_flow_is_one_finding() {
    let cases = [
        ("", "this file is empty"),
        ("# to do\n", "this file is empty"),
        ("- a\n- b\n", "not a flow"),
        ("services: {web: {image: nginx}}\nvolumes: {}\n", "not a flow"),
        ("flow: a.yaml\ntests: []\n", "must end in `.test.yaml`"),
        (
            &QUAKES.replace("version: 1", "version: 2\nnovelty: 1"),
            "version 1 of the language, not 2",
        ),
    ];
    for (text, words) in cases {
        let report = validated(text);
        assert_eq!(report.diagnostics().len(), 1, "{}", report.render(false));
        assert!(report.render(false).contains(words), "{}", report.render(false));
    }
}

#[test]
fn a_fingerprint_changes_only_with_the_processor_itself() {
    let changed = |from: &str, to: &str| {
        let [old, new] =
            [QUAKES, &QUAKES.replace(from, to)].map(|it| validated(it).into_flow().unwrap());
        let pairs = old.processors().iter().zip(new.processors());
        let differing = pairs.filter(|(old, new)| old.fingerprint != new.fingerprint);
        (differing.map(|(it, _)| it.name.clone()).collect::<Vec<_>>(), old.hash() != new.hash())
    };
    assert_eq!(changed("4.5", "5.5"), (vec!["route".into()], true));
    assert_eq!(changed("default: out", "default: elsewhere"), (vec!["save".into()], true));
    assert_eq!(changed("type: SplitJson", "type: SplitJson\n    description: a"), (vec![], true));
    assert_eq!(changed("type: SplitJson", "type:   'SplitJson'  # a comment"), (vec![], false));
}
