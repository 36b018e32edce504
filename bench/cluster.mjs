// A command on one daemon with SQLite, on its owner in a cluster, and by way of another node; and
// what each operation asks of PostgreSQL. CARREL_TEST_PROGRAMS names the programs' folder.
import { once } from "node:events";
import http from "node:http";
import { setTimeout as pause } from "node:timers/promises";
import { Cluster } from "../tests/cluster/support/cluster.mjs";
import { NO_WEED, Postgres, Seaweed } from "../tests/cluster/support/servers.mjs";
import { Install, ORDINARY } from "../tests/e2e/support/install.mjs";
import { serve } from "../tests/e2e/support/server.mjs";

const ROUNDS = 1000;
const IDLE_MS = 30_000;
const agent = new http.Agent({ keepAlive: true });

async function timeCommand({ url, headers }) {
  const began = performance.now();
  const request = http.request(`${url}/v1/conversations/c/exec`, {
    method: "POST",
    headers,
    agent,
  });
  const [response] = await once(request.end('{"argv":["true"]}'), "response");
  const body = Buffer.concat(await response.toArray());
  if (JSON.parse(body).exit_code !== 0) throw new Error(`${body}`);
  return performance.now() - began;
}

async function compare(clients) {
  const times = clients.map(() => []);
  for (let round = -100; round < ROUNDS; round++)
    for (const [i, client] of clients.entries()) {
      const taken = await timeCommand(client);
      if (round >= 0) times[i].push(taken);
    }
  return times.map((each) => each.sort((a, b) => a - b)[ROUNDS / 2]);
}

const postgres = await Postgres.open("-c", "shared_preload_libraries=pg_stat_statements");
const store = NO_WEED ? null : await Seaweed.open();
const cluster = await Cluster.open(postgres, store);
const alone = new Install(ORDINARY);

async function traffic(label, count, work) {
  cluster.sql("SELECT pg_stat_statements_reset()");
  await work();
  const totals = cluster.sql(
    "SELECT sum(calls), sum(rows) FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat%'",
  );
  const [statements, rows] = totals.split("|").map((each) => (each / count).toFixed(1));
  console.log(`${label}: ${statements} statements, ${rows} rows`);
}

try {
  const { admin } = await serve(alone);
  await admin.conversation("c");
  const [a] = await cluster.start(["a"]);
  await a.api.conversation("c");
  const [, b] = await cluster.start(["b", "c"]);
  cluster.sql("CREATE EXTENSION pg_stat_statements");
  const [plain, owned, relayed] = await compare([admin, a.api, b.api]);
  console.log(`a command with SQLite: ${plain.toFixed(3)} ms`);
  for (const [label, taken, most] of [
    ["on its owner", owned, 1.3],
    ["forwarded", relayed, 1.8],
  ])
    console.log(
      `${label}: ${taken.toFixed(3)} ms, ${(taken / plain).toFixed(2)} x (at most ${most})`,
    );

  const paths = Array.from({ length: 100 }, (_, i) => `/v1/conversations/n${i}`);
  const forEach = (label, act) =>
    traffic(label, paths.length, async () => {
      for (const path of paths) await act(path);
      await pause(100);
    });
  const idle = (label) =>
    traffic(`${label}, for a node and a second`, (3 * IDLE_MS) / 1000, () => pause(IDLE_MS));
  await forEach("a command on its owner", () => timeCommand(a.api));
  await forEach("a forwarded command", () => timeCommand(b.api));
  await idle("idle with 1 sandbox");
  await forEach("making a conversation, and its first command", async (path) => {
    await a.api.ok("PUT", path);
    await a.api.exec(path, "true");
  });
  await idle("idle with 101 sandboxes");
  await traffic("a sleep, with its upload", paths.length, async () => {
    for (const path of paths) await a.api.ok("POST", `${path}/sleep`);
    if (store) await cluster.saved(paths.length);
  });
  await forEach("a wake, with its command", (path) => a.api.exec(path, "true"));
  await forEach("a removal", (path) => a.api.ok("DELETE", path));
} finally {
  agent.destroy();
  await Promise.all([alone.close(), cluster.close()]).finally(() =>
    Promise.all([postgres.close(), store?.close()]),
  );
}
