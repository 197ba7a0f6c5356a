// The small parts that the views are made of.

import { byId, html, setText, setTone, svg } from "./dom.js";
import { rate, visible } from "./format.js";
import { levels } from "./instances.js";
import { href } from "./place.js";

/** @import { Child, View } from "./dom.js" */
/** @import { Count, Live } from "./live.js" */
/** @import { Place } from "./place.js" */

const NOTICE_MS = 6000;
let noticeTimer = 0;

/** Gathers the pieces of a view that follow the engine. */
export class Bindings {
  /** @type {((live: Live) => void)[]} */
  #all = [];

  /** @param {(live: Live) => void} update */
  add(update) {
    this.#all.push(update);
  }

  /**
   * @template {Element} E
   * @param {E} element
   * @param {(live: Live) => string} text
   * @param {(live: Live) => string} [tone]
   */
  text(element, text, tone) {
    this.add((live) => setText(element, text(live)));
    if (tone) this.add((live) => setTone(element, tone(live)));
    return element;
  }

  /** @param {(live: Live) => number} fullness */
  gauge(fullness) {
    const bar = html("span");
    const element = html("span", { class: "gauge" }, bar);
    this.add((live) => {
      const share = Math.min(fullness(live), 1);
      bar.style.width = share > 0 ? `max(3px, ${share * 100}%)` : "0";
      setTone(element, share === 1 ? "warn" : "");
    });
    return element;
  }

  /** @param {[title: string, text: (live: Live) => string, tone?: (live: Live) => string][]} all */
  tiles(all) {
    const tiles = all.map(([title, text, tone]) =>
      html("div", {}, html("dt", {}, title), this.text(html("dd"), text, tone)),
    );
    return html("dl", { class: "tiles" }, ...tiles);
  }

  /**
   * A chart of a rate, over as many samples as there are.
   * @param {string} title
   * @param {Count} count
   */
  trend(title, count) {
    const [area, line, peak] = [svg("path"), svg("polyline"), html("span", { class: "badge" })];
    this.add((live) => {
      const rates = live.trend(count);
      const most = Math.max(0, ...rates);
      const step = 100 / Math.max(rates.length - 1, 1);
      const points = rates
        .map((it, at) => `${at * step},${99 - (95 * it) / (most || 1)}`)
        .join(" ");
      line.setAttribute("points", points);
      area.setAttribute("d", `M0,100 ${points} V100z`);
      setText(peak, `peak ${rate(most)}`);
    });
    const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
    const chart = svg("svg", { class: "trend", "aria-hidden": "true", ...frame }, area, line);
    return html("section", {}, html("div", { class: "row" }, html("h3", {}, title), peak), chart);
  }

  /**
   * @param {Element} element
   * @returns {View<Live>}
   */
  view(element) {
    return { element, update: (live) => this.#all.forEach((update) => update(live)) };
  }
}

/**
 * @param {Place} place
 * @param {Child[]} children
 */
export const link = (place, ...children) => html("a", { href: href(place) }, ...children);

/**
 * Links to a flow, and to each instance from there down to `instance`.
 * @param {string} flow
 * @param {string | null} [instance]
 */
export const trail = (flow, instance) => [
  link({ flow }, flow),
  ...levels(instance).flatMap((it) => [" / ", link({ flow, processor: it }, it.split("/").at(-1))]),
];

/**
 * @param {string} title
 * @param {Child[]} above
 */
export const heading = (title, ...above) =>
  html("header", {}, html("p", { class: "muted" }, ...above), html("h2", {}, visible(title)));

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const section = (title, ...children) =>
  html("section", {}, html("h3", {}, title), ...children);

/** @param {string} text From a FlowFile. */
export const data = (text) => html("code", { class: "data" }, visible(text));

/**
 * @param {string} kind Its class.
 * @param {string[]} titles
 * @param {Child[][]} rows
 */
export function table(kind, titles, rows) {
  const head = html("tr", {}, ...titles.map((title) => html("th", { scope: "col" }, title)));
  const body = html("tbody");
  for (const row of rows) body.append(html("tr", {}, ...row.map((cell) => html("td", {}, cell))));
  return html("table", { class: kind }, titles.length > 0 && html("thead", {}, head), body);
}

/** @param {unknown} error */
export const messageOf = (error) => visible(error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const failure = (error) =>
  html("p", { class: "callout bad", role: "alert" }, messageOf(error));

/** @param {string} text */
export function notify(text) {
  setText(byId("notice"), text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => setText(byId("notice"), ""), NOTICE_MS);
}

/**
 * A button that ignores presses while its work is underway, and shows how that failed.
 * @param {string} text
 * @param {string} kind Its class.
 * @param {() => Promise<unknown>} work
 */
export function action(text, kind, work) {
  const button = html("button", { type: "button", class: kind }, text);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await work().catch((error) => ask("That did not work", "", failure(error)));
    button.ariaBusy = null;
  });
  return button;
}

/**
 * Puts a question, with the harmless answer in focus.
 * @param {string} title
 * @param {string} yes The other answer, if there is one.
 * @param {Child[]} children
 * @returns {Promise<boolean>}
 */
export function ask(title, yes, ...children) {
  const refuse = html("button", { autofocus: "" }, yes ? "Cancel" : "Close");
  const agree = html("button", { class: "primary" }, yes);
  const answers = html("div", { class: "tools" }, refuse, yes && agree);
  const dialog = html(
    "dialog",
    { "aria-label": title },
    html("h2", {}, title),
    ...children,
    answers,
  );
  refuse.addEventListener("click", () => dialog.close());
  agree.addEventListener("click", () => dialog.close("yes"));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/**
 * A place for what has to be fetched first.
 * @param {() => Promise<Node[]>} load
 */
export function loaded(load) {
  const element = html("section", {}, html("p", { class: "muted" }, "Reading…"));
  load().then(
    (children) => element.replaceWith(...children),
    (error) => element.replaceWith(failure(error)),
  );
  return element;
}
