import assert from "node:assert/strict";
import fs from "node:fs";

import { assertRefused, ORDINARY, testAs, until } from "./support/install.mjs";
import { connectOverHttp } from "./support/mcp.mjs";
import {
  assertError,
  Client,
  collect,
  dial,
  eventsOf,
  head,
  serve,
  terminal,
} from "./support/server.mjs";

const test = (name, body) => testAs(ORDINARY, name, body);

// Written out, so that a route which the server guards less than this, or a new one, fails the test.
const OPEN = "health openapi readiness";
// These take no token, or end the caller's own. tests/console has their tests.
const CONSOLE = "findConsole findConsoleFromRoot getConsoleFile signIn signOut previewWithPass";
const ADMIN = `checkEnvironment getOverview listNodes drainNode getTree listBuilds getBuildLog
  putEnvironment deleteEnvironment listImages pullImage importImage deleteImage commitImage
  collectGarbage getDiskUsage prune listTokens createToken revokeToken listSecrets putSecret deleteSecret approve
  listBundles pushBundle deleteBundle signBundle installHarness deleteHarness applyChanges allow
  installInterpreter`;
const SHELL = `createPreview listFolder getUsage getLog listCellPictures listJobs stopJob
  exec readFile writeFile deleteFile terminal previewPort previewPortPath listEvents
  deleteConversation sleep reset fork createSnapshot restoreSnapshot deleteSnapshot listDenials
  listConnections runCode listCodeContexts createCodeContext deleteCodeContext restartCodeContext interruptCodeContext
  activateTurn listTurns getTurn cancelTurn answerCall listChanges getPatch discardChanges undoTurn`;
const STORE = "readBundleStore";
const ANY = `listConversations putConversation getConversation listSnapshots listNotices acknowledgeNotices
  mcp endMcpSession listEnvironments getEnvironment metrics cli listApprovals getApproval deny
  followMcpSession listTools callTool listHarnesses getSession`;
const has = (list, name) => list.split(/\s+/).includes(name);

test("every route, with no token, a wrong tenant, a narrowed token and a revoked one", async (install) => {
  const server = await serve(install);
  await server.admin.ok("PUT", "/v1/environments/support", {});
  const scope = ["--tenant", "acme", "--environment", "support"];
  const acme = await server.as(...scope);
  const c = await acme.conversation("c", { environment: "support" });
  await acme.exec(c, "echo private >file");
  await acme.ok("POST", `${c}/snapshots`, { name: "support" });
  const revoked = await server.as("--admin", "--tenant", "acme");
  await install.json("token", "revoke", revoked.id);
  const expired = await server.as("--admin", "--tenant", "acme", "--expires", "1ms");
  const forged = acme.token.replace(/.$/, (last) => (last === "0" ? "1" : "0"));
  const strangers = [new Client(server.url), new Client(server.url, forged), revoked, expired];
  const others = [await server.as("--tenant", "rival", "--environment", "*"), server.admin];
  const narrowed = [
    await server.as(...scope, "--conversation", "other"),
    await server.as("--tenant", "acme"),
  ];
  const toolsOnly = await server.as(...scope, "--grant", "lint_*");
  const trail = await acme.ok("GET", `${c}/events`);

  const { paths } = await strangers[0].ok("GET", "/openapi.json");
  const tried = [];
  for (const [pattern, methods] of Object.entries(paths)) {
    for (const [method, { operationId: name }] of Object.entries(methods)) {
      tried.push(name);
      const values = {
        id: "c",
        name: "support",
        port: "80",
        path: "x",
        token: acme.id,
        approval: "a",
        turn: "t",
        job: "j",
        context: "python",
        build: "b",
        call: "c",
        tool: "workspace_status",
        bundle: "app",
        folder: "tags",
        file: "latest",
      };
      const path =
        pattern.replace(/{(\w+)}/g, (_, key) => values[key]) +
        (/files$/.test(pattern) ? "?path=file" : /pictures$/.test(pattern) ? "?call=c" : "");
      const expect = async (clients, status, code) => {
        for (const client of clients) {
          const reply = await client.call(method.toUpperCase(), path);
          assert.deepEqual([name, reply.status, reply.body.error?.code], [name, status, code]);
        }
      };
      if (name === "signOut" || name === "previewWithPass")
        await expect(strangers, 401, "unauthenticated");
      if (has(CONSOLE, name)) continue;
      if (has(OPEN, name)) {
        await expect(strangers, 200);
        continue;
      }
      await expect(strangers, 401, "unauthenticated");
      // With PUT, another tenant makes a conversation of its own.
      if (pattern.includes("{id}") && name !== "putConversation")
        await expect(others, 404, "not_found");
      if (pattern.includes("{id}")) await expect(narrowed, 403, "forbidden");
      if (pattern.includes("{id}") && !name.startsWith("previewPort")) {
        const claimed = await others[0].call(
          method.toUpperCase(),
          `${path}${path.includes("?") ? "&" : "?"}tenant=acme`,
        );
        assert.deepEqual([name, claimed.status], [name, 400]);
      }
      if (has(ADMIN, name) || name === "metrics") await expect([acme], 403, "forbidden");
      if (has(SHELL, name)) await expect([toolsOnly], 403, "not_granted");
      if (has(STORE, name)) await expect([acme, toolsOnly], 403, "forbidden");
    }
  }
  assert.deepEqual(
    tried.sort(),
    [OPEN, CONSOLE, ADMIN, SHELL, STORE, ANY].join(" ").split(/\s+/).sort(),
  );
  assert.deepEqual(await acme.ok("GET", `${c}/events`), trail);
  assert.equal(await acme.ok("GET", `${c}/files?path=file`), "private\n");
  for (const client of [...others, ...narrowed])
    assert.deepEqual((await client.ok("GET", "/v1/conversations")).conversations, []);
  assertError(await narrowed[1].call("GET", "/v1/environments/support"), 403, "forbidden");
  assert.deepEqual(
    (await narrowed[1].ok("GET", "/v1/environments")).environments.map(({ name }) => name),
    ["default"],
  );
});

