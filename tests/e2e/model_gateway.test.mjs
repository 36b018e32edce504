// The model gateway with default settings: passing faults, keys, and the vendor's own tools.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:https";
import { describe } from "node:test";

import {
  activate,
  agent,
  assertEnded,
  modelAt,
  ofType,
  scriptedModel,
  steps,
} from "./support/agent.mjs";
import { denied, environment, website } from "./support/boundary.mjs";
import { ORDINARY, testAs } from "./support/install.mjs";
import { PARTIAL_TEXT } from "./support/model.mjs";
import { selfSigned } from "./support/registry.mjs";
import { serve } from "./support/server.mjs";
import { table } from "./support/upstream.mjs";

const test = (name, body) => testAs(ORDINARY, name, body);

const ASK = ["model", {}];
const GEMINI = ["model", { path: "/v1beta/models/gemini-small:streamGenerateContent?alt=sse" }];
const FINE = { say: "import ollama" };

const withAgent = (install, ...parts) => environment(install, agent(install), ...parts);
const turn = (install, flags, ...each) => activate(install, flags, { prompt: steps(...each) });
const answer = (install) => install.output("cat answer", "-c", "c");
const waits = ({ events }) => ofType(events, "model_retry").map((each) => each.wait_ms);
const defaultsAt = (url, more) =>
  table("model", { api: "anthropic", url, key: "${secret:model}", ...more });

describe("a passing fault of the model", () => {
  test("is tried again unseen, in a status, a stream or a body", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, defaultsAt(model.url));
    for (const [fault, ask = ASK] of [
      [{ status: 529 }],
      [{ fault: "html_502" }],
      [{ fault: "cut_before_head" }],
      [{ fault: "error_event" }],
      [{ fault: "empty" }],
      [{ fault: "error_body" }, ["model", { stream: false }]],
    ]) {
      model.script([{ ...fault, times: 1 }, FINE]);
      const result = await turn(install, flags, ask);
      assertEnded(result, 0, "completed");
      assert.equal(waits(result).length, 1, JSON.stringify(fault));
      assert.match(await answer(install), /^200\n(?!.*error).*import ollama/s);
    }
  });

  test("is waited for as long as the server asks, and run says so", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, defaultsAt(model.url, { api: "gemini" }));
    model.script([
      { status: 429, retryIn: 2, times: 1 },
      { fault: "malformed_call", times: 1 },
      FINE,
    ]);
    const result = await install.run(["run", ...flags, steps(GEMINI)]);
    assert.equal(result.status, 0, result.stderr);
    assert.match(result.stderr, /^carrel: waiting 2s to try the model again: .*429/m);
    assert.match(result.stderr, /^carrel: waiting 1s to try the model again: .*MALFORMED/m);
  });

  test("reaches the harness once if it comes in mid-answer", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, defaultsAt(model.url));
    model.script([{ fault: "cut_midway", times: 1 }]);
    assertEnded(
      await turn(install, flags, ASK),
      4,
      "retryable_failure",
      "model_error",
      /cut short/,
    );

    model.script([{ fault: "error_event_midway", times: 3 }, FINE]);
    const result = await turn(install, flags, ASK, ASK);
    assertEnded(result, 0, "completed");
    assert.deepEqual(
      ofType(result.events, "model_request").map(({ attempts }) => attempts),
      [1, 3],
    );
    assert.ok(!(await answer(install)).includes(PARTIAL_TEXT));
  });

  test("never lets a call of a broken answer through", async (install) => {
    const model = await scriptedModel(install);
    const ask = [
      "model",
      { body: { tools: [{ name: "Bash", input_schema: { type: "object" } }] } },
    ];
    model.script([{ fault: "cut_midway", shell: "first-try", times: 1 }, { shell: "second-try" }]);
    const result = await turn(install, withAgent(install, defaultsAt(model.url)), ask);
    assertEnded(result, 0, "completed");
    assert.deepEqual((await answer(install)).match(/\w+-try/g), ["second-try"]);
  });

  test("that outlasts the time budget is the model's error", async (install) => {
    const model = await scriptedModel(install);
    model.script([{ status: 529 }]);
    const flags = [...withAgent(install, defaultsAt(model.url)), "--timeout", "3s"];
    assertEnded(
      await turn(install, flags, ASK),
      4,
      "retryable_failure",
      "model_error",
      /529.*ran out/,
    );
  });

  test("is no success if the answers stay empty, and they are counted", async (install) => {
    const model = await scriptedModel(install);
    model.script([FINE, { fault: "empty" }]);
    const flags = withAgent(install, defaultsAt(model.url, { api: "gemini" }));
    const result = await turn(install, flags, GEMINI, GEMINI);
    assertEnded(result, 4, "retryable_failure", "model_error", /empty/);
    assert.equal(result.outcome.usage.input_tokens, 100 * model.requests.length);
  });

  test("can be an empty answer, which is accepted the second time only after a tool's result", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, defaultsAt(model.url));
    const call = [
      "model",
      { body: { tools: [{ name: "Bash", input_schema: { type: "object" } }] } },
    ];
    model.script([{ shell: "true" }, { fault: "empty", times: 1 }, { say: "at last" }]);
    assertEnded(await turn(install, flags, call, ASK), 0, "completed");
    assert.match(await answer(install), /at last/);
    model.script([{ shell: "true" }, { fault: "empty" }]);
    const result = await turn(install, flags, call, ASK);
    assertEnded(result, 0, "completed");
    assert.equal(waits(result).length, 1);
    model.script([FINE, { fault: "empty" }]);
    assertEnded(
      await turn(install, flags, ASK, ASK),
      4,
      "retryable_failure",
      "model_error",
      /empty/,
    );
  });

  test("is not what an untrusted certificate is", async (install) => {
    await scriptedModel(install);
    const { certificate, key } = await selfSigned(install);
    const server = createServer({ cert: fs.readFileSync(certificate), key: fs.readFileSync(key) });
    install.cleanUps.push(() => server.close());
    await once(server.listen(0, "127.0.0.1"), "listening");
    const flags = withAgent(install, defaultsAt(`https://127.0.0.1:${server.address().port}`));
    assertEnded(await turn(install, flags, ASK), 2, "fatal_failure", "model_error", /certificate/);
  });

  test("is not what a wrong key or an empty account is", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, defaultsAt(model.url, { api: "openai" }));
    const ask = ["model", { path: "/v1/responses" }];
    for (const fault of ["bad_key", "no_quota"]) {
      model.script([{ fault }]);
      const result = await turn(install, flags, ...Array(9).fill(ask));
      assertEnded(result, 2, "fatal_failure", "model_error");
      assert.deepEqual([waits(result), result.outcome.usage.requests], [[], 3]);
    }
  });
});

