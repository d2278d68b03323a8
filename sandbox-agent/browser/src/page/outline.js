// The page as lines of text, and as records.

const MAX_LINES = 100_000;
const MAX_TEXT = 1000;
const MAX_OPTIONS = 25;
const CONTROLS = words(
  "button canvas checkbox combobox link listbox menuitem menuitemcheckbox menuitemradio option radio searchbox slider " +
  "spinbutton switch tab textbox treeitem");
/** These say nothing that their contents do not. */
const SILENT = words("cell columnheader generic gridcell list listitem paragraph rowgroup rowheader separator");
const CELLS = words("cell columnheader gridcell rowheader");
const OPAQUE = words("input select textarea svg iframe frame video");
const HOLDS_CONTROLS = "a[href], button, input, select, textarea, [role], [tabindex]";
/** The id of the frame that each iframe element holds. */
const frameIds = new WeakMap();
const frameOwners = new Map();

function statesOf(element, role) {
  let states = "";
  if (element.localName === "input" && !["text", "submit", "button", "search", role].includes(element.type)) {
    states += ` type=${element.type}`;
  }
  if (isChecked(element)) states += " checked";
  if (CONTROLS.has(role) && isDisabled(element)) states += " disabled";
  for (const state of ["expanded", "pressed", "selected", "invalid"]) {
    if (element.getAttribute(`aria-${state}`) === "true") states += ` ${state}`;
  }
  const value = valueOf(element);
  if (value) states += ` = ${quote(value)}`;
  if (element.localName === "select") {
    const labels = [...element.options].slice(0, MAX_OPTIONS).map((option) => quote(option.label, 60));
    states += ` of ${labels.join(",")}${element.length > MAX_OPTIONS ? ` and ${element.length - MAX_OPTIONS} more` : ""}`;
  }
  const address = role === "link" && tidy(element.getAttribute("href"));
  return address && address !== "#" ? `${states} ${cut(address, 80)}` : states;
}

/** One line for each control, heading, landmark and run of text. A frame's place is marked with U+0001 and its id. */
function outlineOf(root) {
  const lines = [];
  let run = "";
  const flush = (indent) => {
    const characters = run && tidy(run).replace(/^\| | \|$|^\|$/g, "");
    for (const part of characters.match(new RegExp(`.{1,${MAX_TEXT}}`, "gu")) ?? []) lines.push(indent + quote(part, Infinity));
    run = "";
  };
  const visitChildren = (element, indent, style, isLabel) => {
    for (const child of childrenOf(element)) {
      if (child.nodeType === Node.ELEMENT_NODE) visit(child, indent, style, isLabel);
      else if (child.nodeType === Node.TEXT_NODE && !isLabel && style.visibility === "visible") run += child.data;
    }
  };
  const visit = (element, indent, outer, isLabel) => {
    const style = lines.length < MAX_LINES && exposedStyle(element);
    if (!style) return;
    let role = style.visibility === "visible" ? roleOf(element) : "";
    const isCell = CELLS.has(role);
    const labels = element.localName === "label" && !!element.control && isVisible(element.control);
    const invitesClick = (style.cursor === "pointer" && outer?.cursor !== "pointer") || element.hasAttribute("onclick");
    if (SILENT.has(role) || role === "row") role = "";
    if (!role && invitesClick && !labels && style.visibility === "visible") role = "clickable";
    if (!role) {
      const isBlock = !isCell && !/^(inline|contents)/.test(style.display);
      if (isBlock) flush(indent);
      else if (element.localName === "br") run += " ";
      // A label's words are shown as its control's name.
      if (!OPAQUE.has(element.localName)) visitChildren(element, indent, style, isLabel || labels);
      if (isCell) run += " | ";
      if (isBlock) flush(indent);
      return;
    }
    flush(indent);
    const isWordy = NAMED_BY_CONTENT.has(role) || role === "clickable";
    const isLeaf = OPAQUE.has(element.localName) ||
      (isWordy && !element.shadowRoot && !(element.firstElementChild && element.querySelector(HOLDS_CONTROLS)));
    const name = isWordy && !isLeaf ? labelsOf(element)[0] : nameOf(element, isWordy ? "button" : role);
    const level = role === "heading" && (element.ariaLevel ?? /\d/.exec(element.localName)?.[0] ?? 2);
    const ref = CONTROLS.has(role) || ["clickable", "iframe", "dialog", "form", "table"].includes(role);
    lines.push(`${indent}${level ? `h${tidy(String(level))}` : tidy(role)}${name ? ` ${quote(name, MAX_TEXT)}` : ""}` +
      `${ref ? ` [${refOf(element)}]` : ""}${statesOf(element, role)}`);
    if (frameIds.has(element)) lines.push(`${indent} \u0001${frameIds.get(element)}`);
    if (isLeaf) return;
    visitChildren(element, `${indent} `, style, false);
    flush(`${indent} `);
  };
  if (root) visit(root, "", null, false);
  flush("");
  if (lines.length >= MAX_LINES) lines.push(`[The outline stops at ${MAX_LINES} lines. Inspect a part by its selector.]`);
  return lines.join("\n");
}

