// The gateway's own work: grants, approvals, discovery, argument checks and the audit trail.
import assert from "node:assert/strict";
import { describe } from "node:test";

import Ajv from "ajv";
import Ajv2020 from "ajv/dist/2020.js";

import { denied, environment, website } from "./support/boundary.mjs";
import { push, toolEntry } from "./support/bundles.mjs";
import { assertRefused, ORDINARY, testAs, until } from "./support/install.mjs";
import { connect, connectOverHttp } from "./support/mcp.mjs";
import { assertError, closedPort, serve } from "./support/server.mjs";
import {
  assertFailed,
  connectInside,
  declared,
  ERAS,
  heard,
  httpTool,
  missing,
  said,
  scripted,
  statusOf,
  table,
} from "./support/upstream.mjs";
import { generator } from "./support/upstream_schemas.mjs";

const test = (name, body) => testAs(ORDINARY, name, body);

const SECRET = "made-up-key-for-tests";
const WAY_ON = /call the separate workspace_status tool with \{\}/;
const BY_ID = { type: "object", required: ["id"], properties: { id: { type: "string" } } };
const CLIENT_TOOL = table("tools.client.connect", { description: "Connect an account." });

/** The HTTP tools `get` and `drop`, which answer with their path, and the paths that they served. */
async function shop(install) {
  const { port, requests } = await website(install, ({ url }, response) => response.end(url));
  return {
    tools: httpTool("get", port) + httpTool("drop", port, { input_schema: BY_ID }),
    requests,
    served: () => requests.map(({ url }) => url),
  };
}

/** Stores the environment "e", or a new revision of it. */
const apply = (install, ...parts) =>
  install.json("env", "apply", environment(install, 'name = "e"\n', ...parts)[1]);

/** A new token with this scope, and a client for its conversation "c" in "e". */
async function tokenAndClient(install, server, ...scope) {
  const caller = await server.as("--environment", "e", ...scope);
  const path = await caller.conversation("c", { environment: "e" });
  return { caller, path, mcp: await connectOverHttp(install, caller, path) };
}

const nested = (mcp, tool, given) => mcp.call("workspace_tool", { tool, arguments: given });
const nextRequest = (install) =>
  until("a request waits", async () => (await install.json("approvals"))[0]);

