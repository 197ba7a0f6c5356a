//! `--listen`: taking the port before anything runs, and saying where the page is.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::Context;

use crate::cli::Usage;
use crate::control::{self, Access, Live, Token};
use crate::flow::Address;

const HEADING: &str = "Monitoring";
/// There is no flag for it, since other users can read a process's arguments.
const TOKEN_VARIABLE: &str = "FLOWFILE_TOKEN";

#[derive(clap::Args)]
pub(super) struct ListenArgs {
    /// Serve the page, the API, /metrics and /healthz. A port alone means loopback. The API's token
    /// is FLOWFILE_TOKEN, or else a new one [default: off]
    #[arg(long, value_name = "[HOST:]PORT", env = "FLOWFILE_LISTEN", help_heading = HEADING)]
    listen: Option<Address>,
    /// A further host name by which the page is reached, such as a proxy's [default: none]
    #[arg(long, value_name = "NAME", env = "FLOWFILE_ALLOW_HOST", value_delimiter = ',',
          value_parser = Access::host_name, help_heading = HEADING)]
    allow_host: Vec<String>,
}

/// A port that is ours, and not yet answered.
pub(super) struct Listening {
    listener: TcpListener,
    host: String,
    names: Vec<String>,
    fixed_token: Option<Token>,
}

impl ListenArgs {
    pub fn bind(&self) -> anyhow::Result<Option<Listening>> {
        let Some(address) = &self.listen else { return Ok(None) };
        let fixed_token = std::env::var_os(TOKEN_VARIABLE).map(|it| it.to_string_lossy().parse());
        let fixed_token =
            fixed_token.transpose().map_err(|why| Usage(format!("{TOKEN_VARIABLE} {why}")))?;
        let listener = TcpListener::bind((address.host.as_str(), address.port))
            .with_context(|| format!("cannot listen on {address}"))?;
        let host = address.host.clone();
        let names = self.allow_host.clone();
        Ok(Some(Listening { listener, host, names, fixed_token }))
    }
}

impl Listening {
    pub fn serve(self, live: Arc<Live>) -> anyhow::Result<()> {
        let bound = self.listener.local_addr()?;
        let is_fixed = self.fixed_token.is_some();
        let token = self.fixed_token.unwrap_or_else(Token::random);
        // No browser sends what follows a `#`, to us or in a referrer.
        let key = if is_fixed { String::new() } else { format!("#token={}", token.expose()) };
        let is_loopback = bound.ip().is_loopback();
        let access = Access { token, host: self.host, names: self.names, is_loopback };
        control::serve(self.listener, access, live).context("cannot start the HTTP server")?;
        tracing::info!("listening on {bound}");
        // Not in the log, which may be collected and kept.
        drop(writeln!(std::io::stdout(), "The page is at http://{}/{key}", reachable(bound)));
        Ok(())
    }
}

/// An address of all interfaces is none that a browser can open.
fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound {
        _ if !bound.ip().is_unspecified() => bound,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
    }
}
