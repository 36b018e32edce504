// A server of the official SDK that refuses the handshake era. It serves stdio, or with the
// argument "http" a free port of loopback, which it prints. With the argument "rounds", it also has
// tools that answer with input_required.
import http from "node:http";
import { pipeline, Readable } from "node:stream";

import {
  createMcpHandler,
  fromJsonSchema,
  inputRequired,
  McpServer,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
const inputSchema = fromJsonSchema({
  type: "object",
  required: ["city"],
  // Over HTTP, the SDK refuses a call unless a header repeats this argument.
  properties: { city: { type: "string", "x-mcp-header": "City" } },
});

let handler;
let hasGrown = false;
const waits = { begun: 0, cancelled: 0 };

function addToolsWithRounds(server) {
  server.registerTool("later", {}, ({ mcpReq }) => {
    const state = `${mcpReq.requestState() ?? ""}x`;
    return state.length < 3 ? inputRequired({ requestState: state }) : text(state);
  });
  server.registerTool("ask", {}, ({ mcpReq }) => {
    if (mcpReq.inputResponses) return text(JSON.stringify(mcpReq.inputResponses.who));
    const requestedSchema = { type: "object", properties: { name: { type: "string" } } };
    const who = inputRequired.elicit({ message: "Who?", requestedSchema });
    return inputRequired({ inputRequests: { who } });
  });
}

function makeServer() {
  const server = new McpServer({ name: "stateless", version: "1" });
  const addExtra = () => server.registerTool("extra", {}, () => text("extra"));
  server.registerTool("greet", { inputSchema }, ({ city }) => text(`hello, ${city}`));
  server.registerTool("waits", {}, () => text(`${waits.begun} ${waits.cancelled}`));
  server.registerTool("wait", {}, ({ mcpReq }) => {
    waits.begun += 1;
    mcpReq.signal.addEventListener("abort", () => (waits.cancelled += 1));
    return new Promise(() => {});
  });
  server.registerTool("grow", {}, () => {
    hasGrown = true;
    if (handler) handler.notify.toolsChanged();
    else addExtra();
    return text("grown");
  });
  if (hasGrown) addExtra();
  if (process.argv.includes("rounds")) addToolsWithRounds(server);
  return server;
}

async function answer(request, response) {
  const closed = new AbortController();
  response.on("close", () => closed.abort());
  const { status, headers, body } = await handler.fetch(
    new Request(`http://${request.headers.host}${request.url}`, {
      method: request.method,
      headers: request.headers,
      body: request.method === "POST" ? Readable.toWeb(request) : null,
      duplex: "half",
      signal: closed.signal,
    }),
  );
  response.writeHead(status, Object.fromEntries(headers));
  pipeline(body ?? [], response, () => {});
}

if (process.argv[2] === "http") {
  handler = createMcpHandler(makeServer, { legacy: "reject" });
  const listener = http.createServer(answer);
  listener.listen(0, "127.0.0.1", () => console.log(`port ${listener.address().port}`));
} else {
  serveStdio(makeServer, { legacy: "reject" });
}
