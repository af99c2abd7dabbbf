// One sensor's latest readings, beside the predictions that were made for them.

import {figure, moment, show, svg} from "./view.js";

/**
 * @typedef {import("./api.js").Incident} Incident
 * @typedef {import("./api.js").RecentRow} RecentRow
 * @typedef {{time: number, measured: ?number, predicted: ?number, lower: ?number,
 *   upper: ?number}} Reading
 */

const MARGIN = {top: 10, right: 10, bottom: 26, left: 46};
const HEIGHT = 260;
const GAP_STEPS = 5;
const DATED_SECONDS = 12 * 3600;

/**
 * @param {RecentRow[]} rows
 * @param {string} series
 * @param {number} target
 * @returns {Reading[]}
 */
export function readingsOf(rows, series, target) {
  return rows.filter((row) => row.series === series).map((row) => ({
    time: row.time,
    measured: row.measured[target],
    predicted: row.predicted[target],
    lower: row.lower[target],
    upper: row.upper[target],
  })).sort((a, b) => a.time - b.time);
}

/** @param {Reading} reading */
function isOutside({measured, lower, upper}) {
  return measured !== null && lower !== null && upper !== null &&
    (measured < lower || measured > upper);
}

/**
 * How right the predictions were, in a sentence.
 * @param {Reading[]} readings
 * @param {boolean} areClasses
 */
export function summaryOf(readings, areClasses) {
  const scored =
    readings.filter(({measured, predicted}) => measured !== null && predicted !== null);
  if (scored.length === 0) {
    return readings.length > 0 ? "No reading has both a prediction and a target yet." : "";
  }
  if (areClasses) {
    const right = scored.filter(({measured, predicted}) => measured === predicted).length;
    return `${right} of ${scored.length} classes were right. The chart numbers them from 0.`;
  }
  const squares =
    scored.map(({measured, predicted}) => (Number(measured) - Number(predicted)) ** 2);
  const rmse = Math.sqrt(squares.reduce((sum, square) => sum + square) / scored.length);
  const bounded = scored.filter(({lower}) => lower !== null);
  const inside = bounded.filter((reading) => !isOutside(reading)).length;
  return `RMSE ${figure(rmse)} over ${scored.length} readings` + (bounded.length > 0 ?
    `; ${Math.round((100 * inside) / bounded.length)}% lie inside their 95% interval.` : ".");
}

/**
 * Round ticks that span the values.
 * @param {number[]} values
 */
function ticksOf(values) {
  const [low, high] = values.length > 0 ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const least = (high - low || Math.abs(high) || 1) / 4;
  const unit = 10 ** Math.floor(Math.log10(least));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= least) || 10);
  const first = Math.floor(low / step);
  const length = Math.max(2, Math.ceil(high / step) - first + 1);
  return Array.from({length}, (_, i) => (first + i) * step);
}

/**
 * How far along the chart each reading lies, from 0 to 1. Rows that have no times of their own
 * arrive in batches, and are then spaced evenly.
 * @param {Reading[]} readings In order of time.
 */
function placesOf(readings) {
  const times = readings.map(({time}) => time);
  const areTimed = new Set(times).size > Math.max(1, times.length / 2);
  const places = areTimed ? times : times.map((_, i) => i);
  const span = places[places.length - 1] - places[0] || 1;
  return {areTimed, places: places.map((place) => (place - places[0]) / span)};
}

/**
 * The indices of the readings, cut wherever the next is long in coming.
 * @param {number[]} places
 */
function stretchesOf(places) {
  const steps = places.slice(1).map((place, i) => place - places[i]);
  const usual = [...steps].sort((a, b) => a - b)[steps.length >> 1];
  /** @type {number[][]} */
  const stretches = [];
  places.forEach((_, i) => {
    if (i === 0 || steps[i - 1] > GAP_STEPS * usual) {
      stretches.push([]);
    }
    stretches[stretches.length - 1].push(i);
  });
  return stretches;
}

/**
 * @param {HTMLElement} parent
 * @param {Reading[]} readings
 * @param {Incident[]} incidents Of that sensor.
 */
export function drawReadings(parent, readings, incidents) {
  const width = parent.clientWidth;
  const [left, right, floor] = [MARGIN.left, width - MARGIN.right, HEIGHT - MARGIN.bottom];
  // An early interval can be far wider than the readings, so it is clipped and sets no scale.
  const ticks = ticksOf(readings.flatMap(({measured, predicted}) => [measured, predicted])
    .filter((value) => value !== null).map(Number));
  const [bottom, top] = [ticks[0], ticks[ticks.length - 1]];
  const {areTimed, places} = placesOf(readings);
  const x = (/** @type {number} */ i) => left + places[i] * (right - left);
  const y = (/** @type {number} */ value) =>
    floor - Math.min(1, Math.max(0, (value - bottom) / (top - bottom))) * (floor - MARGIN.top);
  const pointsOf = (/** @type {number[]} */ stretch,
    /** @type {"predicted" | "lower" | "upper"} */ key) => stretch.flatMap(
    (i) => (readings[i][key] === null ? [] : [`${x(i)},${y(Number(readings[i][key]))}`]));

  const label = "Predicted against measured over time";
  const chart = svg("svg", {width, height: HEIGHT, role: "img", "aria-label": label});
  for (const tick of ticks) {
    chart.append(
      svg("line", {class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick)}),
      svg("text", {x: left - 8, y: y(tick) + 4, "text-anchor": "end"}, figure(tick)));
  }
  for (const {start, end} of incidents) {
    const during = readings.flatMap(
      ({time}, i) => (time >= start && (end === null || time <= end) ? [x(i)] : []));
    if (during.length > 0) {
      chart.append(svg("rect", {class: "incident", x: during[0], y: MARGIN.top,
        width: during[during.length - 1] - during[0] + 1, height: floor - MARGIN.top}));
    }
  }
  for (const stretch of stretchesOf(places)) {
    const outline = [...pointsOf(stretch, "upper"), ...pointsOf(stretch, "lower").reverse()];
    chart.append(
      svg("polygon", {class: "interval", points: outline.join(" ")}),
      svg("polyline", {class: "series", points: pointsOf(stretch, "predicted").join(" ")}));
  }
  readings.forEach((reading, i) => {
    if (reading.measured !== null) {
      const tone = isOutside(reading) ? "measured outside" : "measured";
      chart.append(svg("circle", {class: tone, cx: x(i), cy: y(reading.measured), r: 2.2}));
    }
  });
  if (readings.length > 0) {
    const [first, last] = [readings[0].time, readings[readings.length - 1].time];
    const withDate = Math.abs(Date.now() / 1000 - first) > DATED_SECONDS;
    const hasMiddle = areTimed && width > 480;
    ["start", hasMiddle ? "middle" : "", "end"].forEach((anchor, part) => {
      const place = {x: left + (part / 2) * (right - left), y: floor + 17, "text-anchor": anchor};
      if (anchor) {
        chart.append(svg("text", place, moment(first + (part / 2) * (last - first), withDate)));
      }
    });
  }
  show(parent, [chart]);
}
