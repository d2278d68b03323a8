// What the agent can read of a page.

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

  fitsTree,
  unmet,

  outline({ ref, tree }) {
    const root = ref ? referred.get(ref)?.deref() : document.body ?? document.documentElement;
    if (ref && !root) throw new NotYet("that element has gone");
    const part = root && ((tree && partsOfTree(tree).get(ref ? root : document)) ?? drawnPart(root));
    return { ...READING.about(), lines: outlineOf(part) };
  },

  dom({ selector, element_limit, text_limit, include_attributes }) {
    const roots = bySelector(selector);
    if (!roots.length) throw new Refusal(`nothing matches the selector ${quote(selector)}`);
    const all = new Set(roots.flatMap((root) =>
      [root, ...queryAll("*", root), ...(shadowOf(root) ? queryAll("*", shadowOf(root)) : [])]));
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
