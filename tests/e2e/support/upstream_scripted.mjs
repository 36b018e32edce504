// An MCP server on stdio, with no dependencies, that misbehaves on request.
//
// Its argument is a JSON object. All keys are optional:
//   tools      names or whole entries, or the name of a JSON file with them. Default: ACTIONS.
//   numbered   lists this many tools in their place
//   pageSize   pages the list; with `loops`, the last page repeats its own cursor
//   content    results by URI or else by method, for resources and prompts, which it then offers
//   banner     a line of plain text for standard output, before the first reply
//   journal    a file to which it appends each message, and { method: "start", pid }
//   brokenBy   it exits at its start while this file exists
//   mute       it answers nothing
//   stubborn   it has a child, and neither ends at the end of input or at SIGTERM
import { spawn } from "node:child_process";
import fs from "node:fs";
import readline from "node:readline";

const script = JSON.parse(process.argv[2] ?? "{}");
const note = (entry) =>
  script.journal && fs.appendFileSync(script.journal, `${JSON.stringify(entry)}\n`);
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const text = (value) => ({ content: [{ type: "text", text: String(value) }] });

let count = 0;

/** What a tool of each name does. It returns its result, or nothing if it gives none. */
const ACTIONS = {
  echo: (given) => text(JSON.stringify(given)),
  count: () => text(++count),
  pid: () => text(process.pid),
  variable: ({ name }) => text(process.env[name]),
  reply: ({ members }, id) => void send({ id, ...members }),
  garble: (_, id) => void console.log(`{"jsonrpc":"2.0","id":${id},"result":{"content":[}}`),
  oversize: () => text("x".repeat(33 * 2 ** 20)),
  hang: () => {},
  freeze: () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
  crash() {
    fs.writeSync(2, "out of cheese\n");
    process.exit(3);
  },
  flood() {
    const lines = `chatter\n{"jsonrpc":"2.0","method":"notifications/message"}\n`.repeat(1000);
    const more = () => process.stdout.write(lines, () => setImmediate(more));
    more();
  },
  grow({ name }) {
    tools.push(name);
    send({ method: "notifications/tools/list_changed" });
    return text("grown");
  },
};

function declaredTools() {
  if (script.numbered) return Array.from({ length: script.numbered }, (_, n) => `t${n}`);
  if (typeof script.tools === "string") return JSON.parse(fs.readFileSync(script.tools));
  return script.tools ?? Object.keys(ACTIONS);
}

const tools = declaredTools();

const METHODS = {
  initialize({ protocolVersion }) {
    if (script.banner) console.log(script.banner);
    return {
      protocolVersion,
      capabilities: {
        tools: { listChanged: true },
        ...(script.content && { resources: {}, prompts: {} }),
      },
      serverInfo: { name: "scripted", version: "1" },
    };
  },
  "tools/list"({ cursor }) {
    const start = Number(cursor ?? 0);
    const end = start + (script.pageSize ?? tools.length);
    const last = script.loops ? cursor : undefined;
    return {
      tools: tools.slice(start, end).map((tool) => ({
        inputSchema: { type: "object" },
        ...(typeof tool === "string" ? { name: tool } : tool),
      })),
      nextCursor: end < tools.length ? String(end) : last,
    };
  },
  // An entry may bring its `result`, the `steps` of progress before it, or a form that it `asks`.
  "tools/call"({ name, arguments: given, _meta }, id) {
    if (ACTIONS[name]) return ACTIONS[name](given, id);
    const {
      result = text(`ran ${name}`),
      steps = [],
      asks,
    } = tools.find((t) => t.name === name) ?? {};
    if (asks) {
      const requestedSchema = { type: "object", properties: asks };
      return send({ id, method: "elicitation/create", params: { message: "?", requestedSchema } });
    }
    for (const progress of steps)
      send({
        method: "notifications/progress",
        params: { progressToken: _meta.progressToken, progress },
      });
    return result;
  },
};

note({ method: "start", pid: process.pid });
if (script.brokenBy && fs.existsSync(script.brokenBy)) ACTIONS.crash();
if (script.stubborn) {
  process.on("SIGTERM", () => {});
  const child = spawn("sh", ["-c", "trap '' TERM; exec sleep 600"], { stdio: "ignore" });
  note({ method: "start", pid: child.pid });
}
for await (const line of readline.createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  note(message);
  // A question has the id of its call, which its answer then ends.
  if (message.result) send({ id: message.id, result: text(JSON.stringify(message.result)) });
  const method =
    METHODS[message.method] ??
    (({ uri }) => script.content?.[uri] ?? script.content?.[message.method]);
  const result = !script.mute && method(message.params ?? {}, message.id);
  if (result) send({ id: message.id, result });
}
