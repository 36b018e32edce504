// Runs only in the virtual machine of `./dev test-vm --systemd`, once in each user's login session.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { describe, it } from "node:test";

import { SELF, testAs, until } from "../e2e/support/install.mjs";
import { daemonPid, procFile } from "../e2e/support/processes.mjs";

const MEBIBYTE = 2 ** 20;
const HALF_THE_MEMORY = Math.floor(os.totalmem() / 2 / MEBIBYTE) * MEBIBYTE;
const IS_ROOT = SELF.uid === 0;

const allocate = (bytes) => `dd if=/dev/zero of=/dev/null bs=${bytes} count=1 iflag=fullblock`;

const countForks = (most) => `exec perl -e '
  my @children;
  while (@children < ${most} && defined(my $child = fork)) {
    $child or sleep;
    push @children, $child;
  }
  kill 9, @children;
  1 while wait > 0;
  print scalar @children'`;

/** Asks the systemd that this user's daemon asks. */
const systemctl = (...args) =>
  execFileSync("systemctl", [IS_ROOT ? "--system" : "--user", ...args], {
    encoding: "utf8",
  }).trim();

const property = (unit, name) => systemctl("show", "--value", `--property=${name}`, unit);

const groupOf = (pid) => /^0::(.*)$/m.exec(procFile(pid, "cgroup"))[1];

/** The unit that holds the daemon, which must be a delegated scope. */
async function daemonScope(install) {
  const group = groupOf(await daemonPid(install));
  const scope = group.split("/").find((name) => name.endsWith(".scope"));
  assert.ok(scope, `the daemon is in ${group}`);
  assert.equal(property(scope, "Delegate"), "yes", `the daemon is in ${group}`);
  return scope;
}

async function assertFinding(install, status) {
  const finding = (await install.json("doctor")).find(({ name }) => name === "default limits");
  assert.equal(finding?.status, status, JSON.stringify(finding));
}

async function limitsOfNew(install, id) {
  await install.output("true", "-c", id);
  return (await install.json("show", id)).limits;
}

async function assertForksStopAt(install, id, processes) {
  const forks = Number(await install.output(countForks(processes), "-c", id));
  // The parent counts towards the limit, and Carrel's own threads in the sandbox may.
  assert.ok(forks < processes && forks >= processes - 16, `${forks} forks of ${processes}`);
}

describe(`a daemon started on demand under systemd, as ${os.userInfo().username}`, () => {
  const test = (name, body) =>
    testAs(SELF, name, (install, t) => {
      const { XDG_RUNTIME_DIR, DBUS_SESSION_BUS_ADDRESS } = process.env;
      Object.assign(install.env, { XDG_RUNTIME_DIR, DBUS_SESSION_BUS_ADDRESS });
      return body(install, t);
    });

  it("the caller is in a login session, with the user's own systemd beside it", () => {
    assert.equal(procFile(1, "comm"), "systemd\n");
    const slice = `/user.slice/user-${SELF.uid}.slice`;
    assert.equal(groupOf("self"), `${slice}/session-${process.env.XDG_SESSION_ID}.scope`);
    execFileSync("systemctl", ["is-active", `user@${SELF.uid}.service`]);
  });

  test("it gets a delegated scope, which is gone after stop", async (install) => {
    await install.output("sleep 600 >/dev/null &", "-c", "c");
    const scope = await daemonScope(install);
    const group = path.join("/sys/fs/cgroup", property(scope, "ControlGroup"));
    assert.ok(fs.existsSync(group));
    assert.equal((await install.run(["stop"])).status, 0);
    await until("the scope has gone", () => systemctl("list-units", "-aq", scope) === "");
    assert.ok(!fs.existsSync(group));
  });

  test("show gives the defaults, and doctor says that a cgroup enforces them", async (install) => {
    assert.deepEqual(await limitsOfNew(install, "c"), {
      memory_bytes: HALF_THE_MEMORY,
      processes: 4096,
      cpus: null,
      disk_bytes: null,
    });
    await assertFinding(install, "ok");
  });

  test("the kernel kills a command at half of the machine's memory", async (install) => {
    const within = await install.result(allocate(HALF_THE_MEMORY - 128 * MEBIBYTE), "-c", "c");
    assert.deepEqual([within.exit_code, within.oom_killed], [0, false]);
    const beyond = await install.result(allocate(HALF_THE_MEMORY + 128 * MEBIBYTE), "-c", "c");
    assert.deepEqual([beyond.exit_code, beyond.oom_killed], [137, true]);
    // The watchdog would report the same, but only the kernel counts its kills here.
    const group = property(await daemonScope(install), "ControlGroup");
    assert.match(
      fs.readFileSync(`/sys/fs/cgroup${group}/memory.events`, "utf8"),
      /^oom_kill [1-9]/m,
    );
    await install.output("true", "-c", "c");
  });

  test("a sandbox can have 4,096 processes and no more", async (install) => {
    await assertForksStopAt(install, "c", 4096);
  });

  test("a low ceiling above the daemon lowers the default on processes", async (install) => {
    await install.output("true");
    const slice = property(await daemonScope(install), "Slice");
    await install.run(["stop"]);
    systemctl("set-property", "--runtime", slice, "TasksMax=400");
    install.cleanUps.push(() => systemctl("set-property", "--runtime", slice, "TasksMax=infinity"));
    const { processes } = await limitsOfNew(install, "c");
    assert.ok(processes > 16 && processes < 400, `${processes} processes`);
    await assertForksStopAt(install, "c", processes);
  });

  test("limits that an environment asks for hold, without serve", async (install) => {
    const file = install.write("env.toml", '[limits]\nmemory = "64MiB"\nprocesses = 20');
    await install.output(allocate(16 * MEBIBYTE), "-c", "c", "-e", file);
    const killed = await install.result(allocate(256 * MEBIBYTE), "-c", "c");
    assert.deepEqual([killed.oom_killed, killed.exit_code], [true, 137]);
    assert.equal(await install.output(countForks(100), "-c", "c"), "19");
    const { limits } = await install.json("show", "c");
    assert.deepEqual([limits?.memory_bytes, limits?.processes], [64 * MEBIBYTE, 20]);
  });

  // As under sudo, or an MCP client.
  testAs(SELF, "it gets its scope without the session's variables", async (install) => {
    await install.output("true");
    await daemonScope(install);
    await assertFinding(install, "ok");
  });

  // Root asks the system's own manager, which is always there.
  if (!IS_ROOT) {
    testAs(SELF, "with no systemd to ask, doctor says that they are limited", async (install) => {
      install.env.XDG_RUNTIME_DIR = install.folder;
      await install.output("true");
      assert.equal(groupOf(await daemonPid(install)), groupOf("self"));
      await assertFinding(install, "limited");
    });
  }
});
