// Abuses that are too slow for the soak, which draws from ABUSES, or that need a server set up for
// them. With CARREL_TEST_TIMED, which needs an idle machine, times are checked too.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { basename } from "node:path";

import { agent, modelAt, scriptedModel, steps } from "./support/agent.mjs";
import { mount } from "./support/boundary.mjs";
import { freeBytes, MACHINE, MEBIBYTE, serveCapped } from "./support/capped.mjs";
import { cap } from "./support/cgroups.mjs";
import { asEachUser, asOrdinaryUser, until } from "./support/install.mjs";
import { assertHarmless } from "./support/neighbour.mjs";
import { isRunning, procFile } from "./support/processes.mjs";
import { dial, head } from "./support/server.mjs";

/** The same as `serveCapped`, with agent.py as the harness of the environment "default". */
async function serveAgent(install, t, more = "") {
  const server = await serveCapped(install, t);
  const file = install.write("agent.toml", agent(install) + more);
  if (server) await install.json("env", "apply", file, "--name", "default");
  return server;
}

const e2b = (client, method, path, body) =>
  client.call(method, path, body, { headers: { "x-api-key": client.token } });

const create = (client, more) =>
  e2b(client, "POST", "/v2/sandboxes", { templateID: "base", ...more });

/** Makes sandboxes and pauses them until there are `most`, or the tenant is refused. */
async function hoard(client, more, most) {
  const ids = [];
  while (ids.length < most) {
    const made = await create(client, more);
    if (made.status !== 201) {
      assert.match(made.body.message, /limit of 64 MiB/);
      break;
    }
    ids.push(made.body.sandboxID);
    const paused = await e2b(client, "POST", `/sandboxes/${ids.at(-1)}/pause`, { memory: false });
    assert.equal(paused.status, 204);
  }
  return ids;
}

/** A step in which the agent thinks or says this many mebibytes, in pieces of 64 KiB. */
const streaming = (kind, mebibytes) => [
  "sh",
  `python3 -IS -c '
import json
update = {"sessionUpdate": "agent_${kind}_chunk", "content": {"type": "text", "text": "x" * 65536}}
params = {"sessionId": "only", "update": update}
for _ in range(${mebibytes * 16}):
    print(json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": params}))
' >/proc/$PPID/fd/1`,
];

/** How many bytes the process read while `action` ran. */
async function bytesRead(pid, action) {
  const count = () => Number(/^rchar: (\d+)/m.exec(procFile(pid, "io"))[1]);
  const before = count();
  await action();
  return count() - before;
}

