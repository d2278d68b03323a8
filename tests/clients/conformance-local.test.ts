import { test } from "node:test";
import { checkConformance } from "./conformance.ts";
import { startLocal } from "./local.ts";

test("agentws local conforms", async (t) => {
  const { url } = await startLocal(t, "--auth", "none");
  await checkConformance(t, url);
});
