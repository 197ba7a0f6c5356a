//! Workers that die, hang or print, and when workers start and end.

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{JSONL, assert_rejects, numbered, prepared, record_flow, run};
use crate::support::{Output, PATIENCE, Scratch};

/// Whether the processes whose ids a script wrote to `pids` have all ended.
fn are_gone(scratch: &Scratch) -> bool {
    scratch.read("pids").split_whitespace().all(|pid| {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
        stat.ok().is_none_or(|stat| stat.contains(") Z "))
    })
}

#[test]
#[ignore = "needs Python"]
fn a_record_that_ends_its_worker_is_found_among_the_others() {
    let script = "
import ctypes, os, time
def transform(record):
    n = record['n']
    with open('calls', 'a') as calls:
        calls.write('.')
    if n == 0: os._exit(0)
    if n == 2000: ctypes.string_at(0)
    if n == 2001: os.kill(os.getpid(), 9)
    if n == 3000: time.sleep(600)
    if n == 4000 and os.fork(): os._exit(4)
    if n == 4000: time.sleep(600)
    if n == 4500 and not os.fork(): return {'n': 'from a child'}
    if n == 4999: os.closerange(3, 100)
    return record
";
    let scratch = run(&format!("{JSONL}, timeout: 3s"), script, numbered(0..5000));
    let lost = [0, 2000, 2001, 3000, 4000, 4999];
    assert!(scratch.read("out/good") == numbered((0..5000).filter(|n| !lost.contains(n))));
    let reasons = [
        (1, "the worker exited with status 0"),
        (2001, "line 8 in transform"),
        (2002, "killed by signal 9"),
        (3001, "still running after the `timeout` of 3s"),
        (4001, "exited with status 4"),
        (5000, "the worker exited"),
    ];
    assert_rejects(&scratch, &reasons);
    assert!(scratch.read("calls").len() < 4 * 5000);
}

#[test]
#[ignore = "needs Python"]
fn a_death_that_no_record_causes_costs_no_record() {
    let script = "
import os, signal
calls = 0
def transform(record):
    global calls
    calls += 1
    if calls == 300:
        os.kill(os.getpid(), [signal.SIGINT, signal.SIGTERM, signal.SIGKILL][record['n'] % 3])
    return record
";
    let scratch = run(JSONL, script, numbered(0..1000));
    assert_eq!(scratch.read("out/good"), numbered(0..1000));
    assert_rejects(&scratch, &[]);
}

#[test]
#[ignore = "needs Python"]
fn the_timeout_is_for_one_call_and_not_for_its_batch() {
    let script = "
import time
def transform(record):
    time.sleep(0.1 if record['n'] >= 4960 else 0)
    return record
";
    let scratch = run(&format!("{JSONL}, timeout: 2s"), script, numbered(0..5000));
    assert!(scratch.read("out/good") == numbered(0..5000));
}

const DEADLY: &str = "import os\ndef transform(r): return os._exit(1) if r['n'] else r";

#[test]
#[ignore = "needs Python"]
fn a_file_whose_records_all_end_the_worker_fails_whole_and_the_next_goes_on() {
    let scratch = prepared(&record_flow("", JSONL), DEADLY, numbered(1..100_000));
    scratch.write("in/b", numbered([0, 1, 0]));
    scratch.once().exits(0);
    assert!(scratch.read("out/failed").starts_with("20 records in a row have ended their worker"));
    assert_eq!(scratch.read("out/good"), numbered([0, 0]));
    assert_rejects(&scratch, &[(2, "exited with status 1")]);
}

#[test]
#[ignore = "needs Python"]
fn a_script_of_which_no_call_returns_leaves_the_rest_queued() {
    let scratch = prepared(&record_flow("", JSONL), DEADLY, numbered([1]));
    (1..200).for_each(|name| drop(scratch.write(&format!("in/{name}"), numbered([1]))));
    let mut engine = scratch.start(&[]);
    engine.until_logged("no call of script.py has returned");
    scratch.write("script.py", "def transform(record): return record");
    engine.until(|| scratch.lines("out/good").len() == 150 && scratch.lines("out/bad").len() == 50);
}

