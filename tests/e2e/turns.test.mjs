import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { describe } from "node:test";

import {
  activate,
  agent,
  assertEnded,
  CONNECT,
  connecting,
  KEY,
  modelAt,
  ofType,
  pendingApproval,
  promptsIn,
  scriptedModel,
  startActivation,
  steps,
} from "./support/agent.mjs";
import { denied, environment, mount, network, website } from "./support/boundary.mjs";
import { asOrdinaryUser, assertRefused, ORDINARY, testAs, until } from "./support/install.mjs";
import { held, USAGE } from "./support/model.mjs";
import {
  children,
  daemonPid,
  descendants,
  guestWithSleeper,
  isRunning,
} from "./support/processes.mjs";
import { assertError, closedPort, collect, eventsOf, serve } from "./support/server.mjs";
import { httpTool, table } from "./support/upstream.mjs";

const test = (name, body) => testAs(ORDINARY, name, body);

const DONE = ["say", "Done."];
const ASK_MODEL = ["model", {}];
const WAIT = ["wait", "/tmp/go"];
const COUNT = ["sh", "echo x >>runs"];
const SLEEP = ["sh", "setsid sleep 601 >/dev/null 2>&1 & sleep 600"];
const WRITE_REF = ["sh", "echo x >/ref/x"];
const ASK_FOR_REF = [
  "call",
  ["request_access", { kind: "path", target: "/ref/x", reason: "To finish the task." }],
];

const withAgent = (install, ...parts) => environment(install, agent(install), ...parts);
const turn = (install, flags, ...each) => activate(install, flags, { prompt: steps(...each) });
const run = (install, flags, ...each) => install.run(["run", "-c", "c", ...flags, steps(...each)]);
const inside = (install, script) => install.output(script, "-c", "c");
const release = (install) => inside(install, "touch /tmp/go");
const runs = async (install) => Number(await inside(install, "wc -l <runs"));
const statuses = async (install) => (await install.json("turns", "c")).map(({ status }) => status);

const assertCompleted = (result) => assertEnded(result, 0, "completed");
const assertBlocked = (result) => assertEnded(result, 3, "blocked", "permission_required");
const assertRetryable = (result, ...why) => assertEnded(result, 4, "retryable_failure", ...why);
const assertFatal = (result, ...why) => assertEnded(result, 2, "fatal_failure", ...why);
const assertPaused = (result) => assertEnded(result, 5, "paused");

/** Starts a turn, and returns once the agent has come to the second list of steps. */
async function underWay(install, flags, before, after, request) {
  const prompt = steps(...before, ["say", "Under way."], ...after);
  const running = startActivation(install, flags, { prompt, ...request });
  await running.printed('"text":"Under way.');
  return running;
}

/** Starts a turn that sleeps. Gives it with its guest, and with the processes under that. */
async function sleeping(install, flags, request) {
  const running = await underWay(install, flags, [COUNT], [SLEEP], request);
  const guest = await until("it sleeps", () => guestWithSleeper(install, 600));
  return { ...running, guest, processes: descendants(guest) };
}

const allEnd = ({ processes }) =>
  until("the turn's processes have ended", () => !processes.some(isRunning));

function readOnlyRef(install) {
  fs.mkdirSync(install.path("ref"));
  fs.chownSync(install.path("ref"), install.user.uid, install.user.gid);
  return mount("ref", "/ref");
}

asOrdinaryUser("a turn", (testBoth) => {
  testBoth("works on the machine that exec sees, and is remembered", async (install) => {
    const tool = await website(install);
    const flags = withAgent(install, httpTool("lookup", tool.port));
    await install.output("echo before >/tmp/a", "-c", "c", ...flags);
    const copy = ["sh", "cp /tmp/a b; echo $PPID >>agents"];
    const first = await run(install, flags, ["say", "First, a copy."], copy, DONE);
    assert.deepEqual([first.status, first.stdout], [0, "Done.\n"], first.stderr);
    assert.match(first.stderr, /^carrel: agent: First, a copy\.\ncarrel: tool: cp \/tmp\/a b/m);
    assert.equal(await inside(install, "cat b"), "before\n");

    const prompt = steps(copy, ["call", ["lookup", { id: "7" }]]);
    const second = await activate(install, [], { prompt, instructions: "Speak like a sailor." });
    assertCompleted(second);
    assert.match(second.outcome.text, /^result: .*served/s);
    assert.equal(tool.requests[0].body, '{"id":"7"}');
    assert.deepEqual(
      second.events.map(({ seq }) => seq),
      second.events.map((_, index) => index + 1),
    );
    assert.equal(await inside(install, "uniq agents | wc -l"), "1\n");

    await install.run(["stop"]);
    const third = await run(install, ["--json"], DONE);
    assertCompleted({ ...third, outcome: JSON.parse(third.stdout) });
    const prompts = await promptsIn(install);
    assert.match(prompts[0], /granted tools: lookup/);
    assert.match(prompts[1], /like a sailor/);
    assert.match(prompts[2], /You: First, a copy\..*You called lookup/s);
    assert.doesNotMatch(prompts[2], /like a sailor/);
    assert.deepEqual(await statuses(install), ["completed", "completed", "completed"]);

    const passing = await install.run(["run", ...flags, "-"], { input: steps(DONE) });
    assert.deepEqual([passing.status, passing.stdout], [0, "Done.\n"], passing.stderr);
    assert.equal((await install.json("ls")).length, 1);
  });

  testBoth(
    "ends with its commands on Ctrl-C, on cancel, and when its caller goes",
    async (install) => {
      const flags = withAgent(install);
      for (const end of [({ child }) => child.kill("SIGINT"), () => install.json("cancel", "c")]) {
        const running = await sleeping(install, flags);
        await end(running);
        const result = await running.ended;
        assertEnded(result, 130, "cancelled");
        assert.equal(result.outcome.notices.at(-1).reason, "processes_ended");
        await allEnd(running);
      }
      for (const [signal, status] of [
        ["SIGINT", 130],
        ["SIGKILL", "SIGKILL"],
      ]) {
        const running = install.start(["run", "-c", "c", steps(SLEEP)]);
        const guest = await until("it sleeps", () => guestWithSleeper(install, 600));
        const processes = descendants(guest);
        running.child.kill(signal);
        assert.equal((await running.ended).status, status);
        await allEnd({ processes });
      }
      assert.deepEqual(await statuses(install), Array(4).fill("cancelled"));
      assert.equal(await runs(install), 2);
    },
  );

  testBoth("is not ended by `carrel stop` on a terminal without a question", async (install) => {
    const running = await sleeping(install, withAgent(install));
    const answer = (word) => install.host(`echo ${word} | script -qec 'carrel stop' /dev/null`);
    const refused = await answer("no");
    assert.deepEqual([refused.status, await statuses(install)], [1, ["running"]]);
    assert.match(refused.stdout, /a turn is running.*stop anyway\?/s);
    assert.equal((await answer("yes")).status, 0);
    assert.notEqual((await running.ended).status, 0);
  });
});

