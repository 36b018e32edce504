import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { describe } from "node:test";

import { steps } from "../../e2e/support/agent.mjs";
import { website } from "../../e2e/support/boundary.mjs";
import { build, importBase, tryBuild } from "../../e2e/support/builds.mjs";
import { push, versioned } from "../../e2e/support/bundles.mjs";
import { until } from "../../e2e/support/install.mjs";
import { dial, head, terminal } from "../../e2e/support/server.mjs";
import { httpTool, table } from "../../e2e/support/upstream.mjs";
import { asFile, inBrowser } from "../support/console.mjs";
import { reviewMount, runTurn, untilAsked, withAgent } from "../support/scene.mjs";

const test = inBrowser();

const MEBIBYTE = 2 ** 20;

describe("an operator", () => {
  test("reads memory that counts shared pages once, and files in /dev/shm", async (tab) => {
    const { admin } = tab.server;
    const path = await admin.conversation("c");
    const program = `import multiprocessing, time
held = b"x" * (100 << 20)
pool = multiprocessing.get_context("fork").Pool(8)
open("/tmp/ready", "w")
time.sleep(600)`;
    await admin.exec(
      path,
      `python3 -c '${program}' >/dev/null 2>&1 & until [ -e /tmp/ready ]; do sleep 0.05; done`,
    );
    const mebibytes = async () => (await admin.ok("GET", `${path}/usage`)).memory_bytes / MEBIBYTE;
    const held = await mebibytes();
    assert.ok(held > 100 && held < 140, `${held} MiB`);
    await admin.exec(path, "head -c 50M /dev/zero >/dev/shm/file");
    assert.ok(Math.abs((await mebibytes()) - held - 50) < 5);
    await tab.enter("timeline");
    await tab.page
      .getByRole("figure", { name: "Memory" })
      .filter({ hasText: /1[5-9]\d MiB.*Limit \d/ })
      .waitFor();
  });

  test("reads a duration to the second, and a command of several lines", async (tab) => {
    await tab.server.admin.conversation("c");
    const time = "2026-01-01T00:00:00Z";
    const events = [
      { type: "command", call: "a", command: "sleep 115", user: "root", by: "owner" },
      { type: "exit", call: "a", exit_code: 0, duration_ms: 115_000 },
      { type: "tool_call", call: "b", kind: "harness", tool: "cd src\nmake", arguments: "{}" },
      { type: "unlisted", denials: 32, failed_connections: 0, blocks: true },
    ].map((event, index) => ({ seq: index + 1, time, ...event }));
    await tab.page.route("**/events?*order=newest*", (route) =>
      route.fulfill({ json: { events: events.toReversed(), next_cursor: null } }),
    );
    await tab.enter("timeline");
    await tab.entry("command", "1 min 55 s · as root, by the daemon's owner").waitFor();
    await tab.entry("unlisted", "32 more denials").waitFor();
    assert.equal(await tab.page.locator(".unseen").count(), 0);
  });

  test("tells a tool's denied calls apart, and learns what the grants leave out", async (tab) => {
    const { admin } = tab.server;
    const site = await website(tab.install);
    const tools = table("tools", { ask: ["refund"], grants: ["refund", "connect"] });
    const path = await withAgent(tab, "c", tools, httpTool("refund", site.port));
    await tab.enter("denials");
    const calls = [1, 2, 3, 4].map((order) => ["call", ["refund", { order }]]);
    let request = await untilAsked(admin, path, steps(...calls));
    for (const [order, verdict] of ["deny", "deny", "deny"].entries()) {
      await admin.ok("POST", `/v1/approvals/${request.id}/${verdict}`);
      await tab.row(`{"order":${order + 1}}`).waitFor();
      request = await until(
        "the next waits",
        async () => (await admin.ok("GET", "/v1/approvals")).approvals[0],
      );
    }
    await admin.ok("POST", `/v1/approvals/${request.id}/approve`);
    assert.equal(await tab.row("refund").count(), 3);
    await tab.link("Timeline").click();
    await tab.entry("approval", `approved by the token ${admin.id}{"order":4}`).waitFor();
    await tab.link("Tools").click();
    await tab.shows("leave out every declared tool that does not match refund, connect");
  });

  test("allows a denied host with a button, sees it reached, and takes it back", async (tab) => {
    const site = await website(tab.install);
    const target = `app.test:${site.port}`;
    const { admin } = tab.server;
    const path = await withAgent(tab, "it's c");
    const fetched = async () => (await admin.exec(path, `curl -sf http://${target}/`)).stdout;
    await admin.exec(path, "getent hosts app.test");
    await tab.signIn();
    await tab.go("conversation", { id: "it's c", tab: "denials" });
    await tab.press("Allow app.test");
    await tab.shows("A host without a port means ports 80 and 443.");
    await tab.confirm("Allow", { Target: "app.test:1" });
    assert.deepEqual((await admin.ok("GET", path)).allowed, ["app.test:1"]);
    assert.equal(await fetched(), "");
    await tab.press(`Allow ${target}`);
    await tab.confirm("Allow");
    assert.equal(await fetched(), "served\n");
    await tab.link("Hosts").click();
    await tab.shows(target, tab.page.getByRole("table", { name: "Hosts reached" }));
    await tab.press(`Take back ${target}`);
    await tab.confirm("Take back");
    assert.equal(await fetched(), "");
  });

  test("reads the logs of jobs and services, and restores a snapshot", async (tab) => {
    const { install, server } = tab;
    const service = { db: { command: "echo accepting connections; sleep 600" } };
    await server.admin.ok("PUT", "/v1/environments/default", { services: service });
    const script = "seq 100000; echo the end; sleep 600";
    const job = (
      await install.run(["exec", "-c", "c", "-d", "--", "sh", "-c", script])
    ).stdout.trim();
    await tab.enter("jobs");
    await tab.press(`Log of ${job}`);
    await tab.shows(/100000\s+the end/);
    await tab.shows(/The first \d+ KiB are left out/);
    await tab.press("All jobs");
    await tab.press(`Stop ${job}`);
    await tab.confirm("Stop");
    await tab.row("stopped").waitFor();
    await tab.press("Log of db");
    await tab.shows("accepting connections");
    await install.json("sleep", "c");
    await tab.press("Wake it and read the log");
    await tab.shows("accepting connections");

    await tab.link("Snapshots").click();
    await tab.press("Take a snapshot");
    await tab.confirm("Take", { Name: "before" });
    await install.output("touch later", "-c", "c");
    await tab.press("Restore the snapshot before");
    await tab.confirm("Restore");
    assert.equal(await install.output("ls", "-c", "c"), "");
  });

  test("learns why a terminal did not open, and who has taken one over", async (tab) => {
    const { admin } = tab.server;
    const path = await admin.conversation("c");
    await tab.enter("terminal");
    await tab.press("Wake it and open a terminal");
    await tab.type("printf 'a\\U1F600\\e[4Gb\\n'");
    await tab.shows(/a😀 ?b/u);
    const [{ job }] = (await admin.ok("GET", `${path}/jobs`)).jobs;
    const other = await terminal(admin, path, `?job=${job}`);
    await other.shows("printf");
    await tab.shows("Another window has attached");
    await tab.press("Attach again");
    assert.deepEqual(
      (await other.closed).map(({ type }) => type),
      ["attached", "replaced"],
    );
    const stranger = await terminal(await tab.server.as(), path, `?job=${job}`);
    assert.equal((await stranger.closed)[0].error.code, "not_found");

    await admin.ok("PUT", "/v1/environments/default", { setup: ["echo no room; false"] });
    await admin.ok("POST", `${path}/reset`);
    await tab.press("Wake it and open a terminal");
    await tab.shows(/No terminal: .*no room/s);
  });

  test("is told of an upload that a sleep cut, which leaves no file and wakes nothing", async (tab) => {
    const { install, server } = tab;
    const { admin } = server;
    const path = await admin.conversation("c");
    const connection = await dial(install, server.port);
    connection.socket.write(
      head(admin, `PUT ${path}/files?path=big`, `Content-Length: ${64 * MEBIBYTE}`),
    );
    if (!connection.socket.write(Buffer.alloc(32 * MEBIBYTE)))
      await once(connection.socket, "drain");
    await admin.ok("POST", `${path}/sleep`);
    assert.equal((await admin.exec(path, "ls -A")).stdout, "");

    await tab.page.route("**/files?*", async (route) => {
      await admin.ok("POST", `${path}/sleep`);
      await route.abort();
    });
    await tab.enter("files");
    await tab.shows("This folder is empty.");
    await tab.upload(asFile("one", "1"), asFile("two", "2"));
    await tab.shows("two: not sent, since the sandbox had stopped");
    assert.equal((await admin.ok("GET", path)).state, "asleep");
  });

  test("cancels a pull that hangs, reads a build's log, and removes an image without a name", async (tab) => {
    const { install, server } = tab;
    let isClosed = false;
    const registry = await website(install, (_, response) =>
      response.on("close", () => (isClosed = true)),
    );
    await tab.signIn();
    await tab.link("Images").click();
    await tab.press("Pull");
    await tab.field("Reference").fill(`127.0.0.1:${registry.port}/app`);
    await tab.press("Pull", tab.page.getByRole("dialog"));
    await until("the registry is asked", () => registry.requests.length > 0);
    await tab.page.getByRole("dialog").getByRole("status").waitFor();
    await tab.confirm("Cancel");
    await until("the pull has ended", () => isClosed);

    await importBase(install);
    await build(install, "FROM base\nRUN echo $((6 * 7))-built >/made; cat /made", {}, "-q");
    await tryBuild(install, "FROM base\nRUN false");
    await tab.row("failed").waitFor();
    await tab.row("completed").getByRole("button").click();
    await tab.shows("42-built");

    await server.admin.ok("PUT", "/v1/environments/app", { image: "app" });
    await server.admin.exec(await server.admin.conversation("c", { environment: "app" }), "true");
    await tab.page.getByRole("button", { name: /^Remove app/ }).click();
    await tab.shows("These environments name it: app.");
    await tab.confirm("Remove");
    await tab.row("(no name)").getByRole("button").click();
    await tab.press("Remove", tab.page.getByRole("dialog"));
    await tab.shows("a conversation or a snapshot is on it");
    await install.json("rm", "c");
    await tab.confirm("Remove");
    await tab.row("(no name)").waitFor({ state: "detached" });
  });

  test("sees which environments lose a bundle, and keeps a dialog whose row has gone", async (tab) => {
    const { install, server } = tab;
    await push(install, versioned("lint", "1"));
    await server.admin.ok("PUT", "/v1/environments/linted", { bundles: { lint: "lint" } });
    await tab.signIn();
    await tab.link("Bundles").click();
    await tab.press("Remove lint:latest");
    await tab.shows("These environments name it: linted.");
    await tab.confirm("Remove");
    await tab.link("Environments").click();
    await tab.row(/linted.*there is no bundle/).waitFor();
    assert.match((await install.run(["env", "ls"])).stdout, /linted.*there is no bundle/);

    await install.output("true", "-c", "c");
    await tab.go("conversations", { state: "running" });
    await tab.press("Fork c");
    await install.json("sleep", "c");
    await tab.shows("No conversation matches.");
    await tab.confirm("Fork", { "Id of the copy": "copy" });
    assert.equal((await install.json("ls")).length, 2);
  });

  test("opens a diff of 5,000 files or of a huge one, and is told what is left out", async (tab, t) => {
    const { install, page } = tab;
    const { admin } = tab.server;
    const path = await withAgent(tab, "c", await reviewMount(install));
    await tab.signIn();
    const timed = async (script, text) => {
      await runTurn(admin, path, ["sh", `cd /repo; ${script}`]);
      await tab.go("conversation", { id: "c", tab: "hosts" });
      await tab.shows("It has reached no host.");
      const began = Date.now();
      await tab.link("Changes").click();
      await tab.shows(text);
      t.diagnostic(`${text}: ${Date.now() - began} ms`);
    };
    await timed("echo small >src/x", "small");
    await timed("echo smaller >src/x", "smaller");
    await timed("yes line | head -c 50M >huge", "A file too large to compare");
    await timed("seq 100000 >long", "Left out: all after the first 1,500 lines");
    await timed(
      "mkdir many; for n in $(seq 4997); do echo $n >many/$n; done",
      "Show more (100 of 5,000 shown)",
    );
    assert.equal(await page.getByRole("article").count(), 100);
    assert.ok(!fs.existsSync(install.path("repo/huge")));
  });
});