test("a token's label is one short line of text, and is stored", async (install) => {
  const { admin } = await serve(install);
  const labels = ["<b>'CI'</b> $(id)", "é".repeat(100)];
  await install.json("token", "create", "--label", labels[0]);
  await admin.ok("POST", "/v1/tokens", { label: labels[1] });
  for (const label of ["x".repeat(201), "two\nlines", "\x1b[2J"]) {
    assertError(await admin.call("POST", "/v1/tokens", { label }), 400, "invalid_request");
    assertRefused(
      await install.run(["token", "create", "--label", label]),
      1,
      "invalid_request",
      /200 bytes/,
    );
  }
  await install.run(["stop"]);
  assert.deepEqual(
    (await install.json("token", "ls")).map(({ label }) => label),
    [null, ...labels],
  );
  assert.ok((await install.run(["token", "ls"])).stdout.includes(labels[0]));
});

test("promise 9: authority comes from the server", async (install) => {
  const server = await serve(install);
  await server.admin.ok("PUT", "/v1/environments/private", 'env.KEY = "value"');
  const [acme, rival] = [await server.as("--tenant", "acme"), await server.as("--tenant", "rival")];
  const c = await acme.conversation("c");
  await acme.exec(c, "echo acme >file");

  // The same id in another tenant is another machine, whatever the request claims.
  const claims = { headers: { "x-tenant": "acme", "carrel-tenant": "acme" } };
  await rival.conversation("c");
  assert.equal((await rival.ok("POST", `${c}/exec`, { command: "ls" }, claims)).stdout, "");
  assert.equal(await install.output("ls", "-c", "c"), "");
  assertError(
    await rival.call("POST", `${c}/exec`, { command: "ls", tenant: "acme" }),
    400,
    "invalid_request",
  );
  assertError(await rival.call("GET", `${c}?tenant=acme`), 400, "invalid_request");
  for (const environment of ["private", "absent"]) {
    assertError(
      await rival.call("PUT", "/v1/conversations/new", { environment }),
      403,
      "forbidden",
    );
  }

  // A session id carries nothing from the token that opened it.
  const initialize = {
    jsonrpc: "2.0",
    id: 1,
    method: "initialize",
    params: { protocolVersion: "2025-11-25" },
  };
  const headers = {
    "mcp-session-id": (await acme.call("POST", `${c}/mcp`, initialize)).headers.get(
      "mcp-session-id",
    ),
  };
  const read = {
    jsonrpc: "2.0",
    id: 2,
    method: "tools/call",
    params: { name: "read_file", arguments: { path: "file" } },
  };
  const narrow = await server.as("--tenant", "acme", "--grant", "lint_*");
  assertError(await rival.call("POST", `${c}/mcp`, read, { headers }), 404, "not_found");
  assert.match(
    (await narrow.ok("POST", `${c}/mcp`, read, { headers })).result.content[0].text,
    /^not_granted/,
  );
  assert.equal(
    (await acme.ok("POST", `${c}/mcp`, read, { headers })).result.content[0].text,
    "acme\n",
  );

  // Discovery needs no grant, and widens nothing.
  const mcp = await connectOverHttp(install, narrow, c);
  assert.deepEqual(Object.keys(await mcp.tools()), ["workspace_status", "workspace_tool"]);
  const status = (await mcp.call("workspace_status", { grants: ["*"], tenant: "rival" }))
    .structuredContent;
  assert.deepEqual(status.missing_tools[0], {
    name: "bash",
    reason: "this token lacks the grant 'shell'",
  });
  assert.equal((await mcp.bash("cat file")).error.code, "not_granted");

  // On the local socket, only a request that offers no token at all is the owner's.
  for (const [header, code] of [
    ["Accept: */*", "200"],
    [`Authorization: Bearer ${acme.token}`, "403"],
    ["Authorization: Bearer", "401"],
    [`Authorization: Token ${acme.token}`, "401"],
  ]) {
    const curl = `curl -so /dev/null -w '%{http_code}' -H '${header}' --unix-socket "$CARREL_HOME/daemon.sock" http://carrel/v1/tokens`;
    assert.equal((await install.host(curl)).stdout, code, header);
  }

  // The CLI's door has the same rules.
  const tied = await server.as("--tenant", "acme", "--conversation", "c");
  const file = install.write("own.toml", "");
  for (const [client, line, exit, code] of [
    [narrow, "exec -c c true", 125, "not_granted"],
    [narrow, "exec true", 125, "not_granted"],
    [narrow, "cp c:/workspace/file .", 1, "not_granted"],
    ...[
      "port c 0:80",
      "rm c",
      "reset c",
      "sleep c",
      "fork c d",
      "snapshot create c",
      "events c",
      "diff c",
      "discard c",
      "undo c",
    ].map((each) => [narrow, each, 1, "not_granted"]),
    [tied, "exec true", 125, "forbidden"],
    [tied, "exec -c other true", 125, "forbidden"],
    [tied, "fork c other", 1, "forbidden"],
    [acme, `exec -e ${file} true`, 125, "forbidden"],
    [acme, "exec -e private true", 125, "forbidden"],
    ...[
      "token create --admin",
      "token ls",
      `token revoke ${rival.id}`,
      `env apply ${file}`,
      "env rm private",
      "env check private",
      "image ls",
      "image commit c mine",
      "apply c",
      `image import ${file} mine`,
      "image rm any",
      "gc",
      "doctor",
      "stop",
    ].map((each) => [acme, each, 1, "forbidden"]),
  ]) {
    assertRefused(await install.run(line.split(" "), { env: client.env }), exit, code);
  }
  assert.equal(
    (await install.run(["exec", "-c", "c", "cat", "file"], { env: tied.env })).stdout,
    "acme\n",
  );
  assert.deepEqual(
    (await acme.ok("GET", "/v1/conversations")).conversations.map(({ id }) => id),
    ["c"],
  );
});