describe("a refused turn", () => {
  test("allocates nothing, and exits with 2", async (install) => {
    install.env.CARREL_POOL = "0";
    const model = await website(install);
    const url = `http://127.0.0.1:${model.port}`;
    install.env.ANTHROPIC_BASE_URL = url;
    await install.json("ls");
    const [launcher] = children(await daemonPid(install));
    const ours = agent(install);
    const claude = table("harness", { name: "claude" });
    for (const [text, more, code, pattern] of [
      ["", [], "unknown_harness", /no harness is named/],
      [ours, ["--harness", "cluade"], "unknown_harness", /claude/],
      [table("harness", { name: "cluade" }), [], "unknown_harness", /claude/],
      [claude, [], "unknown_harness", /carrel harness install claude/],
      [claude + modelAt(url, { api: "gemini", key: "" }), [], "invalid_environment", /speak/],
      [ours + modelAt(url, { api: "morse" }), [], "invalid_environment", /morse/],
      [ours + table("model", { api: "anthropic" }), [], "invalid_request", /ANTHROPIC_API_KEY/],
      [ours + table("model", { api: "anthropic", url }), [], "invalid_environment", /no key/],
      [ours + modelAt(url), [], "invalid_environment", /secret/],
      [ours + modelAt("api.test/v1"), [], "invalid_environment", /url/],
      [ours + modelAt(url, { key: "$KEY" }), [], "invalid_environment", /secret:/],
      [ours, ["--timeout", "soon"], "invalid_request", /soon/],
      [ours, ["--max-tokens", "0"], "invalid_request", /tokens/],
      [ours, ["--harnes", "pi"], "invalid_request", /harnes/],
    ]) {
      const flags = [...environment(install, text), ...more];
      const result = await run(install, flags, DONE);
      assertRefused(result, 2, code, pattern);
      assert.equal(result.stdout, "");
      assertFatal(await turn(install, flags, DONE), code, pattern);
    }

    const flags = withAgent(install, CONNECT);
    assertRefused(await run(install, flags, DONE), 2, "tool_undeliverable", /carrel activate/);
    assertRefused(await install.run(["run", ...flags, " "]), 2, "invalid_request", /empty/);
    assertRefused(
      await install.run(["run", ...flags, "Fix", "it."]),
      2,
      "invalid_request",
      /quotes/,
    );
    const resume = { call: "a", result: "b" };
    for (const [request, code] of [
      [{}, "invalid_request"],
      [{ prompt: 1 }, "invalid_request"],
      [{ promt: "a" }, "invalid_request"],
      [{ prompt: "a", resume }, "invalid_request"],
      [{ prompt: "a", activation_id: "" }, "invalid_request"],
      [{ prompt: "a", conversation: "a\nb" }, "invalid_request"],
      [{ resume: { call: "a" } }, "invalid_request"],
      [{ resume }, "not_found"],
      [{ prompt: "a".repeat(2 ** 20 + 1) }, "too_large"],
      [{ prompt: "a", conversation: undefined }, "tool_undeliverable"],
    ]) {
      assertFatal(await activate(install, flags, request), code);
    }
    for (const input of ["", "{", "[]", "Fix the test."]) {
      const result = await install.run(["activate", ...flags], { input });
      assertFatal({ ...result, outcome: JSON.parse(result.stdout) }, "invalid_request");
    }

    assert.deepEqual(await install.json("ls"), []);
    assert.deepEqual([children(launcher), install.stored("disks"), model.requests], [[], [], []]);
  });
});