describe("HTTP tools", () => {
  test("the arguments are posted with a secret header, and an echo is masked", async (install) => {
    const { port, requests } = await website(install, ({ headers }, response) =>
      response.end(JSON.stringify({ found: true, sent: headers.authorization })),
    );
    await install.run(["secret", "set", "key"], { input: SECRET });
    const headers = { Authorization: "Bearer ${secret:key}" };
    const flags = environment(install, httpTool("find", port, { headers, input_schema: BY_ID }));
    const mcp = await connect(install, flags);
    assert.deepEqual((await mcp.tools()).find.inputSchema, BY_ID);
    assertFailed(await mcp.call("find", { id: 7 }), "invalid_request", /'id' must be .*string/);
    const result = await mcp.call("find", { id: "é7" });
    assert.equal(result.structuredContent.found, true);
    assert.match(result.structuredContent.sent, /^Bearer ./);
    assert.deepEqual(
      requests.map((r) => [r.headers.authorization, r.headers["content-type"], r.body]),
      [[`Bearer ${SECRET}`, "application/json", '{"id":"é7"}']],
    );
    assert.equal((await install.json("status")).sandboxes, 0);

    const inside = await mcp.bash(`carrel-guest tools call find '{"id": "7"}'; env`);
    assert.match(inside.stdout, /"found":true/);
    assert.ok(!JSON.stringify([result, inside, await statusOf(mcp)]).includes(SECRET));
  });

  test("a secret is masked however JSON spells it, and a tool without its secret is missing", async (install) => {
    const secret = "made/up+key/for-tests";
    const spellings = [secret.replaceAll("/", "\\/"), `\\u006d${secret.slice(1)}`];
    const { port } = await website(install, (_, response) =>
      response.end(`{"sent": ["${spellings.join('", "')}"]}`),
    );
    await install.run(["secret", "set", "key"], { input: secret });
    const flags = environment(
      install,
      httpTool("find", port, { headers: { "X-Key": "${secret:key}" } }),
    );
    const mcp = await connect(install, ["-c", "c", ...flags]);
    const result = await mcp.call("find");
    assert.deepEqual(result.structuredContent, { sent: ["[secret]", "[secret]"] });
    assert.doesNotMatch(JSON.stringify([result, await install.json("events", "c")]), /for-tests/);
    await install.json("secret", "rm", "key");
    assert.deepEqual(await declared(mcp), []);
    assert.match((await missing(mcp)).find, /'key'/);
  });

  test("a result that is cut is a failure for a script", async (install) => {
    const { port } = await website(install, (_, response) => response.end("x".repeat(2 << 20)));
    const result = await install.run([
      "tools",
      ...environment(install, httpTool("big", port)),
      "call",
      "big",
    ]);
    assert.equal(result.status, 1);
    assert.match(result.stderr, /only its head and tail/);
  });

  test("each way to fail is told apart, and no request is repeated", async (install) => {
    const answers = {
      "/fine": (response) => response.end("fine"),
      "/cut": (response) => response.destroy(),
      "/broken": (response) => response.writeHead(503).end("closed for lunch"),
      "/moved": (response) => response.writeHead(307, { location: "/fine" }).end(),
      "/huge": (response) => response.end(Buffer.alloc(33 * 2 ** 20, "x")),
      "/slow": () => {},
    };
    const site = await website(install, ({ url }, response) => answers[url](response));
    const flags = environment(
      install,
      ...["fine", "cut", "broken", "moved", "huge"].map((name) => httpTool(name, site.port)),
      httpTool("slow", site.port, { timeout: "500ms" }),
      httpTool("down", await closedPort()),
    );
    const mcp = await connect(install, flags);
    // This leaves a kept connection, on which a web client might send the next request twice.
    assert.equal(await said(mcp, "fine"), "fine");
    assertFailed(await mcp.call("cut"), "tool_failed", /may have run/);
    for (const [name, pattern] of [
      ["broken", /closed for lunch.*HTTP status 503/s],
      ["moved", /HTTP status 307/],
    ]) {
      const { isError, text } = await mcp.call(name);
      assert.equal(isError, true);
      assert.match(text, pattern);
    }
    assertFailed(await mcp.call("huge"), "too_large");
    assertFailed(await mcp.call("slow"), "timed_out", /within 500ms.*may have run/s);
    assertFailed(await mcp.call("down"), "tool_unavailable", /nothing was run/);
    assert.deepEqual(
      site.requests.map(({ url }) => url),
      Object.keys(answers),
    );
  });
});

