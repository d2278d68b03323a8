// What a person's client does when it is given only the URL: discovery, registration, sign-in with PKCE, and refresh.
// `tests/clients/sign-in` runs it first against a provider that knows MCP, and then through the gateway.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import {
  Client,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
  type StoredOAuthClientInformation,
  type StoredOAuthTokens,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import { CALLBACK_PORT, signIn } from "./browser.ts";
import { CLIENT_INFO, recordsUrl, setting, writeAndRun } from "./support.ts";

const CALLBACK = `http://127.0.0.1:${CALLBACK_PORT}/callback`;
const THROUGH_GATEWAY = setting("SIGN_IN_AT") === "gateway";

class Credentials implements OAuthClientProvider {
  redirectUrl = CALLBACK;
  clientMetadata = {
    client_name: "The TypeScript client",
    redirect_uris: [CALLBACK],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  };
  client?: StoredOAuthClientInformation;
  saved?: StoredOAuthTokens;
  discovered?: OAuthDiscoveryState;
  verifier = "";
  signInPages: URL[] = [];

  clientInformation = () => this.client;
  saveClientInformation = (client: StoredOAuthClientInformation) => void (this.client = client);
  tokens = () => this.saved;
  saveTokens = (tokens: StoredOAuthTokens) => void (this.saved = tokens);
  discoveryState = () => this.discovered;
  saveDiscoveryState = (state: OAuthDiscoveryState) => void (this.discovered = state);
  codeVerifier = () => this.verifier;
  saveCodeVerifier = (verifier: string) => void (this.verifier = verifier);
  redirectToAuthorization = (url: URL) => void this.signInPages.push(url);
}

const transportFor = (authProvider: Credentials) =>
  new StreamableHTTPClientTransport(recordsUrl(), { authProvider });

async function begin(login: string) {
  const credentials = new Credentials();
  const anonymous = transportFor(credentials);
  await assert.rejects(new Client(CLIENT_INFO).connect(anonymous), UnauthorizedError);
  return { credentials, anonymous, ...(await signIn(credentials.signInPages[0].href, login)) };
}

const issuer = (...words: string[]) => execFileSync("kubectl", ["--namespace=agentws-dev", ...words]);

test("an address that the provider has not verified admits nobody", { skip: !THROUGH_GATEWAY }, async () => {
  const { url, seen } = await begin("unverified");
  assert.equal(url.pathname, "/oauth/callback");
  assert.match(seen, /does not admit you.*no verified email/);
});

test("signs in knowing only the URL, and refreshes a token that is refused", async (t) => {
  const { credentials, anonymous, url, seen } = await begin(setting("SIGN_IN_AS"));
  assert.equal(seen.includes("The TypeScript client asks to act as you"), THROUGH_GATEWAY, seen);
  assert.doesNotMatch(seen, /Content Security Policy/);
  await anonymous.finishAuth(url.searchParams);

  const client = new Client(CLIENT_INFO);
  t.after(() => client.close());
  await client.connect(transportFor(credentials));
  await writeAndRun(client);

  assert.ok(credentials.saved?.refresh_token);
  credentials.saved.access_token = "no-longer-valid";
  await writeAndRun(client);
  assert.equal(credentials.signInPages.length, 1);

  const command = `echo ${setting("SIGN_IN_AT")} >> ways-in; cat ways-in`;
  const ways = await client.callTool({ name: "run_command", arguments: { command } });
  const stdout = THROUGH_GATEWAY ? "provider\ngateway\n" : "provider\n";
  assert.partialDeepStrictEqual(ways.structuredContent, { stdout }, "both ways in lead to one workspace");

  if (THROUGH_GATEWAY) {
    issuer("scale", "deployment/issuer", "--replicas=0");
    issuer("wait", "pods", "--all", "--for=delete", "--timeout=120s");
    await writeAndRun(client);
  }
});
