// Codex against an install, from inside the test cluster's network, which has no way out.
import { mkdir, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { setting } from "../support.ts";
import { CODEX } from "./agents.ts";
import { Person } from "./person.ts";
import { fixAFault } from "./task.ts";

test("Codex fixes a fault in a pod", async (t) => {
  const person = await Person.arrive(t, CODEX);
  const settings = [
    "[mcp_servers.agentws]",
    `url = "${setting("AGENTWS_URL")}"`,
    `http_headers = { Authorization = "Bearer ${setting("AGENTWS_TOKEN")}" }`,
    'default_tools_approval_mode = "approve"',
  ];
  await mkdir(`${person.home}/.codex`);
  await writeFile(`${person.home}/.codex/config.toml`, settings.join("\n"));
  const chat = await person.chat();
  await fixAFault(chat, "greeter");
  await chat.end();
});
