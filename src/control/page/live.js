// The engine as it is now, with rates worked out from its recent counts.

import * as api from "./api.js";
import { short } from "./format.js";
import { contents, opened } from "./instances.js";

/** @import { Activity, Connection, Flow, Processor, Queue, Status, Sums } from "./api.js" */
/** @typedef {{ uptime: number, processors: Map<string, Activity> }} Sample */
/** @typedef {(processors: Map<string, Activity>) => number} Count */

/** How many samples are kept, and over how many a rate is taken. */
const HISTORY = 90;
const RATE_SPAN = 4;
const PATIENCE_MS = 15_000;

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/**
 * @param {Flow} flow
 * @param {Processor} processor
 */
export const nameOf = (flow, processor) => `${flow.name}/${processor.name}`;

/**
 * What a source has made, or any other processor has taken.
 * @param {Flow} flow
 * @param {Processor} processor
 * @returns {Count}
 */
export const handled = (flow, processor) => (all) => {
  const activity = all.get(nameOf(flow, processor));
  if (!activity) return 0;
  return processor.role === "source" ? sum(Object.values(activity.sent)) : activity.taken;
};

/**
 * @param {string} processor `FLOW/PROCESSOR`
 * @param {string} relationship
 * @returns {Count}
 */
export const sent = (processor, relationship) => (all) =>
  all.get(processor)?.sent[relationship] ?? 0;

/**
 * What has been sent into any of these connections. The clones of a fan-out count once.
 * @param {Flow} flow
 * @param {Connection[]} connections
 * @returns {Count}
 */
export function carried(flow, connections) {
  const starts = new Map(connections.map((it) => [`${it.from}.${it.relationship}`, it]));
  const counts = [...starts.values()].map((it) => sent(`${flow.name}/${it.from}`, it.relationship));
  return (all) => sum(counts.map((count) => count(all)));
}

/**
 * What has come into an instance or its sources, and what has left it or its sinks.
 * @param {Flow} flow
 * @param {string} [instance] Without one, the whole flow.
 */
export function traffic(flow, instance) {
  const { steps, entering, leaving } = contents(flow, instance);
  /** @type {(role: string, connections: Connection[]) => Count} */
  const through = (role, connections) => {
    const own = steps.filter((it) => it.role === role).map((it) => handled(flow, it));
    const counts = [...own, carried(flow, connections)];
    return (all) => sum(counts.map((count) => count(all)));
  };
  return { received: through("source", entering), delivered: through("sink", leaving) };
}

export class Live {
  /** @type {Flow[]} */
  flows = [];
  /** @type {Map<string, Queue>} */
  queues = new Map();
  /** @type {Map<string, Activity>} */
  processors = new Map();
  /** @type {Map<string, Sums>} */
  instances = new Map();
  /** @type {Status | undefined} */
  status;
  /** @type {Sample[]} */
  #samples = [];
  /** Whether the engine may have been replaced since it last answered. */
  #isInDoubt = true;
  /** How often the flows have been asked for, and which of those answers `flows` is. */
  #asked = 0;
  #answered = 0;

  /** Asks the engine. `flows` becomes another array if they may have changed. */
  async refresh() {
    const wasInDoubt = this.#isInDoubt;
    this.#isInDoubt = true;
    const status = await api.status(AbortSignal.timeout(PATIENCE_MS));
    const isNew = wasInDoubt || status.uptime < (this.status?.uptime ?? 0);
    if (isNew || status.reloads.applied !== this.status?.reloads.applied) {
      await this.loadFlows();
    }
    this.#isInDoubt = false;
    this.status = status;
    this.queues = new Map(status.queues.map((it) => [it.name, it]));
    this.processors = new Map(status.processors.map((it) => [it.name, it]));
    this.instances = new Map(status.instances?.map((it) => [it.name, it]));
    const kept = isNew ? [] : this.#samples.slice(1 - HISTORY);
    this.#samples = [...kept, { uptime: status.uptime, processors: this.processors }];
  }

  /** Asks for the flows, laid out with the instances that are open now. */
  async loadFlows() {
    const turn = ++this.#asked;
    const flows = await api.flows(opened());
    if (turn < this.#answered) return;
    this.#answered = turn;
    this.flows = flows;
  }

  /**
   * How fast a count was growing, for each second, at a sample.
   * @param {Count} count
   */
  rate(count, at = this.#samples.length - 1) {
    const [then, now] = [this.#samples[Math.max(at - RATE_SPAN, 0)], this.#samples[at]];
    if (!then || !now || now.uptime <= then.uptime) return 0;
    return Math.max(count(now.processors) - count(then.processors), 0) / (now.uptime - then.uptime);
  }

  /** @param {Count} count */
  trend(count) {
    return this.#samples.map((_, at) => this.rate(count, at)).slice(1);
  }

  /** @param {string} queue */
  count(queue) {
    return this.queues.get(queue)?.count ?? 0;
  }

  /**
   * How near a connection is to back pressure, which starts at 1.
   * @param {Connection} connection
   */
  fullness({ queue, back_pressure: limit }) {
    const held = this.queues.get(queue);
    return held && limit
      ? Math.max(held.count / limit.count, held.bytes / Math.max(limit.bytes, 1))
      : 0;
  }

  /**
   * The worst that can be said of a processor.
   * @param {string} name `FLOW/PROCESSOR`
   */
  trouble(name) {
    const activity = this.processors.get(name);
    const dead = this.count(`${name}.failure`);
    if (activity?.fault) return { tone: "bad", text: "retrying" };
    if (dead > 0) return { tone: "bad", text: `${short(dead)} dead` };
    return activity?.blocked_by ? { tone: "warn", text: "blocked" } : { tone: "", text: "" };
  }

  /**
   * Every kind of trouble in an instance, and the tone of the worst.
   * @param {string} name `FLOW/INSTANCE`
   */
  troubleIn(name) {
    const it = this.instances.get(name);
    if (!it) return { tone: "", text: "" };
    const bad = [
      it.waiting > 0 && "retrying",
      it.dead_letters > 0 && `${short(it.dead_letters)} dead`,
      it.set_aside > 0 && `${short(it.set_aside)} damaged`,
    ].filter(Boolean);
    const warn = [
      it.parked > 0 && `${short(it.parked)} parked`,
      it.steps.some((step) => this.processors.get(step)?.blocked_by) && "blocked",
    ].filter(Boolean);
    const text = [...bad, ...warn].join(", ");
    return { tone: bad.length > 0 ? "bad" : text && "warn", text };
  }
}
