// The alarms on the fleet's sensors: those that go on, and then the latest that have ended.

import {html, moment, show} from "./view.js";

/** @typedef {import("./api.js").Incident} Incident */

const MAX_ENDED = 5;
/** @type {Record<string, string>} */
const OUTCOMES = {recovered: "recovered", shared: "shared by the fleet", released: "released"};

/** @param {Incident} incident */
export function sensorOf({agent, series}) {
  return series ? `${agent} · ${series}` : agent;
}

/** @param {number} seconds */
function duration(seconds) {
  /** @type {[string, number][]} */
  const units = [["days", 86400], ["h", 3600], ["min", 60]];
  const [name, size] = units.find(([, length]) => seconds >= 2 * length) || ["s", 1];
  return `${Math.round(seconds / size)} ${name}`;
}

/** @param {Incident} incident */
function rowOf(incident) {
  const {start, end, health, reason, outcome} = incident;
  const isMild = health === "shifted" || health === "spiking";
  const tone = end !== null ? "ended" : isMild ? "wait" : "bad";
  return html("tr", {class: tone},
    html("th", {scope: "row", title: sensorOf(incident)}, sensorOf(incident)),
    html("td", {class: "state"}, health),
    html("td", {class: "what"}, reason.replace(/, since [-\d: ]+ UTC$/, "")),
    html("td", {}, moment(start, true)),
    html("td", {}, end === null ? "goes on" :
      `${OUTCOMES[String(outcome)]} after ${duration(end - start)}`));
}

/**
 * @param {HTMLElement} parent
 * @param {Incident[]} incidents As the coordinator orders them.
 */
export function drawIncidents(parent, incidents) {
  const open = incidents.filter(({end}) => end === null).length;
  show(parent, incidents.slice(0, open + MAX_ENDED).map(rowOf));
}