asOrdinaryUser("promise 15: what one tenant has stored cannot hurt another", (test) => {
  test("when it makes E2B sandboxes up to its limit", async (install, t) => {
    const server = await serveCapped(install, t);
    if (!server) return;
    await assertHarmless(server, t, async ({ client, neighbour }) => {
      const heavy = { envVars: { A: "x".repeat(100_000) } };
      for (const name of "BCDEFGHIJ") heavy.envVars[name] = heavy.envVars.A;
      const light = await hoard(client, {}, 100);
      assert.equal(light.length, 100);
      const ids = await hoard(client, heavy, 100);
      assert.ok(ids.length > 10 && ids.length < 64, `it made ${ids.length}`);

      assert.equal((await create(neighbour, heavy)).status, 201, "the limit is the tenant's own");
      // The sum is kept, and not weighed anew, so each removal must give back just its own part.
      for (const id of ids.splice(0, 3)) await e2b(client, "DELETE", `/sandboxes/${id}`);
      const again = await hoard(client, heavy, 100);
      assert.equal(again.length, 3);
      for (const id of [...ids, ...again])
        assert.equal((await e2b(client, "DELETE", `/sandboxes/${id}`)).status, 204);
    });
  });

  test("when it makes conversations until the disk's inodes run short", async (install, t) => {
    const server = await serveCapped(install, t);
    if (!server) return;
    // These stand for the thousands that it would have made by now.
    const ballast = `${server.disk}/ballast`;
    fs.mkdirSync(ballast);
    for (let n = fs.statfsSync(server.disk).ffree; n > 4600; n--)
      fs.writeFileSync(`${ballast}/${n}`, "");
    await assertHarmless(server, t, async ({ client }) => {
      let reply;
      let made = 0;
      for (; (reply = await create(client)).status === 201; made++) {
        assert.ok(made < 200, "it is never refused");
        await e2b(client, "POST", `/sandboxes/${reply.body.sandboxID}/pause`, { memory: false });
      }
      assert.match(reply.body.message, /nearly full, and this tenant has \d+ conversations/);
      assert.ok(made >= 15 && fs.statfsSync(server.disk).ffree > 2000, `it made ${made}`);
    });
  });

  test("when it fills the disk from one conversation after another", async (install, t) => {
    const server = await serveCapped(install, t);
    if (!server) return;
    await assertHarmless(server, t, async ({ client, disk }) => {
      const paths = [];
      while (paths.length < 15) paths.push(await client.conversation(`c${paths.length}`));
      for (const path of paths) await client.exec(path, "true");
      const command = "head -c 1G /dev/zero | split -b 512K -a 4";
      for (const path of paths) await client.call("POST", `${path}/exec`, { command });
      assert.ok(freeBytes(disk) > 2 * MEBIBYTE, `${freeBytes(disk)} bytes are left`);
      const refused = await client.call("PUT", "/v1/conversations/more");
      assert.match(refused.body.error.message, /this tenant's sandboxes keep filling it/);
      for (const path of paths.splice(0, 14)) await client.ok("DELETE", path);
      await until(
        "it may run again",
        async () =>
          (await client.call("POST", `${paths[0]}/exec`, { command: "true" })).status === 200,
      );
    });
  });

  test("when it lists turns whose last messages are long", async (install, t) => {
    const server = await serveAgent(install, t);
    if (!server) return;
    await assertHarmless(server, t, async ({ client, path }) => {
      for (let n = 0; n < 4; n++)
        await client.ok("POST", `${path}/turns`, { prompt: steps(streaming("message", 28)) });
      const list = async () => {
        const response = await client.fetch("GET", `${path}/turns`);
        assert.ok([200, 503].includes(response.status), `${response.status}`);
        await response.body.pipeTo(new WritableStream());
      };
      await Promise.all(Array.from({ length: 6 }, list));
    });
  });

  test("when it follows a long turn on many connections, and reads none", async (install, t) => {
    const server = await serveAgent(install, t);
    if (!server) return;
    await assertHarmless(server, t, async ({ client, path, signal }) => {
      const prompt = steps(streaming("thought", 28));
      const { turn } = await client.ok("POST", `${path}/turns`, { prompt });
      const options = { headers: { accept: "text/event-stream" }, signal };
      const streams = [];
      // The listener keeps the responses from being collected, which would close them.
      signal.addEventListener("abort", () => streams.splice(0));
      while (streams.length < 100 && streams.at(-1)?.status !== 503)
        streams.push(await client.fetch("GET", `${path}/turns/${turn}`, undefined, options));
    });
  });

  test("when it lists turns that have many megabytes of events", async (install, t) => {
    const server = await serveAgent(install, t);
    if (!server) return;
    await assertHarmless(server, t, async ({ client, path }) => {
      const outcomes = [];
      for (const text of ["One.", "Two."]) {
        const prompt = steps(streaming("thought", 24), ["say", text]);
        outcomes.push(await client.ok("POST", `${path}/turns`, { prompt }));
        assert.deepEqual([outcomes.at(-1).status, outcomes.at(-1).text], ["completed", text]);
      }
      const brief = ({ turn, seq, status, text }) => ({ turn, seq, status, text });
      const list = async () => {
        const { turns } = await client.ok("GET", `${path}/turns`);
        assert.deepEqual(turns.map(brief), outcomes.map(brief));
      };
      const listing = await bytesRead(server.pid, () =>
        Promise.all(Array.from({ length: 50 }, list)),
      );
      const showing = await bytesRead(server.pid, () =>
        client.ok("GET", `${path}/turns/${outcomes[0].turn}`),
      );
      t.diagnostic(`fifty listings read ${listing} bytes, and showing one turn ${showing}`);
      assert.ok(showing > 16 * MEBIBYTE, "reading a turn's events shows in the count");
      assert.ok(listing < 16 * MEBIBYTE, `fifty listings read ${listing} bytes`);
    });
  });
});

// Each leaves the daemon `spare` more of something, and returns a function that lifts the limit.
const SHORTAGES = {
  descriptors(install, pid, spare) {
    const limit = (soft) => {
      const argv = [...install.user.prefix, "prlimit", `--pid=${pid}`, `--nofile=${soft}:`];
      execFileSync(argv[0], argv.slice(1));
    };
    const [, usual] = /^Max open files +(\d+)/m.exec(procFile(pid, "limits"));
    // The limit is on a descriptor's number, so gaps among the open ones count as spare.
    const open = new Set(fs.readdirSync(`/proc/${pid}/fd`).map(Number));
    let number = 0;
    for (let left = spare; open.has(number) || left-- > 0;) number++;
    limit(number);
    return () => limit(usual);
  },

  "threads and processes"(install, pid, spare) {
    const groups = procFile(pid, "cgroup");
    const own = `(.*/${basename(install.folder)})`;
    const [, controller, below] =
      new RegExp(`:(pids):${own}`).exec(groups) ?? new RegExp(`^0:():${own}`, "m").exec(groups);
    const group = `/sys/fs/cgroup/${controller}${below}`;
    const processes = Number(fs.readFileSync(`${group}/pids.current`, "utf8")) + spare;
    cap([group], { ...MACHINE, processes });
    return () => cap([group], MACHINE);
  },
};

/** Runs a turn under a limit, on a connection that the daemon had accepted before. */
async function turnUnder(impose, install, client, path, prompt) {
  const { socket, received, closed } = await dial(install, new URL(client.url).port);
  socket.write(head(client, `GET ${path}/turns`));
  await received("next_cursor");
  const body = JSON.stringify({ prompt });
  const headers = [`Content-Length: ${body.length}`, "Connection: close"];
  const lift = impose();
  socket.write(head(client, `POST ${path}/turns`, ...headers) + body);
  const replies = await closed;
  lift();
  return JSON.parse(replies.split("\r\n\r\n").at(-1));
}

asEachUser("promise 15: a turn ends, and the daemon still stops", (test) => {
  for (const [what, limit] of Object.entries(SHORTAGES)) {
    test(`when ${what} run out at any of its steps`, async (install, t) => {
      const project = install.path("project");
      fs.mkdirSync(project);
      fs.chownSync(project, install.user.uid, install.user.gid);
      const server = await serveAgent(install, t, mount(project, "/project", 'mode = "review"'));
      if (!server) return;
      const [neighbour, client] = [await server.as("neighbour"), await server.as("culprit")];
      const quiet = await neighbour.conversation("c");
      await neighbour.exec(quiet, "sleep 600 >/dev/null 2>&1 &");

      const prompt = steps(["sh", "touch /project/new"], ["say", "Done."]);
      const failures = [];
      for (let round = 0; ; round++) {
        assert.ok(round < 64, `${failures.length} turns failed; the last: ${failures.at(-1)}`);
        const path = await client.conversation(`c${round}`);
        const impose = () => limit(install, server.pid, failures.length);
        const outcome = await turnUnder(impose, install, client, path, prompt);
        const { turns } = await client.ok("GET", `${path}/turns`);
        assert.deepEqual(
          turns.map(({ turn, status }) => [turn, status]),
          [[outcome.turn, outcome.status]],
          JSON.stringify(outcome),
        );
        // A pool that is being filled can give room back, so an early success proves nothing.
        if (outcome.status === "completed" && failures.length > 0) break;
        if (outcome.status !== "completed") {
          assert.equal(outcome.status, "retryable_failure", JSON.stringify(outcome.error));
          failures.push(outcome.error.message);
        }
        const next = await client.ok("POST", `${path}/turns`, { prompt });
        assert.deepEqual([next.status, next.text], ["completed", "Done."], JSON.stringify(next));
        await client.ok("DELETE", `${path}?force=true`);
      }
      t.diagnostic(`${failures.length} turns failed before one had enough`);

      const { stdout, notices, generation } = await neighbour.exec(quiet, "pgrep -c sleep");
      assert.deepEqual([stdout, notices, generation], ["1\n", [], 1]);
      assert.equal((await neighbour.call("GET", "/readyz")).status, 200);
      assert.equal((await install.run(["stop"])).status, 0);
      await until("the daemon has ended", () => !isRunning(server.pid));
    });
  }
});

asOrdinaryUser("promise 15: a turn completes when no thread can be made", (test) => {
  for (const [title, step] of [
    ["to look up the model's host", ["model", {}]],
    ["to parse a long tool call", ["call", ["workspace_status", { a: "x".repeat(200_000) }]]],
  ]) {
    test(title, async (install, t) => {
      const server = await serveCapped(install, t);
      if (!server) return;
      const model = await scriptedModel(install);
      model.script([{ say: "Hello." }]);
      const text = agent(install) + modelAt(model.url.replace("127.0.0.1", "localhost"));
      await install.json("env", "apply", install.write("agent.toml", text), "--name", "default");
      const client = await server.as("culprit");
      const path = await client.conversation("c");
      await client.ok("POST", `${path}/turns`, { prompt: "Start the harness." });
      const argv = [...install.user.prefix, "prlimit", `--pid=${server.pid}`, "--nproc=1:"];
      execFileSync(argv[0], argv.slice(1));
      install.cleanUps.push(() => isRunning(server.pid) && process.kill(server.pid, "SIGKILL"));
      const outcome = await client.ok("POST", `${path}/turns`, { prompt: steps(step) });
      assert.equal(outcome.status, "completed");
      process.kill(server.pid, "SIGTERM");
      await until("the daemon has ended", () => !isRunning(server.pid));
    });
  }
});
