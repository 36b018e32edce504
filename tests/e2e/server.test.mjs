import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";

import { WebSocket } from "ws";

import { activate, agent, steps } from "./support/agent.mjs";
import { newKey, versioned, writeBundle } from "./support/bundles.mjs";
import { assertRefused, ORDINARY, testAs, until } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { daemonPid } from "./support/processes.mjs";
import { assertError, collect, dial, head, serve, terminal } from "./support/server.mjs";

const test = (name, body) => testAs(ORDINARY, name, body);

const refuses = (server) =>
  until("it takes no new request", () =>
    server.admin.fetch("GET", "/healthz").then(
      () => false,
      () => true,
    ),
  );

test("oversized and malformed requests are refused at the limits", async (install) => {
  const server = await serve(install);
  const api = server.admin;
  const c = await api.conversation("c");
  const raw = async (text) => {
    const { socket, closed } = await dial(install, server.port);
    socket.write(text);
    return closed;
  };
  const padded = (size) => {
    const make = (padding) => head(api, `GET ${c}`, "Connection: close", `X: ${padding}`);
    return make("x".repeat(size - make("").length));
  };
  assert.match(await raw(padded(65536)), /^HTTP\/1.1 200/);
  assert.match(await raw(padded(65537)), /^HTTP\/1.1 413.*too_large.*64 KiB/s);

  const sized = (size) => `{"command":"wc -c","stdin":"${"x".repeat(size - 30)}"}`;
  assert.equal((await api.ok("POST", `${c}/exec`, sized(32 << 20))).stdout, `${(32 << 20) - 30}\n`);
  for (const body of [sized((32 << 20) + 1), new Blob([sized((32 << 20) + 1)]).stream()]) {
    assertError(await api.call("POST", `${c}/exec`, body), 413, "too_large", /32 MiB/);
  }
  const nested = (depth) => `{"env":${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}}`;
  assertError(await api.call("POST", `${c}/exec`, nested(128)), 400, "invalid_request");
  assertError(await api.call("POST", `${c}/exec`, nested(129)), 413, "too_large", /128/);
  assert.match(
    await raw(head(api, `POST ${c}/exec`, "Content-Length: 99999999999", "Expect: 100-continue")),
    /^HTTP\/1.1 413/,
  );

  const post = (...headers) => head(api, `POST ${c}/exec`, ...headers);
  for (const text of [
    "\x15\x03\x01",
    "GET /healthz\r\n\r\n",
    "GET /healthz HTTP/1.1\n\n",
    post("Bad header"),
    post("Content-Length: -1"),
    post("Content-Length: 1", "Content-Length: 2"),
    post("Content-Length: 1", "Transfer-Encoding: chunked"),
    post("Transfer-Encoding: gzip"),
    `${post("Transfer-Encoding: chunked")}zz\r\n`,
  ]) {
    assert.match(await raw(text), /^HTTP\/1.1 400.*invalid_request/s, JSON.stringify(text));
  }
  // A body that was not read is never taken for the next request.
  const inner = head(api, `DELETE ${c}`);
  const refused = await raw(head(api, "POST /v1/none", `Content-Length: ${inner.length}`) + inner);
  assert.deepEqual(refused.match(/HTTP\/1.1 \d+/g), ["HTTP/1.1 404"]);
  assert.equal(
    (await raw(`${head(api, `GET ${c}`)}\r\n${padded(1000)}`)).match(/HTTP\/1.1 200/g).length,
    2,
  );
});

