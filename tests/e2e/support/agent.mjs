// Turns with agent.py as the harness. See that file for the steps that a prompt can have.
import assert from "node:assert/strict";
import fs from "node:fs";

import { mount } from "./boundary.mjs";
import { until } from "./install.mjs";
import { startModel } from "./model.mjs";
import { table } from "./upstream.mjs";

export const KEY = "real-key-made-up-for-tests";

export const steps = (...each) => JSON.stringify(each);

/** The part of an environment file that names the agent. */
export function agent(install, ...flags) {
  const file = install.path("agent.py");
  if (!fs.existsSync(file))
    install.write("agent.py", fs.readFileSync(new URL("agent.py", import.meta.url)));
  const command = ["python3", "-IS", "/opt/agent.py", ...flags];
  return mount(file, "/opt/agent.py") + table("harness", { command });
}

/** The client tool "connect", which needs a `service`. */
export const CONNECT = table("tools.client.connect", {
  description: "Asks the user to connect an account.",
  input_schema: {
    type: "object",
    required: ["service"],
    properties: { service: { type: "string" } },
  },
});

/** The step that calls it, for all these services at once. */
export const connecting = (...services) => [
  "call",
  ...services.map((service) => ["connect", { service }]),
];

/** The scripted model, with KEY stored as the secret that `modelAt` names. */
export async function scriptedModel(install) {
  const model = await startModel({ toollessIsSide: false });
  install.cleanUps.push(() => model.close());
  const stored = await install.run(["secret", "set", "model"], { input: KEY });
  assert.equal(stored.status, 0, stored.stderr);
  return model;
}

export const modelAt = (url, more) =>
  table("model", { api: "anthropic", url, key: "${secret:model}", retries: 0, ...more });

export const ofType = (events, wanted) => events.filter(({ type }) => type === wanted);

/**
 * Starts `carrel activate`, in the conversation "c" unless the request names another. `ended` gives
 * its exit status, events and outcome.
 */
export function startActivation(install, flags, request, options) {
  const running = install.start(["activate", ...flags], options);
  running.child.stdin.end(JSON.stringify({ conversation: "c", ...request }));
  const ended = running.ended.then((result) => {
    const lines = result.stdout.split("\n").slice(0, -1);
    const events = lines.map((line) => JSON.parse(line));
    return { ...result, events, outcome: events.at(-1) };
  });
  return { ...running, ended };
}

export const activate = (...given) => startActivation(...given).ended;

export function assertEnded({ status, outcome }, exit, wanted, reason = null, pattern) {
  assert.deepEqual(
    [status, outcome.type, outcome.status, outcome.reason],
    [exit, "outcome", wanted, reason],
    JSON.stringify({ exit: status, ...outcome }),
  );
  if (pattern) assert.match(`${outcome.error.message}\n${outcome.error.hint}`, pattern);
}

/** The texts of each prompt that the agent has had, as one string. */
export async function promptsIn(install, id = "c") {
  const lines = (await install.output("cat prompts", "-c", id)).trim().split("\n");
  return lines.map((line) => JSON.parse(line).join("\n"));
}

export const pendingApproval = (install) =>
  until("a request waits", async () => (await install.json("approvals"))[0]);
