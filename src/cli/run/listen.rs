//! `--listen`: binds the port before any flow runs, and prints the address of the web page.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::Context;

use crate::cli::Usage;
use crate::control::{self, Access, LiveEngine, Token};
use crate::flow::Address;

const HEADING: &str = "Monitoring";
/// There is no flag for it, since other users can read a process's arguments.
const TOKEN_VARIABLE: &str = "FLOWFILE_TOKEN";

#[derive(clap::Args)]
pub(super) struct ListenArgs {
    /// Serve the web page, the API, /metrics and /healthz. A port with no host listens on loopback.
    /// The API token is FLOWFILE_TOKEN, or a random token if that is not set [default: off]
    #[arg(long, value_name = "[HOST:]PORT", env = "FLOWFILE_LISTEN", help_heading = HEADING)]
    listen: Option<Address>,
    /// Also accept requests for this host name, such as the name of a proxy [default: none]
    #[arg(long, value_name = "NAME", env = "FLOWFILE_ALLOW_HOST", value_delimiter = ',',
          value_parser = Access::host_name, help_heading = HEADING)]
    allow_host: Vec<String>,
}

/// A port that is bound, but not served yet.
pub(super) struct Listening {
    listener: TcpListener,
    access: Access,
    /// The end of the page's URL, which holds the token if the user did not choose it.
    fragment: String,
}

impl ListenArgs {
    pub fn bind(&self) -> anyhow::Result<Option<Listening>> {
        let Some(address) = &self.listen else { return Ok(None) };
        let mut token = Token::random();
        // A browser never sends the part after `#`, neither to the server nor in a referrer.
        let mut fragment = format!("#token={}", token.expose());
        if let Some(text) = std::env::var_os(TOKEN_VARIABLE) {
            let parsed = text.to_string_lossy().parse();
            token = parsed.map_err(|why| Usage(format!("{TOKEN_VARIABLE} {why}")))?;
            fragment.clear();
        }
        let listener = TcpListener::bind((address.host.as_str(), address.port))
            .with_context(|| format!("cannot listen on {address}"))?;
        let is_loopback = listener.local_addr()?.ip().is_loopback();
        let names = self.allow_host.clone();
        let access = Access { token, host: address.host.clone(), names, is_loopback };
        Ok(Some(Listening { listener, access, fragment }))
    }
}

impl Listening {
    pub fn serve(self, live: Arc<LiveEngine>) -> anyhow::Result<()> {
        let Self { listener, access, fragment } = self;
        let bound = listener.local_addr()?;
        control::serve(listener, access, live).context("cannot start the HTTP server")?;
        tracing::info!("listening on {bound}");
        // The token stays out of the log, because logs are often collected and kept.
        drop(writeln!(std::io::stdout(), "The page is at http://{}/{fragment}", reachable(bound)));
        Ok(())
    }
}

/// A browser cannot open `0.0.0.0` or `[::]`, so it is given the loopback address.
fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound {
        _ if !bound.ip().is_unspecified() => bound,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
    }
}
