// Terminals and processes, live, with the keyboard.

import { h, patch } from "../dom.js";
import { screenRows } from "../screen.js";
import { ask, badge, button, buttons, empty, form, keyboard } from "../widgets.js";

/** @import { Page } from "../page.js" */
/** @typedef {{id: string, session_id?: string, name?: string, command: string, cwd: string, running: boolean, exit_code?: number, stdin_enabled?: boolean, note?: string}} Job */

const NAMED_KEYS = /^(Enter|Tab|Escape|Backspace|Delete|Insert|Home|End|Page(Up|Down)|Arrow\w+|F([1-9]|10))$/;
/** For a phone's keyboard, which lacks them. */
const EXTRA_KEYS = ["Esc", "Tab", "Ctrl-C", "Ctrl-D", "Up", "Down"];
const ROWS = 30;
/** The width of a cell of the screen's font, and the room around the cells, in pixels. */
const [CELL_WIDTH, PADDING] = [7.9, 32];
const LIST_WIDTH = 256;
const NEAR_END_PIXELS = 40;

/** @param {number} pixels */
const sizeFor = (pixels) => ({ rows: ROWS, cols: Math.max(20, Math.min(500, Math.floor((pixels - PADDING) / CELL_WIDTH))) });

/** @param {Job} job */
const state = ({ running, exit_code }) => (running ? badge("Running", "good") : badge(`Exit ${exit_code}`, exit_code ? "bad" : "plain"));

/** @param {Page} page */
export function terminals(page) {
  const [list, bar, pane] = [h("div", { class: "choices" }), h("header", { class: "spread" }), h("div", { class: "stack" })];
  const both = h("div", { class: "split", hidden: true }, list, h("section", { class: "stack" }, bar, pane));
  const none = h("div", { hidden: true }, empty("Nothing is running", "Terminals, and commands that outlast their call, appear here."));
  page.body.append(both, none);
  /** @type {Job[]} */
  let jobs = [];
  let [chosen, wantedName, showsHistory, stop] = ["", "", false, () => {}];

  const openTerminal = async () => {
    const width = pane.clientWidth || page.body.clientWidth - (innerWidth > 1000 ? LIST_WIDTH : 0);
    wantedName = (await page.call("terminal_open", sizeFor(width))).session_id;
    show();
  };
  if (page.can("terminal_open")) page.tools.append(button("New terminal", openTerminal, "primary"));
  page.watch("view_jobs", {}, (result) => {
    jobs = result.jobs;
    show();
  });

  /** @param {Job} job @param {boolean} [withHistory] */
  function choose(job, withHistory = false) {
    stop();
    [chosen, showsHistory] = [job.id, withHistory];
    stop = job.session_id && !withHistory ? showScreen(page, job, pane) : showOutput(page, job, pane);
    show();
  }

  function show() {
    [both.hidden, none.hidden] = [jobs.length === 0, jobs.length > 0];
    const opened = jobs.find((job) => job.session_id === wantedName);
    if (opened) {
      wantedName = "";
      choose(opened);
      return pane.querySelector("textarea")?.focus();
    }
    const job = jobs.find(({ id }) => id === chosen);
    if (!job) return jobs.length > 0 ? choose(jobs.find(({ running }) => running) ?? jobs[0]) : stop();
    const choice = (/** @type {Job} */ other) =>
      h("button", { key: other.id, "aria-pressed": String(other === job), onclick: () => choose(other) }, h("code", {}, other.name ?? other.command), h("small", {}, other.session_id ? "Terminal" : "Process"), state(other));
    patch(list, jobs.map(choice));
    patch(bar, h("div", {}, h("code", { class: "subject" }, job.command), h("small", {}, job.note ?? job.cwd)), controls(job));
    pane.classList.toggle("ended-job", !job.running);
  }

  /** @param {Job} job */
  function controls(job) {
    const { session_id, running } = job;
    const end = async () => {
      if (!(await ask({ title: "End it?", text: `This ends ${job.command}, and all that it started.`, confirm: "End", isDanger: true }))) return;
      await (session_id ? page.call("terminal_close", { session_id }) : page.call("stop_process", { process_id: job.id }));
    };
    const fit = () => page.call("terminal_resize", { session_id, ...sizeFor(pane.clientWidth) });
    return buttons(
      session_id && h("button", { class: "small", "aria-pressed": String(showsHistory), onclick: () => choose(job, !showsHistory) }, "Earlier output"),
      session_id && running && page.can("terminal_resize") && button("Fit", fit, "small"),
      running && page.can(session_id ? "terminal_close" : "stop_process") && button("End", end, "small danger"),
    );
  }
}

