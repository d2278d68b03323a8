// What a person's client does when it is given only the URL: discovery, registration, sign-in with PKCE, and refresh.
import assert from "node:assert/strict";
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
import { CLIENT_INFO, setting, writeAndRun } from "./support.ts";

// Never dialled: the stand-in for a browser stops when it is sent there.
const CALLBACK = "http://127.0.0.1/callback";
const MAX_PAGES = 12;

class Credentials implements OAuthClientProvider {
  redirectUrl = CALLBACK;
  clientMetadata = {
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

/** Goes through the issuer's sign-in and consent forms, and returns what it sends to the callback. */
async function signIn(start: URL, login: string): Promise<URLSearchParams> {
  const cookies = new Map<string, string>();
  let url = start;
  let body: URLSearchParams | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const headers = { cookie: [...cookies.values()].join("; ") };
    const response = await fetch(url, { method: body ? "POST" : "GET", body, headers, redirect: "manual" });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    const page = await response.text();
    const location = response.headers.get("location");
    if (location) {
      [url, body] = [new URL(location, url), undefined];
      if (url.href.startsWith(CALLBACK)) return url.searchParams;
    } else {
      const prompt = /name="prompt" value="(\w+)"/.exec(page)?.[1];
      assert.ok(prompt, `${url} has no form: ${page}`);
      body = new URLSearchParams({ prompt, login, password: "anything" });
    }
  }
  assert.fail(`the sign-in did not end within ${MAX_PAGES} pages`);
}

test("signs in knowing only the URL, and refreshes a token that is refused", async (t) => {
  const credentials = new Credentials();
  const transport = () => new StreamableHTTPClientTransport(new URL(setting("AGENTWS_URL")), { authProvider: credentials });

  const anonymous = transport();
  await assert.rejects(new Client(CLIENT_INFO).connect(anonymous), UnauthorizedError);
  await anonymous.finishAuth(await signIn(credentials.signInPages[0], "signs-in"));

  const client = new Client(CLIENT_INFO);
  t.after(() => client.close());
  await client.connect(transport());
  await writeAndRun(client);

  assert.ok(credentials.saved?.refresh_token);
  credentials.saved.access_token = "no-longer-valid";
  await writeAndRun(client);
  assert.equal(credentials.signInPages.length, 1);
});
