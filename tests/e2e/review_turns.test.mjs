// Turns in a review mount: what they report, and undo.
import assert from "node:assert/strict";

import { activate, agent, assertEnded, ofType, startActivation, steps } from "./support/agent.mjs";
import { environment } from "./support/boundary.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, assertRefused } from "./support/install.mjs";
import {
  carrel,
  changes,
  described,
  inRepo,
  inSandbox,
  makeRepository,
  REVIEW,
  tree,
} from "./support/review.mjs";
import { serve } from "./support/server.mjs";

const DONE = ["say", "Done."];
const FINGERPRINT = `find . -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort`;

/** Makes the repository, in which the agent's record of prompts is ignored. Returns the flags. */
async function prepare(install) {
  await makeRepository(install, "echo prompts >>.gitignore");
  return [...environment(install, agent(install)), ...REVIEW];
}

async function turn(install, flags, script) {
  const result = await activate(install, flags, { prompt: steps(["sh", script], DONE) });
  assertEnded(result, 0, "completed");
  return result;
}

asOrdinaryUser("a turn in a review mount", (test) => {
  test("has its changes in the outcome, with deletions first", async (install) => {
    const flags = await prepare(install);
    const { outcome, events } = await turn(
      install,
      flags,
      "touch {1..120} .envrc; echo >a; git commit -qam one; rm src/x",
    );
    const { files, ...counts } = outcome.changes;
    assert.deepEqual(counts, {
      added: 121,
      modified: 1,
      deleted: 1,
      ignored: 1,
      sensitive: 1,
      commits: true,
      conversation: "c",
    });
    assert.equal(files.length, 100);
    assert.deepEqual(described(files.slice(0, 2)), ["added .envrc sensitive", "deleted src/x"]);
    assert.deepEqual(ofType(events, "changes")[0].changes, outcome.changes);
    await carrel(install, "stop");
    assert.deepEqual((await install.json("turns", "c"))[0].changes, outcome.changes);

    const prompt = steps(["sh", "rm lib/l"], ["die", 1]);
    assert.equal((await activate(install, flags, { prompt })).outcome.changes.deleted, 2);
    const unmounted = await activate(install, environment(install, agent(install)), {
      conversation: "plain",
      prompt: steps(DONE),
    });
    assert.equal(unmounted.outcome.changes, null);
  });

  for (const [name, between] of [
    ["", []],
    [", after a snapshot", ["snapshot", "create", "c"]],
  ]) {
    test(`is undone without losing a worktree in /tmp${name}`, async (install) => {
      const flags = await prepare(install);
      await turn(install, flags, "git worktree add -q /tmp/side; echo kept >/tmp/side/a");
      await turn(install, flags, "rm a");
      await carrel(install, "sleep", "c");
      if (between.length > 0) await carrel(install, ...between);
      await carrel(install, "undo", "c");
      const script = "git worktree prune; git status -s; git -C /carrel-worktrees/side status -s";
      assert.equal((await carrel(install, "exec", "-c", "c", "sh", "-c", script)).stdout, " M a\n");
      assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes", /carrel-worktrees/);
    });
  }

  test("of `run` gets a conversation, and ends with the next command", async (install) => {
    const flags = await prepare(install);
    await inRepo(install, "touch old{1..25}");
    const before = tree(install);
    const { stdout, stderr } = await carrel(
      install,
      ...[
        "run",
        ...flags,
        steps(["sh", "rm old*; echo new >new"], ["call", ["workspace_changes", {}]]),
      ],
    );
    assert.match(stdout, /result: 25 deleted, 1 added.*\+new/s);
    assert.deepEqual(tree(install), before);
    const [{ id }] = await install.json("ls");
    assert.match(stderr, new RegExp(`the conversation is ${id}`));
    assert.match(
      stderr,
      /to review: 25 deleted, 1 added.*and 6 more, of which 5 deleted\n.*next: /s,
    );
    const last = stderr.trimEnd().split("\n").at(-1);
    const [diff, apply] = [...last.matchAll(/`(.+?)`/g)].map(([, command]) => command);
    assert.match(await onHost(install, diff), /^\+new$/m);
    await onHost(install, apply);
    assert.equal(await inRepo(install, "git status --short"), "?? new\n");
  });
});

asOrdinaryUser("undo", (test) => {
  test("goes back turn by turn, brings back all of `rm -rf .git *`, and tells the model", async (install) => {
    const flags = await prepare(install);
    await inRepo(install, "echo wip >wip; echo log >x.log");
    const host = tree(install);
    const fingerprint = () => install.output(FINGERPRINT, "-c", "c", ...flags);
    await install.output("echo mine >before-any-turn", "-c", "c", ...flags);
    const earlier = [];
    for (const script of [
      "echo 1 >new; git mv src source; git add new; git commit -qm one; ln -s a link",
      "echo 2 >>new; chmod +x a; rm -r lib; mkdir lib; touch lib/other",
      "rm -rf .git *",
    ]) {
      earlier.push([await fingerprint(), await changes(install)]);
      await turn(install, flags, script);
    }
    assert.equal(await install.output("ls -A", "-c", "c"), ".gitignore\n");
    await carrel(install, "stop");
    for (const [files, left] of earlier.reverse()) {
      assert.deepEqual(described(await install.json("undo", "c")), left);
      assert.equal(await fingerprint(), files);
    }
    assertRefused(await install.run(["undo", "c"]), 1, "not_found", /no turn to undo/);
    assert.deepEqual(tree(install), host);

    await turn(install, flags, "git fsck");
    await turn(install, flags, "true");
    const [told, next] = (await install.output("cat prompts", "-c", "c")).trim().split("\n");
    assert.match(told, /The user undid/);
    assert.doesNotMatch(next, /undid/);
  });

  test("keeps the host's edits, and what a merge needs", async (install) => {
    const flags = await prepare(install);
    await turn(install, flags, "sed -i s/^2$/two/ a");
    await turn(install, flags, "rm a; echo ours >src/x");
    await inRepo(install, "sed -i s/^19$/nineteen/ a; echo theirs >src/x");
    await carrel(install, "undo", "c");
    await carrel(install, "apply", "c");
    assert.equal(await inRepo(install, "grep '[a-z]' a; cat src/x"), "two\nnineteen\ntheirs\n");
    assertRefused(await install.run(["undo", "c"]), 1, "not_found", /not past an apply/);
  });

  test("is refused during a turn, and takes back a cancelled one over HTTP", async (install) => {
    const flags = await prepare(install);
    const { admin } = await serve(install);
    await turn(install, flags, "touch kept");
    const prompt = steps(["sh", "rm -r src"], ["say", "removed"], ["wait", "/never"]);
    const running = startActivation(install, flags, { prompt });
    await running.printed('"text":"removed"');
    assertRefused(await install.run(["undo", "c"]), 1, "conflict", /busy/);
    await install.json("cancel", "c");
    assertEnded(await running.ended, 130, "cancelled");
    const left = await admin.ok("POST", "/v1/conversations/c/changes/undo");
    assert.deepEqual(described(left.changes), ["added kept", "added prompts ignored"]);
    assert.equal(await inSandbox(install, "cat src/x"), "x\n");
  });
});
