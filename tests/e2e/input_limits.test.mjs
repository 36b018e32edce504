// Each limit of the contract, exactly at it and one over, at each door that has it.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";

import { ownNames, push, toolEntry, writeBundle } from "./support/bundles.mjs";
import { ORDINARY, testAs, until } from "./support/install.mjs";
import { peakKibibytes, procFile } from "./support/processes.mjs";
import { dial, head, serve } from "./support/server.mjs";
import { scripted, table } from "./support/upstream.mjs";

const KiB = 2 ** 10;
const MiB = 2 ** 20;

// Caps on the daemon's peak. It measured up to 42 MiB, and 212 MiB with messages of 32 MiB.
const LITTLE_MEMORY = 96 * MiB;
const MEMORY_FOR_32_MIB = 448 * MiB;

const sha256 = (text) => createHash("sha256").update(text).digest("hex");
// Its length is prime, so that a piece which was lost, repeated or moved would show.
const PATTERN = randomBytes(100_003).toString("base64url").slice(0, 100_003);
const noise = (size) => "".padEnd(size, PATTERN);
const range = (count) => Array.from({ length: count }, (_, n) => n);
const nested = (depth) => `${"[".repeat(depth)}${"]".repeat(depth)}`;
const pathOf = (id) => `/v1/conversations/${encodeURIComponent(id)}`;
const textOf = (result) => result.content.findLast(({ text }) => !/^carrel: /.test(text)).text;
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
const C = pathOf("c");

/** The padding with which `make(padding)` has exactly `size` bytes. */
const paddingFor = (make, size) => noise(size - Buffer.byteLength(make("")));

/** What any door says when it refuses, in one form. */
class Refusal extends Error {
  constructor(code, message) {
    super(`${code}: ${message}`);
    this.code = code;
  }
}

const STATUSES = { too_large: 413, invalid_request: 400, invalid_environment: 400 };

function fromHttp({ status, body }) {
  if (status < 300) return body;
  assert.equal(status, STATUSES[body.error.code], JSON.stringify(body));
  throw new Refusal(body.error.code, `${body.error.message}\n${body.error.hint}`);
}

function fromCli({ status, stdout, stderr }) {
  if (status === 0) return stdout;
  const [, code, message] = /^carrel: (\w+): (.*)/ms.exec(stderr) ?? assert.fail(stdout + stderr);
  throw new Refusal(code, message);
}

function fromMcp({ id, result, error }) {
  assert.equal(id, 1);
  const failure = result?.structuredContent?.error;
  if (failure) throw new Refusal(failure.code, `${failure.message}\n${failure.hint}`);
  if (!error) return result;
  assert.equal(error.code, -32600, error.message);
  throw new Refusal(...error.message.split(/: (.*)/s, 2));
}

/** A server, and the plain ways to it. Each of them throws a `Refusal` if it meets one. */
class Rig {
  constructor(install, server) {
    Object.assign(this, { install, server, api: server.admin });
  }

  async cli(args, options) {
    return fromCli(await this.install.run(args, options));
  }

  async remoteCli(args, options) {
    return this.cli(args, { env: this.api.env, ...options });
  }

  async guestCli(args, options) {
    return this.cli(["exec", "-c", "c", "--", "carrel-guest", ...args], options);
  }

  async http(...request) {
    return fromHttp(await this.api.call(...request));
  }

  /** Sends bytes as they are, and leaves the connection open until the whole answer has come. */
  async raw(text) {
    const { socket, closed } = await dial(this.install, this.server.port);
    socket.write(text);
    const [, status, body] = /^HTTP\/1.1 (\d+).*?\r\n\r\n(.*)/s.exec(await closed);
    return fromHttp({ status: Number(status), body: JSON.parse(body) });
  }

  async list(kind) {
    return (await this.http("GET", `/v1/${kind}`))[kind];
  }

  async environments() {
    const names = (await this.list("environments")).map(({ name }) => name);
    return names.filter((name) => name !== "default");
  }

  /** All that a refused call might have left behind. */
  async remains() {
    const withFiles = async ({ id, state }) => [
      id,
      state === "running" ? (await this.api.exec(pathOf(id), "ls -A")).stdout : state,
    ];
    return {
      conversations: await Promise.all((await this.list("conversations")).map(withFiles)),
      environments: await this.environments(),
      bundles: await this.list("bundles"),
      disks: this.install.stored("disks"),
    };
  }

