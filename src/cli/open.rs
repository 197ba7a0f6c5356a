//! `--open` and `--open-all`, for every command that shows an instance of a sub-flow as a group.

use super::Usage;
use crate::control::unknown;
use crate::diagram::groups::{Opened, without_flow};
use crate::flow::words::{listed, without_controls};

#[derive(clap::Args)]
pub(super) struct Open {
    /// Show the steps of this instance of a sub-flow, such as acme or FLOW/acme. Repeat it for more
    #[arg(long = "open", value_name = "INSTANCE")]
    names: Vec<String>,
    /// Show the steps of every instance, at every depth
    #[arg(long = "open-all")]
    all: bool,
}

impl Open {
    /// The instances to open, of those with the full names `known`. Other names open nothing.
    pub fn among(&self, known: &[&str]) -> Opened {
        if self.all {
            return Opened::new(known.iter().copied());
        }
        Opened::new(self.names.iter().flat_map(|name| called(name, known)))
    }

    /// Refuses a name that is none of the instances `known`.
    pub fn check(&self, known: &[&str]) -> Result<(), Usage> {
        let Some(name) = self.names.iter().find(|name| called(name, known).is_empty()) else {
            return Ok(());
        };
        let hint = match known {
            [] => "no sub-flow is in use".into(),
            _ => format!("`--open` takes {}", listed(known, "or")),
        };
        let short = known.iter().map(|it| without_flow(it));
        Err(Usage(unknown("instance", name, short.chain(known.iter().copied()), &hint)))
    }
}

/// A name without its flow means that instance in every flow.
fn called<'a>(name: &str, known: &[&'a str]) -> Vec<&'a str> {
    match known.iter().find(|it| **it == name) {
        Some(exact) => vec![exact],
        None => known.iter().copied().filter(|it| without_flow(it) == name).collect(),
    }
}

/// Says how to open the instance with the full name `closed`.
pub(super) fn hint(closed: &str) -> String {
    let name = without_controls(without_flow(closed));
    let is_plain = |c: char| c.is_alphanumeric() || "_-/".contains(c);
    let name = if name.chars().all(is_plain) {
        name
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    };
    format!("To see the steps of an instance, add --open {name} or --open-all.")
}