describe("a harness that misbehaves", () => {
  test("fails the turn with the end of its stderr, and what it did is kept", async (install) => {
    const flags = withAgent(install);
    const complaint = ["complain", `first words\n${"filler\n".repeat(5000)}last words`];
    const faults = [
      [["die", 7], /exited with status 7/],
      [["die", 0], /exited with status 0/],
      [["sh", "kill -9 $PPID"], /SIGKILL/],
      [["junk", "Welcome!"], /no ACP message: 'Welcome!'/],
      [["junk", '{"hello": 1}'], /no ACP message/],
      [["flood"], /floods/],
    ];
    for (const [fault, pattern] of faults) {
      const result = await turn(install, flags, complaint, COUNT, fault, DONE);
      assertRetryable(result, "harness_failed", pattern);
      assert.match(result.outcome.error.message, /last words\s*$/);
      assert.doesNotMatch(result.outcome.error.message, /first words/);
      assert.equal(ofType(result.events, "tool_result")[0].result, "ok");
    }
    assert.equal(await runs(install), faults.length);
    assertRefused(await run(install, [], ["die", 7]), 1, "harness_failed");
    assertCompleted(await turn(install, [], DONE));
  });

  test("fails it if it cannot start, or never answers", async (install) => {
    const running = (...command) => environment(install, table("harness", { command }));
    const absent = await turn(install, running("no-such-agent"), DONE);
    assertRetryable(absent, "harness_failed", /no-such-agent/);
    const mute = [...running("sh", "-c", "echo stuck >&2; sleep 600"), "--timeout", "1s"];
    assertRetryable(await turn(install, mute, DONE), "timed_out", /stuck/);
    assert.equal(await inside(install, "pgrep -c sleep; :"), "0\n");
  });

  test("is ended with its commands when the time budget is spent", async (install) => {
    assertCompleted(await turn(install, withAgent(install), ["complain", "stuck"]));
    const result = await turn(install, withAgent(install, table("budget", { time: "1s" })), SLEEP);
    assertRetryable(result, "timed_out", /after 1s.*stuck/s);
    assert.equal(await inside(install, "pgrep -c 'sleep|python'; :"), "0\n");
  });

  test("is not believed when it stops for another reason than the turn's end", async (install) => {
    const flags = withAgent(install);
    assertFatal(await turn(install, flags, ["stop", "refusal"]), "model_refused");
    assertFatal(await turn(install, flags, ["stop", "max_tokens"]), "budget_exceeded");
    assertRetryable(await turn(install, flags, ["stop", "cancelled"]), "harness_failed");
    assert.equal((await run(install, flags, ["stop", "refusal"])).status, 1);
  });

  test("does not succeed, or reach the model, without fetching its tools", async (install) => {
    const model = await scriptedModel(install);
    const flags = environment(install, agent(install, "--no-tools"), modelAt(model.url));
    for (const step of [DONE, ASK_MODEL]) {
      const result = await turn(install, flags, step);
      assertRetryable(result, "tools_not_delivered");
      assert.deepEqual(ofType(result.events, "tools_delivered"), []);
    }
    assertRefused(await run(install, flags, DONE), 1, "tools_not_delivered");
    assert.deepEqual(model.requests, []);
  });
});

describe("a missing tool", () => {
  test("fails the turn unless it is optional, and then the model is told why", async (install) => {
    const down = table("tools.mcp.down", { url: `http://127.0.0.1:${await closedPort()}/` });
    const failed = await turn(install, withAgent(install, down), DONE);
    assertRetryable(failed, "tool_unavailable", /down_\*.*tools\.optional/s);
    assert.deepEqual(ofType(failed.events, "prompted"), []);
    assert.equal((await install.json("status")).sandboxes, 0);

    const optional = table("tools", { optional: ["down_*", "connect"] });
    const result = await run(install, [...withAgent(install, optional, down, CONNECT), "--json"]);
    const outcome = JSON.parse(result.stdout);
    assertCompleted({ ...result, outcome });
    const [prompt] = await promptsIn(install);
    assert.deepEqual(outcome.missing_tools.map(({ name }) => name).sort(), ["connect", "down_*"]);
    for (const { name, reason } of outcome.missing_tools)
      assert.ok(prompt.includes(`${name} is absent: ${reason}`), prompt);
  });
});

asOrdinaryUser("a denial in a turn", (testBoth) => {
  testBoth("promise 10: blocked stays blocked, whatever the agent says", async (install) => {
    const { port } = await website(install);
    const flags = withAgent(install, readOnlyRef(install), network(`app.test:${port}`));
    const succeeds = ["sh", `echo x >x; curl -s app.test:${port}`];
    const first = await run(install, flags, WRITE_REF, succeeds, DONE);
    assert.equal(first.status, 1, first.stderr);
    assert.match(first.stdout, /^Done\.\n\nTold: .*blocked.*\/ref\/x/s);
    assert.match(first.stderr, /^carrel: blocked: path \/ref\/x: .*carrel allow c \/ref$/m);
    assert.equal((await promptsIn(install)).length, 2);

    // The same process meets it again, and it counts again.
    const elsewhere = ["sh", `curl -s other.test:${port}`];
    const again = await turn(install, flags, WRITE_REF, WRITE_REF, elsewhere, succeeds, DONE);
    assertBlocked(again);
    assert.deepEqual(denied(again.outcome), ["/ref/x", "other.test"]);
    assert.equal(ofType(again.events, "account").length, 1);

    const unasked = await turn(install, flags, ASK_FOR_REF);
    assertBlocked(unasked);
    assert.match(unasked.outcome.text, /^error: .*nobody to ask/s);

    const next = await turn(install, flags, succeeds, ["sh", "echo Permission denied; false"]);
    assertCompleted(next);
    assert.deepEqual(next.outcome.denials, []);
    assertBlocked(await turn(install, flags, WRITE_REF, ["die", 1]));
    assert.deepEqual(fs.readdirSync(install.path("ref")), []);
  });
});