  /** Removes every conversation and environment. */
  async clear() {
    for (const { id } of await this.list("conversations")) await this.http("DELETE", pathOf(id));
    for (const name of await this.environments())
      await this.http("DELETE", `/v1/environments/${name}`);
    await until("the disks have gone", () => this.install.stored("disks").length === 0);
  }
}

/** Declares `body(rig, t)`, during which the daemon's peak must stay under `memory`. */
function test(name, body, memory = LITTLE_MEMORY) {
  testAs(ORDINARY, name, async (install, t) => {
    const server = await serve(install, "--pool", "0");
    await body(new Rig(install, server), t);
    const { pid } = server.child;
    const peak = peakKibibytes(pid) * KiB;
    const isSanitized = procFile(pid, "maps").includes("libasan");
    assert.ok(isSanitized || peak < memory, `the daemon's peak was ${peak >> 20} MiB`);
  });
}

// The doors to the tools of the conversation "c". `wrap` makes the text that `send` takes, around
// arguments that it nests `depth` deeper. The official clients would not give it an exact size.

const rpc = (method, params) => `{"jsonrpc":"2.0","id":1,"method":"${method}","params":${params}}`;
const toolCall = (name, given) => rpc("tools/call", `{"name":"${name}","arguments":${given}}`);
const bashCall = (command) => toolCall("bash", JSON.stringify({ command }));

const mcpDoor = (exchange) => ({
  depth: 2,
  wrap: toolCall,
  send: (rig, name, text) => exchange(rig, text),
  list: async (rig) => (await exchange(rig, rpc("tools/list", "{}"))).tools,
});

const overStdio = (cli, flags) => async (rig, message) =>
  fromMcp(JSON.parse(await rig[cli](["mcp", ...flags], { input: `${message}\n` })));

const overHttp = (path) => async (rig, message) =>
  fromMcp(await rig.http("POST", `${path}/mcp`, message));

const cliDoor = (cli, flags) => ({
  depth: 0,
  wrap: (name, given) => given,
  async send(rig, name, input) {
    return {
      content: [{ text: await rig[cli](["tools", ...flags, "call", name, "-"], { input }) }],
    };
  },
  list: async (rig) => JSON.parse(await rig[cli](["tools", ...flags, "--json"])),
});

const CLI_DOORS = {
  "carrel tools": cliDoor("cli", ["-c", "c"]),
  "carrel tools under CARREL_URL": cliDoor("remoteCli", ["-c", "c"]),
};

const MESSAGE_DOORS = {
  "carrel-guest tools": cliDoor("guestCli", []),
  HTTP: {
    depth: 0,
    wrap: (name, given) => given,
    send: (rig, name, text) => rig.http("POST", `${C}/tools/${name}`, text),
    list: async (rig) => (await rig.http("GET", `${C}/tools`)).tools,
  },
  "MCP on stdio": mcpDoor(overStdio("cli", ["-c", "c"])),
  "MCP on stdio under CARREL_URL": mcpDoor(overStdio("remoteCli", ["-c", "c"])),
  "MCP inside the sandbox": mcpDoor(overStdio("guestCli", [])),
  "MCP over HTTP": mcpDoor(overHttp(C)),
};

const TOOL_DOORS = { ...CLI_DOORS, ...MESSAGE_DOORS };

const call = (rig, door, name, given = "{}") => door.send(rig, name, door.wrap(name, given));

/** Each door lists just these tools, and the last of them gives `answer`. */
async function assertOffered(rig, names, answer, doors = { HTTP: TOOL_DOORS.HTTP }) {
  for (const [title, door] of Object.entries(doors)) {
    assert.deepEqual(ownNames(await door.list(rig)), names.toSorted(), title);
    assert.equal(textOf(await call(rig, door, names.at(-1))).trim(), answer, title);
  }
}

const manifest = (name, ...tools) => ({ "bundle.toml": `name = "${name}"\n${tools.join("")}` });

/** Starts "c" with a bundle's tool `b_run`, which runs this script. */
async function withScript({ install }, script) {
  await push(install, manifest("b", toolEntry("run", ["sh", "-c", script])));
  await install.output("true", "-c", "c", "-e", install.write("b.toml", 'bundles.b = "b"'));
}

/** Each call leaves a new file, so that one which ran despite a refusal would show. */
const withDigestTool = (rig) =>
  withScript(rig, "mktemp -p /workspace >&2; tr -d '\\n' | sha256sum");

