import assert from "node:assert/strict";

import { freeBytes, MACHINE, MEBIBYTE, serveCapped } from "./support/capped.mjs";
import { asEachUser, assertRefused, ORDINARY, testAs, until, watch } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { buildProbe } from "./support/processes.mjs";

const allocate = (mebibytes) => `python3 -IS -c 'print(len(b"x" * (${mebibytes} << 20)) >> 20)'`;
const DEFAULTS = {
  memory_bytes: MACHINE.memory / 2,
  processes: MACHINE.processes / 2,
  cpus: null,
  disk_bytes: null,
};

asEachUser("default limits", (declare) => {
  const test = (name, body) =>
    declare(name, async (install, t) => {
      const server = await serveCapped(install, t);
      if (server) await body(install, server);
    });

  test("show, env check and the model's tools give those in force, awake or asleep", async (install) => {
    assert.equal(await install.output("ulimit -Hu", "-c", "c"), `${DEFAULTS.processes}\n`);
    assert.deepEqual((await install.json("show", "c")).limits, DEFAULTS);
    await install.json("sleep", "c");
    assert.deepEqual((await install.json("show", "c")).limits, DEFAULTS);
    assert.deepEqual(
      (await install.json("env", "check", install.write("e.toml", ""))).limits,
      DEFAULTS,
    );
    assert.match((await install.run(["env", "check", "e.toml"])).stdout, /1 GiB of memory/);
    const tools = await (await connect(install, ["-c", "c"])).tools();
    assert.match(tools.bash.description, /Limits: 1 GiB of memory, 600 processes/);
    const finding = (await install.json("doctor")).find(({ name }) => name === "default limits");
    assert.equal(finding.status, install.isRoot ? "ok" : "limited");
    assert.equal(/watchdog/.test(finding.detail), !install.isRoot);
  });

  test("a command past the memory limit is killed and told why, and its sandbox lives on", async (install) => {
    const hog = `python3 -IS -c 'import signal; held = b"x" * (1200 << 20); signal.pause()'`;
    const killed = await install.result(hog, "-c", "c");
    assert.deepEqual([killed.exit_code, killed.oom_killed], [137, true]);
    const next = await install.result(allocate(800), "-c", "c");
    assert.deepEqual([next.stdout, next.generation], ["800\n", 1]);
    assert.deepEqual(
      next.notices.map(({ reason }) => reason),
      ["processes_ended"],
    );
    assert.deepEqual((await install.result("true", "-c", "c")).notices, []);
  });

  test("pages that forked processes share count once", async (install) => {
    const { stdout, oom_killed, killed_because } = await install.result(`python3 -IS -c '
import os, signal
held = b"x" * (300 << 20)
for _ in range(12): os.fork() or signal.pause()
# The watchdog looks each time that the machine has grown by an eighth.
more = [b"x" * (100 << 20) for _ in range(6)]
print(sum("\\nState:\\tZ" not in open(f"/proc/{name}/status").read() for name in os.listdir("/proc") if name.isdigit()))'`);
    assert.deepEqual([stdout, oom_killed, killed_because], ["14\n", false, null]);
  });

  test('"none" lifts each, also in a sandbox that runs, and needs no cgroup', async (install) => {
    const lifted =
      'limits = { memory = "none", processes = " None", cpus = "none", disk = "none" }';
    const flags = (text) => ["-c", "c", "-e", install.write("e.toml", text)];
    await install.output("true", ...flags(""));
    assert.equal(await install.output(allocate(1300), ...flags(lifted)), "1300\n");
    assert.ok((await install.output("ulimit -Hu", "-c", "c")).trim() !== `${DEFAULTS.processes}`);
    await install.output(
      `fallocate -l ${MACHINE.disk - 80 * MEBIBYTE} large && rm large`,
      "-c",
      "c",
    );
    const shown = await install.json("show", "c");
    assert.deepEqual(
      [shown.generation, shown.limits],
      [1, { ...DEFAULTS, memory_bytes: null, processes: null }],
    );
    assert.equal(await install.output("ulimit -Hu", ...flags("")), `${DEFAULTS.processes}\n`);
    assertRefused(
      await install.bash("true", ...flags('limits.memory = "unlimited"')),
      125,
      "invalid_environment",
      /"none"/,
    );
  });

  test("what is written to a mount on another disk is not charged", async (install, { disk }) => {
    await install.host("mkdir elsewhere");
    const flags = ["-c", "c", "--mount", `${install.path("elsewhere")}:/mnt:rw`];
    const writer = install.start([
      "exec",
      ...flags,
      "--",
      "sh",
      "-c",
      "echo up; until [ -e /mnt/stop ]; do head -c 30M /dev/zero >/mnt/$((n = (n + 1) % 4)); sync /mnt/*; done",
    ]);
    await writer.printed("up");
    // The host fills the state folder's disk meanwhile, a little for each look of the watchdog.
    await install.host(`fallocate -l ${freeBytes(disk) - 130 * MEBIBYTE} ${disk}/most
      for n in $(seq 60); do fallocate -l 2M ${disk}/$n; sync; done; touch elsewhere/stop`);
    const { status, stderr } = await writer.ended;
    assert.deepEqual([status, stderr], [0, ""]);
    await install.output("fallocate -l 64k small && fallocate -l 20M /mnt/large", "-c", "c");
  });

  test("when sandboxes together run short of processes, the one with the most loses some", async (install, {
    as,
  }) => {
    const client = await as("default");
    const sleepers = (count) =>
      `python3 -IS -c 'import os; [os.posix_spawn("/bin/sleep", ["sleep", "600"], {}) for _ in range(${count})]'`;
    await install.output(sleepers(590), "-c", "most");
    await install.output(sleepers(490), "-c", "fewer");
    const notices = async (id) =>
      (await client.ok("GET", `/v1/conversations/${id}/notices`)).notices;
    const [{ text }] = await until(
      "it is told",
      async () => (await notices("most")).length > 0 && notices("most"),
    );
    assert.match(text, /short of processes, and this sandbox had the most/);
    assert.deepEqual(await notices("fewer"), []);
    await install.output(sleepers(100), "-c", "third");
  });

  test("an upload that would fill the disk fails with the cause, and leaves nothing", async (install, {
    as,
    disk,
  }) => {
    const client = await as("default");
    const path = await client.conversation("c");
    const { stdout } = await install.host(
      `head -c 600M /dev/zero | curl -s --noproxy '*' --oauth2-bearer ${client.token} -T - '${client.url}${path}/files?path=large'`,
    );
    assert.match(stdout, /filling the machine's disk/);
    assert.equal((await client.exec(path, "ls -A")).stdout, "");
    await until("its room is back", () => freeBytes(disk) > MACHINE.disk / 2);
  });

  test("a command that fills the disk is told why, and can clear up", async (install) => {
    const killed = await install.bash("exec cat /dev/zero >large", "-c", "c");
    assert.equal(killed.status, 137);
    assert.match(killed.stderr, /killed because the sandbox was filling the machine's disk/);
    await install.output("rm large; head -c 100M /dev/zero >smaller", "-c", "c");
  });
});

testAs(ORDINARY, "doctor finds a seccomp listener that something else holds", async (install) => {
  const server = watch(
    install.spawn([buildProbe(install, "listener"), ...install.argv(["serve"])]),
  );
  await server.printed("listening on");
  const finding = (await install.json("doctor")).find(({ name }) => name === "seccomp listener");
  assert.deepEqual([finding.status, /WSL2/.test(finding.fix)], ["limited", true]);
  assertRefused(
    await install.bash("true", "--allow", "example.test"),
    125,
    "unenforceable",
    /WSL2/,
  );
  assert.equal(await install.output("echo plain"), "plain\n");
});