test("revoking a token ends all that it has open, and nobody else's", async (install) => {
  const server = await serve(install);
  const [client, other] = [await server.as(), await server.as()];
  const c = await client.conversation("c");
  await client.exec(c, "echo old >file; truncate -s 8G big");
  const sleepers = async () => (await other.exec(c, "pgrep -fc '^sleep 600'")).stdout;
  const kept = await terminal(other, c);

  const streamed = collect(await client.stream(c, "sleep 600"));
  const buffered = client.call("POST", `${c}/exec`, { command: "sleep 600" });
  const shell = await terminal(client, c, "?command=sleep+600");
  const cli = install.run(["exec", "-c", "c", "sleep", "600"], { env: client.env });
  const tool = assert.rejects((await connectOverHttp(install, client, c)).bash("sleep 600"));
  const followed = collect(
    eventsOf(
      await client.fetch("GET", `${c}/events`, undefined, {
        headers: { accept: "text/event-stream" },
      }),
    ),
  );
  const download = await client.fetch("GET", `${c}/files?path=big`);
  const upload = await dial(install, server.port);
  upload.socket.write(`${head(client, `PUT ${c}/files?path=file`, "Content-Length: 100")}new`);
  await until("all have started", async () => (await sleepers()) === "5\n");

  await server.admin.ok("DELETE", `/v1/tokens/${client.id}`);
  for (const events of [await streamed, await followed])
    assert.equal(events.at(-1).data.error.code, "unauthenticated");
  assertError(await buffered, 401, "unauthenticated", /revoked/);
  assert.equal((await shell.closed).at(-1).error.code, "unauthenticated");
  assertRefused(await cli, 125, "unauthenticated", /revoked/);
  await tool;
  await assert.rejects(download.body.pipeTo(new WritableStream()));
  assert.match(await upload.closed, /^HTTP\/1.1 401/);
  await until("their commands have ended", async () => (await sleepers()) === "0\n");
  kept.type("cat file\n");
  await kept.shows("old");
});

