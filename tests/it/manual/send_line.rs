use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use flowfile::processor::{
    Batch, BatchSize, Config, Error, Processor, Relationship, Remote, Result, Route, Setup, Spec,
};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Sends each FlowFile's `uuid` to a server, which answers each line with `ok` or a reason.
#[derive(Clone, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendLine {
    /// The server's IP address and port.
    address: SocketAddr,
}

impl Config for SendLine {
    const TYPE: &str = "SendLine";
    const EXAMPLE: &str = "address: 127.0.0.1:7000";

    fn describe(&self) -> Spec {
        Spec::sink(Relationship::success())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Arc::unwrap_or_clone(self).into_processor()
    }
}

impl Remote for SendLine {
    const BATCH: BatchSize = BatchSize::UpTo(100);

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let server =
            TcpStream::connect_timeout(&self.address, TIMEOUT).map_err(Error::try_again)?;
        server.set_read_timeout(Some(TIMEOUT)).map_err(Error::try_again)?;
        let lines: String =
            (0..batch.len()).map(|at| format!("{}\n", batch.item(at).uuid())).collect();
        (&server).write_all(lines.as_bytes()).map_err(Error::try_again)?;
        for (at, answer) in (0..batch.len()).zip(BufReader::new(server).lines()) {
            let answer = answer.map_err(Error::try_again)?;
            batch.item(at).sent_to(self.address.to_string());
            let route =
                if answer == "ok" { Ok(Route::SUCCESS) } else { Err(Error::BadData(answer)) };
            batch.settle(at, route)?;
        }
        Ok(())
    }
}
