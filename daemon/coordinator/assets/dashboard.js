// Asks the coordinator once a second, and draws what it says.

import * as api from "./api.js";
import {drawChart} from "./chart.js";
import {Editor} from "./editor.js";
import {drawGraph} from "./graph.js";
import {drawIncidents, sensorOf} from "./incidents.js";
import {drawReadings, readingsOf, summaryOf} from "./readings.js";
import {byId, control, count, figure, html, show, showText} from "./view.js";

/**
 * @typedef {import("./api.js").Agent} Agent
 * @typedef {import("./api.js").Incident} Incident
 * @typedef {import("./api.js").Point} Point
 * @typedef {import("./api.js").Status} Status
 * @typedef {import("./api.js").Topology} Topology
 * @typedef {{status: Status, incidents: Incident[], topology: Topology, points: Point[],
 *   editor: Editor}} Fleet
 */

const REFRESH_MS = 1000;
const MAX_POINTS = 3600;

/** @param {{rmse: ?number, log_loss?: ?number}} source */
function errorOf(source) {
  return source.log_loss || source.rmse;
}

/**
 * @param {string} tone
 * @param {string} headline
 * @param {string} reason
 */
function drawVerdict(tone, headline, reason) {
  byId("verdict").className = `verdict ${tone}`;
  showText("headline", headline);
  showText("reason", reason);
  document.title = `${headline} · meshfit`;
}

/** @param {Agent} agent */
function isUnwell({health}) {
  return health !== null && health !== "ok";
}

/** @param {Fleet} fleet */
function drawHeader({status, incidents}) {
  const method = status.schedule ? `${status.method}, ${status.schedule}` : status.method;
  const targets = status.targets.length > 0 ? `predicting ${status.targets.join(", ")} · ` : "";
  showText("subject", targets + method);
  const unwell = incidents.filter(({end}) => end === null);
  byId("alarms").hidden = incidents.length === 0;
  drawIncidents(byId("incidents"), incidents);
  if (status.converged && unwell.length > 0) {
    drawVerdict("wait", unwell.length > 1 ? `${unwell.length} sensors are unwell` :
      `${sensorOf(unwell[0])} is ${unwell[0].health}`, "the fleet has converged all the same");
  } else if (status.converged && status.renewal && status.renewal.state === "no_model") {
    drawVerdict("wait", "No model yet", `it waits for ${status.renewal.waits_for}`);
  } else if (status.converged) {
    drawVerdict("good", "Converged",
      status.rows > 0 ? "every agent is up, and the models agree" : "no rows have arrived yet");
  } else {
    const isBroken = status.diverged || status.agents.some(({state}) => state !== "up");
    drawVerdict(isBroken ? "bad" : "wait", status.diverged ? "Diverged" : "Not converged",
      status.reason || "");
  }
}

/** @param {Fleet} fleet */
function drawTiles({status, topology}) {
  const {agents} = status;
  const up = agents.filter(({state}) => state === "up").length;
  const rate = agents.reduce((sum, agent) => sum + agent.rows_per_second, 0);
  const isGuarded = agents.some(({health}) => health !== null);
  const well = agents.filter(({state, health}) => state === "up" && health === "ok").length;
  const withheld = agents.reduce((sum, agent) => sum + agent.withheld, 0);
  const tiles = [
    ["Sensors well", isGuarded ? `${well} of ${agents.length}` : "–",
      isGuarded ? `${count(withheld)} rows withheld` : "needs learning.guard"],
    ["Running error", figure(errorOf(status)),
      "log_loss" in status ? "median log loss" : "median RMSE"],
    ["Rows", count(status.rows), `${figure(rate)} a second`],
    [status.distance === undefined ? "Disagreement" : "From the pooled fit",
      figure(status.distance === undefined ? status.disagreement : status.distance),
      status.tolerance ? `tolerance ${figure(status.tolerance)}` : "between predictions"],
    ["Agents up", `${up} of ${agents.length}`,
      `${count(topology.links)} ${topology.links === 1 ? "link" : "links"}, ` +
      `topology ${topology.version}`],
  ];
  show(byId("tiles"), tiles.map(([name, value, note]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value), html("dd", {}, note))));
}

/**
 * @param {?number} value
 * @param {number} largest
 * @param {string} tone
 * @param {string} kind The cell's classes.
 */
