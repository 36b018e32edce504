import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { it } from "node:test";

import {
  asOrdinaryUser,
  assertRefused,
  Install,
  ORDINARY,
  SELF,
  testAs,
  until,
  watch,
} from "./support/install.mjs";
import { children, daemonPid, descendants, isRunning, procFile } from "./support/processes.mjs";

/** Starts work in a conversation and in a throwaway sandbox. */
async function getBusy(install) {
  await install.output("echo kept >file; setsid sleep 600 >/dev/null &", "-c", "c");
  const running = install.start(["exec", "--", "sh", "-c", "echo up; sleep 600"]);
  await running.printed("up");
  const daemon = await daemonPid(install);
  return { running, daemon, launcher: children(daemon)[0], processes: descendants(daemon) };
}

function assertNoMountLeft(install) {
  assert.ok(!procFile("self", "mountinfo").includes(install.folder));
}

asOrdinaryUser("the daemon", (test) => {
  test("starts once when twenty commands race", async (install) => {
    assert.equal((await install.json("status")).running, false);
    const outputs = await Promise.all(
      Array.from({ length: 20 }, (_, i) => install.output(`echo ${i}`)),
    );
    assert.deepEqual(
      outputs,
      outputs.map((_, i) => `${i}\n`),
    );
    const log = fs.readFileSync(`${install.home}/daemon.log`, "utf8");
    assert.equal(log.match(/started/g).length, 1);
    assert.equal((await install.json("status")).sandboxes, 0);
  });

  test("each pooled sandbox is used once, and the pool refills", async (install) => {
    install.env.CARREL_POOL = "3";
    for (let i = 0; i < 8; i++) assert.equal(await install.output("ls; touch used"), "");
    await until("the pool is full", async () => (await install.json("status")).pool === 3);
    await until("the used ones are gone", () => install.stored("scratch").length === 3);

    const [launcher] = children(await daemonPid(install));
    for (const guest of children(launcher)) process.kill(guest, "SIGKILL");
    await until(
      "the dead blanks are noticed",
      async () => (await install.json("status")).pool === 0,
    );
    await install.output("true");
  });

  test("stop leaves no process, mount or throwaway file", async (install) => {
    const { running, daemon, processes } = await getBusy(install);
    assert.deepEqual(await install.json("stop"), { stopped: true });
    assert.deepEqual([daemon, ...processes].filter(isRunning), []);
    assertNoMountLeft(install);
    assertRefused(await running.ended, 125, "sandbox_lost", /daemon was stopped/);
    assert.deepEqual([install.stored("scratch").length, install.stored("disks").length], [0, 1]);
    assert.deepEqual(await install.json("stop"), { stopped: false });
  });

  for (const victims of [["daemon"], ["launcher"], ["launcher", "daemon"]]) {
    test(`killing the ${victims.join(" and the ")} leaves no process and loses no file`, async (install) => {
      const busy = await getBusy(install);
      for (const victim of victims) process.kill(busy[victim], "SIGKILL");
      assertRefused(await busy.running.ended, 125, "sandbox_lost");
      await until("every process has gone", () => !busy.processes.some(isRunning));
      assertNoMountLeft(install);
      const result = await install.result("cat file", "-c", "c");
      assert.deepEqual([result.stdout, result.generation], ["kept\n", 2]);
      await install.run(["stop"]);
      assert.deepEqual([install.stored("scratch").length, install.stored("disks").length], [0, 1]);
    });
  }

  test("serve takes over from a daemon that a command started, but not from another serve", async (install) => {
    await install.output("echo kept >file", "-c", "c");
    const before = await daemonPid(install);
    for (const flag of [
      "--pool=many",
      "--listen=nowhere",
      "--tls-key=key.pem",
      "--tenant-quota=a=0",
      "--database=",
      "--lease=5s",
    ]) {
      assertRefused(await install.run(["serve", flag]), 2, "invalid_request");
    }
    assert.ok(isRunning(before));
    const server = install.start(["serve", "--pool", "0"]);
    await server.printed(`listening on unix:${install.home}/daemon.sock\n`);
    assert.equal(await install.output("cat file", "-c", "c"), "kept\n");
    const { pid, pool } = await install.json("status");
    assert.deepEqual([isRunning(before), pid, pool], [false, server.child.pid, 0]);
    assertRefused(await install.run(["serve"]), 1, "invalid_request", /running already/);
    server.child.kill("SIGINT");
    assert.equal((await server.ended).status, 0);
  });

  test("serve ends no running job, and stop on a terminal asks first", async (install) => {
    await install.run(["exec", "-c", "c", "--detach", "--", "sleep", "900"]);
    const before = await daemonPid(install);
    assertRefused(await install.run(["serve"]), 1, "conflict", /a job is running/);
    const asked = await install.host("echo no | script -qec 'carrel stop' /dev/null");
    assert.match(asked.stdout, /a job is running.*stop anyway\?/s);
    assert.equal(await daemonPid(install), before);
    assert.equal(await install.output("pgrep -c sleep", "-c", "c"), "1\n");
  });

  test("serve ends no running command", async (install) => {
    const command = install.start(["exec", "--", "sh", "-c", "echo begun; sleep 900"]);
    await command.printed("begun\n");
    const before = await daemonPid(install);
    assertRefused(await install.run(["serve"]), 1, "conflict", /a command is running/);
    assert.equal(await daemonPid(install), before);
    command.child.kill("SIGTERM");
    assert.doesNotMatch((await command.ended).stderr, /sandbox_lost/);
  });

  test("stop does not wait for a child that serve inherited", async (install) => {
    const script = 'exec "$@" > >(cat)';
    // With a socket as its input, bash would read the user's .bashrc.
    const server = watch(
      install.spawn(["bash", "--norc", "-c", script, "bash", ...install.argv(["serve"])]),
    );
    await server.printed("listening on");
    await install.json("stop");
    assert.equal((await server.ended).status, 0);
  });

  test("works in a home of any length and any name, under a closed parent", async (install) => {
    const long = Array(4).fill("a,b:c=d\\e ü".padEnd(200, "x")).join("/");
    install.env.CARREL_HOME = install.path(long);
    const result = await install.host("umask 777; carrel exec -c c -- sh -c 'echo kept >file'");
    assert.equal(result.status, 0, result.stderr);
    await install.run(["stop"]);
    assert.equal(await install.output("cat file", "-c", "c"), "kept\n");
  });

  test("a state folder that it cannot use is an error with its cause", async (install) => {
    await install.output("echo kept >file", "-c", "c");
    await install.run(["stop"]);
    assertRefused(
      await install.run(["ls"], { env: { CARREL_POOL: "-1" } }),
      1,
      "invalid_request",
      /CARREL_POOL/,
    );
    for (const [file, content, code] of [
      ["format", "2\n", "version_mismatch"],
      ["carrel.db", "x".repeat(5000), "io_error"],
    ]) {
      const original = fs.readFileSync(`${install.home}/${file}`);
      install.write(`home/${file}`, content);
      assertRefused(await install.bash("true", "-c", "c"), 125, code);
      install.write(`home/${file}`, original);
    }
    assert.equal(await install.output("cat file", "-c", "c"), "kept\n");
  });

  test("doctor tries every feature", async (install) => {
    const findings = await install.json("doctor");
    const status = Object.fromEntries(findings.map((finding) => [finding.name, finding.status]));
    for (const name of ["user namespaces", "overlayfs", "seccomp", "a command in a sandbox"]) {
      assert.equal(status[name], "ok");
    }
    assert.equal(status["separate users"], install.isRoot ? "ok" : "limited");
    assert.ok(findings.every((finding) => finding.status === "ok" || finding.fix));
  });

  test("doctor names the kernel's ceiling on sandboxes, and is right about it", async (install) => {
    const script = `ulimit -n 100; carrel doctor --json
      for n in $(seq 100); do carrel exec -c c$n -- true </dev/null || break; done; echo $n`;
    const { stdout, stderr } = await install.host(script);
    const firstRefused = Number(stdout.trim().split("\n").at(-1));
    const room = JSON.parse(stdout.slice(0, stdout.lastIndexOf("]") + 1)).find(
      ({ name }) => name === "room for sandboxes",
    );
    assert.equal(room.status, "limited");
    assert.match(room.fix, /ulimit -Hn/);
    const [, promised] = room.detail.match(/^about (\d+) .* open files is 100$/);
    assert.ok(promised > 0 && promised < firstRefused && firstRefused < 100, stdout);
    assert.match(stderr, /Too many open files/);
    await install.json("rm", "c1", "c2");
    assert.equal(await install.output("echo again", "-c", "c3"), "again\n");
  });
});

