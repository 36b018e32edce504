// A scripted model on loopback. It speaks Anthropic Messages, OpenAI Responses, Chat Completions
// and Gemini, so one script drives any harness. Each model request takes the next step:
//
//   { say: "text" }               answer and end the turn
//   { shell: "command" }          call the shell tool on offer; `arguments` adds to its input
//   { tool: "name", arguments }   call the offered tool whose name ends that way
//   { status: 429 }               fail this request and all later ones, until the next script()
//   { hang: true }                never answer
//   held("first", "rest")         stream "first", and the rest once the test calls release()
//   (request) => step             decide from the request; may be async
//
// An answer can also carry `think: "text"` and `usage: { input, output }`.

import { once } from "node:events";
import { createServer } from "node:http";
import { gunzipSync } from "node:zlib";

/** What every answer reports as its token usage, unless its step says otherwise. */
export const USAGE = Object.freeze({ input: 100, output: 20 });

const SHELL_TOOLS = ["Bash", "bash", "exec_command", "run_shell_command"];

/** A step that streams `first`, resolves `started`, and sends `rest` after `release()`. */
export function held(first, rest = "") {
  const step = { say: first, rest };
  step.started = new Promise((resolve) => (step.markStarted = resolve));
  step.released = new Promise((resolve) => (step.release = resolve));
  return step;
}

/** Every string under `value`, leaving out the fields that only label content. */
function strings(value) {
  if (typeof value === "string") return [value];
  if (value === null || typeof value !== "object") return [];
  return Object.entries(value).flatMap(([key, child]) =>
    key === "type" || key === "role" ? [] : strings(child),
  );
}

const textOf = (value) => strings(value).join("\n");
const list = (value) => (Array.isArray(value) ? value : []);

async function* pieces(answer) {
  yield answer.text;
  if (!answer.held) return;
  answer.held.markStarted();
  await answer.held.released;
  if (answer.held.rest) yield answer.held.rest;
}

const wholeText = (answer) => answer.text + (answer.held?.rest ?? "");

// Each API reads a request (tools, results, wantsJson) and writes an answer (whole, stream, error).

