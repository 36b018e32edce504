// The README's unattended run, as a new user types it, on an npm project with real dependencies.
import assert from "node:assert/strict";
import fs from "node:fs";
import { after, before, describe, it } from "node:test";

import { website } from "../e2e/support/boundary.mjs";
import { cannotRun, Install, ORDINARY } from "../e2e/support/install.mjs";
import { blockWith, commandsOf } from "../e2e/support/manual.mjs";
import { startModel } from "../e2e/support/model.mjs";
import { projectPackages } from "./support/packages.mjs";
import { mirror } from "./support/rig.mjs";

const HARNESSES = (process.env.CARREL_TEST_HARNESSES ?? "claude codex pi").split(" ");
const TIMEOUT_MS = 300_000 * Number(process.env.CARREL_TEST_SLOWDOWN ?? 1);
const OBSTACLE = process.arch === "x64" ? "" : "the harnesses' Node is pinned for x86-64 only";
const PROJECT = new URL("project/", import.meta.url);

const [INSTALL_COMMAND, RUN_COMMAND] = commandsOf(
  blockWith("README.md", "sh", "carrel harness install").text,
).map(({ text }) => text);

const [BUG, FIX] = ["first = page * PAGE_SIZE", "first = (page - 1) * PAGE_SIZE"];
const ANSWER = "Pages were counted from 0. The tests pass now.";

// Side by side, since a disk that is mounted with `discard` can wait on each of thousands of files.
const REMOVE_FILES = `chmod -R u+rwX . && find "$CARREL_HOME/sandboxes/bundles" */node_modules \
  -type f -print0 | xargs -0 -P 16 -n 200 rm -f`;

/** The variables with which each vendor's own SDK would reach the model at `url`. */
function vendorVariables(harness, url) {
  const key = "real-key-7f3a9c1e5b";
  if (harness === "claude") return { ANTHROPIC_API_KEY: key, ANTHROPIC_BASE_URL: url };
  if (harness === "gemini") return { GEMINI_API_KEY: key, GOOGLE_GEMINI_BASE_URL: url };
  return { OPENAI_API_KEY: key, OPENAI_BASE_URL: `${url}/v1` };
}

/** Has the model run these commands in turn and then answer. Returns a list that gets their outputs. */
function scriptCommands(model, commands) {
  const outputs = [];
  const next = ({ toolResults }) => {
    model.script([next]);
    const latest = toolResults.at(-1) ?? "";
    if (outputs.length > 0) outputs[outputs.length - 1] += latest;
    // Codex stops waiting for a command after a few seconds, and must be asked for the rest.
    const [, session] = latest.match(/^Process running with session ID (\d+)/m) ?? [];
    if (session) return { tool: "write_stdin", arguments: { session_id: Number(session) } };
    if (outputs.length < commands.length) return { shell: commands[outputs.push("") - 1] };
    model.script([]);
    return { say: ANSWER };
  };
  model.script([next]);
  return outputs;
}

function withHarness(command, harness) {
  assert.match(command, / claude\b/);
  return command.replace(/ claude\b/, ` ${harness}`);
}

/**
 * One user's machine, with a model, a mirror of the project's dependencies, and two repositories of
 * the project: "installed" has the dependencies, and "fresh" names the mirror.
 */
class Machine {
  async open() {
    const install = (this.install = new Install(ORDINARY));
    install.cleanUps.push(() => install.host(REMOVE_FILES));
    this.model = await startModel();
    install.cleanUps.push(() => this.model.close());
    const files = new Map(projectPackages().map(({ route, file }) => [route, file]));
    for (const file of files.values()) {
      assert.ok(fs.existsSync(file), "first run: node scripts/fetch-harnesses.mjs project");
    }
    this.routes = [...files.keys()].sort();
    const { port, requests } = await website(install, ({ url }, response) => {
      if (files.has(url)) response.end(fs.readFileSync(files.get(url)));
      else response.writeHead(404).end();
    });
    this.registry = `localhost:${port}`;
    this.downloads = requests;

    await this.#checkOut("fresh", { ".npmrc": `registry=http://${this.registry}\n` });
    await this.#checkOut("installed");
    const flags = `--registry http://${this.registry} --no-audit --no-update-notifier`;
    await this.type("installed", `npm ci ${flags}`);
  }

