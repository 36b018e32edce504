import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { promisify } from "node:util";

import Ajv from "ajv/dist/2020.js";
import { WebSocket } from "ws";

import { agent, CONNECT, connecting, steps } from "./support/agent.mjs";
import { entriesOf, newKey, push, versioned } from "./support/bundles.mjs";
import { tar } from "./support/images.mjs";
import {
  asEachUser,
  asOrdinaryUser,
  cannotRun,
  ORDINARY,
  SELF,
  testAs,
  until,
} from "./support/install.mjs";
import { CLIENTS, connectOverHttp } from "./support/mcp.mjs";
import { peakKibibytes } from "./support/processes.mjs";
import { assertError, collect, dial, eventsOf, head, serve, terminal } from "./support/server.mjs";

/** Adds `{ api, c, server }`: an admin's client, and the path of its conversation. */
const withServer = (body) => async (install) => {
  const server = await serve(install);
  await body({ install, server, api: server.admin, c: await server.admin.conversation("c") });
};
const textOf = (events, type) =>
  events
    .filter(({ event }) => event === type)
    .map(({ data }) => data.data)
    .join("");
const md5 = (bytes) => createHash("md5").update(bytes).digest("hex");

const WEB_SERVER = `
import http.server, json
class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Yes\\r\\nUpgrade: websocket\\r\\n\\r\\n")
            return self.wfile.write(self.rfile.readline().upper())
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.send_response(302 if self.path == "/moved" else 200)
        self.send_header("Location", "/there")
        self.send_header("Set-Cookie", "session=stolen")
        self.end_headers()
        if self.path == "/endless": return self.rfile.read()
        self.wfile.write(json.dumps([self.command, self.path, len(body), dict(self.headers)]).encode())
    do_GET = do_POST = answer
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
open("ready", "w")
server.serve_forever()
`;

