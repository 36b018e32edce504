// The same product on every provider.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import net from "node:net";

import { activate, CONNECT, connecting, steps } from "./support/agent.mjs";
import { denied, listening, network, website } from "./support/boundary.mjs";
import { COUNTER, environment, push, versioned } from "./support/bundles.mjs";
import { until } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { onEachProvider } from "./support/providers.mjs";
import { serve, terminal } from "./support/server.mjs";
import { scripted } from "./support/upstream.mjs";

onEachProvider("a sandbox", (test, isRented) => {
  test("runs commands apart from its machine and from other conversations", async (install, setting) => {
    const on = await environment(install, "e", setting);
    const id = "$(touch /tmp/pwned); 'a b'";
    const bytes = randomBytes(3 << 20);
    const piped = await install.run(
      ["exec", ...on, "-c", id, "--", "sh", "-c", "tee kept; echo err >&2; exit 3"],
      { input: bytes },
    );
    assert.deepEqual([piped.status, piped.stderr, piped.bytes.equals(bytes)], [3, "err\n", true]);
    assert.equal(
      await install.output("id -un; ls -A /home /var/tmp /workspace", ...on),
      "user\n/home:\nuser\n\n/var/tmp:\n\n/workspace:\n",
    );
    assert.equal(await install.output("id -u", "-c", id, "--user", "root"), "0\n");
    assert.equal((await install.bash("sleep 900", "-c", id, "--timeout", "100ms")).status, 124);

    const outputs = await Promise.all(
      Array.from({ length: isRented ? 5 : 20 }, (_, i) =>
        install.output(`echo ${i} >own; cat own`, ...on, "-c", `c${i}`),
      ),
    );
    assert.deepEqual(
      outputs,
      Array.from({ length: isRented ? 5 : 20 }, (_, i) => `${i}\n`),
    );
  });

  test("keeps its files through a sleep and a restart, and tells of each loss", async (install, setting) => {
    await install.output("echo kept >a", ...(await environment(install, "e", setting)), "-c", "c");
    for (const loss of [["sleep", "c"], ["stop"]]) {
      await install.json(...loss);
      const { stdout, notices } = await install.result("cat a", "-c", "c");
      assert.deepEqual(
        [stdout, notices.map(({ reason }) => reason)],
        ["kept\n", ["sandbox_restarted"]],
      );
    }
    await install.json("reset", "c");
    const { stdout, notices } = await install.result("ls", "-c", "c");
    assert.deepEqual([stdout, notices.map(({ reason }) => reason)], ["", ["sandbox_reset"]]);
  });

  test("has files, terminals and ports", async (install, setting) => {
    const { admin } = await serve(install);
    await environment(install, "e", setting);
    const path = await admin.conversation("c", { environment: "e" });
    const bytes = randomBytes(5 << 20);
    await admin.ok("PUT", `${path}/files?path=in/a`, bytes);
    assert.equal((await install.run(["cp", "-r", "c:/workspace/in", "out"])).status, 0);
    assert.ok(fs.readFileSync(install.path("out/a")).equals(bytes));

    const shell = await terminal(admin, path);
    shell.type("python3 -m http.server 8000\n");
    await until(
      "it serves",
      async () => (await admin.call("GET", `${path}/ports/8000/`)).status === 200,
    );
    assert.ok((await admin.call("GET", `${path}/ports/8000/in/a`)).bytes.equals(bytes));
    shell.socket.close();
  });

  test("has its bundles and every kind of tool, and turns", async (install, setting) => {
    await push(install, versioned("app", "one"));
    await push(install, COUNTER);
    const script = fs.readFileSync(new URL("support/agent.py", import.meta.url));
    await push(install, { "bundle.toml": 'name = "agent"', "agent.py": script });
    const site = await website(install);
    const tool = {
      name: "variable",
      description: "Read one.",
      inputSchema: { type: "object", properties: { name: { type: "string" } } },
    };
    const on = await environment(
      install,
      "e",
      setting,
      'bundles = { app = "app", counter = "counter", agent = "agent" }',
      'tools.optional = ["connect"]',
      'harness.command = ["python3", "-IS", "/opt/tools/agent/agent.py"]',
      CONNECT,
      `[tools.http.page]\nurl = "http://127.0.0.1:${site.port}/"\ndescription = "Get it."`,
      scripted(install, "tasks", { tools: [tool] }, { env: { BOARD: "here" } }),
    );
    const mcp = await connect(install, [...on, "-c", "c"]);
    for (const [name, wanted, given] of [
      ["app_version", /one/],
      ["counter_count", /^1 from/],
      ["page", /served/],
      ["tasks_variable", /here/, { name: "BOARD" }],
    ])
      assert.match((await mcp.call(name, given ?? {})).text, wanted);
    assert.equal(
      await install.output(
        "app-version; carrel-guest tools call page; ! touch /opt/tools/app/x 2>&-",
        "-c",
        "c",
      ),
      "one\nserved\n",
    );

    const paused = await activate(install, [], {
      conversation: "c",
      prompt: steps(connecting("mail")),
    });
    assert.equal(paused.status, 5, paused.stdout);
    const { pending } = JSON.parse(paused.stdout.trim().split("\n").at(-1));
    const resumed = await activate(install, [], {
      conversation: "c",
      resume: { call: pending[0].call, result: "connected" },
    });
    assert.equal(resumed.status, 0, resumed.stdout);
  });

  if (isRented) return;
  test("reaches what is allowed through the daemon, with its secrets kept outside", async (install, setting) => {
    const bytes = randomBytes(6 << 20);
    const site = await website(install, (_, response) => response.end(bytes.toString("hex")));
    const counting = net.createServer({ allowHalfOpen: true }, async (socket) => {
      let size = 0;
      socket.on("data", (chunk) => (size += chunk.length)).on("end", () => socket.end(`${size}`));
    });
    const resetting = net.createServer((socket) =>
      socket.once("data", () => socket.resetAndDestroy()),
    );
    const ports = [await listening(install, counting), await listening(install, resetting)];
    await install.run(["secret", "set", "key"], { input: "very-secret" });
    const on = await environment(
      install,
      "e",
      setting,
      network(
        `app.test:${site.port}`,
        `api.test:${site.port}`,
        ...ports.map((port) => `db.test:${port}`),
      ),
      `[[network.inject]]\nhost = "api.test:${site.port}"\nheader = "X-Key"\nvalue = "\${secret:key}"`,
    );
    for (const name of ["app", "api"])
      assert.ok(
        (await install.output(`curl -sS http://${name}.test:${site.port}/`, ...on)) ===
          bytes.toString("hex"),
      );
    assert.deepEqual(
      site.requests.map(({ headers }) => headers["x-key"]),
      [undefined, "very-secret"],
    );

    const talk = (port, then) =>
      install.result(
        `python3 -c 'import socket; s = socket.create_connection(("db.test", ${port})); ${then}; print(s.recv(99).decode())'`,
        ...on,
      );
    assert.equal(
      (await talk(ports[0], "s.sendall(bytes(5000000)); s.shutdown(1)")).stdout,
      "5000000\n",
    );
    assert.match((await talk(ports[1], 's.send(b"x")')).stderr, /ConnectionResetError/);
    assert.deepEqual(
      denied(await install.result(`curl -s http://other.test:${site.port}/`, ...on)),
      ["other.test"],
    );
  });
});
