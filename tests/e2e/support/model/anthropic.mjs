// Anthropic's Messages API.
import { keywordIn, list, pieces, repeated, textOf, wholeText } from "./content.mjs";

const RETIRED = /^claude-([123]|instant|(opus|sonnet)-4-(0|1|2025))/;
const TOOL_NAME = /^[a-zA-Z0-9_-]{1,128}$/;
const PROPERTY_NAME = /^[a-zA-Z0-9_.-]{1,64}$/;
const STOP_REASONS = { refusal: "refusal", output_limit: "max_tokens" };
const ERRORS = {
  400: ["invalid_request_error", "Invalid request"],
  401: ["authentication_error", "invalid x-api-key"],
  402: ["billing_error", "Billing error"],
  403: ["permission_error", "Permission denied"],
  404: ["not_found_error", "Not found"],
  413: ["request_too_large", "Request exceeds the maximum size"],
  429: ["rate_limit_error", "This request would exceed your organization's rate limit"],
  500: ["api_error", "Internal server error"],
  504: ["timeout_error", "Request timed out"],
  529: ["overloaded_error", "Overloaded"],
};

function error(status, { message, note = "", retryIn } = {}) {
  const [type, usual] = ERRORS[status] ?? ERRORS[status < 500 ? 400 : 500];
  const headers = { "request-id": "req_scripted" };
  // This API names a wait only in the header, and in whole seconds.
  if (retryIn !== undefined) headers["retry-after"] = Math.ceil(retryIn);
  const body = { type: "error", error: { type, message: (message ?? usual) + note } };
  return { status, headers, body: { ...body, request_id: "req_scripted" } };
}

const invalid = (message) => error(400, { message });

const hasTuple = (schema) =>
  schema !== null &&
  typeof schema === "object" &&
  (Array.isArray(schema.items) || Object.values(schema).some(hasTuple));

function* toolRefusals(tools) {
  for (const [index, { type = "custom", name, input_schema: schema }] of tools.entries()) {
    if (type !== "custom") continue;
    const at = (field, words) => invalid(`tools.${index}.custom.${field}: ${words}`);
    if (!TOOL_NAME.test(name ?? ""))
      yield at("name", `String should match pattern '${TOOL_NAME.source}'`);
    if (schema?.type !== "object") yield at("input_schema.type", "Input should be 'object'");
    if (keywordIn(schema, ["oneOf", "allOf", "anyOf"])) {
      yield at(
        "input_schema",
        "input_schema does not support oneOf, allOf, or anyOf at the top level",
      );
    }
    if (!Object.keys(schema.properties ?? {}).every((key) => PROPERTY_NAME.test(key))) {
      yield at(
        "input_schema.properties",
        `Property keys should match pattern '${PROPERTY_NAME.source}'`,
      );
    }
    if (hasTuple(schema)) {
      yield at("input_schema", "JSON schema is invalid. It must match JSON Schema draft 2020-12");
    }
  }
  if (repeated(tools.map(({ name }) => name))) yield invalid("tools: Tool names must be unique.");
}

function* historyRefusals(messages) {
  const ids = (message, type, field) =>
    list(message?.content).flatMap((block) => (block.type === type ? [block[field]] : []));
  const calls = (index) => ids(messages[index], "tool_use", "id");
  const results = (index) => ids(messages[index], "tool_result", "tool_use_id");
  for (const index of messages.keys()) {
    const open = calls(index).find((id) => !results(index + 1).includes(id));
    if (open) {
      yield invalid(
        `messages.${index}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${open}`,
      );
    }
    const stray = results(index).find((id) => !calls(index - 1).includes(id));
    if (stray) {
      yield invalid(
        `messages.${index}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${stray}`,
      );
    }
    if (ids(messages[index], "text", "text").includes("")) {
      yield invalid("messages: text content blocks must be non-empty");
    }
  }
}

function* refusals({ headers, body, model }) {
  if (!headers["anthropic-version"]) yield invalid("anthropic-version: header is required");
  for (const field of ["model", "max_tokens", "messages"]) {
    if (!body[field]) yield invalid(`${field}: Field required`);
  }
  if (RETIRED.test(model)) yield error(404, { message: `model: ${model}` });
  if (body.messages.length === 0) yield invalid("messages: at least one message is required");
  if (body.thinking?.budget_tokens >= body.max_tokens) {
    yield invalid("`max_tokens` must be greater than `thinking.budget_tokens`");
  }
  yield* toolRefusals(list(body.tools));
  yield* historyRefusals(body.messages);
}

export const anthropic = {
  name: "anthropic",
  namedEvents: true,
  tools: (body) => list(body.tools).map(({ name }) => ({ name })),
  results: (body) =>
    list(body.messages)
      .flatMap((message) => list(message.content))
      .filter((block) => block.type === "tool_result")
      .map((block) => textOf(block.content)),
  wantsJson: (body) => Boolean(body.output_config?.format ?? body.output_format),
  whole(answer) {
    const { id, model, think, calls, usage } = answer;
    const content = think ? [{ type: "thinking", thinking: think, signature: "c2ln" }] : [];
    if (answer.text !== undefined) content.push({ type: "text", text: wholeText(answer) });
    for (const { id: call, name, arguments: input } of calls) {
      content.push({ type: "tool_use", id: `toolu_${call}`, name, input });
    }
    return {
      id: `msg_${id}`,
      type: "message",
      role: "assistant",
      model,
      content,
      stop_reason: STOP_REASONS[answer.ending] ?? (calls.length > 0 ? "tool_use" : "end_turn"),
      stop_sequence: null,
      usage: { input_tokens: usage.input, output_tokens: usage.output },
    };
  },
  async *stream(answer) {
    const { content, stop_reason, usage, ...head } = this.whole(answer);
    yield {
      type: "message_start",
      message: { ...head, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } },
    };
    for (const [index, block] of content.entries()) {
      const start = (empty) => ({
        type: "content_block_start",
        index,
        content_block: { ...block, ...empty },
      });
      const delta = (fields) => ({ type: "content_block_delta", index, delta: fields });
      if (block.type === "thinking") {
        yield start({ thinking: "", signature: "" });
        yield delta({ type: "thinking_delta", thinking: block.thinking });
        yield delta({ type: "signature_delta", signature: block.signature });
      } else if (block.type === "tool_use") {
        yield start({ input: {} });
        yield delta({ type: "input_json_delta", partial_json: JSON.stringify(block.input) });
      } else {
        yield start({ text: "" });
        for await (const text of pieces(answer)) yield delta({ type: "text_delta", text });
      }
      yield { type: "content_block_stop", index };
    }
    yield {
      type: "message_delta",
      delta: { stop_reason, stop_sequence: null },
      usage: { output_tokens: usage.output_tokens },
    };
    yield { type: "message_stop" };
  },
  opening: (body) => body.messages?.find(({ role }) => role === "user"),
  isContent: (event) => event.type === "content_block_delta",
  eventsBeforeContent: 1,
  errorEvents: ({ body }) => [body],
  refusals,
  error,
  overloaded: () => error(529),
  badKey: () => error(401),
  noQuota: () => invalid("Your credit balance is too low to access the Anthropic API."),
  tooLong: () => invalid("prompt is too long: 1200000 tokens > 1000000 maximum"),
};