testAs(SELF, "a CLI that meets a daemon of another version says so", async (install) => {
  const number = (value) => Buffer.from(Uint32Array.of(value).buffer);
  const text = (value) => Buffer.concat([number(value.length), Buffer.from(value)]);
  const hello = Buffer.concat([text("carrel"), number(1), text("0.0.1")]);
  const frame = Buffer.concat([number(hello.length), Buffer.alloc(8), hello]);
  fs.mkdirSync(install.home, 0o700);
  const server = net.createServer((socket) =>
    socket
      .on("error", () => {})
      .resume()
      .end(frame),
  );
  await once(server.listen(`${install.home}/daemon.sock`), "listening");
  const result = await install.bash("true");
  await once(server.close(), "close");
  assertRefused(result, 125, "version_mismatch", /version 0\.0\.1.*carrel stop/s);

  await install.output("true");
  const older = net.connect(`${install.home}/daemon.sock`);
  older.write(frame);
  const [answer] = await once(older, "data");
  assert.match(answer.toString("latin1"), /carrel.*\d+\.\d+\.\d+$/s);
  await install.output("true");
});

testAs(SELF.uid === 0 ? SELF : null, "another user cannot use the daemon", async (install) => {
  await install.output("true");
  for (const file of [install.folder, install.home, `${install.home}/daemon.sock`])
    fs.chmodSync(file, 0o777);
  const hello = `import socket as s; c = s.socket(s.AF_UNIX); c.connect("${install.home}/daemon.sock"); print(c.recv(99))`;
  install.user = ORDINARY;
  const [viaCli, direct] = [
    await install.bash("true"),
    await install.host(`python3 -c '${hello}'`),
  ];
  install.user = SELF;
  assertRefused(viaCli, 125, "forbidden", /another user/);
  assert.equal(direct.stdout, "b''\n");
});

it("a daemon that crashes says so in its log, which fails any test", async () => {
  const install = new Install(SELF);
  await install.json("ls");
  const pid = await daemonPid(install);
  process.kill(pid, "SIGSEGV");
  await until("it has ended", () => !isRunning(pid));
  await assert.rejects(install.close(), ({ actual }) => /crashed: SIGSEGV/.test(actual));
});
