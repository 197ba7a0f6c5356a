// One flow, drawn: links laid over lines, in the places that the engine chose.

import { html, setTone, svg } from "./dom.js";
import { rate, short } from "./format.js";
import { handled, nameOf, sent } from "./live.js";
import { href } from "./place.js";
import { Bindings } from "./widgets.js";

/** @import { Connection, Flow, Frame, Layout, Processor } from "./api.js" */
/** @import { Place } from "./place.js" */

/**
 * @param {Flow} flow
 * @param {Layout} layout
 */
export function drawGraph(flow, layout) {
  const bind = new Bindings();
  const lines = flow.connections.map((it, at) => line(bind, flow, it, layout.lines[at]));
  // The lines after those of the connections go through a broker, from a sender to its receiver.
  const crossings = layout.lines.slice(lines.length);
  lines.push(...crossings.map((d) => svg("path", { class: "line crossing", d })));
  const boxes = [
    ...flow.processors.map((it, at) => placed(node(bind, flow, it), layout.nodes[at])),
    ...flow.connections.map((it, at) => placed(label(bind, flow, it), layout.labels[at])),
  ];
  // The Tab key then goes as the eye does.
  boxes.sort((a, b) => a.top - b.top || a.left - b.left);
  const size = { markerUnits: "userSpaceOnUse", markerWidth: "8", markerHeight: "8", refY: "4" };
  const head = svg(
    "marker",
    { id: "arrow", orient: "auto", ...size },
    svg("path", { d: "M0 0L8 4L0 8z" }),
  );
  const picture = svg("svg", { width: "1", height: "1", "aria-hidden": "true" }, head, ...lines);
  const stage = html("div", { class: "stage" }, picture, ...boxes.map((box) => box.element));
  return { ...bind.view(stage), stage };
}

/**
 * Marks the box that `place` is about, and gives it.
 * @param {Element} sheet
 * @param {Place} place
 */
export function select(sheet, { processor, queue }) {
  const boxes = [...sheet.querySelectorAll("a")];
  const chosen = boxes.find(({ dataset }) =>
    queue ? dataset.queue === queue : processor && dataset.processor === processor,
  );
  for (const box of boxes) box.ariaCurrent = String(box === chosen);
  return chosen;
}

/**
 * @param {HTMLElement} element
 * @param {Frame} frame
 */
function placed(element, frame) {
  const [left, top, width, height] = frame.map((pixels) => `${pixels}px`);
  Object.assign(element.style, { left, top, width, height });
  return { element, left: frame[0], top: frame[1] };
}

/**
 * @param {Bindings} bind
 * @param {Flow} flow
 * @param {Processor} processor
 */
function node(bind, flow, processor) {
  const [name, count] = [nameOf(flow, processor), handled(flow, processor)];
  const badge = bind.text(html("span", { class: "badge" }), (live) => live.trouble(name).text);
  const pace = bind.text(html("span", { class: "rate" }), (live) =>
    live.rate(count) > 0 ? rate(live.rate(count)) : "",
  );
  const element = html(
    "a",
    {
      class: "node",
      href: href({ flow: flow.name, processor: processor.name }),
      title: processor.name,
    },
    html("span", { class: "row" }, html("strong", { class: "clip" }, processor.name), badge),
    html("span", { class: "row muted" }, html("span", { class: "clip" }, processor.type), pace),
  );
  Object.assign(element.dataset, {
    role: processor.role,
    processor: processor.name,
    queue: `${name}.failure`,
  });
  bind.add((live) => setTone(element, live.trouble(name).tone));
  return element;
}

/**
 * @param {Bindings} bind
 * @param {Flow} flow
 * @param {Connection} connection
 */
function label(bind, flow, connection) {
  const { queue, from, relationship, to } = connection;
  const count = sent(`${flow.name}/${from}`, relationship);
  const depth = bind.text(html("b"), (live) =>
    live.count(queue) ? `${short(live.count(queue))} queued` : "",
  );
  const pace = bind.text(html("span", { class: "muted" }), (live) => {
    if (live.fullness(connection) >= 1) return "full";
    return live.rate(count) > 0 ? rate(live.rate(count)) : "";
  });
  const empty = bind.text(html("span", { class: "muted" }), (live) =>
    live.count(queue) ? "" : "empty",
  );
  const title = `${from}.${relationship} → ${to}`;
  const element = html(
    "a",
    { class: "label", href: href({ flow: flow.name, queue }), title, "data-queue": queue },
    html(
      "span",
      { class: "row" },
      html("span", { class: "clip" }, connection.label.replace(/^\((.*)\)$/, "$1") || relationship),
    ),
    html("span", { class: "row" }, html("span", {}, depth, empty), pace),
    bind.gauge((live) => live.fullness(connection)),
  );
  bind.add((live) => setTone(element, live.fullness(connection) >= 1 ? "warn" : ""));
  return element;
}

/**
 * @param {Bindings} bind
 * @param {Flow} flow
 * @param {Connection} connection
 * @param {string} outline
 */
function line(bind, flow, connection, outline) {
  const element = svg("path", {
    class: connection.is_failure ? "line failure" : "line",
    d: outline,
  });
  const count = sent(`${flow.name}/${connection.from}`, connection.relationship);
  bind.add((live) => {
    element.classList.toggle("flowing", live.rate(count) > 0);
    setTone(element, live.fullness(connection) >= 1 ? "warn" : "");
  });
  return element;
}
