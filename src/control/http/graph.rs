//! `/api/flows`: the running flows, with their types and a layout. No property is shown, so no
//! secret can be.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::Workers;
use super::api::Answer;
use crate::check::{CheckedConnection, CheckedFlow, CheckedProcessor};
use crate::diagram::{self, Cell, Diagram, Edge, lines};

/// The sizes of the page's boxes, in pixels. Text that does not fit is cut short.
const NODE: Cell = Cell::sized(216.0, 58.0);
const LABEL: Cell = Cell::sized(164.0, 42.0);

pub(super) async fn flows(State(workers): State<Workers>) -> Answer {
    let work = workers.run(|_, flows| Ok(Value::from_iter(flows.all().iter().map(|it| flow(it)))));
    Ok(Json(json!({"flows": work.await?})))
}

fn flow(flow: &CheckedFlow) -> Value {
    let diagram = Diagram::of(flow);
    let connections = flow.connections().iter().zip(&diagram.edges);
    json!({
        "name": flow.name(),
        "description": flow.description(),
        "file": flow.file().to_string_lossy(),
        "version": data_encoding::HEXLOWER.encode(&flow.hash()[..8]),
        "processors": Value::from_iter(flow.processors().iter().map(processor)),
        "connections": Value::from_iter(connections.map(|(it, edge)| connection(flow, it, edge))),
        "layout": layout(&diagram),
    })
}

fn processor(it: &CheckedProcessor) -> Value {
    let role = format!("{:?}", it.spec.role).to_lowercase();
    json!({"name": it.name, "type": it.type_name, "role": role, "description": it.description})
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
        "label": edge.heading.join(" "),
        "is_failure": edge.is_failure,
        "type": it.type_name,
        "content": Value::from_iter(content),
        "attributes": Value::from_iter(attributes),
        "back_pressure": limit,
    })
}

/// In the order of the flow's processors and of the diagram's edges. `None` for a flow too large to draw.
fn layout(diagram: &Diagram) -> Option<Value> {
    let layout = diagram::arrange(diagram, |_| NODE, |_| LABEL).ok()?;
    let frame = |it: &Cell| json!([(it.x - it.width / 2.0).round(), it.y, it.width, it.height]);
    Some(json!({
        "width": layout.width.ceil(),
        "height": layout.height,
        "nodes": Value::from_iter(layout.nodes.iter().map(frame)),
        "labels": Value::from_iter(layout.routes.iter().map(|route| frame(&route.label))),
        "lines": lines(diagram, &layout),
    }))
}
