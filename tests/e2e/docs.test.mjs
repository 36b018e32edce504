// Runs the examples of README.md and docs/, as the pages have them now. Each sh block needs an entry
// in PLANS, which either runs it or says why it cannot be run. Also checks the pages' links.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";
import { gzipSync } from "node:zlib";

import { agent, pendingApproval, steps } from "./support/agent.mjs";
import { website } from "./support/boundary.mjs";
import { BASE } from "./support/images.mjs";
import { ORDINARY, testAs } from "./support/install.mjs";
import {
  assertShows,
  blocksOf,
  blockWith,
  Help,
  linksOf,
  PAGES,
  Reader,
  resolves,
  TOP,
} from "./support/manual.mjs";
import { selfSigned } from "./support/registry.mjs";
import { httpTool, table } from "./support/upstream.mjs";

const test = (name, body) => testAs(ORDINARY, name, body);

/**
 * Runs the block that holds `words`. `before(reader)` sets up what the page assumes. `prints` is a
 * pattern for all its output, and `after(reader, outputs)` checks the rest. Other options are those
 * of `Reader.follow`.
 */
const run = (words, options) => ({ words, ...options });
/** Its commands and flags are still looked up in `carrel help`. */
const skip = (words, reason) => ({ words, reason });

const BUILDS = "it builds Carrel";
const DOWNLOADS = "it downloads from a public registry";
const PUBLIC_HOST = "it names a public host";
const CHANGES_MACHINE = "it needs sudo or systemd";

const ANSWER_JSON = (_, response) => response.end('{"status": "shipped"}');

/** The test's user may be unable to read the checkout. */
async function copyExampleBundle(reader) {
  await reader.type("mkdir -p examples/bundle/bin");
  for (const name of ["examples/bundle/bundle.toml", "examples/bundle/bin/lint"]) {
    const source = path.join(TOP, name);
    reader.install.write(name, fs.readFileSync(source), fs.statSync(source).mode & 0o777);
  }
}

async function storeSecrets(reader, environment) {
  for (const [, name] of environment.matchAll(/\$\{secret:([\w.-]+)\}/g))
    await reader.type(`printf made-up-for-tests | carrel secret set ${name}`);
}

async function applyAsDefault(reader, environment) {
  reader.install.write("default.toml", environment);
  await reader.type("carrel env apply default.toml --name default");
}

/** The scripted agent takes its steps from the prompt, so this prompt has it run `script`. */
const promptToRun = (script) => steps(["sh", script], ["say", "Done."]);

const FIX = "echo fixed >app.mjs";

/** Enters a repository whose `npm test` fails until FIX has run. ~/agent.toml names an agent. */
async function enterProject(reader) {
  const { install } = reader;
  install.write("agent.toml", agent(install));
  await reader.type("git init -q project && cd project && echo broken >app.mjs");
  install.write("project/package.json", '{"scripts": {"test": "grep fixed app.mjs"}}');
  await reader.type("git add . && git -c user.name=Ann -c user.email=ann@localhost commit -qm One");
}

/** An `after` that compares the first command's output with the page's text block. */
const showsText =
  (page, words) =>
  (_, [output]) =>
    assertShows(output, blockWith(page, "text", words).text);