describe("grants", () => {
  test("a tool needs the environment's and the token's, at every door", async (install) => {
    const { tools, served } = await shop(install);
    const server = await serve(install);
    const others = tools + scripted(install, "s", { tools: ["a", "b"] });
    await apply(install, table("tools", { grants: ["get", "s_*"] }), others);
    const grants = ["get", "drop", "s_a", "shell"].flatMap((name) => ["--grant", name]);
    const { caller, path, mcp } = await tokenAndClient(install, server, ...grants);
    const inside = await connectInside(install, ["-c", "c"], undefined, caller.env);
    const owner = await connect(install, ["-c", "c"]);
    assert.deepEqual(await declared(owner), ["get", "s_a", "s_b"]);

    for (const door of [mcp, inside]) {
      assert.deepEqual(await declared(door), ["get", "s_a"]);
      for (const name of ["drop", "s_b", "s_absent"])
        assertFailed(await door.call(name, { id: "1", grants: ["*"] }), "not_granted", WAY_ON);
      assert.equal(await said(door, "get"), "/get");
    }
    assertError(await caller.call("POST", `${path}/tools/s_b`, {}), 403, "not_granted");
    const script = await caller.exec(path, "carrel-guest tools call s_b");
    assert.deepEqual([script.exit_code, script.denials], [1, []]);
    assert.match(script.stderr, /^carrel: not_granted: /);
    assert.equal(await install.output("carrel-guest tools call s_b", "-c", "c"), "ran b\n");

    await apply(install, table("tools", { grants: ["drop"] }), others);
    for (const door of [mcp, inside, owner]) {
      assertFailed(await door.call("get"), "not_granted");
      assert.equal(await said(door, "drop", { id: "1" }), "/drop");
      assert.deepEqual(await declared(door), ["drop"]);
    }
    assert.deepEqual(served(), ["/get", "/get", "/drop", "/drop", "/drop"]);
    assert.equal(heard(install, "s", "tools/call").length, 1);
    assert.equal((await install.json("show", "c")).generation, 1);
    // Or the server would give that command its time of grace before stopping.
    await inside.client.close();
  });

  test("a revoked token has no tools, nor has what it left in the sandbox", async (install) => {
    const { tools, served } = await shop(install);
    const server = await serve(install);
    await apply(install, tools);
    const { caller, path, mcp } = await tokenAndClient(install, server);
    await caller.exec(
      path,
      `mkfifo in out go done
       carrel-guest mcp <>in 1<>out 2>/dev/null &
       while cat go; do carrel-guest tools call get >done 2>&1; done >/dev/null 2>&1 &`,
    );
    const asOwner = (script) => install.output(script, "-c", "c");
    const throughScript = () => asOwner(": >go; cat done");
    const throughShim = (name, given) => {
      const params = { name, arguments: given };
      const request = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params });
      return asOwner(`echo '${request}' >in; head -1 out`);
    };
    const hello = { protocolVersion: "2025-11-25", capabilities: {} };
    const greeting = JSON.stringify({ jsonrpc: "2.0", id: 0, method: "initialize", params: hello });
    await asOwner(`echo '${greeting}' >in; head -1 out`);
    assert.equal(await throughScript(), "/get\n");
    assert.match(await throughShim("get"), /"\/get"/);

    await install.json("token", "revoke", caller.id);
    assert.match(await throughScript(), /^carrel: unauthenticated: /);
    for (const call of [
      ["get"],
      ["workspace_status"],
      ["workspace_tool", { tool: "workspace_status" }],
      ["workspace_tool", { tool: "get" }],
    ]) {
      assert.match(await throughShim(...call), /"unauthenticated: /);
      await assert.rejects(mcp.call(...call), /401|unauth/i);
    }
    assert.deepEqual(served(), ["/get", "/get"]);
    assert.equal(await asOwner("carrel-guest tools call get"), "/get\n");
  });

  test("an MCP server in the sandbox cannot call tools", async (install) => {
    const { tools, served } = await shop(install);
    const command = ["carrel-guest", "tools", "call", "get"];
    const flags = environment(install, tools, table("tools.mcp.s", { command }));
    assert.match((await missing(await connect(install, flags)))["s_*"], /unauthenticated/);
    assert.deepEqual(served(), []);
  });

  test("with dispatch, tools are reached only through workspace_tool", async (install) => {
    const { tools, served } = await shop(install);
    const settings = table("tools", { expose: "dispatch", grants: ["drop", "s_*"] });
    const flags = environment(install, settings, tools, scripted(install, "s", { tools: ["a"] }));
    for (const mcp of [await connect(install, flags), await connectInside(install, flags)]) {
      assert.deepEqual(await declared(mcp), []);
      const { tools: known } = await statusOf(mcp);
      assert.deepEqual(known.find(({ name }) => name === "drop").inputSchema, BY_ID);
      await assert.rejects(mcp.call("drop", { id: "1" }), /only through workspace_tool/);
      assertFailed(await nested(mcp, "drop", {}), "invalid_request", /'id' is missing/);
      assertFailed(await nested(mcp, "get"), "not_granted");
      assert.match((await nested(mcp, "drop", { id: "1" })).text, /^\/drop$/m);
      assert.equal((await nested(mcp, "s_a")).text, "ran a");
    }
    assert.deepEqual(served(), ["/drop", "/drop"]);
    assert.equal(await install.output("carrel-guest tools call s_a", ...flags), "ran a\n");
  });

  test("a refusal releases a sandbox that was made for it, and no other", async (install) => {
    const server = scripted(
      install,
      "s",
      { tools: [{ name: "a", inputSchema: BY_ID }] },
      { run_in: "sandbox" },
    );
    const file = environment(install, server);
    const held = async () => [
      (await install.json("status")).sandboxes,
      (await install.json("ls")).length,
    ];
    for (const flags of [["-c", "c", ...file], file]) {
      const before = await held();
      const mcp = await connect(install, flags);
      assertFailed(await mcp.call("s_a", { id: 1 }), "invalid_request", /'id'/);
      await assert.rejects(mcp.call("s_b"), /unknown_tool/);
      await until("it is released", async () => `${await held()}` === `${before}`);

      const first = await mcp.bash("echo kept >/tmp/note");
      assert.deepEqual([first.generation, first.notices], [1, []]);
      assertFailed(await mcp.call("s_a", { id: 1 }), "invalid_request");
      assert.equal((await mcp.bash("cat /tmp/note")).stdout, "kept\n");
    }
  });
});

