// The details of a whole flow, or of one instance of a sub-flow.

import { html } from "./dom.js";
import { number, rate, short } from "./format.js";
import { levels } from "./instances.js";
import { handled, sum, traffic } from "./live.js";
import { split } from "./place.js";
import { Bindings, heading, link, section, table, trail } from "./widgets.js";

/** @import { Flow, Instance, Processor } from "./api.js" */
/** @import { Count, Live } from "./live.js" */

/**
 * @param {Flow} flow
 * @param {Instance} [instance]
 */
export function overview(flow, instance) {
  const bind = new Bindings();
  const { received, delivered } = traffic(flow, instance?.name);
  /** @type {(live: Live, dead: boolean) => number} */
  const held = (live, dead) => {
    if (instance) {
      const sums = live.instances.get(`${flow.name}/${instance.name}`);
      return (dead ? sums?.dead_letters : sums?.queued) ?? 0;
    }
    const own = [...live.queues.values()].filter((it) => split(it.name).flow === flow.name);
    return sum(own.filter((it) => (it.role === "dead_letters") === dead).map((it) => it.count));
  };
  const around = levels(instance?.name);
  /** @type {Map<string, Node[]>} */
  const rows = new Map();
  for (const step of flow.processors) {
    const path = levels(step.instance);
    if (instance && !path.includes(instance.name)) continue;
    const inner = path.at(around.length);
    if (!inner) rows.set(step.name, stepRow(bind, flow, step));
    else if (!rows.has(inner)) rows.set(inner, instanceRow(bind, flow, inner));
  }
  const element = html(
    "div",
    {},
    instance
      ? heading(
          instance.name,
          ...trail(flow.name, around.at(-2)),
          ` · ${instance.sub_flow} · ${instance.file}`,
        )
      : heading("Overview", `${flow.file} · version ${flow.version.slice(0, 8)}`),
    instance?.description && html("p", {}, instance.description),
    bind.tiles([
      ["In", (live) => rate(live.rate(received))],
      ["Out", (live) => rate(live.rate(delivered))],
      ["Queued", (live) => short(held(live, false))],
      [
        "Dead letters",
        (live) => short(held(live, true)),
        (live) => (held(live, true) ? "bad" : ""),
      ],
    ]),
    bind.trend("Out", delivered),
    section(
      "Processors",
      table("figures", ["Name", "Waiting", "Rate", "Handled"], [...rows.values()]),
    ),
  );
  return bind.view(element);
}

/**
 * @param {Bindings} bind
 * @param {Flow} flow
 * @param {Processor} step
 */
function stepRow(bind, flow, step) {
  const inputs = flow.connections.filter(({ to }) => to === step.name);
  return [
    link({ flow: flow.name, processor: step.name }, step.name),
    bind.text(html("span"), (live) =>
      inputs.length > 0 ? number(sum(inputs.map(({ queue }) => live.count(queue)))) : "",
    ),
    ...figures(bind, handled(flow, step)),
  ];
}

/**
 * @param {Bindings} bind
 * @param {Flow} flow
 * @param {string} instance
 */
function instanceRow(bind, flow, instance) {
  const name = `${flow.name}/${instance}`;
  const badge = bind.text(
    html("span", { class: "badge" }),
    (live) => live.troubleIn(name).text,
    (live) => live.troubleIn(name).tone,
  );
  const title = link({ flow: flow.name, processor: instance }, html("b", {}, instance));
  return [
    html("span", {}, title, " ", badge),
    bind.text(html("span"), (live) => number(live.instances.get(name)?.queued ?? 0)),
    ...figures(bind, traffic(flow, instance).received),
  ];
}

/**
 * @param {Bindings} bind
 * @param {Count} count
 */
const figures = (bind, count) => [
  bind.text(html("span"), (live) => rate(live.rate(count))),
  bind.text(html("span"), (live) => number(count(live.processors))),
];
