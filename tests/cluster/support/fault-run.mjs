// Three nodes under load, and faults in a seeded order. It prints what it has recorded.
// It needs root, and a network namespace of its own.
// Usage: fault-run.mjs SEED ROUNDS [no-fence|no-epoch]
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { until } from "../../e2e/support/install.mjs";
import { children, descendants, procFile } from "../../e2e/support/processes.mjs";
import { Cluster } from "./cluster.mjs";
import { staleWrites } from "./history.mjs";
import { Postgres, Seaweed } from "./servers.mjs";

const [seed, rounds, sabotage] = process.argv.slice(2);
let state = Number(seed);
const random = (count) => Math.floor(((state = (state * 48271) % 2147483647) / 2147483647) * count);
const nft = (rules) => execFileSync("nft", ["-f", "-"], { input: rules });

// Firewall rules must never reach a namespace that others use.
if (fs.readlinkSync("/proc/self/ns/net") === fs.readlinkSync(`/proc/${process.ppid}/ns/net`))
  throw new Error("run this under `unshare --net`");
execFileSync("busybox", ["ip", "link", "set", "lo", "up"]);
const [postgres, store] = await Promise.all([Postgres.open("-F"), Seaweed.open()]);
const cluster = await Cluster.open(postgres, store, "--lease", "2s", "--grace", "0");
// Outside every sandbox and node, so that no loss takes the evidence with it.
const seen = fs.mkdtempSync("/var/tmp/carrel-seen-");
fs.chmodSync(seen, 0o777);
const histories = ["0", "1", "2"].map((id) => ({ id, calls: [], generations: [] }));
let isOver = false;

function commandFor(id, number) {
  return `echo ${number} >>/seen/ran.${id}.$RANDOM$RANDOM
    if [ ! -e /tmp/name ]; then
      echo $RANDOM$RANDOM >/tmp/name
      while :; do echo $EPOCHREALTIME; sleep 0.05; done >>/seen/ticks.${id}.$(</tmp/name) 2>&- &
    fi
    echo ${number} >>file; cat /tmp/name file`;
}

async function call(method, path, body) {
  const { api } = cluster.nodes[random(3)];
  // A stalled node answers nothing, so a client gives up on it.
  const reply = await api
    .call(method, path, body, { signal: AbortSignal.timeout(1500) })
    .catch(() => null);
  return reply?.body ?? { error: { code: "sandbox_lost" } };
}

async function observe() {
  const { conversations = [] } = await call("GET", "/v1/conversations");
  for (const { id, generation } of conversations) histories[id].generations.push(generation);
  return conversations;
}

async function work({ id, calls }) {
  for (let number = 0; !isOver; number++) {
    const { error, stdout, notices } = await call("POST", `/v1/conversations/${id}/exec`, {
      command: commandFor(id, number),
    });
    const [sandbox, ...file] = stdout?.trim().split("\n") ?? [];
    calls.push({ number, error, sandbox, file: file.map(Number), notices });
    if (!sabotage && random(25) === 0) await call("POST", `/v1/conversations/${id}/sleep`);
    await pause(40);
  }
}

function allAreServed() {
  const counts = histories.map(({ calls }) => calls.length + 1);
  return until("every conversation is served", () =>
    histories.every(({ calls }, i) => calls.slice(counts[i]).some(({ error }) => !error)),
  );
}

const isTakenOver = (node) =>
  until("its conversation has moved", async () => {
    const name = (await observe())[0]?.node;
    return name && name !== node.name;
  });