function pathOf(element) {
  if (element.id) return `#${CSS.escape(element.id)}`;
  const parent = element.parentElement;
  if (!parent || element === document.body) return element.localName;
  let position = 1;
  for (let other = element; (other = other.previousElementSibling);) position += other.localName === element.localName;
  return `${pathOf(parent)} > ${element.localName}:nth-of-type(${position})`;
}

function recordOf(element, textLimit, withAttributes) {
  const role = roleOf(element);
  const own = [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE).map((node) => node.data);
  const attributes = [...element.attributes].filter(({ name }) => name !== "value" || element.type !== "password");
  return {
    ref: refOf(element), tag: element.localName, role: role || undefined, path: pathOf(element),
    text: cut(tidy(own.join(" ")), textLimit) || undefined, label: labelsOf(element)[0],
    value: cut(valueOf(element), textLimit) || undefined, checked: isChecked(element) || undefined,
    visible: isVisible(element), disabled: isDisabled(element),
    attributes: withAttributes ? Object.fromEntries(attributes.map(({ name, value }) => [name, cut(value, textLimit)])) : undefined,
  };
}

const READING = {
  about: () => ({ url: location.href, title: cut(tidy(document.title), MAX_NAME) }),

  outline({ locator }) {
    const root = locator ? findOne(locator) : document.body ?? document.documentElement;
    return locator && !root ? null : { ...READING.about(), lines: outlineOf(root) };
  },

  dom({ selector, element_limit, text_limit, include_attributes }) {
    const roots = bySelector(selector);
    if (!roots.length) throw new Refusal(`nothing matches the selector ${quote(selector)}`);
    const all = new Set(roots.flatMap((root) =>
      [root, ...queryAll("*", root), ...(root.shadowRoot ? queryAll("*", root.shadowRoot) : [])]));
    const elements = [...all].slice(0, element_limit).map((element) => recordOf(element, text_limit, include_attributes));
    return { ...READING.about(), selector, element_count_seen: all.size, element_count_returned: elements.length, elements };
  },

  forms({ element_limit, text_limit }) {
    const all = queryAll("input, select, textarea, button");
    const fieldsOf = (form) => all.slice(0, element_limit).filter((field) => field.form === form)
      .map((field) => recordOf(field, text_limit, true));
    const forms = queryAll("form").slice(0, element_limit).map((form) => ({
      ref: refOf(form), action: form.getAttribute("action"), method: form.getAttribute("method") ?? "get", fields: fieldsOf(form),
    }));
    return { ...READING.about(), forms, orphan_fields: fieldsOf(null), truncated: all.length > element_limit };
  },

  storage: () => ({
    ...READING.about(),
    local_storage: Object.fromEntries(Object.entries(localStorage)),
    session_storage: Object.fromEntries(Object.entries(sessionStorage)),
  }),

  store({ local_storage, session_storage }) {
    for (const [key, value] of local_storage) localStorage.setItem(key, value);
    for (const [key, value] of session_storage) sessionStorage.setItem(key, value);
    return true;
  },

  count({ locator, containing }) {
    const matches = containing == null ? null : matcher(containing, locator.exact);
    const textOf = (element) => valueOf(element) || (element.innerText ?? element.textContent);
    const all = findAll(locator);
    const found = matches ? all.filter((element) => matches(textOf(element))) : all;
    const other = all.length && !found.length ? quote(tidy(textOf(all[0]))) : undefined;
    return { attached: found.length, visible: found.filter(isVisible).length, other };
  },
};
