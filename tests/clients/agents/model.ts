// Stands in for a model's API, so that a test decides each tool call and reads what the model would be sent.
import { EventEmitter, on, once } from "node:events";
import { type ServerResponse, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export interface ServerEvent {
  type: string;
  [field: string]: unknown;
}

/** One request of the client. It waits until it is answered. */
export interface Prompt {
  body: any;
  answer(events: ServerEvent[]): void;
}

export interface Model {
  url: string;
  next(): Promise<Prompt>;
  close(): void;
}

function stream(response: ServerResponse, events: ServerEvent[]): void {
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
}

/** `isTurn` tells the conversation's requests from a client's errands, such as naming the chat. */
export async function startModel(path: string, isTurn: (body: any) => boolean): Promise<Model> {
  const arrivals = new EventEmitter();
  const prompts = on(arrivals, "prompt");
  const server = createServer(async (request, response) => {
    const isAsked = request.method === "POST" && request.url?.split("?")[0] === path;
    const body = isAsked ? await json(request) : undefined;
    if (!body || !isTurn(body)) return response.writeHead(404).end();
    arrivals.emit("prompt", { body, answer: (events: ServerEvent[]) => stream(response, events) });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    next: async () => (await prompts.next()).value![0],
    close: () => server.close().closeAllConnections(),
  };
}