test("a token expires, in an open stream too, and only its hash is stored", async (install) => {
  let server = await serve(install);
  const c = await server.admin.conversation("c");
  await server.admin.exec(c, "true");
  const [lasting, revoked, brief] = [
    await server.as(),
    await server.as(),
    await server.as("--expires", "2s"),
  ];
  assert.match(
    (await collect(await brief.stream(c, "sleep 600"))).at(-1).data.error.message,
    /expired/,
  );
  await install.json("token", "revoke", revoked.token);
  assertRefused(
    await install.run(["token", "create", "--admin", "--grant", "x"]),
    2,
    "invalid_request",
    /narrowed/,
  );
  assertError(
    await server.admin.call("POST", "/v1/tokens", { grants: [] }),
    400,
    "invalid_request",
  );
  assert.match((await install.run(["token", "create"])).stdout, /^carrel_\w+\n$/);

  await install.json("stop");
  const secret = lasting.token.split("_").at(-1);
  assert.ok(
    !fs.readFileSync(`${install.home}/carrel.db`, "latin1").includes(secret) &&
      !server.log().includes(secret),
  );
  server = await serve(install);
  const statuses = () =>
    Promise.all(
      [lasting, revoked, brief].map(
        async ({ token }) => (await new Client(server.url, token).call("GET", c)).status,
      ),
    );
  assert.deepEqual(await statuses(), [200, 401, 401]);
  assert.equal((await install.json("gc")).tokens, 2);
  assert.deepEqual(await statuses(), [200, 401, 401]);
});

test("a tenant at its quota makes room among its own sandboxes, or runs nothing", async (install) => {
  const server = await serve(install, "--tenant-quota", "1", "--tenant-quota", "large=2");
  const [small, large] = [
    await server.as("--tenant", "small"),
    await server.as("--tenant", "large"),
  ];
  const states = async (client) =>
    (await client.ok("GET", "/v1/conversations")).conversations.map(({ state }) => state);
  for (const client of [large, small]) {
    for (const id of ["a", "b"]) await client.exec(await client.conversation(id), "true");
  }
  assert.deepEqual(
    [await states(small), await states(large)],
    [
      ["asleep", "running"],
      ["running", "running"],
    ],
  );
  assert.match(
    (await small.ok("GET", "/v1/conversations/a/notices")).notices[0].text,
    /place was needed/,
  );

  await (await small.stream("/v1/conversations/b", "echo up; sleep 600")).next();
  const refused = await small.call("POST", "/v1/conversations/a/exec", { command: "true" });
  assertError(refused, 503, "at_capacity", /tenant/);
  assert.deepEqual([refused.body.error.retryable, refused.headers.get("retry-after")], [true, "1"]);
  assertRefused(await install.run(["exec", "true"], { env: small.env }), 125, "at_capacity");
  assert.equal((await large.exec("/v1/conversations/a", "true")).generation, 1);
});
