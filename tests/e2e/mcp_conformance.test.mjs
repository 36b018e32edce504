import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { pipeline } from "node:stream";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";

import { ORDINARY, testAs, watch } from "./support/install.mjs";
import { serve } from "./support/server.mjs";
import { scripted } from "./support/upstream.mjs";

const RUNNER = import.meta.resolve("@modelcontextprotocol/conformance/dist/index.js");

const APPLICABLE = [
  "server-initialize",
  "ping",
  "tools-list",
  "server-sse-multiple-streams",
  "dns-rebinding-protection",
];

// A reason is its words in the docs, and the evidence for it in the runner's report.
const needsCapability = (name) => ({
  reason: `Needs the \`${name}\` capability`,
  evidence: /-32601/,
});
const needsSubscriptions = { reason: "Needs subscriptions to resources", evidence: /-32601/ };
const needsTool = (name) => ({
  reason: `Needs the runner's tool \`${name}\``,
  evidence: new RegExp(`-32602.*${name}|Tool '${name}' not found`),
});

const INAPPLICABLE = {
  "logging-set-level": needsCapability("logging"),
  "tools-call-with-logging": needsCapability("logging"),
  "completion-complete": needsCapability("completions"),
  "resources-list": needsCapability("resources"),
  "resources-read-text": needsCapability("resources"),
  "resources-read-binary": needsCapability("resources"),
  "resources-templates-read": needsCapability("resources"),
  "resources-subscribe": needsSubscriptions,
  "resources-unsubscribe": needsSubscriptions,
  "prompts-list": needsCapability("prompts"),
  "prompts-get-simple": needsCapability("prompts"),
  "prompts-get-with-args": needsCapability("prompts"),
  "prompts-get-embedded-resource": needsCapability("prompts"),
  "prompts-get-with-image": needsCapability("prompts"),
  "tools-call-simple-text": needsTool("test_simple_text"),
  "tools-call-image": needsTool("test_image_content"),
  "tools-call-audio": needsTool("test_audio_content"),
  "tools-call-embedded-resource": needsTool("test_embedded_resource"),
  "tools-call-mixed-content": needsTool("test_multiple_content_types"),
  "tools-call-error": needsTool("test_error_handling"),
  "tools-call-with-progress": needsTool("test_tool_with_progress"),
  "tools-call-sampling": needsTool("test_sampling"),
  "tools-call-elicitation": needsTool("test_elicitation"),
  "elicitation-sep1034-defaults": needsTool("test_elicitation_sep1034_defaults"),
  "elicitation-sep1330-enums": needsTool("test_elicitation_sep1330_enums"),
  "json-schema-2020-12": needsTool("json_schema_2020_12_tool"),
  // The runner stops without a verdict when the refusal of its tool is plain JSON.
  "server-sse-polling": { ...needsTool("test_reconnection"), evidence: /not applicable/ },
};

