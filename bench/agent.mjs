// Claude Code until its prompt shows, and a real project's install, build and tests, each with Carrel and on the host.
// Usage: agent.mjs. CARREL_TEST_PROGRAMS names the programs' folder.
import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as pause } from "node:timers/promises";

import { Install, ORDINARY, watch } from "../tests/e2e/support/install.mjs";
import { startModel } from "../tests/e2e/support/model.mjs";
import { inProject } from "../tests/e2e/support/project.mjs";
import { prepareLaunch, readProfile } from "../tests/harness/support/profile.mjs";
import { mirror } from "../tests/harness/support/rig.mjs";
import { median } from "./rpc.mjs";

const ROUNDS = 15;
const PROJECT = "qs@6.13.0";
const ITS_TESTS = "node_modules/.bin/tape 'test/**/*.js'";
const WHOLE_JOB = `npm ci --offline --ignore-scripts --no-audit --no-fund &&
  node_modules/.bin/browserify --standalone Qs lib/index.js >dist/qs.js && ${ITS_TESTS}`;
const ITS_PACKAGES =
  "browserify@16 tape@5 es-value-fixtures for-each has-override-mistake has-property-descriptors has-symbols " +
  "iconv-lite@0.5 mock-property object-inspect safer-buffer side-channel";

const install = new Install(ORDINARY);
const model = await startModel();
const cwd = install.path("repo");
const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** Each side returns its own time. */
async function compare(work, target, ours, peer) {
  const times = [];
  for (let round = -1; round < ROUNDS; round++) {
    const pair = [await ours(), await peer()];
    if (round >= 0) times.push(pair);
  }
  const [inside, outside] = [0, 1].map((side) => median(times.map((pair) => pair[side])));
  const verdict = inside / outside > target ? "MISSED" : "met";
  console.log(
    `${work}: ${inside.toFixed(0)} ms, on the host ${outside.toFixed(0)} ms, ` +
      `ratio ${(inside / outside).toFixed(2)} (target ${target}: ${verdict})`,
  );
}

async function untilPrompt(argv, variables) {
  const env = { HOME: install.path("me"), TERM: "xterm-256color", LANG: "C.UTF-8", ...variables };
  const command = `stty rows 40 cols 120; exec ${argv.map(quoted).join(" ")}`;
  await pause(500);
  const began = performance.now();
  const child = install.spawn([...install.user.prefix, "script", "-qfc", command, "/dev/null"], {
    cwd,
    env,
  });
  let seen = "";
  const shown = new Promise((resolve) =>
    child.stdout.on(
      "data",
      (chunk) => /bypass.*permissions/.test((seen += chunk)) && resolve(true),
    ),
  );
  const closed = once(child, "close");
  assert.equal(await Promise.race([shown, closed]), true, seen);
  const taken = performance.now() - began;
  const quitting = setInterval(() => child.stdin.write("\x03"), 200);
  child.stdin.on("error", () => {});
  await closed;
  clearInterval(quitting);
  return taken;
}

async function untilExit(argv, folder) {
  const began = performance.now();
  const options = {
    cwd: folder,
    env: { HOME: install.path("me") },
    stdio: ["ignore", "pipe", "pipe"],
  };
  const { stdout, stderr } = await watch(install.spawn([...install.user.prefix, ...argv], options))
    .ended;
  assert.match(stdout, /^# ok$/m, stderr);
  return performance.now() - began;
}

try {
  const fetching = `mkdir repo; cd repo; tar -xzf "$(npm pack --silent ${PROJECT})" --strip-components=1
    echo '{"main": "lib"}' >package.json; npm install --cache ../me/.npm --silent --ignore-scripts ${ITS_PACKAGES}
    git init -q; chown -R ${install.user.uid}:${install.user.gid} . ../me`;
  const fetched = await watch(install.spawn(["sh", "-ec", fetching], { env: process.env })).ended;
  assert.equal(fetched.status, 0, fetched.stderr);
  await inProject(install, "carrel exec -- true");

  const installing = ["harness", "install", "claude", "--json"];
  const { stdout } = await install.run(installing, { env: await mirror(install, "claude") });
  const bare = prepareLaunch(readProfile("claude"), ["anthropic", "terminal"], {
    url: model.url,
    key: "scripted-key",
    bundle: `${install.home}/sandboxes/bundles/${JSON.parse(stdout).digest.replace("sha256:", "")}`,
    state: install.path("me/state"),
    project: cwd,
    shim: install.program,
  });
  await watch(install.spawn(["chown", "-R", String(install.user.uid), "me"])).ended;
  const key = { ANTHROPIC_API_KEY: "scripted-key", ANTHROPIC_BASE_URL: model.url };
  await compare(
    "Claude Code until its prompt shows",
    1.1,
    async () => {
      await install.run(["sleep", cwd]);
      return untilPrompt([install.program, "agent", "claude"], key);
    },
    () => untilPrompt(bare.command, bare.env),
  );
  // In one folder, Carrel would also be timed as it catches up with the peer's changes.
  const peer = install.path("peer");
  assert.equal((await watch(install.spawn(["cp", "-a", cwd, peer])).ended).status, 0);
  const inSandbox = (script) =>
    untilExit([install.program, "exec", "--project", ".", "--", "sh", "-c", script], cwd);
  const onHost = (script) => untilExit(["sh", "-c", script], peer);
  await compare(
    `the tests of ${PROJECT}`,
    1.1,
    () => inSandbox(ITS_TESTS),
    () => onHost(ITS_TESTS),
  );
  await compare(
    "its install, build and tests, in a new sandbox",
    1.05,
    async () => {
      await install.json("reset", "--force", cwd);
      return inSandbox(WHOLE_JOB);
    },
    () => onHost(WHOLE_JOB),
  );
} finally {
  await model.close();
  await install.close();
}
