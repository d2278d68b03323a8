// Making an element ready for real input, and the door through which the agent calls all of this.

/** A frame that is out of sight is never painted. */
const MAX_PAINT_MS = 100;
const SET_DIRECTLY = words("color date datetime-local month range time week");
const NOT_FILLABLE = words("button checkbox file image radio reset submit");
/** A sticky header may cover one position and not another. */
const ALIGNMENTS = ["center", "end", "start"];
let scrolls = 0;

const nextPaint = () => new Promise((resolve) => {
  requestAnimationFrame(resolve);
  setTimeout(resolve, MAX_PAINT_MS);
});
const controlOf = (element) => (element.matches("input, select, textarea") ? element : element.closest("label")?.control ?? element);
const scrollTo = (element, block) => element.scrollIntoView({ block, inline: block, behavior: "instant" });

function need(condition, element, otherwise) {
  if (!condition) throw new NotYet(`${describe(element)} ${otherwise}`);
}

function needUsable(element) {
  need(isVisible(element), element, "is not visible");
  need(!isDisabled(element), element, "is disabled");
}

/** Says what would get a click at this point instead of `element`, if anything. */
function obstacleAt(element, x, y) {
  let hit = document.elementFromPoint(x, y);
  for (let inner; (inner = shadowOf(hit)?.elementFromPoint(x, y)) && inner !== hit;) hit = inner;
  if (!hit) return "is outside the viewport";
  const target = element.closest("button, a[href], [role=button], [role=link]") ?? element;
  const isSlotted = shadowOf(hit) && target.getRootNode().elementsFromPoint(x, y).includes(target) &&
    target.getRootNode().host === hit;
  if (isSlotted || closest(hit, (node) => node === target || node.control === target)) return null;
  return `is covered by ${describe(hit.closest("dialog, [role=dialog], [role=alertdialog]") ?? hit)}`;
}

function middleOf(element) {
  const box = [...element.getClientRects()].find((box) => box.width && box.height) ?? element.getBoundingClientRect();
  const [left, right] = [Math.max(box.left, 0), Math.min(box.right, innerWidth)];
  const [top, bottom] = [Math.max(box.top, 0), Math.min(box.bottom, innerHeight)];
  return left < right && top < bottom ? { x: (left + right) / 2, y: (top + bottom) / 2 } : { x: -1, y: -1 };
}

async function pointAt(element) {
  need(isVisible(element), element, "is not visible");
  const obstacle = () => obstacleAt(element, middleOf(element).x, middleOf(element).y);
  if (window !== top) scrollTo(element, "nearest");
  if (obstacle()) scrollTo(element, ALIGNMENTS[scrolls++ % ALIGNMENTS.length]);
  const place = () => JSON.stringify(element.getBoundingClientRect());
  const before = place();
  await nextPaint();
  // An animation has not moved anything yet in the frame in which it starts.
  if (document.getAnimations().length) await nextPaint().then(nextPaint);
  need(element.isConnected && place() === before, element, "is still moving");
  need(!obstacle(), element, obstacle());
  return middleOf(element);
}

function announce(element) {
  element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  element.dispatchEvent(new Event("change", { bubbles: true }));
}

function focus(element) {
  element.focus();
  need(element.matches(":focus-within") || element.isContentEditable || element === document.body, element,
    "does not take the focus; a modal dialog may be open");
}

