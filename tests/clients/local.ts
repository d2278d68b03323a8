// `agentws local` in a home folder of its own, for as long as one test.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { setting } from "./support.ts";

export interface Local {
  url: string;
  root: string;
  /** All that it has printed. */
  output(): string;
  /** The first word after each line that begins with `label`. */
  printed(label: string): string[];
}

export async function startLocal(t: TestContext, ...flags: string[]): Promise<Local> {
  const home = await realpath(await mkdtemp(`${tmpdir()}/agentws-local-`));
  const root = `${home}/workspace`;
  await mkdir(root);
  const server = spawn(setting("AGENTWS_PROGRAM"), ["local", "--listen", "127.0.0.1:0", "--root", root, ...flags], {
    stdio: ["ignore", "pipe", "pipe"],
    env: { PATH: process.env.PATH, HOME: home, LANG: "C.UTF-8", RUST_LOG: "error" },
  });
  const exited = once(server, "exit");
  t.after(async () => {
    server.kill();
    await exited;
    await rm(home, { recursive: true });
  });
  createInterface(server.stderr).on("line", (line) => line.includes(" audit: ") || console.error(line));

  let output = "";
  server.stdout.setEncoding("utf8").on("data", (text) => (output += text));
  while (!output.includes("to stop.")) {
    await Promise.race([once(server.stdout, "data"), exited]);
    assert.equal(server.exitCode, null, "agentws local ended before it was ready");
  }
  const printed = (label: string) => [...output.matchAll(new RegExp(`^${label}: (\\S+)`, "gm"))].map((match) => match[1]);
  return { url: printed("URL")[0], root, output: () => output, printed };
}