#[test]
#[ignore = "needs Python"]
fn what_a_script_prints_goes_to_the_log_and_disturbs_nothing() {
    let script = r#"
import ctypes, os, subprocess, sys
print('imported with', os.environ['KEY'])
def transform(record):
    if record['n'] == 0:
        print('{"n": "printed"}')
        os.write(1, b'written \xff\n')
        subprocess.run(['sh', '-c', 'echo from a child; cat'])
        ctypes.CDLL(None).puts(b'from C')
        assert sys.stdin.read() == ''
    if record['n'] == 1:
        raise ValueError(os.environ['KEY'] + os.environ['WORD'] + os.environ.get('OTHER', ''))
    sys.stderr.write('flood\n' * 1000)
    return record
"#;
    let properties =
        format!("{JSONL}, env: {{WORD: '#{{word}}'}}, secret_env: {{KEY: '#{{key}}'}}");
    let flow =
        "parameters: {key: {type: secret, env: OTHER}, word: {type: string, default: '\")'}}\n";
    let scratch =
        prepared(&(flow.to_owned() + &record_flow("", &properties)), script, numbered(0..500));
    let mut command = scratch.command();
    let log = Output::of(command.args(["run", "--once", "flow.yaml"]).env("OTHER", "sesame"))
        .exits(0)
        .stderr;
    assert_eq!(scratch.read("out/good"), numbered((0..500).filter(|n| *n != 1)));
    assert_rejects(&scratch, &[(2, "ValueError: ******\") (line")]);
    for printed in ["imported with ******", "\"printed\"", "written", "from a child", "not logged"]
    {
        assert!(log.contains(printed), "{printed}: {log}");
    }
    assert!(log.lines().count() < 500 && !log.contains("sesame"), "{log}");
}

/// Notes its own id and that of a child, and waits for the file `go`.
const WAITING: &str = "
import os, subprocess, time
def transform(record):
    child = subprocess.Popen(['sleep', '600'])
    with open('new', 'w') as file:
        print(os.getpid(), child.pid, file=file)
    os.rename('new', 'pids')
    while not os.path.exists('go'):
        time.sleep(0.01)
    return record
";

#[test]
#[ignore = "needs Python"]
fn workers_and_their_children_end_with_the_engine_and_the_records_stay_queued() {
    for signal in [Signal::KILL, Signal::TERM, Signal::INT] {
        let scratch = prepared(&record_flow("", JSONL), WAITING, numbered([1]));
        let mut command = scratch.command();
        command.args(["run", "flow.yaml", "--stop-timeout", "10ms"]).process_group(0);
        let mut engine = scratch.spawn(&mut command);
        engine.until(|| scratch.has("pids"));
        assert!(!are_gone(&scratch));
        // A terminal sends its Ctrl-C to the whole group.
        kill_process_group(Pid::from_raw(engine.id() as i32).unwrap(), signal).unwrap();
        let start = Instant::now();
        while !(engine.has_ended() && are_gone(&scratch)) {
            assert!(start.elapsed() < PATIENCE, "{signal:?}: {}", engine.log());
            std::thread::sleep(Duration::from_millis(5));
        }
        scratch.write("go", "");
        scratch.once().exits(0);
        assert_eq!(scratch.read("out/good"), numbered([1]));
        assert_rejects(&scratch, &[]);
    }
}

#[test]
#[ignore = "needs Python"]
fn one_worker_serves_all_flowfiles_and_gets_to_flush_its_files() {
    let script = "
log = open('log', 'a')
log.write('imported\\n')
seen = set()
def transform(record):
    if record['n'] not in seen:
        seen.add(record['n'])
        return record
";
    let scratch = prepared(&record_flow("", JSONL), script, numbered(0..9000));
    (0..50).for_each(|n| drop(scratch.write(&format!("in/b{n}"), numbered([n]))));
    scratch.run(["run", "--once", "--threads", "4", "flow.yaml"]).exits(0);
    assert!(scratch.read("out/good") == numbered(0..9000));
    assert_eq!(scratch.read("log"), "imported\n");
}

