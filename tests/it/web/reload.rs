//! A listener through reloads and a stop.

use std::net::TcpListener;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::wire::{Connection, ask};
use super::{listener, listening, saving};
use crate::running::Running;
use crate::servers::free_port;
use crate::support::Scratch;

pub fn reload(engine: &mut Running, scratch: &Scratch, flow: &str) {
    let reloads = || scratch.read(".stderr").matches("reloaded t").count();
    let before = reloads();
    scratch.flow(flow);
    engine.until(|| reloads() > before);
}

/// Ends the clients also when the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn under_load_a_reload_refuses_nobody_and_a_taken_port_leaves_the_old_flow_serving() {
    let (port, taken_port) = (free_port(), free_port());
    let _other_program = TcpListener::bind(("127.0.0.1", taken_port)).unwrap();
    let version = |port, size: usize| {
        saving(&listener(port, &format!("timeout: 10m, max_size: {size} MB")), None)
            .replace("to: text}", "to: text, back_pressure: none}")
    };
    let scratch = Scratch::with_flow(&version(port, 1));
    let (mut engine, sent, stop) =
        (listening(&scratch), Mutex::new(Vec::new()), AtomicBool::new(false));
    let mut halfway = Connection::to(port).unwrap();
    halfway.write("POST / HTTP/1.1\r\nContent-Length: 8\r\n\r\nhalf").unwrap();
    let send = |client: usize| {
        let mut connection = Connection::to(port).unwrap();
        for number in (0..).take_while(|_| !stop.load(Ordering::Relaxed)) {
            if client == 0 && number % 4 == 0 {
                connection = Connection::to(port).unwrap();
            }
            let body = format!("{client}-{number}");
            let answer = connection.ask("POST /", &[], &body).unwrap();
            assert_eq!(answer.status(), 200, "{answer:?}");
            sent.lock().unwrap().push(body);
        }
    };
    std::thread::scope(|scope| {
        let (_stop, send) = (Stop(&stop), &send);
        (0..3).for_each(|client| drop(scope.spawn(move || send(client))));
        for size in 2..6 {
            reload(&mut engine, &scratch, &version(port, size));
        }
        reload(&mut engine, &scratch, &version(port, 5).replace("seen: yes", "seen: again"));
        reload(&mut engine, &scratch, &version(port, 5).replace("take", "renamed"));
        scratch.flow(&version(taken_port, 5));
        engine.until_logged(&format!("cannot listen on 127.0.0.1:{taken_port}"));
        let so_far = sent.lock().unwrap().len();
        engine.until(|| sent.lock().unwrap().len() > so_far + 20);
    });
    let mut sent = sent.into_inner().unwrap();
    halfway.write("done").unwrap();
    assert_eq!(halfway.read().unwrap().status(), 200);
    sent.push("halfdone".into());
    engine.until(|| scratch.lines("all").len() >= sent.len());
    let mut saved = scratch.lines("all");
    saved.sort();
    sent.sort();
    assert!(saved == sent);
}

#[test]
fn new_settings_hold_on_an_open_connection_and_a_port_that_is_left_is_freed() {
    let (port, next_port) = (free_port(), free_port());
    let version = |port, more: &str| saving(&listener(port, &format!("timeout: 5m, {more}")), None);
    let scratch = Scratch::with_flow(&version(port, ""));
    let (mut engine, mut kept) = (listening(&scratch), Connection::to(port).unwrap());
    assert_eq!(kept.ask("POST /", &[], "a").unwrap().status(), 200);
    reload(&mut engine, &scratch, &version(port, "token: t0ken, token_header: X-Key"));
    assert_eq!(kept.ask("POST /", &[], "b").unwrap().status(), 401);
    assert_eq!(kept.ask("POST /", &["X-Key: t0ken"], "c").unwrap().status(), 200);
    reload(&mut engine, &scratch, &version(next_port, ""));
    assert_eq!(ask(next_port, "POST /", &[], "d").status(), 200);
    assert!(kept.rest().is_empty());
    reload(&mut engine, &scratch, &version(port, ""));
    assert_eq!(ask(port, "POST /", &[], "e").status(), 200);
    engine.until(|| scratch.lines("all") == ["a", "c", "d", "e"]);
    let _idle = Connection::to(port).unwrap();
    engine.stop().exits(0);
}

#[test]
fn two_listeners_cannot_have_one_port() {
    let port = free_port();
    let both = |more: &str| {
        saving(&listener(port, more), None)
            .replace("  save:", &format!("  twin: {}\n  save:", listener(port, "")))
            .replace("connections: [", "connections: [{from: twin, to: save}, ")
    };
    let scratch = Scratch::with_flow(&both(""));
    assert!(scratch.run(["run", "flow.yaml"]).exits(1).stderr.contains("t/take listens there"));
    scratch.once().exits(0);
    for more in ["", "path: /changed"] {
        scratch.flow(&saving(&listener(port, ""), None));
        let mut engine = listening(&scratch);
        scratch.flow(&both(more));
        engine.until_logged("t/take listens there");
        assert_eq!(ask(port, "POST /", &[], "a").status(), 200);
    }
}
