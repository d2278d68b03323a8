// Chromium's accessibility tree, joined to the nodes that it stands for. The agent sends it as rows: see tree.rs.

/** Each look costs Chromium about half a millisecond an element, more in a large document, and stops the page. */
const MAX_TREE_ELEMENTS = 1500;
const MAX_TREE_CHARACTERS = 150_000;
/** Any other element's shadow root is the browser's own. */
const SHADOW_HOSTS = words("article aside blockquote body div footer h1 h2 h3 h4 h5 h6 header main nav p section span");
/** The nodes of the last tree, by Chromium's id. */
let met = new Map();

const fitsTree = () =>
  queryAll("*").length <= MAX_TREE_ELEMENTS && (document.body?.innerText ?? "").length <= MAX_TREE_CHARACTERS;

/** Forgets all other nodes, and says which of these the agent must still hand over. */
function unmet(ids) {
  met = new Map(ids.filter((id) => met.has(id)).map((id) => [id, met.get(id)]));
  return ids.filter((id) => !met.has(id));
}

function meet(id, node) {
  const isReal = node instanceof Node && !node.nodeName.startsWith("::");
  met.set(id, isReal ? node : undefined);
  for (let root = isReal && node.getRootNode(); root instanceof ShadowRoot; root = root.host.getRootNode()) {
    const { localName } = root.host;
    if (SHADOW_HOSTS.has(localName) || localName.includes("-")) shadows.set(root.host, root);
  }
}

const plainPart = (element) => ({ node: element, element, role: "", name: "", children: [] });

/** The part of each node of the tree. */
function partsOfTree(rows) {
  const parts = new Map();
  const inTree = new Set(met.values());
  const made = [];
  for (const { parent, id, role, name, states, is_text, is_hidden } of rows) {
    const node = met.get(id);
    let holder = made[parent];
    if (parent != null && (!holder || isOpaque(holder.element))) {
      made.push(null);
      continue;
    }
    // The tree leaves out most inline elements, though one may be there to be clicked.
    const skipped = [];
    for (let outer = holder && node && parentOf(node); outer && !inTree.has(outer); outer = parentOf(outer)) skipped.unshift(outer);
    for (const element of skipped) {
      if (holder.children.at(-1)?.element !== element) holder.children.push(plainPart(element));
      holder = holder.children.at(-1);
      parts.set(element, holder);
    }
    const element = !is_text && node instanceof Element ? node : undefined;
    const part = is_text ? { node, text: name } :
      { node, element, role: element?.localName === "details" ? "" : role, name: element ? name : "", states, isHidden: is_hidden, children: [] };
    holder?.children.push(part);
    made.push(part);
    parts.set(parent == null ? document : node, part);
  }
  addUnspoken(parts);
  return parts;
}

/** Adds what a person can use and the tree lacks: a canvas, an icon to click, and content not yet scrolled to. */
function addUnspoken(parts) {
  const modal = queryAll("dialog:modal").at(-1);
  const isShut = (element) => closest(element, (outer) => outer.inert || outer.ariaHidden === "true") ||
    (modal && !closest(element, (outer) => outer === modal));
  const covered = new Set();
  for (const element of queryAll("*")) {
    const [style, known] = [getComputedStyle(element), parts.get(element)];
    const isDeferred = style.contentVisibility === "auto" && !known?.children?.length;
    const isWanted = isDeferred || (!known && (element.localName === "canvas" || invitesClick(element, style)));
    if (!isWanted || closest(element, (outer) => covered.has(outer)) || !element.checkVisibility() || isShut(element)) continue;
    const drawn = (isDeferred || isVisible(element)) && drawnPart(element);
    if (!drawn) continue;
    covered.add(element);
    if (known) {
      known.children = drawn.children;
      continue;
    }
    const holder = parts.get(closest(element, (outer) => parts.has(outer)));
    if (!holder?.children || isOpaque(holder.element) || element.closest("label")?.control) continue;
    const follows = ({ node }) => node && element.compareDocumentPosition(node) === Node.DOCUMENT_POSITION_FOLLOWING;
    const index = holder.children.findIndex(follows);
    holder.children.splice(index < 0 ? holder.children.length : index, 0, { ...drawn, node: element });
  }
}
