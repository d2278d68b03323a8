// What differs between the coding agents: how each is started, and the form of its model's API.
import type { ServerEvent } from "./model.ts";

export interface Agent {
  /** As agentws heads its set-up. */
  name: string;
  command: string;
  program: string;
  apiPath: string;
  namesConversation: boolean;
  environment(model: string): Record<string, string>;
  chatArguments(model: string): string[];
  isTurn(request: any): boolean;
  /** The model's reply that calls one of agentws's tools. */
  callTool(id: string, tool: string, input: object): ServerEvent[];
  /** The same for the agent's own shell. */
  callShell(id: string, command: string): ServerEvent[];
  finish(): ServerEvent[];
  /** What the model is sent for that call. */
  result(request: any, id: string): string;
}

const MODULES = `${import.meta.dirname}/../node_modules`;

function textOf(content: string | { text?: string }[]): string {
  return typeof content === "string" ? content : content.map((part) => part.text ?? "").join("");
}

function response(item: object): ServerEvent[] {
  const id = crypto.randomUUID();
  return [
    { type: "response.created", response: { id } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id, usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 } } },
  ];
}

/** Codex's default model calls tools from JavaScript. */
function script(id: string, tool: string, input: object): ServerEvent[] {
  const code = `text(await tools.${tool}(${JSON.stringify(input)}))`;
  return response({ type: "custom_tool_call", name: "exec", call_id: id, input: code });
}

export const CODEX: Agent = {
  name: "Codex",
  command: "codex",
  program: `${MODULES}/@openai/codex/bin/codex.js`,
  apiPath: "/v1/responses",
  namesConversation: true,
  environment: () => ({ STANDIN_KEY: "made-up" }),
  chatArguments: (model) => {
    const settings = [
      'model_provider="standin"',
      `model_providers.standin={name="standin",base_url="${model}/v1",env_key="STANDIN_KEY",wire_api="responses"}`,
      "check_for_update_on_startup=false",
      "analytics.enabled=false",
      "feedback.enabled=false",
      "features.plugins=false",
      "features.apps=false",
    ];
    return ["exec", "--skip-git-repo-check", ...settings.flatMap((setting) => ["-c", setting]), "go"];
  },
  isTurn: () => true,
  callTool: (id, tool, input) => script(id, `mcp__agentws__${tool}`, input),
  callShell: (id, cmd) => script(id, "exec_command", { cmd }),
  finish: () => response({ type: "message", role: "assistant", content: [{ type: "output_text", text: "Done." }] }),
  result: (request, id) => textOf(request.input.findLast((item: any) => item.call_id === id && item.output).output),
};

function message(block: object, delta: object, stop_reason: string): ServerEvent[] {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const id = `msg_${crypto.randomUUID()}`;
  return [
    { type: "message_start", message: { id, type: "message", role: "assistant", model: "standin", content: [], usage } },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ];
}

function toolUse(id: string, name: string, input: object): ServerEvent[] {
  const delta = { type: "input_json_delta", partial_json: JSON.stringify(input) };
  return message({ type: "tool_use", id, name, input: {} }, delta, "tool_use");
}

export const CLAUDE_CODE: Agent = {
  name: "Claude Code",
  command: "claude",
  program: `${MODULES}/@anthropic-ai/claude-code-${process.platform}-${process.arch}/claude`,
  apiPath: "/v1/messages",
  namesConversation: false,
  environment: (model) => ({
    ANTHROPIC_BASE_URL: model,
    ANTHROPIC_API_KEY: "made-up",
    DISABLE_TELEMETRY: "1",
    DISABLE_AUTOUPDATER: "1",
    DISABLE_ERROR_REPORTING: "1",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  }),
  chatArguments: () => ["-p", "go", "--allowedTools", "mcp__agentws"],
  isTurn: (request) => request.tools?.length > 0,
  callTool: (id, tool, input) => toolUse(id, `mcp__agentws__${tool}`, input),
  callShell: (id, command) => toolUse(id, "Bash", { command }),
  finish: () => message({ type: "text", text: "" }, { type: "text_delta", text: "Done." }, "end_turn"),
  result: (request, id) => {
    const blocks = request.messages.flatMap((sent: any) => sent.content);
    return textOf(blocks.find((block: any) => block.tool_use_id === id).content);
  },
};
