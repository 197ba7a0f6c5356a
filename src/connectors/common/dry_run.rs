//! What stands in for a sink in a flow test.

use std::sync::Arc;

use crate::expr::Context;
use crate::model::FlowFile;
use crate::processor::{Item, Processor, Result, Route, Transform};

/// For `Config::build_for_test`. It refuses what `check` does, and delivers nothing.
pub(crate) fn dry_run(
    check: impl Fn(&FlowFile, &Context) -> Result<()> + Send + Sync + 'static,
) -> Option<Box<dyn Processor>> {
    Some(Arc::new(DryRun(check)).into_processor())
}

struct DryRun<F>(F);

impl<F: Fn(&FlowFile, &Context) -> Result<()> + Send + Sync + 'static> Transform for DryRun<F> {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        self.0(item.input(), &item.context()).map(|()| Route::SUCCESS)
    }
}
