// Runs inside a sandbox. In each era, the official client lists the tools of `carrel-guest mcp`,
// and makes the calls in this program's argument, a JSON list of [name, arguments].
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const reports = [];
for (const options of [{}, { versionNegotiation: { mode: { pin: "2026-07-28" } } }]) {
  const client = new Client({ name: "inside", version: "1" }, options);
  await client.connect(new StdioClientTransport({ command: "carrel-guest", args: ["mcp"] }));
  const names = (await client.listTools()).tools.map(({ name }) => name);
  const results = [];
  for (const [name, given] of JSON.parse(process.argv[2]))
    results.push(await client.callTool({ name, arguments: given }));
  reports.push({ names, results });
  await client.close();
}
console.log(JSON.stringify(reports));
