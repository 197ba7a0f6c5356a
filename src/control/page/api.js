// The engine's API, and the shapes of its answers.

/**
 * @typedef {object} Status
 * @property {string} version
 * @property {number} uptime In seconds.
 * @property {Queue[]} queues
 * @property {Activity[]} processors
 * @property {Sums[]} [instances]
 * @property {{ applied: number, findings: Record<string, string> }} reloads
 *
 * @typedef {object} Queue
 * @property {string} name
 * @property {"connection" | "draining" | "parked" | "dead_letters" | "internal"} role
 * @property {number} count
 * @property {number} bytes
 * @property {number} swapped
 * @property {number} set_aside
 * @property {string} [reason]
 * @property {number} [open_bins]
 *
 * @typedef {object} Sums What an instance of a sub-flow holds, at any depth.
 * @property {string} name `FLOW/INSTANCE`
 * @property {string[]} steps
 * @property {string[]} queues
 * @property {number} queued
 * @property {number} dead_letters
 * @property {number} parked
 * @property {number} set_aside
 * @property {number} waiting
 *
 * @typedef {object} Activity
 * @property {string} name `FLOW/PROCESSOR`
 * @property {number} taken
 * @property {Record<string, number>} sent
 * @property {number} expired
 * @property {number} transactions
 * @property {number} busy In seconds.
 * @property {string | null} fault
 * @property {string | null} blocked_by
 *
 * @typedef {object} Flow
 * @property {string} name
 * @property {string | null} description
 * @property {string} file
 * @property {string} version
 * @property {Processor[]} processors
 * @property {Instance[]} instances
 * @property {Connection[]} connections
 * @property {Layout | null} layout
 *
 * @typedef {object} Processor
 * @property {string} name
 * @property {string} type
 * @property {string} role
 * @property {string | null} description
 * @property {string | null} instance The innermost one around it.
 *
 * @typedef {{ name: string, sub_flow: string, file: string, description: string | null }} Instance
 *
 * @typedef {object} Connection
 * @property {string} queue
 * @property {string} from
 * @property {string} relationship
 * @property {string} to
 * @property {string | null} input
 * @property {string} label
 * @property {boolean} is_failure
 * @property {string | null} type
 * @property {string[]} content
 * @property {{ name: string, type: string, set_by: string[] }[]} attributes
 * @property {{ count: number, bytes: number } | null} back_pressure
 *
 * @typedef {[left: number, top: number, width: number, height: number]} Frame
 *
 * @typedef {object} Layout A number in it is a position in a list of the flow.
 * @property {number} width
 * @property {number} height
 * @property {({ title: string } & ({ processor: number } | { instance: number }))[]} boxes
 * @property {Frame[]} nodes Where each box is.
 * @property {{ connections: number[], label: string }[]} edges
 * @property {Frame[]} labels Where the label of each edge is.
 * @property {string[]} lines The outline of each edge.
 * @property {{ instance: number, title: string, area: Frame, corner: Frame }[]} frames The open instances.
 *
 * @typedef {object} FlowFile
 * @property {number} id
 * @property {string} uuid
 * @property {number} size
 * @property {string} entered
 * @property {Record<string, string>} attributes
 *
 * @typedef {object} Relative
 * @property {number} id
 * @property {string} uuid
 * @property {number[]} parents
 * @property {number} more_parents
 * @property {number} more_children
 * @property {number} more_failed
 * @property {boolean} failed It, or something that came from it.
 * @property {boolean} erased
 * @property {Step[]} steps
 * @property {number} more_steps
 * @property {Record<string, string> | null} attributes
 * @property {string | null} waiting_in
 *
 * @typedef {object} Step
 * @property {number} step
 * @property {string} time
 * @property {string} by A processor, or a command, which has no version.
 * @property {string} [instance] `FLOW/INSTANCE`
 * @property {string | null} version
 * @property {string} event
 * @property {string | null} relationship
 * @property {string | null} place
 * @property {number | null} merged_into
 * @property {Record<string, string | null>} changes
 * @property {number | null} size
 * @property {boolean} replayable
 *
 * @typedef {{ queue: string, ids?: string[], where?: string, selection?: string }} Choice
 * @typedef {{ count: number, to: string | null }} Changed
 * @typedef {Record<string, string | number | undefined>} Query
 */

const TOKEN = "flowfile.token";

/** The engine did not take our token. */
export class Locked extends Error {}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string} token Kept for this tab only. */
export const setToken = (token) => sessionStorage.setItem(TOKEN, token.trim());

/**
 * @param {string} path Relative, so that a proxy can put the page below a path of its own.
 * @param {Query} query
 * @param {RequestInit} options
 */
async function call(path, query = {}, options = {}) {
  const token = sessionStorage.getItem(TOKEN) ?? "";
  if (!/^[!-~]+$/.test(token)) throw new Locked("the token is wrong");
  const url = new URL(`api/${path}`, location.href);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) url.searchParams.set(name, String(value));
  }
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(url, { ...options, headers });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  throw response.status === 401 ? new Locked(error) : new Error(error);
}

/**
 * @param {string} path
 * @param {object} body
 */
const post = async (path, body) =>
  (await call(path, {}, { method: "POST", body: JSON.stringify(body) })).json();

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Status>}
 */
export const status = async (signal) => (await call("status", {}, { signal })).json();

/**
 * @param {string[]} open The instances to draw open, each as `FLOW/INSTANCE`.
 * @returns {Promise<Flow[]>}
 */
export const flows = async (open) =>
  (await (await call("flows", { open: open.join(":") || undefined })).json()).flows;

/**
 * @param {{ queue: string, id?: string, where?: string, offset?: number }} query
 * @returns {Promise<{ flowfiles: FlowFile[], next: number | null }>}
 */
export const list = async (query) => (await call("queue", query)).json();

/** @param {{ queue: string, id: string, limit?: number }} query */
export const content = async (query) => (await call("queue/content", query)).blob();

/**
 * Counts the FlowFiles, and gives a name that stands for just those.
 * @param {Choice} choice
 * @returns {Promise<{ count: number, selection: string | null }>}
 */
export const select = (choice) => post("queue/select", choice);

/**
 * @param {Choice} choice
 * @returns {Promise<Changed>}
 */
export const requeue = (choice) => post("queue/requeue", choice);

/**
 * @param {Choice} choice
 * @param {string} to
 * @returns {Promise<Changed>}
 */
export const move = (choice, to) => post("queue/move", { ...choice, to });

/**
 * @param {Choice} choice
 * @returns {Promise<Changed>}
 */
export const purge = (choice) => post("queue/purge", { ...choice, confirm: true });

/**
 * @param {{ attribute?: string, where?: string }} query
 * @returns {Promise<{ flowfiles: FlowFile[], more: boolean }>}
 */
export const find = async (query) => (await call("history", query)).json();

/**
 * @param {string} id
 * @returns {Promise<{ id: number, flowfiles: Relative[], cut: string[] }>}
 */
export const lineage = async (id) => (await call("lineage", { id })).json();

/**
 * @param {string} id
 * @param {number} step
 * @returns {Promise<{ id: number, uuid: string, to: string }>}
 */
export const replay = (id, step) => post("replay", { id, step });
