// Usage: chunk_client.mjs CARREL ROUNDS, with CARREL_HOME set.
// Has chunk_agent.mjs read a model's stream in a sandbox and on the host, in turn, and prints the
// two median delays of a chunk in milliseconds.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { median, openSession, startPeer } from "./rpc.mjs";

const CHUNKS = 200;
const [program, rounds] = process.argv.slice(2);

const model = createServer(async (incoming, outgoing) => {
  const send = (event) =>
    outgoing.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
  incoming.resume();
  outgoing.writeHead(200, { "content-type": "text/event-stream" });
  send({ type: "message_start", message: { usage: { input_tokens: 1, output_tokens: 1 } } });
  for (let sent = 0; sent < CHUNKS; sent++) {
    await pause(5);
    const delta = { type: "text_delta", text: String(process.hrtime.bigint()) };
    send({ type: "content_block_delta", index: 0, delta });
  }
  send({ type: "message_stop" });
  outgoing.end();
});
await once(model.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${model.address().port}`;

// Node is in that folder too.
const folder = fileURLToPath(new URL("..", import.meta.url));
const command = [process.execPath, `${folder}bench/chunk_agent.mjs`];
const environment = `${process.env.CARREL_HOME}/chunks.toml`;
fs.writeFileSync(
  environment,
  `harness.command = ${JSON.stringify(command)}
model = { api = "anthropic", url = "${url}", key = "scripted-key" }
mounts = [{ source = "${folder}", target = "${folder}" }]
`,
);

const bare = startPeer(command, {
  env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "scripted-key" },
});
const prompt = await openSession(bare, { mcpServers: [] });
const run = ["run", "-c", "chunks", "-e", environment, "Read."];
const [ours, peer] = [[], []];
for (let round = 0; round < Number(rounds); round++) {
  ours.push(Number((await promisify(execFile)(program, run)).stdout));
  peer.push(Number(await prompt("Read.")));
}
assert.ok([...ours, ...peer].every((delay) => delay > 0));
console.log(median(ours), median(peer));
await bare.end();
model.close();
model.closeAllConnections();
