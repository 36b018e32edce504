import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { StreamableHTTPClientTransport as OlderHttpTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const IDENTITY = { name: "carrel-tests", version: "1" };
const current = (options) => [new Client(IDENTITY, options), StdioClientTransport];

export const CLIENTS = {
  "the version 1 SDK": () => [new OlderClient(IDENTITY), OlderTransport],
  "the handshake era": () => current(),
  "the stateless era": () => current({ versionNegotiation: { mode: { pin: "2026-07-28" } } }),
  "automatic negotiation": () => current({ versionNegotiation: { mode: "auto" } }),
};

/** With `elicit`, the client offers elicitation, and that answers for its user. */
function newClient(kind, elicit) {
  const [client, Transport] = CLIENTS[kind]();
  if (elicit) {
    client.registerCapabilities({ elicitation: {} });
    client.setRequestHandler(
      client instanceof Client ? "elicitation/create" : ElicitRequestSchema,
      elicit,
    );
  }
  return [client, Transport];
}

/** Connects the official client to `carrel mcp ...flags`. */
export async function connect(install, flags = [], kind = "the handshake era", elicit) {
  const [client, Transport] = newClient(kind, elicit);
  const [command, ...args] = install.argv(["mcp", ...flags]);
  await client.connect(
    new Transport({ command, args, env: install.env, cwd: install.folder, stderr: "ignore" }),
  );
  return conveniences(install, client);
}

/** Connects it to a conversation's route, with the token of `caller`. */
export async function connectOverHttp(install, caller, path, kind = "the handshake era", elicit) {
  const [client] = newClient(kind, elicit);
  const Transport = client instanceof Client ? StreamableHTTPClientTransport : OlderHttpTransport;
  await client.connect(
    new Transport(new URL(`${caller.url}${path}/mcp`), {
      requestInit: { headers: caller.headers },
    }),
  );
  return conveniences(install, client);
}

function conveniences(install, client) {
  install.cleanUps.push(() => client.close());
  const call = async (name, given = {}, ...options) => {
    const result = await client.callTool({ name, arguments: given }, ...options);
    return { ...result, text: result.content.map((block) => block.text ?? "").join("\n") };
  };
  return {
    client,
    call,
    bash: async (script, more) =>
      (await call("bash", { command: script, ...more })).structuredContent,
    tools: async () => Object.fromEntries((await client.listTools()).tools.map((t) => [t.name, t])),
  };
}