/** Each prepares an element for one kind of action. */
const STEPS = {
  find: () => ({}),
  hover: pointAt,

  click(element) {
    needUsable(element);
    return pointAt(element);
  },

  async check(element, wanted) {
    const control = controlOf(element);
    if (!control.matches("[type=checkbox], [type=radio], [aria-checked]")) {
      throw new Refusal(`${describe(control)} is not a checkbox, a radio button or a switch. Use click`);
    }
    if (isChecked(control) === wanted) return { done: true };
    if (!wanted && roleOf(control) === "radio") throw new Refusal("a radio button is cleared by checking another one");
    need(!isDisabled(control), control, "is disabled");
    // A styled checkbox is often hidden behind its label.
    const label = control.labels?.[0];
    return pointAt(element).catch((error) => (label ? pointAt(label) : Promise.reject(error)));
  },

  checked(element, wanted) {
    need(isChecked(controlOf(element)) === wanted, element, "was clicked, but did not change");
    return {};
  },

  hovered(element) {
    // In a page with no doctype, a bare `:hover` matches only links.
    const isHovered = (node) => node.matches(`${CSS.escape(node.localName)}:hover`);
    need([element, ...(element.labels ?? [])].some(isHovered), element, "is not reached by the pointer");
    return {};
  },

  fill(element, text) {
    const field = controlOf(element);
    const isInput = field.localName === "input";
    if (isInput ? NOT_FILLABLE.has(field.type) : field.localName !== "textarea" && !field.isContentEditable) {
      throw new Refusal(`${describe(field)} is not a text field. Use click, check, select or upload`);
    }
    needUsable(field);
    need(!field.readOnly, field, "is read-only");
    if (field.type === "number" && Number.isNaN(Number(text))) throw new Refusal(`${describe(field)} takes only a number`);
    focus(field);
    if (isInput && SET_DIRECTLY.has(field.type)) {
      const [before, wanted] = [field.value, text.trim()];
      field.value = wanted;
      if (field.value.toLowerCase() !== wanted.toLowerCase()) {
        field.value = before;
        throw new Refusal(`a field of type ${field.type} does not take that value. Dates and times are written 2030-01-31 and 13:45`);
      }
      announce(field);
      return { done: true };
    }
    if (field.select) field.select();
    else getSelection().selectAllChildren(field);
    return {};
  },

  focus(element) {
    const field = controlOf(element);
    needUsable(field);
    const hadFocus = field.matches(":focus");
    focus(field);
    if (!hadFocus && field.selectionStart != null) field.selectionStart = field.selectionEnd = field.value.length;
    return {};
  },

  blur(element) {
    controlOf(element).blur();
    return {};
  },

  select(element, wanted) {
    const list = controlOf(element);
    if (list.localName !== "select") throw new Refusal(`${describe(list)} is not a <select>. Click it, then click the option`);
    if (wanted.length > 1 && !list.multiple) throw new Refusal(`${describe(list)} takes only one option`);
    needUsable(list);
    const options = [...list.options];
    const chosen = wanted.map((text) => {
      const option = options.find(({ value }) => value === text) ?? options.find(({ label }) => tidy(label) === tidy(text));
      need(option, list, `has no option ${quote(text)}:${detailsOf(list, "")}`);
      need(!isDisabled(option), list, `has the option ${quote(text)} disabled`);
      return option;
    });
    list.selectedIndex = -1;
    for (const option of chosen) option.selected = true;
    announce(list);
    return {};
  },

  upload(element, count) {
    const field = controlOf(element);
    if (field.type !== "file") throw new Refusal(`${describe(field)} is not a file field. Try the selector input[type=file]`);
    if (count > 1 && !field.multiple) throw new Refusal(`${describe(field)} takes only one file`);
    return { ref: refOf(field) };
  },

  frame(element) {
    if (roleOf(element) !== "iframe") throw new Refusal(`${describe(element)} is not a frame`);
    need(frameIds.has(element), element, "has not loaded");
    return { frame: frameIds.get(element) };
  },

  reveal(element) {
    need(isVisible(element), element, "is not visible");
    scrollTo(element, "nearest");
    const { x, y, width, height } = element.getBoundingClientRect();
    return { x, y, width, height };
  },
};

const OPERATIONS = {
  ...READING,

  async prepare({ locator, step, detail }) {
    const element = findOne(locator);
    return element ? { ref: refOf(element), ...(await STEPS[step](element, detail)) } : null;
  },

  /** Turns a point in a child frame into a point in this one. */
  lift({ frame, x, y, must_hit }) {
    const owner = frameOwners.get(frame)?.deref();
    if (!owner) throw new NotYet("its frame has gone");
    const [box, style] = [owner.getBoundingClientRect(), getComputedStyle(owner)];
    const scale = box.width / owner.offsetWidth || 1;
    x = box.left + (x + owner.clientLeft + parseFloat(style.paddingLeft)) * scale;
    y = box.top + (y + owner.clientTop + parseFloat(style.paddingTop)) * scale;
    const obstacle = must_hit && obstacleAt(owner, x, y);
    need(!obstacle, owner, obstacle);
    return { x, y };
  },

  settle: () => nextPaint().then(() => new Promise((resolve) => setTimeout(resolve, 0, true))),
};

globalThis.agentws = {
  element: (ref) => referred.get(ref)?.deref(),

  meet: (ids, ...nodes) => ids.forEach((id, index) => meet(id, nodes[index])),

  adopt(owner, frame) {
    frameIds.set(owner, frame);
    frameOwners.set(frame, new WeakRef(owner));
  },

  async call(operation, input, firstRef) {
    nextRef = Math.max(nextRef, firstRef);
    try {
      return { value: await OPERATIONS[operation](input), next_ref: nextRef };
    } catch (error) {
      return { [error instanceof NotYet ? "not_yet" : "refused"]: error.message, next_ref: nextRef };
    }
  },
};