/** @param {Page} page @param {Job} job @param {HTMLElement} pane */
function showScreen(page, job, pane) {
  const rows = h("div", { class: "rows-of-text" });
  const screen = h("div", { class: "screen" }, rows);
  pane.replaceChildren(screen);
  let marksPaste = false;
  if (page.can("terminal_write")) {
    const send = (/** @type {Record<string, unknown>} */ typed) => page.input("terminal_write", { session_id: job.session_id, ...typed });
    const onKey = (/** @type {KeyboardEvent} */ event) => {
      const key = keyName(event);
      if (key) send({ keys: [key] });
      return Boolean(key);
    };
    const onText = (/** @type {string} */ text, /** @type {boolean} */ isPasted) => {
      // Without its escapes, pasted text cannot end the paste early and so run.
      const data = text.replaceAll("\x1b", "").replace(/\r?\n/g, "\r");
      send({ data: isPasted && marksPaste ? `\x1b[200~${data}\x1b[201~` : data });
    };
    const sink = keyboard("Terminal input", onKey, onText);
    screen.prepend(sink);
    screen.onclick = () => getSelection()?.isCollapsed && sink.focus({ preventScroll: true });
    const extra = EXTRA_KEYS.map((key) => h("button", { class: "small", onclick: () => send({ keys: [key] }) }, key));
    pane.prepend(h("div", { class: "spread typing" }, h("small", {}, "Click the screen to type. Shift+Tab leaves it."), buttons(extra)));
  }
  return page.watch("view_screen", { id: job.id }, (result) => {
    marksPaste = result.bracketed_paste;
    patch(rows, screenRows(result.rows));
  }, () => {});
}

/** The key as terminal_write names it, unless it types text or is the browser's. @param {KeyboardEvent} event */
function keyName({ key, ctrlKey, altKey, metaKey, shiftKey }) {
  if (metaKey || (ctrlKey && shiftKey)) return undefined;
  if (ctrlKey && /^([a-z@[\\\]^_ ]|Arrow\w+)$/i.test(key)) return `Ctrl-${key.replace(/^Arrow/, "").replace(" ", "Space")}`;
  if (altKey && /^([a-z.]|Backspace)$/.test(key)) return `Alt-${key}`;
  return NAMED_KEYS.test(key) ? key : undefined;
}

/** @param {Page} page @param {Job} job @param {HTMLElement} pane */
function showOutput(page, job, pane) {
  const output = h("pre", { class: "screen output", tabindex: 0, "aria-label": "Output" });
  pane.replaceChildren(output);
  if (job.stdin_enabled && page.can("send_process_input")) {
    const send = (/** @type {Record<string, unknown>} */ sent) => page.call("send_process_input", { process_id: job.id, ...sent }).then(() => {});
    const line = h("input", { name: "data", "aria-label": "A line of input", placeholder: "A line of input" });
    pane.append(form("row typing", send, line, h("button", {}, "Send"), button("End input", () => send({ close_stdin: true }))));
  }
  return page.watch("view_output", { id: job.id }, ({ stdout, stderr }) => {
    const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < NEAR_END_PIXELS;
    patch(output, h("span", {}, stdout), h("span", { class: "stderr" }, stderr));
    if (isAtEnd) output.scrollTop = output.scrollHeight;
  }, () => {});
}