asOrdinaryUser("HTTP", (declare) => {
  const test = (name, body) => declare(name, withServer(body));

  test("runs commands, with every argument", async ({ api, c }) => {
    const result = await api.exec(c, "cat; pwd; id -un; echo $A >&2; exit 3", {
      stdin: "é\n",
      cwd: "/tmp",
      user: "root",
      env: { A: "$b c" },
    });
    assert.deepEqual(
      [result.exit_code, result.stdout, result.stderr, result.generation],
      [3, "é\n/tmp\nroot\n", "$b c\n", 1],
    );
    assert.equal(
      (await api.ok("POST", `${c}/exec`, { argv: ["printf", "%s|", "$HOME", "a b"] })).stdout,
      "$HOME|a b|",
    );
    assert.equal((await api.exec(c, "cat")).exit_code, 0);
    const missing = await api.ok("POST", `${c}/exec`, { argv: ["nothing"] });
    assert.deepEqual([missing.exit_code, /cannot run 'nothing'/.test(missing.stderr)], [127, true]);
    const late = await api.exec(c, "echo up; sleep 600", { timeout_ms: 500 });
    assert.deepEqual([late.exit_code, late.timed_out, late.stdout], [124, true, "up\n"]);

    const bytes = randomBytes(3 << 20);
    const exact = await api.exec(c, "cat", { stdin: bytes.toString("base64"), encoding: "base64" });
    assert.deepEqual(
      [exact.truncated, md5(Buffer.from(exact.stdout, "base64"))],
      [true, md5(bytes.subarray(0, 1 << 20))],
    );
    for (const body of [
      {},
      { command: "a", argv: ["b"] },
      { argv: [] },
      { argv: "ls" },
      { command: "a\0" },
      { command: "a", timeout: 1 },
      { command: "a", cwd: "/none" },
      { command: "a", env: { "A=B": "c" } },
      { command: "a", user: "bob" },
      { command: "a", timeout_ms: 0 },
      { command: "a", encoding: "hex" },
      { command: "a", encoding: "base64", stdin: "a!" },
      "{",
      "[]",
    ]) {
      assertError(await api.call("POST", `${c}/exec`, body), 400, "invalid_request");
    }
  });

  test("streams output as it comes, whole characters at a time, and ends a command whose caller has gone", async ({
    api,
    c,
  }) => {
    const events = await api.stream(
      c,
      String.raw`printf 'a\342\202'; until [ -e go ]; do :; done; printf '\254 \377 \n\nevent: result\342'; echo e >&2`,
    );
    assert.deepEqual((await events.next()).value.data, { type: "stdout", data: "a" });
    await api.exec(c, "touch go");
    const rest = await collect(events);
    assert.deepEqual(
      [textOf(rest, "stdout"), textOf(rest, "stderr")],
      ["€ \uFFFD \n\nevent: result\uFFFD", "e\n"],
    );
    assert.deepEqual([rest.at(-1).event, rest.at(-1).data.exit_code], ["result", 0]);
    assert.equal(
      textOf(await collect(await api.stream(c, "yes | head -c 3M")), "stdout").length,
      3 << 20,
    );

    const leaving = new AbortController();
    const sleepers = async (count) =>
      (await api.exec(c, "pgrep -xc sleep")).stdout === `${count}\n`;
    const left = await api.stream(
      c,
      "setsid sleep 600 & sleep 600",
      {},
      { signal: leaving.signal },
    );
    // fetch drops the connection of a response that is collected unread.
    const streamed = assert.rejects(collect(left));
    const buffered = assert.rejects(
      api.call("POST", `${c}/exec`, { command: "sleep 600" }, { signal: leaving.signal }),
    );
    await until("they run", () => sleepers(3));
    leaving.abort();
    await Promise.all([streamed, buffered]);
    await until("they have ended", () => sleepers(0));

    const cut = await api.stream(c, "sleep 600");
    await api.ok("POST", `${c}/sleep`);
    assert.equal((await collect(cut)).at(-1).data.error.code, "sandbox_lost");
  });

  for (const passing of ["1", "0"]) {
    declare(
      `moves files of any size and name, with CARREL_PASS_DESCRIPTORS=${passing}`,
      async (install) => {
        install.env.CARREL_PASS_DESCRIPTORS = passing;
        const server = await serve(install);
        const api = server.admin;
        const c = await api.conversation("c");
        const file = (path) => `${c}/files?${new URLSearchParams({ path })}`;
        for (const size of [0, 1, 65536, 65537, (5 << 20) + 1]) {
          const bytes = randomBytes(size);
          const path = `/workspace/new dir/é+&%\n${size}`;
          for (const body of [bytes, new Blob([bytes]).stream()]) {
            assert.deepEqual(await api.ok("PUT", file(path), body), { path, size });
            assert.equal(md5((await api.call("GET", file(path))).bytes), md5(bytes));
          }
        }
        assert.match(await api.ok("GET", file("/proc/self/status")), /^Uid:\t1000/m);
        await api.exec(c, "echo old >file; ln file other; mkfifo pipe; truncate -s 256M big");
        await api.ok("PUT", file("other"), "new");
        assert.equal(await api.ok("GET", file("file")), "new");

        for (const framing of ["Content-Length: 9000000", "Transfer-Encoding: chunked"]) {
          const { socket } = await dial(install, server.port);
          const drafts = async () => (await api.exec(c, "ls -A . /tmp | grep -c carrel-")).stdout;
          const ofType = async (type) =>
            (await install.json("events", "c")).filter((each) => each.type === type).length;
          const [begun, ended] = [await ofType("file"), await ofType("exit")];
          socket.write(`${head(api, `PUT ${file("new dir/../big")}`, framing)}3\r\nabc\r\n`);
          await until("the upload has begun", async () => (await ofType("file")) > begun);
          socket.destroy();
          await until("it has ended", async () => (await ofType("exit")) > ended);
          await until("it is cleared away", async () => (await drafts()) === "0\n");
        }
        const before = peakKibibytes(server.child.pid);
        const download = await api.fetch("GET", file("big"));
        assert.equal((await api.ok("PUT", file("copy"), download.body)).size, 256 << 20);
        // The address sanitizer holds on to what is freed.
        if (!fs.readFileSync(`/proc/${server.child.pid}/maps`, "utf8").includes("libasan"))
          assert.ok(peakKibibytes(server.child.pid) - before < 16384);

        assertError(await api.call("GET", file("none")), 404, "not_found");
        for (const path of ["new dir", "pipe", "", "a\0"])
          assertError(await api.call("GET", file(path)), 400, "invalid_request");
        assertError(
          await api.call("PUT", file("new dir"), Buffer.alloc(8 << 20)),
          400,
          "invalid_request",
          /folder/,
        );
        assertError(await api.call("DELETE", file("new dir")), 400, "invalid_request", /recursive/);
        assertError(
          await api.call("DELETE", `${file("/")}&recursive=true`),
          400,
          "invalid_request",
        );
        await api.ok("DELETE", `${file("new dir")}&recursive=true`);
        await api.ok("DELETE", file("copy"));
        assertError(await api.call("DELETE", file("copy")), 404, "not_found");
        assert.equal((await api.exec(c, "ls -A")).stdout, "big\nfile\nother\npipe\n");
      },
    );
  }

  test("opens a terminal, which keeps its sandbox awake", async ({ api }) => {
    await api.ok("PUT", "/v1/environments/brief", { lifetime: { sleep_after: "50ms" } });
    const c = await api.conversation("t", { environment: "brief" });
    const shell = await terminal(api, c, "?rows=30&columns=100", ["carrel", `bearer.${api.token}`]);
    assert.equal(shell.socket.protocol, "carrel");
    shell.type("sleep 0.3; stty size\n");
    await shell.shows("30 100");
    shell.socket.send(JSON.stringify({ type: "resize", rows: 40, columns: 120 }));
    shell.socket.send("ls");
    shell.socket.send(JSON.stringify({ type: "input", data: "stty size; exit 7\n" }));
    await shell.shows("40 120");
    assert.deepEqual(
      (await shell.closed).map((message) => message.error?.code ?? message.exit_code),
      ["invalid_request", 7],
    );

    const left = await terminal(api, c, "?command=echo+up;sleep+600");
    await left.shows("up");
    left.socket.close();
    await until("it sleeps", async () => (await api.ok("GET", c)).state === "asleep");
    assertError(await api.call("GET", `${c}/terminal`), 400, "invalid_request", /WebSocket/);
    await assert.rejects(once(new WebSocket(`${api.url}${c}/terminal`), "open"), /401/);
  });

  test("previews a port without credentials or a shared origin, and forwards one", async ({
    install,
    server,
    api,
    c,
  }) => {
    assertError(await api.call("GET", `${c}/ports/8000`), 502, "port_closed");
    assertError(await api.call("GET", `${c}/ports/65536`), 400, "invalid_request");
    await api.exec(c, `python3 -c '${WEB_SERVER}' 2>/dev/null & until [ -e ready ]; do :; done`);
    const reply = await api.call("POST", `${c}/ports/8000/a%2Fb/?q=1`, Buffer.alloc(3 << 20), {
      headers: { cookie: "console=1", "x-own": "kept" },
    });
    const [method, path, size, seen] = JSON.parse(reply.body);
    assert.deepEqual(
      [method, path, size, seen["x-own"], seen.host],
      ["POST", "/a%2Fb/?q=1", 3 << 20, "kept", "localhost:8000"],
    );
    assert.doesNotMatch(reply.body, /carrel_|console=/);
    assert.equal(reply.headers.get("set-cookie"), null);
    assert.match(reply.headers.get("content-security-policy"), /^sandbox (?!.*same-origin)/);
    assert.equal(
      (await api.call("GET", `${c}/ports/8000/moved`)).headers.get("location"),
      `${c}/ports/8000/there`,
    );
    assert.equal(JSON.parse(await api.ok("GET", `${c}/ports/8000?q`))[1], "/?q");

    const upgraded = await dial(install, server.port);
    upgraded.socket.write(
      head(api, `GET ${c}/ports/8000/`, "Connection: Upgrade", "Upgrade: websocket"),
    );
    await upgraded.received("\r\n\r\n");
    upgraded.socket.write("both ways\n");
    assert.match(await upgraded.closed, /^HTTP\/1.1 101.*\r\n\r\nBOTH WAYS\n$/s);

    for (const env of [{}, api.env]) {
      const forward = install.start(["port", "c", "0:8000"], { env });
      const [line] = await once(forward.child.stdout, "data");
      const url = `http://${String(line).match(/^listening on (127.0.0.1:\d+)\n$/)[1]}`;
      const replies = await Promise.all(
        [1, 2, 3].map((n) => fetch(`${url}/${n}`, { method: "POST", body: Buffer.alloc(n << 20) })),
      );
      for (const [i, each] of replies.entries())
        assert.deepEqual((await each.json()).slice(1, 3), [`/${i + 1}`, (i + 1) << 20]);
      if (SELF.uid === 0) {
        const stranger = { uid: 61999, gid: 61999 };
        await assert.rejects(promisify(execFile)("curl", ["-s", url], stranger));
      }
      forward.child.kill("SIGINT");
      const { status, stderr } = await forward.ended;
      assert.equal(status, 130);
      if (SELF.uid === 0) assert.match(stderr, /refused a connection from the user 61999/);
    }

    const cut = await dial(install, server.port);
    cut.socket.write(head(api, `GET ${c}/ports/8000/endless`));
    await cut.received("\r\n\r\n");
    const [[error]] = await Promise.all([once(cut.socket, "error"), api.ok("POST", `${c}/sleep`)]);
    assert.equal(error.code, "ECONNRESET");
  });
});

