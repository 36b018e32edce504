// MCP servers behind the gateway: the reference ones, and one that misbehaves.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { describe } from "node:test";

import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

import { environment, mount, website } from "./support/boundary.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, ORDINARY, testAs, until } from "./support/install.mjs";
import { connect, connectOverHttp } from "./support/mcp.mjs";
import { daemonPid, isRunning } from "./support/processes.mjs";
import { closedPort, serve } from "./support/server.mjs";
import {
  assertFailed,
  connectInside,
  declared,
  ERAS,
  everythingOverHttp,
  heard,
  kit,
  missing,
  referenceServer,
  said,
  scripted,
  statelessOverHttp,
  statusOf,
  table,
} from "./support/upstream.mjs";

const test = (name, body) => testAs(ORDINARY, name, body);

/** Checks all that passes through from server-everything, whose key is `key`. */
async function assertEverythingWorks(mcp, key) {
  const tools = await mcp.tools();
  assert.deepEqual(tools[`${key}_echo`].inputSchema.required, ["message"]);
  assert.equal(await said(mcp, `${key}_echo`, { message: "€ 😀\n" }), "Echo: € 😀\n");
  assertFailed(await mcp.call(`${key}_get-sum`, { a: 1, b: "2" }), "invalid_request", /'b'/);

  const { content } = await mcp.call(`${key}_get-tiny-image`);
  const { mimeType, data } = content.find(({ type }) => type === "image");
  assert.deepEqual([mimeType, atob(data).slice(1, 4)], ["image/png", "PNG"]);

  const weather = `${key}_get-structured-content`;
  const { structuredContent } = await mcp.call(weather, { location: "Chicago" });
  assert.deepEqual(Object.keys(structuredContent), tools[weather].outputSchema.required);
  assertFailed(await mcp.call(weather, { location: "Atlantis" }), "invalid_request", /'location'/);

  // The client drops a report that it reads together with the result, so this call is left open.
  const stop = new AbortController();
  const steps = [];
  const onprogress = ({ progress, total }) => total && steps.push(total - progress);
  const slow = { duration: 100, steps: 5000 };
  const options = { onprogress, signal: stop.signal };
  const running = mcp.call(`${key}_trigger-long-running-operation`, slow, options);
  await until("progress comes", () => steps.length >= 3);
  stop.abort();
  await assert.rejects(running);
  assert.deepEqual(steps.slice(0, 3), [4999, 4998, 4997]);
}

/** Both reference servers in one place. The filesystem server has /data, or `data` on the host. */
async function referenceServers(install, place) {
  await onHost(install, "mkdir data; echo hello >data/note");
  const [folder, data] = place === "host" ? [kit(), install.path("data")] : ["/kit", "/data"];
  const server = (key, name, ...args) =>
    table(`tools.mcp.${key}`, {
      command: ["node", referenceServer(folder, name), ...args],
      run_in: place,
    });
  const file = environment(
    install,
    mount(kit(), "/kit"),
    mount("data", "/data", 'mode = "rw"'),
    server("all", "everything"),
    server("fs", "filesystem", data),
  );
  return { flags: ["-c", "c", ...file], data };
}

function testReferenceServers(declare, place) {
  declare(`the reference servers work in the ${place}, from every side`, async (install) => {
    const { flags, data } = await referenceServers(install, place);
    for (const era of ERAS) {
      const mcp = await connect(install, flags, era);
      await assertEverythingWorks(mcp, "all");
      await said(mcp, "fs_write_file", { path: `${data}/made`, content: era });
      assert.equal(fs.readFileSync(install.path("data/made"), "utf8"), era);
      const outside = await mcp.call("fs_read_text_file", { path: `${data}/../env.toml` });
      assert.deepEqual([outside.isError, /Access denied/.test(outside.text)], [true, true]);
    }
    assert.equal((await install.json("status")).sandboxes, place === "host" ? 0 : 1);

    const read = { path: `${data}/note` };
    const calls = JSON.stringify([
      ["all_get-sum", { a: 2, b: 3 }],
      ["fs_read_text_file", read],
    ]);
    const reports = await install.output(`node /kit/upstream_client.mjs '${calls}'`, ...flags);
    for (const { names, results } of JSON.parse(reports)) {
      assert.deepEqual(
        ["all_echo", "fs_read_file", "workspace_status", "bash", "read_file"].filter((name) =>
          names.includes(name),
        ),
        ["all_echo", "fs_read_file", "workspace_status"],
      );
      assert.equal(results[0].content[0].text, "The sum of 2 and 3 is 5.");
      assert.deepEqual(results[1].structuredContent, { content: "hello\n" });
    }

    const script = `carrel-guest tools call all_echo '{"message": "hi"}'
      echo '${JSON.stringify(read)}' | carrel-guest tools call fs_read_text_file -
      carrel-guest tools | grep -c '^all_echo  *mcp  *offered'
      pgrep -cf 'server-(everything|filesystem)/' || :`;
    assert.equal(
      await install.output(script, ...flags),
      `Echo: hi\nhello\n1\n${place === "host" ? 0 : 2}\n`,
    );
  });
}

