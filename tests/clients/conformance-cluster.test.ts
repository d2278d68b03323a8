// The suite cannot send a token, so it goes through a proxy that adds one and changes nothing else.
import { once } from "node:events";
import http from "node:http";
import { pipeline } from "node:stream";
import { test } from "node:test";
import { checkConformance } from "./conformance.ts";
import { setting } from "./support.ts";

// The suite names the proxy as its Origin, so e2e/values.json allows this port.
const PROXY_PORT = 30090;

test("the cluster's gateway conforms", async (t) => {
  const { hostname, port, pathname } = new URL(setting("AGENTWS_URL"));
  const authorization = ["Authorization", `Bearer ${setting("AGENTWS_TOKEN")}`];
  const proxy = http.createServer((request, response) => {
    const headers = [...request.rawHeaders, ...authorization];
    const forwarded = http.request({ hostname, port, method: request.method, path: request.url, headers }, (reply) => {
      response.writeHead(reply.statusCode ?? 502, reply.rawHeaders).flushHeaders();
      pipeline(reply, response, () => {});
    });
    forwarded.on("error", (error) => response.destroy(error));
    request.pipe(forwarded);
  });
  await once(proxy.listen(PROXY_PORT, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());

  await checkConformance(t, `http://127.0.0.1:${PROXY_PORT}${pathname}`);
});