const test = (name, body) => testAs(ORDINARY, name, withServer(body));

test("a path that no file can have is the caller's mistake", async ({ api, c }) => {
  await api.exec(c, "ln -s loop loop");
  await api.ok("PUT", `${c}/files?path=${"n".repeat(255)}`, "fits");
  for (const [path, hint] of [
    ["n".repeat(256), /255 bytes/],
    ["loop/file", /symbolic links/],
  ]) {
    for (const [method, body] of [["PUT", "x"], ["GET"], ["DELETE"]])
      assertError(
        await api.call(method, `${c}/files?path=${path}`, body),
        400,
        "invalid_request",
        hint,
      );
    assertError(
      await api.call("POST", `${c}/exec`, { command: "true", cwd: path }),
      400,
      "invalid_request",
    );
  }
});

test("a script may be longer than an argument, and has its input and its user", async ({
  api,
  c,
}) => {
  const command = `# ${"x".repeat(1 << 20)}\ncat; id -un; ls /tmp; exit 3`;
  for (const user of ["user", "root"]) {
    const result = await api.ok("POST", `${c}/exec`, {
      command,
      user,
      stdin: "input\n",
      env: { PATH: "/bin" },
    });
    assert.deepEqual([result.stdout, result.exit_code], [`input\n${user}\n`, 3]);
  }
  const argv = ["echo", command];
  assertError(await api.call("POST", `${c}/exec`, { argv }), 413, "too_large", /128 KiB/);
});

