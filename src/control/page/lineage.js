// Where FlowFiles came from and where they went, and sending one through again.

import * as api from "./api.js";
import { html } from "./dom.js";
import { clock, counted, size, time, visible } from "./format.js";
import { levels, opened } from "./instances.js";
import { go, here, ofProcessor, ofQueue, split } from "./place.js";
import { item, queueTitle } from "./queue.js";
import { Bindings, action, ask, data, heading, link, loaded, notify } from "./widgets.js";

/** @import { Relative, Step } from "./api.js" */
/** @import { Place } from "./place.js" */

/** A family up to this size is shown in full. In a larger one, later FlowFiles start collapsed unless they failed. */
const OPEN_RELATIVES = 5;
/** A step's changes start collapsed if there are more than this. */
const OPEN_CHANGES = 3;
/** An instance starts open if a FlowFile took one of these relationships in it. */
const WRONG = new Set(["failure", "invalid"]);
const TONES = new Map([
  ["failed", "bad"],
  ["purged", "bad"],
  ["expired", "warn"],
  ["received", "good"],
  ["sent", "good"],
]);

/**
 * @param {string | number} what
 * @returns {Place}
 */
export function ofLineage(what) {
  const { flow } = here();
  return { ...(flow ? { flow } : {}), lineage: String(what) };
}

/** @param {string} what An id, an expression, `NAME=VALUE`, or a file's name. */
export function lineageView(what) {
  const isId = /^(\d+|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})$/i.test(what);
  const body = loaded(() => (isId ? family(what) : search(what)));
  return new Bindings().view(html("div", {}, heading("Lineage", visible(what)), body));
}

/** @param {string} what */
async function search(what) {
  const { flowfiles, more } = await find(what);
  if (flowfiles.length === 0) return [note("No FlowFile in the history or in a queue matches.")];
  if (flowfiles.length === 1) return family(flowfiles[0].uuid);
  const items = flowfiles.map((it) => item(ofLineage(it.uuid), it));
  return [html("ul", { class: "items" }, ...items), note(more ? "Older FlowFiles match too." : "")];
}

/** @param {string} what */
async function find(what) {
  if (what.startsWith("${")) return api.find({ where: what });
  const pairs = what.includes("=") ? await api.find({ attribute: what }) : undefined;
  // A file's name may have an `=` too.
  return pairs?.flowfiles.length ? pairs : api.find({ attribute: `filename=${what}` });
}

/** @param {string} id */
async function family(id) {
  const { id: asked, flowfiles, cut } = await api.lineage(id);
  const isOpen = (/** @type {Relative} */ it) =>
    it.id <= asked || it.failed || flowfiles.length <= OPEN_RELATIVES;
  return [
    ...cut.map((why) => html("p", { class: "callout warn" }, visible(why))),
    ...flowfiles.map((it) => relative(it, it.id === asked, isOpen(it))),
  ];
}

/** @param {string} text */
const note = (text) => html("p", { class: "callout" }, text);

/**
 * @param {Relative} it
 * @param {boolean} isAsked
 * @param {boolean} isOpen
 */
function relative(it, isAsked, isOpen) {
  const parents = it.parents.flatMap((id, at) => [
    at ? ", " : "From ",
    link(ofLineage(id), `#${id}`),
  ]);
  const gaps = [
    it.more_parents > 0 && counted(it.more_parents, "more member"),
    it.more_children > 0 &&
      `${it.more_children} more that came from it${it.more_failed > 0 ? `, of which ${it.more_failed} failed` : ""}`,
    it.more_steps > 0 && `${counted(it.more_steps, "step")} of a loop`,
  ].filter(Boolean);
  const [queue, last] = [it.waiting_in, it.steps.at(-1)];
  const tone = it.failed ? "bad" : (TONES.get(last?.event ?? "") ?? "");
  const fate =
    last && html("span", { class: `badge ${tone}` }, `${last.event} · ${split(last.by).rest}`);
  const element = html(
    "details",
    { class: isAsked ? "relative asked" : "relative" },
    html(
      "summary",
      { class: "clip" },
      fate,
      html("b", {}, `#${it.id} `),
      visible(it.attributes?.filename ?? ""),
    ),
    parents.length > 0 && html("p", { class: "muted" }, ...parents),
    html("ol", { class: "steps" }, ...grouped(it, it.steps, 0)),
    queue &&
      html(
        "p",
        {},
        "Now in ",
        link({ ...ofQueue(queue), id: it.uuid }, visible(queueTitle(queue))),
      ),
    it.erased &&
      html("p", { class: "muted" }, "A purge erased its attributes and content from the history."),
    gaps.length > 0 && html("p", { class: "muted" }, `Not shown: ${gaps.join("; ")}.`),
  );
  element.open = isOpen;
  return element;
}

