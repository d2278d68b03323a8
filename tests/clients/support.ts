import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Client } from "@modelcontextprotocol/client";

export const CLIENT_INFO = { name: "agentws-client-tests", version: "1" };

export function setting(name: string): string {
  const value = process.env[name];
  assert.ok(value, `set ${name} in the environment`);
  return value;
}

/** The URL for a program. The client then checks each result against its tool's output schema. */
export const recordsUrl = () => new URL(`${setting("AGENTWS_URL")}?results=records`);

/** Lists the tools, writes a script and runs it in the sandbox. */
export async function writeAndRun(client: Client): Promise<void> {
  const names = (await client.listTools()).tools.map((tool) => tool.name);
  for (const name of ["read_file", "write_file", "list_files", "run_command"]) {
    assert.ok(names.includes(name), `${name} is not among ${names}`);
  }

  // The workspace outlives the test, so an earlier run's file must not be able to pass it.
  const nonce = randomUUID();
  const contents = `console.log("${nonce} é", process.getuid()); console.error("warning"); process.exitCode = 3;\n`;
  const written = await client.callTool({ name: "write_file", arguments: { file_path: "from_typescript.js", contents } });
  assert.ok(!written.isError, JSON.stringify(written.content));

  const ran = await client.callTool({ name: "run_command", arguments: { command: "node from_typescript.js" } });
  assert.ok(!ran.isError, JSON.stringify(ran.content));
  assert.partialDeepStrictEqual(ran.structuredContent, { exit_code: 3, stdout: `${nonce} é 1000\n`, stderr: "warning\n" });
}