  /** Runs a command that must succeed, in a folder of the host. */
  async type(folder, command, variables = {}) {
    const exports = Object.entries({ HOME: this.install.folder, ...variables })
      .map(([name, value]) => `export ${name}='${value}'\n`)
      .join("");
    const result = await this.install.host(`${exports}cd ${folder} && ${command}`);
    assert.equal(result.status, 0, `${command}\n${result.stdout}${result.stderr}`);
    return result.stdout;
  }

  async #checkOut(folder, moreFiles = {}) {
    await this.type(".", `mkdir -p ${folder}/test`);
    for (const name of ["package.json", "package-lock.json", "app.mjs", "test/herons.mjs"])
      this.install.write(`${folder}/${name}`, fs.readFileSync(new URL(name, PROJECT)));
    for (const [name, content] of Object.entries({ ".gitignore": "node_modules\n", ...moreFiles }))
      this.install.write(`${folder}/${name}`, content);
    const git = "git -c user.name=Test -c user.email=test@example.test";
    await this.type(folder, `git init -q && git add . && ${git} commit -qm Begin`);
  }

  /** Undoes a test. A new conversation has a new home, in which npm has not yet looked for an update. */
  async startAfresh() {
    for (const { id } of await this.install.json("ls"))
      await this.type(".", `carrel rm --force ${id}`);
    await this.type("installed", "git checkout -q . && git clean -qdf");
    await this.type("fresh", "git checkout -q . && git clean -qdfx");
    // The sandbox would otherwise find every package in the user's cache.
    await this.type(".", "rm -rf .npm");
    this.downloads.length = 0;
  }

  /** Has the agent run `first`, and then fix the bug between two runs of the tests. */
  async assertFixes(harness, folder, { flags = "", first = [] } = {}) {
    const { install, model } = this;
    const commands = [
      ...first,
      "npm test",
      `sed -i 's/${BUG.replace("*", "[*]")}/${FIX}/' app.mjs && git status --short`,
      "npm test",
    ];
    const outputs = scriptCommands(model, commands);
    const command = `${withHarness(RUN_COMMAND, harness)} ${flags}`;
    const printed = await this.type(folder, command, vendorVariables(harness, model.url));

    assert.equal(printed, `${ANSWER}\n`);
    const [failing, status, passing] = outputs.slice(first.length);
    assert.match(failing, /1 passing.*2 failing/s);
    assert.match(status, /M app\.mjs/);
    assert.match(passing, /3 passing/);
    assert.doesNotMatch(passing, /failing/);

    const [{ id }] = await install.json("ls");
    assert.equal(await this.type(folder, "git status --short"), "");
    await this.type(folder, `carrel apply ${id}`);
    const fixed = fs.readFileSync(new URL("app.mjs", PROJECT), "utf8").replace(BUG, FIX);
    assert.equal(fs.readFileSync(install.path(`${folder}/app.mjs`), "utf8"), fixed);
    assert.equal(await this.type(folder, "git status --short"), " M app.mjs\n");
    assert.deepEqual(
      (await install.json("turns", id)).map((turn) => [turn.status, turn.denials]),
      [["completed", []]],
    );
  }
}

describe("the README's unattended run, as a user", () => {
  const machine = new Machine();
  const patient = { timeout: TIMEOUT_MS };
  before(() => OBSTACLE || machine.open(), patient);
  after(() => machine.install?.close());
  const test = (name, body) =>
    it(name, patient, async (t) => {
      if (OBSTACLE) return cannotRun(t, OBSTACLE);
      await machine.startAfresh();
      await body();
    });

  for (const harness of HARNESSES) {
    describe(harness, () => {
      const installHarness = async () =>
        machine.type(
          ".",
          withHarness(INSTALL_COMMAND, harness),
          await mirror(machine.install, harness),
        );
      before(() => OBSTACLE || installHarness(), patient);

      test("fixes a project whose dependencies are installed, with no network", () =>
        machine.assertFixes(harness, "installed"));

      test("fixes one whose dependencies it installs from an allowed mirror", async () => {
        const flags = `--allow ${machine.registry}`;
        await machine.assertFixes(harness, "fresh", { flags, first: ["npm ci"] });
        // Neither an audit nor a check for updates is among them.
        const asked = new Set(machine.downloads.map(({ url }) => url));
        assert.deepEqual([...asked].sort(), machine.routes);
      });
    });
  }
});
