// What is true of the whole engine: its flows, whatever needs a person, and rejected reloads.

import { html, keyed, setText, setTone } from "./dom.js";
import { short, visible } from "./format.js";
import { href, ofProcessor, ofQueue, split } from "./place.js";
import { Bindings, section } from "./widgets.js";

/** @import { View } from "./dom.js" */
/** @import { Live } from "./live.js" */
/** @import { Place } from "./place.js" */
/** @typedef {{ key: string, place: Place, title: string, below?: string, why?: string, text: string, tone: string, isCurrent?: boolean }} Entry */

/** @param {() => string | undefined} currentFlow */
export function sidebar(currentFlow) {
  const bind = new Bindings();
  const [flows, troubles] = [keyed(html("ul"), entry), keyed(html("ul"), entry)];
  const calm = html("p", { class: "muted" }, "Nothing");
  bind.add((live) => {
    const all = troublesOf(live);
    troubles.update(all);
    calm.hidden = all.length > 0;
    flows.update(
      live.flows.map(({ name }) => {
        const own = all.filter((it) => it.place.flow === name);
        const tone = own.some((it) => it.tone === "bad") ? "bad" : "warn";
        const text = own.length > 0 ? String(own.length) : "";
        return {
          key: name,
          place: { flow: name },
          title: name,
          text,
          tone,
          isCurrent: name === currentFlow(),
        };
      }),
    );
  });
  const parts = [
    section("Flows", flows.element),
    section("Needs attention", troubles.element, calm),
  ];
  return { ...bind.view(parts[0]), parts };
}

/**
 * @param {Element} element
 * @returns {View<Live>}
 */
export function findings(element) {
  const list = keyed(element, (/** @type {{ key: string, text: string }} */ { key }) => {
    const text = html("pre", { tabindex: "0" });
    const summary = html(
      "summary",
      {},
      `${visible(key)} was rejected. Running flows are unchanged.`,
    );
    const details = html("details", { open: "" }, summary, text);
    return { element: details, update: (it) => setText(text, visible(it.text.trimEnd())) };
  });
  /** @param {Live} live */
  const all = (live) => Object.entries(live.status?.reloads.findings ?? {});
  return {
    element,
    update: (live) => list.update(all(live).map(([key, text]) => ({ key, text }))),
  };
}

/**
 * @param {Live} live
 * @returns {Entry[]}
 */
function troublesOf(live) {
  /** @type {Entry[]} */
  const all = [];
  /** @type {(place: Place, name: string, text: string, tone: string, why?: string) => void} */
  const add = (place, name, text, tone, why) => {
    const { flow, rest } = split(name);
    const isOnly = live.flows.length === 1 && live.flows[0].name === flow;
    all.push({ key: href(place), place, title: rest, below: isOnly ? "" : flow, text, tone, why });
  };
  for (const { name, fault } of live.processors.values()) {
    if (fault) add(ofProcessor(name), name, "retrying", "bad", visible(fault));
  }
  for (const { name, role, count, set_aside: damaged } of live.queues.values()) {
    if (damaged > 0) add(ofQueue(name), name, `${short(damaged)} damaged`, "bad");
    else if (role === "dead_letters")
      add(ofQueue(name), name.replace(/\.failure$/, ""), `${short(count)} dead`, "bad");
    else if (role === "parked") add(ofQueue(name), name, `${short(count)} parked`, "warn");
  }
  // Back pressure spreads upstream. Only where it starts is there anything to do.
  for (const flow of live.flows) {
    for (const connection of flow.connections) {
      const taker = live.processors.get(`${flow.name}/${connection.to}`);
      if (live.fullness(connection) >= 1 && taker && !taker.blocked_by && !taker.fault) {
        add(ofQueue(connection.queue), taker.name, "input full", "warn");
      }
    }
  }
  return all;
}

/**
 * @param {Entry} first
 * @returns {View<Entry>}
 */
function entry({ place }) {
  const [title, below, badge] = [html("span"), html("small"), html("span", { class: "badge" })];
  const anchor = html(
    "a",
    { href: href(place) },
    html("span", { class: "clip" }, title, below),
    badge,
  );
  const why = html("p", { class: "why" });
  /** @param {Entry} it */
  function update(it) {
    setText(title, it.title);
    setText(below, it.below ?? "");
    setText(why, it.why ?? "");
    why.title = it.why ?? "";
    setText(badge, it.text);
    setTone(badge, it.tone);
    anchor.title = it.title;
    anchor.ariaCurrent = String(Boolean(it.isCurrent));
  }
  return { element: html("li", {}, anchor, why), update };
}