asOrdinaryUser("real MCP servers", (declare) => testReferenceServers(declare, "sandbox"));

describe("real MCP servers", () => {
  testReferenceServers(test, "host");

  test("server-everything works over HTTP, with a session for each conversation", async (install) => {
    const { child, port, url } = await everythingOverHttp(install);
    const flags = environment(install, table("tools.mcp.web", { url }));
    const a = await connect(install, ["-c", "a", ...flags]);
    const b = await connect(install, ["-c", "b", ...flags]);
    await assertEverythingWorks(a, "web");
    const toggle = async (mcp) => (await said(mcp, "web_toggle-subscriber-updates")).split(" ")[0];
    assert.deepEqual(
      [await toggle(a), await toggle(b), await toggle(a)],
      ["Started", "Started", "Stopped"],
    );

    child.kill("SIGKILL");
    await once(child, "exit");
    assert.match((await missing(a))["web_*"], /down or out of reach/);
    await everythingOverHttp(install, port);
    for (const mcp of [a, b])
      await until("it has a new session", async () => {
        return !(await mcp.call("web_echo", { message: "back" })).isError;
      });
  });

  for (const transport of ["stdio", "HTTP"]) {
    test(`a server of the stateless era alone works over ${transport}`, async (install) => {
      const server =
        transport === "stdio"
          ? { command: ["node", `${kit()}/upstream_stateless.mjs`], run_in: "host" }
          : { url: (await statelessOverHttp(install)).url };
      const mcp = await connect(install, environment(install, table("tools.mcp.new", server)));
      assert.deepEqual(await declared(mcp), ["new_greet", "new_grow", "new_wait", "new_waits"]);
      for (const city of ["Oslo", " Zürich\n"])
        assert.equal(await said(mcp, "new_greet", { city }), `hello, ${city}`);

      const stop = new AbortController();
      const waiting = mcp.call("new_wait", {}, { signal: stop.signal });
      await until("it runs", async () => (await said(mcp, "new_waits")) === "1 0");
      stop.abort();
      await assert.rejects(waiting);
      await until("it is cancelled", async () => (await said(mcp, "new_waits")) === "1 1");

      await said(mcp, "new_grow");
      await until("the list has grown", async () => (await declared(mcp)).includes("new_extra"));
      assert.equal(await said(mcp, "new_extra"), "extra");
    });
  }
});

