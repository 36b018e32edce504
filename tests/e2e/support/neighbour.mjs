// With CARREL_TEST_TIMED, which needs an idle machine, the neighbour's times are checked too.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { freeBytes, MACHINE, MEBIBYTE } from "./capped.mjs";
import { until } from "./install.mjs";
import { peakKibibytes, procFile } from "./processes.mjs";

// It is larger than any one of the culprit's workers, so the kernel would kill it first.
const BYSTANDER = `python3 -IS -c '
import os, signal
held = b"x" * (100 << 20)
if pid := os.fork(): os._exit(open("bystander", "w", 1).write("%d\\n" % pid) and 0)
signal.pause()'`;

// It needs processes, pipes, memory, the disk and a file watch.
const WORK = `kill -0 "$(cat bystander)" && seq 20000 | sort -rn >sorted && head -n 1 sorted &&
  python3 -IS -c '
import ctypes
libc = ctypes.CDLL(None)
print(libc.inotify_add_watch(libc.inotify_init(), b".", 2))'`;

const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

/** Returns how long the work took. curl times it, since this process is busy being the culprit. */
async function work(client, path) {
  const { stdout: printed } = await promisify(execFile)("curl", [
    ...["-sS", "--noproxy", "*", "--write-out", "%{time_total}", `${client.url}${path}/exec`],
    ...["--oauth2-bearer", client.token, "--data", JSON.stringify({ command: WORK })],
  ]);
  const [body, seconds] = printed.split("\n");
  const { exit_code, stdout, stderr, notices, generation } = JSON.parse(body);
  assert.deepEqual(
    { exit_code, stdout, stderr, notices, generation },
    { exit_code: 0, stdout: "20000\n1\n", stderr: "", notices: [], generation: 1 },
    body,
  );
  return Number(seconds);
}

/** Runs an abuse on a server from `serveCapped`, while another tenant works and must not suffer. */
export async function assertHarmless(server, t, run) {
  const [neighbour, client] = [await server.as("neighbour"), await server.as("culprit")];
  const [quiet, path] = [await neighbour.conversation("c"), await client.conversation("c")];
  assert.equal((await neighbour.ok("GET", quiet)).limits.memory_bytes, MACHINE.memory / 2);
  assert.equal((await neighbour.exec(quiet, BYSTANDER)).exit_code, 0);
  const usual = [];
  while (usual.length < 9) usual.push(await work(neighbour, quiet));

  const room = freeBytes(server.disk);
  const leaving = new AbortController();
  t.after(() => leaving.abort());
  let isOver = false;
  const abuse = run({ client, path, disk: server.disk, signal: leaving.signal, neighbour });
  abuse.finally(() => (isOver = true)).catch(() => {});
  const meanwhile = [];
  while (!isOver || meanwhile.length < 9) meanwhile.push(await work(neighbour, quiet));
  await abuse;

  await work(neighbour, quiet);
  const fresh = await neighbour.conversation("fresh");
  assert.equal((await neighbour.exec(fresh, "echo new")).stdout, "new\n");
  assert.equal((await neighbour.call("GET", "/readyz")).status, 200);
  await client.ok("DELETE", path);
  await until("the culprit's room is back", () => freeBytes(server.disk) > room - 16 * MEBIBYTE);
  await work(neighbour, quiet);

  const peak = peakKibibytes(server.pid) >> 10;
  const ratio = median(meanwhile) / median(usual);
  t.diagnostic(`${ratio.toFixed(2)} times the usual time; the daemon's peak was ${peak} MiB`);
  if (!procFile(server.pid, "maps").includes("libasan")) assert.ok(peak < 512, `${peak} MiB`);
  if (process.env.CARREL_TEST_TIMED) assert.ok(ratio <= 3, `${ratio} times the usual time`);
}
