// One FlowFile in a queue: its attributes and its content.

import * as api from "./api.js";
import { html } from "./dom.js";
import { preview, size, time, visible } from "./format.js";
import { ofLineage } from "./lineage.js";
import { go, ofQueue } from "./place.js";
import { queueActions, queueTitle } from "./queue.js";
import { Bindings, action, data, heading, link, loaded, section, table } from "./widgets.js";

/** @import { FlowFile } from "./api.js" */
/** @import { Live } from "./live.js" */

const PREVIEW_BYTES = 64 * 1024;

/**
 * @param {Live} live
 * @param {string} queue
 * @param {string} id
 */
export function flowFileView(live, queue, id) {
  const back = link(ofQueue(queue), `← ${queueTitle(queue)}`);
  const body = loaded(async () => {
    const [flowfile] = (await api.list({ queue, id })).flowfiles;
    if (!flowfile)
      return [
        heading(id, back),
        html(
          "p",
          { class: "callout" },
          "The FlowFile has left this queue. ",
          link(ofLineage(id), "See where it went."),
        ),
      ];
    const { uuid, attributes } = flowfile;
    const reason = attributes["error.message"];
    const actions = queueActions(live, { queue, ids: [uuid] }, "", () => go(ofQueue(queue)));
    const rows = Object.entries(attributes).map((pair) => pair.map(data));
    return [
      heading(attributes.filename ?? uuid, back),
      html(
        "p",
        { class: "row muted facts" },
        html("span", {}, `#${flowfile.id} · created ${time(flowfile.entered)}`),
        link(ofLineage(uuid), "Lineage"),
      ),
      html("p", { class: "callout bad" }, reason && visible(reason)),
      html(
        "div",
        { class: "tools" },
        ...actions,
        action("Download", "", () => download(queue, flowfile)),
      ),
      section(
        `Content · ${size(flowfile.size)}`,
        loaded(() => content(queue, flowfile)),
      ),
      section("Attributes", table("pairs", [], rows)),
    ];
  });
  return new Bindings().view(html("div", {}, body));
}

/**
 * @param {string} queue
 * @param {FlowFile} flowfile
 */
async function content(queue, { uuid, size: length }) {
  if (length === 0) return [];
  const start = await api.content({ queue, id: uuid, limit: PREVIEW_BYTES });
  const isCut = length > PREVIEW_BYTES;
  const { isText, text } = preview(new Uint8Array(await start.arrayBuffer()), isCut);
  const note = `${isText ? "" : "The content is not UTF-8. "}${isCut ? `This is the first ${size(PREVIEW_BYTES)}.` : ""}`;
  const shown = html(
    "pre",
    { class: "data", tabindex: "0", role: "region", "aria-label": "Content" },
    text,
  );
  return note ? [shown, html("p", { class: "muted" }, note)] : [shown];
}

/**
 * @param {string} queue
 * @param {FlowFile} flowfile
 */
async function download(queue, { uuid, attributes }) {
  const url = URL.createObjectURL(await api.content({ queue, id: uuid }));
  html("a", { href: url, download: attributes.filename || uuid }).click();
  URL.revokeObjectURL(url);
}
