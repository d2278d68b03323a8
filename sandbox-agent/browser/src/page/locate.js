// Refs, and finding the elements that a locator means.

const MAX_CANDIDATES = 8;
/** Ends an action at once. */
class Refusal extends Error {}
/** Means that the action should be tried again. */
class NotYet extends Error {}

// The agent hands out the numbers, so that no two documents of a session share one.
let nextRef = 1;
const refs = new WeakMap();
const referred = new Map();
const forgotten = new FinalizationRegistry((ref) => referred.delete(ref));

function refOf(element) {
  if (!refs.has(element)) {
    const ref = `e${nextRef++}`;
    refs.set(element, ref);
    referred.set(ref, new WeakRef(element));
    forgotten.register(element, ref);
  }
  return refs.get(element);
}

function queryAll(selector, root = document) {
  const inner = [...root.querySelectorAll("*")].map(shadowOf).filter(Boolean);
  return [...root.querySelectorAll(selector), ...inner.flatMap((shadow) => queryAll(selector, shadow))];
}

function bySelector(selector) {
  const [, engine, rest] = /^(?:(css|xpath|text)=)?(.*)$/s.exec(selector.trim());
  if (engine === "text") return byText(matcher(rest.replace(/^(["'])(.*)\1$/, "$2"), /^["']/.test(rest)));
  try {
    if (engine !== "xpath" && !/^\(*\/\//.test(rest)) return queryAll(rest);
    const found = document.evaluate(rest, document, null, XPathResult.ORDERED_NODE_SNAPSHOT_TYPE);
    return Array.from({ length: found.snapshotLength }, (_, index) => found.snapshotItem(index))
      .filter((node) => node.nodeType === Node.ELEMENT_NODE);
  } catch {
    throw new Refusal("that is not valid CSS or XPath. To find an element by its words, use `text`, or `role` and `name`");
  }
}

function matcher(wanted, exact, whole = exact) {
  const fold = (text) => (exact ? tidy(text) : tidy(text).toLowerCase()).normalize();
  const folded = fold(wanted);
  return (text) => (whole ? fold(text) === folded : fold(text).includes(folded));
}

/** The innermost elements whose text matches. */
function byText(matches) {
  const found = [];
  const visit = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    if (node.nodeType !== Node.ELEMENT_NODE || UNRENDERED.has(node.localName)) return "";
    if (node.localName === "br") return " ";
    const before = found.length;
    const text = isButtonInput(node) ? node.value : Array.from(childrenOf(node), visit).join("");
    if (found.length === before && node.localName !== "slot" && matches(text)) found.push(node);
    return text;
  };
  if (document.documentElement) visit(document.documentElement);
  return found;
}

function findAll({ by, value, name, exact }, whole = exact) {
  const matches = matcher(by === "role" ? name ?? "" : value, exact, whole);
  // A caller may have a name from the outline, which shows generated text, or from the source, which does not.
  const eitherWay = (test) => test(false) || test(true);
  const byAttribute = (key, test) => queryAll(`[${key}]`).filter((element) => test(element.getAttribute(key)));
  switch (by) {
    case "ref": return [referred.get(value)?.deref()].filter((element) => element?.isConnected);
    case "selector": return bySelector(value);
    case "text": return byText(matches);
    case "label": return queryAll("*").filter((element) => eitherWay((withGenerated) => labelsOf(element, withGenerated).some(matches)));
    case "test_id": return byAttribute("data-testid", (id) => id === value);
    case "alt_text": return byAttribute("alt", matches);
    case "role": return queryAll("*").filter((element) =>
      roleOf(element) === value.toLowerCase() &&
      (name == null || eitherWay((withGenerated) => matches(nameOf(element, roleOf(element), withGenerated)))) &&
      isVisible(element) && !element.closest("[aria-hidden=true]"));
    default: return byAttribute(by, matches);
  }
}

function describe(element) {
  const role = roleOf(element);
  const name = nameOf(element, role) || tidy(element.innerText);
  const kind = role || element.localName + (element.id ? `#${cut(tidy(element.id), 40)}` : "");
  return `${kind}${name ? ` ${quote(name, 60)}` : ""} [${refOf(element)}]`;
}

/** The one element meant, if this frame has it. A visible match beats a hidden one, and a whole match a partial one. */
function findOne(locator) {
  let found = findAll(locator);
  const narrow = (fewer) => { if (fewer.length) found = fewer; };
  if (found.length > 1) narrow(found.filter(isVisible));
  if (found.length > 1) {
    const whole = new Set(findAll(locator, true));
    narrow(found.filter((element) => whole.has(element)));
  }
  if (found.length < 2) return found[0];
  const listed = found.slice(0, MAX_CANDIDATES).map((element) => {
    const around = tidy(closest(element, (outer) => tidy(outer.innerText).length > tidy(element.innerText).length)?.innerText);
    return `\n  ${describe(element)}${around ? ` in ${quote(around, 60)}` : ""}`;
  });
  throw new Refusal(`${found.length} elements match. Give the \`ref\` of one:${listed.join("")}`);
}
