// The routes under /api/v1.

const CSRF = document.querySelector("#account [name=csrf]")?.getAttribute("value") ?? "";
const UNREACHABLE = "The gateway did not answer. Check the effect before you try again.";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** @param {string} path @param {Query} query Null and undefined are left out. */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

/** @param {string} path @param {Query} [query] */
export const address = (path, query = {}) => withQuery(`/api/v1/${path}`, query);

/** Something would be lost if the action went ahead. */
export class InTheWay extends Error {}

/** @param {number} status @param {string} text @returns {any} */
function answer(status, text) {
  if (status === 401) dispatchEvent(new Event("signedout"));
  let body;
  try {
    body = JSON.parse(text);
  } catch {
    throw new Error(`The gateway, or a proxy in front of it, answered with the status ${status}.`);
  }
  if (status >= 400) throw new (body.in_the_way ? InTheWay : Error)(body.error_description);
  return body;
}

/** @param {string} method @param {string} path @param {Query} [query] @param {unknown} [body] */
export async function request(method, path, query = {}, body = undefined) {
  const headers = { "x-csrf-token": CSRF, "content-type": "application/json" };
  const response = await fetch(address(path, query), { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  return answer(response.status, await response.text());
}

/** @param {string} tool @param {Record<string, unknown>} parameters */
export const callTool = (tool, parameters) => request("POST", `console/tools/${tool}`, {}, parameters);

/**
 * Streams a file into a workspace. Unlike fetch, this can say how far it is.
 * @param {File} file @param {Query} query @param {(share: number) => void} [onProgress]
 * @returns {Promise<any>}
 */
export async function upload(file, query, onProgress) {
  const sending = new XMLHttpRequest();
  await new Promise((resolve, reject) => {
    sending.open("PUT", address("files/content", query));
    sending.setRequestHeader("x-csrf-token", CSRF);
    sending.setRequestHeader("content-type", "application/octet-stream");
    sending.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    sending.onload = resolve;
    sending.onerror = () => reject(new Error(UNREACHABLE));
    sending.send(file);
  });
  return answer(sending.status, sending.responseText);
}
