// The editor for AGENTS.md, with a preview and the project's history.

import { request } from "../api.js";
import { h, patch } from "../dom.js";
import { refuseMasked, time } from "../format.js";
import { withProject } from "../projects.js";
import { ask, badge, button, form, messageOf, notice, table } from "../widgets.js";

/** @import { Page } from "../page.js" */
/** @typedef {string | {tag: any, href?: string, children: Markdown[]}} Markdown */
/** @typedef {{hash: string, message: string, modified_by: string, created_at: string}} Commit */

const PREVIEW_PAUSE_MS = 300;
const TAGS = /^(div|span|p|h[1-6]|blockquote|pre|code|ul|ol|li|table|tr|td|em|strong|del|a|br|hr)$/;

/** @param {Markdown} node @returns {HTMLElement | string} */
function render(node) {
  if (typeof node === "string") return node;
  const link = /^https?:\/\//.test(node.href ?? "") ? { href: node.href, target: "_blank", rel: "noopener noreferrer" } : {};
  return h(TAGS.test(node.tag) ? node.tag : "span", link, node.children.map(render));
}

/** With numbers, the file's lines can be told from the tool's own remarks. @param {string} numbered */
const withoutNumbers = (numbered) => (/^1\|/.test(numbered) ? numbered.split("\n").map((line) => line.replace(/^\d+\|/, "")).join("\n") : "");

/** @param {Page} page */
export function guide(page) {
  withProject(page, (project_id, may) => {
    showEditor(page, project_id, may("write_agent"));
    showHistory(page, project_id, may("revert_project"));
  });
}

/** @param {Page} page @param {string} project_id @param {boolean} mayWrite */
function showEditor(page, project_id, mayWrite) {
  const editor = h("textarea", { class: "editor", "aria-label": "AGENTS.md", spellcheck: "false", readonly: true, placeholder: "# How to work on this project" });
  const [preview, state] = [h("div", { class: "card markdown", role: "region", "aria-label": "Preview", tabindex: 0 }), h("span", { role: "status" })];
  // A draft outlasts going to another page, and signing in again.
  const draftKey = JSON.stringify(["draft", page.name, project_id]);
  /** The text that the edit began from. @type {string | undefined} */
  let base;
  let [latest, timer, previews] = ["", 0, 0];

  const showPreview = async () => {
    const own = ++previews;
    const shown = await request("POST", "console/markdown", {}, { text: editor.value }).then(
      ({ tree, complete }) => [render(tree), !complete && notice("The rest is too long to preview.", "busy")],
      (error) => notice(messageOf(error), "bad"),
    );
    if (own === previews) patch(preview, shown);
  };
  const changed = () => {
    const isEdited = editor.value !== base;
    if (isEdited) sessionStorage.setItem(draftKey, JSON.stringify([base, editor.value]));
    else sessionStorage.removeItem(draftKey);
    patch(state, isEdited && (latest === base ? badge("Not saved", "busy") : badge("Changed by someone else meanwhile", "bad")));
    clearTimeout(timer);
    timer = setTimeout(showPreview, PREVIEW_PAUSE_MS);
  };
  const take = () => {
    editor.value = latest;
    base = editor.value;
    changed();
  };
  const save = async (/** @type {Record<string, string>} */ { comment }) => {
    const content = editor.value;
    refuseMasked(content);
    const present = withoutNumbers((await page.call("read_agent", { project_id, lineNumbers: true })).text);
    const question = { title: "Overwrite the other change?", text: "AGENTS.md has changed since you began. History keeps that version.", confirm: "Overwrite", isDanger: true };
    if (base === undefined || (present !== base && !(await ask(question)))) return;
    await page.call("write_agent", { project_id, content: content || "\n", comment });
    base = latest = content;
    changed();
    return "Saved.";
  };

  editor.addEventListener("input", changed);
  const comment = h("input", { name: "comment", "aria-label": "What changed", placeholder: "What changed (optional)" });
  const saving = form("row", save, comment, state, button("Discard", take), h("button", { class: "primary" }, "Save"));
  editor.addEventListener("keydown", (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey) || !mayWrite) return;
    event.preventDefault();
    saving.requestSubmit();
  });
  page.body.append(h("div", { class: "halves" }, editor, preview), mayWrite ? saving : "");
  page.watch("read_agent", { project_id, lineNumbers: true }, ({ text }) => {
    latest = withoutNumbers(text);
    editor.readOnly = !mayWrite;
    const draft = base === undefined && sessionStorage.getItem(draftKey);
    if (draft) [base, editor.value] = JSON.parse(draft);
    if (base === undefined || editor.value === base) take();
    else changed();
  });
}

/** @param {Page} page @param {string} project_id @param {boolean} mayRevert */
function showHistory(page, project_id, mayRevert) {
  const history = h("section", { class: "stack", "aria-label": "History" });
  page.body.append(history);
  /** @param {Commit} commit @param {number} later */
  const row = ({ hash, message, modified_by, created_at }, later) => {
    const revert = async () => {
      const text = "AGENTS.md, the tasks and the memory go back to how they were then. The later history is dropped for good.";
      if (!(await ask({ title: "Revert to this change?", text, confirm: "Revert", isDanger: true }))) return;
      await page.call("revert_project", { project_id, hash });
      return "Reverted.";
    };
    return { key: hash, cells: [message, modified_by, time(created_at), later === 0 ? badge("Latest") : mayRevert && button("Revert to this", revert, "quiet danger")] };
  };
  page.watch("list_project_logs", { project_id }, (/** @type {{logs: Commit[]}} */ { logs }) => {
    patch(history, logs.length > 0 && [h("h2", {}, "History"), table(["Change", "By", "When", ""], logs.toReversed().map(row))]);
  });
}
