// Makes, uses and removes conversations among faults, checks each answer against a model, and checks
// that nothing is left. The seed fixes each caller's choices, though not how the callers interleave.
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { parseArgs } from "node:util";

import { ABUSES } from "../e2e/support/abuses.mjs";
import { ORDINARY, SELF, until } from "../e2e/support/install.mjs";
import { Client } from "../e2e/support/server.mjs";
import { Doors } from "./doors.mjs";
import { Saboteur } from "./saboteur.mjs";
import { Site } from "./site.mjs";
import { Worker } from "./worker.mjs";

const WORKERS = 4;
const PLANTS = ["lost-write", "untold-loss", "leak", "descriptor"];
// The database's free pages, the limits of its spare room and its journal, and the allocator's slack.
// Every other count must be equal.
const SLACK = { diskKiB: 3072, spareKiB: 16_448, journalKiB: 8256, memoryKiB: 2048 };

const { values: options } = parseArgs({
  options: {
    cycles: { type: "string", default: "100000" },
    seed: { type: "string", default: "1" },
    "fault-every": { type: "string", default: "100" },
    as: { type: "string", default: "user" },
    plant: { type: "string" },
    sanitized: { type: "boolean" },
  },
});
const [cycles, seed, faultEvery] = ["cycles", "seed", "fault-every"].map((name) => {
  assert.match(options[name], /^[1-9]\d{0,8}$/, `--${name} takes a whole number above zero`);
  return Number(options[name]);
});
assert.ok(["user", "root"].includes(options.as), "--as takes user or root");
assert.ok([undefined, ...PLANTS].includes(options.plant), `--plant takes one of ${PLANTS}`);
assert.equal(SELF.uid, 0, "the soak needs root, for its file system and its cgroups");

function seeded(stream) {
  let state = ((seed * 7919 + stream * 104729) % 2147483646) + 1;
  const below = (bound) =>
    Math.floor(((state = (state * 48271) % 2147483647) / 2147483647) * bound);
  return { below, pick: (items) => items[below(items.length)] };
}

const counts = {};
const tally = (what) => (counts[what] = (counts[what] ?? 0) + 1);
const began = Date.now();
const say = (text) => console.log(`${Math.round((Date.now() - began) / 1000)} s: ${text}`);

async function runCycles(count, workers, saboteur, random) {
  let begun = 0;
  const work = async (worker) => {
    while (begun++ < count) {
      if (random.below(faultEvery) === 0) saboteur.strike();
      await worker.cycle();
      if (tally("cycles") % 10_000 === 0) say(`${counts.cycles} cycles`);
    }
    await worker.leave();
  };
  await Promise.all(workers.map(work));
  await saboteur.rest();
}

/** Brings the daemon to one known state, with nobody connected and its pools full. */
async function settle(site, doors) {
  await site.install.output("true");
  await site.install.output("true", "-c", "settle");
  await site.install.json("rm", "settle");
  doors.closeConnections();
  await until("the pools have filled", async () => (await site.install.json("status")).pool === 4);
}

/** The least of each count by the time they stand still. Teardown goes on behind the last answer. */
async function steady(measure, isAwaited = () => true) {
  let [last, unchanged] = [measure(), 0];
  const least = { ...last };
  await until("the counts stand still", () => {
    const next = measure();
    for (const [key, n] of Object.entries(next)) least[key] = Math.min(least[key], n);
    const isSame = Object.keys(next).every((key) => key in SLACK || next[key] === last[key]);
    unchanged = isSame && isAwaited(next) ? unchanged + 1 : 0;
    last = next;
    return unchanged >= 30;
  });
  return least;
}

