// A real harness in an install of its own, with a scripted model and a mirror of its packages.
import assert from "node:assert/strict";
import fs from "node:fs";
import { after, before, it } from "node:test";
import { gunzipSync } from "node:zlib";

import { mount, website } from "../../e2e/support/boundary.mjs";
import { push, versioned } from "../../e2e/support/bundles.mjs";
import { Install, cannotRun } from "../../e2e/support/install.mjs";
import { startModel } from "../../e2e/support/model.mjs";
import { scripted, table } from "../../e2e/support/upstream.mjs";
import { packagesOf } from "./packages.mjs";

export const KEY = "real-key-7f3a9c1e5b";
const TIMEOUT_MS = 180_000 * Number(process.env.CARREL_TEST_SLOWDOWN ?? 1);

const UPSTREAM_TOOL = {
  name: "variable",
  description: "Read a setting.",
  inputSchema: { type: "object", properties: { name: { type: "string" } } },
};

// Side by side, since a disk that is mounted with `discard` can wait on each of thousands of files.
export const REMOVE_BUNDLES = `cd "$CARREL_HOME/sandboxes/bundles" && chmod -R u+rwX . &&
  find . -type f -print0 | xargs -0 -P 16 -n 200 rm -f`;

const API_OF = { claude: "anthropic", gemini: "gemini" };
const APIS = {
  anthropic: { header: "x-api-key", key: "ANTHROPIC_API_KEY", url: "ANTHROPIC_BASE_URL" },
  openai: { header: "authorization", key: "OPENAI_API_KEY", url: "OPENAI_BASE_URL" },
  gemini: { header: "x-goog-api-key", key: "GEMINI_API_KEY", url: "GOOGLE_GEMINI_BASE_URL" },
};

/**
 * Serves a harness's cached packages, and returns the variables that name that server.
 * `alter(route, bytes)` gives what is sent in their place: nothing is a 404.
 */
export async function mirror(install, harness, alter = (_, bytes) => bytes) {
  const files = new Map(packagesOf(harness).map(({ route, file }) => [route, file]));
  for (const file of files.values()) {
    assert.ok(fs.existsSync(file), `first run: node scripts/fetch-harnesses.mjs ${harness}`);
  }
  const { port } = await website(install, ({ url }, response) => {
    const bytes = files.has(url) ? alter(url, fs.readFileSync(files.get(url))) : undefined;
    response.writeHead(bytes ? 200 : 404).end(bytes);
  });
  const origin = `http://127.0.0.1:${port}`;
  return { NPM_CONFIG_REGISTRY: origin, CARREL_CONDA_FORGE: `${origin}/conda-forge` };
}

/** Asserts the exit status of `run` or `activate`, and the status and reason of its outcome. */
export function assertEnded(turn, exitStatus, status, reason = null) {
  assert.deepEqual(
    [turn.exitStatus, turn.outcome.status, turn.outcome.reason],
    [exitStatus, status, reason],
    `${JSON.stringify(turn.outcome)}\n${turn.stderr}`,
  );
}

export const blockers = ({ outcome }) =>
  outcome.denials.filter(({ quiet, resolved }) => !quiet && !resolved).map(({ target }) => target);

export function assertCompleted(turn, text) {
  assertEnded(turn, 0, "completed");
  assert.equal(turn.outcome.text, text);
  assert.deepEqual(blockers(turn), []);
}

/** Asserts that the model's request holds each of these texts. */
export function assertCarries(request, ...texts) {
  assert.deepEqual(
    texts.filter((text) => !request.text.includes(text)),
    [],
  );
}

/** The turns of one conversation. `flags` and `env` go to each `run` and `activate`. */
class Conversation {
  constructor({ install, model }, id, flags, env) {
    Object.assign(this, { install, model, id, flags, env });
  }

  /**
   * Starts a command. `ended` adds the outcome, and the requests that the model got meanwhile.
   * `byPrompt` has the subagents' steps.
   */
  start(args, steps, input = "", byPrompt = {}) {
    const { requests } = this.model;
    const earlier = requests.length;
    this.model.script(steps, byPrompt);
    const running = this.install.start([...args, "-c", this.id, ...this.flags], { env: this.env });
    running.child.stdin.end(input);
    const ended = running.ended.then(({ status, stdout, stderr }) => ({
      exitStatus: status,
      stdout,
      stderr,
      get outcome() {
        assert.ok(stdout, `it exited with ${status} and no outcome: ${stderr}`);
        return JSON.parse(stdout.trimEnd().split("\n").at(-1));
      },
      requests: requests.slice(earlier).filter(({ isSide }) => !isSide),
      sideRequests: requests.slice(earlier).filter(({ isSide }) => isSide),
    }));
    return { child: running.child, ended };
  }

  run(prompt, ...steps) {
    return this.start(["run", "--json", prompt], steps).ended;
  }

