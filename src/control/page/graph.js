// One flow, drawn: links laid over lines, in the places that the engine chose.

import { html, setTone, svg } from "./dom.js";
import { rate, short } from "./format.js";
import { carried, handled, nameOf, sum, traffic } from "./live.js";
import { href } from "./place.js";
import { Bindings } from "./widgets.js";

/** @import { Connection, Flow, Frame, Instance, Layout, Processor } from "./api.js" */
/** @import { Live } from "./live.js" */
/** @import { Place } from "./place.js" */

/**
 * @param {Flow} flow
 * @param {Layout} layout
 * @param {(instance: string, isOpen: boolean) => void} setOpen
 */
export function drawGraph(flow, layout, setOpen) {
  const bind = new Bindings();
  const boxes = layout.boxes.map((it, at) => {
    if ("processor" in it)
      return placed(node(bind, flow, flow.processors[it.processor], it.title), layout.nodes[at]);
    const instance = flow.instances[it.instance];
    const element = closedInstance(bind, flow, instance, it.title);
    element.addEventListener("click", () => setOpen(instance.name, true));
    return placed(element, layout.nodes[at]);
  });
  const frames = layout.frames.map((it) => {
    const instance = flow.instances[it.instance];
    const element = frameTitle(instance, it.title);
    element.addEventListener("click", () => setOpen(instance.name, false));
    boxes.push(placed(element, it.corner));
    return placed(html("div", { class: "frame" }), it.area).element;
  });
  const lines = layout.edges.map((it, at) => {
    const connections = it.connections.map((number) => flow.connections[number]);
    const d = layout.lines[at];
    // An edge with no connection goes through a broker, from a sender to its receiver.
    if (connections.length === 0) return svg("path", { class: "line crossing", d });
    boxes.push(placed(label(bind, flow, connections, it.label), layout.labels[at]));
    return line(bind, flow, connections, d);
  });
  // The Tab key then goes as the eye does.
  boxes.sort((a, b) => a.top - b.top || a.left - b.left);
  const size = { markerUnits: "userSpaceOnUse", markerWidth: "8", markerHeight: "8", refY: "4" };
  const head = svg(
    "marker",
    { id: "arrow", orient: "auto", ...size },
    svg("path", { d: "M0 0L8 4L0 8z" }),
  );
  const picture = svg("svg", { width: "1", height: "1", "aria-hidden": "true" }, head, ...lines);
  const stage = html(
    "div",
    { class: "stage" },
    ...frames,
    picture,
    ...boxes.map((box) => box.element),
  );
  return { ...bind.view(stage), stage };
}

/**
 * Marks the box that `place` is about, and gives it.
 * @param {Element} sheet
 * @param {Place} place
 */
export function select(sheet, { processor, queue }) {
  const boxes = [...sheet.querySelectorAll(/** @type {"a"} */ ("a, button"))];
  const chosen = boxes.find(({ dataset }) =>
    queue
      ? dataset.queue === queue
      : processor && (dataset.processor ?? dataset.instance) === processor,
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
 * @param {string} title
 */
function node(bind, flow, processor, title) {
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
    html("span", { class: "row" }, html("strong", { class: "clip" }, title), badge),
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
 * @param {Instance} instance
 * @param {string} title
 */
function closedInstance(bind, flow, instance, title) {
  const name = `${flow.name}/${instance.name}`;
  const { received } = traffic(flow, instance.name);
  const badge = bind.text(html("span", { class: "badge" }), (live) => live.troubleIn(name).text);
  const figures = bind.text(html("span", { class: "rate" }), (live) => {
    const queued = live.instances.get(name)?.queued;
    const pace = live.rate(received);
    return [queued && `${short(queued)} queued`, pace && rate(pace)].filter(Boolean).join(" · ");
  });
  const element = html(
    "button",
    { class: "node", title: `Open ${instance.name}`, "aria-expanded": "false" },
    html("span", { class: "row" }, html("strong", { class: "clip" }, title), badge),
    html(
      "span",
      { class: "row muted" },
      html("span", { class: "clip" }, instance.sub_flow),
      figures,
    ),
  );
  element.dataset.instance = instance.name;
  bind.add((live) => setTone(element, live.troubleIn(name).tone));
  return element;
}

/**
 * @param {Instance} instance
 * @param {string} title
 */
function frameTitle(instance, title) {
  const element = html(
    "button",
    { class: "frame-title", title: `Close ${instance.name}`, "aria-expanded": "true" },
    html("strong", { class: "clip" }, title),
    html("span", { class: "clip muted" }, instance.sub_flow),
  );
  element.dataset.instance = instance.name;
  return element;
}

/**
 * @param {Live} live
 * @param {Connection[]} connections
 */
const fullest = (live, connections) => Math.max(...connections.map((it) => live.fullness(it)));

/**
 * @param {Bindings} bind
 * @param {Flow} flow
 * @param {Connection[]} connections Several can pass one port of a closed instance.
 * @param {string} text
 */
function label(bind, flow, connections, text) {
  const { queue, relationship } = connections[0];
  const count = carried(flow, connections);
  /** @param {Live} live */
  const held = (live) => sum(connections.map((it) => live.count(it.queue)));
  const depth = bind.text(html("b"), (live) => (held(live) ? `${short(held(live))} queued` : ""));
  const pace = bind.text(html("span", { class: "muted" }), (live) => {
    if (fullest(live, connections) >= 1) return "full";
    return live.rate(count) > 0 ? rate(live.rate(count)) : "";
  });
  const empty = bind.text(html("span", { class: "muted" }), (live) => (held(live) ? "" : "empty"));
  const title = connections.map((it) => `${it.from}.${it.relationship} → ${it.to}`).join("\n");
  const element = html(
    "a",
    { class: "label", href: href({ flow: flow.name, queue }), title, "data-queue": queue },
    html(
      "span",
      { class: "row" },
      html("span", { class: "clip" }, text.replace(/^\((.*)\)$/, "$1") || relationship),
    ),
    html("span", { class: "row" }, html("span", {}, depth, empty), pace),
    bind.gauge((live) => fullest(live, connections)),
  );
  bind.add((live) => setTone(element, fullest(live, connections) >= 1 ? "warn" : ""));
  return element;
}

/**
 * @param {Bindings} bind
 * @param {Flow} flow
 * @param {Connection[]} connections
 * @param {string} outline
 */
function line(bind, flow, connections, outline) {
  const element = svg("path", {
    class: connections[0].is_failure ? "line failure" : "line",
    d: outline,
  });
  const count = carried(flow, connections);
  bind.add((live) => {
    element.classList.toggle("flowing", live.rate(count) > 0);
    setTone(element, fullest(live, connections) >= 1 ? "warn" : "");
  });
  return element;
}
