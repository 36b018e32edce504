// Notebook cells through E2B's SDK, against the same kernel on the host under jupyter_client.
// Usage: cells.mjs. CARREL_TEST_PROGRAMS names the programs' folder.
import assert from "node:assert/strict";
import fs from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";

import * as sdk from "@e2b/code-interpreter";

import { Rig } from "../tests/e2b/support/sdk.mjs";
import { Install, ORDINARY } from "../tests/e2e/support/install.mjs";
import { descendants } from "../tests/e2e/support/processes.mjs";
import { mirror } from "../tests/harness/support/rig.mjs";
import { median } from "./rpc.mjs";

const CELLS = 500;
const STARTS = 7;
// Long enough for the pool to replace a kernel, with the CPUs to itself.
const REFILL_MS = 5000;
const IMPORTS = "import pandas, matplotlib.pyplot";

// For each line "cell" or "start", prints how many milliseconds that took.
const PEER = `
import sys, time
from ipykernel.kernelspec import install
from jupyter_client.manager import start_new_kernel
install(user=True)
manager, client = start_new_kernel()
for line in sys.stdin:
    began = time.perf_counter()
    if line == "start\\n":
        other, its_client = start_new_kernel()
        reply = its_client.execute_interactive("${IMPORTS}")
    else:
        reply = client.execute_interactive("1 + 1", output_hook=lambda message: None)
    took = time.perf_counter() - began
    assert reply["content"]["status"] == "ok"
    if line == "start\\n":
        its_client.stop_channels()
        other.shutdown_kernel(now=True)
    print(took * 1000, flush=True)
manager.shutdown_kernel(now=True)`;

async function timed(work) {
  const began = performance.now();
  const { error } = await work();
  assert.equal(error, undefined);
  return performance.now() - began;
}

function report(name, pairs, target) {
  const [ours, peer] = [0, 1].map((side) => pairs.map((pair) => pair[side]).sort((a, b) => a - b));
  const ratio = median(ours) / median(peer);
  const p99 = (times) => times[Math.floor(times.length * 0.99)].toFixed(1);
  console.log(
    `${name}: ${median(ours).toFixed(1)} ms, on the host ${median(peer).toFixed(1)} ms, ratio ${ratio.toFixed(2)}, ` +
      `p99 ${p99(ours)} and ${p99(peer)} (target ${target}: ${ratio > target ? "MISSED" : "met"})`,
  );
}

const mebibytesBeneath = (pid) =>
  descendants(pid)
    .map(
      (each) =>
        fs.readFileSync(`/proc/${each}/smaps_rollup`, "utf8").match(/^Pss: +(\d+)/m)?.[1] ?? 0,
    )
    .reduce((sum, kibibytes) => sum + kibibytes / 1024, 0);

const install = new Install(ORDINARY);
try {
  const { server } = await new Rig(install, sdk).serve();
  const installed = await install.run(["interpreter", "install"], {
    env: await mirror(install, "interpreter"),
  });
  assert.equal(installed.status, 0, installed.stderr);
  const bin = install
    .stored("bundles")
    .map((name) => `${install.home}/sandboxes/bundles/${name}/env/bin`)
    .find(fs.existsSync);
  // The sandbox that made the bundle takes a moment to end.
  await pause(REFILL_MS);
  const idle = mebibytesBeneath(server.child.pid);
  await (await sdk.Sandbox.create()).kill();
  await pause(2 * REFILL_MS);
  console.log(
    `the daemon's children: ${idle.toFixed(0)} MiB before the first use, and ${mebibytesBeneath(server.child.pid).toFixed(0)} MiB with a warm pool`,
  );

  const peer = install.spawn([...ORDINARY.prefix, `${bin}/python3`, "-c", PEER], {
    env: { HOME: install.folder, PATH: `${bin}:${install.env.PATH}` },
    stdio: ["pipe", "pipe", "ignore"],
  });
  const answers = createInterface(peer.stdout)[Symbol.asyncIterator]();
  const onHost = async (what) => {
    peer.stdin.write(`${what}\n`);
    const { done, value } = await answers.next();
    assert.ok(!done, "the kernel on the host has failed");
    return Number(value);
  };

  const starts = [];
  for (let round = -1; round < STARTS; round++) {
    let sandbox;
    const ours = await timed(async () => (sandbox = await sdk.Sandbox.create()).runCode(IMPORTS));
    await sandbox.kill();
    await pause(REFILL_MS);
    starts.push([ours, await onHost("start")]);
  }
  report("a new sandbox, and a cell that imports pandas and matplotlib", starts.slice(1), 0.25);

  const sandbox = await sdk.Sandbox.create();
  await pause(REFILL_MS);
  const cells = [];
  for (let round = 0; round < 2 * CELLS; round++)
    cells.push([await timed(() => sandbox.runCode("1 + 1")), await onHost("cell")]);
  report("a cell in a live kernel", cells.slice(CELLS), 1.5);
  peer.stdin.end();
  await answers.next();
} finally {
  await install.close();
}
