// A certified OpenID provider, whose sign-in page accepts any name and password.
import { randomBytes } from "node:crypto";
import Provider, { errors } from "oidc-provider";
import { ISSUER_URL, KNOWS_MCP, MCP_URL, PROXY_URL, SCOPES, SIGNING_JWK } from "./settings.ts";

const HOUR = 3600;
const DAY = 24 * HOUR;

const emailClaims = (sub: string) => ({
  email: sub.includes("@") ? sub : `${sub}@example.test`,
  email_verified: !sub.startsWith("unverified"),
});

export const provider = new Provider(ISSUER_URL, {
  clients: [{
    client_id: "agentws",
    client_secret: "development-secret",
    grant_types: ["authorization_code", "refresh_token"],
    redirect_uris: [MCP_URL, PROXY_URL].map((url) => new URL("/oauth/callback", url).href),
  }],
  jwks: { keys: [SIGNING_JWK] },
  cookies: { keys: [randomBytes(32).toString("hex")] },
  scopes: ["openid", "offline_access", ...SCOPES],
  claims: { openid: ["sub"], email: ["email", "email_verified", "groups"] },
  findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub, groups: [`team-${sub}`], ...emailClaims(sub) }) }),
  extraTokenClaims: (_context, token) => ("accountId" in token ? emailClaims(token.accountId) : undefined),
  pkce: { required: () => true },
  // By default `offline_access` counts only together with `prompt=consent`, which not every client sends.
  issueRefreshToken: (_context, client) => client.grantTypeAllowed("refresh_token"),
  ttl: { AccessToken: HOUR, IdToken: HOUR, Interaction: HOUR, Grant: DAY, RefreshToken: DAY, Session: DAY },
  features: {
    devInteractions: { enabled: true },
    registration: { enabled: KNOWS_MCP },
    resourceIndicators: {
      enabled: KNOWS_MCP,
      defaultResource: () => MCP_URL,
      useGrantedResource: () => true,
      getResourceServerInfo(_context, resource) {
        if (resource !== MCP_URL) throw new errors.InvalidTarget(`the only resource is ${MCP_URL}`);
        return { audience: MCP_URL, scope: SCOPES.join(" "), accessTokenFormat: "jwt", jwt: { sign: { alg: "RS256" } } };
      },
    },
  },
});