describe("tools that ask", () => {
  const ASK = table("tools", { ask: ["drop"] });

  test("with nobody to ask, the call is a denial, of a script's command too", async (install) => {
    const { tools, served } = await shop(install);
    const flags = ["-c", "c", ...environment(install, ASK, tools)];
    const mcp = await connect(install, flags);
    assert.match((await mcp.tools()).drop.description, /approval/);
    for (const result of [
      await mcp.call("drop", { id: "1" }),
      await nested(mcp, "drop", { id: "1" }),
    ]) {
      assert.deepEqual([result.isError, denied(result.structuredContent)], [true, ["drop"]]);
      assert.match(result.text, /nobody to ask/);
    }
    const script = `carrel-guest tools call drop '{"id": "1"}' >/dev/null 2>&1; true`;
    const { exit_code, denials } = await install.result(script, ...flags);
    assert.deepEqual([exit_code, denied({ denials }), denials[0].kind], [0, ["drop"], "tool"]);
    assert.equal((await install.bash(script, ...flags, "--fail-on-denial")).status, 123);
    assert.deepEqual((await install.result("carrel-guest tools call get", ...flags)).denials, []);
    assert.deepEqual(served(), ["/get"]);
  });

  test("only the approval of the same arguments resolves a denied call", async (install) => {
    const flags = environment(
      install,
      table("tools", { ask: ["drop"] }),
      (await shop(install)).tools,
    );
    for (const [second, status] of [
      ["2", 123],
      ["1", 0],
    ]) {
      const script = `for id in 1 ${second}; do carrel-guest call drop '{"id": "'$id'"}'; done`;
      const ended = install.bash(
        script,
        "-c",
        second,
        "--interactive",
        "--fail-on-denial",
        ...flags,
      );
      for (const answer of ["deny", "approve"])
        await install.json(answer, (await nextRequest(install)).id);
      assert.equal((await ended).status, status);
      assert.deepEqual(
        (await install.json("denials", second)).map(({ resolved }) => resolved),
        [status === 0],
      );
    }
  });

  test("after a slip in the list, every tool of that server asks", async (install) => {
    for (const slip of ["s_ecoh", "s_ecoh*"]) {
      const flags = environment(
        install,
        table("tools", { ask: [slip] }),
        scripted(install, "s"),
        scripted(install, "s_2"),
      );
      assert.match(
        (await install.run(["tools", ...flags, "call", "s_echo"])).stderr,
        /blocked: tool s_echo/,
      );
      assert.equal((await install.run(["tools", ...flags, "call", "s_2_echo"])).status, 0);
      assert.match(
        (await install.run(["tools", ...flags])).stderr,
        /warning: tools\.ask has 's_ecoh/,
      );
    }
  });

  test("what a tool is denied is denied to the script that called it", async (install) => {
    await push(install, {
      "bundle.toml": `name = "far"\n${toolEntry("go", ["bash", "-c", ": 2>/dev/null </dev/tcp/far.test/80; true"])}`,
    });
    const flags = environment(install, 'bundles.far = "far"\n');
    const result = await install.result("carrel-guest call far_go; echo $?", ...flags);
    assert.deepEqual([result.stdout, denied(result)], ["1\n", ["far.test"]]);
  });

  test("`carrel approve` lets one call through, if it is still granted", async (install) => {
    const { tools, requests } = await shop(install);
    await apply(install, ASK, tools);
    const flags = ["-c", "c", "-e", "e", "--interactive"];
    const mcp = await connect(install, flags);
    assertFailed(await mcp.call("drop"), "invalid_request");
    for (const answer of ["approve", "deny"]) {
      const calling = mcp.call("drop", { id: "1" });
      const request = await nextRequest(install);
      assert.deepEqual(
        [request.kind, request.target, request.arguments],
        ["tool", "drop", '{"id":"1"}'],
      );
      await install.json(answer, request.id);
      assert.equal((await calling).isError, answer === "deny");
    }

    const script = install.result(`carrel-guest tools call drop '{"id": "2"}'`, ...flags);
    await install.json("approve", (await nextRequest(install)).id);
    assert.deepEqual([(await script).stdout, (await script).denials], ["/drop\n", []]);

    const stop = new AbortController();
    const abandoned = mcp.call("drop", { id: "3" }, { signal: stop.signal });
    const stale = await nextRequest(install);
    stop.abort();
    await assert.rejects(abandoned);
    await until("it is withdrawn", async () => (await install.json("approvals")).length === 0);
    assertRefused(await install.run(["approve", stale.id]), 1, "conflict");

    const late = mcp.call("drop", { id: "4" });
    const { id } = await nextRequest(install);
    await apply(install, table("tools", { ask: ["drop"], grants: ["get"] }), tools);
    await install.json("approve", id);
    assertFailed(await late, "not_granted");
    assert.deepEqual(
      requests.map(({ body }) => JSON.parse(body).id),
      ["1", "2"],
    );
  });

  for (const era of ERAS) {
    test(`elicitation asks at each call, in ${era}`, async (install) => {
      const { tools, served } = await shop(install);
      const server = await serve(install);
      await apply(install, ASK, tools);
      const path = await server.admin.conversation("c", { environment: "e" });
      const questions = [];
      const elicit = ({ params }) => ({
        action: "accept",
        content: { approve: questions.push(params.message) % 2 === 1 },
      });
      for (const mcp of [
        await connect(install, ["-e", "e"], era, elicit),
        await connectOverHttp(install, server.admin, path, era, elicit),
      ]) {
        assert.equal(await said(mcp, "drop", { id: "1" }), "/drop");
        assert.deepEqual(denied((await mcp.call("drop", { id: "1" })).structuredContent), ["drop"]);
      }
      assert.equal(questions.length, 4);
      assert.match(questions[0], /'drop' once.*\{"id":"1"\}/);
      assert.deepEqual(served(), ["/drop", "/drop"]);
    });
  }

  test("an approval in the stateless era serves once, for its own arguments", async (install) => {
    const { tools, served } = await shop(install);
    const { admin } = await serve(install);
    await apply(install, ASK, tools);
    const path = await admin.conversation("c", { environment: "e" });
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": "2026-07-28",
      "io.modelcontextprotocol/clientInfo": { name: "test", version: "1" },
      "io.modelcontextprotocol/clientCapabilities": { elicitation: {} },
    };
    const headers = {
      "mcp-protocol-version": "2026-07-28",
      "mcp-method": "tools/call",
      "mcp-name": "drop",
    };
    const drop = async (id, more) => {
      const params = { name: "drop", arguments: { id }, _meta, ...more };
      const message = { jsonrpc: "2.0", id: 1, method: "tools/call", params };
      return (await admin.ok("POST", `${path}/mcp`, message, { headers })).result;
    };
    const { requestState } = await drop("1");
    const inputResponses = { approval: { action: "accept", content: { approve: true } } };
    const resume = async (id) => (await drop(id, { requestState, inputResponses })).content[0].text;
    assert.match(await resume("2"), /^invalid_request: .*other arguments/);
    assert.equal(await resume("1"), "/drop");
    assert.match(await resume("1"), /^conflict: .*has been used/);
    assert.deepEqual(served(), ["/drop"]);
  });
});

