// A unified diff, in colour.

import { h } from "./dom.js";

const MAX_COLOURED_LINES = 3000;

/** @param {string} text */
export function diff(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  // A hunk says how long it is, so a line of a file cannot pass for a header.
  let left = 0;
  const styleOf = (/** @type {string} */ line) => {
    const hunk = /^@@ -\d+,(\d+) \+\d+,(\d+) @@/.exec(line);
    if (hunk) left = Number(hunk[1]) + Number(hunk[2]);
    if (hunk) return "hunk";
    if (left <= 0 && /^(--- |\+\+\+ |\[)/.test(line)) return "header";
    left -= { " ": 2, "+": 1, "-": 1 }[line[0]] ?? 0;
    return { "+": "added", "-": "removed" }[line[0]] ?? "same";
  };
  const coloured = lines.slice(0, MAX_COLOURED_LINES).map((line) => h("span", { class: styleOf(line) }, `${line}\n`));
  const rest = lines.length > MAX_COLOURED_LINES && h("span", {}, lines.slice(MAX_COLOURED_LINES).join("\n"));
  return h("pre", { class: "diff", tabindex: 0, "aria-label": "Diff" }, coloured, rest);
}
