// The development issuer. Its pod is on the node's network, so only the node reaches the mint's loopback port.
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { mint } from "./mint.ts";
import { provider } from "./provider.ts";
import { TLS } from "./settings.ts";

const PROVIDER_PORT = 8443;
const MINT_PORT = 9001;

// PID 1 ignores signals that it has no handler for.
process.on("SIGTERM", () => process.exit(0));

// The start-up probe asks the provider, so the mint comes first.
await once(http.createServer(mint).listen(MINT_PORT, "127.0.0.1"), "listening");
https.createServer(TLS, provider.callback()).listen(PROVIDER_PORT);
