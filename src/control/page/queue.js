// The details of one queue: its depth, its FlowFiles, what can be done with them, and its type.

import * as api from "./api.js";
import { html } from "./dom.js";
import { clock, counted, rate, short, size, visible } from "./format.js";
import { sent } from "./live.js";
import { ofQueue, split } from "./place.js";
import {
  Bindings,
  action,
  ask,
  data,
  failure,
  heading,
  link,
  notify,
  section,
  table,
} from "./widgets.js";

/** @import { Choice, Connection, Flow, FlowFile } from "./api.js" */
/** @import { Live } from "./live.js" */
/** @import { Place } from "./place.js" */

const NOTES = new Map([
  [
    "parked",
    "Nothing in a running flow takes from this queue. Move the FlowFiles, or restore the connection or the flow.",
  ],
  ["draining", "The connection was removed. Its old destination is processing what is left."],
]);

/** @param {string} queue */
const isDeadLetters = (queue) => queue.endsWith(".failure") && !queue.includes(":");

/** @param {string} queue */
export function queueTitle(queue) {
  const { rest } = split(queue);
  return isDeadLetters(queue)
    ? `Dead letters of ${rest.replace(/\.failure$/, "")}`
    : rest.replace(":", " → ");
}

/**
 * @param {Live} now
 * @param {Flow | undefined} flow
 * @param {string} queue
 */
export function queueView(now, flow, queue) {
  const bind = new Bindings();
  const connection = flow?.connections.find((it) => it.queue === queue);
  const owner = split(queue).flow;
  const element = html(
    "div",
    {},
    heading(queueTitle(queue), link({ flow: owner }, owner), " · queue"),
    bind.text(
      html("p", { class: "callout warn" }),
      (live) => NOTES.get(live.queues.get(queue)?.role ?? "") ?? "",
    ),
    bind.text(html("p", { class: "callout bad" }), (live) => {
      const damaged = live.queues.get(queue)?.set_aside;
      return damaged
        ? `${counted(damaged, "more FlowFile")} in damaged swap files: run flowfile store check.`
        : "";
    }),
    bind.tiles([
      ["FlowFiles", (live) => short(live.count(queue))],
      ["Size", (live) => size(live.queues.get(queue)?.bytes ?? 0)],
      ["Swapped", (live) => short(live.queues.get(queue)?.swapped ?? 0)],
    ]),
    connection && pressure(bind, owner, connection),
    browser(bind, now, queue),
    connection && types(connection),
  );
  return bind.view(element);
}

/**
 * The buttons that act on some of a queue's FlowFiles. Each counts them first, and then acts on
 * just those, whatever arrives while its question is open.
 * @param {Live} live
 * @param {Choice} choice
 * @param {string} suffix Follows each button's verb.
 * @param {() => void} done
 */
export function queueActions(live, choice, suffix, done) {
  const { queue, where, ids } = choice;
  /**
   * @param {string} verb In the past tense.
   * @param {(what: string, counted: Choice) => Promise<api.Changed | false>} change
   */
  const onCounted = (verb, change) => async () => {
    const { count, selection } = await api.select(choice);
    const all = counted(count, "FlowFile") + (where ? ` matching ${where}` : "");
    const changed = selection
      ? await change(ids ? "this FlowFile" : all, { queue, selection })
      : { count, to: null };
    if (!changed) return;
    notify(
      `${verb} ${counted(changed.count, "FlowFile")}${changed.to ? ` to ${changed.to}` : ""}.`,
    );
    done();
  };
  const requeue = onCounted("Requeued", async (what, chosen) => {
    const question = html("p", {}, `This sends ${what} from ${queue} through the flow again.`);
    return (ids || (await ask("Requeue?", "Requeue", question))) && api.requeue(chosen);
  });
  const move = onCounted("Moved", async (what, chosen) => {
    const queues = live.flows.flatMap((flow) => flow.connections.map((it) => it.queue));
    const options = queues
      .filter((it) => it !== queue)
      .map((it) => html("option", { value: it }, it));
    const to = html(
      "select",
      { "aria-label": "Queue" },
      html("option", { value: "" }, "Choose a queue"),
      ...options,
    );
    const isAgreed = await ask("Move", "Move", html("p", {}, `Move ${what} to:`), to);
    return isAgreed && to.value !== "" && api.move(chosen, to.value);
  });
  const purge = onCounted("Deleted", async (what, chosen) => {
    const warning = `This deletes ${what} from ${queue}, and from the history. It cannot be undone.`;
    return (
      (await ask("Delete permanently?", "Delete", html("p", {}, warning))) && api.purge(chosen)
    );
  });
  const requeueText = `Requeue${suffix}${ids ? "" : "…"}`;
  return [
    ...(isDeadLetters(queue) ? [action(requeueText, "primary", requeue)] : []),
    action(`Move${suffix}…`, "", move),
    action(`Delete${suffix}…`, "danger", purge),
  ];
}