  activate(request, ...steps) {
    return this.start(["activate"], steps, JSON.stringify(request)).ended;
  }

  output(script, ...flags) {
    return this.install.output(script, "-c", this.id, ...flags);
  }
}

class Rig {
  constructor(harness) {
    this.harness = harness;
    this.api = API_OF[harness] ?? "openai";
  }

  async open(user) {
    const install = (this.install = new Install(user));
    install.cleanUps.push(() => install.host(REMOVE_BUNDLES));
    this.model = await startModel();
    install.cleanUps.push(() => this.model.close());
    const env = await mirror(install, this.harness);
    const installed = await install.run(["harness", "install", this.harness], { env });
    assert.equal(installed.status, 0, installed.stderr);
    await push(install, versioned("lint", "lint-4.2"));
    assert.equal((await install.run(["secret", "set", "model"], { input: KEY })).status, 0);
    assert.equal((await install.host("mkdir reference")).status, 0);
  }

  /** `setting` chooses another machine, which has no mounts. */
  #environment(id, parts, setting = "") {
    const text = [
      setting,
      table("harness", { name: this.harness }),
      table("bundles", { lint: "lint" }),
      scripted(
        this.install,
        "tasks",
        { tools: [UPSTREAM_TOOL] },
        { env: { BOARD: "board-of-tasks" } },
      ),
      setting ? "" : mount("reference", "/reference"),
      ...parts,
    ];
    return ["-e", this.install.write(`${id}.toml`, text.join(""))];
  }

  /** A conversation whose environment names the model, with its key as a secret. */
  conversation(id, ...parts) {
    return this.conversationWith("", id, ...parts);
  }

  conversationWith(setting, id, ...parts) {
    return new Conversation(this, id, this.#environment(id, [this.#model(), ...parts], setting));
  }

  /** One whose [model] has these further keys. */
  conversationWithModel(keys, id, ...parts) {
    return new Conversation(this, id, this.#environment(id, [this.#model(keys), ...parts]));
  }

  #model(keys) {
    const { api, model } = this;
    return table("model", { api, url: model.url, key: "${secret:model}", retries: 0, ...keys });
  }

  /** The folder on the host that holds the installed harness. */
  async bundle() {
    const listed = await this.install.json("harness", "ls");
    const { digest } = listed.find(({ name }) => name === this.harness);
    return `${this.install.home}/sandboxes/bundles/${digest.replace("sha256:", "")}`;
  }

  /** One with no [model], whose caller has the usual variables. */
  conversationWithCallersKey(id, ...parts) {
    return new Conversation(this, id, this.#environment(id, parts), this.callersKey);
  }

  get callersKey() {
    const { key, url } = APIS[this.api];
    return { [key]: KEY, [url]: this.model.url };
  }

  /** The harness must still be running, so that its variables can be read. */
  async assertKeyStayedOutside({ id }) {
    const { install, model } = this;
    assert.ok(model.requests.length > 0);
    for (const { headers } of model.requests) {
      assert.equal(headers[APIS[this.api].header].replace(/^Bearer /, ""), KEY);
    }
    // The search is made out here, or it would bring the key in. Compressed, nothing is masked.
    const copyOf = async (script) =>
      gunzipSync((await install.bash(`{ ${script}; } 2>/dev/null | gzip -1`, "-c", id)).bytes);
    const processes = await copyOf("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline");
    const files = await copyOf(
      "tar -c --exclude=/run/carrel/harness --exclude=/run/carrel/bin" +
        " /home /workspace /tmp /var/tmp /dev/shm /etc /run",
    );
    assert.ok(processes.includes(`carrel/harness/${this.harness}`));
    assert.ok(files.includes(`/.carrel/harness/${this.harness}`));
    assert.ok([processes, files].some((bytes) => bytes.includes("carrel-placeholder-")));
    const events = JSON.stringify(await install.json("events", id));
    assert.match(events, /model_request/);
    const log = fs.readFileSync(`${install.home}/daemon.log`);
    const prompts = JSON.stringify(model.requests.map(({ body }) => body));
    for (const [place, held] of Object.entries({ processes, files, events, log, prompts })) {
      assert.ok(!held.includes(KEY), `the key is in the ${place}`);
    }
  }
}

/** Gives the group that is being declared one install of a harness, which its tests share. */
export function sharedRig(harness, user) {
  const rig = new Rig(harness);
  const obstacle = process.arch === "x64" ? "" : "the harnesses' Node is pinned for x86-64 only";
  before(() => obstacle || rig.open(user), { timeout: TIMEOUT_MS });
  after(() => rig.install?.close());
  const test = (name, body) =>
    it(name, { timeout: TIMEOUT_MS }, (t) => (obstacle ? cannotRun(t, obstacle) : body(t)));
  return { rig, test };
}
