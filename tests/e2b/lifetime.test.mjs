import assert from "node:assert/strict";
import fs from "node:fs";

import { environment, push, versioned } from "../e2e/support/bundles.mjs";
import { importImage, rootOf } from "../e2e/support/images.mjs";
import { assertRefused, until } from "../e2e/support/install.mjs";
import { connect } from "../e2e/support/mcp.mjs";
import { guestWithSleeper } from "../e2e/support/processes.mjs";
import { everyItem, output, withCurrentSdk, withEachSdk, withoutMemory } from "./support/sdk.mjs";

const LASTING = { background: true, timeoutMs: 0 };
const idsOf = (sandboxes) => sandboxes.map(({ sandboxId }) => sandboxId);
const secondsLeft = async (sandbox) =>
  Math.round(((await sandbox.getInfo()).endAt - Date.now()) / 100_000) * 100;
const notRunning = (rig) => (rig.isCurrent ? "SandboxNotRunningError" : "SandboxNotFoundError");
const stateOf = async (rig, { sandboxId }) =>
  (await rig.install.json("show", sandboxId)).booking.state;

withEachSdk("lifetime", (test) => {
  test("a sandbox is a conversation, with its environment's bundles and the same files", async (rig) => {
    const { install } = rig;
    const digest = await push(install, versioned("app", "one"));
    await environment(install, "equipped", 'bundles.app = "app"');
    const sandbox = await rig.create("equipped");
    const [listed] = await install.json("ls");
    assert.deepEqual(
      [listed.id, listed.state, listed.environment, listed.bundles[0].digest],
      [sandbox.sandboxId, "running", "equipped", digest],
    );
    assert.equal(
      await output(sandbox, "app-version; carrel-guest tools call app_version"),
      "one\none\n",
    );
    await sandbox.files.write("/workspace/a", "from the SDK");
    assert.equal(await install.output("cat a; echo back >~/b", "-c", listed.id), "from the SDK");
    assert.equal(await sandbox.files.read("b"), "back\n");
    const events = await install.json("events", listed.id);
    assert.ok(
      events.some(({ type, command }) => type === "command" && command.startsWith("app-version;")),
    );
    assert.ok(events.some(({ action, path }) => action === "write" && path === "/workspace/a"));
  });

  test("a sandbox is described, connected to, given more time and killed", async (rig) => {
    const { Sandbox } = rig.sdk;
    const sandbox = await rig.create({ metadata: { job: "7" }, timeoutMs: 600_000 });
    const { sandboxId } = sandbox;
    const info = await Sandbox.getInfo(sandboxId);
    assert.deepEqual(
      [
        info.sandboxId,
        info.templateId,
        info.state,
        info.metadata,
        info.endAt - info.startedAt,
        info.lifecycle,
        info.allowInternetAccess,
      ],
      [
        sandboxId,
        "base",
        "running",
        { job: "7" },
        600_000,
        { onTimeout: "kill", autoResume: false },
        false,
      ],
    );
    assert.ok(
      info.cpuCount >= 1 && info.memoryMB >= 1 && Math.abs(info.startedAt - Date.now()) < 60_000,
    );
    assert.deepEqual(await Sandbox.getFullInfo(sandboxId), info);

    const again = await Sandbox.connect(sandboxId, { timeoutMs: 100_000 });
    assert.equal(await secondsLeft(again), 600);
    await sandbox.connect({ timeoutMs: 900_000 });
    assert.equal(await secondsLeft(again), 900);
    await sandbox.setTimeout(200_000);
    assert.equal(await secondsLeft(again), 200);
    await sandbox.setTimeout(8 * 86_400_000);
    assert.equal(await secondsLeft(again), 8 * 86_400);
    await environment(rig.install, "weekly", 'lifetime.reset_after = "7d"');
    const tooLong = rig.create("weekly", { timeoutMs: 8 * 86_400_000 });
    await rig.refused(tooLong, "SandboxError", /reset_after, which is 7d/);

    const waiting = await again.commands.run("sleep 900", LASTING);
    assert.deepEqual(
      [await sandbox.isRunning(), await sandbox.kill(), await sandbox.isRunning()],
      [true, true, false],
    );
    await rig.refused(
      waiting.wait(),
      "TimeoutError",
      /sandbox was killed or reached its end of life/,
    );
    assert.equal(await Sandbox.kill(sandboxId), false);
    await rig.refused(sandbox.commands.run("true"), notRunning(rig));
    for (const call of ["read", "exists"])
      await rig.refused(sandbox.files[call]("a"), "TimeoutError");
    for (const call of ["getInfo", "connect", "pause", "getMetrics", "createSnapshot", "fork"])
      await rig.refused(
        sandbox[call](),
        call === "fork" && !rig.isCurrent ? "NotFoundError" : "SandboxNotFoundError",
      );
    await rig.refused(sandbox.setTimeout(1000), "SandboxNotFoundError");
    await rig.refused(sandbox.updateNetwork({}), "SandboxNotFoundError");
    assert.deepEqual(await rig.conversations(), []);
  });

  test("a listing is filtered and paged", async (rig) => {
    await environment(rig.install, "other");
    await rig.install.output("true", "-c", "not-booked");
    const odd = { "k y%": "a&b=c+é" };
    const made = [];
    for (let i = 0; i < 5; i++)
      made.push(
        await rig.create(i === 4 ? "other" : "base", {
          metadata: { ...(i < 2 && odd), i: `${i}` },
        }),
      );
    await made[1].pause();
    const found = async (options) =>
      idsOf(await everyItem(rig.sdk.Sandbox.list(options))).map((id) => idsOf(made).indexOf(id));
    assert.deepEqual(await found(), [4, 3, 2, 1, 0]);
    assert.deepEqual(await found({ query: { metadata: odd } }), [1, 0]);
    assert.deepEqual(await found({ query: { metadata: { ...odd, i: "0" } } }), [0]);
    assert.deepEqual(await found({ query: { state: ["paused"] } }), [1]);
    assert.deepEqual(
      await found({ query: { state: ["running", "paused"] }, limit: 2 }),
      [4, 3, 2, 1, 0],
    );
    if (rig.isCurrent) {
      assert.deepEqual(await found({ order: "asc", limit: 2 }), [0, 1, 2, 3, 4]);
      assert.deepEqual(await found({ query: { template: "other" } }), [4]);
      assert.deepEqual(
        await found({ query: { startedAfter: (await made[3].getInfo()).startedAt } }),
        [4, 3],
      );
    }
    const pages = rig.sdk.Sandbox.list({ limit: 2 });
    for (const { sandboxId } of await pages.nextItems()) await rig.sdk.Sandbox.kill(sandboxId);
    assert.deepEqual(idsOf(await pages.nextItems()), idsOf([made[2], made[1]]));
    await rig.refused(found({ nextToken: "x" }), "SandboxError", /nextToken/);
  });

  test("a pause freezes processes, and connecting lets them go on", async (rig) => {
    const { install } = rig;
    await install.host("mkdir shared");
    await environment(
      install,
      "shared",
      `mounts = [{ source = "${install.path("shared")}", target = "/shared", mode = "rw" }]`,
    );
    const sandbox = await rig.create("shared");
    const counter = await sandbox.commands.run(
      "echo kept >/tmp/a; while :; do echo >>/shared/count; sleep 0.002; done",
      LASTING,
    );
    const count = () => fs.statSync(install.path("shared/count"), { throwIfNoEntry: false })?.size;
    await until("it counts", count);

    assert.deepEqual(
      [await sandbox.pause(), await sandbox.betaPause(), await sandbox.isRunning()],
      [true, false, false],
    );
    const frozenAt = count();
    await rig.refused(counter.wait(), "TimeoutError", /paused during the call/);
    await rig.refused(
      sandbox.commands.run("true"),
      notRunning(rig),
      rig.isCurrent ? /it is paused/ : /./,
    );
    await rig.refused(sandbox.setTimeout(5000), "SandboxError", /is paused/);
    assert.match(
      (await install.bash("true", "-c", sandbox.sandboxId)).stderr,
      /conflict: .* is paused/,
    );
    assert.match((await install.run(["ls"])).stdout, / paused /);
    await install.json("fork", sandbox.sandboxId, "copy");
    assert.deepEqual([(await sandbox.getInfo()).state, count()], ["paused", frozenAt]);

    await sandbox.connect();
    await until("it counts on", () => count() > frozenAt);
    assert.deepEqual(
      (await sandbox.commands.list()).map(({ pid }) => pid),
      [counter.pid],
    );
    assert.deepEqual(await sandbox.commands.run("cat /tmp/a"), {
      exitCode: 0,
      error: undefined,
      stdout: "kept\n",
      stderr: "",
    });
    await sandbox.pause();
    assert.equal(await sandbox.kill(), true);
  });

  test("a pause without memory keeps the files alone, and that is no news", async (rig) => {
    const sandbox = await rig.create();
    await sandbox.commands.run("echo kept >a; sleep 900 &>/dev/null &");
    assert.equal(await sandbox.pause(withoutMemory(rig)), true);
    assert.equal((await rig.install.json("status")).sandboxes, 0);
    await sandbox.connect();
    const result = await sandbox.commands.run("cat a; pgrep -c sleep; :");
    assert.deepEqual([result.stdout, result.stderr], ["kept\n0\n", ""]);
  });

  test("at its timeout a sandbox is killed, or paused, and then resumed by a call", async (rig) => {
    await environment(rig.install, "drowsy", 'lifetime.sleep_after = "1ms"');
    const [killed, paused, resuming, staying] = await Promise.all(
      [undefined, { onTimeout: "pause" }, { onTimeout: "pause", autoResume: true }, undefined].map(
        (lifecycle) => rig.create("drowsy", { lifecycle }),
      ),
    );
    for (const each of [paused, resuming, staying])
      await each.commands.run("sleep 900 &>/dev/null &");
    for (const each of [killed, paused, resuming]) await each.setTimeout(1000);
    await until("they have ended", async () => {
      const states = (await rig.install.json("ls")).map(({ booking }) => booking.state);
      return states.sort().join() === "paused,paused,running";
    });
    await rig.refused(killed.getInfo(), "SandboxNotFoundError");
    await rig.refused(paused.files.exists("a"), "TimeoutError", /paused/);
    assert.deepEqual([await resuming.isRunning(), await stateOf(rig, resuming)], [false, "paused"]);
    await paused.connect();
    for (const each of [paused, resuming, staying])
      assert.equal(await output(each, "pgrep -c sleep"), "1\n");
    assert.equal(await secondsLeft(resuming), 300);
  });

  test("processes that were lost never pass for resumed", async (rig) => {
    const [paused, running, resuming] = [
      await rig.create({ envs: { KEY: "very-secret-value" }, metadata: { a: "b" } }),
      await rig.create(),
      await rig.create({ lifecycle: { onTimeout: "pause", autoResume: true } }),
    ];
    for (const each of [paused, running, resuming])
      await each.commands.run("echo kept >a; sleep 900 &>/dev/null &");
    await paused.pause();
    await resuming.pause();
    await rig.restart("SIGKILL");
    // Another door acknowledges the notice, which must not spare the SDK's caller.
    await rig.install.output("true", "-c", running.sandboxId);
    assert.equal(await running.isRunning(), false);

    const lost = /sandbox_restarted: .*ended unexpectedly.*files were kept/;
    await rig.refused(paused.connect(), "SandboxError", lost);
    assert.equal((await paused.getInfo()).state, "paused");
    await paused.connect();
    await rig.refused(running.commands.run("touch ran"), "SandboxError", lost);
    await rig.refused(resuming.files.read("a"), "SandboxError", lost);
    for (const each of [paused, running, resuming]) {
      const result = await each.commands.run("ls; cat a; pgrep -c sleep; :");
      assert.deepEqual([result.stdout, await each.isRunning()], ["a\nkept\n0\n", true]);
      // In case the SDK has swallowed the error, as some of its git calls do.
      if (each !== running) assert.match(result.stderr, lost);
    }
    assert.deepEqual(
      [await output(paused, "echo $KEY"), (await paused.getInfo()).metadata],
      ["very-secret-value\n", { a: "b" }],
    );
    assert.equal(
      (await rig.install.host("cat home/carrel.db* | grep -c very-secret")).stdout,
      "0\n",
    );

    await rig.install.json("reset", running.sandboxId);
    await rig.refused(running.files.exists("a"), "SandboxError", /sandbox_reset: .*deleted/);
    assert.equal(await running.files.exists("a"), false);
  });

  test("a snapshot outlasts its sandbox, and a fork has its files and terms", async (rig) => {
    const { Sandbox } = rig.sdk;
    const source = await rig.create({ envs: { A: "a", B: "b" }, metadata: { job: "7" } });
    await source.files.write("a", "one", { metadata: { k: "v" } });
    await source.commands.run("sleep 900 &>/dev/null &");
    const plain = await source.createSnapshot();
    await source.createSnapshot({ name: "ready" });
    await source.files.write("a", "two");
    const named = await source.createSnapshot({ name: "ready" });
    assert.deepEqual(named, {
      snapshotId: "default/ready:default",
      names: ["default/ready:default"],
    });
    assert.deepEqual(await everyItem(source.listSnapshots({ limit: 1 })), [named, plain]);
    assert.deepEqual(await everyItem(Sandbox.listSnapshots({ name: "ready" })), [named]);
    await rig.refused(
      source.createSnapshot({ name: "no good" }),
      "SandboxError",
      /cannot be a snapshot's name/,
    );

    const forks = await source.fork({ count: 2 });
    await forks[0].files.write("a", "three");
    assert.deepEqual(
      [await forks[1].files.read("a"), (await forks[1].getInfo()).metadata],
      ["two", { job: "7" }],
    );
    assert.match((await forks[1].commands.run("true")).stderr, /is a copy .* no processes/);
    assert.equal(await output(source, "cat a; pgrep -c sleep"), "two1\n");
    await source.kill();

    const restored = await rig.create(plain.snapshotId, { envs: { B: "new" } });
    assert.equal(await output(restored, "cat a; echo $A $B"), "onea new\n");
    assert.deepEqual((await restored.files.getInfo("a")).metadata, { k: "v" });
    assert.equal(await (await rig.create("ready")).files.read("a"), "two");
    const stored = plain.snapshotId.split(":")[0];
    assert.match((await rig.install.bash("rm ~/a", "-c", stored)).stderr, /is a snapshot/);
    assert.equal(await Sandbox.kill(stored), false);
    for (const { snapshotId } of [plain, named])
      assert.deepEqual(
        [await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)],
        [true, false],
      );
    await rig.refused(rig.create(plain.snapshotId), "SandboxError", /^404: there is no template/);
    assert.equal(await restored.files.read("a"), "one");
  });

  test("metrics follow what the sandbox uses", async (rig) => {
    const sandbox = await rig.create();
    const [idle] = await sandbox.getMetrics();
    assert.ok(idle.memUsed < 1 << 20 && idle.memTotal > 1 << 28 && idle.diskUsed < idle.diskTotal);
    await sandbox.commands.run(
      "python3 -c 'held = b\"x\" * (64 << 20)\nwhile True: pass'",
      LASTING,
    );
    await until("they show it", async () => {
      const { memUsed, cpuUsedPct } = (await rig.sdk.Sandbox.getMetrics(sandbox.sandboxId)).at(-1);
      return memUsed > 64 << 20 && cpuUsedPct > 0 && cpuUsedPct <= 100;
    });
    await sandbox.pause();
    assert.deepEqual((await sandbox.getMetrics())[0], idle);
    assert.deepEqual(await sandbox.getMetrics({ start: new Date(Date.now() + 60_000) }), []);
  });

  test("what Carrel does not do is refused, once, and leaves nothing", async (rig) => {
    const { Template, Volume } = rig.sdk;
    for (const [options, complaint] of [
      [{ mcp: { search: {} } }, /^400: Carrel does not offer the MCP gateway option; declare/],
      [{ volumeMounts: { "/data": "v" } }, /does not offer volumes/],
      [{ iam: { tokens: { a: { audience: "a", tokenType: "t" } } } }, /identity tokens/],
      [{ network: { egressProxy: { address: "proxy.test:1080" } } }, /egressProxy/],
      [{ template: "missing" }, /^404: there is no template 'missing'/],
      [{ envs: { "A=B": "c" } }, /^400/],
      [{ metadata: { big: "x".repeat(70_000) } }, /^413: 'metadata' is over the limit/],
      [{ timeoutMs: 0 }, /timeout of 0/],
      ...(rig.isCurrent
        ? [
            [{ network: { httpsPorts: [8443] } }, /httpsPorts/],
            [{ allowInternetAccess: true }, /^403: .*only narrow/],
            [{ network: { dnsServers: ["192.0.2.1"] } }, /dnsServers/],
          ]
        : [[{ secure: false }, /without an access token/]]),
    ])
      await rig.refused(rig.create(options), "SandboxError", complaint);
    await assert.rejects(Volume.create("mine"), /501: Carrel does not offer volumes/);
    await until("it is logged", () => /status=501/.test(rig.server.log()));
    assert.equal(rig.server.log().match(/status=501/g).length, 1);
    assert.deepEqual(
      [await Template.exists("base"), await Template.exists("mine"), await rig.conversations()],
      [true, false, []],
    );

    const sandbox = await rig.create();
    assert.equal(sandbox.getMcpUrl(), `https://${sandbox.getHost(50005)}/mcp`);
    await rig.refused(sandbox.getMcpToken(), "FileNotFoundError");
  });

  test("keys are tokens: tenants, scopes and revocation hold", async (rig) => {
    const { Sandbox } = rig.sdk;
    await environment(rig.install, "private");
    await importImage(rig.install, "tiny", rootOf("1"));
    const [ours, colleague, theirs] = [
      await rig.key("--tenant", "acme"),
      await rig.key("--tenant", "acme"),
      await rig.key("--tenant", "rival"),
    ];
    const sandbox = await rig.create(ours);
    const { snapshotId } = await sandbox.createSnapshot();
    await rig.refused(
      rig.create({ apiKey: `e2b_${"0".repeat(64)}` }),
      "AuthenticationError",
      /not one of this server's/,
    );
    for (const call of ["connect", "getInfo", "pause", "getMetrics", "createSnapshot"])
      await rig.refused(Sandbox[call](sandbox.sandboxId, theirs), "SandboxNotFoundError");
    assert.deepEqual(
      [
        await Sandbox.kill(sandbox.sandboxId, theirs),
        await Sandbox.deleteSnapshot(snapshotId, await rig.key()),
      ],
      [false, false],
    );
    assert.deepEqual(
      [await everyItem(Sandbox.list(theirs)), await everyItem(Sandbox.listSnapshots(theirs))],
      [[], []],
    );
    for (const name of [snapshotId, "private", "tiny"])
      await rig.refused(rig.create(name, theirs), "SandboxError", /that this key may use/);
    assert.equal(
      await output(
        await rig.create(
          "tiny",
          await rig.key("--tenant", "rival", "--environment", "default", "--environment", "ti*"),
        ),
        "cat /version",
      ),
      "1",
    );
    const narrow = await rig.server.as("--grant", "lint_*");
    await rig.refused(
      rig.create({ apiKey: narrow.token.replace(/^carrel_(.*)_/, "e2b_$1") }),
      "SandboxError",
      /^403/,
    );
    const bound = await rig.key("--tenant", "acme", "--conversation", sandbox.sandboxId);
    await rig.refused(rig.create(bound), "SandboxError", /^403/);
    assert.equal(await output(await Sandbox.connect(sandbox.sandboxId, bound), "echo in"), "in\n");

    const shared = await Sandbox.connect(sandbox.sandboxId, colleague);
    const waiting = await sandbox.commands.run("sleep 900", LASTING);
    const url = await sandbox.downloadUrl("/etc/passwd");
    await rig.install.json("token", "revoke", ours.apiKey);
    await rig.refused(waiting.wait(), "AuthenticationError", /revoked/);
    await rig.refused(sandbox.files.read("/etc/passwd"), "AuthenticationError", /revoked/);
    await rig.refused(sandbox.kill(), "AuthenticationError", /revoked/);
    assert.deepEqual([(await fetch(url)).status, await output(shared, "echo in")], [401, "in\n"]);
  });
});