/** The daemon itself calls a `url` or a provider's `host`, so these must lead to our own server. */
const onLoopback = (environment, port) =>
  environment
    .replace(/\b(url *= *["'])\w+:\/\/[^/"']+/g, `$1http://127.0.0.1:${port}`)
    .replace(/\b(host *= *"\w+@)[^"]+/g, "$1127.0.0.1");

const PLANS = {
  "README.md": [
    skip("carrel agent", "tests/harness/agent.test.mjs runs it"),
    skip("./dev demo", BUILDS),
    skip("carrel harness install", DOWNLOADS),
    skip("claude --restricted", "tests/harness/profiles.test.mjs runs it"),
  ],

  "docs/agent.md": [
    skip("carrel agent", "tests/harness/agent.test.mjs runs it"),
    run("carrel show .", {
      before: (reader) => reader.type("git init -q project; cd project; touch new"),
      prints: /^\?\? new$[^]*a private copy[^]*^project-\w+ .*\/project /m,
    }),
  ],

  "docs/boundary.md": [skip("npm install", DOWNLOADS)],

  "docs/cluster.md": [
    skip("--bucket", "it needs PostgreSQL and Amazon's S3"),
    skip("kubectl apply", "it needs Kubernetes"),
  ],

  "docs/code.md": [skip("carrel interpreter install", DOWNLOADS)],

  "docs/commands.md": [run("--detach", { prints: /running[^]*^started\ndone$/m })],

  "docs/console.md": [run("carrel console", { prints: /http:\/\/127\.0\.0\.1:\d+\/console\// })],

  "docs/e2b.md": [
    run("carrel serve"),
    run("carrel e2b env", {
      after: (reader) => reader.type("printenv E2B_API_URL E2B_SANDBOX_URL E2B_API_KEY"),
    }),
    run("open.toml"),
  ],

  "docs/guide-agent.md": [
    skip("./dev install", BUILDS),
    skip("carrel agent", "tests/harness/agent.test.mjs runs it"),
    run("carrel allow", {
      async before(reader) {
        await enterProject(reader);
        for (const script of [FIX, "echo Fixed. >NOTES.md"])
          await reader.type(`carrel run --project . -e ~/agent.toml '${promptToRun(script)}'`);
      },
      prints: /^allowed: @pypi$/m,
    }),
    run("carrel diff", { after: showsText("docs/guide-agent.md", "NOTES.md") }),
    run("npm test", { prints: /^fixed$/m }),
    run("carrel undo", { after: showsText("docs/guide-agent.md", "undone") }),
    run("carrel apply", { prints: /^applied: 1 modified\n.*\n M app\.mjs\n$/ }),
    run("carrel rm"),
  ],

  "docs/guide-ci.md": [
    skip("apt-get install", CHANGES_MACHINE),
    skip("npm ci", DOWNLOADS),
    run("--check", {
      async before(reader) {
        await enterProject(reader);
        reader.replace("$(mktemp -d)", "$(mktemp -d -p ~)");
        reader.replace("--harness claude", "-e ~/agent.toml");
        reader.replace("Make the tests pass.", promptToRun(FIX));
      },
      prints: /^completed\n$/,
    }),
    run("fix.patch", { after: (reader) => reader.type('git apply --check "$OUT/fix.patch"') }),
    run("git push", {
      before: (reader) =>
        reader.type("git init -q --bare ~/origin && git remote add origin ~/origin"),
      prints: /^made the branch agent\/fix-tests /,
      after: async (reader) =>
        assert.equal(await reader.type("git -C ~/origin show agent/fix-tests:app.mjs"), "fixed\n"),
    }),
    run("carrel rm"),
  ],

  "docs/guide-product.md": [
    run("carrel serve", { prints: /^listening on http:/ }),
    skip("carrel harness install", DOWNLOADS),
    run("carrel env apply", {
      async before(reader) {
        const { install } = reader;
        const { port } = await website(install);
        const { text } = blockWith("docs/guide-product.md", "toml", "[harness]");
        const scripted = text
          .replace('[harness]\nname = "claude"\n', agent(install))
          .replace("[model]", `[model]\nurl = "http://127.0.0.1:${port}"`);
        install.write("assistant.toml", scripted);
        await reader.type("ANTHROPIC_API_KEY=made-up-for-tests");
      },
    }),
    run("api()"),
    run("wc -l"),
    run("$C/turns", {
      before(reader) {
        const prompt = JSON.stringify(promptToRun("echo 30 >total.txt"));
        reader.replace('"Write the total of sales.csv to total.txt."', prompt);
      },
      prints: /\n30\n$/,
    }),
    skip("$C/code", "it needs the installed interpreter"),
    run("DELETE"),
    run("carrel e2b env", { after: (reader) => reader.type("printenv E2B_API_KEY") }),
  ],

  "docs/harnesses.md": [skip("carrel harness install", DOWNLOADS), skip("npm install", DOWNLOADS)],

  "docs/http.md": [
    run("carrel serve"),
    run("api()"),
    run('"base64"'),
    run("text/event-stream", {
      after: showsText("docs/http.md", "event: stdout"),
    }),
    run("data.csv", { prints: /a,b\n$/ }),
    run("http.server", { prints: /Directory listing[^]*data\.csv/ }),
    run("tools/find_order", {
      async before(reader) {
        const { port } = await website(reader.install, ANSWER_JSON);
        const asking = table("tools", { ask: ["refund"] }) + httpTool("refund", port);
        await applyAsDefault(reader, asking + httpTool("find_order", port));
      },
    }),
    run("notices/ack"),
    run("/approve", {
      async before(reader) {
        await reader.type("ADMIN_TOKEN=$(carrel token create --admin)");
        await reader.type(`api "$C/tools/refund?interactive=true" -d {} >refund.json &`);
        await reader.type(`REQUEST=${(await pendingApproval(reader.install)).id}`);
      },
      prints: /"status":"pending".*"status":"approved"/s,
      after: (reader) => reader.type("wait $! && grep shipped refund.json"),
    }),
    run("--unix-socket", { prints: /^\{"conversations":/ }),
  ],

  "docs/images.md": [
    run("image import", {
      before: ({ install }) => install.write("rootfs.tar.gz", gzipSync(BASE, { level: 1 })),
      prints: /^sha256:[0-9a-f]{64}\ntools\nsha256:[0-9a-f]{64}\n$/,
    }),
    skip("image pull", DOWNLOADS),
    run("image build", {
      before: ({ install }) => install.write("Dockerfile", "FROM base\nRUN echo built >/file\n"),
      prints: /^sha256:[0-9a-f]{64}$/m,
      after: (reader) => reader.type("tar -tf app.tar index.json"),
    }),
  ],

  "docs/install.md": [
    skip("./dev install", BUILDS),
    skip("./dev package", BUILDS),
    skip("systemd-run", CHANGES_MACHINE),
    skip("apparmor_parser", CHANGES_MACHINE),
  ],

  "docs/lifetime.md": [
    run("carrel df", { prints: /^SIZE +KIND/ }),
    run("snapshot create", { after: (reader) => reader.type("carrel exec -c retry -- ls draft") }),
  ],

  "docs/network.md": [skip("npm install", DOWNLOADS), skip("carrel secret set", PUBLIC_HOST)],

  "docs/providers.md": [skip("builder.toml", "it needs another machine")],

  "docs/review.md": [
    run("carrel discard", {
      async before(reader) {
        await reader.type("git config --global user.name Ann");
        await reader.type("git config --global user.email ann@localhost");
        await reader.type("git init -q project && cd project && echo 1.0 | tee VERSION notes.txt");
        await reader.type("git add VERSION notes.txt && git commit -qm First");
      },
      prints: /^-1\.0\n\+1\.1$[^]*^discarded: 1 deleted$[^]*^applied: 1 modified$/m,
      after: async (reader) =>
        assert.equal(await reader.type("cat VERSION notes.txt"), "1.1\n1.0\n"),
    }),
    run("carrel fork", {
      after: async (reader) =>
        assert.equal(await reader.type("git show version-2:VERSION && cat VERSION"), "2.0\n1.1\n"),
    }),
  ],

  "docs/sandbox.md": [skip("devcontainer.json", DOWNLOADS)],

  "docs/server.md": [
    run("--tls-cert", {
      async before(reader) {
        await selfSigned(reader.install);
        await reader.type("cp certificate.pem chain.pem");
      },
      prints: /^listening on https:/,
    }),
    run("token create --admin", {
      prints: /^(carrel_\w+\n){3}$/,
      after: (reader, [admin]) => reader.replace("carrel_…", admin.trim()),
    }),
    // The page says that limits.disk needs root's daemon.
    run("limits.toml", { refusal: "unenforceable" }),
    run("CARREL_URL", { before: (reader) => reader.type("export SSL_CERT_FILE=$PWD/chain.pem") }),
    run("--grant none", {
      after: (reader, [token]) =>
        reader.type(
          `curl -fsS --cacert chain.pem -H "Authorization: Bearer ${token.trim()}" $CARREL_URL/metrics`,
        ),
    }),
    run("carrel backup", {
      before: (reader) => reader.type("unset CARREL_URL"),
      prints: /^Restored/,
    }),
  ],

  "docs/speed.md": [skip("bwrap", "it is the benchmark's peer, and has no command of Carrel's")],

  "docs/tools.md": [
    run("carrel mcp -e", {
      async before(reader) {
        const { install } = reader;
        const { port } = await website(install, ANSWER_JSON);
        const { text } = blockWith("docs/tools.md", "toml", 'name = "support"');
        install.write("support.toml", onLoopback(text, port));
        const server = new URL("support/upstream_scripted.mjs", import.meta.url);
        install.write("scripted.mjs", fs.readFileSync(server));
        install.write(
          "tasks.js",
          `process.argv[2] = '{"tools": ["list", "delete"]}'; import("./scripted.mjs");`,
        );
        await storeSecrets(reader, text);
        await copyExampleBundle(reader);
        await reader.type("carrel bundle push examples/bundle");
      },
      prints: /tasks_delete[^]*shipped/,
    }),
    run("--grant find_order", { prints: /^carrel_\w+\n$/ }),
    run("carrel approve", {
      async waiting(reader) {
        const { text } = blockWith("docs/tools.md", "sh", "carrel approve");
        reader.replace(text.match(/approve (\w+)/)[1], (await pendingApproval(reader.install)).id);
      },
      prints: /ran delete[^]*tasks_delete.*"id": ?7/,
    }),
    run("carrel-guest", { inside: "app", prints: /lint_check[^]*"status": "shipped"/ }),
    run("call lint_check", {
      prints: /^sha256:[0-9a-f]{64}\na\.txt:1: trailing space\n.*"trailing space"/,
    }),
    run("--grant bundle_store", { prints: /^carrel_\w+\n$/ }),
    run("bundle sign", {
      prints: /^ed25519:[0-9a-f]{64}$/m,
      after: (reader) => reader.type("ls store/v1/bundles/lint/{tags/1.2,sha256/*.{tar.gz,sig}}"),
    }),
  ],

  "docs/turns.md": [
    skip("export ANTHROPIC_API_KEY", DOWNLOADS),
    skip("--check-retries", "it needs an installed harness"),
    run("job-17", {
      before(reader) {
        const { text } = blockWith("docs/tools.md", "toml", "[tools.client.");
        reader.install.write("agent.toml", agent(reader.install) + text);
        // The scripted agent takes its steps from the prompt.
        const prompt = steps(["call", ["connect_account", {}]]);
        reader.replace('"Connect my account."', JSON.stringify(prompt));
      },
    }),
    run("resume:", { prints: /"status":"completed".*result: Connected\./ }),
    run("$C/turns", {
      async before(reader) {
        await reader.follow(blockWith("docs/http.md", "sh", "carrel serve"));
        await applyAsDefault(reader, agent(reader.install));
        await reader.follow(blockWith("docs/http.md", "sh", "api()"));
      },
      prints: /"status":"completed"[^]*^event: outcome\n.*"status":"completed"/m,
    }),
  ],
};

const ALL_BLOCKS = PAGES.flatMap(blocksOf);
const blocksIn = (language) => ALL_BLOCKS.filter((block) => block.language === language);

describe("the manual", { concurrency: 2 }, () => {
  it("has no block that these tests would pass over", () => {
    const languages = ["sh", "console", "toml", "text", "json", "js"];
    const placeOf = ({ place }) => place;
    const strange = ALL_BLOCKS.filter(({ language }) => !languages.includes(language));
    assert.deepEqual(strange.map(placeOf), [], `a block's language must be one of ${languages}`);
    const planned = Object.entries(PLANS).flatMap(([page, plan]) =>
      plan.map(({ words }) => blockWith(page, "sh", words)),
    );
    assert.deepEqual(
      planned.map(placeOf).sort(),
      blocksIn("sh").map(placeOf).sort(),
      "each sh block needs one entry in PLANS",
    );
  });

  it("has no broken link", () => {
    assert.ok(linksOf("README.md").includes("docs/agent.png"));
    assert.ok(!resolves("README.md", "docs/absent.md"));
    assert.ok(!resolves("README.md", "docs/agent.md#absent"));
    const examples = fs
      .readdirSync(path.join(TOP, "examples"))
      .map((name) => `examples/${name}/README.md`)
      .filter((page) => fs.existsSync(path.join(TOP, page)));
    const broken = [...PAGES, "CHANGELOG.md", ...examples].flatMap((page) =>
      linksOf(page)
        .filter((link) => !resolves(page, link))
        .map((link) => `${page}: ${link}`),
    );
    assert.deepEqual(broken, []);
  });

  for (const [page, plan] of Object.entries(PLANS)) {
    const runnable = plan.filter(({ reason }) => !reason);
    if (runnable.length === 0) continue;
    test(`${page} works when it is followed from the top`, async (install) => {
      const reader = new Reader(install);
      const entries = new Map(
        runnable.map((entry) => [blockWith(page, "sh", entry.words).place, entry]),
      );
      for (const block of blocksOf(page).filter(({ place }) => entries.has(place))) {
        const { before, prints, after, ...options } = entries.get(block.place);
        await before?.(reader);
        const outputs = await reader.follow(block, options);
        if (prints) assert.match(outputs.join(""), prints);
        await after?.(reader, outputs);
      }
    });
  }

  test("its examples and those of carrel help use only commands and flags that exist", async (install) => {
    const help = await Help.read(install);
    assert.deepEqual(
      help.faults('X="$(carrel env list)"\ncat a |\n  carrel exec -c a \\\n --rm -- ls -l # -x\n'),
      ["no command: carrel env list", "no flag: carrel exec --rm"],
    );
    const scripts = [
      ...blocksIn("sh"),
      ...blocksIn("console").map(({ place, text }) => ({
        place,
        text: text.match(/(?<=^\$ ).*/gm).join("\n"),
      })),
      ...[...help.pages.keys()].map((name) => ({
        place: `carrel help ${name}`,
        text: help.examples(name),
      })),
    ];
    assert.deepEqual(
      scripts.flatMap(({ place, text }) => help.faults(text).map((fault) => `${place}: ${fault}`)),
      [],
    );
  });

  test("its toml blocks are accepted", async (install) => {
    const reader = new Reader(install);
    const { port } = await website(install, (_, response) => response.writeHead(404).end());
    const manifest = blockWith("docs/tools.md", "toml", "[[tools]]");
    await copyExampleBundle(reader);
    install.write("examples/bundle/bundle.toml", manifest.text);
    await reader.type("carrel bundle push examples/bundle");
    const key = (await reader.type("carrel bundle sign lint")).trim();
    // With its sources and secrets there, a file is checked to its end.
    await reader.type("mkdir -p project/repo");

    for (const { place, text } of blocksIn("toml")) {
      if (place === manifest.place) continue;
      await storeSecrets(reader, text);
      const file = onLoopback(text, port).replaceAll("ed25519:…", key);
      const checked = await install.run(["env", "check", install.write("project/env.toml", file)]);
      const lacking = /^carrel: (image_unavailable: |unenforceable: .*\blimits?\b)/;
      assert.ok(
        checked.status === 0 || lacking.test(checked.stderr),
        `${place}: ${checked.stderr}`,
      );
    }
  });
});