test("a tunnel that only sends is closed, and an urgent byte stalls no upload", async (install) => {
  const server = await serve(install);
  const api = server.admin;
  const tunnel = new WebSocket(`${server.url}/v1/cli`, { headers: api.headers }).on(
    "error",
    () => {},
  );
  const [greeting] = await once(tunnel, "message");
  tunnel.pause();
  tunnel.send(greeting);
  const ping = 10;
  const pings = Buffer.alloc(12 << 16, Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, ping, 0, 0, 0]));
  // The answers must be more than the kernel buffers, which may be 36 MiB.
  for (let sent = 0; sent < 100; sent++) tunnel.send(pings);
  await until(
    "all is sent",
    () => tunnel.bufferedAmount === 0 || tunnel.readyState !== tunnel.OPEN,
  );
  tunnel.resume();
  await until("it is closed", () => tunnel.readyState === tunnel.CLOSED);

  const c = await api.conversation("c");
  install.write("head", head(api, `PUT ${c}/files?path=file`, `Content-Length: ${4 << 20}`));
  const script = `import socket
s = socket.create_connection(("127.0.0.1", ${server.port}))
s.sendall(open("head", "rb").read() + bytes(1 << 20)); s.send(b"!", socket.MSG_OOB); s.sendall(bytes(3 << 20))
print(s.recv(15).decode())`;
  assert.equal((await install.host(`python3 -c '${script}'`)).stdout, "HTTP/1.1 200 OK\n");
});

test("slow callers are cut off, and delay nobody", async (install) => {
  const server = await serve(install);
  const api = server.admin;
  const c = await api.conversation("c");
  await api.exec(c, "truncate -s 1G big");
  const stalled = [];
  for (const text of [
    `${head(api, `POST ${c}/exec`, "Content-Length: 9")}{`,
    head(api, `GET ${c}/files?path=big`),
    `${head(api, `POST ${c}/exec`, "Accept: text/event-stream", "Content-Length: 17")}{"command":"yes"}`,
  ]) {
    stalled.push(await dial(install, server.port));
    stalled.at(-1).socket.pause().write(text);
  }
  const silent = await Promise.all(Array.from({ length: 200 }, () => dial(install, server.port)));
  const dripping = await dial(install, server.port);
  dripping.socket.write("GET /healthz HTTP/1.1\r\nX: ");
  const drip = setInterval(() => dripping.socket.write("x"), 200);
  install.cleanUps.push(() => clearInterval(drip));

  assert.equal((await api.exec(c, "echo served")).stdout, "served\n");
  assert.ok([...silent, dripping].every(({ socket }) => !socket.destroyed));
  assert.match(await dripping.closed, /^HTTP\/1.1 408.*too_slow/s);
  for (const { closed } of silent) assert.equal(await closed, "");
  for (const { socket } of stalled) socket.destroy();
});

test("a stop lets requests finish, tells those that do not, and keeps the notices", async (install) => {
  let server = await serve(install, "--grace", "1h");
  const c = await server.admin.conversation("c");
  const shell = await terminal(server.admin, c);
  const idle = install.start(["mcp", "-c", "c"], { env: server.admin.env });
  idle.child.stdin.write('{"jsonrpc":"2.0","id":1,"method":"ping"}\n');
  await idle.printed("result");
  const running = install.start([
    "exec",
    "-c",
    "c",
    "--",
    "sh",
    "-c",
    "echo up; read line; touch go",
  ]);
  await running.printed("up");
  const finishing = await server.admin.stream(
    c,
    "until [ -e go ]; do sleep 0.05; done; echo finished",
  );
  server.child.kill("SIGTERM");
  await refuses(server);
  assert.equal((await install.json("status")).running, true);
  running.child.stdin.end("\n");
  assert.deepEqual(
    (await collect(finishing)).map(({ data }) => data.data ?? data.exit_code),
    ["finished\n", 0],
  );
  assert.equal((await shell.closed).at(-1).error.code, "sandbox_lost");
  assert.equal((await server.ended).status, 0);

  for (const [grace, signals] of [
    ["100ms", 1],
    ["1h", 2],
  ]) {
    server = await serve(install, "--grace", grace);
    assert.match(
      (await server.admin.ok("GET", `${c}/notices`)).notices[0].text,
      /daemon was stopped/,
    );
    const endless = await server.admin.stream(c, "sleep 600");
    server.child.kill("SIGTERM");
    await refuses(server);
    if (signals === 2) server.child.kill("SIGINT");
    assert.equal((await collect(endless)).at(-1).data.error.code, "sandbox_lost");
    assert.equal((await server.ended).status, 0);
  }
});

