// Usage: e2b_client.mjs ROUNDS CARREL
// Starts a server, and times create, one command and kill through the E2B SDK: against it, and
// against a stub that answers at once. Prints those medians in milliseconds, and then how far the
// daemon's peak memory has grown, in KiB, while 1 GiB went in and came out.
import { execFileSync, fork, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { setTimeout as pause } from "node:timers/promises";

import { Sandbox } from "e2b";

import { median } from "./rpc.mjs";

const [rounds, carrel] = process.argv.slice(2);

async function threeCalls(options) {
  const sandbox = await Sandbox.create(options);
  const { stdout } = await sandbox.commands.run("echo hello");
  if (stdout !== "hello\n" || !(await sandbox.kill())) throw new Error(`it printed ${stdout}`);
}

async function passGibibyte(options) {
  const piece = Buffer.alloc(1 << 20, "carrel");
  const sandbox = await Sandbox.create(options);
  let left = 1024;
  const pull = (source) => (left-- > 0 ? source.enqueue(piece) : source.close());
  await sandbox.files.write("large", new ReadableStream({ pull }));
  let size = 0;
  for await (const chunk of await sandbox.files.read("large", { format: "stream" }))
    size += chunk.length;
  if (size !== 1 << 30) throw new Error("bytes went missing");
  await sandbox.kill();
}

const server = spawn(carrel, ["serve", "--listen", "127.0.0.1:0"], {
  stdio: ["ignore", "pipe", "ignore"],
});
const stub = fork(new URL("e2b_stub.mjs", import.meta.url));
try {
  const [[stubUrl]] = await Promise.all([once(stub, "message"), once(server.stdout, "data")]);
  const { E2B_API_URL, E2B_API_KEY } = JSON.parse(execFileSync(carrel, ["e2b", "env", "--json"]));
  const sides = [E2B_API_URL, stubUrl].map((url) => ({
    options: { apiUrl: url, sandboxUrl: url, apiKey: E2B_API_KEY },
    times: [],
  }));
  // As many again go first, untimed, while Node compiles the SDK and the stub.
  for (let round = -rounds; round < rounds; round++) {
    for (const { options, times } of sides) {
      await pause(20);
      const started = performance.now();
      await threeCalls(options);
      if (round >= 0) times.push(performance.now() - started);
    }
  }
  const peak = () =>
    /^VmHWM:\s+(\d+)/m.exec(fs.readFileSync(`/proc/${server.pid}/status`, "utf8"))[1];
  const before = peak();
  await passGibibyte(sides[0].options);
  console.log(...sides.map(({ times }) => median(times)), peak() - before);
} finally {
  stub.kill();
  server.kill();
}