function gauge(value, largest, tone, kind = "gauge") {
  const bar = html("b", {class: tone});
  bar.style.width = `${largest > 0 ? (100 * Number(value)) / largest : 0}%`;
  return html("td", {class: kind},
    html("div", {}, html("span", {}, figure(value)), html("i", {}, bar)));
}

/**
 * Each is a tone and a text.
 * @param {Agent} agent
 * @param {Set<string>} absent Agents that are down, which explains the links to them.
 */
function remarksOn(agent, absent) {
  const {id, state, reason, forgotten, drift_reason: drift, peers, strangers, warnings} = agent;
  return [
    ...(reason ? [[state, `${id} is ${state}: ${reason}`]] : []),
    ...(forgotten ? [["wait", `${id} is forgotten, and refuses rows until it is reset`]] : []),
    ...(drift && !isUnwell(agent) ? [["wait", `${id} is drifting: ${drift}`]] : []),
    ...peers.filter((peer) => peer.reason && !absent.has(peer.id))
      .map((peer) => [peer.state, `${id} to ${peer.id} is ${peer.state}: ${peer.reason}`]),
    ...strangers.map((peer) => ["wait", `${id} refused ${peer.id}: ${peer.reason}`]),
    ...warnings.map((warning) => ["wait", `${id}: ${warning}`]),
  ];
}

/** @param {Agent[]} agents */
function drawAgents(agents) {
  const worst = Math.max(...agents.map((agent) => Number(errorOf(agent))));
  const fastest = Math.max(...agents.map((agent) => agent.rows_per_second));
  show(byId("agents"), agents.map((agent) => {
    const linksUp = agent.peers.filter(({state}) => state === "up").length;
    const links = agent.state === "down" ? "–" : `${linksUp} of ${agent.peers.length}`;
    return html("tr", {},
      html("th", {scope: "row", title: agent.id}, agent.id),
      html("td", {class: `state ${agent.state}`}, agent.state),
      html("td", {class: `health ${isUnwell(agent) ? "wait" : ""}`}, agent.health || "–"),
      gauge(errorOf(agent), worst,
        agent.state === "down" ? "old" : agent.drift_reason ? "wait" : ""),
      gauge(agent.rows_per_second, fastest, "", "gauge wide"),
      html("td", {class: "number"}, count(agent.rows)),
      ...[count(agent.skipped), count(agent.rejected), count(agent.withheld), links]
        .map((text) => html("td", {class: "number wide"}, text)));
  }));
  const absent = new Set(agents.filter(({state}) => state === "down").map(({id}) => id));
  const remarks = agents.flatMap((agent) => remarksOn(agent, absent));
  show(byId("remarks"), remarks.map(([tone, text]) => html("li", {class: tone}, text)));
}

/** @param {import("./api.js").Renewal} renewal */
function describeRenewal({state, waits_for: awaited, last}) {
  if (state === "running") {
    return "The agents are tuning the next version.";
  }
  if (awaited || !last) {
    return `The next version waits for ${awaited}.`;
  }
  const outcome = last.outcome === "kept" ? "kept the model" : "made a version";
  return `The last renewal ${outcome}: ${last.reason}.`;
}

/** @param {Status} status */
function drawVersions({renewal}) {
  byId("renewals").hidden = !renewal || !(renewal.last || renewal.state === "waiting");
  if (renewal) {
    const worst = Math.max(...renewal.versions.map(({error}) => Number(error)));
    show(byId("versions"), renewal.versions.map(({version, rows, error}) =>
      html("tr", {}, html("th", {scope: "row"}, String(version)), html("td", {}, count(rows)),
        gauge(error, worst, "", "gauge broad"))));
    showText("renewal", describeRenewal(renewal));
  }
}

/**
 * Fills a menu, which is hidden unless there is a choice, and returns what is chosen.
 * @param {string} id
 * @param {string[]} names
 */
function choose(id, names) {
  const chosen = names.includes(control(id).value) ? control(id).value : names[0] || "";
  show(byId(id), names.map((name) => html("option", {value: name}, name)));
  control(id).value = chosen;
  byId(id).hidden = names.length < 2;
  return chosen;
}