describe("what passes through the gateway", () => {
  for (const kind of ["the version 1 SDK", ...ERAS]) {
    test(`list_changed and cancellation, at each door, with ${kind}`, async (install) => {
      const server = await serve(install);
      await install.json(
        "env",
        "apply",
        environment(install, 'name = "e"\n', scripted(install, "s"))[1],
      );
      const path = await server.admin.conversation("c", { environment: "e" });
      const doors = [
        await connect(install, ["-c", "c"], kind),
        await connectOverHttp(install, server.admin, path, kind),
        await connectInside(install, ["-c", "c"], kind),
      ];
      const isOlder = kind === "the version 1 SDK";
      const told = new Set();
      for (const [door, { client }] of doors.entries()) {
        const method = isOlder
          ? ToolListChangedNotificationSchema
          : "notifications/tools/list_changed";
        client.setNotificationHandler(method, () => told.add(door));
        if (kind === "the stateless era") await client.listen({ toolsListChanged: true });
        await client.listTools();
      }
      for (const name of ["first", "second"]) {
        told.clear();
        await said(doors[0], "s_grow", { name });
        await until("every client is told", () => told.size === doors.length);
        for (const mcp of doors) {
          assert.ok((await declared(mcp)).includes(`s_${name}`));
          assert.equal(await said(mcp, `s_${name}`), `ran ${name}`);
        }
      }

      for (const [door, mcp] of doors.entries()) {
        const stop = new AbortController();
        const options = [...(isOlder ? [undefined] : []), { signal: stop.signal }];
        const hanging = mcp.call("s_hang", { door }, ...options);
        const { id } = await until("the server has the call", () =>
          heard(install, "s", "tools/call").find(({ params }) => params.arguments.door === door),
        );
        stop.abort();
        await assert.rejects(hanging);
        await until(`the server is told to cancel, from door ${door}`, () =>
          heard(install, "s", "notifications/cancelled").some((m) => m.params.requestId === id),
        );
      }
      assert.equal(heard(install, "s", "start").length, 1);
    });
  }

  test("names are rewritten alike every time, and a collision offers neither", async (install) => {
    const long = "x".repeat(60);
    const unsound = { name: "unsound", inputSchema: { type: "object", required: 1 } };
    const tools = ["files/read.all", `${long}1`, `${long}2`, "a.b", "a/b", "t_same", unsound];
    const flags = environment(
      install,
      scripted(install, "s", { tools }),
      scripted(install, "s_t", { tools: ["same", "own"] }),
      scripted(install, "workspace", { tools: ["status"] }),
    );
    const mcp = await connect(install, flags);
    const names = await declared(mcp);
    for (const name of names) assert.match(name, /^[A-Za-z0-9_-]{1,48}$/);
    assert.deepEqual(names.slice(0, 2), ["s_files_read_all", "s_t_own"]);
    const ran = await Promise.all(names.map((name) => said(mcp, name)));
    assert.deepEqual(ran.sort(), ["ran files/read.all", "ran own", `ran ${long}1`, `ran ${long}2`]);

    const reasons = await missing(mcp);
    assert.deepEqual(Object.keys(reasons).sort(), ["s_a_b", "s_t_same", "s_unsound"]);
    assert.match(reasons.s_unsound, /schema.*'required'/);
    for (const name of ["s_a_b", "s_t_same"])
      assertFailed(await mcp.call(name), "tool_unavailable", /collide/);
    assert.match((await statusOf(mcp)).warnings.join(), /'workspace_status' collides/);
    assert.deepEqual(heard(install, "workspace", "tools/call"), []);

    await install.run(["stop"]);
    assert.deepEqual(await declared(await connect(install, flags)), names);
  });

  test("1,024 tools are the limit, and the server that passes it is left out", async (install) => {
    const withServers = (...counts) => {
      const server = (numbered, n) => scripted(install, `s${n}`, { numbered, pageSize: 300 });
      return connect(install, environment(install, ...counts.map(server)));
    };
    const full = await withServers(1024);
    assert.equal((await declared(full)).length, 1024);
    assert.equal(await said(full, "s0_t1023"), "ran t1023");
    for (const many of [1025, 1024]) {
      const mcp = await withServers(many, 1);
      assert.deepEqual(await declared(mcp), ["s1_t0"]);
      assert.match((await missing(mcp))["s0_*"], /limit of 1,?024/);
      assertFailed(await mcp.call("s0_t0"), "(too_large|tool_unavailable)", /1,?024/);
    }
  });

  test("a host server is started anew when its secret changes", async (install) => {
    await install.run(["secret", "set", "key"], { input: "one" });
    const mcp = await connect(
      install,
      environment(install, scripted(install, "s", {}, { env: { KEY: "${secret:key}" } })),
    );
    assert.equal(await said(mcp, "s_variable", { name: "KEY" }), "one");
    await install.run(["secret", "set", "key"], { input: "two" });
    assert.equal(await said(mcp, "s_variable", { name: "KEY" }), "two");
    await install.json("secret", "rm", "key");
    assertFailed(await mcp.call("s_variable", { name: "KEY" }), "tool_unavailable", /'key'/);
  });

  test("a host server gets its secret and none of the daemon's variables", async (install) => {
    install.env.PRIVATE = "the daemon's";
    await install.run(["secret", "set", "key"], { input: "made-up-key-for-tests" });
    const env = { KEY: "${secret:key}", PLAIN: "plain" };
    const mcp = await connect(install, environment(install, scripted(install, "s", {}, { env })));
    const variable = (name) => said(mcp, "s_variable", { name });
    assert.deepEqual([await variable("PLAIN"), await variable("PRIVATE")], ["plain", "undefined"]);
    const variables = fs.readFileSync(`/proc/${await said(mcp, "s_pid")}/environ`, "utf8");
    assert.ok(variables.split("\0").includes("KEY=made-up-key-for-tests"));
    assert.doesNotMatch(await variable("KEY"), /made-up/);
  });
});

