import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import path from "node:path";
import { json } from "node:stream/consumers";
import { describe } from "node:test";
import { fileURLToPath } from "node:url";

import { ORDINARY, testAs, until } from "./support/install.mjs";
import { Client, serve } from "./support/server.mjs";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const EXAMPLE = path.join(ROOT, "examples/chat-backend");
const JSON_TYPE = { "content-type": "application/json" };

// The steps of a model's script. Each answers one call.
const replies = (stop_reason, block) => (response) =>
  response.writeHead(200, JSON_TYPE).end(JSON.stringify({ stop_reason, content: [block] }));
const says = (text) => replies("end_turn", { type: "text", text });
const runs = (command) =>
  replies("tool_use", { type: "tool_use", id: "call", name: "bash", input: { command } });
const fails = (response) => response.writeHead(529).end("overloaded");

const occurrences = (text, call) => JSON.stringify(call).split(text).length - 1;
const noticesIn = (call) => occurrences("carrel: notice: ", call);
const lastOutput = (call) => JSON.parse(call.messages.at(-1).content[0].content).stdout;

/** A Messages API that takes its answers from `steps`, and keeps the requests in `calls`. */
async function scriptedModel(install) {
  const steps = [];
  const calls = [];
  const server = http.createServer(async (request, response) => {
    calls.push({ url: request.url, key: request.headers["x-api-key"], ...(await json(request)) });
    await (steps.shift() ?? fails)(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  install.cleanUps.push(() => server.close().closeAllConnections());
  return { steps, calls, url: `http://127.0.0.1:${server.address().port}` };
}

/** Carrel, a model, and the example between them. */
async function start(install) {
  const carrel = await (await serve(install)).as("--tenant", "chat");
  const model = await scriptedModel(install);
  const child = install.spawn([process.execPath, path.join(EXAMPLE, "dist/main.js")], {
    env: { ...carrel.env, MODEL_URL: model.url, MODEL_KEY: "key", MODEL_NAME: "name", PORT: "0" },
  });
  let printed = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (printed += text));
  const [, url] = await until("the example listens", () => {
    assert.equal(child.exitCode, null, printed);
    return printed.match(/^listening on (\S+)\n/m);
  });
  const backend = new Client(url);
  const pending = async (audience) =>
    (await carrel.ok("GET", `/v1/conversations/a/notices?audience=${audience}`)).notices;
  return {
    backend,
    pending,
    reset: () => carrel.ok("POST", "/v1/conversations/a/reset"),
    /** Sends a message. Returns the reply, with the calls that the model got meanwhile. */
    async turn(steps, { chat = "a", signal } = {}) {
      model.steps.push(...steps);
      const first = model.calls.length;
      const route = `/chats/${chat}/messages`;
      const reply = await backend.call(
        "POST",
        route,
        { text: "Go on." },
        { headers: JSON_TYPE, signal },
      );
      return { status: reply.status, ...reply.body, calls: model.calls.slice(first) };
    },
  };
}

/** The same, with a chat whose files have been lost, and the two notices about that. */
async function startAfterReset(install) {
  const example = await start(install);
  await example.turn([runs("touch file"), says("Made.")]);
  await example.reset();
  const [[forUser], [forModel]] = [await example.pending("user"), await example.pending("model")];
  return { ...example, forUser, forModel };
}

async function assertNextTurnTells({ turn, pending, forUser, forModel }) {
  assert.deepEqual([await pending("user"), await pending("model")], [[forUser], [forModel]]);
  const told = await turn([says("The file is gone.")]);
  assert.deepEqual(told.notices, [forUser]);
  assert.equal(occurrences(forModel.text, told.calls[0]), 1);
}

async function assertNextTurnIsSilent({ turn, pending }) {
  const next = await turn([says("Nothing new.")]);
  assert.deepEqual(next.notices, []);
  assert.equal(occurrences("sandbox_reset", next.calls[0]), 0);
  assert.deepEqual([await pending("user"), await pending("model")], [[], []]);
}

describe("the chat backend example", () => {
  const test = (name, body) => testAs(ORDINARY, name, body);

  test("keeps a chat's files and history between turns, and from other chats", async (install) => {
    const { turn } = await start(install);
    const first = await turn([runs("echo kept > file"), says("Made.")]);
    assert.deepEqual([first.status, first.text, first.notices], [200, "Made.", []]);
    const { url, key, model, tools } = first.calls[0];
    assert.deepEqual([url, key, model, tools[0].name], ["/v1/messages", "key", "name", "bash"]);

    const second = await turn([runs("cat file"), says("Read.")]);
    assert.equal(lastOutput(second.calls[1]), "kept\n");
    assert.equal(occurrences("Made.", second.calls[0]), 1);

    const other = await turn([runs("ls"), says("Empty.")], { chat: "b" });
    assert.equal(lastOutput(other.calls[1]), "");
    assert.equal(other.calls[0].messages.length, 1);
  });

  test("tells the user and the model of a reset, once each, in different words", async (install) => {
    const example = await startAfterReset(install);
    const { forUser, forModel } = example;
    assert.notEqual(forUser.text, forModel.text);
    const told = await example.turn([runs("ls"), says("The file is gone.")]);
    assert.deepEqual(told.notices, [forUser]);
    assert.equal(told.calls.length, 2);
    for (const call of told.calls) {
      assert.equal(occurrences(forModel.text, call.messages), 1);
      assert.equal(noticesIn(call), 1);
      assert.equal(occurrences(forUser.text, call), 0);
    }
    await assertNextTurnIsSilent(example);
  });

  test("tells of each reset that comes between two commands of a turn", async (install) => {
    const example = await start(install);
    const afterReset = (step) => (response) => example.reset().then(() => step(response));
    const told = await example.turn([
      runs("touch first"),
      afterReset(runs("ls; touch second")),
      afterReset(runs("ls")),
      says("Both are gone."),
    ]);
    assert.deepEqual(told.calls.map(noticesIn), [0, 0, 1, 2]);
    assert.deepEqual(told.calls.slice(2).map(lastOutput), ["", ""]);
    assert.equal(told.notices.at(-1).reason, "sandbox_reset");
    await assertNextTurnIsSilent(example);
  });

  test("leaves the notices pending when a model call fails", async (install) => {
    const example = await startAfterReset(install);
    for (const steps of [[fails], [runs("ls"), fails]]) {
      const failed = await example.turn(steps);
      assert.deepEqual([failed.status, noticesIn(failed.calls[0])], [502, 1]);
    }
    await assertNextTurnTells(example);
    await assertNextTurnIsSilent(example);
  });

  test("leaves the notices pending when the client leaves before the answer", async (install) => {
    const example = await startAfterReset(install);
    const client = new AbortController();
    let abandoned = false;
    const outlastsClient = (response) => {
      response.once("close", () => (abandoned = true));
      client.abort();
    };
    await assert.rejects(example.turn([outlastsClient], { signal: client.signal }), {
      name: "AbortError",
    });
    await until("the model call is abandoned", () => abandoned);
    await assertNextTurnTells(example);
    await assertNextTurnIsSilent(example);
  });

  test("refuses a bad request", async (install) => {
    const { backend } = await start(install);
    for (const [status, route, body, headers = JSON_TYPE] of [
      [404, "/chats/a", { text: "Hello." }],
      [415, "/chats/a/messages", { text: "Hello." }, {}],
      [400, "/chats/a/messages", "{"],
      [400, "/chats/a/messages", { text: 1 }],
      [413, "/chats/a/messages", { text: "x".repeat(1 << 20) }],
    ]) {
      assert.equal((await backend.call("POST", route, body, { headers })).status, status);
    }
  });
});
