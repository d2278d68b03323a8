// A small coding task, with checks of what the model is sent at each step.
import assert from "node:assert/strict";
import { networkInterfaces } from "node:os";
import type { Chat } from "./person.ts";

const FAULTY = 'def greet(name):\n    return "Hello, " + name.lower()\n';
const CHECK = 'from greet import greet\nassert greet("Zoë") == "Hello, Zoë", greet("Zoë")\nprint("all \\"good\\"")\n';

/** The agents are other people's programs, which must find nothing to call but the test's own servers. */
export function assertOnlyLoopback(): void {
  assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "run this through `tests/run agents`");
}

/** Codex's scripts print the result's JSON, so a test looks at its text blocks. */
export function shown(sent: string): string {
  const printed = /^Script completed\n.*\nOutput:\n(\{.*\})$/s.exec(sent)?.[1];
  if (!printed) return sent;
  const result = JSON.parse(printed);
  return [...result.content.map((block: any) => block.text), JSON.stringify(result.structuredContent)].join("");
}

export async function fixAFault(chat: Chat, project: string): Promise<void> {
  const call = async (tool: string, input: object) => shown(await chat.call(tool, input));
  await call("run_command", { command: `git init -q ${project}` });
  await call("open_project", { path: project });
  assert.match(await call("write_file", { file_path: "greet.py", contents: FAULTY }), new RegExp(project));
  await call("write_file", { file_path: "check.py", contents: CHECK });

  const failed = await call("run_command", { command: "python3 -B check.py" });
  assert.match(failed, /^[^\n]*exit.code\W+1\b/i);
  assert.equal(failed.split("\nAssertionError: Hello, zoë").length, 2, failed);

  await call("replace_in_file", { file_path: "greet.py", old_text: "name.lower()", new_text: "name" });
  const passed = await call("run_command", { command: "python3 -B check.py" });
  assert.match(passed, /^[^\n]*exit.code\W+0\b/i);
  assert.equal(passed.split('\nall "good"').length, 2, passed);
}
