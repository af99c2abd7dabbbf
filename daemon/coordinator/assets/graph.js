// The topology as a picture: a link's width is its weight, and its colour its state.

import {figure, show, svg} from "./view.js";

/**
 * @typedef {import("./api.js").Topology} Topology
 * @typedef {import("./api.js").Agent} Agent
 * @typedef {{x: number, y: number}} Place
 */

const MAX_ARRANGED_AGENTS = 300;
const MAX_DRAWN_LINKS = 5000;
const MAX_LABEL_CHARACTERS = 14;
const LETTER_WIDTH = 8;

/** @type {WeakMap<Topology, Place[]>} */
const layouts = new WeakMap();

/**
 * Each link once, as [i, j].
 * @param {Topology} topology
 */
export function linksOf({matrix}) {
  return matrix.flatMap((row, i) =>
    row.flatMap((weight, j) => (j > i && weight > 0 ? [[i, j]] : [])));
}

/**
 * Hops from one agent to each.
 * @param {number[][]} matrix
 * @param {number} from
 */
function hopsFrom(matrix, from) {
  const hops = matrix.map(() => -1);
  hops[from] = 0;
  const queue = [from];
  for (const i of queue) {
    matrix[i].forEach((weight, j) => {
      if (weight > 0 && hops[j] < 0) {
        hops[j] = hops[i] + 1;
        queue.push(j);
      }
    });
  }
  return hops;
}

/**
 * Stress majorisation (Gansner, Koren and North), from a circle: distances approach hop counts.
 * @param {number[][]} matrix
 */
function arrange(matrix) {
  const n = matrix.length;
  const places = matrix.map((_, i) => {
    const angle = (2 * Math.PI * i) / n;
    return {x: (n * Math.sin(angle)) / 6, y: (-n * Math.cos(angle)) / 6};
  });
  if (n < 3 || n > MAX_ARRANGED_AGENTS) {
    return places;
  }
  const hops = matrix.map((_, i) => hopsFrom(matrix, i));
  const isComplete = hops.every((row) => row.every((length) => length <= 1));
  for (let sweep = 0; sweep < 100 && !isComplete; sweep++) {
    places.forEach((place, i) => {
      let [x, y, total] = [0, 0, 0];
      places.forEach((other, j) => {
        const [dx, dy] = [place.x - other.x, place.y - other.y];
        const stretch = hops[i][j] / (Math.sqrt(dx * dx + dy * dy) || 1);
        const weight = i === j ? 0 : hops[i][j] ** -2;
        x += weight * (other.x + dx * stretch);
        y += weight * (other.y + dy * stretch);
        total += weight;
      });
      places[i] = {x: x / total, y: y / total};
    });
  }
  return level(places);
}

/**
 * Turns an elongated layout so that its long axis lies across the page.
 * @param {Place[]} places
 */
function level(places) {
  const mean = (/** @type {(place: Place) => number} */ term) =>
    places.reduce((sum, place) => sum + term(place), 0) / places.length;
  const [x0, y0] = [mean(({x}) => x), mean(({y}) => y)];
  const skew = mean(({x, y}) => 2 * (x - x0) * (y - y0));
  const excess = mean(({x, y}) => (x - x0) ** 2 - (y - y0) ** 2);
  const isRound = Math.hypot(skew, excess) < 0.05 * mean(({x}) => (x - x0) ** 2);
  const angle = isRound ? 0 : Math.atan2(skew, excess) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return places.map(({x, y}) => ({x: x * cos + y * sin, y: y * cos - x * sin}));
}

/**
 * @param {Topology} topology
 * @param {number} width
 * @param {number} height
 * @param {number} margin
 */
function fit(topology, width, height, margin) {
  const places = layouts.get(topology) || arrange(topology.matrix);
  layouts.set(topology, places);
  const [xs, ys] = [places.map(({x}) => x), places.map(({y}) => y)];
  const [x0, x1, y0, y1] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const fitX = (width - 3 * margin) / Math.max(x1 - x0, 1e-6);
  const fitY = (height - 2 * margin) / Math.max(y1 - y0, 1e-6);
  const [zoomX, zoomY] = [Math.min(fitX, 1.25 * fitY), Math.min(fitY, 1.5 * fitX)];
  return places.map(({x, y}) => ({
    x: width / 2 + zoomX * (x - (x0 + x1) / 2),
    y: height / 2 + zoomY * (y - (y0 + y1) / 2),
  }));
}

/**
 * The worse of what its two ends say.
 * @param {Agent} [a]
 * @param {Agent} [b]
 */
function linkState(a, b) {
  if (!a || !b) {
    return "";
  }
  const states = [[a, b], [b, a]].map(([from, to]) => {
    const peer = from.peers.find(({id}) => id === to.id);
    return peer ? peer.state : from.state === "down" ? "down" : "connecting";
  });
  return ["refused", "down", "connecting"].find((state) => states.includes(state)) || "up";
}