describe("a denial", () => {
  test("is counted if there are too many to list", async (install) => {
    const flags = withAgent(install, readOnlyRef(install));
    const result = await turn(install, flags, ["sh", "touch /ref/{1..100}"]);
    assertBlocked(result);
    const { denials, unlisted_denials: unlisted } = result.outcome;
    assert.ok(unlisted >= 100 - denials.length && denials.length > 0);
    const listed = await install.run(["denials", "c"]);
    assert.match(listed.stderr, new RegExp(`and ${unlisted} more attempts`));
  });

  test("does not block if it is quiet, or another caller's", async (install) => {
    const quiet = table("boundary", { quiet: ["/ref/*.log"] });
    const flags = withAgent(install, readOnlyRef(install), quiet);
    const running = await underWay(install, flags, [["sh", "touch /ref/a.log"]], [WAIT]);
    assert.deepEqual(denied(await install.result("touch /ref/x", "-c", "c")), ["/ref/x"]);
    const [, [tool, request]] = ASK_FOR_REF;
    const asked = await install.run(["tools", "-c", "c", "call", tool, JSON.stringify(request)]);
    assert.match(asked.stdout + asked.stderr, /denied/);
    await release(install);
    const result = await running.ended;
    assertCompleted(result);
    assert.deepEqual(denied(result.outcome), ["/ref/a.log quiet"]);
  });

  test("is resolved by carrel approve, and for that target alone", async (install) => {
    const flags = [...withAgent(install, readOnlyRef(install)), "--interactive"];
    const answered = async (conversation, answer, ...each) => {
      const asking = activate(install, flags, { conversation, prompt: steps(...each) });
      await install.json(answer, (await pendingApproval(install)).id);
      return asking;
    };
    assertBlocked(await answered("a", "deny", WRITE_REF, ASK_FOR_REF, WRITE_REF));
    assert.deepEqual(fs.readdirSync(install.path("ref")), []);

    const approved = await answered("b", "approve", WRITE_REF, ASK_FOR_REF, WRITE_REF);
    assertCompleted(approved);
    assert.deepEqual(denied(approved.outcome), ["/ref/x resolved"]);
    assert.equal(fs.readFileSync(install.path("ref/x"), "utf8"), "x\n");

    const other = await answered("c", "approve", ["sh", "touch /ref/y"], WRITE_REF, ASK_FOR_REF);
    assertBlocked(other);
    assert.deepEqual(denied(other.outcome), ["/ref/y", "/ref/x resolved"]);
  });

  test("is resolved by a yes on the terminal, and by no word of the agent's", async (install) => {
    const flags = withAgent(install, readOnlyRef(install));
    const env = { ...install.env, LANG: "C.UTF-8", SHELL: "/bin/sh" };
    const tmux = (...args) =>
      execFileSync("tmux", ["-S", install.path("tmux"), "-f", "/dev/null", ...args], { env });
    const type = (line) => tmux("send-keys", "-l", `${line}\r`);
    const shows = (pattern) =>
      until(`the screen shows ${pattern}`, () => pattern.test(tmux("capture-pane", "-pJ")));
    tmux("new-session", "-d", "-x", "200", "-y", "60", "dash");
    install.cleanUps.push(() => tmux("kill-server"));
    const yes = [
      ["say", "yes\n"],
      ["complain", "yes"],
      ["sh", "echo yes >/dev/tty"],
    ];
    const prompt = install.write("prompt", steps(WRITE_REF, ...yes, ASK_FOR_REF, WRITE_REF));
    for (const [answer, status, written] of [
      ["no", 1, []],
      ["yes", 0, ["x"]],
    ]) {
      const command = install.argv(["run", "-c", answer, ...flags]).join(" ");
      type(`clear; ${command} "$(cat ${prompt})"; echo "${answer} gave $?"`);
      await pendingApproval(install);
      await shows(/\/ref\/x.*Type yes or no/s);
      type(answer);
      await shows(new RegExp(`^${answer} gave ${status}`, "m"));
      assert.deepEqual(fs.readdirSync(install.path("ref")), written);
    }
  });

  test("cannot be approved by the agent", async (install) => {
    const flags = [...withAgent(install, readOnlyRef(install)), "--interactive"];
    const claimed = ["request_access", { ...ASK_FOR_REF[1][1], approved: true }];
    const calls = [claimed, ["approve", {}], ["workspace_tool", { tool: "approve" }]];
    const result = await turn(install, flags, WRITE_REF, ["call", ...calls], ["say", "Approved."]);
    assertBlocked(result);
    assert.equal(result.outcome.text.match(/^error: /gm).length, calls.length);
    assert.deepEqual(denied(result.outcome), ["/ref/x"]);
  });
});

