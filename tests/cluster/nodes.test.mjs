// Several daemons as one: what they share, and what becomes of a conversation whose node goes.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { after, before, describe, it } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import tls from "node:tls";
import { agent, steps } from "../e2e/support/agent.mjs";
import { website } from "../e2e/support/boundary.mjs";
import { environment, push, versioned } from "../e2e/support/bundles.mjs";
import { importImage, rootOf } from "../e2e/support/images.mjs";
import { assertRefused, cannotRun, ORDINARY, SELF, until } from "../e2e/support/install.mjs";
import { connect } from "../e2e/support/mcp.mjs";
import { assertError, Client, collect, terminal } from "../e2e/support/server.mjs";
import { oauthServer, signIn } from "../e2e/support/upstream_oauth.mjs";
import { Cluster, patiently } from "./support/cluster.mjs";
import { NO_WEED, PASSWORD, Postgres, Seaweed } from "./support/servers.mjs";

const C = "/v1/conversations/c";
const reasonsOf = ({ notices, error }) => notices?.map(({ reason }) => reason) ?? error;
const exec = async (node, command, path = C) =>
  (await patiently(node.api, "POST", `${path}/exec`, { command })).body;

describe("a cluster", { concurrency: 2 }, () => {
  let postgres, store;
  before(
    async () =>
      ([postgres, store] = await Promise.all([
        Postgres.open("-F"),
        NO_WEED ? null : Seaweed.open(),
      ])),
  );
  after(() => Promise.all([postgres.close(), store?.close()]));

  function test(name, { bucket = true, lease = "3s" }, body) {
    it(name, { timeout: 180_000 }, async (t) => {
      if (bucket && NO_WEED) return cannotRun(t, NO_WEED);
      const cluster = await Cluster.open(postgres, bucket ? store : null, "--lease", lease);
      t.after(() => cluster.close());
      await body(cluster, t);
    });
  }

  test(
    "two nodes never spend the same refresh token",
    { bucket: false, lease: "15s" },
    async (cluster) => {
      const nodes = await cluster.start(["a", "b"]);
      const server = await oauthServer(nodes[0].install);
      const flags = await environment(nodes[0].install, "e", `tools.mcp.s.url = "${server.url}"`);
      await signIn(nodes[0].install, flags);
      const clients = await Promise.all(nodes.map(({ install }) => connect(install, flags)));
      for (let round = 1; round <= 5; round++) {
        server.access = "revoked";
        for (const { text } of await Promise.all(clients.map((mcp) => mcp.call("s_token"))))
          assert.match(text, /^got /m);
        assert.deepEqual([server.grants.length, server.refusals], [1 + round, 0]);
      }
    },
  );

  test(
    "any node answers for a conversation, at every door",
    { bucket: false, lease: "15s" },
    async (cluster) => {
      const [a] = await cluster.start(["a"]);
      await importImage(a.install, "tiny", rootOf("1"));
      await push(a.install, versioned("app", "one"));
      await environment(a.install, "e", 'bundles.app = "app"');
      await a.install.output("echo first >log", "-e", "e", "-c", "c");
      const [, b] = await cluster.start(["b"]);

      const bytes = randomBytes(5 << 20);
      await b.api.ok("PUT", `${C}/files?path=big`, bytes);
      assert.ok((await b.api.call("GET", `${C}/files?path=big`)).bytes.equals(bytes));
      const shell = await terminal(b.api, C);
      shell.type("python3 -m http.server 8000\n");
      await until(
        "it serves",
        async () => (await b.api.call("GET", `${C}/ports/8000/log`)).body === "first\n",
      );
      shell.socket.close();

      const piped = await b.install.run(["exec", "-c", "c", "--", "sh", "-c", "cat; exit 3"], {
        input: bytes,
      });
      assert.deepEqual([piped.status, piped.bytes.equals(bytes)], [3, true]);
      await b.api.ok("POST", `${C}/sleep`);
      assert.match(
        (await b.install.run(["cp", "c:/workspace/big", "out"])).stderr,
        /notice: sandbox_restarted/,
      );
      assert.equal((await b.install.run(["cp", "out", "c:/workspace/again"])).status, 0);
      assert.equal(await b.install.output("cmp big again && app-version", "-c", "c"), "one\n");
      const mcp = await connect(b.install, ["-c", "c"]);
      assert.match((await mcp.call("app_version")).text, /^one$/m);
      assert.match(
        (await b.install.run(["tools", "call", "-c", "c", "app_version", "{}"])).stdout,
        /one/,
      );

      const asking = b.api.ok("POST", `${C}/tools/request_access?interactive=true`, {
        kind: "network",
        target: "a.test",
        reason: "to test",
      });
      const { id } = await until("it waits", async () => (await b.install.json("approvals"))[0]);
      assert.equal((await b.api.ok("POST", `/v1/approvals/${id}/approve`)).status, "approved");
      assert.equal((await asking).isError, false);

      const brief = new Client(
        b.server.url,
        (await a.install.json("token", "create", "--expires", "2s")).token,
      );
      assert.match(
        (await collect(await brief.stream(C, "sleep 600"))).at(-1).data.error.message,
        /expired/,
      );

      const [listed] = await b.install.json("ls");
      assert.deepEqual(
        [listed.node, listed.state, (await b.install.json("status")).sandboxes],
        ["a", "running", 0],
      );
      // With no bucket, these come from the other node.
      const tiny = await environment(b.install, "tiny", 'image = "tiny"', 'bundles.app = "app"');
      assert.equal(
        (await b.install.run(["exec", ...tiny, "--", "sh", "-c", "app-version; cat /version"]))
          .stdout,
        "one\n1",
      );
      await b.install.json("rm", "c");
      assertError(await a.api.call("GET", C), 404, "not_found");
    },
  );

  test(
    "what one node stores, the next request to another finds",
    { bucket: false, lease: "15s" },
    async (cluster) => {
      const [a, b] = await cluster.start(["a", "b"]);
      const { token, id } = await a.install.json("token", "create", "--tenant", "acme");
      const acme = new Client(b.server.url, token);
      await acme.ok("PUT", C);
      await a.api.ok("DELETE", `/v1/tokens/${id}`);
      assertError(await acme.call("GET", C), 401, "unauthenticated");
      await a.api.ok("PUT", "/v1/secrets/s", { value: "very-secret" });
      assert.deepEqual(
        (await b.install.json("secret", "ls")).map(({ name, readable }) => [name, readable]),
        [["s", true]],
      );
      for (const [node, other, value] of [
        [a, b, "1"],
        [b, a, "2"],
      ]) {
        const on = await environment(node.install, "e", `env.V = "${value}"`);
        assert.equal(await other.install.output("echo $V", ...on), `${value}\n`);
      }
      const code = (await a.install.json("console")).url.split("=").at(-1);
      const signIns = await Promise.all(
        [a, b].map(({ api }) => api.call("POST", "/v1/session", { code })),
      );
      assert.deepEqual(signIns.map(({ status }) => status).sort(), [201, 401]);

      const stranger = tls.connect({
        port: a.nodePort,
        host: "127.0.0.1",
        pskCallback: () => ({ psk: randomBytes(32), identity: "carrel" }),
      });
      await assert.rejects(once(stranger, "secureConnect"));
      const forged = await new Client(a.server.url).call("GET", "/v1/nodes", undefined, {
        headers: { "carrel-node-as": "owner" },
      });
      assertError(forged, 401, "unauthenticated");
    },
  );

  test(
    "racing first calls get one sandbox, and new conversations spread",
    { bucket: false, lease: "15s" },
    async (cluster) => {
      const nodes = await cluster.start(["a", "b", "c"]);
      for (let i = 0; i < 9; i++) {
        const boots = await Promise.all(
          nodes.map(({ install }) => install.output("readlink /proc/self/ns/pid", "-c", `c${i}`)),
        );
        assert.equal(new Set(boots).size, 1);
      }
      const counts = await Promise.all(
        nodes.map(async ({ install }) => (await install.json("status")).sandboxes),
      );
      assert.equal(counts[0] + counts[1] + counts[2], 9);
      const busiest = nodes[counts.indexOf(Math.max(...counts))];
      let made = 0;
      await until("it has heard of the others", async () => {
        const { node } = await busiest.api.ok("PUT", `/v1/conversations/d${made}`);
        await busiest.api.exec(`/v1/conversations/d${made++}`, "true");
        return node !== busiest.name || pause(200);
      });
    },
  );

  const FILES = `mkdir -p d/$(printf 'x%.0s' {1..200}){,/y}; echo deep >"$(printf 'd/\\377\\n')"; head -c 20M /dev/urandom >big
    ln big hard; ln -s /nowhere soft; mkfifo pipe; truncate -s 200M holes; touch -d 2001-01-01 old; chmod 4711 old; python3 -c 'import os; os.setxattr("big", "user.café", bytes(3000))'; mkdir shut; chmod 0 shut
    (for i in {1..30}; do n=$(printf 'n%.0s' {1..200}); mkdir $n; cd $n; done; echo bottom >file)`;
  const FACTS = `find . /etc/opaque -mindepth 1 -printf '%p %y %m %U %n %l %T@\\n' 2>&- | sort | md5sum; md5sum big; python3 -c 'import os; print(os.listxattr("big"))'; du -m holes; stat -c %s holes; ls /etc/hosts /etc/passwd /etc/shells 2>&1; :`;
  for (const [who, user] of Object.entries({
    root: SELF.uid === 0 ? SELF : null,
    "a user": ORDINARY,
  })) {
    test(`a drained node's files wake whole on another, as ${who}`, {}, async (cluster, t) => {
      if (!user) return cannotRun(t, "it needs root");
      const [a] = await cluster.start(["a"], user);
      await a.install.output(FILES, "-c", "c");
      await a.install.output(
        "rm /etc/hosts; mkdir -p /etc/opaque/inner",
        "-c",
        "c",
        "--user",
        "root",
      );
      const facts = await a.install.output(FACTS, "-c", "c");
      await a.install.json("snapshot", "create", "c", "first");
      await importImage(a.install, "tiny", rootOf("1"));
      await push(a.install, versioned("app", "one"));
      const tiny = await environment(a.install, "tiny", 'image = "tiny"', 'bundles.app = "app"');
      const [, b] = await cluster.start(["b"], user);
      await b.install.json("drain", "a");
      assert.equal((await a.server.ended).status, 0);
      assert.deepEqual(
        (await b.install.json("nodes")).map(({ state }) => state),
        ["stopped", "ready"],
      );

      const woken = await b.install.result(FACTS, "-c", "c");
      assert.deepEqual([woken.stdout, reasonsOf(woken)], [facts, ["sandbox_restarted"]]);
      await b.install.output("rm big", "-c", "c");
      await b.install.json("snapshot", "restore", "c", "first");
      assert.match(await b.install.output("ls", "-c", "c"), /^big$/m);
      assert.equal(
        (await b.install.run(["exec", ...tiny, "--", "sh", "-c", "app-version; cat /version"]))
          .stdout,
        "one\n1",
      );
      await b.install.json("rm", "c");
      await a.start();
      await until(
        "its old files have gone",
        () =>
          !a.install
            .stored("disks")
            .some((disk) =>
              fs.existsSync(`${a.install.home}/sandboxes/disks/${disk}/root/workspace/big`),
            ),
      );
      await until("the bucket has no disk", () =>
        store.keys(cluster.prefix).every((key) => !key.includes("/disks/")),
      );
    });
  }

  test(
    "a review mount's changes move with their conversation, and any node applies them",
    {},
    async (cluster) => {
      const [a] = await cluster.start(["a"]);
      const source = a.install.path("project");
      await a.install.host("mkdir -p project/lib; cd project; echo 1 | tee kept edited lib/gone");
      const script = "echo 2 >edited; rm -r lib; echo 3 >added";
      await a.install.output(script, "-c", "c", "--mount", `${source}:/workspace:review`);
      const [, b] = await cluster.start(["b"]);
      const patch = async () => (await b.install.run(["diff", "c"])).stdout;
      const first = await patch();
      assert.deepEqual(
        first.match(/^diff --git \S+/gm),
        ["added", "edited", "lib/gone"].map((name) => `diff --git a/${name}`),
      );
      await b.install.json("drain", "a");
      assert.equal((await a.server.ended).status, 0);
      assert.equal(await patch(), first);
      assert.equal(await b.install.output("cat *", "-c", "c"), "3\n2\n1\n");
      assert.equal(fs.readFileSync(`${source}/edited`, "utf8"), "1\n");
      await b.install.json("apply", "c");
      assert.deepEqual(
        fs.readdirSync(source).map((name) => [name, fs.readFileSync(`${source}/${name}`, "utf8")]),
        [
          ["added", "3\n"],
          ["edited", "2\n"],
          ["kept", "1\n"],
        ],
      );
    },
  );

  test("draining under load loses no file, and repeats no command", {}, async (cluster) => {
    const [a] = await cluster.start(["a"]);
    const paths = await Promise.all(["0", "1", "2", "3"].map((id) => a.api.conversation(id)));
    const [, b] = await cluster.start(["b"]);
    let [isOver, done] = [false, 0];
    const clients = paths.map(async (path) => {
      const sure = [];
      for (let i = 0; !isOver; i++, done++) {
        const result = await exec(b, `echo ${i} >>log`, path);
        if (result.error) assert.equal(result.error.code, "sandbox_lost");
        else sure.push(`${i}`);
      }
      const last = await exec(b, "cat log", path);
      const lines = last.stdout.trim().split("\n");
      assert.deepEqual(
        [lines.filter((line) => sure.includes(line)), reasonsOf(last)],
        [sure, ["sandbox_restarted"]],
      );
    });
    await until("they are busy", () => done > 40);
    assert.equal((await a.signal("SIGTERM")).status, 0);
    const earlier = done;
    await until("they go on", () => done > earlier + 40);
    isOver = true;
    await Promise.all(clients);
    assert.deepEqual(
      (await b.install.json("ls")).map(({ node }) => node),
      ["b", "b", "b", "b"],
    );
  });

  test(
    "a lost node's conversations get their last saved files, and both audiences their time",
    {},
    async (cluster) => {
      const [a] = await cluster.start(["a"]);
      await a.install.output("touch saved", "-c", "c");
      const slept = Date.now();
      await a.install.json("sleep", "c");
      await cluster.saved(1);
      const savedBy = Date.now();
      for (const id of ["c", "new"]) await a.install.output("touch unsaved", "-c", id);
      cluster.gate.shut();
      await a.install.json("snapshot", "create", "new", "late");
      await a.signal("SIGKILL");
      cluster.gate.isShut = false;
      const [, b] = await cluster.start(["b"]);
      const early = await b.api.call("POST", `${C}/exec`, { command: "true" });
      assertError(early, 503, "node_unavailable");

      assert.equal((await exec(b, "ls")).stdout, "saved\n");
      const { notices } = await b.api.ok("GET", `${C}/notices`);
      assert.deepEqual(
        notices.map(({ reason, audience }) => `${reason} ${audience}`),
        ["sandbox_reset user", "sandbox_reset model"],
      );
      for (const { text } of notices) {
        const time = Date.parse(/saved at (\S+Z)/.exec(text)[1]);
        assert.ok(time > slept - 1000 && time <= savedBy, text);
      }
      const blank = await exec(b, "ls", "/v1/conversations/new");
      assert.deepEqual([blank.stdout, reasonsOf(blank)], ["", ["sandbox_reset"]]);
      assert.match(blank.notices[0].text, /node 'a' was lost, and no copy.*are gone: late/);
      assert.deepEqual(await b.install.json("snapshot", "ls", "new"), []);
    },
  );

  test(
    "without a bucket, a conversation waits for its node, or is reset on request",
    { bucket: false },
    async (cluster) => {
      const [a] = await cluster.start(["a"]);
      for (const id of ["c", "d"]) await a.install.output("touch kept", "-c", id);
      const [, b] = await cluster.start(["b"]);
      await a.signal("SIGKILL");
      await until("it says where the files are", async () =>
        /node_unavailable: .*node 'a', which is lost\n.*carrel reset/.test(
          (await b.install.bash("true", "-c", "c")).stderr,
        ),
      );
      await b.api.ok("POST", "/v1/conversations/d/reset");
      assert.deepEqual(reasonsOf(await b.install.result("ls", "-c", "d")), ["sandbox_reset"]);
      assertRefused(await a.install.run(["ls"]), 1, "daemon_unavailable", /cluster's node/);
      await a.start();
      const back = await exec(b, "ls");
      assert.deepEqual([back.stdout, reasonsOf(back)], ["kept\n", ["sandbox_restarted"]]);
    },
  );

  test(
    "a failed upload keeps the files, and a corrupt object is never used",
    {},
    async (cluster) => {
      const [a] = await cluster.start(["a"]);
      await a.install.output("touch kept", "-c", "c");
      const [, b] = await cluster.start(["b"]);
      cluster.gate.shut();
      const stopped = await a.signal("SIGTERM");
      assert.deepEqual(
        [stopped.status, /files of 'c' are not saved/.test(stopped.stderr)],
        [1, true],
      );
      assertRefused(
        await b.install.bash("true", "-c", "c"),
        125,
        "node_unavailable",
        /which is stopped/,
      );
      cluster.gate.isShut = false;
      await a.start();
      await cluster.saved(1);
      await a.signal("SIGTERM");

      const [key] = store.keys(cluster.prefix).filter((each) => each.includes("/disks/"));
      store.call("PUT", `/${key}`, "something else");
      assertRefused(
        await b.install.bash("true", "-c", "c"),
        125,
        "io_error",
        /corrupt.*\n.*carrel reset/,
      );
      await b.install.json("reset", "c");
      assert.equal(await b.install.output("ls", "-c", "c"), "");
    },
  );

  test("a node that has lost its own files tells how old the bucket's are", {}, async (cluster) => {
    const [a] = await cluster.start(["a"]);
    await a.install.output("echo 1 >version", "-c", "c");
    await a.install.json("sleep", "c");
    await cluster.saved(1);
    await a.install.output("echo 2 >version", "-c", "c");
    await a.signal("SIGKILL");
    const disk = cluster.sql("SELECT convert_from(disk, 'UTF8') FROM conversations");
    fs.renameSync(`${a.install.home}/sandboxes/disks/${disk}`, a.install.path("lost"));
    await a.start();
    const next = await exec(a, "cat version");
    assert.deepEqual([next.stdout, reasonsOf(next)], ["1\n", ["sandbox_reset"]]);
  });

  test("a bucket is added only while every node is stopped", {}, async (cluster) => {
    const { bucket } = cluster;
    cluster.bucket = null;
    const [a] = await cluster.start(["a"]);
    await a.install.output("touch kept", "-c", "c");
    const b = cluster.add("b");
    await assert.rejects(b.start("--bucket", bucket), /have not been stopped: a/);
    await a.signal("SIGTERM");
    await b.start("--bucket", bucket);
    await a.start();
    await a.signal("SIGTERM");
    assert.equal((await exec(b, "ls")).stdout, "kept\n");
  });

  test(
    "the overview counts the turns of every node, also of one that is gone",
    { bucket: false },
    async (cluster) => {
      const [a, b] = await cluster.start(["a", "b"]);
      const file = a.install.write("agent.toml", agent(a.install));
      for (const flags of [[], ["-c", "c"]])
        await a.install.run(["run", "-e", file, ...flags, steps(["say", "Done."])]);
      await a.api.ok("DELETE", C);
      await a.signal("SIGTERM");
      const { turns, outcomes } = await b.api.ok("GET", "/v1/overview");
      assert.deepEqual([turns, outcomes[0].status], [2, "completed"]);
    },
  );

  test("one command moves an install over, whole", { bucket: false }, async (cluster) => {
    const node = cluster.add("a");
    const { install } = node;
    await importImage(install, "tiny", rootOf("1"));
    await push(install, versioned("app", "one"));
    await install.run(["secret", "set", "s"], { input: "very-secret" });
    await install.json("token", "create", "--label", "é");
    await install.bash(
      "touch kept; curl -s http://a.test",
      ...(await environment(install, "e", 'bundles.app = "app"')),
      "-c",
      "é\\c",
    );
    const reach = `localhost:${(await website(install)).port}`;
    const fetchOnce = () => install.output(`curl -sS ${reach}`, "-c", "é\\c", "--allow", reach);
    await fetchOnce();
    await install.json("snapshot", "create", "é\\c", "first");
    await install.json("stop");
    const views = [
      ["env", "ls"],
      ["image", "ls"],
      ["bundle", "ls"],
      ["secret", "ls"],
      ["token", "ls"],
      ["snapshot", "ls", "é\\c"],
      ["events", "é\\c"],
      ["denials", "é\\c"],
      ["connections", "é\\c"],
    ];
    const everything = () => Promise.all(views.map((view) => install.json(...view)));
    const earlier = await everything();
    assertRefused(
      await install.run(["serve", "--database", cluster.database]),
      1,
      "conflict",
      /carrel migrate/,
    );
    assert.equal((await install.run(["migrate", "--database", cluster.database])).status, 0);
    Object.assign(cluster, {
      key: fs.readFileSync(`${install.home}/secret.key`, "utf8"),
      token: "none",
    });
    await node.start();
    assert.deepEqual(await everything(), earlier);
    assert.equal(await install.output("ls; app-version", "-c", "é\\c"), "kept\none\n");
    await fetchOnce();
    assert.equal((await install.json("connections", "é\\c"))[0].connections, 2);

    const other = cluster.add("b").install;
    await other.json("token", "create");
    assertRefused(
      await other.run(["migrate", "--database", cluster.database]),
      1,
      "conflict",
      /is in use/,
    );
    assert.equal((await other.json("token", "ls")).length, 1);
  });

  test(
    "a wrong URL, key, bucket or schema stops the start, and prints no password",
    {},
    async (cluster) => {
      await cluster.start(["a"]);
      const { install } = cluster.add("b");
      const { database, bucket } = cluster;
      const key = ["--secret-key", install.write("key", cluster.key)];
      const refused = async (complaint, flags, env) => {
        const { status, stderr } = await install.run(["serve", "--database", ...flags], { env });
        assert.ok(status === 1 || status === 2, stderr);
        assert.match(stderr, complaint);
        assert.doesNotMatch(stderr, /made-up/);
      };
      await refused(/URL is malformed/, [database.replace(PASSWORD, "a@made-up/b")]);
      await refused(/URL is malformed/, [database.replace("postgres:", "mysql:")]);
      await refused(/password authentication failed/, [database.replace(PASSWORD, "made-up-too")]);
      await refused(/does not exist/, [`${database}x`]);
      await refused(/Connection refused/, [database.replace(/:\d+/, ":1")]);
      await refused(/a key that this node was not given/, [database]);
      await refused(/another key/, [
        database,
        "--secret-key",
        install.write("other", "ab".repeat(32)),
      ]);
      await refused(/cannot write to .*403/, [database, ...key], {
        AWS_SECRET_ACCESS_KEY: "made-up-wrong",
      });
      await refused(/the cluster's bucket is/, [database, ...key, "--bucket", `${bucket}/other`]);
      cluster.sql("UPDATE schema_version SET version = 999");
      await refused(/version 999/, [database, ...key]);
    },
  );
});

it(
  "while the database is down, calls fail at once and sandboxes stand still, and then go on",
  { timeout: 180_000 },
  async (t) => {
    const postgres = await Postgres.open("-F");
    const cluster = await Cluster.open(postgres, null, "--lease", "3s");
    t.after(() => cluster.close().finally(() => postgres.close()));
    const [a] = await cluster.start(["a"]);
    fs.chmodSync(a.install.folder, 0o755);
    await a.install.host("mkdir seen");
    await a.install.output(
      "while :; do echo >>/seen/ticks; sleep 0.02; done >&- 2>&- &",
      "-c",
      "c",
      "--mount",
      "seen:/seen:rw",
    );
    const [, b] = await cluster.start(["b"]);
    await postgres.stop();
    assertError(await b.api.call("GET", C), 503, "daemon_unavailable", /database/);
    await until("it is not ready", async () => (await a.api.call("GET", "/readyz")).status === 503);
    assert.equal((await a.api.call("GET", "/healthz")).status, 200);
    await until("they stand still", async () =>
      /^t/m.test((await a.install.host(`ps -o stat= -p "$(pgrep -d, -f '/seen/tick[s]')"`)).stdout),
    );
    const ticks = () => fs.statSync(a.install.path("seen/ticks")).size;
    const held = ticks();
    await postgres.start();
    assert.deepEqual(reasonsOf(await exec(b, "true")), []);
    await until("they go on", () => ticks() > held + 2);
  },
);
