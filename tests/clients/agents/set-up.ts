// Connects a coding agent by doing what agentws prints, and nothing else.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { appendFile, mkdir } from "node:fs/promises";
import type { Person, Running } from "./person.ts";

const BASE32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

/** Follows the agent's part of `printed`. `signIn` is the person's browser, if the steps open one. */
export async function followSetUp(person: Person, printed: string, signIn?: (url: string) => Promise<void>): Promise<void> {
  const section = printed.split("\n\n").find((part) => part.startsWith(`${person.agent.name}\n`));
  assert.ok(section, `there is no set-up for ${person.agent.name} in:\n${printed}`);
  let signIns = 0;
  for (const [, say, indented] of `${section}\n`.matchAll(/^ {2}(\S.*)\n((?: {4}.*\n)+)/gm)) {
    const pasted = indented.replaceAll(/^ {4}/gm, "");
    const file = /^Add to ~\/(\S+):$/.exec(say)?.[1];
    if (file) {
      await append(person, file, pasted);
      continue;
    }
    // A sign-in wants a terminal.
    const running = person.run(["script", "-qefc", pasted, "/dev/null"]);
    const url = await authorizationUrl(running);
    if (url) {
      assert.ok(signIn, `${person.agent.name} asks for a sign-in`);
      signIns++;
      await signIn(url);
    }
    await running.succeeds();
  }
  assert.equal(signIns, signIn ? 1 : 0, "the number of sign-ins");

  const setting = /Unattended: put `(.+)` under `.+` in ~\/(\S+)\.$/m.exec(section);
  if (setting) await append(person, setting[2], `${setting[1]}\n`);
}

async function append(person: Person, file: string, text: string): Promise<void> {
  await mkdir(`${person.home}/${file}`.replace(/[^/]+$/, ""), { recursive: true });
  await appendFile(`${person.home}/${file}`, text);
}

/** Nothing if the program ends without showing one. */
async function authorizationUrl(running: Running): Promise<string | undefined> {
  for (;;) {
    const url = /(http\S+?\/oauth\/authorize\?[!-~]+)[^!-~]/.exec(running.output)?.[1];
    if (url || running.child.exitCode !== null) return url;
    await Promise.race([once(running.child.stdout!, "data"), running.closed]);
  }
}

/** What an authenticator app shows now (RFC 6238). */
function authenticatorCode(enrolment: string): string {
  const secret = new URL(enrolment).searchParams.get("secret") ?? "";
  const bits = [...secret].map((letter) => BASE32.indexOf(letter).toString(2).padStart(5, "0")).join("");
  const key = Buffer.from(bits.match(/.{8}/g)!.map((byte) => parseInt(byte, 2)));
  const step = Buffer.alloc(8);
  step.writeBigUInt64BE(BigInt(Math.floor(Date.now() / 30_000)));
  const digest = createHmac("sha1", key).update(step).digest();
  const number = digest.readUInt32BE(digest[19] & 15) & 0x7fffffff;
  return String(number % 1_000_000).padStart(6, "0");
}

/** Allows the client on the consent page of `agentws local --auth totp`, and goes back to it. */
export async function allowWithCode(url: string, enrolment: string): Promise<void> {
  const { origin } = new URL(url);
  const consent = await fetch(url);
  const page = await consent.text();
  const flow = /name="flow" value="([^"]+)"/.exec(page)?.[1];
  assert.ok(flow, page);
  const cookie = consent.headers.getSetCookie().map((header) => header.split(";")[0]).join("; ");
  const body = new URLSearchParams({ flow, decision: "allow", code: authenticatorCode(enrolment) });
  const allowed = await fetch(`${origin}/oauth/consent`, { method: "POST", body, headers: { cookie, origin }, redirect: "manual" });
  const callback = allowed.headers.get("location");
  assert.ok(callback, await allowed.text());
  await fetch(callback, { redirect: "manual" });
}
