// Usage: turn_client.mjs CARREL HARNESS ROUNDS, with CARREL_HOME set.
// Installs the harness, and runs one scripted turn through Carrel and without it, in turn. Prints
// four medians in milliseconds: the two of a first turn, and the two of a second.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { startModel } from "../tests/e2e/support/model.mjs";
import { prepareLaunch, readProfile } from "../tests/harness/support/profile.mjs";
import { listTools, median, openSession, startPeer } from "./rpc.mjs";

const [program, harness, rounds] = process.argv.slice(2);
const home = process.env.CARREL_HOME;
const beside = (path) => fileURLToPath(new URL(path, import.meta.url));
const carrel = async (...args) => (await promisify(execFile)(program, args)).stdout;

const profile = readProfile(harness);
const [api] = profile.apis;
const { digest } = JSON.parse(await carrel("harness", "install", harness, "--json"));
const model = await startModel();
const environment = `${home}/turn.toml`;
fs.writeFileSync(
  environment,
  `harness.name = "${harness}"\nmodel = { api = "${api}", url = "${model.url}", key = "scripted-key" }\n`,
);

/** Times `prompt`, which must have the harness run a command, call an MCP tool and answer. */
async function timedTurn(prompt) {
  model.script([
    { shell: "echo answer-$((6 * 7))" },
    { tool: "workspace_status" },
    { say: "All done." },
  ]);
  await pause(300);
  const started = performance.now();
  const said = await prompt("Do the work.");
  const taken = performance.now() - started;
  const [command, tool] = model.requests.at(-1).toolResults.slice(-2);
  assert.match(said, /All done/);
  assert.match(command, /answer-42/);
  assert.match(tool, /sandbox/i);
  return taken;
}

const throughCarrel =
  (...flags) =>
  (text) =>
    carrel("run", "-e", environment, ...flags, text);

/** Those that a turn through Carrel offers the model. */
async function deliveredTools() {
  await timedTurn(throughCarrel());
  const offered = model.requests.at(-1).toolNames;
  const server = startPeer([program, "mcp"]);
  const all = await listTools(server).finally(server.end);
  return all
    .filter(({ name }) => offered.includes(`mcp__carrel__${name}`))
    .map(({ name, description, inputSchema }) => ({ name, description, inputSchema }));
}
const tools = await deliveredTools();

/** Starts the harness from its profile, with `folder` as its home. */
function startBare(folder) {
  const places = {
    url: model.url,
    key: "scripted-key",
    model: profile.default_model[api] ?? "",
    bundle: `${home}/sandboxes/bundles/${digest.replace("sha256:", "")}`,
    state: `${folder}/state`,
    shim: beside("canned_mcp.sh"),
  };
  const conditions = api === "openai" ? [api, "chat"] : [api];
  const { command, env, session_meta } = prepareLaunch(profile, conditions, places);
  const cwd = `${folder}/workspace`;
  const agent = startPeer(command, {
    cwd,
    env: { ...env, HOME: folder, TMPDIR: folder, PATH: "/usr/bin:/bin", LANG: "C.UTF-8" },
  });
  const server = { name: "carrel", command: places.shim, args: [], env: [] };
  const mcpServers = profile.mcp_in_session ? [server] : [];
  return { agent, session: { cwd, mcpServers, _meta: session_meta } };
}

/** The times of a first turn, with the start, and of a second. */
async function withoutCarrel() {
  const folder = fs.mkdtempSync(`${home}/bare-`);
  fs.mkdirSync(`${folder}/workspace`);
  fs.writeFileSync(`${folder}/tools.json`, JSON.stringify({ tools }));
  let bare, prompt;
  try {
    const first = await timedTurn(async (text) => {
      bare = startBare(folder);
      prompt = await openSession(bare.agent, bare.session);
      if (profile.opening_prompt) await prompt(profile.opening_prompt);
      return prompt(text);
    });
    return [first, await timedTurn(prompt)];
  } finally {
    await bare?.agent.end();
  }
}

async function withCarrel() {
  const first = await timedTurn(throughCarrel("-c", "turns"));
  const second = await timedTurn(throughCarrel("-c", "turns"));
  await carrel("rm", "turns");
  return [first, second];
}

const times = [];
for (let round = -1; round < Number(rounds); round++) {
  const [ours, peer] = [await withCarrel(), await withoutCarrel()];
  if (round >= 0) times.push([ours[0], peer[0], ours[1], peer[1]]);
}
console.log(times[0].map((_, column) => median(times.map((row) => row[column]))).join(" "));
await model.close();