describe("a key or a secret", () => {
  test("changes neither the model's bytes nor an outcome, whatever it is", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, table("model", { api: "anthropic" }));
    const bodyWith = async (key) => {
      model.script([FINE]);
      const env = { ANTHROPIC_API_KEY: key, ANTHROPIC_BASE_URL: model.url };
      const prompt = steps(ASK, ["sh", "curl -s other.test"], ["say", "import ollama, end_turn"]);
      const result = await activate(install, flags, { prompt, check: "true" }, { env });
      assertEnded(result, 0, "completed");
      assert.deepEqual(
        [result.outcome.text, denied(result.outcome)],
        ["import ollama, end_turn", ["other.test"]],
      );
      return (await answer(install))
        .split("\n\n")
        .slice(1)
        .join()
        .replaceAll(/scripted\d+/g, "");
    };
    const plain = await bodyWith("sk-9fK2mQ7xT4bW1zL8");
    assert.match(plain, /import ollama/);
    for (const word of [
      "ollama",
      "end_turn",
      "message_stop",
      "completed",
      "network",
      "other.test",
      "event-stream",
    ]) {
      assert.equal((await install.run(["secret", "set", word], { input: word })).status, 0);
      assert.equal(await bodyWith(word), plain, word);
    }
  });

  test("is masked in the trail for only as long as it is stored", async (install) => {
    await install.run(["secret", "set", "db"], { input: "postgres" });
    await install.output(": postgres", "-c", "c");
    await install.json("secret", "rm", "db");
    await install.output(": postgres", "-c", "c");
    const commands = ofType(await install.json("events", "c"), "command");
    assert.deepEqual(
      commands.map(({ command }) => /: (.*?)'?$/.exec(command)[1]),
      ["[secret]", "postgres"],
    );
  });

  test("is masked in the trail's hosts, while the caller gets a remedy that works", async (install) => {
    await install.run(["secret", "set", "db"], { input: "hunter22" });
    await install.bash("getent hosts hunter22.test", "-c", "c");
    assert.match((await install.json("denials", "c"))[0].remedy, /carrel allow c hunter22\.test$/);
    await install.json("secret", "rm", "db");
    const events = await install.json("events", "c");
    assert.equal(ofType(events, "denial")[0].target, "[secret].test");
    assert.doesNotMatch(
      JSON.stringify(events) + (await install.run(["events", "c"])).stdout,
      /hunter22/,
    );
  });

  test("goes to the model as people's gateways want it", async (install) => {
    await scriptedModel(install);
    await install.run(["secret", "set", "gate"], { input: "gate-7Hq2Lx9Zp4" });
    const gateway = await website(install, ({ headers }, response) =>
      response.end(JSON.stringify({ echo: headers["x-gate"] })),
    );
    const url = `http://127.0.0.1:${gateway.port}/v1/account/gateway/anthropic`;
    const sent = () => {
      const { url: path, headers } = gateway.requests.at(-1);
      return [path, headers.authorization, headers["x-api-key"], headers["x-gate"]];
    };
    const path = "/v1/account/gateway/anthropic/v1/messages";

    const env = { ANTHROPIC_AUTH_TOKEN: "ollama", ANTHROPIC_API_KEY: "", ANTHROPIC_BASE_URL: url };
    const own = withAgent(install, table("model", { api: "anthropic" }));
    assertEnded(await activate(install, own, { prompt: steps(ASK) }, { env }), 0, "completed");
    assert.deepEqual(sent(), [path, "Bearer ollama", undefined, undefined]);

    const more = { key: "k", auth: "bearer", headers: { "X-Gate": "is ${secret:gate}" } };
    assertEnded(await turn(install, withAgent(install, modelAt(url, more)), ASK), 0, "completed");
    assert.deepEqual(sent(), [path, "Bearer k", undefined, "is gate-7Hq2Lx9Zp4"]);
    assert.match(await answer(install), /"echo":"is \*{15}"/);
  });

  test("of a remote caller's shell is not taken", async (install) => {
    const model = await scriptedModel(install);
    const server = await serve(install);
    await server.admin.ok(
      "PUT",
      "/v1/environments/agent",
      agent(install) + table("model", { api: "anthropic" }),
      {
        headers: { "content-type": "application/toml" },
      },
    );
    const env = {
      CARREL_URL: server.url,
      CARREL_TOKEN: server.admin.token,
      ANTHROPIC_API_KEY: "own",
      ANTHROPIC_BASE_URL: model.url,
    };
    const result = await activate(install, ["-e", "agent"], { prompt: steps(ASK) }, { env });
    assertEnded(result, 2, "fatal_failure", "invalid_request", /no key/);
    assert.deepEqual(model.requests, []);
  });
});

