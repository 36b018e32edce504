import assert from "node:assert/strict";
import fs from "node:fs";

import { DAY, movableClock } from "./support/clock.mjs";
import { asOrdinaryUser, assertRefused, ORDINARY, testAs, until } from "./support/install.mjs";
import { connect, connectOverHttp } from "./support/mcp.mjs";
import { collect, dial, head, serve, terminal } from "./support/server.mjs";

const pending = async (install, audience) =>
  (await install.json("notices", "c", "--audience", audience)).map(({ reason }) => reason);
const state = async (install, id = "c") => (await install.json("show", id)).state;
const becomes = (install, wanted, id = "c") =>
  until(`${id} is ${wanted}`, async () => (await state(install, id)) === wanted);
const lifetime = (install, text) => ["-e", install.write("env.toml", `[lifetime]\n${text}`)];

asOrdinaryUser("lifetimes", (test) => {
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

  test("promise 7: over HTTP too, and only an acknowledgement consumes a notice", async (install) => {
    const { admin } = await serve(install);
    const c = await admin.conversation("c");
    const waiting = async (audience) =>
      (await admin.ok("GET", `${c}/notices?audience=${audience}`)).notices;
    const doors = {
      exec: async () => (await admin.exec(c, "true")).notices.map((n) => n.reason),
      stream: async () =>
        (await collect(await admin.stream(c, "true"))).at(-1).data.notices.map((n) => n.reason),
      files: async () =>
        (await admin.call("GET", `${c}/files?path=gone`)).headers
          .get("carrel-notices")
          ?.split(", ") ?? [],
      terminal: async () =>
        (await (await terminal(admin, c, "?command=true")).closed)
          .slice(0, -1)
          .map((n) => n.reason),
    };
    for (const era of ["the handshake era", "the stateless era"]) {
      const mcp = await connectOverHttp(install, admin, c, era);
      await mcp.bash("touch gone");
      await admin.ok("POST", `${c}/reset`);
      for (const [name, door] of Object.entries(doors))
        assert.deepEqual(await door(), ["sandbox_reset"], name);
      const [[user], [model]] = [await waiting("user"), await waiting("model")];
      assert.notEqual(user.text, model.text);
      assert.deepEqual(await admin.ok("POST", `${c}/notices/ack`, { ids: [user.id, "other"] }), {
        acknowledged: 1,
      });
      for (const [name, door] of Object.entries(doors)) assert.deepEqual(await door(), [], name);

      const echo = async () => (await mcp.call("bash", { command: "echo next" })).text;
      assert.equal(await echo(), `carrel: notice: sandbox_reset: ${model.text}\nnext\n`, era);
      assert.equal(await echo(), "next\n", era);
      await until("it is acknowledged", async () => (await waiting("model")).length === 0);
    }
    await admin.ok("POST", `${c}/reset`);
    const remotely = async () =>
      (await install.run(["exec", "-c", "c", "true"], { env: admin.env })).stderr;
    assert.match(await remotely(), /^carrel: notice: sandbox_reset: .*were deleted\.\n$/);
    assert.equal(await remotely(), "");
  });

  test("a notice comes back when an HTTP stream is cut before its write", async (install) => {
    const server = await serve(install);
    const { admin } = server;
    const c = await admin.conversation("c");
    const call = (command) => ({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name: "bash", arguments: { command } },
    });
    await admin.exec(c, "true");
    await admin.ok("POST", `${c}/reset`);
    const cuts = [
      [
        "touch started; sleep 600",
        () =>
          until("it runs", async () => (await admin.exec(c, "test -e started")).exit_code === 0),
      ],
      ["true", () => {}],
    ];
    for (const [done, [command, moment]] of cuts.entries()) {
      const body = JSON.stringify(call(command));
      const { socket } = await dial(install, server.port);
      socket.write(head(admin, `POST ${c}/mcp`, `Content-Length: ${body.length}`) + body);
      await moment();
      socket.destroy();
      await until(
        "the request has ended",
        () => server.log().split('route="mcp"').length === done + 2,
      );
      assert.deepEqual(await pending(install, "model"), ["sandbox_reset"]);
    }
    assert.match(
      (await admin.ok("POST", `${c}/mcp`, call("true"))).result.content[0].text,
      /notice: sandbox_reset/,
    );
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

  test("a deadline that passes while no daemon runs gets a grace of its own length", async (install) => {
    await install.output("touch file", "-c", "long");
    await install.output("touch file", "-c", "c", ...lifetime(install, 'reset_after = "3s"'));
    const due = Date.now() + 3000;
    await install.run(["stop"]);
    await until("the deadline has passed", () => Date.now() > due + 200);
    assert.deepEqual(
      (await install.json("ls")).map((each) => each.state),
      ["asleep", "asleep"],
    );
    assert.match(
      (await install.host("cat home/daemon.log")).stdout,
      /kept for 3s more.*conversation="c"/,
    );
    await becomes(install, "empty");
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
});

testAs(ORDINARY, "a jump of the clock deletes nothing, and is logged", async (install) => {
  const moveClock = movableClock(install);
  const resetting = ["-e", install.write("e.toml", 'lifetime.reset_after = "7d"')];
  await install.output("echo kept >file", "-c", "c", ...resetting);
  await install.json("sleep", "c");
  // The daemon looks at every deadline when this one's timer ends.
  const soon = install.write("soon.toml", 'name = "soon"\nlifetime.sleep_after = "2s"');
  await install.output("true", "-c", "other", "-e", soon);
  moveClock(8 * DAY);
  const log = () => fs.readFileSync(`${install.home}/daemon.log`, "utf8");
  await until("the grace is logged", () => /clock jumped.*conversation="c"/.test(log()));
  assert.equal(await install.output("cat file", "-c", "c"), "kept\n");
});
