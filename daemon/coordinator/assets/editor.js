// The weights editor. The coordinator judges every draft in a dry run before it can be applied.

import {messageOf, putTopology} from "./api.js";
import {drawGraph, linksOf} from "./graph.js";
import {byId, control, figure, html, show, showText} from "./view.js";

/** @typedef {import("./api.js").Topology} Topology */

const TYPING_PAUSE_MS = 350;
const MAX_AGENTS_AS_MATRIX = 100;

/**
 * Label, value, and 1 if more is better, -1 if less is, or else 0.
 * @type {[string, (topology: Topology) => ?number, number][]}
 */
const FIGURES = [
  ["Spectral gap", (topology) => topology.spectral_gap, 1],
  ["Rounds to agree", (topology) => topology.rounds_to_agree, -1],
  ["Links", (topology) => topology.links, 0],
  ["Agents that cut the graph", (topology) => topology.cut_agents.length, -1],
];

/**
 * @param {Topology} topology
 * @param {string} preset
 * @param {string} rule
 */
function draftText(topology, preset, rule) {
  const ids = topology.agents;
  const lines = (/** @type {unknown[][]} */ rows) =>
    rows.map((row) => `    [${row.map((item) => JSON.stringify(item)).join(", ")}]`).join(",\n");
  if (preset === "matrix") {
    const rows = topology.matrix.map((row) => row.map((weight) => Number(weight.toFixed(12))));
    return `{\n  "agents": ${JSON.stringify(ids)},\n  "matrix": [\n${lines(rows)}\n  ]\n}`;
  }
  if (preset === "edges") {
    const edges = linksOf(topology).map(([i, j]) => [ids[i], ids[j]]);
    return `{\n  "weights": "${rule}",\n  "edges": [\n${lines(edges)}\n  ]\n}`;
  }
  return JSON.stringify({graph: preset, weights: rule}, null, 2);
}

export class Editor {
  /** @param {Topology} inForce */
  constructor(inForce) {
    this.inForce = inForce;
    /** @type {?Topology} */
    this.preview = null;
    this.baseVersion = inForce.version;
    this.isEdited = false;
    this.edits = 0; // tells an answer about an older draft from one about this
    this.timer = 0;
    control("preset").value = inForce.agents.length <= MAX_AGENTS_AS_MATRIX ? "matrix" : "edges";
    for (const id of ["preset", "rule"]) {
      control(id).addEventListener("change", () => {
        this.restart();
        this.onEdit();
      });
    }
    control("draft").addEventListener("input", () => this.onEdit());
    byId("editor").addEventListener("submit", (event) => {
      event.preventDefault();
      this.apply();
    });
    this.restart();
  }

  /**
   * An edit under way keeps its base, so applying it cannot undo someone else's change.
   * @param {Topology} inForce
   */
  setInForce(inForce) {
    this.inForce = inForce;
    if (!this.isEdited) {
      this.restart();
    }
  }

  restart() {
    const preset = control("preset").value;
    control("rule").disabled = preset === "matrix";
    control("draft").value = draftText(this.inForce, preset, control("rule").value);
    this.baseVersion = this.inForce.version;
    this.draw();
  }

  onEdit() {
    const edit = ++this.edits;
    this.isEdited = true;
    this.report("quiet", "Checking…", false);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.check(edit), TYPING_PAUSE_MS);
  }

  /** @param {number} edit */
  async check(edit) {
    try {
      const preview = await putTopology(control("draft").value, this.baseVersion, true);
      if (edit === this.edits) {
        this.preview = preview;
        this.report("quiet", "Valid, and not applied yet.", true);
      }
    } catch (error) {
      if (edit === this.edits) {
        this.preview = null;
        this.report("bad", `Rejected: ${messageOf(error)}.`, false);
      }
    }
  }

  async apply() {
    const edit = ++this.edits;
    this.report("quiet", "Applying…", false);
    try {
      this.inForce = await putTopology(control("draft").value, this.baseVersion, false);
      this.baseVersion = this.inForce.version;
      this.isEdited = edit !== this.edits;
      this.preview = null;
      this.report("good", `Applied as topology ${this.inForce.version}.`, false);
    } catch (error) {
      this.report("bad", `Not applied: ${messageOf(error)}.`, true);
    }
  }

  /**
   * @param {string} tone
   * @param {string} text
   * @param {boolean} canApply
   */
  report(tone, text, canApply) {
    byId("outcome").className = tone;
    showText("outcome", text);
    control("apply").disabled = !canApply;
    this.draw();
  }

  draw() {
    drawGraph(byId("draft-graph"), this.preview || this.inForce, 170);
    show(byId("comparison"), FIGURES.map(([label, valueOf, direction]) => {
      const before = valueOf(this.inForce);
      const after = this.preview && valueOf(this.preview);
      const isSame = after === null || figure(after) === figure(before);
      const gain = isSame ? 0 : direction * (Number(after) - Number(before));
      const tone = gain > 0 ? "good" : gain < 0 ? "bad" : "";
      return html("tr", {}, html("th", {scope: "row"}, label),
        html("td", {class: "number"}, figure(before)),
        html("td", {class: `number ${tone}`}, figure(after)));
    }));
  }
}
