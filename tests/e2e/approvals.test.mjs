import assert from "node:assert/strict";
import fs from "node:fs";

import { denied, environment, mount, network, website } from "./support/boundary.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, assertRefused, ORDINARY, testAs, until } from "./support/install.mjs";
import { CLIENTS, connect, connectOverHttp } from "./support/mcp.mjs";
import { assertError, serve } from "./support/server.mjs";
import { connectInside, ERAS, httpTool, table } from "./support/upstream.mjs";

const ask = (mcp, kind, target) =>
  mcp.call("request_access", { kind, target, reason: "To finish the task." });
const stored = async (install, id = "c") => denied({ denials: await install.json("denials", id) });

/** Makes a request, and answers it with `carrel approve` or `carrel deny`. */
async function answered(install, mcp, answer, kind, target) {
  const asking = ask(mcp, kind, target);
  const [request] = await until("the request waits", async () => {
    const waiting = await install.json("approvals");
    return waiting.length > 0 && waiting;
  });
  assert.deepEqual([request.kind, request.reason], [kind, "To finish the task."]);
  await install.json(answer, request.id);
  return asking;
}

asOrdinaryUser("denials and approvals", (test) => {
  test("promise 10: blocked stays blocked", async (install) => {
    const { port } = await website(install);
    await onHost(install, "mkdir ref");
    const flags = [
      "-c",
      "c",
      ...environment(install, mount("ref", "/ref"), network(`app.test:${port}`)),
    ];
    const script = `echo x >/ref/x; echo x >x; curl -s other.test:${port}; curl -s app.test:${port}`;
    const result = await install.result(script, ...flags);
    assert.deepEqual([result.exit_code, denied(result)], [0, ["/ref/x", "other.test"]]);
    const plain = await install.bash(script, ...flags);
    assert.equal(plain.status, 0);
    assert.match(
      plain.stderr,
      /^carrel: blocked: path \/ref\/x: .*carrel allow c \/ref\ncarrel: blocked: network other\.test: .*carrel allow c other\.test$/m,
    );
    assert.equal((await install.bash(script, ...flags, "--fail-on-denial")).status, 123);
    assert.equal((await install.bash("echo x >x", ...flags, "--fail-on-denial")).status, 0);
    const events = await install.json("events", "c");
    const denial = events.find(({ type }) => type === "denial");
    assert.equal(
      events.find(({ type, call }) => type === "command" && call === denial.call).command,
      `'bash' '-c' '${script}'`,
    );

    const alone = await ask(await connect(install, ["-c", "c"]), "network", "db.test:5432");
    assert.deepEqual([alone.isError, denied(alone.structuredContent)], [true, ["db.test:5432"]]);
    assert.match(alone.text, /nobody to ask/);
    const mcp = await connect(install, ["-c", "c", "--interactive"]);
    assert.equal((await answered(install, mcp, "deny", "path", "/ref/x")).isError, true);
    assert.equal((await answered(install, mcp, "approve", "path", "/ref/y")).isError, false);
    assert.deepEqual(await stored(install), ["/ref/x", "other.test", "db.test:5432"]);

    await answered(install, mcp, "approve", "path", "/ref/x");
    await answered(install, mcp, "approve", "network", `other.test:${port}`);
    assert.deepEqual(await stored(install), [
      "/ref/x resolved",
      "other.test resolved",
      "db.test:5432",
    ]);
    const retried = await mcp.bash(script);
    assert.deepEqual(
      [retried.stdout, retried.denials, retried.generation],
      ["served\nserved\n", [], 1],
    );
    assert.equal(fs.readFileSync(install.path("ref/x"), "utf8"), "x\n");

    // It covers that target, in that conversation, for good.
    await install.run(["stop"]);
    assert.deepEqual(denied(await install.result(`${script}; touch /ref/z`, "-c", "c")), [
      "/ref/z",
    ]);
    await install.json("fork", "c", "copy");
    assert.deepEqual(denied(await install.result(script, "-c", "copy")), ["/ref/x", "other.test"]);
  });

  test("an approval opens a protected, hidden or read-only path, and no other", async (install) => {
    await onHost(
      install,
      "git init -q repo; echo token >repo/.env; git init -q ref; mkdir ref/d; echo k >ref/d/key",
    );
    const protect = 'protect = [".git/hooks", ".git/config"]';
    const flags = environment(
      install,
      mount("repo", "/workspace", `mode = "rw"\nhide = [".env"]\n${protect}`),
      mount("ref", "/ref", `hide = ["d/key"]\n${protect}`),
    );
    const mcp = await connect(install, [...flags, "--interactive"]);
    for (const [target, script, still] of [
      [".git/config", "git config user.name Agent", "touch .git/hooks/a"],
      [".git/hooks/a", "echo x >.git/hooks/a", "touch .git/hooks/b"],
      [".env", "grep token .env", "touch .git/hooks/b"],
      ["/ref/out", "mkdir -p /ref/out && touch /ref/out/f", "touch /ref/other"],
      ["/ref/d", "touch /ref/d/new", "cat /ref/d/key"],
      ["/ref", "touch /ref/other", "touch /ref/.git/hooks/a"],
    ]) {
      assert.equal((await mcp.bash(script)).denials.length, 1, script);
      assert.equal(
        (await answered(install, mcp, "approve", "path", target)).isError,
        false,
        target,
      );
      const retried = await mcp.bash(script);
      assert.deepEqual([script, retried.stderr, retried.denials], [script, "", []]);
      assert.equal((await mcp.bash(still)).denials.length, 1, still);
    }
    assert.equal((await mcp.bash("stat -c %F /ref/d/key")).stdout, "character special file\n");
    assert.match((await ask(mcp, "path", "/ref/other")).text, /allows that already/);
    for (const [kind, target] of [
      ["path", "/etc"],
      ["network", "*.test"],
      ["network", "https://a.test/"],
      ["file", "a"],
    ])
      assert.match((await ask(mcp, kind, target)).text, /^invalid_request/);
  });

  test("an approval resolves only what it opens", async (install) => {
    await onHost(install, "git init -q ref");
    const mcp = await connect(install, ["-c", "c", "--mount", "ref:/ref", "--interactive"]);
    assert.deepEqual(denied(await mcp.bash("git -C /ref status; touch /ref/a /ref/.git/config")), [
      "/ref/a",
      "/ref/.git/config",
    ]);
    await answered(install, mcp, "deny", "network", "db.test");
    await answered(install, mcp, "approve", "network", "db.test:5432");
    await answered(install, mcp, "approve", "path", "/ref/gone");
    fs.rmSync(install.path("ref/gone"));
    assert.deepEqual(denied(await mcp.bash("touch /ref/gone")), ["/ref/gone"]);
    await answered(install, mcp, "approve", "path", "/ref/gone");
    assert.equal((await mcp.bash("touch /ref/gone")).exit_code, 0);
    assert.deepEqual(await stored(install), [
      "/ref/a",
      "/ref/.git/config",
      "db.test",
      "/ref/gone resolved",
    ]);
    // An approval of the whole mount makes it rw, with git's guards.
    await answered(install, mcp, "approve", "path", "/ref");
    const configured = await mcp.bash("git -C /ref config core.fsmonitor mine && touch /ref/a");
    assert.deepEqual([configured.exit_code, configured.denials], [0, []]);
    assert.doesNotMatch(fs.readFileSync(install.path("ref/.git/config"), "utf8"), /mine/);
    assert.deepEqual(await stored(install), [
      "/ref/a resolved",
      "/ref/.git/config resolved",
      "db.test",
      "/ref/gone resolved",
    ]);
  });

  test("approvals that are given at once all hold", async (install) => {
    await onHost(install, "mkdir ref");
    const mcp = await connect(install, ["--mount", "ref:/ref"], undefined, () => ({
      action: "accept",
      content: { approve: true },
    }));
    const paths = [..."abcdef"].map((name) => `/ref/${name}`);
    await Promise.all(paths.map((path) => ask(mcp, "path", path)));
    assert.deepEqual((await mcp.bash(`touch ${paths.join(" ")}`)).denials, []);
  });

  test("a denial goes to the command that met it, or else to those that run", async (install) => {
    await onHost(install, "mkdir ref");
    const flags = [
      "-c",
      "c",
      ...environment(
        install,
        mount("ref", "/ref"),
        '[boundary]\nquiet = ["**/__pycache__/**", "telemetry.test"]',
      ),
    ];
    await install.output("mkfifo go done", ...flags);
    const bystander = install.start([
      "exec",
      ...flags,
      "--fail-on-denial",
      "--",
      "bash",
      "-c",
      "echo up; cat go",
    ]);
    await bystander.printed("up");
    const met = await install.result(
      "touch /ref/a /ref/a; getent hosts other.test telemetry.test; mkdir /ref/__pycache__; : >go",
      ...flags,
    );
    assert.deepEqual(denied(met), [
      "/ref/a",
      "other.test",
      "telemetry.test quiet",
      "/ref/__pycache__ quiet",
    ]);
    assert.equal((await bystander.ended).status, 0);

    assert.deepEqual(
      (await install.result("(cat go; touch /ref/b; : >done) >/dev/null 2>&1 &", ...flags)).denials,
      [],
    );
    assert.deepEqual(denied(await install.result(": >go; cat done", ...flags)), ["/ref/b"]);
  });
});

