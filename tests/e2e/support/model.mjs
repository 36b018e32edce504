// A scripted model on loopback. It speaks Anthropic Messages, OpenAI Responses, Chat Completions
// and Gemini, so one script drives any harness. It refuses the requests that the vendors refuse.
// Each other request takes the next step:
//
//   { say: "text" }               answer and end the turn
//   { shell: "command" }          call the shell tool on offer; `arguments` adds to its input
//   { tool: "name", arguments }   call the offered tool whose name ends that way
//   { together: [step, step] }    make several of those calls in one answer
//   { status: 429 }               fail with the vendor's body for that status; `retryAfter` puts
//                                 seconds in the header, and `retryIn` where the vendor puts them
//   { fault: "cut_midway" }       fail in one of the ways in model/faults.mjs
//   { hang: true }                never answer
//   held("first", "rest")         stream "first", and the rest once the test calls release()
//   (request) => step             decide from the request; may be async
//
// An answer can also carry `think: "text"` and `usage: { input, output }`.
// A `status` or a `fault` lasts until the next script(), unless it has `times`, a number of
// requests, or `forMs`, a time from its first request.

import { once } from "node:events";
import { createServer } from "node:http";
import { gunzipSync } from "node:zlib";

import { anthropic } from "./model/anthropic.mjs";
import { chat } from "./model/chat.mjs";
import { list, strings, textOf } from "./model/content.mjs";
import { fail, isFault, PARTIAL_TEXT } from "./model/faults.mjs";
import { gemini } from "./model/gemini.mjs";
import { Reply } from "./model/reply.mjs";
import { responses } from "./model/responses.mjs";
import { Script } from "./model/script.mjs";

export { PARTIAL_TEXT };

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

/** The route that a vendor's SDK means by `pathname`, if its base URL has the path `base`. */
function findRoute(pathname, base) {
  const openai = base || "/v1";
  const google = `${base}/v1beta/models/MODEL`;
  return new Map([
    [`${base}/v1/messages`, { api: anthropic }],
    [`${base}/v1/messages/count_tokens`, { api: anthropic, fixed: { input_tokens: USAGE.input } }],
    [`${openai}/responses`, { api: responses }],
    [`${openai}/chat/completions`, { api: chat }],
    [`${google}:generateContent`, { api: gemini }],
    [`${google}:streamGenerateContent`, { api: gemini }],
    [`${google}:countTokens`, { api: gemini, fixed: { totalTokens: USAGE.input } }],
  ]).get(pathname.replace(/\/models\/[^/:]+:/, "/models/MODEL:"));
}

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
    // Codex's newer models reach the shell only through a script.
    const scripting = tools.find(({ name }) => name === "exec");
    if (!tool && scripting) {
      const input = `text(await tools.exec_command(${JSON.stringify({ cmd: step.shell })}))`;
      return { call: { ...scripting, input } };
    }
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
  if (step.say === undefined && isFault(step)) return { text: PARTIAL_TEXT };
  if (typeof step.say !== "string") throw new Error(`unknown step ${JSON.stringify(step)}`);
  return { text: step.say, held: step.released ? step : undefined };
}

/** The text or the calls of an answer, whose `id` begins those of its calls. */
function contentOf(step, tools, id) {
  const parts = (step.together ?? [step]).map((part) => resolveStep(part, tools));
  const words = parts.find(({ call }) => !call);
  if (words) return { ...words, calls: [] };
  return { calls: parts.map(({ call }, index) => ({ ...call, id: `${id}n${index}` })) };
}

async function readRequest(incoming, { api, fixed }, toollessIsSide) {
  const { method, url: path, headers } = incoming;
  const body = await readBody(incoming);
  const tools = api?.tools(body) ?? [];
  const lastUserMessage = list(body.messages).findLast(({ role }) => role === "user");
  return {
    api: api?.name ?? null,
    method,
    path,
    headers,
    body,
    model: body.model ?? path.match(/models\/([^:]+)/)?.[1],
    streams: body.stream === true || path.includes(":streamGenerateContent"),
    text: textOf(body),
    toolNames: tools.map(fullName),
    toolResults: api?.results(body) ?? [],
    isSide:
      !api ||
      fixed !== undefined ||
      api.wantsJson(body) ||
      (toollessIsSide && tools.length === 0) ||
      strings(lastUserMessage).some((text) => text.startsWith("[SUGGESTION MODE")),
  };
}

/**
 * Starts the model on a free loopback port. `requests` records everything that arrives; `api` is
 * "anthropic", "responses", "chat", "gemini", or null for an unknown path, which gets a 404.
 * A request has the `step` that it took, or the message with which it was `refused`.
 * Probes, token counts, titles and suggestions have `isSide` set and take no step. So does any
 * request that offers no tools, unless `toollessIsSide` is false. That is for an agent of the tests'
 * own, whose requests are incomplete, so it also turns the vendors' refusals off unless `refuses`
 * is given. `base` is a path for the base URL, as a company's gateway has.
 */
export async function startModel({
  toollessIsSide = true,
  refuses = toollessIsSide,
  base = "",
} = {}) {
  const requests = [];
  let main = new Script();
  let subagents = [];

  function nextStep(api, request) {
    if (request.isSide) {
      const say = api.wantsJson(request.body) ? '{"title":"Scripted"}' : "Scripted";
      return main.sideFault() ?? { say };
    }
    const opening = textOf(api.opening(request.body));
    const script = subagents.find(({ prompt }) => opening.includes(prompt))?.script ?? main;
    return script.next(request);
  }

  async function serve(incoming, outgoing) {
    const pathname = incoming.url.split("?")[0];
    const route = (incoming.method === "POST" && findRoute(pathname, base)) || {};
    const { api, fixed } = route;
    const request = await readRequest(incoming, route, toollessIsSide);
    const id = `scripted${requests.push(request)}`;
    if (!api) return sendJson(outgoing, 404, { error: { message: `no route for ${pathname}` } });
    if (fixed) return sendJson(outgoing, 200, fixed);

    const [refusal] = refuses ? api.refusals(request) : [];
    if (refusal) {
      request.refused = refusal.body.error.message;
      return new Reply(outgoing, api, request).send(refusal);
    }
    const step = (request.step = await nextStep(api, request));
    if (step.hang) return;
    const reply = new Reply(outgoing, api, request, {
      id,
      model: request.model,
      think: step.think,
      usage: { ...USAGE, ...step.usage },
      ...contentOf(step, api.tools(request.body), id),
    });
    await (isFault(step) ? fail(reply, step) : reply.finish());
  }

  const server = createServer((incoming, outgoing) => {
    serve(incoming, outgoing).catch((error) => {
      if (outgoing.headersSent) outgoing.destroy();
      else sendJson(outgoing, 400, { error: { message: `scripted model: ${error.message}` } });
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${server.address().port}${base}`,
    requests,
    /**
     * Replaces the steps that remain, and lifts a fault that is in force. `byPrompt` gives each
     * subagent steps of its own, under some words of its prompt.
     */
    script(steps, byPrompt = {}) {
      main = new Script(steps);
      subagents = Object.entries(byPrompt).map(([prompt, own]) => ({
        prompt,
        script: new Script(own),
      }));
    },
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
