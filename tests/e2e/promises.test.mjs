import assert from "node:assert/strict";
import fs from "node:fs";

import {
  activate,
  agent,
  CONNECT,
  connecting,
  modelAt,
  scriptedModel,
  startActivation,
  steps,
} from "./support/agent.mjs";
import { environment, mount, website } from "./support/boundary.mjs";
import { onHost } from "./support/images.mjs";
import { asEachUser, assertRefused, ORDINARY, testAs, watch } from "./support/install.mjs";
import { closedPort, collect, eventsOf, serve } from "./support/server.mjs";
import { connect } from "./support/mcp.mjs";
import { children, daemonPid } from "./support/processes.mjs";
import {
  assertFailed,
  connectInside,
  declared,
  httpTool,
  missing,
  said,
  scripted,
  statusOf,
  table,
} from "./support/upstream.mjs";

const client = (name, more) => table(`tools.client.${name}`, { description: "Asks.", ...more });

asEachUser("the promises", (test) => {
  test("promise 1: refuse before allocating", async (install) => {
    install.env.CARREL_POOL = "0";
    await install.json("ls");
    const [launcher] = children(await daemonPid(install));
    const touched = () =>
      ["disks", "scratch"].map((kind) => fs.statSync(`${install.home}/sandboxes/${kind}`).mtimeMs);
    const before = touched();
    const named = (text) => ["-e", install.write("env.toml", `name = "refused"\n${text}`)];
    for (const [flags, code] of [
      [() => named("colour = 1"), "invalid_environment"],
      [() => named('limits.memory = "lots"'), "invalid_environment"],
      [() => named('provider = "cloud"'), "unknown_provider"],
      [() => named(`image = "sha256:${"0".repeat(64)}"`), "image_unavailable"],
      [() => named(client("a", { input_schema: { type: "text" } })), "invalid_environment"],
      [() => named(client("bash")), "invalid_environment"],
      [() => named(client("a") + httpTool("a", 1)), "invalid_environment"],
      [() => named('tools.grants = ["workspace_status"]'), "invalid_environment"],
      [() => ["-e", "missing.toml"], "invalid_environment"],
      [() => ["--user", "admin"], "invalid_request"],
      [() => ["--timeout", "soon"], "invalid_request"],
      [() => ["--env", "NO_VALUE"], "invalid_request"],
      [() => ["--tiemout", "1s"], "invalid_request"],
    ]) {
      assertRefused(await install.bash("true", "-c", "new", ...flags()), 125, code);
    }
    assertRefused(await install.bash("true", "-c", "a\nb"), 125, "invalid_request");
    assertRefused(await install.run(["cp", "missing", "new:/workspace"]), 1, "not_found");
    assertRefused(await install.run(["cp", "new:/workspace", "."]), 1, "not_found");

    const mcp = await connect(install, ["-c", "new"]);
    await mcp.tools();
    await mcp.call("workspace_status");
    await assert.rejects(mcp.call("bahs", { command: "true" }), /unknown_tool/);
    for (const [tool, given] of [
      ["bash", {}],
      ["bash", { command: "a\0b" }],
      ["write_file", { path: "", content: "" }],
      ["edit_file", { path: "a", old_text: "", new_text: "b" }],
    ]) {
      assert.match((await mcp.call(tool, given)).text, /^invalid_request/);
    }

    assert.deepEqual(await install.json("ls"), []);
    assert.deepEqual(children(launcher), []);
    assert.deepEqual(touched(), before);
    assertRefused(await install.bash("true", "-e", "refused"), 125, "invalid_environment");
  });

  test("promise 2: unknown means no", async (install) => {
    for (const [text, code, pattern] of [
      ["\n[limits]\nmemroy = 1", "invalid_environment", /env\.toml:3: .*'limits\.memory'/s],
      ['network.alow = ["example.com"]', "invalid_environment", /'network\.allow'/],
      ['tools.ask = ["x"]', "invalid_environment", /'x' matches no tool/],
      ['tools.grpc.x = { url = "x" }', "invalid_environment", /'tools\.grpc'/],
      ['providers.builder.kind = "cloud"', "unknown_provider", /of the kind 'cloud'/],
      ['provider = "e2b"', "unknown_provider", /'e2b'/],
    ]) {
      const flags = ["-e", install.write("env.toml", text)];
      const result = await install.bash("echo ran", ...flags);
      assertRefused(result, 125, code, pattern);
      assert.equal(result.stdout, "");
      assertRefused(await install.run(["mcp", ...flags]), 1, code, pattern);
    }

    // Whether this daemon has a cgroup depends on the machine. Either way the limit is not skipped.
    const flags = ["-e", install.write("env.toml", 'limits.memory = "32MiB"')];
    const result = await install.result("python3 -c 'print(len(b\"x\" * 2**28))'", ...flags);
    assert.ok(result.oom_killed || result.error.code === "unenforceable", JSON.stringify(result));
  });

  test("promise 4: one conversation, one machine", async (install) => {
    const race = async () => {
      const script = "echo x >>racers; readlink /proc/self/ns/pid";
      const racers = Array.from({ length: 20 }, () => install.output(script, "-c", "a"));
      assert.equal(new Set(await Promise.all(racers)).size, 1);
    };
    await race();
    await install.run(["stop"]);
    await race();
    assert.equal(await install.output("wc -l <racers", "-c", "a"), "40\n");
    assert.equal((await install.json("show", "a")).generation, 2);

    const mcp = await connect(install, ["-c", "a"]);
    await mcp.call("write_file", { path: "/tmp/mcp", content: "mcp\n" });
    await install.run(["cp", install.write("cp", "cp\n"), "a:/tmp/"]);
    await install.run(["shell", "-c", "a"], { input: "echo shell >/tmp/shell" });
    await install.output("echo terminal >/tmp/terminal", "-c", "a", "-t");
    const all = "cp\nmcp\nshell\nterminal\n";
    assert.equal(await install.output("cat /tmp/*", "-c", "a"), all);
    assert.equal((await mcp.bash("cat /tmp/*")).stdout, all);

    const places = "/workspace /home/user /tmp /var/tmp /dev/shm /run/lock /etc /usr";
    const plant = `for p in ${places}; do touch $p/planted; done; sleep 600 >/dev/null & ipcmk -M 64`;
    await install.output(plant, "-c", "a", "--user", "root");
    const look = `for p in ${places}; do ls $p; done | grep -c planted; pgrep -c sleep; ipcs -m | grep -c ^0x; :`;
    assert.equal(await install.output(look, "-c", "a"), "8\n1\n1\n");
    for (const flags of [["-c", "b"], ["-c", "A"], ["-c", "a "], []]) {
      assert.equal(await install.output(look, ...flags), "0\n0\n0\n");
    }
  });

  test("promise 6: offered means callable", async (install) => {
    const { port } = await website(install);
    fs.mkdirSync(install.path("kept"));
    install.write(
      "kept/bundle.toml",
      'name = "kept"\n[[tools]]\nname = "run"\ndescription = "Runs."\ncommand = ["echo", "ran"]',
    );
    await install.json("bundle", "push", "kept");
    const tools = ["run", { name: "unsound", inputSchema: { type: "array" } }];
    const flags = [
      "-c",
      "c",
      ...environment(
        install,
        table("bundles", { kept: "kept", lost: "lost" }),
        httpTool("web", port),
        client("connect"),
        scripted(install, "host", { tools }),
        scripted(install, "inside", { tools: ["run"] }, { run_in: "sandbox" }),
        table("tools.mcp.down", { url: `http://127.0.0.1:${await closedPort()}/` }),
      ),
    ];
    const absences = [
      ["connect", "connect", "tool_undeliverable", /application answers it/],
      ["down_*", "down_run", "tool_unavailable", /down or out of reach/],
      ["host_unsound", "host_unsound", "tool_unavailable", /schema/],
      ["lost_*", "lost_run", "tool_unavailable", /'lost' is not mounted, because ./],
    ];
    for (const mcp of [await connect(install, flags), await connectInside(install, flags)]) {
      const offered = await declared(mcp);
      assert.deepEqual(offered, ["host_run", "inside_run", "kept_run", "web"]);
      for (const name of offered) assert.match(await said(mcp, name), /^(ran|served)/);
      assert.deepEqual(
        (await statusOf(mcp)).tools.map(({ name }) => name),
        Object.keys(await mcp.tools()),
      );
      const reasons = await missing(mcp);
      assert.deepEqual(
        Object.keys(reasons).sort(),
        absences.map(([name]) => name),
      );
      for (const [name, tool, code, reason] of absences) {
        assert.match(reasons[name], reason);
        assertFailed(await mcp.call(tool), code, reason);
      }
    }
    const events = await install.json("events", "c");
    const delivered = events.filter(({ type }) => type === "tool_call").map(({ tool }) => tool);
    assert.deepEqual([...new Set(delivered)], ["host_run", "inside_run", "kept_run", "web"]);

    const store = table("bundle_store", { url: `http://127.0.0.1:${await closedPort()}/` });
    const far = environment(install, table("bundles", { far: "far" }), store);
    const shell = await install.run(["shell", "-c", "d", ...far], { input: "echo opened" });
    assert.deepEqual([shell.status, shell.stdout], [0, "opened\n"]);
    assert.match(shell.stderr, /^carrel: notice: tool_unavailable: .*'far'/m);
  });

  test("promise 8: descriptions are true", async (install) => {
    const afterReconnecting = async (flags, claim, opposite) => {
      const first = await connect(install, flags);
      for (const tool of Object.values(await first.tools())) {
        assert.match(tool.description, claim);
        assert.doesNotMatch(tool.description, opposite);
      }
      assert.match((await first.tools()).bash.description, /'host'.*no network except loopback/);
      assert.equal((await first.bash("tail -n +3 /proc/net/dev | grep -vc ' lo:'")).stdout, "0\n");
      await first.call("write_file", { path: "note", content: "kept" });
      await first.client.close();
      return (await connect(install, flags)).call("read_file", { path: "note" });
    };
    const persist = /persist across turns/;
    const discarded = /discarded with the connection/;
    assert.equal((await afterReconnecting(["-c", "chat"], persist, discarded)).text, "kept");
    assert.match(
      (await afterReconnecting([], discarded, persist)).text,
      /new and empty.*not_found/s,
    );

    const flags = ["-c", "other", "-e", install.write("env.toml", 'name = "mine"')];
    const mcp = await connect(install, flags);
    const status = async () => {
      const now = await statusOf(mcp);
      return [now.state, now.generation, now.environment, now.tools.length];
    };
    assert.deepEqual(await status(), ["empty", 0, "mine", 9]);
    await mcp.bash("true");
    assert.deepEqual(await status(), ["running", 1, "mine", 9]);
    install.write("env.toml", 'name = "mine"\ntools.shell = false');
    await install.output("true", ...flags);
    assert.deepEqual(await status(), ["running", 1, "mine", 2]);
  });
});