describe("the model gateway", () => {
  const answer = (install) => inside(install, "cat answer");

  test("swaps the key and counts usage on each API, streamed or not", async (install) => {
    const model = await scriptedModel(install);
    const gemini = "/v1beta/models/gemini-small";
    for (const [api, header, value, path, wholePath = path] of [
      ["anthropic", "x-api-key", KEY, "/v1/messages"],
      ["openai", "authorization", `Bearer ${KEY}`, "/v1/responses"],
      ["openai", "authorization", `Bearer ${KEY}`, "/v1/chat/completions"],
      [
        "gemini",
        "x-goog-api-key",
        KEY,
        `${gemini}:streamGenerateContent?alt=sse`,
        `${gemini}:generateContent`,
      ],
    ]) {
      const flags = withAgent(install, modelAt(model.url, { api, name: "small" }));
      const streamed = held("early", "late");
      model.script([streamed, { say: "whole", usage: { input: 7, output: 3 } }]);
      const prompt = steps(["model", { path }], ["model", { path: wholePath, stream: false }]);
      const running = startActivation(install, flags, { prompt });
      // The rest does not exist until the start has come through.
      await running.printed("early");
      streamed.release();
      const result = await running.ended;
      assertCompleted(result);
      assert.match(result.outcome.text, /early.*late.*whole/s);
      assert.deepEqual(result.outcome.usage, {
        input_tokens: USAGE.input + 7,
        output_tokens: USAGE.output + 3,
        requests: 2,
        estimated: false,
      });
      const { headers, body, path: asked } = model.requests.at(-2);
      assert.deepEqual([asked, headers[header], body.model], [path, value, "small"]);
      assert.doesNotMatch(JSON.stringify(headers), /placeholder/);
    }
  });

  test("uses the caller's key, and keeps it outside even when it is echoed", async (install) => {
    let status = 200;
    const echo = await website(install, ({ headers }, response) => {
      const message = `you sent ${headers["x-api-key"]}`;
      response.writeHead(status, { "content-type": "application/json", "x-echo": message });
      response.end(JSON.stringify(status === 200 ? { message } : { error: { message } }));
    });
    const flags = withAgent(install, table("model", { api: "anthropic" }));
    const env = { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: `http://127.0.0.1:${echo.port}` };
    const prompt = steps(["sh", "env >variables"], ASK_MODEL);
    const accepted = await activate(install, flags, { prompt }, { env });
    assertCompleted(accepted);
    let seen = await inside(install, "cat variables answer");
    status = 401;
    const refused = await activate(install, flags, { prompt }, { env });
    assertFatal(refused, "model_error", /401: you sent/);
    seen += await answer(install);

    assert.deepEqual(
      echo.requests.map(({ headers }) => headers["x-api-key"]),
      [KEY, KEY],
    );
    assert.match(seen, /^ANTHROPIC_API_KEY=carrel-placeholder-/m);
    assert.equal(seen.match(/you sent/g).length, 4);
    for (const text of [seen, accepted.stdout, refused.stdout + refused.stderr])
      assert.ok(!text.includes(KEY), text);
    await install.run(["stop"]);
    assert.equal((await install.host(`grep -rlsF ${KEY} ${install.home}`)).stdout, "");
  });

  test("passes on no other route, no other key, and nothing between turns", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, modelAt(model.url));
    for (const options of [{ path: "/v1/files" }, { path: "/v1/responses" }, { key: "other" }]) {
      await turn(install, flags, ["model", options], ["sh", "export -p >variables"]);
      assert.match(await answer(install), /^403\n.*carrel: /s);
    }
    const post = `. variables; curl -s --noproxy '*' -d {} -H "x-api-key: $ANTHROPIC_API_KEY" \
      $ANTHROPIC_BASE_URL/v1/messages`;
    assert.match(await inside(install, post), /no turn is under way/);
    assert.deepEqual(model.requests, []);
  });

  test("makes a model's error the turn's, although the harness ends well", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, modelAt(model.url));
    for (const [status, assertFailed] of [
      [401, assertFatal],
      [429, assertRetryable],
      [500, assertRetryable],
    ]) {
      model.script([{ status }]);
      const result = await turn(install, flags, ASK_MODEL, DONE);
      assertFailed(result, "model_error", new RegExp(`scripted ${status}`));
    }
    assert.equal(model.requests.length, 3);
    assertRefused(await run(install, flags, ASK_MODEL, DONE), 1, "model_error");

    const cut = await website(install, (_, response) => {
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.write('data: {"type":"message_start"}\n\n', () => response.destroy());
    });
    for (const [port, pattern] of [
      [cut.port, /cut short/],
      [await closedPort(), /could not be reached/],
    ]) {
      const broken = withAgent(install, modelAt(`http://127.0.0.1:${port}`));
      assertRetryable(await turn(install, broken, ASK_MODEL, DONE), "model_error", pattern);
    }
  });

  test("tries again after a passing error, as often as model.retries says", async (install) => {
    await scriptedModel(install);
    const replies = [529, 200, 429, 429, 401];
    const flaky = await website(install, (_, response) =>
      response.writeHead(replies.shift()).end("{}"),
    );
    const flags = withAgent(install, modelAt(`http://127.0.0.1:${flaky.port}`, { retries: 1 }));
    const attempts = ({ events }) => ofType(events, "model_request").map((each) => each.attempts);
    const recovered = await turn(install, flags, ASK_MODEL);
    assertCompleted(recovered);
    const exhausted = await turn(install, flags, ASK_MODEL);
    assertRetryable(exhausted, "model_error", /429/);
    const hopeless = await turn(install, flags, ASK_MODEL);
    assertFatal(hopeless, "model_error", /401/);
    assert.deepEqual([recovered, exhausted, hopeless].map(attempts), [[2], [2], [1]]);
  });

  test("enforces the budgets of tokens and of time", async (install) => {
    const model = await scriptedModel(install);
    const tokens = 2 * (USAGE.input + USAGE.output);
    const flags = withAgent(install, modelAt(model.url), table("budget", { tokens }));
    assertCompleted(await turn(install, flags, ASK_MODEL, ASK_MODEL));
    const spent = await turn(install, flags, ...Array(5).fill(ASK_MODEL));
    assertFatal(spent, "budget_exceeded", new RegExp(`${tokens} tokens`));
    assert.equal(model.requests.length, 4);
    assertRefused(await run(install, ["--max-tokens", "10"], ASK_MODEL), 1, "budget_exceeded");

    model.script([{ hang: true }]);
    assertRetryable(await turn(install, ["--timeout", "1s"], ASK_MODEL), "timed_out");
  });

  test("fails a turn whose last answer was unfinished, but not one that went on", async (install) => {
    await scriptedModel(install);
    const endings = ["max_tokens", "max_tokens", "end_turn", "max_tokens"];
    const model = await website(install, (_, response) =>
      response.end(JSON.stringify({ stop_reason: endings.shift() })),
    );
    const flags = withAgent(install, modelAt(`http://127.0.0.1:${model.port}`));
    assertCompleted(await turn(install, flags, ASK_MODEL, ASK_MODEL, ASK_MODEL));
    assertFatal(await turn(install, flags, ASK_MODEL, DONE), "model_error", /max_tokens/);
  });

  test("counts a request that was given up, which is no answer", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, modelAt(model.url));
    const givenUp = async (id, ...more) => {
      const asked = model.requests.length;
      model.script([{ hang: true }]);
      const step = ["model", { content: "x".repeat(40_000), hang_up_on: `/tmp/${id}` }];
      const running = startActivation(install, [...flags, ...more], { prompt: steps(step, DONE) });
      await until("the model has the request", () => model.requests.length > asked);
      await inside(install, `touch /tmp/${id}`);
      return running.ended;
    };
    const result = await givenUp("first");
    assertRetryable(result, "model_error", /stopped waiting/);
    assert.ok(result.outcome.usage.estimated && result.outcome.usage.input_tokens >= 10_000);
    assertFatal(await givenUp("second", "--max-tokens", "5_000"), "budget_exceeded", /5000 tokens/);
  });

  test("acknowledges a notice only once the model has accepted it", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, modelAt(model.url));
    const pending = async (audience) =>
      (await install.json("notices", "c", "--audience", audience)).map(({ reason }) => reason);
    assertCompleted(await turn(install, flags, ["say", "I made a file."]));
    await install.json("reset", "c");

    const uncarried = await turn(install, flags, ["model", { content: "Something else." }]);
    assert.equal(uncarried.outcome.notices[0].reason, "sandbox_reset");
    assert.deepEqual([await pending("user"), await pending("model")], [[], ["sandbox_reset"]]);
    assert.match((await promptsIn(install))[0], /You: I made a file\./);
    assertCompleted(await turn(install, flags, DONE));
    assert.deepEqual(await pending("model"), ["sandbox_reset"]);
    model.script([{ status: 500 }]);
    assertRetryable(await turn(install, flags, ASK_MODEL), "model_error");
    assert.deepEqual(await pending("model"), ["sandbox_reset"]);

    model.script([]);
    assertCompleted(await turn(install, flags, ASK_MODEL));
    assert.match(model.requests.at(-1).text, /carrel: notice: sandbox_reset: /);
    assert.deepEqual(await pending("model"), []);
    assertCompleted(await turn(install, flags, ASK_MODEL));
    assert.doesNotMatch(model.requests.at(-1).text, /sandbox_reset/);

    // A harness that is told the history later must still learn where the files went.
    await install.json("sleep", "c");
    assertCompleted(await turn(install, flags, ASK_MODEL));
    const record = model.requests.at(-1).text;
    assert.match(record, /You: I made a file\.\n\(Here the sandbox was reset/);
    assert.equal(record.match(/\n\(Here the sandbox was reset/g).length, 1);
  });
});