describe("an MCP server that misbehaves", () => {
  const callsOf = (install, name) =>
    heard(install, "bad", "tools/call").filter(({ params }) => params.name === name);
  const badAndGood = (install, script, more) =>
    connect(install, [
      "-c",
      "c",
      ...environment(install, scripted(install, "bad", script, more), scripted(install, "good")),
    ]);

  for (const run_in of ["host", "sandbox"]) {
    test(`a crash in the ${run_in} fails the open calls, and it starts anew`, async (install) => {
      const mcp = await badAndGood(install, {}, { run_in });
      assert.deepEqual([await said(mcp, "bad_count"), await said(mcp, "good_count")], ["1", "1"]);
      const hanging = mcp.call("bad_hang");
      await until("the first call is under way", async () =>
        (await install.json("events", "c")).some(({ tool }) => tool === "bad_hang"),
      );
      for (const result of [await mcp.call("bad_crash"), await hanging])
        assertFailed(result, "tool_failed", /status 3.*out of cheese.*may have run/s);
      assert.match((await mcp.call("bad_count")).text, /^1\ncarrel: .*'bad' was started anew/);
      assert.equal((await mcp.call("bad_count")).text, "2");
      assert.equal(await said(mcp, "good_count"), "2");
      if (run_in === "host")
        assert.deepEqual(
          [callsOf(install, "crash").length, callsOf(install, "hang").length],
          [1, 1],
        );
    });

    test(`nonsense and an oversized answer in the ${run_in} fail one call`, async (install) => {
      const mcp = await badAndGood(install, {}, { run_in });
      await said(mcp, "bad_count");
      for (const members of [
        {},
        { result: 7 },
        { result: {} },
        { result: { content: "text" } },
        { result: { content: [{ type: "text" }] } },
        { result: { content: [{ type: "hologram" }] } },
        { result: { resultType: "input_required", requestState: "x" } },
        { error: { code: -32000, message: "no such order" } },
      ])
        assertFailed(await mcp.call("bad_reply", { members }), "tool_failed", /the server 'bad'/);
      assertFailed(await mcp.call("bad_garble"), "tool_failed", /cannot be read/);
      assertFailed(await mcp.call("bad_oversize"), "too_large", /32 MiB/);
      assert.deepEqual([await said(mcp, "bad_count"), await said(mcp, "good_count")], ["2", "1"]);
    });
  }

  test("one that cannot start is tried ever less often, and serves once mended", async (install) => {
    const fault = install.write("fault", "");
    const mcp = await badAndGood(install, { brokenBy: fault });
    const refusal = async () => {
      const result = await mcp.call("bad_count");
      assertFailed(result, "tool_unavailable", /status 3.*out of cheese/s);
      return result.text;
    };
    await until("it backs off", async () => /tried again in/.test(await refusal()));
    const starts = heard(install, "bad", "start").length;
    await Promise.all(Array.from({ length: 20 }, refusal));
    assert.ok(heard(install, "bad", "start").length <= starts + 1);
    assert.equal(await said(mcp, "good_count"), "1");
    fs.rmSync(fault);
    await until("it is back", async () => !(await mcp.call("bad_count")).isError);
    assert.equal(callsOf(install, "count").length, 1);
  });

  test("a call that hangs times out, and a server that hangs is replaced", async (install) => {
    const mcp = await badAndGood(install, {}, { timeout: "1s" });
    const pid = await until("it has started", async () => Number((await mcp.call("bad_pid")).text));
    const hanging = mcp.call("bad_hang");
    assert.equal(await said(mcp, "good_count"), "1");
    assertFailed(await hanging, "timed_out", /within 1s.*may have run/s);
    assert.equal(await said(mcp, "bad_pid"), `${pid}`);
    assert.deepEqual(
      heard(install, "bad", "notifications/cancelled").map(({ params }) => params.requestId),
      callsOf(install, "hang").map(({ id }) => id),
    );

    assertFailed(await mcp.call("bad_freeze"), "timed_out");
    await until("another serves", async () => !(await mcp.call("bad_count")).isError);
    await until("the frozen one has ended", () => !isRunning(pid));
    assert.equal(callsOf(install, "freeze").length, 1);
  });

  test("a flood holds up no other call, and does not fill the log", async (install) => {
    const mcp = await badAndGood(install);
    const log = () => fs.readFileSync(`${install.home}/daemon.log`, "utf8");
    const flooding = mcp.call("bad_flood");
    await until("the log has had enough", () => log().includes("no more lines"));
    for (const count of ["1", "2", "3"]) assert.equal(await said(mcp, "good_count"), count);
    assert.equal((await mcp.bash("echo ok")).stdout, "ok\n");
    await install.json("sleep", "c");
    assertFailed(await flooding, "tool_failed", /the server 'bad'/);
    assert.ok(log().match(/chatter/g).length <= 100);
  });

  test("one that a list leaves out is told once, to the model and to the person", async (install) => {
    const flags = environment(
      install,
      table("tools.mcp.gone", { command: ["false"], run_in: "host" }),
    );
    const mcp = await connect(install, flags);
    for (const count of [1, 0]) {
      await mcp.tools();
      const { text } = await mcp.call("bash", { command: "true" });
      assert.equal(
        text.match(/notice: tool_unavailable: The tools gone_\* .*status 1/g)?.length ?? 0,
        count,
      );
    }
    const input = '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n';
    assert.match(
      (await install.run(["mcp", ...flags], { input })).stderr,
      /^carrel: notice: tool_unavailable: The tools gone_/,
    );
  });

  test("status 400 after a call is not said to mean that nothing ran", async (install) => {
    const results = {
      initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} } },
      "tools/list": { tools: [{ name: "pay", inputSchema: { type: "object" } }] },
    };
    const { port, requests } = await website(install, (_, response) => {
      const { id, method } = JSON.parse(requests.at(-1).body || "{}");
      const outcome =
        method === "tools/call"
          ? { error: { code: -32603, message: "half paid" } }
          : { result: results[method] };
      response.writeHead(outcome.error ? 400 : 200, { "mcp-session-id": "1" });
      response.end(id ? JSON.stringify({ jsonrpc: "2.0", id, ...outcome }) : "");
    });
    const mcp = await connect(
      install,
      environment(install, table("tools.mcp.s", { url: `http://127.0.0.1:${port}/` })),
    );
    assertFailed(await mcp.call("s_pay"), "tool_failed", /half paid.*may have run/s);
  });

  test("one that is absent, down or no MCP server is missing, with the reason", async (install) => {
    const site = await website(install, ({ url }, response) =>
      response.writeHead(url === "/locked" ? 401 : 200).end("<html>"),
    );
    const at = (port, path = "") => ({ url: `http://127.0.0.1:${port}/${path}` });
    const servers = {
      host: [{ command: ["no-such-program"], run_in: "host" }, /no-such-program/],
      inside: [{ command: ["no-such-program"] }, /no-such-program/],
      down: [at(await closedPort()), /down or out of reach/],
      page: [at(site.port), /without an answer/],
      locked: [at(site.port, "locked"), /401 \(check its headers\)/],
    };
    const tables = Object.entries(servers).map(([key, [keys]]) => table(`tools.mcp.${key}`, keys));
    const good = scripted(install, "good", { tools: ["count"] });
    const mcp = await connect(install, environment(install, ...tables, good));
    assert.deepEqual(await declared(mcp), ["good_count"]);
    const reasons = await missing(mcp);
    for (const [key, [, reason]] of Object.entries(servers))
      assert.match(reasons[`${key}_*`], reason);
  });
});