testAs(ORDINARY, "promise 3: no fallback", async (install) => {
  const evidence = install.path("ran-on-host");
  const elsewhere = await install.run(["exec", "--", "touch", evidence], {
    env: { CARREL_URL: `http://127.0.0.1:${await closedPort()}`, CARREL_TOKEN: "made-up" },
  });
  assertRefused(elsewhere, 125, "daemon_unavailable", /CARREL_URL/);

  // A machine that allows no user namespaces, made as one that allows no further ones.
  const forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"';
  const argv = [
    ...install.user.prefix,
    "unshare",
    "-Ur",
    "sh",
    "-c",
    forbid,
    "sh",
    install.program,
    "serve",
  ];
  await watch(install.spawn(argv)).printed("listening on");

  for (const flags of [[], ["-c", "chat"]]) {
    assertRefused(await install.bash(`touch ${evidence}`, ...flags), 125, "provider_unavailable");
  }
  const mcp = await connect(install, ["-c", "chat"]);
  const result = await mcp.call("bash", { command: `touch ${evidence}` });
  assert.equal(result.isError, true);
  assert.equal(result.structuredContent.error.code, "provider_unavailable");
  assert.equal(fs.existsSync(evidence), false);
  assert.deepEqual(await install.json("ls"), []);

  const doctor = await install.run(["doctor"]);
  assert.equal(doctor.status, 1);
  assert.match(doctor.stdout, /failed +user namespaces.*fix: .*max_user_namespaces/s);
});

