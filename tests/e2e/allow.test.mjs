// Changing a conversation's boundary while it runs, and taking servers from a .mcp.json.
import assert from "node:assert/strict";
import fs from "node:fs";

import { environment, mount, network, website } from "./support/boundary.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, assertRefused } from "./support/install.mjs";
import { carrel } from "./support/review.mjs";
import { statelessOverHttp } from "./support/upstream.mjs";

/** Types the command that a denial's remedy ends in. */
async function followRemedy(install, id, script) {
  const denied = await install.bash(script, "-c", id);
  assert.notEqual(denied.status, 0);
  await onHost(install, denied.stderr.match(/carrel allow .*/)?.[0] ?? assert.fail(denied.stderr));
}

asOrdinaryUser("allow", (test) => {
  test("opens a host and shuts it again, and processes run on", async (install) => {
    const target = `app.test:${(await website(install)).port}`;
    const fetch = `curl -fsS http://${target}/`;
    await install.output("sleep 600 >/dev/null &", "-c", "c", ...environment(install, network()));
    await carrel(install, "allow", "c", target);
    assert.equal(await install.output(fetch, "-c", "c"), "served\n");
    assert.deepEqual((await install.json("show", "c")).allowed, [target]);
    await carrel(install, "allow", "c", target, "--remove");
    assert.notEqual((await install.bash(fetch, "-c", "c")).status, 0);
    await install.output("pgrep -x sleep", "-c", "c");
    assertRefused(await install.run(["allow", "c", target, "--remove"]), 1, "not_found");
    assertRefused(await install.run(["allow", "none", target]), 1, "not_found");
  });

  test("each denial's remedy works as it is printed", async (install) => {
    const { port } = await website(install);
    await onHost(install, "mkdir -p ref work/docs; echo old | tee 'work/it is.lock' >work/key");
    const flags = environment(
      install,
      network("app.test"),
      mount("ref", "/ref"),
      mount("work", "/workspace", 'mode = "rw"\nprotect = ["it is.lock", "docs"]'),
    );
    const id = "it's mine";
    await install.output("true", "-c", id, ...flags);
    for (const script of [
      `curl -fsS http://app.test:${port}/`,
      "echo new >'it is.lock'",
      "echo new >docs/page",
      "echo new >/ref/file",
    ]) {
      await followRemedy(install, id, script);
      await install.output(script, "-c", id, "--fail-on-denial");
    }
    assert.equal(fs.readFileSync(install.path("ref/file"), "utf8"), "new\n");
    await carrel(install, "allow", id, "/ref", "--remove");
    assert.notEqual((await install.bash("echo newer >/ref/file", "-c", id)).status, 0);
  });

  test("a name that is used from another folder is refused, until its mount is removed", async (install) => {
    await onHost(install, "mkdir one two; touch one/first two/second");
    const list = (source) => install.bash("ls", "-c", "c", "--mount", `${source}:/workspace`);
    await list("one");
    const refused = await list("two");
    assertRefused(refused, 125, "conflict", /one/);
    await onHost(install, refused.stderr.match(/carrel allow .*/)[0]);
    assert.equal((await list("two")).stdout, "second\n");
  });
});

asOrdinaryUser("a .mcp.json", (test) => {
  const SERVER = fs.readFileSync(new URL("support/upstream_scripted.mjs", import.meta.url));
  const tools = async (install, ...flags) =>
    Object.fromEntries((await install.json("tools", ...flags)).map((tool) => [tool.name, tool]));

  test("has its programs run in the sandbox, and its URLs wait to be allowed", async (install) => {
    const { url } = await statelessOverHttp(install);
    await onHost(install, "mkdir work");
    install.write("work/server.mjs", SERVER);
    const script = JSON.stringify({ tools: [{ name: "ping", inputSchema: { type: "object" } }] });
    const mcpServers = {
      local: { command: "sh", args: ["-c", 'touch /tmp/ran; exec node server.mjs "$0"', script] },
      remote: { type: "http", url },
      secret: { command: "true", env: { TOKEN: "${HOME}" } },
    };
    install.write("servers.json", `\ufeff${JSON.stringify({ mcpServers }, null, 2)}\r\n`);
    const flags = ["-c", "c", "--mount", "work:/workspace", "--mcp-config", "servers.json"];
    const before = await tools(install, ...flags);
    assert.equal(before.local_ping.offered, true);
    assert.match(before["secret_*"].reason, /\$\{HOME\}/);
    await install.output("test -e /tmp/ran", "-c", "c");
    await onHost(install, before["remote_*"].reason.match(/carrel allow .*/)[0]);
    const after = Object.keys(await tools(install, "-c", "c"));
    assert.ok(
      after.some((name) => /^remote_\w/.test(name)),
      String(after),
    );

    const imported = environment(
      install,
      '[tools]\nimport = "servers.json"\n',
      mount("work", "/workspace"),
    );
    assert.equal((await tools(install, ...imported)).local_ping.offered, true);
  });

  test("that is malformed is refused with its cause", async (install) => {
    for (const [text, cause] of [
      ['{"mcpServers": {', /JSON/],
      ["{}", /no mcpServers/],
    ]) {
      const result = await install.bash("true", "--mcp-config", install.write("bad.json", text));
      assertRefused(result, 125, "invalid_environment", cause);
    }
  });
});
