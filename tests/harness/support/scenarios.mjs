// What every harness must do. Each start of one takes seconds, so a group's tests run in order in
// one conversation, and the later ones rely on its history.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe } from "node:test";

import { mount } from "../../e2e/support/boundary.mjs";
import { cannotRun, PROGRAMS, ORDINARY, SELF, until } from "../../e2e/support/install.mjs";
import { ROOT } from "../../e2e/support/providers.mjs";
import { OtherMachine } from "../../e2e/support/sshd.mjs";
import { daemonPid, descendants, procFile } from "../../e2e/support/processes.mjs";
import { table } from "../../e2e/support/upstream.mjs";
import { assertCarries, assertCompleted, assertEnded, blockers, sharedRig } from "./rig.mjs";

const FIRST_PROMPT = "Write the note about herons.";
const FIRST_ANSWER = "The note about herons is written.";
const RESET_NOTICE = "notice: sandbox_reset: ";

// The call itself does not hold "42", so only its result can.
const EDIT = { shell: 'echo "herons: $((6 * 7))" > note.txt && cat note.txt && lint-version' };
const LONG_COMMAND = { shell: "tail -f /dev/null & tail -f /dev/null" };

// Optional, since `run` cannot pause. So a change between `run` and `activate` restarts the harness.
const CLIENT_TOOL =
  table("tools", { optional: ["connect_account"] }) +
  table("tools.client.connect_account", {
    description: "Ask the user to connect an account.",
    input_schema: { type: "object", properties: { service: { type: "string" } } },
  });

const mainRequests = ({ model }) => model.requests.filter(({ isSide }) => !isSide);

const occurrences = (text, part) => text.split(part).length - 1;

async function doOrdinaryTurn(chat, ...moreSteps) {
  const turn = await chat.run(
    FIRST_PROMPT,
    EDIT,
    { tool: "lint_version" },
    { tool: "tasks_variable", arguments: { name: "BOARD" } },
    ...moreSteps,
    { say: FIRST_ANSWER },
  );
  assertCompleted(turn, FIRST_ANSWER);
  const [shell, bundle, upstream] = turn.requests.at(-1).toolResults;
  assert.match(shell, /herons: 42\s+lint-4\.2/);
  assert.match(bundle, /lint-4\.2/);
  assert.match(upstream, /board-of-tasks/);
  assert.equal(await chat.output("cat note.txt"), "herons: 42\n");
  assert.equal(turn.outcome.usage.requests, turn.requests.length + turn.sideRequests.length);
}

/** The harness's own history has the first turn, and Carrel has not had to retell it. */
async function assertRemembers(chat) {
  const turn = await chat.run("What did you do?", { say: "I wrote a note." });
  assertCompleted(turn, "I wrote a note.");
  const [request] = turn.requests;
  assertCarries(request, FIRST_PROMPT, FIRST_ANSWER);
  assert.match(
    request.toolResults.slice(0, 3).join("\n"),
    /herons: 42.*lint-4\.2.*board-of-tasks/s,
  );
  assert.doesNotMatch(request.text, /<earlier-/);
}

/** Returns the id of the call that waits. */
async function pauseFor(chat, service) {
  const call = { tool: "connect_account", arguments: { service } };
  const turn = await chat.activate({ prompt: "Connect my account." }, call);
  assertEnded(turn, 5, "paused");
  const [pending, ...others] = turn.outcome.pending;
  assert.deepEqual([pending.tool, pending.arguments, others], [call.tool, call.arguments, []]);
  return pending.call;
}

/** Starts a turn, and returns once its long command and that command's child both run. */
async function startLongTurn(chat) {
  const running = chat.start(["run", "--json", "Watch."], [LONG_COMMAND, { hang: true }]);
  await untilTails(chat, 2, () => assert.equal(running.child.exitCode, null));
  return running;
}

const untilTails = (chat, count, check = () => {}) =>
  until(`${count} tails run`, async () => {
    check();
    return Number(await chat.output("pgrep -cx tail || true")) === count;
  });

