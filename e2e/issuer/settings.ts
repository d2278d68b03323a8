import { createPrivateKey } from "node:crypto";
import { readFileSync } from "node:fs";
import { calculateJwkThumbprint, exportJWK } from "jose";

function required(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`set ${name} in the environment`);
  return value;
}

const secret = (name: string) => readFileSync(`${required("KEYS_DIR")}/${name}`);

export const ISSUER_URL = required("ISSUER_URL");
/** The one resource that tokens are issued for, and so their audience. */
export const MCP_URL = required("MCP_URL");

/** Whether the provider has what MCP clients need of it: registration and resource indicators. Most do not. */
export const KNOWS_MCP = required("KNOWS_MCP") === "true";
/** Where the test cluster's proxy ends TLS. */
export const PROXY_URL = "https://localhost:30443";

export const TLS = { cert: secret("tls.crt"), key: secret("tls.key") };
export const SIGNING_KEY = createPrivateKey(secret("signing.key"));
const jwk = await exportJWK(SIGNING_KEY);
export const SIGNING_JWK = { ...jwk, kid: await calculateJwkThumbprint(jwk), alg: "RS256", use: "sig" };

export const SCOPES = [
  "workspace:read",
  "workspace:write",
  "command:run",
  "browser:use",
  "network:fetch",
  "secrets:use",
  "database:use",
  "admin:install",
  "deploy:run",
  "github:write",
];