// It sends more than the other side will take unread, so its closed socket stays as it is.
const SEND_AND_CLOSE = `import socket, sys
client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
client.sendall(sys.argv[2].encode() * 300_000)
client.close()`;
const COUNT_BYTES = `import socket
listener = socket.create_server(("127.0.0.1", 8000))
print("listening")
while data := listener.accept()[0].makefile().read(): print(data[0], len(data))`;

asEachUser("carrel port", (testAsEach) => {
  testAsEach(
    "serves a client of its own user that has sent and closed, and no other user's",
    async (install, t) => {
      await install.output(
        `python3 -uc '${COUNT_BYTES}' >log 2>&1 & until [ -s log ]; do :; done`,
        "-c",
        "c",
      );
      const forward = install.start(["port", "c", "0:8000"]);
      const [port] = /\d+$/m.exec(await once(forward.child.stdout, "data"));
      const send = (letter, { uid, gid }) =>
        promisify(execFile)("/usr/bin/python3", ["-c", SEND_AND_CLOSE, port, letter], {
          uid,
          gid,
          cwd: "/",
        });
      forward.child.kill("SIGSTOP");
      await send("s", SELF.uid === 0 ? { uid: 61999, gid: 61999 } : SELF);
      const closed = new RegExp(
        `:${Number(port).toString(16).padStart(4, "0")} 04 (?:\\S+ +){3}(\\d+)`,
        "i",
      );
      const [, owner] = closed.exec(fs.readFileSync("/proc/net/tcp", "utf8"));
      if (owner === "0") return cannotRun(t, "this kernel forgets who owned a closed socket");
      await send("o", install.user);
      forward.child.kill("SIGCONT");
      const log = await until("it has arrived", async () => {
        const text = await install.output("cat log", "-c", "c");
        return text.includes("o 300000") && text;
      });
      forward.child.kill("SIGINT");
      if (SELF.uid !== 0) return;
      assert.equal(log, "listening\no 300000\n");
      assert.match((await forward.ended).stderr, /refused a connection from the user 61999/);
    },
  );
});

