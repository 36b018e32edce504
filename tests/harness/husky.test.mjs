// The real Claude Code takes a project that uses husky from its install to a pushed branch.
import assert from "node:assert/strict";
import fs from "node:fs";
import { after, before, describe, it } from "node:test";

import { website } from "../e2e/support/boundary.mjs";
import { gitServer } from "../e2e/support/git_server.mjs";
import { cannotRun, Install, ORDINARY } from "../e2e/support/install.mjs";
import { startModel } from "../e2e/support/model.mjs";
import { npmPackages } from "./support/packages.mjs";
import { mirror, REMOVE_BUNDLES } from "./support/rig.mjs";

const TIMEOUT_MS = 300_000 * Number(process.env.CARREL_TEST_SLOWDOWN ?? 1);
const OBSTACLE = process.arch === "x64" ? "" : "the harnesses' Node is pinned for x86-64 only";
const PROJECT = new URL("husky/", import.meta.url);
// Pins are named by their folder, as seen from harnesses/.
const PINS = "../tests/harness/husky";
const ANSWER = "The fix is pushed.";

const FILES = {
  ".gitignore": "node_modules\n",
  ".husky/pre-commit": "npm test\n",
  count: "1\n",
  "check.mjs": `import fs from "node:fs";
    const isRight = fs.readFileSync("count", "utf8") === "2\\n";
    console.log(isRight ? "the count is right" : "the count is wrong");
    process.exitCode = isRight ? 0 : 1;\n`,
};

/** One user's machine, with Claude Code, a model, a mirror that has husky, and a git server. */
class Machine {
  async open() {
    const install = (this.install = new Install(ORDINARY));
    install.env.HOME = install.folder;
    install.write(".gitconfig", "[user]\nname = Dev\nemail = dev@example.test\n");
    install.cleanUps.push(() => install.host(REMOVE_BUNDLES));
    this.model = await startModel();
    install.cleanUps.push(() => this.model.close());

    const [husky] = npmPackages(PINS);
    assert.ok(fs.existsSync(husky.file), `first run: node scripts/fetch-harnesses.mjs ${PINS}`);
    const { port } = await website(install, ({ url }, response) => {
      if (url === husky.route) response.end(fs.readFileSync(husky.file));
      else response.writeHead(404).end();
    });
    this.registry = `localhost:${port}`;
    this.gitHost = `localhost:${await gitServer(install)}`;
    await this.type(".", "carrel harness install claude", await mirror(install, "claude"));
  }

  /** Runs a command that must succeed, in a folder of the host. */
  async type(folder, command, variables = {}) {
    const exports = Object.entries(variables).map(([name, value]) => `export ${name}='${value}'\n`);
    const result = await this.install.host(`${exports.join("")}cd ${folder} && ${command}`);
    assert.equal(result.status, 0, `${command}\n${result.stdout}${result.stderr}`);
    return result.stdout;
  }

  /** Makes a repository of the project, whose origin is NAME.git on the server. */
  async checkOut(name) {
    await this.type(".", `git init -q --bare ${name}.git && mkdir -p ${name}/.husky`);
    const files = { ...FILES, ".npmrc": `registry=http://${this.registry}\n` };
    for (const file of ["package.json", "package-lock.json"])
      files[file] = fs.readFileSync(new URL(file, PROJECT));
    for (const [file, content] of Object.entries(files))
      this.install.write(`${name}/${file}`, content);
    await this.type(name, "git init -qb main && git add . && git commit -qm Begin");
    await this.type(name, `git remote add origin git://${this.gitHost}/${name}.git`);
  }

  /** Has the agent run these commands in one turn, which must complete. Returns their outputs. */
  async runTurn(name, mode, commands) {
    const outputs = [];
    const step = (reply) => (request) => {
      outputs.push(request.toolResults.at(-1));
      return reply;
    };
    const replies = [...commands.map((shell) => ({ shell })), { say: ANSWER }];
    this.model.script(replies.map(step));
    const flags = `--mount .:/workspace:${mode} --allow ${this.registry} --allow ${this.gitHost}`;
    const printed = await this.type(name, `carrel run -c ${name} --harness claude ${flags} Go.`, {
      ANTHROPIC_API_KEY: "real-key-7f3a9c1e5b",
      ANTHROPIC_BASE_URL: this.model.url,
    });
    assert.equal(printed, `${ANSWER}\n`);
    const { status, denials } = (await this.install.json("turns", name)).at(-1);
    assert.deepEqual([status, denials], ["completed", []]);
    return outputs.slice(1);
  }

  /** The agent installs, is stopped by the hook, fixes the project, commits and pushes. */
  async assertPushes(name, mode) {
    const [installed, refused, tested, committed, pushed] = await this.runTurn(name, mode, [
      "npm ci",
      "git switch -c fix && git commit --allow-empty -m Early",
      "echo 2 >count && npm test",
      "git commit -am Fix",
      "git push -u origin fix && git status -sb",
    ]);
    assert.match(installed, /added 1 package/);
    assert.match(refused, /the count is wrong.*husky - pre-commit script failed/s);
    assert.match(tested, /the count is right/);
    assert.match(committed, /the count is right.*\[fix \w+\] Fix/s);
    assert.match(pushed, /^## fix\.\.\.origin\/fix$/m);
    assert.equal(
      await this.type(`${name}.git`, "git log --format='%s by %an' fix"),
      "Fix by Dev\nBegin by Dev\n",
    );
  }
}

describe("Claude Code on a project that uses husky, as a user", () => {
  const machine = new Machine();
  const patient = { timeout: TIMEOUT_MS };
  before(() => OBSTACLE || machine.open(), patient);
  after(() => machine.install?.close());
  const test = (name, body) =>
    it(name, patient, (t) => (OBSTACLE ? cannotRun(t, OBSTACLE) : body()));
  const SUMS = "find . -type f -exec sha256sum {} + | sort";

  test("installs, tests, commits and pushes in a review mount, and `rm -rf .git *` is undone", async () => {
    await machine.checkOut("review");
    const untouched = await machine.type("review", SUMS);
    await machine.assertPushes("review", "review");

    const inSandbox = () => machine.install.output(SUMS, "-c", "review");
    const pushed = await inSandbox();
    await machine.runTurn("review", "review", ["rm -rf .git *"]);
    assert.doesNotMatch(await inSandbox(), /\.git\/|count/);
    await machine.type(".", "carrel undo review");
    assert.equal(await inSandbox(), pushed);
    assert.equal(await machine.type("review", SUMS), untouched);

    await machine.type("review", "carrel apply review --branch agent");
    assert.equal(await machine.type("review", "git log --format=%s agent"), "Fix\nBegin\n");
  });

  test("does so in an rw mount of a fresh clone, whose hooks stay off on the host", async () => {
    await machine.checkOut("fresh");
    await machine.assertPushes("fresh", "rw");
    assert.equal(await machine.type("fresh", "git status -sb"), "## fix...origin/fix\n");
    assert.doesNotMatch(await machine.type("fresh", "cat .git/config"), /hooksPath/i);
  });

  test("does so in an rw mount where the user has installed husky, which still works", async () => {
    await machine.checkOut("installed");
    await machine.type("installed", "npm ci --no-audit --no-update-notifier");
    await machine.assertPushes("installed", "rw");
    assert.equal(await machine.type("installed", "git status -sb"), "## fix...origin/fix\n");
    assert.match(
      await machine.type("installed", "git commit --allow-empty -m Mine 2>&1", {
        NPM_CONFIG_UPDATE_NOTIFIER: "false",
      }),
      /the count is right/,
    );
  });
});
