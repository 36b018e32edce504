// Usage: srt_client.mjs SETTINGS CARREL. Runs `true` in a fresh sandbox of Carrel's and of
// sandbox-runtime's in turn, and prints the two medians and the two 99th percentiles in milliseconds.
import { execFileSync, execSync } from "node:child_process";
import fs from "node:fs";
import { setTimeout as pause } from "node:timers/promises";

import { SandboxManager } from "@anthropic-ai/sandbox-runtime";

const ROUNDS = 100;
const quiet = { stdio: ["ignore", "ignore", "inherit"] };

await SandboxManager.initialize(JSON.parse(fs.readFileSync(process.argv[2], "utf8")));
const sides = [
  { times: [], run: () => execFileSync(process.argv[3], ["exec", "--", "true"], quiet) },
  { times: [], run: async () => execSync(await SandboxManager.wrapWithSandbox("true"), quiet) },
];
for (let round = -5; round < ROUNDS; round++) {
  for (const { times, run } of sides) {
    await pause(20);
    const started = performance.now();
    await run();
    if (round >= 0) times.push(performance.now() - started);
  }
}
await SandboxManager.reset();
const at = (rank) => sides.map(({ times }) => times.sort((a, b) => a - b)[rank]);
console.log(...at(49), ...at(98));