describe("an activation_id", () => {
  test("gives the stored outcome again, unless that was retryable", async (install) => {
    const flags = withAgent(install, readOnlyRef(install));
    const send = (activation_id, last) =>
      activate(install, flags, { activation_id, prompt: steps(COUNT, last) });
    const final = { done: DONE, blocked: WRITE_REF, fatal: ["stop", "refusal"] };
    const first = {};
    for (const [id, last] of Object.entries(final)) first[id] = await send(id, last);
    await install.run(["stop"]);
    for (const [id, last] of Object.entries(final)) {
      const { status, events } = await send(id, last);
      assert.deepEqual([status, events], [first[id].status, [first[id].outcome]]);
    }
    assert.equal((await install.json("status")).sandboxes, 0);
    assert.equal(await runs(install), 3);

    const flaky = ["sh", "[ -e failed ] || { touch failed; kill -9 $PPID; }"];
    assertRetryable(await send("flaky", flaky), "harness_failed");
    const rerun = await send("flaky", flaky);
    assertCompleted(rerun);
    assert.deepEqual((await send("flaky", flaky)).outcome, rerun.outcome);
    assert.equal(await runs(install), 5);
  });

  test("runs once for callers that race, while any other turn is refused", async (install) => {
    const flags = withAgent(install);
    const racers = await Promise.all(
      [1, 2, 3].map(() => underWay(install, flags, [COUNT], [WAIT], { activation_id: "a" })),
    );
    assertRetryable(await turn(install, flags, COUNT), "turn_in_progress");
    assertRefused(await run(install, flags, COUNT), 2, "turn_in_progress", /carrel cancel/);
    assertCompleted(await activate(install, flags, { conversation: "d", prompt: steps(DONE) }));
    assert.deepEqual(await statuses(install), ["running"]);
    await release(install);
    const [first, ...others] = await Promise.all(racers.map(({ ended }) => ended));
    assertCompleted(first);
    for (const other of others) assert.deepEqual([other.status, other.events], [0, first.events]);
    assert.equal(await runs(install), 1);
  });
});

