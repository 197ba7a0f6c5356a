// The details of one processor.

import { html, keyed, setText } from "./dom.js";
import { counted, duration, number, rate, short, visible } from "./format.js";
import { handled, nameOf, sent } from "./live.js";
import { href, ofQueue, split } from "./place.js";
import { Bindings, heading, link, section, table, trail } from "./widgets.js";

/** @import { Flow, Processor, Queue } from "./api.js" */
/** @import { Live } from "./live.js" */

/**
 * @param {Live} now
 * @param {Flow} flow
 * @param {Processor} processor
 */
export function processorView(now, flow, processor) {
  const bind = new Bindings();
  const [name, count] = [nameOf(flow, processor), handled(flow, processor)];
  const inputs = flow.connections
    .filter(({ to }) => to === processor.name)
    .map(({ queue, from, relationship }) => [
      link(ofQueue(queue), `${from}.${relationship}`),
      bind.text(html("span"), (live) => number(live.count(queue))),
    ]);
  const outputs = Object.keys(now.processors.get(name)?.sent ?? {}).map((relationship) => {
    const leads = flow.connections.filter(
      (it) => it.from === processor.name && it.relationship === relationship,
    );
    const onward = leads.flatMap((it, at) => [
      at === 0 ? " → " : ", ",
      link(ofQueue(it.queue), it.input ? `${it.to}.${it.input}` : it.to),
    ]);
    return [
      html("span", {}, relationship, ...onward),
      bind.text(html("span"), (live) => rate(live.rate(sent(name, relationship)))),
      bind.text(html("span"), (live) => number(sent(name, relationship)(live.processors))),
    ];
  });
  const element = html(
    "div",
    {},
    heading(processor.name, ...trail(flow.name, processor.instance), ` · ${processor.type}`),
    processor.description && html("p", {}, processor.description),
    ...troubles(bind, name),
    bind.tiles([
      ["Rate", (live) => rate(live.rate(count))],
      ["Handled", (live) => short(count(live.processors))],
      ["Mean transaction", (live) => meanTime(live, name)],
    ]),
    bind.trend("Rate", count),
    inputs.length > 0 && section("In", table("figures", ["From", "Waiting"], inputs)),
    outputs.length > 0 &&
      section("Out", table("figures", ["Relationship", "Rate", "Sent"], outputs)),
    ownQueues(bind, name),
  );
  return bind.view(element);
}

/**
 * @param {Live} live
 * @param {string} name
 */
function meanTime(live, name) {
  const activity = live.processors.get(name);
  return activity?.transactions ? duration(activity.busy / activity.transactions) : "–";
}

/**
 * @param {Bindings} bind
 * @param {string} name
 */
function troubles(bind, name) {
  const dead = `${name}.failure`;
  return [
    bind.text(html("p", { class: "callout bad" }), (live) => {
      const fault = live.processors.get(name)?.fault;
      return fault ? `Retrying: ${visible(fault)}` : "";
    }),
    bind.text(html("a", { class: "callout bad", href: href(ofQueue(dead)) }), (live) => {
      const reason = live.queues.get(dead)?.reason;
      const first = reason ? ` The first: ${visible(reason)}` : "";
      return live.count(dead) > 0 ? `${counted(live.count(dead), "dead letter")}.${first}` : "";
    }),
    bind.text(html("p", { class: "callout warn" }), (live) => {
      const full = live.processors.get(name)?.blocked_by;
      return full ? `Back pressure: waiting for room in ${split(full).rest}.` : "";
    }),
    bind.text(html("p", { class: "callout" }), (live) => {
      const expired = live.processors.get(name)?.expired;
      return expired
        ? `${counted(expired, "FlowFile")} expired while waiting for this processor.`
        : "";
    }),
  ];
}

/**
 * Its bins or its outbox, and the removed connections that it is emptying.
 * @param {Bindings} bind
 * @param {string} name
 */
function ownQueues(bind, name) {
  const list = keyed(html("ul"), (/** @type {Queue & { key: string }} */ { key }) => {
    const count = html("span");
    const anchor = html("a", { class: "clip", href: href(ofQueue(key)) }, visible(split(key).rest));
    return {
      element: html("li", { class: "row" }, anchor, count),
      update: (it) => {
        const bins = it.open_bins ? ` in ${counted(it.open_bins, "open bin")}` : "";
        setText(count, number(it.count) + bins);
      },
    };
  });
  const element = section("Holds", list.element);
  const { flow, rest } = split(name);
  /** @param {Queue} it */
  const isOwn = (it) =>
    it.role === "draining"
      ? split(it.name).flow === flow && it.name.endsWith(`:${rest}`)
      : it.role === "internal" && it.name.startsWith(`${name}[`);
  bind.add((live) => {
    const own = [...live.queues.values()].filter(isOwn);
    list.update(own.map((it) => ({ ...it, key: it.name })));
    element.hidden = own.length === 0;
  });
  return element;
}
