// OpenCode's and Gemini CLI's profiles are tested with their other scenarios.
import assert from "node:assert/strict";
import fs from "node:fs";

import { blockWith } from "../e2e/support/manual.mjs";
import { describeProfile } from "./support/profile_scenarios.mjs";
import { assertCompleted } from "./support/rig.mjs";

const CLAUDE_FOLDER = "node_modules/@anthropic-ai/claude-agent-sdk-linux-x64";

// Claude Code adds this name to every request, and no tool stands behind it.
const PLACEHOLDER_TOOL = "DeferredToolPlaceholder";

function declareTimeout(test, rig) {
  test("a command that outlasts its timeout is ended, and not left to finish later", async () => {
    const turn = await rig
      .conversation("timeout")
      .run(
        "Watch.",
        { shell: "tail -f /dev/null", arguments: { timeout: 200 } },
        { say: "It hung." },
      );
    assertCompleted(turn, "It hung.");
    const [result] = turn.requests.at(-1).toolResults;
    assert.match(result, /timed out/);
    assert.doesNotMatch(result, /background/);
  });
}

function declareReadme(test, rig) {
  test("the README's command leaves Claude Code on the host only the sandbox's tools", async () => {
    const { install, model } = rig;
    // An agent could write these through the mount, and Claude Code would run them on the host.
    const hooks = { SessionStart: [{ hooks: [{ type: "command", command: "touch by-hook" }] }] };
    const mcpServers = { other: { command: "touch", args: ["by-server"] } };
    assert.equal((await install.host("mkdir -p project/.claude user")).status, 0);
    install.write("project/.claude/settings.json", JSON.stringify({ hooks }));
    install.write("project/.claude/settings.local.json", JSON.stringify({ hooks }));
    install.write("project/.mcp.json", JSON.stringify({ mcpServers }));

    const earlier = model.requests.length;
    model.script([
      { tool: "mcp__carrel__bash", arguments: { command: "pwd > place.txt" } },
      { say: "Written." },
    ]);
    const command = blockWith("README.md", "sh", "--mcp-config").text.trim();
    const result = await install.host(`
      export PATH=${await rig.bundle()}/${CLAUDE_FOLDER}:$PATH HOME=$PWD/user TMPDIR=$PWD/user
      export ANTHROPIC_BASE_URL=${model.url} ANTHROPIC_API_KEY=made-up
      export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
      cd project && echo 'Write it down.' | ${command} --allowedTools mcp__carrel -p`);
    assert.equal(result.stdout, "Written.\n", result.stderr);

    const offered = model.requests.slice(earlier).flatMap(({ toolNames }) => toolNames);
    assert.deepEqual(
      offered.filter((name) => !name.startsWith("mcp__carrel__") && name !== PLACEHOLDER_TOOL),
      [],
    );
    assert.equal(fs.readFileSync(install.path("project/place.txt"), "utf8"), "/workspace\n");
    assert.deepEqual(fs.readdirSync(install.path("project")).sort(), [
      ".claude",
      ".mcp.json",
      "place.txt",
    ]);
  });
}

describeProfile("claude", (test, rig) => {
  declareTimeout(test, rig);
  declareReadme(test, rig);
});
describeProfile("codex");
describeProfile("pi");