function assertDigest(result, sent) {
  assert.equal(textOf(result).trim(), `${sha256(sent)}  -`);
}

const callOfSize = (door) => async (rig, size) => {
  const given = (padding) => `{"text":"${padding}"}`;
  const sent = given(paddingFor((padding) => door.wrap("b_run", given(padding)), size));
  assertDigest(await call(rig, door, "b_run", sent), sent);
};

// The doors through which an environment comes. `load` makes the conversation "c" in it.

const toml = (members) => table("", members).slice("[]\n".length);

const fromFile = (use) => ({
  write: toml,
  load: (rig, text) => use(rig, rig.install.write("edge.toml", text)),
});

const putEnvironment = (write, asBody = (text) => text) => ({
  write,
  async load(rig, text) {
    await rig.http("PUT", "/v1/environments/edge", asBody(text));
    await rig.http("PUT", C, { environment: "edge" });
  },
});

const inChunks = (text) => new Blob([text]).stream();

const ENVIRONMENT_DOORS = {
  "exec -e": fromFile((rig, file) => rig.cli(["exec", "-c", "c", "-e", file, "--", "true"])),
  "exec -e under CARREL_URL": fromFile((rig, file) =>
    rig.remoteCli(["exec", "-c", "c", "-e", file, "--", "true"]),
  ),
  "mcp -e": fromFile((rig, file) =>
    overStdio("cli", ["-c", "c", "-e", file])(rig, bashCall("true")),
  ),
  "env apply": fromFile(async (rig, file) => {
    await rig.cli(["env", "apply", file]);
    await rig.http("PUT", C, { environment: "edge" });
  }),
  "HTTP as TOML": putEnvironment(toml),
  "HTTP in chunks": putEnvironment(toml, inChunks),
  "HTTP as JSON": putEnvironment(JSON.stringify),
};

