//! `flowfile graph`. One [`Diagram`] of the flow is written in any of three formats.

mod svg;
mod text;

use std::path::PathBuf;

use super::Exit;
use super::flows::{self, Parameters};
use super::open::{self, Open};
use crate::diagram::{Diagram, instance_names};
use crate::processor::Registry;

/// Draw a flow, with the types on its connections
///
/// Each connection shows its relationship, its type, its content, and the attributes that are new
/// on it. A `?` marks an attribute that may be absent. An instance of a sub-flow is one box, and
/// its connections show the ports that they pass.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A flow file
    flow: PathBuf,
    /// The output format
    #[arg(long, value_enum, default_value_t = Format::Mermaid)]
    format: Format,
    #[command(flatten)]
    open: Open,
    #[command(flatten)]
    parameters: Parameters,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For a `mermaid` block in Markdown
    Mermaid,
    /// For Graphviz
    Dot,
    /// An image that a browser can show
    Svg,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    flows::inspect(args.flow, &args.parameters, registry, |flow| {
        let instances = instance_names(flow);
        let instances: Vec<_> = instances.iter().map(String::as_str).collect();
        args.open.check(&instances)?;
        let opened = args.open.among(&instances);
        if let Some(closed) = instances.iter().find_map(|it| opened.closed_around(it)) {
            eprintln!("{}", open::hint(closed));
        }
        let diagram = Diagram::of(flow, &opened);
        Ok(match args.format {
            Format::Mermaid => text::mermaid(&diagram),
            Format::Dot => text::dot(&diagram),
            Format::Svg => svg::draw(&diagram)?,
        })
    })
}