test("a conversation is made by PUT, idempotently and without a sandbox, and listed in pages", async ({
  install,
  api,
}) => {
  const ids = ["a/b", "c", "q?x=1#y", "ü 100%"];
  assertError(
    await api.call("POST", "/v1/conversations/a%2Fb/exec", { command: "true" }),
    404,
    "not_found",
    /PUT/,
  );
  for (const status of [201, 200])
    assert.equal((await api.call("PUT", "/v1/conversations/a%2Fb")).status, status);
  for (const id of ids)
    assert.equal((await api.ok("GET", await api.conversation(id))).state, "empty");
  assert.equal((await install.json("status")).sandboxes, 0);
  const first = await api.ok("GET", "/v1/conversations?limit=2");
  await api.ok("DELETE", "/v1/conversations/c");
  const second = await api.ok("GET", `/v1/conversations?limit=2&cursor=${first.next_cursor}`);
  assert.deepEqual(
    [[...first.conversations, ...second.conversations].map(({ id }) => id), second.next_cursor],
    [ids, null],
  );
  for (const path of [
    "?limit=0",
    "?limit=x",
    "?cursor=z",
    "/%zz",
    "/%00",
    "/%FF",
    `/${"x".repeat(201)}`,
  ]) {
    assertError(await api.call("GET", `/v1/conversations${path}`), 400, "invalid_request");
  }
  const wrong = await api.call("PATCH", "/v1/conversations/x");
  assert.deepEqual([wrong.status, wrong.headers.get("allow")], [405, "PUT, DELETE, GET"]);
});

