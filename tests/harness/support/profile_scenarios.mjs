// What a harness's profile must achieve: what the model is offered, and how it is asked.
import assert from "node:assert/strict";
import { describe } from "node:test";

import { network, website } from "../../e2e/support/boundary.mjs";
import { SELF } from "../../e2e/support/install.mjs";
import { heard, scripted } from "../../e2e/support/upstream.mjs";
import { assertCarries, assertCompleted, assertEnded, blockers, sharedRig } from "./rig.mjs";

const SUBTASK = "Count the egrets.";

/**
 * `later` are the tools whose result would come after the turn, `search` is the tool that needs the
 * vendor's search, and `delegate` is a step that starts a subagent.
 */
const HARNESSES = {
  claude: {
    instructions: "CLAUDE.md",
    defaultModel: "claude-opus-5-5",
    otherModel: "claude-sonnet-4-6",
    later: /^(Cron|Monitor|ScheduleWakeup|SendMessage|Workflow)/,
    search: "WebSearch",
    delegate: { tool: "Agent", arguments: { description: "Count", prompt: SUBTASK } },
  },
  codex: {
    instructions: "AGENTS.md",
    defaultModel: "gpt-5.5",
    otherModel: "gpt-6-sol",
    later: /goal|spawn_agent|tool_search|request_user_input_async/,
    search: "web_search",
  },
  gemini: {
    instructions: "GEMINI.md",
    defaultModel: "gemini-3.1-pro-preview-customtools",
    otherModel: "gemini-3.8-flash",
    search: "google_web_search",
    delegate: { tool: "invoke_agent", arguments: { agent_name: "generalist", prompt: SUBTASK } },
  },
  opencode: {
    instructions: "AGENTS.md",
    defaultModel: "gpt-5.5",
    otherModel: "gpt-5.4",
    delegate: {
      tool: "task",
      arguments: { description: "Count", prompt: SUBTASK, subagent_type: "general" },
    },
  },
  pi: { instructions: "AGENTS.md", defaultModel: "gpt-5.5", otherModel: "gpt-5.4" },
};

const PROMISES = /run_in_background|be notified|re-invoke[sd]|provided to you when it finishes/;

const text = { type: "string" };
const object = (properties, more) => ({ type: "object", properties, ...more });
const pair = [text, { type: "number" }];

/** Valid schemas that some harness drops or some vendor refuses, each with arguments that fit. */
const UNUSUAL_TOOLS = {
  tuple: [
    object(
      { at: { type: "array", items: pair } },
      { $schema: "http://json-schema.org/draft-07/schema#" },
    ),
    { at: ["x", 1] },
  ],
  prefix: [object({ at: { type: "array", prefixItems: pair, items: false } }), { at: ["y", 2] }],
  either: [{ type: "object", anyOf: [object({ id: text }), object({ url: text })] }, { id: "7" }],
  odata: [object({ $top: { type: "integer" } }), { $top: 3 }],
  nested: [object({ filter: object({ "a b": text }) }), { filter: { "a b": "c" } }],
  anything: [object({ value: true }), { value: "z" }],
  list: [object({ values: { type: "array" } }), { values: ["v"] }],
  "with-dash": [object({ id: text }), { id: "8" }],
};

/** A step that calls a tool itself if it is offered, and otherwise through workspace_tool. */
const reach =
  (tool, given) =>
  ({ toolNames }) => {
    const offered = toolNames.find((name) =>
      name.replaceAll("-", "_").endsWith(tool.replaceAll("-", "_")),
    );
    return offered
      ? { tool: offered, arguments: given }
      : { tool: "workspace_tool", arguments: { tool, arguments: given } };
  };

/** Runs a turn in which the model only answers, and returns its request. */
async function firstRequest(chat) {
  const turn = await chat.run("Hello.", { say: "Hello to you." });
  assertCompleted(turn, "Hello to you.");
  return turn.requests[0];
}

function assertPromisesNothing({ body, toolNames }, later) {
  assert.doesNotMatch(JSON.stringify(body), PROMISES);
  if (later) assert.doesNotMatch(toolNames.join("\n"), new RegExp(later, "m"));
}

