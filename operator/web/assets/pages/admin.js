// Everyone's workspaces, and the warm pools.

import { request } from "../api.js";
import { h, patch } from "../dom.js";
import { counted, time } from "../format.js";
import { phaseBadge } from "../page.js";
import { empty, table } from "../widgets.js";

/** @import { Workspace } from "../page.js" */
/** @typedef {{class: string, size: number, ready?: number}} Pool */

const REFRESH_MS = 5000;
const MAX_ROWS = 200;

/** @param {import("../page.js").Page} page */
export function admin(page) {
  /** @type {Workspace[]} */
  let all = [];
  const [counts, pools, list] = [h("div", { class: "figures" }), h("section", { class: "stack", "aria-label": "Warm pools" }), h("div", { class: "stack" })];
  const filter = h("input", { type: "search", "aria-label": "Filter", placeholder: "Filter by name, owner or state" });
  filter.addEventListener("input", showList);
  page.body.append(counts, pools, h("header", { class: "spread" }, h("h2", {}, "Workspaces"), filter), list);
  page.repeat(REFRESH_MS, async () => {
    const [everyones, warm] = await Promise.all([request("GET", "workspaces", { all: true }), request("GET", "pools")]);
    all = everyones.workspaces;
    const figure = (/** @type {string} */ label, /** @type {number} */ count) => h("div", { class: "card" }, h("strong", {}, count), h("small", {}, label));
    patch(counts, figure("In all", all.length), ["Running", "Sleeping", "Failed"].map((phase) => figure(phase, all.filter((workspace) => workspace.phase === phase).length)));
    const none = empty("No warm pools", "Set warmPool.size on a class, and its new workspaces need not wait for a pod.");
    patch(pools, h("h2", {}, "Warm pools"), warm.pools.length > 0 ? table(["Class", "Ready"], warm.pools.map(poolRow)) : none);
    showList();
  });

  function showList() {
    const wanted = filter.value.trim().toLowerCase();
    const matching = all.filter(({ name, owner, phase }) => `${name} ${owner} ${phase}`.toLowerCase().includes(wanted));
    const shown = matching.toSorted((left, right) => Number(Boolean(right.problem)) - Number(Boolean(left.problem))).slice(0, MAX_ROWS);
    const more = matching.length > MAX_ROWS && h("small", {}, `${counted(matching.length - MAX_ROWS, "more workspace")}: narrow the filter.`);
    patch(list, shown.length > 0 ? table(["Workspace", "Owner", "State", "Created"], shown.map(workspaceRow)) : empty("No workspaces", "None matches."), more);
  }
}

/** @param {Pool} pool */
function poolRow({ class: name, size, ready }) {
  const fullness = h("div", { class: "disk" }, h("progress", { max: size, value: ready ?? 0, "aria-label": name }), h("span", {}, `${ready ?? "?"} of ${size} ready`));
  return { key: name, cells: [h("strong", {}, name), fullness] };
}

/** @param {Workspace} workspace */
function workspaceRow(workspace) {
  const { name, owner, fork_of, machine, problem, pending_change, created_at } = workspace;
  const remarks = [fork_of && `Fork of ${fork_of}`, machine && `Machine ${machine.host ?? ""}`, problem, pending_change].filter(Boolean);
  return { key: name, cells: [[h("strong", {}, name), ...remarks.map((remark) => h("small", {}, remark))], owner ?? "Invited", phaseBadge(workspace), time(created_at)] };
}
