// The scripted model's own rules, on which the tests of real harnesses rely.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";

import { PARTIAL_TEXT, startModel } from "./model.mjs";

const SCHEMA = { type: "object", properties: {} };
const HELLO = [{ role: "user", content: "Hello." }];

/** For each API: a request with one tool, and a history whose call has no result. */
const APIS = {
  anthropic: {
    path: () => "/v1/messages",
    body: ({ model = "claude-sonnet-4-6", name = "bash", schema = SCHEMA }) => ({
      model,
      max_tokens: 9,
      stream: true,
      messages: HELLO,
      tools: [{ name, input_schema: schema }],
    }),
    openCall: {
      messages: [...HELLO, { role: "assistant", content: [{ type: "tool_use", id: "a" }] }],
    },
    retired: "claude-3-5-sonnet-20241022",
    end: '"end_turn"',
  },
  responses: {
    path: () => "/v1/responses",
    body: ({ model = "gpt-5.6", name = "bash", schema = SCHEMA }) => ({
      model,
      stream: true,
      input: HELLO,
      tools: [{ type: "function", name, parameters: schema }],
    }),
    openCall: { input: [...HELLO, { type: "function_call", call_id: "a" }] },
    retired: "o1-preview",
    end: "response.completed",
  },
  chat: {
    path: () => "/v1/chat/completions",
    body: ({ model = "gpt-5.5", name = "bash", schema = SCHEMA }) => ({
      model,
      stream: true,
      messages: HELLO,
      tools: [{ type: "function", function: { name, parameters: schema } }],
    }),
    openCall: { messages: [...HELLO, { role: "assistant", tool_calls: [{ id: "a" }] }] },
    retired: "o1-preview",
    end: '"stop"',
  },
  gemini: {
    path: ({ model = "gemini-3.5-flash" }) =>
      `/v1beta/models/${model}:streamGenerateContent?alt=sse`,
    body: ({ name = "bash", schema = SCHEMA }) => ({
      contents: [{ role: "user", parts: [{ text: "Hello." }] }],
      tools: [{ functionDeclarations: [{ name, parameters: schema }] }],
    }),
    openCall: { contents: [{ role: "model", parts: [{ functionCall: { name: "bash" } }] }] },
    retired: "gemini-2.0-flash",
    end: '"STOP"',
  },
};

describe("the scripted model", () => {
  let model;
  before(async () => (model = await startModel()));
  after(() => model.close());

  /** Gives the status and the body, as one text. */
  async function ask(
    api,
    { more, headers = { "anthropic-version": "2023-06-01" }, ...choices } = {},
  ) {
    const body = JSON.stringify({ ...api.body(choices), ...more });
    const response = await fetch(model.url + api.path(choices), { method: "POST", headers, body });
    return `${response.status} ${await response.text()}`;
  }

  for (const [title, api] of Object.entries(APIS)) {
    it(`${title}: refuses a bad request, which takes no step`, async () => {
      model.script([{ say: "first" }]);
      assert.match(await ask(api, { name: "two words" }), /^400 .*name/);
      assert.match(await ask(api, { more: api.openCall }), /^400 .*(tool|function)/);
      assert.match(
        await ask(api, { schema: { ...SCHEMA, anyOf: [{ const: 1 }] } }),
        /^400 .*(anyOf|const)/,
      );
      assert.match(await ask(api, { model: api.retired }), /^404 .*model/);
      assert.match(await ask({ ...api, path: () => `/v1${api.path({})}` }), /^404 .*no route/);
      assert.match(await ask(api), /^200 .*first/s);
    });

    it(`${title}: a fault holds for its count, or until the next script`, async () => {
      model.script([{ status: 503, times: 2 }, { say: "between" }, { status: 500 }]);
      for (const status of [503, 503, 200, 500, 500, 500]) {
        assert.equal(parseInt(await ask(api)), status);
      }
    });

    it(`${title}: a stream that fails lacks the end of a good one`, async () => {
      model.script([{ say: "good" }]);
      assert.ok((await ask(api)).includes(api.end));
      for (const [fault, hasText, hasError] of [
        ["error_event", false, true],
        ["rate_limit_event", false, true],
        ["error_body", false, true],
        ["error_event_midway", true, true],
        ["ends_early", true, false],
        ["refusal", false, false],
        ["output_limit", true, false],
      ]) {
        model.script([{ fault }]);
        const got = await ask(api);
        assert.deepEqual(
          [
            parseInt(got),
            got.includes(PARTIAL_TEXT),
            /"error": ?\{/.test(got),
            got.includes(api.end),
          ],
          [200, hasText, hasError, false],
          `${fault}: ${got}`,
        );
      }
      for (const fault of ["cut_before_head", "cut_midway"]) {
        model.script([{ fault }]);
        await assert.rejects(ask(api), TypeError);
      }
    });
  }

  it("a fault for a time ends by itself", async () => {
    model.script([{ status: 529, forMs: 20 }, { say: "later" }]);
    let got = await ask(APIS.anthropic);
    assert.match(got, /^529 .*overloaded_error/);
    while (got.startsWith("529")) got = await ask(APIS.anthropic);
    assert.match(got, /^200 .*later/s);
  });

  it("OpenAI and Gemini name a wait in the body", async () => {
    model.script([{ status: 429, retryIn: 12 }]);
    assert.match(await ask(APIS.responses), /^429 .*try again in 12s/);
    assert.match(await ask(APIS.gemini), /^429 .*"retryDelay":"12s"/);
  });

  it("Messages needs its version and max_tokens", async () => {
    assert.match(await ask(APIS.anthropic, { headers: {} }), /^400 .*anthropic-version/);
    assert.match(
      await ask(APIS.anthropic, { more: { max_tokens: undefined } }),
      /^400 .*max_tokens/,
    );
  });

  it("Chat Completions has further rules for OpenAI's reasoning models only", async () => {
    model.script([]);
    for (const [name, more, status] of [
      ["gpt-5.5", { max_tokens: 9 }, 400],
      ["gpt-5.5", { reasoning_effort: "low" }, 400],
      ["gpt-5.6-sol", {}, 400],
      ["gpt-5.6-sol", { reasoning_effort: "none" }, 200],
      ["qwen3", { max_tokens: 9, reasoning_effort: "low" }, 200],
    ]) {
      assert.equal(parseInt(await ask(APIS.chat, { model: name, more })), status, name);
    }
  });
});
