use std::fs::File;
use std::io;
use std::sync::Arc;

use flowfile::flow::FlowPath;
use flowfile::model::FlowFile;
use flowfile::processor::{
    Config, Delivery, Error, Outcome, Planned, Processor, Relationship, Result, Session, Setup,
    Sink, Spec,
};

/// Appends content to an existing file that nothing else writes to.
#[derive(Clone, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PutJournal {
    /// The file.
    file: FlowPath,
}

impl Config for PutJournal {
    const TYPE: &str = "PutJournal";
    const EXAMPLE: &str = "file: journal.txt";

    fn describe(&self) -> Spec {
        Spec::sink(Relationship::success())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Arc::unwrap_or_clone(self).into_processor()
    }
}

impl Sink for PutJournal {
    /// The length of the file before the batch.
    type Intent = u64;
    type Draft<'s> = ();

    fn draft(&self, _: &Session) {}

    fn plan(&self, _: &mut (), flowfile: &FlowFile, session: &Session) -> Result<Planned> {
        // Reading verifies the content, so a damaged FlowFile fails here, and alone.
        io::copy(&mut session.storage().stream(flowfile.content()), &mut io::sink())?;
        Ok(Planned::Added)
    }

    fn seal(&self, _: (), _: &Session) -> Result<u64> {
        Ok(self.file.metadata().map_err(Error::try_again)?.len())
    }

    fn deliver(&self, start: &u64, delivery: &Delivery, session: &Session) -> Result<Vec<Outcome>> {
        let append = || {
            let mut file = File::options().append(true).open(&*self.file)?;
            // This removes whatever an earlier attempt wrote.
            file.set_len(*start)?;
            for flowfile in delivery.flowfiles {
                io::copy(&mut session.storage().stream(flowfile.content()), &mut file)?;
            }
            file.sync_all()
        };
        append().map_err(Error::try_again)?;
        let sent = Outcome::Sent(self.file.display().to_string().into());
        Ok(vec![sent; delivery.flowfiles.len()])
    }
}
