// The part of the Anthropic Messages API that a chat with tools needs.

export interface Text {
  type: "text";
  text: string;
}

export interface Picture {
  type: "image";
  source: { type: "base64"; media_type: "image/png"; data: string };
}

export interface ToolUse {
  type: "tool_use";
  id: string;
  name: string;
  input: { command?: unknown; code?: unknown };
}

export interface ToolResult {
  type: "tool_result";
  tool_use_id: string;
  content: string | (Text | Picture)[];
  is_error: boolean;
}

export interface Message {
  role: "user" | "assistant";
  content: (Text | ToolUse | ToolResult)[];
}

export interface Reply {
  content: (Text | ToolUse)[];
  stop_reason: string;
}

export interface Model {
  url: string;
  key: string;
  name: string;
}

const INSTRUCTIONS =
  "You are a helpful assistant, with a Linux sandbox of your own for this chat. " +
  "The files that the user uploads are in /workspace.";

const BASH = {
  name: "bash",
  description: "Runs a script in the sandbox. Each call starts in /workspace, whose files persist.",
  input_schema: {
    type: "object",
    properties: { command: { type: "string" } },
    required: ["command"],
  },
};

const RUN_CODE = {
  name: "run_code",
  description:
    "Runs a Python notebook cell, with pandas and matplotlib. The user sees its plots too.",
  input_schema: { type: "object", properties: { code: { type: "string" } }, required: ["code"] },
};

export async function ask(model: Model, messages: Message[], signal: AbortSignal): Promise<Reply> {
  const response = await fetch(`${model.url}/v1/messages`, {
    method: "POST",
    headers: {
      "anthropic-version": "2023-06-01",
      "content-type": "application/json",
      "x-api-key": model.key,
    },
    body: JSON.stringify({
      model: model.name,
      max_tokens: 4096,
      system: INSTRUCTIONS,
      tools: [BASH, RUN_CODE],
      messages,
    }),
    signal,
  });
  if (!response.ok) {
    throw new Error(`the model answered ${response.status}: ${await response.text()}`);
  }
  return (await response.json()) as Reply;
}