/** @param {Fleet} fleet */
async function drawRecent({status, incidents}) {
  const isOn = status.recent_rows > 0;
  ["choices", "readings", "readings-legend"].forEach((id) => (byId(id).hidden = !isOn));
  if (!isOn) {
    showText("accuracy", "This shows readings, so it is off until the fleet file sets " +
      "dashboard.recent_rows.");
    return;
  }
  const agent = choose("shown-agent", status.agents.map(({id}) => id));
  let problem = "";
  const rows = await api.getRecent(agent).catch((error) => {
    problem = api.messageOf(error);
    return [];
  });
  if (agent === control("shown-agent").value) {
    const series = choose("shown-series", [...new Set(rows.map((row) => row.series))].sort());
    const target = Math.max(0, status.targets.indexOf(choose("shown-target", status.targets)));
    const readings = readingsOf(rows, series, target);
    const summary = summaryOf(readings, "log_loss" in status);
    showText("accuracy", problem || summary || "No row has come since it started.");
    drawReadings(byId("readings"), readings,
      incidents.filter((incident) => incident.agent === agent && incident.series === series));
  }
}

/** @param {Fleet} fleet */
function drawCharts({status, points}) {
  const end = points.length > 0 ? points[points.length - 1].time : 0;
  const shown = points.filter(({time}) => time >= end - Number(control("span").value));
  drawChart(byId("disagreement"),
    shown.map(({time, disagreement}) => ({time, value: disagreement})),
    {label: "Disagreement over time", height: 200, log: true,
      threshold: status.distance === undefined ? status.tolerance : undefined});
  drawChart(byId("error"), shown.map((point) => ({time: point.time, value: errorOf(point)})),
    {label: "Running error over time", height: 120, log: false});
}

/** @param {Fleet} fleet */
function drawFigures(fleet) {
  drawGraph(byId("graph"), fleet.topology, 340, fleet.status.agents);
  drawCharts(fleet);
  drawRecent(fleet);
  fleet.editor.draw();
}

/**
 * @param {?Fleet} old
 * @returns {Promise<Fleet>}
 */
async function load(old) {
  const known = old ? old.points : [];
  const since = known.length > 0 ? known[known.length - 1].time : 0;
  const [status, incidents, fresh] =
    await Promise.all([api.getStatus(), api.getIncidents(), api.getHistory(since)]);
  const isSame = old !== null && old.topology.version === status.topology_version &&
    old.topology.hash === status.topology_hash;
  const topology = isSame ? old.topology : await api.getTopology();
  const editor = old ? old.editor : new Editor(topology);
  if (!isSame) {
    editor.setInForce(topology);
  }
  return {status, incidents, topology, editor, points: [...known, ...fresh].slice(-MAX_POINTS)};
}

/** @param {string[]} names */
function drawPicker(names) {
  const picker = control("model");
  picker.hidden = names.length < 2;
  show(picker, names.map((name) => html("option", {}, name)));
  picker.value = api.MODEL;
  picker.onchange = () => location.assign(`?model=${encodeURIComponent(picker.value)}`);
}

/** Resolves once a token has been entered. */
function askForToken() {
  showText("login-error", api.hasToken() ? "That token was not accepted." : "");
  byId("fleet").hidden = true;
  byId("login").hidden = false;
  control("token").focus();
  return new Promise((resolve) => {
    byId("login").onsubmit = (event) => {
      event.preventDefault();
      api.setToken(control("token").value);
      control("token").value = "";
      byId("login").hidden = true;
      byId("fleet").hidden = false;
      resolve(undefined);
    };
  });
}

async function main() {
  /** @type {?Fleet} */
  let fleet = null;
  const redraw = () => fleet && drawFigures(fleet);
  window.addEventListener("resize", redraw);
  ["span", "choices"].forEach((id) => byId(id).addEventListener("change", redraw));
  for (;;) {
    try {
      fleet = await load(fleet);
      byId("fleet").classList.remove("stale");
      drawHeader(fleet);
      drawPicker(fleet.status.models || []);
      drawTiles(fleet);
      drawAgents(fleet.status.agents);
      drawVersions(fleet.status);
      drawFigures(fleet);
    } catch (error) {
      if (error instanceof api.ApiError && error.status === 401) {
        await askForToken();
        continue;
      }
      byId("fleet").classList.add("stale");
      drawVerdict("bad", "No report", api.messageOf(error));
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

main();
