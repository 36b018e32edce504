// One sandbox does its worst under its limits, and the one beside it must not notice.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import fs from "node:fs";

import { delegate, serveIn, subgroups } from "./support/cgroups.mjs";
import { asOrdinaryUser, until } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { isRunning, peakKibibytes, procFile } from "./support/processes.mjs";

const PROCESSES = 32;
const LIMITS = `[limits]\nmemory = "64MiB"\nprocesses = ${PROCESSES}\ncpus = 0.5\n`;
const DISK_LIMIT = 'disk = "32MiB"\n';

// A cap on the daemon's peak, which measured up to 24 MiB.
const MOST_KIBIBYTES = 64 << 10;

const FORK = `exec python3 -IS -c '
import os
refused = 0
while True:
    try:
        os.fork() or os.setsid()
    except BlockingIOError:
        refused += 1
        if refused % 10 == 0: os.write(1, b".")'`;

const ALLOCATE = `while :; do
  python3 -IS -c 'b"x" * (256 << 20)'
  [ $? = 137 ] && printf .
done`;

const FILL_DISK = `while :; do
  dd if=/dev/zero of=big bs=1M count=64 oflag=append conv=notrunc 2>&1 | grep -q 'No space' && printf .
  truncate -s -1M big
done`;

// Without root no limit would stop a file that grew.
const REWRITE = "while :; do dd if=/dev/zero of=big bs=1M count=8 conv=fsync && printf .; done";

/** These scripts print a dot each time that they have met their limit, or done a round. */
const dots = ({ received }) => received;

/** The mebibytes that `yes` has written, as the kernel counts them. */
function written({ pids }) {
  const pid = pids.find((each) => procFile(each, "comm") === "yes\n");
  return Math.floor((/^wchar: (\d+)/m.exec(procFile(pid, "io"))?.[1] ?? 0) / 2 ** 20);
}

// More than the daemon may hold, so that it cannot have kept it all.
const FLOOD = (4 * MOST_KIBIBYTES) >> 10;

// `progress` grows while the noise goes on, and the checks go on until it has reached `enough`.
const NOISES = [
  { title: "forks", script: () => FORK, progress: dots },
  { title: "allocates", script: () => ALLOCATE, progress: dots },
  { title: "writes", script: (isRoot) => (isRoot ? FILL_DISK : REWRITE), progress: dots },
  { title: "prints to a stream", script: () => "exec yes", progress: written, enough: FLOOD },
  {
    title: "prints to a buffer",
    script: () => "exec yes",
    flags: ["--json"],
    progress: written,
    enough: FLOOD,
  },
];

function read(file) {
  try {
    return fs.readFileSync(file, "utf8");
  } catch {
    return "";
  }
}

function beneath(groups) {
  for (;;) {
    try {
      return groups.flatMap(subgroups);
    } catch (error) {
      // The daemon removed one while they were being listed.
      if (error.code !== "ENOENT" || groups.includes(error.path)) throw error;
    }
  }
}

/** Every process in the groups or beneath them. No sandbox can leave them. */
function members(groups) {
  const all = [...groups, ...beneath(groups)];
  const lines = all.flatMap((group) => read(`${group}/cgroup.procs`).split("\n"));
  return [...new Set(lines.filter(Boolean).map(Number))];
}

const COUNTED = Array.from({ length: 5000 }, (_, n) => `${n + 1}\n`).join("");

