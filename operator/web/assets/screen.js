// A terminal's screen, from the runs of styled text that the agent sends.

import { h } from "./dom.js";

/** @typedef {number | number[]} Colour */
/** @typedef {{text: string, color?: Colour, background?: Colour, marks?: string[]}} Run */

const MARKS = ["bold", "dim", "italic", "underline", "cursor"];
const PALETTE = "#3b4252 #f47174 #7ed492 #e8c56b #7aa7ff #d296f0 #6fd3dd #d5dae3 #7c869a #ff9496 #a3ebb2 #ffe08f #a3c2ff #e6b8ff #9be9f0 #ffffff".split(" ");

/** xterm's 16 colours, its cube of 216, its 24 greys, or red, green and blue. @param {Colour} colour @returns {string} */
function css(colour) {
  if (Array.isArray(colour)) return `rgb(${colour.map(Number).join(" ")})`;
  if (colour < 16) return PALETTE[colour];
  if (colour >= 232) return css(Array(3).fill(8 + (colour - 232) * 10));
  return css([36, 6, 1].map((step) => Math.floor((colour - 16) / step) % 6).map((level) => level && 55 + level * 40));
}

/** @param {Run} run */
function span({ text, color, background, marks = [] }) {
  const element = h("span", { class: MARKS.filter((mark) => marks.includes(mark)).join(" ") || null }, text);
  let [ink, paper] = [color, background].map((colour) => (colour === undefined ? "" : css(colour)));
  if (marks.includes("inverse")) [ink, paper] = [paper || "var(--screen)", ink || "var(--screen-text)"];
  if (ink) element.style.color = ink;
  if (paper) element.style.backgroundColor = paper;
  return element;
}

/** @param {Run[][]} rows */
export const screenRows = (rows) => rows.map((runs) => h("div", {}, runs.map(span)));