withCurrentSdk("lifetime", (test) => {
  test("promise 5: every call that wakes a sandbox gives it its bundles", async (rig) => {
    const digest = await push(rig.install, versioned("app", "one"));
    await environment(rig.install, "equipped", 'bundles.app = "app"');
    const sandbox = await rig.create("equipped");
    const { sandboxId } = sandbox;
    const doors = {
      connect: () => sandbox.connect(),
      command: () => sandbox.commands.run("true"),
      terminal: () => sandbox.pty.create({ cols: 80, rows: 24, onData() {} }),
      read: () => sandbox.files.read("/etc/passwd"),
      write: () => sandbox.files.write("a", "a"),
      stat: () => sandbox.files.exists("a"),
      watch: () => sandbox.files.watchDir("/tmp", () => {}),
      port: () => rig.request("GET", "/", { headers: { host: sandbox.getHost(8000) } }),
      url: async () => fetch(await sandbox.downloadUrl("a")),
      fork: async () => ({ copy: (await sandbox.fork())[0].sandboxId }),
    };
    for (const [name, open] of Object.entries(doors)) {
      await rig.install.json("reset", sandboxId);
      await rig.refused(sandbox.connect(), "SandboxError", /sandbox_reset/);
      const { state, bundles } = await rig.install.json("show", (await open()).copy ?? sandboxId);
      assert.deepEqual(
        [state, bundles],
        ["running", [{ name: "app", digest, mounted: true, reason: null }]],
        name,
      );
    }
  });

  test("an idempotency key makes one sandbox", async (rig) => {
    const first = await rig.create({ idempotencyKey: "job-7" });
    const repeated = await rig.create({ idempotencyKey: "job-7", ...(await rig.key()) });
    assert.equal((await fetch(await repeated.downloadUrl("/etc/passwd"))).status, 200);
    await rig.restart();
    assert.equal((await rig.create({ idempotencyKey: "job-7" })).sandboxId, first.sandboxId);
    await rig.refused(
      rig.create({ idempotencyKey: "job-7", envs: { A: "b" } }),
      "SandboxError",
      /^409: .*another request/,
    );
    await Promise.allSettled(
      Array.from({ length: 8 }, () => rig.create({ idempotencyKey: "job-8" })),
    );
    assert.equal((await rig.conversations()).length, 2);
  });

  test("a reboot that is asked for is no news, but lost files are", async (rig) => {
    const sandbox = await rig.create();
    await rig.refused(
      sandbox.createSnapshot({ mode: "full" }),
      "SandboxError",
      /snapshots of memory/,
    );
    for (const meanwhile of [() => {}, () => rig.restart()]) {
      await sandbox.commands.run("sleep 900 &>/dev/null &");
      await sandbox.pause();
      await meanwhile();
      await sandbox.connect({ onResume: "reboot" });
      const result = await sandbox.commands.run("pgrep -c sleep; :");
      assert.deepEqual([result.stdout, result.stderr], ["0\n", ""]);
    }
    await sandbox.pause();
    await rig.install.json("reset", sandbox.sandboxId);
    await rig.refused(sandbox.connect({ onResume: "reboot" }), "SandboxError", /sandbox_reset/);
    await sandbox.connect();
    await rig.install.json("reset", sandbox.sandboxId);
    await rig.refused(sandbox.connect({ onResume: "reboot" }), "SandboxError", /sandbox_reset/);
    assert.equal(await stateOf(rig, sandbox), "running");
  });

  test("each key hears of a loss, and no handle from before it names a newer command", async (rig) => {
    const sandbox = await rig.create();
    const colleague = await rig.sdk.Sandbox.connect(sandbox.sandboxId, await rig.key());
    const earlier = await sandbox.commands.run("sleep 900", LASTING);
    await rig.install.json("sleep", sandbox.sandboxId);
    for (const each of [colleague, sandbox]) {
      assert.equal(await each.isRunning(), false);
      await rig.refused(each.files.exists("a"), "SandboxError", /sandbox_restarted/);
      assert.equal(await each.isRunning(), true);
    }
    const later = await sandbox.commands.run("sleep 900", LASTING);
    assert.deepEqual([await earlier.kill(), await later.kill()], [false, true]);
  });

  test("other doors are told when it ends, and cannot bring it back", async (rig) => {
    const { install } = rig;
    const sandbox = await rig.create();
    const mcp = await connect(install, ["-c", sandbox.sandboxId]);
    const { description } = (await mcp.client.listTools()).tools.find(
      ({ name }) => name === "bash",
    );
    const ends = (await install.json("show", sandbox.sandboxId)).booking.ends;
    assert.match(description, new RegExp(`runs until ${ends}.* Then it is deleted`));
    await sandbox.kill();
    assert.match((await mcp.call("bash", { command: "true" })).text, /there is no sandbox/);
    assertRefused(await install.bash("true", "-c", sandbox.sandboxId), 125, "not_found", /timeout/);
    assert.deepEqual(await rig.conversations(), []);
  });

  test("a tenant's snapshots cannot fill the daemon's memory", async (rig) => {
    const envs = Object.fromEntries(
      Array.from({ length: 9 }, (_, i) => [`A${i}`, "x".repeat(110_000)]),
    );
    const sandbox = await rig.create({ envs });
    const takeMany = async () => {
      for (let i = 0; i < 40; i++) await sandbox.createSnapshot();
    };
    await rig.refused(takeMany(), "SandboxError", /^413: .*delete snapshots/);
    await rig.create({ envs, ...(await rig.key("--tenant", "other")) });
  });

  test("a sandbox that dies is told of, to the command and to the next call", async (rig) => {
    const sandbox = await rig.create();
    const waiting = await sandbox.commands.run("sleep 907", LASTING);
    process.kill(await until("it sleeps", () => guestWithSleeper(rig.install, 907)), "SIGKILL");
    await rig.refused(waiting.wait(), "SandboxNotRunningError", /may have run in part/);
    await rig.refused(sandbox.commands.list(), "SandboxError", /sandbox_restarted/);
    assert.deepEqual(await sandbox.commands.list(), []);
  });

  test("a timeout that passes while the daemon is down can still be extended", async (rig) => {
    const [doomed, saved, pausing] = [
      await rig.create({ timeoutMs: 4000 }),
      await rig.create({ timeoutMs: 4000 }),
      await rig.create({ timeoutMs: 4000, lifecycle: { onTimeout: "pause" } }),
    ];
    const { endAt } = await pausing.getInfo();
    await rig.restart("SIGKILL", () => until("it is due", () => Date.now() > endAt));
    await saved.setTimeout(60_000);
    assert.equal(await stateOf(rig, pausing), "paused");
    const hasDoomed = async () => (await rig.conversations()).includes(doomed.sandboxId);
    await until("its grace has passed", async () => !(await hasDoomed()));
    assert.deepEqual(
      (await rig.conversations()).sort(),
      [saved.sandboxId, pausing.sandboxId].sort(),
    );
  });

  test(
    "only a paused sandbox gives up its place, and is told",
    async (rig) => {
      const first = await rig.create();
      await rig.refused(rig.create({ retries: 0 }), "RateLimitError", /--max-sandboxes/);
      await first.pause();
      const second = await rig.create();
      await rig.refused(first.connect(), "SandboxError", /its place was needed/);
      await rig.refused(first.connect({ retries: 0 }), "RateLimitError");
      assert.deepEqual(
        [await stateOf(rig, first), (await rig.conversations()).length],
        ["paused", 2],
      );
      await second.kill();
      assert.equal(await output(await first.connect(), "echo back"), "back\n");

      // Whichever comes first has the place, and keeps it.
      for (let i = 0; i < 10; i++) {
        await first.pause();
        const [resumed, made] = await Promise.allSettled([
          first.connect({ retries: 0 }),
          rig.create({ retries: 0 }),
        ]);
        assert.notEqual(resumed.status, made.status);
        await made.value?.kill();
        await first.connect({ onResume: "reboot" });
      }
    },
    "--max-sandboxes",
    "1",
  );

  test("each start of a sandbox has a boot id of its own", async (rig) => {
    const read = "cat /proc/sys/kernel/random/boot_id";
    const [sandbox, other] = [await rig.create(), await rig.create()];
    const ids = [
      (await rig.install.host(read)).stdout,
      await output(other, read),
      await output(sandbox, read),
    ];
    await sandbox.pause();
    assert.equal(await output(await sandbox.connect(), read), ids[2]);
    await sandbox.pause(withoutMemory(rig));
    ids.push(await output(await sandbox.connect(), read));
    for (const id of ids) assert.match(id, /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\n$/);
    assert.equal(new Set(ids).size, 4);
  });

  test("`e2b env` says what is missing, and uses the address that it was called at", async (rig) => {
    const { install, server } = rig;
    const url = `http://localhost:${server.port}`;
    const remote = await install.run(["e2b", "env"], {
      env: { ...server.admin.env, CARREL_URL: url },
    });
    assert.match(
      remote.stdout,
      new RegExp(
        `^export E2B_API_URL='?${url}'?\nexport E2B_SANDBOX_URL='?${url}'?\nexport E2B_API_KEY='?e2b_[0-9a-f]{64}'?\n$`,
      ),
    );
    assert.match((await install.run(["e2b", "env", "--grant", "lint_*"])).stderr, /not_granted/);
    const tokens = (await install.json("token", "ls")).length;
    await install.run(["stop"]);
    for (const daemon of ["none", "without a port"]) {
      const refused = await install.run(["e2b", "env"]);
      assert.deepEqual([refused.status, refused.stdout], [1, ""], daemon);
      assert.match(refused.stderr, /carrel serve --listen/);
      assert.equal((await install.json("token", "ls")).length, tokens);
    }
  });
});