describe("a client tool", () => {
  const resume = (install, { call }, result, more) =>
    activate(install, [], { resume: { call, result, ...more } });

  test("pauses the turn until each good call has its real result", async (install) => {
    const flags = withAgent(install, CONNECT);
    const bad = await turn(install, flags, connecting(7));
    assertCompleted(bad);
    assert.match(bad.outcome.text, /^error: invalid_request: .*service/);

    const paused = await turn(install, flags, COUNT, connecting("mail", "chat"));
    assertPaused(paused);
    assert.equal(paused.outcome.text, "");
    const { pending } = await until("both calls are pending", async () => {
      const latest = (await install.json("turns", "c")).at(-1);
      return latest.pending.length === 2 && latest;
    });
    const [mail, chat] = ["mail", "chat"].map((service) =>
      pending.find((each) => each.tool === "connect" && each.arguments.service === service),
    );
    assertRetryable(await turn(install, flags, DONE), "turn_in_progress", /paused/);
    assertFatal(await resume(install, { call: "other" }, "a"), "not_found");

    const half = await resume(install, chat, "declined", { is_error: true });
    assertPaused(half);
    assert.deepEqual(half.outcome.pending, [mail]);
    assertFatal(await resume(install, chat, "again"), "conflict");
    const whole = await resume(install, mail, { account: "ada" });
    assertCompleted(whole);
    assert.deepEqual([whole.outcome.turn, whole.outcome.pending], [paused.outcome.turn, []]);
    assert.match(whole.outcome.text, /^result: .*{"account":"ada"}.*^error: .*declined/ms);
    assert.equal(await runs(install), 1);
  });

  test("can be answered after a sleep, a restart or a crash", async (install) => {
    const flags = withAgent(install, CONNECT);
    for (const [name, interrupt] of Object.entries({
      sleep: () => install.json("sleep", "c"),
      restart: () => install.run(["stop"]),
      crash: () => killDaemon(install),
    })) {
      const paused = await turn(install, flags, connecting(name), COUNT);
      assertPaused(paused);
      await interrupt();
      assert.equal((await statuses(install)).at(-1), "paused");
      const resumed = await resume(install, paused.outcome.pending[0], `after the ${name}`);
      assertCompleted(resumed);
      assert.equal(resumed.outcome.turn, paused.outcome.turn);
      const told = (await promptsIn(install)).at(-1);
      assert.match(told, new RegExp(`connect {"service":"${name}"}.*: after the ${name}`, "s"));
    }
    assert.equal(await inside(install, "ls"), "prompts\n", "a lost call got no result");
  });

  test("passes numbers on as they were written, both ways", async (install) => {
    const flags = withAgent(install, CONNECT);
    const numbers = '{"price":10.10,"id":123456789012345678901234567890,"rate":1e-7}';
    for (const interrupt of [() => {}, () => install.run(["stop"])]) {
      const paused = await turn(install, flags, ["call", ["connect", { service: "a", sum: 0.1 }]]);
      assert.match(paused.stdout.split("\n").at(-2), /"sum":0\.1}/);
      await interrupt();
      const { call } = paused.outcome.pending[0];
      const input = `{"conversation":"c","resume":{"call":"${call}","result":${numbers}}}`;
      const { status, stdout } = await install.run(["activate"], { input });
      assert.equal(status, 0, stdout);
      const { text } = JSON.parse(stdout.split("\n").at(-2));
      assert.ok(`${text}${(await promptsIn(install)).at(-1)}`.includes(numbers), text);
    }
  });

  test("is given no result when its turn is cancelled", async (install) => {
    const flags = withAgent(install, CONNECT);
    for (const interrupt of [() => {}, () => install.run(["stop"])]) {
      const paused = await turn(install, flags, connecting("mail"), COUNT);
      await interrupt();
      const { status, pending } = await install.json("cancel", "c");
      assert.deepEqual([status, pending], ["cancelled", []]);
      assertFatal(await resume(install, paused.outcome.pending[0], "late"), "not_found");
    }
    assertCompleted(await turn(install, flags, DONE));
    assert.equal(await inside(install, "ls"), "prompts\n");
  });
});

async function killDaemon(install) {
  const pid = await daemonPid(install);
  const processes = [pid, ...descendants(pid)];
  process.kill(pid, "SIGKILL");
  await allEnd({ processes });
}

describe("a turn that is cut off", () => {
  test("has failed, and is never left running", async (install) => {
    const flags = withAgent(install);
    const causes = [
      ({ guest }) => process.kill(guest, "SIGKILL"),
      () => killDaemon(install),
      () => install.run(["stop"]),
    ];
    for (const [index, cause] of causes.entries()) {
      const running = await sleeping(install, flags, { activation_id: "a" });
      await cause(running);
      assertRetryable(await running.ended, "harness_failed");
      await allEnd(running);
      const turns = await install.json("turns", "c");
      assert.deepEqual(
        turns.map(({ status, reason }) => [status, reason]),
        Array(index + 1).fill(["retryable_failure", "harness_failed"]),
      );
    }
    assertCompleted(await turn(install, flags, DONE));
    assert.equal(await runs(install), causes.length);
  });

  test("does not say that files are kept when they went", async (install) => {
    const flags = withAgent(install);
    const reset = await sleeping(install, flags);
    await install.json("reset", "c");
    assertRetryable(await reset.ended, "harness_failed", /files are gone/);
    const removed = await sleeping(install, flags);
    await install.json("rm", "c");
    assertFatal(await removed.ended, "not_found", /was removed/);
    assert.deepEqual(await install.json("ls"), []);
  });
});

