// An ACP agent that reads one answer whose every chunk holds the time at which it was sent, and
// says the median of their delays in milliseconds.
import { once } from "node:events";
import { request } from "node:http";
import { createInterface } from "node:readline";
import { line, listTools, median, startPeer } from "./rpc.mjs";

async function medianDelay() {
  const asking = request(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, {
    method: "POST",
    headers: { "x-api-key": process.env.ANTHROPIC_API_KEY, "content-type": "application/json" },
  });
  const [answer] = await once(asking.end('{"stream":true}'), "response");
  if (answer.statusCode !== 200) throw new Error(`the model answered ${answer.statusCode}`);
  const delays = [];
  answer.on("data", (bytes) => {
    const now = process.hrtime.bigint();
    for (const [, sent] of String(bytes).matchAll(/"text":"(\d+)"/g)) {
      delays.push(Number(now - BigInt(sent)) / 1e6);
    }
  });
  await once(answer, "end");
  return median(delays);
}

const methods = {
  initialize: () => ({ protocolVersion: 1 }),
  async "session/new"({ mcpServers }) {
    for (const { command, args } of mcpServers) await listTools(startPeer([command, ...args]));
    return { sessionId: "chunks" };
  },
  async "session/prompt"({ sessionId }) {
    const content = { type: "text", text: String(await medianDelay()) };
    const update = { sessionUpdate: "agent_message_chunk", content };
    process.stdout.write(line({ method: "session/update", params: { sessionId, update } }));
    return { stopReason: "end_turn" };
  },
};

for await (const text of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(text);
  if (id !== undefined) process.stdout.write(line({ id, result: await methods[method](params) }));
}
