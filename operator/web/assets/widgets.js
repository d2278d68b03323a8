// The controls that several pages use.

import { byId, h } from "./dom.js";
import { decode } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "busy" | "bad" | "plain"} Tone */

const TOAST_MS = 5000;
const MAX_TOASTS = 3;

/** A bad one stays until it is dismissed. @param {string} message @param {Tone} [tone] */
export function toast(message, tone = "good") {
  const all = byId("toasts");
  const dismiss = h("button", { class: "quiet", "aria-label": "Dismiss", onclick: () => shown.remove() }, "×");
  const shown = h("div", { class: `toast ${tone}`, role: tone === "bad" ? "alert" : "status" }, h("span", {}, message), dismiss);
  all.append(shown);
  if (all.children.length > MAX_TOASTS) all.firstElementChild?.remove();
  if (tone !== "bad") setTimeout(() => shown.remove(), TOAST_MS);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * A handler that runs `work` once at a time, and shows its error, or the text that it returns.
 * @param {(target: any) => unknown} work
 */
export function action(work) {
  return async (/** @type {Event} */ event) => {
    event.preventDefault();
    const target = /** @type {Element} */ (event.currentTarget);
    if (target.hasAttribute("aria-busy")) return;
    target.setAttribute("aria-busy", "true");
    try {
      const outcome = await work(target);
      if (typeof outcome === "string" && outcome) toast(outcome);
    } catch (error) {
      toast(messageOf(error), "bad");
    } finally {
      target.removeAttribute("aria-busy");
    }
  };
}

/** @param {string} label @param {() => unknown} work @param {string} [style] @param {string} [about] Which one, for a screen reader. */
export const button = (label, work, style = "", about = undefined) =>
  h("button", { type: "button", key: label, class: style, "aria-label": about && `${label} ${about}`, onclick: action(work) }, label);

/** @param {string} label @param {Tone} [tone] */
export const badge = (label, tone = "plain") => h("span", { class: `badge ${tone}` }, label);

/** @param {Child} text @param {Tone} [tone] */
export const notice = (text, tone = "plain") => h("p", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, text);

/** @param {string} title @param {string} text @param {Child} [more] */
export const empty = (title, text, more) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, text), more);

/** @param {Child[]} children */
export const buttons = (...children) => h("div", { class: "buttons" }, ...children);

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/** @param {Record<string, unknown>} attributes @param {string[][]} options Values and labels. @param {string} [chosen] */
export const select = (attributes, options, chosen) =>
  h("select", attributes, options.map(([value, label]) => h("option", { key: value, value, selected: value === chosen }, label)));

/** @param {HTMLFormElement} element */
const valuesOf = (element) => Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)]));

/**
 * A form that is emptied once `work` has succeeded.
 * @param {string} style @param {(values: Record<string, string>) => unknown} work @param {Child[]} children
 */
export function form(style, work, ...children) {
  const submit = async (/** @type {HTMLFormElement} */ element) => {
    const outcome = await work(valuesOf(element));
    element.reset();
    return outcome;
  };
  return h("form", { class: style, autocomplete: "off", onsubmit: action(submit) }, ...children);
}

/** On a phone each row becomes a block. @param {string[]} headings @param {{key: string, cells: Child[]}[]} rows */
export function table(headings, rows) {
  const head = h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading || h("span", { class: "unseen" }, "Actions"))));
  const body = rows.map(({ key, cells }) => h("tr", { key }, cells.map((cell, column) => h("td", { "data-label": headings[column] }, cell))));
  return h("div", { class: "card flush" }, h("table", { class: "rows" }, h("thead", {}, head), h("tbody", {}, body)));
}

/**
 * Asks in a dialog, and gives the values of its fields, or nothing if it was cancelled.
 * @param {{title: string, text?: string, confirm: string, isDanger?: boolean, fields?: Child}} question
 * @returns {Promise<Record<string, string> | undefined>}
 */
export function ask({ title, text, confirm, isDanger, fields }) {
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const agree = h("button", { class: isDanger ? "danger solid" : "primary", value: "yes" }, confirm);
  const body = h("form", { method: "dialog", autocomplete: "off" }, h("h2", { id: "question" }, title), text && h("p", {}, text), fields, buttons(cancel, agree));
  const dialog = h("dialog", { "aria-labelledby": "question" }, body);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes" ? valuesOf(body) : undefined);
    };
  });
}

/** @param {string} text */
export function copyable(text) {
  const copy = async () => {
    if (!navigator.clipboard) throw new Error("This browser copies only over HTTPS. Select the text instead.");
    await navigator.clipboard.writeText(text);
    return "Copied.";
  };
  return h("div", { class: "copyable" }, h("code", {}, text), button("Copy", copy, "quiet"));
}

/** @param {string} label @param {(files: File[]) => unknown} work */
export function filePicker(label, work) {
  const take = (/** @type {HTMLInputElement} */ input) => {
    const files = [...(input.files ?? [])];
    input.value = "";
    return work(files);
  };
  return h("label", { class: "button primary" }, label, h("input", { type: "file", multiple: true, class: "unseen", onchange: action(take) }));
}

/** Only pixels reach the page, never the sandbox's file. @param {HTMLCanvasElement} canvas @param {{mime_type: string, data: string}} image */
export async function draw(canvas, image) {
  const bitmap = await createImageBitmap(new Blob([decode(image.data)], { type: image.mime_type }));
  [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
  bitmap.close();
}

/**
 * An unseen field that takes the keyboard, a phone's and an input method's too. Shift+Tab always leaves it.
 * @param {string} label
 * @param {(event: KeyboardEvent) => boolean} onKey Returns whether it has used the key.
 * @param {(text: string, isPasted: boolean) => void} onText
 */
export function keyboard(label, onKey, onText) {
  const sink = h("textarea", { class: "keyboard", "aria-label": label, autocapitalize: "off", autocomplete: "off", autocorrect: "off", spellcheck: "false" });
  /** @param {boolean} isPasted */
  const flush = (isPasted) => {
    if (sink.value) onText(sink.value, isPasted);
    sink.value = "";
  };
  sink.addEventListener("keydown", (event) => {
    const isLeaving = event.key === "Tab" && event.shiftKey;
    const isPasting = event.key.toLowerCase() === "v" && (event.ctrlKey || event.metaKey);
    // AltGr types a character, though Windows reports it as Ctrl and Alt.
    const isText = event.isComposing || event.getModifierState("AltGraph");
    if (!isLeaving && !isPasting && !isText && onKey(event)) event.preventDefault();
  });
  sink.addEventListener("input", (event) => {
    const { isComposing, inputType } = /** @type {InputEvent} */ (event);
    if (!isComposing) flush(inputType === "insertFromPaste");
  });
  sink.addEventListener("compositionend", () => flush(false));
  return sink;
}
