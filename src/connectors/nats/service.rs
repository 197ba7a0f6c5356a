//! The settings of a NATS server or cluster.

use std::num::{NonZeroU8, NonZeroUsize};
use std::sync::Arc;

use async_nats::{ConnectOptions, ServerAddr};
use data_encoding::HEXLOWER;
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{lease, via};
use crate::connectors::common::tls::Tls;
use crate::flow::{Code, Diagnostic, Duration, Name, Secret, Spanned, defaults};
use crate::processor::broker::{Broker, Builder, SourceLease, ViaConnection};
use crate::processor::{Error, Processor, Result, ServiceConfig};

/// JetStream's own limit.
const MAX_REPLICAS: u8 = 5;
const MIN_TAKEOVER: Duration = Duration::from_millis(1000);
/// The most characters of a name that a user gives, and of the readable part of one that is made.
/// The server names folders after them.
const MAX_NAME_CHARS: usize = 64;
const NOT_CREDENTIALS: &str = "`credentials` is not the text of a `.creds` file";

/// A NATS server or cluster with JetStream, version 2.9 or later.
///
/// ConsumeNats and PublishNats name it, and so do a connection's `via` and a source's `lease`. Those
/// two create the streams that they need, and do not change a stream that already exists.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Nats {
    /// `nats://HOST:PORT`, or `tls://HOST:PORT`. For a cluster, several with commas between them.
    url: Spanned<String>,
    /// The user to sign in as, with `password`.
    user: Option<String>,
    /// That user's password.
    password: Option<Secret>,
    /// A token to sign in with.
    token: Option<Secret>,
    /// The seed of an NKey to sign in with.
    nkey: Option<Secret>,
    /// The text of a `.creds` file to sign in with. A parameter's `file` can read one.
    credentials: Option<Secret>,
    /// Certificates for TLS. If this is set, the engine connects only with TLS.
    tls: Option<Tls>,
    /// How long the server may stay silent when an answer is due.
    #[serde(default = "defaults::seconds::<10>")]
    pub(super) timeout: Duration,
    /// The prefix of the streams and subjects for `via` and `lease`. Only engines with the same
    /// prefix share work.
    #[serde(default = "default_prefix")]
    #[schemars(with = "String", extend("default" = "flowfile"))]
    pub(super) prefix: Name,
    /// How many servers of a cluster keep each of those streams.
    #[serde(default = "defaults::number::<NonZeroU8, 1>")]
    pub(super) replicas: NonZeroU8,
    /// How long an engine may stay silent before its lease, and the messages that it has not
    /// acknowledged, go to another.
    #[serde(default = "defaults::seconds::<10>")]
    pub(super) takeover: Duration,
    /// For connections with `by`: how many engines must be running before the keys are divided among
    /// them. An engine that first starts after that gets no keys.
    #[serde(default = "defaults::number::<NonZeroUsize, 1>")]
    pub(super) engines: NonZeroUsize,
    /// For connections with `by`: how long an engine may be absent before its keys go to another engine,
    /// which starts with no state for them. By default the FlowFiles wait until the engine returns.
    pub(super) move_keys_after: Option<Duration>,
}

fn default_prefix() -> Name {
    "flowfile".into()
}

impl ServiceConfig for Nats {
    const TYPE: &str = "Nats";
    const EXAMPLE: &str = r#"
url: nats://10.0.0.1:4222,nats://10.0.0.2:4222,nats://10.0.0.3:4222
replicas: 3
"#;

