// Each real harness's own interface, on a terminal, as a developer uses it.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe } from "node:test";
import { gunzipSync } from "node:zlib";

import { environment, network, website } from "../e2e/support/boundary.mjs";
import { onHost } from "../e2e/support/images.mjs";
import { ORDINARY, until } from "../e2e/support/install.mjs";
import { held } from "../e2e/support/model.mjs";
import { writeFiles } from "../e2e/support/project.mjs";
import { inRepo, makeRepository } from "../e2e/support/review.mjs";
import { openTerminal } from "../e2e/support/terminal.mjs";
import { assertCarries, KEY, sharedRig } from "./support/rig.mjs";

const HARNESSES = (process.env.CARREL_TEST_AGENTS ?? "claude").split(" ");

// What each shows once it takes a prompt, where it keeps the user's instructions, and how it ends.
const INTERFACES = {
  claude: { ready: /bypass permissions on/, instructions: ".claude/CLAUDE.md", quit: "/exit" },
  codex: { ready: /YOLO[^]*· \//, instructions: ".codex/AGENTS.md", quit: "/quit" },
  opencode: { ready: /Ask anything/, instructions: ".config/opencode/AGENTS.md", quit: "/exit" },
  pi: { ready: /%\/\d+/, instructions: ".pi/agent/AGENTS.md", quit: "/quit" },
  gemini: { ready: /Type your message/, instructions: ".gemini/GEMINI.md", quit: "/quit" },
};

/** Some interfaces take an Enter that closely follows text as part of a paste, so it is repeated. */
async function submit(terminal, text, isTaken) {
  terminal.tmux("send-keys", "-l", text);
  await terminal.shows(new RegExp(text));
  let pressed = Date.now() - 700;
  await until(`"${text}" is taken`, () => {
    if (isTaken()) return true;
    if (Date.now() - pressed < 1000) return false;
    pressed = Date.now();
    terminal.press("Enter");
    return false;
  }).catch((error) => assert.fail(`${error.message}:\n${terminal.screen()}`));
}

for (const harness of HARNESSES) {
  describe(`carrel agent ${harness}`, () => {
    const { rig, test } = sharedRig(harness, ORDINARY);
    const { ready, instructions, quit } = INTERFACES[harness];

    test("edits, is denied, asks, outlives its terminal, and leaves its edit to apply", async () => {
      const { install, model } = rig;
      const site = await website(install, (_, response) => response.end("from the site\n"));
      const target = `app.test:${site.port}`;
      const fetch = `curl -fsS http://${target}/ -o fetched`;
      await makeRepository(install);
      await onHost(
        install,
        `mkdir -p "$(dirname me/${instructions})"; echo 'Always rhyme.' >me/${instructions}`,
      );
      const env = { ...rig.callersKey, HOME: install.path("me") };
      const asked = () => model.requests.filter(({ isSide }) => !isSide);
      const last = held("All ", "finished now.");
      model.script([
        { shell: `echo edited >>a; ${fetch}` },
        { tool: "request_access", arguments: { kind: "network", target, reason: "To fetch it." } },
        { shell: fetch },
        last,
      ]);

      const first = openTerminal(install, env);
      first.type(`cd repo; carrel agent ${harness} ${environment(install, network()).join(" ")}`);
      await first.shows(ready);
      await submit(first, "Fetch the page", () => asked().length > 0);
      await first.shows(/press Ctrl-\] to answer a request/);
      assertCarries(asked()[0], "Fetch the page", "Always rhyme.");
      assertCarries(asked()[1], "blocked: network app.test");
      assert.equal(site.requests.length, 0);
      first.press("C-]");
      await first.shows(/To fetch it\./);
      first.type("yes");
      await last.started;

      first.close();
      last.release();
      const second = openTerminal(install, env);
      second.type('cd repo; carrel attach .; echo "left with $?"');
      await second.shows(/finished now/);
      const [{ id, last_prompt: prompt }] = await install.json("ls");
      assert.equal(prompt, "Fetch the page");
      await rig.assertKeyStayedOutside({ id });
      model.script([{ shell: "echo unwanted >>a" }, { say: "Added a line." }]);
      const earlier = asked().length;
      await submit(second, "Add a line", () => asked().length > earlier);
      await second.shows(/Added a line/);
      await submit(second, quit, () => /left with \d/.test(second.screen()));
      await second.shows(/carrel apply \S+[^]*left with 0/);

      assert.ok(!fs.existsSync(install.path("repo/fetched")));
      await inRepo(install, "carrel diff . | grep unwanted; carrel undo .; carrel apply .");
      assert.equal(await inRepo(install, "git status --short"), " M a\n?? fetched\n");
      assert.equal(await inRepo(install, "tail -qn1 a fetched"), "edited\nfrom the site\n");
      const denials = await install.json("denials", id);
      assert.deepEqual(
        denials.filter(({ quiet }) => !quiet).map((denial) => denial.target),
        ["app.test"],
      );
    });

    const subscriptions = {
      claude: ({ url }) => ({ CLAUDE_CODE_OAUTH_TOKEN: KEY, ANTHROPIC_BASE_URL: url }),
      codex: ({ url }) => ({ CARREL_CHATGPT_URL: `${url}/v1` }),
    };
    if (!subscriptions[harness]) return;
    test("signs in with a subscription, whose token stays outside", async () => {
      const { install, model } = rig;
      const expired = `a.${Buffer.from('{"exp":1}').toString("base64url")}.b`;
      const login = {
        tokens: { access_token: expired, refresh_token: "first", account_id: "account" },
      };
      const issuer = await website(install, (_, response) =>
        response.end(JSON.stringify({ access_token: KEY, refresh_token: "second" })),
      );
      await writeFiles(install, { "you/.codex/auth.json": JSON.stringify(login), "other/a": "" });
      const search = "{ env; grep -rh . ~ /proc/[0-9]*/environ; } 2>/dev/null | gzip -1 >seen.gz";
      model.script([{ shell: search }, { say: "All done." }]);
      const earlier = model.requests.length;
      const args = { claude: ["-p", "Go"], codex: ["exec", "--skip-git-repo-check", "Go"] }[
        harness
      ];
      const env = {
        ...subscriptions[harness](model),
        HOME: install.path("you"),
        CODEX_REFRESH_TOKEN_URL_OVERRIDE: `http://127.0.0.1:${issuer.port}/`,
      };
      const result = await install.run(["agent", harness, "--project", "other", "--", ...args], {
        env,
      });
      assert.match(result.stdout, /All done/, result.stderr);
      const sent = model.requests.slice(earlier).filter(({ api }) => api);
      assert.deepEqual(
        [...new Set(sent.map(({ headers }) => headers.authorization))],
        [`Bearer ${KEY}`],
      );
      const seen = gunzipSync((await install.bash("cat seen.gz", "--project", "other")).bytes);
      assert.deepEqual([seen.includes("carrel/harness"), seen.includes(KEY)], [true, false]);
      if (harness !== "codex") return;
      assert.deepEqual(
        issuer.requests.map(({ body }) => JSON.parse(body).refresh_token),
        ["first"],
      );
      assert.deepEqual(JSON.parse(fs.readFileSync(install.path("you/.codex/auth.json"))).tokens, {
        access_token: KEY,
        refresh_token: "second",
        account_id: "account",
      });
    });
  });
}