/// No call returns before three have started.
#[test]
#[ignore = "needs Python"]
fn concurrency_spreads_one_file_over_that_many_workers() {
    let script = "
import os, time
def transform(record):
    open(f'met/{os.getpid()}', 'w').close()
    while len(os.listdir('met')) <= 3:
        time.sleep(0.01)
    return record
";
    let scratch = prepared(&record_flow("concurrency: 3", JSONL), script, numbered(0..2000));
    scratch.write("met/start", "");
    scratch.run(["run", "--once", "--threads", "1", "flow.yaml"]).exits(0);
    assert!(scratch.read("out/good") == numbered(0..2000));
    assert_eq!(scratch.files("met").len(), 4);
}

#[test]
#[ignore = "needs Python"]
fn a_script_that_cannot_be_loaded_takes_no_flowfile() {
    let cases = [
        ("", "import nothing\ntransform = 1", "No module named 'nothing' (line 1 of script.py)"),
        ("", "transform = 1", "it defines no function `transform`"),
        ("", "def transform(a, b): pass", "must be `(record)` or `(record, attributes)`"),
        ("", "async def transform(record): pass", "must not be `async`"),
        ("", "import os\nos._exit(5)\ntransform = 1", "`python3` exited with status 5"),
        ("start_timeout: 1s", "while True: transform = 1", "the `start_timeout` of 1s"),
        ("python: no-python", "transform = print", "no program `no-python` in `PATH`"),
    ];
    for (property, script, words) in cases {
        let scratch =
            prepared(&record_flow("", &format!("{JSONL}, {property}")), script, numbered([1]));
        let stderr = scratch.once().exits(1).stderr;
        assert!(stderr.contains("cannot load script.py") && stderr.contains(words), "{stderr}");
        assert!(!scratch.has("out"));
    }
}

#[test]
#[ignore = "needs Python"]
fn saving_the_script_or_a_module_that_it_imports_reloads_it_unless_it_is_broken() {
    let script = |sign: char| {
        format!("from lib import rates\ndef transform(r): return {{'n': r['n'] {sign} rates.RATE}}")
    };
    let scratch = prepared(&record_flow("", JSONL), &script('+'), numbered([10]));
    scratch.write("lib/rates.py", "from .base import RATE");
    scratch.write("lib/base.py", "RATE = 2");
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.has("out/good"));
    let edits = [
        ("script.py", script('*'), "step restarts"),
        ("lib/base.py", "RATE = 3".into(), "step restarts"),
        ("script.py", "def transform(:".into(), "syntax error at line 1"),
        ("script.py", "transform = 1 / 0".into(), "ZeroDivisionError"),
    ];
    for (count, (file, text, logged)) in (2..).zip(edits) {
        let before = engine.log().len();
        std::fs::rename(scratch.write(".new", text), scratch.path().join(file)).unwrap();
        engine.until(|| scratch.read(".stderr")[before..].contains(logged));
        let input = scratch.path().join(format!("in/{count}"));
        std::fs::rename(scratch.write(".new", numbered([10])), input).unwrap();
        engine.until(|| scratch.lines("out/good").len() == count);
    }
    assert_eq!(scratch.read("out/good"), numbered([12, 20, 30, 30, 30]));
    assert_eq!(scratch.files("lib"), ["base.py", "rates.py"]);
}

#[test]
#[ignore = "needs Python"]
fn a_new_worker_runs_the_text_that_was_checked() {
    let script = "
import os
def transform(record):
    if os.path.exists('script.py'):
        os.remove('script.py')
        os._exit(1)
    return record
";
    assert_eq!(run(JSONL, script, numbered(0..3)).read("out/good"), numbered(0..3));
}

