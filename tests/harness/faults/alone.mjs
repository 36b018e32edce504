// Runs one row with a harness and no Carrel, in a network namespace that has only loopback.
// Usage: alone.mjs HARNESS ROW BUNDLE HOME LIMIT_MS. It prints "asked", and then the result as JSON.
import fs from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { openSession, startPeer } from "../../../bench/rpc.mjs";
import { startModel } from "../../e2e/support/model.mjs";
import { prepareLaunch, readProfile } from "../support/profile.mjs";
import { judge, play, PROMPT, rowsFor, SETUPS, WORK_FILE } from "./rows.mjs";

const [harness, rowName, bundle, home, limitMs] = process.argv.slice(2);
const row = rowsFor(harness).find(({ name }) => name === rowName);
const shim = fileURLToPath(new URL("../../../bench/canned_mcp.sh", import.meta.url));
const cwd = `${home}/workspace`;
const tool = {
  name: "status",
  description: "Says how things are.",
  inputSchema: { type: "object" },
};
fs.mkdirSync(cwd);
fs.writeFileSync(`${cwd}/${WORK_FILE}`, "");
fs.writeFileSync(`${home}/tools.json`, JSON.stringify({ tools: [tool] }));

const model = await startModel();
play(model, row, () => console.log("asked"));

const profile = readProfile(harness);
const { api, name = profile.default_model[api] ?? "" } = SETUPS[harness];
const places = {
  url: model.url,
  key: "made-up-key",
  model: name,
  bundle,
  state: `${home}/state`,
  shim,
};
// These are the conditions under which Carrel starts a harness for a server on loopback.
const launch = prepareLaunch(profile, api === "openai" ? [api, "chat"] : [api], places);
const agent = startPeer(launch.command, {
  cwd,
  env: { ...launch.env, HOME: home, TMPDIR: home, PATH: "/usr/bin:/bin", LANG: "C.UTF-8" },
});

async function turn() {
  const mcpServers = launch.mcp_in_session
    ? [{ name: "carrel", command: shim, args: [], env: [] }]
    : [];
  const prompt = await openSession(agent, { cwd, mcpServers, _meta: launch.session_meta });
  if (launch.opening_prompt) await prompt(launch.opening_prompt);
  return { ending: "ended", text: await prompt(PROMPT) };
}

const result = await Promise.race([
  turn().catch((error) => ({ ending: "failed", text: error.message })),
  pause(Number(limitMs), { ending: "kept trying", text: "" }),
]);
const seen = judge(row, model.requests, fs.readFileSync(`${cwd}/${WORK_FILE}`, "utf8"));
const finished = seen.finished && result.ending === "ended";
// This is the namespace's first process, so the harness and all that it started end with it.
process.stdout.write(`${JSON.stringify({ ...result, ...seen, finished })}\n`, () => process.exit());
