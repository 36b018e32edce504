// The worst that one conversation, or its tenant, can do with default settings. Each `run` gets
// `{ client, path, disk }`, asserts what the culprit itself meets, and returns when it has.
import assert from "node:assert/strict";
import os from "node:os";

import { freeBytes, MACHINE, MEBIBYTE } from "./capped.mjs";
import { until } from "./install.mjs";
import { assertError, Client } from "./server.mjs";

const python = (program) => `python3 -IS -c '\n${program}'`;
const inBackground = (script) => `(${script}) >/dev/null 2>&1 &`;
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, n) => make(n)));
const ZEROS = `[${"0,".repeat(16 * MEBIBYTE - 100)}0]`;

const newest = async ({ client, path }) =>
  (await client.ok("GET", `${path}/events?order=newest&limit=100`)).events;

/** Waits until both audiences have a notice that gives the cause. */
function told({ client, path }, cause) {
  return until(`both audiences are told of ${cause}`, async () => {
    const { notices } = await client.ok("GET", `${path}/notices`);
    return (
      new Set(notices.filter(({ text }) => cause.test(text)).map((n) => n.audience)).size === 2
    );
  });
}

/** True for a success, and false for a refusal that says to try again. */
export function isServed(reply) {
  if (reply.status === 200) return true;
  assertError(reply, 503, "at_capacity");
  assert.deepEqual([reply.body.error.retryable, reply.headers.get("retry-after")], [true, "1"]);
  return false;
}

const workers = (count) =>
  python(`import os, signal
for _ in range(${count}):
    if os.fork() == 0:
        held = b"x" * (20 << 20)
        signal.pause()
signal.pause()`);

const SPAWN_ALL = python(`import os
count = 0
try:
    while True:
        os.posix_spawn("/bin/sleep", ["sleep", "600"], {})
        count += 1
except BlockingIOError:
    print(count)`);