const FAULTS = {
  async kill(node) {
    await node.signal("SIGKILL");
    await allAreServed();
    await node.start();
  },
  async stall(node) {
    node.signal("SIGSTOP");
    const thaw = () => {
      for (const pid of children(node.server.child.pid).flatMap(descendants))
        try {
          const holder = Number(/^TracerPid:\s+(\d+)/m.exec(procFile(pid, "status"))[1]);
          if (holder > 0) process.kill(holder, "SIGKILL");
          process.kill(pid, "SIGCONT");
        } catch {
          // It has just ended.
        }
    };
    const thawing = sabotage === "no-fence" && setInterval(thaw, 20);
    await isTakenOver(node);
    await allAreServed();
    await allAreServed();
    await until("the new owner's row is seen", async () => (await observe()).length > 0);
    clearInterval(thawing);
    node.signal("SIGCONT");
    await until("it has started afresh", () =>
      /taken for lost[^]* started, pid/.test(node.server.log().slice(node.logged)),
    );
  },
  async cut(node) {
    const others = [
      postgres.port,
      cluster.gate.port,
      ...cluster.nodes.map(({ nodePort }) => nodePort),
    ];
    nft(`table ip cut { chain out { type filter hook output priority 0
      meta skuid ${node.install.user.uid} tcp dport { ${others} } drop
      tcp dport ${node.nodePort} drop\n}\n}`);
    await isTakenOver(node);
    await allAreServed();
    nft("delete table ip cut");
  },
  async database() {
    await postgres.stop();
    for (const { api } of cluster.nodes)
      await until(
        "its lease has run out",
        async () => (await api.call("GET", "/readyz")).status === 503,
      );
    await postgres.start();
  },
  async bucket() {
    const logs = () =>
      cluster.nodes.map(({ server }) => server.log().split("are not saved").length).join();
    const before = logs();
    cluster.gate.shut();
    await until("an upload has failed", () => logs() !== before);
    cluster.gate.isShut = false;
  },
};

async function settle() {
  for (const { api } of cluster.nodes)
    await until(
      "it is ready",
      async () => (await api.call("GET", "/readyz").catch(() => ({}))).status === 200,
    );
  await allAreServed();
  return until("the list is read", async () => (await observe())[0]);
}

const linesOf = (kind, id) =>
  fs
    .readdirSync(seen)
    .filter((name) => name.startsWith(`${kind}.${id}.`))
    .map((name) =>
      fs.readFileSync(`${seen}/${name}`, "utf8").split("\n").filter(Boolean).map(Number),
    );

// A node that wakes may learn that it has lost its rows before it writes one. Then it is stalled again.
const MOST_STALLS = 6;
const lacksStaleWrite = () =>
  sabotage === "no-epoch" && histories.flatMap(staleWrites).length === 0;

const faults = [];
try {
  for (const [i, name] of ["a", "b", "c"].entries()) {
    const uid = 61240 + i;
    await cluster
      .add(name, {
        uid,
        gid: uid,
        prefix: ["setpriv", `--reuid=${uid}`, `--regid=${uid}`, "--clear-groups"],
      })
      .start();
  }
  if (sabotage === "no-epoch")
    cluster.sql(
      "CREATE OR REPLACE FUNCTION carrel_hold(node BYTEA, held BIGINT) RETURNS void LANGUAGE sql AS ''",
    );
  const { api } = cluster.nodes[0];
  await api.ok("PUT", "/v1/environments/default", {
    mounts: [{ source: seen, target: "/seen", mode: "rw" }],
  });
  for (const { id } of histories) await api.conversation(id);
  const workers = histories.map(work);
  for (let round = 0; round < (lacksStaleWrite() ? MOST_STALLS : Number(rounds)); round++) {
    for (const left = sabotage ? ["stall"] : Object.keys(FAULTS); left.length > 0;) {
      const { node: owner } = await settle();
      const node = cluster.nodes.find(({ name }) => name === owner);
      node.logged = node.server.log().length;
      faults.push(...left.splice(random(left.length), 1));
      await FAULTS[faults.at(-1)](node);
    }
  }
  await settle();
  isOver = true;
  await Promise.all(workers);
  console.log(
    JSON.stringify({
      faults,
      histories: histories.map((each) => ({
        ...each,
        ran: linesOf("ran", each.id).flat(),
        sandboxes: linesOf("ticks", each.id),
      })),
    }),
  );
} catch (error) {
  console.error(
    faults,
    error,
    ...cluster.nodes.map(({ server }) =>
      server
        ?.log()
        .replace(/.* request .*\n/g, "")
        .slice(-3000),
    ),
  );
  process.exitCode = 1;
} finally {
  isOver = true;
  nft("flush ruleset");
  await cluster.close().finally(() => Promise.all([postgres.close(), store.close()]));
  fs.rmSync(seen, { recursive: true });
}