#[test]
#[ignore = "needs Python"]
#[cfg(target_os = "linux")]
fn only_a_script_that_can_keep_nothing_gets_several_workers_unasked() {
    let cases = [
        ("import re\nWORD = re.compile('a', re.I | re.M)\ndef transform(r): return r", true),
        ("from decimal import Decimal\nA = Decimal('1.5')\ndef transform(r, a=A): return r", true),
        ("SEEN = []\ndef transform(r): return r", false),
        ("A, *SEEN = (1,)\ndef transform(r): return r", false),
        ("def transform(r, seen={}): return r", false),
        ("def transform(r: (seen := [])): return r", false),
        ("N = 0\ndef transform(r):\n  global N\n  return r", false),
        ("def transform(r):\n  transform.last = r\n  return r", false),
        ("def transform(r):\n  getattr(transform, '__dict__')[1] = r\n  return r", false),
        ("def transform(r):\n  __builtins__['last'] = r\n  return r", false),
        ("def transform(r):\n  import random\n  return r", false),
        ("from statistics import random\ndef transform(r): return r", false),
        ("import json\ndef transform(r): return json.codecs and r", false),
        ("import json\nJ = json\ndef transform(r): return r", false),
        ("import decimal\ndef transform(r): return decimal.getcontext() and r", false),
        ("import itertools\nN = itertools.count()\ndef transform(r): return r", false),
        ("import itertools\nN = frozenset([itertools.count()])\ndef transform(r): return r", false),
        (
            "from itertools import count as Decimal\nN = Decimal()\ndef transform(r): return r",
            false,
        ),
        ("import functools\n@functools.cache\ndef f(): pass\ndef transform(r): return r", false),
        ("def make():\n  return lambda r: r\ntransform = make()", false),
        ("class A: seen = []\ndef transform(r): return r", false),
    ];
    for (script, has_several) in cases {
        let scratch = prepared(&record_flow("", JSONL), script, numbered(0..5000));
        let mut engine = scratch.start(&["--threads", "2"]);
        engine.until(|| scratch.lines("out/good").len() == 5000);
        let threads = std::fs::read_dir(format!("/proc/{}/task", engine.id())).unwrap();
        let names = threads.filter_map(|it| std::fs::read(it.ok()?.path().join("comm")).ok());
        let workers = names.filter(|name| name == b"python\n").count();
        assert_eq!(workers, 1 + usize::from(has_several), "{script}");
    }
}

#[test]
#[ignore = "needs Python"]
fn every_worker_hashes_text_alike() {
    let script = "def transform(record): return {'n': hash('a')}";
    let scratch = prepared(&record_flow("concurrency: 3", JSONL), script, numbered(0..20_000));
    scratch.once().exits(0);
    let lines = scratch.lines("out/good");
    assert!(lines.len() == 20_000 && lines.iter().all(|line| *line == lines[0]));
}

#[test]
#[ignore = "needs Python"]
fn a_test_shows_what_the_script_printed_only_if_it_fails() {
    let script = "def transform(record):\n  print('saw', record['n'])\n  return record";
    let scratch = prepared(&record_flow("", JSONL), script, "");
    let case = |n: usize| {
        let input = format!(r#"given: {{read: [{{content: '{{"n":{n}}}'}}]}}"#);
        format!(r#"  - {{name: t{n}, {input}, expect: {{good: [{{content: "{{\"n\":1}}\n"}}]}}}}"#)
    };
    scratch.write("flow.test.yaml", format!("flow: flow.yaml\ntests:\n{}\n{}\n", case(1), case(2)));
    let said = scratch.run(["test", "flow.yaml"]).exits(1).stdout;
    assert!(said.contains("1 passed, 1 failed"), "{said}");
    assert!(said.contains("step printed: saw 2") && !said.contains("saw 1"), "{said}");
}