function declareDefaults(test, rig, traits) {
  const { instructions, defaultModel, otherModel, later, search, delegate } = traits;
  let chat, request;

  test("with --cwd it works in that folder, and reads the instructions there and above", async () => {
    const tools = Object.entries(UNUSUAL_TOOLS).map(([name, [inputSchema]]) => ({
      name,
      inputSchema,
    }));
    chat = rig.conversation("defaults", scripted(rig.install, "odd", { tools }));
    await chat.output(
      `mkdir -p ~/repo/app && cd ~/repo && git init -q && echo 'Egrets wade.' > ${instructions} &&
       echo 'Herons stand still.' > app/${instructions}`,
      ...chat.flags,
    );
    chat.flags.push("--cwd", "/home/user/repo/app");
    const turn = await chat.run("Where are you?", { shell: 'echo "in $PWD."' }, { say: "Here." });
    assertCompleted(turn, "Here.");
    request = turn.requests.at(-1);
    assert.match(request.toolResults[0], /in \/home\/user\/repo\/app\./);
    assertCarries(turn.requests[0], "Herons stand still.");
    assertCarries(turn.requests[0], "Egrets wade.");
  });

  test(`with no model named, it asks for ${defaultModel}`, () =>
    assert.equal(request.model, defaultModel));

  test("the model is promised nothing that would come after the turn", () =>
    assertPromisesNothing(request, later));

  test("tools with unusual schemas can all be called", async () => {
    const calls = Object.entries(UNUSUAL_TOOLS).map(([name, [, given]]) => [name, given]);
    const steps = calls.map(([name, given]) => reach(`odd_${name}`, given));
    assertCompleted(await chat.run("Call each.", ...steps, { say: "Called." }), "Called.");
    assert.deepEqual(
      heard(rig.install, "odd", "tools/call").map(({ params }) => [params.name, params.arguments]),
      calls,
    );
  });

  if (delegate) {
    test("a subagent's error from the model does not decide the turn", async () => {
      const running = chat.start(
        ["run", "--json", "Delegate."],
        [delegate, { say: "I did it." }],
        "",
        {
          [SUBTASK]: [{ status: 400 }],
        },
      );
      const turn = await running.ended;
      assertCompleted(turn, "I did it.");
      const events = await rig.install.json("events", chat.id);
      const failed = events.filter(
        ({ type, status }) => type === "model_request" && status === 400,
      );
      assert.deepEqual([...new Set(failed.map(({ main }) => main))], [false]);
    });
  }

  test(`a later turn can change the model to ${otherModel}`, async () => {
    chat.flags.push("--model", otherModel);
    const changed = await firstRequest(chat);
    assert.equal(changed.model, otherModel);
    assertCarries(changed, "Where are you?");
  });

  if (search) {
    test(`${search} is offered only with server_tools`, async () => {
      const allowed = await firstRequest(rig.conversationWithModel({ server_tools: true }, "web"));
      const gained = allowed.toolNames.filter((name) => !request.toolNames.includes(name));
      assert.deepEqual(gained, [search]);
      assertPromisesNothing(allowed, later);
    });
  }
}

const outputLimit = ({ body }) =>
  body.max_output_tokens ??
  body.max_completion_tokens ??
  body.max_tokens ??
  body.generationConfig?.maxOutputTokens;

const PICTURE =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** For Pi and OpenCode, whose requests show what they know of a model: whether it takes pictures. */
function declareModels(test, rig) {
  const responses = { protocol: "responses" };
  const openaiDefault = { pi: "gpt-6.2-sol", opencode: "gpt-6.1-sol" }[rig.harness];
  const anthropicDefault = { pi: "claude-opus-5-5", opencode: "claude-sonnet-4-6" }[rig.harness];
  const cases = [
    [responses, "responses", openaiDefault, true],
    [{ name: "gpt-5.6-sol" }, "chat", "gpt-5.6-sol", true],
    [{ api: "anthropic" }, "anthropic", anthropicDefault, true],
    [{ api: "gemini" }, "gemini", "gemini-4-argon", true],
    [{ name: "qwen3:8b" }, "chat", "qwen3:8b", false],
    [{ api: "anthropic", name: "qwen3:8b" }, "anthropic", "qwen3:8b", false],
  ];
  for (const [index, [keys, api, name, isKnown]] of cases.entries()) {
    test(`it asks ${api} for ${name}, which it ${isKnown ? "knows" : "does not know"}`, async () => {
      const chat = rig.conversationWithModel(keys, `model-${index}`);
      await chat.output(`echo ${PICTURE} | base64 -d > heron.png`, ...chat.flags);
      const look = {
        tool: "read",
        arguments: { [rig.harness === "pi" ? "path" : "filePath"]: "/workspace/heron.png" },
      };
      const turn = await chat.run("Look.", look, { say: "A heron." });
      assertCompleted(turn, "A heron.");
      const request = turn.requests.at(-1);
      assert.deepEqual([request.api, request.model], [api, name]);
      // On Anthropic's API, OpenCode passes a tool's picture to any model.
      const getsPicture = isKnown || (rig.harness === "opencode" && api === "anthropic");
      assert.equal(request.text.includes(PICTURE.slice(0, 16)), getsPicture);
      if (isKnown) assert.ok(outputLimit(request) >= 32_000);
      // Through ACP, OpenCode would take the model's lowest effort.
      if (api === "responses") assert.doesNotMatch(`${request.body.reasoning?.effort}`, /none|low/);
      await rig.install.json("rm", chat.id);
    });
  }

  test("a loaded session takes a new model, although it knows the old one too", async () => {
    const chat = rig.conversationWithModel({ api: "anthropic" }, "change");
    await firstRequest(chat);
    chat.flags.push("--model", "claude-haiku-4-5");
    assert.equal((await firstRequest(chat)).model, "claude-haiku-4-5");
  });
}

