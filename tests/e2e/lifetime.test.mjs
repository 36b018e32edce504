import assert from "node:assert/strict";

import { asEachUser, assertRefused, until } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { children, daemonPid } from "./support/processes.mjs";

const pending = async (install, audience) =>
  (await install.json("notices", "c", "--audience", audience)).map(({ reason }) => reason);
const state = async (install, id = "c") => (await install.json("show", id)).state;
const becomes = (install, wanted, id = "c") =>
  until(`${id} is ${wanted}`, async () => (await state(install, id)) === wanted);
const lifetime = (install, text) => ["-e", install.write("env.toml", `[lifetime]\n${text}`)];

/** The same numbers, from 0 to 1, on every run. */
function seeded(seed) {
  return () => (seed = (seed * 48271) % 2147483647) / 2147483647;
}

asEachUser("lifetimes", (test) => {
  test("promise 7: loss is told, to the person and to the model", async (install) => {
    const mcp = await connect(install, ["-c", "c"]);
    install.write("file", "");
    const doors = {
      exec: async () => (await install.bash("true", "-c", "c")).stderr,
      json: async () =>
        (await install.result("true", "-c", "c")).notices
          .map((n) => `carrel: notice: ${n.reason}: ${n.text}\n`)
          .join(""),
      shell: async () => (await install.run(["shell", "-c", "c"], { input: "true" })).stderr,
      cp: async () => (await install.run(["cp", "file", "c:/tmp/"])).stderr,
    };
    for (const [name, door] of Object.entries(doors)) {
      await mcp.bash("mkdir -p work; cd work");
      await install.json("sleep", "c");
      assert.equal((await install.json("reset", "c")).state, "empty");
      for (const audience of ["user", "user", "model"]) {
        assert.deepEqual(await pending(install, audience), ["sandbox_reset"]);
      }
      assert.match(await door(), /^carrel: notice: sandbox_reset: .*were deleted\.\n$/, name);
      assert.equal(await door(), "", name);

      const told = await mcp.call("bash", { command: "pwd; ls" });
      assert.match(told.text, /^carrel: notice: sandbox_reset: .*tell the user\.\n\/workspace\n$/);
      assert.deepEqual(
        told.structuredContent.notices.map((notice) => notice.audience),
        ["model"],
      );
      assert.equal((await mcp.call("bash", { command: "echo next" })).text, "next\n");
      await until("it is acknowledged", async () => (await pending(install, "model")).length === 0);
    }
  });

  test("a notice that could not be written comes back, and fails nothing", async (install) => {
    await install.output("true", "-c", "c");
    await install.json("reset", "c");
    for (const cut of ["2>/dev/full", "2>&-"]) {
      const result = await install.host(`carrel exec -c c -- echo ran ${cut}`);
      assert.deepEqual([result.status, result.stdout], [0, "ran\n"]);
    }
    await install.host("carrel exec -c c --json -- true >/dev/full");
    const call =
      '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"workspace_status"}}';
    await install.host(`echo '${call}' | carrel mcp -c c >/dev/full`);
    for (const audience of ["user", "model"])
      assert.deepEqual(await pending(install, audience), ["sandbox_reset"]);
    assert.match(
      (await install.host(`echo '${call}' | carrel mcp -c c`)).stdout,
      /notice: sandbox_reset/,
    );
    assert.deepEqual(await pending(install, "model"), []);
  });

  test("an idle sandbox sleeps and is then reset, but a busy one is left alone", async (install) => {
    const flags = lifetime(install, 'sleep_after = "100ms"\nreset_after = "1h"');
    const busy = install.start([
      "exec",
      "-c",
      "busy",
      "-t",
      ...flags,
      "--",
      "sh",
      "-c",
      "echo up; read line",
    ]);
    await busy.printed("up");
    await install.output("echo kept >file; sleep 600 &", "-c", "c", ...flags);
    await becomes(install, "asleep");
    const woken = await install.result("cat file; pgrep -c sleep", "-c", "c");
    assert.deepEqual([woken.stdout, woken.generation], ["kept\n0\n", 2]);
    assert.match(woken.notices[0].text, /idle for 100ms/);

    const shorter = lifetime(install, 'sleep_after = "100ms"\nreset_after = "300ms"');
    assert.match(
      (await (await connect(install, ["-c", "c", ...shorter])).tools()).bash.description,
      /100ms.*300ms/,
    );
    await install.output("true", "-c", "c", ...shorter);
    await becomes(install, "empty");
    assert.equal(await install.output("ls", "-c", "c"), "");
    assert.equal(await state(install, "busy"), "running");
    busy.child.stdin.end("\n");
    assert.equal((await busy.ended).status, 0);
    await becomes(install, "asleep", "busy");
  });

  test("a deadline that passes while no daemon runs is kept", async (install) => {
    await install.output("touch file", "-c", "long");
    await install.output("touch file", "-c", "c", ...lifetime(install, 'reset_after = "1s"'));
    const due = Date.now() + 1000;
    await install.run(["stop"]);
    await until("the deadline has passed", () => Date.now() > due + 200);
    assert.deepEqual(
      (await install.json("ls")).map((each) => each.state),
      ["empty", "asleep"],
    );
    assert.deepEqual(await pending(install, "model"), ["sandbox_reset"]);
    assert.match(
      (await install.bash("ls file", "-c", "long")).stderr,
      /sandbox_restarted: .*daemon was stopped/,
    );
  });

  test("a shorter lifetime spares conversations that have not met it", async (install) => {
    await install.output("touch file", "-c", "old", ...lifetime(install, 'reset_after = "30d"'));
    await install.output("true", "-c", "c", ...lifetime(install, 'reset_after = "1ms"'));
    await becomes(install, "empty");
    await install.run(["stop"]);
    assert.equal(await state(install, "old"), "asleep");
  });

  test("an old notice does not stand in for a later loss", async (install) => {
    await install.output("true", "-c", "c");
    await install.json("reset", "c");
    const mcp = await connect(install, ["-c", "c"]);
    assert.match((await mcp.call("workspace_status")).text, /sandbox_reset/);
    await mcp.bash("touch file");
    await install.json("rm", "c");
    assert.match((await mcp.bash("ls")).remarks[0], /files and packages are gone/);
  });

  test("a call that races the reaper gets a whole sandbox, and is told which", async (install) => {
    const flags = ["-c", "c", ...lifetime(install, 'sleep_after = "1ms"\nreset_after = "15ms"')];
    await install.output("touch a b", ...flags);
    for (let round = 0; round < 40; round++) {
      const result = await install.result("ls; touch a b", ...flags);
      const wasReset = result.notices.some(({ reason }) => reason === "sandbox_reset");
      assert.deepEqual([result.exit_code, result.stdout], [0, wasReset ? "" : "a\nb\n"]);
    }
  });

  test("a full daemon puts the longest-idle sandbox to sleep, or runs nothing", async (install) => {
    install.env.CARREL_MAX_SANDBOXES = "2";
    for (const id of ["newer", "c", "newer", "third"]) await install.output("sleep 0.01", "-c", id);
    assert.deepEqual(
      (await install.json("ls")).map((each) => each.state),
      ["asleep", "running", "running"],
    );
    assert.deepEqual(await pending(install, "user"), ["sandbox_restarted"]);
    for (const id of ["newer", "third"]) {
      await install.start(["exec", "-c", id, "--", "sh", "-c", "echo up; sleep 600"]).printed("up");
    }
    const { error } = await install.result("true", "-c", "fourth");
    assert.deepEqual([error.code, error.retryable], ["at_capacity", true]);
    assertRefused(await install.run(["notices", "fourth"]), 1, "not_found");
  });

  test("kills at random moments lose no finished write, tell every loss, and leak nothing", async (install) => {
    const random = seeded(20260101);
    const ids = ["a", "b", "c"];
    const known = Object.fromEntries(ids.map((id) => [id, { files: [], generation: 0 }]));
    let serial = 0;
    const write = async (id) => {
      const name = String(++serial);
      const result = await install.result(`echo whole >${name}`, "-c", id);
      if (result.exit_code !== 0) return;
      const seen = known[id];
      if (seen.generation > 0 && result.generation !== seen.generation)
        assert.ok(result.notices.length > 0);
      seen.generation = result.generation;
      seen.files.push(name);
    };
    for (let kill = 0; kill < 25; kill++) {
      await install.json("ls");
      const daemon = await daemonPid(install);
      const victims = [[daemon], children(daemon), [...children(daemon), daemon]][kill % 3];
      const load = [...ids.map(write), install.bash("touch file")];
      const moment = Date.now() + random() * 60;
      await until("the moment has come", () => Date.now() >= moment);
      for (const pid of victims) process.kill(pid, "SIGKILL");
      await Promise.all(load);
      await install.run(["stop"]);
    }
    for (const id of ids) {
      await write(id);
      const { files } = known[id];
      assert.equal(
        await install.output(`cat ${files.join(" ")}`, "-c", id),
        "whole\n".repeat(files.length),
      );
    }
    await install.run(["stop"]);
    assert.deepEqual([install.stored("scratch").length, install.stored("disks").length], [0, 3]);
  });
});
