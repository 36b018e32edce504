// What no JavaScript SDK sends: broken requests, and the calls that only the Python SDK makes.
import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";

import { until } from "../e2e/support/install.mjs";
import { dial } from "../e2e/support/server.mjs";
import { headersOf, output, withCurrentSdk } from "./support/sdk.mjs";

function framed(message, { flag = 0, size } = {}) {
  const json = Buffer.from(typeof message === "string" ? message : JSON.stringify(message));
  const head = Buffer.from([flag, 0, 0, 0, 0]);
  head.writeUInt32BE(size ?? json.length, 1);
  return Buffer.concat([head, json]);
}

function messagesIn(bytes) {
  if (bytes.length === 0) return [];
  const end = 5 + bytes.readUInt32BE(1);
  return [JSON.parse(bytes.subarray(5, end)), ...messagesIn(bytes.subarray(end))];
}

async function stream(rig, sandbox, path, body, more) {
  const headers = headersOf(sandbox, { "content-type": "application/connect+json", ...more });
  const reply = await rig.request("POST", path, { headers, body });
  assert.equal(reply.status, 200, reply.text);
  return messagesIn(reply.bytes);
}

async function unary(rig, sandbox, path, message) {
  const headers = headersOf(sandbox, { "content-type": "application/json" });
  const reply = await rig.request("POST", path, { headers, body: JSON.stringify(message) });
  return { status: reply.status, ...JSON.parse(reply.text) };
}

const START = "/process.Process/Start";
const running = (script, more) => ({ process: { cmd: "sh", args: ["-c", script] }, ...more });
const part = (name, content) =>
  `--edge\r\nContent-Disposition: form-data; name="file"; filename="${name}"\r\n\r\n${content}\r\n`;

