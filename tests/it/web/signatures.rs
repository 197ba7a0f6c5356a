//! Signatures that cover a timestamp.

use base64::prelude::{BASE64_STANDARD, Engine};
use data_encoding::HEXLOWER;
use hmac::{KeyInit, Mac};

use super::checks::has_one_error;
use super::wire::ask;
use super::{listener, listening, saving};
use crate::servers::free_port;
use crate::support::Scratch;

/// For `standard-webhooks`, the key is the text `key`. The other schemes use it as it stands.
const SECRET: &str = "whsec_a2V5";

fn signed(signature: &str) -> (Scratch, u16) {
    let port = free_port();
    let source = listener(port, &format!("signature: {{{signature}}}"));
    (Scratch::with_flow(&saving(&source, None)), port)
}

fn status(port: u16, headers: &str, body: &str) -> u16 {
    ask(port, "POST /", &Vec::from_iter(headers.lines()), body).status()
}

/// The headers of a sender that signs `body` at `time`, also with an earlier key if it can.
fn headers(scheme: &str, time: i64, body: &str) -> String {
    let mac = |key: &str, start: String| {
        let mac = hmac::Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap();
        mac.chain_update(start + body).finalize().into_bytes()
    };
    match scheme {
        "stripe" => {
            let [old, new] =
                ["old", SECRET].map(|key| HEXLOWER.encode(&mac(key, format!("{time}."))));
            format!("Stripe-Signature: t={time},v1={old},v1={new},v0={old}")
        }
        "slack" => {
            let signature = HEXLOWER.encode(&mac(SECRET, format!("v0:{time}:")));
            format!("X-Slack-Request-Timestamp: {time}\nX-Slack-Signature: v0={signature}")
        }
        _ => {
            let [old, new] =
                ["old", "key"].map(|key| BASE64_STANDARD.encode(mac(key, format!("m1.{time}."))));
            format!(
                "webhook-id: m1\nwebhook-timestamp: {time}\nwebhook-signature: v1,{old} v1a,x v1,{new}"
            )
        }
    }
}

#[test]
fn only_a_recent_request_with_its_own_signature_is_stored() {
    for scheme in ["stripe", "slack", "standard-webhooks"] {
        let (scratch, port) = signed(&format!("scheme: {scheme}, secret: {SECRET}, tolerance: 1h"));
        let mut engine = listening(&scratch);
        let now = jiff::Timestamp::now().as_second();
        let right = headers(scheme, now, "a");
        let stale = headers(scheme, now - 7200, "a");
        let wrong = [
            String::new(),
            headers(scheme, now, "b"),
            headers(scheme, now + 7200, "a"),
            headers(scheme, i64::MIN, "a"),
            stale.replace(&(now - 7200).to_string(), &now.to_string()),
            stale,
            right.replace(&now.to_string(), "soon"),
            right.replace("v0=", "v9=").replace("v1", "v0"),
        ];
        for headers in wrong {
            assert_eq!(status(port, &headers, "a"), 401, "{headers}");
        }
        let large = "c".repeat(300_000);
        assert_eq!(status(port, &right, "a"), 200, "{right}");
        assert_eq!(status(port, &headers(scheme, now - 1800, &large), &large), 200);
        engine.until(|| scratch.lines("all") == ["a", &large]);
    }
}

#[test]
fn the_senders_own_examples_pass_only_with_a_tolerance_that_reaches_back_to_them() {
    let standard = "webhook-id: msg_p5jXN8AQM9LWM0D4loKWxJek\nwebhook-timestamp: 1614265330\n\
        webhook-signature: v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
    let standard_key = "standard-webhooks, secret: whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
    let cases = [
        // From the tests of the Standard Webhooks libraries.
        (standard_key, standard, r#"{"test": 2432232314}"#),
        (standard_key, &standard.replace("webhook-", "svix-"), r#"{"test": 2432232314}"#),
        // From Slack's page "Verifying requests from Slack".
        (
            "slack, secret: 8f742231b10e8888abcd99yyyzzz85a5",
            "X-Slack-Request-Timestamp: 1531420618\nX-Slack-Signature: \
             v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503",
            "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&\
             channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&\
             command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com%2F\
             commands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN&\
             trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c",
        ),
        // Made by `generate_signature_header` of Stripe's Python library, version 17.2.0.
        (
            "stripe, secret: whsec_example",
            "Stripe-Signature: t=1700000000,v1=2cc37856e95231527fc6ab02a03d2c00888293bbfda63bf0eed241f8e63638cd",
            r#"{"id": "evt_1"}"#,
        ),
    ];
    for (settings, headers, body) in cases {
        for (tolerance, expected) in [("", 401), ("tolerance: 36500d", 200)] {
            let (scratch, port) = signed(&format!("scheme: {settings}, {tolerance}"));
            let _engine = listening(&scratch);
            assert_eq!(status(port, headers, body), expected, "{settings}");
        }
    }
}

#[test]
fn a_mistake_in_a_signature_is_found_before_it_runs() {
    let cases = [
        ("secret: a", "needs a `header` or a `scheme`"),
        ("secret: a, header: X-Sig, tolerance: 1m", "needs a `scheme`"),
        ("secret: a, scheme: strip", "stripe"),
        ("secret: a, scheme: slack, prefix: v0=", "sets its own"),
        ("secret: a, scheme: slack, tolerance: 0s", "at least `1s`"),
        ("secret: 'whsec_!', scheme: standard-webhooks", "Base64"),
        ("secret: whsec_, scheme: standard-webhooks", "Base64"),
    ];
    for (signature, cause) in cases {
        has_one_error(&saving(&listener(80, &format!("signature: {{{signature}}}")), None), cause);
    }
}
