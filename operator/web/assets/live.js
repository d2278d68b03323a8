// The one WebSocket, which is open only while the tab can be seen.

import { address, request } from "./api.js";
import { toast } from "./widgets.js";

const FIRST_PAUSE_MS = 250;
const LAST_PAUSE_MS = 10_000;

/** @typedef {{tool: string, workspace: string, arguments: Record<string, unknown>}} Call */
/** @typedef {{result?: any, failure?: string, running?: false}} Reply */

/** @type {Map<number, {call: Call, onReply: (reply: Reply) => void}>} */
const views = new Map();
/** @type {WebSocket | undefined} */
let socket;
let [nextId, pause, isSignedOut] = [1, FIRST_PAUSE_MS, false];

/** @param {unknown} order */
function send(order) {
  const isOpen = socket?.readyState === WebSocket.OPEN;
  if (isOpen) socket?.send(JSON.stringify(order));
  return isOpen;
}

function connect() {
  if (socket || document.hidden || isSignedOut) return;
  const own = (socket = new WebSocket(location.origin.replace(/^http/, "ws") + address("console/live")));
  own.onopen = () => {
    document.body.classList.remove("offline");
    for (const [id, { call }] of views) send({ watch: { id, call } });
  };
  own.onmessage = ({ data }) => {
    const reply = JSON.parse(data);
    pause = FIRST_PAUSE_MS;
    if (reply.id === null) toast(reply.failure, "bad");
    else views.get(reply.id)?.onReply(reply);
  };
  own.onclose = () => {
    if (socket !== own) return;
    socket = undefined;
    document.body.classList.add("offline");
    // A script is not told why a handshake failed, and this finds out if the session has ended.
    request("GET", "me").catch(() => {});
    setTimeout(connect, pause);
    pause = Math.min(pause * 2, LAST_PAUSE_MS);
  };
}

addEventListener("signedout", () => (isSignedOut = true));
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) return connect();
  socket?.close();
  socket = undefined;
});

/**
 * Calls `onReply` with what a read-only tool gives, and again whenever that changes. Returns how to stop.
 * @param {Call} call @param {(reply: Reply) => void} onReply
 */
export function watch(call, onReply) {
  const id = nextId++;
  views.set(id, { call, onReply });
  if (!send({ watch: { id, call } })) connect();
  return () => void (views.delete(id) && send({ unwatch: { id } }));
}

/** Nothing is queued: a key that arrives late could do harm. @param {Call} call */
export function input(call) {
  if (!send({ input: call })) toast("The connection is down, so that input was not sent.", "bad");
}