describe("discovery", () => {
  test("nested with forged grants and tenant, it gives the caller's own", async (install) => {
    const { tools, served } = await shop(install);
    const server = await serve(install);
    await apply(install, tools);
    const rival = await tokenAndClient(install, server, "--tenant", "rival");
    await rival.mcp.bash("true");
    const { mcp } = await tokenAndClient(install, server, "--tenant", "acme", "--grant", "get");

    const own = await statusOf(mcp);
    assert.equal(own.state, "empty");
    assert.deepEqual(
      own.tools.map(({ name }) => name),
      ["workspace_status", "workspace_tool", "get"],
    );
    const forged = { grants: ["*"], tenant: "rival", token: rival.caller.token, tool: "drop" };
    for (const result of [
      await nested(mcp, "workspace_status", forged),
      await nested(mcp, "workspace_status", "no object"),
      await mcp.call("workspace_tool", { ...forged, tool: "workspace_status" }),
      await mcp.call("workspace_status", forged),
    ])
      assert.deepEqual(result.structuredContent, own);

    assertFailed(await nested(mcp, "drop", { ...forged, id: "1" }), "not_granted", WAY_ON);
    assertFailed(await nested(mcp, "bash", { command: "true" }), "not_granted", WAY_ON);
    assert.equal((await nested(mcp, "get")).text, "/get");
    assert.deepEqual(served(), ["/get"]);
  });

  test("a near miss meets the grant check, and every refusal shows the way on", async (install) => {
    const { tools, served } = await shop(install);
    const server = await serve(install);
    await apply(install, tools, CLIENT_TOOL);
    const narrow = (await tokenAndClient(install, server, "--grant", "get")).mcp;
    const wide = await connect(install, ["-c", "c"]);
    for (const name of [
      "Workspace_Status",
      " workspace_status",
      "workspace_status\n",
      "workspace_status\u200b",
      "workspace-status",
      "workspace_statu",
      "mcp__carrel__workspace_status",
    ]) {
      assertFailed(await nested(narrow, name), "not_granted", WAY_ON);
      assertFailed(await narrow.call(name), "not_granted", WAY_ON);
      assertFailed(await nested(wide, name), "unknown_tool", WAY_ON);
      await assert.rejects(wide.call(name), { code: -32602, message: WAY_ON });
    }
    for (const tool of [undefined, "", null, 7, ["workspace_status"], "workspace_tool"])
      assertFailed(await nested(wide, tool, { tool: "get" }), "invalid_request", WAY_ON);
    assertFailed(await wide.call("drop", { id: 1 }), "invalid_request", WAY_ON);
    assertFailed(await wide.call("bash"), "invalid_request", WAY_ON);
    assertFailed(await wide.call("connect"), "tool_undeliverable", WAY_ON);
    assert.deepEqual([served(), (await install.json("status")).sandboxes], [[], 0]);
  });

  test("nested and direct, it times out alike", async (install) => {
    const mute = scripted(install, "s", { mute: true }, { timeout: "300ms" });
    const flags = environment(install, mute);
    const [direct, wrapped] = [await connect(install, flags), await connect(install, flags)];
    const results = await Promise.all([
      direct.call("workspace_status"),
      nested(wrapped, "workspace_status", { timeout_ms: 600_000 }),
    ]);
    assert.deepEqual(results[1], results[0]);
    assert.deepEqual(results[0].structuredContent.missing_tools, [
      { name: "s_*", reason: "the server 's' did not list its tools within 300ms" },
    ]);
  });
});

