// Called on a script's result. It calls a function, awaits a promise, and writes what JSON alone would lose or refuse.
async function toJson(most) {
  const result = await (typeof this === "function" ? this() : this);
  const above = [];
  const json = JSON.stringify(result, function (_, value) {
    if (typeof value === "bigint") return String(value);
    if (typeof value !== "object" || value === null) return value;
    if (value instanceof Node) return value.outerHTML ?? value.textContent;
    if (value instanceof Error) return String(value);
    while (above.length && above.at(-1).written !== this) above.pop();
    if (above.some((outer) => outer.value === value)) return "[circular]";
    const written = Symbol.iterator in value ? [...value] : value;
    above.push({ value, written });
    return written;
  });
  return json?.length > most ? `${json.slice(0, most)}… [${json.length - most} more characters]` : json;
}
