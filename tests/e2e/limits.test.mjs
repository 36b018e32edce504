import assert from "node:assert/strict";
import fs from "node:fs";

import { delegate, serveIn, subgroups } from "./support/cgroups.mjs";
import { asEachUser, assertRefused, until, watch } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { children, descendants, isRunning, procFile } from "./support/processes.mjs";

const allocate = (mebibytes) => `python3 -c 'print(len(b"x" * (${mebibytes} << 20)) >> 20)'`;

const COUNT_FORKS = `exec python3 -c '
import os, signal
children = []
try:
    while len(children) < 100:
        children.append(os.fork() or signal.pause())
except BlockingIOError:
    pass
for child in children:
    os.kill(child, 9)
    os.waitpid(child, 0)
print(len(children))'`;

/** Whether only Carrel's own processes are left beneath a daemon. */
const isIdle = (server) =>
  descendants(server.child.pid).every((pid) => procFile(pid, "comm").startsWith("carrel"));

asEachUser("limits", (declare) => {
  /** `limited(text)` gives the flags for the conversation "c" under those limits. */
  const test = (name, body) =>
    declare(name, async (install, t) => {
      const groups = delegate(install, t);
      if (!groups) return;
      const server = await serveIn(install, groups);
      const limited = (text) => ["-c", "c", "-e", install.write("env.toml", `[limits]\n${text}`)];
      await body({ install, limited, groups, server });
    });

  test("running out of memory kills the workload, is reported, and spares the guest", async ({
    install,
    limited,
    server,
  }) => {
    const flags = limited('memory = "64MiB"');
    assert.equal(await install.output(allocate(16), ...flags), "16\n");
    const killed = await install.result(allocate(256), ...flags);
    assert.deepEqual([killed.oom_killed, killed.exit_code, killed.signal], [true, 137, "SIGKILL"]);
    const swallowed = await install.bash(`${allocate(256)}; true`, ...flags, "--user", "root");
    assert.match(swallowed.stderr, /^carrel: oom_killed: .*64 MiB/m);
    assert.equal((await install.result("kill -9 $$", ...flags)).oom_killed, false);

    const mcp = await connect(install, ["-c", "c"]);
    assert.match((await mcp.tools()).bash.description, /Limits: 64 MiB of memory/);
    assert.match((await mcp.call("bash", { command: allocate(256) })).text, /oom_killed/);

    // Memory that belongs to no process: the kernel finds nothing to free but the workloads.
    const filled = await install.result(
      "exec 3>/dev/shm/x; rm /dev/shm/x; cat /dev/zero >&3",
      ...flags,
    );
    assert.equal(filled.oom_killed, true);
    // The shell is the larger, so it dies first. Until cat follows, any command could be the next.
    await until("cat has been killed too", () => isIdle(server));
    const after = await install.result("head -c 100000000 /dev/zero >/tmp/large", ...flags);
    assert.deepEqual([after.exit_code, after.oom_killed, after.generation], [0, false, 1]);
  });

  test("a kill of what an earlier command left running is not put down to a later one", async ({
    install,
    limited,
    server,
  }) => {
    const flags = limited('memory = "64MiB"');
    // It takes its memory once "go" is opened, and holds "alive" open until it dies.
    const leave = `rm -f go alive; mkfifo go alive
      (exec 3>alive; : <go; exec ${allocate(256)}) >/dev/null 2>&1 &`;
    const outlive = "exec 3<alive; : >go; read -u 3; echo outlived";
    await install.output(leave, ...flags);
    const later = await install.result(outlive, ...flags);
    assert.deepEqual([later.exit_code, later.stdout, later.oom_killed], [0, "outlived\n", false]);

    await install.output(leave, ...flags);
    const told = await install.bash(outlive, ...flags);
    assert.match(told.stderr, /^carrel: note: .*out of memory.*another command's\n$/);

    await install.output(leave, ...flags);
    const victim = await install.result(allocate(256), ...flags);
    assert.deepEqual([victim.exit_code, victim.oom_killed], [137, true]);

    // Once the others have gone, every kill is the command's own again.
    await install.output(outlive, ...flags);
    await until("no process is left", () => isIdle(server));
    const alone = await install.result(`${allocate(256)}; true`, ...flags);
    assert.deepEqual([alone.exit_code, alone.oom_killed], [0, true]);
  });

  test("the number of processes is capped, and a fork bomb can be ended", async ({
    install,
    limited,
  }) => {
    const flags = limited("processes = 20");
    assert.equal(await install.output(COUNT_FORKS, ...flags), "19\n");
    const bomb =
      "exec python3 -c '\nimport os\nwhile 1:\n  try: os.fork() or os.setsid()\n  except OSError: pass'";
    assert.equal((await install.bash(bomb, ...flags, "--timeout", "2s")).status, 124);
    assert.equal(await install.output("ps -eo comm=", ...flags), "carrel-guest\nps\n");
  });

  test("the kernel throttles a sandbox at its share of the CPU", async ({
    install,
    limited,
    groups,
  }) => {
    const spinning = install.start([
      "exec",
      ...limited("cpus = 0.2"),
      "--",
      "sh",
      "-c",
      "echo up; while :; do :; done",
    ]);
    await spinning.printed("up");
    const read = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "");
    const quota = (group) => read(`${group}/cpu.max`) + read(`${group}/cpu.cfs_quota_us`);
    const group = groups.flatMap(subgroups).find((each) => /^20000\b/.test(quota(each)));
    await until("it has been throttled", () =>
      /nr_throttled [1-9]/.test(read(`${group}/cpu.stat`)),
    );
  });

  test("a new revision reaches a live sandbox and its running processes", async ({
    install,
    groups,
    limited,
  }) => {
    await install.output("for i in 1 2 3 4; do sleep 600 >/dev/null & done", ...limited(""));
    assert.equal(await install.output(COUNT_FORKS, ...limited("processes = 20")), "15\n");
    assert.equal(await install.output(COUNT_FORKS, "-c", "c"), "15\n");
    assert.equal(
      (await install.result(allocate(100), ...limited('memory = "64M"'))).oom_killed,
      true,
    );
    assert.equal(await install.output(allocate(100), ...limited('memory = "200M"')), "100\n");
    assert.equal(
      await install.output(`${allocate(250)}; ${COUNT_FORKS}`, ...limited("")),
      "250\n100\n",
    );
    assert.equal((await install.json("show", "c")).generation, 1);

    // What is reported holds, even when another conversation stored the revision.
    await install.output("true", "-c", "other", ...limited("processes = 33").slice(2));
    const status = await (await connect(install, ["-c", "c"])).call("workspace_status");
    assert.equal(status.structuredContent.boundary.limits.processes, 33);
    const caps = groups
      .flatMap(subgroups)
      .map((group) => `${group}/pids.max`)
      .filter(fs.existsSync);
    assert.equal(caps.filter((file) => fs.readFileSync(file, "utf8") === "33\n").length, 2);
  });

  test("stop leaves no cgroup, and the next start sweeps up after a kill", async ({
    install,
    limited,
    groups,
    server,
  }) => {
    const flags = limited('memory = "64M"\nprocesses = 50\ncpus = 1');
    const left = () => groups.flatMap(subgroups);
    await install.output("sleep 600 >/dev/null &", ...flags);
    assert.ok(left().length >= 2 * groups.length);
    assert.deepEqual(
      (await install.json("doctor"))
        .filter((f) => /^limits.(?!disk)/.test(f.name))
        .map((f) => f.status),
      ["ok", "ok", "ok"],
    );
    await install.run(["stop"]);
    assert.equal((await server.ended).status, 0);
    assert.deepEqual(left(), []);

    const second = await serveIn(install, groups);
    await install.output("sleep 600 >/dev/null &", ...flags);
    const [launcher] = children(second.child.pid);
    const doomed = descendants(second.child.pid);
    // Stopped first, so that neither can tidy up when the other dies.
    for (const signal of ["SIGSTOP", "SIGKILL"]) {
      for (const pid of [launcher, second.child.pid]) process.kill(pid, signal);
    }
    await until("every process has gone", () => !doomed.some(isRunning));
    assert.ok(left().length >= 2 * groups.length);
    await install.json("ls");
    assert.deepEqual(left(), []);
  });

  declare("a limit that cannot be enforced is refused, and doctor has the fix", async (install) => {
    // Root can use any cgroup that it sees, so its daemon is started where it sees none.
    if (install.isRoot) {
      const hide = 'mount -t tmpfs -o ro none /sys/fs/cgroup && exec "$@"';
      await watch(install.spawn(["unshare", "-m", "sh", "-c", hide, "sh", ...install.argv(["ls"])]))
        .ended;
    }
    for (const limit of ['memory = "1G"', "processes = 10", "cpus = 1"]) {
      const result = await install.bash(
        "true",
        "-c",
        "c",
        "-e",
        install.write("env.toml", `limits.${limit}`),
      );
      assertRefused(result, 125, "unenforceable", /Delegate=yes/);
    }
    assert.deepEqual(await install.json("ls"), []);
    const memory = (await install.json("doctor")).find(({ name }) => name === "limits.memory");
    assert.deepEqual([memory.status, /Delegate=yes/.test(memory.fix)], ["limited", true]);
  });
});