/** Starts a server on loopback that answers with the name of the HTTP tool that was called. */
async function withEndpoint(rig) {
  const server = http.createServer((request, response) => response.end(request.url.slice(1)));
  rig.install.cleanUps.push(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  rig.endpoint = `http://127.0.0.1:${server.address().port}`;
}

/** Declares HTTP tools of these names through one of ENVIRONMENT_DOORS. */
async function declare(rig, { write, load }, names) {
  const tools = names.map((name) => [name, { url: `${rig.endpoint}/${name}`, description: "A." }]);
  await load(rig, write({ name: "edge", tools: { http: Object.fromEntries(tools) } }));
  await assertOffered(rig, names, names.at(-1));
}

const numbered = (count) => range(count).map((n) => `t${n}`);
const echoing = (names) => names.map((name) => toolEntry(name, ["echo", name]));

/** A request whose line and headers have `size` bytes. The token comes after the padding. */
function withHeadOf(rig, size, line, body, pad) {
  const plain = head(rig.api, line, `Content-Length: ${body.length}`, "Connection: close");
  const make = (padding) => plain.replace("Host: x", pad(padding));
  return make(paddingFor(make, size)) + body;
}

const WHOLE = "mktemp -p . >&2; echo whole";
const oneHeader = (padding) => `X: ${padding}\r\nHost: x`;
const manyHeaders = (padding) => `${"X: y\r\n".repeat(10_000)}${oneHeader(padding)}`;

/** Two bytes to a character, so that a count of characters would not do. */
const idOf = (size) => "é".repeat(size >> 1) + "x".repeat(size % 2);

/** `use(rig, id)` must leave the file "mark" in a conversation of just that id. */
const marking = (use) => async (rig, size) => {
  const id = idOf(size);
  await use(rig, id);
  assert.equal((await rig.http("GET", pathOf(id))).id, id);
  assert.equal((await rig.api.exec(pathOf(id), "ls")).stdout, "mark\n");
};

/** Starts "c" with that file. */
const withMark = async ({ api }) => api.exec(await api.conversation("c"), "touch mark");

// `ways` has, for each door, a function that sends something of a size and checks that it came whole.
// `prepare` runs once, and `between` before each door.
const LIMITS = [
  {
    title: "an environment file of 1 MiB",
    limit: MiB,
    named: /limit of 1 MiB/,
    between: (rig) => rig.clear(),
    ways: mapValues(ENVIRONMENT_DOORS, ({ write, load }) => async (rig, size) => {
      // One variable may have only 128 KiB.
      const first = Object.fromEntries(range(15).map((n) => [`V${n}`, noise(64 * KiB)]));
      const make = (LAST) => write({ name: "edge", env: { ...first, LAST } });
      const env = { ...first, LAST: paddingFor(make, size) };
      await load(rig, make(env.LAST));
      assert.equal(
        (await rig.api.exec(C, `printenv ${Object.keys(env).join(" ")} | sha256sum`)).stdout,
        `${sha256(`${Object.values(env).join("\n")}\n`)}  -\n`,
      );
    }),
  },
  {
    title: "a JSON body or MCP message of 32 MiB",
    limit: 32 * MiB,
    named: /limit of 32 MiB/,
    memory: MEMORY_FOR_32_MIB,
    prepare: withDigestTool,
    ways: {
      ...mapValues(MESSAGE_DOORS, callOfSize),
      async "HTTP's exec, in chunks"(rig, size) {
        const make = (stdin) => `{"command":"mktemp -p . >&2; sha256sum","stdin":"${stdin}"}`;
        const stdin = paddingFor(make, size);
        const result = await rig.http("POST", `${C}/exec`, inChunks(make(stdin)));
        assert.equal(result.stdout, `${sha256(stdin)}  -\n`);
      },
    },
  },
  {
    title: "4 MiB of arguments from the CLI",
    limit: 4 * MiB,
    named: /limit of 4 MiB/,
    prepare: withDigestTool,
    ways: mapValues(CLI_DOORS, callOfSize),
  },
  {
    title: "JSON that is 128 deep",
    limit: 128,
    named: /limit of 128/,
    prepare: withDigestTool,
    ways: mapValues(TOOL_DOORS, (door) => async (rig, depth) => {
      const sent = `{"deep":${nested(depth - door.depth - 1)}}`;
      assertDigest(await call(rig, door, "b_run", sent), sent);
    }),
  },
  {
    title: "an environment in JSON that is 128 deep",
    limit: 128,
    named: /limit of 128/,
    ways: {
      async HTTP(rig, depth) {
        const schema = { type: "object", examples: JSON.parse(nested(depth - 5)) };
        const deep = { url: "http://127.0.0.1/unused", description: "A.", input_schema: schema };
        const { write, load } = ENVIRONMENT_DOORS["HTTP as JSON"];
        await load(rig, write({ tools: { http: { deep } } }));
        const tools = await TOOL_DOORS.HTTP.list(rig);
        assert.deepEqual(tools.find(({ name }) => name === "deep").inputSchema, schema);
      },
    },
  },
  {
    title: "headers of 64 KiB",
    limit: 64 * KiB,
    named: /limit of 64 KiB/,
    prepare: withMark,
    ways: {
      ...mapValues(
        { "HTTP, in one line": oneHeader, "HTTP, in many lines": manyHeaders },
        (pad) => async (rig, size) => {
          const request = withHeadOf(
            rig,
            size,
            `POST ${C}/exec`,
            JSON.stringify({ command: WHOLE }),
            pad,
          );
          assert.equal((await rig.raw(request)).stdout, "whole\n");
        },
      ),
      async "MCP over HTTP"(rig, size) {
        const request = withHeadOf(rig, size, `POST ${C}/mcp`, bashCall(WHOLE), oneHeader);
        const result = fromMcp(await rig.raw(request));
        assert.equal(result.structuredContent.stdout, "whole\n");
      },
    },
  },
  {
    title: "1,024 tools in an environment",
    limit: 1024,
    named: /\b1,?024 tools/,
    prepare: withEndpoint,
    between: (rig) => rig.clear(),
    ways: mapValues(ENVIRONMENT_DOORS, (door) => (rig, n) => declare(rig, door, numbered(n))),
  },
  {
    title: "1,024 tools in a bundle",
    limit: 1024,
    named: /\b1,?024 tools/,
    ways: {
      async "bundle push"(rig, count) {
        const names = numbered(count);
        const folder = writeBundle(rig.install, manifest("b", ...echoing(names)));
        await rig.cli(["bundle", "push", folder]);
        await ENVIRONMENT_DOORS["exec -e"].load(rig, 'bundles.b = "b"');
        const offered = names.map((name) => `b_${name}`);
        await assertOffered(rig, offered, names.at(-1), TOOL_DOORS);
      },
    },
  },
  {
    title: "1,024 tools in an environment and its bundle together",
    limit: 1024,
    named: /limit of 1,?024/,
    prepare: (rig) => push(rig.install, manifest("b", ...echoing(numbered(1000)))),
    between: (rig) => rig.clear(),
    ways: mapValues(ENVIRONMENT_DOORS, ({ write, load }) => async (rig, count) => {
      const own = numbered(count - 1000);
      const tool = { url: "http://127.0.0.1/unused", description: "A." };
      const tools = { http: Object.fromEntries(own.map((name) => [name, tool])) };
      await load(rig, write({ name: "edge", bundles: { b: "b" }, tools }));
      await assertOffered(rig, [...own, ...numbered(1000).map((name) => `b_${name}`)], "t999");
    }),
  },
  {
    title: "a declared tool's name of 48 characters",
    limit: 48,
    code: "invalid_environment",
    named: /up to 48 letters/,
    prepare: withEndpoint,
    between: (rig) => rig.clear(),
    ways: mapValues(ENVIRONMENT_DOORS, (door) => (rig, n) => declare(rig, door, ["n".repeat(n)])),
  },
  {
    title: "a conversation id of 200 bytes",
    limit: 200,
    code: "invalid_request",
    named: /1 to 200 bytes/,
    between: (rig) => rig.clear().then(() => withMark(rig)),
    ways: mapValues(
      {
        "exec -c": (rig, id) => rig.cli(["exec", "-c", id, "--", "touch", "mark"]),
        "exec -c under CARREL_URL": (rig, id) =>
          rig.remoteCli(["exec", "-c", id, "--", "touch", "mark"]),
        fork: (rig, id) => rig.cli(["fork", "c", id]),
        "mcp -c": (rig, id) => overStdio("cli", ["-c", id])(rig, bashCall("touch mark")),
        async HTTP(rig, id) {
          await rig.http("PUT", pathOf(id));
          await rig.http("POST", `${pathOf(id)}/exec`, { command: "touch mark" });
        },
        "HTTP's fork": (rig, id) => rig.http("POST", `${C}/fork`, { id }),
        async "MCP over HTTP"(rig, id) {
          // Its refusal is ignored, so that the id reaches MCP's route.
          await rig.api.call("PUT", pathOf(id));
          await overHttp(pathOf(id))(rig, bashCall("touch mark"));
        },
      },
      marking,
    ),
  },
];

for (const { title, limit, code = "too_large", named, memory, prepare, between, ways } of LIMITS) {
  const tryEachDoor = async (rig, t) => {
    await prepare?.(rig);
    for (const [door, send] of Object.entries(ways)) {
      await between?.(rig);
      await t.test(`${door}: one over is refused, and leaves nothing`, async () => {
        const before = await rig.remains();
        await assert.rejects(send(rig, limit + 1), { code, message: named });
        assert.deepEqual(await rig.remains(), before);
      });
      await t.test(`${door}: at the limit, it arrives whole`, () => send(rig, limit));
    }
  };
  test(title, tryEachDoor, memory);
}

async function sendUnfinished(rig) {
  await rig.api.conversation("c");
  const before = await rig.remains();
  const unfinished = [[`GET ${C} HTTP/1.1\r\nX: `.padEnd(64 * KiB + 1, "x"), /64 KiB/]];
  for (const [line, limit, named] of [
    ["PUT /v1/environments/edge", MiB, /\b1 MiB/],
    [`POST ${C}/exec`, 32 * MiB, /32 MiB/],
    [`POST ${C}/mcp`, 32 * MiB, /32 MiB/],
  ]) {
    unfinished.push([head(rig.api, line, `Content-Length: ${limit + 1}`), named]);
    const chunk = `${(limit + 1).toString(16)}\r\n${" ".repeat(limit + 1)}\r\n`;
    unfinished.push([head(rig.api, line, "Transfer-Encoding: chunked") + chunk, named]);
  }
  for (const [text, message] of unfinished)
    await assert.rejects(rig.raw(text), { code: "too_large", message });
  assert.deepEqual(await rig.remains(), before);
}

test("HTTP refuses without waiting for the rest", sendUnfinished, MEMORY_FOR_32_MIB);

/** Each gives the lines of an environment that has tools of these names under the key "k". */
const SOURCES = {
  async "a bundle's"(install, names) {
    const entries = names.map((name) => toolEntry(name, ["echo", "ran", name]));
    await push(install, manifest("b", ...entries));
    return 'bundles.k = "b"';
  },
  "an MCP server's": (install, tools) => scripted(install, "k", { tools }),
};

test("an offered name of 48 characters is kept, and one of 49 is rewritten", async (rig, t) => {
  for (const [title, source] of Object.entries(SOURCES)) {
    await t.test(title, async () => {
      await rig.clear();
      const [at, over] = [48, 49].map((length) => "n".repeat(length - "k_".length));
      await ENVIRONMENT_DOORS["exec -e"].load(rig, await source(rig.install, [at, over]));
      const kept = `k_${at}`;
      const rewritten = ownNames(await TOOL_DOORS.HTTP.list(rig)).find((name) => name !== kept);
      assert.match(rewritten, /^k_[\w-]{1,46}$/);
      await assertOffered(rig, [rewritten, kept], `ran ${at}`, TOOL_DOORS);
      await assertOffered(rig, [kept, rewritten], `ran ${over}`, TOOL_DOORS);
    });
  }
});

/** What `PRINT` writes: numbered lines, cut off at `size` bytes. */
const PRINT = "seq 1000000 | head -c";
const LINES = `${range(200_000).slice(1).join("\n")}\n`;
const printed = (size) => LINES.slice(0, size);

/** `kept` is the head and the tail of `whole`, says how much is missing, and fills the limit. */
function assertClipped(kept, whole, limit) {
  const [start, missing, end] = kept.split(/\n\[\.\.\. (\d+) bytes left out \.\.\.\]\n/);
  assert.ok(kept.length <= limit && kept.length > limit - 128, `${kept.length} bytes were kept`);
  assert.ok(whole.startsWith(start) && whole.endsWith(end), "it is not the head and the tail");
  assert.equal(start.length + Number(missing) + end.length, whole.length);
}

const execJson = (cli) => async (rig, script) =>
  JSON.parse(await rig[cli](["exec", "-c", "c", "--json", "--", "bash", "-c", script]));

const execOverHttp = (rig, command) => rig.api.exec(C, command);

const bashAt = (title) => async (rig, command) =>
  (await call(rig, TOOL_DOORS[title], "bash", JSON.stringify({ command }))).structuredContent;

test("buffered output is whole at the limit, and truncated one byte over", async (rig, t) => {
  await rig.api.conversation("c");
  for (const [title, limit, run] of [
    ["exec --json", MiB, execJson("cli")],
    ["exec --json under CARREL_URL", MiB, execJson("remoteCli")],
    ["HTTP", MiB, execOverHttp],
    ["MCP on stdio", 64 * KiB, bashAt("MCP on stdio")],
    ["MCP over HTTP", 64 * KiB, bashAt("MCP over HTTP")],
  ]) {
    await t.test(`${title}: ${limit / KiB} KiB a stream`, async () => {
      for (const sizes of [
        { stdout: limit, stderr: limit },
        { stdout: limit + 1, stderr: limit },
        { stdout: limit, stderr: limit + 1 },
      ]) {
        const result = await run(rig, `${PRINT} ${sizes.stdout}; ${PRINT} ${sizes.stderr} >&2`);
        const isOver = sizes.stdout + sizes.stderr > 2 * limit;
        assert.deepEqual([result.exit_code, result.truncated], [0, isOver]);
        for (const [stream, size] of Object.entries(sizes)) {
          if (size > limit) assertClipped(result[stream], printed(size), limit);
          else assert.equal(sha256(result[stream]), sha256(printed(size)), stream);
        }
      }
    });
  }
});

test("a tool's result is whole at the limit, and cut one byte over", async (rig, t) => {
  await withScript(rig, `size=$(tr -cd 0-9); ${PRINT} $size`);
  for (const [title, limit, isErrorOver] of [
    ["HTTP", MiB, true],
    ["MCP on stdio", 64 * KiB, false],
    ["MCP inside the sandbox", 64 * KiB, false],
    ["MCP over HTTP", 64 * KiB, false],
  ]) {
    await t.test(`${title}: ${limit / KiB} KiB`, async () => {
      const print = (size) => call(rig, TOOL_DOORS[title], "b_run", JSON.stringify({ size }));
      const [at, over] = [await print(limit), await print(limit + 1)];
      assert.deepEqual([at.isError, over.isError], [false, isErrorOver]);
      assert.equal(sha256(textOf(at)), sha256(printed(limit)));
      assertClipped(textOf(over), printed(limit + 1), limit);
    });
  }
});
