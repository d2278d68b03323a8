// The page as lines of text. They are made from parts: `{ text }`, or `{ element, role, name, states, children }`.

const MAX_LINES = 100_000;
const MAX_TEXT = 1000;
const MAX_OPTIONS = 25;
const CONTROLS = words(
  "button canvas checkbox combobox link listbox menuitem menuitemcheckbox menuitemradio option radio searchbox slider " +
  "spinbutton switch tab textbox treeitem");
const WITH_REF = new Set([...CONTROLS, "clickable", "iframe", "dialog", "form", "table"]);
/** These say nothing that their contents do not. */
const SILENT = words(
  "blockquote caption cell code columnheader definition deletion emphasis figure generic gridcell insertion list listitem " +
  "mark none paragraph row rowgroup rowheader sectionfooter sectionheader separator strong subscript superscript term time");
const CELLS = words("cell columnheader gridcell rowheader");
const OPAQUE = words("input select textarea svg iframe frame video audio");
const isOpaque = (element) => OPAQUE.has(element?.localName) && !(element.localName === "svg" && element.querySelector("text, a"));
/** Such a name need not be the words that a person sees. */
const hasGivenName = (element) => element.hasAttribute("aria-label") || element.hasAttribute("aria-labelledby");
/** The id of the frame that each iframe element holds. */
const frameIds = new WeakMap();
const frameOwners = new Map();

function invitesClick(element, style = getComputedStyle(element)) {
  if (element.hasAttribute("onclick")) return true;
  return style.cursor === "pointer" && !(parentOf(element) && getComputedStyle(parentOf(element)).cursor === "pointer");
}

/** An element's part by ARIA's main rules, for what the accessibility tree does not cover. */
function drawnPart(element) {
  const style = exposedStyle(element);
  if (!style) return null;
  if (element.localName === "br") return { text: " " };
  const isHidden = style.visibility !== "visible";
  const children = [];
  for (const child of isOpaque(element) ? [] : childrenOf(element)) {
    const part = child.nodeType === Node.ELEMENT_NODE ? drawnPart(child) :
      child.nodeType === Node.TEXT_NODE && !isHidden && { text: child.data };
    if (part) children.push(part);
  }
  return { element, style, isHidden, role: isHidden ? "" : roleOf(element), children };
}

function drawnStates(element, role) {
  const given = ["expanded", "pressed", "selected", "invalid"].filter((state) => element.getAttribute(`aria-${state}`) === "true");
  return [isChecked(element) && "checked", CONTROLS.has(role) && isDisabled(element) && "disabled", ...given].filter(Boolean);
}

/** What follows an element's name. */
function detailsOf(element, role, states = drawnStates(element, role)) {
  const isTyped = element.localName === "input" && !["text", "submit", "button", "search", role].includes(element.type);
  let details = (isTyped ? ` type=${element.type}` : "") + states.map((state) => ` ${state}`).join("");
  const value = valueOf(element);
  if (value) details += ` = ${quote(value)}`;
  if (element.localName === "select") {
    const labels = [...element.options].slice(0, MAX_OPTIONS).map((option) => quote(option.label, 60));
    details += ` of ${labels.join(",")}${element.length > MAX_OPTIONS ? ` and ${element.length - MAX_OPTIONS} more` : ""}`;
  }
  const address = role === "link" && tidy(element.getAttribute("href"));
  return address && address !== "#" ? `${details} ${cut(address, 80)}` : details;
}

const holdsControls = ({ children = [] }) => children.some((child) => WITH_REF.has(child.role) || holdsControls(child));
const isBlock = ({ element, style }) => !!element && !/^(inline|contents|$)/.test((style ?? getComputedStyle(element)).display);

function wordsOf(part) {
  const text = part.text ?? (part.name ? ` ${part.name} ` : part.children.map(wordsOf).join(""));
  return isBlock(part) ? ` ${text} ` : text;
}

const isWithin = (text, name = "") => name.toLowerCase().includes(text.toLowerCase());

function nameOfPart(part, role) {
  const isClickable = role === "clickable";
  if (part.name === undefined) return nameOf(part.element, isClickable ? "button" : role);
  return tidy(isClickable ? wordsOf(part) : part.name) || tidy(part.element.getAttribute("title"));
}

/** One line for each control, heading, landmark and run of text. A frame's place is marked with U+0001 and its id. */
function outlineOf(root) {
  const lines = [];
  let run = "";
  const flush = (indent) => {
    const characters = run && tidy(run).replace(/^\| | \|$|^\|$/g, "");
    for (const piece of characters.match(new RegExp(`.{1,${MAX_TEXT}}`, "gu")) ?? []) lines.push(indent + quote(piece, Infinity));
    run = "";
  };
  const visit = (part, indent, isLabel) => {
    const { element, children = [] } = part;
    if (lines.length >= MAX_LINES) return;
    // A label's words are shown as its control's name.
    if (!isLabel) run += part.text ?? "";
    const labels = element?.localName === "label" && !!element.control && isVisible(element.control);
    const hides = labels && (!hasGivenName(element.control) || isWithin(tidy(wordsOf(part)), labelsOf(element.control)[0]));
    let role = !element || SILENT.has(part.role) ? "" : part.role;
    if (!role && element && !labels && !part.isHidden && invitesClick(element, part.style)) role = "clickable";
    if (!role) {
      const isCell = CELLS.has(part.role);
      const breaks = !isCell && isBlock(part);
      if (breaks) flush(indent);
      for (const child of children) visit(child, indent, isLabel || hides);
      if (isCell) run += " | ";
      if (breaks) flush(indent);
      return;
    }
    flush(indent);
    const isWordy = NAMED_BY_CONTENT.has(role) || role === "clickable";
    const isLeaf = isWordy && !holdsControls(part);
    const name = isWordy && !isLeaf ? labelsOf(element)[0] : nameOfPart(part, role);
    const level = role === "heading" && (element.ariaLevel ?? /\d/.exec(element.localName)?.[0] ?? 2);
    lines.push(`${indent}${level ? `h${tidy(String(level))}` : tidy(role)}${name ? ` ${quote(name, MAX_TEXT)}` : ""}` +
      `${WITH_REF.has(role) ? ` [${refOf(element)}]` : ""}${detailsOf(element, role, part.states)}`);
    if (frameIds.has(element)) lines.push(`${indent} \u0001${frameIds.get(element)}`);
    const shown = isLeaf && hasGivenName(element) ? tidy(children.map(wordsOf).join("")) : "";
    if (/[\p{L}\p{N}]/u.test(shown) && !isWithin(shown, name)) lines.push(`${indent} ${quote(shown, MAX_TEXT)}`);
    if (isLeaf) return;
    for (const child of children) visit(child, `${indent} `, false);
    flush(`${indent} `);
  };
  if (root) visit(root, "", false);
  flush("");
  if (lines.length >= MAX_LINES) lines.push(`[The outline stops at ${MAX_LINES} lines. Inspect a part by its selector.]`);
  return lines.join("\n");
}