const test = (name, body) => testAs(ORDINARY, name, body);

for (const kind of Object.keys(CLIENTS)) {
  test(`elicitation, with ${kind}`, async (install) => {
    const { port } = await website(install);
    const server = await serve(install);
    await server.admin.ok("PUT", "/v1/environments/e", network());
    const path = await server.admin.conversation("c", { environment: "e" });
    const answers = [];
    const elicit = ({ params }) => {
      assert.match(params.message, /app\.test:\d+.*own words: 'To finish the task\.'/);
      return answers.shift();
    };
    for (const mcp of [
      await connect(install, ["-e", "e"], kind, elicit),
      await connectOverHttp(install, server.admin, path, kind, elicit),
    ]) {
      answers.push(
        { action: "decline" },
        { action: "accept", content: { approve: false } },
        { action: "accept", content: { approve: true } },
      );
      for (const status of ["denied", "denied", "approved"]) {
        assert.equal((await mcp.bash(`curl -s app.test:${port}`)).stdout, "");
        assert.equal(
          (await ask(mcp, "network", `app.test:${port}`)).structuredContent.status,
          status,
        );
      }
      assert.equal((await mcp.bash(`curl -s app.test:${port}`)).stdout, "served\n");
    }
  });
}

test("only an admin widens a boundary", async (install) => {
  const server = await serve(install);
  const [acme, rival] = [await server.as("--tenant", "acme"), await server.as("--tenant", "rival")];
  const path = await acme.conversation("c");
  for (const flag of ["--allow=app.test", `--mount=${install.folder}:/a`])
    assertRefused(
      await install.run(["exec", "-c", "c", flag, "--", "true"], { env: acme.env }),
      125,
      "forbidden",
    );
  const agree = () => ({ action: "accept", content: { approve: true } });
  for (const kind of ["the handshake era", "the stateless era"]) {
    const own = await connectOverHttp(install, acme, path, kind, agree);
    assert.match((await ask(own, "network", "app.test")).text, /nobody to ask/);
  }

  const params = {
    name: "request_access",
    arguments: { kind: "network", target: "app.test", reason: "" },
  };
  const asking = acme.ok("POST", `${path}/mcp?interactive=true`, {
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params,
  });
  const { id } = await until(
    "it waits",
    async () => (await acme.ok("GET", "/v1/approvals")).approvals[0],
  );
  assert.deepEqual((await rival.ok("GET", "/v1/approvals")).approvals, []);
  assertError(await rival.call("GET", `/v1/approvals/${id}`), 404, "not_found");
  assertError(await rival.call("POST", `/v1/approvals/${id}/deny`), 404, "not_found");
  assertError(await acme.call("POST", `/v1/approvals/${id}/approve`), 403, "forbidden");
  assertRefused(await install.run(["approve", id], { env: acme.env }), 1, "forbidden");
  assert.equal((await server.admin.ok("POST", `/v1/approvals/${id}/approve`)).status, "approved");
  assert.equal((await asking).result.isError, false);
  assertError(await acme.call("POST", `/v1/approvals/${id}/deny`), 409, "conflict");
  assert.deepEqual(denied(await acme.ok("GET", `${path}/denials`)), ["app.test resolved"]);
});

