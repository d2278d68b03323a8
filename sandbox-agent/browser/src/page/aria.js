// Roles, names and states by the rules of ARIA, for locators and for what the accessibility tree does not cover.
// These files share one scope, in a world that the page cannot see.

const MAX_NAME = 200;
const words = (list) => new Set(list.split(" "));
/** Private-use characters are the pictures of an icon font. */
const tidy = (text) => (text ?? "").replace(/[\s\p{Cc}\p{Co}]+/gu, " ").trim();
const cut = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text).toWellFormed();
const quote = (text, most = MAX_NAME) => JSON.stringify(cut(text, most));

const TAG_ROLES = new Map(Object.entries({
  article: "article", aside: "complementary", button: "button", dialog: "dialog", fieldset: "group", footer: "contentinfo",
  form: "form", h1: "heading", h2: "heading", h3: "heading", h4: "heading", h5: "heading", h6: "heading", header: "banner",
  hr: "separator", iframe: "iframe", frame: "iframe", li: "listitem", main: "main", menu: "list", meter: "meter",
  nav: "navigation", ol: "list", option: "option", output: "status", p: "paragraph", progress: "progressbar",
  search: "search", summary: "button", table: "table", td: "cell", textarea: "textbox", th: "columnheader", tr: "row",
  ul: "list", canvas: "canvas", video: "video",
}));
const INPUT_ROLES = new Map(Object.entries({
  button: "button", checkbox: "checkbox", file: "button", image: "button", number: "spinbutton", radio: "radio",
  range: "slider", reset: "button", search: "searchbox", submit: "button",
}));
const NAMED_BY_CONTENT = words(
  "button cell checkbox columnheader gridcell heading link menuitem menuitemcheckbox menuitemradio option radio row " +
  "rowheader switch tab tooltip treeitem");
const UNRENDERED = words("head script style noscript template title desc");

function roleOf(element) {
  const given = element.getAttribute("role")?.trim().split(/\s+/)[0];
  if (given && given !== "none" && given !== "presentation") return given === "image" ? "img" : given;
  switch (element.localName) {
    case "a": case "area": return element.hasAttribute("href") ? "link" : "";
    case "input": return INPUT_ROLES.get(element.type) ?? (element.list ? "combobox" : "textbox");
    case "select": return element.multiple || element.size > 1 ? "listbox" : "combobox";
    case "img": return element.getAttribute("alt") === "" ? "" : "img";
    case "svg": return element.hasAttribute("aria-label") || element.querySelector(":scope > title") ? "img" : "";
    case "section": return element.matches("[aria-label], [aria-labelledby]") ? "region" : "";
  }
  if (element.isContentEditable && !element.parentElement?.isContentEditable) return "textbox";
  return given ? "" : TAG_ROLES.get(element.localName) ?? "";
}

/** The shadow roots that the accessibility tree has led into, which is the only way into a closed one. */
const shadows = new WeakMap();
const shadowOf = (node) => node?.shadowRoot ?? shadows.get(node);

/** The children as they are drawn: through shadow roots and slots. */
function childrenOf(node) {
  if (shadowOf(node)) return shadowOf(node).childNodes;
  if (node.localName === "details" && !node.open) return node.querySelectorAll(":scope > summary");
  const assigned = node.localName === "slot" ? node.assignedNodes() : [];
  return assigned.length ? assigned : node.childNodes;
}

const slotOf = (node) => node.assignedSlot ??
  [...(shadows.get(node.parentNode)?.querySelectorAll("slot") ?? [])].find((slot) => slot.assignedNodes().includes(node));
const parentOf = (node) => slotOf(node) ?? node.parentElement ?? node.parentNode?.host;

function closest(node, test) {
  while (node && !test(node)) node = parentOf(node);
  return node;
}

/** The style of an element that a screen reader would meet, or nothing. */
function exposedStyle(element) {
  if (UNRENDERED.has(element.localName) || element.getAttribute("aria-hidden") === "true") return null;
  const style = getComputedStyle(element);
  return style.display === "none" ? null : style;
}

function isVisible(element) {
  if (element.localName === "option") return isVisible(element.closest("select") ?? element.parentElement);
  if (getComputedStyle(element).display === "contents") return [...element.children].some(isVisible);
  const box = element.getBoundingClientRect();
  return box.width > 0 && box.height > 0 && element.checkVisibility({ visibilityProperty: true });
}

const generatedText = (element, pseudo) => /"([^"]*)"$/.exec(getComputedStyle(element, pseudo).content)?.[1] ?? "";

/** Generated text is costly to read, so it is there only `withGenerated`. */
function spokenText(node, withGenerated, skipped) {
  let text = "";
  for (const child of childrenOf(node)) {
    if (child.nodeType === Node.TEXT_NODE) text += child.data;
    const style = child.nodeType === Node.ELEMENT_NODE && child !== skipped && exposedStyle(child);
    if (!style) continue;
    const part = child.getAttribute("aria-label") ?? child.getAttribute("alt") ?? spokenText(child, withGenerated, skipped);
    text += style.display === "inline" && child.localName !== "br" ? part : ` ${part} `;
  }
  return withGenerated ? generatedText(node, "::before") + text + generatedText(node, "::after") : text;
}

/** The texts that label an element from outside it. */
function labelsOf(element, withGenerated) {
  const ids = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
  const referred = ids.map((id) => element.getRootNode().getElementById(id)).filter(Boolean);
  if (referred.length) return [tidy(referred.map((other) => spokenText(other, withGenerated)).join(" "))];
  const labels = [...(element.labels ?? [])].map((label) => spokenText(label, withGenerated, element));
  return [element.getAttribute("aria-label"), ...labels].map(tidy).filter(Boolean);
}

const isButtonInput = (element) => element.localName === "input" && ["button", "submit", "reset"].includes(element.type);
const CAPTIONED = words("fieldset table svg");

function nameOf(element, role, withGenerated) {
  const caption = CAPTIONED.has(element.localName) && element.querySelector(":scope > :is(legend, caption, title)");
  return labelsOf(element, withGenerated)[0] || tidy(
    (isButtonInput(element) && (element.value || element.type)) || element.getAttribute("alt") ||
    (caption && caption.textContent) || (NAMED_BY_CONTENT.has(role) && tidy(spokenText(element, withGenerated))) ||
    element.getAttribute("title") || element.getAttribute("placeholder"));
}

const isDisabled = (element) =>
  element.matches(":disabled") || !!element.closest("[aria-disabled=true], button:disabled");
const isChecked = (element) =>
  element.matches("input:is([type=checkbox], [type=radio])") ? element.checked : element.ariaChecked === "true";

/** What a field holds. A password is never shown. */
function valueOf(element) {
  switch (element.localName) {
    case "select": return [...element.selectedOptions].map((option) => option.label).join(", ");
    case "textarea": case "progress": case "meter": return String(element.value);
    case "input":
      if (element.type === "file") return [...element.files].map((file) => file.name).join(", ");
      if (element.type === "password") return "•".repeat(element.value.length);
      return isButtonInput(element) || ["checkbox", "radio"].includes(element.type) ? "" : element.value;
    default: return element.ariaValueNow ?? "";
  }
}