async function requireReturn(start, measure) {
  const slack = { ...SLACK, ...(options.sanitized && { memoryKiB: Infinity }) };
  const excess = (counted) =>
    Object.entries(counted)
      .filter(([key, n]) => n > start[key] + (slack[key] ?? 0))
      .map(([key, n]) => `${key} went from ${start[key]} to ${n}`);
  await steady(measure, (counted) => excess(counted).length === 0).catch((error) =>
    assert.fail(`leak: ${excess(measure()).join(", ") || error.message}`),
  );
  say(`before ${JSON.stringify(start)}`);
  say(`after  ${JSON.stringify(measure())}`);
}

/** As the daemon's own user, because it hangs up on anyone else. */
async function leaveConnectionOpen(install) {
  process.seteuid(install.user.uid);
  const connection = net.connect(`${install.home}/daemon.sock`);
  process.seteuid(SELF.uid);
  await once(connection.unref().resume(), "connect");
}

async function soak(site) {
  const { install } = site;
  await site.start();
  const limits = install.write("limited.toml", 'limits = { memory = "64MiB", processes = 32 }');
  await install.json("env", "apply", limits, "--name", "limited");
  // Its key file would otherwise come with the first E2B sandbox.
  await install.run(["secret", "set", "any"], { input: "made up" });
  const doors = new Doors(site, (await install.json("token", "create", "--admin")).token);
  // A sanitized daemon needs more memory than the abuses leave it.
  if (!options.sanitized) {
    const { token } = await install.json("token", "create", "--tenant", "culprit");
    site.culprit = new Client(`http://127.0.0.1:${site.port}`, token);
    // Connections that fetch() kept open would count as the daemon's own, and hide a leak.
    site.culprit.headers.connection = "close";
  }
  await settle(site, doors);
  const fresh = site.holdings();
  await site.end("SIGTERM");
  const [untouched, firstNames] = [site.traces(), new Set(site.names())];
  await site.start();

  const saboteur = new Saboteur(site, seeded(0));
  const workers = Array.from({ length: WORKERS }, (_, index) => {
    const parts = { doors, saboteur, tally, random: seeded(index + 1), plant: options.plant };
    return new Worker(`w${index}`, parts);
  });
  const random = seeded(WORKERS + 1);
  const run = (share) => runCycles(Math.ceil(cycles * share), workers, saboteur, random);

  site.mayLoseDaemon = true;
  await run(0.3);
  // A new daemon would hide a leak, so the rest is on one. It first fills its caches.
  site.mayLoseDaemon = false;
  // The first crowd of connections leaves about 3 MiB in use for good, and later ones add nothing.
  if (site.culprit)
    await saboteur.abuse(ABUSES.find(({ title }) => /thousand callers/.test(title)));
  await run(0.1);
  await settle(site, doors);
  // An abuse's connections and memory take a while to go, and would hide a leak if they counted.
  const isQuiet = ({ descriptors, memoryKiB }) =>
    descriptors < 2 * fresh.descriptors &&
    (options.sanitized || memoryKiB < fresh.memoryKiB + 8192);
  const warm = await steady(() => site.holdings(), isQuiet);
  if (options.plant === "descriptor") await leaveConnectionOpen(install);
  await run(0.6);
  await settle(site, doors);
  await requireReturn(warm, () => site.holdings());

  assert.deepEqual(await install.json("ls"), [], "leak: conversations are left");
  await site.end("SIGTERM");
  await requireReturn(untouched, () => site.traces()).catch((error) => {
    const added = site.names().filter((name) => !firstNames.has(name));
    say(`new on the disk: ${added.slice(0, 20).join(", ")}`);
    throw error;
  });
  say(JSON.stringify({ ...counts, faults: saboteur.counts }));
}

const site = await Site.open(options.as === "root" ? SELF : ORDINARY);
const trouble = new Promise((_, reject) => {
  process.on("uncaughtException", reject).on("SIGINT", reject).on("SIGTERM", reject);
});
const failure = await Promise.race([soak(site), trouble]).catch((error) => error);
console.log(
  failure ? `FAILED after ${counts.cycles} cycles: ${failure.stack ?? failure}` : "clean",
);
site.abandon(Boolean(failure));
process.exit(failure ? 1 : 0);