test("a program in the sandbox cannot approve its own requests", async (install) => {
  const { port, requests } = await website(install);
  const flags = environment(
    install,
    network(),
    table("tools", { ask: ["drop"] }),
    httpTool("drop", port),
  );
  const agree = () => ({ action: "accept", content: { approve: true } });
  const outcomes = [];
  for (const era of ERAS) {
    const mcp = await connectInside(install, flags, era, {}, agree);
    for (const { text } of [await mcp.call("drop"), await ask(mcp, "network", `app.test:${port}`)])
      outcomes.push(/nobody to ask/.test(text) ? "denied" : text);
  }
  assert.deepEqual([outcomes, requests.length], [Array(4).fill("denied"), 0]);
});

test("a request that nobody answers is denied", async (install) => {
  const brief = await connect(install, [
    ...environment(install, '[boundary]\napproval_timeout = "50ms"'),
    "--interactive",
  ]);
  assert.match((await ask(brief, "network", "app.test")).text, /nobody answered in time/);
  const asking = ask(await connect(install, ["-c", "c", "--interactive"]), "network", "app.test");
  const { id } = await until("it waits", async () => (await install.json("approvals"))[0]);
  await install.json("sleep", "c");
  assert.match((await asking).text, /its sandbox ended/);
  assertRefused(await install.run(["approve", id]), 1, "conflict");
  assert.deepEqual(await stored(install), ["app.test"]);
});

test("env check says what an environment may do, and warns, starting nothing", async (install) => {
  await onHost(install, "mkdir -p ref project/.ssh");
  const [, file] = environment(
    install,
    mount("ref", "/ref"),
    mount("project/.ssh", "/keys", 'mode = "rw"\nprotect = [".git/hooks"]'),
    mount("/home", "/homes"),
    network("*", "app.test:22"),
  );
  const { status, stdout, stderr } = await install.run(["env", "check", file]);
  assert.equal(status, 0);
  assert.match(
    stdout,
    /^reads +\/ref \(.*\nwrites +\/keys \(.*\n {2}protected +\.git\/hooks\n.*^reaches +app\.test:22, at 127\.0\.0\.1$/ms,
  );
  for (const warning of [
    /'\*' lets the sandbox send/,
    /home folder/,
    /credentials/,
    /has no '\.git\/hooks'/,
  ])
    assert.match(stderr, warning);
  assert.deepEqual([(await install.json("status")).sandboxes, await install.json("ls")], [0, []]);
});
