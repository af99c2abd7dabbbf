// One series over time, on a linear or a logarithmic scale.

import {figure, moment, show, svg} from "./view.js";

/**
 * @typedef {{time: number, value: ?number}} Sample
 * @typedef {{label: string, height: number, log: boolean, threshold?: number}} Options
 * @typedef {{ticks: number[], share: (value: number) => number}} Scale
 */

const MARGIN = {top: 12, right: 10, bottom: 26, left: 46};
const LEAST_DECADE = -12;
const GAP_SECONDS = 5;

/**
 * Zero, which exact agents reach, lies on the bottom line.
 * @param {number[]} values
 */
function logScale(values) {
  const decades = values.filter((value) => value > 0).map(Math.log10);
  const top = decades.length > 0 ? Math.floor(Math.max(...decades, LEAST_DECADE)) + 1 : 0;
  const least = Math.min(top - 3, Math.max(LEAST_DECADE, Math.floor(Math.min(...decades))));
  const stride = Math.ceil((top - least) / 4);
  const steps = Math.ceil((top - least) / stride);
  const bottom = top - steps * stride;
  return {
    ticks: Array.from({length: steps + 1}, (_, i) => Number(`1e${bottom + i * stride}`)),
    share: (/** @type {number} */ value) =>
      Math.max(0, (Math.log10(value) - bottom) / (top - bottom)),
  };
}

/** @param {number[]} values */
function linearScale(values) {
  const half = (Math.max(0, ...values) || 1) / 2;
  const unit = 10 ** Math.floor(Math.log10(half));
  const step = unit * ([1, 1.5, 2, 3, 5].find((factor) => factor * unit >= half) || 10);
  return {ticks: [0, step, 2 * step], share: (/** @type {number} */ value) => value / (2 * step)};
}

/**
 * Stretches with a value and no gap in time.
 * @param {Sample[]} samples
 */
function runsOf(samples) {
  /** @type {{time: number, value: number}[][]} */
  const runs = [];
  let previous = -Infinity;
  for (const {time, value} of samples) {
    if (value !== null) {
      if (time - previous > GAP_SECONDS) {
        runs.push([]);
      }
      runs[runs.length - 1].push({time, value});
      previous = time;
    }
  }
  return runs;
}

/**
 * @param {HTMLElement} parent
 * @param {Sample[]} samples
 * @param {Options} options
 */
export function drawChart(parent, samples, {label, height, log, threshold}) {
  const width = parent.clientWidth;
  const [left, right, floor] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
  const runs = runsOf(samples);
  const values = runs.flat().map((sample) => sample.value);
  const scale = (log ? logScale : linearScale)(threshold ? [...values, threshold] : values);
  const end = samples.length > 0 ? samples[samples.length - 1].time : Date.now() / 1000;
  const span = Math.max(10, samples.length > 0 ? end - samples[0].time : 0);
  const x = (/** @type {number} */ time) => right - ((end - time) / span) * (right - left);
  const y = (/** @type {number} */ value) => floor - scale.share(value) * (floor - MARGIN.top);

  const chart = svg("svg", {width, height, role: "img", "aria-label": label});
  for (const tick of scale.ticks) {
    chart.append(
      svg("line", {class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick)}),
      svg("text", {x: left - 8, y: y(tick) + 4, "text-anchor": "end"}, figure(tick)));
  }
  ["start", "middle", "end"].forEach((anchor, i) => {
    const time = end - span * (1 - i / 2);
    const text = moment(time, false);
    chart.append(svg("text", {x: x(time), y: floor + 17, "text-anchor": anchor}, text));
  });
  for (const run of runs) {
    const last = run[run.length - 1];
    const line = run.map(({time, value}) => `${x(time)},${y(value)}`).join(" ");
    const outline = `${x(run[0].time)},${floor} ${line} ${x(last.time)},${floor}`;
    chart.append(
      svg("polygon", {class: "area", points: outline}),
      svg("polyline", {class: "series", points: line}),
      svg("circle", {class: "last", cx: x(last.time), cy: y(last.value), r: 3}));
  }
  if (threshold) {
    const level = y(threshold);
    chart.append(
      svg("line", {class: "threshold", x1: left, x2: right, y1: level, y2: level}),
      svg("text", {class: "note", x: right, y: level - 6, "text-anchor": "end"}, "tolerance"));
  }
  if (values.every((value) => value === 0)) {
    const text = values.length > 0 ? "zero throughout" : "nothing to show yet";
    const place = {x: (left + right) / 2, y: floor / 2 + 8, "text-anchor": "middle"};
    chart.append(svg("text", {class: "note", ...place}, text));
  }
  show(parent, [chart]);
}