function declareMemory(test, rig, chat) {
  test("edits a file, and calls a bundle's program, its tool and an MCP server's", () =>
    doOrdinaryTurn(chat()));

  test("remembers that in a second turn", () => assertRemembers(chat()));

  test("the real key reaches the model, and is nowhere inside", () =>
    rig.assertKeyStayedOutside(chat()));

  test("remembers after a sleep", async () => {
    await rig.install.json("sleep", chat().id);
    await assertRemembers(chat());
  });

  test("remembers after a restart of the daemon", async () => {
    assert.equal((await rig.install.run(["stop"])).status, 0);
    await assertRemembers(chat());
  });
}

function declareDenials(test, chat) {
  test("a denied write blocks the turn, although a later command succeeds", async () => {
    const turn = await chat().start(
      ["run", "Update the reference."],
      [
        { shell: "echo new > /reference/index" },
        { shell: "echo fine > other.txt" },
        { say: "All done." },
        { say: "I could not write the index." },
      ],
    ).ended;
    assert.equal(turn.exitStatus, 1, turn.stderr);
    assert.equal(turn.stdout, "All done.\n\nI could not write the index.\n");
    assert.equal(await chat().output("cat other.txt; ls /reference"), "fine\n");
    const stored = JSON.stringify((await chat().install.json("turns", chat().id)).at(-1));
    assert.match(stored, /"status":"blocked"/);
    assertCarries(turn.requests.at(-1), "The turn ends as blocked", "/reference/index");
  });

  test("with nobody to ask, a request for access is denied and blocks the turn", async () => {
    const request = { kind: "network", target: "app.test", reason: "To fetch the list." };
    const turn = await chat().activate(
      { prompt: "Fetch the list." },
      { tool: "request_access", arguments: request },
      { say: "Done." },
      { say: "I could not reach app.test." },
    );
    assertEnded(turn, 3, "blocked", "permission_required");
    assert.deepEqual(blockers(turn), ["app.test"]);
    assert.match(turn.outcome.text, /I could not reach app\.test\.$/);
  });
}

function declareReset(test, rig, chat) {
  test("after a reset, the model gets the earlier exchange, and the notice once", async () => {
    await rig.install.json("reset", chat().id);
    const first = await chat().run("Go on.", { say: "My files are gone." });
    assertCompleted(first, "My files are gone.");
    assertCarries(first.requests[0], FIRST_PROMPT, FIRST_ANSWER);
    assert.equal(occurrences(first.requests[0].text, RESET_NOTICE), 1);

    // The harness's history still holds the first.
    const second = await chat().run("And now?", { tool: "lint_version" }, { say: "As before." });
    assertCompleted(second, "As before.");
    assert.equal(occurrences(second.requests.at(-1).text, RESET_NOTICE), 1);
    assert.deepEqual(await rig.install.json("notices", chat().id, "--audience", "model"), []);
  });
}

function declarePauses(test, rig, chat) {
  test("a client tool pauses the turn, and its result goes to the waiting call", async () => {
    const call = await pauseFor(chat(), "mail");
    const asked = mainRequests(rig).at(-1);
    const turn = await chat().activate({ resume: { call, result: "grant-1" } }, { say: "Linked." });
    assertCompleted(turn, "Linked.");
    assert.equal(mainRequests(rig).at(-2), asked);
    const [result, ...others] = turn.requests[0].toolResults.slice(asked.toolResults.length);
    assert.match(result, /grant-1/);
    assert.deepEqual(others, []);
  });

  for (const [loss, args] of [
    ["sleep", ["sleep", "main"]],
    ["restart", ["stop"]],
  ]) {
    test(`a paused turn goes on after a ${loss}, with no made-up result`, async () => {
      const call = await pauseFor(chat(), `service-${loss}`);
      const asked = mainRequests(rig).at(-1);
      assert.equal((await rig.install.run(args)).status, 0);
      const result = `grant-after-${loss}`;
      const turn = await chat().activate({ resume: { call, result } }, { say: "Linked." });
      assertCompleted(turn, "Linked.");
      assert.equal(mainRequests(rig).at(-2), asked);
      const [request] = turn.requests;
      assertCarries(request, FIRST_ANSWER);
      assert.deepEqual(request.toolResults, []);
      const [, sinceTheCall] = request.text.split(`{"service":"service-${loss}"}`);
      assert.equal(
        sinceTheCall.split("\n</earlier-")[0],
        ` (call ${call})\nThe result of call ${call}: ${result}`,
      );
      assert.equal(occurrences(request.text, RESET_NOTICE), 0);
    });
  }
}

