// The same tasks through `agentws local` and @playwright/mcp, on one Chromium build: look, act, and see the outcome.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const ROUNDS = 3;
const [program, chromium] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "agentws-bench-"));
const browser = join(folder, "chromium");
const LOOPBACK_ONLY = "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1'";
writeFileSync(browser, `#!/bin/sh\nexec '${chromium}' ${LOOPBACK_ONLY} "$@"\n`, { mode: 0o755 });

const BUTTON = `<button onclick="this.textContent = 'Done'">Go</button>`;
const link = (_, n) => `<a href="#${n}" onclick="this.textContent = 'Done'">Link ${n}.</a><br>`;
const pageAt = (path) => ({
  "/button": BUTTON,
  "/shadow": `<div><template shadowrootmode=open>${BUTTON}</template></div>`,
  "/frame": `<iframe src="http://localhost:${server.address().port}/button"></iframe>`,
  "/dialog": `<button onclick="if (confirm('Sure?')) this.textContent = 'Done'">Go</button>`,
  "/some-links": path === "/some-links" && Array.from({ length: 700 }, link).join(""),
  "/links": path === "/links" && Array.from({ length: 20_000 }, link).join(""),
})[path];
const server = createServer(({ url }, response) => {
  const isScript = /^\/assets\/[\w-]+\.js$/.test(url);
  response.setHeader("Content-Type", isScript ? "text/javascript" : "text/html");
  response.end(pageAt(url) ?? readFileSync(join(import.meta.dirname, "dist", isScript ? url : "index.html")));
}).listen(0, "127.0.0.1");
await once(server, "listening");

async function startAgentws() {
  const options = ["--auth", "none", "--listen", "127.0.0.1:0", "--root", join(folder, "root"), "--state-dir", join(folder, "state")];
  const child = spawn(program, ["local", ...options], { env: { ...process.env, AGENTWS_BROWSER: browser } });
  let url;
  for await (const line of createInterface(child.stdout)) if ((url = /http:\S+\/mcp/.exec(line)?.[0])) break;
  const headers = { "Content-Type": "application/json", Accept: "application/json, text/event-stream", "MCP-Protocol-Version": "2025-06-18" };
  const send = async (message) => {
    const reply = await (await fetch(url, { method: "POST", headers, body: JSON.stringify(message) })).text();
    return JSON.parse(/\{.*\}/.exec(reply)[0]);
  };
  return { child, send, prefix: "browser_session_", common: { session_id: "bench" } };
}

async function startPlaywright() {
  const cli = join(import.meta.dirname, "node_modules/@playwright/mcp/cli.js");
  const options = ["--headless", "--isolated", "--executable-path", browser, ...(process.getuid() === 0 ? ["--no-sandbox"] : [])];
  const child = spawn(process.execPath, [cli, ...options], { cwd: folder });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const send = async (message) => {
    child.stdin.write(`${JSON.stringify(message)}\n`);
    for (;;) {
      const reply = JSON.parse((await lines.next()).value);
      if (reply.id === message.id) return reply;
    }
  };
  const params = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "bench", version: "1" } };
  await send({ jsonrpc: "2.0", id: 0, method: "initialize", params });
  return { child, send, prefix: "browser_", common: {} };
}

const refOf = (text, name) => /\[(?:ref=)?(\w+)\]/.exec(text.split("\n").find((line) => line.includes(`"${name}" [`)))[1];

/** Presses the element of this name. Both sides search a long page instead of reading it. */
function pressing(name, { hasDialog, isLong } = {}) {
  return [
    async (call, url) => {
      const ref = refOf(await call("open", { url, search: isLong ? name : undefined }), name);
      const changes = await call("interact", { actions: [{ action: "click", ref }] });
      return hasDialog ? call("interact", { actions: [{ action: "accept_dialog" }] }) : changes;
    },
    async (call, url) => {
      const look = (text) => (isLong ? call("find", { text }) : call("snapshot", {}));
      await call("navigate", { url });
      await call("click", { target: refOf(await look(name), name) });
      if (hasDialog) await call("handle_dialog", { accept: true });
      return look("Done");
    },
  ];
}

const ordering = [
  async (call, url) => {
    await call("open", { url });
    await call("interact", { actions: [{ action: "wait_for_text", text: "Gift" }] });
    const fills = [["Name", "Done"], ["Day", "2030-01-31"]].map(([label, value]) => ({ action: "fill", label, value }));
    const clicks = ["Terms", "Agree", "Order"].map((name) => ({ action: "click", role: "button", name }));
    return call("interact", { actions: [...fills, ...clicks] });
  },
  async (call, url) => {
    await call("navigate", { url });
    await call("wait_for", { text: "Gift" });
    const page = await call("snapshot", {});
    const fields = [["Name", "Done"], ["Day", "2030-01-31"]].map(([name, value]) => ({ target: refOf(page, name), name, type: "textbox", value }));
    await call("fill_form", { fields });
    for (const name of ["Terms", "Agree", "Order"]) await call("click", { target: `button:text-is("${name}")` });
    return call("snapshot", {});
  },
];

const TASKS = [
  ["React form", "/", ordering, "Ordered: Done"],
  ["Shadow root", "/shadow", pressing("Go"), "Done"],
  ["Cross-site frame", "/frame", pressing("Go"), "Done"],
  ["Dialog", "/dialog", pressing("Go", { hasDialog: true }), "Done"],
  ["700 links", "/some-links", pressing("Link 699.", { isLong: true }), "Done"],
  ["20,000 links", "/links", pressing("Link 19999.", { isLong: true }), "Done"],
];

async function measure({ send, prefix, common }, task, path, outcome) {
  const cost = { calls: 0, bytes: 0, ms: -performance.now() };
  const call = async (name, given) => {
    const params = { name: prefix + name, arguments: { ...common, ...given } };
    const { result } = await send({ jsonrpc: "2.0", id: ++cost.calls, method: "tools/call", params });
    const text = result.content.map((block) => block.text).join("");
    assert(!result.isError, text);
    cost.bytes += Buffer.byteLength(text);
    return text;
  };
  const last = await task(call, `http://127.0.0.1:${server.address().port}${path}`);
  assert(last.includes(outcome), last);
  return { ...cost, ms: Math.round(cost.ms + performance.now()) };
}

const sides = [await startAgentws(), await startPlaywright()];
try {
  console.log("| Task | Calls | Milliseconds | Result bytes |\n|---|---|---|---|");
  for (const [title, path, tasks, outcome] of TASKS) {
    const costs = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      for (const [index, side] of sides.entries()) costs[index].push(await measure(side, tasks[index], path, outcome));
    }
    const medians = (key) => costs.map((all) => all.map((cost) => cost[key]).sort((a, b) => a - b)[ROUNDS >> 1]).join(" / ");
    console.log(`| ${[title, ...["calls", "ms", "bytes"].map(medians)].join(" | ")} |`);
  }
} finally {
  await Promise.all(sides.map(({ child }) => child.kill() && once(child, "exit")));
  server.close().closeAllConnections();
  rmSync(folder, { recursive: true, force: true });
}
