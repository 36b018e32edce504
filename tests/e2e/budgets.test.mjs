// The daemon's own resources: its memory, its connections and its database.
import assert from "node:assert/strict";
import fs from "node:fs";

import { fillDisk, freeBytes, MEBIBYTE, serveCapped } from "./support/capped.mjs";
import { asOrdinaryUser, until } from "./support/install.mjs";
import { peakKibibytes, procFile } from "./support/processes.mjs";
import { assertError, Client, serve } from "./support/server.mjs";

/** Adds about that many mebibytes to the trail, with commands that differ. */
async function growTrail(client, path, mebibytes) {
  let left = mebibytes * 256;
  const add = async () => {
    while (left-- > 0)
      await client.ok("POST", `${path}/exec`, { argv: ["true", `${left}`.padEnd(3600, "x")] });
  };
  await Promise.all([add(), add(), add()]);
}

const databaseBytes = (install) =>
  ["carrel.db", "carrel.db-wal"].reduce(
    (sum, name) => sum + fs.statSync(`${install.home}/${name}`).size,
    0,
  );

asOrdinaryUser("the daemon's budgets", (test) => {
  const LARGEST = 32 * MEBIBYTE - 200;
  const MESSAGES = {
    "plain input": () => ["exec", { command: "wc -c", stdin: "x".repeat(LARGEST) }],
    "input that is all escapes": () => [
      "exec",
      { command: "wc -c", stdin: "\n".repeat(LARGEST / 2) },
    ],
    "half a million strings": () => ["exec", { argv: Array(499_000).fill("x".repeat(63)) }],
    "a file for a tool to write": () => [
      "mcp",
      {
        jsonrpc: "2.0",
        id: 1,
        method: "tools/call",
        params: { name: "write_file", arguments: { path: "a", content: "x".repeat(LARGEST) } },
      },
    ],
  };
  for (const [title, make] of Object.entries(MESSAGES)) {
    test(`a message of 32 MiB costs at most four times its size: ${title}`, async (install) => {
      const server = await serve(install);
      const path = await server.admin.conversation("c");
      await server.admin.exec(path, "true");
      const { pid } = server.child;
      fs.writeFileSync(`/proc/${pid}/clear_refs`, "5");
      const before = peakKibibytes(pid);
      const [route, body] = make();
      const reply = await server.admin.call("POST", `${path}/${route}`, body);
      assert.equal(reply.status, body.argv ? 413 : 200, JSON.stringify(reply.body).slice(0, 500));
      const cost = (peakKibibytes(pid) - before) / 1024;
      assert.ok(procFile(pid, "maps").includes("libasan") || cost <= 128, `it cost ${cost} MiB`);
    });
  }

  test("a large tool call fits beside the call that it is made from", async (install, t) => {
    const server = await serveCapped(install, t);
    if (!server) return;
    const client = await server.as("default");
    const script = `printf '{"ignored": "%s"}' "$(head -c 3000000 /dev/zero | tr '\\0' x)" |
      carrel-guest tools call workspace_status - >/dev/null && echo answered # ${"x".repeat(50_000)}`;
    const params = { name: "bash", arguments: { command: script } };
    const path = await client.conversation("c");
    const { result } = await client.ok("POST", `${path}/mcp`, {
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params,
    });
    assert.equal(result.structuredContent.stdout, "answered\n", JSON.stringify(result));
  });

  test("a tenant past its connections is refused at once, and another is not", async (install) => {
    const prefix = ["prlimit", "--nofile=300:300", ...install.user.prefix];
    install.user = { ...install.user, prefix };
    const server = await serve(install);
    const [greedy, other] = [await server.as("--tenant", "a"), await server.as("--tenant", "b")];
    const path = await greedy.conversation("c");
    const leaving = new AbortController();
    const options = { headers: { accept: "text/event-stream" }, signal: leaving.signal };
    const streams = [];
    while (streams.at(-1)?.status !== 503 && streams.length < 200)
      streams.push(await greedy.fetch("GET", `${path}/events`, undefined, options));
    const refusal = streams.at(-1);
    assert.deepEqual([refusal.status, refusal.headers.get("retry-after")], [503, "1"]);
    assert.match((await refusal.json()).error.message, /budget of connections/);
    assert.equal(
      (await other.exec(await other.conversation("c"), "echo served")).stdout,
      "served\n",
    );
    leaving.abort();
    await until("it is served again", async () => (await greedy.call("GET", path)).status === 200);
  });

  test("the oldest detail of a trail goes, its denials stay, and its room comes back", async (install) => {
    const { admin } = await serve(install);
    const path = await admin.conversation("c");
    await admin.exec(path, "getent hosts denied.test");
    const { denials } = await admin.ok("GET", `${path}/denials`);
    assert.equal(denials.length, 1);
    await growTrail(admin, path, 18);
    const { events } = await admin.ok("GET", `${path}/events?limit=4`);
    assert.deepEqual(
      events.slice(0, 3).map(({ type }) => type),
      ["created", "denial", "trimmed"],
    );
    assert.deepEqual([events[2].events, events[3].seq], [events[2].seq - 2, events[2].seq + 1]);
    assert.deepEqual((await admin.ok("GET", `${path}/denials`)).denials, denials);
    assert.ok(databaseBytes(install) > 12 * MEBIBYTE);
    await admin.ok("DELETE", path);
    assert.ok(databaseBytes(install) < 2 * MEBIBYTE, `${databaseBytes(install)} bytes are left`);
  });

  test("rm, reset, gc and revoking work on a full disk, and /readyz tells of it", async (install, t) => {
    const server = await serveCapped(install, t);
    if (!server) return;
    const client = await server.as("default");
    for (const id of ["reset", "removed", "later"])
      await client.exec(await client.conversation(id), "head -c 20M /dev/zero >large");
    await growTrail(client, "/v1/conversations/removed", 6);
    const anyone = new Client(server.url);
    const onFullDisk = async (...command) => {
      fillDisk(server.disk);
      await install.json(...command);
    };
    const roomIsBack = () =>
      until("its room is back", () => freeBytes(server.disk) > 10 * MEBIBYTE);

    fillDisk(server.disk);
    assertError(await anyone.call("GET", "/readyz"), 503, "provider_unavailable", /disk is full/);
    await onFullDisk("token", "revoke", client.id);
    await onFullDisk("gc");
    await onFullDisk("reset", "reset");
    await roomIsBack();
    assert.equal((await anyone.call("GET", "/readyz")).status, 200);
    await onFullDisk("rm", "removed");
    await roomIsBack();

    await install.json("stop");
    await onFullDisk("rm", "later");
    await roomIsBack();
    assert.deepEqual(
      (await install.json("ls")).map(({ id }) => id),
      ["reset"],
    );
    assert.deepEqual(await install.json("token", "ls"), [], "the revocation was stored");
  });
});