test("environments are stored from TOML or JSON, checked first, and kept while in use", async ({
  install,
  api,
  c,
}) => {
  const path = "/v1/environments/support";
  const odd = 'a"\\\n\x7f😀';
  const stored = await api.ok("PUT", path, {
    env: { "A.b": odd },
    lifetime: { sleep_after: "1h" },
    image: null,
  });
  assert.deepEqual(
    [stored.revision, stored.env, stored.lifetime.sleep_after_ms],
    [1, { "A.b": odd }, 3600000],
  );
  const mine = await api.conversation("mine", { environment: "support" });
  for (const revision of [2, 2])
    assert.equal((await api.ok("PUT", path, 'env.A = "new"')).revision, revision);
  assert.equal((await api.exec(mine, "echo $A")).stdout, "new\n");
  assertError(
    await api.call("PUT", path, "\n[limits]\nmemroy = 1"),
    400,
    "invalid_environment",
    /support.toml:3.*\n.*limits.memory/,
  );
  assertError(
    await api.call("PUT", path, { limits: { memroy: 1 } }),
    400,
    "invalid_environment",
    /^unknown key/,
  );
  assertError(
    await api.call("PUT", path, 'name = "other"'),
    400,
    "invalid_environment",
    /stored under/,
  );
  assertError(await api.call("PUT", path, 'image = "none"'), 409, "image_unavailable");
  assertError(await api.call("PUT", path, "#".repeat((1 << 20) + 1)), 413, "too_large", /1 MiB/);
  assertError(await api.call("PUT", c, { environment: "support" }), 409, "environment_mismatch");
  assertError(
    await api.call("PUT", "/v1/conversations/new", { environment: "none" }),
    400,
    "invalid_environment",
  );
  assert.equal((await api.ok("GET", path)).source, 'env.A = "new"');

  for (const step of ["sleep", "reset"]) {
    assertError(await api.call("DELETE", path), 409, "conflict", /in use/);
    await api.ok("POST", `${mine}/${step}`);
  }
  await api.ok("DELETE", mine);
  await api.ok("DELETE", path);
  assertError(await api.call("GET", path), 404, "not_found");

  const file = install.write("all.toml", 'env.A = "for all"');
  assert.match((await install.run(["env", "check", file])).stdout, /^variables +A$/m);
  assert.deepEqual(
    (await install.json("env", "ls")).map(({ name }) => name),
    ["default"],
  );
  assert.equal(
    (await install.run(["env", "apply", file, "--name", "default"])).stdout,
    "default\n",
  );
  assert.equal((await api.exec(c, "echo $A")).stdout, "for all\n");
  await install.json("env", "rm", "default");
  assert.equal((await api.exec(c, "echo $A")).stdout, "\n");
});

test("events say who did what, in pages and as a stream that resumes", async ({
  install,
  api,
  c,
}) => {
  await api.exec(c, "exit 3", { env: { KEY: "not-for-the-trail" } });
  await install.run(["cp", install.write("file", ""), "c:/tmp/"]);
  await api.ok("POST", `${c}/reset`);
  const events = await install.json("events", "c");
  assert.deepEqual(
    events.map(({ seq, type, by }) => [seq, type, by]),
    [
      [1, "created", api.id],
      [2, "started", api.id],
      [3, "command", api.id],
      [4, "exit", undefined],
      [5, "file", "owner"],
      [6, "exit", undefined],
      [7, "reset", api.id],
      [8, "notice", undefined],
    ],
  );
  assert.deepEqual(
    [events[2].command, events[3].exit_code, events[3].call],
    ["exit 3", 3, events[2].call],
  );
  assert.doesNotMatch(JSON.stringify(events), /not-for-the-trail/);
  const first = await api.ok("GET", `${c}/events?limit=4`);
  assert.deepEqual(
    [...first.events, ...(await api.ok("GET", `${c}/events?cursor=${first.next_cursor}`)).events],
    events,
  );

  const live = eventsOf(
    await api.fetch("GET", `${c}/events`, undefined, {
      headers: { accept: "text/event-stream", "last-event-id": "7" },
    }),
  );
  assert.deepEqual((await live.next()).value, { id: "8", event: "notice", data: events[7] });
  await api.exec(c, "true");
  assert.equal((await live.next()).value.event, "started");
  await api.ok("DELETE", c);
  assert.equal((await collect(live)).at(-1).data.error.code, "not_found");
  assert.equal((await api.ok("GET", `${await api.conversation("c")}/events`)).events.length, 1);
});

