// Codex and Claude Code against `agentws local`, with a script in the place of their model.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { type TestContext, test } from "node:test";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import { startLocal } from "../local.ts";
import { setting } from "../support.ts";
import { type Agent, CLAUDE_CODE, CODEX } from "./agents.ts";
import { Person } from "./person.ts";
import { allowWithCode, followSetUp } from "./set-up.ts";
import { assertOnlyLoopback, fixAFault, shown } from "./task.ts";

assertOnlyLoopback();

const SOURCE = (await readFile(`${import.meta.dirname}/agents.ts`, "utf8")).slice(0, 4096);

async function connect(t: TestContext, agent: Agent, ...flags: string[]) {
  const local = await startLocal(t, ...flags);
  const person = await Person.arrive(t, agent);
  const [enrolment] = local.printed("Authenticator");
  await followSetUp(person, local.output(), enrolment ? (url) => allowWithCode(url, enrolment) : undefined);
  return { local, person };
}

for (const agent of [CODEX, CLAUDE_CODE]) {
  for (const auth of ["token", "totp"]) {
    test(`${agent.name} is set up as printed for --auth ${auth}, and fixes a fault`, async (t) => {
      const { local, person } = await connect(t, agent, "--auth", auth);
      const chat = await person.chat();
      await fixAFault(chat, "greeter");
      await chat.end();
      assert.match(await readFile(`${local.root}/greeter/greet.py`, "utf8"), /\+ name\n$/);
    });
  }

  test(`${agent.name} pays no more for a command's output than in its own shell`, async (t) => {
    const { local, person } = await connect(t, agent);
    for (const folder of [local.root, `${person.home}/work`]) await writeFile(`${folder}/source.ts`, SOURCE);
    const chat = await person.chat();
    const ours = await chat.call("run_command", { command: "cat source.ts" });
    const own = await chat.ownShell("cat source.ts");
    assert.ok(shown(ours).includes(SOURCE.trimEnd()), ours);
    t.diagnostic(`${countTokens(ours)} tokens, against ${countTokens(own)}`);
    assert.ok(countTokens(ours) <= 1.05 * countTokens(own));
  });

  test(`${agent.name} passes the largest results on whole`, async (t) => {
    const { local, person } = await connect(t, agent);
    await writeFile(`${local.root}/large.ts`, `${SOURCE}\n`.repeat(100));
    const headers = { authorization: `Bearer ${local.printed("Token")[0]}`, "content-type": "application/json" };
    const chat = await person.chat();
    for (const [name, input] of [
      ["read_file", { file_path: "large.ts", max_lines: 9000 }],
      ["regex_search", { pattern: "e", max_results: 2000 }],
      ["run_command", { command: "cat large.ts", max_output_bytes: 1_000_000 }],
    ] as const) {
      const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: input } });
      const direct: any = await (await fetch(local.url, { method: "POST", headers, body })).json();
      const withoutHandles = (text: string) => text.replaceAll(/process_id: [\w-]+/g, "").trimEnd();
      assert.ok(direct.result.content[0].text.length > 20_000, direct.result.content[0].text);
      assert.equal(withoutHandles(shown(await chat.call(name, input))), withoutHandles(direct.result.content[0].text));
    }
  });

  test(`${agent.name} tells its model that there is a policy`, async (t) => {
    const policy = `${import.meta.dirname}/policy.txt`;
    const { person } = await connect(t, agent, "--policy-file", policy);
    const opening = JSON.stringify((await person.chat()).opening);
    // Codex shows only the start of the instructions until a tool is looked up.
    const expected = agent === CODEX ? /mcp__agentws: [^\\]*policy/ : new RegExp((await readFile(policy, "utf8")).trim());
    assert.match(opening, expected);
  });

  test(`two chats in ${agent.name} do not cross`, async (t) => {
    const { local, person } = await connect(t, agent);
    const chats = { alpha: await person.chat(), beta: await person.chat() };
    const readme = (project: string) => readFile(`${local.root}/${project}/README.md`, "utf8");
    for (const [project, chat] of Object.entries(chats)) {
      await mkdir(`${local.root}/${project}`);
      await writeFile(`${local.root}/${project}/README.md`, "as it was");
      await chat.call("open_project", { path: project });
    }
    for (const [project, chat] of Object.entries(chats)) {
      const sent = await chat.call("write_file", { file_path: "README.md", contents: project });
      if (agent.namesConversation) continue;
      assert.match(sent, /alpha.*beta|beta.*alpha/s);
      assert.equal(await readme("beta"), "as it was");
      await chat.call("write_file", { file_path: `${local.root}/${project}/README.md`, contents: project });
    }
    assert.deepEqual([await readme("alpha"), await readme("beta")], ["alpha", "beta"]);
  });
}

test("the default tool list is at most 10,000 tokens", (t) => {
  const listed = execFileSync(setting("AGENTWS_PROGRAM"), ["tools", "--profile", "chatgpt", "-o", "json"], { encoding: "utf8" });
  const tools = JSON.parse(listed).tools.map(({ name, description, inputSchema }: any) => ({ name, description, input_schema: inputSchema }));
  const tokens = countTokens(JSON.stringify(tools));
  t.diagnostic(`${tools.length} tools in ${tokens} tokens`);
  assert.ok(tools.length > 50 && tokens <= 10_000);
});
