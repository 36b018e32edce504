import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

export const line = (message) => JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n";

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Starts a program that speaks JSON-RPC in lines, as MCP servers and ACP agents do. */
export function startPeer([program, ...args], options) {
  const child = spawn(program, args, { ...options, detached: true });
  const exited = once(child, "exit");
  const waiting = new Map();
  let errors = "";
  let lastId = 0;
  child.stderr.on("data", (data) => (errors += data));
  const peer = {
    /** The words of an ACP agent's messages so far. */
    said: "",
    notify: (method) => child.stdin.write(line({ method })),
    async request(method, params = {}) {
      child.stdin.write(line({ id: ++lastId, method, params }));
      const answered = new Promise((resolve) => waiting.set(lastId, resolve));
      const { result, error = "it ended" } = await Promise.race([answered, exited]);
      if (!result) throw new Error(`${program}: ${method}: ${JSON.stringify(error)}\n${errors}`);
      return result;
    },
    async end() {
      if (child.exitCode === null && !child.signalCode) process.kill(-child.pid, "SIGKILL");
      await exited;
    },
  };
  createInterface({ input: child.stdout }).on("line", (text) => {
    const message = JSON.parse(text);
    const update = message.params?.update;
    if (update?.sessionUpdate === "agent_message_chunk") peer.said += update.content.text;
    if (!message.method) waiting.get(message.id)(message);
  });
  return peer;
}

export async function listTools(server) {
  await server.request("initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "carrel-bench", version: "1" },
  });
  server.notify("notifications/initialized");
  return (await server.request("tools/list")).tools;
}

/** Returns a function that prompts in the new session, and gives the agent's words. */
export async function openSession(agent, params) {
  await agent.request("initialize", { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await agent.request("session/new", params);
  return async (text) => {
    agent.said = "";
    await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
    return agent.said;
  };
}
