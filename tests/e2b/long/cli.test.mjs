// E2B's own command-line program, which scripts/test.sh installs.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { until } from "../../e2e/support/install.mjs";
import { withCurrentSdk } from "../support/sdk.mjs";

const CLI = fileURLToPath(
  new URL("../../../build/e2b-cli/node_modules/@e2b/cli/dist/index.js", import.meta.url),
);

// Without the last variable, it would ask npm for its newest version.
const optionsFor = (rig) => ({
  env: { ...process.env, HOME: rig.install.folder, NO_UPDATE_NOTIFIER: "1" },
});

async function e2b(rig, ...args) {
  const running = promisify(execFile)(process.execPath, [CLI, ...args], optionsFor(rig));
  running.child.stdin.end();
  return (await running).stdout.trim();
}

/** Runs the CLI on a terminal, types `line` at the sandbox's prompt, and returns the screen. */
async function onTerminal(rig, line, ...args) {
  const script = ["stty rows 24 cols 80;", process.execPath, CLI, ...args].join(" ");
  const child = spawn("script", ["-qec", script, "/dev/null"], optionsFor(rig));
  rig.install.cleanUps.push(() => child.kill());
  let screen = "";
  child.stdout.on("data", (bytes) => (screen += bytes));
  await until("the prompt shows", () => /@carrel/.test(screen) || child.exitCode !== null);
  child.stdin.write(`${line}; exit\r`);
  await until("the CLI ends", () => child.exitCode !== null);
  assert.equal(child.exitCode, 0, screen);
  return screen;
}

withCurrentSdk("E2B's CLI", (test) => {
  test("makes, lists, connects to and kills sandboxes", async (rig) => {
    const listed = async () =>
      JSON.parse(await e2b(rig, "sandbox", "list", "-f", "json")).map(({ sandboxId }) => sandboxId);
    const id = await e2b(rig, "sandbox", "create", "--detach");
    assert.deepEqual(await listed(), [id]);
    assert.match(
      await onTerminal(rig, "echo $((6 * 7)) | tee answer", "sandbox", "connect", id),
      /42\r/,
    );
    assert.equal(await e2b(rig, "sandbox", "exec", id, "cat answer"), "42");
    assert.match(await e2b(rig, "sandbox", "kill", id), /has been killed/);
    assert.deepEqual(await listed(), []);
    assert.match(await onTerminal(rig, "echo in-$E2B_TEMPLATE_ID", "sandbox", "create"), /in-base/);
  });

  test("builds, lists and deletes a template", async (rig) => {
    const listed = async () =>
      JSON.parse(await e2b(rig, "template", "list", "-f", "json")).map(
        ({ templateID }) => templateID,
      );
    rig.install.write("e2b.Dockerfile", "FROM e2bdev/base\nRUN echo built >/opt/proof\n");
    await e2b(rig, "template", "create", "mine", "--path", rig.install.folder);
    assert.deepEqual(await listed(), ["mine"]);
    assert.equal(await (await rig.create("mine")).files.read("/opt/proof"), "built\n");
    await e2b(rig, "template", "delete", "mine", "--yes");
    assert.deepEqual(await listed(), []);
  });
});