/**
 * @param {string} id
 * @param {Place} place
 * @param {number} radius
 * @param {string} state
 */
function drawNode(id, {x, y}, radius, state) {
  const node = svg("g", {class: `node ${state}`},
    svg("title", {}, `${id} ${state}`), svg("circle", {cx: x, cy: y, r: radius}));
  if (state === "down" || state === "refused") {
    const arm = radius / 3.5;
    const d = `M${x - arm},${y - arm}l${2 * arm},${2 * arm}m0,${-2 * arm}l${-2 * arm},${2 * arm}`;
    node.append(svg("path", {d}));
  }
  return node;
}

/**
 * An agent's name, on the side that faces away from the middle of the picture.
 * @param {string} id
 * @param {Place} place
 * @param {number} radius
 * @param {Place} middle
 */
function drawName(id, {x, y}, radius, middle) {
  const letters = [...id];
  const isLong = letters.length > MAX_LABEL_CHARACTERS;
  const name = isLong ? `${letters.slice(0, MAX_LABEL_CHARACTERS - 1).join("")}…` : id;
  const half = (LETTER_WIDTH * Math.min(letters.length, MAX_LABEL_CHARACTERS)) / 2;
  const [dx, dy] = [x - middle.x, y - middle.y];
  const outward = x + (half * dx) / (Math.hypot(dx, dy) || 1);
  return svg("text", {
    x: Math.max(half, Math.min(outward, 2 * middle.x - half)),
    y: y + 4 + (dy < 0 ? -1 : 1) * (radius + 9),
    "text-anchor": "middle",
  }, name);
}

/**
 * A link's weight, beside the link on the side that faces the middle, clear of the names. Where
 * links may cross, it sits on its own link, so that it cannot be taken for another's.
 * @param {number} weight
 * @param {Place} a
 * @param {Place} b
 * @param {Place} middle
 * @param {boolean} isSparse
 */
function drawWeight(weight, a, b, middle, isSparse) {
  const [x, y, length] = [(a.x + b.x) / 2, (a.y + b.y) / 2, Math.hypot(a.x - b.x, a.y - b.y)];
  const [acrossX, acrossY] = [(b.y - a.y) / length, (a.x - b.x) / length];
  const side = acrossX * (middle.x - x) + acrossY * (middle.y - y) < -1 ? -1 : 1;
  const shift = isSparse ? side : 0;
  const place = {x: x + 20 * shift * acrossX, y: y + 4 + 13 * shift * acrossY};
  return svg("text", {class: "weight", ...place, "text-anchor": "middle"}, weight.toFixed(2));
}

/**
 * @param {HTMLElement} parent
 * @param {Topology} topology
 * @param {number} height
 * @param {Agent[]} [agents] Without them, it draws a small preview with no states or labels.
 */
export function drawGraph(parent, topology, height, agents) {
  const width = parent.clientWidth;
  const ids = topology.agents;
  const byId = new Map((agents || []).map((agent) => [agent.id, agent]));
  const places = fit(topology, width, height, agents ? 36 : 14);
  const links = topology.links <= MAX_DRAWN_LINKS ? linksOf(topology) : [];
  const heaviest = Math.max(...links.map(([i, j]) => topology.matrix[i][j]));
  const radius = Math.max(3, Math.min(agents ? 12 : 8, height / 7 / Math.sqrt(ids.length)));
  const label = `${ids.length} agents and ${topology.links} links`;
  const picture = svg("svg", {width, height, role: "img", "aria-label": label});
  const middle = {x: width / 2, y: height / 2};
  const weights = [];
  for (const [i, j] of links) {
    const [a, b, weight] = [places[i], places[j], topology.matrix[i][j]];
    const state = linkState(byId.get(ids[i]), byId.get(ids[j]));
    const thickness = 0.8 + (Math.min(radius / 4, 60 / links.length) * weight) / heaviest;
    picture.append(svg("line",
      {class: `edge ${state}`, x1: a.x, y1: a.y, x2: b.x, y2: b.y, "stroke-width": thickness},
      svg("title", {}, `${ids[i]} – ${ids[j]}: ${figure(weight)} ${state}`)));
    if (agents && links.length <= 24 && Math.hypot(a.x - b.x, a.y - b.y) > 80) {
      weights.push(drawWeight(weight, a, b, middle, links.length <= ids.length));
    }
  }
  picture.append(...weights, ...ids.map((id, i) => {
    const agent = byId.get(id);
    const state = agent ? agent.state : "";
    const node = drawNode(id, places[i], radius, state);
    if (agent && (ids.length <= 40 || state !== "up")) {
      node.append(drawName(id, places[i], radius, middle));
    }
    return node;
  }));
  show(parent, [picture]);
}