/**
 * @param {Bindings} bind
 * @param {Live} live
 * @param {string} queue
 */
function browser(bind, live, queue) {
  const example = "${filename:endsWith('.csv')}";
  const input = html("input", {
    "aria-label": "Filter",
    placeholder: example,
    spellcheck: "false",
  });
  const form = html("form", { class: "filter" }, input, html("button", {}, "List"));
  const results = html("section", {}, html("p", { class: "muted" }, "Reading…"));
  /** @type {number | undefined} The queue's depth when it was listed, if the list is to follow it. */
  let followed;
  let latest = 0;

  /** @param {string} [where] The buttons keep it, whatever is typed later. */
  async function list(where) {
    const [choice, depth, turn] = [{ queue, where }, live.count(queue), ++latest];
    const [items, end] = [html("ul", { class: "items" }), html("div")];
    /** @param {number} offset */
    async function load(offset) {
      followed = undefined;
      const { flowfiles, next } = await api.list({ ...choice, offset });
      const rows = flowfiles.map((it) => item({ ...ofQueue(queue), id: it.uuid }, it));
      items.append(...rows);
      if (offset > 0) rows[0]?.querySelector("a")?.focus();
      end.replaceChildren(next === null ? "" : action("Show more", "", () => load(next)));
    }
    const error = await load(0).catch(failure);
    if (turn !== latest) return;
    if (error) return results.replaceChildren(error);
    // A filter may have to read the whole queue, so it runs only when asked.
    if (!where) followed = depth;
    if (items.children.length === 0) {
      return results.replaceChildren(html("p", { class: "muted" }, "No FlowFiles."));
    }
    const actions = queueActions(live, choice, where ? " matches" : " all", () => list(where));
    results.replaceChildren(html("div", { class: "tools" }, ...actions), items, end);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    list(input.value.trim() || undefined);
  });
  bind.add(() => {
    const isInUse = results.querySelector(":is(a, button):is(:hover, :focus), [aria-busy]");
    if (followed !== undefined && followed !== live.count(queue) && !isInUse) list();
  });
  list();
  return section("FlowFiles", form, results);
}

/**
 * A FlowFile in a list.
 * @param {Place} place Where it leads.
 * @param {FlowFile} flowfile
 */
export function item(place, { id, uuid, attributes, size: bytes, entered }) {
  const name = html("b", { class: "clip" }, visible(attributes.filename ?? uuid));
  const reason = attributes["error.message"];
  const anchor = link(
    place,
    html(
      "div",
      { class: "row" },
      name,
      html("span", { class: "muted" }, `#${id} · ${size(bytes)} · ${clock(entered)}`),
    ),
    reason && html("div", { class: "clip reason" }, visible(reason)),
  );
  return html("li", {}, anchor);
}

/**
 * @param {Bindings} bind
 * @param {string} flow
 * @param {Connection} connection
 */
function pressure(bind, flow, connection) {
  const limit = connection.back_pressure;
  const rule = limit
    ? `Starts at ${counted(limit.count, "FlowFile")} or ${size(limit.bytes)}`
    : "None";
  const count = sent(`${flow}/${connection.from}`, connection.relationship);
  const pace = bind.text(html("span"), (live) => `${rate(live.rate(count))} in`);
  const gauge = limit && bind.gauge((live) => live.fullness(connection));
  return section(
    "Back pressure",
    html("p", { class: "row muted" }, html("span", {}, rule), pace),
    gauge,
  );
}

/** @param {Connection} connection */
function types({ type, content, attributes }) {
  const rows = attributes.map((it) => [
    data(it.name),
    data(it.type),
    it.set_by.join(", ") || "built in",
  ]);
  return section(
    "Type",
    html("p", {}, type && html("b", {}, `${type}. `), `Content: ${content.join(" or ")}.`),
    table("", ["Attribute", "Type", "Set by"], rows),
  );
}