testAs(ORDINARY, "promise 11: live equals stored", async (install) => {
  const model = await scriptedModel(install);
  const flags = environment(install, agent(install), modelAt(model.url), CONNECT);
  const live = [];
  const turn = async (...each) =>
    live.push((await activate(install, flags, { prompt: steps(...each) })).events);
  await turn(["say", 'A "naïve"\0 😀\n'], ["sh", "ls /"], ["model", {}]);
  await turn(["sh", "touch /opt/agent.py"], ["sh", "touch a"]);
  await turn(["complain", "out of luck"], ["die", 1]);
  model.script([{ status: 401 }]);
  await turn(["model", {}]);
  await install.json("reset", "c");
  const prompt = steps(["say", "Waiting."], ["wait", "/tmp/never"]);
  const waiting = startActivation(install, flags, { prompt });
  await waiting.printed('"text":"Waiting.');
  await install.json("cancel", "c");
  live.push((await waiting.ended).events);
  await turn(connecting("mail"));
  const resume = { call: live.at(-1).at(-1).pending[0].call, result: { share: 0.1 } };
  live.at(-1).push(...(await activate(install, flags, { resume })).events);
  await turn(connecting("chat"));
  const outcomes = live.map((events) => events.at(-1));
  assert.deepEqual(
    outcomes.map(({ status }) => status),
    [
      "completed",
      "blocked",
      "retryable_failure",
      "fatal_failure",
      "cancelled",
      "completed",
      "paused",
    ],
  );

  await install.run(["stop"]);
  const { admin } = await serve(install);
  const listed = await install.json("turns", "c");
  const trail = await install.json("events", "c");
  const withoutSeq = (events) => events.map((event) => ({ ...event, seq: 0 }));
  for (const [index, outcome] of outcomes.entries()) {
    const path = `/v1/conversations/c/turns/${outcome.turn}`;
    const headers = { accept: "text/event-stream" };
    const stored = await collect(eventsOf(await admin.fetch("GET", path, undefined, { headers })));
    assert.deepEqual(
      stored.map(({ data }) => data),
      live[index],
    );
    assert.deepEqual(
      withoutSeq(trail.filter((event) => event.turn === outcome.turn)),
      withoutSeq(live[index]),
    );
    // These two are computed anew from the stored events.
    for (const computed of [listed[index], await admin.ok("GET", path)]) {
      const { harness, created, heartbeat } = computed;
      assert.deepEqual(computed, { ...outcome, harness, created, heartbeat });
    }
  }
});