test("metrics and logs count the work, and text stays text in them", async (install) => {
  const server = await serve(install, "--log-format", "json");
  const id = 'a"} \\ b';
  await server.admin.exec(await server.admin.conversation(id), "true");
  await server.admin.call("GET", "/v1/conversations/x%0Ay");
  const metrics = await (await server.as("--grant", "none")).ok("GET", "/metrics");
  for (const line of [
    "carrel_sandboxes 1",
    'carrel_events_total{type="command"} 1',
    'carrel_http_requests_total{route="exec",status="200"} 1',
    'carrel_sandbox_start_seconds_bucket{files="blank",le="+Inf"} 1',
  ]) {
    assert.ok(metrics.split("\n").includes(line), line);
  }
  for (const line of metrics.trim().split("\n"))
    assert.match(line, /^(# (HELP|TYPE) \w+ .+|\w+({(\w+="[\w.+]+",?)+})? [\d.e-]+)$/);
  const local = await install.host(
    `curl -sS --unix-socket "$CARREL_HOME/daemon.sock" http://carrel/v1/conversations`,
  );
  assert.equal(JSON.parse(local.stdout).conversations[0].id, id);

  await install.json("stop");
  await server.ended;
  const requests = server
    .log()
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))
    .filter(({ message }) => message === "request");
  assert.deepEqual(
    requests.map(({ route, status, conversation, by }) => [route, status, conversation, by]),
    [
      ["putConversation", 201, id, server.admin.id],
      ["exec", 200, id, server.admin.id],
      ["getConversation", 400, "x\ny", server.admin.id],
      ["listConversations", 200, undefined, "owner"],
    ],
  );
});

test("TLS is served and verified, and a bad setting spares the running daemon", async (install) => {
  for (const name of ["own", "other"]) {
    await install.host(
      `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -addext subjectAltName=IP:127.0.0.1 -keyout ${name}.key -out ${name}.pem`,
    );
  }
  await install.output("true");
  const before = await daemonPid(install);
  assertRefused(
    await install.run([
      "serve",
      "--listen",
      ":0",
      "--tls-cert",
      "own.pem",
      "--tls-key",
      "other.key",
    ]),
    1,
    "invalid_request",
    /key/,
  );
  assert.equal(await daemonPid(install), before);

  const server = await serve(install, "--tls-cert", "own.pem", "--tls-key", "own.key");
  const env = { ...server.admin.env, SSL_CERT_FILE: install.path("own.pem") };
  const input = randomBytes(4 << 20);
  assert.ok(
    (await install.run(["exec", "-c", "c", "tee", "file"], { env, input })).bytes.equals(input),
  );
  const curl = `curl -fsS --cacert own.pem -H 'Authorization: Bearer ${server.admin.token}' ${server.url}/v1/conversations/c/files?path`;
  assert.ok(
    (
      await install.host(`${curl}=file -o down && ${curl}=up -T down -o /dev/null && ${curl}=up`)
    ).bytes.equals(input),
  );
  for (const wrong of [
    { SSL_CERT_FILE: install.path("other.pem") },
    { CARREL_URL: `https://localhost:${server.port}` },
    { CARREL_URL: `http://127.0.0.1:${server.port}` },
  ]) {
    assertRefused(
      await install.run(["ls"], { env: { ...env, ...wrong } }),
      1,
      "daemon_unavailable",
      /TLS|https/,
    );
  }
  const second = await install.run(["serve", "--listen", `127.0.0.1:${server.port}`], {
    env: { CARREL_HOME: install.path("second") },
  });
  assertRefused(second, 1, "invalid_request", /in use/);
});

