// The official TypeScript client, in each protocol revision.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, type ClientOptions, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { CLIENT_INFO, recordsUrl, setting, writeAndRun } from "./support.ts";

const NEWEST = "2026-07-28";

for (const revision of [NEWEST, "2025-11-25", "2025-06-18", "2025-03-26"]) {
  test(`writes a file and runs it in revision ${revision}`, async (t) => {
    const options: ClientOptions =
      revision === NEWEST
        ? { versionNegotiation: { mode: "auto" } }
        : { versionNegotiation: { mode: "legacy" }, supportedProtocolVersions: [revision] };
    const client = new Client(CLIENT_INFO, options);
    t.after(() => client.close());
    const authProvider = { token: async () => setting("AGENTWS_TOKEN") };
    await client.connect(new StreamableHTTPClientTransport(recordsUrl(), { authProvider }));

    assert.equal(client.getNegotiatedProtocolVersion(), revision);
    await writeAndRun(client);
  });
}
