// A turn's own test of success, and where and with what its harness starts.
import assert from "node:assert/strict";
import { describe } from "node:test";

import {
  activate,
  agent,
  assertEnded,
  CONNECT,
  connecting,
  modelAt,
  ofType,
  promptsIn,
  scriptedModel,
  startActivation,
  steps,
} from "./support/agent.mjs";
import { denied, environment } from "./support/boundary.mjs";
import { assertRefused, ORDINARY, testAs } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { table } from "./support/upstream.mjs";

const test = (name, body) => testAs(ORDINARY, name, body);

const DONE = ["say", "Done."];
const DENIED = ["sh", "curl -s other.test; true"];

const withAgent = (install, ...parts) => environment(install, agent(install), ...parts);
const turn = (install, flags, ...each) => activate(install, flags, { prompt: steps(...each) });
const run = (install, flags, ...each) => install.run(["run", "-c", "c", ...flags, steps(...each)]);

describe("a turn's check", () => {
  test("decides it, and a denial stays listed and unresolved", async (install) => {
    const flags = withAgent(install, table("turn", { check: "echo out; echo err >&2; cat made" }));
    const failed = await turn(install, flags, DONE);
    assertEnded(failed, 2, "fatal_failure", "check_failed", /status 1/);
    assert.equal(failed.outcome.check.exit_code, 1);
    assert.match(failed.outcome.check.output, /^(?=.*out\n)(?=.*err\n)(?=.*made: No such)/s);
    assert.match((await promptsIn(install))[0], /only if this command does: echo out;/);

    const blocked = await turn(install, flags, DENIED, DONE);
    assertEnded(blocked, 3, "blocked", "permission_required");
    assert.equal(ofType(blocked.events, "account").length, 1);

    const passed = await turn(install, flags, DENIED, ["sh", "touch made"], DONE);
    assertEnded(passed, 0, "completed");
    assert.deepEqual([passed.outcome.text, passed.outcome.check.exit_code], ["Done.", 0]);
    assert.deepEqual(denied(passed.outcome), ["other.test"]);
    await install.run(["stop"]);
    assert.deepEqual((await install.json("turns", "c")).at(-1).check, passed.outcome.check);

    const shown = await run(install, ["--check", "printf 'red\\033[2J'; exit 7"], DONE);
    assertRefused(
      shown,
      1,
      "check_failed",
      /^red\\x1B\[2J\ncarrel: the check failed with status 7/im,
    );
    assert.match(shown.stderr, /agent: Done\.\ncarrel: check: /);
    const asked = await activate(install, ["--check", "false"], { prompt: "[]", check: "true" });
    assertEnded(asked, 0, "completed");
  });

  test("fails with any part of a pipeline, and with any of its lines", async (install) => {
    for (const check of ["false | tail -5", "false\ntrue"]) {
      const result = await turn(install, [...withAgent(install), "--check", check], DONE);
      assertEnded(result, 2, "fatal_failure", "check_failed");
    }
  });

  test("is blocked by what it is denied itself, and ends what it started", async (install) => {
    const check = "setsid sleep 600 >/dev/null 2>&1 & curl -s other.test";
    const result = await turn(install, [...withAgent(install), "--check", check], DONE);
    assertEnded(result, 3, "blocked", "permission_required");
    assert.equal(await install.output("pgrep -c sleep; :", "-c", "c"), "0\n");
  });

  test("goes back to the agent as often as it may", async (install) => {
    const flags = [...withAgent(install), "--check", "echo x >>tries; wc -l <tries | grep 3"];
    const few = await turn(install, [...flags, "--check-retries", "1"], DONE);
    assertEnded(few, 2, "fatal_failure", "check_failed");
    assert.equal(ofType(few.events, "check").length, 2);
    assert.match((await promptsIn(install))[1], /failed with status 1.*wc -l/s);
    await install.output("rm tries", "-c", "c");
    const enough = await turn(install, [...flags, "--check-retries", "9"], DONE);
    assertEnded(enough, 0, "completed");
    assert.deepEqual(enough.outcome.check, { exit_code: 0, output: "3\n" });
  });

  test("excuses neither a model's error nor missing tools", async (install) => {
    const model = await scriptedModel(install);
    model.script([{ status: 401 }]);
    const passes = ["--check", "true"];
    const refused = await turn(
      install,
      [...withAgent(install, modelAt(model.url)), ...passes],
      ["model", {}],
    );
    assertEnded(refused, 2, "fatal_failure", "model_error");
    assert.equal(refused.outcome.check, null);
    const toolless = environment(install, agent(install, "--no-tools"));
    assertEnded(
      await turn(install, [...toolless, ...passes], DONE),
      4,
      "retryable_failure",
      "tools_not_delivered",
    );
  });

  test("is within the time budget, and can be cancelled", async (install) => {
    const flags = [...withAgent(install), "--check", "echo begun; sleep 600"];
    const running = startActivation(install, flags, { prompt: steps(DONE) });
    await running.printed("check_started");
    assert.equal((await install.json("turns", "c"))[0].status, "running");
    await install.json("cancel", "c");
    assertEnded(await running.ended, 130, "cancelled");
    const late = await turn(install, [...flags, "--timeout", "3s"], DONE);
    assertEnded(late, 4, "retryable_failure", "timed_out", /the check had not finished/);
    assert.deepEqual(late.outcome.check, { exit_code: 124, output: "begun\n" });
  });

  test("outlasts a pause and a restart, with its directory", async (install) => {
    const flags = withAgent(install, CONNECT);
    for (const interrupt of [() => {}, () => install.run(["stop"])]) {
      const request = { prompt: steps(connecting("mail")), check: "pwd; false", cwd: "/home/user" };
      const { pending } = (await activate(install, flags, request)).outcome;
      await interrupt();
      const resumed = await activate(install, [], {
        resume: { call: pending[0].call, result: "ok" },
      });
      assertEnded(resumed, 2, "fatal_failure", "check_failed");
      assert.equal(resumed.outcome.check.output, "/home/user\n");
    }
  });

  test("cannot be replaced by a resume, and keeps its secrets out of events", async (install) => {
    await install.run(["secret", "set", "db"], { input: "Summer2024" });
    const flags = withAgent(install, CONNECT);
    const check = "printf Summer2024 | wc -c";
    const pause = async () => {
      const paused = await activate(install, flags, { prompt: steps(connecting("mail")), check });
      return { call: paused.outcome.pending[0].call, result: "ok" };
    };
    let resume = await pause();
    const replaced = await activate(install, [], { resume, check: "true" });
    assertEnded(replaced, 2, "fatal_failure", "invalid_request", /keeps the check/);
    assert.equal((await activate(install, [], { resume })).outcome.check.output, "10\n");

    resume = await pause();
    await install.run(["stop"]);
    assertEnded(
      await activate(install, [], { resume }),
      2,
      "fatal_failure",
      "invalid_request",
      /again/,
    );
    assert.equal((await activate(install, [], { resume, check })).outcome.check.output, "10\n");
    assert.doesNotMatch(JSON.stringify(await install.json("events", "c")), /Summer2024/);
  });

  test("is refused if it is empty, or if there are only retries", async (install) => {
    const flags = withAgent(install);
    for (const [more, pattern] of [
      [["--check", ""], /the check is empty/],
      [["--check-retries", "2"], /no check/],
      [["--check", "true", "--check-retries", "many"], /many/],
      [["--check", "true", "--check-retries", "101"], /at most 100/],
    ]) {
      assertRefused(await run(install, [...flags, ...more], DONE), 2, "invalid_request", pattern);
    }
    assert.deepEqual(await install.json("ls"), []);
  });
});

describe("--cwd and --env", () => {
  const PLACE = ["--cwd", "app", "--env", "STAGE=a b"];

  test("reach a turn's harness and its check, and stay out of its events", async (install) => {
    const flags = withAgent(install);
    const missing = await turn(install, [...flags, ...PLACE], DONE);
    assertEnded(missing, 2, "fatal_failure", "not_found", /workspace\/app/);
    await install.output("mkdir app", "-c", "c");
    const check = ["--check", 'cat seen; test "$STAGE" && test "$PWD" = /workspace/app'];
    const result = await turn(install, [...PLACE, ...check], ["sh", 'echo "$PWD ${#STAGE}" >seen']);
    assertEnded(result, 0, "completed");
    assert.equal(result.outcome.check.output, "/workspace/app 3\n");
    assert.doesNotMatch(result.stdout, /a b/);

    const plain = await turn(install, [], ["sh", 'echo "$PWD ${#STAGE}" >seen']);
    assert.equal(await install.output("cat seen", "-c", "c"), "/workspace 0\n");
    assert.equal(plain.outcome.notices[0].reason, "processes_ended");
    assert.match((await promptsIn(install)).at(-1), /processes that you left running/);
    assertRefused(await run(install, ["--env", "STAGE"], DONE), 2, "invalid_request", /NAME=VALUE/);
  });

  test("are not lost when a paused turn goes on in a new session", async (install) => {
    const flags = withAgent(install, CONNECT);
    const request = {
      prompt: steps(connecting("mail")),
      check: "echo $STAGE",
      env: { STAGE: "a b" },
    };
    const { pending } = (await activate(install, flags, request)).outcome;
    const resume = { call: pending[0].call, result: "ok" };
    await install.run(["stop"]);
    assertEnded(
      await activate(install, [], { resume }),
      2,
      "fatal_failure",
      "invalid_request",
      /STAGE/,
    );
    const resumed = await activate(install, [], { resume, env: request.env });
    assert.equal(resumed.outcome.check.output, "a b\n");
  });

  test("reach an MCP session's shell and files, and its description", async (install) => {
    await install.output("mkdir app", "-c", "c");
    const { client, call } = await connect(install, ["-c", "c", ...PLACE]);
    const { tools } = await client.listTools();
    assert.match(tools.find(({ name }) => name === "bash").description, /at \/workspace\/app /);
    await call("write_file", { path: "made", content: "x" });
    const { text } = await call("bash", { command: 'echo "$PWD $STAGE"; ls' });
    assert.equal(text, "/workspace/app a b\nmade\n");
  });
});