/**
 * The items for some steps of a FlowFile. Those that follow each other in one instance are one item.
 * @param {Relative} flowfile
 * @param {Step[]} steps
 * @param {number} depth How many instances are around all of them.
 * @returns {Element[]}
 */
function grouped(flowfile, steps, depth) {
  /** @type {{ instance?: string, steps: Step[] }[]} */
  const runs = [];
  for (const it of steps) {
    const instance = levels(it.instance && split(it.instance).rest).at(depth);
    const last = runs.at(-1);
    if (instance && instance === last?.instance) last.steps.push(it);
    else runs.push({ instance, steps: [it] });
  }
  return runs.map(({ instance, steps: own }) => {
    if (!instance) return step(flowfile, own[0]);
    const events = [...new Set(own.map((it) => it.event))].join(", ");
    const title = html(
      "summary",
      {},
      html("b", {}, instance),
      ` · ${counted(own.length, "step")}: ${events}`,
    );
    const list = html("ol", { class: "steps" }, ...grouped(flowfile, own, depth + 1));
    const element = html("details", { class: "instance" }, title, list);
    const wentWrong = own.some((it) => it.event === "expired" || WRONG.has(it.relationship ?? ""));
    element.open = wentWrong || opened().includes(`${split(own[0].by).flow}/${instance}`);
    return html("li", { class: wentWrong ? "bad" : "" }, element);
  });
}

/**
 * @param {Relative} flowfile
 * @param {Step} it
 */
function step(flowfile, it) {
  const who = it.version ? link(ofProcessor(it.by), split(it.by).rest) : it.by;
  const facts = [
    clock(it.time),
    it.relationship && `by ${it.relationship}`,
    it.size !== null && size(it.size),
    it.version && `version ${it.version.slice(0, 8)}`,
  ];
  const changes = Object.entries(it.changes).map(([name, value]) =>
    html("li", {}, data(value === null ? `− ${name}` : `${name} = ${value}`)),
  );
  const list = html("ul", { class: "changes" }, ...changes);
  const isShown = changes.length <= OPEN_CHANGES;
  const again = action("Replay…", "", () => replay(flowfile, it));
  again.ariaLabel = `Replay #${flowfile.id} from ${it.by}`;
  return html(
    "li",
    { class: TONES.get(it.event) ?? "" },
    html(
      "div",
      { class: "row" },
      html("span", { class: "clip" }, html("b", {}, it.event), " · ", who),
      it.replayable && again,
    ),
    html("p", { class: "muted", title: time(it.time) }, facts.filter(Boolean).join(" · ")),
    it.place && html("p", {}, data(it.place)),
    it.merged_into !== null &&
      html("p", {}, "Into ", link(ofLineage(it.merged_into), `#${it.merged_into}`)),
    isShown
      ? list
      : html("details", {}, html("summary", {}, counted(changes.length, "attribute")), list),
  );
}

/**
 * @param {Relative} flowfile
 * @param {Step} from
 */
async function replay({ id, uuid }, from) {
  const text = `A copy of #${id}, as it was at this step of ${from.by}, will go through the current flow. Sinks will deliver the copy too.`;
  if (!(await ask("Replay?", "Replay", html("p", {}, text)))) return;
  const copy = await api.replay(uuid, from.step);
  notify(`Replayed as #${copy.id}, to ${copy.to}.`);
  go(ofLineage(copy.uuid));
}