describe("turns over HTTP", () => {
  const STREAM = { accept: "text/event-stream" };

  async function start(install, ...parts) {
    const server = await serve(install);
    await server.admin.ok("PUT", "/v1/environments/agent", agent(install) + parts.join(""), {
      headers: { "content-type": "application/toml" },
    });
    const api = await server.as();
    return { server, api, c: await api.conversation("c", { environment: "agent" }) };
  }

  test("go on without their caller, whose stream Last-Event-ID resumes", async (install) => {
    const { api, c } = await start(install);
    const body = { prompt: steps(["say", "One. "], WAIT, ["say", "Two."]), activation_id: "a" };
    const response = await api.fetch("POST", `${c}/turns`, body, { headers: STREAM });
    const path = `${c}/turns/${response.headers.get("carrel-turn")}`;
    const before = [];
    for await (const event of eventsOf(response)) {
      before.push(event);
      if (event.event === "text") break;
    }
    assert.equal((await api.ok("GET", path)).status, "running");
    assertError(await api.call("POST", `${c}/turns`, { prompt: "a" }), 409, "turn_in_progress");

    const headers = { ...STREAM, "last-event-id": before.at(-1).id };
    const followers = [
      await api.fetch("GET", path, undefined, { headers }),
      await api.fetch("POST", `${c}/turns`, body, { headers }),
    ];
    await api.exec(c, "touch /tmp/go");
    const whole = await collect(
      eventsOf(await api.fetch("GET", path, undefined, { headers: STREAM })),
    );
    for (const follower of followers)
      assert.deepEqual([...before, ...(await collect(eventsOf(follower)))], whole);
    for (const { id, event, data } of whole) assert.deepEqual([+id, event], [data.seq, data.type]);
    const outcome = whole.at(-1).data;
    assert.deepEqual([outcome.status, outcome.text], ["completed", "One. Two."]);
    assert.deepEqual(await api.ok("POST", `${c}/turns`, body), outcome);
    assert.equal((await api.ok("POST", `${path}/cancel`)).status, "completed");

    const junk = { headers: { ...STREAM, "last-event-id": "x" } };
    assertError(await api.call("GET", path, undefined, junk), 400, "invalid_request");
    assertError(await api.call("GET", `${c}/turns/absent`), 404, "not_found");
  });

  test("are paused, resumed, cancelled and listed", async (install) => {
    const { api, c } = await start(install, CONNECT);
    const pause = () => api.ok("POST", `${c}/turns`, { prompt: steps(connecting("mail")) });
    const first = await pause();
    const result = `${c}/calls/${first.pending[0].call}/result`;
    const answer = { result: "connected", activation_id: "answer" };
    const resumed = await api.ok("POST", result, answer);
    assert.match(resumed.text, /^result: .*connected/s);
    assert.deepEqual(await api.ok("POST", result, answer), resumed);
    assertError(await api.call("POST", result, { result: "again" }), 409, "conflict");

    const second = await pause();
    await api.ok("POST", `${c}/turns/${second.turn}/cancel`);
    const page = await api.ok("GET", `${c}/turns?limit=1`);
    const rest = await api.ok("GET", `${c}/turns?cursor=${page.next_cursor}`);
    assert.deepEqual(
      [...page.turns, ...rest.turns].map((each) => [each.turn, each.status]),
      [
        [first.turn, "completed"],
        [second.turn, "cancelled"],
      ],
    );

    for (const [more, status, code] of [
      [{ harness: "cluade" }, 400, "unknown_harness"],
      [{ conversation: "d" }, 400, "invalid_request"],
      [{ timeout_ms: 2 * 3600_000 }, 403, "forbidden"],
    ]) {
      assertError(await api.call("POST", `${c}/turns`, { prompt: "a", ...more }), status, code);
    }
  });

  test("go on in the waiting harness for another token, with its authority", async (install) => {
    const { server, api, c } = await start(install, CONNECT);
    const background = ["sh", "sleep 600 >/dev/null 2>&1 &"];
    const prompt = steps(background, connecting("mail"), WAIT, ["call", ["workspace_status", {}]]);
    const { pending } = await api.ok("POST", `${c}/turns`, { prompt });
    const other = await server.as();
    const body = { result: "connected", interactive: true };
    const path = `${c}/calls/${pending[0].call}/result`;
    const response = await other.fetch("POST", path, body, { headers: STREAM });
    await install.json("token", "revoke", api.id);
    await other.exec(c, "touch /tmp/go");
    const events = (await collect(eventsOf(response))).map(({ data }) => data);
    const { status, text, notices } = events.at(-1);
    assert.deepEqual([ofType(events, "resume")[0].live, status, notices], [true, "completed", []]);
    assert.match(text, /^result: .*connected.*^result: /ms);
    assert.equal(ofType(events, "tool_result")[0].result, "ok");
    assert.equal((await other.exec(c, "pgrep -c sleep")).stdout, "1\n");
  });

  test("end when their token is revoked, and ask the model nothing more", async (install) => {
    const model = await scriptedModel(install);
    const { server, api, c } = await start(install, modelAt(model.url));
    const prompt = steps(WAIT, ASK_MODEL);
    const response = await api.fetch("POST", `${c}/turns`, { prompt }, { headers: STREAM });
    for await (const { event } of eventsOf(response)) if (event === "prompted") break;
    await install.json("token", "revoke", api.id);
    await server.admin.exec(c, "touch /tmp/go");
    await until("the turn has ended", async () => (await statuses(install))[0] !== "running");
    const [{ status, reason }] = await install.json("turns", "c");
    assert.deepEqual([status, reason, model.requests], ["fatal_failure", "unauthenticated", []]);
  });
});
