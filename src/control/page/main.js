// Puts the page together, and asks the engine for its figures while the tab can be seen.

import { Locked, hasToken, setToken } from "./api.js";
import { byId, html, setText, setTone } from "./dom.js";
import { flowFileView } from "./flowfile.js";
import { drawGraph, select } from "./graph.js";
import { close, hiding, open } from "./instances.js";
import { lineageView, ofLineage } from "./lineage.js";
import { Live } from "./live.js";
import { overview } from "./overview.js";
import { go, here, href } from "./place.js";
import { processorView } from "./processor.js";
import { queueView } from "./queue.js";
import { findings, sidebar } from "./sidebar.js";
import { Viewport } from "./viewport.js";
import { link, messageOf, notify } from "./widgets.js";

/** @import { Flow } from "./api.js" */
/** @import { View } from "./dom.js" */

const POLL_MS = 1000;

const live = new Live();
const viewport = new Viewport();
const side = sidebar(() => currentFlow()?.name);
const rejections = findings(byId("findings"));
/** @type {{ flow?: Flow, graph?: View<Live>, panel?: View<Live>, key?: string, drawn?: string, hash?: string }} */
const shown = {};
let isPolling = false;

function currentFlow() {
  const name = here().flow;
  return name ? live.flows.find((flow) => flow.name === name) : live.flows[0];
}

/** @param {Flow | undefined} flow */
function showGraph(flow) {
  const name = flow?.name ?? here().flow ?? "No flow";
  document.title = `${name} · flowfile`;
  const about = html(
    "p",
    { class: "clip muted", title: flow?.description ?? "" },
    flow?.description,
  );
  byId("title").replaceChildren(
    html("h2", { class: "clip" }, link(flow ? { flow: name } : {}, name)),
    about,
  );
  shown.graph = undefined;
  if (!flow)
    return viewport.say(
      "This flow is not running. Its remaining FlowFiles are listed under Needs attention.",
    );
  if (!flow.layout)
    return viewport.say(
      "This flow is too large to draw. Its processors are listed in the overview.",
    );
  const graph = drawGraph(flow, flow.layout, (instance, isOpen) => setOpen(flow, instance, isOpen));
  viewport.show(graph.stage, flow.layout, flow.name === shown.flow?.name);
  shown.graph = graph;
}

/** Draws the graph again, after an instance was opened or closed. */
async function redraw() {
  await live.loadFlows().catch((error) => notify(messageOf(error)));
  render();
}

/**
 * The instance's button stays under the pointer, and keeps the focus.
 * @param {Flow} flow
 * @param {string} instance
 * @param {boolean} isOpen
 */
async function setOpen(flow, instance, isOpen) {
  const button = () =>
    [...byId("sheet").querySelectorAll("button")].find((it) => it.dataset.instance === instance);
  const earlier = button()?.getBoundingClientRect();
  if (isOpen) open(flow, [instance]);
  else close(flow, instance);
  await redraw();
  const now = button();
  if (now && earlier) viewport.keep(now, earlier);
  now?.focus();
  if (isOpen && now?.ariaExpanded === "false") {
    close(flow, instance);
    notify(`The graph could not be drawn with ${instance} open.`);
    await redraw();
  }
}

/** @param {Flow | undefined} flow */
function panelFor(flow) {
  const { processor: name, queue, id, lineage } = here();
  if (lineage) return lineageView(lineage);
  if (queue) return id ? flowFileView(live, queue, id) : queueView(live, flow, queue);
  const processor = flow?.processors.find((it) => it.name === name);
  const instance = flow?.instances.find((it) => it.name === name);
  return flow && (processor ? processorView(live, flow, processor) : overview(flow, instance));
}

function render() {
  const [flow, panel] = [currentFlow(), byId("panel")];
  // Drawing again loses the focus and what was typed, so it waits for a real change.
  const key = `${location.hash} ${flow?.name} ${flow?.version}`;
  const drawn = `${flow?.name} ${flow?.version} ${flow?.layout?.frames.map((it) => it.instance)}`;
  const isRedrawn = !shown.key || !flow || drawn !== shown.drawn;
  if (isRedrawn) showGraph(flow);
  if (key !== shown.key) {
    shown.panel = panelFor(flow);
    panel.replaceChildren(shown.panel?.element ?? "");
    panel.scrollTo(0, 0);
  }
  if (isRedrawn || key !== shown.key) {
    select(byId("sheet"), here())?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  // Only a move opens anything, so that an instance that the user has closed since stays closed.
  const hasMoved = location.hash !== shown.hash;
  if (flow && hasMoved && open(flow, hiding(live, flow, here()))) redraw();
  Object.assign(shown, { flow, key, drawn, hash: location.hash });
  for (const view of [side, rejections, shown.graph, shown.panel]) view?.update(live);
}

/** @param {boolean} isLocked */
function lock(isLocked) {
  byId("lock").hidden = !isLocked;
  byId("app").hidden = isLocked;
  const reason = hasToken()
    ? "The engine did not take that token. Unless FLOWFILE_TOKEN is set, each start creates a new token. "
    : "";
  setText(
    byId("lock-reason"),
    `${reason}Open the link that flowfile run printed, or enter the value of FLOWFILE_TOKEN.`,
  );
  if (isLocked) byId("lock").querySelector("input")?.focus();
}

async function poll() {
  if (isPolling) return;
  isPolling = true;
  const health = byId("health");
  do {
    const error = await live.refresh().catch((/** @type {Error} */ error) => error);
    lock(error instanceof Locked);
    if (error instanceof Locked) break;
    setTone(health, error ? "bad" : "good");
    setText(health, error ? "The engine does not answer" : `Running · ${live.status?.version}`);
    if (!error) render();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  } while (!document.hidden);
  isPolling = false;
}

/** Moves a token out of the address, where history and screen sharing would show it. */
function takeToken() {
  const { token, ...rest } = here();
  if (token === undefined) return;
  setToken(token);
  history.replaceState(null, "", href(rest));
}

addEventListener("hashchange", () => {
  takeToken();
  poll();
  if (!live.status) return;
  render();
  const { processor, queue, lineage } = here();
  if (processor || queue || lineage) byId("panel").focus();
});

// Escape leads from the details back to their box in the graph.
byId("panel").addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  (select(byId("sheet"), here()) ?? byId("viewport")).focus();
  go(shown.flow ? { flow: shown.flow.name } : {});
});

byId("lock").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("lock").querySelector("input")?.value ?? "");
  poll();
});

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  go(ofLineage(byId("search").querySelector("input")?.value.trim() ?? ""));
  // The same search may find more than it did before.
  shown.key = "stale";
});

document.addEventListener("visibilitychange", () => document.hidden || poll());
byId("sidebar").append(...side.parts);
takeToken();
poll();