describe("the audit trail, and `carrel tools`", () => {
  test("each call, refusal and approval is an event, with secrets masked", async (install) => {
    const { tools } = await shop(install);
    const server = await serve(install);
    await install.run(["secret", "set", "key"], { input: SECRET });
    const settings = table("tools", { ask: ["drop"], grants: ["drop", "s_*"] });
    await apply(
      install,
      settings,
      tools,
      scripted(install, "s", {}, { env: { KEY: "${secret:key}" } }),
    );
    const { caller, path, mcp } = await tokenAndClient(install, server);
    await mcp.call("s_echo", { note: `key ${SECRET}` });
    await mcp.call("s_reply", { members: { error: { code: 1, message: `bad key ${SECRET}` } } });
    await mcp.call(SECRET);
    await mcp.call("drop", { id: SECRET });
    await caller.exec(path, "carrel-guest tools call s_count");
    const flags = ["-c", "c", "--interactive"];
    const asking = install.run(["tools", ...flags, "call", "drop", `{"id": "${SECRET}"}`]);
    const request = await nextRequest(install);
    await server.admin.ok("POST", `/v1/approvals/${request.id}/approve`);
    assert.equal((await asking).stdout, "/drop\n");

    const events = await install.json("events", "c");
    const ofType = (wanted) => events.filter(({ type }) => type === wanted);
    const results = ofType("tool_result");
    assert.deepEqual(
      results.map(({ kind, via, by, result, code }) => [kind, via, by, result, code]),
      [
        ["mcp", "mcp", caller.id, "ok", undefined],
        ["mcp", "mcp", caller.id, "error", "tool_failed"],
        ["none", "mcp", caller.id, "refused", "not_granted"],
        ["http", "mcp", caller.id, "denied", undefined],
        ["mcp", "script", caller.id, "ok", undefined],
        ["http", "command", "owner", "ok", undefined],
      ],
    );
    for (const { duration_ms } of results) assert.ok(Number.isInteger(duration_ms));
    assert.deepEqual(
      ofType("tool_call").map(({ call, tool }) => [call, tool]),
      [0, 1, 4, 5].map((n, at) => [results[n].call, ["s_echo", "s_reply", "s_count", "drop"][at]]),
    );
    assert.match(ofType("tool_call")[0].arguments, /^\{"note":"key /);
    assert.deepEqual(
      ofType("approval").map(({ status, by }) => [status, by]),
      [
        ["denied", caller.id],
        ["pending", "owner"],
        ["approved", server.admin.id],
      ],
    );
    assert.equal(ofType("denial")[0].target, "drop");

    await install.run(["tools", "-e", "e", "call", "s_echo", `{"throwaway": "${SECRET}"}`]);
    await until("the log has the call without a conversation", () =>
      /tool_call.*throwaway/.test(server.log()),
    );
    assert.ok(!JSON.stringify([events, request, server.log()]).includes(SECRET));
  });

  test("`carrel tools` lists what is offered and missing, and calls one", async (install) => {
    const { tools } = await shop(install);
    const settings = table("tools", { ask: ["drop", "s_typo"] });
    const flags = environment(install, settings, tools, CLIENT_TOOL, scripted(install, "s"));
    const run = (args, options) => install.run(["tools", ...flags, ...args], options);
    const { stdout } = await run([]);
    for (const row of [
      /^bash +builtin +offered /m,
      /^get +http +offered +The tool get/m,
      /^drop +http +asks /m,
      /^s_echo +mcp +asks/m,
      /^connect +- +missing +the caller's application answers it/m,
      /^s_typo +- +missing +tools\.ask names it/m,
    ])
      assert.match(stdout, row);
    const listed = await install.json("tools", ...flags);
    assert.deepEqual(listed.find(({ name }) => name === "drop").inputSchema, BY_ID);
    assert.deepEqual(
      listed.filter(({ offered }) => !offered).map(({ name }) => name),
      ["connect", "s_typo"],
    );

    assert.equal((await run(["call", "get", "-"], { input: '{"a": 1}' })).stdout, "/get\n");
    assert.deepEqual(await install.json("tools", ...flags, "call", "get"), {
      content: [{ type: "text", text: "/get" }],
      isError: false,
    });
    assertRefused(await run(["call", "s_echo", "{"]), 1, "invalid_request");
    assertRefused(await run(["call", "s_echo", "[]"]), 1, "invalid_request", /object/);
    assertRefused(await run(["call", "gte"]), 1, "unknown_tool", /carrel tools --json/);
    assertRefused(await run(["call", "connect"]), 1, "tool_undeliverable");
    assertRefused(await run(["call"]), 2, "invalid_request");
    const blocked = await run(["call", "drop", '{"id": "1"}']);
    assert.deepEqual(
      [blocked.status, /^carrel: blocked: tool drop/m.test(blocked.stderr)],
      [1, true],
    );
    assert.deepEqual([(await install.json("status")).sandboxes, await install.json("ls")], [0, []]);
  });
});

describe("the check of arguments", () => {
  for (const [draft, Reference] of [
    [7, Ajv],
    [2020, Ajv2020],
  ]) {
    test(`agrees with Ajv on random schemas of draft ${draft}`, async (install) => {
      const seed = Number(process.env.CARREL_TEST_SEED ?? 1);
      const random = generator(seed + draft, draft);
      const tools = Array.from({ length: 120 }, (_, n) => ({
        name: `t${n}`,
        inputSchema: random.schema(),
      }));
      const file = install.write("tools.json", JSON.stringify(tools));
      const mcp = await connect(
        install,
        environment(install, scripted(install, "s", { tools: file })),
      );
      const ajv = new Reference({ strict: false, allErrors: true });
      const counts = { true: 0, false: 0 };
      for (const { name, inputSchema } of tools) {
        const fits = ajv.compile(inputSchema);
        // Most random values pass most schemas, so as many of each verdict are picked.
        const values = Array.from({ length: 200 }, () => ({ v: random.value() }));
        const compare = async (given, verdict) => {
          const { isError, text } = await mcp.call(`s_${name}`, given);
          assert.equal(!isError, verdict, JSON.stringify({ seed, inputSchema, given, text }));
          if (isError) assert.match(text, /^invalid_request: the argument 'v/);
          counts[verdict] += 1;
        };
        await Promise.all(
          [true, false].flatMap((verdict) =>
            values
              .filter((given) => fits(given) === verdict)
              .slice(0, 8)
              .map((given) => compare(given, verdict)),
          ),
        );
      }
      assert.ok(counts.true > 500 && counts.false > 500, JSON.stringify(counts));
      assert.equal(heard(install, "s", "tools/call").length, counts.true);
    });
  }
});
