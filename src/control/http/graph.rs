//! `/api/flows`: the running flows, with their types and a layout. No property is shown, so no
//! secret can be.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Workers;
use super::api::{Answer, Params};
use crate::check::{CheckedConnection, CheckedFlow, CheckedInstance, CheckedProcessor};
use crate::diagram::groups::{Opened, instance_of, without_flow};
use crate::diagram::{
    self, Cell, Diagram, Edge, Frame, Node, Sizes, Subject, instance_names, lines,
};

/// The sizes of the page's boxes, in pixels. Text that does not fit is cut short.
const NODE: Cell = Cell::sized(216.0, 58.0);
const LABEL: Cell = Cell::sized(164.0, 42.0);
const TITLE: Cell = Cell::sized(150.0, 52.0);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FlowsQuery {
    /// The instances that the layouts show open, each as `FLOW/INSTANCE`. No name holds the `:` between them.
    #[serde(default)]
    open: String,
}

pub(super) async fn flows(State(workers): State<Workers>, params: Params<FlowsQuery>) -> Answer {
    let opened = Opened::new(params?.0.open.split(':'));
    let work = workers
        .run(move |_, flows| Ok(Value::from_iter(flows.all().iter().map(|it| flow(it, &opened)))));
    Ok(Json(json!({"flows": work.await?})))
}

fn flow(flow: &CheckedFlow, opened: &Opened) -> Value {
    // With every instance open, each connection has an edge.
    let whole = Diagram::of(flow, &Opened::new(instance_names(flow).iter().map(String::as_str)));
    let connections = flow.connections().iter().zip(&whole.edges);
    // If the open instances make too large a graph, the closed ones may still be drawn.
    let layout = layout(&Diagram::of(flow, opened))
        .or_else(|| layout(&Diagram::of(flow, &Opened::default())));
    json!({
        "name": flow.name(),
        "description": flow.description(),
        "file": flow.file().to_string_lossy(),
        "version": data_encoding::HEXLOWER.encode(&flow.hash()[..8]),
        "processors": Value::from_iter(flow.processors().iter().map(|it| processor(flow, it))),
        "instances": Value::from_iter(flow.instances().iter().map(instance)),
        "connections": Value::from_iter(connections.map(|(it, edge)| connection(flow, it, edge))),
        "layout": layout,
    })
}

fn processor(flow: &CheckedFlow, it: &CheckedProcessor) -> Value {
    let instance = instance_of(flow.name(), &it.name, Some(it.type_name));
    json!({
        "name": it.name,
        "type": it.type_name,
        "role": format!("{:?}", it.spec.role).to_lowercase(),
        "description": it.description,
        "instance": instance.as_deref().map(without_flow),
    })
}

fn instance(it: &CheckedInstance) -> Value {
    json!({
        "name": it.name,
        "sub_flow": it.sub_flow,
        "file": it.file.to_string_lossy(),
        "description": it.description,
    })
}

fn connection(flow: &CheckedFlow, it: &CheckedConnection, edge: &Edge) -> Value {
    let processors = flow.processors();
    let attributes = it.facts.attributes().map(|(name, fact)| {
        let set_by = Value::from_iter(fact.set_by().iter().map(|at| processors[*at].name.as_str()));
        json!({"name": name, "type": fact.to_string(), "set_by": set_by})
    });
    let content = it.facts.content().map(|it| it.map_or("unknown".into(), |it| it.to_string()));
    let limit = it.back_pressure.map(|it| json!({"count": it.count, "bytes": it.size.bytes()}));
    json!({
        "queue": it.queue,
        "from": processors[it.from].name,
        "relationship": processors[it.from].spec.relationships[it.relationship].name.as_str(),
        "to": processors[it.to].name,
        "input": processors[it.to].spec.input_name(it.input),
        "label": edge.heading.join(" "),
        "is_failure": edge.is_failure,
        "type": it.type_name,
        "content": Value::from_iter(content),
        "attributes": Value::from_iter(attributes),
        "back_pressure": limit,
    })
}

/// `boxes` says what each of `nodes` is, and `edges` what each of `labels` and `lines` is. A number
/// is a position in a list of the flow. `None` for a flow too large to draw.
fn layout(diagram: &Diagram) -> Option<Value> {
    let sizes = Sizes { node: &|_| NODE, label: &|_| LABEL, title: &|_| TITLE };
    let layout = diagram::arrange(diagram, &sizes).ok()?;
    let area = |it: &Cell| json!([(it.x - it.width / 2.0).round(), it.y, it.width, it.height]);
    let node = |it: &Node| match it.subject {
        Subject::Step(number) => json!({"processor": number, "title": it.name}),
        Subject::Instance(number) => json!({"instance": number, "title": it.name}),
    };
    let edge = |it: &Edge| json!({"connections": it.connections, "label": it.heading.join(" ")});
    let frame = |(it, cell): (&Frame, &Cell)| {
        let title = Cell { x: cell.x - (cell.width - TITLE.width) / 2.0, y: cell.y, ..TITLE };
        json!({"instance": it.instance, "title": it.name, "area": area(cell), "corner": area(&title)})
    };
    Some(json!({
        "width": layout.width.ceil(),
        "height": layout.height,
        "nodes": Value::from_iter(layout.nodes.iter().map(area)),
        "labels": Value::from_iter(layout.routes.iter().map(|route| area(&route.label))),
        "lines": lines(diagram, &layout),
        "boxes": Value::from_iter(diagram.nodes.iter().map(node)),
        "edges": Value::from_iter(diagram.edges.iter().map(edge)),
        "frames": Value::from_iter(diagram.frames.iter().zip(&layout.frames).map(frame)),
    }))
}
