// Taking, restoring, forking and deleting snapshots.

import { withQuery } from "../api.js";
import { h, patch } from "../dom.js";
import { baseName, counted, size, time } from "../format.js";
import { ask, badge, button, buttons, empty, field, messageOf, notice, table } from "../widgets.js";

/** @typedef {{snapshot_id: string, kind: string, name?: string, created_at: string, ready?: boolean, problem?: string, keep_until?: string, project?: string, files?: number, size_bytes?: number}} Snapshot */

const READY_CHECK_MS = 3000;
const nameField = () => field("Name (optional)", h("input", { name: "name", maxlength: 81 }));

/** @param {import("../page.js").Page} page */
export function snapshots(page) {
  const isOwner = !page.workspace?.shared_by;
  const volumes = h("section", { class: "stack", "aria-label": "Whole workspace" });
  let isSettled = true;
  if (page.has("volumes") && !page.workspace?.machine) {
    page.top.append(volumes);
    loadVolumes();
    page.repeat(READY_CHECK_MS, async () => (isSettled ? undefined : loadVolumes()));
  }
  page.watch("view_snapshots", {}, ({ snapshots: all, open }) => {
    const about = `One project's files, without .git and what it ignores. A new one is of ${baseName(open)}, which is open.`;
    patch(page.body, h("section", { class: "stack", "aria-label": "Project files" }, heading("Project files", about, take("files")), list(all)));
  });

  async function loadVolumes() {
    const canFork = isOwner && page.can("workspace_fork");
    const head = heading("Whole workspace", "The home folder, with every project, its notes and what is installed there.", [canFork && button("Fork now", () => fork(undefined)), take("volume")]);
    try {
      /** @type {Snapshot[]} */
      const all = (await page.call("list_snapshots", { kind: "volume" })).snapshots;
      isSettled = all.every(({ ready, problem }) => ready || problem);
      patch(volumes, head, list(all));
    } catch (error) {
      isSettled = true;
      patch(volumes, head, notice(messageOf(error), "bad"));
    }
  }

  /** @param {string} tool @param {string} kind @param {Record<string, unknown>} parameters */
  async function change(tool, kind, parameters) {
    const result = await page.call(tool, { kind, ...parameters });
    if (kind === "volume") await loadVolumes();
    return result;
  }

  /** @param {string} kind */
  function take(kind) {
    const work = async () => {
      const given = await ask({ title: "Take a snapshot", confirm: "Take", fields: nameField() });
      if (given) await change("create_snapshot", kind, given);
    };
    return page.can("create_snapshot") && button("Take a snapshot", work, "primary");
  }

  /** @param {string | undefined} snapshot_id */
  async function fork(snapshot_id) {
    const given = await ask({ title: "Fork this workspace", text: "You get a second workspace with a copy of the files. Processes are not copied.", confirm: "Fork", fields: nameField() });
    if (given) page.go(withQuery("/ui", { workspace: (await page.call("workspace_fork", { snapshot_id, ...given })).name }));
  }

  /** @param {Snapshot[]} all */
  function list(all) {
    return all.length > 0 ? table(["Snapshot", "Taken", "Holds", ""], all.map(row)) : empty("No snapshots", "Take one before a risky change.");
  }

  /** @param {Snapshot} snapshot */
  function row({ snapshot_id, kind, name, created_at, ready, problem, keep_until, project, files, size_bytes }) {
    const label = name ?? snapshot_id;
    const restore = async () => {
      const effect = kind === "volume" ? "The home folder is replaced, and all processes end." : "The project's files are put back, and newer ones deleted.";
      if (!(await ask({ title: `Restore ${label}?`, text: `${effect} The present state is kept, and will be listed here.`, confirm: "Restore", isDanger: true }))) return;
      return (await change("restore_snapshot", kind, { snapshot_id })).finished === false ? "The restore goes on. Workspaces shows when it is over." : "Restored.";
    };
    const remove = async () => {
      if (await ask({ title: `Delete ${label}?`, text: "The present files are not touched.", confirm: "Delete", isDanger: true })) await change("delete_snapshot", kind, { snapshot_id });
    };
    const holds = kind === "files" ? `${baseName(project ?? "")}: ${counted(files ?? 0, "file")}, ${size(size_bytes ?? 0)}` : problem ? badge(problem, "bad") : ready ? "The home folder" : badge("Being taken", "busy");
    const actions = isOwner && buttons(
      ready !== false && page.can("restore_snapshot") && button("Restore", restore, "quiet", label),
      ready && page.can("workspace_fork") && button("Fork", () => fork(snapshot_id), "quiet", label),
      page.can("delete_snapshot") && button("Delete", remove, "quiet danger", label),
    );
    return { key: snapshot_id, cells: [[h("strong", {}, label), keep_until && h("small", {}, "Kept until ", time(keep_until))], time(created_at), holds, actions] };
  }
}

/** @param {string} title @param {string} about @param {import("../dom.js").Child} controls */
const heading = (title, about, controls) => h("header", { class: "spread" }, h("div", {}, h("h2", {}, title), h("small", {}, about)), buttons(controls));