/** Uses processes, memory, disk and output in "quiet", and checks every byte. */
async function checkQuiet(install, mcp) {
  const script = `for n in 1 2 3 4 5 6 7 8; do true & done; wait
    python3 -IS -c 'b"x" * (16 << 20)' && seq 5000; echo aside >&2; exit 7`;
  const { exit_code, stdout, stderr, oom_killed, generation, notices } = await install.result(
    script,
    "-c",
    "quiet",
  );
  assert.deepEqual(
    { exit_code, stdout, stderr, oom_killed, generation, notices },
    {
      exit_code: 7,
      stdout: COUNTED,
      stderr: "aside\n",
      oom_killed: false,
      generation: 1,
      notices: [],
    },
  );

  const input = randomBytes(2 << 20);
  const stored = await install.run(["exec", "-c", "quiet", "--", "tee", "file"], { input });
  assert.equal(stored.status, 0, stored.stderr);
  assert.ok(stored.bytes.equals(input), "the stream was changed");
  assert.ok(
    (await install.bash("cat file", "-c", "quiet")).bytes.equals(input),
    "the file was changed",
  );
  const digest = createHash("sha256").update(input).digest("hex");
  assert.equal((await mcp.bash("sha256sum file")).stdout, `${digest}  file\n`);
}

asOrdinaryUser("neighbours", (test) => {
  for (const { title, script, flags = [], progress, enough = 1 } of NOISES) {
    test(`a sandbox that ${title} without end disturbs no other, and can be removed`, async (install, t) => {
      const groups = delegate(install, t);
      if (!groups) return;
      // So that every process in the groups is the daemon's own, or one of the two sandboxes'.
      install.env.CARREL_POOL = "0";
      const daemon = (await serveIn(install, groups)).child.pid;
      // One environment for both: its limits must hold for each sandbox, and not for their sum.
      const file = install.write("env.toml", LIMITS + (install.isRoot ? DISK_LIMIT : ""));
      await install.output("true", "-c", "quiet", "-e", file);
      const mcp = await connect(install, ["-c", "quiet"]);
      const before = { pids: members(groups), groups: beneath(groups) };
      const newcomers = () => members(groups).filter((pid) => !before.pids.includes(pid));

      await install.output("true", "-c", "noisy", "-e", file);
      const caps = beneath(groups).map((group) => read(`${group}/pids.max`));
      assert.equal(
        caps.filter((cap) => cap === `${PROCESSES}\n`).length,
        2,
        "no limit is in force",
      );
      const exec = ["exec", "-c", "noisy", "--timeout", "60s", ...flags];
      const argv = install.argv([...exec, "--", "bash", "-c", script(install.isRoot)]);
      // Not `start`, which would keep all that is printed.
      const noisy = install.spawn(argv, { stdio: ["ignore", "pipe", "ignore"] });
      let received = 0;
      noisy.stdout.on("data", (chunk) => (received += chunk.length));
      const measure = () => {
        assert.equal(noisy.exitCode, null, "the noise has ended");
        return progress({ received, pids: newcomers() });
      };

      await until("the noise has begun", () => measure() > 0);
      let overlaps = 0;
      await until("three rounds of checks have had noise during them", async () => {
        const earlier = measure();
        await checkQuiet(install, mcp);
        if (measure() > earlier) ++overlaps;
        return overlaps >= 3 && measure() >= enough;
      });
      assert.equal(await install.output("echo new", "-e", file), "new\n");
      const earlier = measure();
      await until("the noise still goes on", () => measure() > earlier);

      const doomed = newcomers();
      await install.json("rm", "noisy");
      await until("its caller has been told", () => noisy.exitCode !== null);
      assert.equal(noisy.exitCode, 125);
      await until("no process is left", () => ![...doomed, ...newcomers()].some(isRunning));
      await until("its groups have gone", () => `${beneath(groups)}` === `${before.groups}`);
      await until("its disk has gone", () => install.stored("disks").length === 1);
      assert.deepEqual(
        (await install.json("ls")).map(({ id }) => id),
        ["quiet"],
      );
      await checkQuiet(install, mcp);

      const peak = peakKibibytes(daemon);
      const isSanitized = procFile(daemon, "maps").includes("libasan");
      assert.ok(isSanitized || peak < MOST_KIBIBYTES, `the daemon's peak was ${peak} KiB`);
    });
  }
});
