// The providers that make a machine for each sandbox: what they refuse, and what they leave.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe } from "node:test";
import { activate, steps } from "./support/agent.mjs";
import { mount } from "./support/boundary.mjs";
import { environment, push, versioned } from "./support/bundles.mjs";
import { assertRefused, Install, testAs, until, watch } from "./support/install.mjs";
import { connect as connectMcp } from "./support/mcp.mjs";
import { daemonPid } from "./support/processes.mjs";
import { ROOT } from "./support/providers.mjs";
import { isCreation, VENDORS } from "./support/vendors.mjs";

const MACHINE_SERVER = `import socket, time
listener = socket.create_server(("127.0.0.1", 2280))
print("listening")
time.sleep(900)`;

const reasonsOf = ({ notices }) => notices.map(({ reason }) => reason);
const logOf = (install) => fs.readFileSync(install.path("home/daemon.log"), "utf8");

/** Waits until the vendor's machines are these, as "running" or "stopped". */
const settles = (vendor, ...wanted) =>
  until(`its machines are [${wanted}]`, async () => {
    const states = (await vendor.machines()).map((each) =>
      each.isRunning ? "running" : "stopped",
    );
    return `${states.sort()}` === `${wanted}`;
  });

const worksAgain = (install, script, ...flags) =>
  until("it works again", async () => {
    const result = await install.result(script, ...flags);
    if (result.error) assert.equal(result.error.retryable, true, JSON.stringify(result));
    return !result.error && result;
  });

function onKinds(kinds, declare) {
  for (const kind of kinds) {
    const test = (name, body) =>
      testAs(ROOT, name, async (install) => {
        const vendor = await VENDORS[kind](install);
        await body(install, vendor, await environment(install, "e", vendor.setting()));
      });
    describe(`the ${kind} provider`, { concurrency: 2 }, () => declare(test, kind));
  }
}