    fn mistakes(&self) -> Vec<Diagnostic> {
        let bad = |message: &str| Diagnostic::error(Code::BadValue, message);
        let logins = [&self.password, &self.token, &self.nkey, &self.credentials];
        let logins = logins.into_iter().flatten().count();
        let credentials = self.credentials.as_ref().and_then(Secret::known);
        let unparsed = |text| ConnectOptions::with_credentials(text).is_err();
        let wrongs = [
            (self.user.is_some() != self.password.is_some(), "`user` and `password` go together"),
            (logins > 1, "give only one of `password`, `token`, `nkey` and `credentials`"),
            (credentials.is_some_and(unparsed), NOT_CREDENTIALS),
            (self.replicas.get() > MAX_REPLICAS, "`replicas` can be 5 at most"),
            (self.takeover < MIN_TAKEOVER, "`takeover` must be at least `1s`"),
            (
                self.move_keys_after.is_some_and(|time| time < self.takeover),
                "`move_keys_after` must be at least as long as `takeover`",
            ),
            (self.timeout.is_zero(), "`timeout` must be longer than 0"),
        ];
        let wrongs = wrongs.into_iter().filter(|(is_so, _)| *is_so).map(|(_, what)| bad(what));
        wrongs
            .chain(self.servers().err().map(|why| bad(why).at(self.url.span())))
            .chain(misnamed("`prefix`", &self.prefix))
            .chain(self.tls.as_ref().and_then(Tls::mistakes))
            .collect()
    }
}

impl Broker for Nats {
    fn ends(self: Arc<Self>, connection: ViaConnection) -> [Builder; 2] {
        via::ends(self, connection)
    }

    fn leased(
        self: Arc<Self>,
        lease: SourceLease,
        source: Box<dyn Processor>,
    ) -> Box<dyn Processor> {
        Box::new(lease::Leased::new(self, lease, source))
    }
}

impl Nats {
    /// No error quotes `url`, which may hold a password.
    pub(super) fn servers(&self) -> Result<Vec<ServerAddr>, &'static str> {
        let server = |url: &str| match url.trim().parse::<ServerAddr>() {
            Ok(server) if server.has_user_pass() || server.password().is_some() => {
                Err("`url` cannot hold a secret: give `user` and `password`, or `token`")
            }
            Ok(server) if !server.is_websocket() && !server.host().is_empty() => Ok(server),
            _ => Err("`url` must be `nats://HOST:PORT` or `tls://HOST:PORT`"),
        };
        self.url.split(',').map(server).collect()
    }

    /// How to sign in, and whom to trust.
    pub(super) fn options(&self) -> Result<ConnectOptions> {
        let text = |secret: &Secret| secret.expose().to_owned();
        let mut options = ConnectOptions::new();
        if let Some((user, password)) = self.user.as_ref().zip(self.password.as_ref()) {
            options = options.user_and_password(user.clone(), text(password));
        } else if let Some(token) = &self.token {
            options = options.token(text(token));
        } else if let Some(seed) = &self.nkey {
            options = options.nkey(text(seed));
        } else if let Some(credentials) = &self.credentials {
            let unread = |_| Error::try_again(NOT_CREDENTIALS);
            options = options.credentials(credentials.expose()).map_err(unread)?;
        }
        Ok(match &self.tls {
            Some(tls) => options.tls_client_config(tls.client()?).require_tls(true),
            None => options,
        })
    }
}

/// One token of a subject or a stream's name that stands for `parts`, whatever they hold. It has a
/// readable part, and a hash that makes it unique. Names on brokers depend on it, so it cannot change.
pub(super) fn token_for(parts: &[&str]) -> String {
    let hash = Sha256::digest(parts.join("\0"));
    let readable = parts.join("_").replace(|c| !is_plain(c), "-");
    format!("{}_{}", &readable[..readable.len().min(MAX_NAME_CHARS)], HEXLOWER.encode(&hash[..6]))
}

/// The finding for a name that cannot be a stream's or a consumer's.
pub(super) fn misnamed(what: &str, name: &Name) -> Option<Diagnostic> {
    let is_sign = |c: char| ".*>/\\".contains(c) || c.is_whitespace() || c.is_control();
    let is_wrong = name.is_empty() || name.len() > 3 * MAX_NAME_CHARS || name.contains(is_sign);
    let message = format!("{what} must be a short name with no space, `.`, `*`, `>` or slash");
    is_wrong.then(|| Diagnostic::error(Code::BadValue, message).at(name.span()))
}

pub(super) fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}
