// Usage: echo_client.mjs ROUNDS GATEWAY_COMMAND SERVER_COMMAND, each command being a line of shell.
// Calls `echo` with the official client, through the gateway and directly in turn, and prints the
// two medians, and then the two 99th percentiles, in milliseconds.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

async function connect(command, name) {
  const client = new Client({ name: "carrel-bench", version: "1" });
  await client.connect(
    new StdioClientTransport({ command: "/bin/sh", args: ["-c", command], env: process.env }),
  );
  await client.listTools();
  return { client, name, times: [] };
}

const rounds = Number(process.argv[2]);
const sides = [
  await connect(process.argv[3], "everything_echo"),
  await connect(process.argv[4], "echo"),
];
// As many again go first, untimed, while Node compiles the client and the servers.
for (let round = -rounds; round < rounds; round++) {
  for (const { client, name, times } of sides) {
    const started = performance.now();
    const result = await client.callTool({ name, arguments: { message: "hello" } });
    if (round >= 0) times.push(performance.now() - started);
    if (result.content[0].text !== "Echo: hello") throw new Error(JSON.stringify(result));
  }
}
const at = (share) =>
  sides.map(({ times }) => times.sort((a, b) => a - b)[Math.floor(rounds * share)]);
console.log(...at(0.5), ...at(0.99));
await Promise.all(sides.map(({ client }) => client.close()));