function declareFailures(test, rig, chat) {
  for (const [status, exitStatus, ending] of [
    [401, 2, "fatal_failure"],
    [429, 4, "retryable_failure"],
    [500, 4, "retryable_failure"],
  ]) {
    test(`a ${status} from the model is a ${ending}`, async () => {
      const turn = await chat().activate({ prompt: "Try." }, { status });
      assertEnded(turn, exitStatus, ending, "model_error");
      assert.match(turn.outcome.error.message, new RegExp(`${status}`));
    });
  }

  test("Ctrl-C cancels the turn, and ends its commands", async () => {
    const running = await startLongTurn(chat());
    running.child.kill("SIGINT");
    assertEnded(await running.ended, 130, "cancelled");
    await untilTails(chat(), 0);
  });

  test("a killed harness fails the turn, and its commands end", async () => {
    const running = await startLongTurn(chat());
    const isHarness = (pid) => procFile(pid, "cmdline").includes("/run/carrel/harness/");
    process.kill(descendants(await daemonPid(rig.install)).find(isHarness), "SIGKILL");
    assertEnded(await running.ended, 1, "retryable_failure", "harness_failed");
    await untilTails(chat(), 0);
  });

  test("if its MCP server does not start, the turn fails before the model is asked", async () => {
    const shim = "/run/carrel/bin/carrel-guest";
    await chat().output(`rm ${shim} && ln -s /bin/false ${shim}`, "--user", "root");
    const turn = await chat().run("Use your tools.", { say: "Done without them." });
    assert.deepEqual([turn.exitStatus, turn.outcome.reason], [1, "tools_not_delivered"]);
    assert.deepEqual(turn.requests, []);
  });
}

function declareOverSsh(test, rig) {
  test("over ssh, with no route back, it calls the host's tools and pauses on a client's", async (t) => {
    if (!ROOT) return cannotRun(t, "it needs root");
    const machine = await OtherMachine.start(PROGRAMS, "worker");
    t.after(() => machine.close());
    const chat = rig.conversationWith(machine.setting(), "elsewhere", CLIENT_TOOL);
    await doOrdinaryTurn(chat);
    const call = await pauseFor(chat, "mail");
    const turn = await chat.activate({ resume: { call, result: "grant-9" } }, { say: "Linked." });
    assertCompleted(turn, "Linked.");
    assert.match(turn.requests[0].toolResults.at(-1), /grant-9/);
    await rig.assertKeyStayedOutside(chat);
    assert.equal(machine.stored("bundles").length, 2);
    await rig.install.json("rm", chat.id);
  });
}

/** The short scenario: two turns in a git repository, with the key of the caller's shell. */
export function describeRepositoryTurns(harness) {
  describe(`${harness} in a mounted repository, as a user`, () => {
    const { rig, test } = sharedRig(harness, ORDINARY);

    test("edits, commits and calls tools with no denial, and the caller's key stays out", async () => {
      const { install } = rig;
      const git = "git -c user.name=Test -c user.email=test@example.test";
      const made = await install.host(
        `git init -q repo && ${git} -C repo commit -q --allow-empty -m Begin`,
      );
      assert.equal(made.status, 0, made.stderr);
      const workspace = mount("repo", "/workspace", 'mode = "rw"');
      const chat = rig.conversationWithCallersKey("repo", workspace);
      await doOrdinaryTurn(chat, { shell: `git add note.txt && ${git} commit -qm Note` });
      assert.equal(fs.readFileSync(install.path("repo/note.txt"), "utf8"), "herons: 42\n");
      await assertRemembers(chat);
      const left = await install.host("cd repo && git log --format=%s && git status --short");
      assert.equal(left.stdout, "Note\nBegin\n");
      await rig.assertKeyStayedOutside(chat);
    });
  });
}

export function describeHarness(harness) {
  describe(harness, () => {
    const { rig, test } = sharedRig(harness, SELF);
    let main;
    const chat = () => (main ??= rig.conversation("main", CLIENT_TOOL));
    declareMemory(test, rig, chat);
    declareReset(test, rig, chat);
    declareDenials(test, chat);
    declarePauses(test, rig, chat);
    declareFailures(test, rig, chat);
    declareOverSsh(test, rig);
  });
  describeRepositoryTurns(harness);
}
