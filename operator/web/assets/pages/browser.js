// The workspace's browser, live, with the mouse and the keyboard.

import { h, patch } from "../dom.js";
import { action, ask, button, buttons, draw, empty, field, keyboard, notice } from "../widgets.js";

/** @import { Page } from "../page.js" */
/** @typedef {{session_id: string, url: string, dialog?: string, lost?: string}} Session */
/** @typedef {(input: Record<string, unknown>) => void} Send */

const NAMED_KEYS = /^(Enter|Tab|Escape|Backspace|Delete|Home|End|Page(Up|Down)|Arrow\w+)$/;
/** Moves and turns of the wheel come far faster than they are worth sending. */
const GATHER_MS = 60;

/** @param {Page} page */
export function browser(page) {
  /** @type {Session[]} */
  let sessions = [];
  let [chosen, wanted, stop] = ["", "", () => {}];
  /** @type {Send} */
  const send = (input) => page.input("browser_input", { session_id: chosen, ...input });
  const mayWork = page.can("browser_input");

  const [tabs, state, canvas] = [h("div", { class: "spread" }), h("div", { class: "stack" }), h("canvas", { role: "img", "aria-label": "The page" })];
  const url = h("input", { "aria-label": "Address", spellcheck: "false", autocapitalize: "off", readonly: !mayWork });
  const step = (/** @type {string} */ label, /** @type {string} */ verb) => mayWork && button(label, () => send({ action: { action: verb } }));
  const go = () => {
    send({ action: { action: "goto", url: withScheme(url.value) } });
    url.blur();
  };
  const frame = h("div", { class: "viewport" }, mayWork && takeOver(canvas, send), canvas);
  const hint = mayWork && h("small", {}, "What you type is not recorded, but the model can read the page afterwards. Shift+Tab leaves it.");
  const all = h("div", { class: "stack", hidden: true }, tabs, h("form", { class: "row", onsubmit: action(go) }, step("Back", "back"), step("Reload", "reload"), url), state, frame, hint);
  const none = h("div", { hidden: true }, empty("No page is open", "When a model opens one, it appears here."));
  page.body.append(all, none);

  const openPage = async () => {
    const given = await ask({ title: "Open a page", text: "Here, localhost is the workspace.", confirm: "Open", fields: field("Address", h("input", { name: "url", required: true })) });
    if (!given) return;
    wanted = /^session_id: (.*)/m.exec((await page.call("browser_session_open", { url: withScheme(given.url) })).text)?.[1] ?? "";
    show();
  };
  if (page.can("browser_session_open")) page.tools.append(button("Open a page", openPage, "primary"));
  page.watch("view_browser_sessions", {}, (result) => {
    sessions = result.sessions;
    show();
  });

  /** @param {string} id */
  function choose(id) {
    stop();
    [chosen, canvas.hidden] = [id, true];
    // The last picture stays while the page gives none.
    stop = page.watch("view_browser_page", { session_id: id }, (image) => draw(canvas, image).then(() => (canvas.hidden = false)), () => {});
    show();
  }

  function show() {
    [all.hidden, none.hidden] = [sessions.length === 0, sessions.length > 0];
    if (sessions.some(({ session_id }) => session_id === wanted)) {
      const id = wanted;
      wanted = "";
      return choose(id);
    }
    const session = sessions.find(({ session_id }) => session_id === chosen);
    if (!session) {
      chosen = "";
      return sessions.length > 0 ? choose(sessions[0].session_id) : stop();
    }
    const tab = (/** @type {Session} */ { session_id: id }) => h("button", { key: id, "aria-pressed": String(id === chosen), onclick: () => choose(id) }, id);
    const close = () => page.call("browser_session_close", { session_id: chosen }).then(() => {});
    patch(tabs, h("div", { class: "tabs" }, sessions.map(tab)), page.can("browser_session_close") && button("Close session", close, "small danger"));
    if (document.activeElement !== url) url.value = session.url;
    const answer = async () => {
      const isPrompt = session.dialog?.startsWith("prompt");
      const given = isPrompt ? await ask({ title: "Answer the page", confirm: "OK", fields: field("Answer", h("input", { name: "value" })) }) : {};
      if (given) send({ action: { action: "accept_dialog", ...given } });
    };
    patch(
      state,
      session.lost && notice(`${session.lost}. Reload opens it again.`, "bad"),
      session.dialog && h("div", { class: "notice busy spread" }, h("span", {}, `The page shows a dialog: ${session.dialog}`), mayWork && buttons(button("Accept", answer), step("Dismiss", "dismiss_dialog"))),
    );
  }
}

/** As an address bar would take it. @param {string} text */
const withScheme = (text) => (/^([a-z][a-z\d+.-]*:|localhost\b|\/)|^[^/]*:\d+(\/|$)/i.test(text.trim()) ? text.trim() : `https://${text.trim()}`);

/** Sends what is done on the picture, and returns the field that takes the keys. @param {HTMLCanvasElement} canvas @param {Send} send */
function takeOver(canvas, send) {
  const onKey = (/** @type {KeyboardEvent} */ { key, ctrlKey, metaKey, shiftKey }) => {
    const isCommand = (ctrlKey || metaKey) && /^[azy]$/.test(key);
    if (!isCommand && !NAMED_KEYS.test(key)) return false;
    send({ key: [(ctrlKey || metaKey) && "Control", shiftKey && "Shift", key].filter(Boolean).join("+") });
    return true;
  };
  // A key press, where there is such a key, since a page may listen for that alone.
  const sink = keyboard("Browser input", onKey, (text) => send(/^[!-~]$/.test(text) ? { key: text } : { text }));
  const at = (/** @type {MouseEvent} */ event) => {
    const scale = canvas.width / canvas.clientWidth;
    return { x: Math.round(event.offsetX * scale), y: Math.round(event.offsetY * scale) };
  };
  /** @type {{type: string, deltaX?: number, deltaY?: number} | undefined} */
  let gathered;
  const flush = () => {
    if (gathered) send({ mouse: gathered });
    gathered = undefined;
  };
  const gather = (/** @type {{type: string} & Record<string, unknown>} */ mouse) => {
    if (!gathered) setTimeout(flush, GATHER_MS);
    gathered = mouse;
  };
  const press = (/** @type {string} */ type) => (/** @type {MouseEvent} */ event) => {
    if (event.button !== 0) return;
    event.preventDefault();
    sink.focus({ preventScroll: true });
    flush();
    send({ mouse: { type, ...at(event), button: "left", clickCount: Math.min(event.detail || 1, 3) } });
  };
  canvas.addEventListener("mousedown", press("mousePressed"));
  canvas.addEventListener("mouseup", press("mouseReleased"));
  // Until the person has taken over, a pointer that merely passes must not disturb the model's work.
  const isTakenOver = () => document.activeElement === sink;
  canvas.addEventListener("mousemove", (event) => isTakenOver() && gather({ type: "mouseMoved", ...at(event), button: event.buttons & 1 ? "left" : undefined }));
  canvas.addEventListener("wheel", (event) => {
    if (!isTakenOver()) return;
    event.preventDefault();
    gather({ type: "mouseWheel", ...at(event), deltaX: event.deltaX + (gathered?.deltaX ?? 0), deltaY: event.deltaY + (gathered?.deltaY ?? 0) });
  }, { passive: false });
  return sink;
}