test("MCP works with each client, in each era", async ({ install, api, c }) => {
  for (const kind of Object.keys(CLIENTS)) {
    const mcp = await connectOverHttp(install, api, c, kind);
    assert.match((await mcp.tools()).bash.description, /Files persist/, kind);
    await mcp.bash("cd /tmp");
    await mcp.call("write_file", { path: "ü", content: kind });
    assert.equal((await mcp.bash("pwd; cat ü")).stdout, `/tmp\n${kind}`);
    assert.equal(await api.ok("GET", `${c}/files?path=/tmp/ü`), kind);
  }
  const mcp = await connectOverHttp(install, api, c, "the stateless era");
  const onprogress = () => api.exec(c, "touch /tmp/go");
  assert.equal(
    (
      await mcp.call(
        "bash",
        { command: "until [ -e go ]; do sleep 0.05; done; echo done" },
        { onprogress },
      )
    ).text,
    "done\n",
  );

  await api.ok("DELETE", c);
  assertError(
    await api.call("PUT", "/v1/environments/other", ""),
    400,
    "invalid_environment",
    /empty/,
  );
  await api.ok("PUT", "/v1/environments/other", {});
  await api.conversation("c", { environment: "other" });
  assert.match(
    (await mcp.call("bash", { command: "pwd" })).text,
    /files and packages are gone.*\n\/workspace\n$/,
  );

  const post = (message, headers) => api.call("POST", `${c}/mcp`, message, { headers });
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const list = { jsonrpc: "2.0", id: 1, method: "tools/list" };
  const mirror = (method) => ({ "mcp-protocol-version": "2026-07-28", "mcp-method": method });
  for (const [message, headers, status, code] of [
    ["{", {}, 400, -32700],
    [list, { "mcp-protocol-version": "1999-01-01" }, 400, -32022],
    [list, mirror("tools/list"), 400, -32602],
    [{ ...list, params: { _meta } }, mirror("tools/call"), 400, -32020],
    [{ ...list, method: "ping", params: { _meta } }, mirror("ping"), 404, -32601],
    [list, { origin: "https://example.com" }, 403, "forbidden"],
    [list, { "mcp-session-id": "unknown" }, 404, "not_found"],
    [{ jsonrpc: "2.0", method: "notifications/initialized" }, {}, 202, undefined],
  ]) {
    const reply = await post(message, headers);
    assert.deepEqual([reply.status, reply.body.error?.code], [status, code]);
  }
});

