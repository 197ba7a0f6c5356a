//! ListenHTTP and the requests that a browser makes for a page.

use super::wire::{Connection, bytes};
use super::{listener, listening, saving};
use crate::servers::free_port;
use crate::support::Scratch;

/// Each case is the headers of a POST, in which `PORT` is the listener's, and the status to expect.
fn assert_answers(more: &str, cases: &[(&str, u16)]) {
    let port = free_port();
    let scratch = Scratch::with_flow(&saving(&listener(port, more), None));
    let mut engine = listening(&scratch);
    for (headers, status) in cases {
        let text = headers.replace("PORT", &port.to_string());
        let mut connection = Connection::to(port).unwrap();
        connection
            .write(bytes("POST / HTTP/1.1", &Vec::from_iter(text.split('|')), headers))
            .unwrap();
        assert_eq!(connection.read().unwrap().status(), *status, "{headers}");
    }
    let taken = Vec::from_iter(cases.iter().filter(|case| case.1 == 200).map(|case| case.0));
    engine.until(|| scratch.lines("all") == taken);
}

#[test]
fn a_page_of_another_site_is_refused_and_other_senders_are_not() {
    let cases = [
        ("Host: 127.0.0.1:PORT|Origin: https://other.example|Sec-Fetch-Site: cross-site", 403),
        ("Host: 127.0.0.1:PORT|Origin: https://other.example", 403),
        ("Host: 127.0.0.1:PORT|Origin: null", 403),
        ("Host: 127.0.0.1:PORT|Sec-Fetch-Site: cross-site", 403),
        ("Host: localhost:PORT|Origin: http://localhost:1|Sec-Fetch-Site: same-site", 403),
        // The page's name has been pointed at this machine.
        ("Host: other.example:PORT|Origin: http://other.example:PORT", 403),
        (
            "Host: other.example:PORT|Origin: http://other.example:PORT|Sec-Fetch-Site: same-origin",
            403,
        ),
        ("Host: other.example:PORT|Origin: null|Sec-Fetch-Site: same-origin", 403),
        (
            "Host: other.example:PORT|Origin: http://other.example:PORT|X-Forwarded-Host: other.example:PORT",
            403,
        ),
        // Programs, with a reverse proxy and without.
        ("Host: 127.0.0.1:PORT", 200),
        ("Host: engine:PORT|Sec-Fetch-Mode: cors", 200),
        ("Host: hooks.example.com|Origin: events.example.net", 200),
        // A page that the same proxy serves.
        ("Host: engine:PORT|Origin: https://app.example.com|Sec-Fetch-Site: same-origin", 200),
        ("Host: intranet|Origin: http://intranet", 200),
        ("Host: localhost:PORT|Origin: http://intranet|X-Forwarded-Host: intranet", 200),
        ("Host: app.example.com|Origin: https://other.example|Sec-Fetch-Site: cross-site", 403),
    ];
    assert_answers("", &cases);
}

#[test]
fn a_page_may_send_if_the_flow_names_its_site_or_it_has_the_token() {
    let named = "Host: localhost|Origin: https://app.example.com|Sec-Fetch-Site: cross-site";
    let other =
        "Host: localhost|Origin: https://app.example.com.other.example|Authorization: Bearer t";
    assert_answers("origins: ['https://App.example.com/']", &[(named, 200), (other, 403)]);
    assert_answers("origins: ['*']", &[(other, 200)]);
    assert_answers("token: t", &[(other, 200)]);
}
