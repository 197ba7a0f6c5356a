//! What stands in for a processor whose library is not in this build. Its flow validates, and does
//! not start.

#![cfg_attr(feature = "full", allow(dead_code, reason = "this build lacks nothing"))]

use crate::processor::{Error, Next, Opening, Processor, Result, Session};

/// For `Config::build`, in a build without the Cargo feature `feature`.
pub(crate) fn lacking(feature: &'static str) -> Box<dyn Processor> {
    Box::new(Lacking(feature))
}

/// Why what needs `feature` cannot run.
pub(crate) fn lack_of(feature: &str) -> Error {
    let help = format!("install with `--features {feature}` or `--features full`");
    Error::BadData(format!("this build lacks the feature `{feature}`; {help}"))
}

struct Lacking(&'static str);

impl Processor for Lacking {
    fn open(&mut self, _: &Opening) -> Result<()> {
        Err(lack_of(self.0))
    }

    fn run(&mut self, _: &mut Session) -> Result<Next> {
        Err(lack_of(self.0))
    }

    /// This build cannot tell, so it refuses nothing.
    fn uses_concurrency(&self) -> bool {
        true
    }
}

/// The tests run with all features, where no built-in processor is lacking, so they declare one.
#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::engine::{Engine, Settings};
    use crate::flow::{Options, Source};
    use crate::processor::{Config, Processor, Relationship, Setup, Spec};

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Absent {}

    impl Config for Absent {
        const TYPE: &str = "Absent";
        const EXAMPLE: &str = "";

        fn describe(&self) -> Spec {
            Spec::transform([Relationship::success()])
        }

        fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
            super::lacking("mqtt")
        }
    }

    #[test]
    fn a_flow_that_needs_a_feature_is_valid_and_does_not_start() {
        let folder = tempfile::tempdir().unwrap();
        let text = "
version: 1
name: t
processors: {make: {type: GenerateFlowFile}, send: {type: Absent, drop: [success]}}
connections: [{from: make, to: send}]";
        let source = Source::new(folder.path().join("flow.yaml"), text);
        let registry = crate::builtin::registry().with::<Absent>();
        let report = crate::check::check(source, &Options::default(), &registry);
        assert!(!report.has_errors());
        let settings =
            Settings { data_dir: folder.path().join("store"), once: true, ..Settings::default() };
        let error = Engine::open(report.into_flow(), &settings).err().unwrap().to_string();
        assert!(
            error.contains("t/send cannot start: this build lacks the feature `mqtt`"),
            "{error}"
        );
        assert!(error.contains("install with `--features mqtt`"), "{error}");
    }
}