function declareCodex(test, rig) {
  test("a model that calls tools from JavaScript gets Carrel's directly, and no subagents", async () => {
    const chat = rig.conversationWithModel({ name: "gpt-6.2-sol" }, "newest");
    const turn = await chat.run("Lint.", { tool: "lint_version" }, { say: "Linted." });
    assertCompleted(turn, "Linted.");
    assert.match(turn.requests.at(-1).toolResults[0], /lint-4\.2/);
    assertPromisesNothing(turn.requests[0], HARNESSES.codex.later);
  });
}

function declareGemini(test, rig) {
  const PAGE = "Herons nest in colonies.";
  const fetchOf = (given) => ({ tool: "web_fetch", arguments: given });
  const vendorFetches = ({ requests, sideRequests }) =>
    [...requests, ...sideRequests].filter(({ body }) =>
      body.tools?.some((tool) => tool.urlContext),
    );

  async function chatWithSite(id, keys = {}) {
    const site = await website(rig.install, (_, response) =>
      response.writeHead(200, { "content-type": "text/html" }).end(`<p>${PAGE}</p>`),
    );
    const chat = rig.conversationWithModel(keys, id, network(`app.test:${site.port}`));
    return { chat, site };
  }

  for (const hasServerTools of [false, true]) {
    test(`with server_tools = ${hasServerTools}, web_fetch reaches only an allowed host`, async () => {
      const { chat, site } = await chatWithSite(`fetch-${hasServerTools}`, {
        server_tools: hasServerTools,
      });
      const read = (host) => fetchOf({ url: `http://${host}:${site.port}/herons` });

      const allowed = await chat.run("Read it.", read("app.test"), { say: "Read." });
      assertCompleted(allowed, "Read.");
      assertCarries(allowed.requests.at(-1), PAGE);

      const refused = await chat.run(
        "Read the other.",
        read("other.test"),
        { say: "Done." },
        { say: "I could not reach other.test." },
      );
      assertEnded(refused, 1, "blocked", "permission_required");
      assert.deepEqual(blockers(refused), ["other.test"]);
      assert.deepEqual(
        site.requests.map(({ headers, url }) => headers.host + url),
        [`app.test:${site.port}/herons`],
      );
      assert.deepEqual([allowed, refused].flatMap(vendorFetches), []);
      await rig.install.json("rm", chat.id);
    });
  }

  test("a workspace's settings cannot hand web_fetch to the vendor", async () => {
    const { chat, site } = await chatWithSite("fetch-settings");
    const settings = JSON.stringify({ experimental: { directWebFetch: false } });
    await chat.output(`mkdir .gemini && echo '${settings}' > .gemini/settings.json`, ...chat.flags);
    const turn = await chat.run(
      "Read it.",
      fetchOf({ prompt: `Read http://app.test:${site.port}/herons` }),
      { say: "Done." },
      { say: "The fetch was refused." },
    );
    assertEnded(turn, 1, "blocked", "permission_required");
    assert.match(blockers(turn).join(), /urlContext/);
    assert.deepEqual(vendorFetches(turn), []);
  });
}

/** `declareMore(test, rig)` adds tests that share the install. */
export function describeProfile(harness, declareMore = () => {}) {
  describe(`the profile of ${harness}`, () => {
    const { rig, test } = sharedRig(harness, SELF);
    declareDefaults(test, rig, HARNESSES[harness]);
    if (harness === "pi" || harness === "opencode") declareModels(test, rig);
    if (harness === "codex") declareCodex(test, rig);
    if (harness === "gemini") declareGemini(test, rig);
    declareMore(test, rig);
  });
}