onKinds(Object.keys(VENDORS), (test, kind) => {
  test("what it cannot enforce is refused before any machine is made", async (install, vendor, on) => {
    await install.run(["secret", "set", "key"], { input: "very-secret" });
    const file = (...lines) => ["-e", install.write("other.toml", lines.join("\n"))];
    const strict = vendor.setting().replace("network.enforce = false", "");
    const inject = 'network.inject = [{ host = "a.test", header = "X", value = "${secret:key}" }]';
    for (const [flags, complaint] of [
      [() => file(vendor.setting(), mount(".", "/data")), /mounts/],
      [() => [...on, "--mount", ".:/data"], /mounts/],
      [() => file(vendor.setting(), 'limits.memory = "1GiB"'), /limits on memory/],
      [() => file(strict, 'network.allow = ["a.test"]'), /enforce = false/],
      [() => [...file(strict), "--allow", "a.test"], /enforce = false/],
      [() => file(strict, "network.enforce = false", inject), /network rules/],
      [() => [...on, "--fail-on-denial"], /cannot observe denials/],
      ...(kind === "command" ? [[() => file(strict), /can be shut.*\n.*enforce = false/]] : []),
    ])
      assertRefused(
        await install.bash("true", "-c", "c", ...flags()),
        125,
        "unenforceable",
        complaint,
      );
    assert.match((await install.run(["env", "check", "e"])).stdout, /lacks .*recorded denials/);
    assert.deepEqual([await vendor.machines(), await install.json("ls")], [[], []]);
    assert.doesNotMatch(logOf(install), /made a machine/);
  });

  test("results, outcomes and descriptions say that denials are not observed", async (install, vendor) => {
    const script = fs.readFileSync(new URL("support/agent.py", import.meta.url));
    await push(install, { "bundle.toml": 'name = "agent"', "agent.py": script });
    const lines = [
      'bundles.agent = "agent"',
      'harness.command = ["python3", "-IS", "/opt/tools/agent/agent.py"]',
    ];
    const on = await environment(install, "agent", vendor.setting(), ...lines);
    assert.equal((await install.result("true", ...on, "-c", "c")).denials_observed, false);
    assert.equal((await install.result("true")).denials_observed, true);
    const { outcome } = await activate(install, [], { prompt: steps() });
    assert.deepEqual([outcome.status, outcome.denials_observed], ["completed", false]);
    assert.match((await install.run(["denials", "c"])).stderr, /cannot observe/);
    const { tools } = await (await connectMcp(install, [...on, "-c", "c"])).client.listTools();
    const { description } = tools.find(({ name }) => name === "bash");
    assert.match(description, kind === "command" ? /does not restrict/ : /no network except/);
    assert.match(description, /cannot see what the machine's network denies/);
  });

  test("sleep stops its machine, reset destroys it, and a throwaway leaves none", async (install, vendor, on) => {
    await install.output("true", ...on);
    await settles(vendor);
    await install.output("touch a; setsid sleep 900 >&- 2>&- &", ...on, "-c", "c");
    await settles(vendor, "running");
    for (const loss of [["sleep", "c"], ["stop"]]) {
      await install.json(...loss);
      await settles(vendor, "stopped");
      assert.equal(await install.output("ls; pgrep -cf 'sleep 90[0]'; :", "-c", "c"), "a\n0\n");
    }
    await install.json("reset", "c");
    await settles(vendor);
    await install.output("true", "-c", "c");
    await install.json("rm", "c");
    await settles(vendor);
  });

  test("its user cannot change the tools, and a timeout ends all that a command started", async (install, vendor) => {
    await push(install, versioned("app", "one"));
    const on = [
      ...(await environment(install, "app", vendor.setting(), 'bundles.app = "app"')),
      "-c",
      "c",
    ];
    await install.output("sleep 901 >&- 2>&- &", ...on);
    assert.equal(
      (await install.bash("(setsid sleep 902 &); sleep 903", ...on, "--timeout", "300ms")).status,
      124,
    );
    assert.equal(await install.output("pgrep -af '^sleep 90' | cut -d ' ' -f 3", ...on), "901\n");
    const writable =
      "find /opt/tools/ /opt/tools/app/ /var/lib/carrel-host /run/carrel/bin -writable ! -type s";
    assert.equal(
      await install.output(`${writable}; grep NoNewPrivs /proc/self/status`, ...on),
      "NoNewPrivs:\t1\n",
    );
    await install.json("stop");
    assert.equal(await install.output("app-version", ...on), "one\n");
    assert.equal(logOf(install).match(/sent a bundle/g).length, 1);
  });

  const KILLS = {
    "the link": (vendor) => vendor.cutLinks(),
    "the machine": async (vendor) => vendor.halt((await vendor.machines())[0].id),
    "the daemon": (_, daemon) => process.kill(daemon, "SIGKILL"),
  };
  for (const [victim, kill] of Object.entries(KILLS)) {
    test(`killing ${victim} during a command runs nothing twice, and tells the loss`, async (install, vendor, on) => {
      const running = install.start([
        "exec",
        ...on,
        "-c",
        "c",
        "--",
        "sh",
        "-c",
        "echo ran >>log; echo begun; sleep 900",
      ]);
      await running.printed("begun");
      await kill(vendor, await daemonPid(install));
      const ended = await running.ended;
      assert.equal(ended.status, 125);
      assert.match(ended.stderr, /may have run/);
      const next = await worksAgain(install, "cat log; pgrep -c sleep", "-c", "c");
      assert.deepEqual([next.stdout, reasonsOf(next)], ["ran\n0\n", ["sandbox_restarted"]]);
      await settles(vendor, "running");
    });

    test(`killing ${victim} during a creation runs nothing, and leaves no orphan`, async (install, vendor, on) => {
      const daemon = await daemonPid(install);
      const held = vendor.holdCreations();
      const running = install.bash("echo ran >>log", ...on, "-c", "c");
      const release = await held;
      if (victim === "the machine") await vendor.erase((await vendor.machines())[0].id);
      else await kill(vendor, daemon);
      release();
      assert.equal((await running).status, 125);
      assert.deepEqual(await install.json("ls"), []);
      await settles(vendor);
      assert.equal(await install.output("ls", ...on, "-c", "c"), "");
    });
  }

  test("a machine that is gone is a reset, and a change of provider is not", async (install, vendor, on) => {
    await install.output("touch a", ...on, "-c", "c");
    await environment(install, "e", "");
    assertRefused(
      await install.bash("true", "-c", "c"),
      125,
      "environment_mismatch",
      /carrel reset/,
    );
    await environment(install, "e", vendor.setting());
    assert.equal(await install.output("ls", "-c", "c"), "a\n");
    await install.json("sleep", "c");
    await settles(vendor, "stopped");
    await vendor.erase((await vendor.machines())[0].id);
    const next = await install.result("ls", "-c", "c");
    assert.deepEqual([next.stdout, reasonsOf(next).at(-1)], ["", "sandbox_reset"]);
  });
});

onKinds(["command"], (test) => {
  test("commands that fail, or lead to the wrong place, say why and leave nothing", async (install, vendor) => {
    const { create, connect } = vendor.commands;
    const foreign =
      "mkdir -p /fake; echo echo Linux riscv64 >/fake/uname; chmod +x /fake/uname; PATH=/fake:$PATH sh";
    for (const [others, code, complaint] of [
      [
        { create: `${create}; echo out of room >&2; exit 3` },
        "provider_unavailable",
        /`create` command ended with status 3: out of room/,
      ],
      [
        { connect: "echo no such engine >&2; exit 127" },
        "provider_unavailable",
        /status 127: no such engine/,
      ],
      [{ connect: "exec 3<&0; cat <&3 >/dev/null & exit 4" }, "provider_unavailable", /status 4/],
      [{ connect: "yes" }, "provider_unavailable", /more than 64 KiB/],
      [{ connect: ["sh"] }, "unenforceable", /daemon's own machine/],
      [{ connect: `${connect} -c '${foreign}'` }, "unenforceable", /it is 'Linux riscv64'/],
      [{ connect: connect.replace(/sh$/, "setpriv --reuid=5 sh") }, "unenforceable", /not root's/],
    ]) {
      const on = await environment(install, "bad", vendor.setting(others));
      assertRefused(await install.bash("true", ...on, "-c", "c"), 125, code, complaint);
      await settles(vendor);
    }
    assert.deepEqual([await install.json("ls"), install.stored("disks")], [[], []]);
    assert.doesNotMatch(logOf(install), /sent a bundle/);
  });

  test("a banner is passed over, and no conversation's id reaches its commands", async (install, vendor) => {
    const connect = `env >${install.path("seen")}; printf 'Welcome\\nno line break'; ${vendor.commands.connect}`;
    const on = await environment(install, "loud", vendor.setting({ connect }));
    assert.equal(await install.output("echo ran", ...on, "-c", "$(heron)"), "ran\n");
    const seen = fs.readFileSync(install.path("seen"), "utf8");
    assert.match(seen, /^CARREL_MACHINE=carrel-[0-9a-f]{16}-[0-9a-f]{16}$/m);
    assert.doesNotMatch(seen, /heron/);
  });

  test("a mistake in `destroy` can be corrected afterwards", async (install, vendor) => {
    const on = await environment(install, "typo", vendor.setting({ destroy: "dokcer rm" }));
    await install.output("true", ...on, "-c", "c");
    await install.json("rm", "c");
    await until("doctor lists it", async () =>
      /dokcer/.test((await install.run(["doctor"])).stdout),
    );
    await install.output("true", ...(await environment(install, "typo", vendor.setting())));
    await settles(vendor);
  });

  test("two conversations are never put on one machine", async (install, vendor) => {
    const shared = Object.entries(vendor.commands).map(([name, line]) => [
      name,
      `CARREL_MACHINE=one; ${line}`,
    ]);
    const { create, ...others } = Object.fromEntries(shared);
    const on = await environment(
      install,
      "shared",
      vendor.setting({ create: `(${create}) || :`, ...others }),
    );
    await install.output("touch private", ...on, "-c", "c");
    assertRefused(
      await install.bash("ls", ...on, "-c", "d"),
      125,
      "provider_unavailable",
      /made for another sandbox/,
    );
    await install.json("stop");
    assert.equal(await install.output("ls", "-c", "c"), "private\n");
  });
});

onKinds(["e2b", "daytona"], (test) => {
  const answer = (response, status, headers) =>
    Boolean(response.writeHead(status, headers).end('{"message":"slow down"}'));

  test("a wrong key, a full service and one that is down run nothing, here or there", async (install, vendor, on) => {
    const refused = async (complaint, flags = on) =>
      assertRefused(
        await install.bash("true", ...flags, "-c", "c"),
        125,
        "provider_unavailable",
        complaint,
      );
    await refused(
      /401.*\n.*`key`/,
      await environment(install, "wrong", vendor.setting({ key: "e2b_wrong" })),
    );
    await refused(
      /cannot connect/,
      await environment(install, "down", vendor.setting({ url: "http://127.0.0.1:1" })),
    );
    for (const [headers, attempts, complaint] of [
      [{}, 4, /429: slow down/],
      [{ "retry-after": "3600" }, 1, /in 3600 seconds/],
    ]) {
      vendor.front.requests = [];
      vendor.front.before = (_, response) => answer(response, 429, headers);
      await refused(complaint);
      assert.equal(vendor.front.requests.length, attempts);
    }
    assert.deepEqual(
      [await vendor.machines(), await install.json("ls"), install.stored("disks")],
      [[], [], []],
    );
    assert.ok(!logOf(install).includes(vendor.key));
  });

  test("a passing 429 or a cut reply is tried again, but a creation never is", async (install, vendor, on) => {
    const { front } = vendor;
    const cut = (response) =>
      Boolean(
        response.writeHead(200, { "content-length": 99 }).write('{"id', () => response.destroy()) ||
        true,
      );
    const firstTime = () => {
      const seen = new Set();
      return ({ method, url }) => !seen.has(method + url) && seen.add(method + url);
    };
    const [isNew, isFresh] = [firstTime(), firstTime()];
    front.before = (request, response) =>
      isCreation(request) && isNew(request) && answer(response, 429, { "retry-after": "0" });
    front.after = (request, response) =>
      request.method === "GET" && isFresh(request) && cut(response);
    await install.output("true", ...on, "-c", "c");
    const [{ id, labels, limitMinutes }] = await vendor.machines();
    assert.deepEqual(
      [limitMinutes, labels.carrel_install],
      [5, fs.readFileSync(install.path("home/install"), "utf8").trim()],
    );

    const other = new Install(ROOT);
    install.cleanUps.push(() => other.close());
    await other.output(
      "true",
      ...(await environment(other, "e", vendor.setting({ key: vendor.key }))),
      "-c",
      "c",
    );
    const kept = (await vendor.machines()).map((each) => each.id).sort();
    assert.ok(kept.length === 2 && kept.includes(id));
    front.requests = [];
    front.after = (request, response) => isCreation(request) && cut(response);
    assertRefused(
      await install.bash("true", ...on, "-c", "d"),
      125,
      "provider_unavailable",
      /in the middle/,
    );
    assert.equal(front.requests.filter(isCreation).length, 1);
    await settles(vendor, "running", "running");
    assert.deepEqual((await vendor.machines()).map((each) => each.id).sort(), kept);
  });

  test("what is removed while the service is down goes later", async (install, vendor, on) => {
    await install.output("true", ...on, "-c", "c");
    vendor.front.before = (_, response) => answer(response, 503);
    await install.json("rm", "c");
    await until("doctor lists it", async () =>
      /could not be destroyed/.test((await install.run(["doctor"])).stdout),
    );
    await install.json("stop");
    vendor.front.before = () => false;
    await install.json("ls");
    await settles(vendor);
  });
});

onKinds(["e2b"], (test) => {
  test("neither another account's key nor a copy of the state folder costs a machine", async (install, vendor, on) => {
    await install.output("touch kept", ...on, "-c", "c");
    await install.json("stop");
    const copy = new Install(ROOT);
    install.cleanUps.push(() => copy.close());
    await install.host(`cp -a home ${copy.home} && rm ${copy.home}/install`);
    await copy.json("rm", "c");
    await copy.json("stop");

    await install.run(["secret", "set", "vendor"], { input: await vendor.keyOfAnother() });
    assertRefused(await install.bash("true", "-c", "c"), 125, "environment_mismatch", /its key/);
    await install.run(["secret", "set", "vendor"], { input: vendor.key });
    assert.equal(await install.output("ls", "-c", "c"), "kept\n");
  });

  test("the tier's longest run ends a sandbox by name, and the next call gets a new run", async (install, vendor, on) => {
    vendor.limitRuns(24_000);
    const cause = /E2B lets this account's sandboxes run for only 24s at a time/;
    const cut = await install.bash("touch kept; sleep 20", ...on, "-c", "c");
    assertRefused(cut, 125, "sandbox_lost", cause);
    const next = await install.result("sleep 2; ls", "-c", "c");
    assert.deepEqual([next.stdout, reasonsOf(next)], ["kept\n", ["sandbox_restarted"]]);
    assert.match(next.notices[0].text, cause);
  });
});

onKinds(["daytona"], (test) => {
  test("the network is as the environment says, or nothing runs", async (install, vendor, on) => {
    const isShut = () => [...vendor.standIn.sandboxes.values()].map((each) => each.networkBlockAll);
    await install.output("true", ...on, "-c", "c");
    assert.deepEqual(isShut(), [true]);
    await environment(install, "e", vendor.setting(), "network.enforce = false");
    await install.output("sleep 900 >&- 2>&- &", "-c", "c");
    assert.deepEqual(isShut(), [false]);
    await environment(install, "e", vendor.setting());
    await settles(vendor, "stopped");
    vendor.standIn.ignoresNetwork = true;
    assertRefused(await install.bash("true", "-c", "c"), 125, "unenforceable", /does not confirm/);
    vendor.standIn.ignoresNetwork = false;
    assert.deepEqual(
      [await install.output("pgrep -c sleep; :", "-c", "c"), isShut()],
      ["0\n", [true]],
    );
  });

  test("the network is shut before the service has applied its rule, and not if it cannot", async (install, vendor, on) => {
    const { boxes } = vendor.standIn;
    // A server in the machine's own network stands for all that the machine can reach.
    const reaches = async (id) => {
      const server = watch(boxes.enter(id, "python3", "-uc", MACHINE_SERVER));
      await server.printed("listening");
      return (await install.bash(": </dev/tcp/127.0.0.1/2280", "-c", "c")).status === 0;
    };
    await install.output("true", ...on, "-c", "c");
    const [{ id }] = await vendor.machines();
    assert.equal(await reaches(id), false);
    await install.output(
      `python3 -uc '${MACHINE_SERVER}' >up & until [ -s up ]; do :; done; : </dev/tcp/127.0.0.1/2280`,
      "-c",
      "c",
    );
    await environment(install, "e", vendor.setting(), "network.enforce = false");
    await install.json("sleep", "c");
    await settles(vendor, "stopped");
    await install.output("true", "-c", "c");
    assert.equal(await reaches(id), true);

    await environment(install, "e", vendor.setting());
    await settles(vendor, "stopped");
    vendor.standIn.failsToApplyNetwork = true;
    for (let attempt = 0; attempt < 2; attempt++)
      assertRefused(await install.bash("true", "-c", "c"), 125, "provider_unavailable", /iptables/);
  });

  test("tiers 1 and 2 work, and a change of network there is refused with a way on", async (install, vendor, on) => {
    vendor.standIn.tier = 1;
    await install.output("touch kept", ...on, "-c", "c");
    await environment(install, "e", vendor.setting(), "network.enforce = false");
    const refused = await install.bash("true", "-c", "c");
    assertRefused(
      refused,
      125,
      "unenforceable",
      /tier 1 or 2 open.*\n.*enforce = true.*carrel reset/,
    );
    await environment(install, "e", vendor.setting());
    assert.equal(await install.output("ls", "-c", "c"), "kept\n");
  });

  test("output of any size and in any pieces gets through a slow link", async (install, vendor, on) => {
    await install.output("true", ...on, "-c", "c");
    vendor.standIn.lagMs = 150;
    const large = await install.bash("head -c 3M /dev/zero", "-c", "c");
    assert.deepEqual([large.status, large.bytes.length], [0, 3 << 20], large.stderr);
    vendor.standIn.lagMs = 600;
    const drops = 'import os, time\nfor _ in range(2000): os.write(1, b"."); time.sleep(0.0005)';
    assert.equal(await install.output(`python3 -c '${drops}'`, "-c", "c"), ".".repeat(2000));
  });
});