describe("the life of an MCP server", () => {
  test("no state is shared between conversations, tenants or throwaways", async (install) => {
    const server = await serve(install);
    const [, file] = environment(
      install,
      'name = "e"\n',
      scripted(install, "host"),
      scripted(install, "inside", {}, { run_in: "sandbox" }),
    );
    await install.json("env", "apply", file);
    const counts = async (mcp) => [await said(mcp, "host_count"), await said(mcp, "inside_count")];
    const open = (...flags) => connect(install, ["-e", "e", ...flags]);
    assert.deepEqual(await counts(await open("-c", "a")), ["1", "1"]);
    await install.json("fork", "a", "copy");

    const acme = await server.as("--tenant", "acme", "--environment", "e");
    const path = await acme.conversation("a", { environment: "e" });
    for (const mcp of [
      await open("-c", "copy"),
      await open(),
      await open(),
      await connectOverHttp(install, acme, path),
    ])
      assert.deepEqual(await counts(mcp), ["1", "1"]);

    assert.deepEqual(await counts(await open("-c", "copy")), ["2", "2"]);
    assert.deepEqual(await counts(await connectInside(install, ["-c", "copy"])), ["3", "3"]);
  });

  test("a host server and its child end with what they serve", async (install) => {
    const file = environment(install, scripted(install, "s", { stubborn: true }));
    const pids = () => heard(install, "s", "start").map(({ pid }) => pid);
    for (const [cause, flags, end] of [
      ["a throwaway's end", [], (mcp) => mcp.client.close()],
      ["rm", ["-c", "c"], () => install.json("rm", "c")],
      ["stop", ["-c", "c"], () => install.run(["stop"])],
      ["a kill", ["-c", "c"], async () => process.kill(await daemonPid(install), "SIGKILL")],
    ]) {
      const mcp = await connect(install, [...flags, ...file]);
      assert.equal(await said(mcp, "s_count"), "1");
      assert.equal(pids().filter(isRunning).length, 2);
      await end(mcp);
      await until(`both have ended after ${cause}`, () => !pids().some(isRunning));
    }
  });
});