describe("the vendor's own tools", () => {
  const SEARCH = { type: "web_search_20250305", name: "web_search" };
  const OWN = { name: "own", input_schema: { type: "object" } };
  const offering = (...tools) => ["model", { body: { tools, temperature: 0.7 } }];

  test("are removed or refused, and recorded, unless the environment allows them", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, modelAt(model.url));
    const beside = await turn(install, flags, offering(OWN, SEARCH));
    assertEnded(beside, 0, "completed");
    assert.deepEqual(denied(beside.outcome), ["web_search quiet"]);
    assert.deepEqual(
      [model.requests[0].body.tools, model.requests[0].body.temperature],
      [[OWN], 0.7],
    );

    const alone = await turn(install, flags, offering(SEARCH));
    assertEnded(alone, 3, "blocked", "permission_required");
    assert.match((await install.json("denials", "c")).at(-1).remedy, /server_tools = true/);
    const checked = await turn(install, [...flags, "--check", "true"], offering(SEARCH));
    assert.deepEqual([checked.outcome.error.code, checked.outcome.check], ["model_error", null]);
    assert.equal(model.requests.length, 1);

    const allowed = withAgent(install, modelAt(model.url, { server_tools: true }));
    assertEnded(await turn(install, allowed, offering(SEARCH)), 0, "completed");
    assert.deepEqual(model.requests[1].body.tools, [SEARCH]);
  });

  test("include any model that could search by itself, unless the user chose it", async (install) => {
    const model = await scriptedModel(install);
    const flags = withAgent(install, modelAt(model.url));
    const naming = (name) => ["model", { body: { model: name } }];
    for (const name of ["claude-opus:online", "gpt-4o-search-preview", "a-proxys-own-name"]) {
      const result = await turn(install, flags, naming(name));
      assertEnded(result, 3, "blocked", "permission_required");
      assert.deepEqual(denied(result.outcome), [name]);
    }
    assert.equal(model.requests.length, 0);
    assertEnded(await turn(install, flags, naming("claude-haiku-4-5")), 0, "completed");
    assertEnded(
      await turn(install, [...flags, "--model", "sonar"], naming("sonar")),
      0,
      "completed",
    );
  });
});
