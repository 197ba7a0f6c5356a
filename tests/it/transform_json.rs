//! TransformJson.

use crate::pipe::{Pipe, utf16};
use crate::routed::refused;

fn step(program: &str, more: &str) -> String {
    let program = program.replace('\'', "''");
    format!("{{type: TransformJson, properties: {{program: '{program}', {more}}}}}")
}

/// Runs each program on `input`, in one flow. What came of one is under its number.
fn each(programs: impl Iterator<Item = &'static str>, input: &str, more: &str) -> Pipe {
    let arms = programs.enumerate().map(|(at, it)| format!("if $case == \"{at}\" then ({it})"));
    let arms: Vec<_> = arms.collect();
    let names = crate::running::numbers(arms.len());
    let files: Vec<_> = names.iter().map(|name| (&name[..], input.as_bytes())).collect();
    let more = format!("variables: {{case: '${{filename}}'}}, {more}");
    Pipe::run(&[&step(&(arms.join(" el") + " end"), &more)], &files)
}

#[test]
fn programs_give_what_jq_gives() {
    let input = r#"{"a": [3, 1, 2], "s": "é,\"b\"", "o": {"x": 1, "y": null, "z": [true]}}"#;
    let cases = [
        (".a | sort, add, length, min, (add / length), (.[0] / 2)", "[1,2,3] 6 3 1 2 1.5"),
        (".a | .[-1], .[1:], .[5], (.[1:] = [9]), (.[4] = 0)", "2 [1,2] null [3,9] [3,1,2,null,0]"),
        (".a | del(.[0, 1]), del(.[] | select(. > 1)), del(.[:2]), . - [1]", "[2] [1] [2] [3,2]"),
        (
            ".o | del(.x), keys_unsorted, has(\"y\"), (.y.n.m = 1 | .y)",
            r#"{"y":null,"z":[true]} ["x","y","z"] true {"n":{"m":1}}"#,
        ),
        (
            ".o | with_entries(select(.value)), map_values(type)",
            r#"{"x":1,"z":[true]} {"x":"number","y":"null","z":"array"}"#,
        ),
        (".o | [paths], . * {z: 1}, .x += 1 | tojson | length", "27 22 27"),
        (
            ".s | length, .[:1], split(\",\")[0], index(\"b\"), test(\"B\"; \"i\")",
            r#"5 "é" "é" 3 true"#,
        ),
        ("[.s, 1, null] | @csv, @tsv, join(\"-\") | length", "12 8 8"),
        (".a | contains([1]), inside([1]), any(. == 2), (1 | IN(1, 2))", "true false true true"),
        (
            "[{k: 1, v: 2}, {k: 1, v: 3}] | group_by(.k)[0][1].v, (INDEX(.v) | keys)",
            r#"3 ["2","3"]"#,
        ),
        (
            "(\"12.50\" | tonumber), (\"007\" | tonumber), (\"[1]\" | fromjson), 7 % 3",
            "12.50 7 [1] 1",
        ),
        ("0 | todate, (\"1970-01-02T00:00:00Z\" | fromdate)", r#""1970-01-01T00:00:00Z" 86400"#),
        ("try error(\"x\") catch ., (.s | try .[0] catch 0), (.n // 4)", r#""x" 0 4"#),
        ("def f(g): if . < 3 then g | f(g) end; 0 | f(. + 1), until(. > 9999; . + 1)", "3 10000"),
        (
            ".a | walk(if type == \"number\" then -. end), ([., .] | transpose[0])",
            "[-3,-1,-2] [3,3]",
        ),
        (
            "\"a b\" | @uri, @base64, gsub(\" \"; \"_\"), ascii_upcase, . * 2",
            r#""a%20b" "YSBi" "a_b" "A B" "a ba b""#,
        ),
    ];
    let pipe = each(cases.iter().map(|it| it.0), input, "output: jsonl");
    for (at, (program, results)) in cases.iter().enumerate() {
        assert_eq!(pipe.texts(&at.to_string())[0].trim().replace('\n', " "), *results, "{program}");
    }
}

#[test]
fn a_group_that_did_not_match_keeps_its_place() {
    let cases = [
        (
            r#"match("(x)?(?<n>b)")"#,
            r#"{"offset":2,"length":1,"string":"b","captures":[{"offset":-1,"string":null,"length":0,"name":null},{"offset":2,"length":1,"string":"b","name":"n"}]}"#,
        ),
        (r#"capture("(?<x>x)?(?<b>b)")"#, r#"{"x":null,"b":"b"}"#),
        (r#"[scan("(a)|(b)")]"#, r#"[["a",null],[null,"b"],["a",null]]"#),
        (r#"[scan("(x)?b")], [scan("A"; "i")]"#, r#"[[null]] ["a","a"]"#),
        (r#"gsub("(?<a>a)|(?<b>b)"; keys | join(""))"#, r#""éababab""#),
        (r#"sub("(?<x>x)?b"; "[\(.x)]")"#, r#""éa[null]a""#),
        // The last round of the repetition matches the first group, which then lies after the second.
        (r#"match("(?:(a)|(b))+") | [.captures[].offset]"#, "[3,2]"),
        (r#"[match(""; "g").offset], [match("b*"; "gn").offset]"#, "[0,1,2,3,4] [2]"),
        (r#"[splits("a")], test("b"; null), test("x")"#, r#"["é","b",""] true false"#),
    ];
    let pipe = each(cases.iter().map(|it| it.0), r#""éaba""#, "output: jsonl");
    for (at, (program, results)) in cases.iter().enumerate() {
        assert_eq!(pipe.texts(&at.to_string())[0].trim().replace('\n', " "), *results, "{program}");
    }
}

#[test]
fn numbers_that_are_not_computed_with_keep_their_text() {
    let numbers =
        "[9007199254740993,1.10,-0,1E+2,1e999,0.10000000000000000001,123456789012345678901]";
    let program = ".n |= map(.) | .next = .n[0] + 1 | .same = (.n[6] == 123456789012345678902)";
    let input = format!("\u{feff}{{\r\n  \"n\": {numbers}\r\n}}\r\n");
    let pipe = Pipe::run(&[&step(program, "")], &[("a", input.as_bytes())]);
    assert_eq!(
        pipe.texts("a"),
        [format!(r#"{{"n":{numbers},"next":9007199254740994,"same":false}}"#)]
    );
}

#[test]
fn an_attribute_is_only_ever_a_string() {
    let (name, step) = (r#"" + (1|error) + "\(.)"#, step("[$n]", "variables: {n: '${filename}'}"));
    let pipe = Pipe::run(&[&step], &[(name, b"1")]);
    assert_eq!(pipe.texts(name), [serde_json::json!([name]).to_string()]);
}

#[test]
fn a_program_that_runs_away_fails_its_flowfile_and_no_other() {
    let cases = [
        ("def f: f; f", "`max_steps`"),
        ("try last(range(1e18)) catch 1", "`max_steps`"),
        ("[repeat(1)]", "`max_steps`"),
        ("reduce range(99) as $i (\"ab\"; . + .)", "`max_steps`"),
        ("def f: 1 + f; f", "recurses too deep"),
        ("def f(g): f(g + 1); f(1)", "recurses too deep"),
        ("null | path(last(recurse(.a)))", "steps of a path"),
        ("[] | path(last(recurse(.[1:])))", "steps of a path"),
        ("setpath([range(9999)] | map(0); 1)", "the program"),
        ("reduce range(9999) as $i (1; [.])", "500 levels"),
        ("reduce range(9999) as $i ({}; .a = .)", "500 levels"),
        ("reduce range(99) as $i (1; [., .])", "256 MiB"),
        ("\"ab\" * 1e12", "256 MiB"),
        ("null | .[1e12] = 1", "out of range"),
        ("\"[\" * 99999 | fromjson", "500 levels"),
        ("1 / 0", "division by zero"),
        ("error(\"no id\")", "the program failed: no id"),
        (".a", "cannot index 1 with \"a\""),
        ("empty", "no result"),
        ("1, 2", "several results"),
    ];
    let pipe = each(cases.iter().map(|it| it.0).chain(["."]), "1", "max_steps: 600000");
    cases.iter().enumerate().for_each(|(at, (_, words))| pipe.fails(&at.to_string(), words));
    assert_eq!(pipe.texts(&cases.len().to_string()), ["1"]);
}

#[test]
fn no_program_takes_all_the_memory_or_the_stack() {
    let cases = [
        (r#"[] | path(last(recurse(.[{"start": 0}])))"#, "steps of a path"),
        (r#""" | path(last(recurse(.[{}])))"#, "steps of a path"),
        (r#"def f: ("x" * 2e8) as $kept | f, $kept; f"#, "holds values past the limit of 1 GiB"),
        (r#"[1, 2] | sort_by(repeat("x" * 1e7))"#, "256 MiB"),
        (r#""x" * 1e6 | [match("()" * 200; "g")]"#, "holds values past the limit of 1 GiB"),
    ];
    let arms = cases.iter().enumerate().map(|(at, (it, _))| format!("if . == {at} then ({it})"));
    let step = step(&(Vec::from_iter(arms).join(" el") + " end"), "max_steps: 1000000000");
    let names = crate::running::numbers(cases.len() + 1);
    let files: Vec<_> = names.iter().map(|name| (&name[..], name.as_bytes())).collect();
    let pipe = Pipe::confined(&[&step], &files);
    cases.iter().zip(&names).for_each(|((_, words), name)| pipe.fails(name, words));
    assert_eq!(pipe.texts(&names[cases.len()]), [&*names[cases.len()]]);
}

#[test]
fn work_on_a_growing_result_takes_steps_in_proportion() {
    let programs = [
        "map([.]) | add | length",
        "reduce .[] as $n ({}; .all[\"k\\($n)\"] = $n) | .all | length",
        "join(\"-\") | split(\"-\") | length",
        "[., .] | del(.[0][] | select(. % 2 == 0)) | .[1] | length",
        "map({key: \"k\\(.)\"}) | from_entries | length",
    ];
    let input = format!("{:?}", Vec::from_iter(0..5000));
    let pipe = each(programs.into_iter(), &input, "max_steps: 1000000");
    (0..programs.len()).for_each(|at| assert_eq!(pipe.texts(&at.to_string()), ["5000"]));
}

#[test]
fn lines_are_taken_one_by_one_and_a_bad_one_is_named() {
    let deep = |levels: usize| "[".repeat(levels) + &"]".repeat(levels);
    let (wide, fits, too_deep) = (utf16("[1]"), format!("[{}]", deep(499)), deep(501));
    let files: [(&str, &[u8]); 7] = [
        ("good", "\u{feff}[\"a\"]\r\n\r\n[1.0, \"b\"]".as_bytes()),
        ("empty", b""),
        ("broken", b"[1]\n\n[1,]\n"),
        ("scalar", b"[1]\n2\n"),
        ("wide", &wide),
        ("fits", fits.as_bytes()),
        ("deep", too_deep.as_bytes()),
    ];
    let pipe = Pipe::run(&[&step("walk(.) | .[]", "input: jsonl, output: text")], &files);
    assert_eq!([pipe.texts("good"), pipe.texts("empty")], [["a\n1.0\nb\n"], [""]]);
    assert_eq!(pipe.texts("fits"), [deep(499) + "\n"]);
    pipe.fails("broken", "line 3 column 4");
    pipe.fails("scalar", "line 2: the program failed");
    pipe.fails("wide", "UTF-16");
    pipe.fails("deep", "500 levels");
}

#[test]
fn a_mistake_in_a_program_is_found_at_its_place() {
    let cases = [
        (".a | §lenght", "no function `lenght` takes 0 arguments"),
        (".a | §$nme", "no variable `$nme`"),
        ("if . §else 1 end", "expected `then`, found `else`"),
        ("[.a, .§b", "closing bracket"),
        ("map(select(test(\"§a(\\\\d\")))", "not a regular expression"),
        ("§env.HOME", "`env` is not available"),
        ("§$ENV.HOME", "`$ENV` is not available"),
        ("§input", "`input` is not available"),
        ("§halt", "`halt` is not available"),
        ("import \"a\" as a; .", "modules"),
        ("{a: \"§${filename}\"}", "takes no `${...}`"),
    ];
    for (program, words) in cases {
        refused(&step(program, ""), words);
    }
    refused(&step(".", "variables: {§a.b: x}"), "name of a jq variable");
    refused(&step(".", "variables: {a: '${nothing}'}"), "`nothing`");
    refused(&step(&"(".repeat(16_000), ""), "closing parenthesis");
    refused(&step(&("-".repeat(16_000) + "f"), ""), "the jq program is wrong");
}