const anthropic = {
  name: "anthropic",
  namedEvents: true,
  tools: (body) => list(body.tools).map(({ name }) => ({ name })),
  results: (body) =>
    list(body.messages)
      .flatMap((message) => list(message.content))
      .filter((block) => block.type === "tool_result")
      .map((block) => textOf(block.content)),
  wantsJson: (body) => Boolean(body.output_config?.format ?? body.output_format),
  error(status, message) {
    const type = { 401: "authentication_error", 429: "rate_limit_error" }[status] ?? "api_error";
    return { type: "error", error: { type, message } };
  },
  whole(answer) {
    const { id, model, think, call, usage } = answer;
    const content = think ? [{ type: "thinking", thinking: think, signature: "c2ln" }] : [];
    content.push(
      call
        ? { type: "tool_use", id: `toolu_${id}`, name: call.name, input: call.arguments }
        : { type: "text", text: wholeText(answer) },
    );
    return {
      id: `msg_${id}`,
      type: "message",
      role: "assistant",
      model,
      content,
      stop_reason: call ? "tool_use" : "end_turn",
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
};

function openaiError(status, message) {
  const code = { 401: "invalid_api_key", 429: "rate_limit_exceeded" }[status] ?? "server_error";
  return { error: { message, type: code, param: null, code } };
}

const responses = {
  name: "responses",
  namedEvents: true,
  tools: (body) =>
    [body, ...list(body.input).filter((item) => item.type === "additional_tools")]
      .flatMap((holder) => list(holder.tools))
      .flatMap((tool) =>
        tool.type === "namespace"
          ? list(tool.tools).map(({ name }) => ({ name, namespace: tool.name }))
          : [{ name: tool.name ?? tool.type }],
      ),
  results: (body) =>
    list(body.input)
      .filter((item) => item.type?.endsWith("_call_output"))
      .map((item) => textOf(item.output)),
  wantsJson: (body) => Boolean(body.text?.format?.type?.startsWith("json")),
  error: openaiError,
  whole(answer) {
    const { id, model, think, call, usage } = answer;
    const summary = [{ type: "summary_text", text: think }];
    const output = think ? [{ type: "reasoning", id: `rs_${id}`, summary }] : [];
    output.push(
      call
        ? {
            type: "function_call",
            id: `fc_${id}`,
            call_id: `call_${id}`,
            status: "completed",
            ...call,
            arguments: JSON.stringify(call.arguments),
          }
        : {
            type: "message",
            id: `msg_${id}`,
            role: "assistant",
            status: "completed",
            content: [{ type: "output_text", text: wholeText(answer), annotations: [] }],
          },
    );
    return {
      id: `resp_${id}`,
      object: "response",
      created_at: 0,
      status: "completed",
      model,
      output,
      usage: {
        input_tokens: usage.input,
        input_tokens_details: { cached_tokens: 0 },
        output_tokens: usage.output,
        output_tokens_details: { reasoning_tokens: 0 },
        total_tokens: usage.input + usage.output,
      },
    };
  },
  async *stream(answer) {
    const response = this.whole(answer);
    yield {
      type: "response.created",
      response: { ...response, status: "in_progress", output: [], usage: null },
    };
    for (const [output_index, item] of response.output.entries()) {
      const event = (type, fields) => ({ type: `response.${type}`, output_index, ...fields });
      const added = (empty) => event("output_item.added", { item: { ...item, ...empty } });
      const within = (type, fields) => event(type, { item_id: item.id, ...fields });
      if (item.type === "reasoning") {
        yield added({ summary: [] });
        const part = { type: "summary_text", text: "" };
        yield within("reasoning_summary_part.added", { summary_index: 0, part });
        yield within("reasoning_summary_text.delta", { summary_index: 0, delta: answer.think });
      } else if (item.type === "function_call") {
        yield added({ arguments: "", status: "in_progress" });
        yield within("function_call_arguments.delta", { delta: item.arguments });
      } else {
        yield added({ content: [], status: "in_progress" });
        const part = { ...item.content[0], text: "" };
        yield within("content_part.added", { content_index: 0, part });
        for await (const delta of pieces(answer)) {
          yield within("output_text.delta", { content_index: 0, delta });
        }
      }
      yield event("output_item.done", { item });
    }
    yield { type: "response.completed", response };
  },
};

const chat = {
  name: "chat",
  tools: (body) => list(body.tools).map((tool) => ({ name: tool.function?.name ?? tool.type })),
  results: (body) =>
    list(body.messages)
      .filter((message) => message.role === "tool")
      .map((message) => textOf(message.content)),
  wantsJson: (body) => Boolean(body.response_format?.type?.startsWith("json")),
  error: openaiError,
  whole(answer) {
    const { id, model, think, call, usage } = answer;
    const message = { role: "assistant", content: call ? null : wholeText(answer) };
    if (think) message.reasoning_content = think;
    if (call) {
      const target = { name: call.name, arguments: JSON.stringify(call.arguments) };
      message.tool_calls = [{ id: `call_${id}`, type: "function", function: target }];
    }
    return {
      id: `chatcmpl-${id}`,
      object: "chat.completion",
      created: 0,
      model,
      choices: [{ index: 0, message, finish_reason: call ? "tool_calls" : "stop" }],
      usage: {
        prompt_tokens: usage.input,
        completion_tokens: usage.output,
        total_tokens: usage.input + usage.output,
      },
    };
  },
  async *stream(answer, body) {
    const { choices, usage, ...head } = { ...this.whole(answer), object: "chat.completion.chunk" };
    const chunk = (delta, finish_reason = null) => ({
      ...head,
      choices: [{ index: 0, delta, finish_reason }],
    });
    yield chunk({ role: "assistant" });
    if (answer.think) yield chunk({ reasoning_content: answer.think });
    if (answer.call) {
      yield chunk({ tool_calls: [{ index: 0, ...choices[0].message.tool_calls[0] }] });
    } else {
      for await (const content of pieces(answer)) yield chunk({ content });
    }
    yield chunk({}, choices[0].finish_reason);
    // As with the real API, a stream carries usage only on request.
    if (body.stream_options?.include_usage) yield { ...head, choices: [], usage };
    yield "[DONE]";
  },
};

const gemini = {
  name: "gemini",
  tools: (body) =>
    list(body.tools)
      .flatMap((tool) => list(tool.functionDeclarations))
      .map(({ name }) => ({ name })),
  results: (body) =>
    list(body.contents)
      .flatMap((content) => list(content.parts))
      .filter((part) => part.functionResponse)
      .map((part) => textOf(part.functionResponse.response)),
  wantsJson: (body) => body.generationConfig?.responseMimeType === "application/json",
  error(code, message) {
    const status = { 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED" }[code] ?? "INTERNAL";
    return { error: { code, message, status } };
  },
  chunk({ id, model, usage }, parts, finishReason) {
    // Every chunk repeats the running totals, so a reader must not add them up.
    const output = finishReason ? usage.output : 0;
    return {
      candidates: [{ index: 0, content: { role: "model", parts }, finishReason }],
      usageMetadata: {
        promptTokenCount: usage.input,
        candidatesTokenCount: output,
        totalTokenCount: usage.input + output,
      },
      modelVersion: model,
      responseId: id,
    };
  },
  whole(answer) {
    const { think, call } = answer;
    const parts = think ? [{ text: think, thought: true }] : [];
    parts.push(
      call
        ? { functionCall: { name: call.name, args: call.arguments } }
        : { text: wholeText(answer) },
    );
    return this.chunk(answer, parts, "STOP");
  },
  async *stream(answer) {
    if (answer.think) yield this.chunk(answer, [{ text: answer.think, thought: true }]);
    if (answer.call) {
      yield this.whole({ ...answer, think: undefined });
      return;
    }
    for await (const text of pieces(answer)) yield this.chunk(answer, [{ text }]);
    yield this.chunk(answer, [{ text: "" }], "STOP");
  },
};

const ROUTES = [
  { pattern: /\/messages$/, api: anthropic },
  { pattern: /\/messages\/count_tokens$/, api: anthropic, fixed: { input_tokens: USAGE.input } },
  { pattern: /\/responses$/, api: responses },
  { pattern: /\/chat\/completions$/, api: chat },
  { pattern: /:(streamG|g)enerateContent$/, api: gemini },
  { pattern: /:countTokens$/, api: gemini, fixed: { totalTokens: USAGE.input } },
];

async function readBody(incoming) {
  const chunks = [];
  for await (const chunk of incoming) chunks.push(chunk);
  let bytes = Buffer.concat(chunks);
  if (incoming.headers["content-encoding"] === "gzip") bytes = gunzipSync(bytes);
  return bytes.length > 0 ? JSON.parse(bytes.toString()) : {};
}

function sendJson(outgoing, status, value) {
  outgoing.writeHead(status, { "content-type": "application/json" });
  outgoing.end(JSON.stringify(value));
}

const fullName = ({ name, namespace }) => (namespace ? `${namespace}__${name}` : name);

/** The tool call that a step asks for. A missing tool becomes text, so that the test shows it. */
function resolveStep(step, tools) {
  if (step.shell !== undefined) {
    const tool = tools.find(({ name }) => SHELL_TOOLS.includes(name));
    if (!tool) return { text: "scripted model: no shell tool was offered" };
    const input = tool.name === "exec_command" ? { cmd: step.shell } : { command: step.shell };
    return { call: { ...tool, arguments: { ...input, ...step.arguments } } };
  }
  if (step.tool !== undefined) {
    const tool =
      tools.find((offered) => fullName(offered) === step.tool) ??
      tools.find((offered) => fullName(offered).endsWith(step.tool));
    if (!tool) return { text: `scripted model: no tool ${step.tool} was offered` };
    return { call: { ...tool, arguments: step.arguments ?? {} } };
  }
  if (typeof step.say !== "string") throw new Error(`unknown step ${JSON.stringify(step)}`);
  return { text: step.say, held: step.released ? step : undefined };
}

/**
 * Starts the model on a free loopback port. `requests` records everything that arrives; `api` is
 * "anthropic", "responses", "chat", "gemini", or null for an unknown path, which gets a 404.
 * Probes, token counts, titles and suggestions have `isSide` set and take no step. So does any
 * request that offers no tools, unless `toollessIsSide` is false.
 */
export async function startModel({ toollessIsSide = true } = {}) {
  const requests = [];
  let steps = [];
  let failure;

  async function nextStep(request) {
    if (failure) return failure;
    let step = steps.shift() ?? { say: "scripted model: the script has ended" };
    while (typeof step === "function") step = await step(request);
    if (step.status) failure = step;
    return step;
  }

  async function serve(incoming, outgoing) {
    const { method, url: path, headers } = incoming;
    const pathname = path.split("?")[0];
    const route = method === "POST" && ROUTES.find(({ pattern }) => pattern.test(pathname));
    const { api, fixed } = route || {};
    const body = await readBody(incoming);
    const tools = api?.tools(body) ?? [];
    const lastUserMessage = list(body.messages).findLast(({ role }) => role === "user");
    const isSide =
      !api ||
      fixed !== undefined ||
      api.wantsJson(body) ||
      (toollessIsSide && tools.length === 0) ||
      strings(lastUserMessage).some((text) => text.startsWith("[SUGGESTION MODE"));
    const request = {
      api: api?.name ?? null,
      method,
      path,
      headers,
      body,
      text: textOf(body),
      toolNames: tools.map(fullName),
      toolResults: api?.results(body) ?? [],
      isSide,
    };
    const id = `scripted${requests.push(request)}`;

    if (!api) return sendJson(outgoing, 404, { error: { message: `no route for ${pathname}` } });
    if (fixed) return sendJson(outgoing, 200, fixed);
    const step = isSide
      ? (failure ?? { say: api.wantsJson(body) ? '{"title":"Scripted"}' : "Scripted" })
      : await nextStep(request);
    if (step.hang) return;
    if (step.status) {
      return sendJson(outgoing, step.status, api.error(step.status, `scripted ${step.status}`));
    }

    const answer = {
      id,
      model: body.model ?? pathname.match(/models\/([^:]+)/)?.[1],
      think: step.think,
      usage: { ...USAGE, ...step.usage },
      ...resolveStep(step, tools),
    };
    if (body.stream !== true && !pathname.endsWith(":streamGenerateContent")) {
      answer.held?.markStarted();
      await answer.held?.released;
      return sendJson(outgoing, 200, api.whole(answer));
    }
    outgoing.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-cache" });
    for await (const event of api.stream(answer, body)) {
      const label = api.namedEvents ? `event: ${event.type}\n` : "";
      const data = typeof event === "string" ? event : JSON.stringify(event);
      outgoing.write(`${label}data: ${data}\n\n`);
    }
    outgoing.end();
  }

  const server = createServer((incoming, outgoing) => {
    serve(incoming, outgoing).catch((error) => {
      if (outgoing.headersSent) outgoing.destroy();
      else sendJson(outgoing, 400, { error: { message: `scripted model: ${error.message}` } });
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    /** Replaces the steps that remain, and lifts a `status` that is in force. */
    script(next) {
      steps = [...next];
      failure = undefined;
    },
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
