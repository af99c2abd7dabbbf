// The coordinator's API. Paths are relative, so the page also works behind a path prefix.

/**
 * @typedef {{id: string, state: string, reason?: string}} Link
 * @typedef {{id: string, state: string, reason?: string, rows: number, rows_per_second: number,
 *   round: number, rmse: ?number, log_loss?: ?number, topology_version: number, forgotten: boolean,
 *   health: ?string, health_reason: ?string, skipped: number, rejected: number, withheld: number,
 *   drift_reason?: string, peers: Link[], strangers: Link[], warnings: string[]}} Agent
 * @typedef {{converged: boolean, diverged: boolean, reason?: string, method: string,
 *   schedule?: string, tolerance?: number, distance?: ?number,
 *   disagreement: ?number, rows: number, rmse: ?number, log_loss?: ?number,
 *   topology_version: number, topology_hash: string, targets: string[], recent_rows: number,
 *   models?: string[], renewal: ?Renewal, agents: Agent[]}} Status
 * @typedef {{state: string, waits_for?: string, last: ?{outcome: string, reason: string},
 *   versions: {version: number, rows: number, error: ?number}[]}} Renewal
 * @typedef {{agent: string, series: string, start: number, end: ?number, health: string,
 *   reason: string, outcome: ?string}} Incident
 * @typedef {{time: number, series: string, measured: (?number)[], predicted: (?number)[],
 *   lower: (?number)[], upper: (?number)[]}} RecentRow
 * @typedef {{time: number, disagreement: ?number, rmse: ?number, log_loss?: ?number}} Point
 * @typedef {{version: number, hash: string, agents: string[], matrix: number[][], links: number,
 *   spectral_gap: number, rounds_to_agree: ?number, optimal_step: number,
 *   cut_agents: string[]}} Topology
 */

const TOKEN_KEY = "meshfit-token";

/** The model that the page shows, which its own address names. */
export const MODEL = new URLSearchParams(location.search).get("model") || "default";

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof ApiError ? error.message : "the coordinator does not answer";
}

/** @param {string} token */
export function setToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token.trim());
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/**
 * @param {string} path
 * @param {RequestInit} request
 * @param {number} timeoutMs
 */
async function call(path, request = {}, timeoutMs = 8000) {
  const headers = new Headers(request.headers);
  const token = sessionStorage.getItem(TOKEN_KEY);
  if (token !== null) {
    if (/[^ -~]/.test(token)) {
      throw new ApiError(401, "a token is plain ASCII");
    }
    headers.set("Authorization", `Bearer ${token}`);
  }
  const controller = new AbortController();
  const {signal} = controller;
  setTimeout(() => controller.abort(), timeoutMs);
  const url = new URL(path, location.href);
  if (MODEL !== "default") {
    url.searchParams.set("model", MODEL);
  }
  const response = await fetch(url, {...request, headers, signal, cache: "no-store"});
  const body = await response.json();
  if (!response.ok) {
    throw new ApiError(response.status, body.error.message);
  }
  return body;
}

/** @returns {Promise<Status>} */
export function getStatus() {
  return call("v1/status");
}

/** @returns {Promise<Incident[]>} */
export async function getIncidents() {
  return (await call("v1/incidents")).incidents;
}

/** @returns {Promise<Topology>} */
export function getTopology() {
  return call("v1/topology");
}

/**
 * @param {number} since
 * @returns {Promise<Point[]>}
 */
export async function getHistory(since) {
  return (await call(`v1/history?agents=false&since=${since}`)).points;
}

/**
 * @param {string} agent
 * @returns {Promise<RecentRow[]>}
 */
export async function getRecent(agent) {
  return (await call(`v1/recent?agent=${encodeURIComponent(agent)}`)).rows;
}

/**
 * @param {string} body
 * @param {number} version The one that the edit began from.
 * @param {boolean} dryRun
 * @returns {Promise<Topology>}
 */
export function putTopology(body, version, dryRun) {
  const headers = {"Content-Type": "application/json", "If-Match": `"${version}"`};
  return call(`v1/topology?dry_run=${dryRun}`, {method: "PUT", headers, body}, 120000);
}