test("every command works through CARREL_URL, and none starts a local daemon", async (install) => {
  const server = await serve(install);
  const own = { ...install.env };
  install.cleanUps.push(() => (install.env = own));
  install.env = { ...own, ...server.admin.env, CARREL_HOME: install.path("unused") };
  const bytes = randomBytes(3 << 20);
  await install.host("mkdir -p project tree/bin; tar -C tree -cf root.tar .");
  install.write("tree/big", bytes);
  const file = install.write("env.toml", `name = "e"\nenv.A = "set"\n${agent(install)}`);

  const piped = await install.run(
    ["exec", "-c", "c", "-e", file, "--", "sh", "-c", "cat; echo $A >&2; exit 3"],
    { input: bytes },
  );
  assert.deepEqual([piped.status, piped.bytes.equals(bytes), piped.stderr], [3, true, "set\n"]);
  assert.equal((await install.run(["shell", "-c", "c"], { input: "exit 4" })).status, 4);
  assert.equal((await (await connect(install, ["-c", "c"])).bash("echo $A")).stdout, "set\n");
  assert.equal((await install.run(["secret", "set", "s"], { input: "a long value" })).status, 0);
  for (const answer of ["approve", "deny"])
    assertRefused(await install.run([answer, "absent"]), 1, "not_found", /no request/);
  assert.equal((await activate(install, [], { prompt: steps(["stop", "refusal"]) })).status, 2);
  const job = (await install.run(["exec", "-c", "c", "-d", "--", "echo", "logged"])).stdout.trim();
  assert.equal((await install.run(["logs", "c", job, "-f"])).stdout, "logged\n");
  assertRefused(
    await install.bash("true", "--project", "project"),
    125,
    "invalid_request",
    /server/,
  );
  const lines = [
    "jobs c",
    `kill c ${job}`,
    "allow c app.test",
    `run -c c --mount ${install.path("project")}:/project:review ${steps()}`,
    "undo c",
    "cp root.tar c:/project/kept",
    "cp root.tar c:/project/dropped",
    "diff c",
    "discard c dropped",
    "apply c",
    "turns c",
    "cancel c",
    "harness ls",
    "secret ls",
    "secret rm s",
    "approvals",
    "denials c",
    "connections c",
    "cp tree c:/workspace",
    "cp c:/workspace/tree back",
    "ls",
    "show c",
    "notices c",
    "events c",
    "snapshot create c s",
    "snapshot ls c",
    "snapshot restore c s",
    "snapshot rm c s",
    "fork c copy",
    "sleep c",
    "image commit c made",
    "image import root.tar base",
    "image ls",
    "image rm made",
    "reset c",
    "rm c copy",
    `env check ${file}`,
    `env apply ${file}`,
    "env ls",
    "env rm e",
    "token create",
    "token ls",
    "e2b env",
    `token revoke ${(await server.as()).id}`,
    `bundle push ${writeBundle(install, versioned("app", "one"))}`,
    `bundle sign app --key ${install.write("key.pem", newKey().pem)}`,
    "bundle export app store",
    "bundle ls",
    "bundle rm app",
    "tools",
    "tools call workspace_status",
    "gc",
    "df",
    "prune --idle 30d",
    "doctor",
    "console",
    "nodes",
    "status",
    "stop",
  ];
  for (const line of lines) await install.json(...line.split(" "));
  assert.ok(fs.readFileSync(install.path("back/big")).equals(bytes));
  assert.deepEqual(fs.readdirSync(install.path("project")), ["kept"]);
  assert.equal((await server.ended).status, 0);
  assertRefused(await install.bash("true"), 125, "daemon_unavailable");
  assert.equal(fs.existsSync(install.path("unused")), false);

  // Most of the rest ran above, and the others have tests of their own.
  const names = (await install.run(["help"])).stdout.match(/(?<=^ {2})(?!carrel )\w+( \w+)?/gm);
  assert.deepEqual(names.filter((name) => !lines.some((line) => line.startsWith(name))).sort(), [
    "activate",
    "agent",
    "approve",
    "attach",
    "backup",
    "deny",
    "drain",
    "exec",
    "harness install",
    "harness rm",
    "image build",
    "image export",
    "image pull",
    "interpreter install",
    "logs",
    "mcp",
    "migrate",
    "port",
    "restore",
    "secret set",
    "serve",
    "shell",
  ]);
});

test("plain HTTP beyond loopback is refused unless it is asked for", async (install) => {
  // This address is for documentation, so no machine has it and nothing ever listens.
  const flags = ["serve", "--listen", "192.0.2.1:0"];
  assertRefused(await install.run(flags), 2, "invalid_request", /plain text.*--insecure/s);
  assert.match(
    (await install.run([...flags, "--insecure"])).stderr,
    /Cannot assign requested address/,
  );
});