withCurrentSdk("the wire", (test) => {
  test("a broken message is refused, and runs nothing", async (rig) => {
    const [sandbox, other] = [await rig.create(), await rig.create()];
    const touch = running("touch ran");
    for (const [body, code, complaint, headers] of [
      [framed(touch).subarray(0, -1), "invalid_argument", /cut short/],
      [framed(touch, { size: 2 ** 32 - 1 }), "invalid_argument", /limit of 8 ?MiB/],
      [framed(touch, { flag: 1 }), "invalid_argument", /compressed/],
      [Buffer.concat([framed(touch), framed(touch)]), "invalid_argument", /exactly one/],
      [Buffer.alloc(0), "invalid_argument", /exactly one/],
      [framed("{"), "invalid_argument", /JSON/],
      [framed({ ...touch, detach: true }), "invalid_argument", /no argument 'detach'/],
      [framed({ process: { cmd: "/no/such" } }), "invalid_argument", /no\/such/],
      [framed(touch), "invalid_argument", /connect-timeout-ms/, { "connect-timeout-ms": "soon" }],
      [
        framed(touch),
        "invalid_argument",
        /protobuf/,
        { "content-type": "application/connect+proto" },
      ],
      [
        framed(touch),
        "unauthenticated",
        /access token/,
        { "x-access-token": other.envdAccessToken },
      ],
      [
        framed(touch),
        "unauthenticated",
        /access token/,
        { "x-access-token": process.env.E2B_API_KEY },
      ],
    ]) {
      const [{ error }, ...rest] = await stream(rig, sandbox, START, body, headers);
      assert.deepEqual([error.code, rest], [code, []], error.message);
      assert.match(error.message, complaint);
    }
    assert.equal(await output(sandbox, "ls"), "");
  });

  test("a silent stream is kept alive, and the server keeps its timeout", async (rig) => {
    const sandbox = await rig.create();
    const pace = { "keepalive-ping-interval": "1", "connect-timeout-ms": "2500" };
    const [command, watch] = await Promise.all([
      stream(rig, sandbox, START, framed(running("sleep 900")), pace),
      stream(rig, sandbox, "/filesystem.Filesystem/WatchDir", framed({ path: "" }), pace),
    ]);
    assert.deepEqual(
      [command[1], command.at(-1).error.code],
      [{ event: { keepalive: {} } }, "deadline_exceeded"],
    );
    assert.deepEqual(
      [watch[0], watch[1], watch.at(-1).error.code],
      [{ start: {} }, { keepalive: {} }, "deadline_exceeded"],
    );
  });

  test("a command is found by its tag, and can catch SIGTERM", async (rig) => {
    const sandbox = await rig.create();
    const events = stream(
      rig,
      sandbox,
      START,
      framed(running("trap 'exit 5' TERM; touch set; read line", { tag: "mine" })),
    );
    await until("it has its trap", () => sandbox.files.exists("set"));
    const signal = (name) =>
      unary(rig, sandbox, "/process.Process/SendSignal", {
        process: { tag: "mine" },
        signal: name,
      });
    assert.equal((await signal("SIGNAL_SIGHUP")).code, "invalid_argument");
    assert.deepEqual(await signal("SIGNAL_SIGTERM"), { status: 200 });
    assert.deepEqual((await events).slice(1), [
      {
        event: {
          end: { exitCode: 5, exited: true, status: "exit status 5", error: "exit status 5" },
        },
      },
      {},
    ]);
  });

  test("a polled watcher gives each change once, and says when it has missed some", async (rig) => {
    const sandbox = await rig.create();
    const call = (name, message) => unary(rig, sandbox, `/filesystem.Filesystem/${name}`, message);
    const { watcherId } = await call("CreateWatcher", { path: "" });
    await sandbox.files.write("a", "one");
    const seen = [];
    await until(
      "all have come",
      async () => seen.push(...(await call("GetWatcherEvents", { watcherId })).events) === 3,
    );
    assert.deepEqual(seen, [
      { name: "a", type: "EVENT_TYPE_CREATE" },
      { name: "a", type: "EVENT_TYPE_CHMOD" },
      { name: "a", type: "EVENT_TYPE_WRITE" },
    ]);
    assert.deepEqual((await call("GetWatcherEvents", { watcherId })).events, []);

    const flood = `import os
names = ["a" * 200, "b" * 200]
for name in names: open(name, "w").close()
for i in range(20000 + int(open("/proc/sys/fs/inotify/max_queued_events").read())): os.chmod(names[i % 2], 0o600)`;
    await sandbox.commands.run(`python3 -c '${flood}'`);
    assert.match(
      await until("it fails", async () => (await call("GetWatcherEvents", { watcherId })).message),
      /some were missed/,
    );
    assert.deepEqual(await call("RemoveWatcher", { watcherId }), { status: 200 });
    assert.equal((await call("GetWatcherEvents", { watcherId })).code, "not_found");
  });

  test("a broken upload is refused, and nothing is half written", async (rig) => {
    const sandbox = await rig.create();
    await sandbox.files.write("kept", "old");
    const form = { "content-type": "multipart/form-data; boundary=edge" };
    const gzip = { "content-type": "application/octet-stream", "content-encoding": "gzip" };
    const packed = gzipSync("new".repeat(1000));
    const bomb = Buffer.concat(Array(4096).fill(gzipSync(Buffer.alloc(16 << 20))));
    for (const [query, headers, body, status, complaint] of [
      ["?path=kept", gzip, bomb, 413, /200 times/],
      ["?path=kept", gzip, packed.subarray(0, -1), 400, /cut short/],
      [
        "?path=kept",
        gzip,
        Buffer.concat([packed.subarray(0, -8), Buffer.alloc(8)]),
        400,
        /not valid gzip/,
      ],
      ["?path=kept", gzip, "plain", 400, /not valid gzip/],
      ["?path=kept", { ...gzip, "content-encoding": "br" }, "x", 400, /Content-Encoding/],
      ["?path=kept", { "content-type": "text/plain" }, "x", 400, /multipart/],
      ["?path=kept&append=true", gzip, packed, 400, /no argument 'append'/],
      ["?path=kept", { ...gzip, "x-metadata-a": "x".repeat(5000) }, packed, 400, /4 KiB/],
      ["", gzip, packed, 400, /no path/],
      ["", form, part("kept", "new") + part("added", "new"), 400, /cut short/],
      [
        "",
        form,
        `${part("kept", "new")}--edge\r\nContent-Disposition: form-data; name="mode"\r\n\r\n1\r\n--edge--`,
        400,
        /another name/,
      ],
      ["", form, "--edge--", 400, /no file/],
      ["", { "content-type": "multipart/form-data" }, "x", 400, /boundary/],
    ]) {
      const reply = await rig.request("POST", `/files${query}`, {
        headers: headersOf(sandbox, headers),
        body,
      });
      assert.deepEqual([reply.status, JSON.parse(reply.text).code], [status, status], reply.text);
      assert.match(reply.text, complaint);
      assert.equal(await output(sandbox, "ls -A; cat kept"), "kept\nold");
    }

    const { socket } = await dial(rig.install, rig.server.port);
    const lines = Object.entries(
      headersOf(sandbox, { ...form, host: "x", "content-length": 99999 }),
    ).map((header) => header.join(": "));
    socket.write(
      [
        "POST /files HTTP/1.1",
        ...lines,
        "",
        part("kept", "new") + part("added", "new".repeat(100)),
      ].join("\r\n"),
    );
    await until(
      "the second is staged",
      async () => (await output(sandbox, "ls -A | wc -l")) === "2\n",
    );
    socket.destroy();
    await until(
      "it has gone",
      async () => (await output(sandbox, "ls -A; cat kept")) === "kept\nold",
    );
  });

  test("the control plane has the older routes, and every field that strict clients need", async (rig) => {
    const fields = (body, names) =>
      assert.deepEqual(
        names.split(" ").filter((name) => body[name] === undefined),
        [],
      );
    const made = await rig.control("POST", "/sandboxes", {
      templateID: "base",
      secure: true,
      autoPause: false,
      volumeMounts: [],
    });
    assert.equal(made.status, 201);
    fields(made.body, "sandboxID templateID clientID envdVersion envdAccessToken domain");
    const path = `/sandboxes/${made.body.sandboxID}`;
    const [listed] = (await rig.control("GET", "/sandboxes")).body;
    assert.equal(Date.parse(listed.endAt) - Date.parse(listed.startedAt), 15_000);
    for (const body of [listed, (await rig.control("GET", path)).body])
      fields(
        body,
        "sandboxID templateID clientID startedAt endAt cpuCount memoryMB diskSizeMB state envdVersion",
      );
    fields(
      (await rig.control("GET", `${path}/metrics`)).body[0],
      "timestamp timestampUnix cpuCount cpuUsedPct memUsed memTotal memCache diskUsed diskTotal",
    );

    const statuses = [];
    for (const action of ["connect", "resume", "pause", "pause", "connect", "pause", "resume"])
      statuses.push(
        (
          await rig.control(
            "POST",
            `${path}/${action}`,
            action === "pause" ? undefined : { timeout: 60 },
          )
        ).status,
      );
    assert.deepEqual(statuses, [200, 409, 204, 409, 201, 204, 201]);

    for (const [request, status, complaint] of [
      [["POST", "/v2/sandboxes", { templateID: "base", gpu: true }], 400, /no argument 'gpu'/],
      [["POST", "/v2/sandboxes", { templateID: "base", timeout: -1 }], 400, /timeout/],
      [
        ["POST", "/v2/sandboxes", { templateID: "base", autoPauseMemory: false }],
        400,
        /needs autoPause/,
      ],
      [
        ["POST", "/v2/sandboxes", { templateID: "base", autoResume: { enabled: true } }],
        400,
        /autoResume/,
      ],
      [["GET", "/v2/sandboxes?state=asleep"], 400, /no state/],
      [["GET", "/v2/sandboxes?limit=101"], 400, /1 to 100/],
      [["GET", "/v2/sandboxes?startedAfter=today"], 400, /not a time/],
      [["GET", `${path}/logs`], 501, /does not offer the route/],
      [["DELETE", "/templates/base"], 403, /no snapshot/],
      [["GET", "/sandboxes/..%2F..%00"], 404, /no sandbox/],
      [["GET", "/v2/sandboxes", undefined, { "x-api-key": "" }], 401, /carrel e2b env/],
    ]) {
      const reply = await rig.control(...request);
      assert.deepEqual(
        [reply.status, reply.body.code, reply.headers["should-retry"]],
        [status, status, "false"],
        reply.text,
      );
      assert.match(reply.body.message, complaint);
    }
  });
});