testAs(ORDINARY, "promise 13: your work is yours", async (install) => {
  const git = "git -c user.name=Dev -c user.email=dev@example.test";
  await onHost(
    install,
    `git init -q repo; cd repo; echo '*.log' >.gitignore; echo a >a; git add .; ${git} commit -qm a
    echo edited >a; echo untracked >notes; echo ignored >run.log`,
  );
  const work = () => onHost(install, "cd repo; cat a notes run.log; git log --format=%s -- a");
  const whole = "edited\nuntracked\nignored\na\n";
  assert.equal(await work(), whole);

  // Nothing is deleted unasked: neither the user's files, nor changes that wait for a review.
  const review = ["--mount", "repo:/workspace:review"];
  const wipe = "git clean -qfdx; rm -rf .git *";
  await install.bash(wipe, "--mount", "repo:/workspace");
  await install.output(wipe, ...review);
  await install.output(`${wipe}; echo new >new`, "-c", "wiped", ...review);
  await install.bash("rm -rf .git", "--mount", "repo:/workspace:rw");
  for (const command of ["rm", "reset"])
    assertRefused(await install.run([command, "wiped"]), 1, "unapplied_changes");
  await install.run(["stop"]);
  assert.equal(await install.output("cat new", "-c", "wiped"), "new\n");
  assert.equal(await work(), whole);

  // Looking runs nothing. Only the host has the marker's folder.
  const marker = install.path("marker");
  const plant = `mark="touch ${marker}"; echo "$RANDOM" >changed
    printf '#!/bin/sh\\n%s\\n' "$mark" >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
    echo '* diff=planted filter=planted' >.gitattributes
    for key in core.fsmonitor diff.external diff.planted.textconv filter.planted.clean; do
      git config $key "$mark; cat"
    done`;
  const look = `cd repo; git status; git diff; git log -p; ${git} commit --allow-empty -m mine`;
  await install.output(plant, "-c", "review", ...review);
  await onHost(install, "carrel diff review; carrel diff review --stat");
  await onHost(install, "carrel apply review --branch agent; carrel apply review");
  await onHost(install, look);
  await install.output(plant, "--mount", "repo:/workspace:rw");
  await onHost(install, look);
  assert.equal(fs.existsSync(marker), false);
  assert.equal(await work(), whole);

  const unguarded = mount("repo", "/workspace", 'mode = "rw"\nprotect_git = false');
  await install.output(plant, ...environment(install, unguarded));
  await onHost(install, "git -C repo status");
  assert.equal(fs.existsSync(marker), true);
});