test("every JSON response has exactly the members that the OpenAPI document gives it", async ({
  install,
  api,
  c,
}) => {
  const document = await api.ok("GET", "/openapi.json");
  for (const schema of Object.values(document.components.schemas))
    if (schema.properties) schema.additionalProperties ??= false;
  const ajv = new Ajv({ strict: false }).addSchema(document, "api");
  const check = (name, schema, value) =>
    assert.ok(ajv.validate(`api${schema.$ref}`, value), `${name}: ${ajv.errorsText()}`);
  await install.host("mkdir -p project root/bin; tar -C root -cf root.tar .");
  const bundle = versioned("app", "one");
  const { key, over } = newKey();
  const signature = over("app", await push(install, bundle));
  const equipment = 'bundles = { app = "app", absent = "absent" }\ntools.optional = ["absent_*"]\n';
  const mount = '[[mounts]]\nsource = "project"\ntarget = "/project"\nmode = "review"\n';
  await install.json(
    "env",
    "apply",
    install.write("e.toml", `name = "equipped"\n${equipment}${agent(install)}${CONNECT}\n${mount}`),
  );
  await api.ok("DELETE", c);
  await api.conversation("c", { environment: "equipped" });
  const job = (await install.run(["exec", "-c", "c", "-d", "--", "sleep", "600"])).stdout.trim();
  const requests = {
    health: [],
    putConversation: [],
    exec: [{ command: "cd /project; touch kept dropped .envrc" }],
    writeFile: ["x", "?path=x"],
    pushBundle: [tar(entriesOf(bundle))],
    signBundle: [{ key, signature }],
    listBundles: [],
    listTools: [],
    callTool: [{}],
    listFolder: [undefined, "?path=/etc"],
    getUsage: [],
    listJobs: [],
    stopJob: [],
    getLog: [undefined, `?job=${job}`],
    listBuilds: [],
    listCellPictures: [undefined, "?call=none"],
    allow: [{ target: "other.test" }],
    createPreview: [{ port: 80 }],
    activateTurn: [{ prompt: steps(["sh", "touch /opt/agent.py"], connecting("mail")) }],
    getTurn: [],
    answerCall: [{ result: "connected" }],
    cancelTurn: [],
    listTurns: [],
    listChanges: [],
    undoTurn: [],
    discardChanges: [{ paths: ["dropped"] }],
    applyChanges: [{}],
    listHarnesses: [],
    createSnapshot: [{ name: "n" }],
    listSnapshots: [],
    restoreSnapshot: [],
    sleep: [],
    fork: [{ id: "copy" }],
    importImage: [fs.readFileSync(install.path("root.tar"))],
    commitImage: [{ name: "made" }],
    putEnvironment: [{ image: "n" }],
    getEnvironment: [],
    listEnvironments: [],
    listImages: [],
    reset: [{ force: true }],
    getConversation: [],
    listConversations: [],
    listNotices: [],
    acknowledgeNotices: [{ ids: [] }],
    listEvents: [],
    createToken: [{ tenant: "t", conversation: "c", grants: ["shell"], expires_in_ms: 60000 }],
    listTokens: [],
    collectGarbage: [],
    getDiskUsage: [],
    prune: [{ idle: "30d" }],
    mcp: [{ jsonrpc: "2.0", id: 1, method: "ping" }],
    putSecret: [{ value: "a long value" }],
    listSecrets: [],
    listApprovals: [],
    getApproval: [],
    deny: [],
    approve: [],
    listDenials: [],
    listConnections: [],
    checkEnvironment: [{}],
    getOverview: [],
    signIn: [{ code: (await install.json("console")).url.split("=").at(-1) }],
    getSession: [],
    readiness: [],
    listNodes: [],
  };
  const waiting = async () => (await api.ok("GET", "/v1/approvals")).approvals[0]?.id;
  const asked = [];
  const pendingRequest = async () => {
    const params = {
      name: "request_access",
      arguments: { kind: "network", target: "a.test", reason: "" },
    };
    if (!(await waiting()))
      asked.push(
        api.ok("POST", `${c}/mcp?interactive=true`, {
          jsonrpc: "2.0",
          id: 1,
          method: "tools/call",
          params,
        }),
      );
    return until("a request waits", waiting);
  };
  const operations = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, rest]) => ({ path, method, ...rest })),
  );
  const schemaOf = (response) => response.content?.["application/json"]?.schema;
  const paused = { job };
  for (const [name, [body, query = ""]] of Object.entries(requests)) {
    const { path, method, responses } = operations.find(({ operationId }) => operationId === name);
    const approval = path.includes("approvals") ? await pendingRequest() : "";
    const values = { id: "c", name: "n", bundle: "app", tool: "app_version", approval, ...paused };
    const reply = await api.call(
      method.toUpperCase(),
      path.replace(/{(\w+)}/g, (_, word) => values[word]) + query,
      body,
    );
    assert.ok(responses[reply.status], `${name}: ${JSON.stringify(reply.body)}`);
    check(name, schemaOf(responses[reply.status]), reply.body);
    if (name === "activateTurn")
      Object.assign(paused, { turn: reply.body.turn, call: reply.body.pending[0].call });
  }
  await Promise.all(asked);
  const described = operations
    .filter(({ responses }) => schemaOf(Object.values(responses)[0])?.$ref)
    .map(({ operationId }) => operationId);
  assert.deepEqual(
    described.filter((name) => !requests[name] && !/Code|Interpreter/.test(name)),
    ["installHarness", "pullImage", "drainNode", "getBuildLog"],
  );
  for (const more of [{}, { cwd: "/none" }]) {
    for (const { data } of await collect(await api.stream(c, "echo out; echo err >&2", more)))
      check(data.type, { $ref: "#/components/schemas/CommandEvent" }, data);
  }
});