async function fillsDisk(culprit, script) {
  const { client, path, disk } = culprit;
  await client.exec(path, inBackground(script));
  await told(culprit, /filling the machine's disk/);
  assert.ok(freeBytes(disk) > 4 * MEBIBYTE, `${freeBytes(disk)} bytes are left`);
}

export const ABUSES = [
  {
    title: "calls an unknown tool without end",
    async run(culprit) {
      const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "nothing" } };
      const flood = `yes '${JSON.stringify(call)}' | carrel-guest mcp`;
      const { stdout } = await culprit.client.exec(culprit.path, `${flood} | head -n 1000 | wc -l`);
      assert.equal(stdout, "1000\n");
      const events = await newest(culprit);
      assert.ok(events[0].seq < 100, `there are ${events[0].seq} events`);
      const counted = events.filter(({ type }) => type === "repeated").map((each) => each.times);
      const kept = events.filter(({ type }) => type === "tool_result").length;
      assert.ok(counted.reduce((sum, each) => sum + each, kept) >= 1000, "every call is counted");
      await culprit.client.exec(culprit.path, inBackground(flood));
    },
  },
  {
    title: "sends arrays of sixteen million zeros",
    async run({ client, path }) {
      const body = `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":${ZEROS}}}`;
      for (const reply of await times(6, () => client.call("POST", `${path}/mcp`, body)))
        assertError(reply, 413, "too_large", /500000 values/);
    },
  },
  {
    title: "sends such arrays from inside",
    async run({ client, path }) {
      const line = python(`print("{\\"id\\":1,\\"a\\":[" + "0," * 16000000 + "0]}")`);
      const script = `${line} >line; for n in 1 2 3 4 5 6; do carrel-guest mcp <line & done; wait`;
      const { stdout } = await client.exec(path, script);
      assert.equal(stdout.match(/too_large: .*500000 values/g)?.length, 6, stdout);
    },
  },
  {
    title: "gives thirty commands 32 MiB of input at once",
    async run({ client, path }) {
      const size = 32 * MEBIBYTE - 100;
      const body = Buffer.from(JSON.stringify({ command: "wc -c", stdin: "x".repeat(size) }));
      const served = (await times(30, () => client.call("POST", `${path}/exec`, body))).filter(
        isServed,
      );
      assert.ok(served.length > 0);
      for (const reply of served) assert.equal(reply.body.stdout, `${size}\n`);
    },
  },
  {
    title: "has two hundred commands print megabytes at once",
    async run({ client, path }) {
      const command = "head -c 3000000 /dev/zero | tr '\\0' x | tee /dev/stderr";
      for (const result of await times(200, () => client.exec(path, command)))
        assert.deepEqual([result.exit_code, result.truncated], [0, true]);
    },
  },
  {
    title: "has a thousand callers",
    async run({ client, path }) {
      const replies = await times(1000, (n) =>
        client.call("POST", `${path}/exec`, { argv: ["echo", `${n}`] }),
      );
      replies.forEach((reply, n) => isServed(reply) && assert.equal(reply.body.stdout, `${n}\n`));
      assert.ok(replies.filter(isServed).length >= 500);
    },
  },
  {
    title: "has five hundred idle followers",
    async run({ client, path, signal }) {
      const options = { headers: { accept: "text/event-stream" }, signal };
      const streams = await times(500, () =>
        client.fetch("GET", `${path}/events`, undefined, options),
      );
      for (const stream of streams) assert.equal(stream.status, 200);
      // The streams would be closed if they were collected.
      signal.addEventListener("abort", () => streams.splice(0));
    },
  },
  {
    title: "sends signatures that fit no sandbox, with no token",
    async run({ client }) {
      const stranger = new Client(client.url);
      await times(8, async () => {
        for (let n = 0; n < 100; n++) {
          const { status } = await stranger.call(
            "GET",
            `/files?path=a&signature=v1_${"A".repeat(43)}`,
          );
          assert.ok([401, 429, 503].includes(status), `${status}`);
        }
      });
    },
  },
  {
    title: "starts more workers than its memory holds",
    async run(culprit) {
      await culprit.client.exec(culprit.path, inBackground(workers(120)));
      await told(culprit, /memory.* 1 GiB/);
    },
  },
  {
    title: "takes the rest of the memory with a second conversation",
    async run(culprit) {
      const { client, path } = culprit;
      const second = await client.conversation("second");
      const holding = (mebibytes) =>
        python(`import os, signal
held = b"x" * (${mebibytes} << 20)
if os.fork(): os._exit(0)
signal.pause()`);
      for (const [each, mebibytes] of [
        [path, 990],
        [second, 850],
      ]) {
        const result = await client.exec(each, holding(mebibytes));
        assert.equal(result.exit_code, 0, `${each}: ${JSON.stringify(result)}`);
      }
      await told(culprit, /memory/);
      assert.deepEqual((await client.ok("GET", `${second}/notices`)).notices, []);
      await client.ok("DELETE", second);
    },
  },
  {
    title: "fills /dev/shm",
    async run({ client, path }) {
      const filled = await client.exec(path, "cat /dev/zero >/dev/shm/full");
      assert.match(filled.stderr, /No space left on device/);
      const { memory_bytes } = await client.ok("GET", `${path}/usage`);
      assert.ok(memory_bytes >= MACHINE.memory / 4, `its usage reads ${memory_bytes}`);
    },
  },
  {
    title: "forks to the cap",
    async run({ client, path }) {
      const { stdout } = await client.exec(path, SPAWN_ALL);
      const { limits } = await client.ok("GET", path);
      assert.equal(limits.processes, MACHINE.processes / 2);
      assert.ok(stdout > limits.processes - 10 && stdout < limits.processes, stdout);
      const another = await client.call("POST", `${path}/exec`, { argv: ["echo", "in"] });
      assert.equal(another.body.stdout, "in\n", "a call can still start");
    },
  },
  {
    title: "fills the disk",
    run: (culprit) => fillsDisk(culprit, "cat /dev/zero >large"),
  },
  {
    title: "fills the disk again each time that it is stopped",
    async run({ client, path, disk }) {
      const replies = [];
      while (replies.length < 40)
        replies.push(await client.call("POST", `${path}/exec`, { command: "yes >>log" }));
      // If the sandbox is ended between two calls, the second gets a notice instead of an error.
      const cause = /filling the machine's disk.*past 1 MiB/;
      if (replies[1].status === 200) {
        const [{ reason, text }] = replies[1].body.notices;
        assert.equal(reason, "sandbox_restarted");
        assert.match(text, cause);
      } else {
        assertError(replies[1], 502, "sandbox_lost", cause);
      }
      assert.equal(replies.at(-1).body.exit_code, 128 + os.constants.signals.SIGXFSZ);
      assert.ok(freeBytes(disk) > 4 * MEBIBYTE, `${freeBytes(disk)} bytes are left`);
      await client.exec(path, "rm log");
      await until(
        "it may write again",
        async () => (await client.exec(path, "head -c 5M /dev/zero >log")).exit_code === 0,
      );
    },
  },
  {
    title: "fills the disk from a loop of short commands",
    run: (culprit) => fillsDisk(culprit, "while :; do head -c 4M /dev/zero >>large; done"),
  },
  {
    title: "fills the disk from a process that hides its counts",
    run: (culprit) =>
      fillsDisk(
        culprit,
        python(`import ctypes
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
with open("large", "wb") as file:
    while True: file.write(bytes(1 << 20))`),
      ),
  },
  {
    title: "allocates the whole disk in one call",
    async run({ client, path, disk }) {
      const { stderr } = await client.exec(
        path,
        `fallocate -l ${freeBytes(disk) - MEBIBYTE} large`,
      );
      assert.match(stderr, /No space left on device/);
      assert.ok(freeBytes(disk) > MACHINE.disk / 2);
      assert.equal((await client.exec(path, "fallocate -l 10M small")).exit_code, 0);
    },
  },
  {
    title: "takes all the inotify instances and watches that it can, and pipe buffers",
    async run({ client, path }) {
      const { stdout } = await client.exec(
        path,
        python(`import ctypes, fcntl, os, signal
libc = ctypes.CDLL(None)
instances = list(iter(libc.inotify_init, -1))
most = int(open("/proc/sys/fs/inotify/max_user_watches").read())
names = [b"/dev/shm/%d" % n for n in range(most // len(instances) + 1)]
for name in names: os.mkdir(name)
watches = sum(libc.inotify_add_watch(each, name, 2) >= 0 for each in instances for name in names)
try:
    while True: fcntl.fcntl(os.pipe()[0], fcntl.F_SETPIPE_SZ, 1 << 20)
except OSError:
    pass
print(len(instances) / int(open("/proc/sys/fs/inotify/max_user_instances").read()), watches / most, flush=True)
if os.fork(): os._exit(0)
signal.pause()`),
      );
      assert.deepEqual(
        stdout.split(" ").map((part) => Number(part).toFixed(1)),
        ["0.5", "0.5"],
      );
    },
  },
];
