//! `flowfile graph`. One [`Picture`] of the flow is written in any of three formats.

mod svg;
mod text;

use std::path::PathBuf;

use super::Exit;
use super::flows::{self, Parameters};
use crate::diagram::Picture;
use crate::processor::Registry;

/// Draw a flow, with the types on its connections
///
/// A connection shows its relationship, its type and content, and the attributes that are new on
/// it. A `?` marks one that may be absent.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A flow file
    flow: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Mermaid)]
    format: Format,
    #[command(flatten)]
    parameters: Parameters,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For a `mermaid` block in Markdown
    Mermaid,
    /// For Graphviz
    Dot,
    /// A finished picture
    Svg,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    flows::inspect(args.flow, &args.parameters, registry, |flow| {
        let diagram = Picture::of(flow);
        Ok(match args.format {
            Format::Mermaid => text::mermaid(&diagram),
            Format::Dot => text::dot(&diagram),
            Format::Svg => svg::draw(&diagram)?,
        })
    })
}
