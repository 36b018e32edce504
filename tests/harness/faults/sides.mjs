// Runs one row of the table without Carrel, or with it.
import assert from "node:assert/strict";
import fs from "node:fs";
import { fileURLToPath } from "node:url";

import { mount } from "../../e2e/support/boundary.mjs";
import { watch } from "../../e2e/support/install.mjs";
import { startModel } from "../../e2e/support/model.mjs";
import { table } from "../../e2e/support/upstream.mjs";
import { judge, play, PROMPT, SETUPS, WORK_FILE } from "./rows.mjs";

const SLOWDOWN = Number(process.env.CARREL_TEST_SLOWDOWN ?? 1);
const ALONE = fileURLToPath(new URL("alone.mjs", import.meta.url));
const ISOLATED = [
  ...["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"],
  ...["sh", "-c", 'busybox ip link set lo up && exec "$@"', "sh"],
];

// A start takes seconds of a processor, and counts against the row's time. The rest is waiting.
let freeStarts = 3;
const waitingToStart = [];

/** Runs `side(started)` once fewer than three others are starting. */
async function whenFree(side) {
  if (freeStarts > 0) freeStarts--;
  else await new Promise((resolve) => waitingToStart.push(resolve));
  let started;
  new Promise((resolve) => (started = resolve)).then(() => {
    if (waitingToStart.length > 0) waitingToStart.shift()();
    else freeStarts++;
  });
  return side(started).finally(started);
}

/** A lasting fault is retried for minutes, and nothing would be learnt by waiting for that. */
const secondsFor = ({ ending, minutes = ending ? 1 : 3 }) => Math.ceil(minutes * 60 * SLOWDOWN);

function newFolder(install, prefix) {
  const folder = fs.mkdtempSync(install.path(prefix));
  fs.chownSync(folder, install.user.uid, install.user.gid);
  return folder;
}

/** `bundle` is the folder in which the harness is installed. */
export const withoutCarrel = (install, harness, bundle, row) =>
  whenFree(async (started) => {
    const given = [harness, row.name, bundle, newFolder(install, "alone-"), secondsFor(row) * 1000];
    const running = watch(install.spawn([...ISOLATED, process.execPath, ALONE, ...given]));
    running.child.stdout.once("data", started);
    const { status, stdout, stderr } = await running.ended;
    assert.equal(status, 0, stderr);
    return JSON.parse(stdout.trimEnd().split("\n").at(-1));
  });

export const withCarrel = (install, harness, row) =>
  whenFree(async (started) => {
    const model = await startModel();
    install.cleanUps.push(() => model.close());
    play(model, row, started);
    const workspace = newFolder(install, "with-");
    const environment = `${workspace}.toml`;
    fs.writeFileSync(
      environment,
      table("model", { ...SETUPS[harness], url: model.url, key: "${secret:model}" }) +
        mount(workspace, "/workspace", 'mode = "rw"'),
    );
    const flags = ["-e", environment, "--harness", harness, "--timeout", `${secondsFor(row)}s`];
    const { status, stdout, stderr } = await install.run(["run", "--json", ...flags, PROMPT]);
    assert.ok(stdout, `it exited with ${status} and no outcome: ${stderr}`);
    const file = `${workspace}/${WORK_FILE}`;
    const written = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "";
    return {
      exitStatus: status,
      outcome: JSON.parse(stdout),
      stderr,
      ...judge(row, model.requests, written),
    };
  });