const text = { type: "text", text: "Some text." };
const image = { type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" };
const audio = { type: "audio", mimeType: "audio/wav", data: "UklGRg==" };
const resource = {
  type: "resource",
  resource: { uri: "test://note", mimeType: "text/plain", text: "A note." },
};
const choice = { type: "string", enum: ["one"] };
const titled = [{ const: "one", title: "One" }];

/** Tools that a server with the key "test" can give the runner, by the scenario that needs each. */
const FIXTURES = {
  "tools-call-simple-text": { name: "simple_text", result: { content: [text] } },
  "tools-call-image": { name: "image_content", result: { content: [image] } },
  "tools-call-audio": { name: "audio_content", result: { content: [audio] } },
  "tools-call-embedded-resource": { name: "embedded_resource", result: { content: [resource] } },
  "tools-call-mixed-content": {
    name: "multiple_content_types",
    result: { content: [text, image, resource] },
  },
  "tools-call-error": { name: "error_handling", result: { content: [text], isError: true } },
  "tools-call-with-progress": { name: "tool_with_progress", steps: [0, 50, 100] },
  "tools-call-elicitation": { name: "elicitation", asks: { username: { type: "string" } } },
  "elicitation-sep1034-defaults": {
    name: "elicitation_sep1034_defaults",
    asks: {
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    },
  },
  "elicitation-sep1330-enums": {
    name: "elicitation_sep1330_enums",
    asks: {
      untitledSingle: choice,
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { ...choice, enumNames: ["One"] },
      untitledMulti: { type: "array", items: choice },
      titledMulti: { type: "array", items: { anyOf: titled } },
    },
  },
};

/** The same server's resources and prompts. Each result has all that any scenario looks for. */
const CONTENT = {
  "resources/list": { resources: [{ uri: "test://note", name: "note" }] },
  "resources/read": { contents: [{ ...resource.resource, text: "123" }] },
  "prompts/list": {
    prompts: [
      "simple_prompt",
      "prompt_with_arguments",
      "prompt_with_embedded_resource",
      "prompt_with_image",
    ].map((name) => ({ name, description: "A fixture." })),
  },
  "prompts/get": {
    messages: [{ ...text, text: "testValue1 testValue2" }, image, resource].map((content) => ({
      role: "user",
      content,
    })),
  },
  "test://static-binary": {
    contents: [{ uri: "test://static-binary", mimeType: "image/png", blob: image.data }],
  },
};
const THROUGH_GATEWAY = [
  ...Object.keys(FIXTURES),
  ...Object.keys(INAPPLICABLE).filter((name) => /^(prompts|resources)-(?!.*subscribe)/.test(name)),
];

// The runner imports fs.globSync, which Node 20 lacks, but calls it for no scenario.
const asModule = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const FS_WITH_GLOB = asModule('export * from "node:fs"; export const globSync = undefined;');
const HOOK = asModule(`
  export const resolve = (name, context, next) =>
    name === "fs" && context.parentURL === ${JSON.stringify(RUNNER)}
      ? next(${JSON.stringify(FS_WITH_GLOB)}, context)
      : next(name, context);`);
const SHIM = asModule(`import { register } from "node:module"; register(${JSON.stringify(HOOK)});`);

/** The runner cannot send a token. This adds one, and passes all else on, Host included. */
async function proxyWithToken(install, client) {
  const proxy = http.createServer((request, response) => {
    const headers = [...request.rawHeaders, "Authorization", client.headers.authorization];
    const onward = http.request(client.url, { method: request.method, path: request.url, headers });
    onward.on("response", (reply) => {
      response.writeHead(reply.statusCode, reply.rawHeaders);
      pipeline(reply, response, () => {});
    });
    onward.on("error", () => response.destroy());
    request.pipe(onward);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  install.cleanUps.push(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${proxy.address().port}`;
}

/** Runs every server scenario, and returns the checks of each by its name. */
async function runScenarios(install, url) {
  const reports = install.path("reports");
  const node = [process.execPath, ...(fs.globSync ? [] : ["--import", SHIM])];
  const flags = ["--url", url, "--suite", "all", "--output-dir", reports];
  // Its status says nothing, since the scenarios that do not apply fail.
  const ended = await watch(install.spawn([...node, fileURLToPath(RUNNER), "server", ...flags]))
    .ended;
  assert.ok(fs.existsSync(reports), ended.stdout + ended.stderr);
  return Object.fromEntries(
    fs
      .readdirSync(reports)
      .map((folder) => [
        folder.match(/^server-(.+)-\d{4}-\d\d-\d\dT/)[1],
        JSON.parse(fs.readFileSync(path.join(reports, folder, "checks.json"))),
      ]),
  );
}

function passed(checks) {
  const verdicts = checks.filter(({ status }) => status !== "INFO");
  return verdicts.length > 0 && verdicts.every(({ status }) => status === "SUCCESS");
}

describe("the MCP conformance runner", () => {
  testAs(ORDINARY, "passes every scenario that applies", async (install) => {
    const client = await (await serve(install)).as("--tenant", "conformance");
    const route = `${await client.conversation("c")}/mcp`;
    const results = await runScenarios(install, (await proxyWithToken(install, client)) + route);
    const report = (name) => `${name}: ${JSON.stringify(results[name], null, 2)}`;

    assert.deepEqual(
      Object.keys(results).sort(),
      [...APPLICABLE, ...Object.keys(INAPPLICABLE)].sort(),
    );
    for (const name of APPLICABLE) assert.ok(passed(results[name]), report(name));
    for (const [name, { evidence }] of Object.entries(INAPPLICABLE)) {
      assert.ok(!passed(results[name]), `${name} passes, so it applies`);
      assert.match(report(name), evidence);
    }

    const { result } = await client.ok("POST", route, {
      jsonrpc: "2.0",
      id: 1,
      method: "initialize",
      params: {
        protocolVersion: "2025-11-25",
        capabilities: {},
        clientInfo: { name: "test", version: "1" },
      },
    });
    assert.deepEqual(Object.keys(result.capabilities), ["tools"], "more scenarios may apply now");
  });

  testAs(
    ORDINARY,
    "passes those of tools, resources and prompts, with a server behind the gateway",
    async (install) => {
      const { admin } = await serve(install);
      const tools = Object.values(FIXTURES).map((tool) => ({ ...tool, description: "A fixture." }));
      const file = install.write(
        "env.toml",
        `name = "e"\n${scripted(install, "test", { tools, content: CONTENT })}`,
      );
      await install.json("env", "apply", file);
      const route = `${await admin.conversation("c", { environment: "e" })}/mcp`;
      const results = await runScenarios(install, (await proxyWithToken(install, admin)) + route);
      for (const name of [...APPLICABLE, ...THROUGH_GATEWAY])
        assert.ok(passed(results[name]), `${name}: ${JSON.stringify(results[name], null, 2)}`);
    },
  );

  it("is counted in the docs, which give the reason for each scenario that does not apply", () => {
    const page = fs.readFileSync(new URL("../../docs/mcp.md", import.meta.url), "utf8");
    const passing = APPLICABLE.length + THROUGH_GATEWAY.length;
    assert.match(page.replace(/\s+/g, " "), new RegExp(`passes the ${passing} that apply`));
    const rows = Object.entries(INAPPLICABLE)
      .filter(([name]) => !THROUGH_GATEWAY.includes(name))
      .map(([name, { reason }]) => `| \`${name}\` | ${reason}`);
    assert.deepEqual(
      rows.filter((row) => !page.includes(row)),
      [],
    );
  });
});
