// The instances of sub-flows: which are open, and what passes their borders.

import { split } from "./place.js";

/** @import { Connection, Flow } from "./api.js" */
/** @import { Live } from "./live.js" */
/** @import { Place } from "./place.js" */

const OPEN = "flowfile.open";

/**
 * The instances around `instance`, from the outermost, and then `instance` itself.
 * @param {string | null | undefined} instance Without its flow.
 */
export const levels = (instance) =>
  (instance?.split("/") ?? []).map((_, at, parts) => parts.slice(0, at + 1).join("/"));

/**
 * The open instances, each as `FLOW/INSTANCE`. They are kept for this tab only.
 * @returns {string[]}
 */
export const opened = () => JSON.parse(sessionStorage.getItem(OPEN) ?? "[]");

/**
 * Opens instances, and those around them. Says whether any was closed.
 * @param {Flow} flow
 * @param {(string | null | undefined)[]} instances
 */
export function open(flow, instances) {
  const before = opened();
  const all = new Set([...before, ...instances.flatMap(levels).map((it) => `${flow.name}/${it}`)]);
  sessionStorage.setItem(OPEN, JSON.stringify([...all]));
  return all.size > before.length;
}

/**
 * Closes an instance, and those inside it.
 * @param {Flow} flow
 * @param {string} instance
 */
export function close(flow, instance) {
  const rest = opened().filter((it) => !`${it}/`.startsWith(`${flow.name}/${instance}/`));
  sessionStorage.setItem(OPEN, JSON.stringify(rest));
}

/**
 * The innermost instances that must be open for the graph to show what `place` is about.
 * @param {Live} live
 * @param {Flow} flow
 * @param {Place} place
 */
export function hiding(live, flow, { processor, queue }) {
  /** @param {string} name */
  const around = (name) => flow.processors.find((it) => it.name === name)?.instance;
  if (!queue) return processor ? [around(processor) ?? levels(processor).at(-2)] : [];
  const at = flow.connections.findIndex((it) => it.queue === queue);
  if (at < 0) {
    const holder = live.status?.instances?.findLast((it) => it.queues.includes(queue));
    return [holder ? split(holder.name).rest : around(split(queue).rest.replace(/\.failure$/, ""))];
  }
  const isDrawn = flow.layout?.edges.some((it) => String(it.connections) === String(at));
  return isDrawn ? [] : [around(flow.connections[at].from), around(flow.connections[at].to)];
}

/**
 * The steps of an instance at any depth, and the connections that enter it and that leave it.
 * @param {Flow} flow
 * @param {string} [instance] Without one, the whole flow.
 */
export function contents(flow, instance) {
  const steps = flow.processors.filter((it) => !instance || levels(it.instance).includes(instance));
  const names = new Set(steps.map((it) => it.name));
  /** @type {(inner: "from" | "to", outer: "from" | "to") => Connection[]} */
  const crossing = (inner, outer) =>
    flow.connections.filter((it) => names.has(it[inner]) && !names.has(it[outer]));
  return { steps, entering: crossing("to", "from"), leaving: crossing("from", "to") };
}
