import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { checkConformance } from "./conformance.ts";
import { setting } from "./support.ts";

test("agentws local conforms", async (t) => {
  const folder = await mkdtemp(`${tmpdir()}/agentws-conformance-`);
  await mkdir(`${folder}/root`);
  const flags = ["--auth", "none", "--listen", "127.0.0.1:0", "--root", `${folder}/root`, "--state-dir", `${folder}/state`];
  const server = spawn(setting("AGENTWS_PROGRAM"), ["local", ...flags], {
    stdio: ["ignore", "pipe", "inherit"],
    env: { ...process.env, RUST_LOG: "error" },
  });
  const exited = once(server, "exit");
  t.after(async () => {
    server.kill();
    await exited;
    await rm(folder, { recursive: true });
  });

  let url: string | undefined;
  for await (const line of createInterface(server.stdout)) {
    url = /^\s*URL:\s+(\S+)/.exec(line)?.[1];
    if (url) break;
  }
  assert.ok(url, "agentws local ended without printing its URL");
  await checkConformance(t, url);
});
