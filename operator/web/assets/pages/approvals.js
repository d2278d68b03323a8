// Rollouts and change sets that wait for a person, with their diffs.

import { request } from "../api.js";
import { diff } from "../diff.js";
import { h, patch } from "../dom.js";
import { time } from "../format.js";
import { isTrusted } from "../page.js";
import { badge, button, buttons, empty, notice } from "../widgets.js";

/** @import { Page } from "../page.js" */
/** @typedef {{rollout_id: string, target: string, phase: string, message: string, diff: string, warnings?: string[], requester: string, workspace: string, created_at: string, may_decide: boolean}} Rollout */

/** Each look is a request to the cluster. */
const ROLLOUTS_MS = 15_000;

/** @param {Page} page */
export function approvals(page) {
  if (page.has("rollouts")) {
    page.repeat(ROLLOUTS_MS, async () => {
      const { rollouts } = await request("GET", "approvals");
      patch(page.top, h("h2", {}, "Rollouts"), rollouts.length > 0 ? rollouts.map(rolloutCard) : empty("No rollouts", "Those that you ask for, or may approve, appear here."));
    });
  }
  if (page.workspace && isTrusted(page.workspace) && page.can("view_change_sets")) showChangeSets(page);
}

/** @param {Rollout} rollout */
function rolloutCard({ rollout_id, target, phase, message, warnings = [], requester, workspace, created_at, may_decide, ...rollout }) {
  const isWaiting = phase === "AwaitingApproval";
  const decides = isWaiting && may_decide;
  const state = isWaiting ? badge("Waits for approval", "busy") : badge(phase, phase === "Succeeded" ? "good" : phase === "Failed" ? "bad" : "plain");
  return h(
    "article",
    { key: rollout_id, class: "card stack" },
    h("header", { class: "spread" }, h("div", {}, h("h3", {}, `Rollout to ${target}`), h("small", {}, `${requester}, in ${workspace} · `, time(created_at))), state),
    rollout.diff && diff(rollout.diff),
    warnings.map((warning) => notice(warning, "busy")),
    h(
      "div",
      { class: "spread" },
      h("small", {}, decides ? "To decide, you sign in afresh." : message),
      h("a", { class: decides ? "button primary" : "button", href: `/ui/approvals/${encodeURIComponent(rollout_id)}` }, decides ? "Approve or decline" : "Details"),
    ),
  );
}

/** @param {Page} page */
function showChangeSets(page) {
  /** @type {{change_set_id: string, time: string}[]} */
  let pending = [];
  /** @type {Map<string, {text?: string, failure?: string}>} */
  const diffs = new Map();
  let stop = () => {};
  page.watch("view_change_sets", {}, (result) => {
    pending = result.change_sets;
    show();
  });

  function show() {
    patch(page.body, h("h2", {}, "Changes to files"), pending.length > 0 ? pending.map(card) : empty("No changes wait", "Those that a model prepares with prepare_changes appear here."));
    // A view and not an action, so that a diff which arrives by itself does not keep the workspace awake.
    const change_set_id = pending.find((set) => !diffs.has(set.change_set_id))?.change_set_id;
    const keep = (/** @type {{text?: string, failure?: string}} */ loaded) => {
      diffs.set(change_set_id ?? "", loaded);
      show();
    };
    stop();
    if (change_set_id) stop = page.watch("view_change_set", { change_set_id }, keep, (failure) => keep({ failure }));
  }

  /** @param {{change_set_id: string, time: string}} set */
  function card({ change_set_id, time: prepared }) {
    const { text, failure } = diffs.get(change_set_id) ?? {};
    const decide = (/** @type {string} */ tool, /** @type {string} */ done) => () => page.call(tool, { change_set_id }).then(() => done);
    const controls = buttons(
      page.can("discard_changes") && button("Discard", decide("discard_changes", "Discarded."), "danger"),
      text && page.can("apply_changes") && button("Apply", decide("apply_changes", "Applied. Tell the chat to go on."), "primary"),
    );
    const head = h("header", { class: "spread" }, h("div", {}, h("h3", {}, change_set_id), h("small", {}, time(prepared))), controls);
    return h("article", { key: change_set_id, class: "card stack" }, head, text && diff(text), failure && notice(failure, "bad"));
  }
}
